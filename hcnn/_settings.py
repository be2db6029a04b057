"""Checks for single values: sizes, rates, seeds, flags and choices."""

import enum
import math
import numbers
import operator
from typing import Any, TypeVar

import numpy as np

from hcnn._errors import InputError, InputTypeError

FLOAT32_MAX = float(np.finfo(np.float32).max)
MOST_THREADS = 1024  # OpenMP ends the process when it cannot start as many as it is asked for.
INT32_MAX = 2**31 - 1
NOT_REAL = (bool, np.bool_, str, bytes, complex, np.complexfloating)

Choice = TypeVar("Choice", bound=enum.Enum)


def integer(name: str, value: Any, low: int, high: int = INT32_MAX) -> int:
    """A Python or NumPy integer in `low..high`. Floats and bools are refused."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise InputTypeError(f"{name} must be an integer, not {value!r}")
    whole = operator.index(value)
    if not low <= whole <= high:
        limits = f"at least {low}" if high == INT32_MAX and whole < low else f"from {low} to {high}"
        raise InputError(f"{name} must be {limits}, not {whole}")
    return whole


def threads(value: Any) -> int:
    return integer("num_threads", value, 0, MOST_THREADS)


def seed(name: str, value: Any) -> int:
    return integer(name, value, 0, 2**64 - 1)


def real(name: str, value: Any, low: float = -math.inf, *, below: float = math.inf) -> float:
    """A number that is finite as a float32, with `low <= value < below`."""
    if type(value) is not float:
        value = _to_float(name, value)
    if not abs(value) <= FLOAT32_MAX:
        raise InputError(f"{name} must be finite and within the range of float32, not {value}")
    if not low <= value < below:
        limits = f"at least {low:g}" + (f" and below {below:g}" if below < math.inf else "")
        raise InputError(f"{name} must be {limits}, not {value}")
    number: float = value
    return number


def _to_float(name: str, value: Any) -> float:
    if hasattr(value, "__float__") and not isinstance(value, NOT_REAL) and getattr(value, "ndim", 0) == 0:
        try:
            return float(value)
        except OverflowError:
            return math.inf
        except (TypeError, ValueError):
            pass
    raise InputTypeError(f"{name} must be a real number, not {value!r}")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
        raise InputTypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, options: type[Choice]) -> Choice:
    """A member of an enum, or its name in any case, with or without underscores."""
    if isinstance(value, options):
        return value
    for member in options:
        if isinstance(value, str) and value.replace("_", "").lower() == member.name.replace("_", "").lower():
            return member
    names = ", ".join(repr(member.name.lower()) for member in options)
    error = InputError if isinstance(value, str) else InputTypeError
    raise error(f"{name} must be a member of {options.__name__} or one of {names}, not {value!r}")


def one_of(name: str, value: Any, options: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def format_version(what: str, value: Any, newest: int) -> int:
    version = integer(f"{what}'s version", value, 1, 2**32)
    if version > newest:
        raise InputError(f"{what} has version {version}, and this hcnn reads up to {newest}; upgrade hcnn")
    return version
