/* One scan's cursors into Parquet files. The columns that are in the same local file share one
 * descriptor, which is closed when the last of them moves on or the scan rests. Files in a store
 * are read through a prefetcher, with a column_scan for each column. */
#include <pthread.h>
#include <string.h>

#include "io/file.h"
#include "io/prefetch.h"
#include "io/readahead.h"
#include "parquet/page_input.h"
#include "table/files.h"
#include "table/projection.h"

typedef struct shared_file {
    rf_file file;
    int32_t users;
    struct shared_file *next;
} shared_file;

typedef struct column_scan {
    rf_cursor *cursor; /* Made by the first read. */
    int64_t group;     /* Where it is, or -1. */
    rf_stored stored;
    bool needs_cast;
    shared_file *local;
    const rf_use *use; /* NULL unless only some of its fields are used. */
    struct narrowed *narrowed;
    rf_arena arena;
} column_scan;

/* A stored column without the fields that are not used. */
typedef struct narrowed {
    const rf_schema_node *whole, *node;
    struct narrowed *next;
} narrowed;

/* A prefetch goes in two rounds: offset indexes, where seeks gain from them, and then pages. */
typedef struct fetch {
    rf_task task;
    rf_source_scan *scan;
    rf_group_span *spans;
    size_t count, capacity;
    rf_pool *fetch_pool, *pool;
    rf_task *then;
    int priority;
} fetch;

struct rf_source_scan {
    const rf_files *files;
    const int32_t *columns;
    int32_t count;
    rf_io *io;
    rf_prefetcher *prefetcher; /* NULL unless some file is in a store. */
    fetch fetch;
    rf_usage usage;

    pthread_mutex_t mutex; /* Guards the three below. */
    shared_file *open_files;
    int32_t readers;
    bool wants_rest;

    column_scan slots[];
};

rf_status rf_files_open_scan(const rf_source *source, const int32_t *columns, int32_t count,
                             rf_io *io, rf_source_scan **scan, rf_error *error)
{
    rf_source_scan *made = rf_alloc(1, sizeof *made + (size_t)count * sizeof(column_scan));
    if (!made)
        return rf_out_of_memory(error);
    made->files = (const rf_files *)source;
    made->columns = columns;
    made->count = count;
    made->io = io;
    made->fetch.scan = made;
    pthread_mutex_init(&made->mutex, NULL);
    for (int32_t i = 0; i < count; i++)
        made->slots[i].group = -1;
    if (source->kind == RF_SOURCE_STORE &&
        rf_prefetcher_open(made->files->storage, io, count, &made->prefetcher, error) != RF_OK) {
        rf_files_close_scan(made);
        return error->status;
    }
    *scan = made;
    return RF_OK;
}

rf_status rf_files_narrow_scan(rf_source_scan *scan, const rf_program *program, rf_error *error)
{
    const rf_field *inputs = rf_program_input_type(program)->fields;
    for (int32_t i = 0; i < scan->count; i++) {
        if (rf_leaf_type(inputs[i].type)->kind != RF_STRUCT)
            continue;
        if (scan->usage.places.count == 0)
            RF_TRY(rf_usage_of_program(program, &scan->usage, error));
        const rf_use *use = rf_usage_find(&scan->usage, inputs[i].name);
        scan->slots[i].use = use && !use->whole ? use : NULL;
    }
    return RF_OK;
}

void rf_files_close_scan(rf_source_scan *scan)
{
    for (int32_t i = 0; i < scan->count; i++) {
        rf_cursor_close(scan->slots[i].cursor);
        rf_arena_free(&scan->slots[i].arena);
    }
    rf_usage_free(&scan->usage);
    for (shared_file *shared = scan->open_files, *next; shared; shared = next) {
        next = shared->next;
        rf_file_close(&shared->file);
        rf_free(shared);
    }
    rf_prefetcher_close(scan->prefetcher);
    rf_free(scan->fetch.spans);
    pthread_mutex_destroy(&scan->mutex);
    rf_free(scan);
}

/* ---- Descriptors. These run under the mutex. ---- */

/* NULL when memory is short. */
static shared_file *share_file(rf_source_scan *scan, const rf_entry *entry)
{
    shared_file *unused = NULL;
    for (shared_file *shared = scan->open_files; shared; shared = shared->next) {
        if (shared->file.entry == entry)
            return shared;
        if (shared->users == 0)
            unused = shared;
    }
    if (!unused) {
        unused = rf_alloc(1, sizeof *unused);
        if (!unused)
            return NULL;
        unused->next = scan->open_files;
        scan->open_files = unused;
    }
    rf_file_init(&unused->file, scan->files->storage, entry, scan->io);
    return unused;
}

