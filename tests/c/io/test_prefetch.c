/* Reading from a store: retries, and fetching ahead. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <limits.h>
#include <sched.h>

#include "base/math.h"
#include "base/random.h"
#include "fake_store.h"
#include "io/file.h"
#include "io/prefetch.h"

enum { LANES = 4, CHUNK = 3 << 20, SIZE = LANES * CHUNK };

static const rf_entry entries[] = {{.location = "s://b/0", .version = "v1", .size = SIZE},
                                   {.location = "s://b/1", .version = "v1", .size = SIZE}};
static fake_store fake;
static rf_storage *storage;
static rf_prefetcher *prefetcher;
static rf_error error;
static rf_io io;
static bool passing;

static int open_with_retries(int retries)
{
    fake = (fake_store){.size = SIZE};
    io.spare_limit = RF_MIB;
    passing = false;
    const rf_store store = fake_callbacks(&fake);
    return rf_storage_open(&store, retries, &storage, &error) != RF_OK ||
           rf_prefetcher_open(storage, &io, LANES, &prefetcher, &error) != RF_OK;
}

static int open_all(void **state)
{
    (void)state;
    return open_with_retries(2);
}

static int close_all(void **state)
{
    (void)state;
    rf_prefetcher_close(prefetcher);
    rf_storage_release(storage);
    return fake.releases != 1 || io.cache != NULL;
}

static rf_status read_checked(int32_t lane, int file, int64_t offset, int64_t size)
{
    static uint8_t bytes[CHUNK];
    rf_input_file *source = rf_prefetcher_source(prefetcher, lane, &entries[file]);
    RF_TRY(source->read(source, offset, (size_t)size, bytes, &error));
    for (int64_t i = 0; i < size; i += 61)
        assert_int_equal(bytes[i], fake_byte(offset + i));
    return RF_OK;
}

static int64_t chunk_start(int32_t lane)
{
    return (int64_t)lane * CHUNK;
}

static void want(int32_t lane, int file, int64_t offset, int64_t size)
{
    rf_prefetcher_want(prefetcher, lane, &entries[file], (rf_extent){offset, size},
                       chunk_start(lane + 1), passing);
}

static void do_nothing(rf_task *task, int worker)
{
    (void)task, (void)worker;
}

static void run_round(void)
{
    rf_pool *pool;
    if (rf_pool_open_nested(8, &pool, &error) != RF_OK)
        return;
    rf_prefetcher_start(prefetcher, pool, pool, &(rf_task){do_nothing, NULL}, 0);
    assert_true(rf_pool_wait(pool));
    rf_pool_close(pool);
}

static void passing_failures_are_retried_and_lasting_ones_are_not(void **state)
{
    (void)state;
    fake.failure = RF_TRANSIENT;
    fake.failures_left = 2;
    assert_int_equal(read_checked(0, 0, 0, 100), RF_OK);
    fake.failures_left = 3;
    assert_int_equal(read_checked(0, 0, 0, 100), RF_IO);
    assert_non_null(strstr(error.message, "injected. Gave up after 3 tries"));
    fake.failure = RF_DENIED;
    fake.failures_left = 1;
    want(0, 0, 0, 100);
    run_round();
    assert_int_equal(read_checked(0, 0, 0, 100), RF_DENIED);
    assert_int_equal(fake.reads, 7);
    assert_int_equal(read_checked(0, 0, 0, 100), RF_OK);
}

static void near_extents_share_a_request_and_far_ones_do_not(void **state)
{
    (void)state;
    want(0, 0, CHUNK - 400000, 400000);
    want(1, 0, CHUNK + 20000, 400000);
    want(3, 0, chunk_start(3), 400000);
    run_round();
    assert_int_equal(read_checked(0, 0, CHUNK - 400000, 400000), RF_OK);
    assert_int_equal(read_checked(1, 0, CHUNK + 20000, 400000), RF_OK);
    assert_int_equal(read_checked(3, 0, chunk_start(3), 400000), RF_OK);
    assert_int_equal(fake.reads, 2);
    assert_int_equal(fake.bytes, 1220000);
}

/* Plans that are too long, too short and absent, as estimates are. */
static void chunks_that_are_read_in_order_are_fetched_once(void **state)
{
    (void)state;
    enum { PAGE = CHUNK / 48 };
    for (int64_t at = 0; at < CHUNK; at += PAGE) {
        want(0, 0, at, rf_min((int64_t)PAGE * 5, CHUNK - at));
        want(1, 0, chunk_start(1) + at, 10);
        if (at % ((int64_t)PAGE * 2) == 0)
            want(2, 0, chunk_start(2) + at, PAGE);
        run_round();
        for (int32_t lane = 0; lane < 3; lane++) {
            assert_int_equal(read_checked(lane, 0, chunk_start(lane) + at, 1000), RF_OK);
            assert_int_equal(read_checked(lane, 0, chunk_start(lane) + at + 20, PAGE - 20), RF_OK);
        }
    }
    assert_int_equal(fake.bytes, chunk_start(3));
    assert_in_range(fake.reads, 3, 2 * 48);
}

