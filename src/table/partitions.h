/* Values that a whole file has: those of its `key=value` folders, or from a table's log. */
#ifndef RF_TABLE_PARTITIONS_H
#define RF_TABLE_PARTITIONS_H

#include "column/type.h"

typedef struct rf_partition {
    const char *key;
    const char *text; /* Decoded; NULL for a null. */
    size_t size;
    bool is_integer;
    int64_t integer;
} rf_partition;

/* It borrows `key` and `text`. */
rf_partition rf_partition_of(const char *key, const char *text, size_t size);

/* The partitions in a file's relative name, outermost first. They live in `arena`. */
rf_status rf_parse_partitions(const char *name, rf_arena *arena, rf_partition **partitions,
                              int32_t *count, rf_error *error);

/* The narrowest type for a value: null, int64, string, or bytes if it is not UTF-8. */
rf_kind rf_partition_kind(const rf_partition *partition);

/* Room for a value of any flat type. */
typedef struct rf_flat_value {
    _Alignas(16) uint8_t bytes[32];
} rf_flat_value;

/* A value that is not null, as rf_column_append_value takes it for `type`. It may lie in `room`.
 * It has no data if the type cannot hold it. */
rf_slice rf_partition_value(const rf_partition *partition, const rf_type *type,
                            rf_flat_value *room);

#endif
