/* The reader for units of several rows. A window is the clusters that its units lie in. Each stream
 * loads its own one after another, and keeps the last for the next window. */
#include "reader/cluster.h"
#include "reader/packing.h"
#include "reader/streams.h"

typedef struct cluster_reader {
    rf_reader reader;
    rf_streams streams;
    rf_cluster **latest; /* For each queue: what it loaded last, which is its turn's to use... */
    struct planned {
        int64_t number, epoch;
    } *planned; /* ...and what it will have by the planner's next window. */
} cluster_reader;

/* The window's units that lie in one cluster. */
typedef struct cluster_use {
    int64_t number, first_unit; /* Counted within the cluster. */
    int64_t stream;
    rf_cluster *cluster;
} cluster_use;

typedef struct cluster_read {
    rf_read_task read;
    int64_t use, end_use; /* The next, and the end. */
    rf_rows *rows;        /* That it will read. */
    size_t row_count, row_capacity;
    rf_delivery **deliveries; /* For each of those, if they are on other machines. */
} cluster_read;

typedef struct cluster_window {
    rf_held_window held;
    cluster_use *uses;
    int64_t *use_starts; /* By index in the window. */
    int64_t use_count;
    cluster_read *reads;
    int64_t read_count;
    /* Locked. */
    int64_t reads_left, failed_read;
    rf_error error;
} cluster_window;

static cluster_reader *reader_of(const rf_held_window *window)
{
    return (cluster_reader *)window->reader;
}

static bool is_remote(const rf_reader *reader)
{
    return rf_dataset_source_kind(reader->input->dataset) == RF_SOURCE_REMOTE;
}

/* ---- Loading ---- */

static void end_read(cluster_read *read, const rf_error *failure)
{
    cluster_window *window = (cluster_window *)read->read.window;
    const rf_reader *reader = window->held.reader;
    for (size_t i = 0; read->deliveries && i < read->row_count; i++) {
        rf_delivery_release(read->deliveries[i]);
        read->deliveries[i] = NULL;
    }
    if (read->read.queue->scan) {
        for (int32_t i = 0; i < rf_dataset_source_type(reader->input->dataset)->field_count; i++)
            rf_read_suspend(&read->read, i, true);
        rf_scan_close_files(read->read.queue->scan);
    }
    rf_executor *executor = reader->executor;
    pthread_mutex_lock(&executor->lock);
    if (failure && read - window->reads < window->failed_read) {
        window->failed_read = read - window->reads;
        window->error = *failure;
    }
    window->reads_left--;
    rf_read_finish(&read->read);
    executor->advance(executor);
    pthread_mutex_unlock(&executor->lock);
}

static void load_next(rf_task *task, int worker)
{
    (void)worker;
    cluster_read *read = (cluster_read *)task;
    cluster_window *window = (cluster_window *)read->read.window;
    cluster_reader *self = reader_of(&window->held);
    rf_cluster **latest = &self->latest[read->read.queue - self->streams.queues];
    cluster_use *use = &window->uses[read->use++];
    const int64_t epoch = window->held.order.epoch;
    if (!*latest || (*latest)->number != use->number || (*latest)->epoch != epoch) {
        const rf_cluster_source source = {self->reader.executor, self->reader.input,
                                          read->read.queue->scan, read->deliveries,
                                          read->deliveries ? read->row_count : 0};
        rf_cluster *loaded;
        rf_error error;
        if (rf_cluster_load(&source, use->number, epoch, *latest, &loaded, &error) != RF_OK) {
            end_read(read, &error);
            return;
        }
        rf_cluster_release(*latest);
        *latest = loaded;
    }
    use->cluster = *latest;
    use->cluster->references++;
    if (read->use < read->end_use)
        rf_pool_submit(self->reader.executor->pool, task, RF_PRIORITY_RESUMED);
    else
        end_read(read, NULL);
}

/* Locked. Deliveries come in order. */
static bool lacks_rows(const cluster_read *read)
{
    const rf_delivery *last = read->row_count > 0 ? read->deliveries[read->row_count - 1] : NULL;
    return last && last->received < last->stretch.stop;
}

static void start_read(rf_task *task, int worker)
{
    cluster_read *read = (cluster_read *)task;
    rf_executor *executor = read->read.window->reader->executor;
    if (!read->deliveries) {
        rf_error error;
        if (rf_read_fetch(&read->read, read->rows, (int64_t)read->row_count, load_next, worker,
                          &error) != RF_OK)
            end_read(read, &error);
        return;
    }
    pthread_mutex_lock(&executor->lock);
    task->run = load_next;
    read->read.paused = true;
    executor->advance(executor);
    pthread_mutex_unlock(&executor->lock);
}

