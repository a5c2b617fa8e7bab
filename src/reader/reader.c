#include "reader/reader.h"

#include <string.h>

#include "reader/defaults.h"

/* A mix's source of up to this many rows may be gone through many times in each batch. */
enum { SMALL_SOURCE_ROWS = 1 << 14 };

#define RUN_BYTES (16 * RF_MIB)
#define LEAST_RUN_BYTES (4 * RF_MIB)

static const rf_reader_kind *choose_kind(const rf_input *input)
{
    const rf_source_kind kind = rf_dataset_source_kind(input->dataset);
    if (input->options.loader->batching)
        return &rf_cluster_reader;
    /* Remote readers know only today's order. */
    if (kind == RF_SOURCE_REMOTE)
        return input->blocks.numbers ? &rf_cluster_reader : &rf_remote_reader;
    const bool small =
        input->options.in_mix &&
        rf_order_size(&input->order) <= rf_min(SMALL_SOURCE_ROWS, input->order.window_size);
    const bool can_load = kind == RF_SOURCE_MEMORY || !input->options.skips;
    return (small || rf_is_scattered(&input->options)) && can_load ? &rf_memory_reader
                                                                   : &rf_window_reader;
}

/* Short runs stay in cache, but there must be enough columns or reads in one for every thread. */
static int64_t choose_run_size(const rf_reader *reader)
{
    const rf_input *input = reader->input;
    const rf_order *order = &input->order;
    const int64_t bytes = rf_decoded_unit_bytes(input, (double)rf_order_size(order));
    const bool is_far = rf_dataset_source_kind(input->dataset) == RF_SOURCE_STORE ||
                        rf_dataset_source_kind(input->dataset) == RF_SOURCE_REMOTE;
    int64_t widest = 1;
    for (int32_t i = 0; i < rf_dataset_source_type(input->dataset)->field_count; i++)
        widest = rf_max(widest, input->costs->column_bytes[i]);
    const int64_t columns = rf_max(1, input->costs->row_bytes / widest);
    const int64_t blocks = rf_ceil_div(reader->executor->threads, columns * order->shard_count);
    int64_t size =
        (is_far ? RF_LEAST_BUDGET : rf_max(RUN_BYTES / order->shard_count, LEAST_RUN_BYTES)) /
        bytes;
    const bool splits = reader->kind == &rf_window_reader;
    if (blocks > 1)
        size = rf_max(size, blocks * rf_min(rf_ceil_div(rf_order_size(order), order->block_count),
                                            splits ? rf_least_split(input) : INT64_MAX));
    const int64_t most = rf_input_budget(input) / order->shard_count / bytes;
    return rf_clamp(rf_min(size, most), 1, RF_MAX_WINDOW_ROWS);
}

rf_status rf_reader_open(rf_executor *executor, const rf_input *input, int64_t shard,
                         rf_reader **reader, rf_error *error)
{
    const rf_reader_kind *kind = choose_kind(input);
    rf_reader *fresh = rf_alloc(1, kind->reader_size);
    if (!fresh)
        return rf_out_of_memory(error);
    *fresh = (rf_reader){kind, executor, .input = rf_input_retain(input)};
    fresh->most_served = RF_MAX_WINDOW_ROWS;
    fresh->run_size = choose_run_size(fresh);
    rf_status status = rf_shard_init(&fresh->shard, &input->order, shard, error);
    if (status == RF_OK && kind->open)
        status = kind->open(fresh, error);
    if (status == RF_OK)
        *reader = fresh;
    else
        rf_reader_close(fresh);
    return status;
}

void rf_held_windows_free(rf_held_window *list)
{
    for (rf_held_window *next; list; list = next) {
        next = list->next;
        if (list->reader->kind->free)
            list->reader->kind->free(list);
        rf_window_free(&list->order);
        rf_free(list);
    }
}

