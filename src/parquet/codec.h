/* Compression, by the system's libraries or by functions registered in their place. */
#ifndef RF_PARQUET_CODEC_H
#define RF_PARQUET_CODEC_H

#include "base/error.h"
#include "parquet/format.h"

/* "snappy", "zstd" and so on; "unknown" for a number that the format does not define. */
const char *rf_codec_name(rf_codec codec);

/* RF_UNSUPPORTED, with the remedy, unless this process can decompress `codec`. */
rf_status rf_codec_check(rf_codec codec, rf_error *error);

/* Whether `in` could hold `claimed` bytes, to be asked before memory is taken for them. */
bool rf_codec_could_hold(rf_codec codec, const void *in, size_t in_size, size_t claimed);

/* Fills exactly `out_size` bytes, or fails. */
rf_status rf_decompress(rf_codec codec, const void *in, size_t in_size, void *out, size_t out_size,
                        rf_error *error);

/* For a checked codec, where the size is not sure. `*out_size` holds the capacity on entry, and
 * then what was written. A failure has no message. */
rf_status rf_decompress_block(rf_codec codec, const uint8_t *in, size_t in_size, uint8_t *out,
                              size_t *out_size);

/* Whether rf_decompress_start can work on `codec`. */
bool rf_codec_streams(rf_codec codec);

/* Decompresses as much as the start of the input gives, up to `out_size` bytes, and returns how
 * much that was. Failures only make it less: rf_decompress is what reports them. */
size_t rf_decompress_start(rf_codec codec, const void *in, size_t in_size, void *out,
                           size_t out_size);

/* Snappy's writers cut their input into blocks of this size. */
enum { RF_SNAPPY_BLOCK = 64 << 10 };

/* Room that is always enough for `size` bytes once compressed. */
size_t rf_compress_bound(size_t size);

/* Uncompressed, snappy, zstd, gzip or raw LZ4. `*out_size` holds the capacity on entry. */
rf_status rf_compress(rf_codec codec, const void *in, size_t in_size, void *out, size_t *out_size,
                      rf_error *error);

#endif
