/* Fitting a preprocessor to a dataset, with one scan for each round, and applying one. */
#include <stdio.h>

#include "dataset/internal.h"
#include "dataset/parallel_scan.h"
#include "expr/fitting/fitting.h"
#include "expr/fitting/preprocessor.h"
#include "expr/symbols.h"

static rf_status add_rows(void *fitting, int64_t first, rf_column *table, rf_error *error)
{
    return rf_fitting_add(fitting, first, table, error);
}

static rf_status run_round(const rf_dataset *dataset, rf_fitting *fitting,
                           const rf_program *program, const rf_parallel_scan_options *options,
                           rf_error *error)
{
    if (rf_dataset_rows(dataset) == 0)
        return rf_fail(error, RF_INVALID,
                       "cannot fit a preprocessor to a dataset with no rows. Check its paths and "
                       "its where.");
    rf_dataset *subjects;
    RF_TRY(rf_dataset_with_program(dataset, rf_program_retain(program), &subjects, error));
    const rf_status status = rf_parallel_scan(subjects, options, add_rows, fitting, error);
    rf_dataset_close(subjects);
    return status == RF_OK ? rf_fitting_end(fitting, options->work, error) : status;
}

static rf_status run_rounds(const rf_dataset *dataset, rf_fitting *fitting, const rf_work *work,
                            rf_error *error)
{
    char stage[32] = "fitting";
    const rf_parallel_scan_options options = {.outputs = true, .stage = stage, .work = work};
    for (int pass = 2;; pass++) {
        const rf_program *program;
        RF_TRY(rf_fitting_begin(fitting, &program, error));
        if (!program)
            return RF_OK;
        RF_TRY(run_round(dataset, fitting, program, &options, error));
        (void)snprintf(stage, sizeof stage, "fitting, pass %d", pass);
    }
}

static rf_status fit(const rf_dataset *dataset, const rf_query *query, const rf_work *work,
                     rf_bytes *json, rf_error *error)
{
    const rf_scope scope = {.source = dataset->source->schema, .upstream = dataset->program};
    const size_t count = query->columns ? query->column_count : 0;
    rf_fitting *fitting;
    RF_TRY(rf_fitting_open(&scope, query->columns, count, &fitting, error));
    rf_status status = run_rounds(dataset, fitting, work, error);
    if (status == RF_OK)
        status = rf_fitting_save(fitting, json, error);
    rf_fitting_close(fitting);
    return status;
}

rf_status rf_preprocessor_fit(const rf_dataset *dataset, const rf_query *query, const rf_work *work,
                              rf_bytes *json, rf_error *error)
{
    RF_TRY(rf_check_readable(dataset, "fit a preprocessor to", error));
    const rf_query rows = {
        .where = query->where, .tables = query->tables, .table_count = query->table_count};
    rf_dataset *kept;
    RF_TRY(rf_dataset_query(dataset, &rows, work, &kept, error));
    const rf_status status = fit(kept, query, work, json, error);
    rf_dataset_close(kept);
    return status;
}

static rf_status apply(const char *json, const rf_dataset *dataset, rf_arena *arena,
                       rf_dataset **result, rf_error *error)
{
    rf_preprocessor preprocessor;
    RF_TRY(rf_preprocessor_read(json, arena, &preprocessor, error));
    const rf_type *type = rf_dataset_output_type(dataset);
    size_t count = (size_t)type->field_count;
    rf_output *columns = rf_arena_alloc(arena, count + preprocessor.count + 1, sizeof *columns);
    if (!columns)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        columns[i].name = type->fields[i].name;
    rf_field_index index;
    int32_t repeated;
    RF_TRY(rf_field_index_build(&index, type, arena, &repeated, error));
    for (size_t i = 0; i < preprocessor.count; i++) {
        const int32_t field = rf_field_index_find(&index, preprocessor.fitted[i].name);
        columns[field < 0 ? count++ : (size_t)field] = preprocessor.fitted[i];
    }
    const rf_scope scope = {dataset->source->schema, dataset->program,
                            .casts_keep_unit = preprocessor.version == 1};
    rf_program *program;
    if (rf_program_compile(&scope, columns, count, &program, error) != RF_OK)
        return rf_error_prefix(error, "preprocessor");
    RF_TRY(rf_dataset_with_program(dataset, program, result, error));
    (*result)->bytes_read = dataset->bytes_read;
    return RF_OK;
}

rf_status rf_preprocessor_apply(const char *json, const rf_dataset *dataset, rf_dataset **result,
                                rf_error *error)
{
    RF_TRY(rf_check_readable(dataset, "preprocess", error));
    rf_arena arena = {0};
    const rf_status status = apply(json, dataset, &arena, result, error);
    rf_arena_free(&arena);
    return status;
}
