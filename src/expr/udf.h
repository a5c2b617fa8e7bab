/* User-defined functions as entries of a program's own function table. */
#ifndef RF_EXPR_UDF_H
#define RF_EXPR_UDF_H

#include "expr/function.h"

/* A function under one name. A program's list is latest first, and ends in its upstream's. */
typedef struct rf_udf_entry {
    rf_function function; /* First, so that a node's function leads here. */
    rf_udf *udf;
    const struct rf_udf_entry *next;
} rf_udf_entry;

/* Puts an entry, which retains the function, at the head of `*list`. */
rf_status rf_udf_define(const rf_named_udf *named, rf_arena *arena, const rf_udf_entry **list,
                        rf_error *error);
/* Releases the functions of the entries before `end`. */
void rf_udf_release_entries(const rf_udf_entry *list, const rf_udf_entry *end);

const rf_function *rf_udf_find(const rf_udf_entry *list, const char *name);

/* Each is 0 or false for a built-in function. The serial tells a function from all others of this
 * process, even from those with its key. */
uint64_t rf_udf_serial(const rf_function *function);
bool rf_udf_lacks_key(const rf_function *function);

#endif
