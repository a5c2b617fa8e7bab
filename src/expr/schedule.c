/* The nodes that the outputs need, in order. */
#include "expr/schedule.h"

#include <stdlib.h>

enum { UNUSED = INT32_MAX };

/* Gives each node the first output that needs it. */
static int32_t mark_needed(const rf_program *program, int32_t *needed_by)
{
    const rf_graph *graph = &program->graph;
    for (size_t id = 0; id < graph->count; id++)
        needed_by[id] = UNUSED;
    for (int32_t i = program->output_type->field_count - 1; i >= 0; i--)
        needed_by[program->output_nodes[i]->id] = i;
    int32_t count = 0;
    for (size_t id = graph->count; id-- > 0;) {
        const rf_expr_node *node = graph->nodes[id];
        count += needed_by[id] != UNUSED;
        for (int32_t i = 0; i < node->arg_count; i++)
            needed_by[node->args[i]->id] =
                (int32_t)rf_min(needed_by[node->args[i]->id], needed_by[id]);
        if (node->guard)
            needed_by[node->guard->id] = (int32_t)rf_min(needed_by[node->guard->id], needed_by[id]);
    }
    return count;
}

static rf_status add_step(rf_program *program, const rf_expr_node *node, int32_t output,
                          const int32_t *step_of, rf_error *error)
{
    const int32_t index = program->step_count++;
    program->steps[index] = (rf_expr_step){node, .output = output};
    if (!node->function)
        return RF_OK;
    int32_t *args = rf_arena_alloc(&program->graph.arena, (size_t)node->arg_count, sizeof *args);
    if (!args)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < node->arg_count; i++) {
        args[i] = step_of[node->args[i]->id];
        program->steps[args[i]].last_use = index;
    }
    program->steps[index].args = args;
    if (node->guard) {
        program->steps[index].guard = step_of[node->guard->id];
        program->steps[step_of[node->guard->id]].last_use = index;
    }
    program->calls[program->call_count++] = index;
    program->is_expensive |= node->function->expensive;
    if (rf_udf_lacks_key(node->function) && !program->first_unnamed)
        program->first_unnamed = &program->steps[index];
    if (node->draw_salt && !program->first_draw)
        program->first_draw = &program->steps[index];
    if (node->function->spans_batch && !program->first_spanning)
        program->first_spanning = &program->steps[index];
    program->most_args = (int32_t)rf_max(program->most_args, node->arg_count);
    return RF_OK;
}

/* `step_of` has room for each node. It holds a node's output until the node has its step. */
static rf_status list_steps(rf_program *program, int32_t *step_of, rf_error *error)
{
    rf_arena *arena = &program->graph.arena;
    const int32_t outputs = program->output_type->field_count;
    const size_t count = (size_t)mark_needed(program, step_of);
    program->steps = rf_arena_alloc(arena, count + 1, sizeof *program->steps);
    program->calls = rf_arena_alloc(arena, count + 1, sizeof *program->calls);
    program->output_steps = rf_arena_alloc(arena, (size_t)outputs + 1, sizeof(int32_t));
    if (!program->steps || !program->calls || !program->output_steps)
        return rf_out_of_memory(error);
    for (size_t id = 0; id < program->graph.count; id++) {
        if (step_of[id] == UNUSED)
            continue;
        RF_TRY(add_step(program, program->graph.nodes[id], step_of[id], step_of, error));
        step_of[id] = program->step_count - 1;
    }
    for (int32_t i = 0; i < outputs; i++) {
        program->output_steps[i] = step_of[program->output_nodes[i]->id];
        program->steps[program->output_steps[i]].last_use = program->step_count;
    }
    return RF_OK;
}

static int by_field(const void *a, const void *b)
{
    return (*(rf_expr_step *const *)a)->node->field - (*(rf_expr_step *const *)b)->node->field;
}

/* `reads` has room for each step. */
static rf_status list_inputs(rf_program *program, rf_expr_step **reads, rf_error *error)
{
    rf_arena *arena = &program->graph.arena;
    size_t count = 0;
    for (int32_t i = 0; i < program->step_count; i++)
        if (program->steps[i].node->name)
            reads[count++] = &program->steps[i];
    qsort((void *)reads, count, sizeof(void *), by_field);
    rf_field *fields = rf_arena_alloc(arena, count + 1, sizeof *fields);
    program->input_fields = rf_arena_alloc(arena, count + 1, sizeof(int32_t));
    if (!fields || !program->input_fields)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++) {
        const rf_expr_node *node = reads[i]->node;
        reads[i]->input = (int32_t)i;
        fields[i] = (rf_field){node->name, node->type, node->nullable};
        program->input_fields[i] = node->field;
    }
    program->input_type = rf_type_struct(arena, fields, (int32_t)count);
    return program->input_type ? RF_OK : rf_out_of_memory(error);
}

rf_status rf_schedule_steps(rf_program *program, rf_error *error)
{
    void *scratch = rf_alloc(program->graph.count + 1, sizeof(void *));
    rf_status status = scratch ? list_steps(program, scratch, error) : rf_out_of_memory(error);
    if (status == RF_OK)
        status = list_inputs(program, (rf_expr_step **)scratch, error);
    rf_free(scratch);
    return status;
}
