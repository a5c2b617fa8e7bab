/* The settings that a loader's options come to. Orders depend on them, so a released rule is never
 * changed; golden tests pin each. */
#ifndef RF_READER_DEFAULTS_H
#define RF_READER_DEFAULTS_H

#include "reader/input.h"

int64_t rf_auto_shards(const rf_loader_options *options);
/* Of the loader's `shards`, which may be 0, those that one source gets. */
int64_t rf_source_shards(const rf_input_options *options, int64_t shards);

/* Of those, as many as so many units can fill. */
int64_t rf_filled_shards(const rf_input_options *options, int64_t shards, int64_t units);

int64_t rf_default_window_rows(const rf_input_options *options, const rf_costs *costs);
/* These two complete an input's settings: before its clusters are found, and after. `load` is how
 * many sequences or budgets its rows come to. */
void rf_default_cluster_size(rf_input *input, double load);
void rf_default_window(rf_input *input);

/* The bytes that the input's window stands for. */
int64_t rf_input_budget(const rf_input *input);
/* The bytes that one of so many units takes once it is decoded. */
int64_t rf_decoded_unit_bytes(const rf_input *input, double units);
/* The fewest rows of a block that are worth a read of their own; INT64_MAX if none may be split. */
int64_t rf_least_split(const rf_input *input);

#endif
