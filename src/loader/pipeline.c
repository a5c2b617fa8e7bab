#include "loader/pipeline.h"

#include "loader/clock.h"
#include "loader/job_size.h"
#include "loader/readers.h"
#include "reader/delivery.h"

/* A consumer that has not waited for this long leaves threads free to read ahead. Until then they
 * are all needed for its batches, and another window would only take memory. */
#define CALM_NANOSECONDS 20000000

enum { LEAST_JOBS_A_WINDOW = 8 };

typedef struct part_task {
    rf_task task;
    struct queued_job *job;
} part_task;

typedef struct queued_job {
    rf_job job;
    rf_pipeline *pipeline;
    rf_position start;
    rf_batch_format format;
    part_task *tasks;
    size_t taken; /* Batches, by the consumer. */
    /* Locked. */
    struct queued_job *next;
    size_t ready_leases;
    rf_readiness readiness;           /* Of the lease after those. */
    size_t parts_started, parts_done; /* After a failure, the rest count as both. */
    bool done;
    size_t failed_part;
    rf_error error;
} queued_job;

struct rf_pipeline {
    rf_executor executor;
    const rf_config *config;
    int64_t fork_count; /* The threads exist only in the process that started them. */
    rf_task planner;

    /* The planning thread's. */
    rf_plan *plan;
    const rf_link_plan *link;
    rf_sampler *sampler;
    rf_readers readers;
    int64_t jobs_made;
    bool one_by_one; /* Each job is one batch. */

    /* Locked. */
    rf_position planned; /* The next job starts here. */
    rf_job_size size;
    int64_t end_epoch;
    int64_t waited_at; /* When the consumer last did; 0 before its first batch. */
    bool planning, has_news, paused;
    rf_error failure; /* Of planning. It comes after the queued jobs. */
    queued_job *head, *tail;
    int64_t queued, running; /* Jobs, and parts. */

    /* The consumer's. */
    queued_job *current; /* Taken from the queue. */
    size_t starved;
};

static void lock(rf_pipeline *self)
{
    pthread_mutex_lock(&self->executor.lock);
}

static void unlock(rf_pipeline *self)
{
    pthread_mutex_unlock(&self->executor.lock);
}

/* ---- Running jobs ---- */

/* Locked. */
static void release_leases(const queued_job *job, bool used)
{
    for (size_t i = 0; i < job->job.lease_count; i++)
        if (job->job.leases[i].window)
            rf_lease_release(&job->job.leases[i], used);
}

static void free_jobs(queued_job *list)
{
    for (queued_job *next; list; list = next) {
        next = list->next;
        rf_job_free(&list->job);
        rf_free(list->tasks);
        rf_free(list);
    }
}

/* Locked. */
static void wake_planner(rf_pipeline *self)
{
    self->has_news = true;
    if (!self->planning)
        rf_pool_submit(self->executor.pool, &self->planner, RF_PRIORITY_BATCH);
    self->planning = true;
}

/* Locked. */
static void fail_job(queued_job *job, size_t part, const rf_error *error)
{
    if (job->error.status == RF_OK || part < job->failed_part) {
        job->error = *error;
        job->failed_part = part;
    }
}

/* Locked. A job that reaches into the next window waits long for it, so its rows of the window
 * before are taken first. That one's memory is then free for the next. */
static void leave_ended_windows(rf_pipeline *self, queued_job *job, const rf_job_part *part)
{
    for (rf_lease *lease = job->job.leases + part->first; lease < job->job.leases + part->stop;
         lease++) {
        if (lease->start + lease->count == lease->window->stop) {
            rf_lease_release(lease, false);
            lease->window = NULL;
            wake_planner(self);
        }
    }
}

