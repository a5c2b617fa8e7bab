/* From a file's flattened schema to types, nodes and leaves. */
#ifndef RF_PARQUET_SCHEMA_TREE_H
#define RF_PARQUET_SCHEMA_TREE_H

#include "parquet/schema.h"

/* All that a footer says of its schema. Only the elements must be there. */
typedef struct rf_schema_parts {
    rf_slice elements, orders; /* Thrift lists of SchemaElement and of ColumnOrder. */
    rf_slice hints;            /* From rf_hints_read. */
} rf_schema_parts;

/* Sets all of `schema` but `saved`, in `arena`. */
rf_status rf_schema_build(const rf_schema_parts *parts, rf_arena *arena, rf_schema *schema,
                          rf_error *error);

#endif
