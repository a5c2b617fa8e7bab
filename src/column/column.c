#include "column/column.h"

#include <assert.h>
#include <string.h>

/* The offsets of every empty column. With no capacity, it is never written. */
static const int64_t no_rows[1];

rf_status rf_column_init(rf_column *column, const rf_type *type, rf_error *error)
{
    assert(type->kind != RF_UNREADABLE);
    *column = (rf_column){.type = type};
    if (rf_has_offsets(type))
        column->offsets.int64s = (int64_t *)no_rows;
    if (type->field_count == 0)
        return RF_OK;
    column->children = rf_alloc((size_t)type->field_count, sizeof *column->children);
    if (!column->children)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < type->field_count; i++)
        RF_TRY(rf_column_init(&column->children[i], type->fields[i].type, error));
    return RF_OK;
}

static int32_t child_count(const rf_column *column)
{
    return column->children ? column->type->field_count : 0;
}

void rf_column_free(rf_column *column)
{
    for (int32_t i = 0; i < child_count(column); i++)
        rf_column_free(&column->children[i]);
    rf_free(column->children);
    rf_buffer_release(&column->valid);
    rf_buffer_release(&column->offsets);
    rf_buffer_release(&column->values);
    *column = (rf_column){0};
}

void rf_column_clear(rf_column *column)
{
    column->length = 0;
    rf_buffer_release(&column->valid);
    for (int32_t i = 0; i < child_count(column); i++)
        rf_column_clear(&column->children[i]);
}

static size_t value_bytes(const rf_column *column)
{
    return (size_t)(rf_is_bytes(column->type) ? rf_column_end(column)
                                              : column->length * column->type->width);
}

static size_t offset_bytes(const rf_column *column)
{
    return rf_has_offsets(column->type) ? (size_t)(column->length + 1) * sizeof(int64_t) : 0;
}

static rf_status reserve_items(rf_buffer *buffer, size_t used, int64_t count, int64_t width,
                               rf_error *error)
{
    size_t size;
    if (__builtin_mul_overflow(count, width, &size) || __builtin_add_overflow(size, used, &size))
        return rf_out_of_memory(error);
    return rf_buffer_reserve(buffer, size, used, error);
}

rf_status rf_column_reserve(rf_column *column, int64_t rows, rf_error *error)
{
    if (column->valid.data)
        RF_TRY(rf_column_reserve_valid(column, rows, error));
    if (rf_has_offsets(column->type))
        return reserve_items(&column->offsets, offset_bytes(column), rows, sizeof(int64_t), error);
    if (rf_is_flat(column->type))
        return reserve_items(&column->values, value_bytes(column), rows, column->type->width,
                             error);
    return RF_OK;
}

rf_status rf_column_reserve_valid(rf_column *column, int64_t rows, rf_error *error)
{
    if (column->valid.data && column->length > 0)
        return reserve_items(&column->valid, (size_t)column->length, rows, 1, error);
    RF_TRY(reserve_items(&column->valid, 0, column->length + rows, 1, error));
    memset(column->valid.data, 1, (size_t)column->length);
    return RF_OK;
}

rf_status rf_column_reserve_bytes(rf_column *column, int64_t size, rf_error *error)
{
    return reserve_items(&column->values, value_bytes(column), size, 1, error);
}

rf_status rf_column_expect(rf_column *column, int64_t rows, int64_t bytes, rf_error *error)
{
    const rf_type *type = column->type;
    if (type->kind == RF_FIXED_LIST)
        return rf_column_expect(column->children, rows * type->list_size, bytes, error);
    /* Which field of a struct has the bytes is not known, but the first usually does. */
    for (int32_t i = 0; type->kind == RF_STRUCT && i < type->field_count; i++)
        RF_TRY(rf_column_expect(&column->children[i], rows, i == 0 ? bytes : 0, error));
    if (type->kind == RF_STRUCT)
        return RF_OK;
    RF_TRY(rf_column_reserve(column, rows, error));
    while (column->type->field_count == 1)
        column = column->children;
    if (rf_is_flat(type) || column->children || bytes == 0)
        return RF_OK;
    return rf_buffer_reserve(&column->values, (size_t)(bytes + bytes / 8), 0, error);
}

rf_status rf_column_append_nulls(rf_column *out, int64_t count, rf_error *error)
{
    const rf_type *type = out->type;
    if (count == 0)
        return RF_OK;
    RF_TRY(rf_column_reserve_valid(out, count, error));
    RF_TRY(rf_column_reserve(out, count, error));
    memset(out->valid.data + out->length, 0, (size_t)count);
    if (rf_is_flat(type)) {
        memset(out->values.data + value_bytes(out), 0, (size_t)(count * type->width));
    } else if (rf_has_offsets(type)) {
        for (int64_t i = 1; i <= count; i++)
            out->offsets.int64s[out->length + i] = rf_column_end(out);
    } else {
        const int64_t items = type->kind == RF_FIXED_LIST ? count * type->list_size : count;
        for (int32_t i = 0; i < type->field_count; i++)
            RF_TRY(rf_column_append_nulls(&out->children[i], items, error));
    }
    out->length += count;
    return RF_OK;
}

