/* The one type that holds, without loss, the values that two files store under one name. */
#ifndef RF_TABLE_UNIFY_H
#define RF_TABLE_UNIFY_H

#include "column/type.h"

/* What may differ besides widths. */
enum {
    RF_UNIFY_MISSING = 1, /* Structs need not have the same fields. */
    RF_UNIFY_FLOATS = 2,  /* Integers and floats give float64, which rf_cast_stored checks. */
    RF_UNIFY_CASE = 4 /* Fields' names may differ in case; it takes a projection to read them. */
};

/* `*unified` is NULL if there is no such type, and else may point into `a`, `b` and `arena`. */
rf_status rf_unify_types(const rf_type *a, const rf_type *b, int rules, rf_arena *arena,
                         const rf_type **unified, rf_error *error);

#endif
