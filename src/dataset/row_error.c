/* Kernels work on whole columns and do not say where they failed, so the row is found by halving.
 */
#include "dataset/row_error.h"

#include <string.h>

typedef bool (*failure_test)(const rf_dataset *dataset, const rf_column *column, int64_t first,
                             int64_t count);

static int64_t first_failure(const rf_dataset *dataset, const rf_column *column, failure_test fails)
{
    int64_t row = 0;
    for (int64_t count = column->length; count > 1;) {
        const int64_t half = count / 2;
        const bool in_front = fails(dataset, column, row, half);
        row += in_front ? 0 : half;
        count = in_front ? half : count - half;
    }
    return column->length > 0 && fails(dataset, column, row, 1) ? row : -1;
}

static rf_status compute_rows(const rf_dataset *dataset, const rf_column *table, int64_t first,
                              int64_t count, rf_error *error)
{
    rf_column sources = {0}, outputs = {0};
    rf_status status = rf_column_slice(table, first, count, &sources, error);
    if (status == RF_OK)
        status = rf_dataset_compute(dataset, &sources, &outputs, error);
    rf_column_free(&sources);
    rf_column_free(&outputs);
    return status;
}

static bool fails_to_compute(const rf_dataset *dataset, const rf_column *table, int64_t first,
                             int64_t count)
{
    rf_error ignored;
    return compute_rows(dataset, table, first, count, &ignored) == RF_INVALID;
}

int64_t rf_failing_row(const rf_dataset *dataset, const rf_column *sources, rf_error *error)
{
    const int64_t row = first_failure(dataset, sources, fails_to_compute);
    rf_error own;
    if (row < 0 || compute_rows(dataset, sources, row, 1, &own) != RF_INVALID)
        return -1;
    *error = own;
    return row;
}

static bool has_refused_null(const rf_dataset *unused, const rf_column *column, int64_t first,
                             int64_t count)
{
    const rf_type *type = column->type;
    if (count == 0)
        return false;
    if (rf_is_integer(type) || type->kind == RF_BOOL)
        return column->valid.data && memchr(column->valid.data + first, 0, (size_t)count);
    if (rf_is_list(type)) {
        const int64_t *offsets = column->offsets.int64s + first;
        return has_refused_null(unused, column->children, offsets[0], offsets[count] - offsets[0]);
    }
    const int64_t each = type->kind == RF_FIXED_LIST ? type->list_size : 1;
    for (int32_t i = 0; i < type->field_count; i++)
        if (has_refused_null(unused, &column->children[i], first * each, count * each))
            return true;
    return false;
}

/* Columns are made dense in order, so the message is about the first that has such a null. */
int64_t rf_refused_null_row(const rf_column *outputs)
{
    for (int32_t i = 0; i < outputs->type->field_count; i++)
        if (has_refused_null(NULL, &outputs->children[i], 0, outputs->length))
            return first_failure(NULL, &outputs->children[i], has_refused_null);
    return -1;
}

rf_status rf_error_name_file(const rf_dataset *dataset, int64_t row, rf_error *error)
{
    const char *path = rf_dataset_path_of(dataset, row);
    return path ? rf_error_prefix(error, "%s", path) : error->status;
}
