"""Convs that work on the vertices themselves: block-pair, tiled and isotropic."""

from hcnn._core.arrays cimport clear, row, shifted, skewed, whole_lines
from hcnn._core.conv cimport Conv
from hcnn._core.kernels.table cimport Convolution, Gather, Matrix, Product, Rows
from hcnn._core.layer cimport Job, Needs, Phase


cdef enum:
    TILE = 2048
    PATCH = 256  # Vertices whose taps are gathered at a time, to be used from the L1 cache.


cdef class DirectConv(Conv):
    """Everything but the convolution itself. The kernel's gradient is dz times the gathered taps."""

    cdef Gather gather

    cdef void convolve(self, Convolution conv, Py_ssize_t start, float* local) noexcept nogil:
        """Writes one tile of vertices."""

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
            local=sums + (self.c_in * self.taps + self.c_out) * skewed(self.patch()),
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
        cdef Rows taps = Rows(sums + whole_lines(self.kernel_size * self.kernels.lanes), skewed(patch))
        cdef Rows dz = shifted(taps, self.c_in * self.taps, 0)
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
                self.gather_patch(taps, row(job.x, sample), self.c_in, start)
                self.kernels.add_dots(sums, taps, self.c_in * self.taps, dz, self.c_out, patch)
        self.kernels.fold(gradients, sums, self.kernel_size)

    cdef void gather_patch(self, Rows taps, const float* x, Py_ssize_t channels, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(channels):
            self.gather(shifted(taps, i * self.taps, 0), x + i * self.n_in, self.dim, start, self.patch())

    cdef void backward_tile(self, const Job* job, Py_ssize_t index, float* local) noexcept nogil:
        cdef Py_ssize_t sample = index // self.tiles
        cdef Convolution conv = Convolution(
            y=row(job.dx, sample), x=self.dz(job, sample), kernel=self.backward_kernel(job),
            bias=NULL, c_in=self.c_out, c_out=self.c_in, dim=self.dim, slope=1,
        )
        self.convolve(conv, index % self.tiles * self.tile, local)


cdef class BlockPairConv(DirectConv):
    """Takes a sample's whole cube in one sweep."""

    def __init__(self, c_in, c_out, dim, has_bias, slope, tile=1 << 30):
        work = c_out * (c_in * (dim + 1) + 4)
        Conv.__init__(self, c_in, c_out, dim, has_bias, slope, taps=dim + 1, tile=tile, work_per_vertex=work)
        self.gather = self.kernels.gather_taps

    @property
    def strategy(self):
        return "block"

    cdef void convolve(self, Convolution conv, Py_ssize_t start, float* local) noexcept nogil:
        self.kernels.convolve(conv, start, self.tile)


cdef class TiledConv(BlockPairConv):
    """The same arithmetic in ranges of vertices, which threads can share."""

    def __init__(self, c_in, c_out, dim, has_bias, slope):
        BlockPairConv.__init__(self, c_in, c_out, dim, has_bias, slope, TILE)

    @property
    def strategy(self):
        return "tiled"


cdef class IsotropicConv(DirectConv):
    """Sums each input channel's neighbours once, which leaves a matrix product with two taps."""

    def __init__(self, c_in, c_out, dim, has_bias, slope):
        work = c_in * (2 * c_out + dim)
        Conv.__init__(self, c_in, c_out, dim, has_bias, slope, taps=2, tile=TILE, work_per_vertex=work)
        self.gather = self.kernels.gather_isotropic

    @property
    def strategy(self):
        return "isotropic"

    cdef Needs needs(self, Py_ssize_t samples) noexcept nogil:
        cdef Needs needs = DirectConv.needs(self, samples)
        needs.tables = self.kernel_size
        needs.local = max(needs.local, 2 * self.c_out * skewed(self.patch()))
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