static bool turn_to_file(rf_source_scan *scan, column_scan *column)
{
    if (column->local && column->local->file.entry == column->stored.entry)
        return true;
    if (column->local && --column->local->users == 0)
        rf_file_close(&column->local->file);
    column->local = share_file(scan, column->stored.entry);
    if (column->local)
        column->local->users++;
    return column->local != NULL;
}

static void rest_if_idle(rf_source_scan *scan)
{
    if (!scan->wants_rest || scan->readers > 0)
        return;
    for (shared_file *shared = scan->open_files; shared; shared = shared->next)
        rf_file_close(&shared->file);
    scan->wants_rest = false;
}

/* ---- Reading ---- */

/* A cursor that was trimmed reads its dictionary and its page again. Others go on from the header
 * that they have peeked at. */
static void free_fetched(rf_source_scan *scan)
{
    for (int32_t slot = 0; slot < scan->count; slot++)
        if (scan->slots[slot].cursor && rf_cursor_held(scan->slots[slot].cursor) > 0)
            rf_prefetcher_forget_read(scan->prefetcher, slot, 4 * (int64_t)RF_HEADER_PEEK);
    rf_prefetcher_rest(scan->prefetcher);
}

void rf_files_rest(rf_source_scan *scan)
{
    if (scan->prefetcher)
        free_fetched(scan);
    pthread_mutex_lock(&scan->mutex);
    scan->wants_rest = true;
    rest_if_idle(scan);
    pthread_mutex_unlock(&scan->mutex);
}

/* Turns a cursor to a column, with the page positions that all scans have learned there. */
static rf_status point(const rf_files *files, rf_cursor *cursor, int32_t column, int64_t group,
                       const rf_stored *stored, rf_error *error)
{
    rf_page_maps *maps = files->maps[column];
    if (!maps) {
        rf_page_maps *made = rf_alloc((size_t)files->source.group_count, sizeof *made);
        if (!made)
            return rf_out_of_memory(error);
        if (atomic_compare_exchange_strong(&files->maps[column], &maps, made))
            maps = made;
        else
            rf_free(made);
    }
    return rf_cursor_move(cursor, stored->footer, stored->group, stored->field, stored->node,
                          &maps[group], error);
}

static rf_status narrow(column_scan *column, rf_stored *stored, rf_error *error)
{
    if (!column->use || !stored->node)
        return RF_OK;
    narrowed *known = column->narrowed;
    while (known && known->whole != stored->node)
        known = known->next;
    if (!known) {
        rf_projection projection;
        RF_TRY(rf_project(stored->node, (rf_view){.use = column->use}, &column->arena, &projection,
                          error));
        if (!(known = rf_arena_alloc(&column->arena, 1, sizeof *known)))
            return rf_out_of_memory(error);
        *known = (narrowed){stored->node, projection.node, column->narrowed};
        column->narrowed = known;
    }
    stored->node = known->node;
    return RF_OK;
}

static rf_status move_column(rf_source_scan *scan, int32_t slot, int64_t group, rf_error *error)
{
    column_scan *column = &scan->slots[slot];
    const int32_t number = scan->columns[slot];
    column->group = -1;
    column->stored = rf_files_locate(scan->files, number, group);
    RF_TRY(narrow(column, &column->stored, error));
    if (column->stored.node) {
        const rf_type *type = scan->files->source.schema->fields[number].type;
        column->needs_cast = !rf_type_equal(column->stored.node->type, type);
        if (!column->cursor)
            RF_TRY(rf_cursor_open(&column->cursor, error));
        RF_TRY(point(scan->files, column->cursor, number, group, &column->stored, error));
    }
    column->group = group;
    return RF_OK;
}

static bool is_remote(const rf_source_scan *scan, const rf_entry *entry)
{
    return scan->prefetcher && rf_is_url(entry->location);
}

static rf_status decode(rf_source_scan *scan, int32_t slot, rf_group_span rows, rf_column *out,
                        rf_error *error)
{
    column_scan *column = &scan->slots[slot];
    if (is_remote(scan, column->stored.entry)) {
        rf_input_file *input = rf_prefetcher_source(scan->prefetcher, slot, column->stored.entry);
        return rf_cursor_read(column->cursor, input, rows.first, rows.count, out, error);
    }
    pthread_mutex_lock(&scan->mutex);
    const bool turned = turn_to_file(scan, column);
    scan->readers += turned;
    pthread_mutex_unlock(&scan->mutex);
    if (!turned)
        return rf_out_of_memory(error);

    rf_reads reads = rf_reads_start(&column->local->file);
    rf_status status =
        rf_cursor_read(column->cursor, &reads.source, rows.first, rows.count, out, error);
    status = rf_reads_end(&reads, status, error);

    pthread_mutex_lock(&scan->mutex);
    scan->readers--;
    rest_if_idle(scan);
    pthread_mutex_unlock(&scan->mutex);
    return status;
}