static void a_lane_that_goes_on_fetches_several_rounds_at_once(void **state)
{
    (void)state;
    enum { SLICE = CHUNK / 6 };
    io.spare_limit = 8 * (int64_t)SLICE;
    const int64_t slices_fetched[] = {1, 4, 4, 4, 6, 6};
    for (int64_t round = 0; round < 6; round++) {
        want(0, 0, round * SLICE, SLICE);
        run_round();
        assert_int_equal(read_checked(0, 0, round * SLICE, SLICE), RF_OK);
        assert_int_equal(fake.bytes, slices_fetched[round] * SLICE);
    }
    assert_int_equal(fake.reads, 3);
}

static void a_resting_lane_keeps_only_what_it_has_yet_to_read(void **state)
{
    (void)state;
    enum { HALF = CHUNK / 2, OVERLAP = 100 };
    want(0, 0, 0, CHUNK);
    want(1, 0, chunk_start(1), CHUNK);
    run_round();
    assert_int_equal(read_checked(0, 0, 0, HALF), RF_OK);
    rf_prefetcher_forget_read(prefetcher, 0, OVERLAP);
    rf_prefetcher_rest(prefetcher);
    const int64_t reads = fake.reads;
    assert_int_equal(read_checked(0, 0, HALF - OVERLAP, HALF), RF_OK);
    assert_int_equal(read_checked(1, 0, chunk_start(1), CHUNK), RF_OK);
    assert_int_equal(fake.reads, reads);
    assert_int_equal(read_checked(0, 0, HALF - OVERLAP - 1, 1), RF_OK);
    assert_int_equal(fake.reads, reads + 1);
}

/* The bytes fetched by a lane that starts three quarters into its chunk, and wraps round. */
static int64_t bytes_to_wrap_round(int file, int64_t spare_limit)
{
    enum { PART = CHUNK / 4 };
    const int64_t before = fake.bytes;
    io.spare_limit = spare_limit;
    for (int64_t round = 3; round < 7; round++) {
        const int64_t at = round % 4 * PART;
        passing = true;
        want(0, file, 0, round == 3 ? at : 0);
        passing = false;
        want(0, file, at, PART);
        run_round();
        for (int64_t header = 0; round == 3 && header < at; header += PART / 16)
            assert_int_equal(read_checked(0, file, header, 100), RF_OK);
        assert_int_equal(read_checked(0, file, at, PART), RF_OK);
    }
    return fake.bytes - before;
}

static void passed_bytes_are_kept_within_a_limit(void **state)
{
    (void)state;
    assert_int_equal(bytes_to_wrap_round(0, 2 * (int64_t)CHUNK), CHUNK);
    assert_int_equal(fake.reads, 2);
    assert_in_range(bytes_to_wrap_round(1, RF_MIB), CHUNK + CHUNK / 4 * 3, 2 * CHUNK);
}

static _Atomic int rounds_ended;

static void note_end(rf_task *task, int worker)
{
    (void)task, (void)worker;
    rounds_ended++;
}

