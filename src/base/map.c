/* Linear probing, at most two thirds full. A key of up to eight bytes lies in its slot, so finding
 * an integer costs one cache miss. Of a longer key the slot has a pointer and some of the hash. */
#include "base/map.h"

#include <assert.h>
#include <string.h>

#include "base/random.h"

enum { VALUE_BITS = 40, SIZE_BITS = 4, LONG_SIZE = 9, LOOKAHEAD = 32, LEAST_CAPACITY = 16 };

#define VALUE_MASK ((UINT64_C(1) << VALUE_BITS) - 1)

typedef struct long_key {
    size_t size;
    uint8_t bytes[];
} long_key;

typedef struct rf_map_slot {
    union {
        uint64_t word;
        const long_key *copy;
    };
    uint64_t entry; /* 0 if empty. From the top: hash, size or LONG_SIZE, and the value plus one. */
} map_slot;

typedef struct hashed_key {
    rf_slice bytes;
    uint64_t word, hash;
    uint64_t tag; /* An entry without its value. */
} hashed_key;

/* Two overlapping loads spare a loop, and read nothing outside the key. */
static inline uint64_t load_short(const uint8_t *bytes, size_t size)
{
    if (size >= 4) {
        uint32_t low, high;
        memcpy(&low, bytes, 4);
        memcpy(&high, bytes + size - 4, 4);
        return low | (uint64_t)high << 32;
    }
    return size ? bytes[0] | (uint64_t)bytes[size / 2] << 8 | (uint64_t)bytes[size - 1] << 16 : 0;
}

static inline uint64_t hash_short(uint64_t word, uint64_t size)
{
    return rf_scramble(word + size * RF_GOLDEN_RATIO);
}

static inline hashed_key hash_key(rf_slice bytes)
{
    hashed_key key = {.bytes = bytes};
    const uint64_t size = bytes.size < LONG_SIZE ? bytes.size : LONG_SIZE;
    if (size < LONG_SIZE) {
        key.word = load_short(bytes.data, size);
        key.hash = hash_short(key.word, size);
    } else {
        key.hash = rf_hash_bytes(0, bytes.data, bytes.size);
    }
    key.tag = (key.hash >> (VALUE_BITS + SIZE_BITS) << SIZE_BITS | size) << VALUE_BITS;
    return key;
}

/* The slot that holds the key, or else the empty one where it belongs. */
static inline map_slot *probe(const rf_map *map, const hashed_key *key)
{
    for (uint64_t at = key->hash;; at++) {
        map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (slot->entry == 0)
            return slot;
        if ((slot->entry & ~VALUE_MASK) != key->tag)
            continue;
        if (key->bytes.size < LONG_SIZE
                ? slot->word == key->word
                : slot->copy->size == key->bytes.size &&
                      memcmp(slot->copy->bytes, key->bytes.data, key->bytes.size) == 0)
            return slot;
    }
}

static inline int64_t value_of(const map_slot *slot)
{
    return (int64_t)(slot->entry & VALUE_MASK) - 1;
}

rf_status rf_map_reserve(rf_map *map, size_t count, rf_error *error)
{
    if (count <= map->capacity / 3 * 2)
        return RF_OK;
    size_t capacity = LEAST_CAPACITY;
    while (capacity / 3 * 2 < count && capacity <= SIZE_MAX / 2)
        capacity *= 2;
    map_slot *slots = map->arena ? rf_arena_alloc(map->arena, capacity, sizeof *slots)
                                 : rf_alloc(capacity, sizeof *slots);
    if (!slots)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < map->capacity; i++) {
        const map_slot old = map->slots[i];
        if (old.entry == 0)
            continue;
        const uint64_t size = old.entry >> VALUE_BITS & ((1 << SIZE_BITS) - 1);
        uint64_t at = size < LONG_SIZE ? hash_short(old.word, size)
                                       : rf_hash_bytes(0, old.copy->bytes, old.copy->size);
        while (slots[at & (capacity - 1)].entry)
            at++;
        slots[at & (capacity - 1)] = old;
    }
    if (!map->arena)
        rf_free(map->slots);
    map->slots = slots;
    map->capacity = capacity;
    return RF_OK;
}

