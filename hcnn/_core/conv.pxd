from hcnn._core.kernels.table cimport Matrix
from hcnn._core.layer cimport Job, Layer


cdef class Conv(Layer):
    cdef int dim, taps
    cdef bint has_bias
    cdef float slope
    cdef Py_ssize_t kernel_size
    cdef Py_ssize_t tile, tiles  # A task's vertices.
    cdef Py_ssize_t part, parts, part_size  # The vertices that share one partial sum of the gradients.

    cdef Matrix kernel(self, const float* weights, bint transposed) noexcept nogil
    cdef const float* bias(self, const Job* job) noexcept nogil
    cdef void sum_parts(self, const Job* job, float scale) noexcept nogil
