"""An initialised network: the compiled core behind a lock. Its callers have checked what they pass."""

import inspect
import math
import os
import threading
import warnings
import weakref
from typing import cast

import numpy as np

from hcnn import _runtime  # noqa: F401  (chooses the instruction set)
from hcnn._architecture import Architecture
from hcnn._arrays import FLOAT32, PIECE_VALUES, Floats
from hcnn._core.arrays import all_finite
from hcnn._core.network import Network
from hcnn._core.optim import Parameters
from hcnn._core.pool import Mean
from hcnn._core.readout import Readout
from hcnn._data import ALL_ROWS, Batch, Inputs
from hcnn._enums import OptimizerType
from hcnn._errors import DivergenceError
from hcnn._machine import check_memory
from hcnn._optimizer import Optimizer, TrainParams
from hcnn._state import State

PREDICTION_PIECE_WORK = 5e9  # A fraction of a second, after which Ctrl-C gets its turn.
FEWEST_PIECE_ROWS = 4


class Engine:
    def __init__(self, architecture: Architecture, seed: int, optimizer: Optimizer, threads: int) -> None:
        """The weights start at zero."""
        self.architecture, self.seed, self.threads = architecture.complete(), seed, threads
        self.optimizer = optimizer
        self.trained_width: int | None = None
        # In Python's integers first: the core's own, exact check could overflow for absurd shapes.
        check_memory(4 * (architecture.weight_count + max(shape.size for shape in architecture.shapes)))
        self.core_layers = [
            layer.core_layers(shape)
            for layer, shape in zip(architecture.layers, architecture.shapes, strict=False)
        ]
        if architecture.readout == "mean":
            self.core_layers.append([Mean(*architecture.shapes[-1])])
        body = [layer for layers in self.core_layers for layer in layers]
        readout = Readout(architecture.features, architecture.num_outputs)
        self.parameters = Parameters(
            [
                (segment.span.start, segment.span.stop, segment.array.role)
                for segment in architecture.segments
            ],
            aligned_at=architecture.weight_count - readout.weight_count,
        )
        self.network = Network(body, readout, self.parameters, check_memory)
        self._row_work = readout.work + sum(layer.work for layer in body)
        self.lock = threading.RLock()
        _engines.add(self)

    @classmethod
    def from_state(cls, state: State, threads: int) -> "Engine":
        engine = cls(state.architecture, state.seed, state.optimizer, threads)
        engine.restore(state)
        return engine

    def state(self, defaults: TrainParams) -> State:
        with self.lock:
            moments = self.parameters.moments if self.parameters.steps else None
            return State(
                self.architecture,
                self.weights(),
                moments and (moments[0].copy(), moments[1].copy()),
                self.parameters.steps,
                self.seed,
                self.trained_width,
                self.optimizer,
                defaults,
            )

    def model_state(self) -> State:
        """Without what only training needs."""
        with self.lock:
            return State(self.architecture, self.weights(), seed=self.seed, trained_width=self.trained_width)

    def load_weights(self, state: State, clear_moments: bool) -> None:
        with self.lock:
            self.set_weights(cast(Floats, state.weights), clear_moments)
            self.trained_width = state.trained_width

    def restore(self, state: State) -> None:
        with self.lock:
            if state.moments is not None:
                self._allocate_training_state()
            self.load_weights(state, clear_moments=True)
            for ours, saved in zip(self.parameters.moments or (), state.moments or (), strict=False):
                ours[:] = saved
            self.optimizer = state.optimizer
            self.parameters.steps, self.seed = state.steps, state.seed

    def weights(self) -> Floats:
        with self.lock:
            return self.parameters.weights.copy()

    def set_weights(self, weights: Floats, clear_moments: bool) -> None:
        with self.lock:
            self.parameters.assign(weights)
            if clear_moments:
                self.parameters.clear_moments()

    def set_optimizer(self, optimizer: Optimizer) -> None:
        with self.lock:
            self.optimizer = optimizer
            self.parameters.clear_moments()

    def reserve(self) -> None:
        with self.lock:
            for training in False, True:
                self.network.reserve(training, self.threads)

    def predict(self, inputs: Inputs, features: bool = False, check_width: bool = True) -> Floats:
        """The outputs of every row, or what the readout sees."""
        if check_width and inputs.width != self.trained_width and inputs.rows:
            self._warn_of_width(inputs.width)
        length = self.architecture.features if features else self.architecture.num_outputs
        out = np.empty((inputs.rows, length), np.float32)
        # Pieces are bounded in memory and in time, but must leave each thread something to do.
        affordable = max(PREDICTION_PIECE_WORK / self._row_work, FEWEST_PIECE_ROWS)
        row_cost = max(self.architecture.capacity, int(PIECE_VALUES / affordable))
        with self.lock:
            for rows in (ALL_ROWS,) if inputs.rows == 1 else inputs.source.pieces(row_cost):
                self.network.predict(inputs.read_finite(rows), out[rows], features, self.threads)
        if not all_finite(out):
            raise _overflowed(out)
        return out

    def predict_row(self, x: Floats) -> Floats:
        """The short way for one flat sample, where the general one would cost more than the arithmetic."""
        if len(x) != self.trained_width:
            self._warn_of_width(len(x))
        out = np.empty(self.architecture.num_outputs, FLOAT32)
        with self.lock:
            self.network.predict(x, out, False, self.threads)
        if not all_finite(out):
            raise _overflowed(out[None])
        return out

    def train(self, batch: Batch, params: TrainParams) -> float:
        with self.lock:
            loss = self._backpropagate(batch, params, None)
            self._update(params, statistics=True)
            self.trained_width = batch.width
        return loss

    def gradients(self, batch: Batch, params: TrainParams) -> tuple[float, Floats]:
        with self.lock:
            loss = self._backpropagate(batch, params, None)
            gradients = self.parameters.gradients.copy()
        for segment in self.architecture.segments:
            if segment.array.role == "statistic":
                gradients[segment.span] = 0
        return loss, _finite(gradients)

    def input_gradients(self, batch: Batch, params: TrainParams) -> Floats:
        gradients = np.empty((len(batch.x), self.architecture.capacity), np.float32)
        with self.lock:
            self._backpropagate(batch, params, gradients)
        return _finite(gradients)

    def apply_gradients(self, gradients: Floats, params: TrainParams) -> None:
        with self.lock:
            self._allocate_training_state()
            self.parameters.gradients[:] = gradients
            self._update(params, statistics=False)

    def _allocate_training_state(self) -> None:
        check_memory(self.parameters.training_bytes())
        self.parameters.allocate_training_state()

    def _backpropagate(self, batch: Batch, params: TrainParams, input_gradients: Floats | None) -> float:
        if batch.width != self.trained_width:
            self._warn_of_width(batch.width)
        loss = self.network.backpropagate(
            batch.x,
            batch.labels,
            batch.values,
            cast("Floats | None", params.class_weights),
            batch.sample_weights,
            self.seed,
            input_gradients,
            self.threads,
        )
        if not math.isfinite(loss):
            raise diverged("the loss")
        return loss

    def _update(self, params: TrainParams, statistics: bool) -> None:
        optimizer = self.optimizer
        adam = optimizer.kind is OptimizerType.ADAM
        if not self.parameters.update(
            adam,
            params.learning_rate,
            params.weight_decay,
            optimizer.beta1 if adam else params.momentum,
            optimizer.beta2,
            optimizer.eps,
            statistics,
            self.threads,
        ):
            raise diverged("the update")

    def _warn_of_width(self, width: int) -> None:
        if self.trained_width is not None:
            warnings.warn(
                f"these rows have width {width}, but the network was last trained on {self.trained_width}",
                stacklevel=_frames_to_caller(),
            )


def _finite(gradients: Floats) -> Floats:
    if not all_finite(gradients):
        raise diverged("the gradient")
    return gradients


def _overflowed(out: Floats) -> DivergenceError:
    row = np.isfinite(out).all(axis=1).argmin()
    return DivergenceError(f"the network overflows float32 on row {row}; scale the inputs or weights down")


def diverged(what: str) -> DivergenceError:
    return DivergenceError(
        f"training diverged: {what} is not finite. The weights and the optimiser are as they were after the "
        "last finite step. Try a lower learning rate, or scale the inputs and targets down."
    )


def _frames_to_caller() -> int:
    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "hcnn":
        frame, level = frame.f_back, level + 1
    return level


def _renew_locks() -> None:
    """A thread that held a lock at the fork does not exist in the child, and would never release it."""
    for engine in _engines:
        engine.lock = threading.RLock()


_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
