#include "expr/functions/logarithm.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/cpu.h"

static float logarithm(float x, bool plus_one)
{
    float u = plus_one ? 1 + x : x;
    if (!(u > 0) || isinf(u))
        return u == 0 ? -INFINITY : u > 0 ? INFINITY : NAN;
    const float lost = plus_one ? (x - (u - 1)) / u : 0;
    const int32_t lift = u < FLT_MIN ? RF_FLOAT_FRACTION_BITS : 0;
    u *= (float)(1 << lift);

    int32_t bits;
    memcpy(&bits, &u, sizeof bits);
    bits -= RF_SQRT_HALF_BITS;
    const int32_t exponent = (bits >> RF_FLOAT_FRACTION_BITS) - lift;
    bits = (bits & ((1 << RF_FLOAT_FRACTION_BITS) - 1)) + RF_SQRT_HALF_BITS;
    memcpy(&u, &bits, sizeof u);

    const float k = (float)exponent, f = u - 1, s = f / (2 + f), z = s * s;
    const float series = z * (2.F / 3 + z * (2.F / 5 + z * (2.F / 7 + z * (2.F / 9))));
    const float half_square = 0.5F * f * f;
    const float small = s * (half_square + series) + (k * RF_LOG2_TAIL + lost);
    return k * RF_LOG2_HEAD + (f + (small - half_square));
}

void rf_logarithms_scalar(const float *values, int64_t count, bool plus_one, float *out)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = logarithm(values[i], plus_one);
}

void rf_logarithms(const float *values, int64_t count, bool plus_one, float *out)
{
#if RF_HAVE_AVX2
    if (rf_cpu_has_avx2()) {
        rf_logarithms_avx2(values, count, plus_one, out);
        return;
    }
#elif RF_HAVE_NEON
    if (rf_cpu_has_neon()) {
        rf_logarithms_neon(values, count, plus_one, out);
        return;
    }
#endif
    rf_logarithms_scalar(values, count, plus_one, out);
}
