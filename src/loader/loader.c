#include "loader/loader.h"

#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "column/arrow.h"
#include "column/dense.h"
#include "loader/pipeline.h"

rf_loader *rf_loader_retain(rf_loader *loader)
{
    loader->references++;
    return loader;
}

void rf_loader_close(rf_loader *loader)
{
    if (!loader || --loader->references > 0)
        return;
    rf_pipeline_close(loader->parked);
    for (size_t i = 0; i < loader->input_count; i++)
        rf_input_free(&loader->inputs[i]);
    rf_past_free(&loader->past);
    rf_arena_free(&loader->arena);
    rf_free(loader);
}

static rf_status create(const rf_loader_options *options, size_t inputs, rf_loader **loader,
                        rf_error *error)
{
    RF_TRY(rf_loader_check(options, error));
    rf_loader *fresh = *loader = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    fresh->references = 1;
    fresh->options = *options;
    fresh->options.weights = NULL;
    fresh->options.weights_column = NULL;
    fresh->options.threads = rf_thread_count(options->threads);
    fresh->inputs = rf_arena_alloc(&fresh->arena, inputs, sizeof(rf_input));
    if (!fresh->inputs)
        return rf_out_of_memory(error);
    fresh->input_count = inputs;
    return RF_OK;
}

static rf_status refuse_no_steps(const rf_loader *loader, rf_error *error)
{
    const rf_course *course = &loader->course;
    const char *where = rf_dataset_identity(loader->inputs->dataset)->where;
    if (course->rows > 0)
        return rf_fail(error, RF_INVALID,
                       "there is no step: remainder=\"drop\" needs %" PRId64
                       " rows for one (world_size %" PRId64 ", batch_size %" PRId64
                       "), but there are %" PRId64 ". Lower batch_size, or use remainder=\"keep\".",
                       course->shape.world_size * course->shape.batch_size,
                       course->shape.world_size, course->shape.batch_size, course->rows);
    if (*where)
        return rf_fail(error, RF_INVALID,
                       "the dataset is empty: no rows match the filter where=\"%.500s\". Check it.",
                       where);
    return rf_fail(error, RF_INVALID, "the dataset is empty: it has no rows to load.");
}

static rf_status set_course(rf_loader *loader, int64_t rows, const rf_type *type, rf_error *error)
{
    const rf_loader_options *options = &loader->options;
    loader->course = (rf_course){.rows = rows,
                                 .shape = {options->world_size, options->batch_size,
                                           options->min_batch_size, options->remainder},
                                 .rank = options->rank,
                                 .parts = 1,
                                 .mixed = loader->mix_weights != NULL};
    if (rf_split_of(rows, loader->course.shape).steps == 0)
        return refuse_no_steps(loader, error);
    loader->mark = loader->current = rf_epoch_start(&loader->course, 0);
    loader->type = type;
    loader->dense =
        type && options->layout == RF_LAYOUT_DENSE ? rf_dense_type(&loader->arena, type) : type;
    return loader->dense ? RF_OK : rf_out_of_memory(error);
}

static rf_status check_fits_memory(const rf_loader *loader, const rf_input *input, bool weighted,
                                   rf_error *error)
{
    if (rf_dataset_source_kind(input->dataset) == RF_SOURCE_MEMORY)
        return RF_OK;
    int64_t window_rows, spread;
    RF_TRY(rf_input_choose(input, &loader->options, &window_rows, &spread, error));
    if (rf_dataset_rows(input->dataset) <= window_rows)
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "%s needs all rows at hand, but the dataset's %" PRId64
                   " rows do not fit the window of %" PRId64
                   ". Use ds.cache(folder) or Dataset.from_arrow, or a larger window.",
                   weighted ? "sample_weights" : "shuffle=\"global\"",
                   rf_dataset_rows(input->dataset), window_rows);
}

static rf_status check_input(const rf_loader *loader, const rf_input *input, bool weighted,
                             rf_error *error)
{
    if (weighted || loader->options.shuffle == RF_SHUFFLE_GLOBAL)
        RF_TRY(check_fits_memory(loader, input, weighted, error));
    if (loader->options.layout == RF_LAYOUT_DENSE)
        RF_TRY(rf_dataset_check_dense(input->dataset, error));
    return RF_OK;
}

static rf_status open_single(const rf_dataset *dataset, const rf_loader_options *options,
                             rf_loader **loader, rf_error *error)
{
    RF_TRY(create(options, 1, loader, error));
    rf_loader *self = *loader;
    const char *column = options->weights_column;
    const bool weighted = options->weights || column;
    RF_TRY(rf_input_init(self->inputs, dataset, options->shuffle, options->seed, error));
    RF_TRY(set_course(self, rf_dataset_rows(dataset), rf_dataset_output_type(dataset), error));
    RF_TRY(check_input(self, self->inputs, weighted, error));
    if (!weighted)
        return RF_OK;
    if (column && !(column = rf_arena_text(&self->arena, column, strlen(column))))
        return rf_out_of_memory(error);
    return rf_input_weigh(self->inputs, options->weights, options->weight_count, column,
                          options->threads, error);
}

