/* What an epoch will hold and cost, worked out from the order. */
#include <inttypes.h>
#include <string.h>

#include "loader/loader.h"
#include "reader/cluster.h"
#include "reader/open_input.h"

typedef struct forecast {
    rf_bookmark at;
    const rf_link_plan *link;
    rf_sampler *sampler;
    rf_sample sample;
    rf_shard shard;
    rf_window window;
    rf_builder pairs;
} forecast;

static rf_status finish(forecast *self, rf_status status)
{
    rf_builder_free(&self->pairs);
    rf_window_free(&self->window);
    rf_shard_free(&self->shard);
    rf_sample_free(&self->sample);
    rf_sampler_close(self->sampler);
    rf_plan_release(self->at.plan);
    return status;
}

/* Samples the batch at a position. */
static rf_status sample_batch(forecast *self, const rf_position *position, rf_error *error)
{
    const rf_link_plan *link = rf_plan_at(self->at.plan, position);
    if (link != self->link) {
        rf_sampler_close(self->sampler);
        self->sampler = NULL;
        RF_TRY(rf_sampler_open(&link->sampling, &self->sampler, error));
        self->link = link;
    }
    return rf_sampler_add(self->sampler, position, &self->sample, error);
}

static const rf_input *input_of(const forecast *self, const rf_range *range)
{
    return rf_planned_input(&self->link->sources[range->source], range->epoch);
}

static rf_status enter_shard(forecast *self, const rf_range *range, rf_error *error)
{
    rf_shard_free(&self->shard);
    return rf_shard_init(&self->shard, &input_of(self, range)->order, range->shard, error);
}

/* Finds the window that holds a position of a range, and how much of the range it has from there.
 */
static rf_status enter_window(forecast *self, const rf_range *range, int64_t position,
                              int64_t *count, rf_error *error)
{
    const int64_t left = range->start + range->count - position;
    RF_TRY(rf_shard_window(&self->shard, range->epoch, position, left, &self->window, error));
    *count = rf_min(left, self->window.start + self->window.size - position);
    return RF_OK;
}

/* ---- Rows ---- */

static rf_status find_units(forecast *self, const rf_range *range, int64_t *units, rf_error *error)
{
    const rf_input *input = input_of(self, range);
    if (input->options.weights_column && !input->options.weight_starts)
        return rf_fail(error, RF_INVALID, "only the readers know which rows the weights draw.");
    RF_TRY(enter_shard(self, range, error));
    for (int64_t done = 0, count; done < range->count; done += count) {
        RF_TRY(enter_window(self, range, range->start + done, &count, error));
        rf_window_units(&self->window, range->start + done, count, units + done);
    }
    return RF_OK;
}

static void add_row(forecast *self, const rf_input *input, int64_t row)
{
    const int64_t pair[] = {(int64_t)input->options.source, rf_input_row(input, row)};
    if (pair[1] >= 0)
        rf_builder_add(&self->pairs, pair, sizeof pair);
}

static rf_status add_unit(forecast *self, const rf_input *input, int64_t epoch, int64_t unit,
                          rf_error *error)
{
    if (!input->options.loader->batching) {
        add_row(self, input, unit);
        return RF_OK;
    }
    const rf_clusters *clusters;
    RF_TRY(rf_input_sized_clusters(input, &clusters, error));
    const int64_t number = rf_cluster_of_unit(input, unit);
    const rf_cluster_rows rows = rf_cluster_rows_of(clusters, number);
    rf_arrangement arrangement = {0};
    const rf_status status = rf_arrange(clusters, number, &rows, rf_input_cluster_key(input, epoch),
                                        &arrangement, error);
    const int64_t *starts =
        status == RF_OK ? arrangement.unit_starts + unit - clusters->unit_starts[number] : NULL;
    for (int64_t i = 0; starts && i < starts[1] - starts[0]; i++) {
        const rf_piece *piece = &arrangement.pieces[starts[0] + i];
        for (int64_t k = 0; k < (rf_is_pack(&clusters->batching) ? 1 : piece->count); k++)
            add_row(self, input, rows.first + piece->row + k);
    }
    rf_arrangement_free(&arrangement);
    return status;
}

/* `units` has room for the sample's, and then for where each of its ranges starts among them. */
static rf_status add_rows(forecast *self, int64_t *units, rf_error *error)
{
    const rf_sample *sample = &self->sample;
    int64_t *starts = units + sample->batches->valid;
    for (size_t i = 0; i < sample->range_count; i++) {
        RF_TRY(find_units(self, &sample->ranges[i], units + starts[i], error));
        starts[i + 1] = starts[i] + sample->ranges[i].count;
    }
    for (const rf_range_slice *slice = sample->slices; slice < sample->slices + sample->slice_count;
         slice++) {
        const rf_range *range = &sample->ranges[slice->range];
        for (uint32_t i = 0; i < slice->count; i++)
            RF_TRY(add_unit(self, input_of(self, range), range->epoch,
                            units[starts[slice->range] + slice->offset + i], error));
    }
    return RF_OK;
}

static rf_status list_rows(forecast *self, const rf_position *position, rf_error *error)
{
    RF_TRY(sample_batch(self, position, error));
    const size_t valid = (size_t)self->sample.batches->valid;
    if (valid == 0)
        return RF_OK;
    int64_t *units = rf_alloc(valid + self->sample.range_count + 1, sizeof *units);
    const rf_status status = units ? add_rows(self, units, error) : rf_out_of_memory(error);
    rf_free(units);
    return status == RF_OK && self->pairs.failed ? rf_out_of_memory(error) : status;
}

