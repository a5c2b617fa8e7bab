#include "sampler/permutation.h"

#include <assert.h>

#include "base/cpu.h"
#include "base/random.h"

void rf_permutation_init(rf_permutation *permutation, int64_t size, uint64_t key)
{
    assert(size >= 1);
    permutation->size = size;
    if (size <= RF_PERMUTATION_TABLE) {
        for (int64_t i = 0; i < size; i++) {
            const uint64_t other = rf_below(rf_random_next(&key), (uint64_t)i + 1);
            permutation->forward[i] = (uint8_t)i;
            permutation->forward[i] = permutation->forward[other];
            permutation->forward[other] = (uint8_t)i;
        }
        for (int64_t i = 0; i < size; i++)
            permutation->backward[permutation->forward[i]] = (uint8_t)i;
        return;
    }
    const int bits = 64 - __builtin_clzll((uint64_t)size - 1);
    permutation->low_bits = bits / 2;
    permutation->high_count = (uint32_t)((size - 1) >> permutation->low_bits) + 1;
    for (int round = 0; round < RF_PERMUTATION_ROUNDS; round++) {
        const uint64_t both = rf_random_next(&key);
        permutation->keys[round][0] = (uint32_t)both;
        permutation->keys[round][1] = (uint32_t)(both >> 32);
    }
}

/* Its upper bits are the good ones. */
static inline uint32_t hash_part(uint32_t part, uint32_t key)
{
    const uint32_t spread = (part + key) * RF_FEISTEL_FIRST_FACTOR;
    return (spread ^ (spread >> 15)) * RF_FEISTEL_SECOND_FACTOR;
}

static inline uint32_t high_step(const rf_permutation *permutation, int round, uint32_t low)
{
    const uint64_t hash = hash_part(low, permutation->keys[round][0]);
    return (uint32_t)((hash * permutation->high_count) >> 32);
}

static inline uint32_t low_step(const rf_permutation *permutation, int round, uint32_t high)
{
    return hash_part(high, permutation->keys[round][1]) >> (32 - permutation->low_bits);
}

static inline int64_t pass_forward(const rf_permutation *permutation, int64_t index)
{
    uint32_t high = (uint32_t)(index >> permutation->low_bits);
    uint32_t low = (uint32_t)index & ((UINT32_C(1) << permutation->low_bits) - 1);
    for (int round = 0; round < RF_PERMUTATION_ROUNDS; round++) {
        high += high_step(permutation, round, low);
        high -= high >= permutation->high_count ? permutation->high_count : 0;
        low ^= low_step(permutation, round, high);
    }
    return (int64_t)high << permutation->low_bits | low;
}

static int64_t pass_backward(const rf_permutation *permutation, int64_t image)
{
    uint32_t high = (uint32_t)(image >> permutation->low_bits);
    uint32_t low = (uint32_t)image & ((UINT32_C(1) << permutation->low_bits) - 1);
    for (int round = RF_PERMUTATION_ROUNDS - 1; round >= 0; round--) {
        low ^= low_step(permutation, round, high);
        const uint32_t step = high_step(permutation, round, low);
        high += (high < step ? permutation->high_count : 0) - step;
    }
    return (int64_t)high << permutation->low_bits | low;
}

static int64_t walk_forward(const rf_permutation *permutation, int64_t index)
{
    do
        index = pass_forward(permutation, index);
    while (index >= permutation->size);
    return index;
}

int64_t rf_permute(const rf_permutation *permutation, int64_t index)
{
    return permutation->size <= RF_PERMUTATION_TABLE ? permutation->forward[index]
                                                     : walk_forward(permutation, index);
}

int64_t rf_unpermute(const rf_permutation *permutation, int64_t image)
{
    if (permutation->size <= RF_PERMUTATION_TABLE)
        return permutation->backward[image];
    do
        image = pass_backward(permutation, image);
    while (image >= permutation->size);
    return image;
}

void rf_feistel_run(const rf_permutation *permutation, uint32_t first, uint32_t count,
                    uint32_t *restrict images)
{
    for (uint32_t i = 0; i < count; i++)
        images[i] = (uint32_t)pass_forward(permutation, first + i);
}

void rf_permute_run(const rf_permutation *permutation, int64_t first, int64_t count,
                    uint32_t *images)
{
    const int64_t size = permutation->size;
    assert(size <= INT64_C(1) << 31 && first + count <= size);
    if (size <= RF_PERMUTATION_TABLE) {
        for (int64_t i = 0; i < count; i++)
            images[i] = permutation->forward[first + i];
        return;
    }
#if RF_HAVE_AVX2
    if (rf_cpu_has_avx2())
        rf_feistel_run_avx2(permutation, (uint32_t)first, (uint32_t)count, images);
    else
#endif
        rf_feistel_run(permutation, (uint32_t)first, (uint32_t)count, images);
    for (int64_t i = 0; i < count; i++)
        if (images[i] >= size)
            images[i] = (uint32_t)walk_forward(permutation, images[i]);
}
