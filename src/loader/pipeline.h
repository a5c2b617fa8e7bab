/* Works ahead of one consumer. A planning task asks the sampler what the next batches hold, and
 * leases that from the readers. Once a job's leases are ready, workers run the batcher on it. The
 * consumer takes the batches in order, so a failure reaches it in order too. */
#ifndef RF_LOADER_PIPELINE_H
#define RF_LOADER_PIPELINE_H

#include "batcher/batcher.h"
#include "loader/plan.h"

typedef struct rf_pipeline rf_pipeline;

/* It does nothing until it is sent to a position. The config and `stats` outlive it. */
rf_status rf_pipeline_open(const rf_config *config, rf_stats *stats, rf_pipeline **pipeline,
                           rf_error *error);
/* In a forked child this leaves the memory alone, since its locks may be held for good. */
void rf_pipeline_close(rf_pipeline *pipeline);
bool rf_pipeline_is_inherited(const rf_pipeline *pipeline);

/* Drops the batches that are ahead, and goes on from a position of a settled plan. It keeps the
 * windows that have been read. */
void rf_pipeline_seek(rf_pipeline *pipeline, rf_plan *plan, const rf_position *position);
/* Lets it work on the epochs before this one. */
void rf_pipeline_allow(rf_pipeline *pipeline, int64_t end_epoch);

/* Moves the next batch, which is allowed, to `batch`. After a failure nothing is consumed. */
rf_status rf_pipeline_take(rf_pipeline *pipeline, int64_t deadline, rf_cut_batch *batch,
                           rf_error *error);

/* As rf_iterator_stretch, rf_iterator_starved and rf_iterator_supply. */
rf_status rf_pipeline_stretch(rf_pipeline *pipeline, size_t source, rf_stretch *stretch,
                              rf_error *error);
size_t rf_pipeline_starved(const rf_pipeline *pipeline);
rf_status rf_pipeline_supply(rf_pipeline *pipeline, size_t source, struct ArrowArray *array,
                             rf_error *error);

#endif
