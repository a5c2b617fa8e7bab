#include "reader/defaults.h"

#include <math.h>

enum {
    LEAST_ROW_BYTES = 16, /* Shuffling a row takes memory too. */
    LEAST_SPREAD = 8,
    MOST_SPREAD = 256,
    WASTED_PART = 16,      /* Starting the streams may add this part to an epoch's decoding. */
    RELOAD_ROW_BYTES = 64, /* Decoding this much again for each row is never noticed. */

    /* Up to 8 ranks then share so few shards that they read the data 1.4 times at most. */
    AUTO_SHARDS = 16,
    /* A budget's rows must be sorted among many batches, which takes each shard more memory. */
    AUTO_BUDGET_SHARDS = 8,
    LEAST_SHUFFLED_UNITS = 16, /* In a shard. */
    MOST_SHARDED_SPREAD = 2048,
    MIX_SHARDS_FACTOR = 8, /* A mix's sources together have about so many times the shards. */
    ROTATION_PART = 8,     /* Starting streams within blocks may add this part to the reading. */

    SPLIT_PART = 8, /* A further read of a block decodes a page again: this part of it. */

    LEAST_CLUSTER_UNITS = 16,
    LEAST_FITTED_UNITS = 128, /* Best fit needs many rows to choose from. */
    MOST_CLUSTER_UNITS = 512
};

#define LEAST_SHARD_WINDOW RF_MIB
#define LEAST_SPLIT_BYTES RF_MIB
#define GROUP_CLUSTER_BYTES (256 * RF_KIB)

static int64_t base_shards(const rf_loader_options *options)
{
    return options->batching && options->batching->kind == RF_BUDGET ? AUTO_BUDGET_SHARDS
                                                                     : AUTO_SHARDS;
}

int64_t rf_auto_shards(const rf_loader_options *options)
{
    return options->world_size <= AUTO_BUDGET_SHARDS ? base_shards(options) : options->world_size;
}

int64_t rf_source_shards(const rf_input_options *options, int64_t shards)
{
    if (shards == 0 || rf_is_scattered(options))
        return shards > 0;
    int64_t own =
        rf_clamp((int64_t)(options->share * MIX_SHARDS_FACTOR * (double)shards), 1, shards);
    while (shards % own != 0)
        own--;
    return own;
}

/* Units move only within their shard, so shards of one or two would leave them nearly in order. */
int64_t rf_filled_shards(const rf_input_options *options, int64_t shards, int64_t units)
{
    if (shards == 0 || options->loader->shuffle == RF_SHUFFLE_NONE)
        return shards;
    int64_t filled = rf_clamp(units / LEAST_SHUFFLED_UNITS, 1, shards);
    while (shards % filled != 0)
        filled--;
    return filled;
}

static int64_t row_bytes(const rf_costs *costs)
{
    return rf_max(costs->row_bytes, LEAST_ROW_BYTES);
}

static int64_t share_of(const rf_input_options *options, int64_t total)
{
    return options->share == 1 ? total : (int64_t)(options->share * (double)total);
}

int64_t rf_default_window_rows(const rf_input_options *options, const rf_costs *costs)
{
    const rf_loader_options *loader = options->loader;
    const int64_t rows = loader->window_rows > 0
                             ? share_of(options, loader->window_rows)
                             : share_of(options, loader->window_bytes) / row_bytes(costs);
    return rf_clamp(rows, 1, RF_MAX_WINDOW_ROWS);
}

static double window_bytes(const rf_input *input)
{
    return (double)rf_default_window_rows(&input->options, input->costs) *
           (double)row_bytes(input->costs);
}

/* A pack keeps its outputs, and the others their source columns. */
int64_t rf_decoded_unit_bytes(const rf_input *input, double units)
{
    const rf_batching *batching = &input->clusters.batching;
    if (batching->kind == RF_ROWS)
        return rf_min(row_bytes(input->costs), 4 * RF_GIB);
    const double rows = (double)input->blocks.starts[input->blocks.count];
    const double bytes = rows * (double)row_bytes(input->costs) / fmax(1, units);
    const double tokens =
        rf_is_pack(batching) ? (double)batching->length * (double)batching->column_count : 0;
    return (int64_t)fmin(fmax(fmax(bytes, tokens * sizeof(int32_t)), 1), 4 * RF_GIB);
}

int64_t rf_input_budget(const rf_input *input)
{
    const int64_t bytes = rf_decoded_unit_bytes(input, (double)rf_order_size(&input->order)) *
                          input->settings.window_size;
    return rf_max(bytes, share_of(&input->options, RF_LEAST_BUDGET));
}

/* In a store a seek costs requests. And which rows are skipped must not depend on threads. */
int64_t rf_least_split(const rf_input *input)
{
    if (rf_dataset_source_kind(input->dataset) == RF_SOURCE_STORE || input->options.skips)
        return INT64_MAX;
#ifdef RF_TESTING
    return 7; /* So that the sanitizers' small data is split too. */
#else
    const rf_costs *costs = input->costs;
    return rf_ceil_div(rf_max(LEAST_SPLIT_BYTES, SPLIT_PART * costs->scan_bytes), row_bytes(costs));
#endif
}

