/* Compact states. "epoch", "step", "shard_count", "link" and "table_versions" are there to be read,
 * and repeat what "position" has in base 64. That is a run of varints, little-endian hashes and
 * counted texts. One set of functions both writes and reads it, so the two cannot come to differ.
 */
#include <inttypes.h>
#include <string.h>

#include "base/base64.h"
#include "sampler/schedule.h"
#include "state/formats.h"

enum { SHORT_HASH = 4, LONG_HASH = 8, MOST_CLUSTER_SIZE = 1 << 30 };

/* In reading, a failure sticks, and every later number is its least. */
typedef struct codec {
    rf_builder *out; /* NULL in reading. */
    const uint8_t *at, *end;
    rf_arena *arena;
    bool failed, out_of_memory;
} codec;

static uint8_t next_byte(codec *io)
{
    io->failed |= io->at == io->end;
    return io->failed ? 0 : *io->at++;
}

static int64_t number(codec *io, int64_t value, int64_t least, int64_t most)
{
    uint64_t rest = io->out ? (uint64_t)(value - least) : 0;
    for (int shift = 0, more = 1; more; shift += 7) {
        if (io->out) {
            more = rest >> shift > 127;
            rf_builder_add(io->out,
                           &(uint8_t){(uint8_t)((rest >> shift & 127) | (unsigned)more << 7)}, 1);
        } else {
            const uint8_t byte = next_byte(io);
            rest |= (uint64_t)(byte & 127) << shift;
            more = byte > 127 && shift < 56;
        }
    }
    io->failed |= most < least || rest > (uint64_t)(most - least);
    return io->failed && !io->out ? least : least + (int64_t)rest;
}

#define CODE(io, field, least, most)                                                               \
    ((field) = (__typeof__(field))number(io, (int64_t)(field), least, most))

static bool flag(codec *io, bool value)
{
    return number(io, value, 0, 1);
}

static uint64_t hash(codec *io, uint64_t value, int size)
{
    uint64_t kept = 0;
    for (int shift = 0; shift < 8 * size; shift += 8) {
        const uint8_t byte = io->out ? (uint8_t)(value >> shift) : next_byte(io);
        if (io->out)
            rf_builder_add(io->out, &byte, 1);
        kept |= (uint64_t)byte << shift;
    }
    return io->out ? value : kept;
}

/* Of things that each take a byte or more. */
static size_t count(codec *io, size_t value)
{
    return (size_t)number(io, (int64_t)value, 0, io->out ? INT64_MAX : io->end - io->at);
}

/* In reading, room for so many items and one more. Check `failed` before using it. */
static void *room(codec *io, const void *items, size_t item_count, size_t size)
{
    if (io->out)
        return (void *)items;
    void *made = rf_arena_alloc(io->arena, item_count + 1, size);
    io->out_of_memory |= !made;
    io->failed |= !made;
    return made;
}

static const char *text(codec *io, const char *value)
{
    const size_t length = count(io, io->out && value ? strlen(value) : 0);
    char *made = room(io, value, length, 1);
    if (io->out)
        rf_builder_add(io->out, value, length);
    for (size_t i = 0; !io->out && !io->failed && i < length; i++)
        made[i] = (char)next_byte(io);
    return made ? made : "";
}

/* ---- The parts of a state ---- */

static void code_blocks(codec *io, const rf_state *state, rf_saved_data *data)
{
    rf_block_list *list = &data->blocks.list;
    const size_t blocks = count(io, (size_t)list->count);
    int64_t *starts = room(io, list->starts, blocks, sizeof *starts);
    int64_t *totals = room(io, list->totals, blocks, sizeof *totals);
    bool *starts_file = room(io, list->starts_file, blocks, sizeof *starts_file);
    uint64_t *ids = room(io, data->blocks.ids, blocks, sizeof *ids);
    for (size_t i = 0; !io->failed && i < blocks; i++) {
        const int64_t left = data->rows - starts[i];
        const int64_t both =
            number(io, 2 * (starts[i + 1] - starts[i]) + starts_file[i], 2, 2 * left + 1);
        const uint64_t id = hash(io, ids[i], RF_BLOCK_ID_BITS / 8);
        const int64_t total =
            state->batching_hash ? number(io, totals[i], 0, RF_MAX_SLOTS / (int64_t)blocks) : 0;
        if (io->out) /* The arrays are an input's, which other threads read. */
            continue;
        starts[i + 1] = starts[i] + both / 2;
        starts_file[i] = both % 2;
        ids[i] = id;
        totals[i] = total;
    }
    io->failed |= !io->failed && starts[blocks] != data->rows;
    data->blocks =
        (rf_earlier_blocks){{(int64_t)blocks, starts, starts_file, .totals = totals}, ids};
}

