"""Inputs, targets and weights as users pass them, checked against an architecture for the core."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcnn._architecture import Architecture
from hcnn._arrays import Floats, Selection, Source, finite_floats, real_array
from hcnn._core.arrays import is_ready_row
from hcnn._enums import TaskType
from hcnn._errors import InputError

Labels = NDArray[np.intp]
ALL_ROWS = slice(None)
INTEGERS = (int, np.integer)


class Inputs:
    """A batch with a usable shape. Its values are converted when rows are read."""

    __slots__ = ("_architecture", "rows", "source", "width")

    def __init__(self, source: Source, architecture: Architecture) -> None:
        self.source, self._architecture = source, architecture
        name, shape = source.name, source.shape
        channels, n = architecture.input_channels, 1 << architecture.dim
        if len(shape) == 2:
            self.width, too_long = shape[1], shape[1] > channels * n
        elif len(shape) == 3 and shape[1] == channels:
            self.width, too_long = channels * shape[2], shape[2] > n
        else:
            raise InputError(
                f"{name} must have shape (batch, length) or (batch, {channels}, n), not {shape}"
                + _shape_hint(name, shape, channels)
            )
        self.rows = shape[0]
        if too_long:
            raise InputError(
                f"the rows of {name} are too long: {self.width} values for {channels} x {n} vertices"
            )
        if self.width == 0 and self.rows:
            raise InputError(f"the rows of {name} are empty")

    def read(self, rows: Selection) -> Floats:
        """For use after `source.check_finite`."""
        return self._flatten(self.source.read(rows))

    def read_finite(self, rows: slice = ALL_ROWS) -> Floats:
        return self._flatten(self.source.read_finite(rows))

    def trim(self, full_rows: Floats) -> Floats:
        """Rows of full capacity, cut back to this batch's shape."""
        shape = self.source.shape
        return np.ascontiguousarray(full_rows.reshape(*shape[:-1], -1)[..., : shape[-1]])

    def _flatten(self, values: Floats) -> Floats:
        if values.ndim == 2:
            return values
        if self.width < self._architecture.capacity:
            values = np.pad(values, ((0, 0), (0, 0), (0, (1 << self._architecture.dim) - values.shape[2])))
        return values.reshape(len(values), self._architecture.capacity)


def batch(x: Any, architecture: Architecture, name: str = "x") -> Inputs:
    source = Source(name, x)
    return Inputs(Source(name, np.empty((0, 0))) if source.shape == (0,) else source, architecture)


def sample(x: Any, architecture: Architecture, name: str = "x") -> Inputs:
    """One sample as a batch. With one input channel, its axes are flattened, as an image's would be."""
    array, channels = real_array(name, x), architecture.input_channels
    if channels > 1 and array.ndim == 3 and len(array) == 1:
        array = array[0]
    flat = channels == 1 or array.ndim < 2 or array.shape[:-1] == (1,)
    return Inputs(Source(name, array.reshape(1, -1) if flat else array[None]), architecture)


def sample_or_batch(x: Any, architecture: Architecture) -> tuple[Inputs, bool]:
    """The inputs, and whether they are one sample."""
    source, channels = Source("x", x), architecture.input_channels
    if len(source.shape) == 1 or (channels > 1 and source.shape == (channels, 1 << architecture.dim)):
        return sample(x, architecture), True
    return Inputs(source, architecture), False


class Batch(NamedTuple):
    """What the core may trust. It has labels or values."""

    x: Floats
    labels: Labels | None
    values: Floats | None
    sample_weights: Floats | None
    width: int


class Targets:
    """The labels or regression values of `rows` samples, and their weights, all checked."""

    __slots__ = ("_labels", "_sample_weights", "_values")

    def __init__(
        self, name: str, y: Any, rows: int, architecture: Architecture, sample_weights: Any = None
    ) -> None:
        self._labels, self._values, self._sample_weights = None, None, None
        if architecture.task is TaskType.Classification:
            self._labels = labels(name, y, rows, architecture.num_outputs)
        else:
            self._values = regression_values(name, y, rows, architecture.num_outputs)
        if sample_weights is not None:
            self._sample_weights = loss_weights("sample_weights", sample_weights, rows, "row")

    def batch(self, x: Floats, width: int, rows: Selection = ALL_ROWS) -> Batch:
        """`x` holds the selected rows."""
        return Batch(
            x,
            None if self._labels is None else self._labels[rows],
            None if self._values is None else self._values.read(rows),
            None if self._sample_weights is None else self._sample_weights[rows],
            width,
        )


