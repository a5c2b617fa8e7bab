/* The time by which a consumer is judged to be slow. Tests move it on instead of sleeping. */
#ifndef RF_LOADER_CLOCK_H
#define RF_LOADER_CLOCK_H

#include <stdint.h>

int64_t rf_consumer_now(void);

#ifdef RF_TESTING
void rf_advance_consumer_clock(int64_t nanoseconds);
#endif

#endif
