/* The policy for a store that fails in passing, on a clock of the test's own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "io/retry.h"

#define SECOND INT64_C(1000000000)

enum { SILENT = -1 };

static int64_t now = SECOND;
static rf_error error;

typedef struct outage {
    int64_t tries, seconds, warnings;
} outage;

/* One call to a store that always fails. */
static outage fail_for_good(rf_retry_policy *policy, int64_t asked)
{
    const int64_t start = now;
    rf_retry retry = {0};
    int64_t warnings = 0;
    error = (rf_error){0};
    for (int64_t pause; (pause = rf_retry_failed(policy, &retry, now, asked, &error)) >= 0;) {
        assert_true(pause > asked && pause <= asked + 10 * SECOND + 1);
        now += pause;
        warnings += rf_retry_is_news(policy, &retry, now);
    }
    return (outage){retry.failures, (now - start) / SECOND, warnings};
}

static void a_store_that_has_answered_gets_five_minutes(void **state)
{
    (void)state;
    rf_retry_policy worked = {.retries = RF_RETRIES_AUTO}, throttles = {.retries = RF_RETRIES_AUTO};
    rf_retry_succeeded(&worked);
    const outage lost = fail_for_good(&worked, SILENT);
    assert_in_range(lost.seconds, 300, 310);
    assert_in_range(lost.warnings, 4, 6);
    assert_non_null(strstr(error.message, "Gave up after 3"));
    assert_in_range(fail_for_good(&throttles, 0).seconds, 300, 310);
}

static void one_that_never_has_gets_six_tries(void **state)
{
    (void)state;
    rf_retry_policy policy = {.retries = RF_RETRIES_AUTO};
    const outage lost = fail_for_good(&policy, SILENT);
    assert_int_equal(lost.tries, 6);
    assert_in_range(lost.seconds, 1, 3);
    assert_int_equal(lost.warnings, 0);
}

static void a_number_counts_tries(void **state)
{
    (void)state;
    assert_int_equal(fail_for_good(&(rf_retry_policy){.retries = 0}, 0).tries, 1);
    assert_int_equal(fail_for_good(&(rf_retry_policy){.retries = 200}, SILENT).tries, 201);
    assert_int_equal(fail_for_good(&(rf_retry_policy){.retries = 1}, 900 * SECOND).seconds, 900);
}

static void the_stores_own_pause_is_heeded_within_reason(void **state)
{
    (void)state;
    rf_retry_policy policy = {.retries = RF_RETRIES_AUTO};
    assert_int_equal(fail_for_good(&policy, 100 * SECOND).tries, 4);
    rf_retry_succeeded(&policy);
    assert_int_equal(fail_for_good(&policy, 3600 * SECOND).tries, 1);
    assert_non_null(strstr(error.message, "3600 s"));
}

static void calls_share_an_outage_until_it_is_over(void **state)
{
    (void)state;
    rf_retry_policy policy = {.retries = RF_RETRIES_AUTO};
    fail_for_good(&policy, 0);
    assert_int_equal(fail_for_good(&policy, 0).tries, 1);
    rf_retry_succeeded(&policy);
    assert_in_range(fail_for_good(&policy, 0).seconds, 300, 310);
    now += 3600 * SECOND;
    assert_in_range(fail_for_good(&policy, 0).seconds, 300, 310);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_store_that_has_answered_gets_five_minutes),
        cmocka_unit_test(one_that_never_has_gets_six_tries),
        cmocka_unit_test(a_number_counts_tries),
        cmocka_unit_test(the_stores_own_pause_is_heeded_within_reason),
        cmocka_unit_test(calls_share_an_outage_until_it_is_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