rf_status rf_column_append_value(rf_column *out, const void *value, size_t size, rf_error *error)
{
    RF_TRY(rf_column_reserve(out, 1, error));
    if (rf_is_bytes(out->type)) {
        RF_TRY(rf_column_reserve_bytes(out, (int64_t)size, error));
        out->offsets.int64s[out->length + 1] = rf_column_end(out) + (int64_t)size;
    } else {
        assert(rf_is_flat(out->type) && size == (size_t)out->type->width);
    }
    if (size > 0)
        memcpy(out->values.data + value_bytes(out), value, size);
    if (out->valid.data)
        out->valid.data[out->length] = 1;
    out->length++;
    return RF_OK;
}

static rf_status share_rows(const rf_column *from, int64_t first, int64_t count, rf_column *out,
                            rf_error *error)
{
    const rf_type *type = from->type;
    assert(first >= 0 && count >= 0 && first + count <= from->length);
    int64_t item_first = first, item_count = count;
    if (rf_has_offsets(type)) {
        const int64_t *offsets = from->offsets.int64s + first;
        item_first = offsets[0];
        item_count = offsets[count] - item_first;
        if (item_first == 0) {
            out->offsets = rf_buffer_within(&from->offsets, offsets);
        } else {
            RF_TRY(rf_column_reserve(out, count, error));
            for (int64_t i = 0; i <= count; i++)
                out->offsets.int64s[i] = offsets[i] - item_first;
        }
    } else if (type->kind == RF_FIXED_LIST) {
        item_first *= type->list_size;
        item_count *= type->list_size;
    }
    out->length = count;
    out->valid = rf_buffer_share(&from->valid, (size_t)first);
    out->values = rf_buffer_share(&from->values,
                                  (size_t)(rf_is_bytes(type) ? item_first : first * type->width));
    for (int32_t i = 0; i < type->field_count; i++)
        RF_TRY(share_rows(&from->children[i], item_first, item_count, &out->children[i], error));
    return RF_OK;
}

rf_status rf_column_slice(const rf_column *from, int64_t first, int64_t count, rf_column *out,
                          rf_error *error)
{
    rf_status status = rf_column_init(out, from->type, error);
    if (status == RF_OK)
        status = share_rows(from, first, count, out, error);
    if (status != RF_OK)
        rf_column_free(out);
    return status;
}

static rf_status own(rf_buffer *buffer, size_t size, rf_error *error)
{
    return buffer->data ? rf_buffer_reserve(buffer, size, size, error) : RF_OK;
}

rf_status rf_column_own(rf_column *column, rf_error *error)
{
    if (column->valid.data && column->length == 0)
        rf_buffer_release(&column->valid);
    RF_TRY(own(&column->valid, (size_t)column->length, error));
    RF_TRY(own(&column->offsets, offset_bytes(column), error));
    RF_TRY(own(&column->values, value_bytes(column), error));
    for (int32_t i = 0; i < child_count(column); i++)
        RF_TRY(rf_column_own(&column->children[i], error));
    return RF_OK;
}

void rf_column_shrink(rf_column *column)
{
    rf_buffer_shrink(&column->valid, (size_t)column->length);
    rf_buffer_shrink(&column->offsets, offset_bytes(column));
    rf_buffer_shrink(&column->values, value_bytes(column));
    for (int32_t i = 0; i < child_count(column); i++)
        rf_column_shrink(&column->children[i]);
}

int64_t rf_column_null_count(const rf_column *column)
{
    if (!column->valid.data)
        return 0;
    int64_t values = 0, row = 0;
    for (; row + 8 <= column->length; row += 8) {
        uint64_t eight;
        memcpy(&eight, column->valid.data + row, 8);
        values += (int64_t)((eight * UINT64_C(0x0101010101010101)) >> 56);
    }
    for (; row < column->length; row++)
        values += column->valid.data[row];
    return column->length - values;
}

bool rf_all_have_length(const rf_column *list, int64_t length)
{
    bool same = true;
    for (int64_t row = 1; row <= list->length; row++)
        same &= rf_first_item(list, row) == row * length;
    return same;
}

int64_t rf_payload_bytes(const rf_column *column, int64_t first, int64_t count)
{
    const rf_type *type = column->type;
    int64_t bytes = count * type->width;
    if (rf_has_offsets(type) && count > 0) {
        const int64_t *offsets = column->offsets.int64s + first;
        bytes = count * (int64_t)sizeof *offsets;
        first = offsets[0];
        count = offsets[count] - first;
    } else if (type->kind == RF_FIXED_LIST) {
        first *= type->list_size;
        count *= type->list_size;
    }
    if (rf_is_bytes(type))
        return bytes + count;
    for (int32_t i = 0; i < type->field_count; i++)
        bytes += rf_payload_bytes(&column->children[i], first, count);
    return bytes;
}

int64_t rf_column_bytes(const rf_column *column)
{
    int64_t bytes = (int64_t)(value_bytes(column) + offset_bytes(column));
    if (column->valid.data)
        bytes += column->length;
    for (int32_t i = 0; i < child_count(column); i++)
        bytes += rf_column_bytes(&column->children[i]);
    return bytes;
}
