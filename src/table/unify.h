/* The one type that holds, without loss, the values that two files store under one name. */
#ifndef RF_TABLE_UNIFY_H
#define RF_TABLE_UNIFY_H

#include "column/type.h"

/* `*unified` is NULL if there is no such type, and else may point into `a`, `b` and `arena`.
 * With `missing_as_null`, structs need not have the same fields. */
rf_status rf_unify_types(const rf_type *a, const rf_type *b, bool missing_as_null, rf_arena *arena,
                         const rf_type **unified, rf_error *error);

#endif
