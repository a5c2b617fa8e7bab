/* One iteration, and the rules by which it moves its loader's mark. */
#include "loader/iterator.h"

#include <inttypes.h>

#include "base/random.h"
#include "loader/advice.h"
#include "loader/clock.h"
#include "loader/loader.h"

enum {
    SLOW_CONSUMER_NANOSECONDS = 500000000,
    SLOW_CONSUMER_STARTS = 5,
    DEFAULT_SKIPPED_PART = 100,
    COUNTED_AHEAD = 64
};

/* Batches are fetched at `next` and handed out, perhaps later, at `handed`. */
struct rf_iterator {
    rf_loader *loader;
    rf_pipeline *pipeline;
    int64_t end_epoch;

    /* The fetching thread's. */
    rf_position next;
    rf_error failure; /* Every later fetch repeats it. */
    int64_t opened_at, first_batch_at, waited_before;
    bool looks_past_end;
    int64_t skipped;  /* Rows, in the epoch of `next`. */
    rf_column filler; /* The last row fetched, where a batch may lose all of its own. */

    /* Under rf_lock(). Only the fetching thread writes the first two. */
    rf_plan *plan;
    int64_t generation;
    rf_position handed;
    bool has_one_batch; /* And its epoch is not finished yet. */
    int64_t handed_batches, handed_rows;

    /* Running totals. Those of the valid rows are kept for the last few batches. */
    _Atomic int64_t fetched_batches, fetched_rows[COUNTED_AHEAD];
};

static rf_position next_batch(const rf_iterator *iterator, rf_position position)
{
    return rf_plan_next_batch(iterator->plan, position, iterator->end_epoch);
}

/* ---- Starting and ending ---- */

static rf_parked swap_parked(rf_loader *loader, rf_parked parked)
{
    rf_lock();
    const rf_parked old = loader->parked;
    loader->parked = parked;
    rf_unlock();
    return old;
}

static bool goes_on_at(const rf_parked *parked, const rf_bookmark *at)
{
    const rf_position *a = &parked->next, *b = &at->mark;
    return parked->pipeline && !rf_pipeline_is_inherited(parked->pipeline) &&
           parked->generation == at->generation && a->epoch == b->epoch && a->link == b->link &&
           a->batch == b->batch && a->handed == b->handed && a->slots == b->slots;
}

static void allow(const rf_iterator *iterator)
{
    rf_pipeline_allow(iterator->pipeline, iterator->end_epoch + iterator->looks_past_end);
}

static rf_status start(rf_iterator *iterator, rf_error *error)
{
    rf_loader *loader = iterator->loader;
    rf_bookmark at;
    RF_TRY(rf_loader_settled(loader, &at, error));
    iterator->plan = at.plan;
    iterator->generation = at.generation;
    if (!atomic_exchange(&loader->has_advised, true))
        rf_give_advice(at.plan);
    const int64_t epochs = loader->config.options.epochs;
    iterator->end_epoch = rf_plan_end_epoch(at.plan, &at.mark);
    iterator->handed = at.mark;
    if (epochs != RF_ENDLESS)
        iterator->handed.epochs_done = rf_min(at.mark.epochs_done, epochs - 1);
    iterator->next = next_batch(iterator, iterator->handed);
    iterator->has_one_batch =
        iterator->next.epoch < iterator->end_epoch &&
        next_batch(iterator, rf_plan_after_batch(at.plan, iterator->next)).epoch ==
            iterator->end_epoch;

    const rf_parked parked = swap_parked(loader, (rf_parked){0});
    iterator->looks_past_end = goes_on_at(&parked, &at);
    if (iterator->looks_past_end) {
        iterator->pipeline = parked.pipeline;
    } else {
        rf_pipeline_close(parked.pipeline);
        RF_TRY(rf_pipeline_open(&loader->config, &loader->stats, &iterator->pipeline, error));
        rf_pipeline_seek(iterator->pipeline, at.plan, &iterator->next);
    }
    rf_lock();
    if (loader->at.generation == at.generation)
        loader->at.current = loader->at.mark;
    rf_unlock();
    allow(iterator);
    return RF_OK;
}

