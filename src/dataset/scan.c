/* A scan reads a dataset's rows from a place in its source, and applies the selection on the way:
 * long runs of kept rows go straight to the caller, long gaps are stepped over, and the rest is
 * decoded into a small scratch column and sifted. */
#include <assert.h>

#include "column/take.h"
#include "dataset/internal.h"

enum {
    MAX_SIFTED_ROWS = 8192,
    FIRST_SIFTED_ROWS = 32, /* Of a column whose rows may be of any size. */
    SCRATCH_BYTES = 512 << 10,
    LONG_RUN_SHARE = 16, /* A run or gap is long from this fraction of a scratch's rows. */
    PREFETCH_GAP = 4096  /* Rows. Storage merges what ends up close in bytes. */
};

struct rf_scan {
    const rf_dataset *dataset;
    const rf_source_functions *functions;
    rf_source_scan *source_scan;
    int32_t sifted_rows[]; /* For each column, the rows that fill a scratch; 0 before its first. */
};

rf_status rf_scan_open(const rf_dataset *dataset, rf_io *io, rf_scan **scan, rf_error *error)
{
    const int32_t count = rf_dataset_source_type(dataset)->field_count;
    rf_scan *made = rf_alloc(1, sizeof *made + (size_t)count * sizeof(int32_t));
    if (!made)
        return rf_out_of_memory(error);
    made->dataset = dataset;
    made->functions = dataset->source->functions;
    if (made->functions->open_scan(dataset->source, dataset->columns, count, io, &made->source_scan,
                                   error) != RF_OK) {
        rf_free(made);
        return error->status;
    }
    if (made->functions->narrow_scan &&
        made->functions->narrow_scan(made->source_scan, dataset->program, error) != RF_OK) {
        rf_scan_close(made);
        return error->status;
    }
    *scan = made;
    return RF_OK;
}

void rf_scan_close(rf_scan *scan)
{
    if (scan)
        scan->functions->close_scan(scan->source_scan);
    rf_free(scan);
}

/* The end of the last kept row before `stop` or before a gap of `gap` rows, whichever is first.
 * Row `first` is kept. Gaps are looked for a word at a time, so shorter ones may be missed. */
static int64_t cluster_end(const uint64_t *bits, int64_t first, int64_t stop, int64_t gap)
{
    int64_t end = first + 1;
    for (int64_t at = first / 64; at * 64 < stop; at++) {
        uint64_t word = bits[at];
        if (stop - at * 64 < 64)
            word &= (UINT64_C(1) << (stop - at * 64)) - 1;
        if (word)
            end = at * 64 + 64 - __builtin_clzll(word);
        else if (at * 64 + 64 - end >= gap)
            break;
    }
    return end;
}

static rf_status sift(rf_scan *scan, int32_t column, const uint64_t *bits, rf_group_span rows,
                      rf_column *scratch, rf_column *out, rf_error *error)
{
    if (scratch->type)
        rf_column_clear(scratch);
    else
        RF_TRY(rf_column_init(scratch, out->type, error));
    RF_TRY(scan->functions->read(scan->source_scan, column, rows, scratch, error));

    const int64_t fitting = rows.count * SCRATCH_BYTES / rf_max(rf_column_bytes(scratch), 1);
    const int64_t most = rf_min(MAX_SIFTED_ROWS, 4 * (int64_t)scan->sifted_rows[column]);
    scan->sifted_rows[column] = (int32_t)rf_clamp(fitting, 1, most);

    uint8_t keep[MAX_SIFTED_ROWS];
    for (int64_t i = 0; i < rows.count; i++) {
        const uint64_t row = (uint64_t)(rows.first + i);
        keep[i] = bits[row / 64] >> row % 64 & 1;
    }
    return rf_keep(out, scratch, keep, error);
}

