"""Aligned memory, and kernels on plain arrays."""

import numpy as np

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uintptr_t

from hcnn._core.cpu cimport kernels_for, scalar_kernels, vector_kernels
from hcnn._core.threads cimport make_team, run_tasks


cdef class Buffer:
    """`size` zeroed floats, of which number `aligned_at` starts a cache line."""

    def __init__(self, Py_ssize_t size, Py_ssize_t aligned_at=0):
        memory = np.zeros(size + LINE, np.float32)
        cdef float[::1] view = memory
        cdef Py_ssize_t skip = -<Py_ssize_t>(<uintptr_t>&view[0] // sizeof(float) + aligned_at) & (LINE - 1)
        self.data = &view[skip]
        self.array = memory[skip:skip + size]


def all_finite(values):
    """`values` is a C-contiguous float32 array of any shape."""
    cdef Py_buffer view
    PyObject_GetBuffer(values, &view, PyBUF_C_CONTIGUOUS)
    cdef const float* x = <const float*>view.buf
    cdef Py_ssize_t n = view.len // sizeof(float), tail = n % vector_kernels().lanes
    finite = vector_kernels().all_finite(x, n - tail) and scalar_kernels().all_finite(x + n - tail, tail)
    PyBuffer_Release(&view)
    return finite


cdef struct Transform:
    Rows out
    Rows x
    int dim


cdef void transform_row(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef Transform* job = <Transform*>context
    kernels_for(job.x.stride).hadamard(row(job.out, index), row(job.x, index), job.dim, 1)


def hadamard(const float[:, ::1] x, float[:, ::1] out):
    """The unnormalised transform of each row. The rows' length is a power of two."""
    cdef Py_ssize_t n = x.shape[1]
    cdef Transform job = Transform(
        out=Rows(&out[0, 0], n), x=Rows(<float*>&x[0, 0], n), dim=int(n).bit_length() - 1
    )
    cdef double work = 2.0 * x.shape[0] * n * job.dim
    with nogil:
        run_tasks(transform_row, &job, x.shape[0], make_team(0, work), work)