rf_status rf_iterator_open(rf_loader *loader, rf_iterator **iterator, rf_error *error)
{
    rf_iterator *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    fresh->loader = rf_loader_retain(loader);
    fresh->opened_at = rf_consumer_now();
    const rf_status status = start(fresh, error);
    if (status == RF_OK)
        *iterator = fresh;
    else
        rf_iterator_close(fresh);
    return status;
}

void rf_iterator_close(rf_iterator *iterator)
{
    if (!iterator)
        return;
    rf_parked own = {iterator->pipeline, iterator->next, iterator->generation};
    if (iterator->looks_past_end && iterator->next.epoch == iterator->end_epoch &&
        iterator->failure.status == RF_OK)
        own = swap_parked(iterator->loader, own);
    rf_pipeline_close(own.pipeline);
    rf_column_free(&iterator->filler);
    rf_plan_release(iterator->plan);
    rf_loader_close(iterator->loader);
    rf_free(iterator);
}

/* ---- Fetching ---- */

static void follow_loader(rf_iterator *iterator)
{
    const rf_loader *loader = iterator->loader;
    if (loader->generation == iterator->generation)
        return;
    rf_lock();
    rf_plan *old = loader->reset_generation <= iterator->generation ? iterator->plan : NULL;
    if (old) {
        iterator->plan = rf_plan_retain(loader->at.plan);
        iterator->generation = loader->at.generation;
        iterator->handed = loader->at.mark;
        iterator->has_one_batch = false;
        iterator->fetched_batches = iterator->handed_batches;
        iterator->fetched_rows[iterator->handed_batches % COUNTED_AHEAD] = iterator->handed_rows;
        iterator->next = next_batch(iterator, iterator->handed);
    }
    rf_unlock();
    if (!old)
        return;
    rf_pipeline_seek(iterator->pipeline, iterator->plan, &iterator->next);
    rf_plan_release(old);
    allow(iterator);
}

static bool is_on_readers(const rf_config *config)
{
    bool remote = false;
    for (size_t i = 0; i < config->source_count; i++)
        remote |= rf_dataset_source_kind(config->sources[i].dataset) == RF_SOURCE_REMOTE;
    return remote;
}

/* A consumer that trains will come back for another epoch, and leaves the threads time to start
 * it. One that only reads would pay for a window that it may never ask for. */
static void watch_consumer(rf_iterator *iterator)
{
    if (iterator->looks_past_end || iterator->loader->has_one_epoch)
        return;
    const int64_t now = rf_consumer_now(), waited = iterator->loader->stats.wait;
    if (iterator->first_batch_at == 0) {
        iterator->first_batch_at = now;
        iterator->waited_before = waited;
    }
    const int64_t waiting = waited - iterator->waited_before;
    const int64_t busy = now - iterator->first_batch_at - waiting;
    const int64_t start = iterator->first_batch_at - iterator->opened_at;
    if (busy > SLOW_CONSUMER_NANOSECONDS && busy > SLOW_CONSUMER_STARTS * rf_max(start, waiting) &&
        !is_on_readers(&iterator->loader->config)) {
        iterator->looks_past_end = true;
        allow(iterator);
    }
}

static int64_t deadline_after(double seconds)
{
    return seconds >= 0 && seconds < 1e9 ? rf_now() + (int64_t)(seconds * 1e9) : RF_NO_DEADLINE;
}

/* Batches may count from 0 again after a change of shape, so what was handed out counts too. */
static uint64_t batch_seed(const rf_loader_options *options, const rf_position *at)
{
    const int64_t parts[] = {at->epoch, options->rank, at->handed, at->batch, at->link};
    uint64_t seed = ~options->seed;
    for (size_t i = 0; i < RF_COUNT_OF(parts) - (at->link == 0); i++)
        seed = rf_derive(seed, (uint64_t)parts[i]);
    return seed >> 1;
}

