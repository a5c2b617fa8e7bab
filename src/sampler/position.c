#include "sampler/position.h"

#include <assert.h>
#include <string.h>

#include "base/random.h"
#include "sampler/apportion.h"
#include "sampler/schedule.h"

enum { PHASE_BITS = 30 };

/* With room for one more. */
static void *copy_items(rf_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = rf_arena_alloc(arena, count + 1, size);
    return copy && count > 0 ? memcpy(copy, items, count * size) : copy;
}

static bool copy_cuts(rf_arena *arena, rf_epochs *epochs)
{
    epochs->cuts = copy_items(arena, epochs->cuts, epochs->cut_count, sizeof(rf_cut));
    return epochs->cuts != NULL;
}

rf_status rf_sampling_copy(const rf_sampling *sampling, rf_arena *arena, rf_sampling *copy,
                           rf_error *error)
{
    const size_t count = sampling->source_count;
    *copy = *sampling;
    copy->sources = copy_items(arena, copy->sources, count, sizeof(rf_epochs));
    copy->weights = copy_items(arena, copy->weights, count, sizeof(int64_t));
    copy->eras = copy_items(arena, copy->eras, copy->era_count, sizeof(rf_era));
    bool copied = copy->sources && copy->weights && copy->eras && copy_cuts(arena, &copy->epochs);
    for (size_t i = 0; copied && i < count; i++)
        copied = copy_cuts(arena, &copy->sources[i]);
    return copied ? RF_OK : rf_out_of_memory(error);
}

/* ---- Steps ---- */

rf_split rf_position_split(const rf_sampling *sampling, const rf_position *position)
{
    const rf_epoch_size size = rf_size_of_epoch(&sampling->epochs, position->epoch);
    rf_shape step = sampling->shape;
    step.batch_size *= step.accumulation;
    step.min_batch_size *= step.accumulation;
    rf_split split = rf_split_of(size.units - position->handed, step);
    if (size.shards > 0 && split.steps > 0) {
        /* Earlier steps cannot spare units for the last, since they must not depend on ranks. */
        const int64_t last = split.rows - (split.steps - 1) * step.world_size * step.batch_size;
        split.repeats = rf_max(0, step.world_size * step.min_batch_size - last);
    }
    return split;
}

int64_t rf_position_batches(const rf_sampling *sampling, const rf_position *position)
{
    return rf_position_split(sampling, position).steps * sampling->shape.accumulation;
}

int64_t rf_part_start(const rf_sampling *sampling, const rf_position *position, int64_t part)
{
    const int64_t batches = rf_position_batches(sampling, position) - position->first_batch;
    return position->first_batch + rf_run_start(batches, sampling->parts, part);
}

/* Parts take runs of batches, so that each decodes little. But with shards they take them in turn,
 * so that a consumer which asks each part in turn sees the steps in order. */
int64_t rf_batches_left(const rf_sampling *sampling, const rf_position *position)
{
    if (!rf_is_sharded(sampling, position))
        return rf_part_start(sampling, position, sampling->part + 1) - position->batch;
    const int64_t left = rf_position_batches(sampling, position) - position->batch;
    return rf_ceil_div(rf_max(0, left), sampling->parts);
}

void rf_position_advance(const rf_sampling *sampling, rf_position *position, int64_t count)
{
    count = rf_min(count, rf_batches_left(sampling, position));
    position->batch += count * (rf_is_sharded(sampling, position) ? sampling->parts : 1);
    position->follows_end &= count == 0;
}

void rf_position_enter_part(const rf_sampling *sampling, rf_position *position)
{
    if (rf_is_sharded(sampling, position)) {
        position->batch += sampling->part;
    } else {
        position->first_batch = position->batch;
        position->batch = rf_part_start(sampling, position, sampling->part);
    }
}

rf_position rf_epoch_start(const rf_sampling *sampling, int64_t epoch)
{
    rf_position position = {.epoch = epoch};
    rf_position_enter_part(sampling, &position);
    if (sampling->mixed)
        position.slots = epoch * rf_position_split(sampling, &position).rows;
    return position;
}

rf_position rf_next_epoch(const rf_sampling *sampling, const rf_position *position)
{
    rf_position next = {.epoch = position->epoch + 1, .epochs_done = position->epochs_done + 1};
    rf_position_enter_part(sampling, &next);
    if (sampling->mixed)
        next.slots = position->slots + rf_position_split(sampling, position).rows;
    return next;
}

/* ---- History ---- */

/* Two cuts by the same ranks are one if the first left them level. */
static void add_cut(rf_epochs *epochs, rf_cut cut, bool merges)
{
    assert(epochs->cuts); /* It has room for one more. */
    rf_cut *last = epochs->cut_count > 0 ? &epochs->cuts[epochs->cut_count - 1] : NULL;
    if (merges && last && last->ranks == cut.ranks && last->handed % cut.ranks == 0 &&
        last->shared - last->handed == cut.shared)
        last->handed += cut.handed;
    else if (cut.handed > 0)
        epochs->cuts[epochs->cut_count++] = cut;
}

