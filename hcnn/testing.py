"""`gradcheck`: finite differences of the training loss against its analytic gradient."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hcnn import _settings
from hcnn._architecture import Segment
from hcnn._arrays import Floats
from hcnn._model import HCNN, checked_net

__all__ = ["gradcheck"]

_Verdict = Literal["ok", "rounding", "kink", "wrong"]
_VERDICTS: tuple[_Verdict, ...] = ("ok", "rounding", "kink", "wrong")  # From best to worst.
# No one step suits float32: a long one crosses kinks, and a short one drowns in rounding.
_STEPS = 3.0 ** -np.arange(1, 11)  # Times the size of the array's weights.
_SMALLEST_SIZE = 0.1  # Biases start at 0, and still need a step.
_NOISE_DRAWS = 16
_SAFETY = 2  # The doubts are estimates, so a miss must exceed them by this factor to be called wrong.
_LUCKY = 10  # With rounding this many times the tolerance, agreement is luck and confirms nothing.


@dataclass(frozen=True)
class _Entry:
    """One array's worst verdict, and the weight with the largest error among those that got it."""

    verdict: _Verdict
    error: float
    index: tuple[int, ...]
    analytic: float
    numeric: float


class _Report(Mapping[str, _Entry]):
    """An entry for each named weight array. It prints as a table, and is true when it is `ok`."""

    def __init__(self, entries: dict[str, _Entry]) -> None:
        self._entries = entries

    @property
    def ok(self) -> bool:
        """Whether no gradient is wrong. A kink or rounding leaves a weight undecided, and is no failure."""
        return all(entry.verdict != "wrong" for entry in self.values())

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> _Entry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        width = max(map(len, self))
        lines = [f"{'weights':{width}}  verdict     error    analytic     numeric  at"]
        lines += [
            f"{name:{width}}  {entry.verdict:8}  {entry.error:7.1e}  {entry.analytic:10.3e}  "
            f"{entry.numeric:10.3e}  {list(entry.index)}"
            for name, entry in self.items()
        ]
        return "\n".join(lines)


def gradcheck(
    net: HCNN, x: ArrayLike, y: ArrayLike, *, tolerance: float = 0.01, samples: int = 16, seed: int = 0
) -> _Report:
    """Checks `net.loss_and_gradients(x, y)` against central differences at ten steps, on a copy of `net`.

    Args:
        tolerance: The error that passes, as a share of the array's largest gradient.
        samples: How many weights of each array are tried, at 20 passes over `x` each: the one with the
            largest gradient, and others that `seed` picks.

    Returns:
        A report that maps each name of `named_weights` to an entry with `verdict`, `error`, and the
        `index`, `analytic` and `numeric` gradient of the worst weight. `report.ok` says that no verdict
        is "wrong". The verdicts are:

        - "ok": every weight that was tried is within the tolerance.
        - "rounding": float32 cannot resolve the gradient to the tolerance. Scale the data or weights.
        - "kink": the slope jumps at or near the weight, as at relu's 0 or a max-pool tie. Try other data.
        - "wrong": the differences agree from step to step, and not with the analytic gradient.
    """
    net = checked_net(net)
    tolerance = _settings.real("tolerance", tolerance, 0, below=1)
    samples = _settings.integer("samples", samples, 1)
    rng = np.random.default_rng(_settings.seed("seed", seed))
    loss = _Loss(net, x, y, rng)
    entries = {}
    for segment in net._architecture.segments:
        places = _places_to_try(loss.gradients[segment.span], samples, rng)
        slopes = {place: loss.slope(segment, place) for place in places}
        entries[segment.name] = _judge(segment, slopes, float(np.abs(loss.gradients).max()), tolerance)
    return _Report(entries)


def _places_to_try(gradients: Floats, samples: int, rng: np.random.Generator) -> list[int]:
    drawn = rng.choice(len(gradients), min(samples, len(gradients)), replace=False)
    return list(dict.fromkeys([int(np.abs(gradients).argmax()), *map(int, drawn)]))[:samples]


