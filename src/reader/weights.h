/* Sample weights become a running total of whole numbers, so that a draw is a search and gives
 * the same row on every machine. */
#ifndef RF_READER_WEIGHTS_H
#define RF_READER_WEIGHTS_H

#include "dataset/dataset.h"

/* For the options' array or column. `*starts` stays as it is if only readers see the column. */
rf_status rf_weight_starts(const rf_dataset *dataset, const rf_loader_options *options,
                           rf_arena *arena, const int64_t **starts, rf_error *error);

#endif
