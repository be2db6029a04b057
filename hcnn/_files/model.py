"""A saved model: `NAME.hcnw`, and the sidecar `NAME.arch.json` that the peer needs beside it."""

import json
import os
import warnings
from functools import partial
from pathlib import Path

from hcnn import _arch_format
from hcnn._architecture import Architecture
from hcnn._errors import InputError
from hcnn._files import hcnw
from hcnn._files.access import LONGEST_JSON_BYTES, PathLike, blaming, parse_json, replace_files
from hcnn._state import State

WEIGHTS_SUFFIX, SIDECAR_SUFFIX = ".hcnw", ".arch.json"


def save(path: PathLike, state: State) -> None:
    weights, sidecar = _pair(path)
    text = json.dumps(_arch_format.to_dict(state.architecture), indent=2) + "\n"
    # The weights go first: with their trailer they are a whole model, whatever happens next.
    replace_files(
        {weights: partial(hcnw.write, state=state), sidecar: lambda file: file.write(text.encode())}
    )


def save_weights(path: PathLike, state: State) -> None:
    replace_files({Path(path): partial(hcnw.write, state=state)})


def load(path: PathLike) -> State:
    weights, sidecar = _pair(path)
    with blaming(weights):
        contents = hcnw.read(weights)
    if contents.trailer is None:
        architecture, whose = _read_sidecar(sidecar), str(sidecar)
    else:
        architecture, whose = contents.trailer.architecture, "its trailer"
        _check_sidecar(sidecar, weights, architecture)
    with blaming(weights):
        return contents.state(architecture.complete(), whose)


def load_weights(path: PathLike, architecture: Architecture) -> State:
    with blaming(path):
        contents = hcnw.read(Path(path))
        state = contents.state(architecture, "this network")
        if state.architecture != architecture:
            raise InputError(
                "its layers differ from this network's; HCNN.load gives the network that it holds"
            )
    if contents.trailer is None and any(map(_arch_format.is_true_tanh, architecture.layers)):
        warnings.warn(
            f"{path} was written by hypercube-cnn, whose tanh is hcnn's tanh_pade, but this network uses the "
            "true tanh. For the same outputs, build it with 'tanh_pade' or use HCNN.load.",
            stacklevel=3,
        )
    return state


def _pair(path: PathLike) -> tuple[Path, Path]:
    given = Path(path)
    if given.name.lower().endswith(WEIGHTS_SUFFIX):
        return given, given.with_name(given.name[: -len(WEIGHTS_SUFFIX)] + SIDECAR_SUFFIX)
    if given.name.lower().endswith(SIDECAR_SUFFIX):
        return given.with_name(given.name[: -len(SIDECAR_SUFFIX)] + WEIGHTS_SUFFIX), given
    return Path(f"{given}{WEIGHTS_SUFFIX}"), Path(f"{given}{SIDECAR_SUFFIX}")


def _read_sidecar(path: Path) -> Architecture:
    with blaming(path), path.open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size) > LONGEST_JSON_BYTES:
            raise InputError(f"it is longer than {LONGEST_JSON_BYTES >> 20} MiB")
        return _arch_format.from_dict(parse_json(file.read(size))).complete()


def _check_sidecar(sidecar: Path, weights: Path, architecture: Architecture) -> None:
    try:
        if sidecar.exists() and _read_sidecar(sidecar) != architecture:
            raise InputError(f"{sidecar}: it describes another model than {weights} holds")
    except InputError as error:
        raise InputError(
            f"{error}. {weights} is whole and enough by itself: remove the sidecar to load it"
        ) from None
