"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around imports: names the extra to install when one of them is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = (
            f"this needs {error.name}, which comes with the {extra!r} extra: pip install 'hcnn[{extra}]'"
        )
        raise ModuleNotFoundError(message, name=error.name) from error
