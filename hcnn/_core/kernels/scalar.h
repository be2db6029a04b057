/* The operations of vector.pxi on single floats, for rows that do not fill a vector. */
#include <math.h>

typedef float vec;
enum { LANE_BITS = 0, LANES = 1, TILE_ROWS = 3 };

#define vsqrt sqrtf
static inline vec vsplat(float value) { return value; }
static inline vec vflip(vec v, int bit) { return (void)bit, v; }
static inline vec vload_half_twice(const float *address) { return *address; }
static inline vec vreverse(vec v) { return v; }
static inline vec vif_greater(vec a, vec b, vec yes, vec no) { return a > b ? yes : no; }
static inline float vsum(vec v) { return v; }

#include "plain_c.h"
