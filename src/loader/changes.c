#include "loader/changes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "loader/save.h"

enum { MOST_TRIED_TOTAL = 10000 };

typedef struct comparison {
    const rf_config *config;
    rf_state *state;
    const rf_dataset *const *earlier;
    rf_arena *arena;
    rf_changes *changes;
    rf_builder text;   /* What differs, as clauses of one sentence. */
    bool can_continue; /* Past all of that. */
} comparison;

bool rf_is_saved_data(const rf_state *state, const rf_saved_data *data, const rf_dataset *dataset)
{
    const bool is_short =
        state->version > 1 && state->sampling.source_count > RF_MOST_NAMED_SOURCES;
    const uint64_t hash = rf_dataset_identity(dataset)->rows_hash;
    return data->rows == rf_dataset_rows(dataset) &&
           data->rows_hash == (is_short ? (uint32_t)hash : hash);
}

bool rf_is_at_epoch_start(const rf_state *state)
{
    const rf_position *position = &state->position;
    return position->follows_end || (position->batch == 0 && position->handed == 0 &&
                                     state->passed_count == 0 && state->sampling.parts == 1);
}

/* ---- Options, which no on_change gets past ---- */

static const char *shuffle_text(rf_shuffle shuffle)
{
    return shuffle == RF_SHUFFLE_NONE     ? "False"
           : shuffle == RF_SHUFFLE_WINDOW ? "True"
                                          : "\"global\"";
}

static void compare_options(comparison *self)
{
    const rf_state *state = self->state;
    const rf_loader_options *options = &self->config->options;
    if (state->seed != options->seed)
        rf_builder_print(&self->text, "; seed was %" PRIu64 " and is now %" PRIu64, state->seed,
                         options->seed);
    if (state->shuffle != options->shuffle)
        rf_builder_print(&self->text, "; shuffle was %s and is now %s",
                         shuffle_text(state->shuffle), shuffle_text(options->shuffle));
    if (state->batching_hash != self->config->batching_hash)
        rf_builder_print(&self->text, "; batching was %s and is now %s",
                         state->batching_hash ? "set" : "None",
                         !options->batching     ? "None"
                         : state->batching_hash ? "of another kind, length or limit"
                                                : "set");
}

/* ---- One source ---- */

static void describe_change(comparison *self, const rf_saved_source *saved,
                            const rf_saved_source *now)
{
    char of[128] = "";
    if (*now->name)
        (void)snprintf(of, sizeof of, " of source \"%.100s\"", now->name);
    const rf_saved_data *was = &saved->data, *is = &now->data;
    const bool same_where = !saved->where || strcmp(saved->where, now->where) == 0;
    const bool same_files = self->state->version == 1
                                ? saved->files == now->files && saved->files_hash == now->files_hash
                                : !same_where && saved->files == now->files;
    if (*was->table_version && strcmp(was->table_version, is->table_version) != 0)
        rf_builder_print(&self->text, "; the table's version%s was %s and is now %s", of,
                         was->table_version, *is->table_version ? is->table_version : "None");
    else if (!saved->where)
        rf_builder_print(&self->text,
                         "; the files%s or their filter differ (saved: %" PRId64
                         " rows; now: %" PRId64 ")",
                         of, was->rows, is->rows);
    else if (!same_files || (same_where && saved->filter_hash == now->filter_hash))
        rf_builder_print(&self->text,
                         "; the files%s differ in names, sizes or rows (saved: %" PRId64
                         " files, %" PRId64 " rows; now: %" PRId64 " files, %" PRId64 " rows)",
                         of, saved->files, was->rows, now->files, is->rows);
    else if (same_where)
        rf_builder_print(&self->text,
                         "; where%s keeps other rows (saved: %" PRId64 "; now: %" PRId64 ")", of,
                         was->rows, is->rows);
    if (!same_where)
        rf_builder_print(&self->text, "; where%s was %s and is now %s", of,
                         *saved->where ? saved->where : "None", *now->where ? now->where : "None");
}