static void run_part(rf_task *task, int worker)
{
    queued_job *job = ((part_task *)task)->job;
    const size_t part = (size_t)((part_task *)task - job->tasks);
    rf_pipeline *self = job->pipeline;
    rf_scratch *scratch = &self->executor.scratch[worker];
    rf_error error;
    rf_status status = rf_job_compute(&job->job, part, scratch, self->executor.stats, &error);
    lock(self);
    if (status != RF_OK)
        fail_job(job, part, &error);
    leave_ended_windows(self, job, &job->job.parts[part]);
    const bool is_last = ++job->parts_done == job->job.part_count;
    if (is_last && job->error.status == RF_OK) {
        unlock(self);
        const int64_t started = rf_now();
        status = rf_job_cut(&job->job, &job->format, scratch, &error);
        self->executor.stats->shuffle += rf_now() - started;
        lock(self);
        if (status != RF_OK)
            fail_job(job, 0, &error);
    }
    job->done = is_last;
    self->running--;
    if ((is_last && job == self->head) || self->paused)
        pthread_cond_broadcast(&self->executor.progress);
    unlock(self);
}

/* Locked. Every lease is asked, since that may start the work that it needs. */
static rf_status poll_leases(queued_job *job, rf_error *error)
{
    job->readiness = RF_READY;
    for (size_t i = job->ready_leases; i < job->job.lease_count; i++) {
        const rf_lease *lease = &job->job.leases[i];
        rf_readiness readiness;
        const rf_status status = lease->window->reader->kind->poll(lease, &readiness, error);
        if (job->readiness != RF_READY)
            continue;
        RF_TRY(status);
        job->readiness = readiness;
        job->ready_leases += readiness == RF_READY;
    }
    return RF_OK;
}

/* Locked. */
static void try_start(rf_pipeline *self, queued_job *job)
{
    const rf_readiness before = job->readiness;
    const size_t parts = job->job.part_count;
    rf_error error;
    const rf_status status = poll_leases(job, &error);
    for (;
         job->parts_started < parts && job->job.parts[job->parts_started].stop <= job->ready_leases;
         self->running++)
        rf_pool_submit(self->executor.pool, &job->tasks[job->parts_started++].task,
                       RF_PRIORITY_BATCH);
    if (status != RF_OK) {
        fail_job(job, job->parts_started, &error);
        job->parts_done += parts - job->parts_started;
        job->parts_started = parts;
        job->done = job->parts_done == parts;
    }
    if (job == self->head && (job->done || (job->readiness > RF_BUSY && before != job->readiness)))
        pthread_cond_broadcast(&self->executor.progress);
}

static bool has_started(const queued_job *job)
{
    return job->parts_started == job->job.part_count;
}

/* Locked. */
static void advance(rf_executor *executor)
{
    rf_pipeline *self = (rf_pipeline *)executor;
    for (queued_job *job = self->head; job && !self->paused; job = job->next)
        if (!has_started(job))
            try_start(self, job);
}

/* ---- Planning ---- */

static rf_status enter_link(rf_pipeline *self, const rf_link_plan *link, rf_error *error)
{
    rf_sampler_close(self->sampler);
    self->sampler = NULL;
    RF_TRY(rf_sampler_open(&link->sampling, &self->sampler, error));
    self->link = link;
    const rf_job_size size = rf_choose_job_size(link, self->executor.threads);
    self->executor.page_budget = self->executor.stats->read.spare_limit = size.budget;
    lock(self);
    self->size = size;
    unlock(self);
    return RF_OK;
}

static rf_status add_tasks(queued_job *job, rf_error *error)
{
    if (!(job->tasks = rf_alloc(job->job.part_count, sizeof *job->tasks)))
        return rf_out_of_memory(error);
    for (size_t i = 0; i < job->job.part_count; i++)
        job->tasks[i] = (part_task){{.run = run_part}, job};
    return RF_OK;
}

/* A job ends with its link at the latest. */
static rf_status plan_job(rf_pipeline *self, rf_position *position, queued_job *job,
                          rf_error *error)
{
    const rf_config *config = self->config;
    const rf_link_plan *link = rf_plan_at(self->plan, position);
    if (link != self->link)
        RF_TRY(enter_link(self, link, error));
    job->pipeline = self;
    job->start = *position;
    job->format =
        (rf_batch_format){config->options.batching, config->batch_stage,
                          config->options.layout == RF_LAYOUT_DENSE ? config->dense : NULL,
                          link->sampling.mixed ? link->places : NULL, link->sampling.shape};
    rf_sample *sample = &job->job.sample;
    const int64_t fit = rf_readers_least_window(&self->readers) / LEAST_JOBS_A_WINDOW /
                        link->sampling.shape.batch_size;
    for (int64_t left = rf_min(self->one_by_one ? 1 : rf_clamp(fit, 1, self->size.batches),
                               rf_batches_left(&link->sampling, position));
         left > 0; left--) {
        RF_TRY(rf_sampler_add(self->sampler, position, sample, error));
        rf_position_advance(&link->sampling, position, 1);
    }
    for (rf_range *range = sample->ranges; range < sample->ranges + sample->range_count; range++) {
        rf_reader *reader;
        RF_TRY(rf_readers_find(&self->readers, link, self->jobs_made, range, &reader, error));
        RF_TRY(rf_job_lease(&job->job, reader, range, self->size.part_units, error));
    }
    self->jobs_made++;
    return add_tasks(job, error);
}

