# The interface of every layer. A layer holds its shape and nothing that changes: each call brings
# the weights, the memory and the mode in a Job.

from libc.stdint cimport uint64_t

from hcnn._core.kernels.table cimport Kernels, RowBackward, RowForward, Rows
from hcnn._core.threads cimport Team


# The floats of memory that a layer needs for a group of samples. Each block starts on a cache line.
cdef struct Needs:
    Py_ssize_t tables  # Derived from the weights by `prepare`.
    Py_ssize_t kept  # Written by `forward`, and still there for `backward`.
    Py_ssize_t shared  # Scratch for one call.
    Py_ssize_t local  # Scratch for each thread of one call.

# What a group of samples needs to know of its batch.
cdef struct Group:
    Py_ssize_t samples
    Py_ssize_t first_sample
    Py_ssize_t batch_size
    bint training
    uint64_t noise  # The same for equal seeds and steps.
    Team team  # For work inside the group.
    Rows local  # A row for each thread of that team.

# Rows hold a sample each, channel after channel.
cdef struct Job:
    Group group
    Rows x
    Rows y
    Rows dy
    Rows dx  # Its data is NULL when nothing needs the input's gradient.
    const float* weights
    float* gradients  # `backward` overwrites these with the sum over the group.
    const float* tables
    float* kept
    float* shared


cdef class Layer

# One task of a phase. A phase's tasks must give the same result in any order.
ctypedef void (*Phase)(Layer layer, const Job* job, Py_ssize_t index, float* local) noexcept nogil


cdef class Layer:
    cdef readonly Py_ssize_t c_in, n_in, c_out, n_out, weight_count
    cdef readonly double work  # Of one sample's forward pass.
    cdef const Kernels* kernels

    cdef Needs needs(self, Py_ssize_t samples) noexcept nogil
    cdef void prepare(self, const float* weights, float* tables, bint backward) noexcept nogil
    cdef void forward(self, const Job* job) noexcept nogil
    cdef void restore(self, const Job* job) noexcept nogil
    cdef void backward(self, const Job* job) noexcept nogil
    cdef void run(self, Phase phase, const Job* job, Py_ssize_t tasks, double sample_work) noexcept nogil


# One channel of one sample.
cdef struct Channel:
    Py_ssize_t sample
    Py_ssize_t number
    const float* x
    float* y
    const float* dy
    float* dx


cdef class ChannelLayer(Layer):
    cdef void forward_channel(self, const Job* job, const Channel* channel) noexcept nogil
    cdef void backward_channel(self, const Job* job, const Channel* channel) noexcept nogil


cdef class KernelPair(ChannelLayer):
    cdef RowForward function
    cdef RowBackward gradient
