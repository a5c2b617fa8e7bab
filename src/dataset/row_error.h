/* Tracing a failure to its row and file, and going on without that row. */
#ifndef RF_DATASET_ROW_ERROR_H
#define RF_DATASET_ROW_ERROR_H

#include "dataset/scan.h"

/* Adds the file that holds `row` and the row's number there, or else its number in the dataset.
 * A negative row adds nothing. Returns the error's status. */
rf_status rf_error_name_file(const rf_dataset *dataset, int64_t row, rf_error *error);

/* Why a row is missing: it is bad, or its file was gone when a state was loaded. */
enum { RF_ROW_SKIPPED = 1, RF_ROW_GONE };

enum { RF_MOST_SKIP_WARNINGS = 100 };

/* The causes that were warned of, under rf_lock(). All zeros is none. */
typedef struct rf_skips {
    uint64_t causes[RF_MOST_SKIP_WARNINGS];
    int count;
} rf_skips;

/* Whether the data is at fault. A store that is down, or denies access, is not bad data. */
bool rf_is_bad_data(const rf_dataset *dataset, const rf_error *error);

/* After reading `rows` failed: RF_OK, with a warning, if they may be skipped. `skips` may be NULL.
 */
rf_status rf_skip_unreadable(rf_skips *skips, const rf_dataset *dataset, rf_rows rows,
                             const rf_error *error);
/* Warns of a row that could not be computed, and that `error` names. */
void rf_skip_failed(rf_skips *skips, const rf_error *error);

#endif
