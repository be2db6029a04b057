"""Data to learn from: a reader for MNIST's file format, and two generated tasks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcnn import _settings
from hcnn._arrays import PIECE_VALUES, Floats
from hcnn._errors import InputError
from hcnn._files.idx import load_idx

__all__ = ["load_idx", "make_boolean_functions", "make_reservoir_series"]

_Tables = NDArray[np.bool_]
_Family = Callable[[np.random.Generator, int, Floats], _Tables]

_LARGEST_IMBALANCE = 1 / 8  # The share of +1 in a table is at most this far from a half.
_JUNTA_SIZE = 4
_MOST_MISSES = 300  # A family has run out after this many unusable draws in a row.


def make_reservoir_series(
    n_train: int = 4096, n_test: int = 1024, *, units: int = 1024, warmup: int = 200, seed: int = 0
) -> tuple[Floats, Floats, Floats, Floats]:
    """The states of a reservoir that a sine drives, and the sine's next value.

    Each unit follows `s = (1 - a) s + a tanh(w sin(0.1 t) + b)` from 0, with its own `a`, `w` and `b`,
    uniform in 0.05..0.45, -1..1 and -0.5..0.5. The first `warmup` steps are dropped, and the test steps
    follow the training steps.

    Returns:
        `(x_train, y_train, x_test, y_test)`, all float32. An `x` is `(steps, units)`. A `y` is
        `(steps, 1)` and holds `sin(0.1 (t + 1))` minus its mean over the training steps.
    """
    n_train = _settings.integer("n_train", n_train, 1)
    n_test = _settings.integer("n_test", n_test, 0)
    units = _settings.integer("units", units, 1)
    warmup = _settings.integer("warmup", warmup, 0)
    rng = np.random.default_rng(_settings.seed("seed", seed))
    leak, weight, bias = (rng.uniform(*limits, units) for limits in [(0.05, 0.45), (-1, 1), (-0.5, 0.5)])

    x = np.empty((n_train + n_test, units), np.float32)
    drive = np.sin(0.1 * np.arange(warmup + len(x) + 1))
    state = np.zeros(units)
    for step, value in enumerate(drive[:-1], start=-warmup):
        state += leak * (np.tanh(weight * value + bias) - state)
        if step >= 0:
            x[step] = state
    following = drive[warmup + 1 :, np.newaxis]
    y = (following - following[:n_train].mean()).astype(np.float32)
    return x[:n_train], y[:n_train], x[n_train:], y[n_train:]


def make_boolean_functions(
    n_samples: int = 1000, dim: int = 6, *, target: str = "family", seed: int = 0
) -> tuple[Floats, NDArray[Any]]:
    """Distinct truth tables of functions of `dim` bits, from five families in equal shares, shuffled.

    The families are:

    0. Linear threshold: the sign of a random weighted sum of the bits.
    1. Translated monotone DNF: an OR of ANDs of two to four bits, with some bits negated throughout.
    2. 4-junta: a random function of four of the bits.
    3. Quadratic threshold: the sign of a random polynomial of degree 2.
    4. Random: a coin toss at each vertex.

    The families overlap a little, and a table's label is the family that it was drawn from.

    Args:
        n_samples: The number of tables. It is an error if a family runs out of distinct ones.
        dim: The number of bits, from 5 to 16.
        target: "family" or "influence".
        seed: Fixes the tables, which are the same for both targets.

    Returns:
        `(x, y)`. `x` is `(n_samples, 2**dim)` float32, and from 3/8 to 5/8 of each row is +1, the rest -1.
        `y` is the family's index, `(n_samples,)` int64, or the total influence, `(n_samples, 1)` float32:
        the mean number of a vertex's neighbours that have the other value.
    """
    n_samples = _settings.integer("n_samples", n_samples, 1)
    dim = _settings.integer("dim", dim, _JUNTA_SIZE + 1, 16)
    target = _settings.one_of("target", target, ("family", "influence"))
    rng = np.random.default_rng(_settings.seed("seed", seed))

    bits = (np.arange(1 << dim) >> np.arange(dim)[:, np.newaxis] & 1).astype(np.float32)
    family_of: dict[bytes, int] = {}  # By packed table.
    for index, (name, family) in enumerate(_FAMILIES.items()):
        share = len(range(index, n_samples, len(_FAMILIES)))
        fresh = _fresh_tables(family, rng, bits, family_of)
        for found in range(share):
            if (table := next(fresh, None)) is None:
                raise InputError(
                    f"n_samples={n_samples} needs {share} distinct {name} functions, but dim {dim} "
                    f"ran out of them after {found}: ask for fewer samples or a larger dim"
                )
            family_of[table] = index

    order = rng.permutation(n_samples)
    packed = np.frombuffer(b"".join(family_of), np.uint8).reshape(n_samples, -1)
    tables = np.unpackbits(packed[order], axis=1).view(np.bool_)
    x = np.where(tables, np.float32(1), np.float32(-1))
    if target == "influence":
        return x, _total_influence(tables, dim)
    return x, np.fromiter(family_of.values(), np.int64)[order]


def _fresh_tables(
    family: _Family, rng: np.random.Generator, bits: Floats, taken: dict[bytes, int]
) -> Iterator[bytes]:
    """Packed, balanced tables that are not in `taken`, until the family runs out."""
    count = min(512, PIECE_VALUES // bits.shape[1])
    misses = 0
    while misses < _MOST_MISSES:
        tables = family(rng, count, bits)
        balanced = np.abs(tables.mean(axis=1) - 0.5) <= _LARGEST_IMBALANCE
        misses += count - int(balanced.sum())
        for packed in np.packbits(tables[balanced], axis=1):
            misses += 1
            if (table := packed.tobytes()) not in taken:
                misses = 0
                yield table


# A family draws `count` tables. `bits[k, v]` is bit k of vertex v.
def _linear_thresholds(rng: np.random.Generator, count: int, bits: Floats) -> _Tables:
    return _thresholds(rng, count, 1 - 2 * bits)


def _monotone_dnfs(rng: np.random.Generator, count: int, bits: Floats) -> _Tables:
    dim, size = bits.shape
    translated = np.arange(size) ^ rng.integers(size, size=(count, 1))
    tables = np.zeros((count, size), np.bool_)
    while (short := np.flatnonzero(tables.mean(axis=1) < 0.5 - _LARGEST_IMBALANCE)).size:
        widths = rng.integers(2, 5, size=(len(short), 1))
        terms = ((1 << _shuffled_axes(rng, len(short), dim)) * (np.arange(dim) < widths)).sum(
            1, keepdims=True
        )
        tables[short] |= translated[short] & terms == terms
    return tables


def _juntas(rng: np.random.Generator, count: int, bits: Floats) -> _Tables:
    axes = _shuffled_axes(rng, count, len(bits))
    corners = sum(bits[axes[:, place]] * 2**place for place in range(_JUNTA_SIZE))
    small_tables = rng.random((count, 2**_JUNTA_SIZE)) < 0.5
    return np.take_along_axis(small_tables, np.asarray(corners, np.intp), axis=1)


def _quadratic_thresholds(rng: np.random.Generator, count: int, bits: Floats) -> _Tables:
    signs = 1 - 2 * bits
    first, second = np.triu_indices(len(bits), 1)
    return _thresholds(rng, count, np.vstack([signs, signs[first] * signs[second]]))


def _random_tables(rng: np.random.Generator, count: int, bits: Floats) -> _Tables:
    return rng.integers(2, size=(count, bits.shape[1]), dtype=np.bool_)


_FAMILIES: dict[str, _Family] = {
    "linear threshold": _linear_thresholds,
    "monotone DNF": _monotone_dnfs,
    "4-junta": _juntas,
    "quadratic threshold": _quadratic_thresholds,
    "random": _random_tables,
}


def _thresholds(rng: np.random.Generator, count: int, monomials: NDArray[Any]) -> _Tables:
    # Whole-number weights make the sums exact, so every BLAS gives the same tables.
    weights = np.rint(rng.normal(0, 1000, (count, 1 + len(monomials)))).astype(np.float32)
    tables: _Tables = weights[:, 1:] @ monomials > weights[:, :1]
    return tables


def _shuffled_axes(rng: np.random.Generator, count: int, dim: int) -> NDArray[np.int64]:
    return rng.permuted(np.tile(np.arange(dim, dtype=np.int64), (count, 1)), axis=1)


def _total_influence(tables: _Tables, dim: int) -> Floats:
    vertices = np.arange(1 << dim)
    changes = sum((tables != tables[:, vertices ^ (1 << axis)]).sum(axis=1) for axis in range(dim))
    return np.asarray(changes / len(vertices), np.float32)[:, np.newaxis]
