/* Files that share a schema share its map from columns to fields, so the work here grows with
 * the distinct schemas, not with the files. */
#include "table/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "table/names.h"
#include "table/unify.h"

typedef struct placement {
    int32_t column, field;
} placement;

typedef struct rf_catalog_file {
    bool counts;
    const placement *placements; /* By column. */
    int32_t placement_count;
    const rf_partition *folders;
    int32_t folder_count;
} catalog_file;

/* A column while it is being agreed on. */
typedef struct draft {
    rf_field field;
    size_t witness;              /* The file that last changed the type... */
    const rf_type *witness_type; /* ...and the type that it has. */
    size_t schemas;              /* Distinct schemas that have the column. */
    size_t last_file;            /* The latest to have it, plus one. */
    bool in_folders;
} draft;

typedef struct builder {
    rf_catalog *catalog;
    const rf_entry *entries;
    size_t file_count;
    bool missing_as_null;
    rf_names names;
    draft *drafts;
    size_t draft_capacity;
    rf_names schemas;
    size_t *schema_files; /* The first file of each distinct schema. */
} builder;

static int compare_placements(const void *a, const void *b)
{
    const int32_t left = ((const placement *)a)->column, right = ((const placement *)b)->column;
    return (left > right) - (left < right);
}

static rf_whereabouts find(const catalog_file *file, int32_t column, const char *name)
{
    if (column < file->placement_count && file->placements[column].column == column)
        return (rf_whereabouts){.field = file->placements[column].field};
    const placement *found = NULL;
    if (file->placement_count > 0)
        found = bsearch(&(placement){.column = column}, file->placements,
                        (size_t)file->placement_count, sizeof(placement), compare_placements);
    if (found)
        return (rf_whereabouts){.field = found->field};
    for (int32_t i = file->folder_count - 1; i >= 0; i--) {
        if (strcmp(file->folders[i].key, name) == 0)
            return (rf_whereabouts){-1, &file->folders[i]};
    }
    return (rf_whereabouts){.field = -1};
}

rf_whereabouts rf_catalog_find(const rf_catalog *catalog, size_t file, int32_t column)
{
    return find(&catalog->files[file], column, catalog->schema->fields[column].name);
}

rf_slice rf_partition_value(const rf_partition *folder, const rf_type *type)
{
    if (type->kind == RF_INT64)
        return (rf_slice){(const uint8_t *)&folder->integer, sizeof folder->integer};
    return (rf_slice){(const uint8_t *)folder->text, folder->size};
}

/* Makes the column unreadable, for the reason in `error`. */
static rf_status condemn(builder *state, draft *column, rf_error *error)
{
    rf_arena *arena = &state->catalog->arena;
    const rf_type unreadable = {
        .kind = RF_UNREADABLE,
        .problem = rf_arena_text(arena, error->message, strlen(error->message)),
        .problem_status = error->status,
    };
    column->field.type = rf_type_new(arena, &unreadable);
    return column->field.type && unreadable.problem ? RF_OK : rf_out_of_memory(error);
}

static rf_status find_draft(builder *state, const char *name, int32_t *column, rf_error *error)
{
    const size_t known = state->names.count;
    if (known == INT32_MAX)
        return rf_fail(error, RF_UNSUPPORTED, "the files have more than %d columns.", INT32_MAX);
    int64_t number = 0;
    RF_TRY(rf_grow(&state->drafts, &state->draft_capacity, known + 1, sizeof(draft), error));
    RF_TRY(rf_names_add(&state->names, name, strlen(name), &number, error));
    if ((size_t)number == known)
        state->drafts[number] = (draft){.field = {name, rf_type_of(RF_NULL), false}};
    *column = (int32_t)number;
    return RF_OK;
}