static int64_t most_skipped(const rf_config *config)
{
    if (config->options.max_skipped != RF_AUTO)
        return config->options.max_skipped;
    int64_t rows = 0;
    for (const rf_link *link = config->links; link < config->links + config->link_count; link++) {
        const bool is_set = link->units > 0 && !config->options.batching;
        rows += is_set ? link->units : 0;
        for (size_t i = 0; !is_set && i < link->source_count; i++)
            rows += rf_dataset_rows(link->sources[i].dataset);
    }
    return rows / config->shape.world_size / DEFAULT_SKIPPED_PART;
}

static rf_status make_up_losses(rf_iterator *iterator, rf_cut_batch *rows, rf_error *error)
{
    const rf_config *config = &iterator->loader->config;
    iterator->skipped += rows->skipped_rows;
    iterator->loader->stats.skipped += rows->skipped_rows;
    if (rows->skipped_rows > 0 && iterator->skipped > most_skipped(config))
        return rf_fail(
            error, RF_DAMAGED,
            "this rank has skipped %" PRId64 " rows in this epoch, but max_skipped is %" PRId64
            ". The warnings name the files: repair or remove them, or raise max_skipped.",
            iterator->skipped, most_skipped(config));
    if (rows->lacking > 0)
        return rf_cut_batch_fill(rows, &iterator->filler, error);
    if (!config->sources->options.skips && !iterator->plan->resumed.link)
        return RF_OK;
    rf_column_free(&iterator->filler);
    RF_TRY(rf_column_init(&iterator->filler, config->dense, error));
    return rf_column_append(&iterator->filler, &rows->table, rows->table.length - 1, 1, error);
}

static void count_fetched(rf_iterator *iterator, int64_t rows)
{
    const int64_t before = iterator->fetched_batches;
    iterator->fetched_rows[(before + 1) % COUNTED_AHEAD] =
        iterator->fetched_rows[before % COUNTED_AHEAD] + rows;
    iterator->fetched_batches++;
}

rf_status rf_iterator_fetch_rows(rf_iterator *iterator, double timeout, rf_cut_batch *rows,
                                 rf_batch *batch, rf_error *error)
{
    *rows = (rf_cut_batch){0};
    if (rf_pipeline_is_inherited(iterator->pipeline))
        return rf_fail(error, RF_INVALID,
                       "this iteration was started before a fork, and its threads stayed in the "
                       "parent process. Start a new one.");
    RF_TRY(rf_pass_on(&iterator->failure, error));
    follow_loader(iterator);
    const rf_position at = iterator->next;
    if (at.epoch >= iterator->end_epoch)
        return rf_fail(error, RF_END, "there are no more batches.");
    const bool marks_repeats = rf_plan_marks_repeats(iterator->plan, &at);
    rf_status status = rf_pipeline_take(iterator->pipeline, deadline_after(timeout), rows, error);
    if (status == RF_OK && marks_repeats)
        status = make_up_losses(iterator, rows, error);
    if (status != RF_OK && status != RF_TIMEOUT && status != RF_NEEDS_ROWS)
        iterator->failure = *error;
    RF_TRY(status);
    rf_cut_batch_adopt_type(rows, iterator->loader->config.dense);
    *batch = (rf_batch){.valid_rows = rows->valid_rows,
                        .marks_repeats = marks_repeats,
                        .seed = batch_seed(&iterator->loader->config.options, &at),
                        .epoch = at.epoch,
                        .step = at.batch};
    iterator->next = next_batch(iterator, rf_plan_after_batch(iterator->plan, at));
    iterator->skipped *= iterator->next.epoch == at.epoch;
    watch_consumer(iterator);
    count_fetched(iterator, rows->valid_rows);
    return RF_OK;
}

