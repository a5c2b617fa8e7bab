/* What the ways of dealing have in common. */
#ifndef RF_SAMPLER_DEALING_H
#define RF_SAMPLER_DEALING_H

#include "sampler/position.h"
#include "sampler/sample.h"

/* Consecutive ones of a rank's units in an epoch, or of all ranks' in a step. */
typedef struct rf_unit_run {
    int64_t first, count;
} rf_unit_run;

/* Embedded first in each way's struct, which lives in the arena that it is opened with. */
typedef struct rf_dealer {
    rf_unit_run (*share_of_step)(struct rf_dealer *dealer, const rf_position *position,
                                 int64_t step);
    /* Adds some of that share to the sample; or, if it is empty, a unit to repeat. */
    rf_status (*add)(struct rf_dealer *dealer, const rf_position *position, rf_unit_run share,
                     rf_sample *sample, rf_error *error);
    void (*close)(struct rf_dealer *dealer); /* May be NULL. */
} rf_dealer;

rf_status rf_contiguous_open(const rf_sampling *sampling, rf_arena *arena, rf_dealer **dealer,
                             rf_error *error);
rf_status rf_sharded_open(const rf_sampling *sampling, rf_arena *arena, rf_dealer **dealer,
                          rf_error *error);

#endif
