#include "sampler/sample.h"

void rf_sample_free(rf_sample *sample)
{
    rf_free(sample->ranges);
    rf_free(sample->slices);
    rf_free(sample->batches);
    *sample = (rf_sample){0};
}

static bool runs_on(const rf_range *from, const rf_range *to)
{
    return from->start + from->count == to->start && from->epoch == to->epoch &&
           from->source == to->source && from->shard == to->shard;
}

rf_status rf_sample_add(rf_sample *sample, const rf_range *range, size_t *last, rf_error *error)
{
    if (sample->slice_count == sample->slice_capacity)
        RF_TRY(rf_grow((void *)&sample->slices, &sample->slice_capacity, sample->slice_count + 1,
                       sizeof *sample->slices, error));
    if (*last >= sample->range_count || !runs_on(&sample->ranges[*last], range)) {
        RF_TRY(rf_grow((void *)&sample->ranges, &sample->range_capacity, sample->range_count + 1,
                       sizeof *range, error));
        *last = sample->range_count++;
        sample->ranges[*last] = *range;
        sample->ranges[*last].count = 0;
    }
    rf_range *joined = &sample->ranges[*last];
    sample->slices[sample->slice_count++] =
        (rf_range_slice){(uint32_t)*last, (uint32_t)joined->count, (uint32_t)range->count};
    joined->count += range->count;
    return RF_OK;
}
