"""Reading with errors that name the file, and writing that never leaves half of one."""

import errno
import json
import os
import secrets
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from hcnn._errors import FILE_ERRORS, FileAccessError, InputError

PathLike = str | os.PathLike[str]
LONGEST_JSON_BYTES = 8 << 20  # Of an architecture. A checkpoint's history may be any length.


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Puts the file's name in errors about it."""
    try:
        yield
    except OSError as error:
        kind = next(
            (ours for usual, ours in FILE_ERRORS.items() if isinstance(error, usual)), FileAccessError
        )
        raise kind(error.errno, error.strerror or str(error), os.fspath(path)) from error
    except ValueError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from error


def replace_files(writers: Mapping[Path, Callable[[BinaryIO], object]]) -> None:
    """Writes every file aside and syncs it, and only then renames them into place, in order."""
    moves = []
    try:
        for path, write in writers.items():
            with blaming(path):
                target = Path(os.path.realpath(path))  # A symbolic link stays one.
                _prepare(target)
                draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
                moves.append((path, draft, target))
                with draft.open("xb") as file:
                    with suppress(OSError):
                        draft.chmod(stat.S_IMODE(target.stat().st_mode))
                    write(file)
                    file.flush()
                    os.fsync(file.fileno())
        for path, draft, target in moves:
            with blaming(path):
                draft.replace(target)
            _sync_folder(target.parent)
    finally:
        for _, draft, _ in moves:
            with suppress(OSError):
                draft.unlink()


def check_writable(path: PathLike) -> None:
    """Raises now what `replace_files` would raise later, and leaves the file as it is."""
    with blaming(path):
        target = Path(os.path.realpath(path))
        _prepare(target)
        tempfile.TemporaryFile(dir=target.parent).close()


def parse_json(data: bytes) -> Any:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"it is not valid JSON ({error})") from None


def _prepare(target: Path) -> None:
    """Makes the folder, and refuses what a rename would replace though `open` could not write to it."""
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
    elif target.exists() and not target.is_file():
        raise OSError(errno.EISDIR if target.is_dir() else errno.EINVAL, "Not a regular file")
    elif target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "The file is write-protected")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for key, value in pairs:
        if key in keys:
            raise InputError(f"the key {key!r} appears twice")
        keys[key] = value
    return keys


def _sync_folder(folder: Path) -> None:
    """Makes a rename durable. Windows and some file systems cannot, and have done what they can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
