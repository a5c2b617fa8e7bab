#include "base/cpu.h"
#include "image/resize.h"

#if RF_HAVE_NEON

#include <arm_neon.h>

/* Rounds and shifts eight sums. */
static inline uint8x8_t to_bytes(uint32x4_t low, uint32x4_t high, int32_t shift)
{
    const int32x4_t by = vdupq_n_s32(-shift);
    return vmovn_u16(vmovn_high_u32(vmovn_u32(vrshlq_u32(low, by)), vrshlq_u32(high, by)));
}

static void blend_rows(rf_pixels rows, const int16_t *weights, int32_t taps, int32_t shift,
                       size_t size, uint8_t *out)
{
    const uint32x4_t zero = vdupq_n_u32(0);
    for (size_t at = 0; at < size; at += sizeof(uint8x16_t)) {
        uint32x4_t sums[4] = {zero, zero, zero, zero};
        for (int32_t k = 0; k < taps; k++) {
            const uint8x16_t bytes = vld1q_u8(rows.data + (size_t)k * rows.row_bytes + at);
            const uint16x8_t low = vmovl_u8(vget_low_u8(bytes)), high = vmovl_high_u8(bytes);
            const uint16_t weight = (uint16_t)weights[k];
            sums[0] = vmlal_n_u16(sums[0], vget_low_u16(low), weight);
            sums[1] = vmlal_high_n_u16(sums[1], low, weight);
            sums[2] = vmlal_n_u16(sums[2], vget_low_u16(high), weight);
            sums[3] = vmlal_high_n_u16(sums[3], high, weight);
        }
        vst1q_u8(out + at,
                 vcombine_u8(to_bytes(sums[0], sums[1], shift), to_bytes(sums[2], sums[3], shift)));
    }
}

/* The channels' sums for result i. */
static inline uint32x4_t filter_one(const uint8_t *row, const rf_resampler *filter, size_t i)
{
    const size_t taps = (size_t)filter->taps;
    const uint8_t *pixels = row + (size_t)filter->offsets[i] * RF_PIXEL_BYTES;
    uint32x4_t sums = vdupq_n_u32(0);
    for (size_t k = 0; k < taps; k += RF_TAP_GROUP) {
        const uint8x16_t bytes = vld1q_u8(pixels + k * RF_PIXEL_BYTES);
        const uint16x8_t front = vmovl_u8(vget_low_u8(bytes)), back = vmovl_high_u8(bytes);
        const uint16x4_t weights = vreinterpret_u16_s16(vld1_s16(filter->weights + i * taps + k));
        sums = vmlal_lane_u16(sums, vget_low_u16(front), weights, 0);
        sums = vmlal_high_lane_u16(sums, front, weights, 1);
        sums = vmlal_lane_u16(sums, vget_low_u16(back), weights, 2);
        sums = vmlal_high_lane_u16(sums, back, weights, 3);
    }
    return sums;
}

static void filter_row(const uint8_t *row, const rf_resampler *filter, int32_t channels,
                       size_t plane_bytes, uint8_t *out)
{
    const size_t size = (size_t)filter->size;
    for (size_t i = 0; i < size; i += RF_RESULT_GROUP) {
        uint8_t pixels[RF_RESULT_GROUP * RF_PIXEL_BYTES];
        for (size_t j = 0; j < RF_RESULT_GROUP; j += 2)
            vst1_u8(pixels + j * RF_PIXEL_BYTES,
                    to_bytes(filter_one(row, filter, i + j), filter_one(row, filter, i + j + 1),
                             filter->shift));
        const uint8x8x4_t planes = vld4_u8(pixels);
        for (size_t channel = 0; channel < (size_t)channels; channel++) {
            uint8_t *plane = out + channel * plane_bytes + i;
            if (i + RF_RESULT_GROUP <= size)
                vst1_u8(plane, planes.val[channel]);
            else
                for (size_t j = 0; i + j < size; j++)
                    plane[j] = pixels[j * RF_PIXEL_BYTES + channel];
        }
    }
}

const rf_resize_kernels rf_resize_neon = {blend_rows, filter_row};

#endif
