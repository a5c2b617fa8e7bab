/* Antialiased bilinear resizing: Pillow's triangle filter, in fixed point, one axis at a time. */
#ifndef RF_IMAGE_RESIZE_H
#define RF_IMAGE_RESIZE_H

#include "base/buffer.h"
#include "image/pixels.h"

/* What the result shows of one axis of the source. Pixel i covers [i, i + 1). */
typedef struct rf_axis {
    double start, end;
    int32_t first, stop; /* The pixels that the filter may see, which include [start, end). */
    bool reversed;
} rf_axis;

/* Kernels take this many taps, and this many results, at a time. */
enum { RF_TAP_GROUP = 4, RF_RESULT_GROUP = 8 };

/* Result i is the sum over k < taps of weights[i * taps + k] * source[offsets[i] + k], shifted.
 * Both tables are padded with zeros to whole groups. All zeros is an empty filter. */
typedef struct rf_resampler {
    int32_t first, count; /* The source pixels that matter. Offsets count from `first`. */
    int32_t size;         /* Of the result. */
    int32_t taps, shift;
    const int32_t *offsets;
    const int16_t *weights; /* Those of a result are not negative, and add up to 1 << shift. */
    rf_buffer memory;
} rf_resampler;

/* Keeps the memory that the filter had. */
rf_status rf_resampler_make(rf_resampler *filter, const rf_axis *axis, int32_t size,
                            rf_error *error);

typedef struct rf_resize_kernels {
    /* Blends `taps` rows into `size` bytes. It may read and write RF_SLACK more. */
    void (*blend_rows)(rf_pixels rows, const int16_t *weights, int32_t taps, int32_t shift,
                       size_t size, uint8_t *out);
    /* Filters one row into a row of each of the first `channels` planes, and writes no more. */
    void (*filter_row)(const uint8_t *row, const rf_resampler *filter, int32_t channels,
                       size_t plane_bytes, uint8_t *out);
} rf_resize_kernels;

/* They give the same bits. */
extern const rf_resize_kernels rf_resize_scalar, rf_resize_avx2, rf_resize_neon;
const rf_resize_kernels *rf_best_resize_kernels(void);

typedef struct rf_resizing {
    rf_pixels source; /* From pixel (x->first, y->first). */
    const rf_resampler *x, *y;
    int32_t channels;
    rf_buffer *scratch;
    uint8_t *out; /* [channels, y->size, x->size] */
} rf_resizing;

rf_status rf_resize(const rf_resize_kernels *kernels, const rf_resizing *job, rf_error *error);

#endif
