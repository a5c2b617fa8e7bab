/* Rows in memory: Arrow's layout, made uniform so that each kernel has one case. A bool and a
 * validity are a byte each, offsets have 64 bits, and there is no slice offset. A table is a
 * struct column.
 *
 * Every column keeps these invariants:
 *   - offsets start at 0, and end at the length of the child or of the bytes;
 *   - a null string or list is empty; a null fixed list still has its items, and they are null;
 *   - the fields of a null struct are null; each row of the null type is marked null;
 *   - bools and validities are 0 or 1; the value under a null is initialised but arbitrary. */
#ifndef RF_COLUMN_COLUMN_H
#define RF_COLUMN_COLUMN_H

#include "base/buffer.h"
#include "column/type.h"

typedef struct rf_column {
    const rf_type *type; /* Borrowed. NULL in an all-zero column, which may only be freed. */
    int64_t length;
    rf_buffer valid;   /* A byte a row, 1 for a value. No data means no nulls. */
    rf_buffer offsets; /* length + 1 of them, for strings, bytes, lists and maps. */
    rf_buffer values;
    struct rf_column *children; /* One for each of the type's fields. */
} rf_column;

/* An empty column. Only nested types allocate. After a failure it may still be freed. */
rf_status rf_column_init(rf_column *column, const rf_type *type, rf_error *error);
/* Leaves the column all zeros. */
void rf_column_free(rf_column *column);
/* Empties the column and keeps its memory. */
void rf_column_clear(rf_column *column);

/* Room for `rows` more in this level's values or offsets, and in its validity if it has one.
 * The caller fills them and adds to `length`. */
rf_status rf_column_reserve(rf_column *column, int64_t rows, rf_error *error);
/* Room for `rows` more in the validity, which is first made, all valid, if there is none. */
rf_status rf_column_reserve_valid(rf_column *column, int64_t rows, rf_error *error);
/* Room for `size` more bytes after the last string. */
rf_status rf_column_reserve_bytes(rf_column *column, int64_t size, rf_error *error);

/* Room in an empty column for `rows` at every level, of about `bytes` in all. So a column that is
 * filled a little at a time seldom moves as it grows. */
rf_status rf_column_expect(rf_column *column, int64_t rows, int64_t bytes, rf_error *error);

/* These append to an initialised column of an equal type. After a failure, clear or free it. */
rf_status rf_column_append(rf_column *out, const rf_column *from, int64_t first, int64_t count,
                           rf_error *error);
rf_status rf_column_append_nulls(rf_column *out, int64_t count, rf_error *error);
/* One string, or one flat value of the type's width. */
rf_status rf_column_append_value(rf_column *out, const void *value, size_t size, rf_error *error);

/* Initialises `out` to a run of rows that shares all but its offsets with `from`. */
rf_status rf_column_slice(const rf_column *from, int64_t first, int64_t count, rf_column *out,
                          rf_error *error);
/* Copies whichever buffers are shared or foreign, so that all may be written. */
rf_status rf_column_own(rf_column *column, rf_error *error);
/* Returns spare capacity to the pool. */
void rf_column_shrink(rf_column *column);

int64_t rf_column_null_count(const rf_column *column);
/* Of a list or fixed list. */
bool rf_all_have_length(const rf_column *list, int64_t length);
/* The bytes that the rows take, at every level. */
int64_t rf_column_bytes(const rf_column *column);
/* The same for some rows, without validities: whether a batch has one depends on where it was cut.
 */
int64_t rf_payload_bytes(const rf_column *column, int64_t first, int64_t count);

static inline bool rf_column_is_null(const rf_column *column, int64_t row)
{
    return column->valid.data && !column->valid.data[row];
}

/* Where a row of a list or fixed list starts among the items. */
static inline int64_t rf_first_item(const rf_column *list, int64_t row)
{
    return rf_is_list(list->type) ? list->offsets.int64s[row] : row * list->type->list_size;
}

/* The bytes or items that the rows of a column with offsets hold. */
static inline int64_t rf_column_end(const rf_column *column)
{
    return column->offsets.int64s[column->length];
}

#endif
