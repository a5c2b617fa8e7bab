/* The invariants of column.h, for a column that a file claims to be. Each function checks one
 * level, whose buffers are as long as its length needs, and whose children have been checked. */
#ifndef RF_COLUMN_INVARIANTS_H
#define RF_COLUMN_INVARIANTS_H

#include "column/column.h"

/* Whether the children of a struct or fixed list have the right length. It reads no row. */
bool rf_level_has_items(const rf_column *column);
/* Whether its rows keep the rest. `value_bytes` is the size of its values. */
bool rf_level_is_sound(const rf_column *column, int64_t value_bytes);

#endif
