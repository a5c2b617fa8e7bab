/* The reader for orders that jump all over a dataset: it picks rows from memory, after loading the
 * dataset there if need be. */
#include "reader/reader.h"

typedef struct memory_reader {
    rf_reader reader;
    rf_task load;
    /* Locked. */
    rf_held_window *loading_for;
    rf_error error;
} memory_reader;

static const rf_dataset *rows_in_memory(const rf_input *input)
{
    return rf_dataset_source_kind(input->dataset) == RF_SOURCE_MEMORY ? input->dataset
                                                                      : input->loaded;
}

/* The input keeps the rows, so other shards and later iterations do not load them again. */
static void load_rows(rf_task *task, int worker)
{
    (void)worker;
    memory_reader *self = (memory_reader *)((char *)task - offsetof(memory_reader, load));
    rf_executor *executor = self->reader.executor;
    rf_input *input = self->reader.input;
    const int64_t started = rf_now();
    rf_dataset *loaded = NULL, *none = NULL;
    rf_error error;
    const rf_status status =
        input->loaded ? RF_OK
                      : rf_dataset_load(input->dataset, &(rf_work){.threads = executor->threads},
                                        &executor->stats->read, &loaded, &error);
    if (loaded && !atomic_compare_exchange_strong(&input->loaded, &none, loaded))
        rf_dataset_close(loaded);
    executor->stats->scan += rf_now() - started;
    pthread_mutex_lock(&executor->lock);
    if (status != RF_OK)
        self->error = error;
    self->loading_for->users--;
    executor->advance(executor);
    pthread_mutex_unlock(&executor->lock);
}

static rf_status open_reader(rf_reader *reader, rf_error *error)
{
    (void)error;
    ((memory_reader *)reader)->load.run = load_rows;
    reader->run_size = RF_MAX_WINDOW_ROWS;
    return RF_OK;
}

static void start(rf_held_window *window)
{
    memory_reader *self = (memory_reader *)window->reader;
    if (self->loading_for || rows_in_memory(self->reader.input))
        return;
    self->loading_for = window;
    window->users++;
    rf_pool_submit(self->reader.executor->pool, &self->load, RF_PRIORITY_STREAM);
}

static rf_status poll(const rf_lease *lease, rf_readiness *readiness, rf_error *error)
{
    const memory_reader *self = (const memory_reader *)lease->window->reader;
    *readiness = rows_in_memory(self->reader.input) ? RF_READY : RF_BUSY;
    return rf_pass_on(&self->error, error);
}

static rf_status gather(const rf_lease *lease, bool once, rf_scratch *scratch, rf_gathered *out,
                        rf_error *error)
{
    (void)once;
    const rf_dataset *dataset = rows_in_memory(lease->window->reader->input);
    RF_TRY(rf_buffer_reserve(&scratch->indices, (size_t)lease->count * sizeof(int64_t), 0, error));
    int64_t *rows = scratch->indices.int64s;
    rf_lease_rows(lease, lease->count, rows);
    for (int64_t first = 0, end; first < lease->count; first = end + 1) {
        for (end = first; end < lease->count && rows[end] >= 0;)
            end++;
        RF_TRY(rf_dataset_gather(dataset, rows + first, end - first, &out->table, error));
        if (end == lease->count)
            break;
        RF_TRY(rf_gathered_lose(out, out->table.length, RF_ROW_GONE, error));
        RF_TRY(rf_column_append_nulls(&out->table, 1, error));
    }
    return RF_OK;
}

const rf_reader_kind rf_memory_reader = {.reader_size = sizeof(memory_reader),
                                         .window_size = sizeof(rf_held_window),
                                         .open = open_reader,
                                         .start = start,
                                         .poll = poll,
                                         .gather = gather};
