/* States that spell everything out: of a dataset or mix, without shards or changes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "sampler/schedule.h"
#include "state/formats.h"

static const char *const shuffle_names[3] = {"none", "window", "global"};
static const char *const remainder_names[3] = {"keep", "drop", "pad"};

/* ---- Writing. Numbers of 64 bits are strings, since not every JSON library keeps them. ---- */

static void add_integer(rf_builder *json, const char *key, int64_t value)
{
    rf_builder_print(json, ",\"%s\":%" PRId64, key, value);
}

static void add_hash(rf_builder *json, const char *key, uint64_t value)
{
    rf_builder_print(json, ",\"%s\":\"%016" PRIx64 "\"", key, value);
}

static void add_text(rf_builder *json, const char *key, const char *text)
{
    rf_builder_print(json, ",\"%s\":", key);
    rf_json_add_string(json, text, strlen(text));
}

static void add_source(rf_builder *json, const rf_saved_source *source, bool mixed, int64_t weight)
{
    rf_builder_print(json, "{\"rows\":%" PRId64, source->data.rows);
    if (mixed) {
        add_text(json, "name", source->name);
        add_integer(json, "weight", source->share);
    }
    add_integer(json, "files", source->files);
    add_hash(json, "files_hash", source->files_hash);
    add_text(json, "where", source->where);
    add_hash(json, "filter_hash", source->filter_hash);
    add_integer(json, "window_rows", source->data.settings.window_size);
    add_integer(json, "spread", source->data.settings.spread);
    if (source->data.rows_hash != 0)
        add_hash(json, "rows_hash", source->data.rows_hash);
    if (mixed && weight > 0)
        add_hash(json, "exact_weight", (uint64_t)weight);
    rf_builder_print(json, "}");
}

static void add_progress(rf_builder *json, const rf_state *state)
{
    const rf_sampling *sampling = &state->sampling;
    add_integer(json, "epoch", state->position.epoch);
    add_integer(json, "step", state->position.batch);
    add_integer(json, "epochs_done", state->position.epochs_done);
    add_integer(json, "world_size", sampling->shape.world_size);
    add_integer(json, "batch_size", sampling->shape.batch_size);
    add_integer(json, "min_batch_size", sampling->shape.min_batch_size);
    add_text(json, "remainder", remainder_names[sampling->shape.remainder]);
    if (sampling->parts > 1)
        rf_builder_print(json, ",\"part\":[%" PRId64 ",%" PRId64 ",%" PRId64 "]", sampling->part,
                         sampling->parts, state->position.first_batch);
    rf_builder_print(json, ",\"cuts\":[");
    for (size_t i = 0; i < sampling->epochs.cut_count; i++) {
        const rf_cut *cut = &sampling->epochs.cuts[i];
        rf_builder_print(json, "%s[%" PRId64 ",%" PRId64 ",%" PRId64 "]", i ? "," : "", cut->ranks,
                         cut->shared, cut->handed);
    }
    rf_builder_print(json, "]");
    if (!sampling->mixed)
        return;
    add_integer(json, "slots", state->position.slots);
    rf_builder_print(json, ",\"eras\":[");
    for (size_t i = 0; i < sampling->era_count; i++)
        rf_builder_print(json, "%s[%" PRId64 ",%" PRId64 "]", i ? "," : "", sampling->eras[i].ranks,
                         sampling->eras[i].slots);
    rf_builder_print(json, "]");
}

bool rf_fits_version_1(const rf_state *state)
{
    const rf_sampling *sampling = &state->sampling;
    bool fits = !state->link && state->shards == 0 && sampling->shape.accumulation == 1 &&
                sampling->phase == 0;
    for (size_t i = 0; fits && i < sampling->source_count; i++)
        fits = !state->sources[i].has_earlier && !state->sources[i].data.blocks.ids;
    return fits;
}

void rf_add_version_1(rf_builder *json, const rf_state *state)
{
    rf_builder_print(json, "{\"version\":1,\"order_version\":1");
    add_progress(json, state);
    add_integer(json, "rows", state->sampling.epochs.size.units);
    add_text(json, "shuffle", shuffle_names[state->shuffle]);
    rf_builder_print(json, ",\"seed\":\"%" PRIu64 "\"", state->seed);
    add_hash(json, "weights_hash", state->weights_hash);
    if (state->weight_values_hash != 0)
        add_hash(json, "weight_values_hash", state->weight_values_hash);
    rf_builder_print(json, ",\"sources\":[");
    for (size_t i = 0; i < state->sampling.source_count; i++) {
        rf_builder_print(json, "%s", i ? "," : "");
        add_source(json, &state->sources[i], state->sampling.mixed, state->sampling.weights[i]);
    }
    rf_builder_print(json, "]");
    rf_add_table_versions(json, state);
}

