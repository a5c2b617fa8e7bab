/* A file's schema as our types, beside what a cursor needs to assemble them from leaves.
 * A schema is immutable and counted. Files that describe it with the same bytes share one. */
#ifndef RF_PARQUET_SCHEMA_H
#define RF_PARQUET_SCHEMA_H

#include "column/type.h"
#include "parquet/format.h"
#include "parquet/thrift.h"

/* Leaves room for the table around a column, and for expressions. */
enum { RF_MAX_FILE_NESTING = RF_MAX_NESTING - 4 };

/* How a stored value becomes one of the leaf's type. */
typedef enum rf_leaf_conversion {
    RF_CONVERT_NONE,          /* The same bytes; a bool is a bit in the file. */
    RF_CONVERT_NARROW,        /* INT32 to an integer of 1 or 2 bytes. */
    RF_CONVERT_INT96,         /* Nanoseconds of the day and a Julian day, to any timestamp. */
    RF_CONVERT_INT_DECIMAL,   /* INT32 or INT64, extended by its sign to the type's width. */
    RF_CONVERT_BYTES_DECIMAL, /* Big-endian bytes of any length, fixed or not. */
    RF_CONVERT_NULL           /* The null type: any values are ignored. */
} rf_leaf_conversion;

/* What the file says of the order of a leaf's minima and maxima. */
typedef enum rf_leaf_order {
    RF_ORDER_UNSTATED,
    RF_ORDER_OF_TYPE,
    RF_ORDER_IEEE_TOTAL,
    RF_ORDER_UNKNOWN /* Also for annotations with no order, or that we do not know. */
} rf_leaf_order;

/* What one column chunk in each row group stores. */
typedef struct rf_leaf {
    const rf_type *type; /* NULL in an unreadable column. */
    const char *path;    /* Dotted, for messages. */
    rf_physical physical;
    int32_t width; /* Stored bytes a value; 0 for BOOLEAN and BYTES. */
    rf_leaf_conversion conversion;
    rf_leaf_order order;
    int16_t max_definition, max_repetition;
} rf_leaf;

/* A type's place among the levels. Take an entry (d, r) of any leaf below a node:
 *   - it starts a row of the node if r <= repetition and d >= slot_definition;
 *   - that row is null if d < definition;
 *   - of a list, map or fixed list, the items are the rows of its child, whose slot_definition is
 *     definition + 1 and whose repetition is one more.
 * A file may store any number of items for a fixed list, so the cursor checks them. */
typedef struct rf_schema_node {
    const rf_type *type;
    const struct rf_schema_node *children; /* One for each of the type's fields. */
    int32_t first_leaf, leaf_count;        /* At least one leaf, unless the type is unreadable. */
    int16_t slot_definition, definition, repetition;
    bool has_id;
    int32_t id;          /* The field id by which Iceberg and Delta Lake follow a renamed column. */
    const rf_leaf *leaf; /* Of a leaf. A projection may give it another type. */
} rf_schema_node;

typedef struct rf_schema {
    /* A struct of the top-level columns, whose names may repeat. One that cannot be read is
     * RF_UNREADABLE, with a problem that names the column but no file. */
    const rf_type *type;
    const rf_schema_node *columns; /* One for each of its fields. */
    const rf_leaf *leaves;
    int32_t leaf_count;
    rf_slice saved; /* What rf_schema_load takes. */
} rf_schema;

#endif
