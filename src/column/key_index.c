/* Linear probing, two thirds full. Finding a string takes three cache misses that depend on each
 * other: the slot, the offsets and the bytes. So keys go through in blocks, one miss at a time. */
#include "column/key_index.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/random.h"
#include "base/threads.h"
#include "column/value.h"

enum { PLACE_BITS = 40, BLOCK = 64, TASK_ROWS = 1 << 16 };

/* A slot is 0 if it is empty. Otherwise these bits are its place plus one. */
#define PLACE_MASK ((UINT64_C(1) << PLACE_BITS) - 1)

bool rf_is_key_type(const rf_type *type)
{
    return type->kind == RF_BOOL || rf_is_integer(type) || rf_is_temporal(type) ||
           rf_holds_bytes(type);
}

bool rf_keys_compare(const rf_type *a, const rf_type *b)
{
    return (a->kind == b->kind && rf_is_key_type(a)) || (rf_is_integer(a) && rf_is_integer(b)) ||
           (rf_is_instant(a) && rf_is_instant(b)) || (rf_holds_bytes(a) && rf_holds_bytes(b));
}

/* ---- Keys ---- */

static inline rf_slice bytes_at(const rf_column *keys, int64_t row)
{
    const int64_t *offsets = keys->offsets.int64s, width = keys->type->width;
    const int64_t start = offsets ? offsets[row] : row * width;
    const size_t size = (size_t)(offsets ? offsets[row + 1] - start : width);
    return (rf_slice){size ? keys->values.data + start : (const uint8_t *)"", size};
}

/* The same for equal values, whatever their width or unit. */
static inline rf_int128 number_at(const rf_column *keys, int64_t row)
{
    if (keys->type->kind == RF_INT64)
        return keys->values.int64s[row];
    if (keys->type->kind == RF_INT32)
        return ((const int32_t *)keys->values.data)[row];
    return rf_value_at(keys, row).integer;
}

static inline uint64_t hash_at(const rf_column *keys, int64_t row)
{
    if (rf_column_is_null(keys, row))
        return 0;
    if (!rf_holds_bytes(keys->type))
        return rf_scramble((uint64_t)number_at(keys, row) + RF_GOLDEN_RATIO);
    const rf_slice bytes = bytes_at(keys, row);
    return rf_hash_bytes(0, bytes.data, bytes.size);
}

static inline const rf_column *batch_at(const rf_key_index *index, int64_t place)
{
    return index->batches[rf_place_batch(index, place)];
}

