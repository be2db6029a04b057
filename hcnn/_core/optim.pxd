from hcnn._core.arrays cimport Buffer


cdef class Parameters:
    cdef readonly Py_ssize_t count, version
    cdef public unsigned long long steps
    cdef Py_ssize_t aligned_at
    cdef bint spread  # Whether several threads made the last gradients.
    cdef Buffer current, current_first, current_second
    cdef Buffer spare, spare_first, spare_second
    cdef Buffer gradient_buffer
    cdef const Py_ssize_t[:, ::1] pieces
    cdef unsigned char[::1] finite
