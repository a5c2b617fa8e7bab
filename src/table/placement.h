/* What a catalog holds: its columns, and where each file keeps them. */
#ifndef RF_TABLE_PLACEMENT_H
#define RF_TABLE_PLACEMENT_H

#include "expr/usage.h"
#include "parquet/footer.h"
#include "table/file_list.h"

typedef struct rf_catalog_request {
    const rf_file_list *list;
    rf_table_file *const *files; /* Those that are open. Their footers outlive the catalog. */
    size_t file_count;
    const rf_usage *usage;   /* The columns that it lacks are unreadable. */
    const rf_type *declared; /* Or NULL. A struct of types that the user gave. */
    bool missing_as_null;
    bool filters_in_micros; /* INT96 that `where` uses is read in microseconds, which reach 9999. */
} rf_catalog_request;

/* Where the files of one schema store a column. */
typedef struct rf_placement {
    size_t schema;
    int32_t field;
    const rf_schema_node *node; /* A projection, if the table sees it otherwise. */
    bool borrowed;              /* From a column whose name differs in case. */
} rf_placement;

typedef struct rf_catalog_column {
    const char *name;
    const rf_table_field *logged; /* Or NULL. */
    rf_placement *placements;     /* By schema. */
    size_t placement_count, placement_capacity;
    bool *is_null_in;    /* Or NULL. For each file, whether its nulls stand in for its values. */
    const char *problem; /* Or NULL. */
    int32_t next_twin;   /* The columns whose names differ only in case form a ring. */
    bool in_partitions;
    bool hidden; /* Left out unless it is asked for. */
} rf_catalog_column;

/* All zeros may be freed. */
typedef struct rf_catalog {
    /* A table's columns, or else the stored ones as first met; then those of folders alone. */
    const rf_type *schema;
    rf_catalog_column *columns;
    size_t column_count, column_capacity;
    size_t *file_schemas; /* For each file, the number of its schema; SIZE_MAX if it has no say. */
    size_t *schema_files; /* For each distinct schema, its first file. */
    size_t schema_count;
    bool has_conflicts;  /* Whether some types unify only under the lenient rules. */
    bool filters_int96;  /* Whether `filters_in_micros` would change a type. */
    const char *warning; /* Or NULL. */
    rf_arena arena;
} rf_catalog;

/* Where one file has a column. With neither a node nor a constant, it is null there. */
typedef struct rf_whereabouts {
    const rf_schema_node *node;
    int32_t field; /* The node's, among the top-level columns of the file's schema. */
    const rf_partition *constant;
} rf_whereabouts;

/* `place` is the file's among those of the request. */
rf_whereabouts rf_catalog_find(const rf_catalog *catalog, const rf_table_file *file, size_t place,
                               int32_t column);

/* The column's placement in a schema, or NULL. */
const rf_placement *rf_find_placement(const rf_catalog_column *column, size_t schema);
rf_status rf_add_placement(rf_catalog_column *column, rf_placement placement, rf_error *error);

#endif
