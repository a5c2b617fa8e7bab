#include "io/retry.h"

#include <stdatomic.h>

#include "base/math.h"
#include "base/random.h"

#define SECOND INT64_C(1000000000)
#define FIRST_PAUSE (SECOND / 10)
#define LONGEST_PAUSE (10 * SECOND)
#define PATIENCE (300 * SECOND)
#define HICCUP (2 * SECOND)
#define WARNING_INTERVAL (60 * SECOND)
#define FORGOTTEN_AFTER (120 * SECOND) /* Longer than clients wait for a reply. */

enum { LEAST_RETRIES = 5 };

void rf_retry_succeeded(rf_retry_policy *policy)
{
    policy->has_answered = true;
    policy->failing_since = 0;
}

/* Between a half and the whole of a time that doubles with each failure, so that ranks that were
 * throttled together do not return together. */
static int64_t back_off(int64_t failures, int64_t now)
{
    const int64_t longest = rf_min(FIRST_PAUSE << rf_min(failures - 1, 16), LONGEST_PAUSE);
    return longest - (int64_t)rf_below(rf_scramble((uint64_t)now), (uint64_t)longest / 2);
}

/* Calls that join an outage share its start, or each in turn would wait the whole time. */
static int64_t outage_start(rf_retry_policy *policy, const rf_retry *retry, int64_t now)
{
    int64_t since = policy->failing_since;
    if (since == 0 || now > policy->next_try + FORGOTTEN_AFTER)
        policy->failing_since = since = now;
    return rf_min(since, retry->first_failure);
}

static bool gives_up(const rf_retry_policy *policy, long long tries, int64_t waited, int64_t asked,
                     rf_error *error)
{
    if (policy->retries != RF_RETRIES_AUTO) {
        if (tries <= policy->retries)
            return false;
        rf_error_append(error, " Gave up after %lld %s; `retries` allows more.", tries,
                        tries == 1 ? "try" : "tries");
    } else if (asked > PATIENCE) {
        rf_error_append(error, " It asks for a pause of %lld s; set `retries` to wait so long.",
                        (long long)(asked / SECOND));
    } else if (tries > LEAST_RETRIES && !policy->has_answered) {
        rf_error_append(error, " It has not answered any of %lld tries; check its address.", tries);
    } else if (waited >= PATIENCE) {
        rf_error_append(error, " Gave up after %lld s; `retries` allows more.",
                        (long long)(waited / SECOND));
    } else {
        return false;
    }
    return true;
}

int64_t rf_retry_failed(rf_retry_policy *policy, rf_retry *retry, int64_t now, int64_t asked,
                        rf_error *error)
{
    if (retry->failures++ == 0)
        retry->first_failure = now;
    if (asked >= 0)
        policy->has_answered = true;
    if (gives_up(policy, retry->failures, now - outage_start(policy, retry, now), asked, error))
        return -1;
    const int64_t pause = rf_max(asked, 0) + back_off(retry->failures, now);
    policy->next_try = rf_max(policy->next_try, now + pause);
    return pause;
}

bool rf_retry_is_news(rf_retry_policy *policy, const rf_retry *retry, int64_t next_try)
{
    int64_t due = policy->next_warning;
    const bool ends_soon = !policy->has_answered && policy->retries == RF_RETRIES_AUTO;
    return !ends_soon && next_try - retry->first_failure >= HICCUP && next_try >= due &&
           atomic_compare_exchange_strong(&policy->next_warning, &due, next_try + WARNING_INTERVAL);
}
