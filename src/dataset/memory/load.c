/* Decoding a whole dataset into memory. */
#include <pthread.h>

#include "dataset/internal.h"
#include "dataset/memory/memory_table.h"
#include "dataset/parallel_scan.h"

typedef struct loading {
    pthread_mutex_t mutex;
    rf_memory_table *memory; /* Guarded by `mutex`. */
} loading;

static rf_status keep_batch(void *context, int64_t first, rf_column *table, rf_error *error)
{
    loading *load = context;
    rf_column_shrink(table);
    pthread_mutex_lock(&load->mutex);
    const rf_status status = rf_memory_table_add(load->memory, first, table, error);
    pthread_mutex_unlock(&load->mutex);
    return status;
}

rf_status rf_memory_table_decode(const rf_dataset *dataset, const rf_parallel_scan_options *options,
                                 rf_memory_table **memory, rf_error *error)
{
    const rf_type *schema =
        options->outputs ? rf_dataset_output_type(dataset) : rf_dataset_source_type(dataset);
    loading load = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    RF_TRY(rf_memory_table_like(dataset, schema, &load.memory, error));
    rf_status status = rf_parallel_scan(dataset, options, keep_batch, &load, error);
    if (status == RF_OK)
        status = rf_memory_table_seal(load.memory, rf_dataset_rows(dataset), error);
    pthread_mutex_destroy(&load.mutex);
    if (status == RF_OK)
        *memory = load.memory;
    else
        rf_source_release(&load.memory->source);
    return status;
}

rf_status rf_dataset_load(const rf_dataset *dataset, const rf_work *work, rf_io *io,
                          rf_dataset **loaded, rf_error *error)
{
    RF_TRY(rf_check_readable(dataset, "load", error));
    if (rf_dataset_source_kind(dataset) == RF_SOURCE_MEMORY) {
        *loaded = rf_dataset_retain(dataset);
        return RF_OK;
    }
    const rf_parallel_scan_options options = {.stage = "loading", .work = work, .io = io};
    const rf_costs *costs;
    rf_memory_table *memory;
    RF_TRY(rf_dataset_costs(dataset, &costs, error));
    RF_TRY(rf_memory_table_decode(dataset, &options, &memory, error));
    RF_TRY(rf_dataset_over_copy(dataset, &memory->source, loaded, error));
    const rf_status status = rf_dataset_adopt_costs(*loaded, costs, error);
    if (status != RF_OK) {
        rf_dataset_close(*loaded);
        *loaded = NULL;
    }
    return status;
}
