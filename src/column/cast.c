#include "column/cast.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "column/decimal.h"
#include "column/numbers.h"
#include "column/value_text.h"

/* Fields usually keep their places, which spares wide structs a search. */
static int32_t source_field(const rf_type *from, const rf_type *to, int32_t field)
{
    const char *name = to->fields[field].name;
    if (field < from->field_count && strcmp(from->fields[field].name, name) == 0)
        return field;
    return rf_type_find(from, name);
}

static bool can_cast_fields(const rf_type *from, const rf_type *to)
{
    for (int32_t i = 0; i < to->field_count; i++) {
        const int32_t field = source_field(from, to, i);
        if (field >= 0 && !rf_can_cast(from->fields[field].type, to->fields[i].type))
            return false;
    }
    return true;
}

bool rf_can_cast(const rf_type *from, const rf_type *to)
{
    if (from->kind == RF_NULL)
        return to->kind != RF_UNREADABLE;
    if (from->kind == RF_STRUCT)
        return to->kind == RF_STRUCT && can_cast_fields(from, to);
    if (rf_holds_items(from))
        return rf_holds_items(to) && rf_can_cast(rf_item_type(from), rf_item_type(to));
    if (rf_is_temporal(from))
        return from->kind == to->kind || (rf_is_instant(from) && rf_is_instant(to)) ||
               rf_is_integer(to);
    if (rf_is_integer(from) || from->kind == RF_STRING)
        if (rf_is_number_or_decimal(to) || rf_is_temporal(to) || to->kind == RF_STRING)
            return true;
    return (rf_is_number_or_decimal(from) && rf_is_number_or_decimal(to)) ||
           (rf_holds_bytes(from) && rf_holds_bytes(to));
}

static rf_status refuse(const rf_column *from, int64_t row, const rf_type *to, rf_error *error)
{
    return rf_fail(error, RF_INVALID, "%s cannot hold the %s value %s%s.", rf_type_name(to).text,
                   rf_type_name(from->type).text, rf_value_show(from, row).text,
                   rf_is_integer(from->type) ? " (overflow)" : "");
}

static bool convert_value(rf_value value, const rf_type *to, uint8_t *out)
{
    if (value.kind == RF_VALUE_BYTES && to->kind != RF_FIXED_BINARY &&
        !rf_value_parse((const char *)value.bytes, value.size, to, &value))
        return false;
    if (to->kind != RF_BOOL)
        return rf_value_store(&value, to, out) != RF_UNREPRESENTABLE;
    *out = rf_value_real(&value) != 0;
    return true;
}

static rf_status cast_each_value(const rf_column *from, rf_column *out, rf_error *error)
{
    const rf_type *to = out->type;
    memset(out->values.data, 0, (size_t)(from->length * to->width));
    for (int64_t row = 0; row < from->length; row++)
        if (!rf_column_is_null(from, row) &&
            !convert_value(rf_value_at(from, row), to, out->values.data + row * to->width))
            return refuse(from, row, to, error);
    return RF_OK;
}

/* Whether the values are the same numbers in both types. */
static bool counts_alike(const rf_type *from, const rf_type *to)
{
    if (rf_is_temporal(from) && rf_is_temporal(to))
        return rf_time_step(from) == rf_time_step(to);
    return from->kind < RF_DECIMAL && to->kind < RF_DECIMAL;
}

/* Returns the first row that does not fit, or -1. Both types have 64 bits. */
static int64_t change_unit(const rf_column *from, const rf_type *to, int64_t *out)
{
    const int64_t step = rf_time_step(from->type), new_step = rf_time_step(to);
    const int64_t factor = step / new_step, divisor = new_step / step;
    for (int64_t row = 0; row < from->length; row++) {
        const int64_t value = from->values.int64s[row];
        if (divisor > 0)
            out[row] = value / divisor - (value % divisor < 0);
        else if (__builtin_mul_overflow(value, factor, &out[row]) && !rf_column_is_null(from, row))
            return row;
    }
    return -1;
}

static rf_status cast_flat(const rf_column *from, rf_column *out, rf_error *error)
{
    const rf_type *type = from->type, *to = out->type;
    const bool alike = counts_alike(type, to);
    if (alike ? rf_storage_kind(type) == rf_storage_kind(to) : rf_type_equal(type, to)) {
        out->values = rf_buffer_share(&from->values, 0);
        return RF_OK;
    }
    RF_TRY(rf_column_reserve(out, from->length, error));
    if (type->kind == RF_DECIMAL && to->kind == RF_FLOAT64) {
        rf_decimals_to_doubles(type, from->values.data, from->length, (double *)out->values.data);
        return RF_OK;
    }
    if (!alike && !(type->kind == to->kind && rf_is_temporal(to) && type->width + to->width == 16))
        return cast_each_value(from, out, error);
    const int64_t misfit =
        !alike ? change_unit(from, to, out->values.int64s)
               : rf_convert_numbers(rf_storage_kind(type), from->values.data, from->valid.data,
                                    from->length, rf_storage_kind(to), out->values.data);
    return misfit < 0 ? RF_OK : refuse(from, misfit, to, error);
}

