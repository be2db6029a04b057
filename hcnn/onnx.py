"""Export to ONNX, for predicting where Python does not run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hcnn._architecture import Architecture
from hcnn._arrays import Floats
from hcnn._enums import Activation, PoolType
from hcnn._errors import InputError
from hcnn._extras import needing
from hcnn._files.access import PathLike, replace_files
from hcnn._kinds import RECTIFIER_SLOPES, Conv, Pool, Shape
from hcnn._model import HCNN, checked_net
from hcnn._version import __version__

with needing("onnx"):
    import onnx
    from onnx import helper, numpy_helper

__all__ = ["export"]

_OPSET = 13
_MOST_WEIGHT_BYTES = 2**31 - 2**24  # Protocol buffers end at 2 GiB, and the nodes need some of that.

_Weights = Mapping[str, Floats]


def export(net: HCNN, path: PathLike) -> None:
    """Writes the network's prediction as an ONNX model, to exactly this path.

    Its input "x" is float32 `(batch, capacity)` for any batch size, and its output "y" is
    `(batch, num_outputs)`. A write that fails leaves the old file as it was.
    """
    engine, target = checked_net(net)._ready(), Path(path)
    if (size := 4 * engine.architecture.weight_count) > _MOST_WEIGHT_BYTES:
        raise InputError(f"the weights take {size / 2**30:.2f} GiB, and an ONNX file holds less than 2 GiB")
    data = _model(engine.architecture, engine.weights()).SerializeToString()
    replace_files({target: lambda file: file.write(data)})


class _Graph:
    """Collects nodes and constants, and names them after the layer that they belong to."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.layer = "embed"

    def add(self, operator: str, *inputs: str | list[int] | float | Floats, **attributes: Any) -> str:
        """Returns the output's name. A list is an int64 constant, and a number or an array a float32 one."""
        name = f"{self.layer}/{operator}_{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _constant(self, value: list[int] | float | Floats) -> str:
        name = f"{self.layer}/constant_{len(self.constants)}"
        array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _model(arch: Architecture, blob: Floats) -> onnx.ModelProto:
    weights: dict[str, dict[str, Floats]] = {}
    for segment, array in zip(arch.segments, arch.named(blob).values(), strict=True):
        weights.setdefault(segment.layer, {})[segment.array.name] = array

    graph = _Graph()
    x = graph.add("Reshape", "x", [0, arch.input_channels, 1 << arch.dim])  # 0 keeps the batch's size.
    for name, layer, shape in zip(arch.layer_names, arch.layers, arch.shapes, strict=False):
        graph.layer = name
        x = _WRITERS[layer.name](graph, x, layer, shape, weights.get(name, {}))
    graph.layer = "readout"
    x = (
        graph.add("ReduceMean", x, axes=[2], keepdims=0)
        if arch.readout == "mean"
        else graph.add("Flatten", x)
    )
    graph.add("Gemm", x, weights["readout"]["matrix"], weights["readout"]["bias"], transB=1)
    graph.nodes[-1].output[0] = "y"

    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])]
        for name, width in (("x", arch.capacity), ("y", arch.num_outputs))
    )
    # With the oldest file version that has this opset, so that old runtimes open it too.
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "hcnn", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="hcnn",
        producer_version=__version__,
    )


def _conv(graph: _Graph, x: str, conv: Conv, shape: Shape, weights: _Weights) -> str:
    taps = [_flip(graph, x, shape, bit) for bit in range(shape.dim)]
    if conv.isotropic:
        taps = [graph.add("Sum", *taps)]
    z = graph.add("MatMul", weights["kernel"][:, :, -1], x)
    for index, tap in enumerate(taps):
        z = graph.add("Add", z, graph.add("MatMul", weights["kernel"][:, :, index], tap))
    if conv.use_bias:
        z = graph.add("Add", z, weights["bias"][:, None])
    # ONNX's default epsilon is ours.
    if conv.use_bn:
        arrays = (weights[name] for name in ("gamma", "beta", "running_mean", "running_var"))
        z = graph.add("BatchNormalization", z, *arrays)
    elif conv.norm:
        z = graph.add("InstanceNormalization", z, weights["gamma"], weights["beta"])
    return _ACTIVATIONS[conv.activation](graph, z)


def _flip(graph: _Graph, x: str, shape: Shape, bit: int) -> str:
    """Swaps the halves of each block, which needs no table of indices as large as the cube."""
    blocks = graph.add("Reshape", x, [0, shape.size >> (bit + 1), 2, 1 << bit])
    swapped = graph.add("Gather", blocks, [1, 0], axis=2)
    return graph.add("Reshape", swapped, [0, shape.channels, 1 << shape.dim])


def _tanh_pade(graph: _Graph, z: str) -> str:
    z = graph.add("Clip", z, -3, 3)  # The function reaches 1 there, and the square cannot overflow.
    square = graph.add("Mul", z, z)
    numerator = graph.add("Mul", z, graph.add("Add", square, 27))
    denominator = graph.add("Add", graph.add("Mul", square, 9), 27)
    return graph.add("Clip", graph.add("Div", numerator, denominator), -1, 1)


def _pool(graph: _Graph, x: str, pool: Pool, shape: Shape, weights: _Weights) -> str:
    half = 1 << (shape.dim - 1)
    near, far = graph.add("Slice", x, [0], [half], [2]), graph.add("Slice", x, [-1], [half - 1], [2], [-1])
    if pool.pool_type is PoolType.AVG:
        return graph.add("Mul", graph.add("Add", near, far), 0.5)
    return graph.add("Max", near, far)


_ACTIVATIONS: dict[Activation, Callable[[_Graph, str], str]] = {
    Activation.NONE: lambda graph, z: z,
    Activation.RELU: lambda graph, z: graph.add("Relu", z),
    Activation.LEAKY_RELU: lambda graph, z: graph.add(
        "LeakyRelu", z, alpha=RECTIFIER_SLOPES[Activation.LEAKY_RELU]
    ),
    Activation.TANH: lambda graph, z: graph.add("Tanh", z),
    Activation.TANH_PADE: _tanh_pade,
}
_WRITERS: dict[str, Callable[[_Graph, str, Any, Shape, _Weights], str]] = {
    "conv": _conv,
    "pool": _pool,
    "dropout": lambda graph, x, *_: x,
}
