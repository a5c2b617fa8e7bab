/* What a filter tells of files before they are opened, from their partitions and a log's bounds. */
#include <string.h>

#include "expr/usage.h"
#include "table/file_list.h"

typedef struct known_columns {
    rf_field *fields;
    size_t capacity;
    rf_map places;
} known_columns;

static rf_status add_column(known_columns *known, const char *name, const rf_type *type,
                            rf_error *error)
{
    const size_t place = known->places.count;
    RF_TRY(rf_grow(&known->fields, &known->capacity, place + 1, sizeof(rf_field), error));
    known->fields[place] = (rf_field){name, type, true};
    return rf_map_add(&known->places, name, strlen(name), (int64_t)place, NULL, error);
}

static rf_status find_columns(const rf_file_list *list, const rf_type *types, known_columns *known,
                              rf_error *error)
{
    for (int32_t i = 0; list->manifest && i < list->manifest->column_count; i++)
        RF_TRY(add_column(known, list->manifest->columns[i].name, list->manifest->columns[i].type,
                          error));
    for (size_t i = 0; i < list->count; i++)
        for (int32_t k = 0; k < list->files[i].partition_count; k++)
            RF_TRY(add_column(known, list->files[i].partitions[k].key, NULL, error));
    for (int32_t i = 0; types && known->fields && i < types->field_count; i++) {
        const rf_field *given = &types->fields[i];
        const int64_t place = rf_map_find(&known->places, given->name, strlen(given->name));
        if (place >= 0)
            known->fields[place].type = given->type;
    }
    for (size_t i = 0; known->fields && i < known->places.count; i++) {
        rf_field *field = &known->fields[i];
        rf_kind kind = RF_NULL;
        if (field->type)
            continue;
        RF_TRY(rf_key_kind(list, field->name, &kind, error));
        field->type = rf_type_of(kind == RF_NULL ? RF_STRING : kind);
    }
    return RF_OK;
}

/* The log's bounds are those of the table's own type, which may have another order. */
static bool has_logged_type(const rf_manifest *manifest, const rf_field *column)
{
    for (int32_t i = 0; manifest && i < manifest->column_count; i++)
        if (strcmp(manifest->columns[i].name, column->name) == 0)
            return manifest->columns[i].type &&
                   rf_type_equal(manifest->columns[i].type, column->type);
    return false;
}

typedef struct input {
    bool uses_log;
    rf_flat_value room[2];
} input;

static rf_bounds bound(const rf_table_file *file, const rf_field *column, input *state)
{
    const rf_partition *value = rf_file_partition(file, column->name);
    if (value && !value->text)
        return (rf_bounds){.all_null = true};
    rf_slice ends[2] = {0};
    for (size_t side = 0; side < 2 && (value || state->uses_log); side++) {
        const rf_partition end =
            value ? *value : rf_manifest_bound(file->logged, column->name, side);
        if (end.text)
            ends[side] = rf_partition_value(&end, column->type, &state->room[side]);
    }
    const bool is_constant = value && ends[0].data && !rf_is_float(column->type);
    return (rf_bounds){ends[0].data, ends[1].data, ends[0].size, ends[1].size,
                       .no_nulls = is_constant};
}

static rf_status test_files(rf_file_list *list, const rf_program *predicate, rf_error *error)
{
    const rf_type *columns = rf_program_input_type(predicate);
    const size_t count = (size_t)columns->field_count;
    input *inputs = rf_alloc(count + 1, sizeof *inputs);
    rf_bounds *bounds = rf_alloc(count + 1, sizeof *bounds);
    const rf_status status = inputs && bounds ? RF_OK : rf_out_of_memory(error);
    for (size_t k = 0; status == RF_OK && k < count; k++)
        inputs[k].uses_log = has_logged_type(list->manifest, &columns->fields[k]);
    for (size_t i = 0; status == RF_OK && i < list->count; i++) {
        for (size_t k = 0; k < count; k++)
            bounds[k] = bound(&list->files[i], &columns->fields[k], &inputs[k]);
        list->files[i].ruled_out = rf_predicate_match(predicate, bounds) == RF_MATCH_NONE;
    }
    rf_free(bounds);
    rf_free(inputs);
    return status;
}

rf_status rf_rule_out(rf_file_list *list, const rf_scope *scope, const char *where,
                      const rf_type *types, const rf_type **assumed, rf_error *error)
{
    *assumed = NULL;
    for (size_t i = 0; i < list->count; i++)
        list->files[i].ruled_out = false;
    known_columns known = {0};
    rf_program *predicate = NULL;
    rf_status status = find_columns(list, types, &known, error);
    const rf_type columns = {RF_STRUCT, .field_count = (int32_t)known.places.count,
                             .fields = known.fields};
    rf_scope narrow = *scope;
    narrow.source = &columns;
    if (status == RF_OK && columns.field_count > 0)
        status = rf_predicate_relax(&narrow, where, &predicate, error);
    if (predicate) {
        *assumed = rf_type_copy(&list->arena, rf_program_input_type(predicate));
        status = *assumed ? test_files(list, predicate, error) : rf_out_of_memory(error);
    }
    rf_program_release(predicate);
    rf_map_free(&known.places);
    rf_free(known.fields);
    return status;
}
