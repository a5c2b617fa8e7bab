/* Matches the files' fields to columns, by name or by a table's field ids, and then has each
 * column's type agreed on. Files that share a schema share its placements, so the work here grows
 * with the distinct schemas, not with the files. */
#include "table/catalog.h"

#include <string.h>

#include "base/random.h"
#include "table/column_type.h"

enum { FOLDED_BYTES = 256 };

typedef struct builder {
    rf_catalog *catalog;
    const rf_catalog_request *request;
    const rf_manifest *table; /* If it gives the columns. */
    rf_map names, folded_names, schemas;
    rf_map ids, stored_names, folded_stored_names; /* Of the table's columns. */
} builder;

/* What lies past the room keeps its case, through a hash. */
static size_t fold(const char *name, char folded[FOLDED_BYTES + sizeof(uint64_t)])
{
    size_t size = 0;
    for (; name[size] && size < FOLDED_BYTES; size++)
        folded[size] =
            (char)(name[size] >= 'A' && name[size] <= 'Z' ? name[size] | ' ' : name[size]);
    if (!name[size])
        return size;
    const uint64_t rest = rf_hash_bytes(0, name + size, strlen(name + size));
    memcpy(folded + size, &rest, sizeof rest);
    return size + sizeof rest;
}

rf_status rf_map_add_folded(rf_map *map, const char *name, int64_t value, int64_t *held,
                            rf_error *error)
{
    char folded[FOLDED_BYTES + sizeof(uint64_t)];
    return rf_map_add(map, folded, fold(name, folded), value, held, error);
}

int64_t rf_map_find_folded(const rf_map *map, const char *name)
{
    char folded[FOLDED_BYTES + sizeof(uint64_t)];
    return rf_map_find(map, folded, fold(name, folded));
}

/* ---- Columns ---- */

/* Finds or adds the column. */
static rf_status find_column(builder *self, const char *name, rf_catalog_column **column,
                             rf_error *error)
{
    rf_catalog *catalog = self->catalog;
    const int64_t count = (int64_t)catalog->column_count;
    if (count == INT32_MAX)
        return rf_fail(error, RF_UNSUPPORTED, "the files have more than %d columns.", INT32_MAX);
    int64_t number = 0, twin = 0;
    RF_TRY(rf_grow(&catalog->columns, &catalog->column_capacity, (size_t)count + 1, sizeof **column,
                   error));
    RF_TRY(rf_map_add(&self->names, name, strlen(name), count, &number, error));
    *column = &catalog->columns[number];
    if (number < count)
        return RF_OK;
    RF_TRY(rf_map_add_folded(&self->folded_names, name, number, &twin, error));
    **column = (rf_catalog_column){.name = name, .next_twin = (int32_t)number};
    (*column)->next_twin = catalog->columns[twin].next_twin;
    catalog->columns[twin].next_twin = (int32_t)number;
    catalog->column_count++;
    return RF_OK;
}

static rf_status add_table_columns(builder *self, rf_error *error)
{
    for (int32_t i = 0; i < self->table->column_count; i++) {
        const rf_table_field *field = &self->table->columns[i];
        rf_catalog_column *column = NULL;
        RF_TRY(find_column(self, field->name, &column, error));
        if (column->logged)
            return rf_fail(error, RF_INVALID, "manifest: two columns are called \"%.200s\".",
                           field->name);
        column->logged = field;
        if (field->has_id)
            RF_TRY(rf_map_add(&self->ids, &field->id, sizeof field->id, i, NULL, error));
        for (size_t k = 0; k < field->stored_name_count; k++) {
            const char *name = field->stored_names[k];
            RF_TRY(rf_map_add(&self->stored_names, name, strlen(name), i, NULL, error));
            RF_TRY(rf_map_add_folded(&self->folded_stored_names, name, i, NULL, error));
        }
    }
    return RF_OK;
}

/* The table's column that a file's field holds, or -1. */
static int64_t find_table_column(const builder *self, const rf_schema *schema, int32_t field)
{
    const rf_schema_node *node = &schema->columns[field];
    if (node->has_id && self->ids.count > 0)
        return rf_map_find(&self->ids, &node->id, sizeof node->id);
    const char *name = schema->type->fields[field].name;
    const int64_t exact = rf_map_find(&self->stored_names, name, strlen(name));
    const int64_t found = exact < 0 ? rf_map_find_folded(&self->folded_stored_names, name) : exact;
    if (exact >= 0 || found < 0)
        return found;
    return rf_type_find(schema->type, self->table->columns[found].stored_names[0]) < 0 ? found : -1;
}

static rf_status add_field(builder *self, const rf_table_file *file, size_t number, int32_t field,
                           rf_error *error)
{
    const rf_schema *schema = file->footer->schema;
    const char *name = schema->type->fields[field].name;
    rf_catalog_column *column = NULL;
    if (self->table) {
        const int64_t found = find_table_column(self, schema, field);
        if (found < 0)
            return RF_OK;
        column = &self->catalog->columns[found];
    } else {
        RF_TRY(find_column(self, name, &column, error));
    }
    if (!rf_find_placement(column, number))
        return rf_add_placement(
            column, (rf_placement){number, field, .node = &schema->columns[field]}, error);
    rf_error_set(error, RF_INVALID,
                 "%s: more than one column is called \"%s\". Select the other columns, or rewrite "
                 "the file with distinct names.",
                 file->entry.path, name);
    column->problem = rf_arena_text(&self->catalog->arena, error->message, strlen(error->message));
    return column->problem ? RF_OK : rf_out_of_memory(error);
}

