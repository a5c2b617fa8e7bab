/* Rows are blended first, because that pass is the cheaper one for each pixel, and it leaves the
 * other only the rows of the result. Pillow goes the other way. Each rounds twice, so the two
 * differ by at most 2. */
#include "image/resize.h"

#include <math.h>
#include <string.h>

#include "base/cpu.h"
#include "base/math.h"

enum { LEAST_SHIFT = 14, MOST_SHIFT = 22 }; /* A weight fits 16 bits, and a sum 32. */

/* ---- Filters ---- */

typedef struct triangle {
    double centre, radius;
    int32_t first, stop; /* The pixels under it: at least one. */
} triangle;

static triangle triangle_at(const rf_axis *axis, int32_t size, int32_t index)
{
    const double step = (axis->end - axis->start) / size, radius = step > 1 ? step : 1;
    const double centre = axis->start + (index + 0.5) * step;
    return (triangle){centre, radius,
                      (int32_t)rf_max((int64_t)(centre - radius + 0.5), axis->first),
                      (int32_t)rf_min((int64_t)(centre + radius + 0.5), axis->stop)};
}

static double height_at(const triangle *shape, int32_t pixel)
{
    const double height = shape->radius - fabs(pixel + 0.5 - shape->centre);
    return height > 0 ? height : 0;
}

/* The running sum is rounded, not each weight, so that errors do not add up over many taps. */
static void set_weights(const triangle *shape, int32_t shift, int16_t *weights)
{
    double total = 0, sum = 0;
    for (int32_t pixel = shape->first; pixel < shape->stop; pixel++)
        total += height_at(shape, pixel);
    const double unit = (1 << shift) / total;
    for (int32_t pixel = shape->first, given = 0; pixel < shape->stop; pixel++) {
        sum += height_at(shape, pixel);
        const int32_t due = (int32_t)(sum * unit + 0.5);
        *weights++ = (int16_t)(due - given);
        given = due;
    }
}

rf_status rf_resampler_make(rf_resampler *filter, const rf_axis *axis, int32_t size,
                            rf_error *error)
{
    const triangle low = triangle_at(axis, size, 0), high = triangle_at(axis, size, size - 1);
    int64_t taps = 1;
    for (int32_t i = 0; i < size; i++) {
        const triangle shape = triangle_at(axis, size, i);
        taps = rf_max(taps, shape.stop - shape.first);
    }
    taps = rf_ceil_div(taps, RF_TAP_GROUP) * RF_TAP_GROUP;
    /* No weight is above 1.5 / radius, so wide triangles have room for more bits. */
    const int32_t shift = (int32_t)rf_min(LEAST_SHIFT + ilogb(low.radius), MOST_SHIFT);

    const size_t padded = (size_t)rf_ceil_div(size, RF_RESULT_GROUP) * RF_RESULT_GROUP;
    const size_t bytes = padded * (sizeof(int32_t) + (size_t)taps * sizeof(int16_t));
    RF_TRY(rf_buffer_reserve(&filter->memory, bytes, 0, error));
    int32_t *offsets = memset(filter->memory.data, 0, bytes);
    int16_t *weights = (int16_t *)(offsets + padded);
    for (int32_t i = 0; i < size; i++) {
        const triangle shape = triangle_at(axis, size, axis->reversed ? size - 1 - i : i);
        offsets[i] = shape.first - low.first;
        set_weights(&shape, shift, weights + i * taps);
    }
    *filter = (rf_resampler){low.first, high.stop - low.first, size, (int32_t)taps, shift, offsets,
                             weights,   filter->memory};
    return RF_OK;
}

/* ---- Kernels ---- */

static void blend_rows(rf_pixels rows, const int16_t *weights, int32_t taps, int32_t shift,
                       size_t size, uint8_t *out)
{
    enum { RUN = 32 }; /* A fixed length, so that compilers vectorise it. */
    for (size_t at = 0; at < size; at += RUN) {
        int32_t sums[RUN] = {0};
        for (int32_t k = 0; k < taps; k++)
            for (size_t i = 0; i < RUN; i++)
                sums[i] += weights[k] * rows.data[(size_t)k * rows.row_bytes + at + i];
        for (size_t i = 0; i < RUN; i++)
            out[at + i] = (uint8_t)((sums[i] + (1 << (shift - 1))) >> shift);
    }
}

static void filter_row(const uint8_t *row, const rf_resampler *filter, int32_t channels,
                       size_t plane_bytes, uint8_t *out)
{
    const int32_t taps = filter->taps, shift = filter->shift;
    for (size_t i = 0; i < (size_t)filter->size; i++) {
        const uint8_t *pixels = row + (size_t)filter->offsets[i] * RF_PIXEL_BYTES;
        const int16_t *weights = filter->weights + i * (size_t)taps;
        for (int32_t channel = 0; channel < channels; channel++) {
            int32_t sum = 1 << (shift - 1);
            for (int32_t k = 0; k < taps; k++)
                sum += weights[k] * pixels[k * RF_PIXEL_BYTES + channel];
            out[(size_t)channel * plane_bytes + i] = (uint8_t)(sum >> shift);
        }
    }
}

const rf_resize_kernels rf_resize_scalar = {blend_rows, filter_row};

const rf_resize_kernels *rf_best_resize_kernels(void)
{
#if RF_HAVE_AVX2
    if (rf_cpu_has_avx2())
        return &rf_resize_avx2;
#elif RF_HAVE_NEON
    if (rf_cpu_has_neon())
        return &rf_resize_neon;
#endif
    return &rf_resize_scalar;
}

rf_status rf_resize(const rf_resize_kernels *kernels, const rf_resizing *job, rf_error *error)
{
    const rf_resampler *x = job->x, *y = job->y;
    /* Taps of no weight reach past the row. */
    const size_t row_bytes = (size_t)x->count * RF_PIXEL_BYTES;
    const size_t reach = (size_t)x->taps * RF_PIXEL_BYTES;
    RF_TRY(rf_buffer_reserve(job->scratch, row_bytes + reach, 0, error));
    uint8_t *row = job->scratch->data;
    memset(row + row_bytes, 0, reach);
    for (size_t i = 0; i < (size_t)y->size; i++) {
        const int16_t *weights = y->weights + i * (size_t)y->taps;
        int32_t taps = y->taps;
        while (weights[taps - 1] == 0)
            taps--;
        rf_pixels rows = job->source;
        rows.data += (size_t)y->offsets[i] * rows.row_bytes;
        kernels->blend_rows(rows, weights, taps, y->shift, row_bytes, row);
        kernels->filter_row(row, x, job->channels, (size_t)x->size * (size_t)y->size,
                            job->out + i * (size_t)x->size);
    }
    return RF_OK;
}
