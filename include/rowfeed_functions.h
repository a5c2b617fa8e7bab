/* User-defined functions: your own code in expressions, such as a tokenizer or a decoder.
 * rowfeed.h includes this file, and its rules hold here too. */
#ifndef ROWFEED_FUNCTIONS_H
#define ROWFEED_FUNCTIONS_H

#include "rowfeed.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rf_udf rf_udf;

/* One call, for a run of one or more rows. The engine makes it, and may add fields to its end. */
typedef struct rf_udf_call {
    /* A struct with a field for each argument, in the function's layout. A constant is repeated
     * for each row. The function may move the array away, and must then release it. */
    struct ArrowArray *arguments;
    const struct ArrowSchema *schema;
    const struct ArrowSchema *lossless_schema; /* As in RF_LAYOUT_ARROW, where a bool is a bool. */
} rf_udf_call;

typedef struct rf_udf_options {
    /* Many threads call it at once, and a row's result must follow from that row alone. It ends
     * with rf_udf_return, or fills `error` and returns its status. After RF_INVALID the engine
     * calls it for fewer and fewer rows, to find those at fault and name or skip them. */
    rf_status (*run)(void *context, rf_udf_call *call, rf_error *error);
    void (*release)(void *context); /* Optional. Called exactly once, also if opening fails. */
    void *context;
    const struct ArrowSchema *returns;
    rf_layout layout;
    /* Text that changes whenever the results would. Without it, no index or cache keeps them. */
    const char *key;
    uint64_t reserved[8]; /* Zeros. */
} rf_udf_options;

RF_API rf_status rf_udf_open(const rf_udf_options *options, rf_udf **udf, rf_error *error);
RF_API void rf_udf_close(rf_udf *udf);

/* Copies the call's result, which has an entry for each row. Its type may differ from `returns` in
 * widths and in kinds of list, and may have integers in place of floats. */
RF_API rf_status rf_udf_return(rf_udf_call *call, const struct ArrowSchema *schema,
                               const struct ArrowArray *array, rf_error *error);

/* A name's case does not count. It hides a built-in or an earlier function of that name. */
typedef struct rf_named_udf {
    const char *name;
    const rf_udf *udf;
} rf_named_udf;

/* The same dataset, whose queries and preprocessors may call these functions too. Its descendants
 * inherit them. To call them while opening, see rf_dataset_options. */
RF_API rf_status rf_dataset_with_functions(const rf_dataset *dataset, const rf_named_udf *functions,
                                           size_t count, rf_dataset **result, rf_error *error);

#ifdef __cplusplus
}
#endif
#endif
