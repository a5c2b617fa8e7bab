/* A loader describes one rank's batches and holds the position; its iterators do the work. */
#ifndef RF_LOADER_LOADER_H
#define RF_LOADER_LOADER_H

#include "loader/pipeline.h"

/* Where a loader stands. A copy holds its plan, and so can be used outside the lock. */
typedef struct rf_bookmark {
    rf_plan *plan;
    rf_position mark;    /* Where an iteration starts. */
    rf_position current; /* After the last batch handed out. */
    int64_t generation;  /* Counts the moves that were not an iterator's own. */
} rf_bookmark;

/* Why the mark moves, other than by iterating. */
typedef enum rf_move {
    RF_MOVE_RESET,  /* Running iterators go on, but no longer move the loader. */
    RF_MOVE_FORWARD /* They follow. */
} rf_move;

/* A pipeline that works ahead on the next iteration, if that starts where it stands. */
typedef struct rf_parked {
    rf_pipeline *pipeline; /* Or NULL. */
    rf_position next;
    int64_t generation;
} rf_parked;

struct rf_loader {
    _Atomic int64_t references;
    rf_config config;
    rf_stats stats;
    _Atomic int64_t generation;       /* The bookmark's, to be read without the lock. */
    _Atomic int64_t iterations_ended; /* Those whose caller asked for a batch after the last. */
    _Atomic bool has_advised;
    bool has_one_epoch; /* So nothing is to be read ahead of the next iteration. */

    /* Under rf_lock(). */
    rf_bookmark at;
    int64_t reset_generation; /* Of the last RF_MOVE_RESET. */
    rf_parked parked;
    /* What led to the mark, unless it `has_strayed`: a state or NULL, and then an epoch or -1. */
    char *loaded_state;
    int64_t epoch_set;
    bool has_strayed;
};

/* It has no plan yet. */
rf_status rf_loader_new(const rf_chain_link *links, size_t count, const rf_loader_options *options,
                        rf_loader **loader, rf_error *error);
rf_loader *rf_loader_retain(rf_loader *loader);

/* The caller releases the plan. */
rf_bookmark rf_loader_bookmark(const rf_loader *loader);
/* The same, once the plan is settled. */
rf_status rf_loader_settled(rf_loader *loader, rf_bookmark *bookmark, rf_error *error);

/* Takes `plan`. */
void rf_loader_move(rf_loader *loader, rf_plan *plan, rf_position position, rf_move move);

#endif
