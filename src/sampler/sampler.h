/* Which units a batch holds. A sampler answers with ranges of positions in the sources' orders, and
 * does nothing but arithmetic. Any batch may be asked for; the next is cheapest. */
#ifndef RF_SAMPLER_SAMPLER_H
#define RF_SAMPLER_SAMPLER_H

#include "sampler/position.h"

/* Consecutive positions in one epoch of one shard of a source. */
typedef struct rf_range {
    int64_t source, shard, epoch, start, count;
    /* For reading ahead: where this rank's use of the epoch ends, and its run in the next, which is
     * empty if that is not known. */
    int64_t stop, next_start, next_stop;
} rf_range;

typedef struct rf_range_slice {
    uint32_t range, offset, count;
} rf_range_slice;

/* Where a batch ends, and what it is to be filled up to. */
typedef struct rf_batch_end {
    size_t slice;  /* One past its last. */
    int64_t valid; /* Its units. With none, its one slice has a unit to repeat. */
    int64_t size;  /* With the repeats. */
} rf_batch_end;

/* Some consecutive batches. Ranges run on from one to the next, and slices say who has what. All
 * zeros is empty. */
typedef struct rf_sample {
    rf_range *ranges;
    rf_range_slice *slices;
    rf_batch_end *batches;
    size_t range_count, slice_count, batch_count;
    size_t range_capacity, slice_capacity, batch_capacity;
} rf_sample;

void rf_sample_free(rf_sample *sample);

typedef struct rf_sampler rf_sampler;

/* `sampling` outlives the sampler. */
rf_status rf_sampler_open(const rf_sampling *sampling, rf_sampler **sampler, rf_error *error);
void rf_sampler_close(rf_sampler *sampler);

/* Adds this rank's batch at a position, which must have one. */
rf_status rf_sampler_add(rf_sampler *sampler, const rf_position *position, rf_sample *sample,
                         rf_error *error);

/* This rank's valid units in the position's epoch, from its first step on. */
rf_status rf_sampler_count(rf_sampler *sampler, const rf_position *position, int64_t *units,
                           rf_error *error);

#endif
