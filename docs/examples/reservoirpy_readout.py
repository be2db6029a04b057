"""A hypercube network as the readout of a reservoirpy reservoir, beside the usual ridge readout."""

import argparse

from reservoirpy.datasets import mackey_glass, to_forecasting
from reservoirpy.nodes import Reservoir, Ridge, ScikitLearnNode
from reservoirpy.observables import rsquare

from hcnn.sklearn import HCNNRegressor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--units", type=int, default=128)
parser.add_argument("--steps", type=int, default=3000)
parser.add_argument("--epochs", type=int, default=50)
args = parser.parse_args()

x, x_test, y, y_test = to_forecasting(mackey_glass(args.steps, seed=0), forecast=10, test_size=0.2)
readouts = {
    "hcnn": ScikitLearnNode(HCNNRegressor, epochs=args.epochs, random_state=0),
    "ridge": Ridge(ridge=1e-6),  # Neither readout is tuned, so the scores do not rank them.
}
for name, readout in readouts.items():
    model = Reservoir(args.units, lr=0.3, sr=0.9, seed=0) >> readout
    model.fit(x, y, warmup=100)
    print(f"{name}: test R^2 {rsquare(y_test, model.run(x_test)):.5f}")
