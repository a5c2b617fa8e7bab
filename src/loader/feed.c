#include "loader/feed.h"

#include <assert.h>

/* Large enough that waking a thread is cheap beside it, small enough for the L2 cache. */
#define JOB_BYTES RF_MIB

enum {
    LEAST_JOBS_AHEAD = 3,
    MOST_JOB_BATCHES = 128,
    /* A mix's source of up to this many rows may be gone through many times in each batch. */
    SMALL_SOURCE_ROWS = 1 << 14
};

static void size_jobs(rf_feed *feed)
{
    const int64_t row_bytes =
        rf_clamp(rf_max(feed->costs->row_bytes, feed->costs->output_bytes), 1, RF_GIB);
    const rf_feed_plan *plan = &feed->plan;
    const int64_t budget = rf_input_budget(plan->input, feed->costs, plan->order.window_rows);
    const int64_t job_bytes = rf_min(JOB_BYTES, budget / 2 / LEAST_JOBS_AHEAD);
    const int64_t batches = rf_clamp(job_bytes / row_bytes / feed->batch_size, 1, MOST_JOB_BATCHES);
    feed->job_rows = batches * feed->batch_size;
    feed->jobs_ahead = rf_clamp(budget / 2 / row_bytes / feed->job_rows, LEAST_JOBS_AHEAD,
                                2 * (int64_t)plan->crew->threads + 4);
}

static rf_status open_producer(rf_feed *feed, rf_error *error)
{
    const rf_input *input = feed->plan.input;
    RF_TRY(rf_dataset_costs(input->dataset, &feed->costs, error));
    RF_TRY(rf_finder_init(&feed->finder, &feed->plan.order, error));
    size_jobs(feed);
    const int64_t rows = rf_order_size(&feed->plan.order);
    const bool small =
        input->name && rows <= rf_min(SMALL_SOURCE_ROWS, feed->plan.order.window_rows);
    feed->has_windows = !small && !rf_input_is_scattered(input);
    if (rf_dataset_source_kind(input->dataset) == RF_SOURCE_REMOTE)
        return RF_OK;
    return (feed->has_windows ? rf_decoder_open : rf_picker_open)(feed, &feed->producer, error);
}

rf_status rf_feed_open(const rf_feed_plan *plan, rf_route *route, rf_feed **feed, rf_error *error)
{
    rf_feed *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh) {
        rf_route_free(route);
        return rf_out_of_memory(error);
    }
    fresh->plan = *plan;
    fresh->route = *route;
    fresh->batch_size = route->batch_size;
    fresh->last_round = -1;
    fresh->failed_job = INT64_MAX;
    const rf_status status = open_producer(fresh, error);
    if (status == RF_OK)
        *feed = fresh;
    else
        rf_feed_close(fresh);
    return status;
}

static void free_job(rf_job *job)
{
    for (int64_t i = 0; i < job->batch_count; i++)
        rf_column_free(&job->batches[i]);
    rf_free(job);
}

void rf_feed_close(rf_feed *feed)
{
    if (!feed)
        return;
    while (feed->head) {
        rf_job *job = feed->head;
        feed->head = job->next;
        if (!job->done)
            feed->producer->job_ended(feed->producer, job);
        free_job(job);
    }
    if (feed->producer)
        feed->producer->close(feed->producer);
    rf_finder_free(&feed->finder);
    rf_route_free(&feed->route);
    rf_free(feed);
}

/* Failures reach the consumer in the order of the rows, whichever thread meets them first. */
static void fail_job(rf_feed *feed, int64_t number, const rf_error *error)
{
    if (number < feed->failed_job) {
        feed->failed_job = number;
        feed->error = *error;
    }
    pthread_cond_signal(&feed->plan.crew->progress);
}

static void count_done_jobs(rf_feed *feed)
{
    const int64_t before = feed->rows_done;
    while (feed->pending && feed->pending->done && feed->pending->number < feed->failed_job) {
        feed->rows_done += feed->pending->rows;
        feed->pending = feed->pending->next;
    }
    if (feed->rows_done > before)
        pthread_cond_signal(&feed->plan.crew->progress);
}

