/* One value of any flat or string type, in a form that compares and converts exactly. It serves
 * literals, bounds, messages, and the pairs of types that have no loop of their own. */
#ifndef RF_COLUMN_VALUE_H
#define RF_COLUMN_VALUE_H

#include "base/math.h"
#include "column/column.h"

enum { RF_MAX_DIGITS = 76 }; /* Of a decimal. */

typedef enum rf_value_kind {
    RF_VALUE_NULL,
    RF_VALUE_INTEGER,
    RF_VALUE_DECIMAL,
    RF_VALUE_REAL,
    RF_VALUE_TIME, /* Nanoseconds, in `integer`. */
    RF_VALUE_BYTES
} rf_value_kind;

typedef struct rf_decimal {
    uint64_t limbs[4]; /* The digits' magnitude, least significant first. */
    int32_t scale;
    bool negative;
} rf_decimal;

typedef struct rf_value {
    rf_value_kind kind;
    union {
        rf_int128 integer;
        rf_decimal decimal;
        double real;
        struct {
            const uint8_t *bytes; /* Borrowed. */
            size_t size;
        };
    };
} rf_value;

/* A comparison is the set of these that make it true. */
typedef enum rf_ordering {
    RF_LESS = 1,
    RF_EQUAL = 2,
    RF_GREATER = 4,
    RF_UNORDERED = 8
} rf_ordering;

typedef enum rf_conversion { RF_EXACT, RF_ROUNDED, RF_UNREPRESENTABLE } rf_conversion;

/* `data` may have any alignment. `size` counts for strings and bytes only. */
rf_value rf_value_of(const rf_type *type, const void *data, size_t size);
rf_value rf_value_at(const rf_column *column, int64_t row);

/* NaN, null and values of unlike kinds are unordered. */
rf_ordering rf_value_order(const rf_value *a, const rf_value *b);
/* Of a number. */
double rf_value_real(const rf_value *value);
/* Writes a value of a flat type's width, unless it is a misfit. */
rf_conversion rf_value_store(const rf_value *value, const rf_type *type, void *out);

/* The nanoseconds in one step of a temporal type. */
int64_t rf_time_step(const rf_type *type);

/* Multiplies the magnitude by 10 and adds `digit`. False on overflow. */
bool rf_decimal_push(rf_decimal *decimal, unsigned digit);

/* A value as messages show it: `rf_value_show(column, row).text`. */
typedef struct rf_value_text {
    char text[72];
} rf_value_text;

rf_value_text rf_value_show(const rf_column *column, int64_t row);

#endif
