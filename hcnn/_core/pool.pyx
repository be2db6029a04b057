"""Layers that leave fewer vertices: the antipodal pools, and the mean that the mean readout sees."""

from hcnn._core.cpu cimport kernels_for
from hcnn._core.layer cimport Channel, ChannelLayer, Job, KernelPair


cdef class Pool(KernelPair):
    def __init__(self, channels, dim, average):
        KernelPair.__init__(self, channels, 1 << dim, 1 << (dim - 1), work_per_value=4)
        self.kernels = kernels_for(self.n_out)
        if average:
            self.function, self.gradient = self.kernels.average_pool, self.kernels.average_pool_backward
        else:
            self.function, self.gradient = self.kernels.max_pool, self.kernels.max_pool_backward


cdef class Mean(ChannelLayer):
    def __init__(self, channels, dim):
        ChannelLayer.__init__(self, channels, 1 << dim, 1, work_per_value=3)

    cdef void forward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        channel.y[0] = self.kernels.total(channel.x, self.n_in) / self.n_in

    cdef void backward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        cdef float share = channel.dy[0] / self.n_in
        cdef Py_ssize_t v
        for v in range(self.n_in):
            channel.dx[v] = share
