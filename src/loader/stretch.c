/* A stretch of a dataset's order as a stream. It is the one epoch of a loader of its own. */
#include <inttypes.h>

#include "loader/stream.h"

#define SCAN_ARRAY_BYTES (8 * RF_MIB)
#define SCAN_WINDOW_BYTES (256 * RF_MIB)

enum {
    MOST_SCAN_ARRAY_ROWS = 1 << 16,
    MOST_COMPUTED_ARRAY_ROWS = 512 /* The size of a function's results is not known beforehand. */
};

static bool within(int64_t value, int64_t least, int64_t most)
{
    return value >= least && value <= most;
}

static rf_status check_stretch(const rf_dataset *dataset, const rf_stretch *stretch,
                               rf_error *error)
{
    if (rf_dataset_source_kind(dataset) == RF_SOURCE_REMOTE && stretch->start != stretch->stop)
        return rf_fail(error, RF_INVALID, "the dataset's rows are on its readers.");
    if (!within(stretch->shards, 0, RF_MAX_RANKS) ||
        !within(stretch->shard, 0, rf_max(0, stretch->shards - 1)))
        return rf_fail(error, RF_INVALID, "there is no shard %d of %d.", stretch->shard,
                       stretch->shards);
    if (stretch->packed)
        RF_TRY(rf_dataset_check_for_readers(dataset, error));
    if (!within(stretch->start, 0, stretch->stop) || stretch->stop > rf_dataset_rows(dataset))
        return rf_fail(error, RF_OUT_OF_RANGE,
                       "positions %" PRId64 " to %" PRId64 " are not within %" PRId64 " rows.",
                       stretch->start, stretch->stop, rf_dataset_rows(dataset));
    if (!within(stretch->shuffle, 0, RF_SHUFFLE_GLOBAL) ||
        !within(stretch->epoch, 0, RF_MAX_SLOTS) ||
        !within(stretch->window_rows, 1, RF_MAX_WINDOW_ROWS) ||
        !within(stretch->spread, 1, RF_MAX_SPREAD) ||
        !within(stretch->batch_rows, 1, RF_MAX_BATCH_SIZE) ||
        !within(stretch->first_rows, 1, stretch->batch_rows))
        return rf_fail(error, RF_INVALID,
                       "the stretch's shuffle, epoch, window, spread or batch is out of range.");
    return RF_OK;
}

static rf_status check_size(const rf_dataset *dataset, const rf_stretch *stretch,
                            int64_t byte_limit, rf_error *error)
{
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(dataset, &costs, error));
    const bool scattered = stretch->shuffle == RF_SHUFFLE_GLOBAL || stretch->weights_column;
    const int64_t rows = rf_dataset_rows(dataset);
    const int64_t held =
        scattered ? rows : rf_min(rows, stretch->window_rows) / rf_max(1, stretch->shards);
    const int64_t in_array = rf_min(stretch->batch_rows, stretch->stop - stretch->start);
    const int64_t row_bytes = rf_max(1, costs->row_bytes);
    const bool window_fits = held <= byte_limit / row_bytes;
    if (window_fits && in_array <= byte_limit / rf_max(row_bytes, costs->output_bytes))
        return RF_OK;
    return rf_fail(error, RF_UNSUPPORTED,
                   "a %s of %" PRId64 " rows is past the reader's limit of %" PRId64
                   " bytes. Use a smaller one.",
                   window_fits ? "batch" : "window", window_fits ? in_array : held, byte_limit);
}

