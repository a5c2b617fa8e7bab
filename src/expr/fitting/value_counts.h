/* The distinct values of a column, and how often each occurs. Null and NaN are left out. */
#ifndef RF_EXPR_VALUE_COUNTS_H
#define RF_EXPR_VALUE_COUNTS_H

#include "column/column.h"

enum { RF_MAX_COUNTED_BYTES = 1 << 28 };

typedef struct rf_value_counts rf_value_counts;

/* `type` is flat or a string, and outlives the counter. */
rf_status rf_value_counts_open(const rf_type *type, int64_t most_values, bool counts,
                               rf_value_counts **counter, rf_error *error);
void rf_value_counts_close(rf_value_counts *counter);

/* Any thread may call. Past `most_values` or RF_MAX_COUNTED_BYTES, it is RF_UNSUPPORTED. */
rf_status rf_value_counts_add(rf_value_counts *counter, const rf_column *column, rf_error *error);

/* In no fixed order. */
const rf_column *rf_value_counts_values(const rf_value_counts *counter);
/* The rows of those values, ascending by value. The caller frees them. */
rf_status rf_value_counts_sort(const rf_value_counts *counter, uint32_t **rows, rf_error *error);
/* The row of the most frequent value, the least of equals; -1 if there is none. Needs `counts`. */
int64_t rf_value_counts_most_frequent(const rf_value_counts *counter);

#endif
