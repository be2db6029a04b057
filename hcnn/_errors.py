"""Errors that are two built-in kinds at once: the one users expect, and the one the peer raises."""


class InputError(ValueError, RuntimeError):
    """An argument or a file that cannot be used."""


class InputTypeError(TypeError, ValueError):
    """An argument of the wrong type."""


class DivergenceError(FloatingPointError, RuntimeError):
    """A training step that would have left values that are not finite."""


class MissingKeyError(InputError, KeyError):
    """A dict without a key that it needs."""

    __str__ = Exception.__str__  # KeyError's would put the message in quotes.


class FileAccessError(OSError, RuntimeError):
    """A file that the system would not read or write."""


class MissingFileError(FileAccessError, FileNotFoundError):
    """A file or folder that is not there."""


class ForbiddenFileError(FileAccessError, PermissionError):
    """A file or folder that this user may not read or write."""


class FolderAsFileError(FileAccessError, IsADirectoryError):
    """A folder where a file should be."""


class FileAsFolderError(FileAccessError, NotADirectoryError):
    """A file where a folder should be."""


# Each is also the built-in subclass that `open` raises for that cause.
FILE_ERRORS: dict[type[OSError], type[FileAccessError]] = {
    FileNotFoundError: MissingFileError,
    PermissionError: ForbiddenFileError,
    IsADirectoryError: FolderAsFileError,
    NotADirectoryError: FileAsFolderError,
}


class NotInitialisedError(RuntimeError):
    """A call that needs weights, on a network that has none."""
