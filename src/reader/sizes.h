/* The counting pass, which finds each row's size for a batching. A dataset keeps the result, and so
 * does a file beside its index. */
#ifndef RF_READER_SIZES_H
#define RF_READER_SIZES_H

#include "reader/input.h"

/* Compiles what the batching needs of each row, and refuses what cannot be a size or key. */
rf_status rf_check_size_expression(const rf_dataset *dataset, const rf_batching *batching,
                                   rf_error *error);

/* `*known` says whether footers gave each block's tokens, and those are all that is needed.
 * `totals` may be NULL. */
rf_status rf_footer_totals(const rf_dataset *dataset, const rf_input_options *options,
                           int64_t *totals, bool *known, rf_error *error);

/* The sizes last as long as the dataset. */
rf_status rf_find_sizes(const rf_dataset *dataset, const rf_input_options *options,
                        const rf_work *work, const uint32_t **sizes, rf_error *error);
/* Refuses a row that the batching has no room for. */
rf_status rf_check_sizes(const rf_dataset *dataset, const rf_batching *batching,
                         const uint32_t *sizes, rf_error *error);

/* As rf_loader_measure and rf_loader_adopt_sizes. */
rf_status rf_measure_part(const rf_dataset *dataset, const rf_input_options *options,
                          const rf_dataset *values, int part, int parts, const rf_work *work,
                          rf_bytes *bytes, rf_error *error);
rf_status rf_adopt_sizes(const rf_dataset *dataset, const rf_input_options *options,
                         const rf_bytes *parts, size_t count, rf_error *error);

#endif
