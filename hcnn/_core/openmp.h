/* The little that the core needs from OpenMP, with stand-ins for a build without it. */
#ifdef _OPENMP
#include <omp.h>
#define HCNN_OPENMP _OPENMP
#else
#define HCNN_OPENMP 0
#define omp_get_max_threads() 1
#define omp_get_num_procs() 1
#define omp_get_wtime() 0.0
#endif

#if defined(_OPENMP) && defined(__linux__)
/* Weak and declared here, because runtimes and headers older than OpenMP 5 lack it. */
extern int hcnn_pause_all(int kind) __asm__("omp_pause_resource_all") __attribute__((weak));
static inline void hcnn_stop_workers(void) {
    if (hcnn_pause_all) hcnn_pause_all(1 /* omp_pause_soft */);
}
#else
static inline void hcnn_stop_workers(void) {}
#endif
