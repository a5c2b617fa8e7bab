/* A batch between the batcher and the caller. */
#ifndef RF_BATCHER_BATCH_H
#define RF_BATCHER_BATCH_H

#include "column/column.h"

/* All zeros is empty. */
typedef struct rf_cut_batch {
    rf_column table;
    int64_t valid_rows, skipped_rows;
    int64_t lacking; /* If all its rows were lost: the repeats that must stand for them. */
    rf_buffer source, offsets; /* The members `source` and `group_offsets`, where they apply. */
    int64_t group_count;
} rf_cut_batch;

void rf_cut_batch_free(rf_cut_batch *batch);
/* Sources' types may be equal and yet be exported differently, as list and large_list are. So each
 * batch takes the one that the loader's schema has. */
void rf_cut_batch_adopt_type(rf_cut_batch *batch, const rf_type *type);

/* Gives a batch the rows that it lacks: copies of `filler`'s first row, or zeros if it has none. */
rf_status rf_cut_batch_fill(rf_cut_batch *batch, const rf_column *filler, rf_error *error);

/* Sets the array and members of `out`. Free `batch` afterwards. */
rf_status rf_cut_batch_export(rf_cut_batch *batch, bool is_packed, rf_layout layout, rf_batch *out,
                              rf_error *error);

#endif
