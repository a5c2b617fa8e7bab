/* A reader gives the rows that the order puts at any positions, asked for in any sequence. */
#include "sample_reader.h"

#include "base/random.h"

enum { SHARDS = 4, SHARD_ROWS = SAMPLE_READER_ROWS / SHARDS, LONGEST_RANGE = 90 };

static rf_error error;

/* `known` has the row at each position that has been read before, plus 1. */
static void check_range(sample_reader *self, rf_range range, int64_t *known)
{
    rf_lease lease;
    assert_ok(rf_reader_request(self->reader, &range, false, &lease, &error));
    assert_in_range(lease.count, 1, range.count);
    await_lease(self, &lease);
    rf_scratch scratch = {0};
    rf_gathered rows = {0};
    int64_t numbers[LONGEST_RANGE];
    assert_ok(rf_column_init(&rows.table, rf_gathered_type(self->input), &error));
    assert_ok(rf_lease_gather(&lease, false, &scratch, &rows, &error));
    rf_lease_rows(&lease, lease.count, numbers);
    for (int64_t i = 0; i < lease.count; i++) {
        assert_sample_row(&rows.table, i, numbers[i]);
        assert_true(known[range.start + i] == 0 || known[range.start + i] == numbers[i] + 1);
        known[range.start + i] = numbers[i] + 1;
    }
    rf_gathered_free(&rows);
    rf_scratch_free(&scratch);
    rf_held_window *spent = NULL;
    pthread_mutex_lock(&self->executor.lock);
    rf_lease_release(&lease, true);
    rf_reader_reap(self->reader, &spent);
    pthread_mutex_unlock(&self->executor.lock);
    rf_held_windows_free(spent);
}

static void any_range_can_be_read_at_any_time(void **state)
{
    (void)state;
    uint64_t random = 1;
    const int64_t live = rf_live_allocations();
    for (int shuffle = RF_SHUFFLE_NONE; shuffle <= RF_SHUFFLE_GLOBAL; shuffle++) {
        sample_reader self;
        open_sample_reader(&self, (rf_shuffle)shuffle,
                           (rf_order_settings){SHARDS, 200, .spread = 12}, 2);
        int64_t known[2][SHARD_ROWS] = {{0}};
        for (int round = 0; round < 100; round++) {
            const int64_t start = (int64_t)rf_below(rf_random_next(&random), SHARD_ROWS);
            const int64_t count = rf_min(1 + round % LONGEST_RANGE, SHARD_ROWS - start);
            const int64_t epoch = round / 7 % 2;
            check_range(&self, (rf_range){0, 2, epoch, start, count, .stop = SHARD_ROWS},
                        known[epoch]);
        }
        close_sample_reader(&self);
    }
    assert_int_equal(rf_live_allocations(), live);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_range_can_be_read_at_any_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
