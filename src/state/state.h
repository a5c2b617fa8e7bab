/* A saved position, and its JSON.
 *
 * Nothing in it depends on the rank, the time or where the data lies. Its checksum covers the
 * values as they are written here, so a state may pass through any JSON library.
 *
 * Version 1 spells everything out, and is still written for what it can say (version_1.c). Version
 * 2 has a few readable members, and the rest in a compact string (version_2.c). */
#ifndef RF_STATE_STATE_H
#define RF_STATE_STATE_H

#include "state/saved.h"

rf_status rf_state_write(const rf_state *state, rf_bytes *json, rf_error *error);
/* What `state` points to lives in `arena`. Its position is checked against its own sampling. */
rf_status rf_state_read(const char *json, rf_arena *arena, rf_state *state, rf_error *error);

#endif
