#include "column/keys.h"

#include <string.h>

#include "base/math.h"

enum { BLOCK = 256 };

static const uint8_t zeros[8], ones[8] = {255, 255, 255, 255, 255, 255, 255, 255};

static inline const uint8_t *float_key(const uint8_t *bytes, const rf_type *type, rf_nan_rule nan)
{
    static const uint64_t infinity[] = {0x7c00, 0x7f800000, 0x7ff0000000000000};
    uint64_t bits = 0;
    memcpy(&bits, bytes, (size_t)type->width);
    const uint64_t magnitude = bits & (UINT64_MAX >> (65 - 8 * type->width));
    if (magnitude > infinity[type->kind - RF_FLOAT16])
        return nan == RF_NAN_IS_ONE_KEY ? ones : NULL;
    return magnitude ? bytes : zeros;
}

static void list_keys(const rf_column *column, int64_t first, int64_t count, rf_nan_rule nan,
                      rf_slice *restrict keys)
{
    const rf_type *type = column->type;
    const uint8_t *values = column->values.data ? column->values.data : zeros;
    if (rf_is_bytes(type)) {
        const int64_t *offsets = column->offsets.int64s + first;
        for (int64_t i = 0; i < count; i++)
            keys[i] = (rf_slice){values + offsets[i], (size_t)(offsets[i + 1] - offsets[i])};
    } else {
        for (int64_t i = 0; i < count; i++)
            keys[i] = (rf_slice){values + (first + i) * type->width, (size_t)type->width};
    }
    for (int64_t i = 0; rf_is_float(type) && i < count; i++)
        keys[i].data = float_key(keys[i].data, type, nan);
    for (int64_t i = 0; column->valid.data && i < count; i++)
        keys[i].data = column->valid.data[first + i] ? keys[i].data : NULL;
}

rf_slice rf_column_key(const rf_column *column, int64_t row, rf_nan_rule nan)
{
    rf_slice key;
    list_keys(column, row, 1, nan, &key);
    return key;
}

rf_status rf_map_add_column(rf_map *map, const rf_column *column, int64_t first, rf_nan_rule nan,
                            rf_error *error)
{
    rf_slice keys[BLOCK];
    for (int64_t row = 0; row < column->length; row += BLOCK) {
        const int64_t count = rf_min(BLOCK, column->length - row);
        list_keys(column, row, count, nan, keys);
        RF_TRY(rf_map_add_many(map, keys, (size_t)count, first + row, error));
    }
    return RF_OK;
}

void rf_map_find_column(const rf_map *map, const rf_column *column, int64_t first, int64_t count,
                        rf_nan_rule nan, int64_t *values)
{
    rf_slice keys[BLOCK];
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t size = rf_min(BLOCK, count - done);
        list_keys(column, first + done, size, nan, keys);
        rf_map_find_many(map, keys, (size_t)size, values + done);
    }
}
