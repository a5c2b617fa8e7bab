/* The source of every dataset that is RF_SOURCE_MEMORY: Arrow data, a mapped cache, or decoded
 * files. Its rows lie in record batches, which are tables of any length. Its row groups have
 * nothing to do with them, so no order depends on how the rows happened to be cut. */
#ifndef RF_DATASET_MEMORY_TABLE_H
#define RF_DATASET_MEMORY_TABLE_H

#include "dataset/parallel_scan.h"
#include "dataset/scan.h"

typedef struct rf_record_batch {
    int64_t first;
    rf_column table;
} rf_record_batch;

typedef struct rf_memory_table {
    rf_source source;
    rf_arena arena; /* Holds all that `source` points to, and `batch_starts`. */
    rf_record_batch *batches;
    size_t batch_count, batch_capacity;
    int64_t *batch_starts; /* Once sealed: each batch's first row, then the number of rows. */
    bool foreign;          /* The rows are a caller's, and the fingerprint only samples them. */
    rf_dataset *original;  /* Of a cache of files: it knows where each row came from. */
} rf_memory_table;

/* A source with no schema, rows or groups yet. Free it with rf_source_release. */
rf_status rf_memory_table_new(rf_memory_table **memory, rf_error *error);
/* One with a copy of `schema`, and the blocks, files and identity of `dataset`. */
rf_status rf_memory_table_like(const rf_dataset *dataset, const rf_type *schema,
                               rf_memory_table **memory, rf_error *error);
/* Takes `table`, also on failure, whose type equals the schema. Pieces may come in any order. */
rf_status rf_memory_table_add(rf_memory_table *memory, int64_t first, rf_column *table,
                              rf_error *error);
/* Sorts the batches. RF_DAMAGED unless they are exactly rows 0 to `rows` - 1. */
rf_status rf_memory_table_seal(rf_memory_table *memory, int64_t rows, rf_error *error);

static inline int64_t rf_memory_table_batch_of(const rf_memory_table *memory, int64_t row)
{
    return rf_find_run(memory->batch_starts, (int64_t)memory->batch_count, row);
}

/* Decodes a dataset's source columns or its outputs. */
rf_status rf_memory_table_decode(const rf_dataset *dataset, const rf_parallel_scan_options *options,
                                 rf_memory_table **memory, rf_error *error);

/* rf_dataset_gather for source columns `first` to `end` - 1. It leaves the table's own length. */
rf_status rf_gather_columns(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                            int32_t first, int32_t end, rf_column *sources, rf_error *error);

#endif
