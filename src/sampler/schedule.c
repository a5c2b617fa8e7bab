#include "sampler/schedule.h"

#include <assert.h>
#include <math.h>

#include "base/math.h"
#include "base/memory.h"

enum { WEIGHT_BITS = 50 };

void rf_schedule_weights(const double *weights, size_t count, int64_t *whole)
{
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, weights[i]);
    /* Scaling by a power of two keeps ratios such as 1:1:1 exact. */
    int exponent;
    (void)frexp(largest, &exponent);
    for (size_t i = 0; i < count; i++)
        whole[i] = llround(ldexp(weights[i], WEIGHT_BITS - exponent));
}

static void set_count(const rf_schedule *schedule, struct rf_quota *quota, int64_t count)
{
    quota->count = count;
    quota->release = quota->deadline = INT64_MAX;
    if (quota->weight == 0)
        return;
    const rf_int128 before = (rf_int128)count * schedule->total_weight;
    quota->release = (int64_t)(before / quota->weight);
    quota->deadline = (int64_t)((before + schedule->total_weight - 1) / quota->weight) + 1;
    quota->deadline_excess =
        (int64_t)((rf_int128)quota->deadline * quota->weight - before - schedule->total_weight);
    quota->period = rf_ceil_div(schedule->total_weight, quota->weight);
    quota->period_excess = quota->period * quota->weight - schedule->total_weight;
}

static void count_one_more(struct rf_quota *quota)
{
    quota->count++;
    quota->release = quota->deadline - (quota->deadline_excess > 0);
    quota->deadline_excess += quota->period_excess;
    const bool whole_slot = quota->deadline_excess >= quota->weight;
    quota->deadline_excess -= whole_slot ? quota->weight : 0;
    quota->deadline += quota->period - whole_slot;
}

/* Counts that lie within a row of their shares, though perhaps not those of the true schedule. */
static void guess_counts(rf_schedule *schedule, int64_t slot)
{
    int64_t spare = schedule->slot = slot;
    for (size_t i = 0; i < schedule->source_count; i++)
        spare -= rf_scale(slot, schedule->quotas[i].weight, schedule->total_weight);
    for (size_t i = 0; i < schedule->source_count; i++) {
        struct rf_quota *quota = &schedule->quotas[i];
        const rf_int128 share = (rf_int128)slot * quota->weight;
        const bool rounds_up = spare > 0 && share % schedule->total_weight != 0;
        set_count(schedule, quota, (int64_t)(share / schedule->total_weight) + rounds_up);
        spare -= rounds_up;
    }
}

rf_status rf_schedule_init(rf_schedule *schedule, const int64_t *weights, size_t count,
                           rf_error *error)
{
    *schedule = (rf_schedule){.source_count = count};
    schedule->quotas = rf_alloc(count, sizeof *schedule->quotas);
    if (!schedule->quotas)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++) {
        schedule->quotas[i].weight = weights[i];
        schedule->total_weight += weights[i];
    }
    guess_counts(schedule, 0);
    return RF_OK;
}

void rf_schedule_free(rf_schedule *schedule)
{
    rf_free(schedule->quotas);
    *schedule = (rf_schedule){0};
}

size_t rf_schedule_next(rf_schedule *schedule)
{
    size_t best = 0;
    int64_t earliest = INT64_MAX;
    for (size_t i = 0; i < schedule->source_count; i++) {
        const struct rf_quota *quota = &schedule->quotas[i];
        if (quota->release <= schedule->slot && quota->deadline < earliest) {
            earliest = quota->deadline;
            best = i;
        }
    }
    assert(earliest != INT64_MAX);
    count_one_more(&schedule->quotas[best]);
    schedule->slot++;
    return best;
}

/* A guess differs from the truth only in rows that are free to come and not yet due. Once the
 * longest period has passed they have all come either way, and the two schedules are one. */
void rf_schedule_seek(rf_schedule *schedule, int64_t slot)
{
    int64_t memory = 0;
    for (size_t i = 0; i < schedule->source_count; i++)
        if (schedule->quotas[i].weight > 0)
            memory = rf_max(memory, 2 * (schedule->total_weight / schedule->quotas[i].weight + 2));
    if (slot < schedule->slot || slot - schedule->slot > memory)
        guess_counts(schedule, rf_max(0, slot - memory));
    while (schedule->slot < slot)
        rf_schedule_next(schedule);
}
