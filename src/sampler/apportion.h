/* How many of a mix's first n slots each source fills, where there are shards.
 *
 * The sources are halved by weight, again and again, and each half gets its share of the slots,
 * rounded. So no count ever falls as n grows, each stays within a unit or two of its share, and any
 * n costs the same. */
#ifndef RF_SAMPLER_APPORTION_H
#define RF_SAMPLER_APPORTION_H

#include "base/memory.h"

typedef struct rf_apportioner {
    int64_t source_count;
    int64_t *weight_starts; /* A running total. */
} rf_apportioner;

/* Its memory is the arena's. */
rf_status rf_apportioner_init(rf_apportioner *apportioner, const int64_t *weights, size_t count,
                              rf_arena *arena, rf_error *error);
void rf_apportion(const rf_apportioner *apportioner, int64_t slots, int64_t *counts);

#endif
