/* The operations of vector.pxi for AVX2 with FMA. */
#include <immintrin.h>

typedef __m256 vec;
enum { LANE_BITS = 3, LANES = 8, TILE_ROWS = 3 };

#define vload _mm256_loadu_ps
#define vstore _mm256_storeu_ps
#define vsplat _mm256_set1_ps
#define vadd _mm256_add_ps
#define vsub _mm256_sub_ps
#define vmul _mm256_mul_ps
#define vdiv _mm256_div_ps
#define vfma _mm256_fmadd_ps
#define vmax _mm256_max_ps
#define vmin _mm256_min_ps
#define vsqrt _mm256_sqrt_ps

static inline vec vflip(vec v, int bit) {
    if (bit == 0) return _mm256_permute_ps(v, 0xB1);
    if (bit == 1) return _mm256_permute_ps(v, 0x4E);
    return _mm256_permute2f128_ps(v, v, 1);
}

#define vload_half_twice(address) _mm256_broadcast_ps((const __m128 *)(address))

static inline vec vreverse(vec v) { return vflip(_mm256_permute_ps(v, 0x1B), 2); }

static inline vec vif_greater(vec a, vec b, vec yes, vec no) {
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_GT_OQ));
}

static inline __m128 vquarter_sums(vec v) {
    return _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
}

#include "x86_common.h"

static inline void vload_pairs(const float *source, const int *offsets, vec *left, vec *right) {
    vec a = _mm256_set_m128(two_pairs(source, offsets + 4), two_pairs(source, offsets));
    vec b = _mm256_set_m128(two_pairs(source, offsets + 6), two_pairs(source, offsets + 2));
    *left = _mm256_shuffle_ps(a, b, 0x88);
    *right = _mm256_shuffle_ps(a, b, 0xDD);
}
