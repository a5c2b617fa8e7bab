/* Rows by number. From memory they are gathered. From files they are sorted, so that each cursor
 * only moves forward and decodes a page once, read by segment and column in parallel, and then
 * put in the order asked. */
#include "column/take.h"

#include <stdlib.h>

#include "column/arrow.h"
#include "column/dense.h"
#include "dataset/access/memo.h"
#include "dataset/memory/memory_table.h"
#include "dataset/parallel_scan.h"
#include "dataset/row_error.h"
#include "io/storage.h"

#define MOST_PARKED_BYTES (128 * RF_MIB)

enum {
    VALUES_A_THREAD = 1 << 16, /* Gathering fewer is quicker than starting a thread. */
    NEAR_ROWS = 2048,          /* Rows this close to the last take's are likely in held pages. */
    ITEMS_A_THREAD = 4,
    WIDEST_GAP = 32, /* Decoding this many flat values costs less than stepping over them. */
    MOST_BRIDGED_ROWS = 2048
};

/* ---- From memory ---- */

typedef struct gathering {
    const rf_dataset *dataset;
    const int64_t *rows;
    int64_t count, shares;
    rf_column *sources;
} gathering;

static rf_status gather_share(void *context, int64_t share, int worker, rf_error *error)
{
    (void)worker;
    const gathering *job = context;
    const int64_t columns = job->sources->type->field_count;
    return rf_gather_columns(job->dataset, job->rows, job->count,
                             (int32_t)(columns * share / job->shares),
                             (int32_t)(columns * (share + 1) / job->shares), job->sources, error);
}

static rf_status take_from_memory(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                                  const rf_work *work, rf_column *sources, rf_error *error)
{
    const int64_t columns = sources->type->field_count;
    gathering job = {dataset, rows, count, 1, sources};
    const int64_t worth = count * columns / VALUES_A_THREAD;
    if (worth < 2)
        return gather_share(&job, 0, 0, error);
    rf_work shared = work ? *work : (rf_work){0};
    shared.threads = (int)rf_min(worth, rf_thread_count(shared.threads));
    job.shares = rf_min(columns, (int64_t)ITEMS_A_THREAD * shared.threads);
    return rf_parallel_for(job.shares, gather_share, &job, &shared, "taking rows", error);
}

/* ---- A scan that waits for the next take, so that `ds[i]` finds its pages decoded ----
 *
 * A take owns the scan while it uses it, and a waiting one has no descriptors. So threads need no
 * lock, and a forked child may carry on with it. */

typedef struct parking {
    rf_memo memo;
    _Atomic(rf_scan *) scan;
    _Atomic int64_t last_row;
} parking;

static void free_parking(rf_memo *memo)
{
    rf_scan_close(((parking *)memo)->scan);
    rf_free(memo);
}

static rf_status find_parking(const rf_dataset *dataset, parking **found, rf_error *error)
{
    for (rf_memo *memo = dataset->memos; memo; memo = memo->next)
        if (memo->free == free_parking) {
            *found = (parking *)memo;
            return RF_OK;
        }
    if (!(*found = rf_alloc(1, sizeof **found)))
        return rf_out_of_memory(error);
    (*found)->memo.free = free_parking;
    rf_dataset_remember(dataset, &(*found)->memo);
    return RF_OK;
}

/* ---- From files ---- */

typedef struct row_request {
    int64_t row, position;
} row_request;

/* Distinct rows in whole blocks, which share a scan. */
typedef struct segment {
    const int64_t *rows;
    int64_t count;
    rf_scan *scan;
    rf_column table;
    _Atomic int32_t columns_left;
} segment;

typedef struct taking {
    const rf_dataset *dataset;
    int32_t columns;
    int64_t count;
    row_request *requests; /* Sorted by row. NULL if the rows were asked for in order, each once. */
    int64_t *distinct;     /* Their rows. */
    segment *segments;
    int64_t segment_count;
    bool parks; /* The first segment's scan will be kept. */
} taking;

