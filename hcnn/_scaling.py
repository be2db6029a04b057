"""Standardising the rows of a table a piece at a time, for the scikit-learn estimators."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from hcnn._arrays import PIECE_VALUES

Doubles = NDArray[np.float64]
Rows = NDArray[np.intp]


def pieces(rows: Rows, width: int) -> Iterator[Rows]:
    step = max(1, PIECE_VALUES // width)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def dense(table: Any, rows: Rows) -> Doubles:
    """In float64, because a feature such as a timestamp does not survive float32 before it is centred."""
    selected = table[rows]
    return np.asarray(selected.toarray() if sparse.issparse(selected) else selected, np.float64)


def offset_and_scale(table: Any, rows: Rows, groups: int | None) -> tuple[Doubles, Doubles]:
    """For each column, the mean and deviation of its group of adjacent columns. With None, 0 and 1."""
    width = table.shape[1]
    if groups is None:
        return np.zeros(width), np.ones(width)
    scaler, size = StandardScaler(), width // groups
    for piece in pieces(rows, width):
        scaler.partial_fit(dense(table, piece).reshape(-1, groups, size).swapaxes(1, 2).reshape(-1, groups))
    return np.repeat(scaler.mean_, size), np.repeat(scaler.scale_, size)
