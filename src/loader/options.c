#include "loader/options.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "dataset/dataset.h"
#include "sampler/batching.h"
#include "sampler/order.h"
#include "sampler/schedule.h"
#include "table/unify.h"

void rf_loader_defaults(rf_loader_options *options)
{
    *options = (rf_loader_options){.world_size = 1,
                                   .min_batch_size = 1,
                                   .epochs = 1,
                                   .window_bytes = 256 * RF_MIB,
                                   .max_skipped = RF_AUTO};
}

static rf_status check_range(const char *name, int64_t value, int64_t least, int64_t most,
                             rf_error *error)
{
    if (value >= least && value <= most)
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64 ".", name, value,
                   least, most);
}

static bool has_budget(const rf_loader_options *options)
{
    return options->batching && options->batching->kind == RF_BUDGET;
}

rf_shape rf_shape_of(const rf_loader_options *options)
{
    const int64_t share = options->global_batch_size / options->world_size;
    const int64_t size = options->batch_size > 0 ? options->batch_size : rf_max(1, share);
    return (rf_shape){options->world_size, size, options->min_batch_size, options->remainder,
                      rf_max(1, share / size)};
}

static rf_status check_batch_sizes(const rf_loader_options *options, rf_error *error)
{
    const int64_t global = options->global_batch_size, size = options->batch_size;
    if (has_budget(options))
        return global == 0 && size == 0 && options->min_batch_size == 1
                   ? RF_OK
                   : rf_fail(error, RF_INVALID,
                             "a Budget decides the size of each batch. Leave out batch_size, "
                             "global_batch_size and min_batch_size.");
    if (global != 0)
        RF_TRY(check_range("global_batch_size", global, 1, RF_MAX_BATCH_SIZE, error));
    if (global == 0 || size != 0)
        RF_TRY(check_range("batch_size", size, 1, RF_MAX_BATCH_SIZE, error));
    const int64_t round = options->world_size * rf_max(1, size);
    if (global % round != 0)
        return rf_fail(error, RF_INVALID,
                       "global_batch_size is %" PRId64 ", but must be a multiple of %sworld_size, "
                       "which is %" PRId64 ". Use %" PRId64 ", for example.",
                       global, size ? "batch_size times " : "", round,
                       rf_ceil_div(global, round) * round);
    const int64_t batch = rf_shape_of(options).batch_size;
    if (options->min_batch_size < 1 || options->min_batch_size > batch)
        return rf_fail(error, RF_INVALID,
                       "min_batch_size is %" PRId64 ", but must be from 1 to batch_size, %" PRId64
                       ".",
                       options->min_batch_size, batch);
    return RF_OK;
}

static rf_status check_batching(const rf_loader_options *options, rf_error *error)
{
    const rf_batching *batching = options->batching;
    RF_TRY(check_range("the kind of batching", batching->kind, RF_ROWS + 1, RF_GROUPS, error));
    if (options->weights || options->weights_column)
        return rf_fail(
            error, RF_INVALID,
            "sample_weights cannot be used with batching. Use a Mix of filtered datasets.");
    if (batching->kind == RF_BUDGET && !(batching->limit > 0 && isfinite(batching->limit)))
        return rf_fail(error, RF_INVALID, "Budget: the limit is %g, but must be a positive number.",
                       batching->limit);
    if (!rf_is_pack(batching))
        return batching->expression
                   ? RF_OK
                   : rf_fail(error, RF_INVALID, "the batching needs an expression: a size or key.");
    if (batching->column_count == 0)
        return rf_fail(error, RF_INVALID, "Pack needs at least one column.");
    RF_TRY(check_range("Pack: too_long", batching->too_long, 0, RF_TOO_LONG_ERROR, error));
    /* cu_seqlens counts a batch's tokens in 32 bits. */
    return check_range("Pack: length", batching->length, 1,
                       INT32_MAX / rf_shape_of(options).batch_size, error);
}

rf_status rf_loader_check(const rf_loader_options *options, rf_error *error)
{
    RF_TRY(check_range("world_size", options->world_size, 1, RF_MAX_RANKS, error));
    if (options->rank < 0 || options->rank >= options->world_size)
        return rf_fail(error, RF_INVALID,
                       "rank is %" PRId64 ", but must be from 0 to %" PRId64
                       " with world_size %" PRId64 ".",
                       options->rank, options->world_size - 1, options->world_size);
    RF_TRY(check_batch_sizes(options, error));
    if (options->batching)
        RF_TRY(check_batching(options, error));
    if (options->shards != 0 && options->shards != RF_AUTO)
        RF_TRY(check_range("shards", options->shards, 1, RF_MAX_RANKS, error));
    RF_TRY(check_range("on_change", options->on_change, 0, RF_ON_CHANGE_RESTART, error));
    RF_TRY(check_range("on_error", options->on_error, 0, RF_ON_ERROR_SKIP, error));
    if (options->max_skipped != RF_AUTO)
        RF_TRY(check_range("max_skipped", options->max_skipped, 0, INT64_MAX, error));
    RF_TRY(check_range("shuffle", options->shuffle, 0, RF_SHUFFLE_GLOBAL, error));
    RF_TRY(check_range("remainder", options->remainder, 0, RF_REMAINDER_PAD, error));
    RF_TRY(check_range("layout", options->layout, 0, RF_LAYOUT_DENSE, error));
    if (options->epochs != RF_ENDLESS)
        RF_TRY(check_range("epochs", options->epochs, 1, RF_MAX_EPOCH, error));
    if (options->window_rows < 0 || (options->window_rows == 0 && options->window_bytes < 1))
        return rf_fail(error, RF_INVALID, "window must be a positive size or number of rows.");
    if (options->spread != 0)
        RF_TRY(check_range("spread", options->spread, 1, RF_MAX_SPREAD, error));
    if (options->threads != 0)
        RF_TRY(check_range("threads", options->threads, 1, RF_MAX_THREADS, error));
    if (options->weights && options->weights_column)
        return rf_fail(error, RF_INVALID, "give sample weights as an array or a column, not both.");
    return RF_OK;
}