/* Counts a whole rank's batches through the links, as `step` and `len` do. */
static rf_status find_batch(const forecast *self, int64_t n, rf_position *position, rf_error *error)
{
    const rf_plan *plan = self->at.plan;
    const rf_position *mark = &self->at.mark;
    for (int64_t link = 0, left = n; left >= 0 && link < (int64_t)plan->config->link_count;
         link++) {
        *position = link == mark->link ? *mark : rf_plan_start(plan, mark->epoch, link);
        const rf_sampling *sampling = &rf_plan_at(plan, position)->sampling;
        position->batch = left;
        const int64_t step = sampling->shape.world_size * sampling->shape.batch_size;
        if (rf_is_sharded(sampling, position) && position->slots + left * step < 0)
            return rf_fail(error, RF_OUT_OF_RANGE,
                           "batch %" PRId64 " came before the weights changed.", n);
        if ((left -= rf_position_batches(sampling, position)) < 0)
            return RF_OK;
    }
    return rf_fail(error, RF_OUT_OF_RANGE, "the epoch has no step %" PRId64 ".", n);
}

static rf_status rows_at(forecast *self, rf_loader *loader, int64_t n, rf_error *error)
{
    RF_TRY(rf_loader_settled(loader, &self->at, error));
    rf_position position;
    RF_TRY(find_batch(self, rf_min(n, RF_MAX_SLOTS), &position, error));
    return list_rows(self, &position, error);
}

rf_status rf_loader_rows_at(rf_loader *loader, int64_t n, rf_bytes *pairs, rf_error *error)
{
    forecast self = {0};
    const rf_status status = rows_at(&self, loader, n, error);
    return finish(&self, status == RF_OK ? rf_builder_finish(&self.pairs, pairs, error) : status);
}

static rf_status refuse_mix(const rf_loader *loader, rf_error *error)
{
    return loader->config.chained || loader->config.links->mixed
               ? rf_fail(error, RF_INVALID, "a mix has no row numbers. Ask about each source.")
               : RF_OK;
}

rf_status rf_loader_step_rows(rf_loader *loader, int64_t step, int64_t *rows, int64_t *count,
                              rf_error *error)
{
    RF_TRY(refuse_mix(loader, error));
    if (loader->config.options.batching)
        return rf_fail(error, RF_INVALID,
                       "such a batch has any number of rows. Use rf_loader_rows_at.");
    forecast self = {0};
    const rf_status status = rows_at(&self, loader, step, error);
    *count = status == RF_OK ? (int64_t)(self.pairs.size / sizeof(int64_t[2])) : 0;
    for (int64_t i = 0; i < *count; i++)
        memcpy(&rows[i], self.pairs.data + (2 * i + 1) * (int64_t)sizeof *rows, sizeof *rows);
    return finish(&self, status);
}

/* ---- Decoding ---- */

/* Adds the units of the windows that a range touches, but for one that the range before ended in.
 */
static rf_status count_windows(forecast *self, const rf_range *range, const rf_range *before,
                               int64_t *units, rf_error *error)
{
    const rf_order *order = &input_of(self, range)->order;
    RF_TRY(enter_shard(self, range, error));
    for (int64_t done = 0, count; done < range->count; done += count) {
        RF_TRY(enter_window(self, range, range->start + done, &count, error));
        const bool is_held = before && before->start + before->count > self->window.start;
        if (order->shuffle == RF_SHUFFLE_NONE && !order->weight_starts)
            *units += count;
        else if (!is_held)
            *units += self->window.size;
    }
    return RF_OK;
}

static rf_status count_decoded(forecast *self, rf_range *last, int64_t *units, rf_error *error)
{
    const rf_plan *plan = self->at.plan;
    const int64_t epoch = self->at.mark.epoch;
    rf_sample *sample = &self->sample;
    for (rf_position at = rf_plan_next_batch(plan, self->at.mark, epoch + 1); at.epoch == epoch;
         at = rf_plan_after_batch(plan, at)) {
        sample->range_count = sample->slice_count = sample->batch_count = 0;
        RF_TRY(sample_batch(self, &at, error));
        for (const rf_range *range = sample->ranges; range < sample->ranges + sample->range_count;
             range++) {
            rf_range *held = &last[range->shard];
            const bool is_held = range->start + range->count <= held->start + held->count;
            if (is_held || sample->batches->valid == 0)
                continue;
            RF_TRY(count_windows(self, range, held->count > 0 ? held : NULL, units, error));
            *held = (rf_range){.start = self->window.start, .count = self->window.size};
        }
    }
    return RF_OK;
}

rf_status rf_loader_decoded_rows(rf_loader *loader, int64_t *count, rf_error *error)
{
    RF_TRY(refuse_mix(loader, error));
    forecast self = {0};
    RF_TRY(rf_loader_settled(loader, &self.at, error));
    const rf_input *input = self.at.plan->links->sources->input;
    rf_range *last = rf_alloc((size_t)self.at.plan->shards + 1, sizeof *last);
    int64_t units = 0;
    const rf_status status =
        last ? count_decoded(&self, last, &units, error) : rf_out_of_memory(error);
    *count = rf_scale(units, rf_dataset_rows(input->dataset), rf_order_size(&input->order));
    rf_free(last);
    return finish(&self, status);
}
