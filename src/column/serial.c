#include "column/serial.h"

#include <string.h>

#include "base/math.h"
#include "column/invariants.h"

#define MOST_ROWS (INT64_C(1) << 56)

static int64_t padded(int64_t size)
{
    return rf_ceil_div(size, RF_SERIAL_ALIGNMENT) * RF_SERIAL_ALIGNMENT;
}

int64_t rf_serial_node_count(const rf_type *type)
{
    int64_t count = 1;
    for (int32_t i = 0; i < type->field_count; i++)
        count += rf_serial_node_count(type->fields[i].type);
    return count;
}

rf_status rf_column_serialize(const rf_column *column, rf_builder *nodes, rf_buffer *bytes,
                              int64_t *size, rf_error *error)
{
    const rf_type *type = column->type;
    const int64_t length = column->length;
    const rf_buffer *buffers[] = {&column->valid, &column->offsets, &column->values};
    const rf_serial_node node = {
        length,
        {rf_column_null_count(column) ? length : 0,
         rf_has_offsets(type) && length ? (length + 1) * (int64_t)sizeof(int64_t) : 0,
         rf_is_bytes(type) && length ? rf_column_end(column) : length * type->width}};
    rf_builder_add(nodes, &node, sizeof node);
    for (size_t i = 0; i < RF_COUNT_OF(buffers); i++) {
        if (node.sizes[i] == 0)
            continue;
        const int64_t end = *size + padded(node.sizes[i]);
        RF_TRY(rf_buffer_reserve(bytes, (size_t)end, (size_t)*size, error));
        memset(bytes->data + end - RF_SERIAL_ALIGNMENT, 0, RF_SERIAL_ALIGNMENT);
        memcpy(bytes->data + *size, buffers[i]->data, (size_t)node.sizes[i]);
        *size = end;
    }
    for (int32_t i = 0; i < type->field_count; i++)
        RF_TRY(rf_column_serialize(&column->children[i], nodes, bytes, size, error));
    return RF_OK;
}

/* Whether the sizes are those that rf_column_serialize gives a column of this type and length. */
static bool has_sound_sizes(const rf_serial_node *node, const rf_type *type)
{
    const rf_int128 length = node->length;
    const rf_int128 offsets = rf_has_offsets(type) && length ? (length + 1) * sizeof(int64_t) : 0;
    return length >= 0 && length <= MOST_ROWS &&
           (node->sizes[0] == 0 || node->sizes[0] == length) && node->sizes[1] == offsets &&
           (rf_is_bytes(type) ? node->sizes[2] >= 0 : node->sizes[2] == length * type->width);
}

bool rf_column_attach(rf_serial_reader *reader, rf_column *column)
{
    const rf_serial_node *node = reader->node++;
    const rf_type *type = column->type;
    rf_buffer *buffers[] = {&column->valid, &column->offsets, &column->values};
    if (!has_sound_sizes(node, type))
        return false;
    column->length = node->length;
    for (size_t i = 0; i < RF_COUNT_OF(buffers); i++) {
        const int64_t size = node->sizes[i];
        if (size > reader->end - reader->at)
            return false;
        if (size > 0 || buffers[i] == &column->values) {
            rf_buffer_release(buffers[i]);
            *buffers[i] = rf_buffer_within(reader->owner, reader->at);
        }
        reader->at += padded(size);
    }
    for (int32_t i = 0; i < type->field_count; i++)
        if (!rf_column_attach(reader, &column->children[i]))
            return false;
    return rf_level_has_items(column) &&
           (!reader->checks_rows || rf_level_is_sound(column, node->sizes[2]));
}
