/* A schema's life: its saved form, which is also its key in the cache, and its count of users.
 * The saved form is a header of two sizes, then the elements, the orders and the hints. */
#include "parquet/schema_cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/random.h"
#include "parquet/arrow_schema.h"
#include "parquet/schema_tree.h"

enum { BUCKETS = 1024 };

typedef struct saved_header {
    uint32_t elements_size, orders_size;
} saved_header;

typedef struct shared_schema {
    rf_schema schema;
    _Atomic int64_t users;
    rf_arena arena;
    uint64_t hash;
    struct shared_schema *next; /* In its cache's bucket. */
} shared_schema;

struct rf_schema_cache {
    pthread_mutex_t mutex; /* Guards the buckets. */
    shared_schema *buckets[BUCKETS];
};

const rf_schema *rf_schema_retain(const rf_schema *schema)
{
    atomic_fetch_add(&((shared_schema *)schema)->users, 1);
    return schema;
}

void rf_schema_release(const rf_schema *schema)
{
    shared_schema *shared = (shared_schema *)schema;
    if (!shared || atomic_fetch_sub(&shared->users, 1) > 1)
        return;
    rf_arena_free(&shared->arena);
    rf_free(schema->saved.data);
    rf_free(shared);
}

rf_status rf_schema_cache_open(rf_schema_cache **cache, rf_error *error)
{
    *cache = rf_alloc(1, sizeof **cache);
    if (!*cache)
        return rf_out_of_memory(error);
    pthread_mutex_init(&(*cache)->mutex, NULL);
    return RF_OK;
}

void rf_schema_cache_close(rf_schema_cache *cache)
{
    if (!cache)
        return;
    for (int i = 0; i < BUCKETS; i++) {
        while (cache->buckets[i]) {
            shared_schema *shared = cache->buckets[i];
            cache->buckets[i] = shared->next;
            rf_schema_release(&shared->schema);
        }
    }
    pthread_mutex_destroy(&cache->mutex);
    rf_free(cache);
}

/* Retains the cached schema for `saved`. If there is none, `fresh` becomes it unless it is NULL. */
static const rf_schema *find_or_add(rf_schema_cache *cache, rf_slice saved, uint64_t hash,
                                    shared_schema *fresh)
{
    pthread_mutex_lock(&cache->mutex);
    shared_schema **bucket = &cache->buckets[hash % BUCKETS];
    shared_schema *found = *bucket;
    while (found && (found->hash != hash || found->schema.saved.size != saved.size ||
                     memcmp(found->schema.saved.data, saved.data, saved.size) != 0))
        found = found->next;
    if (!found && fresh) {
        fresh->hash = hash;
        fresh->next = *bucket;
        found = *bucket = fresh;
        rf_schema_retain(&fresh->schema);
    }
    pthread_mutex_unlock(&cache->mutex);
    return found ? rf_schema_retain(&found->schema) : NULL;
}

static bool split(rf_slice saved, rf_schema_parts *parts)
{
    saved_header header;
    if (saved.size < sizeof header)
        return false;
    memcpy(&header, saved.data, sizeof header);
    const size_t used = sizeof header + header.elements_size + header.orders_size;
    if (used > saved.size)
        return false;
    parts->elements = (rf_slice){saved.data + sizeof header, header.elements_size};
    parts->orders = (rf_slice){parts->elements.data + header.elements_size, header.orders_size};
    parts->hints = (rf_slice){saved.data + used, saved.size - used};
    return true;
}

static rf_status fill(shared_schema *shared, rf_slice saved, const rf_schema_parts *parts,
                      rf_error *error)
{
    uint8_t *copy = rf_alloc_raw(saved.size);
    if (!copy)
        return rf_out_of_memory(error);
    shared->schema.saved = (rf_slice){memcpy(copy, saved.data, saved.size), saved.size};
    return rf_schema_build(parts, &shared->arena, &shared->schema, error);
}

rf_status rf_schema_load(rf_slice saved, rf_schema_cache *cache, const rf_schema **schema,
                         rf_error *error)
{
    rf_schema_parts parts;
    *schema = NULL;
    if (!split(saved, &parts))
        return rf_fail(error, RF_DAMAGED, "a saved schema is cut short.");
    const uint64_t hash = cache ? rf_hash_bytes(0, saved.data, saved.size) : 0;
    *schema = cache ? find_or_add(cache, saved, hash, NULL) : NULL;
    if (*schema)
        return RF_OK;

    shared_schema *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    atomic_init(&fresh->users, 1);
    const rf_status status = fill(fresh, saved, &parts, error);
    if (status == RF_OK) /* Another thread may have been faster. */
        *schema = cache ? find_or_add(cache, saved, hash, fresh) : rf_schema_retain(&fresh->schema);
    rf_schema_release(&fresh->schema);
    return status;
}

rf_status rf_schema_read(rf_slice elements, rf_slice orders, rf_slice arrow_schema,
                         rf_schema_cache *cache, const rf_schema **schema, rf_error *error)
{
    const saved_header header = {(uint32_t)elements.size, (uint32_t)orders.size};
    rf_builder saved = {0};
    rf_builder_add(&saved, &header, sizeof header);
    rf_builder_add(&saved, elements.data, elements.size);
    if (orders.size > 0)
        rf_builder_add(&saved, orders.data, orders.size);
    rf_status status = rf_hints_read(arrow_schema, &saved, error);
    if (status == RF_OK && saved.failed)
        status = rf_out_of_memory(error);
    if (status == RF_OK)
        status =
            rf_schema_load((rf_slice){(uint8_t *)saved.data, saved.size}, cache, schema, error);
    rf_builder_free(&saved);
    return status;
}
