/* A table's files and columns as its log gives them. rf_dataset_options.manifest is this JSON:
 *
 *   {"folder": "/data/events", "version": "12",
 *    "columns": [{"name": "user", "format": "l", "id": 1},
 *                {"name": "day", "format": "tdD", "stored_as": []}],
 *    "files": [{"path": "a.parquet", "partition": {"day": "2031-01-31"},
 *               "bounds": {"user": ["7", "9"]}, "deleted": "Ag=="}]}
 *
 * folder, path       A file's path is relative to the folder, or else absolute.
 * version            Optional. An integer, as text, which states name.
 * columns            Optional; without it the files decide. Each has a `name`, an Arrow `format`
 *                    and, if it is nested, `children`. A partition key without a format is typed
 *                    by its values.
 * id, stored_as      A field is found by its id in files that have ids, and otherwise by these
 *                    names. The default is its own name.
 * default, required  The value in a file that lacks the column, and whether it has no nulls.
 * partition, bounds  Values, and least and greatest values, as text or null. Bytes are
 *                    {"base64": "..."}.
 * deleted            Base64 of a bit for each row, lowest bit first. */
#ifndef RF_TABLE_MANIFEST_H
#define RF_TABLE_MANIFEST_H

#include "base/json.h"
#include "table/partitions.h"

/* A column of the table, or a part of one, and how to find it in a file. */
typedef struct rf_table_field {
    const char *name;
    const rf_type *type; /* NULL for a partition key whose values decide it. */
    bool required, has_id;
    int32_t id;
    /* Its names in files without field ids. With none, only the log has its values. */
    const char *const *stored_names;
    size_t stored_name_count;
    const rf_partition *fallback;          /* Its value in a file that lacks it, or NULL. */
    const struct rf_table_field *children; /* One for each of the type's fields. */
} rf_table_field;

typedef struct rf_manifest_file {
    const char *path;
    rf_partition *partitions;
    int32_t partition_count;
    const rf_json *bounds; /* Or NULL. See rf_manifest_bound. */
    rf_slice deleted;      /* A bit a row, lowest first. Rows past its end are not deleted. */
} rf_manifest_file;

typedef struct rf_manifest {
    const char *folder, *version;
    const rf_table_field *columns; /* NULL if the files decide, as in a plain folder. */
    int32_t column_count;
    const rf_manifest_file *files;
    size_t file_count;
    uint64_t hash; /* Of all that it says. */
} rf_manifest;

/* The result lives in `arena`. */
rf_status rf_manifest_parse(const char *json, rf_arena *arena, const rf_manifest **manifest,
                            rf_error *error);

/* A column's lower (0) or upper (1) bound in a file. It has no text if it is unknown. */
rf_partition rf_manifest_bound(const rf_manifest_file *file, const char *column, size_t side);

#endif
