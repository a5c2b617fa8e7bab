/* Dealing with shards.
 *
 * The units that all ranks have taken are one number. Of those, each source has given its share,
 * and has taken them from its shards in turn. A step is what lies between two such numbers, so it
 * does not depend on the ranks. Its units are lined up by where their shards lie in their sources,
 * and each rank takes a run of the line. So a rank meets the same few shards in every step. */
#include <stdlib.h>

#include "sampler/apportion.h"
#include "sampler/dealing.h"
#include "sampler/order.h"

/* How far the shards of one size of a source's epochs have come. */
typedef struct progress {
    int64_t epochs, rounds, turns;
} progress;

typedef struct source {
    rf_epoch_size size;
    int64_t first_epoch;
    bool is_last_epoch;
    progress before, after; /* The current step. */
} source;

typedef struct shard {
    source *source;
    int64_t source_index, index, turn, units;
    double place; /* In the line. */
    size_t last_range;
} shard;

typedef struct sharded {
    rf_dealer dealer;
    const rf_sampling *sampling;
    source *sources; /* Two for each: its first epoch, if that differs, and the others. */
    shard *shards;
    size_t shard_count;
    rf_apportioner apportioner;
    int64_t *at_phase, *counts[2], counted[2];
} sharded;

static bool differs_at_first(const rf_epochs *epochs)
{
    return epochs->first_size.units != epochs->size.units ||
           epochs->first_size.shards != epochs->size.shards;
}

static progress progress_of(rf_epoch_size size, int64_t units)
{
    if (size.units == 0 || size.shards == 0)
        return (progress){0};
    const int64_t within = units % size.units;
    return (progress){units / size.units, within / size.shards, within % size.shards};
}

static int64_t given_by(const shard *one, const progress *at)
{
    return at->epochs * one->units + at->rounds + (one->turn < at->turns);
}

/* `from` and `to` count units from the start of `epoch`. */
static void set_step(sharded *self, size_t index, int64_t epoch, int64_t from, int64_t to)
{
    const rf_epochs *epochs = &self->sampling->sources[index];
    source *first = &self->sources[2 * index], *later = first + 1;
    const bool apart = epoch == epochs->first && differs_at_first(epochs);
    const int64_t units = apart ? first->size.units : 0;
    first->first_epoch = epoch;
    first->before = progress_of(first->size, rf_min(from, units));
    first->after = progress_of(first->size, rf_min(to, units));
    later->first_epoch = epoch + apart;
    later->before = progress_of(later->size, rf_max(0, from - units));
    later->after = progress_of(later->size, rf_max(0, to - units));
}

static const int64_t *counts_at(sharded *self, int64_t slots, int64_t kept)
{
    const int which =
        self->counted[0] == slots || (self->counted[1] != slots && self->counted[0] != kept) ? 0
                                                                                             : 1;
    if (self->counted[which] != slots)
        rf_apportion(&self->apportioner, self->sampling->phase + slots, self->counts[which]);
    self->counted[which] = slots;
    return self->counts[which];
}

/* Returns the step's units. */
static int64_t enter_step(sharded *self, const rf_position *position, int64_t step)
{
    const rf_sampling *sampling = self->sampling;
    const rf_split split = rf_position_split(sampling, position);
    const int64_t size = split.shape.world_size * split.shape.batch_size;
    const int64_t units = rf_min(size, split.rows - step * size);
    const int64_t from = (sampling->mixed ? position->slots : position->handed) + step * size;
    if (!sampling->mixed) {
        set_step(self, 0, position->epoch, from, from + units);
        return units;
    }
    const int64_t *before = counts_at(self, from, from + units);
    const int64_t *after = counts_at(self, from + units, from);
    for (size_t i = 0; i < sampling->source_count; i++) {
        const rf_epochs *epochs = &sampling->sources[i];
        const int64_t base = epochs->first_size.units - rf_epochs_left(epochs) - self->at_phase[i];
        set_step(self, i, epochs->first, base + before[i], base + after[i]);
    }
    return units;
}

static int64_t units_in_step(const shard *one)
{
    return given_by(one, &one->source->after) - given_by(one, &one->source->before);
}

/* In a short step, equal runs would reach into the neighbours' shards, at the price of a window. So
 * each rank takes what its own have left, if that needs no more repeats. */
static bool take_own(const sharded *self, const rf_split *split, rf_unit_run *share)
{
    const int64_t shards = (int64_t)self->shard_count;
    const int64_t ranks = split->shape.world_size, least = split->shape.min_batch_size;
    if (self->sampling->mixed || shards % ranks != 0)
        return false;
    for (int64_t rank = 0, first = 0, each = shards / ranks; rank < ranks; rank++) {
        int64_t count = 0;
        for (int64_t i = rank * each; i < (rank + 1) * each; i++)
            count += units_in_step(&self->shards[i]);
        if (count > split->shape.batch_size || (split->repeats > 0 ? count > least : count < least))
            return false;
        if (rank == self->sampling->rank)
            *share = (rf_unit_run){first, count};
        first += count;
    }
    return true;
}

