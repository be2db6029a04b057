# What an instruction set's module exports. Kernels check nothing: every length is a multiple of `lanes`,
# and every cube has at least that many vertices.
#
# A `slope` is a rectifier's slope at and below zero: 0 for relu, and 1 for no activation.

from libc.stdint cimport uint32_t


cdef struct Rows:
    float* data
    Py_ssize_t stride

cdef struct Matrix:
    const float* data
    Py_ssize_t row_stride
    Py_ssize_t column_stride

# out[r] = rectify(start + sum over k < depth of a[r, k] * b[k]), from out[r], bias[r] or zero.
cdef struct Product:
    Rows out
    Matrix a
    Rows b
    Py_ssize_t depth
    bint accumulate
    const float* bias
    float slope

# One sample's convolution. An entry of `kernel` is the first of its dim + 1 adjacent taps.
cdef struct Convolution:
    float* y
    const float* x
    Matrix kernel
    const float* bias
    Py_ssize_t c_in
    Py_ssize_t c_out
    int dim
    float slope

# The spectra of a group of samples. Channel c of sample b is row c * samples + b.
cdef struct Spectra:
    Rows rows
    Py_ssize_t channels
    Py_ssize_t samples

cdef struct OptimizerState:
    float* weights
    float* first_moments
    float* second_moments

cdef struct StepSizes:
    float rate
    float decay
    float beta1  # SGD's momentum
    float beta2
    float gain1  # 1 - beta1, rounded once
    float gain2
    float unbias1
    float unbias2
    float eps

# y = rectify((x - mean) * inverse_deviation * gamma + beta)
cdef struct Normalisation:
    float mean
    float inverse_deviation
    float gamma
    float beta
    float slope

# An image to sample. Coordinate 0 is at `origin`, and the pixels after the last ones must exist.
cdef struct Plane:
    const float* data
    int stride
    float origin
    float first
    float last_x
    float last_y

ctypedef void (*RowForward)(float* y, const float* x, Py_ssize_t n) noexcept nogil
ctypedef void (*RowBackward)(
    float* dx, const float* dy, const float* x, const float* y, Py_ssize_t n
) noexcept nogil
ctypedef bint (*Update)(
    OptimizerState new, OptimizerState old, const float* gradients, StepSizes sizes, Py_ssize_t n
) noexcept nogil

cdef struct SpectralKernels:
    Py_ssize_t (*mixer_size)(Py_ssize_t pairs, int dim) noexcept nogil
    void (*build_mixer)(float* mixer, Matrix kernel, Py_ssize_t c_out, Py_ssize_t c_in, int dim) noexcept nogil
    void (*mix)(
        Spectra out, Spectra x, const float* mixer, int dim, Py_ssize_t start, Py_ssize_t n, float* scratch
    ) noexcept nogil
    void (*correlate)(
        float* kernel, Spectra dz, Spectra x, int dim, Py_ssize_t start, Py_ssize_t n
    ) noexcept nogil

cdef struct Kernels:
    int lanes

    # matrix.pxi
    void (*combine)(Product product, Py_ssize_t rows, Py_ssize_t n) noexcept nogil
    void (*add_dots)(
        float* sums, Rows a, Py_ssize_t a_rows, Rows b, Py_ssize_t b_rows, Py_ssize_t n
    ) noexcept nogil
    void (*fold)(float* out, const float* sums, Py_ssize_t count) noexcept nogil

    # direct.pxi
    void (*convolve)(Convolution conv, Py_ssize_t start, Py_ssize_t n) noexcept nogil
    void (*add_tap_products)(
        Rows sums, Rows dz, Py_ssize_t c_out, const float* x, int dim, Py_ssize_t start, Py_ssize_t n
    ) noexcept nogil
    void (*gather_isotropic)(Rows taps, const float* x, int dim, Py_ssize_t start, Py_ssize_t n) noexcept nogil

    # hadamard.pxi
    void (*hadamard)(float* y, const float* x, int dim, float slope) noexcept nogil
    void (*hadamard_gradient)(
        float* out, const float* dy, const float* y, int dim, float slope
    ) noexcept nogil

    SpectralKernels spectral  # spectral.pxi
    SpectralKernels isotropic  # isotropic.pxi

    # activation.pxi
    float (*gate)(float* dz, const float* dy, const float* y, Py_ssize_t n, float slope) noexcept nogil
    RowForward tanh
    RowBackward tanh_backward
    RowForward tanh_pade
    RowBackward tanh_pade_backward
    void (*dropout)(float* y, const float* x, Py_ssize_t n, uint32_t key, uint32_t limit, float gain) noexcept nogil

    # norm.pxi
    double (*total)(const float* x, Py_ssize_t n) noexcept nogil
    double (*total_squares)(const float* x, Py_ssize_t n, float centre) noexcept nogil
    void (*normalise)(float* y, const float* x, Py_ssize_t n, Normalisation norm) noexcept nogil
    void (*normalise_backward)(
        float* dx, const float* dy, const float* x, Py_ssize_t n, Normalisation norm,
        float* dgamma, float* dbeta,
    ) noexcept nogil

    # pool.pxi
    RowForward max_pool
    RowBackward max_pool_backward
    RowForward average_pool
    RowBackward average_pool_backward

    # image.pxi, for any length
    void (*blend_rows)(float* out, const float* upper, const float* lower, float share, Py_ssize_t n) noexcept nogil
    void (*sample_line)(
        float* out, const float* line, const int* offsets, const float* shares, Py_ssize_t n
    ) noexcept nogil
    void (*sample_plane)(float* out, Plane plane, const float* xs, const float* ys, Py_ssize_t n) noexcept nogil
    float (*squared_edges)(float* edges, const float* plane, Py_ssize_t side) noexcept nogil
    void (*scaled_roots)(float* values, Py_ssize_t n, float gain) noexcept nogil

    # optim.pxi
    Update adam
    Update sgd
    bint (*all_finite)(const float* x, Py_ssize_t n) noexcept nogil
