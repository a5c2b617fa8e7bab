#include "dataset/row_error.h"

#include <inttypes.h>
#include <string.h>

#include "dataset/internal.h"

/* Columns are made dense in order, so the message is about the first that has such a null. */
int64_t rf_refused_null_row(const rf_column *column)
{
    const rf_type *type = column->type;
    if (rf_is_integer(type) || type->kind == RF_BOOL) {
        const uint8_t *valid = column->valid.data;
        const uint8_t *null = valid ? memchr(valid, 0, (size_t)column->length) : NULL;
        return null ? null - valid : -1;
    }
    for (int32_t i = 0; i < type->field_count; i++) {
        const int64_t item = rf_refused_null_row(&column->children[i]);
        if (item >= 0 && rf_is_list(type))
            return rf_find_run(column->offsets.int64s, column->length, item);
        if (item >= 0)
            return type->kind == RF_FIXED_LIST ? item / type->list_size : item;
    }
    return -1;
}

rf_status rf_error_name_file(const rf_dataset *dataset, int64_t row, rf_error *error)
{
    if (row < 0)
        return error->status;
    const char *path = rf_dataset_path_of(dataset, row);
    if (!path)
        return rf_error_append(error, " This is row %" PRId64 ".", row);
    const rf_source *source = dataset->source;
    rf_dataset_source_rows(dataset, &row, 1, &row);
    int64_t group = rf_find_run(source->group_starts, source->group_count, row);
    while (group > 0 && source->group_files[group - 1] == source->group_files[group])
        group--;
    rf_error_append(error, " This is row %" PRId64 " of the file.",
                    row - source->group_starts[group]);
    return rf_error_prefix(error, "%s", path);
}
