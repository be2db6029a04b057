"""Interleaved timing. The machine's speed drifts, so only ratios within a round are compared."""

import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from bench.workloads import Call

Timer = Callable[[], float]  # Returns the seconds for one call.


class Figure(NamedTuple):
    """A median with its quartiles."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Figure":
        low, median, high = statistics.quantiles(values, n=4, method="inclusive")
        return cls(median, low, high)

    def __format__(self, spec: str) -> str:
        return f"{self.median:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def timer(call: Call, seconds: float = 0.1) -> Timer:
    """Each reading repeats the call for about `seconds`. One call beforehand does the allocating."""
    call()

    def read() -> float:
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds or not count:
            call()
            count += 1
        return elapsed / count

    return read


def interleave(timers: Mapping[str, Timer], rounds: int) -> dict[str, list[float]]:
    """A reading from every timer in each round, in a shuffled order."""
    readings: dict[str, list[float]] = {name: [] for name in timers}
    rng = random.Random(0)
    for _ in range(rounds):
        for name in rng.sample(list(timers), len(timers)):
            readings[name].append(timers[name]())
    return readings


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Figure:
    return Figure.of([a / b for a, b in zip(numerators, denominators, strict=True)])