/* ---- Reading. The first bad member sticks, and later ones read as their least value. ---- */

typedef struct reader {
    rf_arena *arena;
    const char *bad_key;
    bool out_of_memory;
} reader;

static const rf_json *member(reader *in, const rf_json *object, const char *key, rf_json_kind kind)
{
    static const rf_json nothing = {.text = ""};
    const rf_json *found = rf_json_get(object, key, kind);
    if (!found && !in->bad_key)
        in->bad_key = key;
    return found ? found : &nothing;
}

static int64_t require(reader *in, const char *key, int64_t value, int64_t least, int64_t most)
{
    if (value >= least && value <= most)
        return value;
    in->bad_key = in->bad_key ? in->bad_key : key;
    return least;
}

static int64_t get_integer(reader *in, const rf_json *object, const char *key, int64_t least,
                           int64_t most)
{
    return require(in, key, member(in, object, key, RF_JSON_INTEGER)->integer, least, most);
}

static int64_t get_item(reader *in, const char *key, const rf_json *array, size_t index,
                        int64_t least, int64_t most)
{
    const bool present = array->kind == RF_JSON_ARRAY && index < array->count &&
                         array->items[index].kind == RF_JSON_INTEGER;
    return require(in, key, present ? array->items[index].integer : -1, least, most);
}

static uint64_t get_wide(reader *in, const rf_json *object, const char *key, int base)
{
    const char *text = member(in, object, key, RF_JSON_STRING)->text;
    char *end;
    const uint64_t value = strtoull(text, &end, base);
    require(in, key, end > text && !*end, true, true);
    return value;
}

static int get_choice(reader *in, const rf_json *object, const char *key,
                      const char *const names[3])
{
    const char *text = member(in, object, key, RF_JSON_STRING)->text;
    int choice = 2;
    while (choice >= 0 && strcmp(text, names[choice]) != 0)
        choice--;
    return (int)require(in, key, choice, 0, 2);
}

/* Room for an array's items. `*count` is 0 if there is none. */
static void *room_for(reader *in, const rf_json *array, size_t size, size_t *count)
{
    void *items = rf_arena_alloc(in->arena, array->count, size);
    in->out_of_memory |= !items;
    *count = items ? array->count : 0;
    return items;
}

static void read_sources(reader *in, const rf_json *root, rf_state *state)
{
    const rf_json *array = member(in, root, "sources", RF_JSON_ARRAY);
    const rf_json *versions = rf_json_get(root, "table_versions", RF_JSON_ARRAY);
    rf_sampling *sampling = &state->sampling;
    state->sources = room_for(in, array, sizeof(rf_saved_source), &sampling->source_count);
    sampling->sources = room_for(in, array, sizeof(rf_epochs), &sampling->source_count);
    sampling->weights = room_for(in, array, sizeof(int64_t), &sampling->source_count);
    require(in, "sources", (int64_t)array->count, 1, sampling->mixed ? INT32_MAX : 1);
    for (size_t i = 0; !in->out_of_memory && i < sampling->source_count; i++) {
        const rf_json *item = &array->items[i];
        rf_saved_source *source = &state->sources[i];
        const bool mixed = state->sampling.mixed;
        source->name = mixed ? member(in, item, "name", RF_JSON_STRING)->text : "";
        source->share = mixed ? get_integer(in, item, "weight", 0, INT64_MAX) : 0;
        source->data.rows = get_integer(in, item, "rows", 0, INT64_MAX);
        source->files = get_integer(in, item, "files", 0, INT64_MAX);
        source->files_hash = get_wide(in, item, "files_hash", 16);
        source->where = member(in, item, "where", RF_JSON_STRING)->text;
        source->filter_hash = get_wide(in, item, "filter_hash", 16);
        source->data.settings.window_size =
            get_integer(in, item, "window_rows", 0, RF_MAX_WINDOW_ROWS);
        source->data.settings.spread =
            get_integer(in, item, "spread", source->data.settings.window_size > 0, RF_MAX_SPREAD);
        source->name_hash = rf_hash_name(source->name);
        if (rf_json_get(item, "rows_hash", RF_JSON_STRING))
            source->data.rows_hash = get_wide(in, item, "rows_hash", 16);
        sampling->weights[i] = !mixed;
        if (mixed && rf_json_get(item, "exact_weight", RF_JSON_STRING))
            sampling->weights[i] =
                require(in, "exact_weight", (int64_t)get_wide(in, item, "exact_weight", 16), 1,
                        RF_MAX_WEIGHT);
        const bool has_version =
            versions && i < versions->count && versions->items[i].kind == RF_JSON_STRING;
        source->data.table_version = has_version ? versions->items[i].text : "";
        const rf_epoch_size size = {.units = source->data.rows};
        sampling->sources[i] = mixed ? (rf_epochs){size, .first_size = size} : sampling->epochs;
    }
}

