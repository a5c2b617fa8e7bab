/* Reading Snappy, which most Parquet files use. Its library cannot stop early, and takes up to
 * twice as long on columns of numbers, whose elements are a few bytes each. */
#ifndef RF_PARQUET_SNAPPY_H
#define RF_PARQUET_SNAPPY_H

#include "base/error.h"

/* These two are rf_transcode functions. Neither touches a byte outside its input and output. */
rf_status rf_snappy_decompress(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size);
rf_status rf_snappy_decompress_start(const uint8_t *in, size_t in_size, uint8_t *out,
                                     size_t *out_size);

/* A part of a stream, with no size in front. False unless it stands alone and fills `out`. */
bool rf_snappy_decompress_elements(const uint8_t *in, size_t in_size, uint8_t *out,
                                   size_t out_size);
/* How much of the elements at `in` gives exactly `out_size` bytes; 0 if none ends there. */
size_t rf_snappy_measure(const uint8_t *in, size_t in_size, size_t out_size);

#endif
