#include "loader/config.h"

#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "column/dense.h"
#include "loader/options.h"
#include "reader/defaults.h"
#include "reader/packing.h"
#include "reader/sizes.h"
#include "reader/weights.h"
#include "sampler/schedule.h"

void rf_config_free(rf_config *config)
{
    rf_program_release(config->batch_stage);
    for (size_t i = 0; i < config->source_count; i++)
        rf_dataset_close(config->sources[i].dataset);
    rf_arena_free(&config->arena);
}

rf_status rf_blame_source(const rf_link *link, const rf_link_source *source, rf_error *error)
{
    if (link->mixed)
        rf_error_prefix(error, "source \"%s\"", source->name);
    return *link->name ? rf_error_prefix(error, "link \"%s\"", link->name) : error->status;
}

static uint64_t hash_text(uint64_t seed, const char *text)
{
    return rf_hash_bytes(seed, text, strlen(text));
}

/* ---- Options ---- */

static bool keep_text(rf_config *config, const char **text)
{
    return !*text || (*text = rf_arena_text(&config->arena, *text, strlen(*text)));
}

static rf_status keep_batching(rf_config *config, rf_error *error)
{
    const rf_batching *given = config->options.batching;
    const size_t count = given->column_count;
    rf_batching *kept = rf_arena_alloc(&config->arena, 1, sizeof *kept);
    const char **columns =
        (const char **)rf_arena_alloc(&config->arena, count + 1, sizeof *columns);
    double *fills = rf_arena_alloc(&config->arena, count + 1, sizeof *fills);
    if (!kept || !columns || !fills)
        return rf_out_of_memory(error);
    *kept = *given;
    kept->columns = columns;
    kept->fills = fills;
    bool copied = keep_text(config, &kept->expression);
    for (size_t i = 0; i < count; i++) {
        columns[i] = given->columns[i];
        fills[i] = given->fills ? given->fills[i] : 0;
        copied &= keep_text(config, &columns[i]);
    }
    config->options.batching = kept;
    const double numbers[] = {kept->kind, (double)kept->length, kept->too_long, kept->limit};
    config->batching_hash = rf_hash_bytes(0, numbers, sizeof numbers) | 1;
    return copied ? RF_OK : rf_out_of_memory(error);
}

static rf_status keep_options(rf_config *config, const rf_loader_options *given, rf_error *error)
{
    RF_TRY(rf_loader_check(given, error));
    rf_loader_options *options = &config->options;
    *options = *given;
    options->weights = NULL;
    options->threads = rf_thread_count(given->threads);
    config->shape = rf_shape_of(given);
    const bool wants_shards = given->shards != 0 || given->global_batch_size > 0 || given->batching;
    config->shards = given->shards > 0 ? given->shards : wants_shards ? rf_auto_shards(given) : 0;
    if (!keep_text(config, &options->weights_column))
        return rf_out_of_memory(error);
    return given->batching ? keep_batching(config, error) : RF_OK;
}

/* ---- Links and sources ---- */

static rf_status add_source(rf_config *config, rf_link *link, const char *name,
                            const rf_dataset *dataset, rf_error *error)
{
    const rf_loader_options *options = &config->options;
    const uint64_t seed = link->mixed ? hash_text(options->seed, name) : options->seed;
    rf_link_source *source = &config->sources[config->source_count];
    *source = (rf_link_source){
        name, rf_dataset_retain(dataset), (int64_t)link->source_count++, 1,
        .options = {.source = config->source_count++,
                    .loader = options,
                    .in_mix = link->mixed,
                    .share = 1,
                    .seed = seed,
                    .draw_seed = config->chained ? hash_text(seed, link->name) : seed,
                    .weights_column = options->weights_column,
                    .skips = options->on_error == RF_ON_ERROR_SKIP ? &config->skips : NULL}};
    return keep_text(config, &source->name) ? RF_OK : rf_out_of_memory(error);
}

/* Half of the memory goes by weight and half in equal parts, so a rare source is still mixed. */
static rf_status weigh_mix(rf_config *config, rf_link *link, const rf_mix_source *given,
                           rf_error *error)
{
    const size_t count = link->source_count;
    double *weights = rf_arena_alloc(&config->arena, count, sizeof *weights);
    int64_t *whole = rf_arena_alloc(&config->arena, count, sizeof *whole), total = 0, drawn = 0;
    if (!weights || !whole)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        weights[i] = given[i].weight;
    rf_schedule_weights(weights, count, whole);
    for (size_t i = 0; i < count; i++) {
        total += link->sources[i].weight = whole[i];
        drawn += whole[i] > 0;
    }
    for (size_t i = 0; i < count; i++)
        link->sources[i].options.share = ((double)whole[i] / (double)total + 1 / (double)drawn) / 2;
    return RF_OK;
}

