from hcnn._core.arrays cimport Buffer
from hcnn._core.kernels.table cimport Rows
from hcnn._core.stack cimport Stack
from hcnn._core.threads cimport Team


# How a batch's threads are used. One of the first two teams has a single thread.
cdef struct Crew:
    Team across  # Shares out the groups.
    Team inside  # Shares out the work inside one group.
    Team whole


cdef Py_ssize_t group_size(layers, double readout_weights) except -1
cdef Crew make_crew(int requested, Py_ssize_t rows, Py_ssize_t group, double sample_work) noexcept nogil


cdef class Workspace:
    cdef Stack body, head
    cdef Py_ssize_t group, slots_per_thread
    cdef Py_ssize_t x_stride, feature_stride, output_stride, desk_size, slot_size, local_size
    cdef bint training
    cdef int desks, threads
    cdef Buffer memory

    cdef Py_ssize_t size(self, int desks, int threads) noexcept
    cdef int reserve(self, Crew crew, check_memory) except -1
    cdef float* desk(self, int thread) noexcept nogil
    cdef Rows local(self, int first_thread) noexcept nogil
    cdef Rows features(self, Py_ssize_t slot) noexcept nogil
    cdef Rows output_gradients(self, Py_ssize_t slot) noexcept nogil
    cdef double* losses(self) noexcept nogil
    cdef float* gradients(self, Py_ssize_t slot) noexcept nogil
