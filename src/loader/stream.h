/* A loader's iteration as an Arrow C stream. */
#ifndef RF_LOADER_STREAM_H
#define RF_LOADER_STREAM_H

#include "loader/loader.h"

typedef struct rf_stream_options {
    bool is_plain;     /* No column is added, and threads start only with the first array. */
    bool is_empty;     /* It has the loader's schema, but no array. */
    bool narrows;      /* See reader/narrowing.h. */
    bool tells_status; /* The last error starts with its rf_status. */
} rf_stream_options;

rf_status rf_stream_open(rf_loader *loader, rf_stream_options options,
                         struct ArrowArrayStream *stream, rf_error *error);

#endif
