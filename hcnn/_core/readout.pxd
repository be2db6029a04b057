from hcnn._core.layer cimport Job, Layer


cdef class Readout(Layer):
    cdef Py_ssize_t parts

    cdef void add_gradients(self, const Job* job) noexcept nogil
