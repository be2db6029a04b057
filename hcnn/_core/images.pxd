"""What the embedder's and the augmenter's kernels share."""


cdef inline void fill(float* values, Py_ssize_t count, float value) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        values[index] = value


cdef inline Py_ssize_t spaced(Py_ssize_t scratch_values) noexcept nogil:
    """A thread's scratch size, with a gap that keeps the next thread off its cache lines."""
    return scratch_values + 32
