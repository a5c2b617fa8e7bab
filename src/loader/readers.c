#include "loader/readers.h"

typedef struct rf_input_readers {
    const rf_input *input; /* Its readers keep it. */
    rf_reader **shards;
    int64_t last_job;
} input_readers;

static void retire(rf_readers *readers, input_readers *slot)
{
    for (rf_reader **at = &readers->open; slot->input && *at;) {
        rf_reader *reader = *at;
        if (reader->input != slot->input) {
            at = &reader->next;
            continue;
        }
        *at = reader->next;
        reader->next = readers->retired;
        readers->retired = reader;
    }
    rf_free((void *)slot->shards);
    *slot = (input_readers){0};
}

static void leave_link(rf_readers *readers)
{
    for (size_t i = 0; readers->inputs && i < 2 * readers->link->source_count; i++)
        retire(readers, &readers->inputs[i]);
    rf_free(readers->inputs);
    readers->inputs = NULL;
    readers->link = NULL;
}

static void close_all(rf_reader *list)
{
    for (rf_reader *next; list; list = next) {
        next = list->next;
        rf_reader_close(list);
    }
}

void rf_readers_free(rf_readers *readers)
{
    leave_link(readers);
    close_all(readers->retired);
}

static rf_status open_reader(rf_readers *readers, input_readers *slot, const rf_input *input,
                             int64_t shard, rf_error *error)
{
    if (!slot->shards && !(slot->shards = (rf_reader **)rf_alloc((size_t)input->order.shard_count,
                                                                 sizeof(rf_reader *))))
        return rf_out_of_memory(error);
    RF_TRY(rf_reader_open(readers->executor, input, shard, &slot->shards[shard], error));
    slot->input = input;
    slot->shards[shard]->next = readers->open;
    readers->open = slot->shards[shard];
    return RF_OK;
}

rf_status rf_readers_find(rf_readers *readers, const rf_link_plan *link, int64_t job,
                          rf_range *range, rf_reader **reader, rf_error *error)
{
    if (readers->link != link->link) {
        leave_link(readers);
        if (!(readers->inputs = rf_alloc(2 * link->link->source_count, sizeof(input_readers))))
            return rf_out_of_memory(error);
        readers->link = link->link;
    }
    const rf_planned_source *source = &link->sources[range->source];
    const rf_input *input = rf_planned_input(source, range->epoch);
    input_readers *earlier = &readers->inputs[2 * source->source->place];
    input_readers *slot = input == source->earlier ? earlier : earlier + 1;
    if (slot != earlier && earlier->input && earlier->last_job + 1 < job)
        retire(readers, earlier);
    if (slot->input != input)
        retire(readers, slot);
    if (!slot->shards || !slot->shards[range->shard])
        RF_TRY(open_reader(readers, slot, input, range->shard, error));
    if (slot == earlier || *link->link->name) /* The next epoch is not this reader's. */
        range->next_stop = range->next_start;
    slot->last_job = job;
    *reader = slot->shards[range->shard];
    return RF_OK;
}

int64_t rf_readers_least_window(const rf_readers *readers)
{
    int64_t least = RF_MAX_WINDOW_ROWS;
    for (const rf_reader *reader = readers->open; reader; reader = reader->next)
        least = rf_min(least, reader->most_served);
    return least;
}

void rf_readers_reap(rf_readers *readers)
{
    rf_held_window *spent = NULL;
    rf_reader *idle = NULL;
    pthread_mutex_lock(&readers->executor->lock);
    for (rf_reader *reader = readers->open; reader; reader = reader->next)
        rf_reader_reap(reader, &spent);
    for (rf_reader **at = &readers->retired; *at;) {
        rf_reader *reader = *at;
        if (!rf_reader_is_idle(reader)) {
            at = &reader->next;
            continue;
        }
        *at = reader->next;
        reader->next = idle;
        idle = reader;
    }
    pthread_mutex_unlock(&readers->executor->lock);
    rf_held_windows_free(spent);
    close_all(idle);
}

static bool is_remote(const rf_reader *reader)
{
    return rf_dataset_source_kind(reader->input->dataset) == RF_SOURCE_REMOTE;
}

rf_status rf_readers_prefetch(rf_readers *readers, int64_t last_epoch, bool with_shuffled,
                              rf_error *error)
{
    for (rf_reader *reader = readers->open; reader; reader = reader->next) {
        const bool is_cheap = reader->input->order.shuffle == RF_SHUFFLE_NONE ||
                              rf_dataset_source_kind(reader->input->dataset) == RF_SOURCE_STORE;
        bool started;
        if (reader->windows && reader->windows == reader->last_window && !is_remote(reader) &&
            (with_shuffled || is_cheap))
            RF_TRY(rf_reader_prefetch(reader, last_epoch, &started, error));
    }
    return RF_OK;
}

/* How far a reader's windows reach, in epochs. */
static double reach(const rf_reader *reader)
{
    const rf_held_window *last = reader->last_window;
    return (double)last->order.epoch + (double)last->stop / (double)last->run_stop;
}

rf_status rf_readers_prefetch_remote(rf_readers *readers, size_t source, int64_t last_epoch,
                                     rf_error *error)
{
    rf_reader *soonest = NULL;
    for (rf_reader *reader = readers->open; reader; reader = reader->next)
        if (reader->input->options.source == source && reader->windows && is_remote(reader) &&
            (!soonest || reach(reader) <= reach(soonest)))
            soonest = reader;
    bool started;
    return soonest ? rf_reader_prefetch(soonest, last_epoch, &started, error) : RF_OK;
}
