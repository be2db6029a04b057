"""The conv that transforms each channel, mixes the channels at each frequency, and transforms back."""

from hcnn._core.arrays cimport clear, row, skewed, whole_lines
from hcnn._core.conv cimport Conv
from hcnn._core.kernels.table cimport Rows, Spectra
from hcnn._core.layer cimport Job, Needs, Phase


cdef enum:
    TILE = 2048


cdef class SpectralConv(Conv):
    """`kept` holds spectra on the input's side, and `shared` those on the output's."""

    cdef Py_ssize_t mixer_size
    cdef double transform_work, mix_work

    def __init__(self, c_in, c_out, dim, has_bias, slope):
        transform, mix = 2 * dim, 1.5 * c_in * c_out
        work = transform * (c_in + c_out) + mix
        Conv.__init__(self, c_in, c_out, dim, has_bias, slope, taps=dim + 1, tile=TILE, work_per_vertex=work)
        self.transform_work, self.mix_work = transform * self.n_in, mix * self.n_in
        self.mixer_size = whole_lines(self.kernels.mixer_size(c_in * c_out, dim))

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
            self.kernels.build_mixer(
                tables + self.mixer_size, self.kernel(weights, True), self.c_in, self.c_out, self.dim
            )
        else:
            self.kernels.build_mixer(tables, self.kernel(weights, False), self.c_out, self.c_in, self.dim)

    cdef Spectra inputs(self, const Job* job) noexcept nogil:
        return Spectra(Rows(job.kept, skewed(self.n_in)), self.c_in, job.group.samples)

    cdef Spectra outputs(self, const Job* job) noexcept nogil:
        cdef float* after_parts = job.shared + self.parts * self.part_size
        return Spectra(Rows(after_parts, skewed(self.n_in)), self.c_out, job.group.samples)

    cdef float* channel(self, const Job* job, Rows samples, Py_ssize_t index) noexcept nogil:
        """The values that go with row `index` of the spectra."""
        return row(samples, index % job.group.samples) + index // job.group.samples * self.n_in

    cdef void transform_all(self, Phase phase, const Job* job, Py_ssize_t channels) noexcept nogil:
        self.run(phase, job, channels * job.group.samples, channels * self.transform_work)

    cdef void forward(self, const Job* job) noexcept nogil:
        self.restore(job)
        self.run(<Phase>SpectralConv.mix_forward, job, self.tiles, self.mix_work)
        self.transform_all(<Phase>SpectralConv.write_y, job, self.c_out)

    cdef void restore(self, const Job* job) noexcept nogil:
        self.transform_all(<Phase>SpectralConv.read_x, job, self.c_in)

    cdef void read_x(self, const Job* job, Py_ssize_t index, float* local) noexcept nogil:
        self.kernels.hadamard(row(self.inputs(job).rows, index), self.channel(job, job.x, index), self.dim, 1)

    cdef void mix_forward(self, const Job* job, Py_ssize_t tile, float* local) noexcept nogil:
        self.kernels.mix(
            self.outputs(job), self.inputs(job), job.tables, self.dim, tile * self.tile, self.tile, local
        )

    cdef void write_y(self, const Job* job, Py_ssize_t index, float* local) noexcept nogil:
        cdef float* spectrum = row(self.outputs(job).rows, index)
        if self.has_bias:  # A constant is frequency 0.
            spectrum[0] += self.bias(job)[index // job.group.samples]
        self.kernels.hadamard(self.channel(job, job.y, index), spectrum, self.dim, self.slope)

    cdef void backward(self, const Job* job) noexcept nogil:
        cdef Py_ssize_t index
        self.transform_all(<Phase>SpectralConv.read_dy, job, self.c_out)
        self.run(<Phase>SpectralConv.gradient_part, job, self.parts, self.mix_work)
        for index in range(self.c_out * job.group.samples):
            job.shared[self.kernel_size + index // job.group.samples] += row(self.outputs(job).rows, index)[0]
        self.sum_parts(job, 1.0 / self.n_in)
        if job.dx.data != NULL:
            self.run(<Phase>SpectralConv.mix_backward, job, self.tiles, self.mix_work)
            self.transform_all(<Phase>SpectralConv.write_dx, job, self.c_in)

    cdef void read_dy(self, const Job* job, Py_ssize_t index, float* local) noexcept nogil:
        self.kernels.hadamard_gradient(
            row(self.outputs(job).rows, index), self.channel(job, job.dy, index),
            self.channel(job, job.y, index), self.dim, self.slope,
        )

    cdef void gradient_part(self, const Job* job, Py_ssize_t part, float* local) noexcept nogil:
        cdef float* gradients = job.shared + part * self.part_size
        clear(gradients, self.part_size)
        self.kernels.correlate(
            gradients, self.outputs(job), self.inputs(job), self.dim, part * self.part, self.part
        )

    cdef void mix_backward(self, const Job* job, Py_ssize_t tile, float* local) noexcept nogil:
        self.kernels.mix(
            self.inputs(job), self.outputs(job), job.tables + self.mixer_size, self.dim,
            tile * self.tile, self.tile, local,
        )

    cdef void write_dx(self, const Job* job, Py_ssize_t index, float* local) noexcept nogil:
        self.kernels.hadamard(self.channel(job, job.dx, index), row(self.inputs(job).rows, index), self.dim, 1)
