# Sums over a row, and normalisation by them. Accumulators take turns, so that no addition waits for the last.

cdef enum:
    FLOAT_SUM_VECTORS = 256  # Longer sums go on in double precision.


cdef inline Py_ssize_t pieces(Py_ssize_t n) noexcept nogil:
    return (vectors(n) + FLOAT_SUM_VECTORS - 1) // FLOAT_SUM_VECTORS


cdef inline double sum_powers(const float* x, Py_ssize_t n, float centre, bint squared) noexcept nogil:
    cdef vec value, a, b, c, d
    cdef Py_ssize_t piece, v
    cdef double result = 0
    for piece in range(pieces(n)):
        a = b = c = d = vzero()
        for v in range(piece * FLOAT_SUM_VECTORS, min(vectors(n), (piece + 1) * FLOAT_SUM_VECTORS)):
            value = vsub(vget(x, v), vsplat(centre))
            a, b, c, d = b, c, d, vfma(value, value, a) if squared else vadd(value, a)
        result += vsum(vadd(vadd(a, b), vadd(c, d)))
    return result


cdef double total(const float* x, Py_ssize_t n) noexcept nogil:
    return sum_powers(x, n, 0, False)


cdef double total_squares(const float* x, Py_ssize_t n, float centre) noexcept nogil:
    return sum_powers(x, n, centre, True)


cdef inline vec scale_and_shift(vec centred, Normalisation norm) noexcept nogil:
    return vfma(centred, vsplat(norm.inverse_deviation * norm.gamma), vsplat(norm.beta))


cdef void normalise(float* y, const float* x, Py_ssize_t n, Normalisation norm) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        vput(y, v, rectify(scale_and_shift(vsub(vget(x, v), vsplat(norm.mean)), norm), norm.slope))


cdef void normalise_backward(
    float* dx, const float* dy, const float* x, Py_ssize_t n, Normalisation norm, float* dgamma, float* dbeta
) noexcept nogil:
    """The gradient where the mean and the deviation are the row's own. Adds to dgamma and dbeta."""
    cdef vec centred, dz, sum_a, sum_b, moment_a, moment_b
    cdef double dz_total = 0, dz_moment = 0
    cdef Py_ssize_t piece, v
    for piece in range(pieces(n)):
        sum_a = sum_b = moment_a = moment_b = vzero()
        for v in range(piece * FLOAT_SUM_VECTORS, min(vectors(n), (piece + 1) * FLOAT_SUM_VECTORS)):
            centred = vsub(vget(x, v), vsplat(norm.mean))
            dz = rectify_gradient(vget(dy, v), scale_and_shift(centred, norm), norm.slope)
            vput(dx, v, dz)
            sum_a, sum_b = sum_b, vadd(sum_a, dz)
            moment_a, moment_b = moment_b, vfma(dz, centred, moment_a)
        dz_total += vsum(vadd(sum_a, sum_b))
        dz_moment += vsum(vadd(moment_a, moment_b))
    dbeta[0] += dz_total
    dgamma[0] += dz_moment * norm.inverse_deviation

    cdef double gain = <double>norm.gamma * norm.inverse_deviation
    cdef vec offset = vsplat(-gain * dz_total / n)
    cdef vec tilt = vsplat(-gain * dz_moment * norm.inverse_deviation * norm.inverse_deviation / n)
    for v in range(vectors(n)):
        centred = vsub(vget(x, v), vsplat(norm.mean))
        vput(dx, v, vfma(vget(dx, v), vsplat(gain), vfma(centred, tilt, offset)))
