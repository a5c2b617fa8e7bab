/* A program as two. Calls that span the batch, and all that follow from them, are copied into the
 * batch stage, where each value that they or the outputs take from the rest is an input. */
#include <stdio.h>

#include "expr/schedule.h"

typedef struct splitter {
    const rf_program *whole;
    rf_program *row_stage, *batch_stage;
    bool *in_batch_stage;        /* By step. */
    const rf_expr_node **copies; /* By step: its node in the batch stage, once it has one. */
    const rf_expr_node **args;
    rf_field *passed; /* The row stage's outputs. */
    int32_t passed_count;
} splitter;

static rf_status open_stage(const rf_program *whole, int32_t most_outputs, rf_program **stage,
                            rf_error *error)
{
    RF_TRY(rf_program_extend(whole, stage, error));
    rf_program *made = *stage;
    made->output_nodes = (const rf_expr_node **)rf_arena_alloc(
        &made->graph.arena, (size_t)most_outputs, sizeof(void *));
    return made->output_nodes ? RF_OK : rf_out_of_memory(error);
}

/* Inputs are named by their position, which the fingerprint then covers. */
static rf_status pass_on(splitter *job, int32_t index, const rf_expr_node **node, rf_error *error)
{
    const rf_expr_step *step = &job->whole->steps[index];
    if (!job->copies[index] && step->node->constant) {
        job->copies[index] = step->node;
    } else if (!job->copies[index]) {
        char name[16];
        (void)snprintf(name, sizeof name, "#%d", job->passed_count);
        const rf_expr_node input = {step->node->type, .name = name, .field = job->passed_count,
                                    .nullable = true};
        RF_TRY(rf_graph_add(&job->batch_stage->graph, &input, &job->copies[index], error));
        job->row_stage->output_nodes[job->passed_count] = step->node;
        job->passed[job->passed_count++] =
            (rf_field){job->whole->output_type->fields[step->output].name, input.type, true};
    }
    *node = job->copies[index];
    return RF_OK;
}

static rf_status copy_if_in_batch_stage(splitter *job, int32_t index, rf_error *error)
{
    const rf_expr_step *step = &job->whole->steps[index];
    rf_expr_node copy = *step->node;
    job->in_batch_stage[index] = copy.function->spans_batch;
    for (int32_t i = 0; i < copy.arg_count; i++)
        job->in_batch_stage[index] |= job->in_batch_stage[step->args[i]];
    job->in_batch_stage[index] |= copy.guard && job->in_batch_stage[step->guard];
    if (!job->in_batch_stage[index])
        return RF_OK;
    if (copy.guard)
        RF_TRY(pass_on(job, step->guard, &copy.guard, error));
    for (int32_t i = 0; i < copy.arg_count; i++)
        RF_TRY(pass_on(job, step->args[i], &job->args[i], error));
    copy.args = job->args;
    return rf_graph_add(&job->batch_stage->graph, &copy, &job->copies[index], error);
}

static rf_status split(splitter *job, rf_arena *scratch, rf_error *error)
{
    const rf_program *whole = job->whole;
    const size_t steps = (size_t)whole->step_count;
    job->in_batch_stage = rf_arena_alloc(scratch, steps, sizeof(bool));
    job->copies = (const rf_expr_node **)rf_arena_alloc(scratch, steps, sizeof(void *));
    job->args =
        (const rf_expr_node **)rf_arena_alloc(scratch, (size_t)whole->most_args, sizeof(void *));
    job->passed = rf_arena_alloc(scratch, steps, sizeof(rf_field));
    if (!job->in_batch_stage || !job->copies || !job->args || !job->passed)
        return rf_out_of_memory(error);
    RF_TRY(open_stage(whole, whole->step_count, &job->row_stage, error));
    RF_TRY(open_stage(whole, whole->output_type->field_count, &job->batch_stage, error));

    for (int32_t i = 0; i < whole->call_count; i++)
        RF_TRY(copy_if_in_batch_stage(job, whole->calls[i], error));
    for (int32_t i = 0; i < whole->output_type->field_count; i++)
        RF_TRY(pass_on(job, whole->output_steps[i], &job->batch_stage->output_nodes[i], error));

    job->batch_stage->output_type = whole->output_type;
    job->row_stage->output_type =
        rf_type_struct(&job->row_stage->graph.arena, job->passed, job->passed_count);
    if (!job->row_stage->output_type)
        return rf_out_of_memory(error);
    RF_TRY(rf_schedule_steps(job->row_stage, error));
    return rf_schedule_steps(job->batch_stage, error);
}

rf_status rf_program_split(const rf_program *program, rf_program **row_stage,
                           rf_program **batch_stage, rf_error *error)
{
    splitter job = {.whole = program};
    rf_arena scratch = {0};
    rf_status status = RF_OK;
    if (program->first_spanning)
        status = split(&job, &scratch, error);
    else
        job.row_stage = rf_program_retain(program);
    rf_arena_free(&scratch);
    if (status != RF_OK) {
        rf_program_release(job.row_stage);
        rf_program_release(job.batch_stage);
        return status;
    }
    *row_stage = job.row_stage;
    *batch_stage = job.batch_stage;
    return RF_OK;
}
