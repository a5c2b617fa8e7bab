/* Finds rows by a unique key. Unlike an rf_map it copies no key: a slot has only a row's place and
 * some of its hash. So it takes 12 bytes a row beside keys that may be in a shared mapping, and
 * many threads can fill it. */
#ifndef RF_COLUMN_KEY_INDEX_H
#define RF_COLUMN_KEY_INDEX_H

#include "column/column.h"

/* All zeros may be freed. */
typedef struct rf_key_index {
    const rf_column *const *batches; /* Borrowed. None is empty. */
    int64_t batch_count;
    int row_bits; /* A place is a batch's number, and below that a row in it. */
    rf_buffer slots;
    uint64_t slot_count;
} rf_key_index;

/* Integers, bools, times, strings and bytes. */
bool rf_is_key_type(const rf_type *type);
/* Whether values of one type can be sought among keys of another. */
bool rf_keys_compare(const rf_type *a, const rf_type *b);

/* Nulls are left out. A key that is repeated is RF_INVALID, and is shown. */
rf_status rf_key_index_build(rf_key_index *index, const rf_column *const *batches,
                             int64_t batch_count, const rf_work *work, rf_error *error);
void rf_key_index_free(rf_key_index *index);

/* Writes each key's place, or -1. */
void rf_key_index_find(const rf_key_index *index, const rf_column *keys, int64_t *places);

static inline int64_t rf_place_batch(const rf_key_index *index, int64_t place)
{
    return place >> index->row_bits;
}

static inline int64_t rf_place_row(const rf_key_index *index, int64_t place)
{
    return place & (((int64_t)1 << index->row_bits) - 1);
}

#endif
