/* vload_pairs through memory, for instruction sets without a better way. */
#include <string.h>

static inline void vload_pairs(const float *source, const int *offsets, vec *left, vec *right) {
    float pairs[LANES][2], lefts[LANES], rights[LANES];
    for (int lane = 0; lane < LANES; lane++) memcpy(pairs[lane], source + offsets[lane], sizeof pairs[lane]);
    for (int lane = 0; lane < LANES; lane++) lefts[lane] = pairs[lane][0], rights[lane] = pairs[lane][1];
    *left = vload(lefts);
    *right = vload(rights);
}
