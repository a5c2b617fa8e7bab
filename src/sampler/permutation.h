/* A keyed permutation of [0, size) that is computed, not stored, so any thread can find any
 * element, in either direction, at any size.
 *
 * A number is split into a high and a low part, each of about half its bits, and a Feistel network
 * adds a hash of each part to the other in turn. The few results past `size` go round again.
 * Such networks are biased on tiny domains, so those get a Fisher-Yates table. */
#ifndef RF_SAMPLER_PERMUTATION_H
#define RF_SAMPLER_PERMUTATION_H

#include <stdint.h>

enum { RF_PERMUTATION_ROUNDS = 4, RF_PERMUTATION_TABLE = 256 };

typedef struct rf_permutation {
    int64_t size; /* From 1 to 2^62. */
    int low_bits;
    uint32_t high_count;
    uint32_t keys[RF_PERMUTATION_ROUNDS][2];
    uint8_t forward[RF_PERMUTATION_TABLE], backward[RF_PERMUTATION_TABLE];
} rf_permutation;

void rf_permutation_init(rf_permutation *permutation, int64_t size, uint64_t key);

int64_t rf_permute(const rf_permutation *permutation, int64_t index);
int64_t rf_unpermute(const rf_permutation *permutation, int64_t image);

/* rf_permute of `count` consecutive indices, for a size of at most 2^31. */
void rf_permute_run(const rf_permutation *permutation, int64_t first, int64_t count,
                    uint32_t *images);

/* rf_permute_run's kernel: one pass through the network, which may land past `size`. */
void rf_feistel_run(const rf_permutation *permutation, uint32_t first, uint32_t count,
                    uint32_t *images);
void rf_feistel_run_avx2(const rf_permutation *permutation, uint32_t first, uint32_t count,
                         uint32_t *images);

#define RF_FEISTEL_FIRST_FACTOR UINT32_C(0x9e3779b1)
#define RF_FEISTEL_SECOND_FACTOR UINT32_C(0x85ebca77)

#endif
