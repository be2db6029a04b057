# The vector operations that each instruction set's header provides. No address needs to be aligned.

cdef extern from * nogil:
    ctypedef struct vec:
        pass

    enum:
        LANE_BITS
        LANES
        TILE_ROWS  # Rows of four vectors that fit in registers beside their operands.

    vec vload(const float* address)
    vec vload_half_twice(const float* address)  # LANES / 2 floats, into both halves
    # Lane l gets source[offsets[l]] in `left`, and the float after that in `right`.
    void vload_pairs(const float* source, const int* offsets, vec* left, vec* right)
    void vstore(float* address, vec v)
    vec vsplat(float value)
    vec vadd(vec a, vec b)
    vec vsub(vec a, vec b)
    vec vmul(vec a, vec b)
    vec vdiv(vec a, vec b)
    vec vfma(vec a, vec b, vec c)  # a * b + c
    vec vmax(vec a, vec b)  # NaN where b is NaN
    vec vmin(vec a, vec b)  # NaN where b is NaN
    vec vsqrt(vec v)
    vec vflip(vec v, int bit)  # Lane l gets lane l ^ (1 << bit).
    vec vreverse(vec v)
    vec vif_greater(vec a, vec b, vec yes, vec no)
    float vsum(vec v)
    void vadd_sums(float* out, vec a, vec b, vec c, vec d)  # out[0] += vsum(a), ..., out[3] += vsum(d)

cdef extern from * nogil:
    """
    static const float LANE_SIGNS[4][16] = {
        {1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1},
        {1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1},
        {1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1},
        {1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1, -1},
    };

    static inline const float *opaque(const float *address) {
    #ifdef __GNUC__
        __asm__ volatile("" : "+r"(address));
    #endif
        return address;
    }

    static inline vec held(vec v) {
    #if defined(__GNUC__) && defined(__AVX__)
        __asm__ volatile("" : "+v"(v));
    #endif
        return v;
    }
    """
    const float LANE_SIGNS[4][16]
    # Hides an address from the optimiser, which would spill a tile's sums to save loading a vector again.
    const float* opaque(const float* address)
    # Keeps a loaded vector in a register, where GCC would load it again for each use.
    vec held(vec v)


cdef inline Py_ssize_t vectors(Py_ssize_t floats) noexcept nogil:
    return floats >> LANE_BITS


cdef inline vec vget(const float* row, Py_ssize_t number) noexcept nogil:
    return vload(row + number * LANES)


cdef inline void vput(float* row, Py_ssize_t number, vec v) noexcept nogil:
    vstore(row + number * LANES, v)


cdef inline vec vsigns(int bit) noexcept nogil:
    """-1 in the lanes whose number has this bit, and 1 in the others."""
    return vload(LANE_SIGNS[bit])


cdef inline vec vzero() noexcept nogil:
    return vsplat(0)


cdef inline vec rectify(vec z, float slope) noexcept nogil:
    # Adding zero turns the -0 of a negative value times slope 0 into 0.
    return vmax(vfma(z, vsplat(slope), vzero()), z)


cdef inline vec rectify_gradient(vec dy, vec y, float slope) noexcept nogil:
    return vif_greater(y, vzero(), dy, vmul(dy, vsplat(slope)))
