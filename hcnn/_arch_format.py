"""An architecture as JSON values. Version 1 is the peer's, where "tanh" means `tanh_pade`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from hcnn import _settings, _specs
from hcnn._architecture import Architecture
from hcnn._enums import Activation
from hcnn._errors import InputError, InputTypeError
from hcnn._kinds import Conv, Kind

ARCH_FORMAT = "hcnn_arch"
ARCH_VERSION = 1
NEWEST_VERSION = 2

REQUIRED_KEYS = ("version", "dim", "num_outputs", "layers")
KEYS = ("format", *REQUIRED_KEYS, "input_channels", "task", "readout", "num_threads")


def to_dict(architecture: Architecture) -> dict[str, Any]:
    """In the oldest version that can express it."""
    flatten = architecture.readout == "flatten"
    version = max([1 if flatten else 2, *map(_oldest_version, architecture.layers)])
    layers = [_specs.to_dict(layer) for layer in architecture.layers]
    for keys in layers:
        if version == 1 and keys.get("activation") == "tanh_pade":
            keys["activation"] = "tanh"
    return {
        "format": ARCH_FORMAT,
        "version": version,
        "dim": architecture.dim,
        "num_outputs": architecture.num_outputs,
        "input_channels": architecture.input_channels,
        "task": architecture.task.name.lower(),
        **({} if flatten else {"readout": architecture.readout}),
        "layers": layers,
    }


def from_dict(arch: Any) -> Architecture:
    if not isinstance(arch, Mapping):
        raise InputTypeError(f"an architecture must be a dict, not {type(arch).__name__}")
    _settings.one_of("format", arch.get("format", ARCH_FORMAT), (ARCH_FORMAT,))
    version = _settings.format_version("the architecture", arch.get("version", 1), NEWEST_VERSION)
    _specs.check_keys("the architecture", arch, KEYS, REQUIRED_KEYS)
    layers = _specs.to_layers(arch["layers"])
    architecture = Architecture.checked(
        arch["dim"],
        arch["num_outputs"],
        arch.get("input_channels", 1),
        arch.get("task", "classification"),
        arch.get("readout", "flatten"),
        map(_from_version_1, layers) if version == 1 else layers,
    )
    if to_dict(architecture)["version"] > version:
        raise InputError(
            f"the architecture says version {version}, but uses keys of version {NEWEST_VERSION}"
        )
    return architecture


def is_true_tanh(layer: Kind) -> bool:
    return isinstance(layer, Conv) and layer.activation is Activation.TANH


def _from_version_1(layer: Kind) -> Kind:
    return dataclasses.replace(layer, activation=Activation.TANH_PADE) if is_true_tanh(layer) else layer


def _oldest_version(layer: Kind) -> int:
    written = _specs.to_dict(layer)
    versions = [
        field.metadata.get("since_version", 1) for field in dataclasses.fields(layer) if field.name in written
    ]
    return max(2 if is_true_tanh(layer) else layer.since_version, *versions, 1)
