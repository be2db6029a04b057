import copy
import pickle

import numpy as np
import pytest
from nets import (
    conv,
    data_clear_of_kinks,
    dropout,
    every_layer,
    every_readout,
    make_data,
    make_net,
    net_around,
    pool,
)

from hcnn import HCNN, TrainParams
from hcnn.testing import gradcheck


class Miscalculating(HCNN):
    """Multiplies part of one array's gradient by a factor."""

    def loss_and_gradients(self, x, y, params=None):
        loss, gradients = super().loss_and_gradients(x, y, params)
        self._architecture.named(gradients)[self.array][self.part] *= self.factor
        return loss, gradients


def planted(net, array, factor, part=...):
    net = copy.deepcopy(net)
    net.__class__ = Miscalculating
    net.array, net.factor, net.part = array, factor, part
    return net


def smooth_data(net):
    """Data on which every verdict can be "ok" or "wrong"."""
    return data_clear_of_kinks(net, 3, margin=2e-4)


def not_ok(report):
    return {name: entry.verdict for name, entry in report.items() if entry.verdict != "ok"}


@every_layer
@every_readout
def test_every_layer_kind_passes(spec, readout):
    net = net_around(spec, readout=readout)
    report = gradcheck(net, *smooth_data(net), samples=6)
    assert report.ok, report
    assert list(report) == list(net.named_weights())
    assert not not_ok(report), report


@every_layer
def test_a_gradient_three_percent_off_is_caught_behind_every_layer_kind(spec):
    net = planted(net_around(spec), "conv0.kernel", 1.03)
    report = gradcheck(net, *smooth_data(net), samples=4)
    assert not report.ok
    assert not_ok(report) == {"conv0.kernel": "wrong"}
    assert report["conv0.kernel"].error == pytest.approx(0.03, rel=0.1)


@pytest.mark.parametrize("factor", [0, -1, 2, 0.97])
@pytest.mark.parametrize("array", ["conv0.gamma", "conv1.kernel", "conv1.bias", "readout.matrix"])
def test_a_wrong_gradient_is_traced_to_its_array(array, factor):
    net = make_net([conv(4, bn=True), pool(), dropout(0.2), conv(4)], task="regression")
    report = gradcheck(planted(net, array, factor), *smooth_data(net), samples=4)
    assert not report
    assert not_ok(report) == {array: "wrong"}


def test_one_wrong_weight_is_located():
    net = make_net([conv(2, "tanh")], dim=4)
    x, y = make_data(net, 4)
    entry = gradcheck(planted(net, "conv0.kernel", -1, (1, 0, 4)), x, y)["conv0.kernel"]
    assert (entry.verdict, entry.index) == ("wrong", (1, 0, 4))
    assert entry.analytic == pytest.approx(-entry.numeric, rel=1e-2)


def test_the_tolerance_sets_what_passes():
    net = planted(make_net([conv(2, "tanh")]), "conv0.kernel", 1.003)
    x, y = make_data(net, 4)
    assert gradcheck(net, x, y, samples=2).ok
    assert not gradcheck(net, x, y, samples=2, tolerance=1e-3).ok


@pytest.mark.parametrize("first", ["relu", "none"])
def test_a_kink_is_named(conv_strategy, first):
    """With biases of 0, the padding of a short row puts most relus exactly on their kink."""
    net = HCNN.from_layers([conv(4, first), conv(4)], dim=6, num_outputs=3)
    x, y = make_data(net, 4)
    report = gradcheck(net, x[:, :2], y, samples=4)
    assert report.ok, report
    assert report["conv1.bias"].verdict == "kink"
    assert report["conv1.bias"].error > 0.01


def test_rounding_is_named():
    """Beside an output of a million, float32 barely sees what the conv adds."""
    net = make_net([conv(2, "tanh")], task="regression")
    blob = net.get_weights()
    blob[-3:] = 1e6
    net.set_weights(blob)
    x, y = make_data(net, 4)
    report = gradcheck(net, x, y + 1e6)
    assert report.ok, report
    assert report["conv0.kernel"].verdict == "rounding"


def test_the_network_is_left_as_it_was():
    net = make_net([conv(3, bn=True), dropout(0.3), conv(2)])
    net.set_train_defaults(TrainParams(class_weights=[1, 2, 3]))
    x, y = make_data(net, 4)
    net.train_batch(x, y)
    before = pickle.dumps(net)
    report = gradcheck(net, x, y, samples=2)
    assert report.ok, report
    assert pickle.dumps(net) == before
    assert gradcheck(net, x, y, samples=2) == report


def test_the_report_has_a_line_for_each_array():
    net = planted(make_net([conv(2, "tanh")]), "conv0.bias", 2)
    x, y = make_data(net, 1)
    lines = [line.split() for line in str(gradcheck(net, x[0], y[0], samples=2)).splitlines()]
    assert [line[:2] for line in lines] == [
        ["weights", "verdict"],
        ["conv0.kernel", "ok"],
        ["conv0.bias", "wrong"],
        ["readout.matrix", "ok"],
        ["readout.bias", "ok"],
    ]
    assert float(lines[2][2]) == 0.5


@pytest.mark.parametrize(
    ("name", "value"),
    [("net", None), ("tolerance", -1), ("samples", 0), ("seed", 0.5), ("x", [[np.nan]]), ("y", [7])],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        gradcheck(**{"net": make_net([conv(2)]), "x": [[1.0]], "y": [0], name: value})
