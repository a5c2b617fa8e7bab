/* The rows are cut into morsels, which end with a block where they can, so that few start with a
 * seek. A thread reads a morsel front to back, a chunk at a time. */
#include "dataset/parallel_scan.h"

#include "base/math.h"

#define ALL_CHUNKS_BYTES (128 * RF_MIB)
#define LEAST_CHUNK_BYTES (2 * RF_MIB)
#define MOST_CHUNK_BYTES (16 * RF_MIB)

enum {
    MOST_CHUNKS_IN_MORSEL = 8,
    STEPS_IN_CHUNK = 4, /* A chunk ends early if its rows turn out larger than the estimate. */
    MOST_BLOCKS_IN_STEP = 64
};

typedef struct scan_pass {
    const rf_dataset *dataset;
    rf_parallel_scan_options options;
    rf_scan_consumer function;
    void *context;

    int64_t chunk_bytes, chunk_rows;
    int64_t *morsel_starts;
    size_t morsel_count, morsel_capacity;
    _Atomic int64_t rows_done;
} scan_pass;

static int64_t block_of(const rf_dataset *dataset, int64_t row)
{
    return rf_find_run(rf_dataset_block_starts(dataset), rf_dataset_block_count(dataset), row);
}

static rf_status plan_morsels(scan_pass *pass, int threads, rf_error *error)
{
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(pass->dataset, &costs, error));
    const bool computes = pass->options.outputs || pass->options.will_compute;
    const int64_t row_bytes = rf_max(costs->row_bytes, computes ? costs->output_bytes : 0);
    pass->chunk_bytes = rf_clamp(ALL_CHUNKS_BYTES / threads, LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES);
    if (pass->options.chunk_bytes > 0)
        pass->chunk_bytes = pass->options.chunk_bytes;
    pass->chunk_rows = rf_max(1, pass->chunk_bytes / rf_max(row_bytes, 1));
    if (computes && rf_program_is_expensive(rf_dataset_program(pass->dataset)))
        pass->chunk_rows =
            rf_clamp((pass->options.end - pass->options.first) / MOST_CHUNKS_IN_MORSEL / threads, 1,
                     pass->chunk_rows);

    const int64_t rows = pass->options.end, first = pass->options.first;
    const int64_t *blocks = rf_dataset_block_starts(pass->dataset);
    const int64_t longest = rf_clamp(rf_ceil_div(rows - first, threads), pass->chunk_rows,
                                     MOST_CHUNKS_IN_MORSEL * pass->chunk_rows);
    for (int64_t row = first;; pass->morsel_count++) {
        RF_TRY(rf_grow(&pass->morsel_starts, &pass->morsel_capacity, pass->morsel_count + 1,
                       sizeof *pass->morsel_starts, error));
        pass->morsel_starts[pass->morsel_count] = row;
        if (row == rows)
            return RF_OK;
        const int64_t last = rf_min(rows, row + pass->chunk_rows) - 1;
        row = rf_min(blocks[block_of(pass->dataset, last) + 1], rf_min(rows, row + longest));
    }
}

/* Appends at least one of the rows from `first` to `end` - 1. */
static rf_status read_step(const scan_pass *pass, rf_scan *scan, int64_t first, int64_t end,
                           rf_column *table, rf_error *error)
{
    const int64_t *blocks = rf_dataset_block_starts(pass->dataset);
    rf_rows runs[MOST_BLOCKS_IN_STEP];
    int64_t count = 0;
    for (int64_t block = block_of(pass->dataset, first); first < end && count < MOST_BLOCKS_IN_STEP;
         block++) {
        runs[count] = (rf_rows){block, first, rf_min(end, blocks[block + 1]) - first};
        first += runs[count++].count;
    }
    rf_scan_fetch(scan, runs, count);
    for (int64_t i = 0; i < count; i++) {
        for (int32_t column = 0; column < table->type->field_count; column++)
            RF_TRY(rf_scan_read(scan, column, runs[i], &table->children[column], error));
        table->length += runs[i].count;
    }
    return RF_OK;
}

static rf_status read_chunk(const scan_pass *pass, rf_scan *scan, int64_t first, int64_t end,
                            rf_column *table, rf_error *error)
{
    /* Equal chunks, so that a morsel does not end in a sliver. */
    const int64_t rows = rf_ceil_div(end - first, rf_ceil_div(end - first, pass->chunk_rows));
    const int64_t step = rf_ceil_div(rows, STEPS_IN_CHUNK);
    RF_TRY(rf_column_init(table, rf_dataset_source_type(pass->dataset), error));
    for (int32_t column = 0; column < table->type->field_count; column++)
        RF_TRY(rf_column_reserve(&table->children[column], rows, error));
    do {
        if (rf_stopping())
            return rf_fail(error, RF_CANCELLED, "cancelled.");
        RF_TRY(read_step(pass, scan, first + table->length,
                         first + rf_min(rows, table->length + step), table, error));
    } while (table->length < rows && rf_column_bytes(table) < pass->chunk_bytes);
    return RF_OK;
}

