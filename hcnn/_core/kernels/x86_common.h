/* What AVX2 and AVX-512 do in 128-bit pieces. vquarter_sums adds a vector's pieces together. */

static inline float vsum(vec v) {
    __m128 four = vquarter_sums(v);
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

static inline void vadd_sums(float *out, vec a, vec b, vec c, vec d) {
    __m128 qa = vquarter_sums(a), qb = vquarter_sums(b), qc = vquarter_sums(c), qd = vquarter_sums(d);
    __m128 ab = _mm_add_ps(_mm_unpacklo_ps(qa, qb), _mm_unpackhi_ps(qa, qb));
    __m128 cd = _mm_add_ps(_mm_unpacklo_ps(qc, qd), _mm_unpackhi_ps(qc, qd));
    __m128 sums = _mm_add_ps(_mm_movelh_ps(ab, cd), _mm_movehl_ps(cd, ab));
    _mm_storeu_ps(out, _mm_add_ps(_mm_loadu_ps(out), sums));
}

/* Plain loads: the gather instruction is slower on many cores. */
static inline __m128 two_pairs(const float *source, const int *offsets) {
    __m128 first = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)(source + offsets[0])));
    return _mm_loadh_pi(first, (const __m64 *)(source + offsets[1]));
}
