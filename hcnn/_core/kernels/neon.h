/* The operations of vector.pxi for 64-bit Arm. */
#ifdef __x86_64__ /* The other half of a universal macOS build, which is never loaded. */
#include "scalar.h"
#else
#include <arm_neon.h>

typedef float32x4_t vec;
enum { LANE_BITS = 2, LANES = 4, TILE_ROWS = 4 };

#define vload vld1q_f32
#define vstore vst1q_f32
#define vsplat vdupq_n_f32
#define vadd vaddq_f32
#define vsub vsubq_f32
#define vmul vmulq_f32
#define vdiv vdivq_f32
#define vmax vmaxq_f32
#define vmin vminq_f32
#define vsqrt vsqrtq_f32
#define vsum vaddvq_f32

static inline vec vfma(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
static inline vec vflip(vec v, int bit) { return bit == 0 ? vrev64q_f32(v) : vextq_f32(v, v, 2); }
static inline vec vload_half_twice(const float *p) { return vcombine_f32(vld1_f32(p), vld1_f32(p)); }
static inline vec vreverse(vec v) { return vflip(vflip(v, 0), 1); }
static inline vec vif_greater(vec a, vec b, vec yes, vec no) { return vbslq_f32(vcgtq_f32(a, b), yes, no); }

static inline void vadd_sums(float *out, vec a, vec b, vec c, vec d) {
    vstore(out, vadd(vload(out), vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d))));
}

#include "lane_by_lane.h"
#endif
