/* Going on from a saved state: the plan and the position that it comes to. */
#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "base/warning.h"
#include "loader/changes.h"
#include "loader/loader.h"
#include "reader/open_input.h"

typedef struct resuming {
    const rf_config *config;
    const rf_plan *old;
    const rf_dataset *const *earlier;
    rf_work work;
    rf_arena arena;
    rf_state state;
    rf_changes changes;
    rf_plan *plan;
    rf_position position;
} resuming;

static bool same_shape(const rf_shape *a, const rf_shape *b)
{
    return a->world_size == b->world_size && a->batch_size == b->batch_size &&
           a->min_batch_size == b->min_batch_size && a->accumulation == b->accumulation &&
           (a->remainder == RF_REMAINDER_DROP) == (b->remainder == RF_REMAINDER_DROP);
}

static rf_status check_part(const resuming *self, rf_error *error)
{
    const rf_sampling *from = &self->state.sampling;
    const rf_shape *shape = &self->config->shape;
    if (from->parts <= 1 || (same_shape(&from->shape, shape) && from->parts == self->old->parts &&
                             from->part == self->old->part))
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "the state is worker %" PRId64 "'s of %" PRId64 ", with world_size %" PRId64
                   " and batch_size %" PRId64 "; this is worker %" PRId64 " of %" PRId64
                   ", with %" PRId64 " and %" PRId64
                   ". A worker's state resumes only the same worker of the same shape.",
                   from->part, from->parts, from->shape.world_size, from->shape.batch_size,
                   self->old->part, self->old->parts, shape->world_size, shape->batch_size);
}

static rf_status new_plan(resuming *self, int64_t shards, rf_error *error)
{
    RF_TRY(rf_plan_new(self->config, shards, &self->plan, error));
    rf_plan_split(self->plan, self->old->part, self->old->parts);
    return RF_OK;
}

/* ---- At the start of a link ---- */

static rf_status start_link(resuming *self, int64_t shards, int64_t epoch, int64_t link,
                            rf_error *error)
{
    RF_TRY(new_plan(self, shards, error));
    RF_TRY(rf_plan_settle(self->plan, self->old, &self->work, error));
    const int64_t last = (int64_t)self->config->link_count - 1;
    self->position = rf_plan_start(self->plan, epoch, rf_min(link, last));
    if (link > last)
        rf_position_advance(&self->plan->links[last].sampling, &self->position, INT64_MAX);
    self->position.epochs_done =
        self->state.position.epochs_done + rf_max(0, epoch - self->state.position.epoch);
    if (self->config->options.epochs != RF_ENDLESS)
        self->position.epochs_done %= self->config->options.epochs;
    return RF_OK;
}

/* ---- Within a link ---- */

static const rf_saved_source *saved_source(const resuming *self, const rf_planned_source *planned)
{
    const int64_t index = self->changes.saved_as[planned->source->place];
    return index < 0 ? NULL : &self->state.sources[index];
}

static bool keeps_order(const resuming *self, const rf_planned_source *planned)
{
    return saved_source(self, planned) && !self->changes.is_changed[planned->source->place] &&
           self->plan->shards == self->state.shards;
}

static bool has_settings(const rf_input *input, const rf_order_settings *saved)
{
    const rf_order_settings *own = &input->settings;
    return own->shards == saved->shards && own->cluster_size == saved->cluster_size &&
           own->by_file == saved->by_file &&
           (saved->window_size == 0 ||
            (own->window_size == saved->window_size && own->spread == saved->spread &&
             own->aligned == saved->aligned));
}

static rf_status adopt_settings(resuming *self, rf_error *error)
{
    const rf_link_plan *link = &self->plan->links[self->changes.link];
    const rf_link_plan *old = &self->old->links[self->changes.link];
    for (size_t i = 0; i < link->link->source_count; i++) {
        rf_planned_source *planned = &link->sources[i];
        if (!keeps_order(self, planned))
            continue;
        const rf_order_settings *settings = &saved_source(self, planned)->data.settings;
        const rf_input *own =
            old->sources[i].source == planned->source ? old->sources[i].input : NULL;
        if (own && has_settings(own, settings))
            planned->input = rf_input_retain(own);
        else
            RF_TRY(rf_plan_adopt(planned, settings, &self->work, error));
    }
    return rf_plan_settle(self->plan, self->old, &self->work, error);
}

