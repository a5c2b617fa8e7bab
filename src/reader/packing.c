#include "reader/packing.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/math.h"
#include "column/numbers.h"
#include "expr/nearest.h"

static const char *const added_names[] = {"segment_ids", "position_ids"};

/* The place in the pack of an output, or -1. */
static int64_t find_packed(const rf_batching *batching, const char *name)
{
    for (size_t i = 0; i < batching->column_count; i++)
        if (strcmp(batching->columns[i], name) == 0)
            return (int64_t)i;
    return -1;
}

static double fill_of(const rf_batching *batching, int64_t index)
{
    return batching->fills ? batching->fills[index] : 0;
}

static rf_status check_column(const rf_batching *batching, size_t index, const rf_type *outputs,
                              rf_error *error)
{
    const char *name = batching->columns[index];
    const int32_t field = rf_type_find(outputs, name);
    if (field < 0) {
        rf_nearest nearest = {.wanted = name};
        for (int32_t i = 0; i < outputs->field_count; i++)
            rf_nearest_offer(&nearest, outputs->fields[i].name, strlen(outputs->fields[i].name));
        rf_error_set(error, RF_NO_COLUMN, "Pack: the dataset has no column \"%s\".", name);
        return rf_nearest_suggest(&nearest, error);
    }
    if (find_packed(batching, name) != (int64_t)index)
        return rf_fail(error, RF_INVALID, "Pack: column \"%s\" is named twice.", name);
    const rf_type *type = outputs->fields[field].type;
    const rf_type *leaf = rf_holds_items(type) && !rf_tensor_of(type) ? rf_item_type(type) : NULL;
    while (leaf && leaf->kind == RF_FIXED_LIST)
        leaf = rf_item_type(leaf);
    if (!leaf || !rf_is_number(leaf))
        return rf_fail(error, RF_INVALID,
                       "Pack: column \"%s\" is %s, but must be a list of numbers.%s", name,
                       rf_type_name(type).text,
                       type->kind == RF_STRING ? " Tokenize it first: see rf.tokenizer." : "");
    const double fill = fill_of(batching, (int64_t)index);
    int64_t converted;
    if (rf_convert_numbers(RF_FLOAT64, &fill, NULL, 1, leaf->kind, &converted) >= 0 ||
        (!rf_is_float(leaf) && fill != trunc(fill)))
        return rf_fail(
            error, RF_INVALID,
            "Pack: column \"%s\" holds %s, which cannot hold the fill %g. Cast the column.", name,
            rf_type_name(leaf).text, fill);
    return RF_OK;
}

rf_status rf_packed_type(const rf_batching *batching, const rf_type *outputs, rf_arena *arena,
                         const rf_type **packed, rf_error *error)
{
    for (size_t i = 0; i < batching->column_count; i++)
        RF_TRY(check_column(batching, i, outputs, error));
    const int32_t count = outputs->field_count, length = (int32_t)batching->length;
    rf_field *fields = rf_arena_alloc(arena, (size_t)count + 2, sizeof *fields);
    bool made = fields != NULL;
    for (int32_t i = 0; made && i < count; i++) {
        const rf_field *field = &outputs->fields[i];
        fields[i] = (rf_field){field->name,
                               find_packed(batching, field->name) >= 0
                                   ? rf_type_fixed_list(arena, rf_item_type(field->type), length)
                                   : rf_type_list(arena, field->type),
                               false};
        made = fields[i].type != NULL;
    }
    for (int32_t i = 0; made && i < 2; i++) {
        if (rf_type_find(outputs, added_names[i]) >= 0)
            return rf_fail(error, RF_INVALID,
                           "Pack adds a column \"%s\", but the dataset has one. Leave it out, or "
                           "rename it with columns={...}.",
                           added_names[i]);
        fields[count + i] = (rf_field){
            added_names[i], rf_type_fixed_list(arena, rf_type_of(RF_INT32), length), false};
        made = fields[count + i].type != NULL;
    }
    *packed = made ? rf_type_struct(arena, fields, count + 2) : NULL;
    return *packed ? RF_OK : rf_out_of_memory(error);
}

const rf_column *rf_packed_column(const rf_batching *batching, const rf_column *outputs,
                                  size_t index)
{
    return &outputs->children[rf_type_find(outputs->type, batching->columns[index])];
}

static int64_t length_at(const rf_column *list, int64_t row)
{
    return rf_column_is_null(list, row) ? 0
                                        : rf_first_item(list, row + 1) - rf_first_item(list, row);
}

