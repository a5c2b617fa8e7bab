/* Which units the sampler gives to which rank, over random sizes and changes of shape. */
#include "sample_table.h"

#include "base/random.h"
#include "sampler/order.h"
#include "sampler/sampler.h"

enum { MOST_UNITS = 500, MOST_SHARDS = 20, STEP = 24 };

static rf_error error;
static uint64_t random_state = 1;

static int64_t below(int64_t bound)
{
    return (int64_t)rf_below(rf_random_next(&random_state), (uint64_t)bound);
}

static rf_shape random_shape(void)
{
    static const int64_t divisors[] = {1, 2, 3, 4, 6, 8, 12, 24};
    const int64_t ranks = divisors[below(8)];
    int64_t size = divisors[below(8)];
    while (STEP % (ranks * size) != 0)
        size--;
    return (rf_shape){ranks, size, 1, RF_REMAINDER_KEEP, STEP / ranks / size};
}

/* Notes the step in which each unit came. */
static void take_step(rf_sampling sampling, rf_position position, int64_t step, int64_t *steps)
{
    int64_t starts[MOST_SHARDS + 1];
    rf_shard_starts(sampling.epochs.size.units, rf_max(1, sampling.epochs.size.shards), starts);
    const int64_t first = position.batch;
    for (sampling.rank = 0; sampling.rank < sampling.shape.world_size; sampling.rank++) {
        rf_sampler *sampler;
        assert_ok(rf_sampler_open(&sampling, &sampler, &error));
        for (position.batch = first; position.batch < first + sampling.shape.accumulation;
             position.batch++) {
            rf_sample sample = {0};
            assert_ok(rf_sampler_add(sampler, &position, &sample, &error));
            assert_in_range(sample.batches->size, 1, sampling.shape.batch_size);
            for (size_t i = 0; sample.batches->valid > 0 && i < sample.range_count; i++) {
                const rf_range *range = &sample.ranges[i];
                for (int64_t k = 0; k < range->count; k++) {
                    int64_t *noted = &steps[starts[range->shard] + range->start + k];
                    assert_int_equal(*noted, 0);
                    *noted = step;
                }
            }
            rf_sample_free(&sample);
        }
        rf_sampler_close(sampler);
    }
}

static void take_epoch(rf_epoch_size size, int64_t *steps)
{
    rf_cut cuts[MOST_UNITS];
    rf_sampling sampling = {random_shape(),
                            .parts = 1,
                            .epochs = {size, .first_size = size, .cuts = cuts},
                            .source_count = 1,
                            .sources = &sampling.epochs,
                            .weights = &(int64_t){1}};
    rf_position position = rf_epoch_start(&sampling, 0);
    for (int64_t step = 1; rf_batches_left(&sampling, &position) > 0; step++) {
        take_step(sampling, position, step, steps);
        rf_position_advance(&sampling, &position, sampling.shape.accumulation);
        if (below(3) == 0)
            rf_position_reshape(&sampling, &position, random_shape());
    }
    for (int64_t unit = 0; unit < size.units; unit++)
        assert_true(steps[unit] > 0);
}

static void each_unit_comes_once_and_with_shards_in_the_same_step(void **state)
{
    (void)state;
    for (int round = 0; round < 300; round++) {
        const rf_epoch_size size = {1 + below(MOST_UNITS),
                                    round % 3 == 0 ? 0 : 1 + below(MOST_SHARDS)};
        int64_t steps[2][MOST_UNITS] = {{0}};
        take_epoch(size, steps[0]);
        take_epoch(size, steps[1]);
        if (size.shards > 0)
            assert_memory_equal(steps[0], steps[1], sizeof steps[0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_unit_comes_once_and_with_shards_in_the_same_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
