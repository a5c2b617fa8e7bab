/* Unpacks as kernels_avx2.c does, with each group of eight in two vectors. Spreading stays
 * scalar. */
#include "base/cpu.h"
#include "parquet/kernels.h"

#if RF_HAVE_NEON

#include <arm_neon.h>

#include "base/math.h"

/* A number and the up to 7 bits before it must fit a 32-bit lane. */
enum { WIDEST = 25 };
enum { INDEX_STEP = 512 };

/* Four numbers that start at the same bit in every group. */
typedef struct half_group {
    const uint8_t *at;
    uint8x16_t shuffle;
    int32x4_t shifts;
} half_group;

static inline half_group half_at(const rf_packed *in, int64_t first)
{
    const int64_t first_bit = (in->first + first) * in->width;
    const int32x4_t bits = (int32x4_t){0, 1, 2, 3} * in->width + (int32_t)(first_bit & 7);
    return (half_group){in->bytes + (first_bit >> 3),
                        vreinterpretq_u8_s32((bits >> 3) * 0x01010101 + 0x03020100), -(bits & 7)};
}

static inline uint32x4_t unpack_half(const half_group *half, int64_t offset, uint32_t mask)
{
    const uint8x16_t lanes = vqtbl1q_u8(vld1q_u8(half->at + offset), half->shuffle);
    return vshlq_u32(vreinterpretq_u32_u8(lanes), half->shifts) & mask;
}

static void unpack(const rf_packed *in, int64_t count, uint32_t *out)
{
    if (in->width > WIDEST) {
        rf_page_kernels_scalar.unpack(in, count, out);
        return;
    }
    const half_group low = half_at(in, 0), high = half_at(in, 4);
    const uint32_t mask = (1U << in->width) - 1;
    for (int64_t i = 0, offset = 0, step = in->width; i < count; i += 8, offset += step) {
        vst1q_u32(out + i, unpack_half(&low, offset, mask));
        vst1q_u32(out + i + 4, unpack_half(&high, offset, mask));
    }
}

static void unpack_bytes(const rf_packed *in, int64_t count, uint8_t *out)
{
    const half_group low = half_at(in, 0), high = half_at(in, 4);
    const uint32_t mask = (1U << in->width) - 1;
    for (int64_t i = 0, offset = 0, step = in->width; i < count; i += 8, offset += step) {
        const uint16x4_t front = vmovn_u32(unpack_half(&low, offset, mask));
        vst1_u8(out + i, vmovn_u16(vmovn_high_u32(front, unpack_half(&high, offset, mask))));
    }
}

static inline __attribute__((always_inline)) bool look_up(rf_packed in, int64_t count,
                                                          const uint8_t *table, uint32_t size,
                                                          size_t width, uint8_t *out)
{
    for (; count > 0; count -= INDEX_STEP, in.first += INDEX_STEP) {
        uint32_t indices[INDEX_STEP];
        const int64_t taken = rf_min(count, INDEX_STEP);
        unpack(&in, taken, indices);
        for (int64_t i = 0; i < taken; i++, out += width) {
            if (indices[i] >= size)
                return false;
            memcpy(out, table + indices[i] * width, width);
        }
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

static void spread_32(const void *dense, const uint8_t *valid, int64_t count, void *out)
{
    rf_page_kernels_scalar.spread_32(dense, valid, count, out);
}

static void spread_64(const void *dense, const uint8_t *valid, int64_t count, void *out)
{
    rf_page_kernels_scalar.spread_64(dense, valid, count, out);
}

const rf_page_kernels rf_page_kernels_neon = {unpack,     unpack_bytes, look_up_32,
                                              look_up_64, spread_32,    spread_64};

#endif
