"""Convs that work on the vertices themselves: the block-pair and tiled strategies."""

from hcnn._core.arrays cimport clear, row, shifted, skewed, whole_lines
from hcnn._core.conv cimport Conv
from hcnn._core.kernels.table cimport Convolution, Matrix, Product, Rows
from hcnn._core.layer cimport Job, Needs, Phase


cdef enum:
    TILE = 2048
    PATCH = 256  # Vertices taken at a time, so that each is used many times from the L1 cache.


cdef class DirectConv(Conv):
    """Cuts up the work, which subclasses do in `convolve` and `add_products`."""

    cdef bint tiled

    def __init__(self, c_in, c_out, dim, has_bias, slope, isotropic, tiled, work):
        """A tiled conv works in ranges of vertices that threads can share. Otherwise a cube is one sweep."""
        self.tiled, tile = tiled, TILE if tiled else 1 << dim
        Conv.__init__(self, c_in, c_out, dim, has_bias, slope, isotropic, tile=tile, work_per_vertex=work)

    @property
    def strategy(self):
        return "tiled" if self.tiled else "block"

    cdef void convolve(self, Convolution conv, Py_ssize_t start, float* local) noexcept nogil:
        """Writes one tile of vertices."""

    cdef void add_products(self, float* sums, Rows dz, const float* x, Py_ssize_t start, float* local) noexcept nogil:
        """Adds one patch's share of each kernel weight's gradient to a vector of `sums`."""

    cdef Matrix backward_kernel(self, const Job* job) noexcept nogil:
        return self.kernel(job.weights, True)

    cdef Py_ssize_t patch(self) noexcept nogil:
        return min(self.n_in, PATCH)

    cdef Needs needs(self, Py_ssize_t samples) noexcept nogil:
        cdef Py_ssize_t sums = whole_lines(self.kernel_size * self.kernels.lanes)
        return Needs(
            tables=0,
            kept=0,
            shared=self.parts * self.part_size + samples * self.c_out * self.n_out,
            local=sums + self.c_out * skewed(self.patch()),
        )

    cdef void forward(self, const Job* job) noexcept nogil:
        self.run(<Phase>DirectConv.forward_tile, job, job.group.samples * self.tiles, self.work)

    cdef void forward_tile(self, const Job* job, Py_ssize_t index, float* local) noexcept nogil:
        cdef Py_ssize_t sample = index // self.tiles
        cdef Convolution conv = Convolution(
            y=row(job.y, sample), x=row(job.x, sample), kernel=self.kernel(job.weights, False),
            bias=self.bias(job), c_in=self.c_in, c_out=self.c_out, dim=self.dim, slope=self.slope,
        )
        self.convolve(conv, index % self.tiles * self.tile, local)

    cdef void backward(self, const Job* job) noexcept nogil:
        self.run(<Phase>DirectConv.gradient_part, job, self.parts, self.work)
        self.sum_parts(job, 1)
        if job.dx.data != NULL:
            self.run(<Phase>DirectConv.backward_tile, job, job.group.samples * self.tiles, self.work)

    cdef float* dz(self, const Job* job, Py_ssize_t sample) noexcept nogil:
        return job.shared + self.parts * self.part_size + sample * self.c_out * self.n_out

    cdef void gradient_part(self, const Job* job, Py_ssize_t part, float* sums) noexcept nogil:
        cdef Py_ssize_t patch = self.patch(), n = self.n_in, start, sample, step, o
        cdef float* gradients = job.shared + part * self.part_size
        cdef Rows dz = Rows(sums + whole_lines(self.kernel_size * self.kernels.lanes), skewed(patch))
        cdef float* unused = row(dz, self.c_out)
        clear(gradients, self.part_size)
        clear(sums, self.kernel_size * self.kernels.lanes)
        for sample in range(job.group.samples):
            for step in range(self.part // patch):
                start = part * self.part + step * patch
                if job.dx.data != NULL:  # Then all of dz is needed later.
                    dz = Rows(self.dz(job, sample) + start, n)
                for o in range(self.c_out):
                    gradients[self.kernel_size + o] += self.kernels.gate(
                        row(dz, o), row(job.dy, sample) + o * n + start, row(job.y, sample) + o * n + start,
                        patch, self.slope,
                    )
                self.add_products(sums, dz, row(job.x, sample), start, unused)
        self.kernels.fold(gradients, sums, self.kernel_size)

    cdef void backward_tile(self, const Job* job, Py_ssize_t index, float* local) noexcept nogil:
        cdef Py_ssize_t sample = index // self.tiles
        cdef Convolution conv = Convolution(
            y=row(job.dx, sample), x=self.dz(job, sample), kernel=self.backward_kernel(job),
            bias=NULL, c_in=self.c_out, c_out=self.c_in, dim=self.dim, slope=1,
        )
        self.convolve(conv, index % self.tiles * self.tile, local)


cdef class BlockPairConv(DirectConv):
    """Keeps a tile of outputs in registers through all the input channels and taps."""

    def __init__(self, c_in, c_out, dim, has_bias, slope, tiled):
        DirectConv.__init__(self, c_in, c_out, dim, has_bias, slope, False, tiled, c_out * (c_in * (dim + 1) + 4))

    cdef void convolve(self, Convolution conv, Py_ssize_t start, float* local) noexcept nogil:
        self.kernels.convolve(conv, start, self.tile)

    cdef void add_products(self, float* sums, Rows dz, const float* x, Py_ssize_t start, float* local) noexcept nogil:
        cdef Py_ssize_t pair = self.taps * self.kernels.lanes, i
        for i in range(self.c_in):
            self.kernels.add_tap_products(
                Rows(sums + i * pair, self.c_in * pair), dz, self.c_out, x + i * self.n_in, self.dim, start,
                self.patch(),
            )


cdef class NeighbourSumConv(DirectConv):
    """An isotropic conv. Summing each input channel's neighbours once leaves a product with two taps."""

    def __init__(self, c_in, c_out, dim, has_bias, slope, tiled):
        DirectConv.__init__(self, c_in, c_out, dim, has_bias, slope, True, tiled, c_in * (2 * c_out + dim))

    cdef Needs needs(self, Py_ssize_t samples) noexcept nogil:
        cdef Needs needs = DirectConv.needs(self, samples)
        needs.tables = self.kernel_size
        needs.local += 2 * max(self.c_in, self.c_out) * skewed(self.patch())
        return needs

    cdef void prepare(self, const float* weights, float* tables, bint backward) noexcept nogil:
        cdef Py_ssize_t i, o, k
        if backward:
            for i in range(self.c_in):
                for o in range(self.c_out):
                    for k in range(2):
                        tables[(i * self.c_out + o) * 2 + k] = weights[(o * self.c_in + i) * 2 + k]

    cdef Matrix backward_kernel(self, const Job* job) noexcept nogil:
        return Matrix(data=job.tables, row_stride=2 * self.c_out, column_stride=2)

    cdef void gather_patch(self, Rows taps, const float* x, Py_ssize_t channels, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(channels):
            self.kernels.gather_isotropic(shifted(taps, 2 * i, 0), x + i * self.n_in, self.dim, start, self.patch())

    cdef void add_products(self, float* sums, Rows dz, const float* x, Py_ssize_t start, float* local) noexcept nogil:
        cdef Rows taps = Rows(local, skewed(self.patch()))
        self.gather_patch(taps, x, self.c_in, start)
        self.kernels.add_dots(sums, taps, 2 * self.c_in, dz, self.c_out, self.patch())

    cdef void convolve(self, Convolution conv, Py_ssize_t start, float* local) noexcept nogil:
        cdef Py_ssize_t patch = self.patch(), _
        cdef Product product = Product(
            out=Rows(conv.y + start, self.n_out), a=Matrix(conv.kernel.data, conv.kernel.row_stride, 1),
            b=Rows(local, skewed(patch)), depth=2 * conv.c_in, accumulate=False, bias=conv.bias, slope=conv.slope,
        )
        for _ in range(self.tile // patch):
            self.gather_patch(product.b, conv.x, conv.c_in, start)
            self.kernels.combine(product, conv.c_out, patch)
            product.out.data += patch
            start += patch
