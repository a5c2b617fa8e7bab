/* Choice of kernels at run time. Files named *_avx2.c are built for AVX2 on x86-64 and left out
 * elsewhere, and *_neon.c are empty but on Arm. Each has a scalar twin that gives the same bits. */
#ifndef RF_BASE_CPU_H
#define RF_BASE_CPU_H

#include <stdbool.h>

#if defined(__x86_64__) && !defined(RF_NO_AVX2)
#define RF_HAVE_AVX2 1
#else
#define RF_HAVE_AVX2 0
#endif

#ifdef __aarch64__
#define RF_HAVE_NEON 1
#else
#define RF_HAVE_NEON 0
#endif

/* Whether the CPU has AVX2, BMI2, FMA, F16C and PCLMUL, and ROWFEED_NO_SIMD is unset. Cheap. */
bool rf_cpu_has_avx2(void);
/* Whether it is a 64-bit Arm, all of which have NEON, and ROWFEED_NO_SIMD is unset. Cheap. */
bool rf_cpu_has_neon(void);

#endif
