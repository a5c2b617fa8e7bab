/* The source of every dataset that is RF_SOURCE_MEMORY: Arrow data, a mapped cache, or decoded
 * files. Its rows lie in pieces, which are tables of any length. Its row groups have nothing to do
 * with them, so no order depends on how the rows happened to be cut. */
#ifndef RF_DATASET_RESIDENT_H
#define RF_DATASET_RESIDENT_H

#include "dataset/scan.h"
#include "dataset/sweep.h"

typedef struct rf_piece {
    int64_t first;
    rf_column table;
} rf_piece;

typedef struct rf_resident {
    rf_source source;
    rf_arena arena; /* Holds all that `source` points to, and `piece_starts`. */
    rf_piece *pieces;
    size_t piece_count, piece_capacity;
    int64_t *piece_starts; /* Once sealed: each piece's first row, then the number of rows. */
    bool foreign;          /* The rows are a caller's, and the fingerprint only samples them. */
} rf_resident;

/* A source with no schema, rows or groups yet. Free it with rf_source_release. */
rf_status rf_resident_new(rf_resident **resident, rf_error *error);
/* One with a copy of `schema`, and the blocks, files and identity of `dataset`. */
rf_status rf_resident_like(const rf_dataset *dataset, const rf_type *schema, rf_resident **resident,
                           rf_error *error);
/* Takes `table`, also on failure, whose type equals the schema. Pieces may come in any order. */
rf_status rf_resident_add(rf_resident *resident, int64_t first, rf_column *table, rf_error *error);
/* Sorts the pieces. RF_DAMAGED unless they are exactly rows 0 to `rows` - 1. */
rf_status rf_resident_seal(rf_resident *resident, int64_t rows, rf_error *error);

static inline int64_t rf_resident_piece_of(const rf_resident *resident, int64_t row)
{
    return rf_find_run(resident->piece_starts, (int64_t)resident->piece_count, row);
}

/* Decodes a dataset's source columns or its outputs. */
rf_status rf_resident_decode(const rf_dataset *dataset, const rf_sweep_options *options,
                             rf_resident **resident, rf_error *error);

/* rf_dataset_gather for source columns `first` to `end` - 1. It leaves the table's own length. */
rf_status rf_gather_columns(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                            int32_t first, int32_t end, rf_column *sources, rf_error *error);

#endif
