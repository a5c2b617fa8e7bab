/* The byte strings of a page. */
#ifndef RF_PARQUET_BYTE_STRINGS_H
#define RF_PARQUET_BYTE_STRINGS_H

#include "parquet/decoder.h"

enum { RF_STRING_STEP = 256 };

typedef struct rf_strings {
    int64_t count;
    rf_slice items[RF_STRING_STEP]; /* Each is followed by RF_SLACK readable bytes. */
} rf_strings;

/* Has `size` bytes of plain values at hand, from `at` on. */
rf_status rf_values_need(rf_values *values, int64_t size, rf_error *error);

/* Gives from 1 to `most` strings, which last until the next call. */
rf_status rf_next_strings(rf_values *values, int64_t most, rf_strings *strings, rf_error *error);

/* For strings and bytes. `out` has room for the offsets; its validity is left alone. */
rf_status rf_values_append_strings(rf_values *values, int64_t count, rf_column *out,
                                   rf_error *error);

#endif