static rf_status decode_and_cast(rf_source_scan *scan, int32_t slot, rf_group_span rows,
                                 rf_column *out, rf_error *error)
{
    const rf_stored *stored = &scan->slots[slot].stored;
    rf_column read = {0}, wide = {0};
    rf_status status = rf_column_init(&read, stored->node->type, error);
    if (status == RF_OK)
        status = decode(scan, slot, rows, &read, error);
    if (status == RF_OK && rf_cast_stored(&read, out->type, &wide, error) != RF_OK)
        status = rf_error_prefix(error, "column \"%s\", read as the dataset's type",
                                 scan->files->source.schema->fields[scan->columns[slot]].name);
    if (status == RF_OK)
        status = rf_column_append(out, &wide, 0, wide.length, error);
    rf_column_free(&wide);
    rf_column_free(&read);
    return status;
}

static rf_status repeat_constant(const rf_partition *constant, int64_t count, rf_column *out,
                                 rf_error *error)
{
    if (!constant || !constant->text)
        return rf_column_append_nulls(out, count, error);
    rf_flat_value room;
    const rf_slice value = rf_partition_value(constant, out->type, &room);
    RF_TRY(rf_column_reserve(out, count, error));
    if (rf_is_flat(out->type)) {
        uint8_t *values = out->values.data + (size_t)out->length * value.size;
        const size_t size = (size_t)count * value.size;
        memcpy(values, value.data, count > 0 ? value.size : 0);
        for (size_t done = value.size; done < size; done *= 2)
            memcpy(values + done, values, done < size - done ? done : size - done);
    } else {
        RF_TRY(rf_column_reserve_bytes(out, count * (int64_t)value.size, error));
        int64_t end = rf_column_end(out);
        for (int64_t i = 1; i <= count; i++) {
            if (value.size > 0)
                memcpy(out->values.data + end, value.data, value.size);
            end += (int64_t)value.size;
            out->offsets.int64s[out->length + i] = end;
        }
    }
    if (out->valid.data)
        memset(out->valid.data + out->length, 1, (size_t)count);
    out->length += count;
    return RF_OK;
}

rf_status rf_files_read(rf_source_scan *scan, int32_t slot, rf_group_span rows, rf_column *out,
                        rf_error *error)
{
    const column_scan *column = &scan->slots[slot];
    rf_status status = RF_OK;
    if (column->group != rows.group)
        status = move_column(scan, slot, rows.group, error);
    if (status == RF_OK && !column->stored.node)
        status = repeat_constant(column->stored.constant, rows.count, out, error);
    else if (status == RF_OK)
        status = (column->needs_cast ? decode_and_cast : decode)(scan, slot, rows, out, error);
    return status == RF_OK ? RF_OK : rf_error_prefix(error, "%s", column->stored.entry->path);
}

int64_t rf_files_park(rf_source_scan *scan, int32_t slot)
{
    rf_cursor *cursor = scan->slots[slot].cursor;
    if (!cursor)
        return 0;
    rf_cursor_suspend(cursor);
    return rf_cursor_size(cursor) + rf_cursor_held(cursor);
}

void rf_files_trim(rf_source_scan *scan, int32_t slot)
{
    column_scan *column = &scan->slots[slot];
    rf_cursor_close(column->cursor);
    column->cursor = NULL;
    column->group = -1;
}

/* ---- Prefetching. A failure here only loses the head start: the read meets it again. ---- */

enum { NESTED_FETCH_THREADS = 16 };

/* Up to this, reading a stretch whole is quicker than stepping through its pages' headers. */
#define LONGEST_ADVISED_WALK (4 * RF_MIB)

/* One span of one column. */
typedef struct target {
    rf_prefetcher *prefetcher;
    rf_readahead *readahead; /* If set, the local files are visited instead. */
    int32_t slot;
    const rf_entry *entry;
    rf_cursor *cursor;
    rf_group_span rows;
    bool wanted;
} target;

static void want(void *context, rf_extent extent, int64_t limit, bool passing)
{
    target *next = context;
    next->wanted = true;
    if (!next->readahead)
        rf_prefetcher_want(next->prefetcher, next->slot, next->entry, extent, limit, passing);
    else if (!passing || extent.size <= LONGEST_ADVISED_WALK)
        rf_readahead_add(next->readahead, next->entry, extent);
}

