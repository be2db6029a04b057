/* Stands in for the compiler's header, with SIMDe's emulation of the intrinsics on SSE2. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#ifndef _mm512_shuffle_f32x4 /* SIMDe 0.7 has the function without its alias. */
#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4
#endif
