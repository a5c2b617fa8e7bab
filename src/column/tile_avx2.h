/* The tiles that transpositions are made of. */
#ifndef RF_COLUMN_TILE_AVX2_H
#define RF_COLUMN_TILE_AVX2_H

#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>

enum { RF_VECTOR = 32, RF_HALF_VECTOR = 16 };

static inline __m256 rf_load_halves(const uint8_t *low, const uint8_t *high, int64_t at)
{
    return _mm256_loadu2_m128((const float *)(high + at), (const float *)(low + at));
}

/* Each half of `from[i]` is four values of one array. Vector i of `transposed` gets value i of
 * each. */
static inline __attribute__((always_inline)) void rf_transpose_fours(const __m256 *from,
                                                                     __m256 *transposed)
{
    const __m256 a = from[0], b = from[1], c = from[2], d = from[3];
    const __m256 ab_low = _mm256_unpacklo_ps(a, b), ab_high = _mm256_unpackhi_ps(a, b);
    const __m256 cd_low = _mm256_unpacklo_ps(c, d), cd_high = _mm256_unpackhi_ps(c, d);
    transposed[0] = _mm256_shuffle_ps(ab_low, cd_low, 0x44);
    transposed[1] = _mm256_shuffle_ps(ab_low, cd_low, 0xee);
    transposed[2] = _mm256_shuffle_ps(ab_high, cd_high, 0x44);
    transposed[3] = _mm256_shuffle_ps(ab_high, cd_high, 0xee);
}

/* Takes half a vector, from byte `at`, of each of RF_VECTOR / width arrays. Vector i of
 * `transposed` gets value i of each. `width` is 4 or 8. */
static inline __attribute__((always_inline)) void
rf_transpose_tile(const uint8_t *const *from, int64_t at, size_t width, __m256 *transposed)
{
    if (width == 8) {
        const __m256 a = rf_load_halves(from[0], from[2], at);
        const __m256 b = rf_load_halves(from[1], from[3], at);
        transposed[0] = _mm256_shuffle_ps(a, b, 0x44);
        transposed[1] = _mm256_shuffle_ps(a, b, 0xee);
        return;
    }
    const __m256 fours[4] = {
        rf_load_halves(from[0], from[4], at), rf_load_halves(from[1], from[5], at),
        rf_load_halves(from[2], from[6], at), rf_load_halves(from[3], from[7], at)};
    rf_transpose_fours(fours, transposed);
}

#endif
