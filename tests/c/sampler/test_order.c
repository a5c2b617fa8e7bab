/* The order's arithmetic, checked against the slow and plain way of doing the same. */
#include "sample_table.h"

#include "base/cpu.h"
#include "base/random.h"
#include "sampler/order.h"
#include "sampler/schedule.h"

static void permutations_hit_every_number_once(void **state)
{
    (void)state;
    static const int64_t sizes[] = {1, 2, 7, 256, 257, 1000, 4096, 4097, 70001};
    for (size_t i = 0; i < RF_COUNT_OF(sizes); i++) {
        rf_permutation permutation;
        rf_permutation_init(&permutation, sizes[i], i);
        uint32_t *images = rf_alloc((size_t)sizes[i], sizeof *images);
        rf_permute_run(&permutation, 0, sizes[i], images);
        for (int64_t index = 0; index < sizes[i]; index++) {
            assert_true(images[index] < sizes[i]);
            assert_int_equal(images[index], rf_permute(&permutation, index));
            assert_int_equal(rf_unpermute(&permutation, images[index]), index);
        }
        rf_free(images);
    }
}

static void huge_permutations_can_be_undone(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int bits = 33; bits <= 62; bits++) {
        rf_permutation permutation;
        const uint64_t size = (UINT64_C(1) << bits) - (uint64_t)(bits % 2) * 12345;
        rf_permutation_init(&permutation, (int64_t)size, random);
        const int64_t index = (int64_t)rf_below(rf_random_next(&random), size);
        assert_true((uint64_t)rf_permute(&permutation, index) < size);
        assert_int_equal(rf_unpermute(&permutation, rf_permute(&permutation, index)), index);
    }
}

/* Over many keys, where two neighbours land is uniform and independent. */
static void neighbours_land_anywhere(void **state)
{
    (void)state;
    enum { SIZE = 400, CELLS = 10, KEYS = 20000 };
    int counts[CELLS * CELLS] = {0};
    for (uint64_t key = 0; key < KEYS; key++) {
        rf_permutation permutation;
        rf_permutation_init(&permutation, SIZE, key);
        const int64_t first = rf_permute(&permutation, 0) * CELLS / SIZE;
        counts[first * CELLS + rf_permute(&permutation, 1) * CELLS / SIZE]++;
    }
    const double expected = (double)KEYS / (CELLS * CELLS);
    double chi_square = 0;
    for (int i = 0; i < CELLS * CELLS; i++)
        chi_square += (counts[i] - expected) * (counts[i] - expected) / expected;
    assert_true(chi_square > 60 && chi_square < 150);
}

static void the_vector_network_equals_its_twin(void **state)
{
    (void)state;
#if RF_HAVE_AVX2
    uint64_t random = 2;
    for (int round = 0; round < 200 && rf_cpu_has_avx2(); round++) {
        const uint32_t size = 300 + (uint32_t)(rf_random_next(&random) >> (34 + round % 25));
        const uint32_t count = (uint32_t)round, first = (uint32_t)rf_below(random, size - count);
        rf_permutation permutation;
        rf_permutation_init(&permutation, size, random);
        uint32_t plain[200] = {0}, vector[200] = {0};
        rf_feistel_run(&permutation, first, count, plain);
        rf_feistel_run_avx2(&permutation, first, count, vector);
        assert_memory_equal(plain, vector, sizeof plain);
    }
#else
    skip();
#endif
}

static void seeking_a_schedule_equals_stepping_it(void **state)
{
    (void)state;
    rf_error error;
    uint64_t random = 3;
    for (size_t round = 0; round < 40; round++) {
        const size_t count = 1 + round % 6;
        double weights[6];
        int64_t whole[6];
        for (size_t i = 0; i < count; i++)
            weights[i] = (double)(rf_random_next(&random) >> (54 + i)) + (i == 0) * 0.7;
        rf_schedule_weights(weights, count, whole);
        rf_schedule stepped, sought;
        assert_ok(rf_schedule_init(&stepped, whole, count, &error));
        assert_ok(rf_schedule_init(&sought, whole, count, &error));
        const int64_t start = round % 2 ? 0 : 1000000000000;
        rf_schedule_seek(&stepped, start);
        for (int64_t slot = start; slot < start + 300; slot++) {
            rf_schedule_seek(&sought, 0);
            rf_schedule_seek(&sought, slot);
            assert_int_equal(rf_schedule_next(&sought), rf_schedule_next(&stepped));
        }
        rf_schedule_free(&stepped);
        rf_schedule_free(&sought);
    }
}

static void find_units(rf_shard *shard, int64_t epoch, int64_t position, int64_t count,
                       int64_t *units)
{
    rf_error error;
    rf_window window = {0};
    for (int64_t done = 0, found; done < count; done += found) {
        assert_ok(rf_shard_window(shard, epoch, position + done, count - done, &window, &error));
        found = rf_min(count - done, window.start + window.size - position - done);
        rf_window_units(&window, position + done, found, units + done);
    }
    rf_window_free(&window);
}

static void an_epoch_holds_each_row_once(void **state)
{
    (void)state;
    rf_error error;
    uint64_t random = 4;
    for (int round = 0; round < 100; round++) {
        int64_t blocks[21] = {0}, rows[2000];
        const int64_t count = 1 + round % 20;
        for (int64_t i = 0; i < count; i++)
            blocks[i + 1] = blocks[i] + 1 + (int64_t)rf_below(rf_random_next(&random), 100);
        const int64_t size = blocks[count], files[] = {0, size};
        const bool one_file = round % 3 == 0; /* Else each block is a file. */
        const int64_t window = 1 + (int64_t)rf_below(rf_random_next(&random), 300);
        int64_t starts[8];
        const int64_t shards = rf_min(size, 1 + round % 7);
        rf_shard_starts(size, shards, starts);
        const rf_order order = {.shard_starts = starts,
                                .shard_count = shards,
                                .aligned = round % 2,
                                .block_starts = blocks,
                                .block_count = count,
                                .file_starts = one_file ? files : blocks,
                                .file_count = one_file ? 1 : count,
                                .shuffle = RF_SHUFFLE_WINDOW,
                                .seed = random,
                                .window_size = window,
                                .spread = 1 + round % 17};
        bool seen[2000] = {0};
        for (int64_t index = 0; index < shards; index++) {
            rf_shard shard;
            assert_ok(rf_shard_init(&shard, &order, index, &error));
            const int64_t units = starts[index + 1] - starts[index];
            find_units(&shard, round, 0, units, rows);
            for (int64_t position = units - 1, row; position >= 0; position--) {
                find_units(&shard, round, position, 1, &row);
                assert_true(row == rows[position] && row < size && !seen[row]);
                seen[row] = true;
            }
            rf_shard_free(&shard);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(permutations_hit_every_number_once),
        cmocka_unit_test(huge_permutations_can_be_undone),
        cmocka_unit_test(neighbours_land_anywhere),
        cmocka_unit_test(the_vector_network_equals_its_twin),
        cmocka_unit_test(seeking_a_schedule_equals_stepping_it),
        cmocka_unit_test(an_epoch_holds_each_row_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
