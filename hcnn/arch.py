"""Describing a network before building it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from hcnn import _arch_format, _specs, _summary
from hcnn._arch_format import ARCH_FORMAT, ARCH_VERSION
from hcnn._architecture import Architecture
from hcnn._enums import OptimizerType, TaskType
from hcnn._model import HCNN
from hcnn._specs import LayerLike, LayerSpec
from hcnn._summary import ArchParamSummary

__all__ = [
    "ARCH_FORMAT",
    "ARCH_VERSION",
    "ArchParamSummary",
    "HCNNConfig",
    "LayerSpec",
    "apply_arch",
    "layers_from_iterable",
    "summarize_arch",
]


@dataclass
class HCNNConfig:
    """All the settings of a new network in one record."""

    dim: int = 10
    num_outputs: int = 10
    input_channels: int = 1
    task: TaskType | str = TaskType.Classification
    num_threads: int = 0
    layers: list[LayerSpec] = field(default_factory=list)
    optimizer: OptimizerType | str = OptimizerType.ADAM
    adam_beta1: float = 0.9
    adam_beta2: float = 0.999
    adam_eps: float = 1e-8
    randomize: bool = True
    weight_scale: float = 0.0
    weight_seed: int = 42
    _: KW_ONLY
    readout: str = "flatten"

    def build(self) -> HCNN:
        """A network with these layers and this optimiser, initialised unless `randomize` is off."""
        net = HCNN._build(
            self._architecture(), self.num_threads, self.randomize, self.weight_scale, self.weight_seed
        )
        net.set_optimizer(self.optimizer, self.adam_beta1, self.adam_beta2, self.adam_eps)
        return net

    def summarize(self) -> ArchParamSummary:
        """The weight counts, without building anything."""
        return _summary.count_weights(self._architecture())

    def to_arch_dict(self) -> dict[str, Any]:
        """The architecture, as `HCNN.export_arch` gives it."""
        return _arch_format.to_dict(self._architecture())

    @classmethod
    def from_arch_dict(cls, arch: Mapping[str, Any]) -> "HCNNConfig":
        """The inverse of `to_arch_dict`, with defaults for the other settings."""
        parsed = _arch_format.from_dict(arch)
        return cls(
            parsed.dim,
            parsed.num_outputs,
            parsed.input_channels,
            parsed.task,
            arch.get("num_threads", 0),
            [_specs.to_spec(layer) for layer in parsed.layers],
            readout=parsed.readout,
        )

    def _architecture(self) -> Architecture:
        layers = _specs.to_layers(self.layers)
        return Architecture.checked(
            self.dim, self.num_outputs, self.input_channels, self.task, self.readout, layers
        )


def summarize_arch(
    dim: int, num_outputs: int, input_channels: int, layers: Sequence[LayerSpec], *, readout: str = "flatten"
) -> ArchParamSummary:
    """Checks a list of layers and counts its weights, without building anything."""
    return HCNNConfig(dim, num_outputs, input_channels, layers=list(layers), readout=readout).summarize()


def apply_arch(net: HCNN, layers: Sequence[LayerSpec]) -> ArchParamSummary:
    """The same as `net.apply_layers(layers)`."""
    return net.apply_layers(layers)


def layers_from_iterable(layers: Iterable[LayerLike]) -> list[LayerSpec]:
    """Checked specs from any mix of specs and dicts."""
    return [_specs.to_spec(layer) for layer in _specs.to_layers(layers)]
