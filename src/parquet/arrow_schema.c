/* Every flatbuffer access goes through `load`, which gives zero outside the buffer and notes the
 * damage. Fields are visited breadth first, with a budget, so cycles and depth do no harm. */
#include "parquet/arrow_schema.h"

#include <string.h>

#include "base/base64.h"
#include "base/math.h"
#include "base/random.h"
#include "column/extension.h"

enum { MESSAGE_KIND = 1, MESSAGE_HEADER = 2, MESSAGE_IS_SCHEMA = 1, SCHEMA_FIELDS = 1 };
enum {
    FIELD_NAME = 0,
    FIELD_KIND = 2,
    FIELD_TYPE,
    FIELD_DICTIONARY,
    FIELD_CHILDREN,
    FIELD_METADATA
};
enum { PAIR_KEY, PAIR_VALUE };
enum { DECIMAL_BITS = 2, TIMESTAMP_ZONE = 1, FIRST_SLOT = 0 };
enum { LEAST_FIELD_BYTES = 12 }; /* Its place in a vector, its table and its type's offset. */

typedef struct flatbuffer {
    const uint8_t *data;
    int64_t size;
    bool damaged;
    int64_t budget; /* For metadata, at which many fields may point. */
} flatbuffer;

typedef struct visit {
    rf_hint hint;
    rf_slice extension_name, extension_metadata;
    int64_t children; /* Where the vector of them lies. */
} visit;

static uint32_t load(flatbuffer *buffer, int64_t at, int size)
{
    uint32_t value = 0;
    if (at >= 0 && at + size <= buffer->size)
        memcpy(&value, buffer->data + at, (size_t)size);
    else
        buffer->damaged = true;
    return value;
}

/* Positions are 0 for what is absent. */
static int64_t find_slot(flatbuffer *buffer, int64_t table, int slot)
{
    if (table == 0)
        return 0;
    const int64_t vtable = table - (int32_t)load(buffer, table, 4);
    const uint32_t entry = 4 + 2 * (uint32_t)slot;
    const uint32_t offset = entry < load(buffer, vtable, 2) ? load(buffer, vtable + entry, 2) : 0;
    return offset ? table + offset : 0;
}

static int32_t scalar(flatbuffer *buffer, int64_t table, int slot, int size, int32_t otherwise)
{
    const int64_t at = find_slot(buffer, table, slot);
    return at ? (int32_t)load(buffer, at, size) : otherwise;
}

static int64_t follow(flatbuffer *buffer, int64_t table, int slot)
{
    const int64_t at = find_slot(buffer, table, slot);
    return at ? at + load(buffer, at, 4) : 0;
}

static rf_slice string(flatbuffer *buffer, int64_t table, int slot)
{
    const int64_t at = follow(buffer, table, slot);
    const uint32_t size = at ? load(buffer, at, 4) : 0;
    if (size == 0)
        return (rf_slice){0};
    if (at + 4 + size > buffer->size) {
        buffer->damaged = true;
        return (rf_slice){0};
    }
    return (rf_slice){buffer->data + at + 4, size};
}

uint32_t rf_hint_hash(rf_slice name)
{
    enum { HASHED_BYTES = 256 }; /* Many fields may point at one huge name. */
    const size_t size = name.size < HASHED_BYTES ? name.size : HASHED_BYTES;
    return size ? (uint32_t)rf_hash_bytes(name.size, name.data, size) : 0;
}

static void copy_zone(rf_slice zone, rf_hint *hint)
{
    if (zone.size == 0 || zone.size >= sizeof hint->zone)
        return;
    memcpy(hint->zone, zone.data, zone.size);
}

rf_arrow_type rf_arrow_type_of(const rf_type *type)
{
    const int32_t bits = 8 * (type->kind == RF_FIXED_BINARY ? 0 : type->width);
    const int32_t unit = (int32_t)type->unit;
    if (rf_is_integer(type))
        return (rf_arrow_type){RF_ARROW_INT, 2, {bits, rf_is_signed(type)}};
    if (rf_is_float(type))
        return (rf_arrow_type){RF_ARROW_FLOAT, 1, {(int32_t)type->kind - RF_FLOAT16}};
    switch (type->kind) {
    case RF_BOOL:
        return (rf_arrow_type){.kind = RF_ARROW_BOOL};
    case RF_DATE:
        return (rf_arrow_type){RF_ARROW_DATE, 1, {0}};
    case RF_TIME:
        return (rf_arrow_type){RF_ARROW_TIME, 2, {unit, bits}};
    case RF_TIMESTAMP:
        return (rf_arrow_type){RF_ARROW_TIMESTAMP, type->zone ? 2 : 1, {unit}};
    case RF_DURATION:
        return (rf_arrow_type){RF_ARROW_DURATION, 1, {unit}};
    case RF_DECIMAL:
        return (rf_arrow_type){RF_ARROW_DECIMAL, 3, {type->precision, type->scale, bits}};
    case RF_FIXED_BINARY:
        return (rf_arrow_type){RF_ARROW_FIXED_BINARY, 1, {type->width}};
    case RF_STRING:
        return (rf_arrow_type){.kind = type->large ? RF_ARROW_LARGE_STRING : RF_ARROW_STRING};
    case RF_BINARY:
        return (rf_arrow_type){.kind = type->large ? RF_ARROW_LARGE_BINARY : RF_ARROW_BINARY};
    case RF_LIST:
        return (rf_arrow_type){.kind = type->large ? RF_ARROW_LARGE_LIST : RF_ARROW_LIST};
    case RF_MAP:
        return (rf_arrow_type){.kind = RF_ARROW_MAP};
    case RF_FIXED_LIST:
        return (rf_arrow_type){RF_ARROW_FIXED_LIST, 1, {type->list_size}};
    case RF_STRUCT:
        return (rf_arrow_type){.kind = RF_ARROW_STRUCT};
    default:
        return (rf_arrow_type){.kind = RF_ARROW_NULL};
    }
}