static rf_status add_link(rf_config *config, const rf_chain_link *given, rf_error *error)
{
    rf_link *link = &config->links[config->link_count++];
    *link = (rf_link){given->name ? given->name : "", &config->sources[config->source_count],
                      .mixed = !given->dataset};
    for (const rf_link *other = config->links; other < link; other++)
        if (strcmp(other->name, link->name) == 0)
            return rf_fail(error, RF_INVALID, "two links of the chain are called \"%s\".",
                           link->name);
    if (!keep_text(config, &link->name))
        return rf_out_of_memory(error);
    if (given->dataset)
        return add_source(config, link, "", given->dataset, error);
    RF_TRY(rf_check_mix_weights(given->sources, given->source_count, error));
    if (given->rows < 0 || given->rows > RF_MAX_SLOTS)
        return rf_fail(error, RF_INVALID, "a mix cannot have %" PRId64 " rows in an epoch.",
                       given->rows);
    link->units = given->rows;
    link->weighs_by_size = given->weighs_by_size && config->options.batching;
    for (size_t i = 0; i < given->source_count; i++)
        RF_TRY(add_source(config, link, given->sources[i].name, given->sources[i].dataset, error));
    return weigh_mix(config, link, given->sources, error);
}

static rf_status add_links(rf_config *config, const rf_chain_link *links, size_t count,
                           rf_error *error)
{
    if (count == 0)
        return rf_fail(error, RF_INVALID, "a chain needs at least one link.");
    size_t sources = 1;
    for (size_t i = 0; i < count; i++)
        sources += links[i].dataset ? 1 : links[i].source_count;
    config->links = rf_arena_alloc(&config->arena, count, sizeof *config->links);
    config->sources = rf_arena_alloc(&config->arena, sources, sizeof *config->sources);
    if (!config->links || !config->sources)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        if (add_link(config, &links[i], error) != RF_OK)
            return config->chained ? rf_error_prefix(error, "link \"%s\"", config->links[i].name)
                                   : error->status;
    return RF_OK;
}

/* ---- Types ---- */

/* A source may have nulls where the first one declares none. `type` is a copy. */
static void allow_nulls(const rf_type *type)
{
    const bool is_map = type->kind == RF_MAP;
    const rf_type *parent = is_map ? rf_item_type(type) : type;
    for (int32_t i = is_map; i < parent->field_count; i++) {
        ((rf_field *)parent->fields)[i].nullable = true;
        allow_nulls(parent->fields[i].type);
    }
}

static rf_status admit_batch_stage(rf_config *config, const rf_link_source *source, rf_error *error)
{
    rf_program *row_stage, *stage;
    RF_TRY(rf_program_split(rf_dataset_program(source->dataset), &row_stage, &stage, error));
    rf_program_release(row_stage);
    if (source == config->sources) {
        config->batch_stage = stage;
        return RF_OK;
    }
    const rf_program *first = config->batch_stage;
    const bool same = stage && first
                          ? rf_program_fingerprint(stage) == rf_program_fingerprint(first)
                          : stage == first;
    rf_program_release(stage);
    return same ? RF_OK
                : rf_fail(
                      error, RF_INVALID,
                      "pad and mask without a length need a whole batch, so all sources must use "
                      "them alike, with equal columns in the same order. Give them a length.");
}

static const char *label(const rf_link *link, const rf_link_source *source)
{
    return link->mixed ? source->name : link->name;
}

static rf_status unify_sources(rf_config *config, const rf_type **type, rf_error *error)
{
    *type = rf_dataset_output_type(config->sources->dataset);
    for (const rf_link *link = config->links; link < config->links + config->link_count; link++) {
        for (size_t i = 0; i < link->source_count; i++) {
            const rf_link_source *source = &link->sources[i];
            RF_TRY(rf_admit_columns(label(config->links, config->sources), label(link, source),
                                    rf_dataset_output_type(source->dataset), &config->arena, type,
                                    error));
            if (admit_batch_stage(config, source, error) != RF_OK)
                return rf_blame_source(link, source, error);
        }
    }
    if (!config->chained && !config->links->mixed)
        return RF_OK;
    if (!(*type = rf_type_copy(&config->arena, *type)))
        return rf_out_of_memory(error);
    allow_nulls(*type);
    return RF_OK;
}

