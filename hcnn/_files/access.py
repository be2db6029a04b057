"""Reading with errors that name the file, and writing that never leaves half of one."""

import errno
import json
import os
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from hcnn._errors import FileAccessError, InputError, MissingFileError

PathLike = str | os.PathLike[str]
LONGEST_JSON_BYTES = 8 << 20


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Puts the file's name in errors about it."""
    try:
        yield
    except OSError as error:
        kind = {errno.ENOENT: MissingFileError}.get(error.errno or 0, FileAccessError)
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
                if target.exists() and not target.is_file():
                    raise OSError(errno.EISDIR if target.is_dir() else errno.EINVAL, "not a regular file")
                target.parent.mkdir(parents=True, exist_ok=True)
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


def parse_json(data: bytes) -> Any:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    if len(data) > LONGEST_JSON_BYTES:
        raise InputError(f"its JSON is longer than {LONGEST_JSON_BYTES >> 20} MiB")
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"it is not valid JSON ({error})") from None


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
