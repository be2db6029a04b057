# Antipodal pools over a row of n values: vertex v meets vertex n - 1 - v. Half of n fills whole vectors.

cdef inline vec load_antipodes(const float* x, Py_ssize_t n, Py_ssize_t v) noexcept nogil:
    return vreverse(vget(x + n, -1 - v))


cdef inline void store_pair(float* x, Py_ssize_t n, Py_ssize_t v, vec near, vec far) noexcept nogil:
    vput(x, v, near)
    vput(x + n, -1 - v, vreverse(far))


cdef void max_pool(float* y, const float* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(vectors(n >> 1)):
        vput(y, v, vmax(load_antipodes(x, n, v), vget(x, v)))


cdef void max_pool_backward(
    float* dx, const float* dy, const float* x, const float* y, Py_ssize_t n
) noexcept nogil:
    cdef vec gradient, near
    cdef Py_ssize_t v
    for v in range(vectors(n >> 1)):
        gradient = vget(dy, v)
        near = vif_greater(load_antipodes(x, n, v), vget(x, v), vzero(), gradient)
        store_pair(dx, n, v, near, vsub(gradient, near))


cdef void average_pool(float* y, const float* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(vectors(n >> 1)):
        vput(y, v, vmul(vadd(vget(x, v), load_antipodes(x, n, v)), vsplat(0.5)))


cdef void average_pool_backward(
    float* dx, const float* dy, const float* x, const float* y, Py_ssize_t n
) noexcept nogil:
    cdef vec half
    cdef Py_ssize_t v
    for v in range(vectors(n >> 1)):
        half = vmul(vget(dy, v), vsplat(0.5))
        store_pair(dx, n, v, half, half)