void rf_reader_close(rf_reader *reader)
{
    if (!reader)
        return;
    rf_held_windows_free(reader->windows);
    if (reader->kind->close)
        reader->kind->close(reader);
    rf_shard_free(&reader->shard);
    rf_input_release(reader->input);
    rf_free(reader);
}

bool rf_shuffles_windows(const rf_input *input)
{
    return input->order.shuffle != RF_SHUFFLE_NONE && choose_kind(input) == &rf_window_reader;
}

const rf_type *rf_gathered_type(const rf_input *input)
{
    return rf_gathers_outputs(input) ? input->options.packed
                                     : rf_program_input_type(input->computation.program);
}

/* ---- Windows ---- */

/* Requests that came alone are likely to go on at the same size. */
static rf_cut_points guess_cuts(const rf_reader *reader, int64_t epoch, int64_t position)
{
    const rf_range *last = &reader->last;
    if (!reader->was_alone)
        return (rf_cut_points){0};
    const bool goes_on = epoch == last->epoch && position >= last->start;
    return (rf_cut_points){last->count, goes_on ? (position - last->start) % last->count : 0};
}

static rf_status plan_window(rf_held_window *window, int64_t epoch, rf_error *error)
{
    rf_reader *reader = window->reader;
    const rf_cut_points cuts = window->cuts = guess_cuts(reader, epoch, window->first);
    const int64_t size = cuts.size > 0
                             ? rf_max(1, reader->run_size / cuts.size) * cuts.size - cuts.lead
                             : reader->run_size;
    const int64_t most = rf_min(reader->most_served, window->run_stop - window->first);
    RF_TRY(rf_shard_window(&reader->shard, epoch, window->first, rf_min(size, most), &window->order,
                           error));
    window->stop = rf_min(window->first + most, window->order.start + window->order.size);
    return reader->kind->plan ? reader->kind->plan(window, error) : RF_OK;
}

static rf_status add_window(rf_reader *reader, int64_t epoch, int64_t first, int64_t run_stop,
                            rf_error *error)
{
    rf_held_window *window = rf_alloc(1, reader->kind->window_size);
    if (!window)
        return rf_out_of_memory(error);
    *window = (rf_held_window){
        .reader = reader, .first = first, .run_stop = run_stop, .floor = first, .released = first};
    if (plan_window(window, epoch, error) != RF_OK) {
        rf_held_windows_free(window);
        return error->status;
    }
    pthread_mutex_lock(&reader->executor->lock);
    *(reader->windows ? &reader->last_window->next : &reader->windows) = window;
    reader->last_window = window;
    reader->kind->start(window);
    pthread_mutex_unlock(&reader->executor->lock);
    return RF_OK;
}

static rf_held_window *find_between(rf_held_window *window, const rf_held_window *end,
                                    const rf_range *range)
{
    while (window != end && (window->order.epoch != range->epoch || range->start < window->floor ||
                             range->start >= window->stop))
        window = window->next;
    return window == end ? NULL : window;
}

/* The last unit of a run may be asked for again, to be repeated. */
static bool is_taken_once(const rf_lease *lease, bool alone)
{
    return alone && !lease->window->reader->input->options.in_mix &&
           lease->start + lease->count < lease->window->run_stop;
}

static bool try_lease(rf_reader *reader, const rf_range *range, bool alone, rf_lease *lease)
{
    pthread_mutex_lock(&reader->executor->lock);
    rf_held_window *window = find_between(reader->current, NULL, range);
    window = window ? window : find_between(reader->windows, reader->current, range);
    if (window) {
        *lease =
            (rf_lease){window, range->start, rf_min(range->count, window->stop - range->start)};
        window->users++;
        if (is_taken_once(lease, alone))
            window->floor = lease->start + lease->count;
        reader->current = window;
    }
    pthread_mutex_unlock(&reader->executor->lock);
    return window != NULL;
}

