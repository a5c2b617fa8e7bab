/* Which units a batch holds. A sampler answers with ranges of positions in the sources' orders, and
 * does nothing but arithmetic. Any batch may be asked for; the next is cheapest. */
#ifndef RF_SAMPLER_SAMPLER_H
#define RF_SAMPLER_SAMPLER_H

#include "sampler/position.h"
#include "sampler/sample.h"

typedef struct rf_sampler rf_sampler;

/* `sampling` outlives the sampler. */
rf_status rf_sampler_open(const rf_sampling *sampling, rf_sampler **sampler, rf_error *error);
void rf_sampler_close(rf_sampler *sampler);

/* Adds this rank's batch at a position, which must have one. */
rf_status rf_sampler_add(rf_sampler *sampler, const rf_position *position, rf_sample *sample,
                         rf_error *error);

/* This rank's valid units in the position's epoch, from its first step on. */
rf_status rf_sampler_count(rf_sampler *sampler, const rf_position *position, int64_t *units,
                           rf_error *error);

#endif