static rf_status refuse_units(const rf_link_source *source, int64_t saved, int64_t now,
                              rf_error *error)
{
    return rf_fail(error, RF_INVALID,
                   "the state does not fit this loader: the rows%s%s came to %" PRId64
                   " sequences, groups or "
                   "batches, and now come to %" PRId64
                   ". Restore the expressions and functions that it was saved with. If a file has "
                   "been damaged since, repair it, or remove it and use on_change.",
                   *source->name ? " of source " : "", source->name, saved, now);
}

/* Opens the input of an epoch that began over `data`. */
static rf_status open_earlier(const resuming *self, rf_planned_source *planned,
                              const rf_saved_data *data, bool is_todays, rf_error *error)
{
    const rf_link_source *source = planned->source;
    const rf_dataset *given = self->earlier ? self->earlier[source->options.source] : NULL;
    const rf_dataset *dataset = given && !is_todays ? given : source->dataset;
    const bool is_whole = is_todays || rf_is_saved_data(&self->state, data, dataset);
    if (!is_whole && !data->blocks.ids)
        return rf_fail(
            error, RF_INVALID,
            "the state's epoch began over data that is not at hand. Use on_change=\"continue\" "
            "with a table that still has version %s, or on_change=\"restart\".",
            data->table_version);
    if (!rf_type_equal(rf_dataset_output_type(dataset), rf_dataset_output_type(source->dataset)))
        return rf_fail(
            error, RF_INVALID,
            "the columns of the table's version %s differ from today's. Select those that both "
            "have, or use on_change=\"restart\".",
            data->table_version);
    RF_TRY(rf_input_open(dataset, &source->options, &data->settings,
                         is_whole ? NULL : &data->blocks, &self->work, &planned->earlier, error));
    if (planned->earlier->gone_rows > 0)
        rf_warn("%" PRId64 " of the %" PRId64
                " rows that this epoch%s%s began with are gone, or their "
                "files have changed. It goes on without them.",
                planned->earlier->gone_rows, data->rows, *source->name ? " of source " : "",
                source->name);
    return RF_OK;
}

/* `epochs` is the source's as it was saved, and gets today's size. */
static rf_status carry_source(const resuming *self, rf_planned_source *planned, rf_epochs *epochs,
                              bool has_begun, rf_error *error)
{
    const rf_saved_source *saved = saved_source(self, planned);
    const bool was_earlier = saved->has_earlier && saved->earlier_epoch == epochs->first;
    const rf_epoch_size size = rf_input_size(planned->input);
    if (keeps_order(self, planned) &&
        (size.units != epochs->size.units || size.shards != epochs->size.shards))
        return refuse_units(planned->source, epochs->size.units, size.units, error);
    epochs->size = size;
    if (has_begun && (was_earlier || !keeps_order(self, planned))) {
        const bool is_todays = !was_earlier && !self->changes.is_changed[planned->source->place];
        RF_TRY(open_earlier(self, planned, was_earlier ? &saved->earlier : &saved->data, is_todays,
                            error));
        planned->earlier_epoch = epochs->first;
    } else if (!has_begun) {
        epochs->first_size = size;
    }
    const rf_epoch_size first = rf_input_size(rf_planned_input(planned, epochs->first));
    if (first.units != epochs->first_size.units || first.shards != epochs->first_size.shards)
        return refuse_units(planned->source, epochs->first_size.units, first.units, error);
    return RF_OK;
}

/* A schedule breaks ties by the order of its sources, so an unchanged mix takes the state's. */
static void take_saved_order(const resuming *self, rf_link_plan *link)
{
    for (size_t i = 0; i < link->link->source_count;) {
        const size_t index = (size_t)self->changes.saved_as[link->sources[i].source->place];
        const rf_planned_source moved = link->sources[i];
        link->sources[i] = link->sources[index];
        link->sources[index] = moved;
        link->places[index] = moved.source->place;
        i += index == i;
    }
}

