/* The extremes, mean and standard deviation of numbers. The sums are integers, so the result is the
 * same in whatever order and groups the numbers arrive, and no spread is lost far from 0. */
#ifndef RF_EXPR_MOMENTS_H
#define RF_EXPR_MOMENTS_H

#include "base/math.h"
#include "column/column.h"

enum { RF_SUM_DIGITS = 34, RF_SQUARE_DIGITS = 5 };

/* All zeros has no numbers. Digits are in base 2^64, least first, with room to put off carries. */
typedef struct rf_moments {
    int64_t count;
    double least, greatest;
    /* Spans the range of doubles, because large numbers may cancel and leave the small ones. */
    rf_int128 sum[RF_SUM_DIGITS];
    /* Squares never cancel, so only the digits near the largest one's matter. */
    rf_int128 squares[RF_SQUARE_DIGITS];
} rf_moments;

/* Adds the numbers of a column, as rf_read_reals gives them. Without `sums`, only the count and
 * the extremes are kept. */
void rf_moments_add(rf_moments *moments, const rf_column *column, bool sums);
void rf_moments_merge(rf_moments *moments, const rf_moments *other);

/* Each is 0 for no numbers, and NaN if one is infinite. The deviation is the population's. */
double rf_moments_mean(const rf_moments *moments);
double rf_moments_deviation(const rf_moments *moments);

#endif
