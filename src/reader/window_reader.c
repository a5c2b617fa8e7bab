/* The reader that decodes windows of rows and shuffles them.
 *
 * A window has a read or more for each stream. In its scan's turn, a read fetches from the store,
 * prepares its chunks, and splits into tasks of a few columns each. When the last read ends, the
 * partitions that leases lie in are sorted. */
#include <string.h>

#include "base/warning.h"
#include "reader/defaults.h"
#include "reader/streams.h"

#define LEAST_TASK_BYTES (256 * RF_KIB) /* Smaller columns share a task. */
#define LONGEST_TURN_BYTES (2 * RF_MIB) /* Then a task lets more urgent work go first. */

#define LEAST_OUTGROWN_CHUNK_BYTES (16 * RF_MIB)

enum { OUTGROWN_BUDGETS = 2, PARTS = 4, CHUNK_STEPS = 32, LEAST_STEP_ROWS = 64 };

typedef struct window_reader {
    rf_reader reader;
    rf_shuffle_layout layout;
    rf_streams streams;
    _Atomic int64_t chunk_rows; /* The layout's, unless long rows have been met. */
    int64_t paused_reads;       /* Locked. */
} window_reader;

typedef struct column_task {
    rf_task task;
    struct stream_read *read;
    int32_t group, end_group;
    int64_t chunk; /* The next. */
    int64_t read_time;
} column_task;

typedef struct stream_read {
    rf_read_task read;
    size_t first_segment, end_segment;
    int64_t first_chunk, end_chunk;
    column_task *tasks;
    _Atomic int64_t tasks_left;
} stream_read;

typedef struct sort_task {
    rf_task task;
    struct decoded_window *window;
    bool started, done; /* Locked. */
} sort_task;

typedef struct decoded_window {
    rf_held_window held;
    rf_shuffler shuffler;
    rf_rows *rows; /* For each segment: the dataset's, or none if they are gone. */
    stream_read *reads;
    int64_t read_count;
    sort_task *sorts;
    _Atomic int64_t failed_read; /* The first; `read_count` for a sort; INT64_MAX for none. */
    _Atomic int64_t bytes;       /* Its part of the executor's `window_bytes`. */
    _Atomic bool is_outgrown;
    /* Locked. */
    rf_error error;
    int64_t reads_done; /* All before this one are. */
    uint8_t *lost;      /* By index in the window, once any row is. */
} decoded_window;

static window_reader *reader_of(const decoded_window *window)
{
    return (window_reader *)window->held.reader;
}

/* The reads before `read` go on, so that the first failure wins and the rows before it are served.
 */
static void fail(decoded_window *window, int64_t read, const rf_error *error)
{
    rf_executor *executor = window->held.reader->executor;
    pthread_mutex_lock(&executor->lock);
    if (read < window->failed_read) {
        window->error = *error;
        window->failed_read = read;
    }
    pthread_mutex_unlock(&executor->lock);
}

/* ---- Decoding ---- */

static rf_status lose_rows(decoded_window *window, int64_t first, int64_t count, uint8_t why,
                           rf_column *out, rf_error *error)
{
    rf_executor *executor = window->held.reader->executor;
    pthread_mutex_lock(&executor->lock);
    if (!window->lost)
        window->lost = rf_alloc((size_t)window->held.order.size, 1);
    const bool marked = window->lost && memset(window->lost + first, why, (size_t)count);
    pthread_mutex_unlock(&executor->lock);
    return marked ? rf_column_append_nulls(out, count, error) : rf_out_of_memory(error);
}

/* A failed read spoils its column, so this one goes through another. */
static rf_status read_or_lose(const column_task *task, int32_t column, int64_t first, rf_rows rows,
                              rf_column *out, rf_error *error)
{
    decoded_window *window = (decoded_window *)task->read->read.window;
    const rf_input *input = window->held.reader->input;
    rf_column part;
    rf_status status = rf_column_init(&part, out->type, error);
    if (status == RF_OK)
        status = rf_input_read(input, task->read->read.queue->scan, column, rows, &part, error);
    if (status == RF_OK)
        status = rf_column_append(out, &part, 0, rows.count, error);
    else if (rf_skip_unreadable(input->options.skips, input->dataset, rows, error) == RF_OK)
        status = lose_rows(window, first, rows.count, RF_ROW_SKIPPED, out, error);
    rf_column_free(&part);
    return status;
}

