/* The rows are cut into legs, which end with a block where they can, so that few start with a
 * seek. A thread reads a leg front to back, a piece at a time. */
#include "dataset/parallel_scan.h"

#include "base/math.h"

#define ALL_PIECES_BYTES (128 * RF_MIB)
#define LEAST_PIECE_BYTES (2 * RF_MIB)
#define MOST_PIECE_BYTES (16 * RF_MIB)

enum {
    MOST_PIECES_IN_LEG = 8,
    STEPS_IN_PIECE = 4, /* A piece ends early if its rows turn out larger than the estimate. */
    MOST_BLOCKS_IN_STEP = 64
};

typedef struct sweep {
    const rf_dataset *dataset;
    rf_parallel_scan_options options;
    rf_scan_consumer function;
    void *context;

    int64_t piece_bytes, piece_rows;
    int64_t *leg_starts;
    size_t leg_count, leg_capacity;
    _Atomic int64_t rows_done;
} sweep;

static int64_t block_of(const rf_dataset *dataset, int64_t row)
{
    return rf_find_run(rf_dataset_block_starts(dataset), rf_dataset_block_count(dataset), row);
}

static rf_status plan_legs(sweep *pass, int threads, rf_error *error)
{
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(pass->dataset, &costs, error));
    const int64_t row_bytes =
        rf_max(costs->row_bytes, pass->options.outputs ? costs->output_bytes : 0);
    pass->piece_bytes = rf_clamp(ALL_PIECES_BYTES / threads, LEAST_PIECE_BYTES, MOST_PIECE_BYTES);
    pass->piece_rows = rf_max(1, pass->piece_bytes / rf_max(row_bytes, 1));

    const int64_t rows = rf_dataset_rows(pass->dataset);
    const int64_t *blocks = rf_dataset_block_starts(pass->dataset);
    const int64_t longest = rf_clamp(rf_ceil_div(rows, threads), pass->piece_rows,
                                     MOST_PIECES_IN_LEG * pass->piece_rows);
    for (int64_t row = 0;; pass->leg_count++) {
        RF_TRY(rf_grow(&pass->leg_starts, &pass->leg_capacity, pass->leg_count + 1,
                       sizeof *pass->leg_starts, error));
        pass->leg_starts[pass->leg_count] = row;
        if (row == rows)
            return RF_OK;
        const int64_t last = rf_min(rows, row + pass->piece_rows) - 1;
        row = rf_min(blocks[block_of(pass->dataset, last) + 1], row + longest);
    }
}

/* Appends at least one of the rows from `first` to `end` - 1. */
static rf_status read_step(const sweep *pass, rf_scan *scan, int64_t first, int64_t end,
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

static rf_status read_piece(const sweep *pass, rf_scan *scan, int64_t first, int64_t end,
                            rf_column *table, rf_error *error)
{
    /* Equal pieces, so that a leg does not end in a sliver. */
    const int64_t rows = rf_ceil_div(end - first, rf_ceil_div(end - first, pass->piece_rows));
    const int64_t step = rf_ceil_div(rows, STEPS_IN_PIECE);
    RF_TRY(rf_column_init(table, rf_dataset_source_type(pass->dataset), error));
    for (int32_t column = 0; column < table->type->field_count; column++)
        RF_TRY(rf_column_reserve(&table->children[column], rows, error));
    do {
        if (rf_stopping())
            return rf_fail(error, RF_CANCELLED, "cancelled.");
        RF_TRY(read_step(pass, scan, first + table->length,
                         first + rf_min(rows, table->length + step), table, error));
    } while (table->length < rows && rf_column_bytes(table) < pass->piece_bytes);
    return RF_OK;
}

static rf_status deliver(const sweep *pass, int64_t first, rf_column *sources, rf_error *error)
{
    if (!pass->options.outputs)
        return pass->function(pass->context, first, sources, error);
    rf_column outputs = {0};
    rf_status status = rf_dataset_compute(pass->dataset, sources, NULL, first, &outputs, error);
    rf_column_free(sources);
    if (status == RF_OK)
        status = pass->function(pass->context, first, &outputs, error);
    rf_column_free(&outputs);
    return status;
}

static rf_status read_leg(void *context, int64_t leg, int worker, rf_error *error)
{
    (void)worker;
    sweep *pass = context;
    rf_scan *scan;
    RF_TRY(rf_scan_open(pass->dataset, pass->options.io, &scan, error));
    rf_status status = RF_OK;
    const int64_t end = pass->leg_starts[leg + 1];
    for (int64_t row = pass->leg_starts[leg]; status == RF_OK && row < end;) {
        rf_column sources = {0};
        status = read_piece(pass, scan, row, end, &sources, error);
        const int64_t count = sources.length;
        if (status == RF_OK)
            status = deliver(pass, row, &sources, error);
        rf_column_free(&sources);
        pass->rows_done += count;
        row += count;
    }
    rf_scan_close(scan);
    return status;
}

/* Reports rows instead of legs. */
static bool report_rows(void *context, const char *stage, int64_t done, int64_t total)
{
    (void)done;
    (void)total;
    sweep *pass = context;
    const rf_work *work = pass->options.work;
    return work->progress(work->context, stage, pass->rows_done, rf_dataset_rows(pass->dataset));
}

rf_status rf_parallel_scan(const rf_dataset *dataset, const rf_parallel_scan_options *options,
                           rf_scan_consumer function, void *context, rf_error *error)
{
    sweep pass = {
        .dataset = dataset, .options = *options, .function = function, .context = context};
    const rf_work *work = options->work;
    const rf_work by_rows = {.threads = rf_thread_count(work ? work->threads : 0),
                             .progress = work && work->progress ? report_rows : NULL,
                             .context = &pass};
    rf_buffers_hold();
    rf_cancel_token token; /* Planning may read samples. */
    rf_cancel_token_enter(&token, work, options->stage, rf_dataset_rows(dataset));
    rf_status status = plan_legs(&pass, by_rows.threads, error);
    rf_cancel_token_leave(&token);
    if (status == RF_OK)
        status = rf_parallel_for((int64_t)pass.leg_count, read_leg, &pass, &by_rows, options->stage,
                                 error);
    rf_free(pass.leg_starts);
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
