/* The operations of vector.pxi for any processor, on the vector types of GCC and Clang. */
#ifndef __GNUC__
#include "scalar.h"
#else
#include <math.h>

typedef float vec __attribute__((vector_size(16)));
typedef int lane_mask __attribute__((vector_size(16)));
enum { LANE_BITS = 2, LANES = 4, TILE_ROWS = 2 };

static inline vec vsplat(float value) { return (vec){value, value, value, value}; }
static inline vec vsqrt(vec v) { return (vec){sqrtf(v[0]), sqrtf(v[1]), sqrtf(v[2]), sqrtf(v[3])}; }
static inline vec vload_half_twice(const float *p) { return (vec){p[0], p[1], p[0], p[1]}; }
static inline vec vreverse(vec v) { return (vec){v[3], v[2], v[1], v[0]}; }
static inline float vsum(vec v) { return (v[0] + v[2]) + (v[1] + v[3]); }

static inline vec vflip(vec v, int bit) {
    return bit == 0 ? (vec){v[1], v[0], v[3], v[2]} : (vec){v[2], v[3], v[0], v[1]};
}

static inline vec vif_greater(vec a, vec b, vec yes, vec no) {
    lane_mask greater = a > b;
    return (vec)((greater & (lane_mask)yes) | (~greater & (lane_mask)no));
}

#include "plain_c.h"
#endif