static rf_status run_batch(const rf_job *job, int64_t first, int64_t count, int worker,
                           rf_column *outputs, rf_error *error)
{
    const rf_feed *feed = job->feed;
    rf_crew *crew = feed->plan.crew;
    const int64_t started = rf_now();
    rf_column sources;
    rf_status status =
        rf_column_init(&sources, rf_dataset_source_type(feed->plan.input->dataset), error);
    if (status == RF_OK)
        status = feed->producer->gather(feed->producer, job, first, count, &crew->scratch[worker],
                                        &sources, error);
    if (status != RF_OK) {
        rf_column_free(&sources);
        return status;
    }
    const int64_t gathered = rf_now();
    status = rf_compute_batch(job, first, &sources, outputs, error);
    crew->stats->shuffle += gathered - started;
    crew->stats->compute += rf_now() - gathered;
    return status;
}

static void run_job(rf_task *task, int worker)
{
    rf_job *job = (rf_job *)task;
    rf_feed *feed = job->feed;
    rf_error error;
    rf_status status = RF_OK;
    const int64_t end = job->first + job->rows;
    for (int64_t i = 0, first = job->first; i < job->batch_count && status == RF_OK; i++) {
        const int64_t count = rf_min(i == 0 ? job->batch_left : feed->batch_size, end - first);
        status = run_batch(job, first, count, worker, &job->batches[i], &error);
        first += count;
    }
    pthread_mutex_lock(&feed->plan.crew->lock);
    job->done = true;
    feed->producer->job_ended(feed->producer, job);
    if (status != RF_OK)
        fail_job(feed, job->number, &error);
    count_done_jobs(feed);
    rf_feed_pump(feed);
    pthread_mutex_unlock(&feed->plan.crew->lock);
}

rf_job *rf_job_new(rf_feed *feed, const rf_leg *legs, int64_t first, int64_t end,
                   int64_t batch_left)
{
    const int64_t rows = rf_min(end - first, feed->job_rows - feed->batch_size + batch_left);
    const int64_t batches = 1 + rf_ceil_div(rf_max(0, rows - batch_left), feed->batch_size);
    rf_job *job = rf_alloc(1, sizeof *job + (size_t)batches * sizeof(rf_column));
    if (job)
        *job = (rf_job){.task.run = run_job,
                        .feed = feed,
                        .legs = legs,
                        .first = first,
                        .rows = rows,
                        .batch_left = batch_left,
                        .batch_count = batches};
    return job;
}

static void enqueue(rf_feed *feed, rf_job *job)
{
    job->number = feed->jobs_made++;
    *(feed->head ? &feed->tail->next : &feed->head) = job;
    feed->tail = job;
    feed->pending = feed->pending ? feed->pending : job;
    feed->jobs_queued++;
    feed->rows_queued += job->rows;
}

/* Where windows are smaller than a batch, a batch needs more jobs than are usually ahead. */
static bool wants_job(const rf_feed *feed)
{
    return feed->jobs_queued < feed->jobs_ahead ||
           feed->rows_queued - feed->head->rows < feed->batch_size;
}

void rf_feed_pump(rf_feed *feed)
{
    while (feed->producer && feed->failed_job == INT64_MAX) {
        rf_job *job = NULL;
        rf_error error;
        if (feed->producer->advance(feed->producer, wants_job(feed), &job, &error) != RF_OK)
            fail_job(feed, feed->jobs_made, &error);
        if (!job)
            return;
        enqueue(feed, job);
        rf_pool_submit(feed->plan.crew->pool, &job->task, RF_PRIORITY_COMPUTE);
    }
}

void rf_feed_allow(rf_feed *feed, int64_t last_round)
{
    if (last_round <= feed->last_round)
        return;
    pthread_mutex_lock(&feed->plan.crew->lock);
    feed->last_round = last_round;
    rf_feed_pump(feed);
    pthread_mutex_unlock(&feed->plan.crew->lock);
}