static rf_status compare_source(comparison *self, const rf_link_source *source, rf_error *error)
{
    const rf_state *state = self->state;
    const rf_saved_source *saved = &state->sources[self->changes->saved_as[source->place]];
    rf_saved_source now;
    RF_TRY(rf_describe_source(source, self->arena, &now, error));
    const bool same_rows = state->version == 1 && saved->data.rows_hash == 0
                               ? saved->files == now.files && saved->files_hash == now.files_hash &&
                                     saved->filter_hash == now.filter_hash &&
                                     saved->data.rows == now.data.rows
                               : rf_is_saved_data(state, &saved->data, source->dataset);
    if (same_rows && (!saved->where || strcmp(saved->where, now.where) == 0))
        return RF_OK;
    describe_change(self, saved, &now);
    self->changes->is_changed[source->place] = !same_rows;
    const rf_dataset *earlier = self->earlier ? self->earlier[source->options.source] : NULL;
    const bool can_find_rows =
        saved->data.blocks.ids || same_rows ||
        (earlier ? rf_is_saved_data(state, &saved->data, earlier)
                 : *saved->data.table_version &&
                       self->config->options.on_change != RF_ON_CHANGE_CONTINUE);
    self->can_continue &=
        (can_find_rows && !self->config->weights_hash) ||
        (!state->sampling.mixed && state->position.batch == 0 && state->position.handed == 0);
    return RF_OK;
}

/* ---- A mix ---- */

static void add_names(const rf_saved_source *sources, size_t count, bool mixed, rf_builder *text)
{
    rf_builder_print(text, "%s", mixed ? "a mix of" : "one dataset");
    if (count > RF_MOST_NAMED_SOURCES)
        rf_builder_print(text, " %zu sources", count);
    for (size_t i = 0; mixed && count <= RF_MOST_NAMED_SOURCES && i < count; i++)
        rf_builder_print(text, "%s \"%s\"", i ? "," : "", sources[i].name);
}

/* Gives the names as a state would, and returns how many sources the state has too. */
static size_t match_names(const comparison *self, const rf_link *link, rf_saved_source *named,
                          bool *is_taken)
{
    const rf_state *state = self->state;
    const size_t count = state->sampling.source_count;
    size_t matched = 0;
    for (size_t i = 0; i < link->source_count; i++) {
        named[i].name = link->sources[i].name;
        const uint32_t hash = rf_hash_name(named[i].name);
        size_t k = 0;
        while (k < count &&
               (is_taken[k] || state->sources[k].name_hash != hash ||
                (state->sources[k].name && strcmp(state->sources[k].name, named[i].name) != 0)))
            k++;
        self->changes->saved_as[i] = k < count ? (int64_t)k : -1;
        is_taken[k] = true;
        matched += k < count;
    }
    return matched;
}

/* The first release saved only shares. Those of small whole numbers give them back exactly, as the
 * hash shows. Any others are within a billionth. */
static void recover_weights(rf_state *state)
{
    const size_t count = state->sampling.source_count;
    int64_t *weights = state->sampling.weights;
    for (int64_t total = 1; total <= MOST_TRIED_TOTAL; total++) {
        for (size_t i = 0; i < count; i++)
            weights[i] = (rf_scale(state->sources[i].share, 2 * total, RF_WEIGHT_UNIT) + 1) / 2;
        if (rf_hash_weights(weights, count) == state->weights_hash)
            return;
    }
    for (size_t i = 0; i < count; i++)
        weights[i] = rf_clamp(state->sources[i].share, i == 0, RF_WEIGHT_UNIT);
}

/* Whether the weights in force when the state was saved are these, as far as it kept them. */
static bool are_in_force(const rf_sampling *saved, const int64_t *weights)
{
    int64_t ours = 0, theirs = 0;
    for (size_t i = 0; i < saved->source_count; i++) {
        ours = rf_max(ours, weights[i]);
        theirs = rf_max(theirs, saved->weights[i]);
    }
    bool same = theirs > 0;
    for (size_t i = 0; same && i < saved->source_count; i++)
        same = (rf_scale(weights[i], 2 * theirs, ours) + 1) / 2 == saved->weights[i];
    return same;
}