static int compare_requests(const void *left, const void *right)
{
    const int64_t a = ((const row_request *)left)->row;
    const int64_t b = ((const row_request *)right)->row;
    return (a > b) - (a < b);
}

static int64_t block_end(const rf_dataset *dataset, int64_t row, int64_t *block)
{
    const int64_t *starts = rf_dataset_block_starts(dataset);
    *block = rf_find_run(starts, rf_dataset_block_count(dataset), row);
    return starts[*block + 1];
}

/* Replaces rows that do not ascend with their distinct ones that do. */
static rf_status sort_rows(taking *job, const int64_t **rows, int64_t *count, rf_error *error)
{
    const int64_t *asked = *rows;
    int64_t ascending = 1;
    while (ascending < job->count && asked[ascending - 1] < asked[ascending])
        ascending++;
    if (ascending == job->count)
        return RF_OK;
    job->requests = rf_alloc((size_t)job->count, sizeof *job->requests);
    job->distinct = rf_alloc((size_t)job->count, sizeof *job->distinct);
    if (!job->requests || !job->distinct)
        return rf_out_of_memory(error);
    for (int64_t i = 0; i < job->count; i++)
        job->requests[i] = (row_request){asked[i], i};
    qsort(job->requests, (size_t)job->count, sizeof *job->requests, compare_requests);
    *rows = job->distinct;
    *count = 0;
    for (int64_t i = 0; i < job->count; i++)
        if (i == 0 || job->requests[i - 1].row != job->requests[i].row)
            job->distinct[(*count)++] = job->requests[i].row;
    return RF_OK;
}

/* Cuts the rows into at most `most` segments of about equal size. */
static rf_status plan_segments(taking *job, const int64_t *rows, int64_t most, rf_error *error)
{
    int64_t count = job->count;
    RF_TRY(sort_rows(job, &rows, &count, error));
    if (!(job->segments = rf_alloc((size_t)most, sizeof *job->segments)))
        return rf_out_of_memory(error);
    for (int64_t first = 0, end = 0, block; first < count; first = end) {
        end = rf_min(count, first + rf_ceil_div(count, most));
        const int64_t limit = block_end(job->dataset, rows[end - 1], &block);
        while (end < count && rows[end] < limit)
            end++;
        job->segments[job->segment_count++] = (segment){.rows = rows + first, .count = end - first};
    }
    return RF_OK;
}

/* Reads rows that lie close together along with those between them, and drops the latter. */
static rf_status read_bridged(rf_scan *scan, int32_t column, rf_rows run, const int64_t *rows,
                              int64_t count, rf_column *scratch, rf_column *out, rf_error *error)
{
    uint32_t picks[MOST_BRIDGED_ROWS];
    for (int64_t i = 0; i < count; i++)
        picks[i] = (uint32_t)(rows[i] - run.first);
    rf_column_clear(scratch);
    RF_TRY(rf_scan_read(scan, column, run, scratch, error));
    return rf_take(out, scratch, picks, count, error);
}

static rf_status read_rows(const rf_dataset *dataset, segment *part, int32_t column,
                           rf_column *scratch, rf_error *error)
{
    rf_column *out = &part->table.children[column];
    const int64_t *rows = part->rows;
    const int64_t reach = rf_is_flat(out->type) && out->type->width <= 32 ? WIDEST_GAP : 1;
    for (int64_t first = 0, end = 0; first < part->count; first = end) {
        rf_rows run = {.first = rows[first]};
        const int64_t limit = block_end(dataset, run.first, &run.block);
        end = first + 1;
        while (end < part->count && end - first < MOST_BRIDGED_ROWS && rows[end] < limit &&
               rows[end] - rows[end - 1] <= reach)
            end++;
        run.count = rows[end - 1] + 1 - run.first;
        if (run.count == end - first)
            RF_TRY(rf_scan_read(part->scan, column, run, out, error));
        else
            RF_TRY(read_bridged(part->scan, column, run, rows + first, end - first, scratch, out,
                                error));
    }
    return RF_OK;
}

