"""What a pickle or a copy of a network holds. Version 1 is the peer's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hcnn import _arch_format, _data, _settings
from hcnn._enums import OptimizerType
from hcnn._errors import InputError
from hcnn._files import record
from hcnn._optimizer import Optimizer
from hcnn._state import State

FORMAT, VERSION = "hcnn_pickle", 2
KEYS = ("format", "version", "model", "training", "arrays", "num_threads", "attributes")


def to_dict(state: State, threads: int, attributes: dict[str, Any]) -> dict[str, Any]:
    """`attributes` are those that a user or a subclass has put on the network."""
    keys, arrays = record.describe(state)
    return {
        "format": FORMAT,
        "version": VERSION,
        **keys,
        # As bytes, because NumPy 1 cannot open the arrays that NumPy 2 pickles.
        "arrays": {name: np.asarray(array, "<f4").tobytes() for name, array in arrays.items()},
        "num_threads": threads,
        "attributes": attributes,
    }


def from_dict(keys: Any) -> tuple[State, int, dict[str, Any]]:
    if not isinstance(keys, dict) or keys.get("format") != FORMAT:
        raise InputError("this is not the pickled state of an HCNN")
    if _settings.format_version("the pickle", keys.get("version"), VERSION) == 1:
        return _from_version_1(keys), keys.get("num_threads", 0), {}
    _, _, model, training, stored, threads, attributes = record.section("the pickle", keys, KEYS)
    arrays = {name: np.frombuffer(data, "<f4") for name, data in stored.items()}
    return record.parse(model, training, arrays), threads, attributes


def _from_version_1(keys: Mapping[str, Any]) -> State:
    architecture = _arch_format.from_dict(keys.get("arch")).complete()
    return State(
        architecture,
        _data.weights("weights", keys.get("weights"), architecture),
        optimizer=Optimizer(_settings.choice("optimizer", keys.get("optimizer", "adam"), OptimizerType)),
    )
