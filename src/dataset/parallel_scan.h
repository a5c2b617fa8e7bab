/* One parallel pass over all of a dataset's rows, a few MiB a thread at a time. */
#ifndef RF_DATASET_PARALLEL_SCAN_H
#define RF_DATASET_PARALLEL_SCAN_H

#include "dataset/compute.h"
#include "dataset/scan.h"

typedef struct rf_parallel_scan_options {
    bool outputs;        /* Compute the outputs; otherwise give the source columns. */
    const char *stage;   /* Its progress is reported in rows. */
    const rf_work *work; /* May be NULL. */
    rf_io *io;           /* May be NULL. */
    int64_t first, end;  /* Only these rows, if `end` is set. */
    rf_skips *skips;     /* If set, rows that cannot be read or computed are left out. */
    bool will_compute;   /* The consumer computes the outputs, so chunks are sized for that. */
    int64_t chunk_bytes; /* If not 0, about the most that a consumer gets at once. */
} rf_parallel_scan_options;

/* Gives `function` every row once. Many threads call it at once, in no fixed order. */
rf_status rf_parallel_scan(const rf_dataset *dataset, const rf_parallel_scan_options *options,
                           rf_scan_consumer function, void *context, rf_error *error);

/* Fails for an outline, which has no rows to read. `action` completes "cannot ...". */
rf_status rf_check_readable(const rf_dataset *dataset, const char *action, rf_error *error);

#endif
