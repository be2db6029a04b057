"""Reads IDX, the format of MNIST: two zero bytes, a type code, a count of axes, their sizes, the values."""

import gzip
import io
import math
import os
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcnn._errors import InputError

DTYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 1 << 18


def load_idx(path: str | os.PathLike[str]) -> NDArray[Any]:
    """The array in an IDX file, plain or gzipped, with the file's dtype in native byte order.

    A file that is not IDX, or is damaged, is a `ValueError`. Only gzip has a checksum, so a changed value
    in a plain file goes unnoticed.
    """
    with open(os.fspath(path), "rb") as file:
        is_gzipped = file.peek(2).startswith(GZIP_MAGIC)
        try:
            with gzip.GzipFile(fileobj=file) if is_gzipped else file as stream:
                return _read_array(stream)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"cannot read {os.fspath(path)}: its gzip data is damaged ({error})") from None
        except ValueError as error:
            raise InputError(f"cannot read {os.fspath(path)}: {error}") from None


def _read_array(stream: io.BufferedIOBase) -> NDArray[Any]:
    dtype, shape = _read_header(stream)
    size, start = math.prod(shape) * dtype.itemsize, stream.tell()
    # Measure before allocating, so that neither a false header nor a gzip bomb costs memory.
    found = _count_bytes(stream, stop_after=size)
    if found != size:
        raise ValueError(
            f"its header describes {dtype.name} values of shape {shape}, which take {size} bytes, "
            f"but it holds {'more' if found > size else f'only {found}'}"
        )

    stream.seek(start)
    data = np.empty(size, np.uint8)
    for offset in range(0, size, CHUNK_BYTES):
        chunk = data[offset : offset + CHUNK_BYTES]
        if stream.readinto(chunk.data) != len(chunk):
            raise ValueError("it changed while it was being read")
    values = data.view(dtype).reshape(shape)
    return values if dtype.isnative else values.byteswap(inplace=True).view(dtype.newbyteorder("="))


def _read_header(stream: io.BufferedIOBase) -> tuple[np.dtype[Any], tuple[int, ...]]:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in DTYPES or magic[3] == 0:
        raise ValueError(f"it is not an IDX file (it starts with {magic!r})" if magic else "it is empty")
    axes = magic[3]
    sizes = stream.read(4 * axes)
    if len(sizes) < 4 * axes:
        raise ValueError("it ends inside its header")
    return np.dtype(DTYPES[magic[2]]), struct.unpack(f">{axes}I", sizes)


def _count_bytes(stream: io.BufferedIOBase, stop_after: int) -> int:
    count = 0
    while count <= stop_after and (chunk := stream.read(CHUNK_BYTES)):
        count += len(chunk)
    return count
