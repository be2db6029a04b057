"""What the ways to convolve have in common. The weights are the kernel, then the bias if there is one."""

from hcnn._core.arrays cimport add_to, whole_lines


cdef enum:
    MOST_PARTS = 64


cdef class Conv(Layer):
    def __init__(self, c_in, c_out, dim, has_bias, slope, isotropic, *, tile, work_per_vertex):
        n, taps = 1 << dim, 2 if isotropic else dim + 1
        self.dim, self.taps, self.has_bias, self.slope = dim, taps, has_bias, slope
        self.kernel_size = c_out * c_in * taps
        Layer.__init__(self, c_in, n, c_out, n, self.kernel_size + c_out * has_bias, work_per_vertex * n)
        self.tile = min(tile, n)
        self.tiles = n // self.tile
        self.parts = min(self.tiles, MOST_PARTS)
        self.part = n // self.parts
        self.part_size = whole_lines(self.kernel_size + c_out)

    cdef Matrix kernel(self, const float* weights, bint transposed) noexcept nogil:
        """A flip is its own inverse, so the input's gradient is a convolution with the channels swapped."""
        if transposed:
            return Matrix(data=weights, row_stride=self.taps, column_stride=self.c_in * self.taps)
        return Matrix(data=weights, row_stride=self.c_in * self.taps, column_stride=self.taps)

    cdef const float* bias(self, const Job* job) noexcept nogil:
        if self.has_bias:
            return job.weights + self.kernel_size
        return NULL

    cdef void sum_parts(self, const Job* job, float scale) noexcept nogil:
        """Adds up, in order, the partial gradients at the start of job.shared, and scales the kernel's."""
        cdef Py_ssize_t i
        for i in range(1, self.parts):
            add_to(job.shared, job.shared + i * self.part_size, self.weight_count)
        for i in range(self.kernel_size):
            job.gradients[i] = job.shared[i] * scale
        for i in range(self.kernel_size, self.weight_count):
            job.gradients[i] = job.shared[i]
