from hcnn._core.kernels.table cimport Rows
from hcnn._core.layer cimport Group, Job


# One layer, and where its things start in the stack's weights, tables and memory.
cdef struct Stage:
    void* layer
    Py_ssize_t weights
    Py_ssize_t tables
    Py_ssize_t kept
    Py_ssize_t y
    Py_ssize_t dy
    Py_ssize_t stride

# One group's way through a stack: the caller owns both ends, and the stack lays out the rest in `memory`.
cdef struct Passage:
    Group group
    Rows x
    Rows y
    Rows dy
    Rows dx
    const float* weights
    float* gradients
    const float* tables
    float* memory
    double* seconds  # NULL, or a forward and a backward total for each layer.


cdef class Stack:
    cdef readonly tuple layers
    cdef readonly Py_ssize_t weight_count, table_size, memory_size, local_size
    cdef readonly double work
    cdef Stage* stages
    cdef Py_ssize_t depth

    cdef Job job(self, const Passage* passage, Py_ssize_t index) noexcept nogil
    cdef void prepare(self, const float* weights, float* tables, bint backward) noexcept nogil
    cdef void forward(self, const Passage* passage) noexcept nogil
    cdef void backward(self, const Passage* passage) noexcept nogil