static rf_status add_file(builder *self, size_t place, rf_error *error)
{
    rf_catalog *catalog = self->catalog;
    const rf_table_file *file = self->request->files[place];
    const rf_schema *schema = file->footer->schema;
    int64_t number = 0;
    RF_TRY(rf_map_add(&self->schemas, (const void *)&schema, sizeof(void *),
                      (int64_t)catalog->schema_count, &number, error));
    catalog->file_schemas[place] = (size_t)number;
    if ((size_t)number < catalog->schema_count)
        return RF_OK;
    catalog->schema_files[catalog->schema_count++] = place;
    for (int32_t i = 0; i < schema->type->field_count; i++)
        RF_TRY(add_field(self, file, (size_t)number, i, error));
    return RF_OK;
}

/* A table's folders may have keys of their own, such as Iceberg's ts_day. */
static rf_status add_keys(builder *self, const rf_table_file *file, rf_error *error)
{
    for (int32_t i = 0; !file->is_empty && i < file->partition_count; i++) {
        rf_catalog_column *column = NULL;
        RF_TRY(find_column(self, file->partitions[i].key, &column, error));
        column->in_partitions = true;
        column->hidden = self->table && !column->logged;
    }
    return RF_OK;
}

static rf_status find_columns(builder *self, rf_error *error)
{
    const rf_catalog_request *request = self->request;
    if (self->table)
        RF_TRY(add_table_columns(self, error));
    for (size_t i = 0; i < request->file_count; i++) {
        self->catalog->file_schemas[i] = SIZE_MAX;
        if (!request->files[i]->is_empty)
            RF_TRY(add_file(self, i, error));
    }
    for (size_t i = 0; i < request->file_count; i++)
        RF_TRY(add_keys(self, request->files[i], error));
    for (size_t i = 0; self->table && i < request->list->count; i++)
        RF_TRY(add_keys(self, &request->list->files[i], error));
    rf_catalog_column *column = NULL;
    for (int32_t i = 0; request->declared && i < request->declared->field_count; i++)
        RF_TRY(find_column(self, request->declared->fields[i].name, &column, error));
    return RF_OK;
}

static rf_status build(builder *self, rf_catalog_request *request, rf_error *error)
{
    rf_catalog *catalog = self->catalog;
    catalog->file_schemas =
        rf_arena_alloc(&catalog->arena, request->file_count + 1, sizeof(size_t));
    catalog->schema_files =
        rf_arena_alloc(&catalog->arena, request->file_count + 1, sizeof(size_t));
    if (!catalog->file_schemas || !catalog->schema_files)
        return rf_out_of_memory(error);
    bool any_rows = false;
    for (size_t i = 0; i < request->file_count; i++)
        any_rows |= request->files[i]->footer->rows > 0;
    for (size_t i = 0; i < request->file_count; i++)
        request->files[i]->is_empty = any_rows && request->files[i]->footer->rows == 0;
    request->missing_as_null |= !any_rows && !self->table;
    RF_TRY(find_columns(self, error));

    const int32_t count = (int32_t)catalog->column_count;
    rf_field *fields = rf_arena_alloc(&catalog->arena, (size_t)count + 1, sizeof *fields);
    if (!fields)
        return rf_out_of_memory(error);
    const rf_type *declared = request->declared;
    for (int32_t i = 0; declared && i < declared->field_count; i++) {
        const rf_field *given = &declared->fields[i];
        fields[rf_map_find(&self->names, given->name, strlen(given->name))].type = given->type;
    }
    for (int32_t i = 0; i < count; i++)
        RF_TRY(rf_agree_on_type(catalog, request, i, &fields[i], error));
    catalog->schema =
        rf_type_new(&catalog->arena, &(rf_type){RF_STRUCT, .field_count = count, .fields = fields});
    return catalog->schema ? RF_OK : rf_out_of_memory(error);
}

rf_status rf_catalog_build(rf_catalog *catalog, const rf_catalog_request *request, rf_error *error)
{
    const rf_manifest *manifest = request->list->manifest;
    rf_catalog_request own = *request;
    builder self = {catalog, &own, .table = manifest && manifest->columns ? manifest : NULL};
    const rf_status status = build(&self, &own, error);
    rf_map *const maps[] = {&self.names, &self.folded_names, &self.schemas,
                            &self.ids,   &self.stored_names, &self.folded_stored_names};
    for (size_t i = 0; i < sizeof maps / sizeof *maps; i++)
        rf_map_free(maps[i]);
    return status;
}

void rf_catalog_free(rf_catalog *catalog)
{
    for (size_t i = 0; i < catalog->column_count; i++)
        rf_free(catalog->columns[i].placements);
    rf_free(catalog->columns);
    rf_arena_free(&catalog->arena);
    *catalog = (rf_catalog){0};
}
