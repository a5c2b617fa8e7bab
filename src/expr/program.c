#include "expr/program.h"

#include <string.h>

#include "base/random.h"
#include "expr/join_table.h"
#include "expr/schedule.h"

rf_program *rf_program_retain(const rf_program *program)
{
    rf_program *counted = (rf_program *)program;
    atomic_fetch_add_explicit(&counted->references, 1, memory_order_relaxed);
    return counted;
}

void rf_program_release(const rf_program *program)
{
    rf_program *counted = (rf_program *)program;
    while (counted && atomic_fetch_sub(&counted->references, 1) == 1) {
        rf_program *upstream = (rf_program *)counted->upstream;
        rf_udf_release_entries(counted->functions, upstream ? upstream->functions : NULL);
        rf_graph_free(&counted->graph);
        rf_join_table_release(counted->joined);
        rf_free(counted);
        counted = upstream;
    }
}

rf_status rf_program_extend(const rf_program *upstream, rf_program **program, rf_error *error)
{
    rf_program *made = *program = rf_alloc(1, sizeof *made);
    if (!made)
        return rf_out_of_memory(error);
    made->references = 1;
    made->upstream = rf_program_retain(upstream);
    made->tables = upstream->tables;
    made->table_count = upstream->table_count;
    made->functions = upstream->functions;
    return rf_graph_inherit(&made->graph, &upstream->graph, error);
}

/* New tables come first, so they hide inherited ones of the same name. */
static rf_status gather_tables(rf_program *program, const rf_scope *scope, rf_error *error)
{
    const size_t inherited = scope->upstream ? scope->upstream->table_count : 0;
    program->table_count = scope->table_count + inherited;
    program->tables =
        rf_arena_alloc(&program->graph.arena, program->table_count + 1, sizeof *program->tables);
    if (!program->tables)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < scope->table_count; i++)
        RF_TRY(rf_import_table(&program->graph, &scope->tables[i], &program->tables[i], error));
    for (size_t i = 0; i < inherited; i++)
        program->tables[scope->table_count + i] = scope->upstream->tables[i];
    return RF_OK;
}

static rf_status open_symbols(rf_program *program, const rf_scope *scope, rf_arena *scratch,
                              rf_symbols *symbols, rf_error *error)
{
    *symbols = (rf_symbols){&program->graph, .columns = scope->source,
                            .casts_keep_unit = scope->casts_keep_unit};
    if (scope->upstream) {
        program->upstream = rf_program_retain(scope->upstream);
        program->functions = scope->upstream->functions;
        symbols->columns = scope->upstream->output_type;
        symbols->upstream = scope->upstream->output_nodes;
        RF_TRY(rf_graph_inherit(&program->graph, &scope->upstream->graph, error));
    }
    RF_TRY(gather_tables(program, scope, error));
    for (size_t i = 0; i < scope->function_count; i++)
        RF_TRY(
            rf_udf_define(&scope->functions[i], &program->graph.arena, &program->functions, error));
    symbols->functions = program->functions;
    symbols->inherited_draws = program->graph.draw_count;
    symbols->tables = program->tables;
    symbols->table_count = program->table_count;
    int32_t repeated;
    return rf_field_index_build(&symbols->index, symbols->columns, scratch, &repeated, error);
}

static rf_status bind_output(const rf_program *program, const rf_symbols *symbols,
                             const rf_output *output, const rf_expr_node **node, rf_error *error)
{
    if (!output->expression)
        return rf_symbols_column(symbols, output->name, node, error);
    if (rf_bind_output(symbols, output, program->is_predicate, node, error) == RF_OK)
        return RF_OK;
    if (program->is_predicate)
        return rf_error_prefix(error, "where");
    return rf_error_prefix(error, "column \"%.200s\"", output->name);
}

static rf_status bind_outputs(rf_program *program, const rf_symbols *symbols,
                              const rf_output *outputs, size_t count, rf_error *error)
{
    rf_arena *arena = &program->graph.arena;
    rf_field *fields = rf_arena_alloc(arena, count + 1, sizeof *fields);
    program->output_nodes = (const rf_expr_node **)rf_arena_alloc(arena, count + 1, sizeof(void *));
    if (!fields || !program->output_nodes || count > INT32_MAX)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < (int32_t)count; i++) {
        const rf_expr_node **node = &program->output_nodes[i];
        RF_TRY(outputs ? bind_output(program, symbols, &outputs[i], node, error)
                       : rf_symbols_column_at(symbols, i, node, error));
        const char *name = outputs ? outputs[i].name : symbols->columns->fields[i].name;
        fields[i] = (rf_field){rf_arena_text(arena, name, strlen(name)), (*node)->type,
                               (*node)->function || (*node)->nullable};
        if (!fields[i].name)
            return rf_out_of_memory(error);
    }
    program->output_type = rf_type_struct(arena, fields, (int32_t)count);
    return program->output_type ? RF_OK : rf_out_of_memory(error);
}

