"""The layers as PyTorch modules, and whole models carried to PyTorch and back.

Between `Embed` and `Readout`, tensors have the shape `(batch, channels, 2**dim)`.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from hcnn import _kinds, _settings, _specs
from hcnn._architecture import LARGEST_DIM, READOUTS, Architecture, readout_arrays
from hcnn._enums import Activation, PoolType, TaskType
from hcnn._errors import InputError, InputTypeError
from hcnn._extras import needing
from hcnn._kinds import RECTIFIER_SLOPES, SMALLEST_DIM, Shape, WeightArray
from hcnn._model import HCNN, checked_net
from hcnn._specs import LayerSpec

with needing("torch"):
    import torch
    from torch import Tensor, nn
    from torch.nn import functional

    from hcnn import _torch_ops

__all__ = ["Conv", "Dropout", "Embed", "Pool", "Readout", "from_torch", "to_torch"]


class Embed(nn.Module):
    """Turns `(batch, length)` or `(batch, channels, n)` into whole cubes, with zeros after short rows."""

    def __init__(self, channels: int, dim: int) -> None:
        super().__init__()
        self.c_in = _settings.integer("channels", channels, 1)
        self.dim = _settings.integer("dim", dim, SMALLEST_DIM, LARGEST_DIM)

    def forward(self, x: Tensor) -> Tensor:
        n = 1 << self.dim
        full = (self.c_in * n,) if x.ndim == 2 else (self.c_in, n)
        if x.ndim < 2 or x.shape[1:-1] != full[:-1] or not 0 < x.shape[-1] <= full[-1]:
            raise InputError(
                f"x must have shape (batch, 1 to {self.c_in * n}) or (batch, {self.c_in}, 1 to {n}), "
                f"not {tuple(x.shape)}"
            )
        if x.shape[-1] < full[-1]:
            x = functional.pad(x, (0, full[-1] - x.shape[-1]))
        return x.reshape(x.shape[0], self.c_in, n)

    def extra_repr(self) -> str:
        return f"{self.c_in}, dim={self.dim}"


class _Layer(nn.Module):
    """A layer that `spec` describes. Pickles hold that, and no private class."""

    def __init__(self, spec: LayerSpec) -> None:
        super().__init__()
        self.spec = spec

    def extra_repr(self) -> str:
        return _specs.to_layer(self.spec).describe()


class Conv(_Layer):
    """A conv, then the optional normalisation, then the activation. `LayerSpec.conv` has the settings.

    Its weights have the names and shapes that `HCNN.named_weights` gives them, and those it lacks are None.
    """

    kernel: Tensor
    bias: Tensor | None
    gamma: Tensor | None
    beta: Tensor | None
    running_mean: Tensor | None
    running_var: Tensor | None

    def __init__(
        self,
        c_in: int,
        c_out: int,
        dim: int,
        activation: Activation | str = Activation.RELU,
        use_bias: bool = True,
        bn: bool = False,
        *,
        norm: str | None = None,
        isotropic: bool = False,
    ) -> None:
        super().__init__(LayerSpec.conv(c_out, activation, use_bias, bn, norm=norm, isotropic=isotropic))
        self.c_in = _settings.integer("c_in", c_in, 1)
        self.dim = _settings.integer("dim", dim, SMALLEST_DIM, LARGEST_DIM)
        _add_weights(self, _specs.to_layer(self.spec).weight_arrays(Shape(self.c_in, self.dim)))
        for name in Conv.__annotations__:
            if not hasattr(self, name):
                setattr(self, name, None)

    def forward(self, x: Tensor) -> Tensor:
        _check_cubes(self, x)
        activation = self.spec.activation
        slope = RECTIFIER_SLOPES.get(activation, 1.0)
        if self.gamma is None:
            y = _torch_ops.convolve(x, self.kernel, self.bias, slope)
        else:
            y = _torch_ops.rectify(self._normalise(_torch_ops.convolve(x, self.kernel, self.bias, 1)), slope)
        return y if activation in RECTIFIER_SLOPES else _SMOOTH_ACTIVATIONS[activation](y)

    def _normalise(self, z: Tensor) -> Tensor:
        if z.shape[0] == 0:  # No statistics to take, but every weight must still get its gradient of zero.
            return z * self.gamma[:, None] + self.beta[:, None]  # type: ignore[index]
        # Despite its name, `bn` never mixes samples. PyTorch's default momentum and eps are ours.
        own_statistics = self.training or self.running_mean is None
        return functional.instance_norm(
            z, self.running_mean, self.running_var, self.gamma, self.beta, own_statistics
        )

    def extra_repr(self) -> str:
        return f"{self.c_in}, {self.spec.c_out}, dim={self.dim}, {super().extra_repr()}"


class Pool(_Layer):
    """Joins each vertex with its antipode, which takes one off the dimension."""

    def __init__(self, pool_type: PoolType | str = PoolType.MAX) -> None:
        super().__init__(LayerSpec.pool(pool_type))

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 3 or (n := int(x.shape[2])) < 4 or n & (n - 1):
            raise InputError(f"x must have shape (batch, channels, 2**dim), dim >= 2, not {tuple(x.shape)}")
        near, far = x.chunk(2, 2)
        far = far.flip(2)
        if self.spec.pool_type is PoolType.AVG:
            return (near + far) * 0.5
        return torch.where(far > near, far, near)  # `maximum` would share a tie's gradient between the two.


class Dropout(_Layer):
    """In training, zeroes values or whole channels and rescales the rest. PyTorch draws the masks."""

    def __init__(self, p: float, channels: bool = False) -> None:
        super().__init__(LayerSpec.dropout(p, channels))

    def forward(self, x: Tensor) -> Tensor:
        drop = functional.dropout1d if self.spec.channels else functional.dropout
        return drop(x, self.spec.p, self.training)


class Readout(nn.Module):
    """A linear map of every vertex, or of each channel's mean. `task` matters only to `from_torch`."""

    matrix: Tensor
    bias: Tensor

    def __init__(
        self,
        channels: int,
        dim: int,
        num_outputs: int,
        *,
        readout: str = "flatten",
        task: TaskType | str = TaskType.Classification,
    ) -> None:
        super().__init__()
        self.c_in = _settings.integer("channels", channels, 1)
        self.dim = _settings.integer("dim", dim, 1, LARGEST_DIM)
        self.num_outputs = _settings.integer("num_outputs", num_outputs, 1)
        self.readout = _settings.one_of("readout", readout, READOUTS)
        self.task = _settings.choice("task", task, TaskType)
        _add_weights(self, readout_arrays(Shape(self.c_in, self.dim), self.num_outputs, self.readout))

    def forward(self, x: Tensor) -> Tensor:
        _check_cubes(self, x)
        return _torch_ops.linear(
            x.mean(2) if self.readout == "mean" else x.flatten(1), self.matrix, self.bias
        )

    def extra_repr(self) -> str:
        return f"{self.c_in}, dim={self.dim}, num_outputs={self.num_outputs}, {self.readout}"


