#include "state/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "sampler/schedule.h"
#include "state/formats.h"

/* Returns the checksum. */
static uint64_t add_state(rf_builder *json, const rf_state *state, int64_t version)
{
    (version == 1 ? rf_add_version_1 : rf_add_version_2)(json, state);
    return rf_hash_bytes(0, json->data, json->size);
}

rf_status rf_state_write(const rf_state *state, rf_bytes *json, rf_error *error)
{
    rf_builder builder = {0};
    const uint64_t sum =
        add_state(&builder, state, rf_fits_version_1(state) ? 1 : RF_STATE_VERSION);
    rf_builder_print(&builder, ",\"checksum\":\"%016" PRIx64 "\"}", sum);
    return rf_builder_finish(&builder, json, error);
}

static rf_status check_version(const rf_json *root, const char *key, int known, rf_error *error)
{
    const rf_json *version = rf_json_get(root, key, RF_JSON_INTEGER);
    if (!version || version->integer < 1)
        return rf_fail(error, RF_INVALID,
                       "this is not a loader's state, or a damaged one: it has no valid \"%s\". "
                       "Pass what state_dict() returned.",
                       key);
    if (version->integer > known)
        return rf_fail(error, RF_INVALID,
                       "the state comes from a newer rowfeed: its \"%s\" is %" PRId64
                       ", and this release reads up to %d. Upgrade rowfeed.",
                       key, version->integer, known);
    return RF_OK;
}

static rf_status check_sum(const rf_state *state, uint64_t saved, rf_error *error)
{
    rf_builder builder = {0};
    const uint64_t sum = add_state(&builder, state, state->version);
    const bool failed = builder.failed;
    rf_builder_free(&builder);
    if (failed)
        return rf_out_of_memory(error);
    if (sum == saved)
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "the state is damaged or was edited: its checksum is %016" PRIx64
                   ", but its contents give %016" PRIx64 ". Use another checkpoint.",
                   saved, sum);
}

/* Seeking in a mix takes time in inverse proportion to its least share.
 * Half of the limit allows for rounding. */
static bool has_sound_weights(const rf_sampling *sampling)
{
    double total = 0;
    for (size_t i = 0; i < sampling->source_count; i++)
        total += (double)sampling->weights[i];
    for (size_t i = 0; i < sampling->source_count; i++)
        if (sampling->weights[i] > 0 && (double)sampling->weights[i] < total * RF_LEAST_SHARE / 2)
            return false;
    return true;
}

rf_status rf_state_read(const char *json, rf_arena *arena, rf_state *state, rf_error *error)
{
    const rf_json *root;
    if (rf_json_parse(json, arena, &root, error) != RF_OK)
        return rf_error_prefix(error, "the state is damaged");
    RF_TRY(check_version(root, "version", RF_STATE_VERSION, error));
    RF_TRY(check_version(root, "order_version", RF_ORDER_VERSION, error));
    *state = (rf_state){.version = rf_json_get(root, "version", RF_JSON_INTEGER)->integer};
    const char *bad_key = NULL;
    RF_TRY((state->version == 1 ? rf_read_version_1 : rf_read_version_2)(root, arena, state,
                                                                         &bad_key, error));
    if (!bad_key && !has_sound_weights(&state->sampling))
        bad_key = state->version == 1 ? "exact_weight" : "position";
    const rf_json *text = rf_json_get(root, "checksum", RF_JSON_STRING);
    char *end = NULL;
    const uint64_t checksum = text ? strtoull(text->text, &end, 16) : 0;
    if (bad_key || !text || end == text->text || *end)
        return rf_fail(error, RF_INVALID,
                       "the state is damaged: \"%s\" is missing or out of range. Use another "
                       "checkpoint.",
                       bad_key ? bad_key : "checksum");
    return check_sum(state, checksum, error);
}
