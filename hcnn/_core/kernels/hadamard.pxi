# The unnormalised Walsh-Hadamard transform of one row, three bits of the vector's number a pass.

cdef enum:
    PASS_BITS = 3
    CACHED_BITS = 12  # Longer rows are split first, so that all but the last passes stay in the L1 cache.

cdef struct Gate:
    const float* y  # NULL for no gate
    float slope


cdef inline void butterflies(vec* values, int bits) noexcept nogil:
    cdef int k, c
    cdef vec low, high
    for k in range(bits):
        for c in range(1 << bits):
            if not c & (1 << k):
                low, high = values[c], values[c | (1 << k)]
                values[c] = vadd(low, high)
                values[c | (1 << k)] = vsub(low, high)


cdef inline void first_pass(
    float* y, const float* x, Gate gate, Py_ssize_t n, int bits, float slope
) noexcept nogil:
    """Transforms the lane bits and the next `bits` bits. It leaves the top lane bit to the next pass, if any."""
    cdef vec[TILE_CELLS] values
    cdef Py_ssize_t v = 0
    cdef int c, k
    while v < n:
        load_tile(values, x + v, 0, LANES, 1, 1 << bits)
        if gate.y != NULL:
            for c in range(1 << bits):
                values[c] = rectify_gradient(values[c], vget(gate.y + v, c), gate.slope)
        for k in range(LANE_BITS):
            if k < LANE_BITS - 1 or n == LANES << bits:
                for c in range(1 << bits):
                    values[c] = vfma(values[c], vsigns(k), vflip(values[c], k))
        butterflies(values, bits)
        store_tile(y + v, 0, LANES, values, 1, 1 << bits, slope)
        v += LANES << bits


cdef inline void later_pass(float* y, Py_ssize_t n, Py_ssize_t stride, bint top_lane_bit, float slope) noexcept nogil:
    cdef vec[TILE_CELLS] values
    cdef float* end = y + n
    cdef Py_ssize_t _
    cdef int c
    while y < end:
        for _ in range(vectors(stride)):
            if top_lane_bit and LANE_BITS > 0:
                # Loading the halves apart saves the slowest shuffle, the one across a whole vector.
                for c in range(1 << PASS_BITS):
                    values[c] = vfma(
                        vload_half_twice(y + c * stride + LANES // 2), vsigns(max(0, LANE_BITS - 1)),
                        vload_half_twice(y + c * stride),
                    )
            else:
                load_tile(values, y, 0, stride, 1, 1 << PASS_BITS)
            butterflies(values, PASS_BITS)
            store_tile(y, 0, stride, values, 1, 1 << PASS_BITS, slope)
            y += LANES
        y += (stride << PASS_BITS) - stride


cdef inline void first_passes(float* y, const float* x, Gate gate, Py_ssize_t n, int bits, float slope) noexcept nogil:
    """One or two passes, whose strides are constants."""
    if n == LANES << bits:
        first_pass(y, x, gate, LANES << bits, bits, slope)
    else:
        first_pass(y, x, gate, n, bits, 1)
        later_pass(y, n, LANES << bits, True, slope if n == LANES << (bits + PASS_BITS) else 1)


cdef void transform(float* y, const float* x, Gate gate, int dim, float slope) noexcept nogil:
    cdef Py_ssize_t n = <Py_ssize_t>1 << dim, stride = n >> PASS_BITS, part
    if dim > CACHED_BITS:
        for part in range(1 << PASS_BITS):
            transform(y + part * stride, x + part * stride, gate, dim - PASS_BITS, 1)
            if gate.y != NULL:
                gate.y += stride
        later_pass(y, n, stride, False, slope)
        return

    # The first pass takes the odd bits, since it has the lanes to do as well.
    cdef int bits = 0 if dim == LANE_BITS else (dim - LANE_BITS - 1) % PASS_BITS + 1
    if bits == 3:
        first_passes(y, x, gate, n, 3, slope)
    elif bits == 2:
        first_passes(y, x, gate, n, 2, slope)
    elif bits == 1:
        first_passes(y, x, gate, n, 1, slope)
    else:
        first_pass(y, x, gate, LANES, 0, slope)
    stride = LANES << (bits + PASS_BITS)
    while stride < n:
        later_pass(y, n, stride, False, slope if stride << PASS_BITS == n else 1)
        stride <<= PASS_BITS


cdef void hadamard(float* y, const float* x, int dim, float slope) noexcept nogil:
    """y = rectify(H x). The two rows may be the same."""
    transform(y, x, Gate(y=NULL, slope=1), dim, slope)


cdef void hadamard_gradient(float* out, const float* dy, const float* y, int dim, float slope) noexcept nogil:
    """out = H dz, where dz is the gradient before the rectifier that gave y."""
    if slope == 1:
        y = NULL
    transform(out, dy, Gate(y=y, slope=slope), dim, 1)