static rf_status read_segments(const column_task *task, int32_t column, int64_t first, int64_t end,
                               bool skips, rf_column *out, rf_error *error)
{
    decoded_window *window = (decoded_window *)task->read->read.window;
    const int64_t *starts = window->held.order.segment_starts;
    int64_t segment = rf_find_run(starts, (int64_t)window->held.order.segment_count, first);
    for (; first < end; segment++) {
        rf_rows rows = window->rows[segment];
        rows.first += first - starts[segment];
        rows.count = rf_min(end, starts[segment + 1]) - first;
        if (rows.block < 0)
            RF_TRY(lose_rows(window, first, rows.count, RF_ROW_GONE, out, error));
        else if (skips)
            RF_TRY(read_or_lose(task, column, first, rows, out, error));
        else
            RF_TRY(rf_input_read(window->held.reader->input, task->read->read.queue->scan, column,
                                 rows, out, error));
        first += rows.count;
    }
    return RF_OK;
}

/* Rows of no fixed size are read in steps, so that a run of long ones is noticed in time. */
static rf_status read_in_steps(const column_task *task, int32_t column, int64_t first,
                               int64_t count, rf_column *out, rf_error *error)
{
    decoded_window *window = (decoded_window *)task->read->read.window;
    window_reader *self = reader_of(window);
    const int64_t step =
        rf_is_flat(out->type) ? count : rf_max(LEAST_STEP_ROWS, count / CHUNK_STEPS);
    const int64_t most =
        rf_max(LEAST_OUTGROWN_CHUNK_BYTES, PARTS * count * self->layout.column_bytes[column]);
    for (int64_t done = 0; done < count; done += step) {
        if (done > 0 && rf_column_bytes(out) > most) {
            self->chunk_rows = rf_min(self->chunk_rows, rf_max(LEAST_STEP_ROWS, done / PARTS));
            window->is_outgrown = true;
            return rf_fail(error, RF_CANCELLED, "the window was given up.");
        }
        RF_TRY(read_segments(task, column, first + done, first + rf_min(count, done + step), false,
                             out, error));
    }
    return RF_OK;
}

static rf_status read_column(void *context, int32_t column, int64_t first, int64_t count,
                             rf_column *out, rf_error *error)
{
    column_task *task = context;
    const rf_input *input = task->read->read.window->reader->input;
    const int64_t started = rf_now();
    rf_status status = read_in_steps(task, column, first, count, out, error);
    if (status != RF_OK && input->options.skips && rf_is_bad_data(input->dataset, error)) {
        rf_column_clear(out);
        status = read_segments(task, column, first, first + count, true, out, error);
    }
    task->read_time += rf_now() - started;
    return status;
}

static void end_read(stream_read *read)
{
    decoded_window *window = (decoded_window *)read->read.window;
    rf_executor *executor = window->held.reader->executor;
    if (read->read.queue->scan)
        rf_scan_close_files(read->read.queue->scan);
    for (int64_t chunk = read->first_chunk; chunk < read->end_chunk; chunk++)
        rf_shuffler_seal(&window->shuffler, chunk);
    pthread_mutex_lock(&executor->lock);
    rf_read_finish(&read->read);
    while (window->reads_done < rf_min(window->read_count, window->failed_read) &&
           window->reads[window->reads_done].read.done)
        window->reads_done++;
    executor->advance(executor);
    pthread_mutex_unlock(&executor->lock);
}

static void end_group(column_task *task)
{
    const stream_read *read = task->read;
    const decoded_window *window = (const decoded_window *)read->read.window;
    const rf_segment *last = &window->held.order.segments[read->end_segment - 1];
    const bool in_block =
        last->first + last->count < window->held.reader->input->blocks.starts[last->block + 1];
    const rf_column_group *group = &reader_of(window)->layout.groups[task->group++];
    for (int32_t i = 0; i < group->count; i++)
        rf_read_suspend(&read->read, group->columns[i], in_block);
    task->chunk = read->first_chunk;
}

