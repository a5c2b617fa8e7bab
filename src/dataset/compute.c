#include "dataset/compute.h"

#include <string.h>

#include "base/random.h"
#include "column/dense.h"
#include "column/take.h"
#include "table/projection.h"

typedef struct computing {
    const rf_computation *computation;
    const rf_provenance *provenance;
    int64_t rows;
    int64_t *kept; /* Each computed row's place among all; NULL if that is its own. */
} computing;

static rf_status name_row(const rf_provenance *provenance, int64_t row, rf_error *error)
{
    const rf_dataset *dataset;
    row = provenance->locate(provenance->context, row, &dataset);
    return rf_error_name_file(dataset, row, error);
}

static rf_status on_failed_row(void *context, int64_t row, rf_error *error)
{
    const computing *job = context;
    row = job->kept ? job->kept[row] : row;
    const rf_status status = name_row(job->provenance, row, error);
    if (!job->computation->skips)
        return status;
    rf_skip_failed(job->computation->skips, error);
    rf_buffer *lost = job->provenance->lost;
    if (!lost->data) {
        RF_TRY(rf_buffer_reserve(lost, (size_t)job->rows, 0, error));
        memset(lost->data, 0, (size_t)job->rows);
    }
    lost->data[row] = RF_ROW_SKIPPED;
    return RF_OK;
}

static rf_status run_on_rest(computing *job, const rf_column *sources, rf_column *outputs,
                             rf_error *error)
{
    const uint64_t *all_keys = job->provenance->draw_keys;
    uint8_t *keep = rf_alloc((size_t)job->rows, 1);
    uint64_t *keys = rf_alloc((size_t)job->rows, sizeof *keys);
    job->kept = rf_alloc((size_t)job->rows, sizeof *job->kept);
    rf_column rest = {0};
    rf_status status = keep && keys && job->kept ? rf_column_init(&rest, sources->type, error)
                                                 : rf_out_of_memory(error);
    for (int64_t row = 0, count = 0; status == RF_OK && row < job->rows; row++) {
        keep[row] = !job->provenance->lost->data[row];
        keys[count] = all_keys ? all_keys[row] : 0;
        job->kept[count] = row;
        count += keep[row];
    }
    if (status == RF_OK)
        status = rf_keep(&rest, sources, keep, error);
    if (status == RF_OK)
        status = rf_program_run(job->computation->program, &rest,
                                &(rf_row_context){keys, on_failed_row, job}, outputs, error);
    rf_column_free(&rest);
    rf_free(job->kept);
    rf_free(keys);
    rf_free(keep);
    return status;
}

/* Columns are made dense in order, so the message is about the first that has such a null. */
static int64_t refused_null_row(const rf_column *column)
{
    const rf_type *type = column->type;
    if (rf_is_integer(type) || type->kind == RF_BOOL) {
        const uint8_t *valid = column->valid.data;
        const uint8_t *null = valid ? memchr(valid, 0, (size_t)column->length) : NULL;
        return null ? null - valid : -1;
    }
    for (int32_t i = 0; i < type->field_count; i++) {
        const int64_t item = refused_null_row(&column->children[i]);
        if (item >= 0 && rf_is_list(type))
            return rf_find_run(column->offsets.int64s, column->length, item);
        if (item >= 0)
            return type->kind == RF_FIXED_LIST ? item / type->list_size : item;
    }
    return -1;
}

static rf_status conform(const rf_computation *computation, const rf_provenance *provenance,
                         rf_column *outputs, rf_error *error)
{
    if (computation->type) {
        rf_column cast = {0};
        const rf_status status = rf_cast_stored(outputs, computation->type, &cast, error);
        rf_column_free(outputs);
        *outputs = cast;
        RF_TRY(status);
    }
    const rf_status status =
        computation->dense ? rf_densify(outputs, computation->dense, error) : RF_OK;
    int64_t row = status == RF_INVALID ? refused_null_row(outputs) : -1;
    for (int64_t i = 0; provenance->lost->data && i <= row; i++)
        row += provenance->lost->data[i] != 0;
    return row < 0 ? status : name_row(provenance, row, error);
}

rf_status rf_compute(const rf_computation *computation, const rf_provenance *provenance,
                     rf_column *sources, rf_column *outputs, rf_error *error)
{
    computing job = {computation, provenance, sources->length, NULL};
    const rf_row_context rows = {provenance->draw_keys, on_failed_row, &job};
    *outputs = (rf_column){0};
    rf_status status = provenance->lost->data
                           ? run_on_rest(&job, sources, outputs, error)
                           : rf_program_run(computation->program, sources, &rows, outputs, error);
    /* First, so that an output which is a source column needs no copy to be its own. */
    rf_column_free(sources);
    if (status == RF_OK)
        status = conform(computation, provenance, outputs, error);
    if (status != RF_OK)
        rf_column_free(outputs);
    return status;
}

