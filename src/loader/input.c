#include "loader/input.h"

#include "base/math.h"

enum {
    LEAST_ROW_BYTES = 16, /* Shuffling a row takes memory too. */
    LEAST_SPREAD = 8,
    MOST_SPREAD = 256,
    WASTED_PART = 16,     /* Starting the streams may add this part to an epoch's decoding. */
    RELOAD_ROW_BYTES = 64 /* Decoding this much again for each row is never noticed. */
};

/* The first block after `block` that lies in another file. */
static int64_t next_file(const rf_dataset *dataset, const rf_order *order, int64_t block)
{
    const char *path = rf_dataset_path_of(dataset, order->block_starts[block]);
    int64_t end = order->block_count;
    for (int64_t stride = 1; end - block > 1; stride *= 2) {
        const int64_t probe = block + rf_min(stride, (end - block) / 2);
        if (rf_dataset_path_of(dataset, order->block_starts[probe]) == path)
            block = probe;
        else
            end = probe;
        stride = rf_min(stride, end);
    }
    return end;
}

rf_status rf_input_init(rf_input *input, const rf_dataset *dataset, rf_shuffle shuffle,
                        uint64_t seed, rf_error *error)
{
    *input = (rf_input){.dataset = rf_dataset_retain(dataset), .share = 1};
    rf_order *order = &input->order;
    *order = (rf_order){.block_starts = rf_dataset_block_starts(dataset),
                        .block_count = rf_dataset_block_count(dataset),
                        .shuffle = shuffle,
                        .seed = seed};
    int64_t *file_starts = rf_alloc(rf_dataset_file_count(dataset) + 2, sizeof *file_starts);
    if (!file_starts)
        return rf_out_of_memory(error);
    order->file_starts = file_starts;
    for (int64_t block = 0; block < order->block_count;) {
        block = next_file(dataset, order, block);
        file_starts[++order->file_count] = order->block_starts[block];
    }
    return RF_OK;
}

void rf_input_free(rf_input *input)
{
    rf_free(input->order.file_starts);
    rf_free(input->order.weight_starts);
    rf_dataset_close(input->loaded);
    rf_dataset_close(input->dataset);
    *input = (rf_input){0};
}

static int64_t row_bytes(const rf_costs *costs)
{
    return rf_max(costs->row_bytes, LEAST_ROW_BYTES);
}

static int64_t share_of(const rf_input *input, int64_t total)
{
    return input->share == 1 ? total : (int64_t)(input->share * (double)total);
}

int64_t rf_input_budget(const rf_input *input, const rf_costs *costs, int64_t window_rows)
{
    const int64_t bytes = rf_min(row_bytes(costs), 4 * RF_GIB) * window_rows;
    return rf_max(bytes, share_of(input, RF_LEAST_BUDGET));
}

/* The most streams whose pages fit in one window's memory and whose starts are cheap to find. */
static int64_t default_spread(const rf_input *input, const rf_costs *costs, int64_t window_rows)
{
    const int64_t budget = rf_input_budget(input, costs, window_rows);
    const int64_t scan_bytes = rf_max(1, costs->scan_bytes);
    const int64_t waste = rf_max(RF_LEAST_BUDGET, costs->encoded_bytes / WASTED_PART);
    const int64_t cheap =
        rf_max(input->order.block_count, waste / (scan_bytes + costs->seek_bytes));
    const int64_t spread = rf_clamp(rf_min(budget / scan_bytes, cheap), LEAST_SPREAD, MOST_SPREAD);
    /* Data is often sorted by file, so a stream for each file is worth some pages decoded again. */
    const int64_t reloaded = rf_max(budget, budget / row_bytes(costs) * RELOAD_ROW_BYTES);
    const int64_t files = input->order.file_count;
    const bool worth_it = files <= rf_min(MOST_SPREAD, (budget + reloaded) / scan_bytes);
    return worth_it ? rf_max(spread, files) : spread;
}

rf_status rf_input_choose(const rf_input *input, const rf_loader_options *options,
                          int64_t *window_rows, int64_t *spread, rf_error *error)
{
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(input->dataset, &costs, error));
    const int64_t rows = options->window_rows > 0
                             ? share_of(input, options->window_rows)
                             : share_of(input, options->window_bytes) / row_bytes(costs);
    *window_rows = rf_clamp(rows, 1, RF_MAX_WINDOW_ROWS);
    *spread = options->spread > 0 ? options->spread : default_spread(input, costs, *window_rows);
    return RF_OK;
}

bool rf_input_is_scattered(const rf_input *input)
{
    return input->order.shuffle == RF_SHUFFLE_GLOBAL || input->weights_hash != 0;
}