static rf_status condemn_conflict(builder *state, draft *column, size_t file, const rf_type *type,
                                  rf_error *error)
{
    const rf_type *lenient = NULL;
    RF_TRY(rf_unify_types(column->field.type, type, true, &state->catalog->arena, &lenient, error));
    rf_error_set(error, RF_INVALID, "%s: column \"%s\" is %s, but it is %s in %s. %s",
                 state->entries[file].path, column->field.name, rf_type_name(type).text,
                 rf_type_name(column->witness_type).text, state->entries[column->witness].path,
                 lenient ? "Pass missing=\"null\" to read the fields that a file lacks as null."
                         : "No type holds both without loss. Leave the column out, or rewrite "
                           "the files with one type.");
    return condemn(state, column, error);
}

/* Widens the column to hold what `file` has. */
static rf_status admit(builder *state, draft *column, size_t file, const rf_field *field,
                       rf_error *error)
{
    if (column->field.type->kind == RF_UNREADABLE)
        return RF_OK;
    if (field->type->kind == RF_UNREADABLE) {
        rf_error_set(error, field->type->problem_status, "%s: %s", state->entries[file].path,
                     field->type->problem);
        return condemn(state, column, error);
    }
    const rf_type *unified = NULL;
    RF_TRY(rf_unify_types(column->field.type, field->type, state->missing_as_null,
                          &state->catalog->arena, &unified, error));
    if (!unified)
        return condemn_conflict(state, column, file, field->type, error);
    if (!column->witness_type || !rf_type_equal(unified, column->field.type)) {
        column->witness = file;
        column->witness_type = field->type;
    }
    column->field.type = unified;
    column->field.nullable |= field->nullable || field->type->kind == RF_NULL;
    return RF_OK;
}

static rf_status add_schema(builder *state, size_t file, const rf_type *schema, rf_error *error)
{
    const size_t count = (size_t)schema->field_count;
    placement *placements = rf_arena_alloc(&state->catalog->arena, count + 1, sizeof *placements);
    if (!placements)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < schema->field_count; i++) {
        const rf_field *field = &schema->fields[i];
        placements[i].field = i;
        RF_TRY(find_draft(state, field->name, &placements[i].column, error));
        draft *column = &state->drafts[placements[i].column];
        if (column->last_file == file + 1) {
            rf_error_set(error, RF_INVALID,
                         "%s: more than one column is called \"%s\". Select the other columns, or "
                         "rewrite the file with distinct names.",
                         state->entries[file].path, field->name);
            RF_TRY(condemn(state, column, error));
            continue;
        }
        column->last_file = file + 1;
        column->schemas++;
        RF_TRY(admit(state, column, file, field, error));
    }
    qsort(placements, count, sizeof *placements, compare_placements);
    state->catalog->files[file].placements = placements;
    state->catalog->files[file].placement_count = schema->field_count;
    return RF_OK;
}

static rf_status add_file(builder *state, size_t file, const rf_footer *footer, rf_error *error)
{
    catalog_file *files = state->catalog->files;
    const size_t known = state->schemas.count;
    int64_t number = 0;
    RF_TRY(rf_names_add(&state->schemas, (const void *)&footer->schema, sizeof(void *), &number,
                        error));
    if ((size_t)number == known) {
        state->schema_files[number] = file;
        RF_TRY(add_schema(state, file, footer->schema->type, error));
    } else {
        files[file] = files[state->schema_files[number]];
    }
    files[file].counts = true;
    return rf_parse_partitions(state->entries[file].name, &state->catalog->arena,
                               &files[file].folders, &files[file].folder_count, error);
}

static rf_status admit_missing(builder *state, draft *column, size_t file, size_t holder,
                               rf_error *error)
{
    column->field.nullable = true;
    if (state->missing_as_null || column->field.type->kind == RF_UNREADABLE)
        return RF_OK;
    rf_error_set(error, RF_NO_COLUMN,
                 "%s: column \"%s\" is missing, though %s has it. Pass missing=\"null\" to read it "
                 "as null, or leave the column out.",
                 state->entries[file].path, column->field.name, state->entries[holder].path);
    return condemn(state, column, error);
}

