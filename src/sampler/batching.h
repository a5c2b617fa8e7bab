/* Units of several rows: packed sequences, groups, and batches under a budget.
 *
 * Such units are formed within clusters, which are runs of neighbouring rows. A cluster has the
 * same number of units in every epoch, though they are made up anew. So an order can count, deal
 * and shuffle units as it does rows, and a reader needs only their clusters. */
#ifndef RF_SAMPLER_BATCHING_H
#define RF_SAMPLER_BATCHING_H

#include "base/memory.h"

/* A row's size has 32 bits: its tokens under a pack; the bits of a float under a budget; and under
 * groups, 1 if it starts one. */
#define RF_SIZE_LOST UINT32_MAX /* The row could not be read, and is in no unit. */

/* Rows in blocks, as they were when an epoch began. */
typedef struct rf_block_list {
    int64_t count;
    const int64_t *starts; /* Each block's first row, then the number of rows. */
    const bool *starts_file;
    /* Each one's number in today's dataset, or -1 if it is gone. NULL if nothing has changed. */
    const int64_t *numbers;
    /* The tokens that are concatenated from each, or else the units that start in it. They stand
     * in for the sizes of rows that are gone. */
    const int64_t *totals;
} rf_block_list;

static inline bool rf_block_is_gone(const rf_block_list *blocks, int64_t block)
{
    return blocks->numbers && blocks->numbers[block] < 0;
}

typedef struct rf_clusters {
    rf_batching batching; /* Without its texts. */
    int64_t cluster_size; /* Sequences, or budgets, to aim for; under groups, rows. */
    bool by_file;         /* No file has a say in another's units, so any may go. */
    rf_block_list blocks;
    const uint32_t *sizes; /* Of the blocks' rows. To concatenate, their totals are enough. */

    int64_t count;
    int64_t *unit_starts;
    int64_t *row_starts;   /* NULL without `sizes`. */
    int64_t *skipped;      /* Concatenating: each one's first row's tokens before it. */
    int64_t *token_starts; /* Concatenating: of each block. */
} rf_clusters;

/* About how many units the rows come to, from the first half of `clusters`. */
double rf_clusters_load(const rf_clusters *clusters);
/* Fills in the second half of `clusters`, and the blocks' totals, from the first. */
rf_status rf_clusters_find(rf_clusters *clusters, const rf_work *work, rf_arena *arena,
                           rf_error *error);

/* Under a pack, `count` tokens of a row from `offset` on; else `count` rows. */
typedef struct rf_piece {
    uint32_t row, offset, count;
} rf_piece;

/* What a cluster's units are made of in one epoch. */
typedef struct rf_arrangement {
    rf_piece *pieces;
    int64_t *unit_starts; /* Each unit's first piece, then the number of pieces. */
    int64_t unit_count;
} rf_arrangement;

/* A cluster's rows. The first may have given `skipped` tokens to the clusters before. */
typedef struct rf_cluster_rows {
    int64_t first, count, skipped;
    const uint32_t *sizes;
} rf_cluster_rows;

/* Needs `sizes`. */
rf_cluster_rows rf_cluster_rows_of(const rf_clusters *clusters, int64_t cluster);

/* `key` shuffles, unless it is 0. After a failure the arrangement may still be freed. */
rf_status rf_arrange(const rf_clusters *clusters, int64_t cluster, const rf_cluster_rows *rows,
                     uint64_t key, rf_arrangement *arrangement, rf_error *error);
void rf_arrangement_free(rf_arrangement *arrangement);

static inline bool rf_is_pack(const rf_batching *batching)
{
    return batching->kind == RF_PACK_CONCATENATE || batching->kind == RF_PACK_FIT;
}

/* A budget's size as it is kept: rounded up, so that no batch passes its limit. */
uint32_t rf_size_from_number(double number);
double rf_size_to_number(uint32_t size);

#endif
