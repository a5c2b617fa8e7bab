/* Picking rows. Each function appends to an initialised column of an equal type. */
#ifndef RF_COLUMN_TAKE_H
#define RF_COLUMN_TAKE_H

#include "column/column.h"

/* out[i] = from[rows[i]], for values of `width` bytes. */
void rf_pick(void *out, const void *from, const uint32_t *rows, int64_t count, size_t width);

/* Rows of one column, which the caller has checked. The fastest way while `from` fits a cache. */
rf_status rf_take(rf_column *out, const rf_column *from, const uint32_t *rows, int64_t count,
                  rf_error *error);

/* The same, with a null for each row that is negative. */
rf_status rf_take_or_null(rf_column *out, const rf_column *from, const int64_t *rows, int64_t count,
                          rf_error *error);

/* `count` consecutive rows of a column. */
typedef struct rf_span {
    const rf_column *column;
    int64_t first, count;
} rf_span;

/* Runs of rows from any number of columns of any length, fetched ahead from memory. */
rf_status rf_gather(rf_column *out, const rf_span *spans, int64_t span_count, rf_error *error);

/* The rows whose byte in `keep` is not 0. */
rf_status rf_keep(rf_column *out, const rf_column *from, const uint8_t *keep, rf_error *error);

#endif