rf_status rf_iterator_fetch(rf_iterator *iterator, double timeout, rf_batch *batch, rf_error *error)
{
    const rf_loader_options *options = &iterator->loader->config.options;
    rf_cut_batch rows;
    rf_status status = rf_iterator_fetch_rows(iterator, timeout, &rows, batch, error);
    if (status == RF_OK &&
        (status = rf_cut_batch_export(&rows, options->batching && rf_is_pack(options->batching),
                                      options->layout, batch, error)) != RF_OK) {
        iterator->fetched_batches--;
        iterator->failure = *error;
    }
    rf_cut_batch_free(&rows);
    return status;
}

bool rf_iterator_may_repeat(const rf_iterator *iterator)
{
    const rf_plan *plan = iterator->plan;
    bool may = rf_plan_marks_repeats(plan, &iterator->next);
    for (size_t i = 0; i < plan->config->link_count; i++)
        may |= rf_plan_marks_repeats(plan, &(rf_position){.epoch = -1, .link = (int64_t)i});
    return may;
}

/* ---- Handing out, under rf_lock() ---- */

/* An iteration that set_epoch or a state has overtaken moves nothing. */
static void move_to(rf_iterator *iterator, rf_position position, bool finishes_epoch)
{
    rf_loader *loader = iterator->loader;
    iterator->handed = position;
    if (loader->at.generation != iterator->generation)
        return;
    loader->at.current = position;
    position.epochs_done = 0;
    if (finishes_epoch && iterator->plan->parts > 1) /* The turns of parts start afresh. */
        position.batch = rf_plan_start(iterator->plan, position.epoch, 0).batch;
    if (position.epoch == iterator->end_epoch)
        loader->at.current = position;
    if (finishes_epoch) {
        loader->at.mark = position;
        loader->has_strayed = true;
    }
}

static void hand_out(rf_iterator *iterator)
{
    /* A peek at an only batch must not finish its epoch. */
    const bool may_finish = !iterator->has_one_batch;
    const rf_position at = next_batch(iterator, iterator->handed);
    if (at.epoch != iterator->handed.epoch)
        move_to(iterator, at, may_finish);
    const rf_position after = rf_plan_after_batch(iterator->plan, at);
    move_to(iterator, after, may_finish && after.epoch != at.epoch);
    const int64_t rows = iterator->fetched_rows[++iterator->handed_batches % COUNTED_AHEAD];
    iterator->loader->stats.batches++;
    iterator->loader->stats.rows += rows - iterator->handed_rows;
    iterator->handed_rows = rows;
}

rf_status rf_iterator_commit(rf_iterator *iterator, rf_error *error)
{
    rf_status status = RF_OK;
    rf_lock();
    if (iterator->handed_batches < iterator->fetched_batches) {
        hand_out(iterator);
    } else if (next_batch(iterator, iterator->handed).epoch < iterator->end_epoch) {
        status = RF_INVALID;
    } else {
        if (iterator->has_one_batch || iterator->handed.epoch < iterator->end_epoch)
            move_to(iterator, next_batch(iterator, iterator->handed), true);
        iterator->has_one_batch = false;
        iterator->loader->iterations_ended++;
    }
    rf_unlock();
    return status == RF_OK ? RF_OK : rf_fail(error, status, "there is no fetched batch to commit.");
}

rf_status rf_iterator_next(rf_iterator *iterator, double timeout, rf_batch *batch, rf_error *error)
{
    const rf_status status = rf_iterator_fetch(iterator, timeout, batch, error);
    if (status == RF_OK || status == RF_END)
        RF_TRY(rf_iterator_commit(iterator, error));
    return status;
}

/* ---- Remote readers ---- */

rf_status rf_iterator_stretch(rf_iterator *iterator, size_t source, rf_stretch *stretch,
                              rf_error *error)
{
    return rf_pipeline_stretch(iterator->pipeline, source, stretch, error);
}

size_t rf_iterator_starved(const rf_iterator *iterator)
{
    return rf_pipeline_starved(iterator->pipeline);
}

rf_status rf_iterator_supply(rf_iterator *iterator, size_t source, struct ArrowArray *array,
                             rf_error *error)
{
    return rf_pipeline_supply(iterator->pipeline, source, array, error);
}
