/* The ways of moving a loader other than by iterating or by a state. */
#include <inttypes.h>
#include <string.h>

#include "loader/loader.h"
#include "loader/options.h"
#include "sampler/schedule.h"

static int64_t last_epoch(const rf_plan *plan)
{
    int64_t last = RF_MAX_EPOCH;
    for (size_t i = 0; i < plan->config->link_count; i++)
        if (plan->links[i].sampling.mixed)
            last =
                rf_min(last, RF_MAX_SLOTS / rf_max(1, plan->links[i].sampling.epochs.size.units));
    return last;
}

/* From the start of an epoch that has no history of its own. */
static void pass_epochs(const rf_plan *plan, rf_position *position, int64_t count)
{
    const rf_sampling *sampling = &rf_plan_at(plan, position)->sampling;
    if (sampling->mixed)
        position->slots += count * rf_position_split(sampling, position).rows;
    position->epoch += count;
    position->epochs_done += count;
}

static rf_status set_epoch(rf_loader *loader, const rf_bookmark *at, int64_t epoch, rf_error *error)
{
    if (epoch < 0 || epoch > last_epoch(at->plan))
        return rf_fail(error, RF_INVALID,
                       "the epoch is %" PRId64 ", but must be from 0 to %" PRId64 ".", epoch,
                       last_epoch(at->plan));
    rf_plan *plan = NULL;
    rf_position position = at->mark;
    const bool moves = epoch != position.epoch;
    if (moves && at->plan->resumed.link)
        RF_TRY(rf_plan_copy(at->plan, &plan, error));
    else if (moves)
        plan = rf_plan_retain(at->plan);
    /* Where a mix's sources stand follows from the epoch only if its weights never changed. */
    if (epoch > position.epoch && plan->resumed.sampling.phase > 0 && !loader->config.chained) {
        position = rf_next_epoch(&plan->resumed.sampling, &position);
        pass_epochs(plan, &position, epoch - position.epoch);
        position.epochs_done = 0;
    } else if (moves) {
        if (plan->resumed.link)
            rf_plan_forget(plan);
        position = rf_plan_start(plan, epoch, 0);
    }
    if (moves)
        rf_loader_move(loader, plan, position, RF_MOVE_RESET);
    rf_lock();
    loader->epoch_set = moves ? epoch : loader->epoch_set;
    loader->at.current.follows_end &= loader->at.current.epoch != epoch;
    rf_unlock();
    return RF_OK;
}

rf_status rf_loader_set_epoch(rf_loader *loader, int64_t epoch, rf_error *error)
{
    const rf_bookmark at = rf_loader_bookmark(loader);
    const rf_status status = set_epoch(loader, &at, epoch, error);
    rf_plan_release(at.plan);
    return status;
}

static rf_status skip(const rf_plan *plan, rf_position *position, int64_t count, rf_error *error)
{
    const int64_t whole = rf_plan_batches(plan), first_epoch = position->epoch;
    if (count < 0 || (count > 0 && (whole == 0 || count / whole >= last_epoch(plan) - first_epoch)))
        return rf_fail(error, RF_INVALID, "cannot skip %" PRId64 " batches.", count);
    while (count > 0) {
        if (position->epoch > first_epoch && position->link == 0 && plan->parts == 1) {
            pass_epochs(plan, position, count / whole);
            count %= whole;
        }
        const rf_sampling *sampling = &rf_plan_at(plan, position)->sampling;
        const int64_t taken = rf_min(count, rf_batches_left(sampling, position));
        rf_position_advance(sampling, position, taken);
        *position = rf_plan_next_batch(plan, *position, position->epoch + 1);
        count -= taken;
    }
    if (plan->config->options.epochs != RF_ENDLESS)
        position->epochs_done %= plan->config->options.epochs;
    return RF_OK;
}

rf_status rf_loader_skip(rf_loader *loader, int64_t count, rf_error *error)
{
    rf_bookmark at;
    RF_TRY(rf_loader_settled(loader, &at, error));
    const rf_status status = skip(at.plan, &at.current, count, error);
    if (status == RF_OK)
        rf_loader_move(loader, at.plan, at.current, RF_MOVE_FORWARD);
    else
        rf_plan_release(at.plan);
    return status;
}

/* ---- New weights ---- */