static inline bool holds(const rf_key_index *index, int64_t place, const rf_column *keys,
                         int64_t row)
{
    const rf_column *batch = batch_at(index, place);
    if (!rf_holds_bytes(keys->type))
        return number_at(batch, rf_place_row(index, place)) == number_at(keys, row);
    const rf_slice a = bytes_at(batch, rf_place_row(index, place)), b = bytes_at(keys, row);
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/* ---- Slots ---- */

/* A hash's high bits choose the slot, and its low ones are kept in it. */
static inline uint64_t tag_of(uint64_t hash)
{
    return hash << PLACE_BITS;
}

static inline int64_t place_in(uint64_t slot)
{
    return (int64_t)(slot & PLACE_MASK) - 1;
}

static inline uint64_t after(const rf_key_index *index, uint64_t at)
{
    return at + 1 == index->slot_count ? 0 : at + 1;
}

static void hash_block(const rf_key_index *index, const rf_column *keys, int64_t first,
                       int64_t count, uint64_t *hashes, uint64_t *at)
{
    for (int64_t i = 0; i < count; i++) {
        hashes[i] = hash_at(keys, first + i);
        at[i] = rf_below(hashes[i], index->slot_count);
        __builtin_prefetch(index->slots.int64s + at[i]);
    }
}

/* ---- Finding ---- */

/* Moves `*at` on to a slot that is empty or has the hash's tag, and returns its place or -1. */
static inline int64_t next_candidate(const rf_key_index *index, uint64_t hash, uint64_t *at)
{
    const uint64_t *slots = (const uint64_t *)index->slots.data;
    while (slots[*at] && (slots[*at] & ~PLACE_MASK) != tag_of(hash))
        *at = after(index, *at);
    return place_in(slots[*at]);
}

static void find_block(const rf_key_index *index, const rf_column *keys, int64_t first,
                       int64_t count, int64_t *places)
{
    const bool has_offsets = rf_is_bytes(index->batches[0]->type);
    uint64_t hashes[BLOCK], at[BLOCK];
    hash_block(index, keys, first, count, hashes, at);
    for (int64_t i = 0; i < count; i++) {
        places[i] =
            rf_column_is_null(keys, first + i) ? -1 : next_candidate(index, hashes[i], &at[i]);
        const int64_t place = rf_max(places[i], 0), row = rf_place_row(index, place);
        const rf_column *batch = batch_at(index, place);
        __builtin_prefetch(has_offsets ? (const uint8_t *)(batch->offsets.int64s + row)
                                       : batch->values.data + row * batch->type->width);
    }
    for (int64_t i = 0; has_offsets && i < count; i++)
        if (places[i] >= 0)
            __builtin_prefetch(
                bytes_at(batch_at(index, places[i]), rf_place_row(index, places[i])).data);
    for (int64_t i = 0; i < count; i++) {
        while (places[i] >= 0 && !holds(index, places[i], keys, first + i)) {
            at[i] = after(index, at[i]);
            places[i] = next_candidate(index, hashes[i], &at[i]);
        }
    }
}

void rf_key_index_find(const rf_key_index *index, const rf_column *keys, int64_t *places)
{
    if (index->batch_count == 0)
        memset(places, -1, (size_t)keys->length * sizeof *places);
    for (int64_t first = 0; index->batch_count > 0 && first < keys->length; first += BLOCK)
        find_block(index, keys, first, rf_min(BLOCK, keys->length - first), places + first);
}

/* ---- Building ---- */

static int64_t row_number(const rf_key_index *index, int64_t place)
{
    int64_t row = rf_place_row(index, place);
    for (int64_t batch = 0; batch < rf_place_batch(index, place); batch++)
        row += index->batches[batch]->length;
    return row;
}

static rf_status insert(const rf_key_index *index, int64_t place, uint64_t hash, uint64_t at,
                        rf_error *error)
{
    _Atomic uint64_t *slots = (_Atomic uint64_t *)index->slots.data;
    const rf_column *keys = batch_at(index, place);
    const int64_t row = rf_place_row(index, place);
    for (;; at = after(index, at)) {
        uint64_t slot = atomic_load_explicit(&slots[at], memory_order_relaxed);
        if (slot == 0 && atomic_compare_exchange_strong_explicit(
                             &slots[at], &slot, tag_of(hash) | (uint64_t)(place + 1),
                             memory_order_relaxed, memory_order_relaxed))
            return RF_OK;
        if ((slot & ~PLACE_MASK) == tag_of(hash) && holds(index, place_in(slot), keys, row))
            return rf_fail(error, RF_INVALID, "rows %" PRId64 " and %" PRId64 " both have %s.",
                           row_number(index, rf_min(place, place_in(slot))),
                           row_number(index, rf_max(place, place_in(slot))),
                           rf_value_show(keys, row).text);
    }
}

typedef struct building {
    const rf_key_index *index;
    const int64_t *first_tasks; /* Of each batch. */
} building;

static rf_status insert_rows(void *context, int64_t task, int worker, rf_error *error)
{
    (void)worker;
    const building *job = context;
    const rf_key_index *index = job->index;
    const int64_t batch = rf_find_run(job->first_tasks, index->batch_count, task);
    const rf_column *keys = index->batches[batch];
    const int64_t start = (task - job->first_tasks[batch]) * TASK_ROWS;
    for (int64_t first = start; first < rf_min(start + TASK_ROWS, keys->length); first += BLOCK) {
        const int64_t count = rf_min(BLOCK, keys->length - first);
        uint64_t hashes[BLOCK], at[BLOCK];
        hash_block(index, keys, first, count, hashes, at);
        for (int64_t i = 0; i < count; i++)
            if (!rf_column_is_null(keys, first + i))
                RF_TRY(
                    insert(index, batch << index->row_bits | (first + i), hashes[i], at[i], error));
    }
    return RF_OK;
}

rf_status rf_key_index_build(rf_key_index *index, const rf_column *const *batches,
                             int64_t batch_count, const rf_work *work, rf_error *error)
{
    *index = (rf_key_index){batches, .batch_count = batch_count};
    int64_t rows = 0;
    for (int64_t i = 0; i < batch_count; i++) {
        rows += batches[i]->length;
        while (batches[i]->length > (int64_t)1 << index->row_bits)
            index->row_bits++;
    }
    if ((uint64_t)batch_count > PLACE_MASK >> index->row_bits)
        return rf_fail(error, RF_UNSUPPORTED, "its %" PRId64 " rows are too many to index.", rows);
    index->slot_count = (uint64_t)(rows + rows / 2 + 1);
    RF_TRY(rf_buffer_reserve(&index->slots, index->slot_count * sizeof(uint64_t), 0, error));
    memset(index->slots.data, 0, index->slot_count * sizeof(uint64_t));
    int64_t *first_tasks = rf_alloc((size_t)batch_count + 1, sizeof *first_tasks);
    if (!first_tasks)
        return rf_out_of_memory(error);
    for (int64_t i = 0; i < batch_count; i++)
        first_tasks[i + 1] = first_tasks[i] + rf_ceil_div(batches[i]->length, TASK_ROWS);
    const rf_status status =
        rf_parallel_for(first_tasks[batch_count], insert_rows, &(building){index, first_tasks},
                        work, "indexing", error);
    rf_free(first_tasks);
    return status;
}

void rf_key_index_free(rf_key_index *index)
{
    rf_buffer_release(&index->slots);
}