rf_status rf_reader_request(rf_reader *reader, const rf_range *range, bool alone, rf_lease *lease,
                            rf_error *error)
{
    const rf_range *last = &reader->last;
    if (last->epoch != range->epoch || last->start + last->count != range->start + range->count ||
        range->start < last->start)
        reader->last = *range;
    reader->was_alone = alone;
    while (!try_lease(reader, range, alone, lease))
        RF_TRY(add_window(reader, range->epoch, range->start, range->stop, error));
    return RF_OK;
}

rf_status rf_reader_prefetch(rf_reader *reader, int64_t last_epoch, bool *started, rf_error *error)
{
    const rf_held_window *last = reader->last_window;
    const rf_range *hint = &reader->last;
    const int64_t epoch = last->order.epoch;
    /* In a mix, the rank's run moves from one epoch to the next. */
    if (reader->input->options.in_mix)
        last_epoch = hint->epoch + 1;
    *started =
        last->stop < last->run_stop || (epoch < last_epoch && hint->next_start < hint->next_stop);
    if (!*started)
        return RF_OK;
    if (last->stop < last->run_stop)
        return add_window(reader, epoch, last->stop, last->run_stop, error);
    return add_window(reader, epoch + 1, hint->next_start, hint->next_stop, error);
}

bool rf_reader_is_idle(const rf_reader *reader)
{
    const rf_held_window *window = reader->windows;
    while (window && window->users == 0)
        window = window->next;
    return !window;
}

void rf_reader_reap(rf_reader *reader, rf_held_window **spent)
{
    while (reader->windows != reader->current && reader->windows->users == 0) {
        rf_held_window *window = reader->windows;
        reader->windows = window->next;
        window->next = *spent;
        *spent = window;
    }
}

/* ---- Leases ---- */

rf_status rf_lease_gather(const rf_lease *lease, bool alone, rf_scratch *scratch, rf_gathered *out,
                          rf_error *error)
{
    RF_TRY(lease->window->reader->kind->gather(lease, is_taken_once(lease, alone), scratch, out,
                                               error));
    out->units += lease->count;
    return RF_OK;
}

void rf_lease_rows(const rf_lease *lease, int64_t count, int64_t *rows)
{
    const rf_reader *reader = lease->window->reader;
    if (reader->kind->number_rows)
        reader->kind->number_rows(lease, rows);
    else
        rf_window_units(&lease->window->order, lease->start, count, rows);
    for (int64_t i = 0; reader->input->blocks.numbers && i < count; i++)
        rows[i] = rf_input_row(reader->input, rows[i]);
}

void rf_lease_release(const rf_lease *lease, bool used)
{
    rf_held_window *window = lease->window;
    const rf_reader_kind *kind = window->reader->kind;
    window->users--;
    if (!used)
        return;
    /* The last unit may be asked for again, to be repeated, or after it was. */
    window->released = lease->start + lease->count - 1;
    if (kind->release)
        window->floor = rf_max(window->floor, kind->release(window, window->released));
}

/* ---- Gathered rows ---- */

static rf_status lengthen_lost(rf_gathered *out, int64_t length, rf_error *error)
{
    if (length <= out->lost_length)
        return RF_OK;
    RF_TRY(rf_buffer_reserve(&out->lost, (size_t)length, (size_t)out->lost_length, error));
    memset(out->lost.data + out->lost_length, 0, (size_t)(length - out->lost_length));
    out->lost_length = length;
    return RF_OK;
}

rf_status rf_gathered_lose(rf_gathered *out, int64_t row, uint8_t why, rf_error *error)
{
    RF_TRY(lengthen_lost(out, row + 1, error));
    out->lost.data[row] = why;
    return RF_OK;
}

rf_status rf_gathered_finish(rf_gathered *out, rf_error *error)
{
    return out->lost.data ? lengthen_lost(out, out->table.length, error) : RF_OK;
}

void rf_gathered_free(rf_gathered *gathered)
{
    rf_column_free(&gathered->table);
    rf_buffer_release(&gathered->lost);
    rf_buffer_release(&gathered->unit_ends);
}