enum { HAS_BLOCKS = 1, HAS_VERSION = 2, IS_ALIGNED = 4, IS_BY_FILE = 8, ALL_DATA_FLAGS = 15 };

static void code_data(codec *io, const rf_state *state, rf_saved_data *data)
{
    rf_order_settings *settings = &data->settings;
    const int64_t flags = number(
        io,
        (data->blocks.ids ? HAS_BLOCKS : 0) | (io->out && *data->table_version ? HAS_VERSION : 0) |
            (settings->aligned ? IS_ALIGNED : 0) | (settings->by_file ? IS_BY_FILE : 0),
        0, ALL_DATA_FLAGS);
    settings->aligned = flags & IS_ALIGNED;
    settings->by_file = flags & IS_BY_FILE;
    CODE(io, data->rows, 0, RF_MAX_ROWS);
    const bool is_named = state->sampling.source_count <= RF_MOST_NAMED_SOURCES;
    data->rows_hash = hash(io, data->rows_hash, is_named ? LONG_HASH : SHORT_HASH);
    data->table_version = flags & HAS_VERSION ? text(io, data->table_version) : "";
    CODE(io, settings->shards, 0, state->shards);
    if (CODE(io, settings->window_size, 0, RF_MAX_WINDOW_ROWS) > 0)
        CODE(io, settings->spread, 1, RF_MAX_SPREAD);
    if (state->batching_hash)
        CODE(io, settings->cluster_size, 1, MOST_CLUSTER_SIZE);
    if (flags & HAS_BLOCKS)
        code_blocks(io, state, data);
}

/* Its `size` is known. Each cut starts with its ranks, and whether they shared less than was left.
 */
static void code_history(codec *io, rf_epochs *epochs)
{
    CODE(io, epochs->first, 0, RF_MAX_SLOTS);
    rf_epoch_size *first = &epochs->first_size;
    const bool differs = first->units != epochs->size.units || first->shards != epochs->size.shards;
    const int64_t both = number(io, 2 * (int64_t)epochs->cut_count + differs, 0,
                                io->out ? INT64_MAX : 2 * (io->end - io->at) + 1);
    if (both % 2) {
        CODE(io, first->units, 0, RF_MAX_SLOTS);
        CODE(io, first->shards, 0, RF_MAX_RANKS);
    } else {
        *first = epochs->size;
    }
    epochs->cut_count = (size_t)both / 2;
    epochs->cuts = room(io, epochs->cuts, epochs->cut_count, sizeof(rf_cut));
    int64_t left = first->units;
    for (size_t i = 0; !io->failed && i < epochs->cut_count; i++) {
        rf_cut *cut = &epochs->cuts[i];
        const int64_t ranks =
            number(io, 2 * cut->ranks + (cut->shared < left), 2, 2 * RF_MAX_RANKS + 1);
        cut->ranks = ranks / 2;
        cut->shared = ranks % 2 ? number(io, cut->shared, 1, left) : left;
        left -= CODE(io, cut->handed, 1, cut->shared);
    }
}

static void code_source(codec *io, rf_state *state, size_t index)
{
    rf_sampling *sampling = &state->sampling;
    rf_saved_source *source = &state->sources[index];
    if (sampling->source_count <= RF_MOST_NAMED_SOURCES) {
        source->name = text(io, source->name);
        source->name_hash = rf_hash_name(source->name);
        source->where = text(io, source->where);
        CODE(io, source->files, 0, INT64_MAX);
    } else {
        source->name_hash = (uint32_t)hash(io, source->name_hash, SHORT_HASH);
    }
    code_data(io, state, &source->data);
    const int64_t both =
        number(io, 2 * sampling->weights[index] + source->has_earlier, 0, 2 * RF_MAX_WEIGHT + 1);
    sampling->weights[index] = both / 2;
    if ((source->has_earlier = both % 2)) {
        CODE(io, source->earlier_epoch, 0, RF_MAX_SLOTS);
        code_data(io, state, &source->earlier);
    }
    rf_epochs *epochs = &sampling->sources[index];
    if (!sampling->mixed) {
        *epochs = sampling->epochs;
        return;
    }
    epochs->size.shards = source->data.settings.shards;
    epochs->size.units =
        state->batching_hash ? number(io, epochs->size.units, 0, RF_MAX_SLOTS) : source->data.rows;
    io->failed |= epochs->size.units == 0 && sampling->weights[index] > 0;
    io->failed |= (epochs->size.shards > 0) != (state->shards > 0);
    if (sampling->phase > 0)
        code_history(io, epochs);
    else
        epochs->first_size = epochs->size;
}

