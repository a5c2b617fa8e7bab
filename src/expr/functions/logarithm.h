/* log and log1p of float32, within one unit in the last place and the same on every CPU.
 *
 * With u = 2^k (1 + f) and 1 + f within a factor of sqrt(2) of 1, log u = k log 2 + log(1 + f).
 * With s = f / (2 + f), log(1 + f) = 2 atanh s, a short series in s^2. For log1p, u is 1 + x
 * rounded, and what rounding lost comes back as one more term. No step is fused, so the vector
 * and the scalar code round alike. */
#ifndef RF_EXPR_LOGARITHM_H
#define RF_EXPR_LOGARITHM_H

#include <stdbool.h>
#include <stdint.h>

#define RF_LOG2_HEAD 0x1.62e4p-1F /* Its product with any exponent is exact. */
#define RF_LOG2_TAIL 0x1.7f7d1cp-20F

enum { RF_SQRT_HALF_BITS = 0x3f3504f3, RF_FLOAT_FRACTION_BITS = 23 };

/* `out` may be `values`. */
void rf_logarithms(const float *values, int64_t count, bool plus_one, float *out);

void rf_logarithms_scalar(const float *values, int64_t count, bool plus_one, float *out);
void rf_logarithms_avx2(const float *values, int64_t count, bool plus_one, float *out);
void rf_logarithms_neon(const float *values, int64_t count, bool plus_one, float *out);

#endif