static rf_status read_item(void *context, int64_t item, int worker, rf_error *error)
{
    (void)worker;
    const taking *job = context;
    segment *part = &job->segments[item / job->columns];
    const int32_t column = (int32_t)(item % job->columns);
    rf_column scratch = {0};
    rf_status status = rf_column_init(&scratch, part->table.children[column].type, error);
    if (status == RF_OK)
        status = read_rows(job->dataset, part, column, &scratch, error);
    rf_column_free(&scratch);
    if (!job->parks || rf_scan_suspend(part->scan, column) > MOST_PARKED_BYTES / job->columns)
        rf_scan_trim(part->scan, column);
    if (--part->columns_left == 0)
        rf_scan_close_files(part->scan);
    return status;
}

static rf_status read_segments(taking *job, parking *lot, const rf_work *work, rf_error *error)
{
    job->parks = job->segment_count == 1;
    segment *first = job->segments;
    first->scan = job->parks ? atomic_exchange(&lot->scan, NULL) : NULL;
    const int64_t last_row = lot->last_row;
    const bool is_near = first->scan && llabs(first->rows[0] - last_row) < NEAR_ROWS &&
                         llabs(first->rows[first->count - 1] - last_row) < NEAR_ROWS;
    for (segment *part = first; part < first + job->segment_count; part++) {
        part->columns_left = job->columns;
        if (!part->scan)
            RF_TRY(rf_scan_open(job->dataset, NULL, &part->scan, error));
        RF_TRY(rf_column_init(&part->table, rf_dataset_source_type(job->dataset), error));
    }
    const int64_t items = job->segment_count * job->columns;
    if (is_near)
        for (int64_t item = 0; item < items; item++)
            RF_TRY(read_item(job, item, 0, error));
    else
        RF_TRY(rf_parallel_for(items, read_item, job, work, "taking rows", error));
    if (job->parks) {
        lot->last_row = first->rows[first->count - 1];
        first->scan = atomic_exchange(&lot->scan, first->scan);
    }
    return RF_OK;
}

/* Where the first column's rows lie, in the order asked. Returns the number of spans. */
static int64_t plan_spans(const taking *job, rf_span *spans)
{
    const segment *part = job->segments;
    if (!job->requests) {
        for (int64_t i = 0; i < job->segment_count; i++)
            spans[i] = (rf_span){part[i].table.children, 0, part[i].count};
        return job->segment_count;
    }
    for (int64_t i = 0, at = 0; i < job->count; i++) {
        at += part->rows[at] != job->requests[i].row;
        if (at == part->count) {
            part++;
            at = 0;
        }
        spans[job->requests[i].position] = (rf_span){part->table.children, at, 1};
    }
    return job->count;
}

static rf_status arrange(taking *job, rf_column *sources, rf_error *error)
{
    if (!job->requests && job->segment_count == 1) {
        rf_column_free(sources);
        *sources = job->segments->table;
        job->segments->table = (rf_column){0};
        return RF_OK;
    }
    rf_span *spans =
        rf_alloc((size_t)(job->requests ? job->count : job->segment_count), sizeof *spans);
    if (!spans)
        return rf_out_of_memory(error);
    const int64_t count = plan_spans(job, spans);
    rf_status status = RF_OK;
    for (int32_t column = 0; status == RF_OK && column < job->columns; column++) {
        status = rf_gather(&sources->children[column], spans, count, error);
        for (int64_t i = 0; i < count; i++)
            spans[i].column++;
        for (int64_t i = 0; i < job->segment_count; i++)
            rf_column_free(&job->segments[i].table.children[column]);
    }
    rf_free(spans);
    return status;
}

