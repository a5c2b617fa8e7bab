#include "column/invariants.h"

#include <string.h>

#include "base/math.h"

static int64_t items_in_row(const rf_type *type)
{
    return type->kind == RF_FIXED_LIST ? type->list_size : 1;
}

bool rf_level_has_items(const rf_column *column)
{
    const rf_type *type = column->type;
    for (int32_t i = 0; !rf_is_list(type) && i < type->field_count; i++)
        if (column->children[i].length != (rf_int128)column->length * items_in_row(type))
            return false;
    return true;
}

static bool are_flags(const uint8_t *bytes, int64_t count, uint8_t most)
{
    uint8_t all = 0;
    for (int64_t i = 0; i < count; i++)
        all |= bytes[i];
    return all <= most;
}

static bool has_sound_offsets(const rf_column *column, int64_t end)
{
    if (column->length == 0)
        return end == 0;
    const int64_t *offsets = column->offsets.int64s;
    bool sound = offsets[0] == 0 && offsets[column->length] == end;
    for (int64_t row = 0; row < column->length; row++)
        sound &= rf_column_is_null(column, row) ? offsets[row] == offsets[row + 1]
                                                : offsets[row] <= offsets[row + 1];
    return sound;
}

static bool passes_nulls_on(const rf_column *column, const rf_column *child)
{
    const int64_t items = items_in_row(column->type);
    for (int64_t row = 0; items > 0 && row < column->length; row++)
        if (!column->valid.data[row] &&
            (!child->valid.data || memchr(child->valid.data + row * items, 1, (size_t)items)))
            return false;
    return true;
}

bool rf_level_is_sound(const rf_column *column, int64_t value_bytes)
{
    const rf_type *type = column->type;
    const bool may_have_values = type->kind != RF_NULL;
    if (column->valid.data ? !are_flags(column->valid.data, column->length, may_have_values)
                           : !may_have_values && column->length > 0)
        return false;
    if (rf_has_offsets(type))
        return has_sound_offsets(column, rf_is_list(type) ? column->children->length : value_bytes);
    for (int32_t i = 0; column->valid.data && i < type->field_count; i++)
        if (!passes_nulls_on(column, &column->children[i]))
            return false;
    return type->kind != RF_BOOL || are_flags(column->values.data, column->length, 1);
}
