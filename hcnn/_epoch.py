"""A training set, checked as a whole and then read a batch at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hcnn import _data
from hcnn._architecture import Architecture
from hcnn._arrays import Floats, Selection, Source
from hcnn._errors import InputError, InputTypeError

Transform = Callable[[Floats, np.random.Generator], ArrayLike]


def shuffled(rows: int, *seeds: int) -> NDArray[np.integer[Any]]:
    """A permutation from the legacy shuffle, which no NumPy release changes."""
    return np.random.RandomState(np.random.MT19937(seeds)).permutation(rows)


class Examples:
    def __init__(
        self,
        x: Any,
        y: Any,
        y_name: str,
        architecture: Architecture,
        sample_weights: Any = None,
        transform: Transform | None = None,
    ) -> None:
        if transform is not None and not callable(transform):
            raise InputTypeError(f"transform must be a function of (rows, rng), not {transform!r}")
        self._architecture, self._transform = architecture, transform
        # Before a transform, rows may have any shape.
        self._inputs = _data.batch(x, architecture) if transform is None else None
        self.source = self._inputs.source if self._inputs else Source("x", x)
        self.rows = self.source.shape[0] if self.source.shape else 0
        self.targets = _data.Targets(y_name, y, self.rows, architecture, sample_weights)
        self.source.check_finite()

    def batches(
        self, batch_size: int, order: NDArray[np.integer[Any]] | None, rng: np.random.Generator | None = None
    ) -> Iterator[_data.Batch]:
        for start in range(0, self.rows, batch_size):
            span = slice(start, start + batch_size)
            rows: Selection = span if order is None else order[span]
            if self._inputs is not None:
                yield self.targets.batch(self._inputs.read(rows), self._inputs.width, rows)
            else:
                inputs = self._transformed(self.source.read(rows), rng)
                yield self.targets.batch(inputs.read_finite(), inputs.width, rows)

    def _transformed(self, raw: Floats, rng: np.random.Generator | None) -> _data.Inputs:
        assert self._transform is not None
        assert rng is not None
        # A transform may work in place, so it never gets a view of the user's data.
        result = self._transform(raw if raw.flags.owndata else raw.copy(), rng)
        inputs = _data.batch(result, self._architecture, "transform(x)")
        if inputs.rows != len(raw):
            raise InputError(f"transform returned {inputs.rows} rows for a batch of {len(raw)}")
        return inputs
