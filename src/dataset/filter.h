/* Evaluating `where`, once. */
#ifndef RF_DATASET_FILTER_H
#define RF_DATASET_FILTER_H

#include "dataset/internal.h"

typedef struct rf_filter {
    rf_dataset *tested; /* The rows to test, with the predicate as their program. */
    rf_bytes text;      /* Canonical. */
    uint64_t key;       /* Tells its result from that of other filters over the source. */
    rf_mask *masks;     /* One for each block of `tested`. */
    rf_io io;
} rf_filter;

/* Compiles `where`. No mask is known yet. After a failure the filter may still be freed. */
rf_status rf_filter_init(rf_filter *filter, const rf_source *source, const rf_selection *rows,
                         const rf_scope *scope, const char *where, rf_error *error);
void rf_filter_free(rf_filter *filter);

/* Finds the masks that are not known, of every `parts`-th block from `part` on. */
rf_status rf_filter_evaluate(rf_filter *filter, int part, int parts, const rf_work *work,
                             rf_error *error);

/* Finds the remaining masks, and gives the rows that they keep. */
rf_status rf_filter_finish(rf_filter *filter, const rf_work *work, rf_selection **selection,
                           rf_error *error);

#endif
