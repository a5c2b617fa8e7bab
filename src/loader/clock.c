#include "loader/clock.h"

#include <stdatomic.h>

#include "base/math.h"

/* Relaxed, so that it orders no threads and hides no race from ThreadSanitizer. */
static _Atomic int64_t advance;

int64_t rf_consumer_now(void)
{
    return rf_now() + atomic_load_explicit(&advance, memory_order_relaxed);
}

#ifdef RF_TESTING
void rf_advance_consumer_clock(int64_t nanoseconds)
{
    atomic_fetch_add_explicit(&advance, nanoseconds, memory_order_relaxed);
}
#endif
