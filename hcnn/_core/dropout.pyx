"""Dropout. A mask is a hash of where it is used, so it is never stored and no thread order shows in it."""

from libc.stdint cimport uint32_t, uint64_t

from hcnn._core.hashing cimport hash_pair
from hcnn._core.layer cimport Channel, ChannelLayer, Job


cdef class Dropout(ChannelLayer):
    cdef uint32_t limit
    cdef float gain
    cdef bint whole_channels

    def __init__(self, channels, dim, probability, whole_channels):
        ChannelLayer.__init__(self, channels, 1 << dim, 1 << dim, work_per_value=10)
        self.limit, self.gain = int(probability * 2.0**32), 1 / (1 - probability)
        self.whole_channels = whole_channels

    cdef void mask(self, const Job* job, const Channel* channel, float* out, const float* values) noexcept nogil:
        cdef uint64_t place = (job.group.first_sample + channel.sample) * self.c_in + channel.number
        cdef uint32_t key = hash_pair(job.group.noise, place) >> 32
        if not job.group.training:
            self.kernels.dropout(out, values, self.n_in, 0, 0, 1)
        elif self.whole_channels:
            self.kernels.dropout(out, values, self.n_in, 0, 0, self.gain if key >= self.limit else 0)
        else:
            self.kernels.dropout(out, values, self.n_in, key, self.limit, self.gain)

    cdef void forward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        self.mask(job, channel, channel.y, channel.x)

    cdef void backward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        self.mask(job, channel, channel.dx, channel.dy)
