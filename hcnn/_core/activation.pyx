"""The smooth activations. Relu and leaky relu need no layer: convs and norms apply them as they store."""

from hcnn._core.layer cimport KernelPair


cdef class Tanh(KernelPair):
    def __init__(self, channels, dim, pade):
        KernelPair.__init__(self, channels, 1 << dim, 1 << dim, work_per_value=16)
        if pade:
            self.function, self.gradient = self.kernels.tanh_pade, self.kernels.tanh_pade_backward
        else:
            self.function, self.gradient = self.kernels.tanh, self.kernels.tanh_backward
