"""The published reservoir recipe: predict a sine's next value from the states of a reservoir."""

import argparse
from pathlib import Path

import hcnn
from hcnn.datasets import make_reservoir_series

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--dim", type=int, default=10, help="the reservoir has 2**dim units")
parser.add_argument("--steps", type=int, default=4096, help="training steps; a quarter as many test")
parser.add_argument("--epochs", type=int, default=50)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--plot", type=Path, help="an image file for the curves")
args = parser.parse_args()

x, y, x_test, y_test = make_reservoir_series(args.steps, args.steps // 4, units=2**args.dim, seed=args.seed)
layers = [hcnn.LayerSpec.conv(16, "relu"), hcnn.LayerSpec.conv(16, "tanh")]
net = hcnn.HCNN.from_layers(layers, dim=args.dim, num_outputs=1, task="regression", weight_seed=args.seed)
history = net.fit(
    x,
    y,
    epochs=args.epochs,
    batch_size=32,
    learning_rate=2e-3,
    seed=args.seed,
    validation_data=(x_test, y_test),  # As published, the test set chooses the epoch, which flatters it.
    keep_best="loss",
)
assert history.best_epoch is not None
print(f"{net.weight_count:,} weights")
print(f"test MSE at the last epoch: {history['val_mse'][-1]:.2e}")
mse = hcnn.evaluate_regression(net, x_test, y_test).mse
print(f"test MSE at the best epoch, {history.best_epoch + 1}: {mse:.2e}")
if args.plot:
    history.plot().savefig(args.plot)
