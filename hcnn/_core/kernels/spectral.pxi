# Convolution after the Walsh-Hadamard transform: at frequency s, a product with the small matrix
#
#     M[o, i] = (w[o, i, dim] + sum over k < dim of w[o, i, k] * (-1 if s has bit k else 1)) / N.
#
# M is never stored. The "mixer" holds the part that varies across lanes, as one vector for each pair of
# channels, and then one plane of scalars for each higher bit. Runs of vectors are walked in Gray code
# order, where each step flips one bit, so the scalar part changes by one plane a step.

cdef enum:
    RUN_BITS = 5  # A run's running sums start afresh after 32 vectors, which bounds their rounding error.


cdef inline Py_ssize_t gray(Py_ssize_t step) noexcept nogil:
    return step ^ (step >> 1)


cdef extern from * nogil:
    """
    /* The bit in which gray(step - 1) and gray(step) differ. */
    static const unsigned char FLIPPED_BIT[32] = {
        0, 0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 2, 0, 1, 0, 4, 0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 2, 0, 1, 0,
    };
    """
    const unsigned char FLIPPED_BIT[32]


cdef inline Py_ssize_t plane_size(Py_ssize_t pairs) noexcept nogil:
    return (pairs + LANES - 1) & -LANES


cdef Py_ssize_t mixer_size(Py_ssize_t pairs, int dim) noexcept nogil:
    return pairs * LANES + (dim - LANE_BITS) * plane_size(pairs)


cdef void build_mixer(float* mixer, Matrix kernel, Py_ssize_t c_out, Py_ssize_t c_in, int dim) noexcept nogil:
    cdef float* planes = mixer + c_in * c_out * LANES
    cdef Py_ssize_t plane = plane_size(c_in * c_out), i, o
    cdef float scale = 1.0 / (<Py_ssize_t>1 << dim)
    cdef const float* taps
    cdef vec across_lanes
    cdef int k
    for i in range(c_in):
        for o in range(c_out):
            taps = kernel.data + o * kernel.row_stride + i * kernel.column_stride
            across_lanes = vsplat(taps[dim])
            for k in range(LANE_BITS):
                across_lanes = vfma(vsplat(taps[k]), vsigns(k), across_lanes)
            vstore(mixer + (i * c_out + o) * LANES, vmul(across_lanes, vsplat(scale)))
            for k in range(LANE_BITS, dim):
                planes[(k - LANE_BITS) * plane + i * c_out + o] = taps[k] * scale


cdef inline void add_plane(float* scalars, const float* plane, Py_ssize_t n, float factor) noexcept nogil:
    cdef Py_ssize_t p
    for p in range(vectors(n)):
        vput(scalars, p, vfma(vget(plane, p), vsplat(factor), vget(scalars, p)))


cdef struct Frequency:
    Spectra out
    Spectra x
    const float* across_lanes
    const float* scalars
    Py_ssize_t s


cdef inline void multiply_tile(
    const Frequency* p, Py_ssize_t row, Py_ssize_t column, int rows, int columns, bint with_scalars
) noexcept nogil:
    """Output channels by samples. The samples share the work of forming M."""
    cdef Py_ssize_t stride = p.x.rows.stride, channel_stride = p.x.samples * stride, _
    cdef const float* x = p.x.rows.data + column * stride + p.s
    cdef const float* across_lanes = p.across_lanes + row * LANES
    cdef const float* scalars = p.scalars + row
    cdef vec[TILE_CELLS] sums
    cdef vec[TALLEST_TILE] factors
    cdef int r
    start_tile(sums, NULL, 0, rows, columns)
    for _ in range(p.x.channels):
        for r in range(rows):
            factors[r] = vget(across_lanes, r)
            if with_scalars:
                factors[r] = vadd(vsplat(scalars[r]), factors[r])
        add_outer_product(sums, factors, rows, x, stride, columns)
        x += channel_stride
        across_lanes += p.out.channels * LANES
        scalars += p.out.channels
    store_tile(
        p.out.rows.data + row * channel_stride + column * stride + p.s,
        channel_stride, stride, sums, rows, columns, 1,
    )


