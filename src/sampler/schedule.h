/* Which source of a mix fills each of a rank's slots, where ranks take contiguous runs.
 *
 * A source's n-th row may come once its share reaches n - 1 and must come before its share passes
 * n. Each slot goes to the source whose deadline is earliest, which meets every deadline, so a
 * count is always less than one row from its share. */
#ifndef RF_SAMPLER_SCHEDULE_H
#define RF_SAMPLER_SCHEDULE_H

#include "base/error.h"

/* A positive weight's least part of the total. Seeking takes time in proportion to its inverse. */
#define RF_LEAST_SHARE 1e-7
#define RF_MAX_WEIGHT ((int64_t)1 << 50)

typedef struct rf_schedule {
    int64_t slot; /* The next. */
    size_t source_count;
    int64_t total_weight;
    struct rf_quota {
        int64_t weight;
        int64_t count;             /* Its slots before `slot`. */
        int64_t release, deadline; /* Of its next row. */
        /* Slots from one row to the next, rounded up, and what rounding added to that and to the
         * deadline, in units of 1 / weight. So a step needs no division. */
        int64_t period, period_excess, deadline_excess;
    } *quotas;
} rf_schedule;

/* Whole numbers in the ratios of `weights`, which are finite, not negative and not all zero. */
void rf_schedule_weights(const double *weights, size_t count, int64_t *whole);

rf_status rf_schedule_init(rf_schedule *schedule, const int64_t *weights, size_t count,
                           rf_error *error);
void rf_schedule_free(rf_schedule *schedule);

void rf_schedule_seek(rf_schedule *schedule, int64_t slot);
/* The source of the next slot. */
size_t rf_schedule_next(rf_schedule *schedule);

#endif