static rf_status compare_weights(comparison *self, const rf_link *link, bool same_names,
                                 rf_error *error)
{
    rf_state *state = self->state;
    const size_t count = state->sampling.source_count;
    int64_t *now = rf_arena_alloc(self->arena, count, sizeof *now), total = 0;
    if (!now)
        return rf_out_of_memory(error);
    for (size_t i = 0; same_names && i < count; i++)
        now[self->changes->saved_as[i]] = link->sources[i].weight;
    const bool same = self->changes->keeps_weights =
        same_names &&
        (rf_hash_weights(now, count) == state->weights_hash || are_in_force(&state->sampling, now));
    for (size_t i = 0; i < count; i++)
        total += state->sampling.weights[i];
    if (total == 0 && same)
        state->sampling.weights = now;
    else if (total == 0)
        recover_weights(state);
    if (same || !same_names)
        return RF_OK;
    const size_t before = self->text.size;
    for (size_t i = 0; count <= RF_MOST_NAMED_SOURCES && i < count; i++) {
        const double was =
            (double)rf_weight_share(state->sampling.weights, count, i) / RF_WEIGHT_UNIT;
        const double is = (double)rf_weight_share(now, count, i) / RF_WEIGHT_UNIT;
        if (was != is)
            rf_builder_print(&self->text,
                             "; the share of the weights of source \"%.100s\" was %g and is now %g",
                             state->sources[i].name, was, is);
    }
    if (self->text.size == before)
        rf_builder_print(&self->text, "; the weights differ");
    return RF_OK;
}

static void compare_sample_weights(comparison *self)
{
    const rf_state *saved = self->state;
    const rf_config *now = self->config;
    const size_t before = self->text.size;
    if (saved->weights_hash != now->weights_hash)
        rf_builder_print(&self->text,
                         "; the sample_weights differ (saved: hash %" PRIx64 "; now: hash %" PRIx64
                         "; 0 is none)",
                         saved->weights_hash, now->weights_hash);
    else if (saved->weight_values_hash && now->weight_values_hash &&
             saved->weight_values_hash != now->weight_values_hash)
        rf_builder_print(&self->text,
                         "; the values of the sample_weights column differ (saved: hash %" PRIx64
                         "; now: hash %" PRIx64 ")",
                         saved->weight_values_hash, now->weight_values_hash);
    self->can_continue &= self->text.size == before || rf_is_at_epoch_start(saved);
}

/* What an epoch of the mix comes to if its sources are as they were. */
static int64_t mix_units(const rf_link *link, const rf_sampling *saved)
{
    int64_t sum = 0;
    for (size_t i = 0; i < saved->source_count; i++)
        sum += saved->sources[i].size.units;
    return link->units > 0 ? link->units : sum;
}

static rf_status compare_link(comparison *self, const rf_link *link, rf_error *error)
{
    const rf_sampling *saved = &self->state->sampling;
    rf_changes *changes = self->changes;
    const size_t count = link->source_count, before = self->text.size;
    rf_saved_source *named = rf_arena_alloc(self->arena, count, sizeof *named);
    bool *is_taken = rf_arena_alloc(self->arena, saved->source_count + 1, sizeof *is_taken);
    changes->saved_as = rf_arena_alloc(self->arena, count, sizeof *changes->saved_as);
    changes->is_changed = rf_arena_alloc(self->arena, count, sizeof *changes->is_changed);
    if (!named || !is_taken || !changes->saved_as || !changes->is_changed)
        return rf_out_of_memory(error);
    const bool same_names =
        match_names(self, link, named, is_taken) == count && count == saved->source_count;
    if (!same_names || saved->mixed != link->mixed) {
        rf_builder_print(&self->text, "; the data was ");
        add_names(self->state->sources, saved->source_count, saved->mixed, &self->text);
        rf_builder_print(&self->text, " and is now ");
        add_names(named, count, link->mixed, &self->text);
    }
    self->can_continue &= saved->mixed == link->mixed;
    if (saved->mixed != link->mixed)
        return RF_OK;
    for (size_t i = 0; i < count; i++)
        if (changes->saved_as[i] >= 0)
            RF_TRY(compare_source(self, &link->sources[i], error));
    if (link->mixed)
        RF_TRY(compare_weights(self, link, same_names, error));
    else if (self->text.size == before)
        compare_sample_weights(self);
    if (link->mixed && self->text.size == before &&
        mix_units(link, saved) != saved->epochs.size.units)
        rf_builder_print(&self->text, "; an epoch had %" PRId64 " rows and now has %" PRId64,
                         saved->epochs.size.units, mix_units(link, saved));
    changes->within_link = self->text.size > before;
    self->can_continue &= !changes->within_link || !link->mixed || saved->parts == 1;
    return RF_OK;
}

