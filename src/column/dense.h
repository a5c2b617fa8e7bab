/* The values of RF_LAYOUT_DENSE. */
#ifndef RF_COLUMN_DENSE_H
#define RF_COLUMN_DENSE_H

#include "column/column.h"

/* `type` with decimals as float64 and tensors as nested lists; `type` itself if that changes
 * nothing. NULL when memory is short. */
const rf_type *rf_dense_type(rf_arena *arena, const rf_type *type);

/* Rewrites a table in place as `dense`, its rf_dense_type: nulls are filled in or refused by the
 * column's name, and every buffer becomes writable. */
rf_status rf_densify(rf_column *table, const rf_type *dense, rf_error *error);

/* The error for a null integer or bool in the output `name`, with its remedy. */
rf_status rf_refuse_nulls(const char *name, const rf_type *type, rf_error *error);

/* Whether it is the struct in which Spark ML stores dense and sparse vectors. */
bool rf_is_spark_vector(const rf_type *type);

#endif
