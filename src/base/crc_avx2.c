/* Folds a message onto its last 16 bytes, which then have the same remainder as the whole. */
#include <immintrin.h>

#include "base/crc.h"

enum { LANES = 4, LANE_BYTES = 16 };

static __m128i load(const uint8_t *at)
{
    return _mm_loadu_si128((const __m128i *)at);
}

/* Moves `value` forward by the distance that `powers` stands for, and adds what lies there. */
static __m128i fold(__m128i value, __m128i powers, __m128i there)
{
    const __m128i low = _mm_clmulepi64_si128(value, powers, 0x00);
    const __m128i high = _mm_clmulepi64_si128(value, powers, 0x11);
    return _mm_xor_si128(_mm_xor_si128(low, high), there);
}

uint32_t rf_crc_avx2(rf_crc_kind kind, uint32_t crc, const void *data, size_t size)
{
    /* x^(d - 32) and x^(d + 32) modulo the polynomial, reflected, for a distance of d bits. */
    static const int64_t powers[][4] = {
        [RF_CRC_GZIP] = {0x1c6e41596, 0x154442bd4, 0x0ccaa009e, 0x1751997d0},
        [RF_CRC_CASTAGNOLI] = {0x9e4addf8, 0x740eef02, 0x14cd00bd6, 0xf20c0dfe}};
    const __m128i by_512_bits = _mm_set_epi64x(powers[kind][0], powers[kind][1]);
    const __m128i by_128_bits = _mm_set_epi64x(powers[kind][2], powers[kind][3]);
    const uint8_t *at = data;
    const uint8_t *end = at + size;

    __m128i lanes[LANES];
    for (int i = 0; i < LANES; i++, at += LANE_BYTES)
        lanes[i] = load(at);
    lanes[0] = _mm_xor_si128(lanes[0], _mm_cvtsi32_si128((int)~crc));
    while (end - at >= (ptrdiff_t)LANES * LANE_BYTES)
        for (int i = 0; i < LANES; i++, at += LANE_BYTES)
            lanes[i] = fold(lanes[i], by_512_bits, load(at));

    __m128i last = lanes[0];
    for (int i = 1; i < LANES; i++)
        last = fold(last, by_128_bits, lanes[i]);
    for (; at < end; at += LANE_BYTES)
        last = fold(last, by_128_bits, load(at));
    return rf_crc_scalar(kind, UINT32_MAX, &last, sizeof last);
}
