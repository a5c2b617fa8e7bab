#include "column/cache_lines.h"
#include "column/tile_avx2.h"

enum { PREFETCH_BYTES = 2048 };

/* Half a line for each of a group of rows. Narrowed values are also ORed into `bits`. */
static inline __attribute__((always_inline)) void
transpose_columns(const uint8_t *const *columns, int64_t row, rf_slot_format format,
                  __m256 *transposed, __m256 *bits)
{
    const int64_t at = row * (int64_t)rf_value_width(format);
    if (format != RF_SLOT_NARROWED) {
        rf_transpose_tile(columns, at, rf_slot_width(format), transposed);
        return;
    }
    __m256 fours[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        const __m256 first = rf_load_halves(columns[i], columns[i + 4], at);
        const __m256 second = rf_load_halves(columns[i], columns[i + 4], at + RF_HALF_VECTOR);
        *bits = _mm256_or_ps(*bits, _mm256_or_ps(first, second));
        fours[i] = _mm256_shuffle_ps(first, second, 0x88);
    }
    rf_transpose_fours(fours, transposed);
}

/* The stores pass the caches by, and the two halves of a line leave the core together. */
static inline __attribute__((always_inline)) int64_t scatter(const rf_slots *from,
                                                             const uint32_t *targets, int64_t count,
                                                             uint8_t *const *slabs,
                                                             rf_slot_format format, bool *whole)
{
    const uint8_t *const *columns = (const uint8_t *const *)from->columns;
    const int64_t group = RF_HALF_VECTOR / (int64_t)rf_slot_width(format);
    __m256 bits = _mm256_setzero_ps();
    int64_t row = 0;
    for (; row + group <= count; row += group) {
        __m256 low[4], high[4];
        transpose_columns(columns, row, format, low, &bits);
        transpose_columns(columns + 2 * group, row, format, high, &bits);
#pragma GCC unroll 4
        for (int64_t i = 0; i < group; i++) {
            if (targets[row + i] == RF_NO_LINE)
                continue;
            uint8_t *line = rf_line_at(slabs, targets[row + i]);
            _mm256_stream_ps((float *)line, low[i]);
            _mm256_stream_ps((float *)(line + RF_VECTOR), high[i]);
        }
    }
    _mm_sfence();
    const __m256i high_halves = _mm256_srli_epi64(_mm256_castps_si256(bits), 32);
    *whole = _mm256_testz_si256(high_halves, high_halves);
    return row;
}

int64_t rf_lines_scatter_avx2(const rf_slots *from, const uint32_t *targets, int64_t count,
                              uint8_t *const *slabs, bool *whole)
{
    return from->format == RF_SLOT_4 ? scatter(from, targets, count, slabs, RF_SLOT_4, whole)
           : from->format == RF_SLOT_8
               ? scatter(from, targets, count, slabs, RF_SLOT_8, whole)
               : scatter(from, targets, count, slabs, RF_SLOT_NARROWED, whole);
}

static inline __attribute__((always_inline)) void store_values(uint8_t *out, __m256 slots,
                                                               rf_slot_format format)
{
    if (format != RF_SLOT_NARROWED) {
        _mm256_storeu_ps((float *)out, slots);
        return;
    }
    const __m256i halves = _mm256_castps_si256(slots);
    _mm256_storeu_si256((__m256i *)out, _mm256_cvtepu32_epi64(_mm256_castsi256_si128(halves)));
    _mm256_storeu_si256((__m256i *)out + 1,
                        _mm256_cvtepu32_epi64(_mm256_extracti128_si256(halves, 1)));
}

static inline __attribute__((always_inline)) int64_t to_columns(const uint8_t *lines, int64_t count,
                                                                rf_slots to, int64_t first,
                                                                rf_slot_format format)
{
    const size_t width = rf_slot_width(format), step = rf_value_width(format);
    const int64_t group = RF_VECTOR / (int64_t)width, slots = group / 2;
    int64_t row = 0;
    for (; row + group <= count; row += group) {
        const uint8_t *from[8];
#pragma GCC unroll 8
        for (int64_t i = 0; i < group; i++) {
            from[i] = lines + (row + i) * RF_CACHE_LINE;
            _mm_prefetch((const char *)from[i] + PREFETCH_BYTES, _MM_HINT_T0);
        }
#pragma GCC unroll 4
        for (int64_t part = 0; part < RF_CACHE_LINE / RF_HALF_VECTOR; part++) {
            __m256 transposed[4];
            rf_transpose_tile(from, part * RF_HALF_VECTOR, width, transposed);
#pragma GCC unroll 4
            for (int64_t i = 0; i < slots; i++)
                store_values(to.columns[part * slots + i] + (size_t)(first + row) * step,
                             transposed[i], format);
        }
    }
    return row;
}

int64_t rf_lines_to_columns_avx2(const uint8_t *lines, int64_t count, const rf_slots *to,
                                 int64_t first)
{
    return to->format == RF_SLOT_4   ? to_columns(lines, count, *to, first, RF_SLOT_4)
           : to->format == RF_SLOT_8 ? to_columns(lines, count, *to, first, RF_SLOT_8)
                                     : to_columns(lines, count, *to, first, RF_SLOT_NARROWED);
}
