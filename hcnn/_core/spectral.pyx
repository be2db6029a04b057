"""The conv that transforms each channel, mixes the channels at each frequency, and transforms back."""

from hcnn._core.arrays cimport clear, row, shifted, skewed, whole_lines
from hcnn._core.conv cimport Conv
from hcnn._core.kernels.table cimport Rows, Spectra, SpectralKernels
from hcnn._core.layer cimport Job, Needs, Phase


cdef enum:
    TILE = 2048


cdef class SpectralConv(Conv):
    """`kept` holds spectra on the input's side, and `shared` those on the output's."""

    cdef const SpectralKernels* mixing
    cdef Py_ssize_t mixer_size
    cdef double transform_work, mix_work

    def __init__(self, c_in, c_out, dim, has_bias, slope, isotropic):
        transform, mix = 2 * dim, 1.5 * c_in * c_out
        work = transform * (c_in + c_out) + mix
        Conv.__init__(self, c_in, c_out, dim, has_bias, slope, isotropic, tile=TILE, work_per_vertex=work)
        self.mixing = &self.kernels.isotropic if isotropic else &self.kernels.spectral
        self.transform_work, self.mix_work = transform * self.n_in, mix * self.n_in
        self.mixer_size = whole_lines(self.mixing.mixer_size(c_in * c_out, dim))

    @property
    def strategy(self):
        return "spectral"

    cdef Needs needs(self, Py_ssize_t samples) noexcept nogil:
        return Needs(
            tables=2 * self.mixer_size,
            kept=samples * self.c_in * skewed(self.n_in),
            shared=self.parts * self.part_size + samples * self.c_out * skewed(self.n_in),
            local=whole_lines(self.c_in * self.c_out),
        )

    cdef void prepare(self, const float* weights, float* tables, bint backward) noexcept nogil:
        if backward:
            self.mixing.build_mixer(
                tables + self.mixer_size, self.kernel(weights, True), self.c_in, self.c_out, self.dim
            )
        else:
            self.mixing.build_mixer(tables, self.kernel(weights, False), self.c_out, self.c_in, self.dim)

    cdef inline Spectra inputs(self, const Job* job) noexcept nogil:
        return Spectra(Rows(job.kept, skewed(self.n_in)), self.c_in, job.group.samples)

    cdef inline Spectra outputs(self, const Job* job) noexcept nogil:
        cdef float* after_parts = job.shared + self.parts * self.part_size
        return Spectra(Rows(after_parts, skewed(self.n_in)), self.c_out, job.group.samples)

    cdef void forward(self, const Job* job) noexcept nogil:
        self.restore(job)
        self.run(<Phase>SpectralConv.mix_forward, job, self.tiles, self.mix_work)
        self.run(<Phase>SpectralConv.write_y, job, self.c_out, self.c_out * self.transform_work)

    cdef void restore(self, const Job* job) noexcept nogil:
        self.run(<Phase>SpectralConv.read_x, job, self.c_in, self.c_in * self.transform_work)

    cdef void read_x(self, const Job* job, Py_ssize_t i, float* local) noexcept nogil:
        cdef Rows spectra = channel(self.inputs(job), i)
        cdef Py_ssize_t sample
        for sample in range(job.group.samples):
            self.kernels.hadamard(row(spectra, sample), row(job.x, sample) + i * self.n_in, self.dim, 1)

    cdef void mix_forward(self, const Job* job, Py_ssize_t tile, float* local) noexcept nogil:
        self.mixing.mix(
            self.outputs(job), self.inputs(job), job.tables, self.dim, tile * self.tile, self.tile, local
        )

    cdef void write_y(self, const Job* job, Py_ssize_t o, float* local) noexcept nogil:
        cdef Rows spectra = channel(self.outputs(job), o)
        cdef Py_ssize_t sample
        if self.has_bias:  # A constant is frequency 0.
            for sample in range(job.group.samples):
                row(spectra, sample)[0] += self.bias(job)[o]
        for sample in range(job.group.samples):
            self.kernels.hadamard(row(job.y, sample) + o * self.n_in, row(spectra, sample), self.dim, self.slope)

    cdef void backward(self, const Job* job) noexcept nogil:
        cdef Py_ssize_t o, sample
        self.run(<Phase>SpectralConv.read_dy, job, self.c_out, self.c_out * self.transform_work)
        self.run(<Phase>SpectralConv.gradient_part, job, self.parts, self.mix_work)
        for o in range(self.c_out):
            for sample in range(job.group.samples):
                job.shared[self.kernel_size + o] += row(channel(self.outputs(job), o), sample)[0]
        self.sum_parts(job, 1.0 / self.n_in)
        if job.dx.data != NULL:
            self.run(<Phase>SpectralConv.mix_backward, job, self.tiles, self.mix_work)
            self.run(<Phase>SpectralConv.write_dx, job, self.c_in, self.c_in * self.transform_work)

    cdef void read_dy(self, const Job* job, Py_ssize_t o, float* local) noexcept nogil:
        cdef Rows spectra = channel(self.outputs(job), o)
        cdef Py_ssize_t start = o * self.n_in, sample
        for sample in range(job.group.samples):
            self.kernels.hadamard_gradient(
                row(spectra, sample), row(job.dy, sample) + start, row(job.y, sample) + start, self.dim, self.slope
            )

    cdef void gradient_part(self, const Job* job, Py_ssize_t part, float* local) noexcept nogil:
        cdef float* gradients = job.shared + part * self.part_size
        clear(gradients, self.part_size)
        self.mixing.correlate(
            gradients, self.outputs(job), self.inputs(job), self.dim, part * self.part, self.part
        )

    cdef void mix_backward(self, const Job* job, Py_ssize_t tile, float* local) noexcept nogil:
        self.mixing.mix(
            self.inputs(job), self.outputs(job), job.tables + self.mixer_size, self.dim,
            tile * self.tile, self.tile, local,
        )

    cdef void write_dx(self, const Job* job, Py_ssize_t i, float* local) noexcept nogil:
        cdef Rows spectra = channel(self.inputs(job), i)
        cdef Py_ssize_t sample
        for sample in range(job.group.samples):
            self.kernels.hadamard(row(job.dx, sample) + i * self.n_in, row(spectra, sample), self.dim, 1)


cdef inline Rows channel(Spectra spectra, Py_ssize_t number) noexcept nogil:
    """A row for each sample."""
    return shifted(spectra.rows, number * spectra.samples, 0)
