/* New datasets over a dataset's outputs. */
#include <assert.h>

#include "dataset/open/record.h"

static rf_status narrow(rf_dataset *made, const rf_scope *scope, const char *where,
                        const rf_work *work, rf_error *error)
{
    rf_filter filter;
    rf_selection *kept = NULL;
    rf_status status = rf_filter_init(&filter, made->source, made->selection, scope, where, error);
    if (status == RF_OK)
        status = rf_recall_masks(made->source, &filter, error);
    if (status == RF_OK)
        status = rf_filter_finish(&filter, work, &kept, error);
    if (status == RF_OK) {
        rf_selection_release(made->selection);
        made->selection = kept;
        made->bytes_read += filter.io.bytes;
    }
    rf_filter_free(&filter);
    return status;
}

rf_status rf_dataset_query(const rf_dataset *dataset, const rf_query *query, const rf_work *work,
                           rf_dataset **result, rf_error *error)
{
    assert(!dataset->copy_columns);
    const rf_scope scope = {dataset->source->schema, dataset->program, query->tables,
                            .table_count = query->table_count};
    rf_program *program = NULL;
    rf_dataset *made = NULL;
    RF_TRY(rf_program_compile(&scope, query->columns, query->column_count, &program, error));
    RF_TRY(rf_dataset_assemble(dataset->source, dataset->selection, program, &made, error));
    made->bytes_read = dataset->bytes_read;
    if (query->where && narrow(made, &scope, query->where, work, error) != RF_OK) {
        rf_dataset_close(made);
        return error->status;
    }
    *result = made;
    return RF_OK;
}

rf_status rf_dataset_with_functions(const rf_dataset *dataset, const rf_named_udf *functions,
                                    size_t count, rf_dataset **result, rf_error *error)
{
    const rf_scope scope = {dataset->source->schema, dataset->program, .functions = functions,
                            .function_count = count};
    rf_program *program = NULL;
    RF_TRY(rf_program_compile(&scope, NULL, 0, &program, error));
    RF_TRY(rf_dataset_with_program(dataset, program, result, error));
    (*result)->bytes_read = dataset->bytes_read;
    return RF_OK;
}