/* `span` starts and ends with a kept row. */
static rf_status read_kept(rf_scan *scan, int32_t column, const uint64_t *bits, rf_group_span span,
                           rf_column *out, rf_error *error)
{
    if (scan->sifted_rows[column] == 0) {
        const bool narrow = rf_is_flat(out->type) && out->type->width <= 64;
        scan->sifted_rows[column] = narrow ? MAX_SIFTED_ROWS : FIRST_SIFTED_ROWS;
    }
    rf_column scratch = {0};
    rf_status status = RF_OK;
    const int64_t stop = span.first + span.count;
    for (int64_t first = span.first; status == RF_OK && first < stop;) {
        const int64_t limit = scan->sifted_rows[column];
        const int64_t long_run = limit / LONG_RUN_SHARE;
        const int64_t run_end = rf_bits_find(bits, first, stop, false);
        const int64_t end = run_end - first >= long_run
                                ? run_end
                                : cluster_end(bits, first, rf_min(first + limit, stop), long_run);
        const rf_group_span rows = {span.group, first, end - first};
        status = end <= run_end ? scan->functions->read(scan->source_scan, column, rows, out, error)
                                : sift(scan, column, bits, rows, &scratch, out, error);
        first = rf_bits_find(bits, end, stop, true);
    }
    rf_column_free(&scratch);
    return status;
}

/* The rows of the row group from the first of `rows` to the last. */
static rf_group_span span_of(const rf_selection *selection, rf_rows rows)
{
    const rf_row_bitmap *kept = &selection->kept[rows.block];
    const int64_t n = rows.first - selection->starts[rows.block];
    assert(n >= 0 && rows.count > 0 && n + rows.count <= rf_block_size(selection, rows.block));
    const int64_t first = rf_row_bitmap_select(kept, n);
    const int64_t last = rf_row_bitmap_select(kept, n + rows.count - 1);
    return (rf_group_span){selection->groups[rows.block], first, last + 1 - first};
}

rf_status rf_scan_read(rf_scan *scan, int32_t column, rf_rows rows, rf_column *out, rf_error *error)
{
    if (rows.count == 0)
        return RF_OK;
    const rf_selection *selection = scan->dataset->selection;
    const rf_group_span span = span_of(selection, rows);
    if (span.count == rows.count)
        return scan->functions->read(scan->source_scan, column, span, out, error);
    return read_kept(scan, column, selection->kept[rows.block].bits, span, out, error);
}

typedef struct span_list {
    rf_group_span *spans;
    size_t count, capacity;
} span_list;

static rf_status add_spans(const rf_selection *selection, rf_rows rows, span_list *list,
                           rf_error *error)
{
    const uint64_t *bits = selection->kept[rows.block].bits;
    const rf_group_span span = span_of(selection, rows);
    const int64_t stop = span.first + span.count;
    for (int64_t first = span.first; first < stop;) {
        const int64_t end = bits ? cluster_end(bits, first, stop, PREFETCH_GAP) : stop;
        RF_TRY(rf_grow(&list->spans, &list->capacity, list->count + 1, sizeof span, error));
        list->spans[list->count++] = (rf_group_span){span.group, first, end - first};
        first = bits ? rf_bits_find(bits, end, stop, true) : stop;
    }
    return RF_OK;
}

/* Empty when memory is short, which only loses the head start. */
static span_list list_spans(const rf_scan *scan, const rf_rows *rows, int64_t count)
{
    span_list list = {0};
    rf_error ignored;
    for (int64_t i = 0; i < count; i++) {
        if (rows[i].count > 0 &&
            add_spans(scan->dataset->selection, rows[i], &list, &ignored) != RF_OK) {
            list.count = 0;
            break;
        }
    }
    return list;
}

void rf_scan_prefetch(rf_scan *scan, const rf_rows *rows, int64_t count, rf_pool *fetch_pool,
                      rf_pool *pool, rf_task *then, int priority)
{
    const span_list list =
        scan->functions->prefetch ? list_spans(scan, rows, count) : (span_list){0};
    if (list.count > 0)
        scan->functions->prefetch(scan->source_scan, list.spans, (int64_t)list.count, fetch_pool,
                                  pool, then, priority);
    else
        rf_pool_submit(pool, then, priority);
    rf_free(list.spans);
}

void rf_scan_fetch(rf_scan *scan, const rf_rows *rows, int64_t count)
{
    if (!scan->functions->fetch)
        return;
    const span_list list = list_spans(scan, rows, count);
    if (list.count > 0)
        scan->functions->fetch(scan->source_scan, list.spans, (int64_t)list.count);
    rf_free(list.spans);
}

int64_t rf_scan_suspend(rf_scan *scan, int32_t column)
{
    return scan->functions->park ? scan->functions->park(scan->source_scan, column) : 0;
}

void rf_scan_trim(rf_scan *scan, int32_t column)
{
    if (scan->functions->trim)
        scan->functions->trim(scan->source_scan, column);
}

void rf_scan_close_files(rf_scan *scan)
{
    if (scan->functions->rest)
        scan->functions->rest(scan->source_scan);
}
