"""Errors that are two built-in kinds at once: the one users expect, and the one the peer raises."""


class InputError(ValueError, RuntimeError):
    """An argument or a file that cannot be used."""


class InputTypeError(TypeError, ValueError):
    """An argument of the wrong type."""


class DivergenceError(FloatingPointError, RuntimeError):
    """A training step that would have left values that are not finite."""
