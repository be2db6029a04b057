"""Normalisation of each channel of each sample over its vertices."""

from libc.math cimport sqrt

from hcnn._core.kernels.table cimport Normalisation
from hcnn._core.layer cimport Channel, ChannelLayer, Job, Needs


cdef double EPS = 1e-5

cdef enum:  # The weights, each with one value a channel. Instance normalisation has the first two.
    GAMMA
    BETA
    RUNNING_MEAN
    RUNNING_VARIANCE


cdef class Norm(ChannelLayer):
    """With running statistics, their places among the gradients get the batch's mean statistics."""

    cdef bint running
    cdef float slope

    def __init__(self, channels, dim, running, slope):
        weight_count = (4 if running else 2) * channels
        ChannelLayer.__init__(self, channels, 1 << dim, 1 << dim, work_per_value=10, weight_count=weight_count)
        self.running, self.slope = running, slope

    cdef Needs needs(self, Py_ssize_t samples) noexcept nogil:
        return Needs(tables=0, kept=2 * samples * self.c_in, shared=0, local=0)

    cdef float* statistics(self, const Job* job, const Channel* channel) noexcept nogil:
        """The mean and the variance that the forward pass used."""
        return job.kept + 2 * (channel.number * job.group.samples + channel.sample)

    cdef Normalisation normalisation(self, const Job* job, const Channel* channel) noexcept nogil:
        cdef const float* statistics = self.statistics(job, channel)
        cdef const float* weights = job.weights + channel.number
        return Normalisation(
            mean=statistics[0],
            # An overflowed variance must show as NaN, and not as a channel that is quietly all beta.
            inverse_deviation=1 / sqrt(statistics[1] + EPS) + (statistics[1] - statistics[1]),
            gamma=weights[GAMMA * self.c_in],
            beta=weights[BETA * self.c_in],
            slope=self.slope,
        )

    cdef void forward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        cdef float* statistics = self.statistics(job, channel)
        if self.running and not job.group.training:
            statistics[0] = job.weights[RUNNING_MEAN * self.c_in + channel.number]
            statistics[1] = job.weights[RUNNING_VARIANCE * self.c_in + channel.number]
        else:
            statistics[0] = self.kernels.total(channel.x, self.n_in) / self.n_in
            statistics[1] = self.kernels.total_squares(channel.x, self.n_in, statistics[0]) / self.n_in
        self.kernels.normalise(channel.y, channel.x, self.n_in, self.normalisation(job, channel))

    cdef void backward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        cdef const float* statistics = self.statistics(job, channel)
        cdef float* gradients = job.gradients + channel.number
        self.kernels.normalise_backward(
            channel.dx, channel.dy, channel.x, self.n_in, self.normalisation(job, channel),
            gradients + GAMMA * self.c_in, gradients + BETA * self.c_in,
        )
        if self.running:
            gradients[RUNNING_MEAN * self.c_in] += statistics[0] / job.group.batch_size
            gradients[RUNNING_VARIANCE * self.c_in] += (
                statistics[1] * (self.n_in / (self.n_in - 1.0)) / job.group.batch_size
            )
