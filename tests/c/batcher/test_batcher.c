/* The batcher cuts a hand-made sample as it says, however the work is divided. */
#include "sample_reader.h"

#include "batcher/batcher.h"

static rf_error error;

static void *copy_of(const void *items, size_t size)
{
    return memcpy(rf_alloc_raw(size), items, size);
}

static void check_batch(const rf_cut_batch *batch, int64_t valid, const int64_t *rows,
                        int64_t count)
{
    assert_int_equal(batch->valid_rows, valid);
    assert_int_equal(batch->table.length, count);
    for (int64_t i = 0; i < count; i++) {
        assert_sample_row(&batch->table, i, rows[i]);
        assert_int_equal(batch->source.int64s[i], rows[i] < 500 ? 7 : 9);
    }
}

static void slices_become_batches_with_their_repeats(void **state)
{
    (void)state;
    static const rf_range ranges[] = {{.start = 10, .count = 6, .stop = 1000},
                                      {.source = 1, .start = 700, .count = 2, .stop = 1000}};
    static const rf_range_slice slices[] = {{0, 0, 2}, {1, 0, 1}, {0, 2, 1},
                                            {1, 1, 1}, {0, 3, 2}, {0, 5, 1}};
    static const rf_batch_end ends[] = {{3, 4, 4}, {5, 3, 8}, {6, 0, 2}};
    for (int64_t part_limit = 1; part_limit <= 8; part_limit++) {
        sample_reader self;
        open_sample_reader(&self, RF_SHUFFLE_NONE,
                           (rf_order_settings){.window_size = 100, .spread = 1}, 0);
        rf_job job = {.sample = {copy_of(ranges, sizeof ranges), copy_of(slices, sizeof slices),
                                 copy_of(ends, sizeof ends), 2, 6, .batch_count = 3}};
        for (size_t i = 0; i < RF_COUNT_OF(ranges); i++)
            assert_ok(rf_job_lease(&job, self.reader, &ranges[i], part_limit, &error));
        assert_int_equal(job.part_count, rf_ceil_div(8, part_limit));
        for (size_t i = 0; i < job.lease_count; i++)
            await_lease(&self, &job.leases[i]);
        rf_scratch scratch = {0};
        for (size_t part = job.part_count; part-- > 0;)
            assert_ok(rf_job_compute(&job, part, &scratch, &self.stats, &error));
        const rf_batch_format format = {.places = (int64_t[]){7, 9},
                                        .shape.remainder = RF_REMAINDER_PAD};
        assert_ok(rf_job_cut(&job, &format, &scratch, &error));
        check_batch(&job.batches[0], 4, (int64_t[]){10, 11, 700, 12}, 4);
        check_batch(&job.batches[1], 3, (int64_t[]){701, 13, 14, 701, 13, 14, 701, 13}, 8);
        check_batch(&job.batches[2], 0, (int64_t[]){15, 15}, 2);
        rf_job_free(&job);
        rf_scratch_free(&scratch);
        close_sample_reader(&self);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(slices_become_batches_with_their_repeats)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
