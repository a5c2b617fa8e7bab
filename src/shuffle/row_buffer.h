/* Flat columns that go through a window side by side, a cache line a row. Decoding writes each line
 * straight to the position where its row is served, and a batch reads its lines in sequence. */
#ifndef RF_SHUFFLE_ROW_BUFFER_H
#define RF_SHUFFLE_ROW_BUFFER_H

#include <pthread.h>

#include "column/cache_lines.h"
#include "column/column.h"

/* Which source columns share lines. The last slot has a bit for each of their nulls. */
typedef struct rf_row_layout {
    int32_t columns[RF_MOST_LINE_SLOTS];
    int32_t count;
    rf_slot_format format;
} rf_row_layout;

/* Finds the layouts of a struct's fields. `layouts` has room for a quarter as many as there are.
 * Columns that seem narrow are halved, which is slow but right where they turn out not to be. */
int32_t rf_row_layouts_find(const rf_type *sources, const bool *seems_narrow,
                            rf_row_layout *layouts);

/* One layout's lines in one window. */
typedef struct rf_row_buffer {
    const rf_row_layout *layout;
    int64_t rows, slabs_freed;
    _Atomic uint32_t nulls; /* A bit for each column that has had one. */
    pthread_mutex_t lock;   /* Guards the making of the slabs. */
    rf_buffer *buffers;
    uint8_t **slabs;
    /* Made under `lock` too. Of uint32, by position: what halving has cut off a column, if ever. */
    rf_buffer high_halves[RF_MOST_LINE_SLOTS];
} rf_row_buffer;

/* Takes no memory before the first rows come. */
void rf_row_buffer_init(rf_row_buffer *buffer, const rf_row_layout *layout, int64_t rows);
void rf_row_buffer_free(rf_row_buffer *buffer);

/* Frees what holds only rows before `end`, which are not needed again. */
void rf_row_buffer_free_before(rf_row_buffer *buffer, int64_t end);

/* Puts each row of `columns`, one for each of the layout's, at its position. Many threads may at
 * once. `spare` is scratch memory. */
rf_status rf_row_buffer_put(rf_row_buffer *buffer, const rf_column *columns,
                            const uint32_t *positions, rf_buffer *spare, rf_error *error);
/* Appends to the layout's columns of `table`. */
rf_status rf_row_buffer_get(const rf_row_buffer *buffer, int64_t first, int64_t count,
                            rf_buffer *spare, rf_column *table, rf_error *error);

#endif