static rf_slice find_metadata(flatbuffer *buffer, int64_t field, const char *key)
{
    const int64_t vector = follow(buffer, field, FIELD_METADATA);
    const int64_t count = vector ? load(buffer, vector, 4) : 0;
    for (int64_t at = vector + 4; at < vector + 4 + 4 * count && !buffer->damaged; at += 4) {
        const int64_t pair = at + load(buffer, at, 4);
        const rf_slice name = string(buffer, pair, PAIR_KEY);
        const bool found = name.size == strlen(key) && memcmp(name.data, key, name.size) == 0;
        const rf_slice value = found ? string(buffer, pair, PAIR_VALUE) : (rf_slice){0};
        buffer->budget -= 1 + (int64_t)value.size;
        buffer->damaged |= buffer->budget < 0;
        if (found)
            return value;
    }
    return (rf_slice){0};
}

static int32_t read_parameter(flatbuffer *buffer, uint32_t kind, int64_t type)
{
    switch (kind) {
    case RF_ARROW_INT:
    case RF_ARROW_FIXED_BINARY:
    case RF_ARROW_FIXED_LIST:
        return scalar(buffer, type, FIRST_SLOT, 4, 0);
    case RF_ARROW_FLOAT:
    case RF_ARROW_TIMESTAMP:
        return scalar(buffer, type, FIRST_SLOT, 2, 0);
    case RF_ARROW_DATE:
    case RF_ARROW_TIME:
    case RF_ARROW_DURATION:
        return scalar(buffer, type, FIRST_SLOT, 2, RF_MILLIS);
    case RF_ARROW_DECIMAL:
        return scalar(buffer, type, DECIMAL_BITS, 4, 128);
    default:
        return 0;
    }
}

static visit read_field(flatbuffer *buffer, int64_t field)
{
    visit read = {.hint.name_hash = rf_hint_hash(string(buffer, field, FIELD_NAME))};
    if (find_slot(buffer, field, FIELD_DICTIONARY)) /* Its values keep Parquet's type. */
        return read;
    const int64_t type = follow(buffer, field, FIELD_TYPE);
    read.children = follow(buffer, field, FIELD_CHILDREN);
    read.hint.kind = (uint32_t)scalar(buffer, field, FIELD_KIND, 1, RF_ARROW_NONE);
    read.hint.parameter = read_parameter(buffer, read.hint.kind, type);
    read.extension_name = find_metadata(buffer, field, RF_EXTENSION_NAME_KEY);
    if (read.extension_name.size > 0)
        read.extension_metadata = find_metadata(buffer, field, RF_EXTENSION_METADATA_KEY);
    if (read.hint.kind == RF_ARROW_TIMESTAMP)
        copy_zone(string(buffer, type, TIMESTAMP_ZONE), &read.hint);
    return read;
}

static bool adds_something(const rf_hint *hint)
{
    switch (hint->kind) {
    case RF_ARROW_DECIMAL:
        return hint->parameter == 256;
    case RF_ARROW_TIMESTAMP:
        return hint->zone[0] != '\0';
    case RF_ARROW_FIXED_LIST:
    case RF_ARROW_DURATION:
    case RF_ARROW_LARGE_BINARY:
    case RF_ARROW_LARGE_STRING:
    case RF_ARROW_LARGE_LIST:
    case RF_ARROW_LARGE_LIST_VIEW:
        return true;
    default:
        return false;
    }
}

/* Where the vector of top-level fields lies. Before Arrow 0.15 no marker led the length. */
static int64_t find_fields(flatbuffer *buffer)
{
    const int64_t root = load(buffer, 0, 4) == UINT32_MAX ? 8 : 4;
    const int64_t message = root + load(buffer, root, 4);
    if (scalar(buffer, message, MESSAGE_KIND, 1, 0) != MESSAGE_IS_SCHEMA)
        return 0;
    return follow(buffer, follow(buffer, message, MESSAGE_HEADER), SCHEMA_FIELDS);
}

