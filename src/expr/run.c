/* Running a program. A result is freed after its last use, so a chain of any length holds a few
 * columns at a time. Kernels and users' functions work on whole columns and do not say where they
 * failed, so the rows at fault are found afterwards, by halving. */
#include <assert.h>
#include <string.h>

#include "column/take.h"
#include "expr/guard.h"
#include "expr/schedule.h"

/* One run's results, by step. Only calls have one. */
typedef struct frame {
    const rf_program *program;
    const rf_column *inputs;
    const uint64_t *draw_keys;
    rf_column *results;
    const rf_column **args;
    int64_t result_bytes; /* Of the expensive calls. */
} frame;

static const rf_column *column_of(const frame *run, int32_t index)
{
    const rf_expr_step *step = &run->program->steps[index];
    if (step->node->function)
        return &run->results[index];
    return step->node->constant ? step->node->constant : &run->inputs->children[step->input];
}

static bool ends_at(const rf_program *program, int32_t arg, int32_t index)
{
    return program->steps[arg].last_use == index && program->steps[arg].node->function;
}

static rf_status run_step(frame *run, int32_t index, rf_error *error)
{
    const rf_program *program = run->program;
    const rf_expr_step *step = &program->steps[index];
    for (int32_t i = 0; i < step->node->arg_count; i++)
        run->args[i] = column_of(run, step->args[i]);
    const rf_call call = {step->node, run->args, run->inputs->length,
                          step->node->arg_count > 0 && ends_at(program, step->args[0], index),
                          run->draw_keys};
    const rf_status status =
        step->node->guard
            ? rf_evaluate_where(&call, column_of(run, step->guard), &run->results[index], error)
            : rf_evaluate(&call, &run->results[index], error);
    if (status != RF_OK) {
        if (program->is_predicate)
            return rf_error_prefix(error, "where");
        return rf_error_prefix(error, "column \"%.200s\"",
                               program->output_type->fields[step->output].name);
    }
    if (step->node->function->expensive)
        run->result_bytes += rf_column_bytes(&run->results[index]);
    for (int32_t i = 0; i < step->node->arg_count; i++)
        if (ends_at(program, step->args[i], index))
            rf_column_free(&run->results[step->args[i]]);
    if (step->node->guard && ends_at(program, step->guard, index))
        rf_column_free(&run->results[step->guard]);
    return RF_OK;
}

static rf_status run_calls(frame *run, rf_error *error)
{
    const rf_program *program = run->program;
    if (program->call_count == 0)
        return RF_OK;
    const size_t result_bytes = (size_t)program->step_count * sizeof(rf_column);
    run->results = rf_alloc_raw(result_bytes + (size_t)program->most_args * sizeof(void *));
    if (!run->results)
        return rf_out_of_memory(error);
    run->args = (const rf_column **)(run->results + program->step_count);
    for (int32_t i = 0; i < program->call_count; i++)
        run->results[program->calls[i]] = (rf_column){0};
    for (int32_t i = 0; i < program->call_count; i++)
        RF_TRY(run_step(run, program->calls[i], error));
    return RF_OK;
}

static void free_frame(frame *run)
{
    for (int32_t i = 0; run->results && i < run->program->call_count; i++)
        rf_column_free(&run->results[run->program->calls[i]]);
    rf_free(run->results);
}

/* Large rows count at once, and are forgotten slowly. */
static void note_sizes(const frame *run)
{
    rf_program *program = (rf_program *)run->program;
    const int64_t rows = run->inputs->length;
    if (!program->is_expensive || rows == 0)
        return;
    program->result_bytes = rf_max(run->result_bytes / rows, program->result_bytes / 2);
    program->rows_run += rows;
}

int64_t rf_program_fitting_rows(const rf_program *program, int64_t bytes)
{
    enum { FIRST_ROWS = 8 };
    if (!program->is_expensive)
        return INT64_MAX;
    return rf_clamp(bytes / rf_max(program->result_bytes, 1), 1, FIRST_ROWS + program->rows_run);
}

static rf_status run_rows(const rf_program *program, const rf_column *inputs,
                          const uint64_t *draw_keys, rf_column *outputs, rf_error *error)
{
    frame run = {program, inputs, .draw_keys = draw_keys};
    rf_status status = rf_column_init(outputs, program->output_type, error);
    if (status == RF_OK)
        status = run_calls(&run, error);
    if (status == RF_OK) {
        for (int32_t i = 0; i < program->output_type->field_count; i++)
            rf_share(column_of(&run, program->output_steps[i]), &outputs->children[i]);
        outputs->length = inputs->length;
        note_sizes(&run);
    } else {
        rf_column_free(outputs);
    }
    free_frame(&run);
    return status;
}

