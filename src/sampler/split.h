/* How rows are split over ranks and steps. Each rank works it out alone and gets the same answer.
 *
 * Rank r takes the r-th of equal runs; the first ranks take the rows left over. A rank that is
 * short takes the shortfall out of its last batches. After any step, the ranks have handed out an
 * equal split of some total, so that one number says where every rank is. */
#ifndef RF_SAMPLER_SPLIT_H
#define RF_SAMPLER_SPLIT_H

#include "base/error.h"
#include "base/math.h"

typedef struct rf_shape {
    int64_t world_size, batch_size, min_batch_size;
    rf_remainder remainder;
    int64_t accumulation; /* A rank's batches in a step. A split counts steps, and ignores it. */
} rf_shape;

typedef struct rf_split {
    rf_shape shape;
    int64_t steps;
    int64_t rows;    /* That the ranks share: all, unless some are dropped. */
    int64_t repeats; /* That make up `min_batch_size`, over all ranks. */
} rf_split;

rf_split rf_split_of(int64_t rows, rf_shape shape);

/* Where a rank's run starts when `rows` are split; with rank == ranks, their end. */
static inline int64_t rf_run_start(int64_t rows, int64_t ranks, int64_t rank)
{
    return rows / ranks * rank + rf_min(rank, rows % ranks);
}

static inline int64_t rf_run_size(int64_t rows, int64_t ranks, int64_t rank)
{
    return rows / ranks + (rank < rows % ranks);
}

/* The valid rows in the steps before `step`: of one rank, and of all. */
int64_t rf_split_before(const rf_split *split, int64_t rank, int64_t step);
int64_t rf_split_handed(const rf_split *split, int64_t step);

/* A run of steps that ended before its epoch did: `ranks` ranks split the first `shared` of the
 * rows that were left, and handed out `handed` of them. */
typedef struct rf_cut {
    int64_t ranks, shared, handed;
} rf_cut;

/* The positions of an epoch that are not yet handed out: ascending intervals, laid end to end. */
typedef struct rf_remaining {
    int64_t *positions; /* Where each interval starts in the epoch... */
    int64_t *starts;    /* ...and among the remaining; then how many remain. */
    int64_t count;
} rf_remaining;

/* What the cuts leave of `rows`. After a failure it may still be freed. */
rf_status rf_remaining_init(rf_remaining *remaining, int64_t rows, const rf_cut *cuts,
                            size_t cut_count, rf_error *error);
void rf_remaining_free(rf_remaining *remaining);

static inline int64_t rf_remaining_rows(const rf_remaining *remaining)
{
    return remaining->starts[remaining->count];
}

/* The position of the `index`-th remaining row. Lowers `*count` to the rest of its interval. */
int64_t rf_remaining_at(const rf_remaining *remaining, int64_t index, int64_t *count);

#endif
