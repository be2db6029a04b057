# Functions of single values, and their gradients.

cdef float gate(float* dz, const float* dy, const float* y, Py_ssize_t n, float slope) noexcept nogil:
    """Writes the gradient before the rectifier that gave y, and returns its sum."""
    cdef vec value, a = vzero(), b = vzero()
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        value = rectify_gradient(vget(dy, v), vget(y, v), slope)
        vput(dz, v, value)
        a, b = b, vadd(a, value)
    return vsum(vadd(a, b))


cdef inline vec clip(vec x, float limit) noexcept nogil:
    return vmin(vsplat(limit), vmax(vsplat(-limit), x))


cdef inline vec quartic(vec u, float c1, float c2, float c3, float c4) noexcept nogil:
    return vfma(vfma(vfma(vfma(vsplat(c4), u, vsplat(c3)), u, vsplat(c2)), u, vsplat(c1)), u, vsplat(1))


cdef void tanh_forward(float* y, const float* x, Py_ssize_t n) noexcept nogil:
    """A minimax rational fit on -9..9, within 2.1e-8 before rounding. Beyond that, tanh rounds to 1."""
    cdef vec z, u, numerator, denominator
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        z = clip(vget(x, v), 9)
        u = vmul(z, z)
        numerator = quartic(u, 1.338031421e-1, 3.494754304e-3, 2.059601411e-5, 1.333795524e-8)
        denominator = quartic(u, 4.671363163e-1, 2.587377671e-2, 3.284297793e-4, 7.769417544e-7)
        vput(y, v, clip(vdiv(vmul(z, numerator), denominator), 1))


cdef void tanh_backward(float* dx, const float* dy, const float* x, const float* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        vput(dx, v, vmul(vget(dy, v), vsub(vsplat(1), vmul(vget(y, v), vget(y, v)))))


cdef void tanh_pade(float* y, const float* x, Py_ssize_t n) noexcept nogil:
    cdef vec z, u
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        z = clip(vget(x, v), 3)
        u = vmul(z, z)
        vput(y, v, clip(vdiv(vmul(z, vadd(u, vsplat(27))), vfma(u, vsplat(9), vsplat(27))), 1))


cdef void tanh_pade_backward(
    float* dx, const float* dy, const float* x, const float* y, Py_ssize_t n
) noexcept nogil:
    cdef vec z, u, root
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        z = clip(vget(x, v), 3)
        u = vmul(z, z)
        root = vdiv(vsub(vsplat(9), u), vfma(u, vsplat(3), vsplat(9)))
        vput(dx, v, vmul(vget(dy, v), vmul(root, root)))


cdef void dropout(float* y, const float* x, Py_ssize_t n, uint32_t key, uint32_t limit, float gain) noexcept nogil:
    """Zeroes the values whose hash is below `limit` and scales the rest. The compiler vectorises this."""
    cdef uint32_t v, bits
    if limit == 0:
        for v in range(<uint32_t>n):
            y[v] = x[v] * gain
        return
    for v in range(<uint32_t>n):
        bits = (v * <uint32_t>0x9E3779B1U + key)
        bits = (bits ^ (bits >> 16)) * <uint32_t>0x85EBCA6BU
        bits = (bits ^ (bits >> 13) ^ key) * <uint32_t>0xC2B2AE35U
        y[v] = x[v] * (gain if bits >= limit else <float>0)
