"""Learning from a stream, one sample at a time, and recovering when the stream's rule changes."""

import argparse

import numpy as np

import hcnn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=10000, help="samples under each of the two rules")
args = parser.parse_args()

DIM = 5
vertices = np.arange(2**DIM)
rng = np.random.default_rng(0)
net = hcnn.HCNN.from_layers(
    [hcnn.LayerSpec.conv(8)], dim=DIM, num_outputs=1, task="regression", readout="mean"
)
net.set_train_defaults(hcnn.TrainParams(learning_rate=1e-2))

for axis in 0, 3:
    errors = []
    for _ in range(args.steps):
        x = rng.choice([-1.0, 1.0], len(vertices))
        influence = np.mean(x != x[vertices ^ (1 << axis)])  # How often flipping this bit changes x.
        errors.append(abs(net.predict(x)[0] - influence))  # Predict first, so that the error is on new data.
        net.train_step(x, influence)
    first, last = np.mean(errors[:50]), np.mean(errors[-50:])
    print(f"influence of bit {axis}: mean error {first:.4f} on the first 50 samples, {last:.4f} on the last")
