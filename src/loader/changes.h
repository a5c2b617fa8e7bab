/* What differs between a saved state and the loader that is given it. */
#ifndef RF_LOADER_CHANGES_H
#define RF_LOADER_CHANGES_H

#include "loader/plan.h"
#include "state/state.h"

typedef struct rf_changes {
    int64_t link;  /* The state's own or, if that is gone, the next; perhaps one past the last. */
    bool has_link; /* It is the state's own, and the state has a position within it. */
    int64_t *saved_as;  /* For each of that link's sources, its index in the state, or -1... */
    bool *is_changed;   /* ...and whether its data is other than it was. */
    bool any;           /* Data, sources, weights or links differ, and on_change allows that. */
    bool within_link;   /* Some of that is in the state's own link. */
    bool keeps_weights; /* The state's still hold. */
} rf_changes;

/* Refuses what the loader's on_change cannot get past. `earlier` is as in rf_loader_load_over, or
 * NULL. Gives a mix the weights that its state has only as shares. */
rf_status rf_find_changes(const rf_config *config, rf_state *state,
                          const rf_dataset *const *earlier, rf_arena *arena, rf_changes *changes,
                          rf_error *error);

/* Refuses another seed, shuffle or batching, as rf_find_changes does. */
rf_status rf_check_same_options(const rf_config *config, rf_state *state, rf_error *error);

/* Only by its hash, which a state of the first release does not have. */
bool rf_is_saved_data(const rf_state *state, const rf_saved_data *data, const rf_dataset *dataset);

/* Whether nothing of the position's epoch has been handed out. */
bool rf_is_at_epoch_start(const rf_state *state);

#endif