static rf_status finish_opening(rf_status status, rf_loader *fresh, rf_loader **loader)
{
    if (status == RF_OK)
        *loader = fresh;
    else
        rf_loader_close(fresh);
    return status;
}

rf_status rf_loader_open(const rf_dataset *dataset, const rf_loader_options *options,
                         rf_loader **loader, rf_error *error)
{
    rf_loader *fresh = NULL;
    const rf_status status = open_single(dataset, options, &fresh, error);
    return finish_opening(status, fresh, loader);
}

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

static rf_status weigh_sources(rf_loader *loader, const rf_mix_source *sources, rf_error *error)
{
    const size_t count = loader->input_count;
    double *weights = rf_arena_alloc(&loader->arena, count, sizeof *weights);
    loader->mix_weights = rf_arena_alloc(&loader->arena, count, sizeof(int64_t));
    if (!weights || !loader->mix_weights)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        weights[i] = sources[i].weight;
    rf_schedule_weights(weights, count, loader->mix_weights);
    return RF_OK;
}

/* Half of the memory goes by weight and half in equal parts, so a rare source is still mixed. */
static double share_of_source(const rf_loader *loader, size_t source)
{
    int64_t total = 0, drawn = 0;
    for (size_t i = 0; i < loader->input_count; i++) {
        total += loader->mix_weights[i];
        drawn += loader->mix_weights[i] > 0;
    }
    return ((double)loader->mix_weights[source] / (double)total + 1 / (double)drawn) / 2;
}

static rf_status add_source(rf_loader *loader, const rf_mix_source *source, size_t index,
                            rf_error *error)
{
    rf_input *input = &loader->inputs[index];
    const size_t length = strlen(source->name);
    RF_TRY(rf_input_init(input, source->dataset, loader->options.shuffle,
                         rf_hash_bytes(loader->options.seed, source->name, length), error));
    input->share = share_of_source(loader, index);
    if (!(input->name = rf_arena_text(&loader->arena, source->name, length)))
        return rf_out_of_memory(error);
    if (source->weight > 0 && check_input(loader, input, false, error) != RF_OK)
        return rf_error_prefix(error, "source \"%s\"", source->name);
    return RF_OK;
}

static rf_status open_mix(const rf_mix_source *sources, size_t count, int64_t rows,
                          const rf_loader_options *options, rf_loader **loader, rf_error *error)
{
    RF_TRY(rf_mix_check(sources, count, error));
    if (options->weights || options->weights_column)
        return rf_fail(error, RF_INVALID,
                       "sample_weights cannot be used with a mix. Use the mix's own weights.");
    if (rows < 0 || rows > RF_MAX_SLOTS)
        return rf_fail(error, RF_INVALID, "a mix cannot have %" PRId64 " rows in an epoch.", rows);
    RF_TRY(create(options, count, loader, error));
    RF_TRY(weigh_sources(*loader, sources, error));
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        RF_TRY(add_source(*loader, &sources[i], i, error));
        sum += rf_dataset_rows(sources[i].dataset);
    }
    const rf_type *type = rf_type_copy(&(*loader)->arena, rf_dataset_output_type(sources->dataset));
    if (type)
        allow_nulls(type);
    return set_course(*loader, rows > 0 ? rows : sum, type, error);
}

rf_status rf_loader_open_mix(const rf_mix_source *sources, size_t count, int64_t rows,
                             const rf_loader_options *options, rf_loader **loader, rf_error *error)
{
    rf_loader *fresh = NULL;
    const rf_status status = open_mix(sources, count, rows, options, &fresh, error);
    return finish_opening(status, fresh, loader);
}

rf_status rf_loader_schema(const rf_loader *loader, rf_layout layout, struct ArrowSchema *schema,
                           rf_error *error)
{
    return rf_export_schema(loader->type, layout, schema, error);
}

