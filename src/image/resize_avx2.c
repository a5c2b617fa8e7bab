/* Both passes put two taps side by side as 16-bit numbers, for one multiply-and-add. */
#include <immintrin.h>
#include <string.h>

#include "image/resize.h"

static inline __m256i add_products(__m256i sums, __m256i pairs, __m256i weights)
{
    return _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, weights));
}

/* In each half, the four sums of sums[0] as bytes, then those of sums[1], and so on. */
static inline __m256i to_bytes(const __m256i sums[4], int32_t shift)
{
    const __m256i by = _mm256_set1_epi32(shift);
    return _mm256_packus_epi16(
        _mm256_packs_epi32(_mm256_srav_epi32(sums[0], by), _mm256_srav_epi32(sums[1], by)),
        _mm256_packs_epi32(_mm256_srav_epi32(sums[2], by), _mm256_srav_epi32(sums[3], by)));
}

static void blend_rows(rf_pixels rows, const int16_t *weights, int32_t taps, int32_t shift,
                       size_t size, uint8_t *out)
{
    const __m256i zero = _mm256_setzero_si256(), half = _mm256_set1_epi32(1 << (shift - 1));
    for (size_t at = 0; at < size; at += sizeof(__m256i)) {
        __m256i sums[4] = {half, half, half, half};
        for (int32_t k = 0; k < taps; k += 2) {
            /* After an odd last tap comes a weight of 0, and perhaps no row. */
            const uint8_t *upper = rows.data + (size_t)k * rows.row_bytes + at;
            const uint8_t *lower = k + 1 < taps ? upper + rows.row_bytes : upper;
            const __m256i a = _mm256_loadu_si256((const __m256i *)upper);
            const __m256i b = _mm256_loadu_si256((const __m256i *)lower);
            const __m256i both = _mm256_broadcastd_epi32(_mm_loadu_si32(weights + k));
            const __m256i low = _mm256_unpacklo_epi8(a, b), high = _mm256_unpackhi_epi8(a, b);
            sums[0] = add_products(sums[0], _mm256_unpacklo_epi8(low, zero), both);
            sums[1] = add_products(sums[1], _mm256_unpackhi_epi8(low, zero), both);
            sums[2] = add_products(sums[2], _mm256_unpacklo_epi8(high, zero), both);
            sums[3] = add_products(sums[3], _mm256_unpackhi_epi8(high, zero), both);
        }
        _mm256_storeu_si256((__m256i *)(out + at), to_bytes(sums, shift));
    }
}

/* The channels' sums for result i in the low half, and for result i + 4 in the high one. */
static inline __m256i filter_two(const uint8_t *row, const rf_resampler *filter, size_t taps,
                                 size_t i)
{
    const __m256i front = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, -1, -1, -1, -1));
    const __m256i back = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(8, -1, 12, -1, 9, -1, 13, -1, 10, -1, 14, -1, -1, -1, -1, -1));
    const uint8_t *a = row + (size_t)filter->offsets[i] * RF_PIXEL_BYTES;
    const uint8_t *b = row + (size_t)filter->offsets[i + 4] * RF_PIXEL_BYTES;
    const int16_t *of_a = filter->weights + i * taps, *of_b = of_a + 4 * taps;
    __m256i sums = _mm256_set1_epi32(1 << (filter->shift - 1));
    for (size_t k = 0; k < taps; k += RF_TAP_GROUP) {
        const __m256i pixels = _mm256_loadu2_m128i((const __m128i *)(b + k * RF_PIXEL_BYTES),
                                                   (const __m128i *)(a + k * RF_PIXEL_BYTES));
        /* The upper 8 bytes of each load are unused, and may lie in the slack. */
        const __m256i weights =
            _mm256_loadu2_m128i((const __m128i *)(of_b + k), (const __m128i *)(of_a + k));
        sums = add_products(sums, _mm256_shuffle_epi8(pixels, front),
                            _mm256_shuffle_epi32(weights, 0x00));
        sums = add_products(sums, _mm256_shuffle_epi8(pixels, back),
                            _mm256_shuffle_epi32(weights, 0x55));
    }
    return sums;
}

static inline __attribute__((always_inline)) void filter_with(const uint8_t *row,
                                                              rf_resampler filter, size_t taps,
                                                              int32_t channels, size_t plane_bytes,
                                                              uint8_t *out)
{
    const __m256i by_channel = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
    const __m256i join_halves = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    const size_t size = (size_t)filter.size;
    for (size_t i = 0; i < size; i += RF_RESULT_GROUP) {
        const __m256i sums[4] = {
            filter_two(row, &filter, taps, i), filter_two(row, &filter, taps, i + 1),
            filter_two(row, &filter, taps, i + 2), filter_two(row, &filter, taps, i + 3)};
        const __m256i bytes = _mm256_shuffle_epi8(to_bytes(sums, filter.shift), by_channel);
        uint8_t planes[RF_PIXEL_BYTES][RF_RESULT_GROUP];
        _mm256_storeu_si256((__m256i *)planes, _mm256_permutevar8x32_epi32(bytes, join_halves));
        for (size_t channel = 0; channel < (size_t)channels; channel++) {
            if (i + RF_RESULT_GROUP <= size)
                memcpy(out + channel * plane_bytes + i, planes[channel], RF_RESULT_GROUP);
            else
                memcpy(out + channel * plane_bytes + i, planes[channel], size - i);
        }
    }
}

static void filter_row(const uint8_t *row, const rf_resampler *filter, int32_t channels,
                       size_t plane_bytes, uint8_t *out)
{
    /* Colour at half size or more is the usual case, and constants unroll its loops. */
    if (filter->taps == RF_TAP_GROUP && channels == 3)
        filter_with(row, *filter, RF_TAP_GROUP, 3, plane_bytes, out);
    else
        filter_with(row, *filter, (size_t)filter->taps, channels, plane_bytes, out);
}

const rf_resize_kernels rf_resize_avx2 = {blend_rows, filter_row};