/* ---- Planning ---- */

/* Counts the uses, and lists them too once there is room. */
static void find_uses(cluster_window *window)
{
    const rf_window *order = &window->held.order;
    const rf_input *input = window->held.reader->input;
    window->use_count = 0;
    for (size_t i = 0; i < order->segment_count; i++) {
        const rf_segment *segment = &order->segments[i];
        for (int64_t unit = segment->first, end; unit < segment->first + segment->count;
             unit = end) {
            const int64_t number = rf_cluster_of_unit(input, unit), use = window->use_count++;
            end = rf_min(segment->first + segment->count, rf_cluster_first_unit(input, number + 1));
            if (!window->uses)
                continue;
            window->uses[use] = (cluster_use){number, unit - rf_cluster_first_unit(input, number),
                                              .stream = segment->stream};
            window->use_starts[use + 1] = window->use_starts[use] + end - unit;
        }
    }
}

static rf_status add_rows(cluster_read *read, int64_t first, int64_t end, rf_error *error)
{
    const rf_input *input = read->read.window->reader->input;
    const rf_block_list *blocks = &input->blocks;
    const bool spans_blocks = is_remote(read->read.window->reader); /* Each run is a request. */
    for (int64_t block = rf_find_run(blocks->starts, blocks->count, first); first < end; block++) {
        const int64_t count = rf_min(end, blocks->starts[block + 1]) - first;
        const rf_rows rows = rf_input_rows(input, block, first, count);
        first += count;
        if (rows.block < 0)
            continue;
        rf_rows *last = read->row_count > 0 ? &read->rows[read->row_count - 1] : NULL;
        if (last && (spans_blocks || last->block == rows.block) && last->first <= rows.first &&
            rows.first <= last->first + last->count) {
            last->count = rf_max(last->count, rows.first + count - last->first);
            continue;
        }
        RF_TRY(rf_grow((void *)&read->rows, &read->row_capacity, read->row_count + 1, sizeof rows,
                       error));
        read->rows[read->row_count++] = rows;
    }
    return RF_OK;
}

static rf_status plan_read(cluster_window *window, cluster_read *read, rf_error *error)
{
    cluster_reader *self = reader_of(&window->held);
    struct planned *planned = &self->planned[read->read.queue - self->streams.queues];
    const int64_t epoch = window->held.order.epoch + 1; /* 0 is none. */
    for (int64_t i = read->use; i < read->end_use; i++) {
        const int64_t number = window->uses[i].number;
        const bool same_epoch = planned->epoch == epoch;
        int64_t first, end;
        rf_cluster_extent(self->reader.input, number, same_epoch && planned->number + 1 == number,
                          &first, &end);
        if (!same_epoch || planned->number != number)
            RF_TRY(add_rows(read, first, end, error));
        *planned = (struct planned){number, epoch};
    }
    if (!is_remote(&self->reader))
        return RF_OK;
    if (!(read->deliveries = (rf_delivery **)rf_alloc(read->row_count + 1, sizeof(rf_delivery *))))
        return rf_out_of_memory(error);
    for (size_t i = 0; i < read->row_count; i++)
        RF_TRY(rf_delivery_new(&window->held, false, read->rows[i].first,
                               read->rows[i].first + read->rows[i].count, &read->deliveries[i],
                               error));
    return RF_OK;
}

/* The queue if a read ends with this use. Without sizes, a cluster is found from the one before. */
static rf_scan_queue *queue_after(cluster_window *window, int64_t index)
{
    cluster_reader *self = reader_of(&window->held);
    const rf_input *input = self->reader.input;
    const cluster_use *use = &window->uses[index];
    const int64_t count = window->use_count;
    if (use->stream >= 0)
        return index + 1 == count || use[1].stream != use->stream
                   ? &self->streams.queues[use->stream]
                   : NULL;
    const int64_t limit = input->clusters.sizes ? rf_ceil_div(self->reader.executor->threads,
                                                              input->order.shard_count)
                                                : 1;
    if ((index + 1) * limit / count == index * limit / count)
        return NULL;
    return rf_streams_queue_for_run(&self->streams, index + 1 == count);
}

static rf_status plan(rf_held_window *held, rf_error *error)
{
    cluster_window *window = (cluster_window *)held;
    find_uses(window);
    const size_t count = (size_t)window->use_count;
    window->use_starts = rf_alloc(count + 1, sizeof(int64_t));
    window->reads = rf_alloc((size_t)rf_min(window->use_count, reader_of(held)->streams.count),
                             sizeof(cluster_read));
    if (!window->use_starts || !window->reads ||
        !(window->uses = rf_alloc(count, sizeof(cluster_use))))
        return rf_out_of_memory(error);
    find_uses(window);
    for (int64_t first = 0, i = 0; i < window->use_count; i++) {
        rf_scan_queue *queue = queue_after(window, i);
        if (!queue)
            continue;
        cluster_read *read = &window->reads[window->read_count++];
        *read = (cluster_read){{{start_read, NULL}, held, .queue = queue}, first, .end_use = i + 1};
        RF_TRY(plan_read(window, read, error));
        first = i + 1;
    }
    window->reads_left = window->read_count;
    window->failed_read = INT64_MAX;
    return RF_OK;
}

