# The two matrix products, for the readout and for isotropic convs.

cdef inline void combine_tile(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    cdef const Product* p = <const Product*>problem
    cdef float* out = p.out.data + row * p.out.stride + column * LANES
    cdef const float* a = p.a.data + row * p.a.row_stride
    cdef const float* b = p.b.data + column * LANES
    cdef vec[TILE_CELLS] sums
    cdef vec[TALLEST_TILE] factors
    cdef Py_ssize_t _
    cdef int r
    if p.accumulate:
        load_tile(sums, out, p.out.stride, LANES, rows, columns)
    else:
        start_tile(sums, p.bias, row, rows, columns)
    for _ in range(p.depth):
        for r in range(rows):
            factors[r] = vsplat(a[r * p.a.row_stride])
        add_outer_product(sums, factors, rows, b, LANES, columns)
        a += p.a.column_stride
        b += p.b.stride
    store_tile(out, p.out.stride, LANES, sums, rows, columns, p.slope)


cdef void combine(Product product, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
    tile_grid(combine_tile, &product, rows, vectors(n))


cdef struct Dots:
    float* sums
    Rows a
    Rows b
    Py_ssize_t a_rows
    Py_ssize_t n


cdef inline void dots_tile(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil:
    cdef const Dots* p = <const Dots*>problem
    cdef float* out = p.sums + (column * p.a_rows + row) * LANES
    cdef const float* a = p.a.data + row * p.a.stride
    cdef const float* b = p.b.data + column * p.b.stride
    cdef vec[TILE_CELLS] sums
    cdef vec[TALLEST_TILE] factors
    cdef Py_ssize_t _
    cdef int r
    load_tile(sums, out, LANES, p.a_rows * LANES, rows, columns)
    for _ in range(vectors(p.n)):
        for r in range(rows):
            factors[r] = vload(a + r * p.a.stride)
        add_outer_product(sums, factors, rows, b, p.b.stride, columns)
        a += LANES
        b += LANES
    store_tile(out, LANES, p.a_rows * LANES, sums, rows, columns, 1)


cdef void add_dots(float* sums, Rows a, Py_ssize_t a_rows, Rows b, Py_ssize_t b_rows, Py_ssize_t n) noexcept nogil:
    """Adds a[r] * b[c] to vector c * a_rows + r of `sums`. `fold` finishes the dot products."""
    cdef Dots dots = Dots(sums=sums, a=a, b=b, a_rows=a_rows, n=n)
    tile_grid(dots_tile, &dots, a_rows, b_rows)


cdef inline void fold(float* out, const float* sums, Py_ssize_t count) noexcept nogil:
    """Adds the lanes of each of `count` vectors to its float of `out`."""
    cdef Py_ssize_t i = 0
    while i + 4 <= count:
        vadd_sums(out + i, vload(sums), vload(sums + LANES), vload(sums + 2 * LANES), vload(sums + 3 * LANES))
        sums += 4 * LANES
        i += 4
    while i < count:
        out[i] += vsum(vload(sums))
        sums += LANES
        i += 1
