/* The heap places every run where a plain search from the first page would. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/heap.h"
#include "base/random.h"

/* The runs fill about one region, so that searches fail in it and succeed again. */
enum { REGION_PAGES = (64 << 20) / RF_HEAP_PAGE, REGIONS = 4, RUNS = 800, STEPS = 20000 };

static struct {
    struct rf_region *region;
    bool used[REGION_PAGES];
} model[REGIONS];

static bool *pages_of(const rf_run *run)
{
    int i = 0;
    while (model[i].region != run->region)
        i++;
    return model[i].used + run->first;
}

static void take(rf_run *run, size_t pages)
{
    assert_non_null(rf_heap_take(pages, run));
    for (int i = 0; i < REGIONS; i++) {
        for (size_t page = 0, length = 0; page < REGION_PAGES; page++) {
            length = model[i].used[page] ? 0 : length + 1;
            if (length < pages)
                continue;
            if (!model[i].region)
                model[i].region = run->region;
            assert_ptr_equal(run->region, model[i].region);
            assert_int_equal(run->first, page + 1 - pages);
            memset(pages_of(run), true, pages);
            return;
        }
    }
    fail();
}

static void extend(rf_run *run, size_t more)
{
    const size_t count = run->count;
    const bool fits =
        run->first + count + more <= REGION_PAGES && !memchr(pages_of(run) + count, true, more);
    assert_int_equal(rf_heap_extend(run, count + more), fits);
    assert_int_equal(run->count, fits ? count + more : count);
    memset(pages_of(run), true, run->count);
}

static void cut(rf_run *run, size_t pages)
{
    memset(pages_of(run) + pages, false, run->count - pages);
    rf_heap_cut(run, pages);
}

static void runs_take_the_first_pages_that_fit(void **state)
{
    (void)state;
    rf_run runs[RUNS] = {0};
    uint64_t random = 1;
    for (int step = 0; step < STEPS; step++) {
        rf_run *run = &runs[rf_random_next(&random) % RUNS];
        const size_t most = step % 15 ? 70 : 700;
        const size_t pages = 1 + rf_random_next(&random) % most;
        if (run->count == 0)
            take(run, pages);
        else if (step % 4 == 0)
            extend(run, pages);
        else
            cut(run, step % 4 == 1 ? pages % run->count : 0);
    }
    assert_non_null(model[1].region);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(runs_take_the_first_pages_that_fit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
