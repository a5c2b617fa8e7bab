/* Batches are never converted to fit: a float64 among float32 is more likely a mistake. */
#include "writer/schema.h"

#include <string.h>

typedef struct matcher {
    rf_arena *arena;
    bool may_fill;
    bool out_of_memory;
} matcher;

static const rf_type *match(matcher *with, const rf_type *schema, const rf_type *batch);

/* Which of the batch's fields is the schema's `index`-th, or -1. */
static int32_t counterpart(const rf_type *schema, const rf_type *batch, int32_t index)
{
    const char *name = schema->fields[index].name;
    if (schema->kind != RF_STRUCT ||
        (index < batch->field_count && strcmp(name, batch->fields[index].name) == 0))
        return index;
    return rf_type_find(batch, name);
}

/* NULL if a field differs; `*culprit` then says which. */
static const rf_type *match_fields(matcher *with, const rf_type *schema, const rf_type *batch,
                                   int32_t *culprit)
{
    rf_field *fields = NULL;
    for (int32_t i = 0; i < schema->field_count; i++) {
        const int32_t other = counterpart(schema, batch, i);
        const rf_type *field = schema->fields[i].type;
        const rf_type *filled = other < 0 ? NULL : match(with, field, batch->fields[other].type);
        *culprit = i;
        if (!filled)
            return NULL;
        if (filled == field)
            continue;
        if (!fields) {
            fields = rf_arena_alloc(with->arena, (size_t)schema->field_count, sizeof *fields);
            with->out_of_memory |= !fields;
            if (!fields)
                return NULL;
            memcpy(fields, schema->fields, (size_t)schema->field_count * sizeof *fields);
        }
        fields[i].type = filled;
    }
    if (!fields)
        return schema;
    rf_type *made = rf_type_new(with->arena, schema);
    with->out_of_memory |= !made;
    if (made)
        made->fields = fields;
    return made;
}

static const rf_type *match(matcher *with, const rf_type *schema, const rf_type *batch)
{
    if (batch->kind == RF_NULL || rf_type_equal(schema, batch))
        return schema;
    if (schema->kind == RF_NULL)
        return with->may_fill ? batch : NULL;
    if (schema->field_count == 0 || schema->kind != batch->kind ||
        schema->field_count != batch->field_count || schema->list_size != batch->list_size ||
        rf_tensors_conflict(schema, batch))
        return NULL;
    int32_t culprit;
    return match_fields(with, schema, batch, &culprit);
}

rf_status rf_match_schema(const rf_type *schema, const rf_type *batch, bool may_fill,
                          rf_arena *arena, const rf_type **filled, rf_error *error)
{
    for (int32_t i = 0; i < batch->field_count; i++) {
        if (counterpart(batch, schema, i) < 0)
            return rf_fail(error, RF_INVALID,
                           "column \"%s\" is not in the earlier batches. Every batch must have the "
                           "same columns.",
                           batch->fields[i].name);
    }
    matcher with = {.arena = arena, .may_fill = may_fill};
    int32_t culprit = 0;
    *filled = match_fields(&with, schema, batch, &culprit);
    if (with.out_of_memory)
        return rf_out_of_memory(error);
    if (*filled && batch->field_count > schema->field_count)
        return rf_fail(error, RF_INVALID, "this batch uses a column's name twice. Rename one.");
    if (*filled)
        return RF_OK;
    const rf_field *field = &schema->fields[culprit];
    const int32_t other = counterpart(schema, batch, culprit);
    if (other < 0)
        return rf_fail(error, RF_INVALID,
                       "column \"%s\" is missing from this batch. Every batch must have the same "
                       "columns.",
                       field->name);
    return rf_fail(error, RF_INVALID,
                   "column \"%s\" is %s in this batch, but was %s in the earlier ones. Give it one "
                   "type from the first batch on.",
                   field->name, rf_type_name(batch->fields[other].type).text,
                   rf_type_name(field->type).text);
}

/* Whether `child` has a null that is not just the shadow of a null in `parent`. */
static bool has_own_null(const rf_column *parent, const rf_column *child)
{
    const int64_t nulls = rf_column_null_count(child);
    if (nulls == 0 || rf_is_list(parent->type))
        return nulls > 0;
    const int64_t each = parent->type->kind == RF_FIXED_LIST ? parent->type->list_size : 1;
    return nulls > rf_column_null_count(parent) * each;
}

/* The first field with a null that it may not have, in it or below it; or -1. */
static int32_t find_forbidden_null(const rf_column *column, const rf_type *type)
{
    for (int32_t i = 0; i < type->field_count; i++) {
        const rf_column *child = &column->children[i];
        if ((!type->fields[i].nullable && has_own_null(column, child)) ||
            find_forbidden_null(child, type->fields[i].type) >= 0)
            return i;
    }
    return -1;
}

rf_status rf_check_required(const rf_column *table, const rf_type *type, rf_error *error)
{
    const int32_t culprit = find_forbidden_null(table, type);
    if (culprit < 0)
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "column \"%s\" has a null where the first batch's schema allows none. Make the "
                   "field nullable there, or fill the nulls.",
                   type->fields[culprit].name);
}