static rf_status build(rf_program *program, const rf_scope *scope, const rf_output *outputs,
                       size_t count, struct rf_fit_requests *requests, rf_arena *scratch,
                       rf_error *error)
{
    rf_symbols symbols;
    RF_TRY(open_symbols(program, scope, scratch, &symbols, error));
    symbols.requests = requests;
    count = outputs ? count : (size_t)symbols.columns->field_count;
    RF_TRY(bind_outputs(program, &symbols, outputs, count, error));
    rf_field_index index;
    int32_t repeated;
    RF_TRY(rf_field_index_build(&index, program->output_type, scratch, &repeated, error));
    if (outputs && repeated >= 0 && !requests)
        return rf_fail(error, RF_INVALID, "column \"%.200s\" is selected twice.",
                       outputs[repeated].name);
    RF_TRY(rf_schedule_steps(program, error));
    return program->is_predicate ? rf_program_check_per_row(program, "where", error) : RF_OK;
}

static rf_status compile(const rf_scope *scope, const rf_output *outputs, size_t count,
                         bool is_predicate, struct rf_fit_requests *requests, rf_program **result,
                         rf_error *error)
{
    rf_program *program = rf_alloc(1, sizeof *program);
    if (!program)
        return rf_out_of_memory(error);
    program->references = 1;
    program->is_predicate = is_predicate;
    rf_arena scratch = {0};
    const rf_status status = build(program, scope, outputs, count, requests, &scratch, error);
    rf_arena_free(&scratch);
    if (status != RF_OK)
        rf_program_release(program);
    *result = status == RF_OK ? program : NULL;
    return status;
}

rf_status rf_program_compile(const rf_scope *scope, const rf_output *outputs, size_t count,
                             rf_program **program, rf_error *error)
{
    return compile(scope, outputs, count, false, NULL, program, error);
}

rf_status rf_program_compile_unfitted(const rf_scope *scope, const rf_output *outputs, size_t count,
                                      struct rf_fit_requests *requests, rf_program **program,
                                      rf_error *error)
{
    return compile(scope, outputs, count, false, requests, program, error);
}

rf_status rf_predicate_compile(const rf_scope *scope, const char *text, rf_program **program,
                               rf_error *error)
{
    return compile(scope, &(rf_output){"where", text}, 1, true, NULL, program, error);
}

const rf_type *rf_program_input_type(const rf_program *program)
{
    return program->input_type;
}

const int32_t *rf_program_input_fields(const rf_program *program)
{
    return program->input_fields;
}

const rf_type *rf_program_output_type(const rf_program *program)
{
    return program->output_type;
}

int32_t rf_program_input_of(const rf_program *program, int32_t output)
{
    const rf_expr_step *step = &program->steps[program->output_steps[output]];
    return step->node->name ? step->input : -1;
}

uint64_t rf_program_fingerprint(const rf_program *program)
{
    uint64_t key = 0;
    for (int32_t i = 0; i < program->output_type->field_count; i++) {
        const char *name = program->output_type->fields[i].name;
        key = rf_derive(rf_hash_bytes(key, name, strlen(name)), program->output_nodes[i]->hash);
    }
    return key;
}

uint64_t rf_program_local_key(const rf_program *program)
{
    uint64_t key = rf_program_fingerprint(program);
    for (int32_t i = 0; i < program->call_count; i++)
        key = rf_derive(key, rf_udf_serial(program->steps[program->calls[i]].node->function));
    return key;
}

bool rf_program_draws(const rf_program *program)
{
    return program->first_draw;
}

bool rf_program_is_expensive(const rf_program *program)
{
    return program->is_expensive;
}

bool rf_program_is_named(const rf_program *program)
{
    return !program->first_unnamed;
}

rf_status rf_program_check_named(const rf_program *program, const char *use, rf_error *error)
{
    if (!program->first_unnamed)
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "%s could not tell when the function %s changes. Give the function a key, such "
                   "as key=\"v1\", and change that whenever its results change.",
                   use, program->first_unnamed->node->function->name);
}

bool rf_program_spans_batch(const rf_program *program)
{
    return program->first_spanning;
}