def to_torch(net: HCNN) -> nn.Sequential:
    """A copy of the network in training mode, whose `state_dict` has the keys of `net.named_weights()`."""
    engine = checked_net(net)._ready()
    arch = engine.architecture
    modules = OrderedDict[str, nn.Module](embed=Embed(*arch.shapes[0]))
    with torch.random.fork_rng(devices=[]):  # Weights that are about to be replaced use up no draws.
        for name, layer, shape in zip(arch.layer_names, arch.layers, arch.shapes, strict=False):
            modules[name] = _BUILDERS[layer.name](layer, shape)
        modules["readout"] = Readout(*arch.shapes[-1], arch.num_outputs, readout=arch.readout, task=arch.task)
    model = nn.Sequential(modules)
    weights = {name: torch.tensor(array) for name, array in arch.named(engine.weights()).items()}
    model.load_state_dict(weights, assign=True)
    return model


def from_torch(module: nn.Module) -> HCNN:
    """A float32 copy, with a fresh optimiser, of a `Sequential` of these modules that ends in a `Readout`."""
    parts = list(_flattened(module))
    if not parts or not isinstance(readout := parts[-1], Readout):
        raise InputError("module must end in a hcnn.torch.Readout")
    body = parts[1:-1] if isinstance(parts[0], Embed) else parts[:-1]
    layers = [part for part in body if isinstance(part, _Layer)]
    if len(layers) < len(body):
        raise InputError("module may have an Embed only at its start, and a Readout only at its end")

    start = next(part for part in parts if isinstance(part, Embed | Conv | Readout))
    dim = start.dim + sum(isinstance(part, Pool) for part in parts[: parts.index(start)])
    kinds = _specs.to_layers([layer.spec for layer in layers])
    arch = Architecture.checked(dim, readout.num_outputs, start.c_in, readout.task, readout.readout, kinds)
    net = HCNN._build(arch)

    owners = dict(zip((*arch.layer_names, "readout"), (*layers, readout), strict=True))
    for (name, owner), shape in zip(owners.items(), arch.shapes, strict=True):
        if isinstance(owner, Conv | Readout) and (takes := Shape(owner.c_in, owner.dim)) != shape:
            raise InputError(f"{name} takes {takes}, but the layers before it give {shape}")
    blob = np.empty(arch.weight_count, np.float32)
    for segment, array in zip(arch.segments, arch.named(blob).values(), strict=True):
        tensor = getattr(owners[segment.layer], segment.array.name)
        if tensor is None or tensor.shape != array.shape:
            raise InputError(f"{segment.name} must be a tensor of shape {array.shape}")
        array[:] = tensor.float().numpy(force=True)
    net.set_weights(blob)
    return net


