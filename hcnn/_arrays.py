"""Turns whatever users call an array into finite float32 values, a piece at a time."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcnn._core.arrays import all_finite
from hcnn._errors import InputError, InputTypeError

Floats = NDArray[np.float32]
Selection = slice | NDArray[np.integer[Any]]

PIECE_VALUES = 1 << 20  # Large input is converted in pieces of about this many values.
FLOAT32 = np.dtype(np.float32)


class Source:
    """An array, frame or sparse matrix, whose rows are read without converting the whole."""

    __slots__ = ("_data", "_is_array", "name", "shape")

    def __init__(self, name: str, data: Any) -> None:
        self.name = name
        if _is_sparse(data):
            data = data.tocsr() if data.ndim == 2 else data.toarray()
        elif not _is_frame(data):
            data = real_array(name, data)
        self._data = data
        self._is_array = isinstance(data, np.ndarray)
        self.shape: tuple[int, ...] = data.shape

    def read(self, rows: Selection) -> Floats:
        """The selected rows as contiguous float32, unchecked. Values beyond float32 become infinite."""
        return to_float32(self._original(rows))

    def read_finite(self, rows: slice) -> Floats:
        values = self.read(rows)
        if not all_finite(values):
            raise _not_finite(self.name, self._original(rows), values, rows.start or 0)
        return values

    def pieces(self, row_values: int = 1) -> Iterator[slice]:
        """Slices that cover the rows. `row_values` is a row's cost, where that exceeds its size."""
        step = max(1, PIECE_VALUES // max(row_values, math.prod(self.shape[1:])))
        return (slice(start, start + step) for start in range(0, self.shape[0], step))

    def check_finite(self) -> None:
        if not (self._is_array and self._data.dtype.kind in "biu"):
            for rows in self.pieces():
                self.read_finite(rows)

    def _original(self, rows: Selection) -> NDArray[Any]:
        if self._is_array:
            selected: NDArray[Any] = self._data[rows]
            return selected
        return real_array(self.name, self._data.iloc[rows] if _is_frame(self._data) else self._data[rows])


def real_array(name: str, data: Any) -> NDArray[Any]:
    """`data` as an array of a real or bool dtype, without a copy if it is one. Missing values become NaN."""
    if type(data) is not np.ndarray:
        data = _to_ndarray(name, data)
    array: NDArray[Any] = data
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind != "O":
        raise InputTypeError(f"{name} must hold real numbers, not values of type {array.dtype}")
    for item in array.flat:
        if isinstance(item, (str, bytes, np.complexfloating)):  # NumPy would convert these.
            raise InputTypeError(f"{name} must hold real numbers, not values such as {item!r}")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputTypeError(f"{name} must hold real numbers: {error}") from None


def finite_floats(name: str, data: Any) -> Floats:
    """The whole of `data` as contiguous, finite float32, with at least one axis."""
    original = real_array(name, data)
    values = to_float32(original)
    if not all_finite(values):
        raise _not_finite(name, original.reshape(values.shape), values, 0)
    return values


def to_float32(array: NDArray[Any]) -> Floats:
    flags = array.flags
    if array.dtype == FLOAT32 and flags.c_contiguous and flags.aligned and array.ndim:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array(array, dtype=np.float32, order="C", ndmin=1)


def _to_ndarray(name: str, data: Any) -> NDArray[Any]:
    if data is None:
        raise InputTypeError(f"{name} must be an array, not None")
    if _is_sparse(data):
        return np.asarray(data.toarray())
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.where(data.mask, np.nan, data.data)
    if _is_frame(data) and all(dtype.kind in "fiub" for dtype in data.dtypes):
        # Left to itself, pandas makes a Python object of each value of a nullable or mixed frame.
        return np.asarray(data.to_numpy(np.float64, na_value=np.nan))
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{name} must have rows of equal length: {error}") from None
    if array.dtype.kind == "O" and hasattr(data, "isna"):
        return np.where(np.asarray(data.isna()), np.nan, array)
    return array


# A user who passes such an object has imported its library, so these import nothing.
def _is_sparse(data: Any) -> bool:
    return (
        type(data) is not np.ndarray
        and "scipy.sparse" in sys.modules
        and (sys.modules["scipy.sparse"].issparse(data))
    )


def _is_frame(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def _not_finite(name: str, original: NDArray[Any], values: Floats, first_row: int) -> InputError:
    index = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
    value = original[index]
    if np.isnan(value):
        cause = "NaN (a missing value)"
    else:
        cause = "an infinite value" if np.isinf(value) else f"{value}, which is beyond the range of float32,"
    place = f"row {first_row + index[0]}" if values.ndim > 1 else f"position {first_row + index[0]}"
    if values.ndim > 1:
        place += f", position {', '.join(map(str, index[1:]))}"
    return InputError(f"{name} has {cause} at {place}")
