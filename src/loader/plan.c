#include "loader/plan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "reader/defaults.h"
#include "reader/open_input.h"

/* States keep a sharded mix's weights, so the largest is scaled to this. It has every factor up to
 * 16, which keeps small ratios exact. */
enum { SHORT_WEIGHT = 720720 };

rf_plan *rf_plan_retain(rf_plan *plan)
{
    plan->references++;
    return plan;
}

static void release_inputs(const rf_link_plan *link)
{
    for (size_t i = 0; link->link && i < link->link->source_count; i++) {
        rf_input_release(link->sources[i].input);
        rf_input_release(link->sources[i].earlier);
    }
}

void rf_plan_release(rf_plan *plan)
{
    if (!plan || --plan->references > 0)
        return;
    for (size_t i = 0; plan->links && i < plan->config->link_count; i++)
        release_inputs(&plan->links[i]);
    release_inputs(&plan->resumed);
    rf_arena_free(&plan->arena);
    rf_free(plan);
}

/* ---- Sizes ---- */

rf_epoch_size rf_input_size(const rf_input *input)
{
    return (rf_epoch_size){rf_order_size(&input->order), input->settings.shards};
}

static rf_epochs epochs_of(rf_epoch_size size)
{
    return (rf_epochs){size, .first_size = size};
}

static void measure_link(const rf_plan *plan, rf_link_plan *link)
{
    rf_sampling *sampling = &link->sampling;
    int64_t sum = 0;
    for (size_t i = 0; i < sampling->source_count; i++) {
        const rf_planned_source *planned = &link->sources[i];
        const rf_link_source *source = planned->source;
        const int64_t count = rf_dataset_rows(source->dataset);
        const int64_t shards = rf_source_shards(&source->options, plan->shards);
        const rf_epoch_size rows = {count, rf_filled_shards(&source->options, shards, count)};
        sampling->sources[i] = epochs_of(planned->input ? rf_input_size(planned->input) : rows);
        sum += sampling->sources[i].size.units;
        link->places[i] = source->place;
    }
    const rf_epoch_size mixed = {link->link->units > 0 ? link->link->units : sum, plan->shards};
    sampling->epochs = sampling->mixed ? epochs_of(mixed) : *sampling->sources;
}

static rf_status refuse_no_steps(const rf_plan *plan, rf_error *error)
{
    const rf_config *config = plan->config;
    const rf_shape *shape = &config->shape;
    const char *where = rf_dataset_identity(config->sources->dataset)->where;
    const int64_t units = plan->links->sampling.epochs.size.units;
    if (units > 0)
        return rf_fail(error, RF_INVALID,
                       "there is no step: remainder=\"drop\" needs %" PRId64
                       " %s for one (world_size %" PRId64 ", batch_size %" PRId64
                       "), but there are %" PRId64 ". Lower batch_size, or use remainder=\"keep\".",
                       shape->world_size * shape->batch_size * shape->accumulation,
                       config->options.batching ? "sequences or groups" : "rows", shape->world_size,
                       shape->batch_size, units);
    if (rf_dataset_rows(config->sources->dataset) > 0)
        return rf_fail(error, RF_INVALID, "there is nothing to batch: every row is empty or bad.");
    if (*where)
        return rf_fail(error, RF_INVALID,
                       "the dataset is empty: no rows match the filter where=\"%.500s\". Check it.",
                       where);
    return rf_fail(error, RF_INVALID, "the dataset is empty: it has no rows to load.");
}

rf_status rf_plan_check(const rf_plan *plan, rf_error *error)
{
    int64_t batches = 0;
    for (const rf_link_plan *link = plan->links; link < plan->links + plan->config->link_count;
         link++) {
        const rf_sampling *sampling = &link->sampling;
        batches += rf_position_batches(sampling, &(rf_position){0});
        for (size_t i = 0; sampling->mixed && i < sampling->source_count; i++)
            if (sampling->weights[i] > 0 && sampling->sources[i].size.units == 0)
                return rf_fail(
                    error, RF_INVALID,
                    "source \"%s\" of the mix has nothing to batch. Remove it, or give it "
                    "weight 0.",
                    link->sources[i].source->name);
    }
    return batches > 0 ? RF_OK : refuse_no_steps(plan, error);
}

