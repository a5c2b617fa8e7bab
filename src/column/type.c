#include "column/type.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    rf_type type;
} kinds[] = {
    [RF_NULL] = {"null", {.kind = RF_NULL, .width = 0}},
    [RF_BOOL] = {"bool", {.kind = RF_BOOL, .width = 1}},
    [RF_INT8] = {"int8", {.kind = RF_INT8, .width = 1}},
    [RF_INT16] = {"int16", {.kind = RF_INT16, .width = 2}},
    [RF_INT32] = {"int32", {.kind = RF_INT32, .width = 4}},
    [RF_INT64] = {"int64", {.kind = RF_INT64, .width = 8}},
    [RF_UINT8] = {"uint8", {.kind = RF_UINT8, .width = 1}},
    [RF_UINT16] = {"uint16", {.kind = RF_UINT16, .width = 2}},
    [RF_UINT32] = {"uint32", {.kind = RF_UINT32, .width = 4}},
    [RF_UINT64] = {"uint64", {.kind = RF_UINT64, .width = 8}},
    [RF_FLOAT16] = {"float16", {.kind = RF_FLOAT16, .width = 2}},
    [RF_FLOAT32] = {"float32", {.kind = RF_FLOAT32, .width = 4}},
    [RF_FLOAT64] = {"float64", {.kind = RF_FLOAT64, .width = 8}},
    [RF_DATE] = {"date", {.kind = RF_DATE, .width = 4}},
    [RF_TIME] = {.name = "time"},
    [RF_TIMESTAMP] = {.name = "timestamp"},
    [RF_DURATION] = {.name = "duration"},
    [RF_DECIMAL] = {.name = "decimal"},
    [RF_FIXED_BINARY] = {.name = "binary"},
    [RF_STRING] = {"string", {.kind = RF_STRING, .width = 0}},
    [RF_BINARY] = {"binary", {.kind = RF_BINARY, .width = 0}},
    [RF_LIST] = {.name = "list"},
    [RF_MAP] = {.name = "map"},
    [RF_FIXED_LIST] = {.name = "list"},
    [RF_STRUCT] = {.name = "struct"},
    [RF_UNREADABLE] = {.name = "unreadable"},
};

const rf_type *rf_type_of(rf_kind kind)
{
    assert(kinds[kind].type.kind == kind);
    return &kinds[kind].type;
}

rf_type *rf_type_new(rf_arena *arena, const rf_type *like)
{
    rf_type *type = rf_arena_alloc(arena, 1, sizeof *type);
    if (type && like)
        *type = *like;
    return type;
}

static rf_type *nest(rf_arena *arena, const rf_type *like, const rf_field *fields, int32_t count)
{
    rf_type *type = rf_type_new(arena, like);
    rf_field *copies = rf_arena_alloc(arena, (size_t)count, sizeof *copies);
    if (!type || !copies)
        return NULL;
    for (int32_t i = 0; i < count; i++)
        copies[i] = fields[i];
    type->fields = copies;
    type->field_count = count;
    return type;
}

const rf_type *rf_type_list(rf_arena *arena, const rf_type *item)
{
    const rf_field field = {"item", item, true};
    return item ? nest(arena, &(rf_type){.kind = RF_LIST}, &field, 1) : NULL;
}

const rf_type *rf_type_fixed_list(rf_arena *arena, const rf_type *item, int32_t size)
{
    const rf_field field = {"item", item, true};
    const rf_type like = {.kind = RF_FIXED_LIST, .list_size = size};
    return item ? nest(arena, &like, &field, 1) : NULL;
}

const rf_type *rf_type_struct(rf_arena *arena, const rf_field *fields, int32_t count)
{
    return nest(arena, &(rf_type){.kind = RF_STRUCT}, fields, count);
}

static bool copy_text(rf_arena *arena, const char **text)
{
    if (!*text)
        return true;
    *text = rf_arena_text(arena, *text, strlen(*text));
    return *text != NULL;
}

/* Those with no metadata at all are static. */
static bool copy_extension(rf_arena *arena, const rf_extension **extension)
{
    const rf_extension *from = *extension;
    if (!from || !from->metadata)
        return true;
    rf_extension *copy = rf_arena_alloc(arena, 1, sizeof *copy);
    if (!copy)
        return false;
    *copy = *from;
    *extension = copy;
    copy->metadata = rf_arena_text(arena, from->metadata, from->metadata_size);
    return copy->metadata && copy_text(arena, &copy->name);
}

const rf_type *rf_type_copy(rf_arena *arena, const rf_type *type)
{
    if (type == &kinds[type->kind].type)
        return type;
    rf_type *copy = nest(arena, type, type->fields, type->field_count);
    if (!copy || !copy_text(arena, &copy->zone) || !copy_extension(arena, &copy->extension) ||
        !copy_text(arena, &copy->problem))
        return NULL;
    for (int32_t i = 0; i < type->field_count; i++) {
        rf_field *field = (rf_field *)&copy->fields[i];
        field->type = rf_type_copy(arena, field->type);
        if (!field->type || !copy_text(arena, &field->name))
            return NULL;
    }
    return copy;
}

