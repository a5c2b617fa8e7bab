/* Rows as readers send them. Ids and counts are int64 but seldom need it, and a trainer pays for
 * each byte that it receives. So the int64 columns are left out, and a last binary column has them
 * all in its first row, one after another, each as:
 *
 *   width      a byte: 1, 2, 4 or 8
 *   has_nulls  a byte: 0 or 1
 *   base       int64; it and the values are little-endian
 *   values     for each row, its value minus `base`, unsigned, in `width` bytes
 *   valid      if `has_nulls`, a byte for each row: 0 for a null
 *
 * A table without int64 columns is sent as it is. */
#ifndef RF_READER_NARROWING_H
#define RF_READER_NARROWING_H

#include "column/column.h"

/* `type` itself if there is nothing to narrow. NULL when memory is short. */
const rf_type *rf_narrowed_type(rf_arena *arena, const rf_type *type);

/* Each turns `table`, which has rows, into one of the other type. After a failure, free it. */
rf_status rf_narrow(rf_column *table, const rf_type *narrowed, rf_error *error);
rf_status rf_widen(rf_column *table, const rf_type *plain, rf_error *error);

#endif