static rf_status check_weights(const rf_link *link, const double *weights, rf_arena *arena,
                               rf_error *error)
{
    rf_mix_source *sources = rf_arena_alloc(arena, link->source_count, sizeof *sources);
    if (!sources)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < link->source_count; i++)
        sources[i] = (rf_mix_source){link->sources[i].name, link->sources[i].dataset, weights[i]};
    return rf_check_mix_weights(sources, link->source_count, error);
}

static rf_status reweigh(rf_plan *plan, rf_position *position, const double *weights,
                         rf_error *error)
{
    const rf_link *link = plan->config->links;
    if (plan->parts > 1)
        return rf_fail(error, RF_INVALID,
                       "a worker's share of a loader cannot change the weights.");
    if (position->batch % plan->config->shape.accumulation != 0)
        return rf_fail(error, RF_INVALID, "weights change between steps, but this step has begun.");
    RF_TRY(check_weights(link, weights, &plan->arena, error));
    int64_t *whole = rf_arena_alloc(&plan->arena, link->source_count, sizeof *whole);
    if (!whole)
        return rf_out_of_memory(error);
    rf_schedule_weights(weights, link->source_count, whole);
    RF_TRY(rf_plan_fork(plan, position, error));
    RF_TRY(rf_position_rebase(&plan->resumed.sampling, position, &plan->arena, error));
    rf_position_count_steps(&plan->resumed.sampling, position);
    rf_link_plan_weigh(&plan->resumed, whole);
    rf_link_plan_weigh(plan->links, whole);
    return rf_plan_check(plan, error);
}

rf_status rf_loader_set_weights(rf_loader *loader, const double *weights, size_t count,
                                rf_error *error)
{
    const rf_config *config = &loader->config;
    if (config->chained || !config->links->mixed)
        return rf_fail(error, RF_INVALID, "only a loader over a Mix has weights to set.");
    if (count != config->source_count)
        return rf_fail(error, RF_INVALID, "there are %zu weights for %zu sources.", count,
                       config->source_count);
    rf_bookmark at;
    RF_TRY(rf_loader_settled(loader, &at, error));
    rf_plan *plan = NULL;
    rf_status status = rf_plan_copy(at.plan, &plan, error);
    rf_plan_release(at.plan);
    if (status == RF_OK)
        status = reweigh(plan, &at.current, weights, error);
    if (status == RF_OK)
        rf_loader_move(loader, plan, at.current, RF_MOVE_FORWARD);
    else
        rf_plan_release(plan);
    return status;
}

/* ---- For adapters ---- */

static rf_status split(rf_loader *loader, rf_bookmark *at, int64_t part, int64_t parts,
                       rf_error *error)
{
    if (at->plan->part == part && at->plan->parts == parts)
        return RF_OK;
    if (at->plan->parts > 1)
        return rf_fail(error, RF_INVALID, "the loader is split already.");
    rf_plan *plan;
    RF_TRY(rf_plan_copy(at->plan, &plan, error));
    rf_plan_split(plan, part, parts);
    rf_position_enter_part(&rf_plan_at(plan, &at->mark)->sampling, &at->mark);
    rf_loader_move(loader, plan, at->mark, RF_MOVE_RESET);
    return RF_OK;
}

rf_status rf_loader_split(rf_loader *loader, int64_t part, int64_t parts, rf_error *error)
{
    if (part < 0 || part >= parts || parts > RF_MAX_RANKS)
        return rf_fail(error, RF_INVALID, "there is no part %" PRId64 " of %" PRId64 ".", part,
                       parts);
    rf_bookmark at = rf_loader_bookmark(loader);
    const rf_status status = split(loader, &at, part, parts, error);
    rf_plan_release(at.plan);
    return status;
}

/* A state is passed on as it came, since saving it again would fit it to this loader's ranks. */
rf_status rf_loader_moves(rf_loader *loader, rf_bytes *state, int64_t *epoch, rf_error *error)
{
    rf_builder text = {0};
    rf_lock();
    const bool has_strayed = loader->has_strayed;
    *epoch = has_strayed ? -1 : loader->epoch_set;
    if (!has_strayed && loader->loaded_state)
        rf_builder_add(&text, loader->loaded_state, strlen(loader->loaded_state));
    rf_unlock();
    return has_strayed ? rf_loader_save(loader, true, state, error)
                       : rf_builder_finish(&text, state, error);
}