/* Eight streams of one chunk, each starting in the middle of its part, in any order. */
static void streams_of_one_chunk_fetch_it_once(void **state)
{
    (void)state;
    enum { STREAMS = 8, HALF = CHUNK / STREAMS / 2 };
    io.spare_limit = 4 * (int64_t)CHUNK;
    rf_prefetcher *own = prefetcher, *streams[STREAMS];
    rf_pool *pool = NULL;
    rf_task ends[STREAMS];
    assert_int_equal(rf_pool_open(4, &pool, &error), RF_OK);
    fake.failure = RF_DENIED; /* The stream that meets it fails, and the others fetch again. */
    fake.failures_left = 1;
    int failures = 0;
    for (int64_t round = 0; round < 2; round++) {
        rounds_ended = 0;
        for (int64_t i = 0; i < STREAMS; i++) {
            if (round == 0)
                assert_int_equal(rf_prefetcher_open(storage, &io, 1, &streams[i], &error), 0);
            prefetcher = streams[i];
            const int64_t at = (i * 3 % STREAMS * 2 + 1 - round) * HALF;
            passing = true;
            want(0, 0, 0, round == 0 ? at : 0);
            passing = false;
            want(0, 0, at, HALF);
            ends[i] = (rf_task){note_end, NULL};
            rf_prefetcher_start(prefetcher, pool, pool, &ends[i], 0);
        }
        while (rounds_ended < STREAMS)
            sched_yield();
        for (int64_t i = 0; i < STREAMS; i++) {
            prefetcher = streams[i];
            const int64_t at = (i * 3 % STREAMS * 2 + 1 - round) * HALF;
            failures += read_checked(0, 0, round == 0 ? 0 : at, round == 0 ? at + HALF : HALF) != 0;
        }
    }
    assert_in_range(failures, 0, 1);
    assert_in_range(fake.bytes, CHUNK, 2 * CHUNK);
    rf_pool_close(pool);
    for (int i = 0; i < STREAMS; i++)
        rf_prefetcher_close(streams[i]);
    prefetcher = own;
}

static void any_plan_gives_the_right_bytes(void **state)
{
    (void)state;
    rf_pool *pool = NULL;
    assert_int_equal(rf_pool_open(4, &pool, &error), RF_OK);
    uint64_t seed = 7;
    for (int round = 0; round < 120; round++) {
        int64_t asked[12][4];
        rf_fail_allocation_after(round % 2 ? round / 8 : -1);
        for (size_t i = 0; i < RF_COUNT_OF(asked); i++) {
            const uint64_t bounds[] = {LANES, 2, 400000, 60000};
            int64_t *it = asked[i];
            for (int j = 0; j < 4; j++)
                it[j] = (int64_t)rf_below(rf_random_next(&seed), bounds[j]);
            it[2] += CHUNK - 200000; /* Across two chunks, as a damaged footer may claim. */
            passing = i % 4 == 0;
            if (i % 3)
                want((int32_t)it[0], (int)it[1], it[2], it[3] / 2);
        }
        want(0, 0, -5, 3);
        want(3, 0, SIZE - 1, INT64_MAX);
        rf_task then = {note_end, NULL};
        rounds_ended = 0;
        rf_prefetcher_start(prefetcher, pool, pool, &then, 0);
        while (rounds_ended == 0)
            sched_yield();
        for (size_t i = 0; i < RF_COUNT_OF(asked); i++) {
            const int64_t *it = asked[i];
            const rf_status status = read_checked((int32_t)it[0], (int)it[1], it[2], it[3]);
            assert_true(status == RF_OK || (status == RF_NO_MEMORY && round % 2));
        }
        assert_in_range(rf_live_allocations(), 1, 200);
    }
    rf_fail_allocation_after(-1);
    rf_pool_close(pool);
}

static void stopping_ends_the_retries(void **state)
{
    (void)state;
    assert_int_equal(open_with_retries(INT_MAX), 0);
    fake.failure = RF_TRANSIENT;
    fake.failures_left = INT_MAX;
    rf_pool *pool = NULL;
    rf_task then = {note_end, NULL};
    assert_int_equal(rf_pool_open(1, &pool, &error), RF_OK);
    want(0, 0, 0, 100);
    rf_prefetcher_start(prefetcher, pool, pool, &then, 0);
    while (fake.reads == 0)
        sched_yield();
    rf_pool_close(pool);
    assert_int_equal(read_checked(0, 0, 0, 100), RF_CANCELLED);
}

static void a_store_is_released_if_opening_fails(void **state)
{
    (void)state;
    assert_int_not_equal(open_with_retries(-2), 0);
    assert_int_equal(fake.releases, 1);
    assert_int_equal(rf_live_allocations(), 0);
}

#define OPENED(test) cmocka_unit_test_setup_teardown(test, open_all, close_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_store_is_released_if_opening_fails),
        OPENED(passing_failures_are_retried_and_lasting_ones_are_not),
        OPENED(near_extents_share_a_request_and_far_ones_do_not),
        OPENED(chunks_that_are_read_in_order_are_fetched_once),
        OPENED(a_lane_that_goes_on_fetches_several_rounds_at_once),
        OPENED(a_resting_lane_keeps_only_what_it_has_yet_to_read),
        OPENED(passed_bytes_are_kept_within_a_limit),
        OPENED(streams_of_one_chunk_fetch_it_once),
        OPENED(any_plan_gives_the_right_bytes),
        cmocka_unit_test_teardown(stopping_ends_the_retries, close_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