static rf_status cast_to_bytes(const rf_column *from, rf_column *out, rf_error *error)
{
    if (rf_is_bytes(from->type)) {
        out->offsets = rf_buffer_share(&from->offsets, 0);
        out->values = rf_buffer_share(&from->values, 0);
        return RF_OK;
    }
    for (int64_t row = 0; row < from->length; row++) {
        const rf_value value = rf_value_at(from, row);
        if (value.kind == RF_VALUE_INTEGER) {
            const rf_value_text digits = rf_value_show(from, row);
            RF_TRY(rf_column_append_value(out, digits.text, strlen(digits.text), error));
        } else {
            RF_TRY(rf_column_append_value(out, value.bytes, value.size, error));
        }
    }
    return RF_OK;
}

/* Between lists and fixed lists, where a null has no items in one and null items in the other. */
static rf_status relay_items(const rf_column *from, const rf_column *items, rf_column *out,
                             rf_error *error)
{
    const bool fixed = out->type->kind == RF_FIXED_LIST;
    rf_column *child = &out->children[0];
    RF_TRY(rf_column_reserve(out, from->length, error));
    for (int64_t row = 0; row < from->length; row++) {
        const int64_t first = rf_first_item(from, row),
                      count = rf_first_item(from, row + 1) - first;
        if (rf_column_is_null(from, row))
            RF_TRY(rf_column_append_nulls(child, fixed ? out->type->list_size : 0, error));
        else if (!fixed || count == out->type->list_size)
            RF_TRY(rf_column_append(child, items, first, count, error));
        else
            return rf_fail(error, RF_INVALID, "%s cannot hold a list of %" PRId64 " items.",
                           rf_type_name(out->type).text, count);
        if (!fixed)
            out->offsets.int64s[row + 1] = child->length;
    }
    return RF_OK;
}

static rf_status cast_into(const rf_column *from, rf_column *out, rf_error *error);

static rf_status cast_list(const rf_column *from, rf_column *out, rf_error *error)
{
    const rf_type *type = from->type, *to = out->type;
    if (!rf_is_list(to) && rf_all_have_length(from, to->list_size))
        return cast_into(&from->children[0], &out->children[0], error);
    if (rf_is_list(type) && rf_is_list(to)) {
        out->offsets = rf_buffer_share(&from->offsets, 0);
        return cast_into(&from->children[0], &out->children[0], error);
    }
    if (!rf_is_list(type) && rf_is_list(to) && !from->valid.data) {
        RF_TRY(rf_column_reserve(out, from->length, error));
        for (int64_t row = 1; row <= from->length; row++)
            out->offsets.int64s[row] = rf_first_item(from, row);
        return cast_into(&from->children[0], &out->children[0], error);
    }
    rf_column items;
    rf_status status = rf_cast(&from->children[0], rf_item_type(to), &items, error);
    if (status == RF_OK)
        status = relay_items(from, &items, out, error);
    rf_column_free(&items);
    return status;
}

static rf_status cast_struct(const rf_column *from, rf_column *out, rf_error *error)
{
    for (int32_t i = 0; i < out->type->field_count; i++) {
        const int32_t field = source_field(from->type, out->type, i);
        RF_TRY(field < 0 ? rf_column_append_nulls(&out->children[i], from->length, error)
                         : cast_into(&from->children[field], &out->children[i], error));
    }
    return RF_OK;
}

static rf_status cast_into(const rf_column *from, rf_column *out, rf_error *error)
{
    if (from->type->kind == RF_NULL || from->length == 0)
        return rf_column_append_nulls(out, from->length, error);
    if (rf_is_flat(out->type))
        RF_TRY(cast_flat(from, out, error));
    else if (rf_is_bytes(out->type))
        RF_TRY(cast_to_bytes(from, out, error));
    else if (rf_holds_items(out->type))
        RF_TRY(cast_list(from, out, error));
    else
        RF_TRY(cast_struct(from, out, error));
    out->valid = rf_buffer_share(&from->valid, 0);
    out->length = from->length;
    return RF_OK;
}

rf_status rf_cast(const rf_column *from, const rf_type *to, rf_column *out, rf_error *error)
{
    assert(rf_can_cast(from->type, to));
    RF_TRY(rf_column_init(out, to, error));
    return cast_into(from, out, error);
}
