"""scikit-learn estimators. They need the "sklearn" extra."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hcnn import HCNN, LayerSpec, _data, _extras, _settings
from hcnn._arrays import Floats, finite_floats, real_array
from hcnn._errors import InputError, InputTypeError
from hcnn._kinds import SMALLEST_DIM

with _extras.needing("sklearn"):
    from joblib import cpu_count  # type: ignore[import-untyped]
    from scipy.special import log_softmax
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.model_selection import train_test_split
    from sklearn.utils import check_random_state
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_is_fitted, validate_data

    from hcnn import _scaling
    from hcnn._scaling import Doubles, Rows

__all__ = ["HCNNClassifier", "HCNNRegressor"]

_Self = TypeVar("_Self", bound="_Estimator")
_Layers = Sequence[int | LayerSpec | Mapping[str, Any]]
_Prepared = tuple[NDArray[Any], int, Doubles]
_EXACT_IN_FLOAT32 = 2**24


# scikit-learn has no type annotations, so its classes are Any to a type checker.
class _Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What the two tasks share. Fitted state is plain arrays and public classes, so that pickles last."""

    _task: str
    network_: HCNN

    def fit(self: _Self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> _Self:
        """Trains for `epochs`: from new weights, or with `warm_start` from those of the last call."""
        before = dict(self.__dict__)
        if not _settings.flag("warm_start", self.warm_start):
            self.__dict__.pop("network_", None)
        try:
            return self._learn(X, y, sample_weight, partial=False)
        except BaseException:
            self.__dict__ = before  # A refit that fails leaves the last model.
            raise

    def transform(self, X: Any) -> Floats:
        """The learned features, which the readout sees. They let another model follow in a Pipeline."""
        return self._apply(HCNN.features, X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._task == "regression"
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _get_tags(self) -> dict[str, bool]:
        """The tags as they were before scikit-learn 1.6, which is how reservoirpy asks for them."""
        return {"multioutput": self.__sklearn_tags__().target_tags.multi_output}

    @abc.abstractmethod
    def _prepare(self, y: Any, weights: Doubles, first: bool, classes: Any) -> _Prepared:
        """The network's targets, its number of outputs, and each row's weight."""

    def _learn(self: _Self, X: Any, y: Any, sample_weight: Any, partial: bool, classes: Any = None) -> _Self:
        first = not self.__sklearn_is_fitted__()
        X, y = validate_data(
            self, X, y, reset=first, accept_sparse="csr", multi_output=self._task == "regression"
        )
        weights = np.ones(X.shape[0])
        if sample_weight is not None:
            weights[:] = _data.loss_weights("sample_weight", sample_weight, len(weights), "row")
        targets, outputs, weights = self._prepare(y, weights, first, classes)
        rows = _weighted_rows(weights)
        if first:
            self._seed = int(check_random_state(self.random_state).randint(2**32, dtype=np.int64))
            self._weight_unit = float(weights[rows].mean())  # Tiny weights would drown in Adam's epsilon.
        network = self._network(outputs, first)
        stopping: dict[str, Any] = {}
        held_out = None
        if _settings.flag("early_stopping", self.early_stopping) and not partial:
            rows, held_out = self._split(rows, targets)
        if first:
            self.input_offset_, self.input_scale_ = _scaling.offset_and_scale(X, rows, self._input_groups())
        if held_out is not None:
            inputs = [self._inputs(network, X, piece) for piece in _scaling.pieces(held_out, X.shape[1])]
            stopping["validation_data"] = np.concatenate(inputs), targets[held_out]
            stopping["patience"] = _settings.integer("patience", self.patience, 1)

        def look_up(digits: Floats, rng: np.random.Generator) -> Floats:
            return self._inputs(network, X, digits.astype(np.intp) @ (_EXACT_IN_FLOAT32, 1))

        rate, passes = self.learning_rate, 0 if first else self._passes
        if partial and callable(rate):
            rate = rate(passes)
        # The network's fit gets row numbers, so that X is never copied or made dense as a whole.
        self.history_ = network.fit(
            np.stack(np.divmod(rows, _EXACT_IN_FLOAT32), axis=1),
            targets[rows],
            transform=look_up,
            sample_weights=weights[rows] / self._weight_unit,
            epochs=1 if partial else self.epochs,
            batch_size=self.batch_size,
            learning_rate=rate,
            weight_decay=self.weight_decay,
            seed=self._seed,
            progress=bool(self.verbose),
            **stopping,
        )
        self.network_, self.n_iter_ = network, self.history_.epochs
        self._passes: int = passes + self.n_iter_
        return self

    def _network(self, outputs: int, first: bool) -> HCNN:
        channels = _settings.integer("input_channels", self.input_channels, 1)
        width, rest = divmod(self.n_features_in_, channels)
        if rest:
            raise InputError(f"input_channels={channels} does not divide X's {self.n_features_in_} features")
        dim = max(SMALLEST_DIM, (width - 1).bit_length())
        network = HCNN.from_layers(
            _layer_specs(self.layers),
            dim=dim if self.dim is None else _settings.integer(f"dim, for {width} features,", self.dim, dim),
            num_outputs=outputs,
            input_channels=channels,
            task=self._task,
            readout=self.readout,
            num_threads=_threads(self.n_jobs),
            randomize=first,
            weight_seed=self._seed,
        )
        if first:
            return network
        if network.export_arch() != self.network_.export_arch():
            raise InputError(
                "layers, readout, dim and input_channels cannot change while training goes on; "
                "call fit with warm_start=False to start again"
            )
        return self.network_

    def _input_groups(self) -> int | None:
        groups = {"feature": self.n_features_in_, "channel": self.input_channels}
        # Treating each vertex differently would undo the mean readout's symmetry.
        groups["auto"] = groups["channel" if self.readout == "mean" else "feature"]
        if self.scale_inputs is None:
            return None
        return int(groups[_settings.one_of("scale_inputs, unless None,", self.scale_inputs, tuple(groups))])

    def _split(self, rows: Rows, targets: NDArray[Any]) -> tuple[Rows, Rows]:
        """The same for the same rows, so that a warm start never trains on what it held out before."""
        fraction = _settings.real("validation_fraction", self.validation_fraction)
        if not 0 < fraction < 1:
            raise InputError(f"validation_fraction must be between 0 and 1, not {fraction}")
        strata = targets[rows] if self._task == "classification" else None
        kept, held_out = train_test_split(rows, test_size=fraction, stratify=strata, random_state=self._seed)
        return kept, held_out

    def _inputs(self, network: HCNN, X: Any, rows: Rows) -> Floats:
        scaled = (_scaling.dense(X, rows) - self.input_offset_) / self.input_scale_
        if (too_large := np.abs(scaled).max(axis=1) > _settings.FLOAT32_MAX).any():
            raise InputError(f"X is beyond the range of float32 at row {rows[too_large.argmax()]}")
        return scaled.astype(np.float32).reshape(len(rows), network.input_channels, -1)

    def _apply(self, method: Callable[[HCNN, Floats], Floats], X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr")
        pieces = _scaling.pieces(np.arange(X.shape[0]), X.shape[1])
        return np.concatenate([method(self.network_, self._inputs(self.network_, X, p)) for p in pieces])

    def _outputs(self, X: Any) -> Doubles:
        return self._apply(HCNN.predict, X).astype(np.float64)

    @property
    def _n_features_out(self) -> int:
        return int(self.network_.named_weights()["readout.matrix"].shape[1])


class HCNNClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A hypercube network that classifies rows of any width. It is trained with Adam.

    Args:
        layers: Each a `LayerSpec`, its dict, or a number of channels for a relu conv.
        readout: "flatten" reads every vertex, and "mean" each channel's mean over the vertices.
        dim: The cube's dimension. By default the smallest that holds the features; the rest is zeros.
        input_channels: Splits a row into this many equal runs of features, each a channel.
        scale_inputs: Standardises each "feature", each "channel" as a whole, or with None nothing.
            "auto" is "channel" for the mean readout, whose symmetry it keeps, and otherwise "feature".
        epochs: The passes over the data in `fit`.
        batch_size: The rows in each update.
        learning_rate: Starts a cosine schedule that ends at a tenth of it, or is a function of the epoch.
            In `partial_fit`, a number is the rate, and a function gets the passes made so far.
        weight_decay: Adam's decoupled decay of the conv kernels and the readout matrix.
        class_weight: A dict from label to weight, or "balanced".
        early_stopping: Makes `fit` hold out some rows, and keep the weights with the best loss on them.
        validation_fraction: The share of the rows to hold out.
        patience: The epochs without a better held-out loss after which `fit` stops.
        warm_start: Makes `fit` go on from the current weights, with the same scaling.
        random_state: Fixes the initial weights, the held-out rows, the order of the rows and dropout.
        n_jobs: The threads of a newly fitted network. None and -1 are automatic, within joblib's and
            threadpoolctl's limits. No result depends on it.
        verbose: Shows a progress bar.

    Attributes:
        classes_: The labels, sorted.
        network_: The `HCNN`. Its input is `(X - input_offset_) / input_scale_`.
        history_: The `History` of the last call to `fit` or `partial_fit`, which ran `n_iter_` epochs.
    """

    _task = "classification"

    def __init__(
        self,
        *,
        layers: _Layers = (16, 16),
        readout: str = "flatten",
        dim: int | None = None,
        input_channels: int = 1,
        scale_inputs: str | None = "auto",
        epochs: int = 50,
        batch_size: int = 32,
        learning_rate: float | Callable[[int], float] = 3e-3,
        weight_decay: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        patience: int = 10,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        _store(self, locals())

    def partial_fit(
        self, X: Any, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> "HCNNClassifier":
        """One pass over these rows. The first call fixes the scaling, and needs all the `classes`."""
        if classes is None and not self.__sklearn_is_fitted__():
            raise InputError("the first call to partial_fit needs classes, a list of all the labels")
        if isinstance(self.class_weight, str):
            raise InputError(f"partial_fit needs class_weight as a dict, not {self.class_weight!r}")
        return self._learn(X, y, sample_weight, partial=True, classes=classes)

    def predict(self, X: Any) -> NDArray[Any]:
        """The most likely label of each row."""
        indices = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def predict_proba(self, X: Any) -> Doubles:
        """The probabilities, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Doubles:
        """The logarithms of the probabilities."""
        return np.asarray(log_softmax(self._outputs(X), axis=1))

    def decision_function(self, X: Any) -> Doubles:
        """The logits. With two classes, one value for each row: the log-odds of `classes_[1]`."""
        logits = self._outputs(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def _prepare(self, y: Any, weights: Doubles, first: bool, classes: Any) -> _Prepared:
        check_classification_targets(y)
        if first:
            self.classes_ = unique_labels(y if classes is None else classes)
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise InputError(f"classes must be those of the first call, {self.classes_.tolist()}")
        if not (known := np.isin(y, self.classes_)).all():
            label, row = y[~known].tolist()[0], known.argmin()
            raise InputError(f"y has {label!r} at row {row}, and the classes are {self.classes_.tolist()}")
        labels = np.searchsorted(self.classes_, y)
        if self.class_weight is not None:
            # A dict may name classes that these rows lack, but only those that they have can be balanced.
            named = np.unique(y) if isinstance(self.class_weight, str) else self.classes_
            factors = compute_class_weight(self.class_weight, classes=named, y=y)
            factors = _data.loss_weights("class_weight", factors, len(named), "class")
            weights = weights * factors[np.searchsorted(named, y)]
        return labels, len(self.classes_), weights


class HCNNRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A hypercube network that predicts one value or several from rows of any width.

    Its parameters and attributes are those of `HCNNClassifier` without `class_weight` and `classes_`, and:

    Args:
        scale_targets: Standardises each output for training. The losses in `history_` are in those units.

    Attributes:
        target_offset_, target_scale_: A prediction is `output * target_scale_ + target_offset_`.
    """

    _task = "regression"

    def __init__(
        self,
        *,
        layers: _Layers = (16, 16),
        readout: str = "flatten",
        dim: int | None = None,
        input_channels: int = 1,
        scale_inputs: str | None = "auto",
        scale_targets: bool = True,
        epochs: int = 50,
        batch_size: int = 32,
        learning_rate: float | Callable[[int], float] = 3e-3,
        weight_decay: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        patience: int = 10,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        _store(self, locals())

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> "HCNNRegressor":
        """One pass over these rows. The first call fixes the scaling."""
        return self._learn(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> Doubles:
        """A value for each row if the training `y` was flat, and otherwise a column for each output."""
        values: Doubles = self._outputs(X) * self.target_scale_ + self.target_offset_
        return values[:, 0] if self._flat_targets else values

    def _prepare(self, y: Any, weights: Doubles, first: bool, classes: Any) -> _Prepared:
        columns = real_array("y", y).reshape(len(weights), -1)
        outputs = columns.shape[1]
        if first:
            groups = outputs if _settings.flag("scale_targets", self.scale_targets) else None
            self.target_offset_, self.target_scale_ = _scaling.offset_and_scale(
                columns, _weighted_rows(weights), groups
            )
            self._flat_targets = y.ndim == 1
        elif outputs != self.network_.num_outputs:
            raise InputError(f"y has {outputs} outputs, and earlier calls had {self.network_.num_outputs}")
        return finite_floats("y", (columns - self.target_offset_) / self.target_scale_), outputs, weights


def _store(estimator: _Estimator, arguments: dict[str, Any]) -> None:
    """scikit-learn wants each argument kept as it came, and reads their names from each class's signature."""
    estimator.__dict__.update({name: value for name, value in arguments.items() if name != "self"})


def _weighted_rows(weights: Doubles) -> Rows:
    if not weights.any():
        raise InputError("the weight of every row is zero")
    return np.flatnonzero(weights)


def _layer_specs(layers: Any) -> list[LayerSpec | Mapping[str, Any]]:
    if isinstance(layers, str) or not isinstance(layers, Sequence | np.ndarray):
        raise InputTypeError(f"layers must be a list of channel counts or LayerSpec, not {layers!r}")
    return [LayerSpec.conv(int(each)) if isinstance(each, int | np.integer) else each for each in layers]


def _threads(n_jobs: Any) -> int:
    count = -1 if n_jobs is None else _settings.integer("n_jobs", n_jobs, -_settings.INT32_MAX)
    if count == 0:
        raise InputError("n_jobs must not be 0; None is automatic")
    if count == -1:
        return 0
    return count if count > 0 else max(1, int(cpu_count()) + 1 + count)
