/* Nothing but independent FMAs, on the vectors of the header that ISA_HEADER names. */
#include ISA_HEADER

/* Named sums: compilers have been seen to keep an array of them in memory. */
#define EACH_SUM(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)
#define DECLARE(i) vec sum##i = vsplat(seed + i);
#define ADVANCE(i) sum##i = vfma(factor, factor, sum##i);
#define COLLECT(i) *result += vsum(sum##i);

/* Returns the flops done. */
double run_fmas(long steps, float seed, float *result) {
    vec factor = vsplat(seed);
    EACH_SUM(DECLARE)
    for (long step = 0; step < steps; step++) {
        EACH_SUM(ADVANCE)
    }
    EACH_SUM(COLLECT)
    return 2.0 * 12 * LANES * steps;
}
