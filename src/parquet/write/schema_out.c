/* Each annotation is written twice, as a logical and as a converted type, for readers of any age.
 * Lists always have the specification's three levels. */
#include "parquet/write/schema_out.h"

#include "column/extension.h"
#include <stdlib.h>
#include <string.h>

#include "parquet/element.h"

enum { MAX_DIGITS = 76 };

/* The fewest bytes that hold any number of `digits` digits, and a sign. */
static int32_t decimal_bytes(int32_t digits)
{
    const int32_t bits = digits * 3321929 / 1000000 + 2; /* log2(10) bits a digit, rounded up. */
    return (bits + 7) / 8;
}

rf_stored_leaf rf_stored_as(const rf_type *type)
{
    switch (type->kind) {
    case RF_BOOL:
        return (rf_stored_leaf){RF_PHYSICAL_BOOLEAN, 1};
    case RF_FLOAT32:
        return (rf_stored_leaf){RF_PHYSICAL_FLOAT, 4};
    case RF_FLOAT64:
        return (rf_stored_leaf){RF_PHYSICAL_DOUBLE, 8};
    case RF_DECIMAL:
        return (rf_stored_leaf){RF_PHYSICAL_FIXED, decimal_bytes(type->precision)};
    case RF_FLOAT16:
    case RF_FIXED_BINARY:
        return (rf_stored_leaf){RF_PHYSICAL_FIXED, type->width};
    case RF_STRING:
    case RF_BINARY:
        return (rf_stored_leaf){RF_PHYSICAL_BYTES, 0};
    default:
        return type->width == 8 ? (rf_stored_leaf){RF_PHYSICAL_INT64, 8}
                                : (rf_stored_leaf){RF_PHYSICAL_INT32, 4};
    }
}

/* ---- What can be stored ---- */

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const rf_field *)a)->name, ((const rf_field *)b)->name);
}

static rf_status check_names(const rf_type *type, rf_error *error)
{
    const size_t count = (size_t)type->field_count;
    rf_field *sorted = rf_alloc(count, sizeof *sorted);
    if (!sorted)
        return rf_out_of_memory(error);
    qsort(memcpy(sorted, type->fields, count * sizeof *sorted), count, sizeof *sorted,
          compare_names);
    rf_status status = RF_OK;
    for (size_t i = 1; i < count && status == RF_OK; i++) {
        if (compare_names(&sorted[i - 1], &sorted[i]) == 0)
            status = rf_fail(error, RF_INVALID, "the name \"%s\" is used twice. Rename one.",
                             sorted[i].name);
    }
    rf_free(sorted);
    return status;
}

static rf_status check_storable(const rf_type *type, int depth, rf_error *error)
{
    if (type->kind == RF_UNREADABLE)
        return rf_fail(error, type->problem_status, "%s", type->problem);
    if (depth > RF_MAX_FILE_NESTING)
        return rf_fail(error, RF_UNSUPPORTED, "it is nested more than %d levels deep.",
                       RF_MAX_FILE_NESTING);
    const bool odd_decimal =
        type->kind == RF_DECIMAL && (type->precision < 1 || type->scale < 0 ||
                                     type->scale > type->precision || type->precision > MAX_DIGITS);
    if (odd_decimal || (type->kind == RF_FIXED_BINARY && type->width == 0) ||
        (type->kind == RF_STRUCT && type->field_count == 0))
        return rf_fail(error, RF_UNSUPPORTED, "Parquet cannot hold %s. Cast it or leave it out.",
                       rf_type_name(type).text);
    return type->kind == RF_STRUCT ? check_names(type, error) : RF_OK;
}

static rf_status make_storable(rf_field *field, int depth, rf_arena *arena, rf_error *error)
{
    const rf_type *type = field->type;
    RF_TRY(check_storable(type, depth, error));
    rf_type *made = rf_type_new(arena, type);
    rf_field *fields = rf_arena_alloc(arena, (size_t)type->field_count, sizeof *fields);
    if (!made || !fields)
        return rf_out_of_memory(error);
    field->type = made;
    field->nullable |= type->kind == RF_NULL;
    made->fields = fields;
    if ((type->kind == RF_TIME || type->kind == RF_TIMESTAMP) && type->unit == RF_SECONDS)
        made->unit = RF_MILLIS;
    for (int32_t i = 0; i < type->field_count; i++) {
        fields[i] = type->fields[i];
        const rf_status status = make_storable(&fields[i], depth + 1, arena, error);
        if (status != RF_OK && depth < 0)
            return rf_error_prefix(error, "column \"%s\"", fields[i].name);
        RF_TRY(status);
    }
    if (rf_has_list_level(type))
        fields[0].name = "element";
    if (type->kind == RF_MAP) {
        fields[0] = (rf_field){"key_value", fields[0].type, false};
        rf_field *pair = (rf_field *)fields[0].type->fields; /* Made just above. */
        pair[0] = (rf_field){"key", pair[0].type, false};
        pair[1].name = "value";
    }
    return RF_OK;
}

rf_status rf_storable_type(const rf_type *table, rf_arena *arena, const rf_type **storable,
                           rf_error *error)
{
    if (table->field_count == 0)
        return rf_fail(error, RF_INVALID, "the rows to write have no columns.");
    rf_field root = {.type = table};
    RF_TRY(make_storable(&root, -1, arena, error));
    *storable = root.type;
    return RF_OK;
}

/* ---- Elements ---- */