void rf_default_cluster_size(rf_input *input, double load)
{
    const rf_batching_kind kind = input->clusters.batching.kind;
    const double units = window_bytes(input) / (double)base_shards(input->options.loader) /
                         (double)rf_decoded_unit_bytes(input, load);
    const double least = kind == RF_PACK_FIT ? LEAST_FITTED_UNITS : LEAST_CLUSTER_UNITS;
    double size = fmin(fmax(units / 2, least), MOST_CLUSTER_UNITS);
    if (kind == RF_PACK_CONCATENATE)
        size = fmax(size / 2, LEAST_CLUSTER_UNITS);
    else if (kind == RF_BUDGET)
        size = fmin(fmax(units, LEAST_CLUSTER_UNITS / 2.0), MOST_CLUSTER_UNITS);
    else if (kind == RF_GROUPS)
        size = fmax(1, (double)GROUP_CLUSTER_BYTES / (double)row_bytes(input->costs));
    input->settings.cluster_size = (int64_t)size;
    input->settings.by_file = input->options.loader->on_change == RF_ON_CHANGE_CONTINUE;
}

/* The most streams whose pages fit in one window's memory and whose starts are cheap to find. */
static int64_t spread_of_version_1(const rf_input *input, int64_t files)
{
    const rf_costs *costs = input->costs;
    const int64_t budget = rf_input_budget(input), scan_bytes = rf_max(1, costs->scan_bytes);
    const int64_t waste = rf_max(RF_LEAST_BUDGET, costs->encoded_bytes / WASTED_PART);
    const int64_t cheap = rf_max(input->blocks.count, waste / (scan_bytes + costs->seek_bytes));
    const int64_t spread = rf_clamp(rf_min(budget / scan_bytes, cheap), LEAST_SPREAD, MOST_SPREAD);
    /* Data is often sorted by file, so a stream for each file is worth some pages decoded again. */
    const int64_t reloaded = rf_max(budget, budget / row_bytes(costs) * RELOAD_ROW_BYTES);
    const bool worth_it = files <= rf_min(MOST_SPREAD, (budget + reloaded) / scan_bytes);
    return worth_it ? rf_max(spread, files) : spread;
}

/* The same, but nothing is decoded twice, and long rows get as many streams as can be paused. */
static int64_t sharded_spread(const rf_input *input)
{
    const rf_costs *costs = input->costs;
    const int64_t budget = rf_input_budget(input),
                  start_bytes = rf_max(1, costs->scan_bytes + costs->seek_bytes);
    /* Streams of rows can start where blocks do, which is free. Those of larger units cannot. */
    const int64_t free_starts = input->clusters.count > 0 ? 0 : input->blocks.count;
    const int64_t cheap = rf_max(free_starts, costs->encoded_bytes / WASTED_PART / start_bytes);
    const int64_t most =
        costs->paused_bytes < costs->scan_bytes ? MOST_SHARDED_SPREAD : MOST_SPREAD;
    int64_t spread = rf_min(rf_min(budget / rf_max(1, costs->paused_bytes), cheap), most);
    if (input->clusters.count > 0) { /* A stream holds a cluster beside its slice. */
        const int64_t units = rf_ceil_div(rf_order_size(&input->order), input->clusters.count);
        spread = rf_min(spread, input->settings.window_size / 2 / rf_max(1, units));
    }
    return rf_max(1, spread / input->settings.shards) * input->settings.shards;
}

void rf_default_window(rf_input *input)
{
    const rf_loader_options *options = input->options.loader;
    rf_order_settings *settings = &input->settings;
    settings->shards =
        rf_filled_shards(&input->options, settings->shards, rf_order_size(&input->order));
    settings->window_size = rf_default_window_rows(&input->options, input->costs);
    if (settings->shards == 0) {
        settings->spread = options->spread > 0
                               ? options->spread
                               : spread_of_version_1(input, input->order.file_count);
        return;
    }
    /* With very many shards, a rank's few would be read in slivers. */
    const double whole = window_bytes(input);
    const double bytes =
        fmax(whole, (double)settings->shards * fmin(whole / AUTO_SHARDS, LEAST_SHARD_WINDOW));
    const int64_t unit_bytes = rf_decoded_unit_bytes(input, (double)rf_order_size(&input->order));
    settings->window_size = (int64_t)fmin(fmax(bytes / (double)unit_bytes, 1), RF_MAX_WINDOW_ROWS);
    settings->spread =
        options->spread > 0 ? options->spread : rf_min(sharded_spread(input), RF_MAX_SPREAD);
    const rf_costs *costs = input->costs;
    const int64_t streams = rf_max(settings->spread, settings->shards);
    /* Shards that are hardly larger than blocks start at all points of them anyway. */
    settings->aligned =
        costs->scan_bytes + costs->seek_bytes > costs->encoded_bytes / ROTATION_PART / streams ||
        (settings->shards > AUTO_SHARDS && 2 * settings->shards > input->blocks.count);
}
