/* Values as keys of an rf_map: bytes that are equal where the values are. */
#ifndef RF_COLUMN_KEYS_H
#define RF_COLUMN_KEYS_H

#include "base/map.h"
#include "column/column.h"

/* `=` finds NaN equal to nothing, while a search for it should find it. */
typedef enum rf_nan_rule { RF_NAN_IS_NO_KEY, RF_NAN_IS_ONE_KEY } rf_nan_rule;

/* The key of a flat value or a string, borrowed from the column. A null has no `data`, and the two
 * zeros are one key. */
rf_slice rf_column_key(const rf_column *column, int64_t row, rf_nan_rule nan);

/* Adds the key of each row r with the value `first + r`. Of equal keys, the first stays. */
rf_status rf_map_add_column(rf_map *map, const rf_column *column, int64_t first, rf_nan_rule nan,
                            rf_error *error);
/* Writes the map's value, or -1, for each of `count` rows from `first` on. */
void rf_map_find_column(const rf_map *map, const rf_column *column, int64_t first, int64_t count,
                        rf_nan_rule nan, int64_t *values);

#endif
