"""Aligned memory, and kernels on plain arrays."""

import numpy as np

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uintptr_t

from hcnn._core.cpu cimport kernels_for, scalar_kernels, vector_kernels
from hcnn._core.threads cimport make_team, run_tasks


cdef Py_buffer peek(array, Py_ssize_t itemsize) except *:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    PyBuffer_Release(&view)
    if view.itemsize != itemsize or view.ndim == 0:
        raise TypeError("the core was given an array that has not been converted")
    return view


cdef Rows rows_of(array) except *:
    if array is None:
        return Rows(NULL, 0)
    cdef Py_buffer view = peek(array, sizeof(float))
    return Rows(<float*>view.buf, len(array) if view.ndim == 1 else array.shape[view.ndim - 1])


cdef const Py_ssize_t* indices_of(array) except? NULL:
    if array is None:
        return NULL
    return <const Py_ssize_t*>peek(array, sizeof(Py_ssize_t)).buf


cdef class Buffer:
    """`size` zeroed floats, of which number `aligned_at` starts a cache line."""

    def __init__(self, Py_ssize_t size, Py_ssize_t aligned_at=0):
        memory = np.zeros(size + LINE, np.float32)
        cdef float* start = rows_of(memory).data
        cdef Py_ssize_t skip = -<Py_ssize_t>(<uintptr_t>start // sizeof(float) + aligned_at) & (LINE - 1)
        self.data = start + skip
        self.array = memory[skip:skip + size]


cpdef bint all_finite(values) except -1:
    """`values` is a C-contiguous float32 array of any shape."""
    cdef Py_buffer view = peek(values, sizeof(float))
    cdef const float* x = <const float*>view.buf
    cdef Py_ssize_t n = view.len // sizeof(float), tail = n % vector_kernels().lanes
    return vector_kernels().all_finite(x, n - tail) and scalar_kernels().all_finite(x + n - tail, tail)


cdef object NDARRAY = np.ndarray, FLOAT32 = np.dtype(np.float32)


def is_ready_row(x, Py_ssize_t longest):
    """Whether `x` is one flat sample that the core can take as it is."""
    return (
        type(x) is NDARRAY and x.dtype is FLOAT32 and x.ndim == 1 and 0 < len(x) <= longest
        and (flags := x.flags).c_contiguous and flags.aligned and all_finite(x)
    )


cdef struct Transform:
    Rows out
    Rows x
    int dim


cdef void transform_row(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef Transform* job = <Transform*>context
    kernels_for(job.x.stride).hadamard(row(job.out, index), row(job.x, index), job.dim, 1)


def hadamard(x, out):
    """The unnormalised transform of each row. The rows' length is a power of two."""
    cdef Transform job = Transform(out=rows_of(out), x=rows_of(x), dim=x.shape[1].bit_length() - 1)
    cdef Py_ssize_t rows = len(x)
    cdef double work = 2.0 * rows * job.x.stride * job.dim
    with nogil:
        run_tasks(transform_row, &job, rows, make_team(0, work), work)
