#include "dataset/row_error.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "base/warning.h"
#include "dataset/internal.h"

/* For a row that has a file. */
static int64_t row_in_file(const rf_dataset *dataset, int64_t row)
{
    int64_t file;
    return rf_dataset_row_in_file(dataset, row, &file);
}

rf_status rf_error_name_file(const rf_dataset *dataset, int64_t row, rf_error *error)
{
    if (row < 0)
        return error->status;
    const char *path = rf_dataset_path_of(dataset, row);
    if (!path)
        return rf_error_append(error, " This is row %" PRId64 ".", row);
    rf_error_append(error, " This is row %" PRId64 " of the file.", row_in_file(dataset, row));
    return rf_error_prefix(error, "%s", path);
}

bool rf_is_bad_data(const rf_dataset *dataset, const rf_error *error)
{
    /* A store that is down may give no errno either. */
    const int replaced = dataset->source->kind == RF_SOURCE_FILES ? 0 : ESTALE;
    const bool was_replaced = error->status == RF_IO && error->system_error == replaced;
    return error->status == RF_DAMAGED || error->status == RF_NOT_FOUND ||
           error->status == RF_INVALID || was_replaced;
}

static bool is_new_cause(rf_skips *skips, uint64_t cause)
{
    rf_lock();
    int seen = 0;
    while (seen < skips->count && skips->causes[seen] != cause)
        seen++;
    const bool is_new = seen == skips->count && seen < RF_MOST_SKIP_WARNINGS;
    if (is_new)
        skips->causes[skips->count++] = cause;
    rf_unlock();
    if (is_new && seen == RF_MOST_SKIP_WARNINGS - 1)
        rf_warn("Rows were skipped for %d causes, and later ones are only counted.", seen + 1);
    return is_new;
}

rf_status rf_skip_unreadable(rf_skips *skips, const rf_dataset *dataset, rf_rows rows,
                             const rf_error *error)
{
    const char *path = rf_dataset_path_of(dataset, rows.first);
    if (!skips || !path || !rf_is_bad_data(dataset, error))
        return error->status;
    const bool whole_file = error->status == RF_NOT_FOUND || error->status == RF_IO;
    const int64_t *block = rf_dataset_block_starts(dataset) + rows.block;
    if (!is_new_cause(skips,
                      rf_hash_bytes(whole_file ? 0 : 1 + (uint64_t)rows.block, path, strlen(path))))
        return RF_OK;
    if (whole_file)
        rf_warn("Skipping all rows of a file that cannot be read. %s", error->message);
    else
        rf_warn("Skipping what cannot be read of rows %" PRId64 " to %" PRId64 " of a file. %s",
                row_in_file(dataset, block[0]), row_in_file(dataset, block[1] - 1), error->message);
    return RF_OK;
}

void rf_skip_failed(rf_skips *skips, const rf_error *error)
{
    if (is_new_cause(skips, rf_hash_bytes(0, error->message, strlen(error->message))))
        rf_warn("Skipping a row that cannot be computed. %s", error->message);
}