static void read_past(reader *in, const rf_json *root, rf_state *state)
{
    rf_sampling *sampling = &state->sampling;
    const rf_json *cuts = member(in, root, "cuts", RF_JSON_ARRAY);
    sampling->epochs.cuts = room_for(in, cuts, sizeof(rf_cut), &sampling->epochs.cut_count);
    for (size_t i = 0; i < sampling->epochs.cut_count && !in->bad_key; i++) {
        rf_cut *cut = &sampling->epochs.cuts[i];
        const int64_t left = state->sampling.epochs.size.units - state->position.handed;
        cut->ranks = get_item(in, "cuts", &cuts->items[i], 0, 1, RF_MAX_RANKS);
        cut->shared = get_item(in, "cuts", &cuts->items[i], 1, 1, left);
        cut->handed = get_item(in, "cuts", &cuts->items[i], 2, 1, cut->shared);
        state->position.handed += in->bad_key ? 0 : cut->handed;
    }
    if (!state->sampling.mixed)
        return;
    state->position.slots = get_integer(in, root, "slots", 0, RF_MAX_SLOTS);
    const rf_json *eras = member(in, root, "eras", RF_JSON_ARRAY);
    sampling->eras = room_for(in, eras, sizeof(rf_era), &sampling->era_count);
    int64_t left = RF_MAX_SLOTS;
    for (size_t i = 0; i < sampling->era_count; i++) {
        sampling->eras[i].ranks = get_item(in, "eras", &eras->items[i], 0, 1, RF_MAX_RANKS);
        left -= sampling->eras[i].slots = get_item(in, "eras", &eras->items[i], 1, 0, left);
    }
}

static void read_progress(reader *in, const rf_json *root, rf_state *state)
{
    rf_sampling *sampling = &state->sampling;
    rf_position *position = &state->position;
    rf_shape *shape = &sampling->shape;
    sampling->mixed = rf_json_get(root, "eras", RF_JSON_ARRAY) != NULL;
    sampling->epochs.size.units = get_integer(in, root, "rows", 1, RF_MAX_SLOTS);
    sampling->epochs.first_size = sampling->epochs.size;
    shape->accumulation = 1;
    shape->world_size = get_integer(in, root, "world_size", 1, RF_MAX_RANKS);
    shape->batch_size = get_integer(in, root, "batch_size", 1, RF_MAX_BATCH_SIZE);
    shape->min_batch_size = get_integer(in, root, "min_batch_size", 1, shape->batch_size);
    shape->remainder = (rf_remainder)get_choice(in, root, "remainder", remainder_names);
    read_past(in, root, state);
    sampling->parts = 1;
    const rf_json *part = rf_json_get(root, "part", RF_JSON_ARRAY);
    if (part) {
        sampling->parts = get_item(in, "part", part, 1, 2, RF_MAX_RANKS);
        sampling->part = get_item(in, "part", part, 0, 0, sampling->parts - 1);
        position->first_batch =
            get_item(in, "part", part, 2, 0, rf_position_split(sampling, position).steps);
    }
    position->epoch = sampling->epochs.first = get_integer(in, root, "epoch", 0, RF_MAX_EPOCH);
    position->epochs_done = get_integer(in, root, "epochs_done", 0, RF_MAX_EPOCH);
    position->batch =
        get_integer(in, root, "step", rf_part_start(sampling, position, sampling->part),
                    rf_part_start(sampling, position, sampling->part + 1));
}

rf_status rf_read_version_1(const rf_json *root, rf_arena *arena, rf_state *state,
                            const char **bad_key, rf_error *error)
{
    reader in = {.arena = arena};
    get_integer(&in, root, "order_version", 1, 1);
    state->shuffle = (rf_shuffle)get_choice(&in, root, "shuffle", shuffle_names);
    state->seed = get_wide(&in, root, "seed", 10);
    state->weights_hash = get_wide(&in, root, "weights_hash", 16);
    if (rf_json_get(root, "weight_values_hash", RF_JSON_STRING))
        state->weight_values_hash = get_wide(&in, root, "weight_values_hash", 16);
    read_progress(&in, root, state);
    read_sources(&in, root, state);
    *bad_key = in.bad_key;
    return in.out_of_memory ? rf_out_of_memory(error) : RF_OK;
}