static int64_t usual_bytes(const rf_reader *reader)
{
    const rf_input *input = reader->input;
    if (input->order.shuffle == RF_SHUFFLE_NONE)
        return rf_max(LEAST_OUTGROWN_CHUNK_BYTES, reader->run_size * input->costs->row_bytes);
    return rf_input_budget(input) / input->order.shard_count;
}

/* The order sizes windows by the average row, so where the long rows lie together one may not fit.
 * It is then given up, and served in several parts, for each of which it is decoded again. */
static void count_bytes(decoded_window *window, int64_t bytes)
{
    rf_reader *reader = window->held.reader;
    const int64_t own = atomic_fetch_add(&window->bytes, bytes) + bytes;
    const int64_t all = atomic_fetch_add(&reader->executor->window_bytes, bytes) + bytes;
    const int64_t served = window->held.stop - window->held.first;
    /* Rows in order cost nothing to serve in parts, so they do not wait for memory to be short. */
    const bool is_short =
        all > OUTGROWN_BUDGETS * reader->executor->page_budget || !window->held.order.permuted;
    if (!is_short ||
        own <= OUTGROWN_BUDGETS *
                   rf_max(usual_bytes(reader), served * reader->input->costs->row_bytes) ||
        served < 2 * PARTS || atomic_exchange(&window->is_outgrown, true))
        return;
    reader->most_served = served / PARTS;
    if (window->held.order.permuted &&
        !atomic_exchange(&reader->executor->stats->was_outgrown, true))
        rf_warn(
            "some rows are far longer than the average and lie together, so a window of them does "
            "not fit its memory, and is decoded several times. Use a larger window, or write a "
            "shuffled copy with ds.write(folder, shuffle=True).");
}

static bool goes_on(const decoded_window *window, int64_t read)
{
    return window->failed_read > read && !window->is_outgrown;
}

static void decode_columns(rf_task *base, int worker)
{
    column_task *task = (column_task *)base;
    stream_read *read = task->read;
    decoded_window *window = (decoded_window *)read->read.window;
    rf_executor *executor = window->held.reader->executor;
    const int64_t number = read - window->reads, started = rf_now();
    task->read_time = 0;
    for (int64_t bytes = 0;
         task->group < task->end_group && goes_on(window, number) && bytes < LONGEST_TURN_BYTES;) {
        rf_error error;
        int64_t held = 0;
        if (rf_shuffler_put(&window->shuffler, task->chunk, task->group, read_column, task,
                            &executor->scratch[worker], &held, &error) != RF_OK)
            fail(window, number, &error);
        if (held > 0)
            count_bytes(window, held);
        bytes += window->shuffler.chunks[task->chunk].count *
                 window->shuffler.layout->groups[task->group].row_bytes;
        if (++task->chunk == read->end_chunk)
            end_group(task);
    }
    executor->stats->scan += task->read_time;
    executor->stats->shuffle += rf_now() - started - task->read_time;
    if (task->group < task->end_group && goes_on(window, number))
        rf_pool_submit(executor->pool, base, RF_PRIORITY_RESUMED);
    else if (--read->tasks_left == 0)
        end_read(read);
}

static rf_status make_tasks(stream_read *read, rf_scratch *scratch, rf_error *error)
{
    rf_shuffler *shuffler = &((decoded_window *)read->read.window)->shuffler;
    const rf_shuffle_layout *layout = shuffler->layout;
    for (int64_t chunk = read->first_chunk; chunk < read->end_chunk; chunk++)
        RF_TRY(rf_shuffler_prepare(shuffler, chunk, scratch, error));
    if (!(read->tasks = rf_alloc((size_t)layout->group_count + 1, sizeof(column_task))))
        return rf_out_of_memory(error);
    const int64_t rows =
        shuffler->chunk_starts[read->end_chunk] - shuffler->chunk_starts[read->first_chunk];
    int32_t group = 0;
    do {
        const int32_t first = group;
        for (int64_t bytes = 0; group < layout->group_count && bytes < LEAST_TASK_BYTES; group++)
            bytes += rows * layout->groups[group].row_bytes;
        read->tasks[read->tasks_left++] =
            (column_task){{decode_columns, NULL}, read, first, group, .chunk = read->first_chunk};
    } while (group < layout->group_count);
    return RF_OK;
}

