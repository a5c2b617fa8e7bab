/* An rf_input_file over memory that counts its reads, and can fail one of them. */
#ifndef RF_TESTS_BYTES_SOURCE_H
#define RF_TESTS_BYTES_SOURCE_H

#include <stdlib.h>
#include <string.h>

#include "io/input_file.h"

typedef struct bytes_source {
    rf_input_file source;
    const uint8_t *data;
    _Atomic int64_t reads, bytes;
    int64_t failing_read; /* Counted from 1; 0 for none. */
} bytes_source;

static inline rf_status bytes_source_read(rf_input_file *source, int64_t offset, size_t size,
                                          void *out, rf_error *error)
{
    bytes_source *self = (bytes_source *)source;
    if (offset < 0 || offset > source->size || size > (size_t)(source->size - offset))
        abort();
    if (++self->reads == self->failing_read)
        return rf_fail(error, RF_IO, "the disk failed.");
    self->bytes += (int64_t)size;
    if (size > 0)
        memcpy(out, self->data + offset, size);
    return RF_OK;
}

static inline bytes_source bytes_source_over(const void *data, size_t size)
{
    return (bytes_source){.source = {.read = bytes_source_read, .size = (int64_t)size},
                          .data = data};
}

#endif
