#include "base/cpu.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "rowfeed.h"

#if RF_HAVE_AVX2
#include <cpuid.h>
#endif

static bool detect_vectors(void)
{
    const char *off = getenv("ROWFEED_NO_SIMD");
    if (off && *off && strcmp(off, "0") != 0)
        return false;
#if RF_HAVE_AVX2
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           __builtin_cpu_supports("fma") && __builtin_cpu_supports("pclmul") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
#else
    return RF_HAVE_NEON;
#endif
}

static bool uses_vectors(void)
{
    static _Atomic int known = -1;
    if (atomic_load_explicit(&known, memory_order_relaxed) < 0)
        known = detect_vectors();
    return atomic_load_explicit(&known, memory_order_relaxed);
}

bool rf_cpu_has_avx2(void)
{
    return RF_HAVE_AVX2 && uses_vectors();
}

bool rf_cpu_has_neon(void)
{
    return RF_HAVE_NEON && uses_vectors();
}

const char *rf_instruction_set(void)
{
    return rf_cpu_has_avx2() ? "avx2" : rf_cpu_has_neon() ? "neon" : "none";
}

const char *rf_version(void)
{
    return RF_VERSION;
}
