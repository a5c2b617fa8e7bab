#include "loader/pipeline.h"

#include <string.h>

#include "base/random.h"
#include "column/take.h"

static rf_status open_feed(rf_pipeline *pipeline, const rf_standing *standing, size_t source,
                           rf_error *error)
{
    rf_loader *loader = pipeline->loader;
    const rf_feed_plan plan = {pipeline->crew, &loader->inputs[source], standing->orders[source],
                               loader->options.layout, loader->dense};
    rf_route route;
    if (rf_route_init(&route, &standing->course, &standing->position, &standing->past,
                      rf_order_size(&plan.order), loader->mix_weights, loader->input_count, source,
                      error) == RF_OK)
        return rf_feed_open(&plan, &route, &pipeline->feeds[source], error);
    rf_route_free(&route);
    return error->status;
}

static rf_status start(rf_pipeline *pipeline, const rf_standing *standing, rf_error *error)
{
    rf_loader *loader = pipeline->loader;
    const size_t count = loader->input_count;
    pipeline->feeds = (rf_feed **)rf_alloc(count, sizeof(rf_feed *));
    pipeline->counts = rf_alloc(count, sizeof(int64_t));
    if (!pipeline->feeds || !pipeline->counts)
        return rf_out_of_memory(error);
    if (loader->mix_weights)
        RF_TRY(rf_schedule_init(&pipeline->schedule, loader->mix_weights, count, error));
    bool remote = false;
    for (size_t i = 0; i < count; i++)
        remote |= rf_dataset_source_kind(loader->inputs[i].dataset) == RF_SOURCE_STORE;
    RF_TRY(rf_crew_open(loader->options.threads, remote, &loader->stats, &pipeline->crew, error));
    for (size_t i = 0; i < count; i++)
        if (!loader->mix_weights || loader->mix_weights[i] > 0)
            RF_TRY(open_feed(pipeline, standing, i, error));
    return RF_OK;
}

rf_status rf_pipeline_open(rf_loader *loader, const rf_standing *standing, rf_pipeline **pipeline,
                           rf_error *error)
{
    rf_pipeline *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    *fresh = (rf_pipeline){.loader = loader,
                           .fork_count = rf_fork_count(),
                           .course = standing->course,
                           .generation = standing->generation,
                           .next = standing->position};
    const rf_status status = start(fresh, standing, error);
    if (status == RF_OK)
        *pipeline = fresh;
    else
        rf_pipeline_close(fresh);
    return status;
}

bool rf_pipeline_is_inherited(const rf_pipeline *pipeline)
{
    return pipeline->fork_count != rf_fork_count();
}

void rf_pipeline_close(rf_pipeline *pipeline)
{
    if (!pipeline || rf_pipeline_is_inherited(pipeline))
        return;
    rf_crew_stop(pipeline->crew);
    for (size_t i = 0; pipeline->feeds && i < pipeline->loader->input_count; i++)
        rf_feed_close(pipeline->feeds[i]);
    rf_buffer_release(&pipeline->picks);
    rf_crew_close(pipeline->crew);
    rf_schedule_free(&pipeline->schedule);
    rf_free(pipeline->counts);
    rf_free((void *)pipeline->feeds);
    rf_free(pipeline);
}

static rf_status pick_sources(rf_pipeline *pipeline, int64_t rows, int64_t size, rf_error *error)
{
    RF_TRY(rf_buffer_reserve(&pipeline->picks, (size_t)size * sizeof(uint32_t), 0, error));
    uint32_t *picks = (uint32_t *)pipeline->picks.data;
    if (!pipeline->course.mixed) {
        memset(picks, 0, (size_t)rows * sizeof *picks);
        pipeline->counts[0] = rows;
        return RF_OK;
    }
    memset(pipeline->counts, 0, pipeline->loader->input_count * sizeof(int64_t));
    rf_schedule_seek(&pipeline->schedule,
                     rf_position_slot(&pipeline->course, &pipeline->next, pipeline->next.step));
    for (int64_t i = 0; i < rows; i++) {
        picks[i] = (uint32_t)rf_schedule_next(&pipeline->schedule);
        pipeline->counts[picks[i]]++;
    }
    return RF_OK;
}

/* Lays the sources' rows end to end, and turns each pick into its row's place there. */
static rf_status pool_rows(rf_pipeline *pipeline, int64_t rows, rf_column *pooled, rf_error *error)
{
    RF_TRY(rf_column_init(pooled, pipeline->loader->dense, error));
    for (size_t i = 0; i < pipeline->loader->input_count; i++) {
        const int64_t count = pipeline->counts[i];
        pipeline->counts[i] = pooled->length;
        if (count > 0)
            RF_TRY(rf_feed_append(pipeline->feeds[i], count, pooled, error));
    }
    uint32_t *picks = (uint32_t *)pipeline->picks.data;
    for (int64_t i = 0; i < rows; i++)
        picks[i] = (uint32_t)pipeline->counts[picks[i]]++;
    return RF_OK;
}

/* A batch of `rows` rows from several sources, or filled up to `size` with its own rows again. */
static rf_status interleave(rf_pipeline *pipeline, int64_t rows, int64_t size, int64_t deadline,
                            rf_column *table, rf_error *error)
{
    if (!pipeline->picked)
        RF_TRY(pick_sources(pipeline, rows, size, error));
    pipeline->picked = true;
    for (size_t i = 0; i < pipeline->loader->input_count; i++) {
        pipeline->starved = i;
        if (pipeline->counts[i] > 0)
            RF_TRY(rf_feed_wait(pipeline->feeds[i], pipeline->counts[i], deadline, error));
    }
    pipeline->picked = false;
    rf_column pooled;
    rf_status status = pool_rows(pipeline, rows, &pooled, error);
    uint32_t *picks = (uint32_t *)pipeline->picks.data;
    for (int64_t i = rows; i < size; i++)
        picks[i] = picks[i - rows];
    if (status == RF_OK)
        status = rf_column_init(table, pooled.type, error);
    if (status == RF_OK)
        status = rf_take(table, &pooled, picks, size, error);
    rf_column_free(&pooled);
    return status;
}

/* Steps count from 0 again after a change of shape, so the rows handed out before it count too. */
static uint64_t batch_seed(const rf_pipeline *pipeline)
{
    const rf_position *at = &pipeline->next;
    const int64_t parts[] = {at->epoch, pipeline->course.rank, at->cut_rows, at->step};
    uint64_t seed = ~pipeline->loader->options.seed;
    for (size_t i = 0; i < RF_COUNT_OF(parts); i++)
        seed = rf_derive(seed, (uint64_t)parts[i]);
    return seed >> 1;
}

rf_status rf_pipeline_assemble(rf_pipeline *pipeline, int64_t deadline, rf_column *table,
                               rf_batch *batch, rf_error *error)
{
    const rf_course *course = &pipeline->course;
    const rf_position *at = &pipeline->next;
    const rf_split split = rf_position_split(course, at);
    const int64_t valid = rf_position_valid_rows(course, at);
    const int64_t rows = rf_max(1, valid), size = rf_split_batch_size(&split, valid);
    *batch = (rf_batch){.valid_rows = valid,
                        .marks_repeats =
                            split.repeats > 0 || course->shape.remainder == RF_REMAINDER_PAD,
                        .seed = batch_seed(pipeline),
                        .epoch = at->epoch,
                        .step = at->step};
    if (course->mixed || size > rows)
        return interleave(pipeline, rows, size, deadline, table, error);
    RF_TRY(rf_feed_wait(pipeline->feeds[0], rows, deadline, error));
    return rf_feed_take(pipeline->feeds[0], rows, table, error);
}