/* Locked. */
static void fail_planning(rf_pipeline *self, const rf_error *error)
{
    self->failure = *error;
    pthread_cond_broadcast(&self->executor.progress);
}

/* Locked, but lets go meanwhile. Returns whether it has queued a job. */
static bool queue_job(rf_pipeline *self)
{
    if (self->paused || self->failure.status != RF_OK || self->queued >= self->size.jobs_ahead)
        return false;
    rf_position position = self->planned =
        rf_plan_next_batch(self->plan, self->planned, self->end_epoch);
    if (position.epoch >= self->end_epoch)
        return false;
    unlock(self);
    rf_error error;
    queued_job *job = rf_alloc(1, sizeof *job);
    const rf_status status =
        job ? plan_job(self, &position, job, &error) : rf_out_of_memory(&error);
    lock(self);
    if (status != RF_OK) {
        if (job)
            release_leases(job, false);
        free_jobs(job);
        fail_planning(self, &error);
        return false;
    }
    self->planned = position;
    *(self->head ? &self->tail->next : &self->head) = job;
    self->tail = job;
    self->queued++;
    if (!self->paused)
        try_start(self, job);
    return true;
}

/* Locked, but lets go meanwhile. The caller has set `planning`, which this clears. */
static void plan_ahead(rf_pipeline *self)
{
    while (self->has_news && !self->paused) {
        self->has_news = false;
        const int64_t last_epoch = self->end_epoch - 1;
        const bool is_calm = rf_consumer_now() - CALM_NANOSECONDS > self->waited_at;
        unlock(self);
        rf_readers_reap(&self->readers); /* First, so that new windows reuse the memory. */
        lock(self);
        const bool is_fresh = self->queued == 0;
        while (!rf_stopping() && queue_job(self))
            continue;
        self->has_news |= is_fresh && self->queued > 0; /* After a seek, windows are left behind. */
        if (self->waited_at == 0 || self->failure.status != RF_OK)
            continue; /* The first batch comes before all reading ahead. */
        unlock(self);
        rf_error error;
        const rf_status status = rf_readers_prefetch(&self->readers, last_epoch, is_calm, &error);
        lock(self);
        if (status != RF_OK)
            fail_planning(self, &error);
    }
    self->planning = false;
}

static void run_planner(rf_task *task, int worker)
{
    (void)worker;
    rf_pipeline *self = (rf_pipeline *)((char *)task - offsetof(rf_pipeline, planner));
    lock(self);
    plan_ahead(self);
    if (self->paused)
        pthread_cond_broadcast(&self->executor.progress);
    unlock(self);
}

/* Locked. Afterwards the caller may do what the planning thread does, until it clears `paused`. */
static void pause_planner(rf_pipeline *self, bool and_jobs)
{
    self->paused = true;
    while (self->planning || (and_jobs && self->running > 0))
        rf_signal_wait(&self->executor.progress, &self->executor.lock, RF_NO_DEADLINE);
}

/* ---- The consumer ---- */