static void start(rf_held_window *held)
{
    cluster_window *window = (cluster_window *)held;
    for (int64_t i = 0; i < window->read_count; i++) {
        cluster_read *read = &window->reads[i];
        for (size_t k = 0; read->deliveries && k < read->row_count; k++)
            rf_delivery_enqueue(held->reader->executor, read->deliveries[k]);
        rf_read_enqueue(&read->read);
    }
}

static void free_window(rf_held_window *held)
{
    cluster_window *window = (cluster_window *)held;
    for (int64_t i = 0; window->uses && i < window->use_count; i++)
        rf_cluster_release(window->uses[i].cluster);
    for (int64_t i = 0; i < window->read_count; i++) {
        const cluster_read *read = &window->reads[i];
        for (size_t k = 0; read->deliveries && k < read->row_count; k++)
            rf_delivery_release(read->deliveries[k]);
        rf_free((void *)read->deliveries);
        rf_free(read->rows);
    }
    rf_free(window->reads);
    rf_free(window->use_starts);
    rf_free(window->uses);
}

/* ---- Serving ---- */

static rf_status poll(const rf_lease *lease, rf_readiness *readiness, rf_error *error)
{
    const cluster_window *window = (const cluster_window *)lease->window;
    const cluster_reader *self = reader_of(lease->window);
    *readiness = window->reads_left == 0 ? RF_READY : RF_BUSY;
    for (int64_t i = 0;
         window->reads_left > 0 && is_remote(&self->reader) && i < self->streams.count; i++) {
        rf_read_task *read = self->streams.queues[i].first;
        if (read && read->paused && !lacks_rows((cluster_read *)read))
            rf_read_resume(read);
        else if (read && read->paused && read->window != lease->window->next)
            *readiness = RF_AWAITS_DELIVERY;
    }
    return window->reads_left == 0 ? rf_pass_on(&window->error, error) : RF_OK;
}

/* A unit's pieces. One that was formed from a file that is gone has none. */
typedef struct unit {
    const rf_cluster *cluster;
    const rf_piece *pieces;
    int64_t piece_count;
    bool is_first;
} unit;

static unit unit_at(const rf_held_window *held, int64_t position)
{
    const cluster_window *window = (const cluster_window *)held;
    const int64_t index = rf_window_index(&held->order, position);
    const int64_t use = rf_find_run(window->use_starts, window->use_count, index);
    const rf_cluster *cluster = window->uses[use].cluster;
    const rf_arrangement *arrangement = &cluster->arrangement;
    const int64_t number = window->uses[use].first_unit + index - window->use_starts[use];
    if (number >= arrangement->unit_count)
        return (unit){.cluster = cluster};
    const int64_t *starts = arrangement->unit_starts + number;
    return (unit){cluster, arrangement->pieces + starts[0], starts[1] - starts[0], number == 0};
}

static int64_t count_skipped(const rf_input *input, int64_t first, int64_t count)
{
    int64_t skipped = 0;
    for (int64_t row = first; row < first + count; row++)
        skipped += rf_input_row(input, row) >= 0;
    return skipped;
}

static rf_status gather_sequence(const rf_input *input, unit one, rf_scratch *scratch,
                                 rf_gathered *out, rf_error *error)
{
    RF_TRY(rf_buffer_reserve(&scratch->indices,
                             (size_t)(one.piece_count + 1) * sizeof(rf_token_run), 0, error));
    rf_token_run *runs = (rf_token_run *)scratch->indices.data;
    int64_t count = 0;
    for (const rf_piece *piece = one.pieces; piece < one.pieces + one.piece_count; piece++) {
        const int64_t row = one.cluster->rows.first + piece->row;
        const rf_cluster_chunk *chunk = rf_cluster_find(one.cluster, row, &(int64_t){1});
        if (chunk)
            runs[count++] =
                (rf_token_run){&chunk->table, row - chunk->first, piece->offset, piece->count};
        else
            out->skipped += count_skipped(input, row, piece->offset == 0);
    }
    return rf_pack_sequence(input->options.loader->batching, runs, count, scratch, &out->table,
                            error);
}

