#include "loader/save.h"

#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "loader/loader.h"

enum { SHOWN_FILTER_BYTES = 160 };

static const char *shorten(rf_arena *arena, const char *where)
{
    size_t length = strlen(where);
    if (length <= SHOWN_FILTER_BYTES)
        return where;
    length = SHOWN_FILTER_BYTES;
    while (length > 0 && (where[length] & 0xc0) == 0x80)
        length--;
    char *cut = rf_arena_alloc(arena, length + sizeof "...", 1);
    if (cut)
        (void)snprintf(cut, length + sizeof "...", "%.*s...", (int)length, where);
    return cut;
}

rf_status rf_describe_source(const rf_link_source *source, rf_arena *arena, rf_saved_source *saved,
                             rf_error *error)
{
    const rf_identity *identity = rf_dataset_identity(source->dataset);
    *saved = (rf_saved_source){.name = source->name,
                               .where = shorten(arena, identity->where),
                               .name_hash = rf_hash_name(source->name),
                               .files = identity->file_count,
                               .data = {rf_dataset_rows(source->dataset), identity->rows_hash,
                                        .table_version = identity->table_version},
                               .files_hash = identity->files_hash,
                               .filter_hash = rf_hash_bytes(identity->kept_hash, identity->where,
                                                            strlen(identity->where))};
    return saved->where ? RF_OK : rf_out_of_memory(error);
}

static int64_t sum(const int64_t *weights, size_t count)
{
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += weights[i];
    return rf_max(1, total);
}

uint64_t rf_hash_weights(const int64_t *weights, size_t count)
{
    const int64_t total = sum(weights, count);
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = rf_derive(hash, (uint64_t)rf_scale(weights[i], RF_MAX_SLOTS, total));
    return hash;
}

int64_t rf_weight_share(const int64_t *weights, size_t count, size_t index)
{
    return (rf_scale(weights[index], 2 * (int64_t)RF_WEIGHT_UNIT, sum(weights, count)) + 1) / 2;
}

static rf_saved_data describe_input(const rf_input *input)
{
    const rf_identity *identity = rf_dataset_identity(input->dataset);
    const rf_block_list *blocks = &input->blocks;
    rf_saved_data data = {blocks->starts[blocks->count], blocks->numbers ? 0 : identity->rows_hash,
                          identity->table_version, .settings = input->settings};
    if (input->order.shuffle != RF_SHUFFLE_WINDOW || rf_is_scattered(&input->options))
        data.settings.window_size = data.settings.spread = 0;
    if (blocks->numbers || input->options.loader->on_change == RF_ON_CHANGE_CONTINUE)
        data.blocks = (rf_earlier_blocks){*blocks, input->block_ids};
    return data;
}

static rf_status describe_sources(const rf_link_plan *link, rf_arena *arena, rf_state *state,
                                  rf_error *error)
{
    const size_t count = link->link->source_count;
    int64_t *weights = rf_arena_alloc(arena, count, sizeof *weights);
    if (!weights || !(state->sources = rf_arena_alloc(arena, count, sizeof *state->sources)))
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++) {
        const rf_planned_source *planned = &link->sources[i];
        rf_saved_source *saved = &state->sources[i];
        RF_TRY(rf_describe_source(planned->source, arena, saved, error));
        saved->data = describe_input(planned->input);
        saved->has_earlier =
            planned->earlier && planned->earlier_epoch == state->sampling.sources[i].first;
        if (saved->has_earlier) {
            saved->earlier_epoch = planned->earlier_epoch;
            saved->earlier = describe_input(planned->earlier);
        }
        weights[i] = planned->source->weight;
    }
    if (!link->link->mixed)
        return RF_OK;
    state->weights_hash = rf_hash_weights(weights, count);
    for (size_t i = 0; state->shards == 0 && i < count; i++)
        state->sources[i].share = rf_weight_share(weights, count, i);
    return RF_OK;
}

/* Leaves out what the position no longer depends on: earlier epochs and, with shards, the ranks. */
static void simplify(rf_sampling *sampling, rf_position *position, bool at_mark)
{
    rf_epochs *epochs = &sampling->epochs;
    const rf_shape *shape = &sampling->shape;
    epochs->first_size = rf_size_of_epoch(epochs, position->epoch);
    epochs->first = position->epoch;
    epochs->cut_count *= position->handed > 0;
    if (!at_mark && sampling->parts == 1)
        position->batch -= position->batch % shape->accumulation;
    if (rf_is_sharded(sampling, position) && sampling->parts == 1 &&
        position->batch % shape->accumulation == 0) {
        const int64_t step = shape->world_size * shape->batch_size * shape->accumulation;
        const bool drops = shape->remainder == RF_REMAINDER_DROP;
        rf_position_reshape(
            sampling, position,
            (rf_shape){1, step, 1, drops ? RF_REMAINDER_DROP : RF_REMAINDER_KEEP, 1});
    }
    if (!sampling->mixed)
        *sampling->sources = *epochs;
}

static rf_status describe_chain(const rf_config *config, bool at_mark, rf_arena *arena,
                                rf_state *state, rf_error *error)
{
    rf_position *position = &state->position;
    /* Between the passes of one iteration, a chain is not at its very end. Nor is its mark, which
     * is where the next pass starts. */
    position->follows_end &= position->epochs_done == 0 && !at_mark;
    state->passed_count = position->follows_end ? config->link_count - 1 : (size_t)position->link;
    state->link = config->links[state->passed_count].name;
    if (!(state->passed = rf_arena_alloc(arena, state->passed_count + 1, sizeof *state->passed)))
        return rf_out_of_memory(error);
    for (size_t i = 0; i < state->passed_count; i++)
        state->passed[i] = rf_hash_name(config->links[i].name);
    return RF_OK;
}

static rf_status save(const rf_plan *plan, const rf_position *position, bool at_mark,
                      rf_arena *arena, rf_bytes *json, rf_error *error)
{
    const rf_config *config = plan->config;
    rf_state state = {.shuffle = config->options.shuffle,
                      .seed = config->options.seed,
                      .weights_hash = config->weights_hash,
                      .weight_values_hash = config->weight_values_hash,
                      .batching_hash = config->batching_hash,
                      .shards = plan->shards,
                      .position = *position};
    if (config->chained)
        RF_TRY(describe_chain(config, at_mark, arena, &state, error));
    if (!state.position.follows_end) {
        const rf_link_plan *link = rf_plan_at(plan, position);
        RF_TRY(rf_sampling_copy(&link->sampling, arena, &state.sampling, error));
        simplify(&state.sampling, &state.position, at_mark);
        RF_TRY(describe_sources(link, arena, &state, error));
    }
    return rf_state_write(&state, json, error);
}

rf_status rf_loader_save(rf_loader *loader, bool at_mark, rf_bytes *json, rf_error *error)
{
    rf_bookmark at;
    RF_TRY(rf_loader_settled(loader, &at, error));
    rf_arena arena = {0};
    const rf_status status =
        save(at.plan, at_mark ? &at.mark : &at.current, at_mark, &arena, json, error);
    rf_arena_free(&arena);
    rf_plan_release(at.plan);
    return status;
}
