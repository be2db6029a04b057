"""`LayerSpec`, the public description of a layer, and its conversions to checked layers and to JSON."""

import dataclasses
import enum
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hcnn import _settings
from hcnn._enums import Activation, PoolType
from hcnn._errors import InputError, InputTypeError, MissingKeyError
from hcnn._kinds import KINDS, Kind


@dataclass
class LayerSpec:
    """One layer. Make it with `conv`, `pool` or `dropout`; a kind ignores the other kinds' fields."""

    kind: str
    c_out: int = 16
    activation: Activation = Activation.RELU
    use_bias: bool = True
    use_bn: bool = False
    pool_type: PoolType = PoolType.MAX
    _: dataclasses.KW_ONLY
    norm: str | None = None
    isotropic: bool = False
    p: float = 0.0
    channels: bool = False

    @staticmethod
    def conv(
        c_out: int,
        activation: Activation | str = Activation.RELU,
        use_bias: bool = True,
        bn: bool = False,
        *,
        norm: str | None = None,
        isotropic: bool = False,
    ) -> "LayerSpec":
        """A conv to `c_out` channels, then the optional normalisation, then the activation.

        `bn` normalises each channel by the sample's own statistics in training and by running ones in
        prediction; `norm="instance"` uses the sample's own in both. `isotropic` gives all the
        neighbours one weight.
        """
        keys = {"c_out": c_out, "activation": activation, "use_bias": use_bias, "use_bn": bn}
        return LayerSpec.from_dict({"kind": "conv", **keys, "norm": norm, "isotropic": isotropic})

    @staticmethod
    def pool(pool_type: PoolType | str = PoolType.MAX) -> "LayerSpec":
        """Joins each vertex with its antipode, which takes one off the dimension."""
        return LayerSpec.from_dict({"kind": "pool", "pool_type": pool_type})

    @staticmethod
    def dropout(p: float, channels: bool = False) -> "LayerSpec":
        """In training, zeroes each value (or whole channel) with probability `p` and rescales the rest."""
        return LayerSpec.from_dict({"kind": "dropout", "p": p, "channels": channels})

    @classmethod
    def from_dict(cls, d: Mapping[str, Any]) -> "LayerSpec":
        """The inverse of `to_dict`. An unknown key is an error."""
        return to_spec(to_layer(d))

    def to_dict(self) -> dict[str, Any]:
        """The layer as JSON values, with names that mean what they mean in Python."""
        return to_dict(to_layer(self))


LayerLike = LayerSpec | Mapping[str, Any]


def to_layers(specs: Iterable[LayerLike]) -> tuple[Kind, ...]:
    if isinstance(specs, str | Mapping) or not isinstance(specs, Iterable):
        raise InputTypeError(f"layers must be a list of LayerSpec or dicts, not {specs!r}")
    return tuple(map(to_layer, specs))


def to_layer(spec: LayerLike) -> Kind:
    if not isinstance(spec, LayerSpec | Mapping):
        raise InputTypeError(f"a layer must be a LayerSpec or a dict, not {spec!r}")
    keys = dict(spec if isinstance(spec, Mapping) else vars(spec))
    kind = KINDS[_settings.one_of("a layer's kind", keys.pop("kind", None), tuple(KINDS))]
    fields = dataclasses.fields(kind)
    if isinstance(spec, LayerSpec):
        # A spec from an older pickle has the newer fields only as its class's defaults.
        keys = {field.name: getattr(spec, field.name) for field in fields}
    required = [field.name for field in fields if field.default is dataclasses.MISSING]
    check_keys(f"a {kind.name} layer", keys, [field.name for field in fields], required)
    return kind(**keys)


def to_spec(layer: Kind) -> LayerSpec:
    return LayerSpec(layer.name, **vars(layer))


def to_dict(layer: Kind) -> dict[str, Any]:
    keys: dict[str, Any] = {"kind": layer.name}
    for field in dataclasses.fields(layer):
        value = getattr(layer, field.name)
        if "since_version" not in field.metadata or value != field.default:
            keys[field.name] = value.name.lower() if isinstance(value, enum.Enum) else value
    return keys


def check_keys(what: str, keys: Collection[str], known: Collection[str], required: Iterable[str]) -> None:
    for key in keys:
        if key not in known:
            raise InputError(f"{what} has the unknown key {key!r}; its keys are {', '.join(known)}")
    for key in required:
        if key not in keys:
            raise MissingKeyError(f"{what} lacks the key {key!r}")
