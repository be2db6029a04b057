# What a batch's outputs are compared with. Of `labels` and `values`, one is NULL.
cdef struct Targets:
    const Py_ssize_t* labels
    const float* values
    const float* class_weights  # NULL for all ones
    const float* sample_weights  # NULL for all ones
    Py_ssize_t outputs
    Py_ssize_t batch_size

cdef double sample_loss(const Targets* targets, Py_ssize_t sample, const float* y, float* dy) noexcept nogil
