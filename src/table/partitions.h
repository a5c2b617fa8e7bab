/* The columns that `key=value` folders make. */
#ifndef RF_TABLE_PARTITIONS_H
#define RF_TABLE_PARTITIONS_H

#include "column/type.h"

/* One folder above a file. */
typedef struct rf_partition {
    const char *key;
    const char *text; /* Decoded; NULL for a null. */
    size_t size;
    bool is_integer;
    int64_t integer;
} rf_partition;

/* The partitions in a file's relative name, outermost first. They live in `arena`. */
rf_status rf_parse_partitions(const char *name, rf_arena *arena, const rf_partition **partitions,
                              int32_t *count, rf_error *error);

/* The narrowest type for a value: null, int64, string, or bytes if it is not UTF-8. */
rf_kind rf_partition_kind(const rf_partition *partition);

#endif
