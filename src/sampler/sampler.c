#include "sampler/sampler.h"

#include "sampler/dealing.h"

struct rf_sampler {
    const rf_sampling *sampling;
    rf_arena arena;
    rf_dealer *dealers[2]; /* Contiguous and sharded, each once it is needed. */
    size_t last_range;
};

rf_status rf_sampler_open(const rf_sampling *sampling, rf_sampler **sampler, rf_error *error)
{
    if (!(*sampler = rf_alloc(1, sizeof **sampler)))
        return rf_out_of_memory(error);
    (*sampler)->sampling = sampling;
    return RF_OK;
}

void rf_sampler_close(rf_sampler *sampler)
{
    if (!sampler)
        return;
    for (size_t i = 0; i < RF_COUNT_OF(sampler->dealers); i++)
        if (sampler->dealers[i] && sampler->dealers[i]->close)
            sampler->dealers[i]->close(sampler->dealers[i]);
    rf_arena_free(&sampler->arena);
    rf_free(sampler);
}

static rf_status dealer_at(rf_sampler *sampler, const rf_position *position, rf_dealer **dealer,
                           rf_error *error)
{
    const bool sharded = rf_is_sharded(sampler->sampling, position);
    rf_dealer **kept = &sampler->dealers[sharded];
    if (!*kept)
        RF_TRY((sharded ? rf_sharded_open : rf_contiguous_open)(sampler->sampling, &sampler->arena,
                                                                kept, error));
    *dealer = *kept;
    return RF_OK;
}

static rf_status end_batch(const rf_shape *shape, int64_t valid, rf_sample *sample, rf_error *error)
{
    RF_TRY(rf_grow((void *)&sample->batches, &sample->batch_capacity, sample->batch_count + 1,
                   sizeof *sample->batches, error));
    const int64_t size = shape->remainder == RF_REMAINDER_PAD
                             ? shape->batch_size
                             : rf_max(valid, shape->min_batch_size);
    sample->batches[sample->batch_count++] = (rf_batch_end){sample->slice_count, valid, size};
    return RF_OK;
}

static rf_status add_of_range(rf_sampler *sampler, const rf_position *position, rf_sample *sample,
                              rf_error *error)
{
    const rf_sampling *sampling = sampler->sampling;
    const int64_t size = sampling->shape.batch_size;
    const int64_t end = sampling->range_start + sampling->first_batch_size + position->batch * size;
    const int64_t start = rf_max(sampling->range_start, end - size);
    const rf_range range = {.shard = sampling->range_shard,
                            .epoch = position->epoch,
                            .start = start,
                            .count = rf_min(end, sampling->range_stop) - start,
                            .stop = sampling->range_stop};
    RF_TRY(rf_sample_add(sample, &range, &sampler->last_range, error));
    return end_batch(&sampling->shape, range.count, sample, error);
}

rf_status rf_sampler_add(rf_sampler *sampler, const rf_position *position, rf_sample *sample,
                         rf_error *error)
{
    if (sampler->sampling->range_stop > 0)
        return add_of_range(sampler, position, sample, error);
    rf_dealer *dealer;
    RF_TRY(dealer_at(sampler, position, &dealer, error));
    const rf_shape *shape = &sampler->sampling->shape;
    const int64_t batches = shape->accumulation, batch = position->batch % batches;
    const rf_unit_run step = dealer->share_of_step(dealer, position, position->batch / batches);
    const rf_unit_run share = {step.first + rf_run_start(step.count, batches, batch),
                               rf_run_size(step.count, batches, batch)};
    RF_TRY(dealer->add(dealer, position, share, sample, error));
    return end_batch(shape, share.count, sample, error);
}

rf_status rf_sampler_count(rf_sampler *sampler, const rf_position *position, int64_t *units,
                           rf_error *error)
{
    rf_dealer *dealer;
    RF_TRY(dealer_at(sampler, position, &dealer, error));
    const rf_split split = rf_position_split(sampler->sampling, position);
    const rf_unit_run last = dealer->share_of_step(dealer, position, split.steps - 1);
    *units = last.count + (rf_is_sharded(sampler->sampling, position)
                               ? (split.steps - 1) * split.shape.batch_size
                               : last.first);
    return RF_OK;
}
