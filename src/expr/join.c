#include "expr/join.h"

#include <string.h>

#include "expr/schedule.h"

static rf_status check_key(const rf_join_table *table, const char *on, const rf_type *type,
                           rf_error *error)
{
    if (type->kind == RF_NULL || rf_keys_compare(type, table->key_type))
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "cannot match %.200s (%s) with the key \"%.200s\" (%s). Cast one to the other's "
                   "type with select.",
                   on, rf_type_name(type).text, table->key_name,
                   rf_type_name(table->key_type).text);
}

/* `program` starts from the graph of its upstream, whose one output is the key. */
static rf_status add_outputs(rf_program *program, const rf_program *left, const char *into,
                             rf_error *error)
{
    const rf_join_table *table = program->joined;
    const rf_bind_context context = {&(rf_binder){.graph = &program->graph}, .error = error};
    rf_arena *arena = &program->graph.arena;
    const int32_t kept = left->output_type->field_count;
    const int32_t count = kept + (into ? 1 : table->type->field_count);
    rf_field *fields = rf_arena_alloc(arena, (size_t)count, sizeof *fields);
    const rf_expr_node *places, **nodes;
    program->output_nodes = nodes =
        (const rf_expr_node **)rf_arena_alloc(arena, (size_t)count, sizeof(void *));
    if (!fields || !nodes || (into && !(into = rf_arena_text(arena, into, strlen(into)))))
        return rf_out_of_memory(error);
    RF_TRY(rf_emit_join_find(&context, table, program->upstream->output_nodes[0], &places));
    for (int32_t i = 0; i < kept; i++) {
        fields[i] = left->output_type->fields[i];
        nodes[i] = left->output_nodes[i];
    }
    for (int32_t i = kept; i < count; i++) {
        const char *name = into ? into : table->type->fields[i - kept].name;
        if (rf_type_find(left->output_type, name) >= 0)
            return rf_fail(
                error, RF_INVALID, "the dataset already has a column \"%.200s\". %s", name,
                into ? "Give into another name."
                     : "Rename or drop one with select, or give a struct's name as into.");
        RF_TRY(rf_emit_join_gather(&context, table, places, into ? RF_ALL_FIELDS : i - kept,
                                   &nodes[i]));
        fields[i] = (rf_field){name, nodes[i]->type, true};
    }
    program->output_type = rf_type_struct(arena, fields, count);
    return program->output_type ? rf_schedule_steps(program, error) : rf_out_of_memory(error);
}

rf_status rf_program_join(const rf_scope *scope, rf_join_table *table, const char *on,
                          const char *into, rf_program **program, rf_error *error)
{
    const bool is_name = rf_type_find(scope->upstream->output_type, on) >= 0;
    rf_program *key, *made = NULL;
    RF_TRY(rf_program_compile(scope, &(rf_output){is_name ? on : "on", is_name ? NULL : on}, 1,
                              &key, error));
    rf_status status = check_key(table, on, rf_leaf_type(key->output_nodes[0]->type), error);
    if (status == RF_OK)
        status = rf_program_extend(key, &made, error);
    if (status == RF_OK) {
        made->joined = rf_join_table_retain(table);
        status = add_outputs(made, scope->upstream, into, error);
    }
    rf_program_release(key);
    if (status == RF_OK)
        *program = made;
    else
        rf_program_release(made);
    return status;
}
