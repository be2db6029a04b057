"""The loop of `HCNN.fit`: schedule, validation, early stopping, best weights and resuming."""

import dataclasses
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcnn import _data, _progress, _scores, _settings
from hcnn._arrays import Floats
from hcnn._engine import Engine, diverged
from hcnn._enums import OptimizerType, TaskType
from hcnn._epoch import Examples, shuffled
from hcnn._errors import DivergenceError, InputError, InputTypeError
from hcnn._files import checkpoint as checkpoint_file
from hcnn._files.access import PathLike, blaming, check_writable
from hcnn._history import History
from hcnn._optimizer import TrainParams, checked_params, cosine_lr

Schedule = Callable[[int], float]
Callback = Callable[[Any, History], object]


def run_params(
    engine: Engine, defaults: TrainParams, weight_decay: Any, momentum: Any, class_weights: Any
) -> TrainParams:
    """The network's defaults, with the settings that are not None in their place."""
    given = {"weight_decay": weight_decay, "momentum": momentum, "class_weights": class_weights}
    params = dataclasses.replace(
        defaults, **{name: value for name, value in given.items() if value is not None}
    )
    params = checked_params(params, engine.architecture)
    if momentum and engine.optimizer.kind is not OptimizerType.SGD:
        raise InputError("momentum is for SGD; choose it, or Adam's beta1, with set_optimizer")
    if class_weights is not None and engine.architecture.task is not TaskType.Classification:
        raise InputError("class_weights are for classification; regression takes sample_weights")
    return params


@dataclass(frozen=True)
class Plan:
    """The checked settings of a run."""

    params: TrainParams
    epochs: int
    batch_size: int
    schedule: Schedule
    seed: int
    shuffle: bool
    patience: int | None
    keep_best: str | None

    @classmethod
    def checked(
        cls,
        params: TrainParams,
        epochs: Any,
        batch_size: Any,
        learning_rate: Any,
        seed: Any,
        shuffle: Any,
        patience: Any,
        keep_best: Any,
    ) -> "Plan":
        epochs = _settings.integer("epochs", epochs, 1)
        if patience is not None:
            patience, keep_best = _settings.integer("patience", patience, 1), keep_best or "loss"
        return cls(
            params,
            epochs,
            _settings.integer("batch_size", batch_size, 1),
            _schedule(params.learning_rate if learning_rate is None else learning_rate, epochs),
            _settings.seed("seed", seed),
            _settings.flag("shuffle", shuffle),
            patience,
            None if keep_best is None else _settings.one_of("keep_best", keep_best, ("loss", "accuracy")),
        )


def _schedule(learning_rate: Any, epochs: int) -> Schedule:
    if callable(learning_rate):
        return lambda epoch: _settings.real(f"learning_rate({epoch})", learning_rate(epoch), 0)
    peak = _settings.real("learning_rate", learning_rate, 0)
    return lambda epoch: cosine_lr(peak, peak / 10, epoch, epochs)


class Validation:
    def __init__(self, data: Any, engine: Engine) -> None:
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise InputTypeError("validation_data must be a pair (x, y)")
        self._engine, architecture = engine, engine.architecture
        self._inputs = _data.batch(data[0], architecture, "validation_data's x")
        if not self._inputs.rows:
            raise InputError("validation_data's x has no rows")
        self._inputs.source.check_finite()
        classifying = architecture.task is TaskType.Classification
        read_targets = _data.labels if classifying else _data.regression_values
        self._targets = read_targets(
            "validation_data's y", data[1], self._inputs.rows, architecture.num_outputs
        )

    def scores(self) -> dict[str, float]:
        try:
            outputs = self._engine.predict(self._inputs)
        except DivergenceError as error:
            raise diverged("an output for validation_data") from error
        if isinstance(self._targets, np.ndarray):
            classes = _scores.classification(outputs, self._targets)
            return {"val_loss": classes.loss, "val_accuracy": classes.accuracy}
        values = _scores.regression(outputs, self._targets)
        return {"val_loss": 0.5 * outputs.shape[1] * values.mse, "val_mse": values.mse, "val_r2": values.r2}