/* Settles a column that some file does not store: its folders give the value there, or none. */
static rf_status complete(builder *state, int32_t number, rf_error *error)
{
    draft *column = &state->drafts[number];
    size_t lacking = SIZE_MAX, holder = SIZE_MAX, in_folder = SIZE_MAX;
    rf_kind kind = RF_NULL;
    for (size_t file = 0; file < state->file_count; file++) {
        if (!state->catalog->files[file].counts)
            continue;
        const rf_whereabouts found = find(&state->catalog->files[file], number, column->field.name);
        size_t *first = found.field >= 0 || found.folder ? &holder : &lacking;
        *first = *first < file ? *first : file;
        if (found.folder && (in_folder == SIZE_MAX || rf_partition_kind(found.folder) > kind)) {
            in_folder = file;
            kind = rf_partition_kind(found.folder);
        }
        /* With no folder in play, the first file of each sort tells all. */
        if (!column->in_folders && holder != SIZE_MAX && lacking != SIZE_MAX)
            break;
    }
    if (in_folder != SIZE_MAX) {
        const rf_type *stored = column->field.type;
        if (kind < RF_STRING &&
            (rf_is_bytes(stored) || (kind == RF_NULL && stored->kind == RF_NULL)))
            kind = RF_STRING;
        const rf_field field = {column->field.name, rf_type_of(kind), true};
        RF_TRY(admit(state, column, in_folder, &field, error));
    }
    return lacking == SIZE_MAX ? RF_OK : admit_missing(state, column, lacking, holder, error);
}

static rf_status add_folders(builder *state, const catalog_file *file, rf_error *error)
{
    for (int32_t i = 0; i < file->folder_count; i++) {
        int32_t column = 0;
        RF_TRY(find_draft(state, file->folders[i].key, &column, error));
        state->drafts[column].in_folders = true;
    }
    return RF_OK;
}

static rf_status build(builder *state, rf_footer *const *footers, rf_error *error)
{
    rf_catalog *catalog = state->catalog;
    catalog->files = rf_arena_alloc(&catalog->arena, state->file_count, sizeof(catalog_file));
    state->schema_files = rf_alloc(state->file_count, sizeof(size_t));
    if (!catalog->files || !state->schema_files)
        return rf_out_of_memory(error);
    bool any_rows = false;
    for (size_t file = 0; file < state->file_count; file++)
        any_rows |= footers[file]->rows > 0;
    state->missing_as_null |= !any_rows;
    for (size_t file = 0; file < state->file_count; file++) {
        if (footers[file]->rows > 0 || !any_rows)
            RF_TRY(add_file(state, file, footers[file], error));
    }
    for (size_t file = 0; file < state->file_count; file++)
        RF_TRY(add_folders(state, &catalog->files[file], error));

    const int32_t count = (int32_t)state->names.count;
    rf_field *fields = rf_arena_alloc(&catalog->arena, (size_t)count + 1, sizeof *fields);
    if (!fields)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < count; i++) {
        if (state->drafts[i].schemas < state->schemas.count)
            RF_TRY(complete(state, i, error));
        fields[i] = state->drafts[i].field;
    }
    const rf_type schema = {.kind = RF_STRUCT, .field_count = count, .fields = fields};
    catalog->schema = rf_type_new(&catalog->arena, &schema);
    return catalog->schema ? RF_OK : rf_out_of_memory(error);
}

rf_status rf_catalog_build(rf_catalog *catalog, const rf_entry *entries, rf_footer *const *footers,
                           size_t file_count, bool missing_as_null, rf_error *error)
{
    builder state = {.catalog = catalog,
                     .entries = entries,
                     .file_count = file_count,
                     .missing_as_null = missing_as_null};
    const rf_status status = build(&state, footers, error);
    rf_names_free(&state.names);
    rf_names_free(&state.schemas);
    rf_free(state.drafts);
    rf_free(state.schema_files);
    return status;
}

void rf_catalog_free(rf_catalog *catalog)
{
    rf_arena_free(&catalog->arena);
    *catalog = (rf_catalog){0};
}
