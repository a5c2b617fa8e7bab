#include "reader/streams.h"

#include "reader/defaults.h"

enum { RUNS_FOR_EACH_THREAD = 4, LEAST_LOCAL_RUNS = 8, LEAST_STORE_RUNS = 32 };

static bool is_in_store(const rf_reader *reader)
{
    return rf_dataset_source_kind(reader->input->dataset) == RF_SOURCE_STORE;
}

static int32_t column_count(const rf_reader *reader)
{
    return rf_dataset_source_type(reader->input->dataset)->field_count;
}

rf_status rf_streams_init(rf_streams *streams, rf_reader *reader, rf_error *error)
{
    const int64_t runs = rf_max(RUNS_FOR_EACH_THREAD * (int64_t)reader->executor->threads,
                                is_in_store(reader) ? LEAST_STORE_RUNS : LEAST_LOCAL_RUNS);
    const bool is_short_of_streams = reader->shard.stream_count < reader->executor->threads;
    const int64_t count =
        rf_max(reader->shard.stream_count + (is_short_of_streams ? runs : 0), runs);
    *streams = (rf_streams){reader, rf_alloc((size_t)count, sizeof(rf_scan_queue)), count,
                            .run_limit = runs};
    return streams->queues ? RF_OK : rf_out_of_memory(error);
}

void rf_streams_free(rf_streams *streams)
{
    for (int64_t i = 0; streams->queues && i < streams->count; i++) {
        const rf_scan_queue *queue = &streams->queues[i];
        for (int32_t column = 0; queue->page_bytes && column < column_count(streams->reader);
             column++)
            streams->reader->executor->page_bytes -= queue->page_bytes[column];
        rf_scan_close(queue->scan);
        rf_free(queue->page_bytes);
    }
    rf_free(streams->queues);
}

rf_scan_queue *rf_streams_queue_for_run(rf_streams *streams, bool goes_on)
{
    rf_scan_queue *queue = &streams->queues[streams->next_run];
    streams->next_run = (streams->next_run + !goes_on) % streams->run_limit;
    return queue;
}

rf_status rf_streams_divide(rf_streams *streams, rf_window *window, int64_t tasks,
                            rf_division *division, rf_error *error)
{
    const rf_reader *reader = streams->reader;
    const rf_input *input = reader->input;
    *division = (rf_division){streams, window, .least_units = INT64_MAX};
    const int64_t shards = rf_ceil_div(input->order.shard_count, input->options.loader->world_size);
    const int64_t reads = rf_max(1, reader->shard.stream_count);
    const int64_t ways = rf_ceil_div(reader->executor->threads, tasks * shards * reads);
    const int64_t least_split = rf_least_split(input);
    if (ways == 1 || least_split == INT64_MAX)
        return RF_OK;
    const int64_t size = rf_max(rf_ceil_div(window->size, ways * reads), least_split);
    division->least_units = size - size / 4 - 1; /* The shortest that a split gives. */
    return rf_window_split(window, size, error);
}

static rf_scan_queue *queue_in_stream(rf_division *division, size_t first, size_t last)
{
    const rf_window *window = division->window;
    const rf_streams *streams = division->streams;
    const int64_t stream = window->segments[last].stream;
    const int64_t spare = streams->reader->shard.stream_count + division->spares_used;
    const bool goes_on =
        last + 1 < window->segment_count && window->segments[last + 1].stream == stream;
    const int64_t units = window->segment_starts[last + 1] - window->segment_starts[first];
    if (goes_on && (units < division->least_units || spare + 1 >= streams->count))
        return NULL;
    if (first == 0 || window->segments[first - 1].stream != stream)
        return &streams->queues[stream];
    division->spares_used++;
    return &streams->queues[spare];
}

/* Without streams, reads have about equal units. */
rf_scan_queue *rf_division_queue(rf_division *division, size_t first, size_t last)
{
    const rf_window *window = division->window;
    const rf_segment *segment = &window->segments[last];
    if (segment->stream >= 0)
        return queue_in_stream(division, first, last);
    rf_streams *streams = division->streams;
    const int64_t *starts = window->segment_starts + last, limit = streams->run_limit;
    if (starts[1] * limit / window->size == starts[0] * limit / window->size)
        return NULL;
    const int64_t block_end = streams->reader->input->blocks.starts[segment->block + 1];
    return rf_streams_queue_for_run(streams, last + 1 == window->segment_count &&
                                                 segment->first + segment->count < block_end);
}

static void submit(rf_read_task *read)
{
    const rf_reader *reader = read->window->reader;
    rf_pool_submit(reader->executor->pool, &read->task,
                   is_in_store(reader) ? RF_PRIORITY_RESUMED : RF_PRIORITY_STREAM);
}

void rf_read_enqueue(rf_read_task *read)
{
    rf_scan_queue *queue = read->queue;
    read->window->users++;
    *(queue->first ? &queue->last->next : &queue->first) = read;
    queue->last = read;
    if (queue->first == read)
        submit(read);
}

void rf_read_finish(rf_read_task *read)
{
    read->done = true;
    read->window->users--;
    if ((read->queue->first = read->next))
        submit(read->next);
}

void rf_read_resume(rf_read_task *read)
{
    read->paused = false;
    rf_pool_submit(read->window->reader->executor->pool, &read->task, RF_PRIORITY_STREAM);
}

rf_status rf_read_fetch(rf_read_task *read, const rf_rows *rows, int64_t count,
                        void (*then)(rf_task *task, int worker), int worker, rf_error *error)
{
    const rf_reader *reader = read->window->reader;
    const rf_executor *executor = reader->executor;
    rf_scan_queue *queue = read->queue;
    if (!queue->page_bytes &&
        !(queue->page_bytes = rf_alloc((size_t)column_count(reader), sizeof(int64_t))))
        return rf_out_of_memory(error);
    if (!queue->scan)
        RF_TRY(rf_scan_open(reader->input->dataset, &executor->stats->read, &queue->scan, error));
    read->task.run = then;
    if (is_in_store(reader)) {
        rf_scan_prefetch(queue->scan, rows, count, executor->io, executor->pool, &read->task,
                         RF_PRIORITY_STREAM);
    } else {
        rf_scan_fetch(queue->scan, rows, count);
        then(&read->task, worker);
    }
    return RF_OK;
}

void rf_read_suspend(const rf_read_task *read, int32_t column, bool goes_on)
{
    rf_executor *executor = read->window->reader->executor;
    const rf_scan_queue *queue = read->queue;
    int64_t held = rf_scan_suspend(queue->scan, column);
    if (!goes_on ||
        executor->page_bytes + held - queue->page_bytes[column] > executor->page_budget) {
        rf_scan_trim(queue->scan, column);
        held = 0;
    }
    executor->page_bytes += held - queue->page_bytes[column];
    queue->page_bytes[column] = held;
}
