/* What a sampler answers with: ranges of positions in the sources' orders. */
#ifndef RF_SAMPLER_SAMPLE_H
#define RF_SAMPLER_SAMPLE_H

#include "base/memory.h"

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

/* Adds a slice. `*last` remembers a range of the sample that the next may be joined to. */
rf_status rf_sample_add(rf_sample *sample, const rf_range *range, size_t *last, rf_error *error);

#endif
