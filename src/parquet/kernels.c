/* The kernels in plain C. */
#include "parquet/kernels.h"

#include "base/cpu.h"

static inline uint32_t packed_at(rf_packed in, int64_t i)
{
    const uint64_t mask = (UINT64_C(1) << in.width) - 1;
    return (uint32_t)(rf_load_bits(in.bytes, (in.first + i) * in.width) & mask);
}

static void unpack(const rf_packed *in, int64_t count, uint32_t *out)
{
    const rf_packed packed = *in;
    for (int64_t i = 0; i < count; i++)
        out[i] = packed_at(packed, i);
}

/* Turns each of the low 8 bits into a byte. */
static inline uint64_t bits_to_bytes(uint64_t bits)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    const uint64_t own_bit = (bits & 0xff) * ones & UINT64_C(0x8040201008040201);
    return (own_bit + 0x7f * ones) >> 7 & ones;
}

static void unpack_bytes(const rf_packed *in, int64_t count, uint8_t *out)
{
    const rf_packed packed = *in;
    if (packed.width > 1) {
        for (int64_t i = 0; i < count; i++)
            out[i] = (uint8_t)packed_at(packed, i);
        return;
    }
    for (int64_t i = 0; i < count; i += 8) {
        const uint64_t bytes = bits_to_bytes(rf_load_bits(packed.bytes, packed.first + i));
        memcpy(out + i, &bytes, sizeof bytes);
    }
}

static inline bool look_up(rf_packed indices, int64_t count, const uint8_t *table, uint32_t size,
                           size_t width, uint8_t *out)
{
    for (int64_t i = 0; i < count; i++, out += width) {
        const uint32_t index = packed_at(indices, i);
        if (index >= size)
            return false;
        memcpy(out, table + index * width, width);
    }
    return true;
}

static bool look_up_32(const rf_packed *indices, int64_t count, const void *table, uint32_t size,
                       void *out)
{
    return look_up(*indices, count, table, size, 4, out);
}

static bool look_up_64(const rf_packed *indices, int64_t count, const void *table, uint32_t size,
                       void *out)
{
    return look_up(*indices, count, table, size, 8, out);
}

/* For widths up to 8. It has no branch, because nulls fall at random. */
static inline void spread_words(const uint8_t *dense, const uint8_t *valid, int64_t count,
                                size_t width, uint8_t *out)
{
    for (int64_t i = 0; i < count; i++, out += width) {
        uint64_t value = 0;
        memcpy(&value, dense, width);
        value &= 0 - (uint64_t)valid[i];
        dense += valid[i] * width;
        memcpy(out, &value, width);
    }
}

static void spread_32(const void *dense, const uint8_t *valid, int64_t count, void *out)
{
    spread_words(dense, valid, count, 4, out);
}

static void spread_64(const void *dense, const uint8_t *valid, int64_t count, void *out)
{
    spread_words(dense, valid, count, 8, out);
}

static void spread_wide(const uint8_t *dense, const uint8_t *valid, int64_t count, size_t width,
                        uint8_t *out)
{
    for (int64_t i = 0; i < count; i++, out += width) {
        if (valid[i])
            memmove(out, dense, width);
        else
            memset(out, 0, width);
        dense += valid[i] * width;
    }
}

void rf_spread(const void *dense, const uint8_t *valid, int64_t count, size_t width, void *out)
{
    if (width == 1)
        spread_words(dense, valid, count, 1, out);
    else if (width == 2)
        spread_words(dense, valid, count, 2, out);
    else if (width == 4)
        rf_choose_page_kernels()->spread_32(dense, valid, count, out);
    else if (width == 8)
        rf_choose_page_kernels()->spread_64(dense, valid, count, out);
    else
        spread_wide(dense, valid, count, width, out);
}

const rf_page_kernels rf_page_kernels_scalar = {unpack,     unpack_bytes, look_up_32,
                                                look_up_64, spread_32,    spread_64};

const rf_page_kernels *rf_choose_page_kernels(void)
{
#if RF_HAVE_AVX2
    if (rf_cpu_has_avx2())
        return &rf_page_kernels_avx2;
#elif RF_HAVE_NEON
    if (rf_cpu_has_neon())
        return &rf_page_kernels_neon;
#endif
    return &rf_page_kernels_scalar;
}