void rf_map_free(rf_map *map)
{
    if (!map->arena)
        rf_free(map->slots);
    rf_arena_free(&map->long_keys);
    *map = (rf_map){.arena = map->arena};
}

int64_t rf_map_find(const rf_map *map, const void *key, size_t size)
{
    const hashed_key hashed = hash_key((rf_slice){key, size});
    return map->count ? value_of(probe(map, &hashed)) : -1;
}

static rf_status fill(rf_map *map, map_slot *slot, const hashed_key *key, int64_t value,
                      rf_error *error)
{
    assert(value >= 0 && value <= RF_MAP_MAX_VALUE);
    slot->word = key->word;
    if (key->bytes.size >= LONG_SIZE) {
        rf_arena *arena = map->arena ? map->arena : &map->long_keys;
        long_key *copy = rf_arena_alloc(arena, 1, sizeof *copy + key->bytes.size);
        if (!copy)
            return rf_out_of_memory(error);
        copy->size = key->bytes.size;
        memcpy(copy->bytes, key->bytes.data, copy->size);
        slot->copy = copy;
    }
    slot->entry = key->tag | (uint64_t)(value + 1);
    map->count++;
    return RF_OK;
}

rf_status rf_map_add(rf_map *map, const void *key, size_t size, int64_t value, int64_t *held,
                     rf_error *error)
{
    RF_TRY(rf_map_reserve(map, map->count + 1, error));
    const hashed_key hashed = hash_key((rf_slice){key, size});
    map_slot *slot = probe(map, &hashed);
    if (slot->entry == 0)
        RF_TRY(fill(map, slot, &hashed, value, error));
    if (held)
        *held = value_of(slot);
    return RF_OK;
}

/* Hashes the next few keys and asks for their slots. Gives how many. */
static inline size_t look_ahead(const rf_map *map, const rf_slice *keys, size_t count,
                                hashed_key hashed[LOOKAHEAD])
{
    count = count < LOOKAHEAD ? count : LOOKAHEAD;
    for (size_t i = 0; i < count; i++) {
        hashed[i] = hash_key(keys[i].data ? keys[i] : (rf_slice){0});
        __builtin_prefetch(&map->slots[hashed[i].hash & (map->capacity - 1)]);
    }
    return count;
}

void rf_map_find_many(const rf_map *map, const rf_slice *keys, size_t count, int64_t *values)
{
    for (size_t i = 0; i < count && map->count == 0; i++)
        values[i] = -1;
    for (size_t done = 0; done < count && map->count > 0; done += LOOKAHEAD) {
        hashed_key hashed[LOOKAHEAD];
        const size_t step = look_ahead(map, keys + done, count - done, hashed);
        for (size_t i = 0; i < step; i++)
            values[done + i] = hashed[i].bytes.data ? value_of(probe(map, &hashed[i])) : -1;
    }
}

rf_status rf_map_add_many(rf_map *map, const rf_slice *keys, size_t count, int64_t first,
                          rf_error *error)
{
    for (size_t done = 0; done < count; done += LOOKAHEAD) {
        const size_t most = count - done < LOOKAHEAD ? count - done : LOOKAHEAD;
        RF_TRY(rf_map_reserve(map, map->count + most, error));
        hashed_key hashed[LOOKAHEAD];
        const size_t step = look_ahead(map, keys + done, most, hashed);
        for (size_t i = 0; i < step; i++) {
            map_slot *slot = hashed[i].bytes.data ? probe(map, &hashed[i]) : NULL;
            if (slot && slot->entry == 0)
                RF_TRY(fill(map, slot, &hashed[i], first + (int64_t)(done + i), error));
        }
    }
    return RF_OK;
}