rf_status rf_program_check_per_row(const rf_program *program, const char *use, rf_error *error)
{
    const rf_expr_step *step = program->first_draw ? program->first_draw : program->first_spanning;
    if (!step)
        return RF_OK;
    rf_error_set(error, RF_INVALID,
                 "%s needs values that are the same in every batch and epoch, but ", use);
    if (!program->is_predicate)
        rf_error_append(error, "in column \"%.200s\", ",
                        program->output_type->fields[step->output].name);
    rf_error_append(error, "%s %s. ", step->node->function->name,
                    program->first_draw ? "draws random numbers"
                                        : "depends on the rest of the batch");
    rf_error_append(error, program->is_predicate && program->first_draw
                               ? "For a random part of the rows, use the dataset's sample or split."
                               : "Leave it out here, and add it afterwards with select.");
    return RF_INVALID;
}

/* What lies inside a type's fixed lists. A list may be empty, so it carries no null for sure. */
static const rf_type *cell_type(const rf_type *type)
{
    while (type->kind == RF_FIXED_LIST && type->list_size > 0)
        type = rf_item_type(type);
    return type;
}

rf_status rf_program_trace_nulls(const rf_program *program, int32_t *nulled, rf_error *error)
{
    int32_t *reached = rf_alloc((size_t)program->step_count + 1, sizeof *reached); /* Output + 1. */
    if (!reached)
        return rf_out_of_memory(error);
    for (int32_t i = program->output_type->field_count - 1; i >= 0; i--) {
        const rf_type *cell = cell_type(program->output_nodes[i]->type);
        if (rf_is_integer(cell) || cell->kind == RF_BOOL)
            reached[program->output_steps[i]] = i + 1;
    }
    for (int32_t i = program->step_count - 1; i >= 0; i--) {
        const rf_expr_step *step = &program->steps[i];
        const rf_expr_node *node = step->node;
        if (node->name)
            nulled[step->input] = node->type->kind <= RF_BINARY ? reached[i] - 1 : -1;
        if (reached[i] && node->function && node->function->passes_nulls &&
            cell_type(node->type)->kind <= RF_BINARY)
            for (int32_t arg = 0; arg < node->arg_count; arg++)
                reached[step->args[arg]] = reached[i];
    }
    rf_free(reached);
    return RF_OK;
}

static bool has_fixed_size(const rf_type *type)
{
    bool fixed = !rf_has_offsets(type);
    for (int32_t i = 0; i < type->field_count; i++)
        fixed = fixed && has_fixed_size(type->fields[i].type);
    return fixed;
}

/* What lies inside a type's last list of variable length. */
static int64_t item_bytes(const rf_type *type)
{
    const rf_type *item = type;
    for (; rf_is_sequence(type); type = rf_item_type(type))
        item = rf_is_list(type) ? rf_item_type(type) : item;
    return rf_max(rf_fixed_bytes(item), 1);
}

/* A result of variable size is taken to have as many items as the column that it comes from. */
static int64_t step_bytes(const rf_program *program, const rf_expr_step *step,
                          const int64_t *input_bytes)
{
    const rf_type *type = step->node->type;
    if (step->node->name)
        return input_bytes[step->input];
    int64_t bytes = rf_fixed_bytes(type);
    while (step->node->function && !has_fixed_size(step->node->type)) {
        if (rf_is_joined(step->node) && has_fixed_size(step->node->args[0]->type))
            return bytes + rf_joined_bytes(step->node);
        const rf_expr_step *origin = &program->steps[step->args[0]];
        for (int32_t arg = 1; arg < step->node->arg_count && has_fixed_size(origin->node->type);
             arg++)
            origin = &program->steps[step->args[arg]];
        step = origin;
    }
    if (has_fixed_size(step->node->type))
        return bytes;
    const rf_column *table = step->node->constant;
    if (table && rf_is_list(table->type))
        return bytes + rf_column_bytes(table) / rf_max(rf_column_end(table), 1);
    const int64_t source = table ? rf_column_bytes(table) : input_bytes[step->input];
    return bytes + rf_scale(rf_min(source, RF_GIB), item_bytes(type), item_bytes(step->node->type));
}

int64_t rf_program_output_bytes(const rf_program *program, const int64_t *input_bytes)
{
    int64_t bytes = 0;
    for (int32_t i = 0; i < program->output_type->field_count; i++)
        bytes += rf_min(step_bytes(program, &program->steps[program->output_steps[i]], input_bytes),
                        RF_MAX_RESULT_BYTES);
    return bytes;
}
