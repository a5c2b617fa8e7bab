/* Dealing without shards, as version 1 of the order does.
 *
 * Alone, a dataset gives each rank a run of what remains of the epoch. In a mix it has epochs of
 * its own. Each of those is split over all ranks, and as all follow one schedule, they use it up
 * together: no unit comes again before every unit has come. */
#include "sampler/dealing.h"
#include "sampler/schedule.h"

typedef struct source {
    rf_remaining remaining; /* Of its first epoch. */
    int64_t before;         /* Its count in the schedule when the weights were set. */
    int64_t draw;           /* The one that `next` starts with. */
    rf_range next;
    size_t last_range;
} source;

typedef struct contiguous {
    rf_dealer dealer;
    rf_sampling sampling; /* With a mix's eras replayed. */
    rf_schedule schedule;
    source *sources;
} contiguous;

/* An era's slots go to the ranks in turn: slot n of rank r is number n * ranks + r. So the runs of
 * a mix rotate, and over many epochs no rank gets more of the units left over. */
static int64_t run_of(const rf_sampling *sampling, const rf_position *position)
{
    const int64_t ranks = sampling->shape.world_size;
    return (sampling->rank + ranks - position->slots % ranks) % ranks;
}

static rf_unit_run share_of_step(rf_dealer *dealer, const rf_position *position, int64_t step)
{
    const rf_sampling *sampling = &((contiguous *)dealer)->sampling;
    const rf_split split = rf_position_split(sampling, position);
    const int64_t run = run_of(sampling, position), first = rf_split_before(&split, run, step);
    return (rf_unit_run){first, rf_split_before(&split, run, step + 1) - first};
}

/* Up to `count` of the units that an epoch has left, from the `index`-th of a run that stops at
 * `stop`. `remaining` is NULL if it has all. */
static rf_range locate(const rf_remaining *remaining, int64_t epoch, int64_t index, int64_t count,
                       int64_t stop)
{
    rf_range range = {.epoch = epoch, .start = index, .count = count, .stop = stop};
    if (remaining) {
        range.start = rf_remaining_at(remaining, index, &range.count);
        range.stop = rf_remaining_at(remaining, stop - 1, &(int64_t){1}) + 1;
    }
    return range;
}

/* The indices of this process's batches, from `position` on. */
static rf_unit_run share_of_part(const rf_sampling *sampling, const rf_position *position)
{
    const rf_split split = rf_position_split(sampling, position);
    const int64_t batches = split.shape.accumulation, rank = sampling->rank;
    const int64_t end = rf_part_start(sampling, position, sampling->part + 1);
    const int64_t first = rf_split_before(&split, rank, position->batch / batches);
    return (rf_unit_run){rf_run_start(split.rows, split.shape.world_size, rank) + first,
                         rf_split_before(&split, rank, rf_ceil_div(end, batches)) - first};
}

static rf_status add_of_dataset(rf_dealer *dealer, const rf_position *position, rf_unit_run share,
                                rf_sample *sample, rf_error *error)
{
    contiguous *self = (contiguous *)dealer;
    const rf_sampling *sampling = &self->sampling;
    const rf_split split = rf_position_split(sampling, position);
    const rf_position following = rf_next_epoch(sampling, position);
    const rf_unit_run own = share_of_part(sampling, position);
    const rf_unit_run next = share_of_part(sampling, &following);
    int64_t index = rf_run_start(split.rows, split.shape.world_size, sampling->rank) + share.first;
    int64_t stop = own.first + own.count;
    /* A batch without a valid unit repeats the one that follows the run. */
    stop += stop < split.rows && share_of_step(dealer, position, split.steps - 1).count == 0;
    if (share.count == 0) {
        index = index < split.rows ? index : sampling->rank % split.rows;
        stop = index + 1;
    }
    for (const int64_t end = index + rf_max(1, share.count); index < end;) {
        rf_range range = locate(position->handed > 0 ? &self->sources->remaining : NULL,
                                position->epoch, index, end - index, stop);
        range.next_start = next.first;
        range.next_stop = next.first + next.count;
        RF_TRY(rf_sample_add(sample, &range, &self->sources->last_range, error));
        index += range.count;
    }
    return RF_OK;
}

/* The ranks draw in turn, so this rank's draw is number draw * ranks + rank of them all. Gives the
 * range that starts there, and how many of the rank's draws that epoch has left. */
