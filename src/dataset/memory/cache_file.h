/* The file behind rf_dataset_cache: a dataset's outputs as they lie in columns, so that they are
 * used where they are mapped. It holds no schema; its key says what it is a copy of. */
#ifndef RF_DATASET_CACHE_FILE_H
#define RF_DATASET_CACHE_FILE_H

#include "dataset/memory/memory_table.h"

/* Raise it when the file's layout, or a column's, changes. */
enum { RF_CACHE_VERSION = 2 };

/* An open file. `path` is for messages. */
typedef struct rf_cache_file {
    int descriptor;
    const char *path;
    uint64_t key;
} rf_cache_file;

/* Fills an empty file with the outputs of `dataset`, and syncs it. */
rf_status rf_cache_write(const rf_cache_file *file, const rf_dataset *dataset, const rf_work *work,
                         rf_error *error);

/* Maps the file as the batches of `memory`, an empty likeness of the dataset, and tells that
 * dataset's costs. RF_DAMAGED if it is not what was written. `is_new` spares checking the rows. */
rf_status rf_cache_map(const rf_cache_file *file, bool is_new, const rf_work *work,
                       rf_memory_table *memory, rf_costs *costs, rf_error *error);

#endif
