"""Kernels on plain arrays."""


def all_finite(values):
    import numpy
    return bool(numpy.isfinite(values).all())
