/* The one hash map: from keys of any bytes to numbers. An integer's key is its bytes.
 *
 * Keys are copied, and compared bit for bit, so give floats one zero and one NaN first. Many
 * threads may search at once while none adds. */
#ifndef RF_BASE_MAP_H
#define RF_BASE_MAP_H

#include "base/memory.h"
#include "base/slice.h"

#define RF_MAP_MAX_VALUE (((int64_t)1 << 40) - 2)

/* All zeros is empty. */
typedef struct rf_map {
    size_t count;
    rf_arena *arena; /* If set before the first use, it holds the map, which needs no freeing. */
    struct rf_map_slot *slots;
    size_t capacity;
    rf_arena long_keys;
} rf_map;

/* Makes room for `count` keys in all, which spares growing in steps. */
rf_status rf_map_reserve(rf_map *map, size_t count, rf_error *error);
void rf_map_free(rf_map *map);

/* The key's value, or -1. */
int64_t rf_map_find(const rf_map *map, const void *key, size_t size);

/* Gives a new key `value`, from 0 to RF_MAP_MAX_VALUE; one that is there keeps its own. `held`, if
 * not NULL, gets the key's value. Pass `map->count` to number keys as they come. */
rf_status rf_map_add(rf_map *map, const void *key, size_t size, int64_t value, int64_t *held,
                     rf_error *error);

/* The same for many keys, several times faster in a large map since the cache misses overlap. A key
 * whose `data` is NULL is neither found nor added. Key i is added with the value `first + i`. */
void rf_map_find_many(const rf_map *map, const rf_slice *keys, size_t count, int64_t *values);
rf_status rf_map_add_many(rf_map *map, const rf_slice *keys, size_t count, int64_t first,
                          rf_error *error);

#endif