rf_status rf_feed_supply(rf_feed *feed, rf_column *table, rf_error *error)
{
    rf_job *job = rf_alloc(1, sizeof *job + sizeof(rf_column));
    if (!job) {
        rf_column_free(table);
        return rf_out_of_memory(error);
    }
    *job = (rf_job){.rows = table->length, .done = true, .batch_count = 1};
    job->batches[0] = *table;
    *table = (rf_column){0};
    const rf_status status = rf_apply_layout(&feed->plan, job->batches, error);
    if (status != RF_OK || job->rows == 0) {
        free_job(job);
        return status;
    }
    pthread_mutex_lock(&feed->plan.crew->lock);
    enqueue(feed, job);
    count_done_jobs(feed);
    pthread_mutex_unlock(&feed->plan.crew->lock);
    return RF_OK;
}

static rf_status time_out(const rf_feed *feed, rf_error *error)
{
    const char *path = feed->pending ? NULL : feed->producer->awaited(feed->producer);
    if (path)
        return rf_fail(error, RF_TIMEOUT, "Waiting for %s to be read and decoded.", path);
    return rf_fail(error, RF_TIMEOUT, "Waiting for the next batch to be %s.",
                   feed->pending ? "computed" : "read and decoded");
}

rf_status rf_feed_wait(rf_feed *feed, int64_t count, int64_t deadline, rf_error *error)
{
    const int64_t needed = feed->rows_taken + count;
    if (feed->rows_seen >= needed)
        return RF_OK;
    rf_crew *crew = feed->plan.crew;
    rf_status status = RF_OK;
    pthread_mutex_lock(&crew->lock);
    while (status == RF_OK && feed->rows_done < needed) {
        if (feed->failed_job <= (feed->pending ? feed->pending->number : feed->jobs_made)) {
            *error = feed->error;
            status = error->status;
        } else if (!feed->producer) {
            status = rf_fail(error, RF_NEEDS_ROWS, "Waiting for rows from the readers.");
        } else if (rf_now() >= deadline) {
            status = time_out(feed, error);
        } else {
            const int64_t started = rf_now();
            feed->waited_at = INT64_MAX;
            rf_signal_wait(&crew->progress, &crew->lock, deadline);
            feed->waited_at = rf_now();
            crew->stats->wait += feed->waited_at - started;
        }
    }
    feed->rows_seen = feed->rows_done;
    feed->current = feed->head;
    pthread_mutex_unlock(&crew->lock);
    return status;
}

/* Moves past `count` rows of the current batch, whose length was `length`. */
static void consume(rf_feed *feed, int64_t count, int64_t length)
{
    rf_job *job = feed->current;
    feed->rows_taken += count;
    feed->row += count;
    if (feed->row < length)
        return;
    rf_column_free(&job->batches[feed->batch]);
    feed->row = 0;
    if (++feed->batch < job->batch_count)
        return;
    feed->batch = 0;
    pthread_mutex_lock(&feed->plan.crew->lock);
    feed->current = feed->head = job->next;
    feed->rows_seen = feed->rows_done;
    feed->jobs_queued--;
    feed->rows_queued -= job->rows;
    rf_feed_pump(feed);
    pthread_mutex_unlock(&feed->plan.crew->lock);
    rf_free(job);
}

rf_status rf_feed_append(rf_feed *feed, int64_t count, rf_column *table, rf_error *error)
{
    assert(feed->rows_taken + count <= feed->rows_seen);
    while (count > 0) {
        const rf_column *batch = &feed->current->batches[feed->batch];
        const int64_t rows = rf_min(count, batch->length - feed->row);
        RF_TRY(rf_column_append(table, batch, feed->row, rows, error));
        consume(feed, rows, batch->length);
        count -= rows;
    }
    return RF_OK;
}

rf_status rf_feed_take(rf_feed *feed, int64_t count, rf_column *table, rf_error *error)
{
    rf_column *batch = &feed->current->batches[feed->batch];
    if (feed->row == 0 && batch->length == count) {
        *table = *batch;
        *batch = (rf_column){0};
        consume(feed, count, count);
        return RF_OK;
    }
    RF_TRY(rf_column_init(table, feed->plan.type, error));
    return rf_feed_append(feed, count, table, error);
}