static rf_logical logical_of(const rf_type *type)
{
    if (rf_is_integer(type))
        return type->kind == RF_INT32 || type->kind == RF_INT64 ? RF_LOGICAL_NONE
                                                                : RF_LOGICAL_INTEGER;
    static const rf_logical by_kind[RF_UNREADABLE] = {
        [RF_NULL] = RF_LOGICAL_NULL,           [RF_FLOAT16] = RF_LOGICAL_FLOAT16,
        [RF_DATE] = RF_LOGICAL_DATE,           [RF_TIME] = RF_LOGICAL_TIME,
        [RF_TIMESTAMP] = RF_LOGICAL_TIMESTAMP, [RF_DECIMAL] = RF_LOGICAL_DECIMAL,
        [RF_STRING] = RF_LOGICAL_STRING,       [RF_LIST] = RF_LOGICAL_LIST,
        [RF_FIXED_LIST] = RF_LOGICAL_LIST,     [RF_MAP] = RF_LOGICAL_MAP};
    if (rf_is_parquet_extension(type->extension))
        return type->kind == RF_STRING ? RF_LOGICAL_JSON : RF_LOGICAL_UUID;
    return by_kind[type->kind];
}

static int32_t converted_of(const rf_type *type, rf_logical logical)
{
    switch (logical) {
    case RF_LOGICAL_STRING:
        return RF_CONVERTED_UTF8;
    case RF_LOGICAL_JSON:
        return RF_CONVERTED_JSON;
    case RF_LOGICAL_MAP:
        return RF_CONVERTED_MAP;
    case RF_LOGICAL_LIST:
        return RF_CONVERTED_LIST;
    case RF_LOGICAL_DECIMAL:
        return RF_CONVERTED_DECIMAL;
    case RF_LOGICAL_DATE:
        return RF_CONVERTED_DATE;
    case RF_LOGICAL_INTEGER:
        return (rf_is_signed(type) ? RF_CONVERTED_INT8 : RF_CONVERTED_UINT8) +
               __builtin_ctz((unsigned)type->width);
    case RF_LOGICAL_TIME:
    case RF_LOGICAL_TIMESTAMP:
        if (type->unit == RF_NANOS)
            return RF_CONVERTED_NONE;
        return (logical == RF_LOGICAL_TIME ? RF_CONVERTED_TIME_MILLIS
                                           : RF_CONVERTED_TIMESTAMP_MILLIS) +
               (type->unit == RF_MICROS);
    default:
        return RF_CONVERTED_NONE;
    }
}

static void put_annotation(rf_struct_writer *element, const rf_type *type)
{
    const rf_logical logical = logical_of(type);
    if (logical == RF_LOGICAL_NONE)
        return;
    if (converted_of(type, logical) != RF_CONVERTED_NONE)
        rf_put_i32(element, 6, converted_of(type, logical));
    if (logical == RF_LOGICAL_DECIMAL) {
        rf_put_i32(element, 7, type->scale);
        rf_put_i32(element, 8, type->precision);
    }
    rf_struct_writer choice = rf_put_struct(element, 10);
    rf_struct_writer member = rf_put_struct(&choice, logical);
    if (logical == RF_LOGICAL_DECIMAL) {
        rf_put_i32(&member, 1, type->scale);
        rf_put_i32(&member, 2, type->precision);
    } else if (logical == RF_LOGICAL_INTEGER) {
        rf_put_byte(&member, 1, (uint8_t)(8 * type->width));
        rf_put_bool(&member, 2, rf_is_signed(type));
    } else if (logical == RF_LOGICAL_TIME || logical == RF_LOGICAL_TIMESTAMP) {
        rf_put_bool(&member, 1, type->zone != NULL);
        rf_put_choice(&member, 2, (int)type->unit);
    }
    rf_put_end(&member);
    rf_put_end(&choice);
}

static void add_element(rf_builder *out, const char *name, const rf_type *type,
                        rf_repetition repetition)
{
    rf_struct_writer element = {.out = out};
    if (type->field_count == 0) {
        const rf_stored_leaf stored = rf_stored_as(type);
        rf_put_i32(&element, 1, (int32_t)stored.physical);
        if (stored.physical == RF_PHYSICAL_FIXED)
            rf_put_i32(&element, 2, stored.width);
    }
    rf_put_i32(&element, 3, (int32_t)repetition);
    rf_put_text(&element, 4, name);
    if (type->field_count > 0)
        rf_put_i32(&element, 5, type->field_count);
    put_annotation(&element, type);
    rf_put_end(&element);
}

static void add_children(rf_builder *out, const rf_type *type)
{
    if (rf_has_list_level(type))
        add_element(out, "list", &(rf_type){.kind = RF_STRUCT, .field_count = 1}, RF_REPEATED);
    for (int32_t i = 0; i < type->field_count; i++) {
        const rf_field *field = &type->fields[i];
        const rf_repetition alone = field->nullable ? RF_OPTIONAL : RF_REQUIRED;
        add_element(out, field->name, field->type, type->kind == RF_MAP ? RF_REPEATED : alone);
        add_children(out, field->type);
    }
}

static int64_t count_elements(const rf_type *type)
{
    int64_t count = 1 + rf_has_list_level(type);
    for (int32_t i = 0; i < type->field_count; i++)
        count += count_elements(type->fields[i].type);
    return count;
}

void rf_put_schema(rf_struct_writer *record, int id, const rf_type *table)
{
    rf_put_list(record, id, RF_THRIFT_STRUCT, count_elements(table));
    add_element(record->out, "schema", table, RF_REQUIRED);
    add_children(record->out, table);
}
