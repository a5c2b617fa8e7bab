/* The Feistel network on eight indices a vector. */
#include <immintrin.h>

#include "sampler/permutation.h"

/* Multiplications take ten cycles on some CPUs, so several vectors go through side by side. */
enum { LANES = 8, VECTORS = 4 };

static inline __m256i hash_part(__m256i part, uint32_t key)
{
    const __m256i spread = _mm256_mullo_epi32(_mm256_add_epi32(part, _mm256_set1_epi32((int)key)),
                                              _mm256_set1_epi32((int)RF_FEISTEL_FIRST_FACTOR));
    return _mm256_mullo_epi32(_mm256_xor_si256(spread, _mm256_srli_epi32(spread, 15)),
                              _mm256_set1_epi32((int)RF_FEISTEL_SECOND_FACTOR));
}

static inline __m256i multiply_high(__m256i a, __m256i factor)
{
    const __m256i even = _mm256_srli_epi64(_mm256_mul_epu32(a, factor), 32);
    const __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(a, 32), factor);
    return _mm256_blend_epi32(even, odd, 0xaa);
}

void rf_feistel_run_avx2(const rf_permutation *permutation, uint32_t first, uint32_t count,
                         uint32_t *restrict images)
{
    const __m256i low_bits = _mm256_set1_epi32(permutation->low_bits);
    const __m256i other_bits = _mm256_set1_epi32(32 - permutation->low_bits);
    const __m256i low_mask = _mm256_set1_epi32((1 << permutation->low_bits) - 1);
    const __m256i high_count = _mm256_set1_epi32((int)permutation->high_count);
    uint32_t done = 0;
    for (; done + LANES * VECTORS <= count; done += LANES * VECTORS) {
        __m256i high[VECTORS], low[VECTORS];
        for (uint32_t v = 0; v < VECTORS; v++) {
            const __m256i index =
                _mm256_add_epi32(_mm256_set1_epi32((int)(first + done + v * LANES)),
                                 _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
            high[v] = _mm256_srlv_epi32(index, low_bits);
            low[v] = _mm256_and_si256(index, low_mask);
        }
        for (int round = 0; round < RF_PERMUTATION_ROUNDS; round++) {
            const uint32_t *keys = permutation->keys[round];
            for (int v = 0; v < VECTORS; v++) {
                const __m256i sum = _mm256_add_epi32(
                    high[v], multiply_high(hash_part(low[v], keys[0]), high_count));
                high[v] = _mm256_min_epu32(sum, _mm256_sub_epi32(sum, high_count));
            }
            for (int v = 0; v < VECTORS; v++)
                low[v] = _mm256_xor_si256(
                    low[v], _mm256_srlv_epi32(hash_part(high[v], keys[1]), other_bits));
        }
        for (int v = 0; v < VECTORS; v++)
            _mm256_storeu_si256((__m256i *)(images + done) + v,
                                _mm256_or_si256(_mm256_sllv_epi32(high[v], low_bits), low[v]));
    }
    rf_feistel_run(permutation, first + done, count - done, images + done);
}