static rf_status carry_mix(resuming *self, rf_link_plan *link, rf_sampling *saved, rf_error *error)
{
    const rf_changes *changes = &self->changes;
    rf_sampling *sampling = &link->sampling;
    if (changes->within_link)
        RF_TRY(rf_position_rebase(saved, &self->position, &self->plan->arena, error));
    else
        take_saved_order(self, link);
    for (size_t i = 0; i < sampling->source_count; i++) {
        const int64_t index = changes->saved_as[link->sources[i].source->place];
        if (index < 0)
            continue;
        rf_epochs *epochs = &sampling->sources[i];
        *epochs = saved->sources[index];
        RF_TRY(carry_source(self, &link->sources[i], epochs,
                            !changes->within_link || epochs->cut_count > 0, error));
        if (changes->keeps_weights)
            sampling->weights[i] = saved->weights[index];
    }
    const rf_link_plan *plain = &self->plan->links[changes->link];
    for (size_t i = 0; changes->keeps_weights && i < sampling->source_count; i++)
        plain->sampling.weights[i] = saved->weights[changes->saved_as[plain->places[i]]];
    saved->epochs.size = sampling->epochs.size;
    if (self->position.handed == 0 && self->position.batch == 0 && changes->within_link)
        saved->epochs.first_size = saved->epochs.size;
    sampling->phase = saved->phase;
    sampling->eras = saved->eras;
    sampling->era_count = saved->era_count;
    return rf_plan_check(self->plan, error);
}

static rf_status resume_link(resuming *self, rf_error *error)
{
    const rf_config *config = self->config;
    const rf_state *state = &self->state;
    /* A dataset can take up shards at its next epoch. A mix or chain has no such moment. */
    const bool may_switch = state->shards == 0 && !state->sampling.mixed && !config->chained;
    RF_TRY(new_plan(self, may_switch ? config->shards : state->shards, error));
    RF_TRY(adopt_settings(self, error));
    rf_plan *plan = self->plan;
    rf_position *position = &self->position;
    *position = state->position;
    position->link = self->changes.link;
    RF_TRY(rf_plan_fork(plan, position, error));
    rf_sampling saved, *sampling = &plan->resumed.sampling;
    RF_TRY(rf_sampling_copy(&state->sampling, &plan->arena, &saved, error));
    const bool has_begun = position->handed > 0 || position->batch > 0 || saved.parts > 1;
    RF_TRY(saved.mixed
               ? carry_mix(self, &plan->resumed, &saved, error)
               : carry_source(self, plan->resumed.sources, &saved.epochs, has_begun, error));
    sampling->epochs = saved.epochs;
    sampling->shape = saved.shape;
    if (!same_shape(&saved.shape, &config->shape))
        rf_position_reshape(sampling, position, config->shape);
    sampling->shape = config->shape;
    if (!sampling->mixed)
        *sampling->sources = sampling->epochs;
    rf_position_count_steps(sampling, position);
    if (saved.parts < plan->parts)
        rf_position_enter_part(sampling, position);
    return RF_OK;
}

static rf_status resume(resuming *self, rf_error *error)
{
    const rf_state *state = &self->state;
    const rf_changes *changes = &self->changes;
    RF_TRY(rf_find_changes(self->config, &self->state, self->earlier, &self->arena, &self->changes,
                           error));
    const int64_t epoch = state->position.epoch;
    if (changes->any && self->config->options.on_change == RF_ON_CHANGE_RESTART)
        return start_link(self, self->config->shards, epoch + !rf_is_at_epoch_start(state), 0,
                          error);
    RF_TRY(check_part(self, error));
    if (changes->has_link)
        return resume_link(self, error);
    return start_link(self, state->shards, epoch - state->position.follows_end, changes->link,
                      error);
}

/* ---- From the state of a loader over other data ---- */