static rf_status refuse_missing(const char *column, const char *has, const char *lacks,
                                rf_error *error)
{
    return rf_fail(error, RF_INVALID,
                   "the schemas must agree, but column \"%s\" of source \"%s\" is missing in "
                   "\"%s\". Select the same columns.",
                   column, has, lacks);
}

rf_status rf_admit_columns(const char *first, const char *name, const rf_type *columns,
                           rf_arena *arena, const rf_type **type, rf_error *error)
{
    const rf_type *known = *type;
    RF_TRY(rf_unify_types(known, columns, RF_UNIFY_FLOATS, arena, type, error));
    for (int32_t i = 0; !*type && i < known->field_count; i++) {
        const rf_field *field = &known->fields[i];
        const int32_t found = rf_type_find(columns, field->name);
        if (found < 0)
            return refuse_missing(field->name, first, name, error);
        const rf_type *other = columns->fields[found].type, *both;
        RF_TRY(rf_unify_types(field->type, other, RF_UNIFY_FLOATS, arena, &both, error));
        if (!both)
            return rf_fail(error, RF_INVALID,
                           "the schemas must agree, but column \"%s\" is %s in source \"%s\" and "
                           "%s in \"%s\". Cast one to the other's type.",
                           field->name, rf_type_name(field->type).text, first,
                           rf_type_name(other).text, name);
    }
    if (*type)
        return RF_OK;
    int32_t extra = columns->field_count - 1;
    while (extra > 0 && rf_type_find(known, columns->fields[extra].name) >= 0)
        extra--;
    return refuse_missing(columns->fields[extra].name, name, first, error);
}

static rf_status check_source(const rf_mix_source *sources, size_t index, rf_error *error)
{
    const rf_mix_source *source = &sources[index];
    if (!isfinite(source->weight) || source->weight < 0)
        return rf_fail(
            error, RF_INVALID,
            "the weight of source \"%s\" is %g. Weights must be finite and not negative.",
            source->name, source->weight);
    if (source->weight > 0 && rf_dataset_rows(source->dataset) == 0)
        return rf_fail(error, RF_INVALID,
                       "source \"%s\" of the mix has no rows. Remove it, or give it weight 0.",
                       source->name);
    for (size_t i = 0; i < index; i++)
        if (strcmp(sources[i].name, source->name) == 0)
            return rf_fail(error, RF_INVALID, "two sources of the mix are called \"%s\".",
                           source->name);
    return RF_OK;
}

rf_status rf_check_mix_weights(const rf_mix_source *sources, size_t count, rf_error *error)
{
    RF_TRY(check_range("the number of sources in the mix", (int64_t)count, 1, RF_MAX_MIX_SOURCES,
                       error));
    double mean = 0;
    for (size_t i = 0; i < count; i++) {
        RF_TRY(check_source(sources, i, error));
        mean += sources[i].weight / (double)count;
    }
    if (mean == 0)
        return rf_fail(error, RF_INVALID,
                       "all weights of the mix are zero. Give some source a positive one.");
    for (size_t i = 0; i < count; i++)
        if (sources[i].weight > 0 && sources[i].weight / mean / (double)count < RF_LEAST_SHARE)
            return rf_fail(error, RF_INVALID,
                           "the weight of source \"%s\" is below %g of the total, which is the "
                           "limit. Raise it, or make it 0.",
                           sources[i].name, RF_LEAST_SHARE);
    return RF_OK;
}

rf_status rf_mix_check(const rf_mix_source *sources, size_t count, rf_error *error)
{
    RF_TRY(rf_check_mix_weights(sources, count, error));
    rf_arena arena = {0};
    const rf_type *type = rf_dataset_output_type(sources->dataset);
    rf_status status = RF_OK;
    for (size_t i = 1; status == RF_OK && i < count; i++)
        status = rf_admit_columns(sources->name, sources[i].name,
                                  rf_dataset_output_type(sources[i].dataset), &arena, &type, error);
    rf_arena_free(&arena);
    return status;
}
