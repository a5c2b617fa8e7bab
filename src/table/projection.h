/* A stored column as a table sees it: with the table's names for its fields, and without those that
 * the table has dropped or the query does not use. A cursor reads a projection as it is, and
 * rf_cast does the rest. */
#ifndef RF_TABLE_PROJECTION_H
#define RF_TABLE_PROJECTION_H

#include "expr/usage.h"
#include "parquet/schema.h"
#include "table/manifest.h"

/* Each member may be NULL. */
typedef struct rf_view {
    const rf_type *type;         /* Its structs' fields are kept, and INT96 is read in its units. */
    const rf_table_field *field; /* How to find those fields; else by name, in any case. */
    const rf_use *use;           /* Without a type: only these fields are kept. */
} rf_view;

typedef struct rf_projection {
    const rf_schema_node *node; /* The stored one itself, if the view changes nothing. */
    const char *lacking;        /* A field of the view's type that is not stored, or NULL. */
    const char *defaulted;      /* One of those that has a default, or NULL. */
} rf_projection;

rf_status rf_project(const rf_schema_node *node, rf_view view, rf_arena *arena,
                     rf_projection *projection, rf_error *error);

/* The field of that name or else the only one that differs from it in case alone, or -1.
 * `guess` is where it usually is. */
int32_t rf_find_in_any_case(const rf_type *type, const char *name, int32_t guess);

/* rf_cast, but a value that would change is an error: a fraction as an integer, an integer that
 * float64 would round, or bytes that are not UTF-8 as a string. */
rf_status rf_cast_stored(const rf_column *from, const rf_type *to, rf_column *out, rf_error *error);

#endif
