/* Bytes that can be read at any offset: a file, an object, or memory in a test. */
#ifndef RF_IO_INPUT_FILE_H
#define RF_IO_INPUT_FILE_H

#include <stdatomic.h>

#include "base/error.h"

typedef struct rf_extent {
    int64_t offset, size;
} rf_extent;

/* What reading has cost. */
typedef struct rf_io {
    _Atomic int64_t bytes, nanoseconds;
    /* The memory for bytes of a store that are fetched ahead, and the part that is shared. */
    _Atomic int64_t spare_limit;
    _Atomic int64_t round_bytes;  /* Of the requests of rounds under way that are not shared. */
    struct rf_range_cache *cache; /* Under rf_lock. */
} rf_io;

typedef struct rf_input_file {
    /* Reads exactly `size` bytes that lie inside the source. Many threads may call it at once.
     * The message does not name the file; the caller that knows it does. */
    rf_status (*read)(struct rf_input_file *source, int64_t offset, size_t size, void *out,
                      rf_error *error);
    int64_t size;
    bool remote;  /* A read costs a round trip, so few large reads beat many small ones. */
    bool fetched; /* But these were planned and fetched ahead, so small ones are cheap again. */
} rf_input_file;

#endif
