"""The layer kinds. Each is one checked record: its fields are its `LayerSpec` fields and its JSON keys."""

import abc
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from hcnn import _settings
from hcnn._core import activation, dropout, norm, pool, strategy
from hcnn._core.layer import Layer
from hcnn._enums import Activation, PoolType
from hcnn._errors import InputError

SMALLEST_DIM = 3
# Activations that the layer before them applies as it stores, by their slope at and below zero.
RECTIFIER_SLOPES = {Activation.NONE: 1.0, Activation.RELU: 0.0, Activation.LEAKY_RELU: 0.01}
# Marks a field that the peer lacks. It is left out of JSON while it has its default.
OURS = {"since_version": 2}


class Shape(NamedTuple):
    channels: int
    dim: int

    @property
    def size(self) -> int:
        return self.channels << self.dim


@dataclass(frozen=True)
class WeightArray:
    """One named array of the blob. It starts at `fill`, or with a `fan` uniform within sqrt(6 / fan)."""

    name: str
    shape: tuple[int, ...]
    role: str = "plain"  # How the optimiser treats it: "plain", "decayed" or "statistic".
    fill: float = 0.0
    fan: int | None = None


class Kind(abc.ABC):
    """A layer's settings, checked when it is made."""

    name: ClassVar[str]
    since_version: ClassVar[int] = 1  # Of the architecture format.
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @classmethod
    @abc.abstractmethod
    def examples(cls) -> list["Kind"]:
        """One of each variant. The tests of every feature run on these."""

    @abc.abstractmethod
    def describe(self) -> str:
        """A few words for `summary`."""

    @abc.abstractmethod
    def core_layers(self, shape: Shape) -> list[Layer]:
        """The compiled layers that do the work, whose weights are `weight_arrays` in order."""

    def output_shape(self, shape: Shape) -> Shape:
        """Raises if the layer cannot take this shape."""
        return shape

    def weight_arrays(self, shape: Shape) -> list[WeightArray]:
        return []

    def _store(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class Conv(Kind):
    name = "conv"

    c_out: int
    activation: Activation = Activation.RELU
    use_bias: bool = True
    use_bn: bool = False
    norm: str | None = field(default=None, metadata=OURS)
    isotropic: bool = field(default=False, metadata=OURS)

    def __post_init__(self) -> None:
        self._store(
            c_out=_settings.integer("c_out", self.c_out, 1),
            activation=_settings.choice("activation", self.activation, Activation),
            use_bias=_settings.flag("use_bias", self.use_bias),
            use_bn=_settings.flag("use_bn", self.use_bn),
            norm=None if self.norm is None else _settings.one_of("norm", self.norm, ("instance",)),
            isotropic=_settings.flag("isotropic", self.isotropic),
        )
        if self.use_bn and self.norm:
            raise InputError("a conv takes bn=True or norm='instance', not both")

    @classmethod
    def examples(cls) -> list[Kind]:
        return [
            *(cls(3, activation) for activation in Activation),
            cls(5, use_bias=False),
            cls(3, use_bn=True),
            cls(3, Activation.TANH_PADE, use_bias=False, use_bn=True),
            cls(3, Activation.LEAKY_RELU, norm="instance"),
            cls(3, isotropic=True),
            cls(5, Activation.TANH, use_bias=False, norm="instance", isotropic=True),
        ]

    def describe(self) -> str:
        options = {
            "isotropic": self.isotropic,
            "no bias": not self.use_bias,
            "bn": self.use_bn,
            "instance norm": self.norm,
        }
        return ", ".join([*(word for word, on in options.items() if on), self.activation.name.lower()])

    def output_shape(self, shape: Shape) -> Shape:
        if shape.dim < SMALLEST_DIM:
            raise InputError(
                f"a conv needs dim {SMALLEST_DIM} or more, and the pools before it leave {shape.dim}"
            )
        return Shape(self.c_out, shape.dim)

    def weight_arrays(self, shape: Shape) -> list[WeightArray]:
        c_in, taps, per_channel = shape.channels, shape.dim + 1, (self.c_out,)
        rectified = self.activation in (Activation.RELU, Activation.LEAKY_RELU) and c_in > 1
        fan = taps * (c_in if rectified else c_in + self.c_out)
        arrays = [
            WeightArray("kernel", (self.c_out, c_in, 2 if self.isotropic else taps), "decayed", fan=fan)
        ]
        if self.use_bias:
            arrays.append(WeightArray("bias", per_channel))
        if self.use_bn or self.norm:
            arrays += [WeightArray("gamma", per_channel, fill=1.0), WeightArray("beta", per_channel)]
        if self.use_bn:
            arrays.append(WeightArray("running_mean", per_channel, "statistic"))
            arrays.append(WeightArray("running_var", per_channel, "statistic", fill=1.0))
        return arrays

    def core_layers(self, shape: Shape) -> list[Layer]:
        slope, normalised = RECTIFIER_SLOPES.get(self.activation, 1.0), self.use_bn or self.norm
        layers: list[Layer] = [
            strategy.make_conv(
                shape.channels,
                self.c_out,
                shape.dim,
                self.use_bias,
                1.0 if normalised else slope,
                self.isotropic,
            )
        ]
        if normalised:
            layers.append(norm.Norm(self.c_out, shape.dim, self.use_bn, slope))
        if self.activation not in RECTIFIER_SLOPES:
            layers.append(activation.Tanh(self.c_out, shape.dim, self.activation is Activation.TANH_PADE))
        return layers


@dataclass(frozen=True)
class Pool(Kind):
    name = "pool"

    pool_type: PoolType = PoolType.MAX

    def __post_init__(self) -> None:
        self._store(pool_type=_settings.choice("pool_type", self.pool_type, PoolType))

    @classmethod
    def examples(cls) -> list[Kind]:
        return [cls(pool_type) for pool_type in PoolType]

    def describe(self) -> str:
        return self.pool_type.name.lower()

    def output_shape(self, shape: Shape) -> Shape:
        if shape.dim < 2:
            raise InputError(f"a pool needs dim 2 or more, and the pools before it leave {shape.dim}")
        return Shape(shape.channels, shape.dim - 1)

    def core_layers(self, shape: Shape) -> list[Layer]:
        return [pool.Pool(*shape, self.pool_type is PoolType.AVG)]


@dataclass(frozen=True)
class Dropout(Kind):
    name = "dropout"
    since_version = 2

    p: float
    channels: bool = False

    def __post_init__(self) -> None:
        self._store(
            p=_settings.real("p", self.p, 0, below=1), channels=_settings.flag("channels", self.channels)
        )

    @classmethod
    def examples(cls) -> list[Kind]:
        return [cls(0.25), cls(0.25, channels=True)]

    def describe(self) -> str:
        return f"{self.p:g} of the {'channels' if self.channels else 'values'}"

    def core_layers(self, shape: Shape) -> list[Layer]:
        return [dropout.Dropout(*shape, self.p, self.channels)]


KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Conv, Pool, Dropout)}
