"""The two losses, for one sample of a batch."""

from libc.math cimport exp, log


cdef double sample_loss(const Targets* targets, Py_ssize_t sample, const float* y, float* dy) noexcept nogil:
    """Returns the sample's share of the batch's mean loss, and writes the gradient of that share."""
    cdef double weight = 1.0 / targets.batch_size
    if targets.sample_weights != NULL:
        weight *= targets.sample_weights[sample]
    if targets.labels == NULL:
        return squared_error(y, dy, targets.outputs, targets.values + sample * targets.outputs, weight)
    if targets.class_weights != NULL:
        weight *= targets.class_weights[targets.labels[sample]]
    return cross_entropy(y, dy, targets.outputs, targets.labels[sample], weight)


cdef double squared_error(
    const float* y, float* dy, Py_ssize_t outputs, const float* target, double weight
) noexcept nogil:
    cdef double error, total = 0
    cdef Py_ssize_t o
    for o in range(outputs):
        error = <double>y[o] - target[o]
        total += error * error
        dy[o] = weight * error
    return 0.5 * weight * total


cdef double cross_entropy(
    const float* y, float* dy, Py_ssize_t outputs, Py_ssize_t label, double weight
) noexcept nogil:
    cdef double largest = y[0], others = 0, own, share
    cdef Py_ssize_t o
    for o in range(1, outputs):
        largest = max(largest, y[o])
    for o in range(outputs):
        dy[o] = exp(y[o] - largest)
        if o != label:
            others += dy[o]
    own = exp(y[label] - largest)
    share = weight / (own + others)
    for o in range(outputs):
        dy[o] *= share
    dy[label] = -others * share  # p - 1, without the cancellation when p is near 1
    return weight * (log(own + others) + (largest - y[label]))
