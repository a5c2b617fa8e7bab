/* The JSON of a fitted preprocessor. Every later release must read what this one writes. */
#ifndef RF_EXPR_PREPROCESSOR_H
#define RF_EXPR_PREPROCESSOR_H

#include "base/memory.h"

/* In version 1, a cast of a time, timestamp or duration to its own kind kept its unit. */
enum { RF_PREPROCESSOR_VERSION = 2 };

typedef struct rf_preprocessor {
    const rf_output *given;  /* As the user wrote them, so that they can be fitted again. */
    const rf_output *fitted; /* The same names. */
    size_t count;
    int64_t version; /* Set by reading. */
} rf_preprocessor;

/* Every output has an expression. */
rf_status rf_preprocessor_write(const rf_preprocessor *preprocessor, rf_bytes *json,
                                rf_error *error);
/* The result lives in `arena`. */
rf_status rf_preprocessor_read(const char *json, rf_arena *arena, rf_preprocessor *preprocessor,
                               rf_error *error);

#endif
