/* From source columns to outputs. A failure that one row causes names that row and its file. */
#ifndef RF_DATASET_COMPUTE_H
#define RF_DATASET_COMPUTE_H

#include "dataset/row_error.h"

typedef struct rf_computation {
    const rf_program *program;
    const rf_type *type;  /* If set, the outputs are cast to it... */
    const rf_type *dense; /* ...and if this is, then made dense. */
    rf_skips *skips;      /* If set, rows that fail are left out. */
    uint64_t draw_seed;   /* With a row's number, its key for draws. */
} rf_computation;

/* Where the rows of a table came from. */
typedef struct rf_provenance {
    /* Gives a row's number, and sets its dataset. Only a failure calls it. */
    int64_t (*locate)(const void *context, int64_t row, const rf_dataset **dataset);
    const void *context;
    const uint64_t *draw_keys; /* One for each row, if the program draws. */
    /* A byte a row, not 0 for one that is left out. If it has no data, a failure makes it. */
    rf_buffer *lost;
} rf_provenance;

/* Initialises `outputs` to the rows that are not lost. Frees `sources`. */
rf_status rf_compute(const rf_computation *computation, const rf_provenance *provenance,
                     rf_column *sources, rf_column *outputs, rf_error *error);

/* Receives consecutive rows from `first` on. It may move the table away, and leave zeros. */
typedef rf_status (*rf_scan_consumer)(void *context, int64_t first, rf_column *table,
                                      rf_error *error);

/* The same for consecutive rows of a dataset. `consumer` gets each run that is left. */
rf_status rf_compute_run(const rf_computation *computation, const rf_dataset *dataset,
                         int64_t first, rf_column *sources, rf_scan_consumer consumer,
                         void *context, rf_error *error);

/* The same for any rows of a dataset, numbered as below. `dense` may be NULL. */
rf_status rf_compute_picked(const rf_dataset *dataset, const rf_type *dense, const int64_t *rows,
                            rf_column *sources, rf_column *outputs, rf_error *error);

/* Initialises `outputs` from a table of source columns, whose buffers it may share. Its row i is
 * the dataset's row `rows[i]`, which counts from the end if negative, or else `first + i`. Draws
 * follow from that number alone, and a row that fails is named with its file. */
rf_status rf_dataset_compute(const rf_dataset *dataset, const rf_column *sources,
                             const int64_t *rows, int64_t first, rf_column *outputs,
                             rf_error *error);
/* The same for a dataset whose program is a predicate. See rf_predicate_run. */
rf_status rf_dataset_test(const rf_dataset *dataset, const rf_column *sources, int64_t first,
                          uint8_t *keep, rf_error *error);

#endif