/* After bad data, tries the rest of one block. If that fails too, it is `*count` rows to skip. */
static rf_status read_or_skip(const scan_pass *pass, rf_scan *scan, int64_t first, int64_t end,
                              rf_column *table, int64_t *count, rf_error *error)
{
    rf_skips *skips = pass->options.skips;
    rf_status status = read_chunk(pass, scan, first, end, table, error);
    if (status != RF_OK && skips && rf_is_bad_data(pass->dataset, error)) {
        rf_column_free(table);
        const int64_t block = block_of(pass->dataset, first);
        end = rf_min(end, rf_min(first + pass->chunk_rows,
                                 rf_dataset_block_starts(pass->dataset)[block + 1]));
        status = read_chunk(pass, scan, first, end, table, error);
        if (status != RF_OK) {
            rf_column_free(table);
            *count = end - first;
            return rf_skip_unreadable(skips, pass->dataset, (rf_rows){block, first, *count}, error);
        }
    }
    *count = table->length;
    return status;
}

static rf_status deliver(const scan_pass *pass, int64_t first, rf_column *sources, rf_error *error)
{
    if (!pass->options.outputs)
        return pass->function(pass->context, first, sources, error);
    const rf_computation computation = {rf_dataset_program(pass->dataset),
                                        .skips = pass->options.skips};
    return rf_compute_run(&computation, pass->dataset, first, sources, pass->function,
                          pass->context, error);
}

/* A function may make far more of a row than was read, as audio from a path. */
static rf_status deliver_in_slices(const scan_pass *pass, int64_t first, rf_column *sources,
                                   rf_error *error)
{
    const rf_program *program = rf_dataset_program(pass->dataset);
    const bool computes = pass->options.outputs || pass->options.will_compute;
    if (!computes || rf_program_fitting_rows(program, pass->chunk_bytes) >= sources->length)
        return deliver(pass, first, sources, error);
    rf_status status = RF_OK;
    for (int64_t done = 0, count; status == RF_OK && done < sources->length; done += count) {
        count = rf_min(sources->length - done, rf_program_fitting_rows(program, pass->chunk_bytes));
        rf_column slice = {0};
        status = rf_column_slice(sources, done, count, &slice, error);
        if (status == RF_OK)
            status = deliver(pass, first + done, &slice, error);
        rf_column_free(&slice);
    }
    return status;
}

static rf_status read_morsel(void *context, int64_t morsel, int worker, rf_error *error)
{
    (void)worker;
    scan_pass *pass = context;
    rf_scan *scan;
    RF_TRY(rf_scan_open(pass->dataset, pass->options.io, &scan, error));
    rf_status status = RF_OK;
    const int64_t end = pass->morsel_starts[morsel + 1];
    for (int64_t row = pass->morsel_starts[morsel]; status == RF_OK && row < end;) {
        rf_column sources = {0};
        int64_t count;
        status = read_or_skip(pass, scan, row, end, &sources, &count, error);
        if (status == RF_OK && sources.length > 0)
            status = deliver_in_slices(pass, row, &sources, error);
        rf_column_free(&sources);
        pass->rows_done += count;
        row += count;
    }
    rf_scan_close(scan);
    return status;
}

/* Reports rows instead of morsels. */
static bool report_rows(void *context, const char *stage, int64_t done, int64_t total)
{
    (void)done;
    (void)total;
    scan_pass *pass = context;
    const rf_work *work = pass->options.work;
    return work->progress(work->context, stage, pass->rows_done,
                          pass->options.end - pass->options.first);
}

rf_status rf_parallel_scan(const rf_dataset *dataset, const rf_parallel_scan_options *options,
                           rf_scan_consumer function, void *context, rf_error *error)
{
    scan_pass pass = {
        .dataset = dataset, .options = *options, .function = function, .context = context};
    pass.options.end = options->end > 0 ? options->end : rf_dataset_rows(dataset);
    const rf_work *work = options->work;
    const rf_work by_rows = {.threads = rf_thread_count(work ? work->threads : 0),
                             .progress = work && work->progress ? report_rows : NULL,
                             .context = &pass};
    rf_buffers_hold();
    rf_cancel_token token; /* Planning may read samples. */
    rf_cancel_token_enter(&token, work, options->stage, rf_dataset_rows(dataset));
    rf_status status = plan_morsels(&pass, by_rows.threads, error);
    rf_cancel_token_leave(&token);
    if (status == RF_OK)
        status = rf_parallel_for((int64_t)pass.morsel_count, read_morsel, &pass, &by_rows,
                                 options->stage, error);
    rf_free(pass.morsel_starts);
    rf_buffers_unhold();
    return status;
}

rf_status rf_check_readable(const rf_dataset *dataset, const char *action, rf_error *error)
{
    if (rf_dataset_source_kind(dataset) != RF_SOURCE_REMOTE)
        return RF_OK;
    return rf_fail(error, RF_UNSUPPORTED,
                   "cannot %s a dataset whose rows are with readers. Open it without `readers`.",
                   action);
}
