/* The formats of states. Each adds all but the checksum and the closing brace, and reads all but
 * the checksum. A reader names a member that is missing or out of range in `*bad_key`. */
#ifndef RF_STATE_FORMATS_H
#define RF_STATE_FORMATS_H

#include "base/json.h"
#include "state/saved.h"

bool rf_fits_version_1(const rf_state *state);
void rf_add_version_1(rf_builder *json, const rf_state *state);
rf_status rf_read_version_1(const rf_json *root, rf_arena *arena, rf_state *state,
                            const char **bad_key, rf_error *error);

void rf_add_version_2(rf_builder *json, const rf_state *state);
rf_status rf_read_version_2(const rf_json *root, rf_arena *arena, rf_state *state,
                            const char **bad_key, rf_error *error);

/* The member "table_versions", if any source is a table: the version that each is being read at. */
void rf_add_table_versions(rf_builder *json, const rf_state *state);

#endif
