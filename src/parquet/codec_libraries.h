/* The codecs that the build found libraries for, behind one signature. */
#ifndef RF_PARQUET_CODEC_LIBRARIES_H
#define RF_PARQUET_CODEC_LIBRARIES_H

#include "base/error.h"
#include "parquet/format.h"

/* `*out_size` holds the capacity on entry, and the bytes written on return. A failure is
 * RF_DAMAGED or RF_NO_MEMORY. */
typedef rf_status (*rf_transcode)(const uint8_t *in, size_t in_size, uint8_t *out,
                                  size_t *out_size);

/* A function is NULL where there is no library for it. */
typedef struct rf_codec_library {
    rf_transcode decompress;
    rf_transcode decompress_start; /* Stops when the input runs out or the output is full. */
    rf_transcode compress;
} rf_codec_library;

/* By codec. RF_CODEC_LZ4 has none of its own: it is a framing of RF_CODEC_LZ4_RAW. */
extern const rf_codec_library rf_codec_libraries[RF_CODEC_LZ4_RAW + 1];

#endif
