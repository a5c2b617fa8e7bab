/* Tracing a failure to its row, and the row to its file. */
#ifndef RF_DATASET_ROW_ERROR_H
#define RF_DATASET_ROW_ERROR_H

#include "dataset/dataset.h"

/* After rf_densify gave RF_INVALID: the row that has the null it refused, or -1. */
int64_t rf_refused_null_row(const rf_column *column);

/* Adds the file that holds `row` and the row's number there, or else its number in the dataset.
 * A negative row adds nothing. Returns the error's status. */
rf_status rf_error_name_file(const rf_dataset *dataset, int64_t row, rf_error *error);

#endif