/* ---- Making plans ---- */

static rf_status allocate_link(rf_plan *plan, const rf_link *link, rf_link_plan *out,
                               rf_error *error)
{
    const size_t count = link->source_count;
    *out = (rf_link_plan){.sources = rf_arena_alloc(&plan->arena, count, sizeof *out->sources),
                          .places = rf_arena_alloc(&plan->arena, count, sizeof *out->places)};
    out->link = out->sources && out->places ? link : NULL;
    return out->link ? RF_OK : rf_out_of_memory(error);
}

static rf_status copy_link(rf_plan *plan, const rf_link_plan *link, rf_link_plan *copy,
                           rf_error *error)
{
    RF_TRY(allocate_link(plan, link->link, copy, error));
    for (size_t i = 0; i < link->link->source_count; i++) {
        const rf_planned_source *source = &link->sources[i];
        copy->places[i] = link->places[i];
        copy->sources[i] = *source;
        if (source->input)
            rf_input_retain(source->input);
        if (source->earlier)
            rf_input_retain(source->earlier);
    }
    return rf_sampling_copy(&link->sampling, &plan->arena, &copy->sampling, error);
}

void rf_link_plan_weigh(rf_link_plan *link, const int64_t *weights)
{
    const size_t count = link->link->source_count;
    int64_t largest = 1;
    for (size_t i = 0; i < count; i++)
        largest = rf_max(largest, weights[i]);
    const bool shortens = link->sampling.mixed && link->sampling.epochs.size.shards > 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t weight = weights[link->sources[i].source->place];
        const int64_t most = largest <= SHORT_WEIGHT ? largest : SHORT_WEIGHT;
        link->sampling.weights[i] = shortens && weight > 0
                                        ? rf_max(1, (rf_scale(weight, 2 * most, largest) + 1) / 2)
                                        : weight;
    }
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const rf_planned_source *)left)->source->name,
                  ((const rf_planned_source *)right)->source->name);
}

static rf_status plan_link(rf_plan *plan, const rf_link *link, rf_link_plan *out, rf_error *error)
{
    const size_t count = link->source_count;
    RF_TRY(allocate_link(plan, link, out, error));
    int64_t *weights = rf_arena_alloc(&plan->arena, 2 * count, sizeof *weights);
    out->sampling = (rf_sampling){.shape = plan->config->shape,
                                  .rank = plan->config->options.rank,
                                  .parts = 1,
                                  .mixed = link->mixed,
                                  .source_count = count,
                                  .sources = rf_arena_alloc(&plan->arena, count, sizeof(rf_epochs)),
                                  .weights = weights};
    if (!weights || !out->sampling.sources)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++) {
        out->sources[i].source = &link->sources[i];
        weights[count + i] = link->sources[i].weight;
    }
    if (plan->shards > 0) /* So that steps do not depend on how the sources were listed. */
        qsort(out->sources, count, sizeof *out->sources, compare_names);
    measure_link(plan, out);
    rf_link_plan_weigh(out, weights + count);
    return RF_OK;
}

static rf_plan *allocate_plan(const rf_config *config, int64_t shards)
{
    rf_plan *plan = rf_alloc(1, sizeof *plan);
    if (!plan)
        return NULL;
    *plan = (rf_plan){1, .config = config, .shards = shards, .parts = 1};
    if ((plan->links = rf_arena_alloc(&plan->arena, config->link_count, sizeof *plan->links)))
        return plan;
    rf_plan_release(plan);
    return NULL;
}

static rf_status hand_over(rf_status status, rf_plan *fresh, rf_plan **plan)
{
    if (status == RF_OK)
        *plan = fresh;
    else
        rf_plan_release(fresh);
    return status;
}