static rf_status take_from_files(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                                 const rf_work *work, rf_column *sources, rf_error *error)
{
    rf_work reading = work ? *work : (rf_work){0};
    if (reading.threads == 0 && rf_dataset_source_kind(dataset) == RF_SOURCE_STORE)
        reading.threads = RF_STORE_THREADS;
    taking job = {.dataset = dataset, .columns = sources->type->field_count, .count = count};
    const int64_t items =
        count > 1 ? (int64_t)ITEMS_A_THREAD * rf_thread_count(reading.threads) : 1;
    parking *lot;
    RF_TRY(find_parking(dataset, &lot, error));
    rf_status status = plan_segments(&job, rows, rf_ceil_div(items, job.columns), error);
    if (status == RF_OK)
        status = read_segments(&job, lot, &reading, error);
    if (status == RF_OK)
        status = arrange(&job, sources, error);
    for (int64_t i = 0; i < job.segment_count; i++) {
        rf_scan_close(job.segments[i].scan);
        rf_column_free(&job.segments[i].table);
    }
    rf_free(job.segments);
    rf_free(job.distinct);
    rf_free(job.requests);
    return status;
}

/* ---- Either ---- */

/* Checks the rows. If some count from the end, `*copy` receives them all counted from the start. */
static rf_status resolve_rows(const int64_t *rows, size_t count, int64_t length, int64_t **copy,
                              rf_error *error)
{
    bool has_negative = false;
    for (size_t i = 0; i < count; i++) {
        if (rows[i] < -length || rows[i] >= length)
            return rf_fail(error, RF_OUT_OF_RANGE,
                           "index %lld is out of range for a dataset of %lld rows.",
                           (long long)rows[i], (long long)length);
        has_negative |= rows[i] < 0;
    }
    if (!has_negative)
        return RF_OK;
    if (!(*copy = rf_alloc(count, sizeof **copy)))
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        (*copy)[i] = rows[i] < 0 ? rows[i] + length : rows[i];
    return RF_OK;
}

static rf_status take_sources(const rf_dataset *dataset, const int64_t *rows, size_t count,
                              const rf_work *work, rf_column *sources, rf_error *error)
{
    int64_t *copy = NULL;
    RF_TRY(rf_column_init(sources, rf_dataset_source_type(dataset), error));
    RF_TRY(resolve_rows(rows, count, rf_dataset_rows(dataset), &copy, error));
    rows = copy ? copy : rows;
    rf_status status = RF_OK;
    if (count > 0 && sources->type->field_count > 0)
        status = rf_dataset_source_kind(dataset) == RF_SOURCE_MEMORY
                     ? take_from_memory(dataset, rows, (int64_t)count, work, sources, error)
                     : take_from_files(dataset, rows, (int64_t)count, work, sources, error);
    sources->length = (int64_t)count;
    rf_free(copy);
    return status;
}

rf_status rf_dataset_take(const rf_dataset *dataset, const int64_t *rows, size_t count,
                          rf_layout layout, const rf_work *work, struct ArrowArray *array,
                          rf_error *error)
{
    RF_TRY(rf_check_readable(dataset, "take rows from", error));
    rf_column sources = {0};
    rf_column outputs = {0};
    rf_arena arena = {0};
    const bool is_dense = layout == RF_LAYOUT_DENSE;
    const rf_type *dense = is_dense ? rf_dense_type(&arena, rf_dataset_output_type(dataset)) : NULL;
    rf_status status = is_dense && !dense
                           ? rf_out_of_memory(error)
                           : take_sources(dataset, rows, count, work, &sources, error);
    if (status == RF_OK)
        status = rf_compute_picked(dataset, dense, rows, &sources, &outputs, error);
    rf_column_free(&sources);
    if (status == RF_OK)
        status = rf_export_column(&outputs, layout, array, error);
    rf_column_free(&outputs);
    rf_arena_free(&arena);
    return status;
}
