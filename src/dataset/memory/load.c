/* Decoding a whole dataset into memory. */
#include <pthread.h>

#include "dataset/internal.h"
#include "dataset/memory/resident.h"
#include "dataset/sweep.h"

typedef struct loading {
    pthread_mutex_t mutex;
    rf_resident *resident; /* Guarded by `mutex`. */
} loading;

static rf_status keep_piece(void *context, int64_t first, rf_column *table, rf_error *error)
{
    loading *load = context;
    rf_column_shrink(table);
    pthread_mutex_lock(&load->mutex);
    const rf_status status = rf_resident_add(load->resident, first, table, error);
    pthread_mutex_unlock(&load->mutex);
    return status;
}

rf_status rf_resident_decode(const rf_dataset *dataset, const rf_sweep_options *options,
                             rf_resident **resident, rf_error *error)
{
    const rf_type *schema =
        options->outputs ? rf_dataset_output_type(dataset) : rf_dataset_source_type(dataset);
    loading load = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    RF_TRY(rf_resident_like(dataset, schema, &load.resident, error));
    rf_status status = rf_sweep(dataset, options, keep_piece, &load, error);
    if (status == RF_OK)
        status = rf_resident_seal(load.resident, rf_dataset_rows(dataset), error);
    pthread_mutex_destroy(&load.mutex);
    if (status == RF_OK)
        *resident = load.resident;
    else
        rf_source_release(&load.resident->source);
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
    const rf_sweep_options options = {.stage = "loading", .work = work, .io = io};
    const rf_costs *costs;
    rf_resident *resident;
    RF_TRY(rf_dataset_costs(dataset, &costs, error));
    RF_TRY(rf_resident_decode(dataset, &options, &resident, error));
    RF_TRY(rf_dataset_over_copy(dataset, &resident->source, loaded, error));
    const rf_status status = rf_dataset_adopt_costs(*loaded, costs, error);
    if (status != RF_OK) {
        rf_dataset_close(*loaded);
        *loaded = NULL;
    }
    return status;
}
