# Convolution by its definition. Flipping a low bit shuffles lanes; flipping a high one moves the load.

cdef struct ConvolutionRange:
    Convolution conv
    Py_ssize_t start


cdef inline void add_tap(
    vec* sums, const float* weights, Py_ssize_t stride, const float* x, int lane_bit, int column_flip,
    int rows, int columns,
) noexcept nogil:
    cdef vec[TALLEST_TILE] factors
    cdef vec value
    cdef int r, c
    weights, x = opaque(weights), opaque(x)
    for r in range(rows):
        factors[r] = vsplat(weights[r * stride])
    for c in range(columns):
        value = held(vload(x + (c ^ column_flip) * LANES))
        if lane_bit >= 0:
            value = vflip(value, lane_bit)
        for r in range(rows):
            sums[r * columns + c] = held(vfma(factors[r], value, sums[r * columns + c]))


cdef inline void convolve_tile(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    cdef const Convolution* p = &(<const ConvolutionRange*>problem).conv
    cdef Py_ssize_t v = (<const ConvolutionRange*>problem).start + column * LANES
    cdef Py_ssize_t n = <Py_ssize_t>1 << p.dim, stride = p.kernel.row_stride, _
    cdef const float* weights = p.kernel.data + row * stride
    cdef const float* x = p.x
    cdef int k, column_bits = columns >> 1
    cdef vec[TILE_CELLS] sums
    start_tile(sums, p.bias, row, rows, columns)
    for _ in range(p.c_in):
        add_tap(sums, weights + p.dim, stride, x + v, -1, 0, rows, columns)
        for k in range(LANE_BITS):
            add_tap(sums, weights + k, stride, x + v, k, 0, rows, columns)
        for k in range(column_bits):
            add_tap(sums, weights + LANE_BITS + k, stride, x + v, -1, 1 << k, rows, columns)
        for k in range(LANE_BITS + column_bits, p.dim):
            add_tap(sums, weights + k, stride, x + (v ^ (<Py_ssize_t>1 << k)), -1, 0, rows, columns)
        weights += p.kernel.column_stride
        x += n
    store_tile(p.y + row * n + v, n, LANES, sums, rows, columns, p.slope)


cdef void convolve(Convolution conv, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    """Writes `n` vertices of every output channel. `n` is a power of two that divides `start`."""
    cdef ConvolutionRange problem = ConvolutionRange(conv=conv, start=start)
    tile_grid(convolve_tile, &problem, conv.c_out, vectors(n))


cdef struct TapProducts:
    float* sums
    Py_ssize_t sums_stride  # From one output channel to the next.
    Rows dz
    const float* x
    int dim
    Py_ssize_t start
    Py_ssize_t n


cdef inline void tap_products_tile(
    const TapProducts* p, int first_tap, Py_ssize_t column, int rows, int columns, bint lane_taps
) noexcept nogil:
    """Taps by output channels."""
    cdef float* out = p.sums + column * p.sums_stride + first_tap * LANES
    cdef const float* dz = p.dz.data + column * p.dz.stride
    cdef Py_ssize_t[TALLEST_TILE] flips
    cdef vec[TALLEST_TILE] seen
    cdef vec[TILE_CELLS] sums
    cdef Py_ssize_t v = p.start, stop = p.start + p.n
    cdef int r
    for r in range(rows):  # The mask makes the last tap the vertex itself.
        flips[r] = (<Py_ssize_t>1 << (first_tap + r)) & ((<Py_ssize_t>1 << p.dim) - 1)
    load_tile(sums, out, LANES, p.sums_stride, rows, columns)
    while v < stop:
        for r in range(rows):
            seen[r] = vflip(vload(p.x + v), first_tap + r) if lane_taps else vload(p.x + (v ^ flips[r]))
        add_outer_product(sums, seen, rows, dz, p.dz.stride, columns)
        dz += LANES
        v += LANES
    store_tile(out, LANES, p.sums_stride, sums, rows, columns, 1)


cdef inline void lane_taps_tile(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    tap_products_tile(<const TapProducts*>problem, row, column, rows, columns, True)


cdef inline void far_taps_tile(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    tap_products_tile(<const TapProducts*>problem, LANE_BITS + row, column, rows, columns, False)


cdef void add_tap_products(
    Rows sums, Rows dz, Py_ssize_t c_out, const float* x, int dim, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    """For one input channel: adds dz[o] times what tap k sees to vector k of row o, ready for `fold`."""
    cdef TapProducts problem = TapProducts(sums.data, sums.stride, dz, x, dim, start, n)
    tile_grid(lane_taps_tile, &problem, LANE_BITS, c_out)
    tile_grid(far_taps_tile, &problem, dim + 1 - LANE_BITS, c_out)


cdef inline void sum_neighbours(
    float* out, Py_ssize_t stride, const float* x, int dim, Py_ssize_t v, int bits
) noexcept nogil:
    cdef vec[8] sums
    cdef vec value
    cdef float* vertices = <float*>opaque(out + stride)
    cdef const float* other
    cdef int c, k
    for c in range(1 << bits):
        value = held(vget(x + v, c))
        vput(vertices, c, value)
        sums[c] = vflip(value, 0) if LANE_BITS > 0 else vzero()
        for k in range(1, LANE_BITS):
            sums[c] = vadd(sums[c], vflip(value, k))
        sums[c] = held(sums[c])
    for k in range(bits):
        other = opaque(x + v)
        for c in range(1 << bits):
            sums[c] = vadd(sums[c], vload(other + (c ^ (1 << k)) * LANES))
    for k in range(LANE_BITS + bits, dim):
        other = opaque(x + (v ^ (<Py_ssize_t>1 << k)))
        for c in range(1 << bits):
            sums[c] = vadd(sums[c], vload(other + c * LANES))
    for c in range(1 << bits):
        vstore(out + c * LANES, sums[c])


cdef void gather_isotropic(Rows taps, const float* x, int dim, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    """Writes two rows for `n` vertices of one channel: the sum of the neighbours, and the vertex."""
    cdef Py_ssize_t v = 0
    while v + 8 * LANES <= n:
        sum_neighbours(taps.data + v, taps.stride, x, dim, start + v, 3)
        v += 8 * LANES
    while v < n:
        sum_neighbours(taps.data + v, taps.stride, x, dim, start + v, 0)
        v += LANES
