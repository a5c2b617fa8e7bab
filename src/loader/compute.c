/* From a batch's source columns to its outputs. By now its rows come from many files, so after a
 * failure the file of the row at fault is found through the order. */
#include "column/dense.h"
#include "dataset/row_error.h"
#include "loader/feed.h"

void rf_legs_rows(rf_finder *finder, const rf_leg *legs, int64_t first, int64_t count,
                  int64_t *rows)
{
    for (const rf_leg *leg = legs; count > 0; leg++) {
        const int64_t here = rf_clamp(leg->count - first, 0, count);
        rf_finder_rows(finder, leg->epoch, leg->start + first, here, rows);
        first = rf_max(0, first - leg->count);
        rows += here;
        count -= here;
    }
}

/* `row` counts from `first` in the job, and is -1 if no row was found at fault. */
static rf_status name_file(const rf_job *job, int64_t first, int64_t row, rf_error *error)
{
    const rf_feed_plan *plan = &job->feed->plan;
    rf_finder finder;
    rf_error ignored;
    int64_t in_dataset = -1;
    if (rf_finder_init(&finder, &plan->order, &ignored) == RF_OK && row >= 0)
        rf_legs_rows(&finder, job->legs, first + row, 1, &in_dataset);
    rf_finder_free(&finder);
    return rf_error_name_file(plan->input->dataset, in_dataset, error);
}

rf_status rf_apply_layout(const rf_feed_plan *plan, rf_column *outputs, rf_error *error)
{
    return plan->layout == RF_LAYOUT_DENSE ? rf_densify(outputs, plan->type, error)
                                           : rf_column_own(outputs, error);
}

typedef struct batch_rows {
    const rf_job *job;
    int64_t first;
} batch_rows;

static rf_status name_failed_row(void *context, int64_t row, rf_error *error)
{
    const batch_rows *batch = context;
    return name_file(batch->job, batch->first, row, error);
}

rf_status rf_compute_batch(const rf_job *job, int64_t first, rf_column *sources, rf_column *outputs,
                           rf_error *error)
{
    const rf_feed_plan *plan = &job->feed->plan;
    const rf_program *program = rf_dataset_program(plan->input->dataset);
    const rf_row_context rows = {NULL, name_failed_row, &(batch_rows){job, first}};
    rf_status status = rf_program_draws(program)
                           ? rf_program_check_per_row(program, "a loader", error)
                           : rf_program_run(program, sources, &rows, outputs, error);
    /* First, so that an output which is a source column needs no copy to be its own. */
    rf_column_free(sources);
    RF_TRY(status);
    status = rf_apply_layout(plan, outputs, error);
    return status == RF_INVALID ? name_file(job, first, rf_refused_null_row(outputs), error)
                                : status;
}
