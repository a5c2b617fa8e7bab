/* How epochs are dealt to ranks and steps, and where a run of training stands in that. It is all
 * arithmetic on a few numbers, which are the same on every rank.
 *
 * There are two ways to deal. With shards, step t of all ranks together holds the next units of
 * every shard, whatever the number of ranks (sharded.c). Without, each rank takes one contiguous
 * run of the epoch (contiguous.c). */
#ifndef RF_SAMPLER_POSITION_H
#define RF_SAMPLER_POSITION_H

#include "base/memory.h"
#include "sampler/split.h"

#define RF_MAX_RANKS ((int64_t)1 << 20)
#define RF_MAX_BATCH_SIZE ((int64_t)1 << 30)
#define RF_MAX_EPOCH ((int64_t)1 << 40)
#define RF_MAX_SLOTS ((int64_t)1 << 61)

typedef struct rf_epoch_size {
    int64_t units;
    int64_t shards; /* 0: contiguous runs. */
} rf_epoch_size;

/* The epochs of a loader, or of one source of a mix. The first may be over data that has changed
 * since, and may have been begun. */
typedef struct rf_epochs {
    rf_epoch_size size;
    int64_t first;
    rf_epoch_size first_size;
    rf_cut *cuts; /* What was handed out of the first. */
    size_t cut_count;
} rf_epochs;

static inline rf_epoch_size rf_size_of_epoch(const rf_epochs *epochs, int64_t epoch)
{
    return epoch == epochs->first ? epochs->first_size : epochs->size;
}

/* A time in which a mix ran on one number of ranks, and the slots that they filled together. */
typedef struct rf_era {
    int64_t ranks, slots;
} rf_era;

/* All that is fixed while a loader runs. A dataset is a mix of one source, whose epochs are the
 * loader's; the sources of a real mix go through theirs at their own pace. */
typedef struct rf_sampling {
    rf_shape shape;
    int64_t rank;
    int64_t part, parts; /* This process's share of the rank's batches. */
    rf_epochs epochs;
    bool mixed;
    size_t source_count;
    rf_epochs *sources; /* Of a mix: as they stood when the weights were set. */
    int64_t *weights;
    int64_t phase; /* Where in the weights' schedule that was; 0 if they never changed. */
    rf_era *eras;  /* Since then, before the current one. Only without shards. */
    size_t era_count;
    /* If `range_stop` is set, the one epoch is just these positions of one shard. */
    int64_t range_shard, range_start, range_stop, first_batch_size;
} rf_sampling;

typedef struct rf_position {
    int64_t epoch;
    int64_t link;        /* Of a chain. */
    int64_t handed;      /* Units of this epoch that runs of other shapes handed out. */
    int64_t batch;       /* The next, of the split of the other units. */
    int64_t first_batch; /* The parts share the batches from this one on. */
    int64_t slots;       /* Filled in a mix's current era before that split. */
    int64_t epochs_done; /* By the iteration that this position lies in. */
    bool follows_end;    /* It was reached by finishing the epoch before. */
} rf_position;

/* The copy's lists each have room for one more item. */
rf_status rf_sampling_copy(const rf_sampling *sampling, rf_arena *arena, rf_sampling *copy,
                           rf_error *error);

static inline bool rf_is_sharded(const rf_sampling *sampling, const rf_position *position)
{
    return rf_size_of_epoch(&sampling->epochs, position->epoch).shards > 0;
}

/* Of the units that the position's epoch has left. Its batches are a rank's whole steps. */
rf_split rf_position_split(const rf_sampling *sampling, const rf_position *position);
int64_t rf_position_batches(const rf_sampling *sampling, const rf_position *position);
/* The batches of this process from the position to the epoch's end. */
int64_t rf_batches_left(const rf_sampling *sampling, const rf_position *position);
/* Without shards: where a part's batches start; with part == parts, the epoch's end. */
int64_t rf_part_start(const rf_sampling *sampling, const rf_position *position, int64_t part);

/* Where an epoch starts in a run that never changed. */
rf_position rf_epoch_start(const rf_sampling *sampling, int64_t epoch);
rf_position rf_next_epoch(const rf_sampling *sampling, const rf_position *position);
/* Moves on by up to `count` of this process's batches, to the epoch's end at most. */
void rf_position_advance(const rf_sampling *sampling, rf_position *position, int64_t count);
/* Turns the position of a whole rank into that of this process's part. */
void rf_position_enter_part(const rf_sampling *sampling, rf_position *position);

/* Rewrites a position, and the history in a fresh copy of its sampling, so that the same units are
 * left for batches of another shape. A step that was begun is taken again. */
void rf_position_reshape(rf_sampling *sampling, rf_position *position, rf_shape shape);
/* With shards, counts what was handed out as this shape's own steps, if it comes to whole ones. */
void rf_position_count_steps(const rf_sampling *sampling, rf_position *position);
/* rf_position_reshape, which also moves all of a mix's history into its sources, so that those and
 * their weights may then change. */
rf_status rf_position_rebase(rf_sampling *sampling, rf_position *position, rf_arena *arena,
                             rf_error *error);

/* What the cuts leave of the first epoch. */
int64_t rf_epochs_left(const rf_epochs *epochs);
/* Moves the sources in a fresh copy of a mix past what its eras drew. */
rf_status rf_sampling_replay(rf_sampling *sampling, rf_arena *arena, rf_error *error);

#endif