def whole_batch(inputs: Inputs, name: str, y: Any, architecture: Architecture) -> Batch:
    return Targets(name, y, inputs.rows, architecture).batch(inputs.read_finite(), inputs.width)


def one_example(x: Any, target: Any, architecture: Architecture) -> Batch:
    if is_ready_row(x, architecture.capacity):
        return Targets("target", target, 1, architecture).batch(x, len(x))
    return whole_batch(sample(x, architecture), "target", target, architecture)


def labels(name: str, y: Any, rows: int, classes: int) -> Labels:
    if rows == 1 and isinstance(y, INTEGERS) and 0 <= y < classes:
        return np.array([y], np.intp)
    array = _target_array(name, y, rows)
    if array.size != rows or array.shape not in ((), (rows,), (rows, 1)):
        raise InputError(
            f"{name} must hold one label for each of the {rows} rows, but has shape {array.shape}"
        )
    array = array.reshape(rows)
    if array.dtype.kind != "f":
        # As unsigned numbers the negative labels are huge, so one comparison finds every bad one.
        whole = array.astype(np.int64)
        if whole.view(np.uint64).max() < classes:
            return whole.astype(np.intp, copy=False)
    array = array.astype(np.promote_types(array.dtype, np.float64)) if array.dtype.kind == "f" else array
    valid = (array >= 0) & (array < classes) & (array == np.floor(array))
    if not valid.all():
        row = valid.argmin()
        raise InputError(
            f"{name} has {array[row]} at row {row}; a label is a whole number from 0 to {classes - 1}"
        )
    return array.astype(np.intp)


def regression_values(name: str, y: Any, rows: int, outputs: int) -> Source:
    array = _target_array(name, y, rows)
    if array.size != rows * outputs or (array.ndim > 1 and rows > 1 and array.shape != (rows, outputs)):
        raise InputError(
            f"{name} must have shape ({rows}, {outputs}), a row for each sample, not {array.shape}"
        )
    source = Source(name, array.reshape(rows, outputs))
    source.check_finite()
    return source


def loss_weights(name: str, weights: Any, count: int, item: str) -> Floats:
    values = finite_floats(name, weights)
    if values.size != count or max(values.shape) != count:
        raise InputError(
            f"{name} must hold one weight for each {item}, {count} in all, but has shape {values.shape}"
        )
    values = values.flatten()
    if values.min() < 0:
        raise InputError(f"{name} has the negative weight {values.min()} at {item} {values.argmin()}")
    return values


def blob(name: str, data: Any, architecture: Architecture) -> Floats:
    values = finite_floats(name, data).reshape(-1)
    if values.size != architecture.weight_count:
        raise InputError(
            f"{name} has {values.size} values, and the network has {architecture.weight_count} weights"
        )
    return values


def weights(name: str, data: Any, architecture: Architecture) -> Floats:
    values = blob(name, data, architecture)
    for segment in architecture.segments:
        if segment.array.name == "running_var" and values[segment.span].min() < 0:
            raise InputError(f"{name} has a negative variance in {segment.name}")
    return values


def _target_array(name: str, y: Any, rows: int) -> NDArray[Any]:
    if rows == 0:
        raise InputError("x has no rows")
    return real_array(name, y)


def _shape_hint(name: str, shape: tuple[int, ...], channels: int) -> str:
    if len(shape) == 3 and shape[2] == channels:
        return f"; its last two axes look swapped, so try {name}.transpose(0, 2, 1)"
    return f"; to flatten each sample, use {name}.reshape(len({name}), -1)" if len(shape) > 2 else ""
