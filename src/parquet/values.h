/* The values of one page, in any encoding, read a few at a time so that memory does not depend on
 * how well they pack. Nulls are not among them. */
#ifndef RF_PARQUET_VALUES_H
#define RF_PARQUET_VALUES_H

#include "parquet/byte_strings.h"

/* `entries` holds the page's `size` bytes on entry. Free the dictionary after a failure too. */
rf_status rf_dictionary_decode(rf_dictionary *dictionary, const rf_leaf *leaf, int64_t count,
                               size_t size, rf_error *error);
void rf_dictionary_free(rf_dictionary *dictionary);

static inline bool rf_uses_dictionary(rf_encoding encoding)
{
    return encoding == RF_ENCODING_RLE_DICTIONARY || encoding == RF_ENCODING_PLAIN_DICTIONARY;
}

/* `bytes` are followed by RF_SLACK readable ones. They and the dictionary are borrowed. */
rf_status rf_values_start(rf_values *values, const rf_leaf *leaf, rf_encoding encoding,
                          rf_slice bytes, const rf_dictionary *dictionary, rf_error *error);
void rf_values_free(rf_values *values);

rf_status rf_values_skip(rf_values *values, int64_t count, rf_error *error);

/* For a flat type. `out` is followed by RF_SLACK writable bytes. */
rf_status rf_values_read(rf_values *values, int64_t count, uint8_t *out, rf_error *error);

#endif
