/* The flatbuffer is written front to back: a table first, with a 4-byte cell for each member, and
 * then what it points to, so that every offset points forward as the format demands. */
#include <string.h>

#include "base/base64.h"
#include "base/math.h"
#include "column/extension.h"
#include "parquet/arrow_schema.h"
#include "parquet/write/schema_out.h"

enum { CELL = 4, METADATA_V5 = 4, MESSAGE_IS_SCHEMA = 1 };
enum { FIELD_NAME, FIELD_NULLABLE, FIELD_KIND, FIELD_TYPE, FIELD_CHILDREN = 5, FIELD_METADATA };

static void add_cell(rf_builder *out, uint32_t value)
{
    rf_builder_add(out, &value, CELL);
}

static void set_cell(rf_builder *out, size_t cell, uint32_t value)
{
    if (!out->failed)
        memcpy(out->data + cell, &value, CELL);
}

static void pad(rf_builder *out, size_t alignment)
{
    static const uint8_t zeros[8];
    rf_builder_add(out, zeros, (0 - out->size) % alignment);
}

/* Makes `cell` point to what is added next. */
static void point_here(rf_builder *out, size_t cell)
{
    pad(out, CELL);
    set_cell(out, cell, (uint32_t)(out->size - cell));
}

/* Adds a table that has the members whose bits are set in `present`, all zero, and points `from`
 * at it. Returns its first member's cell. */
static size_t add_table(rf_builder *out, size_t from, unsigned present)
{
    const size_t members = present ? (size_t)(32 - __builtin_clz(present)) : 0;
    const size_t vtable = out->size + out->size % 2;
    uint16_t entries[2 + FIELD_METADATA + 1] = {(uint16_t)(4 + 2 * members),
                                                (uint16_t)(CELL + CELL * members)};
    for (size_t i = 0; i < members; i++)
        entries[2 + i] = present >> i & 1 ? (uint16_t)(CELL + CELL * i) : 0;
    pad(out, 2);
    rf_builder_add(out, entries, entries[0]);
    point_here(out, from);
    add_cell(out, (uint32_t)(out->size - vtable));
    const size_t first = out->size;
    for (size_t i = 0; i < members; i++)
        add_cell(out, 0);
    return first;
}

static size_t member(size_t first, int index)
{
    return first + (size_t)index * CELL;
}

/* A table of `count` numbers. */
static size_t add_numbers(rf_builder *out, size_t from, int count, const int32_t *numbers)
{
    const size_t first = add_table(out, from, (1U << count) - 1);
    for (int i = 0; i < count; i++)
        set_cell(out, member(first, i), (uint32_t)numbers[i]);
    return first;
}

static size_t add_vector(rf_builder *out, size_t from, int32_t count)
{
    point_here(out, from);
    add_cell(out, (uint32_t)count);
    const size_t first = out->size;
    for (int32_t i = 0; i < count; i++)
        add_cell(out, 0);
    return first;
}

static void add_bytes(rf_builder *out, size_t from, const char *bytes, size_t size)
{
    point_here(out, from);
    add_cell(out, (uint32_t)size);
    rf_builder_add(out, size ? bytes : "", size + 1);
}

static void add_string(rf_builder *out, size_t from, const char *text)
{
    add_bytes(out, from, text, strlen(text));
}

static void add_pair(rf_builder *out, size_t from, const char *key, const char *value, size_t size)
{
    const size_t pair = add_table(out, from, 3);
    add_string(out, member(pair, 0), key);
    add_bytes(out, member(pair, 1), value, size);
}

static void add_fields(rf_builder *out, size_t from, const rf_type *parent)
{
    const unsigned always = 1U << FIELD_NAME | 1U << FIELD_NULLABLE | 1U << FIELD_KIND |
                            1U << FIELD_TYPE | 1U << FIELD_CHILDREN;
    const size_t vector = add_vector(out, from, parent->field_count);
    for (int32_t i = 0; i < parent->field_count; i++) {
        const rf_type *type = parent->fields[i].type;
        const rf_arrow_type arrow = rf_arrow_type_of(type);
        const size_t field = add_table(out, member(vector, i),
                                       always | (type->extension ? 1U << FIELD_METADATA : 0));
        add_string(out, member(field, FIELD_NAME), parent->fields[i].name);
        set_cell(out, member(field, FIELD_NULLABLE), parent->fields[i].nullable);
        set_cell(out, member(field, FIELD_KIND), arrow.kind);
        const size_t table =
            add_numbers(out, member(field, FIELD_TYPE), arrow.count, arrow.numbers);
        if (type->kind == RF_TIMESTAMP && type->zone)
            add_string(out, member(table, 1), type->zone);
        add_fields(out, member(field, FIELD_CHILDREN), type);
        const rf_extension *extension = type->extension;
        if (extension) {
            const size_t pairs = add_vector(out, member(field, FIELD_METADATA), 2);
            add_pair(out, member(pairs, 0), RF_EXTENSION_NAME_KEY, extension->name,
                     strlen(extension->name));
            add_pair(out, member(pairs, 1), RF_EXTENSION_METADATA_KEY, extension->metadata,
                     extension->metadata_size);
        }
    }
}

void rf_put_arrow_schema(rf_struct_writer *record, int id, const rf_type *table)
{
    enum { LENGTH_CELL = 4, ROOT_CELL = 8 };
    rf_builder message = {0}, text = {0};
    add_cell(&message, UINT32_MAX);
    add_cell(&message, 0);
    add_cell(&message, 0);
    const size_t root =
        add_numbers(&message, ROOT_CELL, 3, (int32_t[]){METADATA_V5, MESSAGE_IS_SCHEMA, 0});
    const size_t schema = add_table(&message, member(root, 2), 1U << 1);
    add_fields(&message, member(schema, 1), table);
    pad(&message, 8);
    set_cell(&message, LENGTH_CELL, (uint32_t)(message.size - ROOT_CELL));

    rf_base64_add(&text, message.data, message.size);
    record->out->failed |= message.failed || text.failed;
    rf_put_binary(record, id, (rf_slice){(const uint8_t *)text.data, text.size});
    rf_builder_free(&message);
    rf_builder_free(&text);
}
