/* The Gregorian calendar, as arithmetic: gmtime_r and timegm take a lock for each value. Years are
 * counted from March, which puts the leap day last. */
#ifndef RF_BASE_CALENDAR_H
#define RF_BASE_CALENDAR_H

#include "base/math.h"

enum { RF_DAY_SECONDS = 86400, RF_DAYS_IN_400_YEARS = 146097, RF_DAYS_TO_1970 = 719468 };

typedef struct rf_civil_date {
    int64_t year, month, day; /* The last two count from 1. */
} rf_civil_date;

/* For b > 0. */
static inline int64_t rf_floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t rf_floor_mod(int64_t a, int64_t b)
{
    return a % b + (a % b < 0 ? b : 0);
}

/* Days count from 1970-01-01. The month may be 13. */
static inline int64_t rf_days_from_civil(rf_civil_date date)
{
    const int64_t year = date.year - (date.month < 3), month = (date.month + 9) % 12;
    return year * 365 + rf_floor_div(year, 4) - rf_floor_div(year, 100) + rf_floor_div(year, 400) +
           (153 * month + 2) / 5 + date.day - 1 - RF_DAYS_TO_1970;
}

static inline rf_civil_date rf_civil_from_days(int64_t days)
{
    const int64_t era = rf_floor_div(days + RF_DAYS_TO_1970, RF_DAYS_IN_400_YEARS);
    const uint32_t of_era = (uint32_t)(days + RF_DAYS_TO_1970 - era * RF_DAYS_IN_400_YEARS);
    const uint32_t year = (of_era - of_era / 1460 + of_era / 36524 - of_era / 146096) / 365;
    const uint32_t of_year = of_era - (365 * year + year / 4 - year / 100);
    const uint32_t month = (5 * of_year + 2) / 153;
    return (rf_civil_date){era * 400 + year + (month >= 10), (month + 2) % 12 + 1,
                           of_year - (153 * month + 2) / 5 + 1};
}

/* Sunday is 0. */
static inline int64_t rf_weekday(int64_t days)
{
    return rf_floor_mod(days + 4, 7);
}

#endif
