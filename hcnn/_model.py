"""`HCNN`, the front door: it checks what it is given, and hands the work on."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from hcnn import _arch_format, _data, _fit, _optimizer, _settings, _specs, _summary
from hcnn._architecture import Architecture
from hcnn._arrays import Floats
from hcnn._core.arrays import is_ready_row
from hcnn._engine import Engine
from hcnn._enums import Activation, OptimizerType, PoolType, TaskType
from hcnn._epoch import Examples, Transform, shuffled
from hcnn._errors import InputError, InputTypeError, NotInitialisedError
from hcnn._files import checkpoint as checkpoint_file
from hcnn._files import model as model_files
from hcnn._files import pickled
from hcnn._files.access import PathLike
from hcnn._history import History
from hcnn._kinds import Conv, Pool
from hcnn._optimizer import Optimizer, TrainParams
from hcnn._specs import LayerLike, LayerSpec
from hcnn._state import State
from hcnn._summary import ArchParamSummary

Net = TypeVar("Net", bound="HCNN")


class HCNN:
    """A convolutional network on the Boolean hypercube with `2**dim` vertices.

    Add layers and call `randomize_weights`, or use `from_layers` to do it all at once. `num_threads=0` is
    automatic, and no result depends on the count. `readout="mean"` reads each channel's mean in place
    of every vertex. Python threads may share a network: they take turns, a batch at a time.
    """

    _architecture: Architecture
    _engine: Engine | None  # None until the weights are initialised.
    _next_optimizer: Optimizer  # For while there is no engine to hold it.
    _defaults: TrainParams
    _threads: int

    def __init__(
        self,
        dim: int,
        num_outputs: int = 10,
        input_channels: int = 1,
        task: TaskType | str = TaskType.Classification,
        num_threads: int = 0,
        *,
        readout: str = "flatten",
    ) -> None:
        self._adopt(State(Architecture.checked(dim, num_outputs, input_channels, task, readout)), num_threads)

    # Build

    @classmethod
    def from_layers(
        cls: type[Net],
        layers: Sequence[LayerLike],
        *,
        dim: int = 10,
        num_outputs: int = 10,
        input_channels: int = 1,
        task: TaskType | str = TaskType.Classification,
        num_threads: int = 0,
        randomize: bool = True,
        weight_seed: int = 42,
        readout: str = "flatten",
    ) -> Net:
        """A network with these layers, initialised unless `randomize` is off."""
        parsed = Architecture.checked(
            dim, num_outputs, input_channels, task, readout, _specs.to_layers(layers)
        )
        return cls._build(parsed, num_threads, randomize, seed=weight_seed)

    @classmethod
    def from_arch(
        cls: type[Net],
        arch: Mapping[str, Any],
        *,
        num_threads: int | None = None,
        randomize: bool = True,
        weight_scale: float = 0.0,
        weight_seed: int = 42,
        optimizer: OptimizerType | str = OptimizerType.ADAM,
    ) -> Net:
        """A network from what `export_arch` returned."""
        parsed = _arch_format.from_dict(arch)
        threads = arch.get("num_threads") if num_threads is None else num_threads
        net = cls._build(parsed, threads, randomize, weight_scale, weight_seed)
        net.set_optimizer(optimizer)
        return net

    def add_conv(
        self,
        c_out: int,
        activation: Activation | str = Activation.RELU,
        use_bias: bool = True,
        use_bn: bool = False,
        *,
        norm: str | None = None,
        isotropic: bool = False,
    ) -> None:
        """Appends a `LayerSpec.conv`. The network then needs `randomize_weights`."""
        self.apply_layers(
            [LayerSpec.conv(c_out, activation, use_bias, use_bn, norm=norm, isotropic=isotropic)]
        )

    def add_pool(self, pool_type: PoolType | str = PoolType.MAX) -> None:
        """Appends a `LayerSpec.pool`. The network then needs `randomize_weights`."""
        self._restructure(self._architecture.extended(_specs.to_layers([LayerSpec.pool(pool_type)])))

    def apply_layers(self, layers: Sequence[LayerLike]) -> ArchParamSummary:
        """Appends all of the layers or none, and returns the whole network's weight counts."""
        self._restructure(self._architecture.extended(_specs.to_layers(layers)).complete())
        return _summary.count_weights(self._architecture)

    def randomize_weights(self, scale: float = 0.0, seed: int = 42) -> None:
        """Draws new weights and clears the optimiser's state. The seed also fixes the dropout masks.

        A positive `scale` makes every layer uniform in `-scale..scale`. Otherwise each gets its own range.
        """
        scale, seed = _settings.real("scale", scale, below=1e38), _settings.seed("seed", seed)
        engine = Engine(self._architecture, seed, self._current_optimizer(), self._threads)
        engine.architecture.initialise(engine.parameters.weights, scale, seed)
        self._engine = engine

    def export_arch(self) -> dict[str, Any]:
        """The architecture as JSON values, without the weights. In version 1, "tanh" means `tanh_pade`."""
        return _arch_format.to_dict(self._architecture.complete())

    def summary(self) -> str:
        """A table of the layers, with their shapes, weight counts and conv strategies."""
        return _summary.table(self._architecture)

    # Predict

    def predict(self, x: ArrayLike) -> Floats:
        """The outputs (logits, in classification) for one sample or a batch. Short rows get zeros added.

        A 1-D array is one sample, and so is `(input_channels, N)` when there are several channels.
        """
        engine = self._ready()
        if is_ready_row(x, engine.architecture.capacity):
            return engine.predict_row(x)
        return self._run(x, features=False)

    def predict_class(self, x: ArrayLike) -> Any:
        """The class with the largest output: an int for one sample, an array for a batch."""
        if self.task is not TaskType.Classification:
            raise InputError("predict_class needs a classification network; use predict")
        classes = self.predict(x).argmax(axis=-1)
        return classes if classes.ndim else int(classes)

    def features(self, x: ArrayLike) -> Floats:
        """What the readout sees in prediction, for one sample or a batch."""
        return self._run(x, features=True)

    def forward(self, embedded: ArrayLike) -> Floats:
        """The outputs for one sample of exactly `capacity` values."""
        engine = self._ready()
        inputs = _data.sample(embedded, engine.architecture, "embedded")
        if inputs.width != self.capacity:
            raise InputError(
                f"embedded must have {self.capacity} values, not {inputs.width}; predict takes fewer"
            )
        return engine.predict(inputs, check_width=False).reshape(-1)

    def forward_batch(self, x: ArrayLike) -> Floats:
        """The outputs for a batch of shape `(batch, length)` or `(batch, input_channels, n)`."""
        engine = self._ready()
        return engine.predict(_data.batch(x, engine.architecture))

    # Train

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        epochs: int = 10,
        batch_size: int = 32,
        learning_rate: float | _fit.Schedule | None = None,
        weight_decay: float | None = None,
        momentum: float | None = None,
        class_weights: ArrayLike | None = None,
        sample_weights: ArrayLike | None = None,
        seed: int = 0,
        shuffle: bool = True,
        transform: Transform | None = None,
        validation_data: tuple[ArrayLike, ArrayLike] | None = None,
        patience: int | None = None,
        keep_best: str | None = None,
        callbacks: Sequence[_fit.Callback] = (),
        checkpoint: PathLike | None = None,
        resume: bool = False,
        progress: bool | None = None,
    ) -> History:
        """Trains from the current weights, and returns each epoch's figures.

        Args:
            learning_rate: A number starts a cosine schedule that ends at a tenth of it. A function of the
                epoch, counted from 0, is the schedule itself. This and the next three settings come
                from `set_train_defaults` when they are None.
            sample_weights: A factor on each row's loss.
            seed: Fixes the order of the rows, and the generators that `transform` gets.
            transform: `transform(rows, rng)` turns each batch of `x`, as float32, into the network's input.
                It is not applied to `validation_data`.
            validation_data: `(x, y)`, scored after each epoch.
            patience: Stops after this many epochs without a better score, and keeps the best weights.
            keep_best: "loss" or "accuracy": the score whose best epoch's weights the network ends with.
                It is the validation score, or the training loss without `validation_data`.
            callbacks: `callback(net, history)` runs after each epoch, and stops the run by returning True.
            checkpoint: A file that gets all the run's state after each epoch.
            resume: Goes on from `checkpoint` if it exists, to the same bits as an unbroken run.
            progress: Shows a bar. By default, only in a terminal or a notebook.
        """
        engine = self._ready()
        params = _fit.run_params(engine, self._defaults, weight_decay, momentum, class_weights)
        plan = _fit.Plan.checked(
            params, epochs, batch_size, learning_rate, seed, shuffle, patience, keep_best
        )
        examples = Examples(x, y, "y", engine.architecture, sample_weights, transform)
        run = _fit.Run(engine, plan, examples, validation_data, callbacks, progress)
        if _settings.flag("resume", resume):
            run.resume(checkpoint)
        return run.train(self, checkpoint)

    def train_step(self, x: ArrayLike, target: ArrayLike, params: TrainParams | None = None) -> float:
        """One update on one sample. Returns its loss before the update."""
        engine = self._ready()
        batch = _data.one_example(x, target, engine.architecture)
        return engine.train(batch, self._params(params))

    def train_batch(self, x: ArrayLike, targets: ArrayLike, params: TrainParams | None = None) -> float:
        """One update on a batch. Returns its mean loss before the update."""
        engine = self._ready()
        batch = _data.whole_batch(
            _data.batch(x, engine.architecture), "targets", targets, engine.architecture
        )
        return engine.train(batch, self._params(params))

    def train_epoch(
        self, x: ArrayLike, targets: ArrayLike, batch_size: int, params: TrainParams | None = None
    ) -> float:
        """One update for each batch of rows. Returns the mean loss. All rows are checked first."""
        engine, params = self._ready(), self._params(params)
        batch_size = _settings.integer("batch_size", batch_size, 1)
        examples = Examples(x, targets, "targets", engine.architecture)
        order = shuffled(examples.rows, params.shuffle_seed) if params.shuffle_seed else None
        batches = examples.batches(batch_size, order)
        return sum(len(batch.x) * engine.train(batch, params) for batch in batches) / examples.rows

    def loss_and_gradients(
        self, x: ArrayLike, y: ArrayLike, params: TrainParams | None = None
    ) -> tuple[float, Floats]:
        """The mean training loss and its gradient in the blob's layout. Changes nothing.

        Weight decay is not part of it, and running statistics get 0. Of `params`, the class weights count.
        """
        engine = self._ready()
        inputs, _ = _data.sample_or_batch(x, engine.architecture)
        return engine.gradients(_data.whole_batch(inputs, "y", y, engine.architecture), self._params(params))

    def input_gradients(self, x: ArrayLike, y: ArrayLike, params: TrainParams | None = None) -> Floats:
        """The gradient of that same loss at the input, in the shape of `x`. Changes nothing."""
        engine = self._ready()
        inputs, single = _data.sample_or_batch(x, engine.architecture)
        batch = _data.whole_batch(inputs, "y", y, engine.architecture)
        gradients = inputs.trim(engine.input_gradients(batch, self._params(params)))
        return gradients.reshape(gradients.shape[1:]) if single else gradients

    def apply_gradients(self, gradients: ArrayLike, params: TrainParams | None = None) -> None:
        """One update from gradients in the blob's layout. Running statistics stay as they are."""
        engine = self._ready()
        checked = _data.blob("gradients", gradients, engine.architecture)
        engine.apply_gradients(checked, self._params(params))

    def set_optimizer(
        self, opt: OptimizerType | str, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8
    ) -> None:
        """Chooses Adam (the default) or SGD, and clears the optimiser's state."""
        self._next_optimizer = optimizer = Optimizer.checked(opt, beta1, beta2, eps)
        if (engine := self._engine) is not None:
            engine.set_optimizer(optimizer)

    def set_train_defaults(self, params: TrainParams) -> None:
        """Keeps a copy of `params` for training calls that bring none."""
        self._defaults = _optimizer.checked_params(params, self._architecture)

    def set_training(self, training: bool) -> None:
        """Has no effect: training calls always train, and predictions never do. Scripts may still call it."""
        _settings.flag("training", training)

    def prepare_buffers(self) -> None:
        """Allocates now what the first prediction and the first training step would."""
        if (engine := self._engine) is not None:
            engine.reserve()

    # Keep

    def get_weights(self) -> Floats:
        """A copy of the blob: every weight in one flat float32 array."""
        return self._ready().weights()

    def set_weights(self, data: ArrayLike, *, reset_optimizer_moments: bool = False) -> None:
        """Replaces the weights with a blob from `get_weights`."""
        engine, reset = self._ready(), _settings.flag("reset_optimizer_moments", reset_optimizer_moments)
        engine.set_weights(_data.weights("data", data, engine.architecture), reset)

    def named_weights(self) -> dict[str, Floats]:
        """A copy of the blob as shaped arrays, in order, with names such as "conv0.kernel"."""
        engine = self._ready()
        return engine.architecture.named(engine.weights())

    def save(self, path: PathLike) -> None:
        """Writes `path.hcnw` and `path.arch.json`. A save that fails leaves the old model loadable."""
        self._architecture.complete()
        model_files.save(path, self._ready().model_state())

    @classmethod
    def load(
        cls: type[Net],
        path: PathLike,
        *,
        num_threads: int | None = None,
        reset_optimizer_moments: bool = False,
    ) -> Net:
        """The model that `save` wrote, with a fresh Adam optimiser. `path` may name either file."""
        _settings.flag("reset_optimizer_moments", reset_optimizer_moments)
        return cls._from_state(model_files.load(path), num_threads)

    def save_weights(self, path: PathLike) -> None:
        """Writes the `.hcnw` file alone, to exactly this path."""
        model_files.save_weights(path, self._ready().model_state())

    def load_weights(self, path: PathLike, *, reset_optimizer_moments: bool = False) -> None:
        """Replaces the weights with those of a `.hcnw` file, which must fit this architecture."""
        engine, reset = self._ready(), _settings.flag("reset_optimizer_moments", reset_optimizer_moments)
        engine.load_weights(model_files.load_weights(path, engine.architecture), reset)

    def save_checkpoint(self, path: PathLike) -> None:
        """Writes the model, the optimiser's state and the training defaults to exactly this path."""
        checkpoint_file.save(path, self._ready().state(self._defaults))

    @classmethod
    def load_checkpoint(cls: type[Net], path: PathLike, *, num_threads: int | None = None) -> Net:
        """A network that trains on, bit for bit, from a checkpoint of `save_checkpoint` or `fit`."""
        return cls._from_state(checkpoint_file.load(path)[0], num_threads)

    def __getstate__(self) -> dict[str, Any]:
        extras = {name: value for name, value in vars(self).items() if name not in HCNN.__annotations__}
        return pickled.to_dict(self._state(), self._threads, extras)

    def __setstate__(self, state: dict[str, Any]) -> None:
        restored, threads, extras = pickled.from_dict(state)
        self._adopt(restored, threads)
        vars(self).update(extras)

    # Properties

    @property
    def dim(self) -> int:
        """The input cube's dimension."""
        return self._architecture.dim

    @property
    def N(self) -> int:
        """The input cube's vertices, `2**dim`."""
        return 1 << self.dim

    start_n = N

    @property
    def current_dim(self) -> int:
        """The dimension after the last layer."""
        return self._architecture.shapes[-1].dim

    @property
    def capacity(self) -> int:
        """The values in a full sample, `input_channels * N`."""
        return self._architecture.capacity

    @property
    def input_channels(self) -> int:
        return self._architecture.input_channels

    @property
    def num_outputs(self) -> int:
        return self._architecture.num_outputs

    @property
    def num_conv(self) -> int:
        return self._architecture.count(Conv)

    @property
    def num_pool(self) -> int:
        return self._architecture.count(Pool)

    @property
    def layers(self) -> list[LayerSpec]:
        """Copies of the layers' specs."""
        return [_specs.to_spec(layer) for layer in self._architecture.layers]

    @property
    def readout(self) -> str:
        return self._architecture.readout

    @property
    def task(self) -> TaskType:
        return self._architecture.task

    @property
    def optimizer(self) -> OptimizerType:
        return self._current_optimizer().kind

    @property
    def weights_initialized(self) -> bool:
        return self._engine is not None

    @property
    def weight_count(self) -> int:
        """The blob's length."""
        return self._ready().architecture.weight_count

    def __repr__(self) -> str:
        return (
            f"HCNN(dim={self.dim}, input_channels={self.input_channels}, num_outputs={self.num_outputs}, "
            f"task={self.task.name}, convs={self.num_conv}, pools={self.num_pool}, readout={self.readout}, "
            f"weights_initialized={self.weights_initialized})"
        )

    def _ready(self) -> Engine:
        if (engine := self._engine) is None:
            raise NotInitialisedError(
                "the network has no weights yet; call randomize_weights after the last layer"
            )
        return engine

    def _restructure(self, architecture: Architecture) -> None:
        if architecture != self._architecture:
            self._next_optimizer = self._current_optimizer()
            self._engine, self._architecture = None, architecture

    def _current_optimizer(self) -> Optimizer:
        return self._next_optimizer if (engine := self._engine) is None else engine.optimizer

    def _run(self, x: ArrayLike, features: bool) -> Floats:
        engine = self._ready()
        inputs, single = _data.sample_or_batch(x, engine.architecture)
        out = engine.predict(inputs, features)
        return out.reshape(-1) if single else out

    def _params(self, params: TrainParams | None) -> TrainParams:
        return self._defaults if params is None else _optimizer.checked_params(params, self._architecture)

    def _state(self) -> State:
        if (engine := self._engine) is None:
            return State(self._architecture, optimizer=self._next_optimizer, defaults=self._defaults)
        return engine.state(self._defaults)

    def _adopt(self, state: State, num_threads: int) -> None:
        self._threads = _settings.threads(num_threads)
        self._architecture, self._defaults = state.architecture, state.defaults
        self._next_optimizer = state.optimizer
        self._engine = None if state.weights is None else Engine.from_state(state, self._threads)

    @classmethod
    def _from_state(cls: type[Net], state: State, num_threads: int | None) -> Net:
        net = cls.__new__(cls)
        net._adopt(state, 0 if num_threads is None else num_threads)
        return net

    @classmethod
    def _build(
        cls: type[Net],
        architecture: Architecture,
        num_threads: int | None = None,
        randomize: bool = True,
        scale: float = 0.0,
        seed: int = 42,
    ) -> Net:
        net = cls._from_state(State(architecture.complete()), num_threads)
        if _settings.flag("randomize", randomize):
            net.randomize_weights(scale, seed)
        return net


def checked_net(net: Any) -> HCNN:
    if not isinstance(net, HCNN):
        raise InputTypeError(f"net must be an HCNN, not {type(net).__name__}")
    return net
