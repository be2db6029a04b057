"""The checkpoint: an uncompressed `.npz` with a JSON description and float32 arrays. Nothing is pickled."""

import io
import json
import os
import struct
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcnn import _data, _settings
from hcnn._arrays import Floats
from hcnn._errors import InputError
from hcnn._files import record
from hcnn._files.access import PathLike, blaming, parse_json, replace_files
from hcnn._machine import check_memory
from hcnn._state import State

FORMAT, VERSION = "hcnn_checkpoint", 1
KEYS = ("format", "version", "model", "training", "fit", "arrays")
# What zipfile raises for damage, by which field it is in.
ZIP_ERRORS = (
    zipfile.BadZipFile,
    EOFError,
    NotImplementedError,
    RuntimeError,
    OSError,
    OverflowError,
    struct.error,
)


class Progress(NamedTuple):
    """How far a run of `fit` has come."""

    settings: dict[str, Any]
    history: dict[str, list[float]]
    best_weights: Floats | None


def save(path: PathLike, state: State, progress: Progress | None = None) -> None:
    keys, arrays = record.describe(state)
    if progress is not None and progress.best_weights is not None:
        arrays["best_weights"] = progress.best_weights
    fit = progress and {"settings": progress.settings, "history": progress.history}
    text = json.dumps({"format": FORMAT, "version": VERSION, **keys, "fit": fit, "arrays": list(arrays)})
    members: dict[str, Any] = {name: np.asarray(array, "<f4") for name, array in arrays.items()}
    members["description"] = np.frombuffer(text.encode(), np.uint8)
    replace_files({Path(path): lambda file: _write_members(file, members)})


def load(path: PathLike) -> tuple[State, Progress | None]:
    with blaming(path):
        members = _read_members(Path(path))
        description = parse_json(_array(members, "description", "u1").tobytes())
        if not isinstance(description, dict) or description.get("format") != FORMAT:
            raise InputError("it is not an hcnn checkpoint")
        _settings.format_version("the checkpoint", description.get("version"), VERSION)
        _, _, model, training, fit, names = record.section("the description", description, KEYS)
        if not isinstance(names, list) or "weights" not in names:
            raise InputError("it lists no weights")
        arrays = {str(name): _array(members, name, "<f4") for name in names}
        state = record.parse(model, training, arrays)
        return state, None if fit is None else _parse_progress(fit, arrays.get("best_weights"), state)


def _parse_progress(fit: Any, best_weights: Floats | None, state: State) -> Progress:
    settings, history = record.section("the state of fit", fit, ("settings", "history"))
    if not (
        isinstance(settings, dict)
        and isinstance(history, dict)
        and all(isinstance(column, list) for column in history.values())
        and all(isinstance(value, int | float) for column in history.values() for value in column)
    ):
        raise InputError("its history is not a table of numbers")
    if best_weights is not None:
        best_weights = _data.weights("best_weights", best_weights, state.architecture)
    return Progress(settings, history, best_weights)


def _write_members(file: BinaryIO, members: dict[str, NDArray[Any]]) -> None:
    """Not `np.savez`, which chooses the `.npy` version itself and in NumPy 1 leaves a failed zip open."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def _read_members(path: Path) -> dict[str, bytes]:
    """Reading a member whole checks its CRC, so no damaged array header is ever believed."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                    raise zipfile.BadZipFile("it is compressed")
                if sum(max(member.file_size, member.compress_size) for member in members) > size:
                    raise zipfile.BadZipFile("its members claim more bytes than it has")
                check_memory(size)
                return {member.filename: archive.read(member) for member in members}
        except ZIP_ERRORS as error:
            raise InputError(f"it is damaged or not a checkpoint ({error})") from None


def _array(members: dict[str, bytes], name: str, dtype: str) -> NDArray[Any]:
    if f"{name}.npy" not in members:
        raise InputError(f"it is damaged or not a checkpoint: it lacks the array {name!r}")
    data = members[f"{name}.npy"]
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, _, stored_dtype = np.lib.format.read_array_header_1_0(stream)
    if stored_dtype != dtype or shape != ((len(data) - stream.tell()) / stored_dtype.itemsize,):
        raise InputError(f"its array {name!r} is not a whole, flat array of {np.dtype(dtype).name}")
    return np.frombuffer(data, dtype, offset=stream.tell())