rf_status rf_plan_new(const rf_config *config, int64_t shards, rf_plan **plan, rf_error *error)
{
    rf_plan *fresh = allocate_plan(config, shards);
    rf_status status = fresh ? RF_OK : rf_out_of_memory(error);
    for (size_t i = 0; status == RF_OK && i < config->link_count; i++)
        status = plan_link(fresh, &config->links[i], &fresh->links[i], error);
    if (status == RF_OK && !config->options.batching)
        status = rf_plan_check(fresh, error);
    return hand_over(status, fresh, plan);
}

rf_status rf_plan_copy(const rf_plan *plan, rf_plan **copy, rf_error *error)
{
    rf_plan *fresh = allocate_plan(plan->config, plan->shards);
    if (!fresh)
        return rf_out_of_memory(error);
    fresh->part = plan->part;
    fresh->parts = plan->parts;
    fresh->settled = plan->settled;
    fresh->resumed_epoch = plan->resumed_epoch;
    rf_status status =
        plan->resumed.link ? copy_link(fresh, &plan->resumed, &fresh->resumed, error) : RF_OK;
    for (size_t i = 0; status == RF_OK && i < plan->config->link_count; i++)
        status = copy_link(fresh, &plan->links[i], &fresh->links[i], error);
    return hand_over(status, fresh, copy);
}

rf_status rf_plan_adopt(rf_planned_source *source, const rf_order_settings *settings,
                        const rf_work *work, rf_error *error)
{
    rf_input *input;
    RF_TRY(rf_input_open(source->source->dataset, &source->source->options, settings, NULL, work,
                         &input, error));
    rf_input_release(source->input);
    source->input = input;
    return RF_OK;
}

static rf_status settle_link(rf_plan *plan, rf_link_plan *link, const rf_link_plan *other,
                             const rf_work *work, rf_error *error)
{
    for (size_t i = 0; i < link->link->source_count; i++) {
        rf_planned_source *planned = &link->sources[i];
        const rf_link_source *source = planned->source;
        if (!planned->input && other && other->sources[i].source == source)
            planned->input = rf_input_retain(other->sources[i].input);
        const rf_order_settings settings = {.shards =
                                                rf_source_shards(&source->options, plan->shards)};
        if (!planned->input && rf_plan_adopt(planned, &settings, work, error) != RF_OK)
            return rf_blame_source(link->link, source, error);
    }
    measure_link(plan, link);
    if (!link->link->weighs_by_size)
        return RF_OK;
    int64_t *sizes = rf_arena_alloc(&plan->arena, link->link->source_count, sizeof *sizes);
    if (!sizes)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < link->link->source_count; i++)
        sizes[link->places[i]] = link->sampling.sources[i].size.units;
    rf_link_plan_weigh(link, sizes);
    return RF_OK;
}

rf_status rf_plan_settle(rf_plan *plan, const rf_plan *other, const rf_work *work, rf_error *error)
{
    const bool lends = other && other->settled && other->shards == plan->shards;
    for (size_t i = 0; i < plan->config->link_count; i++)
        RF_TRY(settle_link(plan, &plan->links[i], lends ? &other->links[i] : NULL, work, error));
    plan->settled = true;
    return rf_plan_check(plan, error);
}

void rf_plan_split(rf_plan *plan, int64_t part, int64_t parts)
{
    plan->part = plan->resumed.sampling.part = part;
    plan->parts = plan->resumed.sampling.parts = parts;
    for (size_t i = 0; i < plan->config->link_count; i++) {
        plan->links[i].sampling.part = part;
        plan->links[i].sampling.parts = parts;
    }
}

void rf_plan_forget(rf_plan *plan)
{
    release_inputs(&plan->resumed);
    plan->resumed = (rf_link_plan){0};
}

rf_status rf_plan_fork(rf_plan *plan, const rf_position *position, rf_error *error)
{
    if (rf_plan_at(plan, position) == &plan->resumed)
        return RF_OK;
    rf_plan_forget(plan);
    plan->resumed_epoch = position->epoch;
    return copy_link(plan, &plan->links[position->link], &plan->resumed, error);
}

/* ---- Positions ---- */

