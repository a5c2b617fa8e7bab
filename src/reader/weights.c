#include "reader/weights.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "column/cast.h"
#include "dataset/parallel_scan.h"
#include "expr/nearest.h"

#define TOTAL_WEIGHT 0x1p62

static rf_status check_weights(const rf_dataset *named, const double *weights, int64_t rows,
                               double *largest, rf_error *error)
{
    *largest = 0;
    for (int64_t row = 0; row < rows; row++) {
        if (!isfinite(weights[row]) || weights[row] < 0) {
            rf_error_set(error, RF_INVALID,
                         "the weight of row %" PRId64 " is %s. Weights must be finite and not "
                         "negative.",
                         row,
                         isnan(weights[row]) ? "null or NaN"
                         : weights[row] < 0  ? "negative"
                                             : "infinite");
            const char *path = named ? rf_dataset_path_of(named, row) : NULL;
            return path ? rf_error_prefix(error, "%s", path) : RF_INVALID;
        }
        *largest = fmax(*largest, weights[row]);
    }
    if (*largest == 0)
        return rf_fail(error, RF_INVALID, "all weights are zero. Give some row a positive one.");
    return RF_OK;
}

/* `starts` may lie over `weights`. `named` is the dataset if the weights are in its files. */
static rf_status accumulate(const rf_dataset *named, const double *weights, int64_t rows,
                            int64_t *starts, rf_error *error)
{
    double largest, sum = 0;
    RF_TRY(check_weights(named, weights, rows, &largest, error));
    for (int64_t row = 0; row < rows; row++)
        sum += weights[row] / largest;
    int64_t total = 0;
    for (int64_t row = 0; row < rows; row++) {
        double weight;
        memcpy(&weight, &weights[row], sizeof weight);
        memcpy(&starts[row], &total, sizeof total);
        total += (int64_t)(weight / largest * (TOTAL_WEIGHT / sum));
    }
    starts[rows] = total;
    return RF_OK;
}

static rf_status check_selected(const rf_type *outputs, const char *column, rf_error *error)
{
    if (rf_type_find(outputs, column) >= 0)
        return RF_OK;
    rf_nearest nearest = {.wanted = column};
    for (int32_t i = 0; i < outputs->field_count; i++)
        rf_nearest_offer(&nearest, outputs->fields[i].name, strlen(outputs->fields[i].name));
    rf_error_set(error, RF_NO_COLUMN,
                 "the dataset has no such column. It must be among those selected.");
    return rf_nearest_suggest(&nearest, error);
}

static rf_status keep_weights(void *context, int64_t first, rf_column *table, rf_error *error)
{
    double *weights = (double *)context + first;
    rf_column numbers;
    const rf_status status = rf_cast(table->children, rf_type_of(RF_FLOAT64), &numbers, error);
    for (int64_t i = 0; status == RF_OK && i < numbers.length; i++)
        weights[i] = rf_column_is_null(&numbers, i) ? NAN : ((double *)numbers.values.data)[i];
    rf_column_free(&numbers);
    return status;
}

static rf_status read_column(const rf_dataset *dataset, const char *column, int threads,
                             double *weights, rf_error *error)
{
    const rf_type *outputs = rf_dataset_output_type(dataset);
    RF_TRY(check_selected(outputs, column, error));
    if (!rf_can_cast(outputs->fields[rf_type_find(outputs, column)].type, rf_type_of(RF_FLOAT64)))
        return rf_fail(error, RF_INVALID, "it must hold one number a row.");
    rf_dataset *selected;
    RF_TRY(rf_dataset_query(dataset, &(rf_query){&(rf_output){column, NULL}, .column_count = 1},
                            NULL, &selected, error));
    const rf_parallel_scan_options options = {
        .outputs = true, .stage = "weights", .work = &(rf_work){.threads = threads}};
    const rf_status status = rf_parallel_scan(selected, &options, keep_weights, weights, error);
    rf_dataset_close(selected);
    return status;
}

rf_status rf_weight_starts(const rf_dataset *dataset, const rf_loader_options *options,
                           rf_arena *arena, const int64_t **starts, rf_error *error)
{
    const int64_t rows = rf_dataset_rows(dataset);
    const char *column = options->weights_column;
    if (rf_dataset_source_kind(dataset) == RF_SOURCE_REMOTE)
        return column
                   ? RF_OK
                   : rf_fail(error, RF_INVALID,
                             "sample_weights: an array cannot be sent to readers. Name a column.");
    if (!column && options->weight_count != (size_t)rows)
        return rf_fail(error, RF_INVALID,
                       "sample_weights has %zu values, but the dataset has %" PRId64
                       " rows. Give one for each row.",
                       options->weight_count, rows);
    void *made = rf_arena_alloc(arena, (size_t)rows + 1, sizeof(int64_t));
    if (!(*starts = made))
        return rf_out_of_memory(error);
    if (!column)
        return accumulate(NULL, options->weights, rows, made, error) == RF_OK
                   ? RF_OK
                   : rf_error_prefix(error, "sample_weights");
    if (read_column(dataset, column, options->threads, made, error) == RF_OK &&
        accumulate(dataset, made, rows, made, error) == RF_OK)
        return RF_OK;
    return rf_error_prefix(error, "sample_weights column \"%s\"", column);
}