/* Gives a unit's rows that are not lost as spans, or as numbers, or counts them. */
typedef struct row_listing {
    rf_span *spans;
    int64_t *numbers;
    int64_t span_count, row_count, skipped;
} row_listing;

static void list_rows(const rf_input *input, unit one, row_listing *list)
{
    for (const rf_piece *piece = one.pieces; piece < one.pieces + one.piece_count; piece++) {
        const int64_t first = one.cluster->rows.first + piece->row;
        for (int64_t row = first, count; (count = first + piece->count - row) > 0; row += count) {
            const rf_cluster_chunk *chunk = rf_cluster_find(one.cluster, row, &count);
            if (!chunk) {
                list->skipped += count_skipped(input, row, count);
                continue;
            }
            if (list->spans)
                list->spans[list->span_count] = (rf_span){&chunk->table, row - chunk->first, count};
            for (int64_t i = 0; list->numbers && i < count; i++)
                list->numbers[list->row_count + i] = row + i;
            list->span_count++;
            list->row_count += count;
        }
    }
}

static rf_status gather_rows(const rf_lease *lease, rf_scratch *scratch, rf_gathered *out,
                             rf_error *error)
{
    const rf_input *input = lease->window->reader->input;
    const size_t known = out->unit_ends.data ? (size_t)out->units : 0;
    RF_TRY(rf_buffer_reserve(&out->unit_ends, (size_t)(out->units + lease->count) * sizeof(int64_t),
                             known * sizeof(int64_t), error));
    row_listing list = {0};
    for (int64_t i = 0; i < lease->count; i++) {
        const unit one = unit_at(lease->window, lease->start + i);
        const size_t most = (size_t)(list.span_count + one.piece_count) + one.cluster->chunk_count;
        RF_TRY(rf_buffer_reserve(&scratch->spans, (most + 1) * sizeof(rf_span),
                                 (size_t)list.span_count * sizeof(rf_span), error));
        list.spans = (rf_span *)scratch->spans.data;
        list_rows(input, one, &list);
        list.skipped += one.is_first ? one.cluster->unmeasured : 0;
        out->unit_ends.int64s[out->units + i] = out->table.length + list.row_count;
    }
    out->skipped += list.skipped;
    return rf_gather(&out->table, list.spans, list.span_count, error);
}

static rf_status gather(const rf_lease *lease, bool once, rf_scratch *scratch, rf_gathered *out,
                        rf_error *error)
{
    (void)once;
    const rf_input *input = lease->window->reader->input;
    if (!rf_gathers_outputs(input))
        return gather_rows(lease, scratch, out, error);
    for (int64_t i = 0; i < lease->count; i++) {
        const unit one = unit_at(lease->window, lease->start + i);
        RF_TRY(gather_sequence(input, one, scratch, out, error));
        out->skipped += one.is_first ? one.cluster->unmeasured : 0;
    }
    return RF_OK;
}

static void number_rows(const rf_lease *lease, int64_t *rows)
{
    row_listing list = {.numbers = rows};
    for (int64_t i = 0; i < lease->count; i++)
        list_rows(lease->window->reader->input, unit_at(lease->window, lease->start + i), &list);
}

static int64_t awaited_row(const rf_held_window *held)
{
    const cluster_window *window = (const cluster_window *)held;
    for (int64_t i = 0; i < window->read_count; i++)
        if (!window->reads[i].read.done && window->reads[i].row_count > 0)
            return window->reads[i].rows->first;
    return -1;
}

static rf_status open_reader(rf_reader *reader, rf_error *error)
{
    cluster_reader *self = (cluster_reader *)reader;
    RF_TRY(rf_streams_init(&self->streams, reader, error));
    self->latest = (rf_cluster **)rf_alloc((size_t)self->streams.count, sizeof(rf_cluster *));
    self->planned = rf_alloc((size_t)self->streams.count, sizeof *self->planned);
    return self->latest && self->planned ? RF_OK : rf_out_of_memory(error);
}

static void close_reader(rf_reader *reader)
{
    cluster_reader *self = (cluster_reader *)reader;
    for (int64_t i = 0; self->latest && i < self->streams.count; i++)
        rf_cluster_release(self->latest[i]);
    rf_free((void *)self->latest);
    rf_free(self->planned);
    rf_streams_free(&self->streams);
}

const rf_reader_kind rf_cluster_reader = {.reader_size = sizeof(cluster_reader),
                                          .window_size = sizeof(cluster_window),
                                          .open = open_reader,
                                          .close = close_reader,
                                          .plan = plan,
                                          .start = start,
                                          .poll = poll,
                                          .gather = gather,
                                          .free = free_window,
                                          .number_rows = number_rows,
                                          .awaited_row = awaited_row};
