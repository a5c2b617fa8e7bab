/* A cache is a header, then batches in the order that they were finished, then a directory.
 *
 * A batch is a table as column/serial.h lays it out. Its entry in the directory is an
 * rf_cache_batch and the table's nodes. All three parts have checksums. */
#ifndef RF_DATASET_CACHE_LAYOUT_H
#define RF_DATASET_CACHE_LAYOUT_H

#include "column/serial.h"

typedef struct rf_cache_header {
    char magic[8];
    uint64_t version, key;
    int64_t directory_offset, directory_size;
    int64_t modified; /* The second that the file's time was set to. */
    int64_t row_bytes, output_bytes, scan_bytes, paused_bytes, seek_bytes, encoded_bytes;
    int64_t padding;
    uint32_t directory_crc, header_crc;
} rf_cache_header;

_Static_assert(sizeof(rf_cache_header) % RF_SERIAL_ALIGNMENT == 0, "batches follow the header");

typedef struct rf_cache_batch {
    int64_t first, offset, size, crc;
} rf_cache_batch;

#endif
