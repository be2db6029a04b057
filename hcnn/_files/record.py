"""A `State` as JSON values and named float32 arrays, which trailers, checkpoints and pickles all store."""

from collections.abc import Mapping
from typing import Any

from hcnn import _arch_format, _data, _optimizer, _settings, _specs
from hcnn._arrays import Floats
from hcnn._errors import InputError
from hcnn._optimizer import Optimizer, TrainParams
from hcnn._state import State

MODEL_KEYS = ("arch", "seed", "trained_width")
TRAINING_KEYS = ("steps", "optimizer", "defaults")
OPTIMIZER_KEYS = ("kind", "beta1", "beta2", "eps")
DEFAULTS_KEYS = ("learning_rate", "momentum", "weight_decay", "shuffle_seed")
MOMENTS = ("first_moments", "second_moments")


def section(what: str, keys: Any, names: tuple[str, ...]) -> list[Any]:
    """The values of a JSON object that must have exactly these keys."""
    if not isinstance(keys, Mapping):
        raise InputError(f"{what} must be a JSON object, not {type(keys).__name__}")
    _specs.check_keys(what, keys, names, names)
    return [keys[name] for name in names]


def describe_model(state: State) -> dict[str, Any]:
    return {
        "arch": _arch_format.to_dict(state.architecture),
        "seed": state.seed,
        "trained_width": state.trained_width,
    }


def parse_model(keys: Any) -> State:
    arch, seed, width = section("the model's description", keys, MODEL_KEYS)
    architecture = _arch_format.from_dict(arch)
    if width is not None:
        width = _settings.integer("trained_width", width, 1, architecture.capacity)
    return State(architecture, seed=_settings.seed("seed", seed), trained_width=width)


def describe(state: State) -> tuple[dict[str, Any], dict[str, Floats]]:
    optimizer = {name: getattr(state.optimizer, name) for name in OPTIMIZER_KEYS}
    training = {
        "steps": state.steps,
        "optimizer": {**optimizer, "kind": state.optimizer.kind.name.lower()},
        "defaults": {name: getattr(state.defaults, name) for name in DEFAULTS_KEYS},
    }
    arrays: dict[str, Any] = {"weights": state.weights, "class_weights": state.defaults.class_weights}
    arrays.update(zip(MOMENTS, state.moments or (), strict=False))
    return (
        {"model": describe_model(state), "training": training},
        {name: array for name, array in arrays.items() if array is not None},
    )


def parse(model: Any, training: Any, arrays: Mapping[str, Floats]) -> State:
    state = parse_model(model)
    steps, optimizer, defaults = section("the training state", training, TRAINING_KEYS)
    state.steps = _settings.integer("steps", steps, 0, 2**63)
    state.optimizer = Optimizer.checked(*section("the optimiser", optimizer, OPTIMIZER_KEYS))
    params = TrainParams(*section("the defaults", defaults, DEFAULTS_KEYS))
    params.class_weights = arrays.get("class_weights")
    state.defaults = _optimizer.checked_params(params, state.architecture)
    if "weights" in arrays:
        state.weights = _data.weights("weights", arrays["weights"], state.architecture.complete())
    if state.steps:
        first, second = (_data.blob(name, arrays.get(name), state.architecture) for name in MOMENTS)
        if second.min() < 0:
            raise InputError("second_moments has a negative value")
        state.moments = first, second
    return state
