# The inner loops of the image code. They take any length, and use no fma, so every instruction set
# gives the same bits.

cdef enum:
    SAMPLE_BLOCK = 256


cdef inline float blend(float start, float end, float share) noexcept nogil:
    # This form keeps a flat region exactly flat, so rounding never shows up as an edge.
    return start + share * (end - start)


cdef inline vec vblend(vec start, vec end, vec share) noexcept nogil:
    return vadd(start, vmul(share, vsub(end, start)))


cdef inline vec vblend_pairs(const float* source, const int* offsets, vec share) noexcept nogil:
    cdef vec left, right
    vload_pairs(source, offsets, &left, &right)
    return vblend(left, right, share)


cdef void blend_rows(float* out, const float* upper, const float* lower, float share, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t v
    if n < LANES:
        for v in range(n):
            out[v] = blend(upper[v], lower[v], share)
        return
    for v in range(vectors(n - 1)):
        vput(out, v, vblend(vget(upper, v), vget(lower, v), vsplat(share)))
    # The last vector may overlap the one before it.
    vput(out + n, -1, vblend(vget(upper + n, -1), vget(lower + n, -1), vsplat(share)))


cdef void sample_line(
    float* out, const float* line, const int* offsets, const float* shares, Py_ssize_t n
) noexcept nogil:
    """out[v] lies shares[v] of the way from line[offsets[v]] to the value after it."""
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        vput(out, v, vblend_pairs(line, offsets + v * LANES, vget(shares, v)))
    for v in range(n & -LANES, n):
        out[v] = blend(line[offsets[v]], line[offsets[v] + 1], shares[v])


cdef inline float clamp(float value, float low, float high) noexcept nogil:
    """NaN, which an extreme setting can make of a coordinate, gives `high`."""
    value = value if value < high else high
    return value if value > low else low


cdef void sample_plane(float* out, Plane plane, const float* xs, const float* ys, Py_ssize_t n) noexcept nogil:
    """Bilinear samples, at coordinates that are first clamped to the plane's limits."""
    cdef int[SAMPLE_BLOCK] corners
    cdef float[SAMPLE_BLOCK] across, down, upper, lower
    cdef float x, y
    cdef Py_ssize_t count, v
    while n > 0:
        count = min(n, SAMPLE_BLOCK)
        for v in range(count):
            x = clamp(xs[v] + plane.origin, plane.first, plane.last_x)
            y = clamp(ys[v] + plane.origin, plane.first, plane.last_y)
            corners[v] = <int>y * plane.stride + <int>x
            across[v], down[v] = x - <float><int>x, y - <float><int>y
        sample_line(upper, plane.data, corners, across, count)
        sample_line(lower, plane.data + plane.stride, corners, across, count)
        for v in range(count):
            out[v] = blend(upper[v], lower[v], down[v])
        out, xs, ys, n = out + count, xs + count, ys + count, n - count


cdef inline float square(float value) noexcept nogil:
    return value * value


cdef float squared_edges(float* edges, const float* plane, Py_ssize_t side) noexcept nogil:
    """Writes the squared lengths of a square plane's forward differences, and returns the largest."""
    cdef Py_ssize_t n = side * side, last_row = n - side, v
    cdef float[LANES] peaks
    cdef vec a = vzero(), b = vzero()
    cdef float peak = 0
    # One long loop is quickest. The last column, which it gets wrong, is done again.
    for v in range(last_row):
        edges[v] = square(plane[v + 1] - plane[v]) + square(plane[v + side] - plane[v])
    for v in range(1, side):
        edges[v * side - 1] = square(plane[v * side - 1 + side] - plane[v * side - 1])
    for v in range(last_row, n - 1):
        edges[v] = square(plane[v + 1] - plane[v])
    edges[n - 1] = 0

    for v in range(vectors(n)):
        a, b = b, vmax(a, vget(edges, v))
    vstore(peaks, vmax(a, b))
    for v in range(LANES):
        peak = max(peak, peaks[v])
    for v in range(n & -LANES, n):
        peak = max(peak, edges[v])
    return peak


cdef void scaled_roots(float* values, Py_ssize_t n, float gain) noexcept nogil:
    """values = sqrt(values) * gain - 1"""
    cdef Py_ssize_t v
    for v in range(n):
        values[v] = sqrtf(values[v]) * gain - <float>1
