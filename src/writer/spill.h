/* Rows on their way to given positions, sorted into buckets in a scratch file. A bucket is a run of
 * positions, and its rows are in no order. The file has no name, so not even a kill leaves it. */
#ifndef RF_WRITER_SPILL_H
#define RF_WRITER_SPILL_H

#include "column/column.h"

/* Rows, and an int64 for each: the position that it will have. */
typedef struct rf_placed_rows {
    rf_column table, positions;
} rf_placed_rows;

/* After a failure they may still be freed. */
rf_status rf_placed_rows_init(rf_placed_rows *rows, const rf_type *type, rf_error *error);
void rf_placed_rows_clear(rf_placed_rows *rows);
void rf_placed_rows_free(rf_placed_rows *rows);

typedef struct rf_spill rf_spill;

/* `starts` has each bucket's first position, then the end. All arguments outlive the spill. */
rf_status rf_spill_open(const char *folder, const rf_type *type, const int64_t *starts,
                        int64_t buckets, rf_spill **spill, rf_error *error);
void rf_spill_close(rf_spill *spill);

/* Many threads may add at once. There are fewer than 2^32 rows. */
rf_status rf_spill_add(rf_spill *spill, const rf_placed_rows *rows, rf_error *error);

/* The rest is for when all rows are in. Each bucket is used by one thread. */

/* What a bucket's remaining rows take. */
int64_t rf_spill_bytes(const rf_spill *spill, int64_t bucket);
/* Moves a bucket's rows to the end of `rows`, until none is left or about `bytes` have come. */
rf_status rf_spill_take(rf_spill *spill, int64_t bucket, int64_t bytes, rf_placed_rows *rows,
                        rf_error *error);

#endif
