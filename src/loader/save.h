/* A loader's sources as states describe them. */
#ifndef RF_LOADER_SAVE_H
#define RF_LOADER_SAVE_H

#include "loader/config.h"
#include "state/state.h"

/* All but the settings, the blocks, the share and what is earlier. */
rf_status rf_describe_source(const rf_link_source *source, rf_arena *arena, rf_saved_source *saved,
                             rf_error *error);

/* It ignores the weights' scale. */
uint64_t rf_hash_weights(const int64_t *weights, size_t count);
int64_t rf_weight_share(const int64_t *weights, size_t count, size_t index);

#endif