static void give_up(stream_read *read, const rf_error *error)
{
    decoded_window *window = (decoded_window *)read->read.window;
    fail(window, read - window->reads, error);
    end_read(read);
}

/* Fetched bytes take up to one and a half windows, which leaves as much for decoded ones. So the
 * later half of a window's reads are decoded as the window before gives up its rows. Locked. */
static bool has_room(const stream_read *read)
{
    const decoded_window *window = (const decoded_window *)read->read.window;
    const rf_held_window *before = window->held.reader->current;
    if (!before || before->next != &window->held || !window->held.order.permuted)
        return true;
    const int64_t reads = window->read_count, needed = read - window->reads + 1;
    return 2 * (before->stop - before->released - 1) * reads <=
           (before->stop - before->first) * (3 * reads - 2 * needed);
}

static bool pause_for_room(stream_read *read)
{
    window_reader *self = reader_of((decoded_window *)read->read.window);
    if (rf_dataset_source_kind(self->reader.input->dataset) != RF_SOURCE_STORE)
        return false;
    pthread_mutex_lock(&self->reader.executor->lock);
    const bool paused = read->read.paused = !has_room(read);
    self->paused_reads += paused;
    pthread_mutex_unlock(&self->reader.executor->lock);
    return paused;
}

/* Locked. */
static void resume_reads(window_reader *self)
{
    for (int64_t i = 0; self->paused_reads > 0 && i < self->streams.count; i++) {
        rf_read_task *read = self->streams.queues[i].first;
        if (read && read->paused && has_room((stream_read *)read)) {
            self->paused_reads--;
            rf_read_resume(read);
        }
    }
}

static void split_read(rf_task *task, int worker)
{
    stream_read *read = (stream_read *)task;
    rf_executor *executor = read->read.window->reader->executor;
    if (pause_for_room(read))
        return;
    const int64_t started = rf_now();
    rf_error error;
    if (make_tasks(read, &executor->scratch[worker], &error) != RF_OK) {
        give_up(read, &error);
        return;
    }
    executor->stats->shuffle += rf_now() - started;
    /* Before the next read starts, so that few files are open and the chunks' rows are cached. */
    column_task *tasks = read->tasks;
    for (int64_t i = 0, count = read->tasks_left; i < count; i++)
        rf_pool_submit(executor->pool, &tasks[i].task, RF_PRIORITY_COLUMN);
}

static void start_read(rf_task *task, int worker)
{
    stream_read *read = (stream_read *)task;
    const decoded_window *window = (const decoded_window *)read->read.window;
    rf_error error;
    if (rf_read_fetch(&read->read, window->rows + read->first_segment,
                      (int64_t)(read->end_segment - read->first_segment), split_read, worker,
                      &error) != RF_OK)
        give_up(read, &error);
}

/* ---- Planning ---- */

static rf_status plan_reads(decoded_window *window, rf_division *division, int64_t *read_starts,
                            rf_error *error)
{
    const rf_window *order = &window->held.order;
    for (size_t first = 0, i = 0; i < order->segment_count; i++) {
        const rf_segment *segment = &order->segments[i];
        window->rows[i] = rf_input_rows(window->held.reader->input, segment->block, segment->first,
                                        segment->count);
        window->rows[i].count *= window->rows[i].block >= 0;
        rf_scan_queue *queue = rf_division_queue(division, first, i);
        if (!queue)
            continue;
        window->reads[window->read_count++] = (stream_read){
            {{start_read, NULL}, &window->held, .queue = queue}, first, .end_segment = i + 1};
        read_starts[window->read_count] = order->segment_starts[i + 1];
        first = i + 1;
    }
    const rf_shuffle_plan plan = {order->permuted ? &order->permutation : NULL,
                                  window->held.first - order->start,
                                  window->held.stop - window->held.first,
                                  read_starts,
                                  window->read_count,
                                  window->held.cuts,
                                  reader_of(window)->chunk_rows};
    rf_shuffler *shuffler = &window->shuffler;
    RF_TRY(rf_shuffler_init(shuffler, &reader_of(window)->layout, &plan, error));
    for (int64_t i = 0, chunk = 0; i < window->read_count; i++) {
        window->reads[i].first_chunk = chunk;
        while (shuffler->chunk_starts[chunk] < read_starts[i + 1])
            chunk++;
        window->reads[i].end_chunk = chunk;
    }
    window->sorts = rf_alloc((size_t)shuffler->partition_count, sizeof(sort_task));
    return window->sorts ? RF_OK : rf_out_of_memory(error);
}

