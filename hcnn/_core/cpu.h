/* Whether both the processor and the operating system support an instruction set. */
#if defined(__x86_64__) && defined(__GNUC__)
static int has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
static int has_avx512(void) { return has_avx2() && __builtin_cpu_supports("avx512f"); }

#elif defined(_M_X64)
#include <intrin.h>
static int has_cpuid_bits(int leaf, int word, unsigned bits) {
    int words[4];
    __cpuid(words, 0);
    if (words[0] < leaf) return 0;
    __cpuidex(words, leaf, 0);
    return ((unsigned)words[word] & bits) == bits;
}
static int has_avx2(void) { /* FMA, OSXSAVE and AVX; AVX2; the system saves the wide registers */
    return has_cpuid_bits(1, 2, 0x18001000) && has_cpuid_bits(7, 1, 0x20) && (_xgetbv(0) & 0x6) == 0x6;
}
static int has_avx512(void) { /* F, DQ, CD, BW and VL, all of which /arch:AVX512 may use */
    return has_avx2() && has_cpuid_bits(7, 1, 0xD0030000) && (_xgetbv(0) & 0xE6) == 0xE6;
}

#else
#define has_avx2() 0
#define has_avx512() 0
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define has_neon() 1
#else
#define has_neon() 0
#endif
