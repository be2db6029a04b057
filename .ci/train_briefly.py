"""Trains a tiny network, and fails unless it learns on the instruction set that is named."""

import sys

import numpy as np

import hcnn

isa = hcnn.runtime_info().isa
x = np.random.default_rng(0).standard_normal((64, 64), np.float32)
y = (x[:, :32].sum(axis=1) > 0).astype(int)
layers = [hcnn.LayerSpec.conv(8, bn=True), hcnn.LayerSpec.pool(), hcnn.LayerSpec.conv(8, "tanh")]
net = hcnn.HCNN.from_layers(layers, dim=6, num_outputs=2)
losses = [net.train_batch(x, y, hcnn.TrainParams(learning_rate=0.01)) for _ in range(20)]
print(f"{isa}: the loss went from {losses[0]:.4f} to {losses[-1]:.4f}, with NumPy {np.__version__}")
assert isa == sys.argv[1], f"expected the {sys.argv[1]} kernels"
assert losses[-1] < losses[0] / 2, "the network did not learn"