/* ---- A chain ---- */

static bool was_passed(const rf_state *state, const rf_link *link)
{
    const uint32_t hash = rf_hash_name(link->name);
    size_t i = 0;
    while (i < state->passed_count && state->passed[i] != hash)
        i++;
    return i < state->passed_count;
}

static void find_link(comparison *self)
{
    const rf_config *config = self->config;
    const rf_state *state = self->state;
    const int64_t count = (int64_t)config->link_count;
    int64_t own = 0, after_passed = 0;
    for (; own < count && strcmp(config->links[own].name, state->link) != 0; own++)
        after_passed = was_passed(state, &config->links[own]) ? own + 1 : after_passed;
    const bool is_done = state->position.follows_end;
    self->changes->has_link = own < count && !is_done;
    self->changes->link = own < count ? own + is_done : after_passed;
    if (own == count && !is_done)
        rf_builder_print(&self->text, "; the chain has no link \"%.100s\" any more", state->link);
    for (int64_t i = 0; i < rf_min(own, self->changes->link); i++)
        if (!was_passed(state, &config->links[i]))
            rf_builder_print(&self->text,
                             "; link \"%.100s\" is new, but lies before the state's own",
                             config->links[i].name);
    for (int64_t i = self->changes->link; i < count; i++) {
        if (was_passed(state, &config->links[i])) {
            rf_builder_print(&self->text, "; link \"%.100s\" came before the state's own",
                             config->links[i].name);
            self->can_continue = false;
        }
    }
}

/* ---- The verdict ---- */

static rf_status refuse(const comparison *self, const char *remedy, rf_error *error)
{
    if (self->text.failed)
        return rf_out_of_memory(error);
    return rf_fail(error, RF_INVALID,
                   "the state does not fit this loader:%.1500s. Restore what it was saved with, or "
                   "start without it.%s",
                   self->text.data + 1, remedy);
}

rf_status rf_check_same_options(const rf_config *config, rf_state *state, rf_error *error)
{
    comparison self = {config, .state = state};
    compare_options(&self);
    const rf_status status =
        self.text.size > 0 || self.text.failed ? refuse(&self, "", error) : RF_OK;
    rf_builder_free(&self.text);
    return status;
}

static rf_status compare(comparison *self, rf_error *error)
{
    const rf_config *config = self->config;
    rf_changes *changes = self->changes;
    compare_options(self);
    const bool has_same_options = self->text.size == 0;
    changes->has_link = config->chained == (self->state->link != NULL);
    if (!changes->has_link)
        rf_builder_print(&self->text, "; the data was %sa chain, and now it is%s",
                         config->chained ? "not " : "", config->chained ? "" : " not");
    self->can_continue = changes->has_link;
    if (changes->has_link && config->chained)
        find_link(self);
    if (changes->has_link)
        RF_TRY(compare_link(self, &config->links[changes->link], error));
    if (self->text.failed)
        return rf_out_of_memory(error);
    changes->any = self->text.size > 0;
    const rf_on_change on_change = config->options.on_change;
    const bool gets_past = on_change == RF_ON_CHANGE_RESTART ||
                           (on_change == RF_ON_CHANGE_CONTINUE && self->can_continue);
    if (!changes->any || (has_same_options && gets_past))
        return RF_OK;
    const char *remedy = self->can_continue
                             ? " Or use on_change=\"continue\" to go on from it, or "
                               "on_change=\"restart\" to start the next epoch."
                             : " Or use on_change=\"restart\" to start the next epoch.";
    return refuse(self, has_same_options ? remedy : "", error);
}

rf_status rf_find_changes(const rf_config *config, rf_state *state,
                          const rf_dataset *const *earlier, rf_arena *arena, rf_changes *changes,
                          rf_error *error)
{
    *changes = (rf_changes){0};
    comparison self = {config, state, earlier, arena, .changes = changes};
    const rf_status status = compare(&self, error);
    rf_builder_free(&self.text);
    return status;
}