static void code_mix(codec *io, rf_state *state)
{
    rf_sampling *sampling = &state->sampling;
    CODE(io, state->position.slots, -RF_MAX_SLOTS, RF_MAX_SLOTS);
    CODE(io, sampling->phase, 0, INT32_MAX);
    sampling->era_count = count(io, sampling->era_count);
    sampling->eras = room(io, sampling->eras, sampling->era_count, sizeof(rf_era));
    int64_t left = RF_MAX_SLOTS;
    for (size_t i = 0; !io->failed && i < sampling->era_count; i++) {
        CODE(io, sampling->eras[i].ranks, 1, RF_MAX_RANKS);
        left -= CODE(io, sampling->eras[i].slots, 0, left);
    }
}

static void code_progress(codec *io, rf_state *state)
{
    rf_sampling *sampling = &state->sampling;
    rf_position *position = &state->position;
    rf_shape *shape = &sampling->shape;
    CODE(io, shape->world_size, 1, RF_MAX_RANKS);
    CODE(io, shape->batch_size, 1, RF_MAX_SLOTS / RF_MAX_RANKS / shape->world_size);
    CODE(io, shape->accumulation, 1, rf_max(1, RF_MAX_BATCH_SIZE / shape->batch_size));
    CODE(io, shape->min_batch_size, 1, shape->batch_size);
    CODE(io, shape->remainder, 0, RF_REMAINDER_PAD);
    CODE(io, sampling->parts, 1, RF_MAX_RANKS);
    CODE(io, sampling->part, 0, sampling->parts - 1);
    CODE(io, sampling->epochs.size.units, 0, RF_MAX_SLOTS);
    CODE(io, sampling->epochs.size.shards, state->shards > 0, state->shards);
    code_history(io, &sampling->epochs);
    if (io->failed)
        return;
    io->failed = sampling->epochs.first != position->epoch;
    position->handed = sampling->epochs.first_size.units - rf_epochs_left(&sampling->epochs);
    const int64_t batches = rf_position_batches(sampling, position);
    CODE(io, position->first_batch, 0, batches);
    const bool sharded = rf_is_sharded(sampling, position);
    CODE(io, position->batch, sharded ? 0 : rf_part_start(sampling, position, sampling->part),
         sharded ? batches + 2 * sampling->parts
                 : rf_part_start(sampling, position, sampling->part + 1));
    if ((sampling->mixed = flag(io, sampling->mixed)))
        code_mix(io, state);
    const int64_t steps = sharded ? position->batch / shape->accumulation : 0;
    io->failed |=
        position->slots + steps * shape->world_size * shape->batch_size * shape->accumulation < 0;
}

static void code_state(codec *io, rf_state *state)
{
    rf_sampling *sampling = &state->sampling;
    CODE(io, state->shuffle, 0, RF_SHUFFLE_GLOBAL);
    state->seed = hash(io, state->seed, LONG_HASH);
    uint64_t *const hashes[] = {&state->weights_hash, &state->weight_values_hash,
                                &state->batching_hash};
    for (size_t i = 0; i < RF_COUNT_OF(hashes); i++)
        *hashes[i] = flag(io, *hashes[i] != 0) ? hash(io, *hashes[i], LONG_HASH) : 0;
    CODE(io, state->shards, 0, RF_MAX_RANKS);
    CODE(io, state->position.epoch, 0, RF_MAX_EPOCH);
    CODE(io, state->position.epochs_done, 0, RF_MAX_EPOCH);
    if (flag(io, state->link != NULL)) {
        state->link = text(io, state->link);
        state->passed_count = count(io, state->passed_count);
        state->passed = room(io, state->passed, state->passed_count, sizeof *state->passed);
        for (size_t i = 0; !io->failed && i < state->passed_count; i++)
            state->passed[i] = (uint32_t)hash(io, state->passed[i], SHORT_HASH);
        state->position.follows_end = flag(io, state->position.follows_end);
    }
    if (state->position.follows_end) {
        io->failed |= state->position.epoch == 0;
        return;
    }
    code_progress(io, state);
    const size_t sources = sampling->source_count =
        sampling->mixed ? count(io, sampling->source_count) : 1;
    state->sources = room(io, state->sources, sources, sizeof *state->sources);
    sampling->sources = room(io, sampling->sources, sources, sizeof *sampling->sources);
    sampling->weights = room(io, sampling->weights, sources, sizeof *sampling->weights);
    int64_t total = 0;
    for (size_t i = 0; !io->failed && i < sources; i++) {
        code_source(io, state, i);
        total += sampling->weights[i];
        io->failed |= total > RF_MAX_SLOTS * 2;
    }
    io->failed |= total == 0;
}