static rf_status set_types(rf_config *config, rf_error *error)
{
    const rf_type *type;
    RF_TRY(unify_sources(config, &type, error));
    const bool is_dense = config->options.layout == RF_LAYOUT_DENSE;
    const rf_type *dense = is_dense ? rf_dense_type(&config->arena, type) : type;
    if (!dense)
        return rf_out_of_memory(error);
    config->type = type;
    config->dense = dense;
    const rf_batching *batching = config->options.batching;
    const bool packs = batching && rf_is_pack(batching);
    if (packs && config->batch_stage)
        return rf_fail(error, RF_INVALID,
                       "pad and mask without a length cannot be used with Pack, which does its own "
                       "padding. Leave them out.");
    if (packs) {
        RF_TRY(rf_packed_type(batching, type, &config->arena, &config->type, error));
        RF_TRY(rf_packed_type(batching, dense, &config->arena, &config->dense, error));
    }
    for (size_t i = 0; !config->batch_stage && i < config->source_count; i++) {
        rf_input_options *options = &config->sources[i].options;
        const rf_type *own = rf_dataset_output_type(config->sources[i].dataset);
        options->type = rf_type_equal(own, type) ? NULL : type;
        options->dense = is_dense ? dense : NULL;
        options->packed = packs ? config->dense : NULL;
    }
    return RF_OK;
}

/* ---- What each source must be ---- */

static rf_status check_fits_memory(const rf_link_source *source, bool weighted, rf_error *error)
{
    const rf_dataset *dataset = source->dataset;
    if (rf_dataset_source_kind(dataset) == RF_SOURCE_MEMORY)
        return RF_OK;
    if (weighted && source->options.skips)
        return rf_fail(error, RF_INVALID,
                       "on_error=\"skip\" with sample_weights needs all rows at hand. Use "
                       "ds.cache(folder) or Dataset.from_arrow.");
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(dataset, &costs, error));
    const int64_t window_rows = rf_default_window_rows(&source->options, costs);
    if (rf_dataset_rows(dataset) <= window_rows)
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "%s needs all rows at hand, but the dataset's %" PRId64
                   " rows do not fit the window of %" PRId64
                   ". Use ds.cache(folder) or Dataset.from_arrow, or a larger window.",
                   weighted ? "sample_weights" : "shuffle=\"global\"", rf_dataset_rows(dataset),
                   window_rows);
}

static rf_status check_source(const rf_link_source *source, bool weighted, rf_error *error)
{
    const rf_loader_options *options = source->options.loader;
    const bool is_remote = rf_dataset_source_kind(source->dataset) == RF_SOURCE_REMOTE;
    if (is_remote)
        RF_TRY(rf_dataset_check_for_readers(source->dataset, error));
    if (is_remote && source->options.skips)
        return rf_fail(
            error, RF_INVALID,
            "on_error=\"skip\" cannot be used through readers. Open the files directly.");
    if (options->batching)
        RF_TRY(rf_check_size_expression(source->dataset, options->batching, error));
    if (source->weight == 0)
        return RF_OK;
    if (weighted || options->shuffle == RF_SHUFFLE_GLOBAL)
        RF_TRY(check_fits_memory(source, weighted, error));
    return options->layout == RF_LAYOUT_DENSE && !source->options.skips
               ? rf_dataset_check_dense(source->dataset, error)
               : RF_OK;
}

static rf_status weigh_rows(rf_config *config, const rf_loader_options *given, rf_error *error)
{
    rf_link_source *source = config->sources;
    RF_TRY(rf_weight_starts(source->dataset, given, &config->arena, &source->options.weight_starts,
                            error));
    const int64_t *starts = source->options.weight_starts;
    const size_t size = (size_t)rf_dataset_rows(source->dataset) * sizeof *starts;
    const uint64_t values = starts ? rf_hash_bytes(1, starts, size) | 1 : 0;
    config->weights_hash = given->weights_column ? hash_text(0, given->weights_column) | 1 : values;
    config->weight_values_hash = given->weights_column ? values : 0;
    return RF_OK;
}

rf_status rf_config_init(rf_config *config, const rf_chain_link *links, size_t count,
                         const rf_loader_options *options, rf_error *error)
{
    const bool chained = config->chained = count != 1 || links->name;
    RF_TRY(keep_options(config, options, error));
    RF_TRY(add_links(config, links, count, error));
    const bool weighted = options->weights || options->weights_column;
    if (weighted && (chained || config->links->mixed))
        return rf_fail(error, RF_INVALID, "sample_weights cannot be used with a %s",
                       chained ? "chain." : "mix. Use the mix's own weights.");
    RF_TRY(set_types(config, error));
    for (const rf_link *link = config->links; link < config->links + count; link++)
        for (size_t i = 0; i < link->source_count; i++)
            if (check_source(&link->sources[i], weighted, error) != RF_OK)
                return rf_blame_source(link, &link->sources[i], error);
    return weighted && rf_dataset_rows(config->sources->dataset) > 0
               ? weigh_rows(config, options, error)
               : RF_OK;
}