static void want_index(target *next)
{
    rf_cursor_plan_index(next->cursor, next->rows.first, want, next);
}

static void load_index(target *next)
{
    rf_error ignored;
    rf_input_file *input = rf_prefetcher_source(next->prefetcher, next->slot, next->entry);
    (void)rf_cursor_load_index(next->cursor, input, next->rows.first, &ignored);
}

static void want_pages(target *next)
{
    rf_cursor_plan(next->cursor, next->rows.first, next->rows.count, !next->readahead, want, next);
}

/* Calls `visit` for each span of each column that is in a store, and tells whether it wanted any
 * bytes. A column_scan's own cursor knows what it holds; a spare one stands in for later row
 * groups. */
static bool visit_spans(const fetch *job, rf_readahead *readahead, void (*visit)(target *))
{
    rf_source_scan *scan = job->scan;
    rf_error ignored;
    rf_cursor *spare = NULL;
    if (rf_cursor_open(&spare, &ignored) != RF_OK)
        return false;
    target next = {.prefetcher = scan->prefetcher, .readahead = readahead};
    for (; next.slot < scan->count; next.slot++) {
        column_scan *column = &scan->slots[next.slot];
        const int32_t number = scan->columns[next.slot];
        bool stays = true;
        for (size_t i = 0; i < job->count; i++) {
            next.rows = job->spans[i];
            rf_stored stored = rf_files_locate(scan->files, number, next.rows.group);
            stays = stays && column->group == next.rows.group;
            next.entry = stored.entry;
            next.cursor = stays ? column->cursor : spare;
            if (!stored.node || is_remote(scan, stored.entry) == (readahead != NULL))
                continue;
            if (stays ||
                (narrow(column, &stored, &ignored) == RF_OK &&
                 point(scan->files, spare, number, next.rows.group, &stored, &ignored) == RF_OK))
                visit(&next);
        }
    }
    rf_cursor_close(spare);
    return next.wanted;
}

static bool visit_targets(const fetch *job, void (*visit)(target *))
{
    return visit_spans(job, NULL, visit);
}

static void fetch_pages(const fetch *job)
{
    visit_targets(job, want_pages);
    rf_prefetcher_start(job->scan->prefetcher, job->fetch_pool, job->pool, job->then,
                        job->priority);
}

static void after_indexes(rf_task *task, int worker)
{
    (void)worker;
    visit_targets((fetch *)task, load_index);
    fetch_pages((fetch *)task);
}

static void start_fetch(rf_task *task, int worker)
{
    (void)worker;
    fetch *job = (fetch *)task;
    if (!visit_targets(job, want_index)) {
        fetch_pages(job);
        return;
    }
    task->run = after_indexes;
    rf_prefetcher_start(job->scan->prefetcher, job->fetch_pool, job->fetch_pool, task,
                        job->priority);
}

/* False if memory is short. */
static bool keep_spans(fetch *job, const rf_group_span *rows, int64_t count)
{
    rf_error ignored;
    if (rf_grow(&job->spans, &job->capacity, (size_t)count, sizeof *rows, &ignored) != RF_OK)
        return false;
    memcpy(job->spans, rows, (size_t)count * sizeof *rows);
    job->count = (size_t)count;
    return true;
}

void rf_files_prefetch(rf_source_scan *scan, const rf_group_span *rows, int64_t count,
                       rf_pool *fetch_pool, rf_pool *pool, rf_task *then, int priority)
{
    fetch *job = &scan->fetch;
    if (!scan->prefetcher || !keep_spans(job, rows, count)) {
        rf_pool_submit(pool, then, priority);
        return;
    }
    job->fetch_pool = fetch_pool;
    job->pool = pool;
    job->then = then;
    job->priority = priority;
    job->task.run = start_fetch;
    rf_pool_submit(fetch_pool, &job->task, priority);
}

static void do_nothing(rf_task *task, int worker)
{
    (void)task, (void)worker;
}

void rf_files_fetch(rf_source_scan *scan, const rf_group_span *rows, int64_t count)
{
    if (!keep_spans(&scan->fetch, rows, count))
        return;
    rf_readahead readahead = {0};
    visit_spans(&scan->fetch, &readahead, want_pages);
    rf_readahead_start(&readahead);
    rf_pool *pool;
    rf_error ignored; /* If no thread starts, the reads fetch for themselves. */
    if (!scan->prefetcher || rf_pool_open_nested(NESTED_FETCH_THREADS, &pool, &ignored) != RF_OK)
        return;
    rf_files_prefetch(scan, rows, count, pool, pool, &(rf_task){do_nothing, NULL}, 0);
    rf_pool_wait(pool);
    rf_pool_close(pool);
}
