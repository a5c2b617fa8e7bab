/* Whether and when a store that failed in passing is tried again. It is told the time, and never
 * waits. All times are in nanoseconds. */
#ifndef RF_IO_RETRY_H
#define RF_IO_RETRY_H

#include "base/error.h"

/* What all calls to one store share. Set `retries`, and zero the rest. */
typedef struct rf_retry_policy {
    int retries; /* Or RF_RETRIES_AUTO. */
    _Atomic bool has_answered;
    _Atomic int64_t failing_since; /* 0 once a call has succeeded. */
    _Atomic int64_t next_try, next_warning;
} rf_retry_policy;

/* One call's failures. All zeros is none. */
typedef struct rf_retry {
    int64_t failures, first_failure;
} rf_retry;

void rf_retry_succeeded(rf_retry_policy *policy);

/* Counts the failure in `error`. Gives the pause before the next try, or -1 and adds to `error` why
 * there is none. `asked` is the pause that the store asked for, or -1 if it did not answer. */
int64_t rf_retry_failed(rf_retry_policy *policy, rf_retry *retry, int64_t now, int64_t asked,
                        rf_error *error);

/* Whether to tell the user of a call that goes on at `next_try`. A hiccup is not worth it. */
bool rf_retry_is_news(rf_retry_policy *policy, const rf_retry *retry, int64_t next_try);

#endif
