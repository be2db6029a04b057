# Optimiser updates. Each writes a new state beside the old one, and says whether all of it is finite.
# x - x is 0 for a finite x and NaN otherwise, so a sum of such differences checks many values at once.

cdef inline vec add_check(vec check, vec x) noexcept nogil:
    return vadd(check, vsub(x, x))


cdef bint adam(
    OptimizerState new, OptimizerState old, const float* gradients, StepSizes sizes, Py_ssize_t n
) noexcept nogil:
    cdef vec g, m, u, w, step, check = vzero()
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        g, w = vget(gradients, v), vget(old.weights, v)
        m = vfma(vget(old.first_moments, v), vsplat(sizes.beta1), vmul(g, vsplat(sizes.gain1)))
        u = vfma(vget(old.second_moments, v), vsplat(sizes.beta2), vmul(vmul(g, vsplat(sizes.gain2)), g))
        step = vdiv(vmul(m, vsplat(sizes.unbias1)), vfma(vsqrt(u), vsplat(sizes.unbias2), vsplat(sizes.eps)))
        w = vfma(vfma(w, vsplat(sizes.decay), step), vsplat(-sizes.rate), w)
        vput(new.first_moments, v, m)
        vput(new.second_moments, v, u)
        vput(new.weights, v, w)
        check = add_check(add_check(check, u), w)
    return vsum(check) == 0


cdef bint sgd(
    OptimizerState new, OptimizerState old, const float* gradients, StepSizes sizes, Py_ssize_t n
) noexcept nogil:
    cdef vec m, w, check = vzero()
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        w = vget(old.weights, v)
        m = vfma(vget(old.first_moments, v), vsplat(sizes.beta1), vfma(w, vsplat(sizes.decay), vget(gradients, v)))
        w = vfma(m, vsplat(-sizes.rate), w)
        vput(new.first_moments, v, m)
        vput(new.weights, v, w)
        check = add_check(check, w)
    return vsum(check) == 0


cdef bint all_finite(const float* x, Py_ssize_t n) noexcept nogil:
    cdef vec a = vzero(), b = vzero(), c = vzero()
    cdef Py_ssize_t v
    for v in range(vectors(n)):
        a, b, c = b, c, add_check(a, vget(x, v))
    return vsum(vadd(vadd(a, b), c)) == 0