const rf_link_plan *rf_plan_at(const rf_plan *plan, const rf_position *position)
{
    const rf_link_plan *link = &plan->links[position->link];
    const bool in_time = !plan->config->chained || position->epoch == plan->resumed_epoch;
    return plan->resumed.link == link->link && in_time ? &plan->resumed : link;
}

const rf_input *rf_planned_input(const rf_planned_source *source, int64_t epoch)
{
    return source->earlier && epoch == source->earlier_epoch ? source->earlier : source->input;
}

rf_position rf_plan_start(const rf_plan *plan, int64_t epoch, int64_t link)
{
    rf_position position = rf_epoch_start(&plan->links[link].sampling, epoch);
    position.link = link;
    return position;
}

rf_position rf_plan_next_link(const rf_plan *plan, const rf_position *position)
{
    const rf_sampling *sampling = &rf_plan_at(plan, position)->sampling;
    const bool is_last = position->link + 1 == (int64_t)plan->config->link_count;
    rf_position next = rf_next_epoch(sampling, position);
    if (plan->config->chained) {
        next = rf_plan_start(plan, position->epoch + is_last, is_last ? 0 : position->link + 1);
        next.epochs_done = position->epochs_done + is_last;
        next.follows_end = is_last;
    }
    /* Parts that take batches in turn go on with the turns. */
    const int64_t past = position->batch - rf_position_batches(sampling, position);
    if (past >= 0 && rf_is_sharded(sampling, position) && plan->parts > 1)
        next.batch = past;
    return next;
}

static int64_t left_in_link(const rf_plan *plan, const rf_position *position)
{
    return rf_batches_left(&rf_plan_at(plan, position)->sampling, position);
}

rf_position rf_plan_next_batch(const rf_plan *plan, rf_position position, int64_t end_epoch)
{
    while (position.epoch < end_epoch && left_in_link(plan, &position) == 0)
        position = rf_plan_next_link(plan, &position);
    return position;
}

rf_position rf_plan_after_batch(const rf_plan *plan, rf_position position)
{
    rf_position_advance(&rf_plan_at(plan, &position)->sampling, &position, 1);
    return rf_plan_next_batch(plan, position, position.epoch + 1);
}

int64_t rf_plan_batches_left(const rf_plan *plan, const rf_position *position)
{
    int64_t left = 0;
    for (rf_position at = *position; at.epoch == position->epoch;
         at = rf_plan_next_link(plan, &at)) {
        const rf_sampling *sampling = &rf_plan_at(plan, &at)->sampling;
        left += rf_batches_left(sampling, &at);
        rf_position_advance(sampling, &at, INT64_MAX);
    }
    return left;
}

int64_t rf_plan_batches(const rf_plan *plan)
{
    const rf_position start = rf_plan_start(plan, -1, 0); /* No history is about this epoch. */
    return rf_plan_batches_left(plan, &start);
}

int64_t rf_plan_end_epoch(const rf_plan *plan, const rf_position *position)
{
    const int64_t epochs = plan->config->options.epochs;
    if (epochs != RF_ENDLESS)
        return position->epoch + epochs - rf_min(position->epochs_done, epochs - 1);
    /* A part that has no batch in a whole epoch would never yield. */
    return plan->parts == 1 || rf_plan_batches(plan) > 0 ? 2 * RF_MAX_EPOCH : position->epoch + 1;
}

bool rf_plan_marks_repeats(const rf_plan *plan, const rf_position *position)
{
    const rf_link_plan *link = rf_plan_at(plan, position);
    const rf_sampling *sampling = &link->sampling;
    bool marks = sampling->shape.remainder == RF_REMAINDER_PAD ||
                 plan->config->options.on_error == RF_ON_ERROR_SKIP ||
                 rf_position_split(sampling, position).repeats > 0;
    for (size_t i = 0; !marks && link == &plan->resumed && i < sampling->source_count; i++) {
        const rf_planned_source *source = &link->sources[i];
        marks = source->earlier && source->earlier->gone_rows > 0 &&
                (sampling->mixed || position->epoch == source->earlier_epoch);
    }
    return marks;
}
