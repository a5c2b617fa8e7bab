#include "expr/functions/vocabulary.h"

#include <string.h>

#include "base/random.h"

enum { GROUP = 32 }; /* Values whose slots are fetched together. */

/* Up to eight bytes are compared as `bits`. */
typedef struct key {
    uint64_t bits;
    const uint8_t *bytes;
    size_t size;
    bool matches; /* Anything at all. */
} key;

static inline uint64_t load_bits(const uint8_t *bytes, size_t size)
{
    uint64_t bits = 0;
    if (size == 8)
        memcpy(&bits, bytes, 8);
    else if (size == 4)
        memcpy(&bits, bytes, 4);
    else
        for (size_t i = 0; i < size; i++)
            bits |= (uint64_t)bytes[i] << (8 * i);
    return bits;
}

static inline key key_at(const rf_column *column, int64_t row)
{
    static const uint64_t infinity[] = {0x7c00, 0x7f800000, 0x7ff0000000000000};
    const rf_type *type = column->type;
    const int64_t *offsets = rf_is_bytes(type) ? column->offsets.int64s + row : NULL;
    key found = {.bytes = (const uint8_t *)"",
                 .size = (size_t)(offsets ? offsets[1] - offsets[0] : type->width),
                 .matches = !rf_column_is_null(column, row)};
    if (found.size > 0)
        found.bytes = column->values.data + (offsets ? offsets[0] : row * type->width);
    if (found.size <= 8)
        found.bits = load_bits(found.bytes, found.size);
    if (rf_is_float(type)) {
        const uint64_t magnitude = found.bits & (UINT64_MAX >> (65 - 8 * type->width));
        found.matches &= magnitude <= infinity[type->kind - RF_FLOAT16];
        found.bits = magnitude ? found.bits : 0;
    }
    return found;
}

static inline size_t home_of(const rf_vocabulary *vocabulary, const key *wanted)
{
    const uint64_t hash = wanted->size <= 8 ? rf_scramble(wanted->bits + wanted->size)
                                            : rf_hash_bytes(0, wanted->bytes, wanted->size);
    return hash & (vocabulary->slot_count - 1);
}

static inline uint32_t *probe(const rf_vocabulary *vocabulary, const key *wanted, size_t at)
{
    for (; vocabulary->slots[at]; at = (at + 1) & (vocabulary->slot_count - 1)) {
        const key found = key_at(vocabulary->keys, vocabulary->slots[at] - 1);
        if (found.bits == wanted->bits && found.size == wanted->size &&
            (found.size <= 8 || memcmp(found.bytes, wanted->bytes, found.size) == 0))
            break;
    }
    return &vocabulary->slots[at];
}

size_t rf_vocabulary_slots(int64_t count)
{
    size_t slots = 64;
    while (slots < 2 * (size_t)count)
        slots *= 2;
    return slots;
}

uint32_t *rf_vocabulary_find(const rf_vocabulary *vocabulary, const rf_column *column, int64_t row)
{
    const key wanted = key_at(column, row);
    return wanted.matches ? probe(vocabulary, &wanted, home_of(vocabulary, &wanted)) : NULL;
}

void rf_vocabulary_fill(rf_vocabulary *vocabulary)
{
    for (int64_t row = 0; row < vocabulary->keys->length; row++) {
        uint32_t *slot = rf_vocabulary_find(vocabulary, vocabulary->keys, row);
        if (slot && !*slot)
            *slot = (uint32_t)(row + 1);
    }
}

void rf_vocabulary_positions(const rf_vocabulary *vocabulary, const rf_column *column,
                             int64_t first, int64_t count, int64_t *positions)
{
    for (int64_t done = 0; done < count; done += GROUP) {
        const int64_t size = rf_min(GROUP, count - done);
        key keys[GROUP];
        size_t homes[GROUP];
        for (int64_t i = 0; i < size; i++) {
            keys[i] = key_at(column, first + done + i);
            homes[i] = home_of(vocabulary, &keys[i]);
            __builtin_prefetch(&vocabulary->slots[homes[i]]);
        }
        for (int64_t i = 0; i < size; i++)
            positions[done + i] = keys[i].matches ? *probe(vocabulary, &keys[i], homes[i]) : 0;
    }
}

rf_status rf_prepare_vocabulary(rf_expr_node *node, rf_arena *arena, rf_error *error)
{
    const rf_column *keys = &node->args[1]->constant->children[0];
    const size_t slot_count = rf_vocabulary_slots(keys->length);
    rf_vocabulary *vocabulary = rf_arena_alloc(arena, 1, sizeof *vocabulary);
    uint32_t *slots = rf_arena_alloc(arena, slot_count, sizeof *slots);
    if (!vocabulary || !slots)
        return rf_out_of_memory(error);
    *vocabulary = (rf_vocabulary){keys, slots, slot_count};
    rf_vocabulary_fill(vocabulary);
    node->prepared = vocabulary;
    return RF_OK;
}
