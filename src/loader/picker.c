/* The producer for orders that jump all over a dataset: it picks rows from memory, after loading
 * the dataset there if need be. */
#include "loader/feed.h"

typedef struct picker {
    rf_producer producer;
    rf_feed *feed;
    rf_task load;
    /* Under the crew's lock. */
    bool loading;
    const rf_dataset *rows; /* In memory; NULL until then. */
    rf_error error;
} picker;

/* The input keeps the rows, so later iterations do not load them again. */
static void load_rows(rf_task *task, int worker)
{
    (void)worker;
    picker *self = (picker *)((char *)task - offsetof(picker, load));
    const rf_feed_plan *plan = &self->feed->plan;
    const int64_t started = rf_now();
    const rf_work work = {.threads = plan->crew->threads};
    rf_dataset *loaded = NULL, *none = NULL;
    rf_error error;
    const rf_status status =
        rf_dataset_load(plan->input->dataset, &work, &plan->crew->stats->read, &loaded, &error);
    if (status == RF_OK && !atomic_compare_exchange_strong(&plan->input->loaded, &none, loaded))
        rf_dataset_close(loaded);
    plan->crew->stats->scan += rf_now() - started;
    pthread_mutex_lock(&plan->crew->lock);
    if (status == RF_OK)
        self->rows = plan->input->loaded;
    else
        self->error = error;
    rf_feed_pump(self->feed);
    pthread_mutex_unlock(&plan->crew->lock);
}

static rf_status next_job(rf_feed *feed, rf_job **job, rf_error *error)
{
    rf_leg *legs = NULL;
    size_t count = 0, capacity = 0;
    int64_t rows = 0, limit = 1;
    for (const rf_leg *leg;
         rows < limit && (leg = rf_route_peek(&feed->route, feed->last_round));) {
        if (count == 0)
            limit = feed->job_rows - feed->batch_size + leg->batch_left;
        else if (leg->epoch != legs->epoch && !feed->route.course.mixed)
            break;
        if (rf_grow((void *)&legs, &capacity, count + 1, sizeof *legs, error) != RF_OK) {
            rf_free(legs);
            return RF_NO_MEMORY;
        }
        legs[count] = rf_route_take(&feed->route, rf_min(leg->count, limit - rows));
        rows += legs[count++].count;
    }
    if (count == 0 || (*job = rf_job_new(feed, legs, 0, rows, legs->batch_left)))
        return RF_OK;
    rf_free(legs);
    return rf_out_of_memory(error);
}

static rf_status advance(rf_producer *producer, bool wanted, rf_job **job, rf_error *error)
{
    picker *self = (picker *)producer;
    if (self->error.status != RF_OK) {
        *error = self->error;
        return error->status;
    }
    if (self->rows)
        return wanted ? next_job(self->feed, job, error) : RF_OK;
    if (!self->loading)
        rf_pool_submit(self->feed->plan.crew->pool, &self->load, RF_PRIORITY_DECODE);
    self->loading = true;
    return RF_OK;
}

static rf_status gather(rf_producer *producer, const rf_job *job, int64_t first, int64_t count,
                        rf_scratch *scratch, rf_column *sources, rf_error *error)
{
    const picker *self = (const picker *)producer;
    RF_TRY(rf_buffer_reserve(&scratch->indices, (size_t)count * sizeof(int64_t), 0, error));
    rf_finder finder;
    const rf_status status = rf_finder_init(&finder, &self->feed->plan.order, error);
    if (status == RF_OK)
        rf_legs_rows(&finder, job->legs, first, count, scratch->indices.int64s);
    rf_finder_free(&finder);
    RF_TRY(status);
    return rf_dataset_gather(self->rows, scratch->indices.int64s, count, sources, error);
}

static void job_ended(rf_producer *producer, rf_job *job)
{
    (void)producer;
    rf_free(job->legs);
}

static const char *awaited(const rf_producer *producer)
{
    return ((const picker *)producer)->rows ? NULL : "the whole dataset";
}

static void close_picker(rf_producer *producer)
{
    rf_free(producer);
}

rf_status rf_picker_open(rf_feed *feed, rf_producer **producer, rf_error *error)
{
    picker *self = rf_alloc(1, sizeof *self);
    if (!self)
        return rf_out_of_memory(error);
    const rf_input *input = feed->plan.input;
    self->producer = (rf_producer){advance, gather, job_ended, awaited, close_picker};
    self->feed = feed;
    self->load.run = load_rows;
    self->rows =
        rf_dataset_source_kind(input->dataset) == RF_SOURCE_MEMORY ? input->dataset : input->loaded;
    *producer = &self->producer;
    return RF_OK;
}
