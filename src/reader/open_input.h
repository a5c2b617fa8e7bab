/* Makes an input: finds its blocks and units, and chooses what its settings leave open. */
#ifndef RF_READER_OPEN_INPUT_H
#define RF_READER_OPEN_INPUT_H

#include "reader/input.h"

/* `settings` has `shards`. If it has no window, the rest is chosen. `earlier` may be NULL. */
rf_status rf_input_open(const rf_dataset *dataset, const rf_input_options *options,
                        const rf_order_settings *settings, const rf_earlier_blocks *earlier,
                        const rf_work *work, rf_input **input, rf_error *error);

/* The input's clusters with their rows' sizes, even if footers made a counting pass needless. */
rf_status rf_input_sized_clusters(const rf_input *input, const rf_clusters **clusters,
                                  rf_error *error);

#endif
