/* The distinct values of a column, and how often each occurs. Null and NaN are left out. */
#ifndef RF_EXPR_VALUE_COUNTS_H
#define RF_EXPR_VALUE_COUNTS_H

#include "column/column.h"

typedef struct rf_value_counts rf_value_counts;

/* `type` is flat or a string, and outlives the counter. Without `counts`, each value counts as 1.
 * Close it also after a failure. */
rf_status rf_value_counts_open(const rf_type *type, int64_t most_values, int64_t most_bytes,
                               bool counts, rf_value_counts **counter, rf_error *error);
void rf_value_counts_close(rf_value_counts *counter);

/* Any thread may call. Past `most_values` or `most_bytes`, it is RF_UNSUPPORTED. */
rf_status rf_value_counts_add(rf_value_counts *counter, const rf_column *column, rf_error *error);

/* In no fixed order. */
const rf_column *rf_value_counts_values(const rf_value_counts *counter);
/* The rows of the values that occur at least `min_count` times, ascending by value. Of more than
 * `max_size`, the most frequent stay, and the least of equals. The caller frees the rows. */
rf_status rf_value_counts_pick(const rf_value_counts *counter, int64_t min_count, int64_t max_size,
                               uint32_t **rows, int64_t *size, rf_error *error);

#endif
