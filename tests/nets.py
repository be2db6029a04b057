"""Networks and data that several test modules use."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from reference import Reference, dropout_mask

from hcnn import HCNN, LayerSpec, TaskType
from hcnn._kinds import KINDS
from hcnn._specs import to_spec

conv, pool, dropout = LayerSpec.conv, LayerSpec.pool, LayerSpec.dropout

EXAMPLES = {
    f"{layer.name} {layer.describe()}": to_spec(layer) for kind in KINDS.values() for layer in kind.examples()
}
every_layer = pytest.mark.parametrize("spec", EXAMPLES.values(), ids=EXAMPLES)
every_readout = pytest.mark.parametrize("readout", ["flatten", "mean"])


def make_net(layers, seed=0, **settings):
    """Every weight is random, so that no fault can hide behind a bias of 0 or a gamma of 1."""
    net = HCNN.from_layers(layers, weight_seed=seed, **{"dim": 5, "num_outputs": 3, **settings})
    rng, arrays = np.random.default_rng(seed), net.named_weights()
    for name, array in arrays.items():
        if not name.endswith(("kernel", "matrix")):
            array += rng.uniform(-0.4, 0.4, array.shape)
    net.set_weights(np.concatenate([array.ravel() for array in arrays.values()]))
    return net


def net_around(spec, **settings):
    """A layer between two convs, so that both its weights' and its input's gradients matter."""
    return make_net([conv(4, "tanh_pade"), spec, conv(2, "none")], **{"input_channels": 2, **settings})


def make_data(net, rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, net.capacity), np.float32)
    if net.task is TaskType.Classification:
        return x, rng.integers(net.num_outputs, size=rows)
    return x, rng.standard_normal((rows, net.num_outputs), np.float32)


def make_reference(net, rows, blob=None):
    """With the dropout masks of the network's next step."""
    engine, masks, index = net._engine, [], 0
    for spec, shape, core_layers in zip(
        net.layers, engine.architecture.shapes, engine.core_layers, strict=False
    ):
        if spec.kind == "dropout":
            size = (rows, shape.channels, 1 << shape.dim)
            masks.append(dropout_mask(engine.seed, engine.parameters.steps, index, spec, size))
        index += len(core_layers)
    return Reference(net, blob, masks)


def data_clear_of_kinks(net, rows, margin=5e-7):
    """Where float32 rounding could land on the other side of a kink, no gradient is the right one."""
    for seed in range(200):
        x, y = make_data(net, rows, seed)
        reference = make_reference(net, rows)
        reference.loss(x, y)
        if reference.margin > margin:
            return x, y
    raise AssertionError("no data stays clear of the kinks")


def assert_close(actual, expected, tolerance):
    """Within `tolerance` of the largest expected value."""
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(), equal_nan=False
    )


def run_python(code, *arguments, check=True, timeout=120, **environment):
    """Runs code in a new interpreter that can import hcnn and these helpers."""
    import hcnn

    path = os.pathsep.join([str(Path(hcnn.__file__).parents[1]), str(Path(__file__).parent)])
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or result.returncode == 0, result.stderr
    return result
