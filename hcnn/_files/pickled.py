"""What a pickle or a copy of a network holds. Version 1 is the peer's."""

from typing import Any

from hcnn import _arch_format, _data, _settings
from hcnn._errors import InputError
from hcnn._files import record
from hcnn._state import State

FORMAT, VERSION = "hcnn_pickle", 2


def to_dict(state: State, threads: int, attributes: dict[str, Any]) -> dict[str, Any]:
    """`attributes` are those that a user or a subclass has put on the network."""
    keys, arrays = record.describe(state)
    return {
        "format": FORMAT,
        "version": VERSION,
        **keys,
        "arrays": arrays,
        "num_threads": threads,
        "attributes": attributes,
    }


def from_dict(keys: Any) -> tuple[State, int, dict[str, Any]]:
    if not isinstance(keys, dict) or keys.get("format") != FORMAT:
        raise InputError("this is not the pickled state of an HCNN")
    if _settings.format_version("the pickle", keys.get("version"), VERSION) == 1:
        architecture = _arch_format.from_dict(keys["arch"])
        state = State(architecture, _data.weights("weights", keys["weights"], architecture))
        return state, keys.get("num_threads", 0), {}
    return (
        record.parse(keys["model"], keys["training"], keys["arrays"]),
        keys["num_threads"],
        keys["attributes"],
    )
