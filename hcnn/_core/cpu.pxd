from hcnn._core.kernels.table cimport Kernels


cdef const Kernels* vector_kernels() noexcept nogil
cdef const Kernels* scalar_kernels() noexcept nogil
cdef const Kernels* kernels_for(Py_ssize_t n) noexcept nogil
