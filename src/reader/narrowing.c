#include "reader/narrowing.h"

#include <string.h>

enum { HEADER_BYTES = 10 };

static bool is_packed(const rf_type *type)
{
    return type->kind == RF_INT64;
}

const rf_type *rf_narrowed_type(rf_arena *arena, const rf_type *type)
{
    rf_field *fields = rf_arena_alloc(arena, (size_t)type->field_count + 1, sizeof *fields);
    if (!fields)
        return NULL;
    int32_t count = 0;
    for (int32_t i = 0; i < type->field_count; i++)
        if (!is_packed(type->fields[i].type))
            fields[count++] = type->fields[i];
    if (count == type->field_count)
        return type;
    fields[count++] = (rf_field){"_packed", rf_type_of(RF_BINARY), false};
    return rf_type_struct(arena, fields, count);
}

static void move_column(rf_column *to, rf_column *from)
{
    rf_column_free(to);
    *to = *from;
    *from = (rf_column){0};
}

/* Ends a conversion: `table` becomes `made`, or else `made` is freed. */
static rf_status replace(rf_column *table, rf_column *made, rf_status status)
{
    made->length = table->length;
    if (status == RF_OK)
        move_column(table, made);
    else
        rf_column_free(made);
    return status;
}

/* ---- Packing. Inlined with a constant width, these loops become vector code. ---- */

static inline void narrow(const int64_t *restrict in, int64_t rows, uint64_t base, int64_t width,
                          uint8_t *restrict out)
{
    for (int64_t i = 0; i < rows; i++) {
        const uint64_t value = (uint64_t)in[i] - base;
        const uint32_t word = (uint32_t)value;
        const uint16_t half = (uint16_t)value;
        if (width == 1)
            out[i] = (uint8_t)value;
        else if (width == 2)
            memcpy(out + 2 * i, &half, 2);
        else if (width == 4)
            memcpy(out + 4 * i, &word, 4);
        else
            memcpy(out + 8 * i, &value, 8);
    }
}

/* Returns the end of what it wrote. */
static uint8_t *pack_column(const rf_column *column, uint8_t *out)
{
    const int64_t *values = column->values.int64s;
    const int64_t rows = column->length;
    /* The high bits that all values share are cheaper to find than their range. */
    uint64_t differing = 0;
    for (int64_t i = 0; i < rows; i++)
        differing |= (uint64_t)(values[i] ^ values[0]);
    const int64_t width = differing >> 32 ? 8 : differing >> 16 ? 4 : differing >> 8 ? 2 : 1;
    const uint64_t base = width == 8 ? 0 : (uint64_t)values[0] >> (8 * width) << (8 * width);
    out[0] = (uint8_t)width;
    out[1] = column->valid.data != NULL;
    memcpy(out + 2, &base, sizeof base);
    out += HEADER_BYTES;
    if (width == 1)
        narrow(values, rows, base, 1, out);
    else if (width == 2)
        narrow(values, rows, base, 2, out);
    else if (width == 4)
        narrow(values, rows, base, 4, out);
    else
        narrow(values, rows, base, 8, out);
    out += rows * width;
    if (!column->valid.data)
        return out;
    memcpy(out, column->valid.data, (size_t)rows);
    return out + rows;
}

static rf_status pack_into(rf_column *table, rf_column *made, rf_error *error)
{
    const int64_t rows = table->length;
    const int32_t kept = made->type->field_count - 1;
    rf_column *bytes = &made->children[kept];
    const int64_t most = (table->type->field_count - kept) * (HEADER_BYTES + 9 * rows);
    RF_TRY(rf_column_reserve(bytes, rows, error));
    RF_TRY(rf_column_reserve_bytes(bytes, most, error));
    uint8_t *end = bytes->values.data;
    for (int32_t i = 0, next = 0; i < table->type->field_count; i++) {
        if (is_packed(table->children[i].type))
            end = pack_column(&table->children[i], end);
        else
            move_column(&made->children[next++], &table->children[i]);
    }
    while (bytes->length < rows)
        bytes->offsets.int64s[++bytes->length] = end - bytes->values.data;
    return RF_OK;
}

rf_status rf_narrow(rf_column *table, const rf_type *narrowed, rf_error *error)
{
    rf_column made;
    const rf_status status = rf_column_init(&made, narrowed, error);
    return replace(table, &made, status == RF_OK ? pack_into(table, &made, error) : status);
}

/* ---- Unpacking. The bytes come over a network. ---- */

static inline void widen(const uint8_t *restrict in, int64_t rows, uint64_t base, int64_t width,
                         int64_t *restrict out)
{
    for (int64_t i = 0; i < rows; i++) {
        uint64_t value = in[i];
        uint32_t word;
        uint16_t half;
        if (width == 2) {
            memcpy(&half, in + 2 * i, 2);
            value = half;
        } else if (width == 4) {
            memcpy(&word, in + 4 * i, 4);
            value = word;
        } else if (width == 8) {
            memcpy(&value, in + 8 * i, 8);
        }
        out[i] = (int64_t)(base + value);
    }
}

typedef struct unread {
    const uint8_t *data;
    size_t size;
} unread;

static rf_status fail_unpacking(rf_error *error)
{
    return rf_fail(error, RF_DAMAGED,
                   "a reader's rows are damaged, or from another version of rowfeed.");
}

static rf_status unpack_column(unread *left, int64_t rows, rf_column *column, rf_error *error)
{
    if (left->size < HEADER_BYTES)
        return fail_unpacking(error);
    const int64_t width = left->data[0], has_nulls = left->data[1];
    const size_t size = (size_t)(HEADER_BYTES + rows * (width + has_nulls));
    if ((width != 1 && width != 2 && width != 4 && width != 8) || has_nulls > 1 ||
        size > left->size)
        return fail_unpacking(error);
    uint64_t base;
    memcpy(&base, left->data + 2, sizeof base);
    const uint8_t *in = left->data + HEADER_BYTES;
    RF_TRY(rf_column_reserve(column, rows, error));
    if (has_nulls)
        RF_TRY(rf_column_reserve_valid(column, rows, error));
    int64_t *values = column->values.int64s;
    if (width == 1)
        widen(in, rows, base, 1, values);
    else if (width == 2)
        widen(in, rows, base, 2, values);
    else if (width == 4)
        widen(in, rows, base, 4, values);
    else
        widen(in, rows, base, 8, values);
    for (int64_t i = 0; has_nulls && i < rows; i++)
        column->valid.data[i] = in[rows * width + i] != 0;
    column->length = rows;
    *left = (unread){left->data + size, left->size - size};
    return RF_OK;
}

static rf_status unpack_into(rf_column *table, rf_column *made, rf_error *error)
{
    const rf_column *bytes = &table->children[table->type->field_count - 1];
    unread left = {bytes->values.data, (size_t)rf_column_end(bytes)};
    for (int32_t i = 0, next = 0; i < made->type->field_count; i++) {
        if (is_packed(made->children[i].type))
            RF_TRY(unpack_column(&left, table->length, &made->children[i], error));
        else
            move_column(&made->children[i], &table->children[next++]);
    }
    return left.size == 0 ? RF_OK : fail_unpacking(error);
}

rf_status rf_widen(rf_column *table, const rf_type *plain, rf_error *error)
{
    rf_column made;
    const rf_status status = rf_column_init(&made, plain, error);
    return replace(table, &made, status == RF_OK ? unpack_into(table, &made, error) : status);
}