class Run:
    def __init__(
        self,
        engine: Engine,
        plan: Plan,
        examples: Examples,
        validation_data: Any,
        callbacks: Any,
        progress: Any,
    ) -> None:
        if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
            raise InputTypeError("callbacks must be a list of functions of (net, history)")
        self.engine, self.plan, self.examples, self.callbacks = engine, plan, examples, callbacks
        self.show_bar = None if progress is None else _settings.flag("progress", progress)
        self.validation = None if validation_data is None else Validation(validation_data, engine)
        self.history = History()
        self.best_weights: Floats | None = None
        if plan.keep_best == "accuracy" and not (
            self.validation and engine.architecture.task is TaskType.Classification
        ):
            raise InputError("keep_best='accuracy' needs a classification network and validation_data")

    def resume(self, path: PathLike | None) -> None:
        if path is None:
            raise InputError("resume=True needs checkpoint, the file to resume from")
        if not os.path.exists(path):
            return
        state, progress = checkpoint_file.load(path)
        with blaming(path):
            if state.architecture != self.engine.architecture:
                raise InputError("it holds a network with another architecture")
            if progress is None:
                raise InputError("it is not from a run of fit; open it with HCNN.load_checkpoint")
            for name, value in self._lasting_settings().items():
                if progress.settings.get(name) != value:
                    raise InputError(
                        f"its run has {name}={progress.settings.get(name)!r}, and this one has {value!r}"
                    )
        self.engine.restore(state)
        self.best_weights = progress.best_weights
        self.history = History(progress.history)
        self.history.best_epoch = self._best_epoch()

    def train(self, net: Any, checkpoint: PathLike | None) -> History:
        # An old file stays until an epoch has ended, in case the first batch is refused.
        if checkpoint is not None and os.path.exists(checkpoint):
            check_writable(checkpoint)
        else:
            self._save(checkpoint, net._defaults)
        stop = False
        with _progress.bar(self.show_bar, self.examples.rows, self.plan.epochs, self.history) as bar:
            while not stop and self.history.epochs < self.plan.epochs and not self._out_of_patience():
                self.history._append(self._train_epoch(bar))
                self.history.best_epoch = self._best_epoch()
                if self.history.best_epoch == self.history.epochs - 1:
                    self.best_weights = self.engine.weights()
                bar.end_epoch()
                answers = [callback(net, self.history) for callback in self.callbacks]
                # Only True stops: a callback that ends in `file.write(...)` returns a number by accident.
                stop = any(answer is True or answer is np.True_ for answer in answers)
                if net._engine is not self.engine:
                    raise InputError("the network got new layers or was randomised during fit")
                self._save(checkpoint, net._defaults)
        if self.best_weights is not None:
            self.engine.set_weights(self.best_weights, clear_moments=False)
        return self.history

    def _train_epoch(self, bar: _progress.Bar) -> dict[str, float]:
        plan, rows = self.plan, self.examples.rows
        params = dataclasses.replace(plan.params, learning_rate=plan.schedule(self.history.epochs))
        # Seeded by the optimiser's step count, so that a resumed run or a second call goes on to new draws.
        seeds = plan.seed, self.engine.parameters.steps
        order = shuffled(rows, *seeds) if plan.shuffle else None
        total, seen, start = 0.0, 0, time.perf_counter()
        for batch in self.examples.batches(plan.batch_size, order, np.random.default_rng((*seeds, 1))):
            total += len(batch.x) * self.engine.train(batch, params)
            seen += len(batch.x)
            bar.advance(len(batch.x), total / seen)
        speed = rows / (time.perf_counter() - start)
        return {
            "loss": total / rows,
            **(self.validation.scores() if self.validation else {}),
            "learning_rate": params.learning_rate,
            "seconds": time.perf_counter() - start,
            "samples_per_second": speed,
        }

    def _best_epoch(self) -> int | None:
        if self.plan.keep_best is None or not self.history.epochs:
            return None
        if self.plan.keep_best == "accuracy":
            return int(np.argmax(self.history["val_accuracy"]))
        return int(np.argmin(self.history["val_loss" if self.validation else "loss"]))

    def _out_of_patience(self) -> bool:
        best, patience = self.history.best_epoch, self.plan.patience
        return best is not None and patience is not None and self.history.epochs - 1 - best >= patience

    def _lasting_settings(self) -> dict[str, Any]:
        """Those that a resumed run may not change."""
        settings = {name: getattr(self.plan, name) for name in ("batch_size", "seed", "shuffle", "keep_best")}
        return {**settings, "rows": self.examples.rows, "validated": self.validation is not None}

    def _save(self, path: PathLike | None, defaults: TrainParams) -> None:
        if path is not None:
            progress = checkpoint_file.Progress(
                self._lasting_settings(), dict(self.history), self.best_weights
            )
            checkpoint_file.save(path, self.engine.state(defaults), progress)
