/* Where a dataset's source rows come from: Parquet files, memory, or another machine.
 *
 * A source has columns and row groups, and knows nothing of filters or expressions. It is
 * counted, immutable, and shared by every dataset made from it. Each kind embeds rf_source as its
 * first member. */
#ifndef RF_TABLE_SOURCE_H
#define RF_TABLE_SOURCE_H

#include "base/math.h"
#include "base/threads.h"
#include "expr/program.h"
#include "io/input_file.h"

#define RF_MAX_ROWS (INT64_C(1) << 56)

typedef struct rf_source rf_source;

/* What a saved state must match. None of it depends on where the data lies. */
typedef struct rf_identity {
    uint64_t rows_hash;     /* Of the blocks' ids, so a file that gives no row does not count. */
    const char *where;      /* Every filter in a canonical spelling, or "". */
    char table_version[24]; /* Of a Delta Lake or Iceberg table, in decimal; else "". */
    uint8_t subsets[4];     /* The splits and samples taken so far, without a key and with one. */
    /* What states of the first format hold instead of `rows_hash`. */
    int64_t file_count;
    uint64_t files_hash; /* Relative names, sizes, and each row group's rows. */
    uint64_t kept_hash;  /* Which rows the filters keep. */
} rf_identity;

typedef enum rf_source_kind {
    RF_SOURCE_FILES,
    RF_SOURCE_STORE,
    RF_SOURCE_MEMORY, /* Also a mapped cache. */
    RF_SOURCE_REMOTE  /* An outline: it has no rows to read, and its program does nothing. */
} rf_source_kind;

/* What one scan keeps in a source. Each kind casts its own struct to this. */
typedef struct rf_source_scan rf_source_scan;

/* Consecutive rows of a row group, counted from its start and whatever a filter keeps. */
typedef struct rf_group_span {
    int64_t group, first, count;
} rf_group_span;

/* One column's share of rf_costs. */
typedef struct rf_column_cost {
    int64_t row_bytes, scan_bytes, paused_bytes, seek_bytes, encoded_bytes;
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
        rf_match match;
    } *runs;
    size_t count, capacity;
} rf_candidates;

/* Joins the run to the last one where it can. RF_MATCH_NONE adds nothing. */
rf_status rf_candidates_add(rf_candidates *candidates, int64_t first, int64_t count, rf_match match,
                            rf_error *error);

/* `column` is a field of the schema; `slot` is a position in the `columns` of open_scan. */
typedef struct rf_source_functions {
    /* Frees the source, which may be half built. */
    void (*destroy)(rf_source *source);
    /* Estimates a column from the given row groups, which ascend and are not empty. */
    rf_status (*estimate)(const rf_source *source, int32_t column, const int64_t *groups,
                          int64_t group_count, rf_column_cost *cost, rf_error *error);
    /* `columns` and `io`, which may be NULL, outlive the scan. */
    rf_status (*open_scan)(const rf_source *source, const int32_t *columns, int32_t count,
                           rf_io *io, rf_source_scan **scan, rf_error *error);
    void (*close_scan)(rf_source_scan *scan);
    /* Appends to `out`, of the column's type. Different slots may be read at once. */
    rf_status (*read)(rf_source_scan *scan, int32_t slot, rf_group_span rows, rf_column *out,
                      rf_error *error);

    /* The rest may be NULL. The first five are as in dataset/scan.h; `rows` is borrowed for the
     * call. */
    void (*fetch)(rf_source_scan *scan, const rf_group_span *rows, int64_t count);
    void (*prefetch)(rf_source_scan *scan, const rf_group_span *rows, int64_t count,
                     rf_pool *fetch_pool, rf_pool *pool, rf_task *then, int priority);
    int64_t (*park)(rf_source_scan *scan, int32_t slot);
    void (*trim)(rf_source_scan *scan, int32_t slot);
    void (*rest)(rf_source_scan *scan);
    /* Before any read: lets the scan give nulls for the fields of structs that `program`, whose
     * inputs its columns are, does not use. */
    rf_status (*narrow_scan)(rf_source_scan *scan, const rf_program *program, rf_error *error);
    /* Fails if it is known, without reading rows, that the column cannot be read in a group. */
    rf_status (*check)(const rf_source *source, int32_t column, const int64_t *groups,
                       int64_t group_count, rf_error *error);
    /* Whether a flat column is known to hold a null in a group. */
    bool (*has_nulls)(const rf_source *source, int32_t column, int64_t group);
    /* The items that a list column holds in a group, or -1 if only reading would tell. */
    int64_t (*count_items)(const rf_source *source, int32_t column, int64_t group);
    /* Adds what statistics leave of a group. Without this function, every row is tested. */
    rf_status (*prune)(const rf_source *source, const rf_program *predicate, int64_t group,
                       rf_io *io, rf_candidates *candidates, rf_error *error);
} rf_source_functions;

/* What the pointers point to belongs to the embedding struct. */
struct rf_source {
    const rf_source_functions *functions;
    _Atomic int64_t references; /* Starts at 1. */
    rf_source_kind kind;
    const rf_type *schema; /* A struct. Its fields may be RF_UNREADABLE. */

    int64_t group_count;         /* A group may be empty. */
    const int64_t *group_starts; /* Each group's first row, then the number of rows. */
    const int64_t *group_files;  /* Each group's index in `paths`, or NULL. */
    /* For each group, a hash of its file's relative name, size and footer, and its place there.
     * If NULL, ids follow from `identity.files_hash`. */
    const uint64_t *group_ids;
    /* Or NULL. For each group, a bit for each row that its table has not deleted, or NULL for all.
     */
    const uint64_t *const *live_rows;
    size_t file_count;
    const char *const *paths;

    rf_identity identity;  /* Of all its rows. A copy of a dataset has that dataset's. */
    uint64_t fingerprint;  /* Changes when the data may have: it covers paths and versions. */
    uint64_t footers_hash; /* Tells most rewritten files, yet is the same for copies. Or 0. */
    bool spans_batch;      /* Of an outline: the readers' program needs a whole batch. */
};

static inline rf_source *rf_source_retain(const rf_source *source)
{
    rf_source *shared = (rf_source *)source;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

static inline void rf_source_release(rf_source *source)
{
    if (source && atomic_fetch_sub(&source->references, 1) == 1)
        source->functions->destroy(source);
}

static inline int64_t rf_group_size(const rf_source *source, int64_t group)
{
    return source->group_starts[group + 1] - source->group_starts[group];
}

#endif