rf_status rf_pipeline_open(const rf_config *config, rf_stats *stats, rf_pipeline **pipeline,
                           rf_error *error)
{
    rf_pipeline *self = rf_alloc(1, sizeof *self);
    if (!self)
        return rf_out_of_memory(error);
    *self = (rf_pipeline){.config = config,
                          .fork_count = rf_fork_count(),
                          .planner.run = run_planner,
                          .readers.executor = &self->executor,
                          .size.jobs_ahead = 1};
    bool uses_store = false;
    for (size_t i = 0; i < config->source_count; i++)
        uses_store |= rf_dataset_source_kind(config->sources[i].dataset) == RF_SOURCE_STORE;
    const rf_status status = rf_executor_init(&self->executor, config->options.threads, uses_store,
                                              config->source_count, stats, error);
    self->executor.advance = advance;
    if (status == RF_OK)
        *pipeline = self;
    else
        rf_pipeline_close(self);
    return status;
}

bool rf_pipeline_is_inherited(const rf_pipeline *pipeline)
{
    return pipeline->fork_count != rf_fork_count();
}

void rf_pipeline_close(rf_pipeline *pipeline)
{
    if (!pipeline || rf_pipeline_is_inherited(pipeline))
        return;
    rf_executor_stop(&pipeline->executor);
    free_jobs(pipeline->current);
    free_jobs(pipeline->head);
    rf_readers_free(&pipeline->readers);
    for (size_t i = 0; pipeline->executor.deliveries && i < pipeline->config->source_count; i++)
        rf_delivery_queue_free(&pipeline->executor.deliveries[i]);
    rf_sampler_close(pipeline->sampler);
    rf_plan_release(pipeline->plan);
    rf_executor_free(&pipeline->executor);
    rf_free(pipeline);
}

static void seek(rf_pipeline *pipeline, rf_plan *plan, rf_position position, bool one_by_one)
{
    lock(pipeline);
    pause_planner(pipeline, true);
    queued_job *dropped = pipeline->head;
    for (const queued_job *job = dropped; job; job = job->next)
        release_leases(job, false);
    rf_plan *old = pipeline->plan;
    pipeline->plan = rf_plan_retain(plan);
    pipeline->link = NULL;
    pipeline->planned = position;
    pipeline->one_by_one = one_by_one;
    pipeline->head = NULL;
    pipeline->queued = pipeline->end_epoch = 0;
    pipeline->failure.status = RF_OK;
    pipeline->paused = false;
    unlock(pipeline);
    free_jobs(dropped);
    free_jobs(pipeline->current);
    pipeline->current = NULL;
    rf_sampler_close(pipeline->sampler);
    pipeline->sampler = NULL;
    rf_plan_release(old);
}

void rf_pipeline_seek(rf_pipeline *pipeline, rf_plan *plan, const rf_position *position)
{
    seek(pipeline, plan, *position, false);
}

void rf_pipeline_allow(rf_pipeline *pipeline, int64_t end_epoch)
{
    lock(pipeline);
    pipeline->end_epoch = rf_max(pipeline->end_epoch, end_epoch);
    wake_planner(pipeline);
    unlock(pipeline);
}

/* Locked. */
static rf_status time_out(const queued_job *job, rf_error *error)
{
    const rf_held_window *window =
        job && !has_started(job) ? job->job.leases[job->ready_leases].window : NULL;
    const rf_reader *reader = window ? window->reader : NULL;
    const int64_t row =
        reader && reader->kind->awaited_row ? reader->kind->awaited_row(window) : -1;
    const char *path = row < 0 ? NULL : rf_dataset_path_of(reader->input->dataset, row);
    if (path)
        return rf_fail(error, RF_TIMEOUT, "Waiting for %s to be read and decoded.", path);
    return rf_fail(error, RF_TIMEOUT, "Waiting for the next batch to be %s.",
                   job && has_started(job) ? "computed" : "read and decoded");
}

/* Locked. RF_END says that the job must be planned again. */
static rf_status await_head(rf_pipeline *self, int64_t deadline, rf_error *error)
{
    for (const queued_job *job; !(job = self->head) || !job->done;) {
        if (!job && self->failure.status != RF_OK)
            return rf_pass_on(&self->failure, error);
        if (job && job->readiness == RF_AWAITS_DELIVERY) {
            self->starved =
                job->job.leases[job->ready_leases].window->reader->input->options.source;
            return rf_fail(error, RF_NEEDS_ROWS, "Waiting for rows from the readers.");
        }
        if (job && job->readiness == RF_OUTGROWN)
            return RF_END;
        const int64_t started = rf_now();
        if (started >= deadline)
            return time_out(job, error);
        self->waited_at = self->waited_at == 0 ? 0 : INT64_MAX;
        rf_signal_wait(&self->executor.progress, &self->executor.lock, deadline);
        self->waited_at = self->waited_at == 0 ? 0 : rf_consumer_now();
        self->executor.stats->wait += rf_now() - started;
    }
    if (self->waited_at == 0)
        self->waited_at = rf_consumer_now();
    return rf_pass_on(&self->head->error, error);
}