cdef inline void mix_tile(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    multiply_tile(<const Frequency*>problem, row, column, rows, columns, True)


cdef void mix(
    Spectra out, Spectra x, const float* mixer, int dim, Py_ssize_t start, Py_ssize_t n, float* scratch
) noexcept nogil:
    """out = M x at `n` frequencies. The two have one stride, and `scratch` holds one plane."""
    cdef Py_ssize_t pairs = out.channels * x.channels, plane = plane_size(pairs)
    cdef Py_ssize_t steps = min(vectors(n), 1 << RUN_BITS), run = start, step, p
    cdef const float* planes = mixer + pairs * LANES
    cdef Frequency frequency = Frequency(out=out, x=x, across_lanes=mixer, scalars=scratch, s=0)
    cdef int k
    while run < start + n:
        for p in range(plane):
            scratch[p] = 0
        for k in range(LANE_BITS, dim):
            add_plane(scratch, planes + (k - LANE_BITS) * plane, plane, -1 if (run >> k) & 1 else 1)
        for step in range(steps):
            if step:
                k = FLIPPED_BIT[step]
                add_plane(scratch, planes + k * plane, plane, -2 if (gray(step) >> k) & 1 else 2)
            frequency.s = run + gray(step) * LANES
            tile_grid(mix_tile, &frequency, out.channels, x.samples)
        run += steps * LANES


cdef struct Run:
    float* kernel
    Spectra dz
    Spectra x
    int dim
    int bits
    Py_ssize_t start


cdef enum:
    SLOTS = LANE_BITS + RUN_BITS  # One vector for each tap whose sign varies inside a run.


cdef inline void add_products(
    vec* sums, const Run* p, Py_ssize_t row, Py_ssize_t column, Py_ssize_t vector, int rows, int columns
) noexcept nogil:
    """Of output channels with input channels, for every sample, at one vector of the run."""
    cdef Py_ssize_t stride = p.x.rows.stride, channel_stride = p.x.samples * stride, _
    cdef const float* dz = p.dz.rows.data + row * channel_stride + p.start + vector * LANES
    cdef const float* x = p.x.rows.data + column * channel_stride + p.start + vector * LANES
    cdef vec[TALLEST_TILE] factors
    cdef int r
    for _ in range(p.x.samples):
        for r in range(rows):
            factors[r] = vload(dz + r * channel_stride)
        add_outer_product(sums, factors, rows, x, channel_stride, columns)
        dz += stride
        x += stride


cdef inline void correlate_tile(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    """Output by input channels, summed over the samples and over a run.

    A sum under the signs of bit k is a signed sum of the running totals at the steps where bit k
    flips. So each step costs one subtraction a pair beyond its products, however many bits there are.
    """
    cdef const Run* p = <const Run*>problem
    cdef Py_ssize_t step
    cdef vec[TILE_CELLS] sums
    cdef vec[RUN_BITS + 1][TILE_CELLS] flips
    cdef vec* alternating
    cdef int c, k
    start_tile(sums, NULL, 0, rows, columns)
    for k in range(p.bits + 1):
        start_tile(flips[k], NULL, 0, rows, columns)
    for step in range(1 << p.bits):
        add_products(sums, p, row, column, gray(step), rows, columns)
        # The last step leaves the run's total in the slot after the bits.
        alternating = flips[FLIPPED_BIT[step + 1] if step + 1 < (1 << p.bits) else p.bits]
        for c in range(rows * columns):
            alternating[c] = vsub(sums[c], alternating[c])
    finish_run(p, &flips[0][0], row, column, rows, columns)


cdef void finish_run(
    const Run* p, const vec* flips, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    if p.bits == RUN_BITS:
        add_to_taps(p, flips, row, column, rows, columns, RUN_BITS)
    else:
        add_to_taps(p, flips, row, column, rows, columns, p.bits)


cdef inline void add_to_taps(
    const Run* p, const vec* flips, Py_ssize_t row, Py_ssize_t column, int rows, int columns, int bits
) noexcept nogil:
    cdef vec[SLOTS] signed_sums
    cdef vec run_total
    cdef float* taps
    cdef float lanes_total
    cdef int r, c, k
    for r in range(rows):
        for c in range(columns):
            run_total = flips[bits * TILE_CELLS]
            for k in range(LANE_BITS):
                signed_sums[k] = vmul(run_total, vsigns(k))
            for k in range(bits):
                # The top bit flips once and ends set. The others flip an even number of times.
                signed_sums[LANE_BITS + k] = (
                    vfma(flips[k * TILE_CELLS], vsplat(-2), run_total) if k < bits - 1
                    else vsub(vadd(flips[k * TILE_CELLS], flips[k * TILE_CELLS]), run_total)
                )
            taps = p.kernel + ((row + r) * p.x.channels + column + c) * (p.dim + 1)
            fold(taps, <const float*>signed_sums, LANE_BITS + bits)
            lanes_total = vsum(run_total)
            for k in range(LANE_BITS + bits, p.dim + 1):
                taps[k] += -lanes_total if (p.start >> k) & 1 else lanes_total
            flips += 1


cdef inline void correlate_runs(
    Tile tile, float* kernel, Spectra dz, Spectra x, int dim, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    cdef Run run = Run(kernel=kernel, dz=dz, x=x, dim=dim, bits=min(dim - LANE_BITS, RUN_BITS), start=start)
    while run.start < start + n:
        tile_grid(tile, &run, dz.channels, x.channels)
        run.start += LANES << run.bits


cdef void correlate(
    float* kernel, Spectra dz, Spectra x, int dim, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    """Adds N times the share of `n` frequencies to the kernel's gradient."""
    correlate_runs(correlate_tile, kernel, dz, x, dim, start, n)