static rf_status plan(rf_held_window *held, rf_error *error)
{
    decoded_window *window = (decoded_window *)held;
    window->failed_read = INT64_MAX;
    rf_division division;
    RF_TRY(rf_streams_divide(&reader_of(window)->streams, &held->order,
                             rf_parallel_groups(&reader_of(window)->layout), &division, error));
    const size_t segments = held->order.segment_count;
    const size_t reads = (size_t)rf_min((int64_t)segments, reader_of(window)->streams.count);
    window->rows = rf_alloc(segments, sizeof(rf_rows));
    window->reads = rf_alloc(reads, sizeof(stream_read));
    int64_t *read_starts = rf_alloc(reads + 1, sizeof *read_starts);
    const rf_status status = window->rows && window->reads && read_starts
                                 ? plan_reads(window, &division, read_starts, error)
                                 : rf_out_of_memory(error);
    rf_free(read_starts);
    return status;
}

static void start(rf_held_window *held)
{
    decoded_window *window = (decoded_window *)held;
    for (int64_t i = 0; i < window->read_count; i++)
        rf_read_enqueue(&window->reads[i].read);
}

static void free_window(rf_held_window *held)
{
    decoded_window *window = (decoded_window *)held;
    rf_reader *reader = held->reader;
    const int64_t served = reader->most_served;
    if (window->reads_done == window->read_count && !window->is_outgrown &&
        window->bytes < usual_bytes(reader) / PARTS && held->stop - held->first == served)
        reader->most_served = rf_min(served * PARTS, RF_MAX_WINDOW_ROWS);
    reader->executor->window_bytes -= window->bytes;
    rf_shuffler_free(&window->shuffler);
    for (int64_t i = 0; i < window->read_count; i++)
        rf_free(window->reads[i].tasks);
    rf_free(window->reads);
    rf_free(window->rows);
    rf_free(window->sorts);
    rf_free(window->lost);
}

/* ---- Serving ---- */

static void sort_partition(rf_task *base, int worker)
{
    sort_task *task = (sort_task *)base;
    decoded_window *window = task->window;
    rf_executor *executor = window->held.reader->executor;
    const int64_t started = rf_now();
    rf_error error;
    const rf_status status = rf_shuffler_sort(&window->shuffler, task - window->sorts,
                                              &executor->scratch[worker], &error);
    if (status != RF_OK)
        fail(window, window->read_count, &error);
    executor->stats->shuffle += rf_now() - started;
    pthread_mutex_lock(&executor->lock);
    task->done = true;
    window->held.users--;
    executor->advance(executor);
    pthread_mutex_unlock(&executor->lock);
}

static bool sort_partitions(decoded_window *window, int64_t first, int64_t end)
{
    bool done = true;
    for (int64_t i = rf_shuffler_partition_of(&window->shuffler, first);
         i <= rf_shuffler_partition_of(&window->shuffler, end - 1); i++) {
        sort_task *task = &window->sorts[i];
        if (!task->started) {
            *task = (sort_task){{sort_partition, NULL}, window, .started = true};
            window->held.users++;
            rf_pool_submit(window->held.reader->executor->pool, &task->task, RF_PRIORITY_PARTITION);
        }
        done &= task->done;
    }
    return done;
}