static rf_status plan_stretch(rf_loader *loader, const rf_stretch *stretch, rf_error *error)
{
    loader->config.sources->options.draw_seed = stretch->draw_seed;
    RF_TRY(rf_plan_new(&loader->config, 0, &loader->at.plan, error));
    rf_plan *plan = loader->at.plan;
    const rf_order_settings settings = {stretch->shards, stretch->window_rows, stretch->spread,
                                        .aligned = stretch->aligned};
    RF_TRY(rf_plan_adopt(plan->links->sources, &settings, NULL, error));
    plan->settled = true;
    const int64_t *starts = plan->links->sources->input->order.shard_starts + stretch->shard;
    if (stretch->stop > starts[1] - starts[0])
        return rf_fail(error, RF_OUT_OF_RANGE, "position %" PRId64 " is not within its shard.",
                       stretch->stop);
    rf_sampling *sampling = &plan->links->sampling;
    const int64_t later = rf_max(0, stretch->stop - stretch->start - stretch->first_rows);
    sampling->epochs.size.units =
        (1 + rf_ceil_div(later, stretch->batch_rows)) * stretch->batch_rows;
    sampling->epochs.first_size = sampling->epochs.size;
    sampling->range_shard = stretch->shard;
    sampling->range_start = stretch->start;
    sampling->range_stop = stretch->stop;
    sampling->first_batch_size = stretch->first_rows;
    loader->at.mark.epoch = loader->at.current.epoch = stretch->epoch;
    return RF_OK;
}

static rf_status open_stretch(const rf_dataset *dataset, const rf_stretch *stretch, int threads,
                              bool tells_status, struct ArrowArrayStream *stream, rf_error *error)
{
    const bool is_empty = stretch->start == stretch->stop;
    rf_loader_options options;
    rf_loader_defaults(&options);
    options.batch_size = stretch->batch_rows;
    options.shuffle = is_empty ? RF_SHUFFLE_NONE : stretch->shuffle;
    options.seed = stretch->seed;
    options.window_rows = INT64_MAX; /* The plan has the real one. */
    options.weights_column = is_empty ? NULL : stretch->weights_column;
    options.threads = rf_thread_count(threads);
    rf_loader *loader;
    RF_TRY(rf_loader_new(&(rf_chain_link){.dataset = dataset}, 1, &options, &loader, error));
    loader->has_advised = loader->has_one_epoch = true;
    rf_status status = is_empty ? RF_OK : plan_stretch(loader, stretch, error);
    if (status == RF_OK)
        status = rf_stream_open(loader,
                                (rf_stream_options){true, is_empty, stretch->packed, tells_status},
                                stream, error);
    rf_loader_close(loader);
    return status;
}

rf_status rf_dataset_stretch(const rf_dataset *dataset, const rf_stretch *stretch,
                             int64_t byte_limit, int threads, struct ArrowArrayStream *stream,
                             rf_error *error)
{
    RF_TRY(check_stretch(dataset, stretch, error));
    if (byte_limit > 0)
        RF_TRY(check_size(dataset, stretch, byte_limit, error));
    return open_stretch(dataset, stretch, threads, true, stream, error);
}

rf_status rf_dataset_row_bytes(const rf_dataset *dataset, int64_t *bytes, rf_error *error)
{
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(dataset, &costs, error));
    *bytes = rf_max(1, rf_max(costs->row_bytes, costs->output_bytes));
    return RF_OK;
}

rf_status rf_dataset_stream(const rf_dataset *dataset, int threads, struct ArrowArrayStream *stream,
                            rf_error *error)
{
    int64_t row_bytes;
    RF_TRY(rf_dataset_row_bytes(dataset, &row_bytes, error));
    const bool is_expensive = rf_program_is_expensive(rf_dataset_program(dataset));
    const int64_t rows = rf_clamp(SCAN_ARRAY_BYTES / row_bytes, 1,
                                  is_expensive ? MOST_COMPUTED_ARRAY_ROWS : MOST_SCAN_ARRAY_ROWS);
    const rf_stretch all = {.window_rows = rf_max(1, SCAN_WINDOW_BYTES / row_bytes),
                            .spread = 1,
                            .stop = rf_dataset_rows(dataset),
                            .first_rows = rows,
                            .batch_rows = rows};
    RF_TRY(check_stretch(dataset, &all, error));
    return open_stretch(dataset, &all, threads, false, stream, error);
}