static rf_range locate_draw(const contiguous *self, size_t index, int64_t draw, int64_t *left)
{
    const rf_epochs *epochs = &self->sampling.sources[index];
    const rf_remaining *remaining = &self->sources[index].remaining;
    const int64_t ranks = self->sampling.shape.world_size;
    int64_t number = draw * ranks + self->sampling.rank;
    int64_t epoch = epochs->first, units = rf_remaining_rows(remaining);
    if (number >= units) {
        epoch += 1 + (number - units) / epochs->size.units;
        number = (number - units) % epochs->size.units;
        units = epochs->size.units;
        remaining = NULL;
    }
    const int64_t run = number % ranks, first = rf_run_start(units, ranks, run) + number / ranks;
    *left = rf_run_start(units, ranks, run + 1) - first;
    rf_range range = locate(remaining, epoch, first, *left, first + *left);
    range.source = (int64_t)index;
    return range;
}

static rf_status add_draw(contiguous *self, size_t index, rf_sample *sample, rf_error *error)
{
    source *drawn = &self->sources[index];
    const int64_t draw = self->schedule.quotas[index].count - 1 - drawn->before;
    if (draw != drawn->draw || drawn->next.count == 0) {
        int64_t left;
        drawn->next = locate_draw(self, index, draw, &left);
        const rf_range following = locate_draw(self, index, draw + left, &left);
        if (following.epoch == drawn->next.epoch + 1) {
            drawn->next.next_start = following.start;
            drawn->next.next_stop = following.stop;
        }
    }
    const int64_t left = drawn->next.count;
    drawn->next.count = 1;
    RF_TRY(rf_sample_add(sample, &drawn->next, &drawn->last_range, error));
    drawn->draw = draw + 1;
    drawn->next.start++;
    drawn->next.count = left - 1;
    return RF_OK;
}

static rf_status add_of_mix(rf_dealer *dealer, const rf_position *position, rf_unit_run share,
                            rf_sample *sample, rf_error *error)
{
    contiguous *self = (contiguous *)dealer;
    const rf_sampling *sampling = &self->sampling;
    const int64_t slot =
        (position->slots + run_of(sampling, position)) / sampling->shape.world_size + share.first;
    rf_schedule_seek(&self->schedule, sampling->phase + slot);
    for (int64_t i = 0; i < rf_max(1, share.count); i++)
        RF_TRY(add_draw(self, rf_schedule_next(&self->schedule), sample, error));
    return RF_OK;
}

static void close_contiguous(rf_dealer *dealer)
{
    contiguous *self = (contiguous *)dealer;
    for (size_t i = 0; i < self->sampling.source_count; i++)
        rf_remaining_free(&self->sources[i].remaining);
    rf_schedule_free(&self->schedule);
}

static rf_status start(contiguous *self, rf_arena *arena, rf_error *error)
{
    rf_sampling *sampling = &self->sampling;
    if (sampling->mixed) {
        RF_TRY(rf_sampling_replay(sampling, arena, error));
        RF_TRY(rf_schedule_init(&self->schedule, sampling->weights, sampling->source_count, error));
        rf_schedule_seek(&self->schedule, sampling->phase);
    }
    for (size_t i = 0; i < sampling->source_count; i++) {
        const rf_epochs *epochs = sampling->mixed ? &sampling->sources[i] : &sampling->epochs;
        RF_TRY(rf_remaining_init(&self->sources[i].remaining, epochs->first_size.units,
                                 epochs->cuts, epochs->cut_count, error));
        self->sources[i].before = sampling->mixed ? self->schedule.quotas[i].count : 0;
    }
    return RF_OK;
}

rf_status rf_contiguous_open(const rf_sampling *sampling, rf_arena *arena, rf_dealer **dealer,
                             rf_error *error)
{
    contiguous *self = rf_arena_alloc(arena, 1, sizeof *self);
    if (!self || !(self->sources = rf_arena_alloc(arena, sampling->source_count, sizeof(source))))
        return rf_out_of_memory(error);
    self->dealer =
        (rf_dealer){share_of_step, sampling->mixed ? add_of_mix : add_of_dataset, close_contiguous};
    RF_TRY(rf_sampling_copy(sampling, arena, &self->sampling, error));
    if (start(self, arena, error) != RF_OK) {
        close_contiguous(&self->dealer);
        return error->status;
    }
    *dealer = &self->dealer;
    return RF_OK;
}
