"""A cap on the memory that a block of a test may allocate."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def peak_below(limit):
    """Counts Python's and NumPy's allocations, which include all of the core's."""
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < limit
