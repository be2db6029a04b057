# Covers a grid with register tiles. Everything here is inlined, so a tile's `rows` and `columns` are
# constants: its loops unroll and its array of accumulators becomes registers.
#
# A cell's arithmetic must not depend on the tile that it falls in. That is what makes a row's
# prediction the same alone and in any batch.

cdef enum:
    TILE_COLUMNS = 4
    TALLEST_TILE = 8
    TILE_CELLS = 16

ctypedef void (*Tile)(
    const void* problem, Py_ssize_t row, Py_ssize_t column, int rows, int columns
) noexcept nogil


cdef inline void tile_column(
    Tile tile, const void* problem, Py_ssize_t rows, Py_ssize_t column, int columns
) noexcept nogil:
    # Narrow tiles are taller, to keep enough independent sums in flight.
    cdef int height = TALLEST_TILE if columns == 1 else 4 if columns == 2 else TILE_ROWS
    cdef Py_ssize_t row = 0
    # Two tiles of two rows beat one of three and one of one.
    while rows - row >= height and not (height == 3 and rows - row == 4):
        tile(problem, row, column, height, columns)
        row += height
    if height > 4 and rows - row >= 4:
        tile(problem, row, column, 4, columns)
        row += 4
    if height > 3 and rows - row == 3:
        tile(problem, row, column, 3, columns)
        row += 3
    while height > 2 and rows - row >= 2:
        tile(problem, row, column, 2, columns)
        row += 2
    if row < rows:
        tile(problem, row, column, 1, columns)


cdef inline void tile_grid(Tile tile, const void* problem, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t column = 0
    while columns - column >= TILE_COLUMNS:
        tile_column(tile, problem, rows, column, TILE_COLUMNS)
        column += TILE_COLUMNS
    if columns - column == 3:
        tile_column(tile, problem, rows, column, 3)
    elif columns - column == 2:
        tile_column(tile, problem, rows, column, 2)
    elif column < columns:
        tile_column(tile, problem, rows, column, 1)


cdef inline void add_outer_product(
    vec* sums, const vec* left, int rows, const float* right, Py_ssize_t stride, int columns
) noexcept nogil:
    """sums[r, c] += left[r] * (the vector at right + c * stride)"""
    cdef int r, c
    cdef vec value
    for c in range(columns):
        value = held(vload(right + c * stride))
        for r in range(rows):
            sums[r * columns + c] = vfma(left[r], value, sums[r * columns + c])


cdef inline void start_tile(vec* sums, const float* bias, Py_ssize_t row, int rows, int columns) noexcept nogil:
    cdef int r, c
    cdef vec start
    for r in range(rows):
        start = vsplat(bias[row + r]) if bias != NULL else vzero()
        for c in range(columns):
            sums[r * columns + c] = start


cdef inline void load_tile(
    vec* sums, const float* corner, Py_ssize_t row_stride, Py_ssize_t column_stride, int rows, int columns
) noexcept nogil:
    cdef int r, c
    for r in range(rows):
        corner = opaque(corner)
        for c in range(columns):
            sums[r * columns + c] = held(vload(corner + c * column_stride))
        corner += row_stride


cdef inline void store_tile(
    float* corner, Py_ssize_t row_stride, Py_ssize_t column_stride, vec* sums, int rows, int columns, float slope
) noexcept nogil:
    cdef int r, c
    if slope == 0:
        for c in range(rows * columns):
            sums[c] = vmax(vzero(), sums[c])
    elif slope != 1:
        for c in range(rows * columns):
            sums[c] = rectify(sums[c], slope)
    for r in range(rows):
        corner = <float*>opaque(corner)
        for c in range(columns):
            vstore(corner + c * column_stride, sums[r * columns + c])
        corner += row_stride
