from hcnn._core.kernels.table cimport Rows


cdef enum:
    LINE = 16  # Floats in a cache line.


cdef class Buffer:
    cdef float* data
    cdef readonly object array


# Where a C-contiguous array's data lies, for as long as the caller holds the array. None gives NULL.
# These cost a tenth of what a typed memoryview does, which shows in calls on one small sample.
cdef Rows rows_of(array) except *  # Of float32. The stride is the last axis's length.
cdef const Py_ssize_t* indices_of(array) except? NULL


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t whole_lines(Py_ssize_t floats) noexcept nogil:
    return ceil_div(floats, LINE) * LINE


cdef inline Py_ssize_t skewed(Py_ssize_t floats) noexcept nogil:
    """A stride for rows of this length. Rows a power of two apart would compete for the same cache sets."""
    return whole_lines(floats) + (17 * LINE if floats >= 512 else LINE if floats >= 64 else 0)


cdef inline float* row(Rows rows, Py_ssize_t number) noexcept nogil:
    return rows.data + number * rows.stride


cdef inline Rows shifted(Rows rows, Py_ssize_t first_row, Py_ssize_t first_column) noexcept nogil:
    return Rows(data=row(rows, first_row) + first_column, stride=rows.stride)


cdef inline void add_to(float* out, const float* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] += values[i]


cdef inline void clear(float* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = 0