/* ---- Rows that fail ---- */

/* In a cheap program, RF_UNSUPPORTED is about the size of a whole result. */
static bool may_be_a_rows_fault(const rf_program *program, rf_status status)
{
    return status == RF_INVALID || status == RF_DAMAGED ||
           (status == RF_UNSUPPORTED && program->is_expensive);
}

typedef struct search {
    const rf_program *program;
    const rf_column *inputs;
    const rf_row_context *rows;
    uint8_t *keep; /* A byte a row. */
} search;

static rf_status try_rows(const search *job, int64_t first, int64_t count, rf_error *error)
{
    const uint64_t *keys = job->rows->draw_keys;
    rf_column inputs, outputs;
    RF_TRY(rf_column_slice(job->inputs, first, count, &inputs, error));
    const rf_status status =
        run_rows(job->program, &inputs, keys ? keys + first : NULL, &outputs, error);
    rf_column_free(&inputs);
    rf_column_free(&outputs);
    return status;
}

/* These rows failed together, for the reason in `error`. That stands if neither half fails. */
static rf_status find_failed_rows(const search *job, int64_t first, int64_t count, rf_error *error)
{
    if (!may_be_a_rows_fault(job->program, error->status))
        return error->status;
    if (count == 1) {
        job->keep[first] = 0;
        return job->rows->on_failed_row(job->rows->context, first, error);
    }
    const int64_t edges[] = {first, first + count / 2, first + count};
    bool found = false;
    for (int i = 0; i < 2; i++) {
        if (try_rows(job, edges[i], edges[i + 1] - edges[i], error) != RF_OK) {
            RF_TRY(find_failed_rows(job, edges[i], edges[i + 1] - edges[i], error));
            found = true;
        }
    }
    return found ? RF_OK : error->status;
}

static rf_status run_kept_rows(const search *job, uint64_t *kept_keys, rf_column *outputs,
                               rf_error *error)
{
    const uint64_t *keys = job->rows->draw_keys;
    for (int64_t row = 0, kept = 0; keys && row < job->inputs->length; row++)
        if (job->keep[row])
            kept_keys[kept++] = keys[row];
    rf_column inputs;
    rf_status status = rf_column_init(&inputs, job->inputs->type, error);
    if (status == RF_OK)
        status = rf_keep(&inputs, job->inputs, job->keep, error);
    if (status == RF_OK)
        status = run_rows(job->program, &inputs, kept_keys, outputs, error);
    rf_column_free(&inputs);
    return status;
}

rf_status rf_program_run(const rf_program *program, const rf_column *inputs,
                         const rf_row_context *rows, rf_column *outputs, rf_error *error)
{
    const uint64_t *keys = rows ? rows->draw_keys : NULL;
    assert(keys || !program->first_draw || inputs->length == 0);
    rf_status status = run_rows(program, inputs, keys, outputs, error);
    if (!may_be_a_rows_fault(program, status) || !rows || !rows->on_failed_row)
        return status;
    uint64_t *kept_keys = rf_alloc((size_t)inputs->length, sizeof *kept_keys + 1);
    if (!kept_keys)
        return rf_out_of_memory(error);
    const search job = {program, inputs, rows, (uint8_t *)(kept_keys + inputs->length)};
    memset(job.keep, 1, (size_t)inputs->length);
    status = find_failed_rows(&job, 0, inputs->length, error);
    if (status == RF_OK)
        status = run_kept_rows(&job, kept_keys, outputs, error);
    rf_free(kept_keys);
    return status;
}

rf_status rf_predicate_run(const rf_program *predicate, const rf_column *inputs,
                           const rf_row_context *rows, uint8_t *keep, rf_error *error)
{
    rf_column outputs;
    RF_TRY(rf_program_run(predicate, inputs, rows, &outputs, error));
    assert(outputs.length == inputs->length);
    const uint8_t *values = outputs.children->values.data;
    const uint8_t *valid = outputs.children->valid.data ? outputs.children->valid.data : values;
    for (int64_t row = 0, count = outputs.length; row < count; row++)
        keep[row] = values[row] & valid[row];
    rf_column_free(&outputs);
    return RF_OK;
}