/* Locked. Windows are released now, so that others can take their place. */
static void take_head(rf_pipeline *self)
{
    queued_job *job = self->current = self->head;
    release_leases(job, true);
    self->head = job->next;
    job->next = NULL;
    self->queued--;
    advance(&self->executor);
    wake_planner(self);
}

/* A job that fails is done again a batch at a time, so that the batches before the bad one come. */
static rf_status next_job(rf_pipeline *self, int64_t deadline, rf_error *error)
{
    for (;;) {
        lock(self);
        const rf_status status = await_head(self, deadline, error);
        const queued_job *job = self->head;
        const bool again = status == RF_END || (status != RF_OK && status != RF_NO_MEMORY && job &&
                                                job->done && job->job.sample.batch_count > 1);
        const int64_t end_epoch = self->end_epoch;
        if (status == RF_OK)
            take_head(self);
        unlock(self);
        if (!again)
            return status;
        seek(self, self->plan, job->start, status != RF_END);
        rf_pipeline_allow(self, end_epoch);
    }
}

rf_status rf_pipeline_take(rf_pipeline *pipeline, int64_t deadline, rf_cut_batch *batch,
                           rf_error *error)
{
    if (!pipeline->current)
        RF_TRY(next_job(pipeline, deadline, error));
    queued_job *job = pipeline->current;
    *batch = job->job.batches[job->taken];
    job->job.batches[job->taken++] = (rf_cut_batch){0};
    if (job->taken == job->job.sample.batch_count) {
        pipeline->current = NULL;
        free_jobs(job);
    }
    return RF_OK;
}

/* ---- Remote readers ---- */

static rf_status check_remote(const rf_pipeline *self, size_t source, rf_error *error)
{
    if (source < self->config->source_count &&
        rf_dataset_source_kind(self->config->sources[source].dataset) == RF_SOURCE_REMOTE)
        return RF_OK;
    return rf_fail(error, RF_INVALID, "source %zu is not an outline.", source);
}

/* Locked, but lets go meanwhile. */
static rf_status look_ahead(rf_pipeline *self, size_t source, rf_error *error)
{
    pause_planner(self, false);
    self->paused = false;
    self->planning = self->has_news = true;
    plan_ahead(self);
    advance(&self->executor);
    if (self->executor.deliveries[source].unsent)
        return RF_OK;
    const int64_t last_epoch = self->end_epoch - 1;
    self->planning = true;
    unlock(self);
    const rf_status status = rf_readers_prefetch_remote(&self->readers, source, last_epoch, error);
    lock(self);
    plan_ahead(self);
    return status;
}

rf_status rf_pipeline_stretch(rf_pipeline *pipeline, size_t source, rf_stretch *stretch,
                              rf_error *error)
{
    RF_TRY(check_remote(pipeline, source, error));
    rf_delivery_queue *queue = &pipeline->executor.deliveries[source];
    lock(pipeline);
    rf_status status = queue->unsent ? RF_OK : look_ahead(pipeline, source, error);
    if (status == RF_OK && !queue->unsent)
        status = rf_fail(error, RF_END, "no further stretch is known.");
    if (status == RF_OK) {
        *stretch = queue->unsent->stretch;
        queue->unsent = queue->unsent->next;
    }
    unlock(pipeline);
    return status;
}

size_t rf_pipeline_starved(const rf_pipeline *pipeline)
{
    return pipeline->starved;
}

rf_status rf_pipeline_supply(rf_pipeline *pipeline, size_t source, struct ArrowArray *array,
                             rf_error *error)
{
    if (check_remote(pipeline, source, error) == RF_OK)
        return rf_deliver(&pipeline->executor, &pipeline->executor.deliveries[source], array,
                          error);
    array->release(array);
    return error->status;
}
