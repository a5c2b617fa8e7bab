/* One parallel pass over all of a dataset's rows, a few MiB a thread at a time. */
#ifndef RF_DATASET_PARALLEL_SCAN_H
#define RF_DATASET_PARALLEL_SCAN_H

#include "dataset/scan.h"

typedef struct rf_parallel_scan_options {
    bool outputs;        /* Compute the outputs; otherwise give the source columns. */
    const char *stage;   /* Its progress is reported in rows. */
    const rf_work *work; /* May be NULL. */
    rf_io *io;           /* May be NULL. */
} rf_parallel_scan_options;

/* Receives consecutive rows from `first` on. Many threads call it at once, in no fixed order.
 * It may move the table away, and leave zeros. */
typedef rf_status (*rf_scan_consumer)(void *context, int64_t first, rf_column *table,
                                      rf_error *error);

/* Gives `function` every row once. */
rf_status rf_parallel_scan(const rf_dataset *dataset, const rf_parallel_scan_options *options,
                           rf_scan_consumer function, void *context, rf_error *error);

/* Fails for an outline, which has no rows to read. `action` completes "cannot ...". */
rf_status rf_check_readable(const rf_dataset *dataset, const char *action, rf_error *error);

#endif
