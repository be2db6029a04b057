"""The tasks on which `bench.models` compares models. A seed fixes the data and its split."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from hcnn.datasets import make_boolean_functions

Array = NDArray[Any]
Split = tuple[Array, Array]


class Task(NamedTuple):
    train: Split
    validation: Split
    test: Split
    regression: bool


def boolean_family(seed: int) -> Task:
    return _split(*make_boolean_functions(3000, dim=6, seed=seed), train=500, validation=500)


def boolean_influence(seed: int) -> Task:
    x, y = make_boolean_functions(3000, dim=6, target="influence", seed=seed)
    return _split(x, y[:, 0], train=500, validation=500)


def narma(seed: int, units: int = 128, steps: int = 3500, warmup: int = 200) -> Task:
    """The next value of NARMA-10, from the states of a randomly wired echo state network that it drives."""
    rng = np.random.default_rng(seed)
    drive, series = rng.uniform(0, 0.5, warmup + steps), np.zeros(warmup + steps + 1)
    for t in range(9, len(drive)):
        feedback = series[t] * (0.3 + 0.05 * series[t - 9 : t + 1].sum())
        series[t + 1] = feedback + 1.5 * drive[t - 9] * drive[t] + 0.1
    recurrent = rng.standard_normal((units, units))
    recurrent *= 0.9 / np.abs(np.linalg.eigvals(recurrent)).max()
    gain, bias = rng.uniform(-0.2, 0.2, (2, units))
    states = np.zeros((len(drive) + 1, units))
    for t, value in enumerate(drive):
        states[t + 1] = np.tanh(recurrent @ states[t] + gain * value + bias)
    x = _standardised(states[warmup + 1 :], train=2000)
    return _split(x, series[warmup + 1 :], train=2000, validation=500)


def digits(seed: int, largest_factor: float = 1) -> Task:
    """scikit-learn's 8 x 8 digits. Three bits of a vertex are the row, and three the column."""
    x, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(x))
    factors = largest_factor ** rng.uniform(-1, 1, (len(x), 1))
    return _split(x[order] / 16 * factors, y[order], train=1000, validation=297)


def scaled_digits(seed: int) -> Task:
    return digits(seed, largest_factor=3)


def _standardised(values: Array, train: int) -> Array:
    return np.asarray((values - values[:train].mean(axis=0)) / values[:train].std(axis=0))


def _split(x: Array, y: Array, train: int, validation: int) -> Task:
    regression = y.dtype.kind == "f"
    y = _standardised(y, train) if regression else y
    first, second, third = zip(*(np.split(part, [train, train + validation]) for part in (x, y)), strict=True)
    return Task(first, second, third, regression)
