/* How a loader's epochs will go: for each link, its inputs and how they are dealt. A plan is
 * immutable and counted. A state, new weights or another epoch give the loader a new one, so
 * threads need no lock to follow the old. */
#ifndef RF_LOADER_PLAN_H
#define RF_LOADER_PLAN_H

#include "loader/config.h"
#include "sampler/position.h"

typedef struct rf_planned_source {
    const rf_link_source *source;
    rf_input *input; /* NULL until the plan is settled. */
    /* If set, it stands in during one epoch of the source, which began over other data. */
    rf_input *earlier;
    int64_t earlier_epoch;
} rf_planned_source;

typedef struct rf_link_plan {
    const rf_link *link;
    rf_sampling sampling;
    rf_planned_source *sources; /* In the sampling's order. */
    int64_t *places;            /* Theirs in the link. */
} rf_link_plan;

typedef struct rf_plan {
    _Atomic int64_t references;
    rf_arena arena;
    const rf_config *config;
    int64_t shards, part, parts;
    bool settled; /* It has inputs. Without them, only a plan of rows knows its steps. */
    rf_link_plan *links;
    /* If its `link` is set, it stands in for that link with what happened before a resume or new
     * weights: in a chain during `resumed_epoch`, and otherwise for good. */
    rf_link_plan resumed;
    int64_t resumed_epoch;
    _Atomic int64_t units; /* This process's in an epoch, once they have been counted. */
} rf_plan;

/* A plan that is not settled, with no history. Until it is shared, its maker may change it. */
rf_status rf_plan_new(const rf_config *config, int64_t shards, rf_plan **plan, rf_error *error);
rf_status rf_plan_copy(const rf_plan *plan, rf_plan **copy, rf_error *error);
rf_plan *rf_plan_retain(rf_plan *plan);
void rf_plan_release(rf_plan *plan);

/* ---- For its maker ---- */

/* Gives each source that lacks one an input: that of `other`, which may be NULL, or a new one. */
rf_status rf_plan_settle(rf_plan *plan, const rf_plan *other, const rf_work *work, rf_error *error);
/* Replaces a source's input by one with these settings. */
rf_status rf_plan_adopt(rf_planned_source *source, const rf_order_settings *settings,
                        const rf_work *work, rf_error *error);
/* Refuses a plan with no step, or with a weight on a source that has no units. */
rf_status rf_plan_check(const rf_plan *plan, rf_error *error);
void rf_plan_split(rf_plan *plan, int64_t part, int64_t parts);
/* Makes `resumed` a copy of the link's plan at a position, unless it is that plan. */
rf_status rf_plan_fork(rf_plan *plan, const rf_position *position, rf_error *error);
void rf_plan_forget(rf_plan *plan);
/* Sets the sampler's weights from whole ones in the link's own order. */
void rf_link_plan_weigh(rf_link_plan *link, const int64_t *weights);

/* ---- Positions ---- */

const rf_link_plan *rf_plan_at(const rf_plan *plan, const rf_position *position);
const rf_input *rf_planned_input(const rf_planned_source *source, int64_t epoch);
rf_epoch_size rf_input_size(const rf_input *input);

/* Where a link starts in a run that never changed. */
rf_position rf_plan_start(const rf_plan *plan, int64_t epoch, int64_t link);
/* The start of the next link, or else of the next epoch. */
rf_position rf_plan_next_link(const rf_plan *plan, const rf_position *position);
/* The first position from this one on that has a batch, or that lies in `end_epoch`. */
rf_position rf_plan_next_batch(const rf_plan *plan, rf_position position, int64_t end_epoch);
rf_position rf_plan_after_batch(const rf_plan *plan, rf_position position);
/* This process's, to the epoch's end. */
int64_t rf_plan_batches_left(const rf_plan *plan, const rf_position *position);
/* The same for a whole epoch with no history. */
int64_t rf_plan_batches(const rf_plan *plan);
/* An iteration from this position stops before that epoch. */
int64_t rf_plan_end_epoch(const rf_plan *plan, const rf_position *position);
/* Whether batches at a position say which of their rows are valid. */
bool rf_plan_marks_repeats(const rf_plan *plan, const rf_position *position);

#endif
