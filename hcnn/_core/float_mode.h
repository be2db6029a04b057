/* Makes this thread treat subnormal floats as zero, and puts its flags back afterwards.
   Calls nest, and setting the flags is slow, so on x86 only the outermost does. */
#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
enum { FLUSHING = 0x8040 }; /* flush-to-zero and denormals-are-zero */
static inline uint64_t flush_subnormals(void) {
    unsigned mode = _mm_getcsr();
    if ((mode & FLUSHING) != FLUSHING) _mm_setcsr(mode | FLUSHING);
    return mode;
}
static inline void restore_float_mode(uint64_t mode) {
    if ((mode & FLUSHING) != FLUSHING) _mm_setcsr((unsigned)mode);
}

#elif defined(__aarch64__)
static inline void restore_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static inline uint64_t flush_subnormals(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    restore_float_mode(mode | (1u << 24));
    return mode;
}

#else
static inline uint64_t flush_subnormals(void) { return 0; }
static inline void restore_float_mode(uint64_t mode) { (void)mode; }
#endif