void rf_position_reshape(rf_sampling *sampling, rf_position *position, rf_shape shape)
{
    const rf_split split = rf_position_split(sampling, position);
    const int64_t ranks = split.shape.world_size, step = position->batch / split.shape.accumulation;
    const bool sharded = rf_is_sharded(sampling, position);
    const int64_t handed = sharded ? rf_min(split.rows, step * ranks * split.shape.batch_size)
                                   : rf_split_handed(&split, step);
    rf_epochs *epochs = &sampling->epochs;
    if (position->handed == 0)
        epochs->cut_count = 0;
    if (epochs->first != position->epoch) {
        epochs->first = position->epoch;
        epochs->first_size = epochs->size;
    }
    const int64_t shared = sharded ? epochs->first_size.units - position->handed : split.rows;
    add_cut(epochs, (rf_cut){sharded ? 1 : ranks, shared, handed}, sharded || sampling->phase > 0);
    position->handed += handed;
    position->batch = position->first_batch = 0;
    if (sampling->mixed)
        position->slots += handed;
    if (position->slots > 0 && !sharded && shape.world_size != ranks) {
        sampling->eras[sampling->era_count++] = (rf_era){ranks, position->slots};
        position->slots = 0;
    }
    sampling->shape = shape;
}

void rf_position_count_steps(const rf_sampling *sampling, rf_position *position)
{
    const rf_shape *shape = &sampling->shape;
    const int64_t step = shape->world_size * shape->batch_size * shape->accumulation;
    if (!rf_is_sharded(sampling, position) || position->handed % step != 0)
        return;
    position->batch += position->handed / step * shape->accumulation;
    position->slots -= sampling->mixed ? position->handed : 0;
    position->handed = 0;
}

int64_t rf_epochs_left(const rf_epochs *epochs)
{
    int64_t left = epochs->first_size.units;
    for (size_t i = 0; i < epochs->cut_count; i++)
        left -= epochs->cuts[i].handed;
    return left;
}

static rf_status draw(rf_epochs *epochs, int64_t ranks, int64_t units, bool merges, rf_arena *arena,
                      rf_error *error)
{
    if (units == 0)
        return RF_OK;
    int64_t left = rf_epochs_left(epochs);
    if (units >= left) {
        epochs->first += 1 + (units - left) / epochs->size.units;
        units = (units - left) % epochs->size.units;
        epochs->first_size = epochs->size;
        epochs->cut_count = 0;
        left = epochs->size.units;
    }
    add_cut(epochs, (rf_cut){ranks, left, units}, merges);
    return copy_cuts(arena, epochs) ? RF_OK : rf_out_of_memory(error);
}

/* An era's slots go to the ranks in turn, and all ranks follow one schedule. */
static rf_status replay_era(rf_sampling *sampling, rf_schedule *schedule, rf_era era,
                            const int64_t *before, rf_arena *arena, rf_error *error)
{
    rf_schedule_seek(schedule, sampling->phase + era.slots / era.ranks);
    const size_t next = rf_schedule_next(schedule);
    for (size_t i = 0; i < sampling->source_count; i++) {
        const int64_t rounds = schedule->quotas[i].count - (i == next) - before[i];
        const int64_t units = era.ranks * rounds + (i == next ? era.slots % era.ranks : 0);
        RF_TRY(draw(&sampling->sources[i], era.ranks, units, sampling->phase > 0, arena, error));
    }
    return RF_OK;
}

rf_status rf_sampling_replay(rf_sampling *sampling, rf_arena *arena, rf_error *error)
{
    if (sampling->era_count == 0)
        return RF_OK;
    int64_t *before = rf_arena_alloc(arena, sampling->source_count, sizeof *before);
    if (!before)
        return rf_out_of_memory(error);
    rf_schedule schedule;
    RF_TRY(rf_schedule_init(&schedule, sampling->weights, sampling->source_count, error));
    rf_schedule_seek(&schedule, sampling->phase);
    for (size_t i = 0; i < sampling->source_count; i++)
        before[i] = schedule.quotas[i].count;
    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && i < sampling->era_count; i++)
        status = replay_era(sampling, &schedule, sampling->eras[i], before, arena, error);
    rf_schedule_free(&schedule);
    sampling->era_count = 0;
    return status;
}

static rf_status draw_apportioned(rf_sampling *sampling, int64_t slots, rf_arena *arena,
                                  rf_error *error)
{
    const size_t count = sampling->source_count;
    int64_t *before = rf_arena_alloc(arena, 2 * count, sizeof *before);
    if (!before)
        return rf_out_of_memory(error);
    rf_apportioner apportioner;
    RF_TRY(rf_apportioner_init(&apportioner, sampling->weights, count, arena, error));
    rf_apportion(&apportioner, sampling->phase, before);
    rf_apportion(&apportioner, sampling->phase + slots, before + count);
    for (size_t i = 0; i < count; i++)
        RF_TRY(draw(&sampling->sources[i], 1, before[count + i] - before[i], true, arena, error));
    return RF_OK;
}

rf_status rf_position_rebase(rf_sampling *sampling, rf_position *position, rf_arena *arena,
                             rf_error *error)
{
    rf_position_reshape(sampling, position, sampling->shape);
    if (rf_is_sharded(sampling, position)) {
        RF_TRY(draw_apportioned(sampling, position->slots, arena, error));
    } else {
        sampling->eras[sampling->era_count++] =
            (rf_era){sampling->shape.world_size, position->slots};
        RF_TRY(rf_sampling_replay(sampling, arena, error));
    }
    position->slots = 0;
    /* Were each schedule begun at its start, frequent changes would starve the rare sources. */
    const uint64_t key = rf_derive((uint64_t)position->epoch, (uint64_t)position->handed);
    sampling->phase = 1 + (int64_t)(key >> (64 - PHASE_BITS));
    return rf_sampling_copy(sampling, arena, sampling, error);
}