/* ---- The JSON around it ---- */

static const char *version_in_use(const rf_saved_source *source)
{
    return source->has_earlier ? source->earlier.table_version : source->data.table_version;
}

void rf_add_table_versions(rf_builder *json, const rf_state *state)
{
    bool any = false;
    for (size_t i = 0; i < state->sampling.source_count; i++)
        any |= *version_in_use(&state->sources[i]);
    for (size_t i = 0; any && i < state->sampling.source_count; i++) {
        const char *version = version_in_use(&state->sources[i]);
        rf_builder_print(json, "%s", i == 0 ? ",\"table_versions\":[" : ",");
        rf_json_add_string(json, version, strlen(version));
    }
    rf_builder_print(json, "%s", any ? "]" : "");
}

/* Steps of the saver's size, over all ranks. */
static int64_t step_of(const rf_state *state)
{
    const rf_shape *shape = &state->sampling.shape;
    if (state->position.follows_end)
        return 0;
    return state->position.batch / shape->accumulation +
           state->position.handed / (shape->world_size * shape->batch_size * shape->accumulation);
}

void rf_add_version_2(rf_builder *json, const rf_state *state)
{
    rf_builder_print(json,
                     "{\"version\":2,\"order_version\":2,\"epoch\":%" PRId64 ",\"step\":%" PRId64
                     ",\"shard_count\":%" PRId64,
                     state->position.epoch, step_of(state), state->shards);
    if (state->link) {
        rf_builder_print(json, ",\"link\":");
        rf_json_add_string(json, state->link, strlen(state->link));
    }
    rf_add_table_versions(json, state);
    rf_builder bytes = {0};
    rf_state same = *state; /* Coding it stores the values that it has already. */
    code_state(&(codec){.out = &bytes}, &same);
    rf_builder_print(json, ",\"position\":\"");
    rf_base64_add(json, bytes.data, bytes.size);
    rf_builder_print(json, "\"");
    json->failed |= bytes.failed;
    rf_builder_free(&bytes);
}

static bool has_integer(const rf_json *root, const char *key, int64_t value, const char **bad_key)
{
    const rf_json *found = rf_json_get(root, key, RF_JSON_INTEGER);
    *bad_key = found && found->integer == value ? NULL : key;
    return !*bad_key;
}

rf_status rf_read_version_2(const rf_json *root, rf_arena *arena, rf_state *state,
                            const char **bad_key, rf_error *error)
{
    const rf_json *coded = rf_json_get(root, "position", RF_JSON_STRING);
    uint8_t *bytes = rf_arena_alloc(arena, (coded ? coded->count : 0) + 2, 1);
    if (!bytes)
        return rf_out_of_memory(error);
    const int64_t size = coded ? rf_base64_decode(coded->text, coded->count, bytes) : -1;
    codec io = {.at = bytes, .end = bytes + rf_max(0, size), .arena = arena};
    code_state(&io, state);
    if (io.failed || io.at != io.end)
        *bad_key = "position";
    else /* An edit to these would have no effect, which its author should know. */
        (void)(has_integer(root, "epoch", state->position.epoch, bad_key) &&
               has_integer(root, "step", step_of(state), bad_key) &&
               has_integer(root, "shard_count", state->shards, bad_key));
    return io.out_of_memory ? rf_out_of_memory(error) : RF_OK;
}
