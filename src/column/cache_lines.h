/* Columns of one width, transposed so that each row fills a cache line, and transposed back. A
 * whole line can be written anywhere in memory without being read first, so scattering one costs
 * about as much as scattering a single value. */
#ifndef RF_COLUMN_CACHE_LINES_H
#define RF_COLUMN_CACHE_LINES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RF_CACHE_LINE = 64,
    RF_MOST_LINE_SLOTS = 16,
    RF_SLAB_BITS = 14,
    RF_SLAB_LINES = 1 << RF_SLAB_BITS
};

#define RF_NO_LINE UINT32_MAX

/* How a column's values lie in a line's slots. */
typedef enum rf_slot_format {
    RF_SLOT_4,
    RF_SLOT_8,
    RF_SLOT_NARROWED /* The low halves of 8-byte values. They come back with high halves of zero. */
} rf_slot_format;

static inline size_t rf_value_width(rf_slot_format format)
{
    return format == RF_SLOT_4 ? 4 : 8;
}

static inline size_t rf_slot_width(rf_slot_format format)
{
    return format == RF_SLOT_8 ? 8 : 4;
}

/* There is a column for each slot of a line. */
typedef struct rf_slots {
    uint8_t *columns[RF_MOST_LINE_SLOTS];
    rf_slot_format format;
} rf_slots;

/* Line p is at `slabs[p / RF_SLAB_LINES]`, which is aligned to RF_CACHE_LINE. */
static inline uint8_t *rf_line_at(uint8_t *const *slabs, uint32_t line)
{
    return slabs[line >> RF_SLAB_BITS] + (size_t)(line % RF_SLAB_LINES) * RF_CACHE_LINE;
}

/* Writes row i to line `targets[i]`, unless that is RF_NO_LINE. False if narrowing may have lost
 * something. */
bool rf_lines_scatter(const rf_slots *from, const uint32_t *targets, int64_t count,
                      uint8_t *const *slabs);
/* Transposes consecutive lines into rows of the columns, from row `first` on. */
void rf_lines_to_columns(const uint8_t *lines, int64_t count, const rf_slots *to, int64_t first);

/* The kernels. Those for AVX2 take whole groups of rows, and return how many rows that was. */
bool rf_lines_scatter_scalar(const rf_slots *from, const uint32_t *targets, int64_t first,
                             int64_t end, uint8_t *const *slabs);
void rf_lines_to_columns_scalar(const uint8_t *lines, int64_t count, const rf_slots *to,
                                int64_t first);
int64_t rf_lines_scatter_avx2(const rf_slots *from, const uint32_t *targets, int64_t count,
                              uint8_t *const *slabs, bool *whole);
int64_t rf_lines_to_columns_avx2(const uint8_t *lines, int64_t count, const rf_slots *to,
                                 int64_t first);

#endif
