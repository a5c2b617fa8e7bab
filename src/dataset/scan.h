/* One place in a dataset: a cursor for each source column, kept from one read to the next so
 * that pages and dictionaries are decoded once. Different columns of a scan may be read by
 * different threads at once, and may be in different blocks. */
#ifndef RF_DATASET_SCAN_H
#define RF_DATASET_SCAN_H

#include "base/threads.h"
#include "dataset/dataset.h"
#include "io/input_file.h"

typedef struct rf_scan rf_scan;

/* Consecutive rows of the dataset inside one block. `first` is the dataset's row number. */
typedef struct rf_rows {
    int64_t block, first, count;
} rf_rows;

/* Opens no file yet. `io` may be NULL. The dataset and the io outlive the scan. */
rf_status rf_scan_open(const rf_dataset *dataset, rf_io *io, rf_scan **scan, rf_error *error);
void rf_scan_close(rf_scan *scan);

/* Appends rows of a source column to `out`. Any rows may be asked for; the next are cheapest. */
rf_status rf_scan_read(rf_scan *scan, int32_t column, rf_rows rows, rf_column *out,
                       rf_error *error);

/* For a dataset in a store: fetches, on `fetch_pool` and in few requests, the bytes that reading
 * these rows of every column will need, then submits `then` to `pool`. No column is read meanwhile.
 * A failure shows when the rows are read. Stop both pools before the scan is closed. */
void rf_scan_prefetch(rf_scan *scan, const rf_rows *rows, int64_t count, rf_pool *fetch_pool,
                      rf_pool *pool, rf_task *then, int priority);

/* The same for a caller that has no pools: it returns once the bytes are there. For local files it
 * asks the kernel to read ahead. */
void rf_scan_fetch(rf_scan *scan, const rf_rows *rows, int64_t count);

/* For a column that is not read for a while: gives the bytes that are worth holding until then. */
int64_t rf_scan_suspend(rf_scan *scan, int32_t column);
/* Frees them, and remembers the place. */
void rf_scan_trim(rf_scan *scan, int32_t column);
/* Lets go of open files once no column is being read, so that idle scans hold no descriptors. */
void rf_scan_close_files(rf_scan *scan);

#endif
