/* Turns a sample into batches: gathers the leased rows, computes the outputs, cuts them where the
 * batches end, and adds repeats. It starts no threads, and does not know what kind a reader is.
 *
 * A job is a few consecutive batches. Its leases are divided into parts, which may be computed on
 * different threads at once. When all have been, one thread cuts the batches. */
#ifndef RF_BATCHER_BATCHER_H
#define RF_BATCHER_BATCHER_H

#include "batcher/batch.h"
#include "reader/reader.h"

/* What the batches of one dataset or mix are like. It borrows everything. */
typedef struct rf_batch_format {
    const rf_batching *batching;   /* Or NULL. */
    const rf_program *batch_stage; /* What is computed from whole batches, or NULL. */
    const rf_type *dense;          /* If set, that stage's outputs are made dense. */
    const int64_t *places; /* Of a mix: what `source` calls each of the sampler's sources. */
    rf_shape shape;
} rf_batch_format;

/* Consecutive leases whose rows go through one program together. */
typedef struct rf_job_part {
    size_t first, stop;
    rf_gathered rows; /* Once it is computed, the table has the outputs that are not lost. */
} rf_job_part;

/* All zeros is empty. */
typedef struct rf_job {
    rf_sample sample;
    rf_lease *leases; /* Of the sample's ranges, end to end. */
    size_t lease_count, lease_capacity;
    rf_job_part *parts;
    size_t part_count, part_capacity;
    int64_t part_units;    /* In the last. */
    rf_cut_batch *batches; /* One for each of the sample's. */
} rf_job;

/* Leases the sample's next range. No part gets more than `part_limit` units. */
rf_status rf_job_lease(rf_job *job, rf_reader *reader, const rf_range *range, int64_t part_limit,
                       rf_error *error);
/* The part's leases are ready. */
rf_status rf_job_compute(rf_job *job, size_t part, rf_scratch *scratch, rf_stats *stats,
                         rf_error *error);
rf_status rf_job_cut(rf_job *job, const rf_batch_format *format, rf_scratch *scratch,
                     rf_error *error);
/* Its leases have been released. */
void rf_job_free(rf_job *job);

#endif
