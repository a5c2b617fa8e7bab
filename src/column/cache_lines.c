#include "column/cache_lines.h"

#include <string.h>

#include "base/cpu.h"

enum { PREFETCH_ROWS = 16 };

static inline __attribute__((always_inline)) bool scatter(rf_slots from, const uint32_t *targets,
                                                          int64_t first, int64_t end,
                                                          uint8_t *const *slabs,
                                                          rf_slot_format format)
{
    const size_t width = rf_slot_width(format), step = rf_value_width(format);
    uint64_t bits = 0;
    for (int64_t row = first; row < end; row++) {
        if (row + PREFETCH_ROWS < end && targets[row + PREFETCH_ROWS] != RF_NO_LINE)
            __builtin_prefetch(rf_line_at(slabs, targets[row + PREFETCH_ROWS]), 1);
        if (targets[row] == RF_NO_LINE)
            continue;
        uint8_t *line = rf_line_at(slabs, targets[row]);
        for (size_t slot = 0; slot < RF_CACHE_LINE / width; slot++) {
            uint64_t value = 0;
            memcpy(&value, from.columns[slot] + (size_t)row * step, step);
            memcpy(line + slot * width, &value, width);
            bits |= value;
        }
    }
    return format != RF_SLOT_NARROWED || bits <= UINT32_MAX;
}

bool rf_lines_scatter_scalar(const rf_slots *from, const uint32_t *targets, int64_t first,
                             int64_t end, uint8_t *const *slabs)
{
    return from->format == RF_SLOT_4 ? scatter(*from, targets, first, end, slabs, RF_SLOT_4)
           : from->format == RF_SLOT_8
               ? scatter(*from, targets, first, end, slabs, RF_SLOT_8)
               : scatter(*from, targets, first, end, slabs, RF_SLOT_NARROWED);
}

static inline __attribute__((always_inline)) void
to_columns(const uint8_t *lines, int64_t count, rf_slots to, int64_t first, rf_slot_format format)
{
    const size_t width = rf_slot_width(format), step = rf_value_width(format);
    for (int64_t row = first; row < first + count; row++, lines += RF_CACHE_LINE) {
        for (size_t slot = 0; slot < RF_CACHE_LINE / width; slot++) {
            uint64_t value = 0;
            memcpy(&value, lines + slot * width, width);
            memcpy(to.columns[slot] + (size_t)row * step, &value, step);
        }
    }
}

void rf_lines_to_columns_scalar(const uint8_t *lines, int64_t count, const rf_slots *to,
                                int64_t first)
{
    if (to->format == RF_SLOT_4)
        to_columns(lines, count, *to, first, RF_SLOT_4);
    else if (to->format == RF_SLOT_8)
        to_columns(lines, count, *to, first, RF_SLOT_8);
    else
        to_columns(lines, count, *to, first, RF_SLOT_NARROWED);
}

bool rf_lines_scatter(const rf_slots *from, const uint32_t *targets, int64_t count,
                      uint8_t *const *slabs)
{
    int64_t done = 0;
    bool whole = true;
#if RF_HAVE_AVX2
    if (rf_cpu_has_avx2())
        done = rf_lines_scatter_avx2(from, targets, count, slabs, &whole);
#endif
    return rf_lines_scatter_scalar(from, targets, done, count, slabs) && whole;
}

void rf_lines_to_columns(const uint8_t *lines, int64_t count, const rf_slots *to, int64_t first)
{
    int64_t done = 0;
#if RF_HAVE_AVX2
    if (rf_cpu_has_avx2())
        done = rf_lines_to_columns_avx2(lines, count, to, first);
#endif
    rf_lines_to_columns_scalar(lines + done * RF_CACHE_LINE, count - done, to, first + done);
}
