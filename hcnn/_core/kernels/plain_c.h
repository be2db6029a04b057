/* The operations of vector.pxi that read the same for a float and for a compiler's vector of floats. */
#include <string.h>

static inline vec vload(const float *address) {
    vec v;
    memcpy(&v, address, sizeof v);
    return v;
}

static inline void vstore(float *address, vec v) { memcpy(address, &v, sizeof v); }
static inline vec vadd(vec a, vec b) { return a + b; }
static inline vec vsub(vec a, vec b) { return a - b; }
static inline vec vmul(vec a, vec b) { return a * b; }
static inline vec vdiv(vec a, vec b) { return a / b; }
static inline vec vfma(vec a, vec b, vec c) { return a * b + c; }
static inline vec vmax(vec a, vec b) { return vif_greater(a, b, a, b); }
static inline vec vmin(vec a, vec b) { return vif_greater(b, a, a, b); }

static inline void vadd_sums(float *out, vec a, vec b, vec c, vec d) {
    out[0] += vsum(a);
    out[1] += vsum(b);
    out[2] += vsum(c);
    out[3] += vsum(d);
}

#include "lane_by_lane.h"
