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

rf_status rf_compute_batch(const rf_job *job, int64_t first, rf_column *sources, rf_column *outputs,
                           rf_error *error)
{
    const rf_feed_plan *plan = &job->feed->plan;
    rf_status status = rf_dataset_compute(plan->input->dataset, sources, outputs, error);
    if (status == RF_INVALID)
        status = name_file(job, first, rf_failing_row(plan->input->dataset, sources, error), error);
    /* First, so that an output which is a source column needs no copy to be its own. */
    rf_column_free(sources);
    RF_TRY(status);
    status = rf_apply_layout(plan, outputs, error);
    return status == RF_INVALID ? name_file(job, first, rf_refused_null_row(outputs), error)
                                : status;
}
