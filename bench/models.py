"""hcnn beside ridge, an MLP and gradient boosting: `python -m bench.models [TASK ...]`.

Every model gets four candidate settings. For each seed, the best on the validation split is scored once on
the test split. The output is a Markdown table for each task.
"""

import argparse
import itertools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble, linear_model, metrics, neural_network, preprocessing
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from bench import model_tasks
from bench.model_tasks import Array, Task
from hcnn import HCNN, LayerSpec, cube

SEEDS = (0, 1, 2)
Predictor = Callable[[Array], Any]


class Model(NamedTuple):
    train: Callable[..., Predictor]  # Of (task, seed, *candidate).
    candidates: list[tuple[Any, ...]]
    prepare: Callable[[Array], Array] = np.asarray

    def on(self, prepare: Callable[[Array], Array]) -> "Model":
        return self._replace(prepare=prepare)


def train_ridge(task: Task, seed: int, alpha: float) -> Any:
    kind = linear_model.Ridge if task.regression else linear_model.RidgeClassifier
    return kind(alpha).fit(*task.train).predict


def train_mlp(task: Task, seed: int, depth: int, rate: float) -> Any:
    kind = neural_network.MLPRegressor if task.regression else neural_network.MLPClassifier
    mlp = kind(hidden_layer_sizes=(128,) * depth, learning_rate_init=rate, random_state=seed)
    return mlp.fit(*task.train).predict


def train_boosting(task: Task, seed: int, leaves: int, rate: float) -> Any:
    kind = (
        ensemble.HistGradientBoostingRegressor if task.regression else ensemble.HistGradientBoostingClassifier
    )
    return kind(max_leaf_nodes=leaves, learning_rate=rate, random_state=seed).fit(*task.train).predict


def network(readout: str = "flatten", augment: bool = False, **conv: Any) -> Model:
    def train(task: Task, seed: int, depth: int, rate: float) -> Predictor:
        x, y = task.train
        net = HCNN.from_layers(
            [LayerSpec.conv(16, **conv)] * depth,
            dim=x.shape[1].bit_length() - 1,
            num_outputs=1 if task.regression else y.max() + 1,
            task="regression" if task.regression else "classification",
            readout=readout,
            weight_seed=seed,
        )
        transform = cube.random_symmetry(net.dim) if augment else None
        net.fit(x, y, epochs=60, learning_rate=rate, seed=seed, transform=transform, progress=False)
        return net.predict if task.regression else net.predict_class

    return Model(train, list(itertools.product((2, 3), (3e-3, 1e-2))))


def shuffled_vertices(x: Array) -> Array:
    """One fixed shuffle for all rows, which keeps the information and destroys the geometry."""
    return x[:, np.random.default_rng(0).permutation(x.shape[1])]


def weight_by_degree(x: Array) -> Array:
    """The squared Fourier coefficients, summed by degree: the usual invariants of a Boolean function."""
    degrees = np.array([frequency.bit_count() for frequency in range(x.shape[1])])
    return np.asarray((cube.walsh_hadamard(x) / x.shape[1]) ** 2 @ np.eye(degrees.max() + 1)[degrees])


RIDGE = Model(train_ridge, [(1e-6,), (1e-3,), (1,), (100,)])
MLP = Model(train_mlp, list(itertools.product((1, 2), (1e-3, 1e-2))))
BOOSTING = Model(train_boosting, list(itertools.product((4, 16), (0.1, 0.3))))
EVERYWHERE = {"ridge": RIDGE, "MLP": MLP, "gradient boosting": BOOSTING, "hcnn, flatten": network()}
ON_TABLES = {
    **EVERYWHERE,
    "hcnn, flatten, random symmetries": network(augment=True),
    "hcnn, mean": network("mean"),
    "hcnn, mean, isotropic": network("mean", isotropic=True),
    "hcnn, mean, isotropic, shuffled vertices": network("mean", isotropic=True).on(shuffled_vertices),
    "ridge on weight by degree": RIDGE.on(weight_by_degree),
    "gradient boosting on weight by degree": BOOSTING.on(weight_by_degree),
}
WITH_CONTROL = {**EVERYWHERE, "hcnn, flatten, shuffled vertices": network().on(shuffled_vertices)}
ON_SCALED_DIGITS = {
    **EVERYWHERE,
    "hcnn, flatten, bn": network(bn=True),
    "hcnn, flatten, instance norm": network(norm="instance"),
    "MLP on rows of length 1": MLP.on(preprocessing.normalize),
}
COMPARISONS: dict[str, tuple[Callable[[int], Task], dict[str, Model]]] = {
    "family": (model_tasks.boolean_family, ON_TABLES),
    "influence": (model_tasks.boolean_influence, ON_TABLES),
    "narma": (model_tasks.narma, WITH_CONTROL),
    "digits": (model_tasks.digits, WITH_CONTROL),
    "scaled-digits": (model_tasks.scaled_digits, ON_SCALED_DIGITS),
}


def tuned_score(model: Model, task: Task, seed: int) -> float:
    """R^2 or accuracy in percent, on the test split, of the candidate that validates best."""
    train, validation, test = ((model.prepare(x), y) for x, y in (task.train, task.validation, task.test))
    task = Task(train, validation, test, task.regression)

    def score(predict: Predictor, x: Array, y: Array) -> float:
        found = predict(x)
        return float(metrics.r2_score(y, found) if task.regression else 100 * np.mean(found == y))

    trained = (model.train(task, seed, *candidate) for candidate in model.candidates)
    return score(max(trained, key=lambda predict: score(predict, *validation)), *test)


def compare(name: str) -> None:
    make_task, models = COMPARISONS[name]
    tasks = {seed: make_task(seed) for seed in SEEDS}
    measure, decimals = ("R^2", 4) if tasks[SEEDS[0]].regression else ("accuracy (%)", 1)
    print(f"\n| {name} | mean {measure} | lowest | highest |\n|---|---|---|---|")
    for label, model in models.items():
        scores = np.array([tuned_score(model, task, seed) for seed, task in tasks.items()])
        cells = " | ".join(f"{value:.{decimals}f}" for value in (scores.mean(), scores.min(), scores.max()))
        print(f"| {label} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", nargs="*", metavar="TASK", help=f"of {', '.join(COMPARISONS)} (default: all)"
    )
    names = parser.parse_args().tasks or list(COMPARISONS)
    if unknown := [name for name in names if name not in COMPARISONS]:
        parser.error(f"unknown task {unknown[0]!r}; the tasks are {', '.join(COMPARISONS)}")
    warnings.simplefilter("ignore", ConvergenceWarning)  # The MLP's epochs are a budget, as hcnn's are.
    with threadpool_limits(1):
        for name in names:
            compare(name)


if __name__ == "__main__":
    main()
