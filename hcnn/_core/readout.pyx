"""The linear readout, as matrix products over several samples. The weights are the matrix, then the bias."""

from hcnn._core.arrays cimport ceil_div, clear, row, shifted, whole_lines
from hcnn._core.kernels.table cimport Kernels, Matrix, Product, Rows
from hcnn._core.layer cimport Needs, Phase


cdef enum:
    PART = 16384  # Features in a task.
    STRIP = 1024  # Features that a few rows can keep in the L1 cache.
    STRIP_DEPTH = 8  # Rows read at once: more streams than this defeat the prefetcher.
    STRIP_ROWS = 12


cdef class Readout(Layer):
    """`backward` gives only dx. The matrix's gradient is too large to form for each group, so the
    network keeps the features of many samples and calls `add_gradients` once for them all.
    """

    def __init__(self, features, outputs):
        Layer.__init__(self, 1, features, 1, outputs, (features + 1) * outputs, features * (outputs + 2.0))
        self.parts = ceil_div(features, PART)

    cdef Needs needs(self, Py_ssize_t samples) noexcept nogil:
        cdef Py_ssize_t outputs = samples * self.n_out
        return Needs(tables=0, kept=0, shared=self.parts * whole_lines(outputs), local=outputs * self.kernels.lanes)

    cdef void forward(self, const Job* job) noexcept nogil:
        cdef Py_ssize_t outputs = self.n_out, part_size = whole_lines(job.group.samples * outputs), sample, o, part
        cdef double total
        self.run(<Phase>forward_part, job, self.parts, self.work)
        for sample in range(job.group.samples):
            for o in range(outputs):
                total = job.weights[outputs * self.n_in + o]
                for part in range(self.parts):
                    total += job.shared[part * part_size + sample * outputs + o]
                row(job.y, sample)[o] = total

    cdef void backward(self, const Job* job) noexcept nogil:
        self.run(<Phase>backward_part, job, self.parts, self.work)

    cdef void add_gradients(self, const Job* job) noexcept nogil:
        """Each gradient is one running sum over the batch, so it does not matter how that is cut into jobs."""
        cdef float* bias = job.gradients + self.n_out * self.n_in
        cdef Py_ssize_t sample, o
        self.run(<Phase>gradient_part, job, self.parts, self.work)
        if job.group.first_sample == 0:
            clear(bias, self.n_out)
        for sample in range(job.group.samples):
            for o in range(self.n_out):
                bias[o] += row(job.dy, sample)[o]


cdef inline Py_ssize_t part_length(Readout layer, Py_ssize_t part) noexcept nogil:
    return min(PART, layer.n_in - part * PART)


cdef void forward_part(Readout layer, const Job* job, Py_ssize_t part, float* sums) noexcept nogil:
    cdef Py_ssize_t outputs = layer.n_out, samples = job.group.samples, lanes = layer.kernels.lanes
    cdef Py_ssize_t start = part * PART, stop = start + part_length(layer, part), sample
    cdef Rows matrix = Rows(<float*>job.weights, layer.n_in)
    cdef float* totals = job.shared + part * whole_lines(samples * outputs)
    clear(sums, samples * outputs * lanes)
    while start < stop:
        layer.kernels.add_dots(
            sums, shifted(matrix, 0, start), outputs, shifted(job.x, 0, start), samples, min(STRIP, stop - start)
        )
        start += STRIP
    clear(totals, samples * outputs)
    for sample in range(samples):
        layer.kernels.fold(totals + sample * outputs, sums + sample * outputs * lanes, outputs)


cdef void backward_part(Readout layer, const Job* job, Py_ssize_t part, float* local) noexcept nogil:
    cdef Product product = Product(
        out=shifted(job.dx, 0, part * PART),
        a=Matrix(job.dy.data, job.dy.stride, 1),
        b=Rows(<float*>job.weights + part * PART, layer.n_in),
        depth=layer.n_out, accumulate=False, bias=NULL, slope=1,
    )
    combine_in_strips(layer.kernels, product, job.group.samples, part_length(layer, part))


cdef void gradient_part(Readout layer, const Job* job, Py_ssize_t part, float* local) noexcept nogil:
    cdef Product product = Product(
        out=Rows(job.gradients + part * PART, layer.n_in),
        a=Matrix(job.dy.data, 1, job.dy.stride),
        b=shifted(job.x, 0, part * PART),
        depth=job.group.samples, accumulate=job.group.first_sample > 0, bias=NULL, slope=1,
    )
    combine_in_strips(layer.kernels, product, layer.n_out, part_length(layer, part))


cdef void combine_in_strips(const Kernels* kernels, Product whole, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
    cdef Product piece = whole
    cdef Py_ssize_t passes = ceil_div(whole.depth, STRIP_DEPTH), strip, band, turn, first, top
    for strip in range(ceil_div(n, STRIP)):
        for band in range(ceil_div(rows, STRIP_ROWS)):
            top = band * STRIP_ROWS
            piece.out = shifted(whole.out, top, strip * STRIP)
            for turn in range(passes):
                first = whole.depth * turn // passes
                piece.depth = whole.depth * (turn + 1) // passes - first
                piece.a.data = whole.a.data + top * whole.a.row_stride + first * whole.a.column_stride
                piece.b = shifted(whole.b, first, strip * STRIP)
                piece.accumulate = whole.accumulate or turn > 0
                kernels.combine(piece, min(STRIP_ROWS, rows - top), min(STRIP, n - strip * STRIP))
