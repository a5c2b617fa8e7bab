/* A dataset's first rows as JSON, read a block at a time on the caller's thread. */
#include <inttypes.h>

#include "base/math.h"
#include "column/show.h"
#include "dataset/compute.h"
#include "dataset/scan.h"

static rf_status read_outputs(const rf_dataset *dataset, rf_scan *scan, rf_rows rows,
                              rf_column *sources, rf_column *outputs, rf_error *error)
{
    RF_TRY(rf_column_init(sources, rf_dataset_source_type(dataset), error));
    for (int32_t i = 0; i < sources->type->field_count; i++) {
        RF_TRY(rf_scan_read(scan, i, rows, &sources->children[i], error));
        rf_scan_trim(scan, i);
    }
    sources->length = rows.count;
    return rf_dataset_compute(dataset, sources, NULL, rows.first, outputs, error);
}

static rf_status show_rows(const rf_dataset *dataset, rf_scan *scan, rf_rows rows, rf_builder *json,
                           rf_error *error)
{
    rf_column sources = {0}, outputs = {0};
    const rf_status status = read_outputs(dataset, scan, rows, &sources, &outputs, error);
    for (int64_t i = 0; status == RF_OK && i < rows.count; i++) {
        rf_builder_print(json, "%s", rows.first + i > 0 ? "," : "");
        rf_show_value(json, &outputs, i);
    }
    rf_column_free(&outputs);
    rf_column_free(&sources);
    return status;
}

rf_status rf_dataset_preview(const rf_dataset *dataset, int64_t count, rf_bytes *json,
                             rf_error *error)
{
    if (count < 0)
        return rf_fail(error, RF_INVALID, "cannot show %" PRId64 " rows.", count);
    const int64_t *starts = rf_dataset_block_starts(dataset);
    const int64_t stop = rf_min(count, rf_dataset_rows(dataset));
    rf_scan *scan = NULL;
    RF_TRY(rf_scan_open(dataset, NULL, &scan, error));
    rf_builder builder = {0};
    rf_builder_print(&builder, "[");
    rf_status status = RF_OK;
    for (int64_t block = 0; status == RF_OK && starts[block] < stop; block++) {
        const rf_rows rows = {block, starts[block],
                              rf_min(starts[block + 1], stop) - starts[block]};
        status = show_rows(dataset, scan, rows, &builder, error);
    }
    rf_builder_print(&builder, "]");
    rf_scan_close(scan);
    if (status == RF_OK)
        return rf_builder_finish(&builder, json, error);
    rf_builder_free(&builder);
    return status;
}
