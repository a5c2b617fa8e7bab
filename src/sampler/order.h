/* The order of an epoch: which unit stands at each position. A unit is what batch sizes count: a
 * row, a packed sequence or a group. An order knows nothing of ranks or batches.
 *
 * The units are cut into shards, each with positions of its own, and a shard into streams. In each
 * epoch a stream shuffles its blocks and starts at a random unit, wrapping round. Window w is the
 * w-th slice of every stream, permuted, and the windows in a row are the shard's epoch. So any
 * position is reached by decoding one window, each block is read front to back, and sorted data
 * still gives mixed batches.
 *
 * Saved states depend on every detail here. A change needs a new RF_ORDER_VERSION, with the old
 * order kept for old states. Version 1 is the case of one shard that is not `aligned`. */
#ifndef RF_SAMPLER_ORDER_H
#define RF_SAMPLER_ORDER_H

#include "base/error.h"
#include "sampler/permutation.h"

enum { RF_ORDER_VERSION = 2, RF_MAX_SPREAD = 1 << 16, RF_MAX_WINDOW_ROWS = 1 << 30 };

/* Borrows its arrays. */
typedef struct rf_order {
    const int64_t *block_starts; /* Each block's first unit, then the number of units. */
    int64_t block_count;
    const int64_t *file_starts; /* The same for the files that have units... */
    int64_t file_count;
    const int64_t *shard_starts; /* ...and, from rf_shard_starts, for the shards. */
    int64_t shard_count;
    rf_shuffle shuffle;
    uint64_t seed;
    int64_t window_size, spread; /* Units and streams, of all shards together. */
    bool aligned;                /* Streams start at the edges of blocks, where that is free. */
    /* If set, each position is a draw: a unit's chance is its part of this running total. */
    const int64_t *weight_starts;
} rf_order;

static inline int64_t rf_order_size(const rf_order *order)
{
    return order->block_starts[order->block_count];
}

/* Shards give units in turn. Writes each shard's place in a round: any run of turns goes to evenly
 * spaced shards, so each rank finds its part of a step in the same few. */
void rf_shard_turns(int64_t shards, int64_t *turns);
/* Writes each shard's first unit, then `units`. Sizes differ by one at most; early turns get more.
 */
void rf_shard_starts(int64_t units, int64_t shards, int64_t *starts);

/* Consecutive units of one block. */
typedef struct rf_segment {
    int64_t block, first, count;
    int64_t stream; /* -1 in a window that is one run of units. */
} rf_segment;

/* Positions from `start` on, and the units that they hold. */
typedef struct rf_window {
    int64_t epoch, start, size;
    rf_segment *segments;    /* Laid end to end, they give each unit an index. */
    int64_t *segment_starts; /* Each one's first index, then `size`. */
    size_t segment_count, segment_capacity;
    bool permuted;
    rf_permutation permutation; /* From an index to a position, less `start`. */
    const int64_t *weight_starts;
    uint64_t draw_key;
} rf_window;

/* Cuts long segments into equal ones of about `size` units. No unit's index changes. */
rf_status rf_window_split(rf_window *window, int64_t size, rf_error *error);
int64_t rf_window_index(const rf_window *window, int64_t position);
void rf_window_units(const rf_window *window, int64_t position, int64_t count, int64_t *units);
void rf_window_free(rf_window *window);

/* One shard of an order. It keeps the streams of the last epoch that it was in. */
typedef struct rf_shard {
    rf_order order; /* Cut down to the shard, and counted from its start. */
    int64_t index, first_unit, first_block;
    int64_t epoch;
    int64_t stream_count; /* 0 with one window. */
    struct rf_stream *streams;
    int64_t *part_blocks, *part_starts; /* The streams' parts of blocks, shuffled, end to end. */
} rf_shard;

/* The shard must have units. After a failure it may still be freed. */
rf_status rf_shard_init(rf_shard *shard, const rf_order *order, int64_t index, rf_error *error);
void rf_shard_free(rf_shard *shard);

/* The window that holds a position. Units in order can be cut anywhere, so that window starts there
 * and has up to `limit` of them. It replaces `window`, which is all zeros at first, and may still
 * be freed after a failure. */
rf_status rf_shard_window(rf_shard *shard, int64_t epoch, int64_t position, int64_t limit,
                          rf_window *window, rf_error *error);

#endif
