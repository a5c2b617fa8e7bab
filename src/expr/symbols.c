#include "expr/symbols.h"

#include <string.h>

#include "base/random.h"
#include "column/arrow.h"

static int32_t *find_slot(const rf_field_index *index, const char *name)
{
    size_t at = rf_hash_bytes(0, name, strlen(name)) & index->mask;
    while (index->slots[at] && strcmp(index->fields[index->slots[at] - 1].name, name) != 0)
        at = (at + 1) & index->mask;
    return &index->slots[at];
}

rf_status rf_field_index_build(rf_field_index *index, const rf_type *type, rf_arena *arena,
                               int32_t *repeated, rf_error *error)
{
    size_t count = 2;
    while (count < 2 * (size_t)type->field_count)
        count *= 2;
    *index =
        (rf_field_index){type->fields, rf_arena_alloc(arena, count, sizeof(int32_t)), count - 1};
    if (!index->slots)
        return rf_out_of_memory(error);
    *repeated = -1;
    for (int32_t i = 0; i < type->field_count; i++) {
        int32_t *slot = find_slot(index, type->fields[i].name);
        if (!*slot)
            *slot = i + 1;
        else if (*repeated < 0)
            *repeated = i;
    }
    return RF_OK;
}

int32_t rf_field_index_find(const rf_field_index *index, const char *name)
{
    return *find_slot(index, name) - 1;
}

rf_status rf_symbols_column_at(const rf_symbols *symbols, int32_t field, const rf_expr_node **node,
                               rf_error *error)
{
    const rf_field *column = &symbols->columns->fields[field];
    if (symbols->upstream) {
        *node = symbols->upstream[field];
        return RF_OK;
    }
    if (column->type->kind == RF_UNREADABLE)
        return rf_fail(error, column->type->problem_status, "%s", column->type->problem);
    const rf_expr_node like = {.type = rf_type_copy(&symbols->graph->arena, column->type),
                               .name = column->name,
                               .field = field,
                               .nullable = column->nullable};
    return like.type ? rf_graph_add(symbols->graph, &like, node, error) : rf_out_of_memory(error);
}

rf_status rf_symbols_column(const rf_symbols *symbols, const char *name, const rf_expr_node **node,
                            rf_error *error)
{
    const int32_t field = rf_field_index_find(&symbols->index, name);
    if (field >= 0)
        return rf_symbols_column_at(symbols, field, node, error);
    rf_nearest nearest = {.wanted = name};
    for (int32_t i = 0; i < symbols->columns->field_count; i++) {
        const char *candidate = symbols->columns->fields[i].name;
        rf_nearest_offer(&nearest, candidate, strlen(candidate));
    }
    rf_error_set(error, RF_NO_COLUMN, "there is no column \"%.200s\".", name);
    rf_nearest_suggest(&nearest, error);
    if (strcmp(name, "None") == 0)
        rf_error_append(error, " To test for a missing value, write \"is null\".");
    if (strchr(name, '('))
        rf_error_append(error, " To compute a column, give a dict of names and expressions.");
    return RF_NO_COLUMN;
}

rf_status rf_symbols_table(const rf_symbols *symbols, const char *name, const rf_expr_node **node,
                           rf_error *error)
{
    rf_nearest nearest = {.wanted = name};
    for (const rf_named_node *table = symbols->tables;
         table < symbols->tables + symbols->table_count; table++) {
        *node = table->node;
        if (strcmp(table->name, name) == 0)
            return RF_OK;
        rf_nearest_offer(&nearest, table->name, strlen(table->name));
    }
    rf_error_set(error, RF_INVALID, "there is no table \"%.200s\" in the option tables.", name);
    rf_nearest_suggest(&nearest, error);
    return RF_INVALID;
}

static rf_status check_readable(const rf_type *type, rf_error *error)
{
    if (type->kind == RF_UNREADABLE)
        return rf_fail(error, type->problem_status, "%s", type->problem);
    for (int32_t i = 0; i < type->field_count; i++)
        RF_TRY(check_readable(type->fields[i].type, error));
    return RF_OK;
}

static rf_status copy_rows(const rf_table *table, rf_arena *arena, rf_column *rows, rf_error *error)
{
    const rf_type *type;
    if (table->array->length >= UINT32_MAX)
        return rf_fail(error, RF_INVALID, "it has more rows than the limit of %u.", UINT32_MAX - 1);
    RF_TRY(rf_import_type(table->schema, arena, &type, error));
    RF_TRY(check_readable(type, error));
    RF_TRY(rf_column_init(rows, type, error));
    rf_column borrowed = {0};
    rf_status status = rf_import_column(table->schema, table->array, type, NULL, &borrowed, error);
    if (status == RF_OK)
        status = rf_column_append(rows, &borrowed, 0, borrowed.length, error);
    rf_column_free(&borrowed);
    return status;
}

rf_status rf_import_table(rf_graph *graph, const rf_table *table, rf_named_node *named,
                          rf_error *error)
{
    rf_column rows = {0};
    if (copy_rows(table, &graph->arena, &rows, error) != RF_OK) {
        rf_column_free(&rows);
        return rf_error_prefix(error, "table \"%s\"", table->name);
    }
    rf_bound_expr list;
    RF_TRY(rf_make_list(&(rf_bind_context){&(rf_binder){.graph = graph}, .error = error}, &rows,
                        &list));
    *named =
        (rf_named_node){rf_arena_text(&graph->arena, table->name, strlen(table->name)), list.node};
    return named->name ? RF_OK : rf_out_of_memory(error);
}
