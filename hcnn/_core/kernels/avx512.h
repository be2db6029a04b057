/* The operations of vector.pxi for AVX-512F. */
#include <immintrin.h>

typedef __m512 vec;
enum { LANE_BITS = 4, LANES = 16, TILE_ROWS = 4 };

#define vload _mm512_loadu_ps
#define vstore _mm512_storeu_ps
#define vsplat _mm512_set1_ps
#define vadd _mm512_add_ps
#define vsub _mm512_sub_ps
#define vmul _mm512_mul_ps
#define vdiv _mm512_div_ps
#define vfma _mm512_fmadd_ps
#define vmax _mm512_max_ps
#define vmin _mm512_min_ps
#define vsqrt _mm512_sqrt_ps

static inline vec vflip(vec v, int bit) {
    if (bit == 0) return _mm512_shuffle_ps(v, v, 0xB1);
    if (bit == 1) return _mm512_shuffle_ps(v, v, 0x4E);
    if (bit == 2) return _mm512_shuffle_f32x4(v, v, 0xB1);
    return _mm512_shuffle_f32x4(v, v, 0x4E);
}

static inline vec vload_half_twice(const float *address) {
    return _mm512_castpd_ps(_mm512_broadcast_f64x4(_mm256_castps_pd(_mm256_loadu_ps(address))));
}

static inline vec vreverse(vec v) {
    return _mm512_permutexvar_ps(_mm512_set_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15), v);
}

static inline vec vif_greater(vec a, vec b, vec yes, vec no) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), no, yes);
}

static inline __m128 vquarter_sums(vec v) {
    v = vadd(v, vflip(v, 3));
    return _mm512_castps512_ps128(vadd(v, vflip(v, 2)));
}

#include "x86_common.h"

static inline vec every_other_two_pairs(const float *source, const int *offsets) {
    vec v = _mm512_castps128_ps512(two_pairs(source, offsets));
    v = _mm512_insertf32x4(v, two_pairs(source, offsets + 4), 1);
    v = _mm512_insertf32x4(v, two_pairs(source, offsets + 8), 2);
    return _mm512_insertf32x4(v, two_pairs(source, offsets + 12), 3);
}

static inline void vload_pairs(const float *source, const int *offsets, vec *left, vec *right) {
    vec a = every_other_two_pairs(source, offsets), b = every_other_two_pairs(source, offsets + 2);
    *left = _mm512_shuffle_ps(a, b, 0x88);
    *right = _mm512_shuffle_ps(a, b, 0xDD);
}
