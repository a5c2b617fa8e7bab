/* One table serves all threads, so memory does not grow with their number. Values are looked up
 * under a shared lock; only new values and counts need it alone. */
#include "expr/fitting/value_counts.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "column/keys.h"
#include "column/value.h"
#include "expr/fitting/reals.h"

enum { BLOCK = 4096, KEY_BYTES = 16 };

struct rf_value_counts {
    int64_t most_values, most_bytes;
    bool keeps_counts;
    pthread_rwlock_t lock; /* Guards what follows. */
    rf_column values;
    rf_map rows; /* Of the values. */
    int64_t *counts;
    size_t count_capacity;
};

rf_status rf_value_counts_open(const rf_type *type, int64_t most_values, int64_t most_bytes,
                               bool counts, rf_value_counts **counter, rf_error *error)
{
    rf_value_counts *made = *counter = rf_alloc(1, sizeof *made);
    if (!made)
        return rf_out_of_memory(error);
    *made = (rf_value_counts){most_values, most_bytes, .keeps_counts = counts};
    pthread_rwlock_init(&made->lock, NULL);
    return rf_column_init(&made->values, type, error);
}

void rf_value_counts_close(rf_value_counts *counter)
{
    if (!counter)
        return;
    rf_column_free(&counter->values);
    rf_map_free(&counter->rows);
    rf_free(counter->counts);
    pthread_rwlock_destroy(&counter->lock);
    rf_free(counter);
}

static rf_status append(rf_value_counts *counter, rf_slice key, rf_error *error)
{
    rf_column *values = &counter->values;
    const int64_t bytes =
        rf_is_bytes(values->type) ? rf_column_end(values) : values->length * values->type->width;
    if (values->length >= counter->most_values)
        return rf_fail(error, RF_UNSUPPORTED,
                       "there are more distinct values than the vocabulary limit of %" PRId64 ".",
                       counter->most_values);
    if (bytes + (int64_t)key.size > counter->most_bytes)
        return rf_fail(error, RF_UNSUPPORTED,
                       "the distinct values are larger than the vocabulary limit of %" PRId64
                       " MiB.",
                       counter->most_bytes / RF_MIB);
    if (counter->keeps_counts) {
        RF_TRY(rf_grow((void *)&counter->counts, &counter->count_capacity,
                       (size_t)values->length + 1, sizeof *counter->counts, error));
        counter->counts[values->length] = 0;
    }
    RF_TRY(rf_column_append_value(values, key.data, key.size, error));
    return rf_map_add(&counter->rows, key.data, key.size, values->length - 1, NULL, error);
}

/* Enters the values that were not found, which another thread may have entered meanwhile. */
static rf_status enter(rf_value_counts *counter, const rf_column *column, int64_t first,
                       int64_t count, const int64_t *found, rf_error *error)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t row = found[i];
        if (row < 0) {
            const rf_slice key = rf_column_key(column, first + i, RF_NAN_IS_NO_KEY);
            if (!key.data)
                continue;
            row = rf_map_find(&counter->rows, key.data, key.size);
            if (row < 0) {
                row = counter->values.length;
                RF_TRY(append(counter, key, error));
            }
        }
        if (counter->keeps_counts)
            counter->counts[row]++;
    }
    return RF_OK;
}

rf_status rf_value_counts_add(rf_value_counts *counter, const rf_column *column, rf_error *error)
{
    int64_t found[BLOCK];
    for (int64_t first = 0; first < column->length; first += BLOCK) {
        const int64_t count = rf_min(BLOCK, column->length - first);
        pthread_rwlock_rdlock(&counter->lock);
        rf_map_find_column(&counter->rows, column, first, count, RF_NAN_IS_NO_KEY, found);
        pthread_rwlock_unlock(&counter->lock);
        bool changes = counter->keeps_counts;
        for (int64_t i = 0; i < count && !changes; i++)
            changes = found[i] < 0 && !rf_column_is_null(column, first + i);
        if (!changes)
            continue;
        pthread_rwlock_wrlock(&counter->lock);
        const rf_status status = enter(counter, column, first, count, found, error);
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

static int64_t count_of(const rf_value_counts *counter, int64_t row)
{
    return counter->keeps_counts ? counter->counts[row] : 1;
}

/* How many values occur more than `times` times. */
static int64_t count_above(const rf_value_counts *counter, int64_t times)
{
    int64_t above = 0;
    for (int64_t row = 0; row < counter->values.length; row++)
        above += count_of(counter, row) > times;
    return above;
}

rf_status rf_value_counts_pick(const rf_value_counts *counter, int64_t min_count, int64_t max_size,
                               uint32_t **rows, int64_t *size, rf_error *error)
{
    /* Raises `min_count` to the highest that `max_size` values reach. */
    for (int64_t step = 1; step > 0;) {
        const bool reached = count_above(counter, min_count + step - 1) >= max_size;
        min_count += reached ? step : 0;
        step = reached ? 2 * step : step / 2;
    }
    const size_t count = (size_t)count_above(counter, min_count - 1);
    int64_t ties = max_size - count_above(counter, min_count);
    entry *entries = rf_alloc(count + 1, sizeof *entries);
    *rows = entries ? rf_alloc(count + 1, sizeof **rows) : NULL;
    *size = 0;
    if (*rows) {
        for (uint32_t row = 0, i = 0; i < count; row++)
            if (count_of(counter, row) >= min_count)
                entries[i++] = entry_of(&counter->values, row);
        qsort(entries, count, sizeof *entries, compare_entries);
        for (const entry *next = entries; next < entries + count; next++)
            if (count_of(counter, next->row) > min_count || ties-- > 0)
                (*rows)[(*size)++] = next->row;
    }
    rf_free(entries);
    return *rows ? RF_OK : rf_out_of_memory(error);
}
