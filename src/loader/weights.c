/* Sample weights become a running total of whole numbers, so that a draw is a search and gives
 * the same row on every machine. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "expr/nearest.h"
#include "loader/input.h"

#define TOTAL_WEIGHT 0x1p62

static rf_status check_weights(const rf_input *input, const double *weights, int64_t rows,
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
            const char *path = rf_dataset_path_of(input->dataset, row);
            return path && input->weights_column ? rf_error_prefix(error, "%s", path) : RF_INVALID;
        }
        *largest = fmax(*largest, weights[row]);
    }
    if (*largest == 0)
        return rf_fail(error, RF_INVALID, "all weights are zero. Give some row a positive one.");
    return RF_OK;
}

/* `starts` may lie over `weights`. */
static rf_status accumulate(const rf_input *input, const double *weights, int64_t rows,
                            int64_t *starts, rf_error *error)
{
    double largest, sum = 0;
    RF_TRY(check_weights(input, weights, rows, &largest, error));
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

static rf_status select_as_doubles(const rf_dataset *dataset, const char *column,
                                   rf_dataset **doubles, rf_error *error)
{
    RF_TRY(check_selected(rf_dataset_output_type(dataset), column, error));
    rf_builder builder = {0};
    rf_builder_print(&builder, "cast(\"");
    for (const char *at = column; *at; at++)
        rf_builder_add(&builder, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    rf_builder_print(&builder, "\" as float64)");
    rf_bytes expression;
    RF_TRY(rf_builder_finish(&builder, &expression, error));
    const rf_query query = {.columns = &(rf_output){column, expression.data}, .column_count = 1};
    const rf_status status = rf_dataset_query(dataset, &query, NULL, doubles, error);
    rf_bytes_free(&expression);
    RF_TRY(status);
    if (rf_dataset_output_type(*doubles)->fields[0].type->kind != RF_FLOAT64)
        return rf_fail(error, RF_INVALID, "it must hold one number a row.");
    return RF_OK;
}

static rf_status read_column(const rf_input *input, int threads, double *weights, rf_error *error)
{
    rf_loader_options options;
    rf_loader_defaults(&options);
    options.batch_size = RF_MIB / (int64_t)sizeof(double);
    options.window_bytes = RF_LEAST_BUDGET;
    options.layout = RF_LAYOUT_DENSE;
    options.threads = threads;
    rf_dataset *doubles = NULL;
    rf_loader *loader = NULL;
    rf_iterator *iterator = NULL;
    rf_status status = select_as_doubles(input->dataset, input->weights_column, &doubles, error);
    if (status == RF_OK)
        status = rf_loader_open(doubles, &options, &loader, error);
    if (status == RF_OK)
        status = rf_iterator_open(loader, &iterator, error);
    rf_batch batch;
    while (status == RF_OK && (status = rf_iterator_next(iterator, -1, &batch, error)) == RF_OK) {
        memcpy(weights, batch.array.children[0]->buffers[1],
               (size_t)batch.valid_rows * sizeof *weights);
        weights += batch.valid_rows;
        batch.array.release(&batch.array);
    }
    rf_iterator_close(iterator);
    rf_loader_close(loader);
    rf_dataset_close(doubles);
    return status == RF_END ? RF_OK : status;
}

static rf_status weigh(rf_input *input, const double *weights, int threads, rf_error *error)
{
    const int64_t rows = rf_dataset_rows(input->dataset);
    void *starts = rf_alloc((size_t)rows + 1, sizeof(int64_t));
    if (!starts)
        return rf_out_of_memory(error);
    input->order.weight_starts = starts;
    if (!weights)
        RF_TRY(read_column(input, threads, starts, error));
    return accumulate(input, weights ? weights : starts, rows, starts, error);
}

static uint64_t hash_of_values(const rf_input *input)
{
    const size_t size = (size_t)rf_dataset_rows(input->dataset) * sizeof(int64_t);
    return rf_hash_bytes(1, input->order.weight_starts, size) | 1;
}

rf_status rf_input_weigh(rf_input *input, const double *weights, size_t count, const char *column,
                         int threads, rf_error *error)
{
    const int64_t rows = rf_dataset_rows(input->dataset);
    const bool elsewhere = rf_dataset_source_kind(input->dataset) == RF_SOURCE_REMOTE;
    if (!weights) {
        input->weights_column = column;
        input->weights_hash = rf_hash_bytes(0, column, strlen(column)) | 1;
        if (elsewhere)
            return RF_OK;
        if (weigh(input, NULL, threads, error) != RF_OK)
            return rf_error_prefix(error, "sample_weights column \"%s\"", column);
        input->weight_values_hash = hash_of_values(input);
        return RF_OK;
    }
    if (elsewhere)
        return rf_fail(error, RF_INVALID,
                       "sample_weights: an array cannot be sent to readers. Name a column.");
    if (count != (size_t)rows)
        return rf_fail(error, RF_INVALID,
                       "sample_weights has %zu values, but the dataset has %" PRId64
                       " rows. Give one for each row.",
                       count, rows);
    if (weigh(input, weights, threads, error) != RF_OK)
        return rf_error_prefix(error, "sample_weights");
    input->weights_hash = hash_of_values(input);
    return RF_OK;
}
