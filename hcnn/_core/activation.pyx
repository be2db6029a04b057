"""The smooth activations. Relu and leaky relu need no layer: convs and norms apply them as they store."""

from hcnn._core.kernels.table cimport RowBackward, RowForward
from hcnn._core.layer cimport Channel, ChannelLayer, Job


cdef class Tanh(ChannelLayer):
    cdef RowForward function
    cdef RowBackward gradient

    def __init__(self, channels, dim, pade):
        ChannelLayer.__init__(self, channels, 1 << dim, 1 << dim, work_per_value=16)
        if pade:
            self.function, self.gradient = self.kernels.tanh_pade, self.kernels.tanh_pade_backward
        else:
            self.function, self.gradient = self.kernels.tanh, self.kernels.tanh_backward

    cdef void forward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        self.function(channel.y, channel.x, self.n_in)

    cdef void backward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        self.gradient(channel.dx, channel.dy, channel.x, channel.y, self.n_in)
