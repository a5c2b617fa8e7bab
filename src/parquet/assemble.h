/* From a leaf's levels and values to the validity and offsets of the columns above it. */
#ifndef RF_PARQUET_ASSEMBLE_H
#define RF_PARQUET_ASSEMBLE_H

#include "parquet/values.h"

/* The most rows in a run of entries, and the most entries where their levels are spelled out. */
enum { RF_LEVEL_STEP = 4096 };

typedef struct rf_path_step {
    const rf_schema_node *node;
    rf_column *column; /* NULL where an earlier leaf has written this level. */
    /* For a list over several leaves, which must give it the same offsets: the items of this leaf
     * so far, a hash of its offsets, and that of the first leaf's. */
    int64_t items;
    uint64_t hash, first_hash;
} rf_path_step;

/* The nodes from a top-level column down to a leaf. */
typedef struct rf_path {
    int depth;
    rf_path_step steps[RF_MAX_NESTING + 2];
    int last_definition; /* Of the entry before; -1 at first, when there is no row to continue. */
} rf_path;

/* Consecutive entries of a leaf. The first and the last row may be incomplete. */
typedef struct rf_entries {
    int64_t count;
    uint8_t *definitions; /* NULL if each is a value. */
    uint8_t *repetitions; /* Given only if lists lie in lists. */
    int64_t rows;         /* Those that start among the entries. */
    uint32_t *starts;     /* Where each does, with room for one more; NULL without lists. */
} rf_entries;

/* Appends the entries to the path's columns, and overwrites their arrays. */
rf_status rf_assemble(rf_path *path, rf_entries entries, rf_values *values, rf_error *error);

/* How many of at most RF_LEVEL_STEP levels are at least `least`. */
int64_t rf_count_levels(const uint8_t *levels, int64_t count, int least);

#define rf_bad_levels(error)                                                                       \
    rf_fail(error, RF_DAMAGED, "its repetition or definition levels end early or make no sense.")

#endif