const rf_type *rf_type_map_fields(rf_arena *arena, const rf_type *type,
                                  const rf_type *(*change)(rf_arena *, const rf_type *))
{
    const rf_type *result = type;
    for (int32_t i = 0; i < type->field_count; i++) {
        const rf_type *changed = change(arena, type->fields[i].type);
        if (changed == type->fields[i].type)
            continue;
        if (result == type)
            result = nest(arena, type, type->fields, type->field_count);
        if (!changed || !result)
            return NULL;
        ((rf_field *)result->fields)[i].type = changed;
    }
    return result;
}

bool rf_tensors_conflict(const rf_type *a, const rf_type *b)
{
    return a->kind == RF_FIXED_LIST && b->kind == RF_FIXED_LIST && rf_tensor_of(a) &&
           rf_tensor_of(b) && memcmp(rf_tensor_of(a), rf_tensor_of(b), sizeof(rf_tensor)) != 0;
}

static bool same_text(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

static bool same_fields(const rf_type *a, const rf_type *b, bool by_name)
{
    if (a->field_count != b->field_count)
        return false;
    for (int32_t i = 0; i < a->field_count; i++) {
        if (by_name && !same_text(a->fields[i].name, b->fields[i].name))
            return false;
        if (!rf_type_equal(a->fields[i].type, b->fields[i].type))
            return false;
    }
    return true;
}

bool rf_type_equal(const rf_type *a, const rf_type *b)
{
    if (a == b)
        return true;
    if (a->kind != b->kind)
        return false;
    switch (a->kind) {
    case RF_TIME:
    case RF_TIMESTAMP:
    case RF_DURATION:
        return a->unit == b->unit && same_text(a->zone, b->zone);
    case RF_DECIMAL:
        return a->width == b->width && a->precision == b->precision && a->scale == b->scale;
    case RF_FIXED_BINARY:
        return a->width == b->width;
    case RF_MAP:
        return same_fields(rf_item_type(a), rf_item_type(b), false);
    case RF_FIXED_LIST:
        return a->list_size == b->list_size && !rf_tensors_conflict(a, b) &&
               same_fields(a, b, false);
    case RF_UNREADABLE:
        return false;
    default:
        return same_fields(a, b, a->kind == RF_STRUCT);
    }
}

int32_t rf_type_find(const rf_type *type, const char *name)
{
    for (int32_t i = 0; i < type->field_count; i++)
        if (strcmp(type->fields[i].name, name) == 0)
            return i;
    return -1;
}

RF_PRINTF(2) static void add_text(rf_type_text *name, const char *format, ...)
{
    const size_t used = strlen(name->text), room = sizeof name->text - used;
    va_list arguments;
    va_start(arguments, format);
    if ((size_t)vsnprintf(name->text + used, room, format, arguments) >= room)
        memcpy(name->text + sizeof name->text - sizeof "...", "...", sizeof "...");
    va_end(arguments);
}

static void add_axes(rf_type_text *name, const char *label, const int32_t *axes, int32_t rank)
{
    for (int32_t i = 0; i < rank; i++)
        add_text(name, "%s%d%s", i ? ", " : label, axes[i], i == rank - 1 ? "]" : "");
}

static void add_shape(rf_type_text *name, const rf_tensor *tensor)
{
    add_axes(name, ", shape=[", tensor->shape, tensor->rank);
    add_axes(name, ", permutation=[", tensor->permutation, tensor->is_permuted ? tensor->rank : 0);
}

static void add_type(rf_type_text *name, const rf_type *type)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    add_text(name, "%s", kinds[type->kind].name);
    if (type->kind == RF_DECIMAL) {
        add_text(name, "(%d, %d)", type->precision, type->scale);
    } else if (type->kind == RF_FIXED_BINARY) {
        add_text(name, "[%d]", type->width);
    } else if (rf_is_temporal(type) && type->kind != RF_DATE) {
        add_text(name, "[%s%s%s]", units[type->unit], type->zone ? ", " : "",
                 type->zone ? type->zone : "");
    } else if (type->field_count > 0) {
        const rf_type *parent = type->kind == RF_MAP ? rf_item_type(type) : type;
        for (int32_t i = 0; i < parent->field_count; i++) {
            add_text(name, "%s", i == 0 ? "<" : ", ");
            if (type->kind == RF_STRUCT)
                add_text(name, "%s: ", parent->fields[i].name);
            add_type(name, parent->fields[i].type);
        }
        if (type->kind == RF_FIXED_LIST)
            add_text(name, ", %d", type->list_size);
        if (type->kind == RF_FIXED_LIST && rf_tensor_of(type))
            add_shape(name, rf_tensor_of(type));
        add_text(name, ">");
    }
}

rf_type_text rf_type_name(const rf_type *type)
{
    rf_type_text name = {""};
    add_type(&name, type);
    return name;
}
