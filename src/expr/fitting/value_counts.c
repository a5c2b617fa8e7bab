/* One table serves all threads, so memory does not grow with their number. Values are looked up
 * under a shared lock; only new values and counts need it alone. */
#include "expr/fitting/value_counts.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "expr/fitting/reals.h"
#include "expr/functions/vocabulary.h"

enum { BLOCK = 4096, KEY_BYTES = 16 };

struct rf_value_counts {
    int64_t most_values;
    bool keeps_counts;
    pthread_rwlock_t lock; /* Guards what follows. */
    rf_column values;
    rf_vocabulary index;
    int64_t *counts;
    size_t count_capacity;
};

static rf_status make_room(rf_value_counts *counter, rf_error *error)
{
    const size_t slot_count = rf_vocabulary_slots(counter->values.length + 1);
    if (slot_count == counter->index.slot_count)
        return RF_OK;
    uint32_t *slots = rf_alloc(slot_count, sizeof *slots);
    if (!slots)
        return rf_out_of_memory(error);
    rf_free(counter->index.slots);
    counter->index = (rf_vocabulary){&counter->values, slots, slot_count};
    rf_vocabulary_fill(&counter->index);
    return RF_OK;
}

rf_status rf_value_counts_open(const rf_type *type, int64_t most_values, bool counts,
                               rf_value_counts **counter, rf_error *error)
{
    rf_value_counts *made = rf_alloc(1, sizeof *made);
    if (!made)
        return rf_out_of_memory(error);
    made->most_values = most_values;
    made->keeps_counts = counts;
    pthread_rwlock_init(&made->lock, NULL);
    if (rf_column_init(&made->values, type, error) != RF_OK || make_room(made, error) != RF_OK) {
        rf_value_counts_close(made);
        return error->status;
    }
    *counter = made;
    return RF_OK;
}

void rf_value_counts_close(rf_value_counts *counter)
{
    if (!counter)
        return;
    rf_column_free(&counter->values);
    rf_free(counter->index.slots);
    rf_free(counter->counts);
    pthread_rwlock_destroy(&counter->lock);
    rf_free(counter);
}

static rf_status append(rf_value_counts *counter, const rf_column *column, int64_t row,
                        rf_error *error)
{
    rf_column *values = &counter->values;
    const bool bytes = rf_is_bytes(values->type);
    const int64_t width = values->type->width;
    const int64_t start = bytes ? column->offsets.int64s[row] : row * width;
    const int64_t size = bytes ? column->offsets.int64s[row + 1] - start : width;
    if (values->length == counter->most_values)
        return rf_fail(error, RF_UNSUPPORTED,
                       "there are more distinct values than the vocabulary limit of %" PRId64 ".",
                       counter->most_values);
    if ((bytes ? rf_column_end(values) : values->length * width) + size > RF_MAX_COUNTED_BYTES)
        return rf_fail(error, RF_UNSUPPORTED,
                       "the distinct values are larger than the vocabulary limit of %d MiB.",
                       RF_MAX_COUNTED_BYTES >> 20);
    if (counter->keeps_counts) {
        RF_TRY(rf_grow((void *)&counter->counts, &counter->count_capacity,
                       (size_t)values->length + 1, sizeof *counter->counts, error));
        counter->counts[values->length] = 0;
    }
    const void *value = size ? column->values.data + start : (const uint8_t *)"";
    return rf_column_append_value(values, value, (size_t)size, error);
}

/* Enters the rows whose position is 0, which another thread may have entered meanwhile. */
static rf_status enter(rf_value_counts *counter, const rf_column *column, int64_t first,
                       int64_t count, const int64_t *positions, rf_error *error)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t position = positions[i];
        if (position == 0) {
            RF_TRY(make_room(counter, error));
            uint32_t *slot = rf_vocabulary_find(&counter->index, column, first + i);
            if (!slot)
                continue;
            if (!*slot) {
                RF_TRY(append(counter, column, first + i, error));
                *slot = (uint32_t)counter->values.length;
            }
            position = *slot;
        }
        if (counter->keeps_counts)
            counter->counts[position - 1]++;
    }
    return RF_OK;
}

rf_status rf_value_counts_add(rf_value_counts *counter, const rf_column *column, rf_error *error)
{
    int64_t positions[BLOCK];
    for (int64_t first = 0; first < column->length; first += BLOCK) {
        const int64_t count = rf_min(BLOCK, column->length - first);
        pthread_rwlock_rdlock(&counter->lock);
        rf_vocabulary_positions(&counter->index, column, first, count, positions);
        pthread_rwlock_unlock(&counter->lock);
        bool changes = counter->keeps_counts;
        for (int64_t i = 0; i < count && !changes; i++)
            changes = positions[i] == 0 && !rf_column_is_null(column, first + i);
        if (!changes)
            continue;
        pthread_rwlock_wrlock(&counter->lock);
        const rf_status status = enter(counter, column, first, count, positions, error);
        pthread_rwlock_unlock(&counter->lock);
        RF_TRY(status);
    }
    return RF_OK;
}

const rf_column *rf_value_counts_values(const rf_value_counts *counter)
{
    return &counter->values;
}

static bool is_less(const rf_column *values, int64_t row, int64_t other)
{
    const rf_value a = rf_value_at(values, row), b = rf_value_at(values, other);
    return rf_value_order(&a, &b) == RF_LESS;
}

typedef struct entry {
    uint64_t keys[KEY_BYTES / 8]; /* Decide most comparisons without a look at the values. */
    const rf_column *values;
    uint32_t row;
} entry;

static entry entry_of(const rf_column *values, uint32_t row)
{
    const rf_value value = rf_value_at(values, row);
    entry made = {.values = values, .row = row};
    if (value.kind == RF_VALUE_BYTES)
        for (size_t i = 0; i < KEY_BYTES && i < value.size; i++)
            made.keys[i / 8] |= (uint64_t)value.bytes[i] << (56 - 8 * (i % 8));
    else if (value.kind != RF_VALUE_DECIMAL)
        made.keys[0] = rf_real_key(rf_value_real(&value));
    return made;
}

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    for (size_t i = 0; i < RF_COUNT_OF(a->keys); i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] < b->keys[i] ? -1 : 1;
    return a->row == b->row ? 0 : is_less(a->values, a->row, b->row) ? -1 : 1;
}

rf_status rf_value_counts_sort(const rf_value_counts *counter, uint32_t **rows, rf_error *error)
{
    const size_t count = (size_t)counter->values.length;
    entry *entries = rf_alloc(count + 1, sizeof *entries);
    *rows = entries ? rf_alloc(count + 1, sizeof **rows) : NULL;
    if (*rows) {
        for (size_t i = 0; i < count; i++)
            entries[i] = entry_of(&counter->values, (uint32_t)i);
        qsort(entries, count, sizeof *entries, compare_entries);
        for (size_t i = 0; i < count; i++)
            (*rows)[i] = entries[i].row;
    }
    rf_free(entries);
    return *rows ? RF_OK : rf_out_of_memory(error);
}

int64_t rf_value_counts_most_frequent(const rf_value_counts *counter)
{
    int64_t best = -1;
    for (int64_t row = 0; row < counter->values.length; row++)
        if (best < 0 || counter->counts[row] > counter->counts[best] ||
            (counter->counts[row] == counter->counts[best] && is_less(&counter->values, row, best)))
            best = row;
    return best;
}
