"""The Walsh-Hadamard transform and the cube's symmetries. An array's last axis holds the vertices."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hcnn import _settings
from hcnn._architecture import LARGEST_DIM
from hcnn._arrays import finite_floats, real_array
from hcnn._core.arrays import hadamard
from hcnn._epoch import Transform
from hcnn._errors import InputError, InputTypeError

__all__ = ["permute_axes", "random_symmetry", "translate", "walsh_hadamard"]


def walsh_hadamard(x: ArrayLike) -> NDArray[Any]:
    """`out[..., s] = sum_v (-1)^popcount(s & v) x[..., v]`. Applied twice, it gives `N` times `x`.

    Integers and bools give exact int64, and float64 stays float64. float32 and float16 give float32,
    which is the fast path. A result that its type may not hold is an error.
    """
    values, dim = _on_cube(x)
    rows = values.reshape(-1, 1 << dim)
    if values.dtype.kind != "f":
        largest = max(int(rows.max(initial=0)), -int(rows.min(initial=0)))
        if largest << dim > np.iinfo(np.int64).max:
            raise InputError("x has integers whose transform could overflow int64; pass floats")
        return _butterflies(rows.astype(np.int64, order="C"), dim).reshape(values.shape)
    if values.dtype.itemsize > 4:
        out = _butterflies(rows.astype(values.dtype.type, order="C"), dim)
    else:
        out = np.empty(rows.shape, np.float32)
        if len(rows):
            hadamard(finite_floats("x", values).reshape(rows.shape), out)
    if not np.isfinite(out).all():
        finite_floats("x", np.where(np.isfinite(values), 0, values))  # Names a NaN or an infinity in x.
        raise InputError(f"the transform of x overflows {out.dtype}; scale x down")
    return out.reshape(values.shape)


def translate(x: ArrayLike, mask: int) -> NDArray[Any]:
    """Flips the axes whose bits are set in `mask`: `out[..., v] = x[..., v ^ mask]`. Keeps the dtype."""
    values, dim = _on_cube(x)
    mask = _settings.integer("mask", mask, 0, (1 << dim) - 1)
    return values.take(np.arange(1 << dim) ^ mask, axis=-1)


def permute_axes(x: ArrayLike, order: ArrayLike) -> NDArray[Any]:
    """Makes axis `order[k]` of the cube its axis `k`, where axis `k` is bit `k`. Keeps the dtype."""
    values, dim = _on_cube(x)
    axes = real_array("order", order)
    if axes.dtype.kind == "b" or axes.shape != (dim,) or not np.array_equal(np.sort(axes), np.arange(dim)):
        raise InputError(f"order must list each of the {dim} axes once, counting from 0, not {axes}")
    return values.take(_source_vertices(axes.astype(np.intp), 0), axis=-1)


def random_symmetry(dim: int, *, translate: bool = True, permute: bool = True) -> Transform:
    """A picklable `transform(rows, rng)` for `fit`, for targets that the symmetries leave unchanged.

    Each row gets a uniformly drawn translation and order of the axes, the same for all its channels.
    `rows` is `(batch, channels * 2**dim)` or `(batch, channels, 2**dim)`, and keeps its shape and dtype.
    """
    return _RandomSymmetry(
        _settings.integer("dim", dim, 1, LARGEST_DIM),
        _settings.flag("translate", translate),
        _settings.flag("permute", permute),
    )


@dataclass(frozen=True, repr=False)
class _RandomSymmetry:
    dim: int
    translate: bool
    permute: bool

    def __call__(self, rows: ArrayLike, rng: np.random.Generator) -> NDArray[Any]:
        values, n = real_array("rows", rows), 1 << self.dim
        if not (values.ndim == 2 and values.shape[1] % n == 0) and values.shape[2:] != (n,):
            raise InputError(
                f"rows must have shape (batch, channels * {n}) or (batch, channels, {n}), not {values.shape}"
            )
        if not isinstance(rng, np.random.Generator):
            raise InputTypeError(f"rng must be a numpy.random.Generator, not {rng!r}")
        count, channels = len(values), math.prod(values.shape[1:]) // n
        masks = rng.integers(n, size=count) if self.translate else 0
        orders = np.tile(np.arange(self.dim), (count, 1))
        sources = _source_vertices(rng.permuted(orders, axis=1) if self.permute else orders, masks)
        starts = n * np.arange(count * channels).reshape(count, channels, 1)
        return values.take(starts + sources[:, np.newaxis]).reshape(values.shape)

    def __repr__(self) -> str:
        return f"random_symmetry({self.dim}, translate={self.translate}, permute={self.permute})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle names only the public function, so it outlives this class.
        return functools.partial(random_symmetry, **vars(self)), ()


def _on_cube(x: ArrayLike) -> tuple[NDArray[Any], int]:
    values = real_array("x", x)
    if values.ndim == 0 or values.shape[-1].bit_count() != 1:
        raise InputError(f"the last axis of x must have 2**dim values, but x has shape {values.shape}")
    return values, values.shape[-1].bit_length() - 1


def _butterflies(rows: NDArray[Any], dim: int) -> NDArray[Any]:
    """The transform of C-contiguous rows, in place and in their own type."""
    with np.errstate(over="ignore", invalid="ignore"):
        for axis in range(dim):
            low, high = rows.reshape(-1, 2, 1 << axis).swapaxes(0, 1)
            difference = low - high
            low += high
            high[...] = difference
    return rows


def _source_vertices(orders: NDArray[Any], masks: NDArray[Any] | int) -> NDArray[np.intp]:
    """Where each vertex reads from, for each order of the axes and its translation."""
    dim = orders.shape[-1]
    sources = np.empty((*orders.shape[:-1], 1 << dim), np.intp)
    sources[..., 0] = masks
    for axis in range(dim):
        half = 1 << axis
        sources[..., half : 2 * half] = sources[..., :half] ^ (1 << orders[..., axis, np.newaxis])
    return sources
