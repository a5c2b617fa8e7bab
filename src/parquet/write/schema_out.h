/* Our types as a Parquet schema, and as the Arrow schema that is stored beside it. */
#ifndef RF_PARQUET_WRITE_SCHEMA_OUT_H
#define RF_PARQUET_WRITE_SCHEMA_OUT_H

#include "column/type.h"
#include "parquet/format.h"
#include "parquet/write/thrift_out.h"

typedef struct rf_stored_leaf {
    rf_physical physical;
    int32_t width; /* Bytes a value before encoding: 1 for BOOLEAN, 0 for BYTES. */
} rf_stored_leaf;

/* How a leaf's values are stored. */
rf_stored_leaf rf_stored_as(const rf_type *type);

/* Whether a repeated group "list" lies between the type and its item. A map's item is its own. */
static inline bool rf_has_list_level(const rf_type *type)
{
    return type->kind == RF_LIST || type->kind == RF_FIXED_LIST;
}

/* The type that a table takes in a file: seconds become milliseconds, map keys are required, and
 * items have the specification's names. Refuses, by column, what Parquet cannot hold. */
rf_status rf_storable_type(const rf_type *table, rf_arena *arena, const rf_type **storable,
                           rf_error *error);

/* These take a storable type. */
void rf_put_schema(rf_struct_writer *record, int id, const rf_type *table);
void rf_put_arrow_schema(rf_struct_writer *record, int id, const rf_type *table);

#endif