/* ---- Rows of one dataset ---- */

typedef struct row_numbers {
    const rf_dataset *dataset;
    const int64_t *rows;
    int64_t first;
} row_numbers;

static int64_t row_number(const void *context, int64_t index, const rf_dataset **dataset)
{
    const row_numbers *numbers = context;
    const int64_t row = numbers->rows ? numbers->rows[index] : numbers->first + index;
    *dataset = numbers->dataset;
    return row < 0 ? row + rf_dataset_rows(numbers->dataset) : row;
}

static rf_status compute_numbered(const rf_computation *computation, const row_numbers *numbers,
                                  rf_column *sources, rf_buffer *lost, rf_column *outputs,
                                  rf_error *error)
{
    uint64_t *keys = NULL;
    if (rf_program_draws(computation->program) &&
        !(keys = rf_alloc((size_t)sources->length, sizeof *keys))) {
        rf_column_free(sources);
        return rf_out_of_memory(error);
    }
    const rf_dataset *dataset;
    for (int64_t i = 0; keys && i < sources->length; i++)
        keys[i] = rf_derive(computation->draw_seed, (uint64_t)row_number(numbers, i, &dataset));
    const rf_provenance provenance = {row_number, numbers, keys, lost};
    const rf_status status = rf_compute(computation, &provenance, sources, outputs, error);
    rf_free(keys);
    return status;
}

rf_status rf_compute_run(const rf_computation *computation, const rf_dataset *dataset,
                         int64_t first, rf_column *sources, rf_scan_consumer consumer,
                         void *context, rf_error *error)
{
    const int64_t rows = sources->length;
    rf_buffer lost = {0};
    rf_column outputs = {0};
    rf_status status = compute_numbered(computation, &(row_numbers){dataset, .first = first},
                                        sources, &lost, &outputs, error);
    if (status == RF_OK && !lost.data)
        status = consumer(context, first, &outputs, error);
    for (int64_t row = 0, done = 0, end; status == RF_OK && lost.data && row < rows;
         row = end + 1) {
        for (end = row; end < rows && !lost.data[end];)
            end++;
        rf_column run = {0};
        if (end > row &&
            (status = rf_column_slice(&outputs, done, end - row, &run, error)) == RF_OK)
            status = consumer(context, first + row, &run, error);
        rf_column_free(&run);
        done += end - row;
    }
    rf_column_free(&outputs);
    rf_buffer_release(&lost);
    return status;
}

/* It draws as a loader with seed 0 does in its first epoch. */
static rf_computation computation_of(const rf_dataset *dataset, const rf_type *dense)
{
    return (rf_computation){rf_dataset_program(dataset), .dense = dense,
                            .draw_seed = rf_derive(0, 0)};
}

rf_status rf_compute_picked(const rf_dataset *dataset, const rf_type *dense, const int64_t *rows,
                            rf_column *sources, rf_column *outputs, rf_error *error)
{
    const rf_computation computation = computation_of(dataset, dense);
    return compute_numbered(&computation, &(row_numbers){dataset, rows, 0}, sources,
                            &(rf_buffer){0}, outputs, error);
}

rf_status rf_dataset_compute(const rf_dataset *dataset, const rf_column *sources,
                             const int64_t *rows, int64_t first, rf_column *outputs,
                             rf_error *error)
{
    rf_column shared;
    *outputs = (rf_column){0};
    if (rf_column_slice(sources, 0, sources->length, &shared, error) != RF_OK) {
        rf_column_free(&shared);
        return error->status;
    }
    const rf_computation computation = computation_of(dataset, NULL);
    return compute_numbered(&computation, &(row_numbers){dataset, rows, first}, &shared,
                            &(rf_buffer){0}, outputs, error);
}

static rf_status name_tested_row(void *context, int64_t row, rf_error *error)
{
    return name_row(&(rf_provenance){row_number, .context = context}, row, error);
}

rf_status rf_dataset_test(const rf_dataset *dataset, const rf_column *sources, int64_t first,
                          uint8_t *keep, rf_error *error)
{
    const rf_row_context context = {NULL, name_tested_row, &(row_numbers){dataset, .first = first}};
    return rf_predicate_run(rf_dataset_program(dataset), sources, &context, keep, error);
}
