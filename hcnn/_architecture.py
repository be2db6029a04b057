"""A network's structure, and all that follows from it: shapes, the blob's layout and initial weights."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hcnn import _settings
from hcnn._arrays import PIECE_VALUES, Floats
from hcnn._enums import TaskType
from hcnn._errors import InputError
from hcnn._kinds import SMALLEST_DIM, Conv, Kind, Shape, WeightArray

LARGEST_DIM = 30
READOUTS = ("flatten", "mean")


def readout_arrays(shape: Shape, outputs: int, readout: str) -> list[WeightArray]:
    features = shape.channels if readout == "mean" else shape.size
    matrix = WeightArray("matrix", (outputs, features), "decayed", fan=outputs + features)
    return [matrix, WeightArray("bias", (outputs,))]


class Segment(NamedTuple):
    """Where a weight array lies in the blob."""

    layer: str
    array: WeightArray
    span: slice

    @property
    def name(self) -> str:
        return f"{self.layer}.{self.array.name}"


@dataclass(frozen=True)
class Architecture:
    dim: int
    num_outputs: int
    input_channels: int
    task: TaskType
    readout: str
    layers: tuple[Kind, ...]
    shapes: tuple[Shape, ...]  # Each layer's input, then the last one's output.

    @classmethod
    def checked(
        cls,
        dim: Any,
        num_outputs: Any,
        input_channels: Any,
        task: Any = TaskType.Classification,
        readout: Any = "flatten",
        layers: Iterable[Kind] = (),
    ) -> "Architecture":
        dim = _settings.integer("dim", dim, SMALLEST_DIM, LARGEST_DIM)
        input_channels = _settings.integer("input_channels", input_channels, 1)
        return cls(
            dim=dim,
            num_outputs=_settings.integer("num_outputs", num_outputs, 1),
            input_channels=input_channels,
            task=_settings.choice("task", task, TaskType),
            readout=_settings.one_of("readout", readout, READOUTS),
            layers=(),
            shapes=(Shape(input_channels, dim),),
        ).extended(layers)

    def extended(self, layers: Iterable[Kind]) -> "Architecture":
        added, shapes = tuple(layers), list(self.shapes)
        for layer in added:
            shapes.append(layer.output_shape(shapes[-1]))
        return dataclasses.replace(self, layers=self.layers + added, shapes=tuple(shapes))

    def complete(self) -> "Architecture":
        """Itself, if it has enough layers to be a network."""
        if not self.count(Conv):
            raise InputError("a network needs at least one conv layer; add one with add_conv")
        return self

    def count(self, kind: type[Kind]) -> int:
        return sum(isinstance(layer, kind) for layer in self.layers)

    @cached_property
    def capacity(self) -> int:
        return self.shapes[0].size

    @cached_property
    def features(self) -> int:
        return self.segments[-2].array.shape[1]  # Of the readout's matrix.

    @cached_property
    def layer_names(self) -> tuple[str, ...]:
        """conv0, pool0, conv1 and so on: each kind is numbered by itself."""
        seen: Counter[str] = Counter()
        names = []
        for layer in self.layers:
            names.append(f"{layer.name}{seen[layer.name]}")
            seen[layer.name] += 1
        return tuple(names)

    @cached_property
    def segments(self) -> tuple[Segment, ...]:
        arrays = [
            (name, array)
            for name, layer, shape in zip(self.layer_names, self.layers, self.shapes, strict=False)
            for array in layer.weight_arrays(shape)
        ]
        arrays += [
            ("readout", array) for array in readout_arrays(self.shapes[-1], self.num_outputs, self.readout)
        ]
        segments, start = [], 0
        for name, array in arrays:
            segments.append(Segment(name, array, slice(start, start := start + math.prod(array.shape))))
        return tuple(segments)

    @property
    def weight_count(self) -> int:
        return int(self.segments[-1].span.stop)

    @cached_property
    def layer_weight_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for segment in self.segments:
            counts[segment.layer] += math.prod(segment.array.shape)
        return counts

    def named(self, blob: Floats) -> dict[str, Floats]:
        """Shaped views of a blob."""
        return {segment.name: blob[segment.span].reshape(segment.array.shape) for segment in self.segments}

    def initialise(self, blob: Floats, scale: float, seed: int) -> None:
        # The legacy generator's stream is frozen, and below 2^32 it is the one that the peer draws from.
        stream = np.random.RandomState(seed if seed < 2**32 else divmod(seed, 2**32))
        for segment in self.segments:
            values, fan = blob[segment.span], segment.array.fan
            if fan is None:
                values.fill(segment.array.fill)
                continue
            limit = np.float32(scale) if scale > 0 else np.sqrt(np.float32(6) / np.float32(fan))
            for piece in np.array_split(values, values.size // PIECE_VALUES + 1):
                draws = stream.randint(0, 2**32, piece.size, dtype=np.uint32).astype(np.float32)
                piece[:] = draws * np.float32(2**-31) * limit - limit
