/* The scalar steps, four at a time. A group with a value that is not an ordinary positive number
 * is left to the scalar code. */
#include "base/cpu.h"
#include "expr/functions/logarithm.h"

#if RF_HAVE_NEON

#include <arm_neon.h>
#include <float.h>

enum { LANES = 4 };

static inline float32x4_t log_of_normal(float32x4_t u, float32x4_t lost)
{
    const int32x4_t bits = vreinterpretq_s32_f32(u) - (int32_t)RF_SQRT_HALF_BITS;
    const int32x4_t fraction = bits & ((1 << RF_FLOAT_FRACTION_BITS) - 1);
    const float32x4_t k = vcvtq_f32_s32(vshrq_n_s32(bits, RF_FLOAT_FRACTION_BITS));
    const float32x4_t f = vreinterpretq_f32_s32(fraction + (int32_t)RF_SQRT_HALF_BITS) - 1;
    const float32x4_t s = f / (2 + f), z = s * s;
    const float32x4_t series = z * (2.F / 3 + z * (2.F / 5 + z * (2.F / 7 + z * (2.F / 9))));
    const float32x4_t half_square = 0.5F * f * f;
    const float32x4_t small = s * (half_square + series) + (k * RF_LOG2_TAIL + lost);
    return k * RF_LOG2_HEAD + (f + (small - half_square));
}

void rf_logarithms_neon(const float *values, int64_t count, bool plus_one, float *out)
{
    const int64_t whole = count - count % LANES;
    for (int64_t i = 0; i < whole; i += LANES) {
        const float32x4_t x = vld1q_f32(values + i), u = plus_one ? 1 + x : x;
        const float32x4_t lost = plus_one ? (x - (u - 1)) / u : vdupq_n_f32(0);
        if (vminvq_u32(vcgeq_f32(u, vdupq_n_f32(FLT_MIN)) & vcleq_f32(u, vdupq_n_f32(FLT_MAX))))
            vst1q_f32(out + i, log_of_normal(u, lost));
        else
            rf_logarithms_scalar(values + i, LANES, plus_one, out + i);
    }
    rf_logarithms_scalar(values + whole, count - whole, plus_one, out + whole);
}

#endif
