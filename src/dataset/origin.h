/* Where a dataset's source rows come from: Parquet files, memory, or another machine.
 *
 * An origin has columns and row groups, and knows nothing of filters or expressions. It is
 * counted, immutable, and shared by every dataset made from it. Each kind embeds rf_origin as its
 * first member. */
#ifndef RF_DATASET_ORIGIN_H
#define RF_DATASET_ORIGIN_H

#include "base/math.h"
#include "dataset/scan.h"
#include "expr/program.h"

#define RF_MAX_ROWS (INT64_C(1) << 56)

typedef struct rf_origin rf_origin;
struct rf_filter;

/* What one scan keeps in an origin. Each kind casts its own struct to this. */
typedef struct rf_place rf_place;

/* Consecutive rows of a row group, counted from its start and whatever a filter keeps. */
typedef struct rf_group_span {
    int64_t group, first, count;
} rf_group_span;

/* One column's share of rf_costs. */
typedef struct rf_column_cost {
    int64_t row_bytes, place_bytes, seek_bytes, encoded_bytes;
    bool seems_narrow;
} rf_column_cost;

/* Costs come from what files claim, so their sums stop here rather than overflow. */
#define RF_COST_LIMIT ((int64_t)1 << 52)

static inline int64_t rf_add_costs(int64_t a, int64_t b)
{
    return rf_min(rf_clamp(a, 0, RF_COST_LIMIT) + rf_clamp(b, 0, RF_COST_LIMIT), RF_COST_LIMIT);
}

/* Rows of one group that a predicate may keep or surely keeps, in ascending runs. */
typedef struct rf_candidates {
    struct rf_candidate {
        int64_t first, count;
        rf_match verdict;
    } *runs;
    size_t count, capacity;
} rf_candidates;

/* Joins the run to the last one where it can. RF_MATCH_NONE adds nothing. */
rf_status rf_candidates_add(rf_candidates *candidates, int64_t first, int64_t count,
                            rf_match verdict, rf_error *error);

/* `column` is a field of the schema; `slot` is a position in the `columns` of open_place. */
typedef struct rf_origin_functions {
    /* Frees the origin, which may be half built. */
    void (*destroy)(rf_origin *origin);
    /* Estimates a column from the given row groups, which ascend and are not empty. */
    rf_status (*estimate)(const rf_origin *origin, int32_t column, const int64_t *groups,
                          int64_t group_count, rf_column_cost *cost, rf_error *error);
    /* `columns` and `io`, which may be NULL, outlive the place. */
    rf_status (*open_place)(const rf_origin *origin, const int32_t *columns, int32_t count,
                            rf_io *io, rf_place **place, rf_error *error);
    void (*close_place)(rf_place *place);
    /* Appends to `out`, of the column's type. Different slots may be read at once. */
    rf_status (*read)(rf_place *place, int32_t slot, rf_group_span rows, rf_column *out,
                      rf_error *error);

    /* The rest may be NULL. The first five are as in scan.h; `rows` is borrowed for the call. */
    void (*fetch)(rf_place *place, const rf_group_span *rows, int64_t count);
    void (*prefetch)(rf_place *place, const rf_group_span *rows, int64_t count, rf_pool *fetch_pool,
                     rf_pool *pool, rf_task *then, int priority);
    int64_t (*park)(rf_place *place, int32_t slot);
    void (*trim)(rf_place *place, int32_t slot);
    void (*rest)(rf_place *place);
    /* Fails if it is known, without reading rows, that the column cannot be read in a group. */
    rf_status (*check)(const rf_origin *origin, int32_t column, const int64_t *groups,
                       int64_t group_count, rf_error *error);
    /* Whether a flat column is known to hold a null in a group. */
    bool (*has_nulls)(const rf_origin *origin, int32_t column, int64_t group);
    /* Adds what statistics leave of a group. Without this function, every row is tested. */
    rf_status (*judge)(const rf_origin *origin, const rf_program *predicate, int64_t group,
                       rf_io *io, rf_candidates *candidates, rf_error *error);
    /* Gives a filter those of its masks that were found before. */
    rf_status (*recall)(const rf_origin *origin, struct rf_filter *filter, rf_error *error);
} rf_origin_functions;

/* What the pointers point to belongs to the embedding struct. */
struct rf_origin {
    const rf_origin_functions *functions;
    _Atomic int64_t references; /* Starts at 1. */
    rf_residence residence;
    const rf_type *schema; /* A struct. Its fields may be RF_UNREADABLE. */

    int64_t group_count;         /* A group may be empty. */
    const int64_t *group_starts; /* Each group's first row, then the number of rows. */
    const int64_t *group_files;  /* Each group's index in `paths`, or NULL. */
    size_t file_count;
    const char *const *paths;

    rf_identity identity;  /* Of all its rows. A copy of a dataset has that dataset's. */
    uint64_t fingerprint;  /* Changes when the data may have: it covers paths and versions. */
    uint64_t footers_hash; /* Tells most rewritten files, yet is the same for copies. Or 0. */
};

static inline rf_origin *rf_origin_retain(const rf_origin *origin)
{
    rf_origin *shared = (rf_origin *)origin;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

static inline void rf_origin_release(rf_origin *origin)
{
    if (origin && atomic_fetch_sub(&origin->references, 1) == 1)
        origin->functions->destroy(origin);
}

static inline int64_t rf_group_size(const rf_origin *origin, int64_t group)
{
    return origin->group_starts[group + 1] - origin->group_starts[group];
}

#endif
