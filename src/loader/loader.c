#include "loader/loader.h"

#include "column/arrow.h"
#include "reader/sizes.h"
#include "sampler/sampler.h"

rf_loader *rf_loader_retain(rf_loader *loader)
{
    loader->references++;
    return loader;
}

void rf_loader_close(rf_loader *loader)
{
    if (!loader || --loader->references > 0)
        return;
    rf_pipeline_close(loader->parked.pipeline);
    rf_plan_release(loader->at.plan);
    rf_config_free(&loader->config);
    rf_free(loader->loaded_state);
    rf_free(loader);
}

rf_status rf_loader_new(const rf_chain_link *links, size_t count, const rf_loader_options *options,
                        rf_loader **loader, rf_error *error)
{
    rf_loader *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    fresh->references = 1;
    fresh->epoch_set = -1;
    const rf_status status = rf_config_init(&fresh->config, links, count, options, error);
    if (status == RF_OK)
        *loader = fresh;
    else
        rf_loader_close(fresh);
    return status;
}

rf_status rf_loader_open_chain(const rf_chain_link *links, size_t count,
                               const rf_loader_options *options, rf_loader **loader,
                               rf_error *error)
{
    rf_loader *fresh;
    RF_TRY(rf_loader_new(links, count, options, &fresh, error));
    rf_status status = rf_plan_new(&fresh->config, fresh->config.shards, &fresh->at.plan, error);
    if (status == RF_OK && options->batching && !options->deferred)
        status = rf_loader_prepare(fresh, NULL, error);
    if (status == RF_OK)
        *loader = fresh;
    else
        rf_loader_close(fresh);
    return status;
}

rf_status rf_loader_open(const rf_dataset *dataset, const rf_loader_options *options,
                         rf_loader **loader, rf_error *error)
{
    return rf_loader_open_chain(&(rf_chain_link){.dataset = dataset}, 1, options, loader, error);
}

rf_status rf_loader_open_mix(const rf_mix_source *sources, size_t count, int64_t rows,
                             const rf_loader_options *options, rf_loader **loader, rf_error *error)
{
    const rf_chain_link link = {.sources = sources, .source_count = count, .rows = rows};
    return rf_loader_open_chain(&link, 1, options, loader, error);
}

/* ---- The bookmark ---- */

rf_bookmark rf_loader_bookmark(const rf_loader *loader)
{
    rf_lock();
    const rf_bookmark at = loader->at;
    rf_plan_retain(at.plan);
    rf_unlock();
    return at;
}

void rf_loader_move(rf_loader *loader, rf_plan *plan, rf_position position, rf_move move)
{
    rf_lock();
    rf_plan *old = loader->at.plan;
    loader->at = (rf_bookmark){plan, position, position, ++loader->generation};
    if (move == RF_MOVE_RESET)
        loader->reset_generation = loader->at.generation;
    else
        loader->has_strayed = true;
    rf_unlock();
    rf_plan_release(old);
}

/* Until a plan is settled, the mark is at the start of an epoch. */
static rf_status settle(rf_loader *loader, const rf_plan *unsettled, const rf_work *work,
                        rf_error *error)
{
    rf_plan *plan;
    RF_TRY(rf_plan_copy(unsettled, &plan, error));
    const rf_status status = rf_plan_settle(plan, NULL, work, error);
    rf_lock();
    if (status == RF_OK && loader->at.plan == unsettled) {
        loader->at.mark = loader->at.current = rf_plan_start(plan, loader->at.mark.epoch, 0);
        loader->at.plan = plan;
        plan = (rf_plan *)unsettled;
    }
    rf_unlock();
    rf_plan_release(plan);
    return status;
}

rf_status rf_loader_prepare(rf_loader *loader, const rf_work *work, rf_error *error)
{
    rf_work own = work ? *work : (rf_work){0};
    own.threads = own.threads > 0 ? own.threads : loader->config.options.threads;
    rf_status status = RF_OK;
    for (bool settled = false; status == RF_OK && !settled;) {
        rf_plan *plan = rf_loader_bookmark(loader).plan;
        settled = plan->settled;
        status = settled ? RF_OK : settle(loader, plan, &own, error);
        rf_plan_release(plan);
    }
    return status;
}

rf_status rf_loader_settled(rf_loader *loader, rf_bookmark *bookmark, rf_error *error)
{
    RF_TRY(rf_loader_prepare(loader, NULL, error));
    *bookmark = rf_loader_bookmark(loader);
    return RF_OK;
}

/* ---- Questions ---- */

rf_status rf_loader_schema(const rf_loader *loader, rf_layout layout, struct ArrowSchema *schema,
                           rf_error *error)
{
    return rf_export_schema(loader->config.type, layout, schema, error);
}

