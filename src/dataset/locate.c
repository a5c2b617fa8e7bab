/* From a dataset's row numbers back to files. */
#include <inttypes.h>

#include "dataset/internal.h"
#include "dataset/memory/memory_table.h"

int64_t rf_dataset_row_in_file(const rf_dataset *dataset, int64_t row, int64_t *file)
{
    const rf_source *source = dataset->source;
    rf_dataset_source_rows(dataset, &row, 1, &row);
    if (source->kind == RF_SOURCE_MEMORY && ((const rf_memory_table *)source)->original)
        return rf_dataset_row_in_file(((const rf_memory_table *)source)->original, row, file);
    *file = -1;
    if (!source->group_files)
        return row;
    const int64_t group = rf_find_run(source->group_starts, source->group_count, row);
    *file = source->group_files[group];
    const int64_t first_group = source->group_files[0] == *file
                                    ? 0
                                    : rf_find_run(source->group_files, group, *file - 1) + 1;
    return row - source->group_starts[first_group];
}

rf_status rf_dataset_locate(const rf_dataset *dataset, const int64_t *rows, size_t count,
                            rf_location *locations, rf_error *error)
{
    RF_TRY(rf_check_readable(dataset, "locate rows of", error));
    const int64_t length = rf_dataset_rows(dataset);
    for (size_t i = 0; i < count; i++) {
        if (rows[i] < -length || rows[i] >= length)
            return rf_fail(error, RF_OUT_OF_RANGE,
                           "index %" PRId64 " is out of range for a dataset of %" PRId64 " rows.",
                           rows[i], length);
        locations[i].row = rf_dataset_row_in_file(dataset, rows[i] + (rows[i] < 0 ? length : 0),
                                                  &locations[i].file);
    }
    return RF_OK;
}