void rf_loader_describe(const rf_loader *loader, rf_loader_info *info)
{
    rf_lock();
    const rf_course course = loader->course;
    const rf_position mark = loader->mark, current = loader->current;
    rf_unlock();
    const rf_position whole = rf_epoch_start(&course, 0);
    const rf_split split = rf_position_split(&course, &whole);
    const int64_t steps = rf_steps_left(&course, &whole);
    const rf_stats *stats = &loader->stats;
    /* Stores are read ahead on other threads; local files are read while they are scanned. */
    const bool remote = rf_dataset_source_kind(loader->inputs->dataset) == RF_SOURCE_STORE;
    const int64_t decode = stats->scan - (remote ? 0 : stats->read.nanoseconds);
    *info = (rf_loader_info){.epoch = mark.epoch,
                             .steps = steps,
                             .steps_left = rf_steps_left(&course, &current),
                             .rows = rf_split_before(&split, course.rank, whole.step + steps) -
                                     rf_split_before(&split, course.rank, whole.step),
                             .repeats = rf_position_split(&course, &mark).repeats,
                             .threads = loader->options.threads,
                             .rows_out = stats->rows,
                             .batches_out = stats->batches,
                             .bytes_read = stats->read.bytes,
                             .wait_seconds = (double)stats->wait / 1e9,
                             .read_seconds = (double)stats->read.nanoseconds / 1e9,
                             .decode_seconds = (double)rf_max(0, decode) / 1e9,
                             .shuffle_seconds = (double)stats->shuffle / 1e9,
                             .compute_seconds = (double)stats->compute / 1e9};
}

rf_status rf_loader_window(rf_loader *loader, size_t source, int64_t *window_rows, int64_t *spread,
                           rf_error *error)
{
    if (source >= loader->input_count)
        return rf_fail(error, RF_OUT_OF_RANGE, "there is no source %zu.", source);
    rf_input *input = &loader->inputs[source];
    rf_lock();
    *window_rows = input->order.window_rows;
    *spread = input->order.spread;
    rf_unlock();
    if (*window_rows > 0)
        return RF_OK;
    RF_TRY(rf_input_choose(input, &loader->options, window_rows, spread, error));
    rf_lock();
    if (input->order.window_rows == 0) {
        input->order.window_rows = *window_rows;
        input->order.spread = *spread;
    }
    rf_unlock();
    return RF_OK;
}

static rf_status settle(rf_loader *loader, rf_error *error)
{
    int64_t window_rows, spread;
    for (size_t i = 0; i < loader->input_count; i++)
        RF_TRY(rf_loader_window(loader, i, &window_rows, &spread, error));
    return RF_OK;
}

rf_status rf_loader_standing(rf_loader *loader, bool at_mark, rf_standing *standing,
                             rf_error *error)
{
    *standing = (rf_standing){0};
    RF_TRY(settle(loader, error));
    standing->orders = rf_alloc(loader->input_count, sizeof(rf_order));
    if (!standing->orders)
        return rf_out_of_memory(error);
    rf_lock();
    standing->course = loader->course;
    standing->position = at_mark ? loader->mark : loader->current;
    standing->generation = loader->generation;
    for (size_t i = 0; i < loader->input_count; i++)
        standing->orders[i] = loader->inputs[i].order;
    const rf_status status = rf_past_copy(&loader->past, &standing->past, error);
    rf_unlock();
    if (standing->position.cut_rows == 0)
        standing->past.cut_count = 0;
    if (status != RF_OK)
        rf_standing_free(standing);
    return status;
}

void rf_standing_free(rf_standing *standing)
{
    rf_past_free(&standing->past);
    rf_free(standing->orders);
    standing->orders = NULL;
}

void rf_loader_move(rf_loader *loader, rf_position position, rf_past *past)
{
    const rf_past old = loader->past;
    loader->past = *past;
    *past = old;
    loader->mark = loader->current = position;
    loader->generation++;
}

rf_status rf_loader_set_epoch(rf_loader *loader, int64_t epoch, rf_error *error)
{
    const int64_t last = loader->mix_weights
                             ? rf_min(RF_MAX_EPOCH, RF_MAX_SLOTS / loader->course.rows)
                             : RF_MAX_EPOCH;
    if (epoch < 0 || epoch > last)
        return rf_fail(error, RF_INVALID,
                       "the epoch is %" PRId64 ", but must be from 0 to %" PRId64 ".", epoch, last);
    rf_past past = {0};
    rf_lock();
    if (epoch != loader->mark.epoch)
        rf_loader_move(loader, rf_epoch_start(&loader->course, epoch), &past);
    rf_unlock();
    rf_past_free(&past);
    return RF_OK;
}

rf_status rf_loader_split(rf_loader *loader, int64_t part, int64_t parts, rf_error *error)
{
    if (part < 0 || part >= parts || parts > RF_MAX_RANKS)
        return rf_fail(error, RF_INVALID, "there is no part %" PRId64 " of %" PRId64 ".", part,
                       parts);
    rf_lock();
    rf_course *course = &loader->course;
    if (course->parts == 1 && parts > 1) {
        course->part = part;
        course->parts = parts;
        rf_position position = loader->mark;
        position.first_step = position.step;
        position.step = rf_part_start(course, &position, part);
        loader->mark = loader->current = position;
        loader->generation++;
    }
    const bool as_asked = course->part == part && course->parts == parts;
    rf_unlock();
    return as_asked ? RF_OK : rf_fail(error, RF_INVALID, "the loader is split already.");
}