int64_t rf_find_unpackable(const rf_batching *batching, const rf_column *outputs,
                           const uint32_t *sizes, int64_t first, rf_error *error)
{
    const rf_column *lead = rf_packed_column(batching, outputs, 0);
    int64_t end = first;
    while (end < outputs->length &&
           (!sizes || sizes[end] == RF_SIZE_LOST || sizes[end] == length_at(lead, end)))
        end++;
    if (end < outputs->length)
        rf_error_set(error, RF_INVALID,
                     "column \"%s\" has %" PRId64 " items, but had %" PRIu32
                     " when it was counted. A "
                     "function must give the same result each time, and a new key when it changes.",
                     batching->columns[0], length_at(lead, end), sizes[end]);
    for (size_t i = 1; i < batching->column_count; i++) {
        const rf_column *other = rf_packed_column(batching, outputs, i);
        for (int64_t row = first; row < end; row++) {
            if (length_at(other, row) == length_at(lead, row))
                continue;
            rf_error_set(error, RF_INVALID,
                         "Pack needs lists of equal lengths, but column \"%s\" has %" PRId64
                         " items and \"%s\" has %" PRId64 ". Leave such rows out with where.",
                         batching->columns[0], length_at(lead, row), batching->columns[i],
                         length_at(other, row));
            end = row;
        }
    }
    return end;
}

/* ---- Sequences ---- */

static rf_status append_fill(rf_column *items, int64_t count, double fill, rf_error *error)
{
    if (count == 0)
        return RF_OK;
    RF_TRY(rf_column_reserve(items, count, error));
    if (items->valid.data)
        memset(items->valid.data + items->length, 1, (size_t)count);
    const size_t width = (size_t)items->type->width;
    if (items->children) {
        RF_TRY(append_fill(items->children, count * items->type->list_size, fill, error));
    } else {
        uint8_t *values = items->values.data + (size_t)items->length * width;
        rf_convert_numbers(RF_FLOAT64, &fill, NULL, 1, items->type->kind, values);
        for (int64_t done = 1; done < count; done *= 2)
            memcpy(values + (size_t)done * width, values,
                   (size_t)rf_min(done, count - done) * width);
    }
    items->length += count;
    return RF_OK;
}

static rf_status append_column(const rf_batching *batching, int32_t field, const rf_token_run *runs,
                               int64_t count, rf_span *spans, rf_column *packed, rf_error *error)
{
    rf_column *out = &packed->children[field];
    const bool has_tokens = out->type->kind == RF_FIXED_LIST;
    int64_t padding = batching->length;
    for (int64_t i = 0; i < count; i++) {
        const rf_column *from = &runs[i].outputs->children[field];
        spans[i] = has_tokens
                       ? (rf_span){from->children,
                                   rf_first_item(from, runs[i].row) + runs[i].offset, runs[i].count}
                       : (rf_span){from, runs[i].row, 1};
        padding -= runs[i].count;
    }
    RF_TRY(rf_gather(out->children, spans, count, error));
    if (has_tokens) {
        const double fill =
            padding > 0 ? fill_of(batching, find_packed(batching, packed->type->fields[field].name))
                        : 0;
        RF_TRY(append_fill(out->children, padding, fill, error));
    } else {
        RF_TRY(rf_column_reserve(out, 1, error));
        out->offsets.int64s[out->length + 1] = out->children->length;
    }
    out->length++;
    return RF_OK;
}

static void number_tokens(int32_t *restrict segments, int32_t *restrict positions, int32_t segment,
                          int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        segments[i] = segment;
        positions[i] = i;
    }
}

rf_status rf_pack_sequence(const rf_batching *batching, const rf_token_run *runs, int64_t count,
                           rf_scratch *scratch, rf_column *packed, rf_error *error)
{
    const int32_t columns = packed->type->field_count - 2, length = (int32_t)batching->length;
    rf_span *spans;
    RF_TRY(rf_scratch_spans(scratch, count + 1, &spans, error));
    for (int32_t field = 0; field < columns; field++)
        RF_TRY(append_column(batching, field, runs, count, spans, packed, error));
    int32_t *ids[2];
    for (int32_t i = 0; i < 2; i++) {
        rf_column *added = &packed->children[columns + i];
        RF_TRY(rf_column_reserve(added->children, length, error));
        ids[i] = (int32_t *)added->children->values.data + added->children->length;
        added->children->length += length;
        added->length++;
    }
    int32_t filled = 0;
    for (int32_t i = 0; i < count; filled += (int32_t)runs[i++].count)
        number_tokens(ids[0] + filled, ids[1] + filled, i + 1, (int32_t)runs[i].count);
    number_tokens(ids[0] + filled, ids[1] + filled, 0, length - filled);
    packed->length++;
    return RF_OK;
}

/* A segment's last position says where it began. */
int64_t rf_packed_segments(const rf_column *packed, int32_t *starts)
{
    const rf_column *ids = packed->children[packed->type->field_count - 1].children;
    const int32_t *positions = (const int32_t *)ids->values.data;
    int64_t count = 0;
    for (int64_t end = ids->length; end > 0; end -= positions[end - 1] + 1)
        count++;
    for (int64_t i = count, end = ids->length; starts && i >= 0; i--) {
        starts[i] = (int32_t)end;
        end -= end > 0 ? positions[end - 1] + 1 : 0;
    }
    return count;
}
