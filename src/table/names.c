/* Open addressing with linear probing, at most half full. */
#include "table/names.h"

#include <string.h>

#include "base/random.h"

typedef struct rf_name_slot {
    const void *key; /* NULL in a free slot. */
    size_t size;
    int64_t number;
} slot;

static slot *probe(const rf_names *names, const void *key, size_t size)
{
    for (uint64_t at = rf_hash_bytes(0, key, size);; at++) {
        slot *found = &names->slots[at & (names->capacity - 1)];
        if (!found->key || (found->size == size && memcmp(found->key, key, size) == 0))
            return found;
    }
}

int64_t rf_names_find(const rf_names *names, const void *key, size_t size)
{
    const slot *found = names->count > 0 ? probe(names, key, size) : NULL;
    return found && found->key ? found->number : -1;
}

static rf_status grow(rf_names *names, rf_error *error)
{
    rf_names larger = {.count = names->count,
                       .capacity = names->capacity ? 2 * names->capacity : 32};
    larger.slots = rf_alloc(larger.capacity, sizeof(slot));
    if (!larger.slots)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < names->capacity; i++) {
        if (names->slots[i].key)
            *probe(&larger, names->slots[i].key, names->slots[i].size) = names->slots[i];
    }
    rf_free(names->slots);
    *names = larger;
    return RF_OK;
}

rf_status rf_names_add(rf_names *names, const void *key, size_t size, int64_t *number,
                       rf_error *error)
{
    if (2 * names->count >= names->capacity)
        RF_TRY(grow(names, error));
    slot *found = probe(names, key, size);
    if (!found->key)
        *found = (slot){key, size, (int64_t)names->count++};
    *number = found->number;
    return RF_OK;
}

void rf_names_free(rf_names *names)
{
    rf_free(names->slots);
    *names = (rf_names){0};
}