static rf_unit_run share_of_step(rf_dealer *dealer, const rf_position *position, int64_t step)
{
    sharded *self = (sharded *)dealer;
    const rf_split split = rf_position_split(self->sampling, position);
    const int64_t units = enter_step(self, position, step);
    const int64_t ranks = split.shape.world_size, rank = self->sampling->rank;
    rf_unit_run share;
    if (units < ranks * split.shape.batch_size && take_own(self, &split, &share))
        return share;
    return (rf_unit_run){rf_run_start(units, ranks, rank), rf_run_size(units, ranks, rank)};
}

/* The shard's units from its `given`-th on, which may reach over several epochs. */
static rf_status add_of_shard(shard *one, int64_t given, int64_t count, rf_sample *sample,
                              rf_error *error)
{
    while (count > 0) {
        const int64_t start = given % one->units;
        const rf_range range = {.source = one->source_index,
                                .shard = one->index,
                                .epoch = one->source->first_epoch + given / one->units,
                                .start = start,
                                .count = rf_min(count, one->units - start),
                                .stop = one->units,
                                .next_stop = one->source->is_last_epoch ? 0 : one->units};
        RF_TRY(rf_sample_add(sample, &range, &one->last_range, error));
        given += range.count;
        count -= range.count;
    }
    return RF_OK;
}

/* The last unit that a shard of this rank gave, which its reader still holds. */
static rf_status add_repeat(sharded *self, rf_sample *sample, rf_error *error)
{
    const rf_sampling *sampling = self->sampling;
    const int64_t count = (int64_t)self->shard_count;
    int64_t i = rf_scale(count, sampling->rank, sampling->shape.world_size);
    while (given_by(&self->shards[i], &self->shards[i].source->after) == 0 ||
           (sampling->mixed && units_in_step(&self->shards[i]) == 0))
        i = (i + 1) % count;
    shard *one = &self->shards[i];
    return add_of_shard(one, given_by(one, &one->source->after) - 1, 1, sample, error);
}

static rf_status add(rf_dealer *dealer, const rf_position *position, rf_unit_run share,
                     rf_sample *sample, rf_error *error)
{
    (void)position; /* share_of_step has entered its step. */
    sharded *self = (sharded *)dealer;
    if (share.count == 0)
        return add_repeat(self, sample, error);
    for (shard *one = self->shards; share.count > 0; one++) {
        const int64_t units = units_in_step(one);
        const int64_t taken = rf_clamp(units - share.first, 0, share.count);
        if (taken > 0)
            RF_TRY(add_of_shard(one, given_by(one, &one->source->before) + share.first, taken,
                                sample, error));
        share = (rf_unit_run){rf_max(0, share.first - units), share.count - taken};
    }
    return RF_OK;
}

static int compare_places(const void *left, const void *right)
{
    const shard *a = left, *b = right;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    return (a->source > b->source) - (a->source < b->source);
}

static rf_status line_up(sharded *self, rf_arena *arena, rf_error *error)
{
    const size_t count = self->sampling->source_count;
    int64_t total = 0, most = 0;
    for (size_t i = 0; i < 2 * count; i++) {
        total += self->sources[i].size.shards;
        most = rf_max(most, self->sources[i].size.shards);
    }
    int64_t *turns = rf_arena_alloc(arena, (size_t)most, sizeof *turns);
    if (!turns || !(self->shards = rf_arena_alloc(arena, (size_t)total, sizeof(shard))))
        return rf_out_of_memory(error);
    for (size_t i = 0; i < 2 * count; i++) {
        const rf_epoch_size size = self->sources[i].size;
        const int64_t index = (int64_t)i / 2;
        if (size.shards > 0)
            rf_shard_turns(size.shards, turns);
        /* Sources with one shard would otherwise all fall to the rank in the middle. */
        const double offset = ((double)index + 0.5) / (double)count;
        for (int64_t k = 0; k < size.shards; k++)
            self->shards[self->shard_count++] =
                (shard){&self->sources[i],
                        index,
                        k,
                        turns[k],
                        rf_run_size(size.units, size.shards, turns[k]),
                        .place = ((double)k + offset) / (double)size.shards};
    }
    qsort(self->shards, self->shard_count, sizeof(shard), compare_places);
    return RF_OK;
}

rf_status rf_sharded_open(const rf_sampling *sampling, rf_arena *arena, rf_dealer **dealer,
                          rf_error *error)
{
    const size_t count = sampling->source_count;
    sharded *self = rf_arena_alloc(arena, 1, sizeof *self);
    source *sources = rf_arena_alloc(arena, 2 * count, sizeof *sources);
    int64_t *counts = rf_arena_alloc(arena, 3 * count, sizeof *counts);
    if (!self || !sources || !counts)
        return rf_out_of_memory(error);
    *self = (sharded){.dealer = {share_of_step, add, NULL},
                      .sampling = sampling,
                      .sources = sources,
                      .at_phase = counts,
                      .counts = {counts + count, counts + 2 * count},
                      .counted = {-1, -1}};
    for (size_t i = 0; i < count; i++) {
        if (differs_at_first(&sampling->sources[i]))
            sources[2 * i] = (source){sampling->sources[i].first_size, .is_last_epoch = true};
        sources[2 * i + 1].size = sampling->sources[i].size;
    }
    RF_TRY(rf_apportioner_init(&self->apportioner, sampling->weights, count, arena, error));
    rf_apportion(&self->apportioner, sampling->phase, self->at_phase);
    RF_TRY(line_up(self, arena, error));
    *dealer = &self->dealer;
    return RF_OK;
}
