"""The `.hcnw` file: the peer's header and blob, then a trailer that the peer ignores."""

import hashlib
import json
import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from hcnn import _data, _settings
from hcnn._architecture import Architecture
from hcnn._arrays import Floats
from hcnn._errors import InputError
from hcnn._files import record
from hcnn._files.access import LONGEST_JSON_BYTES, parse_json
from hcnn._kinds import Conv, Pool
from hcnn._machine import check_memory
from hcnn._state import State

MAGIC, VERSION = b"HCNW", 1
TRAILER_MAGIC, TRAILER_VERSION = b"HCNT", 1
HEADER = struct.Struct("<4sI7iQ")
TRAILER_HEADER = struct.Struct("<4sI")
DIGEST_BYTES = 32


class Header(NamedTuple):
    dim: int
    final_dim: int
    num_outputs: int
    input_channels: int
    task: int
    num_conv: int
    num_pool: int
    weight_count: int

    @classmethod
    def of(cls, architecture: Architecture) -> "Header":
        return cls(
            architecture.dim,
            architecture.shapes[-1].dim,
            architecture.num_outputs,
            architecture.input_channels,
            int(architecture.task),
            architecture.count(Conv),
            architecture.count(Pool),
            architecture.weight_count,
        )


class Contents(NamedTuple):
    header: Header
    blob: Floats
    trailer: State | None  # None in the peer's files.

    def state(self, architecture: Architecture, whose: str) -> State:
        """The model, if the header and the blob fit an architecture that comes from `whose`."""
        for name, ours, theirs in zip(Header._fields, self.header, Header.of(architecture), strict=True):
            if ours != theirs:
                raise InputError(f"it has {name} {ours}, but {whose} has {theirs}")
        state = self.trailer or State(architecture)
        state.weights = _data.weights("the blob", self.blob, architecture)
        return state


def write(file: BinaryIO, state: State) -> None:
    digest = hashlib.sha256()
    for part in (
        HEADER.pack(MAGIC, VERSION, *Header.of(state.architecture)),
        np.asarray(state.weights, "<f4").data,
        TRAILER_HEADER.pack(TRAILER_MAGIC, TRAILER_VERSION),
        json.dumps(record.describe_model(state)).encode(),
    ):
        digest.update(part)
        file.write(part)
    file.write(digest.digest())


def read(path: Path) -> Contents:
    with path.open("rb") as file:
        start = file.read(HEADER.size)
        if not start.startswith(MAGIC):
            raise InputError("it is not a .hcnw file, which starts with the bytes HCNW")
        if len(start) < HEADER.size:
            raise InputError("it is cut short inside its header")
        _, version, *fields = HEADER.unpack(start)
        _settings.format_version("the file", version, VERSION)
        header = Header(*fields)
        spare = os.fstat(file.fileno()).st_size - HEADER.size - 4 * header.weight_count
        if spare < 0:
            raise InputError(
                f"it is damaged or cut short: {-spare} bytes of its {header.weight_count} weights are missing"
            )
        check_memory(4 * header.weight_count)
        blob, trailer = file.read(4 * header.weight_count), file.read(min(spare, LONGEST_JSON_BYTES))
    return Contents(
        header, np.frombuffer(blob, "<f4"), _parse_trailer(start, blob, trailer) if trailer else None
    )


def _parse_trailer(start: bytes, blob: bytes, trailer: bytes) -> State:
    body = trailer[:-DIGEST_BYTES]
    if not body.startswith(TRAILER_MAGIC) or len(body) < TRAILER_HEADER.size:
        raise InputError("it is damaged: what follows the weights is not a whole trailer")
    digest = hashlib.sha256(start)
    digest.update(blob)
    digest.update(body)
    if digest.digest() != trailer[-DIGEST_BYTES:]:
        raise InputError("it is damaged: its checksum does not match its contents")
    _settings.format_version("its trailer", TRAILER_HEADER.unpack_from(body)[1], TRAILER_VERSION)
    return record.parse_model(parse_json(body[TRAILER_HEADER.size :]))
