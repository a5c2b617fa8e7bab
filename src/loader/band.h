/* Flat columns that go through a window side by side, a cache line a row. Decoding writes each line
 * straight to the place where its row is served, and a batch reads its lines in sequence. */
#ifndef RF_LOADER_BAND_H
#define RF_LOADER_BAND_H

#include <pthread.h>

#include "column/cache_lines.h"
#include "column/column.h"

/* Which source columns share lines. The last slot has a bit for each of their nulls. */
typedef struct rf_band {
    int32_t columns[RF_MOST_LINE_SLOTS];
    int32_t count;
    rf_slot_format format;
} rf_band;

/* Finds the bands of a struct's fields. `bands` has room for a quarter as many as there are.
 * Columns that seem narrow are halved, which is slow but right where they turn out not to be. */
int32_t rf_bands_find(const rf_type *sources, const bool *seems_narrow, rf_band *bands);

/* One band's lines in one window. */
typedef struct rf_rack {
    const rf_band *band;
    int64_t rows, shelves_freed;
    _Atomic uint32_t nulls; /* A bit for each column that has had one. */
    pthread_mutex_t lock;   /* Guards the making of the shelves. */
    rf_buffer *buffers;
    uint8_t **shelves;
    /* Made under `lock` too. Of uint32, by place: what halving has cut off a column, if ever. */
    rf_buffer high_halves[RF_MOST_LINE_SLOTS];
} rf_rack;

/* Takes no memory before the first rows come. */
void rf_rack_init(rf_rack *rack, const rf_band *band, int64_t rows);
void rf_rack_free(rf_rack *rack);

/* Frees what holds only rows before `end`, which are not needed again. */
void rf_rack_free_before(rf_rack *rack, int64_t end);

/* Puts each row of `columns`, one for each of the band's, in its place. Many threads may at once.
 * `spare` is scratch memory. */
rf_status rf_rack_put(rf_rack *rack, const rf_column *columns, const uint32_t *places,
                      rf_buffer *spare, rf_error *error);
/* Fills the band's columns of `sources`, which are empty. */
rf_status rf_rack_get(const rf_rack *rack, int64_t first, int64_t count, rf_buffer *spare,
                      rf_column *sources, rf_error *error);

#endif
