# spectral.pxi for an isotropic kernel, where M depends only on how many bits the frequency has set:
#
#     M[o, i] = (w[o, i, 1] + w[o, i, 0] * (dim - 2 * bits set)) / N.
#
# So the mixer can hold M itself, once for each count of the bits above the lanes.

cdef extern from * nogil:
    """
    /* A run's vectors in the order of how many bits their numbers have, and where each count starts. */
    static const unsigned char BY_BIT_COUNT[32] = {
        0, 1, 2, 4, 8, 16, 3, 5, 6, 9, 10, 12, 17, 18, 20, 24,
        7, 11, 13, 14, 19, 21, 22, 25, 26, 28, 15, 23, 27, 29, 30, 31,
    };
    static const unsigned char BIT_COUNT_STARTS[7] = {0, 1, 6, 16, 26, 31, 32};
    """
    const unsigned char BY_BIT_COUNT[32]
    const unsigned char BIT_COUNT_STARTS[7]


cdef inline int bit_count(Py_ssize_t bits) noexcept nogil:
    cdef int count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


cdef inline vec neighbour_gain(int dim, int bits_set) noexcept nogil:
    """dim - 2 * bits set, lane by lane, where `bits_set` counts those above the lanes."""
    cdef vec gain = vsplat(dim - LANE_BITS - 2 * bits_set)
    cdef int k
    for k in range(LANE_BITS):
        gain = vadd(gain, vsigns(k))
    return gain


cdef Py_ssize_t isotropic_mixer_size(Py_ssize_t pairs, int dim) noexcept nogil:
    return (dim - LANE_BITS + 1) * pairs * LANES


cdef void build_isotropic_mixer(
    float* mixer, Matrix kernel, Py_ssize_t c_out, Py_ssize_t c_in, int dim
) noexcept nogil:
    cdef float scale = 1.0 / (<Py_ssize_t>1 << dim)
    cdef const float* taps
    cdef Py_ssize_t i, o
    cdef int bits_set
    cdef vec gain
    for bits_set in range(dim - LANE_BITS + 1):
        gain = neighbour_gain(dim, bits_set)
        for i in range(c_in):
            for o in range(c_out):
                taps = kernel.data + o * kernel.row_stride + i * kernel.column_stride
                vstore(mixer, vfma(vsplat(taps[0] * scale), gain, vsplat(taps[1] * scale)))
                mixer += LANES


cdef inline void mix_isotropic_tile(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    multiply_tile(<const Frequency*>problem, row, column, rows, columns, False)


cdef void mix_isotropic(
    Spectra out, Spectra x, const float* mixer, int dim, Py_ssize_t start, Py_ssize_t n, float* scratch
) noexcept nogil:
    cdef Frequency frequency = Frequency(out=out, x=x, across_lanes=NULL, scalars=scratch, s=start)
    while frequency.s < start + n:
        frequency.across_lanes = mixer + bit_count(frequency.s) * out.channels * x.channels * LANES
        tile_grid(mix_isotropic_tile, &frequency, out.channels, x.samples)
        frequency.s += LANES


cdef inline void correlate_isotropic_tile(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    """Takes the vectors with the most bits first. Adding up the running totals after each count of bits
    then weighs each vector by its count, plus one.
    """
    cdef const Run* p = <const Run*>problem
    cdef vec[TILE_CELLS] sums
    cdef vec[2][TILE_CELLS] stored
    cdef vec* totals = <vec*>opaque(<float*>stored[0])
    cdef vec* weighed = totals + TILE_CELLS
    cdef int bits_set, place, c
    start_tile(sums, NULL, 0, rows, columns)
    start_tile(weighed, NULL, 0, rows, columns)
    for bits_set in range(p.bits, -1, -1):
        for place in range(BIT_COUNT_STARTS[bits_set], BIT_COUNT_STARTS[bits_set + 1]):
            if BY_BIT_COUNT[place] >> p.bits:
                break
            add_products(sums, p, row, column, BY_BIT_COUNT[place], rows, columns)
        for c in range(rows * columns):
            weighed[c] = vadd(weighed[c], sums[c])
    for c in range(rows * columns):
        totals[c] = sums[c]
    finish_isotropic_run(p, totals, weighed, row, column, rows, columns)


cdef void finish_isotropic_run(
    const Run* p, const vec* totals, const vec* weighed, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    cdef vec gain = neighbour_gain(p.dim, bit_count(p.start) - 1)
    cdef float* taps
    cdef int r, c
    for r in range(rows):
        for c in range(columns):
            taps = p.kernel + 2 * ((row + r) * p.x.channels + column + c)
            taps[0] += vsum(vfma(weighed[r * columns + c], vsplat(-2), vmul(totals[r * columns + c], gain)))
            taps[1] += vsum(totals[r * columns + c])


cdef void correlate_isotropic(
    float* kernel, Spectra dz, Spectra x, int dim, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    correlate_runs(correlate_isotropic_tile, kernel, dz, x, dim, start, n)