static rf_status poll(const rf_lease *lease, rf_readiness *readiness, rf_error *error)
{
    decoded_window *window = (decoded_window *)lease->window;
    const rf_shuffler *shuffler = &window->shuffler;
    const int64_t first = lease->start - window->held.first, end = first + lease->count;
    resume_reads(reader_of(window));
    if (window->is_outgrown) { /* Once it is idle, so that its memory goes before the next comes. */
        window->held.floor = window->held.stop;
        bool is_idle = true;
        for (int64_t i = 0; i < window->read_count; i++)
            is_idle &= window->reads[i].read.done;
        *readiness = is_idle ? RF_OUTGROWN : RF_BUSY;
        return RF_OK;
    }
    bool ready = window->reads_done == window->read_count;
    if (!ready && !shuffler->permutation)
        ready = end <= shuffler->chunk_starts[window->reads[window->reads_done].first_chunk];
    if (window->reads_done == window->failed_read && (!ready || shuffler->permutation))
        return rf_pass_on(&window->error, error);
    ready = ready && (!rf_shuffler_sorts(shuffler) || sort_partitions(window, first, end));
    *readiness = ready ? RF_READY : RF_BUSY;
    return RF_OK;
}

static rf_status gather(const rf_lease *lease, bool once, rf_scratch *scratch, rf_gathered *out,
                        rf_error *error)
{
    decoded_window *window = (decoded_window *)lease->window;
    const rf_reader *reader = window->held.reader;
    const uint8_t *lost = NULL;
    if (reader->input->options.skips || reader->input->blocks.numbers) {
        pthread_mutex_lock(&reader->executor->lock);
        lost = window->lost;
        pthread_mutex_unlock(&reader->executor->lock);
    }
    for (int64_t i = 0; lost && i < lease->count; i++) {
        const uint8_t why = lost[rf_window_index(&window->held.order, lease->start + i)];
        if (why)
            RF_TRY(rf_gathered_lose(out, out->table.length + i, why, error));
    }
    return rf_shuffler_get(&window->shuffler, lease->start - window->held.first, lease->count, once,
                           scratch, &out->table, error);
}

static int64_t release(rf_held_window *held, int64_t end)
{
    decoded_window *window = (decoded_window *)held;
    rf_shuffler *shuffler = &window->shuffler;
    resume_reads(reader_of(window));
    end -= held->first;
    /* A lease that was given up may have left a partition in the making. */
    for (int64_t i = shuffler->released;
         i < shuffler->partition_count && shuffler->partitions[i].first < end; i++)
        if (window->sorts[i].started && !window->sorts[i].done)
            end = shuffler->partitions[i].first;
    return held->first + rf_shuffler_release(shuffler, end);
}

static int64_t awaited_row(const rf_held_window *held)
{
    const decoded_window *window = (const decoded_window *)held;
    if (window->reads_done == window->read_count)
        return -1;
    return window->rows[window->reads[window->reads_done].first_segment].first;
}

static rf_status open_reader(rf_reader *reader, rf_error *error)
{
    window_reader *self = (window_reader *)reader;
    const rf_input *input = reader->input;
    const int64_t *bytes =
        input->pushdown ? rf_pushdown_bytes(input->pushdown) : input->costs->column_bytes;
    RF_TRY(rf_shuffle_layout_init(&self->layout, rf_gathered_type(input), bytes,
                                  input->costs->seems_narrow,
                                  input->order.shuffle != RF_SHUFFLE_NONE, error));
    self->chunk_rows = self->layout.chunk_rows;
    return rf_streams_init(&self->streams, reader, error);
}

static void close_reader(rf_reader *reader)
{
    rf_streams_free(&((window_reader *)reader)->streams);
    rf_shuffle_layout_free(&((window_reader *)reader)->layout);
}

const rf_reader_kind rf_window_reader = {.reader_size = sizeof(window_reader),
                                         .window_size = sizeof(decoded_window),
                                         .open = open_reader,
                                         .close = close_reader,
                                         .plan = plan,
                                         .start = start,
                                         .poll = poll,
                                         .gather = gather,
                                         .free = free_window,
                                         .release = release,
                                         .awaited_row = awaited_row};