typedef struct visits {
    visit *items;
    size_t count, capacity;
} visits;

static rf_status visit_fields(flatbuffer *buffer, visits *all, rf_error *error)
{
    RF_TRY(rf_grow(&all->items, &all->capacity, 1, sizeof(visit), error));
    all->items[all->count++] =
        (visit){.hint.kind = RF_ARROW_STRUCT, .children = find_fields(buffer)};
    for (size_t i = 0; i < all->count && !buffer->damaged; i++) {
        const int64_t vector = all->items[i].children;
        const uint32_t count = vector ? load(buffer, vector, 4) : 0;
        if (all->count + count > (size_t)buffer->size / LEAST_FIELD_BYTES) {
            buffer->damaged = true;
            break;
        }
        RF_TRY(rf_grow(&all->items, &all->capacity, all->count + count, sizeof(visit), error));
        all->items[i].hint.first_child = (uint32_t)all->count;
        all->items[i].hint.child_count = count;
        for (int64_t at = vector + 4; at < vector + 4 + 4 * (int64_t)count; at += 4)
            all->items[all->count++] = read_field(buffer, at + load(buffer, at, 4));
    }
    return RF_OK;
}

static void add_hints(const visits *all, rf_builder *hints)
{
    size_t text_at = all->count * sizeof(rf_hint);
    for (const visit *field = all->items; field < all->items + all->count; field++) {
        rf_hint hint = field->hint;
        hint.extension_at = (uint32_t)text_at;
        text_at += hint.extension_name_size = (uint32_t)field->extension_name.size;
        text_at += hint.extension_metadata_size = (uint32_t)field->extension_metadata.size;
        rf_builder_add(hints, &hint, sizeof hint);
    }
    for (const visit *field = all->items; field < all->items + all->count; field++) {
        if (field->extension_name.size > 0)
            rf_builder_add(hints, field->extension_name.data, field->extension_name.size);
        if (field->extension_metadata.size > 0)
            rf_builder_add(hints, field->extension_metadata.data, field->extension_metadata.size);
    }
}

rf_status rf_hints_read(rf_slice text, rf_builder *hints, rf_error *error)
{
    if (text.size == 0)
        return RF_OK;
    uint8_t *bytes = rf_alloc_raw(text.size / 4 * 3 + 3);
    if (!bytes)
        return rf_out_of_memory(error);
    flatbuffer buffer = {
        .data = bytes,
        .size = rf_max(0, rf_base64_decode((const char *)text.data, text.size, bytes))};
    buffer.budget = rf_min(4 * buffer.size, INT32_MAX);
    visits all = {0};
    const rf_status status = visit_fields(&buffer, &all, error);
    bool useful = false;
    for (size_t i = 0; i < all.count && status == RF_OK && !buffer.damaged && !useful; i++)
        useful = adds_something(&all.items[i].hint) || all.items[i].extension_name.size > 0;
    if (useful)
        add_hints(&all, hints);
    rf_free(all.items);
    rf_free(bytes);
    return status;
}

static rf_hint hint_at(rf_slice hints, uint64_t index)
{
    rf_hint hint = {0};
    if (index < hints.size / sizeof hint)
        memcpy(&hint, hints.data + index * sizeof hint, sizeof hint);
    hint.zone[sizeof hint.zone - 1] = '\0';
    return hint;
}

rf_hint rf_hint_root(rf_slice hints)
{
    return hint_at(hints, 0);
}

rf_hint rf_hint_child(rf_slice hints, const rf_hint *parent, uint32_t index)
{
    if (index >= parent->child_count)
        return (rf_hint){0};
    return hint_at(hints, (uint64_t)parent->first_child + index);
}

static bool describes(rf_slice hints, const rf_hint *hint, const rf_type *type)
{
    const rf_arrow_type arrow = rf_arrow_type_of(type);
    bool same = hint->kind == arrow.kind && hint->child_count == (uint32_t)type->field_count &&
                hint->parameter == arrow.numbers[arrow.kind == RF_ARROW_DECIMAL ? DECIMAL_BITS : 0];
    for (int32_t i = 0; same && i < type->field_count; i++) {
        const rf_hint child = rf_hint_child(hints, hint, (uint32_t)i);
        same = describes(hints, &child, type->fields[i].type);
    }
    return same;
}

rf_status rf_hint_extend(rf_slice hints, const rf_hint *hint, rf_arena *arena, const rf_type **type,
                         rf_error *error)
{
    const size_t metadata_at = (size_t)hint->extension_at + hint->extension_name_size;
    if (hint->extension_name_size == 0 ||
        metadata_at + hint->extension_metadata_size > hints.size || !describes(hints, hint, *type))
        return RF_OK;
    return rf_type_extend(
        arena, (rf_slice){hints.data + hint->extension_at, hint->extension_name_size},
        (rf_slice){hints.data + metadata_at, hint->extension_metadata_size}, type, error);
}