def _flattened(module: nn.Module) -> Iterator[nn.Module]:
    """Goes by `forward`, since a subclass with its own, such as a residual block, computes something else."""
    forward = getattr(type(module), "forward", None)
    if isinstance(module, nn.Sequential) and forward is nn.Sequential.forward:
        for child in module:
            yield from _flattened(child)
    elif forward in (Embed.forward, Conv.forward, Pool.forward, Dropout.forward, Readout.forward):
        yield module
    else:
        hint = "; pass its .module" if hasattr(module, "module") else ""
        raise InputTypeError(
            f"from_torch takes a Sequential of hcnn.torch modules, and found a {type(module).__name__}{hint}"
        )


def _add_weights(module: nn.Module, arrays: Iterable[WeightArray]) -> None:
    for array in arrays:
        values = torch.full(array.shape, array.fill)
        if array.fan is not None:
            values.uniform_(-(limit := math.sqrt(6 / array.fan)), limit)
        if array.role == "statistic":
            module.register_buffer(array.name, values)
        else:
            module.register_parameter(array.name, nn.Parameter(values))


def _check_cubes(module: Conv | Readout, x: Tensor) -> None:
    if x.shape[1:] != (module.c_in, 1 << module.dim):
        raise InputError(f"x must have shape (batch, {module.c_in}, {1 << module.dim}), not {tuple(x.shape)}")


def _tanh_pade(z: Tensor) -> Tensor:
    z = z.clamp(-3, 3)  # The function reaches 1 there, with slope 0.
    square = z * z
    return (z * (27 + square) / (27 + 9 * square)).clamp(-1, 1)


def _build_conv(conv: _kinds.Conv, shape: Shape) -> Conv:
    settings = conv.activation, conv.use_bias, conv.use_bn
    return Conv(shape.channels, conv.c_out, shape.dim, *settings, norm=conv.norm, isotropic=conv.isotropic)


_SMOOTH_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    Activation.TANH: torch.tanh,
    Activation.TANH_PADE: _tanh_pade,
}
_BUILDERS: dict[str, Callable[[Any, Shape], nn.Module]] = {
    "conv": _build_conv,
    "pool": lambda pool, shape: Pool(pool.pool_type),
    "dropout": lambda dropout, shape: Dropout(dropout.p, dropout.channels),
}
