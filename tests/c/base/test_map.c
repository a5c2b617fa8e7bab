/* The hash map agrees with a search through a list. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/map.h"
#include "base/random.h"

enum { KEYS = 2000, LONGEST = 12 };

static uint8_t bytes[KEYS][LONGEST];
static rf_slice keys[KEYS];

/* Mostly zeros, so that many keys repeat, or differ only in their length or in one byte. */
static int make_keys(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int i = 0; i < KEYS; i++) {
        for (int j = 0; j < LONGEST; j++)
            bytes[i][j] = rf_random_next(&random) % 4 == 0;
        keys[i] = (rf_slice){i % 50 ? bytes[i] : NULL, rf_random_next(&random) % (LONGEST + 1)};
    }
    return 0;
}

static int64_t first_equal(rf_slice key, int count)
{
    for (int i = 0; i < count && key.data; i++)
        if (keys[i].data && keys[i].size == key.size && !memcmp(keys[i].data, key.data, key.size))
            return i;
    return -1;
}

static void assert_holds_first(const rf_map *map, int count)
{
    int64_t values[KEYS];
    rf_map_find_many(map, keys, KEYS, values);
    for (int i = 0; i < KEYS; i++) {
        assert_int_equal(values[i], first_equal(keys[i], count));
        if (keys[i].data)
            assert_int_equal(rf_map_find(map, keys[i].data, keys[i].size), values[i]);
    }
}

static void a_key_keeps_its_first_value(void **state)
{
    (void)state;
    rf_map map = {0};
    rf_error error;
    assert_holds_first(&map, 0);
    for (int i = 0; i < KEYS / 2; i++) {
        int64_t held = -1;
        if (keys[i].data)
            assert_int_equal(rf_map_add(&map, keys[i].data, keys[i].size, i, &held, &error), RF_OK);
        assert_int_equal(held, first_equal(keys[i], KEYS));
    }
    assert_holds_first(&map, KEYS / 2);
    assert_int_equal(rf_map_add_many(&map, keys + KEYS / 2, KEYS / 2, KEYS / 2, &error), RF_OK);
    assert_holds_first(&map, KEYS);
    rf_map_free(&map);
}

static void survives_every_failed_allocation(void **state)
{
    (void)state;
    for (int in_arena = 0; in_arena < 2; in_arena++) {
        rf_status status = RF_NO_MEMORY;
        for (int n = 0; status != RF_OK; n++) {
            const int64_t live = rf_live_allocations();
            rf_arena arena = {0};
            rf_map map = {.arena = in_arena ? &arena : NULL};
            rf_error error;
            rf_fail_allocation_after(n);
            status = rf_map_add_many(&map, keys, KEYS, 0, &error);
            rf_fail_allocation_after(-1);
            if (status == RF_OK)
                assert_holds_first(&map, KEYS);
            if (!in_arena)
                rf_map_free(&map);
            rf_arena_free(&arena);
            assert_int_equal(rf_live_allocations(), live);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_keeps_its_first_value),
        cmocka_unit_test(survives_every_failed_allocation),
    };
    return cmocka_run_group_tests(tests, make_keys, NULL);
}
