/* Tracing a failure to its row, and the row to its file. */
#ifndef RF_DATASET_ROW_ERROR_H
#define RF_DATASET_ROW_ERROR_H

#include "dataset/dataset.h"

/* After rf_dataset_compute gave RF_INVALID: the first row of `sources` that fails alone, or -1.
 * `error` then is about that row. */
int64_t rf_failing_row(const rf_dataset *dataset, const rf_column *sources, rf_error *error);

/* After rf_densify gave RF_INVALID: the row that has the null it refused, or -1. */
int64_t rf_refused_null_row(const rf_column *outputs);

/* Puts the file that holds `row`, if there is one, before the message. */
rf_status rf_error_name_file(const rf_dataset *dataset, int64_t row, rf_error *error);

#endif