class _Slope(NamedTuple):
    """One weight's two gradients, and how far each cause may have moved the numeric one."""

    analytic: float
    numeric: float
    rounding: float
    roughness: float


class _Loss:
    """The loss near the network's weights. No update is made, so the dropout masks stay the same."""

    def __init__(self, net: HCNN, x: ArrayLike, y: ArrayLike, rng: np.random.Generator) -> None:
        self._net, self._x, self._y = copy.deepcopy(net), x, y
        self._weights = self._net.get_weights()
        loss, self.gradients = self._at(self._weights)
        # The arithmetic's rounding moves the loss about as far as the weights' last bits do.
        last_bits = np.spacing(self._weights) * (self._weights != 0)
        shaken = (
            self._weights + last_bits * rng.integers(-1, 2, len(last_bits)) for _ in range(_NOISE_DRAWS)
        )
        self._noise = max(abs(self._at(weights)[0] - loss) for weights in shaken)

    def slope(self, segment: Segment, place: int) -> _Slope:
        """At the step that leaves the least doubt."""
        index = segment.span.start + place
        analytic = float(self.gradients[index])
        # Training never reads the running statistics, and a variance may not go below 0.
        if segment.array.role == "statistic":
            return _Slope(analytic, 0, 0, 0)
        size = max(float(np.abs(self._weights[segment.span]).mean()), _SMALLEST_SIZE)
        above, loss_above, slope_above = self._along(index, size * _STEPS)
        below, loss_below, slope_below = self._along(index, -size * _STEPS)
        moved = above > below  # The shortest steps can vanish beside a weight that dwarfs its array.
        spans = (above - below)[moved]
        numeric, rounding = (loss_above - loss_below)[moved] / spans, 2 * self._noise / spans
        # A difference is the slope's mean over the step. That is the slope at the centre only if the
        # slope is straight there, and then the next shorter step gives the same.
        bend = np.abs(slope_above + slope_below - 2 * analytic)[moved]
        drift = np.maximum(np.abs(np.diff(numeric)) - rounding[1:], 0)
        roughness = np.maximum(bend[:-1], bend[1:]) + drift
        best = np.argmin(rounding[1:] + roughness)
        return _Slope(analytic, float(numeric[best + 1]), rounding[best + 1], roughness[best])

    def _along(self, index: int, steps: NDArray[Any]) -> NDArray[np.float64]:
        """Three rows: the weight as float32 holds it after each step, the loss, and the analytic slope."""
        weights, found = self._weights.copy(), []
        for step in steps:
            weights[index] = self._weights[index] + step
            loss, gradients = self._at(weights)
            found.append((weights[index], loss, gradients[index]))
        return np.array(found, np.float64).T

    def _at(self, weights: Floats) -> tuple[float, Floats]:
        self._net.set_weights(weights)
        return self._net.loss_and_gradients(self._x, self._y)


def _judge(segment: Segment, slopes: dict[int, _Slope], largest_anywhere: float, tolerance: float) -> _Entry:
    scale = max(max(abs(slope.analytic), abs(slope.numeric)) for slope in slopes.values())
    if scale <= _SAFETY * max(slope.rounding for slope in slopes.values()):
        scale = largest_anywhere  # A gradient of zero, as for a bias before a norm, has no size of its own.
    entries = [
        _Entry(
            _verdict(slope, tolerance * scale),
            abs(slope.analytic - slope.numeric) / (scale or 1),
            tuple(map(int, np.unravel_index(place, segment.array.shape))),
            slope.analytic,
            slope.numeric,
        )
        for place, slope in slopes.items()
    ]
    return max(entries, key=lambda entry: (_VERDICTS.index(entry.verdict), entry.error))


def _verdict(slope: _Slope, allowed: float) -> _Verdict:
    miss = abs(slope.analytic - slope.numeric)
    if miss <= allowed:
        return "ok" if slope.rounding <= _LUCKY * allowed else "rounding"
    if miss > _SAFETY * (slope.rounding + slope.roughness):
        return "wrong"
    return "kink" if slope.roughness > slope.rounding else "rounding"
