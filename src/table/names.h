/* A hash table that numbers byte strings in the order they are added. It borrows them. */
#ifndef RF_TABLE_NAMES_H
#define RF_TABLE_NAMES_H

#include "base/memory.h"

/* All zeros is empty. */
typedef struct rf_names {
    struct rf_name_slot *slots;
    size_t count, capacity;
} rf_names;

/* The key's number, or -1. */
int64_t rf_names_find(const rf_names *names, const void *key, size_t size);
/* The key's number. If the key is new, that is the former `count`. */
rf_status rf_names_add(rf_names *names, const void *key, size_t size, int64_t *number,
                       rf_error *error);
void rf_names_free(rf_names *names);

#endif
