/* SQL's slices, of lists and of strings. */
#ifndef RF_EXPR_SLICES_H
#define RF_EXPR_SLICES_H

#include "base/math.h"

/* Items `first` to `end` - 1, counted from 0. */
typedef struct rf_interval {
    int64_t first, end;
} rf_interval;

/* Of x[from:to], where both ends count, the first item is 1 and the last is -1. */
static inline rf_interval rf_slice_interval(int64_t from, int64_t to, int64_t length)
{
    const int64_t first = rf_clamp(from < 0 ? length + from : from - 1, 0, length);
    return (rf_interval){first, rf_clamp(to < 0 ? length + to + 1 : to, first, length)};
}

#endif