static rf_status follow(resuming *self, rf_error *error)
{
    const rf_config *config = self->config;
    rf_sampling *from = &self->state.sampling;
    rf_position saved = self->state.position;
    self->state.seed = config->options.seed;
    RF_TRY(rf_check_same_options(config, &self->state, error));
    RF_TRY(check_part(self, error));
    RF_TRY(start_link(self, self->old->shards, saved.epoch, 0, error));
    const rf_sampling *own = &self->plan->links->sampling;
    const bool is_plain = !config->chained && !self->state.link;
    if (is_plain && self->state.shards > 0 && from->parts == 1 &&
        from->shape.batch_size == config->shape.batch_size * config->shape.accumulation) {
        from->shape = config->shape;
        rf_position_count_steps(from, &saved);
    }
    if (!is_plain || !same_shape(&from->shape, &config->shape) || saved.handed > 0 ||
        from->mixed != own->mixed ||
        rf_position_batches(from, &saved) != rf_position_batches(own, &self->position))
        return rf_fail(
            error, RF_INVALID,
            "the state does not fit this loader: shards resume only with the same steps, "
            "remainder, min_batch_size and batch_size (saved: %" PRId64 "; now: %" PRId64 ").",
            from->shape.batch_size, config->shape.batch_size);
    self->position.batch = saved.batch;
    self->position.first_batch = saved.first_batch;
    if (from->parts < own->parts)
        rf_position_enter_part(own, &self->position);
    return RF_OK;
}

static rf_status load(rf_loader *loader, const char *json, const rf_dataset *const *earlier,
                      rf_status (*go_on)(resuming *self, rf_error *error), rf_error *error)
{
    rf_plan *old = rf_loader_bookmark(loader).plan;
    resuming self = {&loader->config, old, earlier, .work.threads = loader->config.options.threads};
    char *text = rf_copy_text(json);
    rf_status status =
        text ? rf_state_read(json, &self.arena, &self.state, error) : rf_out_of_memory(error);
    if (status == RF_OK)
        status = go_on(&self, error);
    if (status == RF_OK) {
        rf_loader_move(loader, rf_plan_retain(self.plan), self.position, RF_MOVE_RESET);
        rf_lock();
        char *before = loader->loaded_state;
        loader->loaded_state = text;
        loader->epoch_set = -1;
        loader->has_strayed = go_on == follow;
        rf_unlock();
        text = before;
    }
    rf_free(text);
    rf_plan_release(self.plan);
    rf_plan_release(old);
    rf_arena_free(&self.arena);
    return status;
}

rf_status rf_loader_load(rf_loader *loader, const char *json, rf_error *error)
{
    return load(loader, json, NULL, resume, error);
}

rf_status rf_loader_load_over(rf_loader *loader, const char *json, const rf_dataset *const *earlier,
                              rf_error *error)
{
    return load(loader, json, earlier, resume, error);
}

static const char *earlier_version(const rf_state *state, const rf_link *link,
                                   const rf_link_source *source)
{
    const uint32_t hash = rf_hash_name(source->name);
    const bool continues = source->options.loader->on_change == RF_ON_CHANGE_CONTINUE;
    for (size_t i = 0; strcmp(link->name, state->link ? state->link : "") == 0 &&
                       i < state->sampling.source_count;
         i++) {
        const rf_saved_source *saved = &state->sources[i];
        const rf_saved_data *data = saved->has_earlier ? &saved->earlier : &saved->data;
        if (saved->name_hash == hash && *data->table_version && (saved->has_earlier || continues) &&
            strcmp(data->table_version, rf_dataset_identity(source->dataset)->table_version) != 0)
            return data->table_version;
    }
    return NULL;
}

rf_status rf_loader_earlier_versions(const rf_loader *loader, const char *json, rf_bytes *versions,
                                     rf_error *error)
{
    const rf_config *config = &loader->config;
    rf_arena arena = {0};
    rf_state state;
    rf_builder list = {0};
    const rf_status status = rf_state_read(json, &arena, &state, error);
    for (const rf_link *link = config->links;
         status == RF_OK && link < config->links + config->link_count; link++) {
        for (size_t i = 0; i < link->source_count; i++) {
            const char *version = earlier_version(&state, link, &link->sources[i]);
            rf_builder_print(&list, "%s%s", list.size > 0 ? "," : "[", version ? "" : "null");
            if (version)
                rf_json_add_string(&list, version, strlen(version));
        }
    }
    rf_arena_free(&arena);
    RF_TRY(status);
    rf_builder_print(&list, "]");
    return rf_builder_finish(&list, versions, error);
}

rf_status rf_loader_follow(rf_loader *loader, const char *json, rf_error *error)
{
    return load(loader, json, NULL, follow, error);
}