/* This process's valid units in a link's whole epoch. */
static int64_t count_units(const rf_sampling *sampling)
{
    const rf_position start = rf_epoch_start(sampling, 0);
    const rf_split split = rf_position_split(sampling, &start);
    const int64_t batches = rf_batches_left(sampling, &start), each = sampling->shape.accumulation;
    if (!rf_is_sharded(sampling, &start))
        return rf_split_before(&split, sampling->rank, (start.batch + batches) / each) -
               rf_split_before(&split, sampling->rank, start.batch / each);
    rf_sampler *sampler;
    rf_error error;
    int64_t units = 0;
    if (batches == 0 || rf_sampler_open(sampling, &sampler, &error) != RF_OK)
        return 0;
    const rf_status status = rf_sampler_count(sampler, &start, &units, &error);
    rf_sampler_close(sampler);
    const int64_t last = (split.steps - 1) * each, size = sampling->shape.batch_size;
    const int64_t in_last = units - last * size;
    units = batches * size;
    for (int64_t i = 0; i < each; i++)
        if ((last + i) % sampling->parts == sampling->part)
            units -= size - rf_run_size(in_last, each, i);
    return status == RF_OK ? units : 0;
}

static void describe_steps(const rf_bookmark *at, rf_loader_info *info)
{
    rf_plan *plan = at->plan;
    int64_t units = plan->units;
    for (size_t i = 0; plan->units == 0 && i < plan->config->link_count; i++)
        units += count_units(&plan->links[i].sampling);
    plan->units = units;
    info->rows = units;
    info->steps = rf_plan_batches(plan);
    info->steps_left = rf_plan_batches_left(plan, &at->current);
    info->repeats = rf_position_split(&rf_plan_at(plan, &at->mark)->sampling, &at->mark).repeats;
}

void rf_loader_describe(const rf_loader *loader, rf_loader_info *info)
{
    const rf_config *config = &loader->config;
    const rf_bookmark at = rf_loader_bookmark(loader);
    const rf_stats *stats = &loader->stats;
    /* Stores are read ahead on other threads; local files are read while they are scanned. */
    const bool in_store = rf_dataset_source_kind(config->sources->dataset) == RF_SOURCE_STORE;
    const int64_t decode = stats->scan - (in_store ? 0 : stats->read.nanoseconds);
    *info = (rf_loader_info){.epoch = at.mark.epoch,
                             .threads = config->options.threads,
                             .rows_out = stats->rows,
                             .batches_out = stats->batches,
                             .bytes_read = stats->read.bytes,
                             .wait_seconds = (double)stats->wait / 1e9,
                             .read_seconds = (double)stats->read.nanoseconds / 1e9,
                             .decode_seconds = (double)rf_max(0, decode) / 1e9,
                             .shuffle_seconds = (double)stats->shuffle / 1e9,
                             .compute_seconds = (double)stats->compute / 1e9,
                             .skipped_rows = stats->skipped,
                             .shards = at.plan->shards,
                             .batch_size = config->shape.batch_size,
                             .accumulation = config->shape.accumulation,
                             .end_epoch = rf_plan_end_epoch(at.plan, &at.mark),
                             .link = at.current.link};
    if (at.plan->settled || !config->options.batching)
        describe_steps(&at, info);
    rf_plan_release(at.plan);
}

static rf_status check_source(const rf_loader *loader, size_t source, rf_error *error)
{
    return source < loader->config.source_count
               ? RF_OK
               : rf_fail(error, RF_OUT_OF_RANGE, "there is no source %zu.", source);
}

rf_status rf_loader_window(rf_loader *loader, size_t source, int64_t *window_rows, int64_t *spread,
                           rf_error *error)
{
    RF_TRY(check_source(loader, source, error));
    rf_bookmark at;
    RF_TRY(rf_loader_settled(loader, &at, error));
    for (size_t i = 0; i < loader->config.link_count; i++) {
        const rf_link_plan *link = &at.plan->links[i];
        for (size_t k = 0; k < link->link->source_count; k++) {
            const rf_input *input = link->sources[k].input;
            if (input->options.source == source) {
                *window_rows = input->settings.window_size;
                *spread = input->settings.spread;
            }
        }
    }
    rf_plan_release(at.plan);
    return RF_OK;
}

/* ---- The counting pass, shared among ranks ---- */

rf_status rf_loader_measure(rf_loader *loader, size_t source, const rf_dataset *values, int part,
                            int parts, const rf_work *work, rf_bytes *sizes, rf_error *error)
{
    RF_TRY(check_source(loader, source, error));
    const rf_link_source *own = &loader->config.sources[source];
    *sizes = (rf_bytes){0};
    if (!loader->config.options.batching)
        return RF_OK;
    return rf_measure_part(own->dataset, &own->options, values, part, parts, work, sizes, error);
}

rf_status rf_loader_adopt_sizes(rf_loader *loader, size_t source, const rf_bytes *sizes,
                                size_t parts, rf_error *error)
{
    RF_TRY(check_source(loader, source, error));
    const rf_link_source *own = &loader->config.sources[source];
    if (!loader->config.options.batching)
        return RF_OK;
    return rf_adopt_sizes(own->dataset, &own->options, sizes, parts, error);
}
