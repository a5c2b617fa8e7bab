/* The vector kernels give the scalar ones' bits. It does without cmocka, so that it can also be
 * built for Arm and run under qemu. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "image/resize.h"

static uint64_t state;
static rf_error error;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "%s\n", what);
    abort();
}

static int32_t up_to(int32_t most)
{
    return 1 + (int32_t)rf_below(rf_random_next(&state), (uint64_t)most);
}

static void make_random_filter(rf_resampler *filter, int32_t most_pixels, int32_t most_results)
{
    const int32_t size = up_to(most_pixels);
    const double start = size * (up_to(100) - 1) / 200.0;
    const rf_axis axis = {start, start + size * up_to(100) / 200.0, 0, size, up_to(2) == 1};
    require(rf_resampler_make(filter, &axis, up_to(most_results), &error) == RF_OK, error.message);
    for (int32_t i = 0; i < filter->size; i++) {
        int32_t sum = 0;
        for (int32_t k = 0; k < filter->taps; k++) {
            const int16_t weight = filter->weights[i * filter->taps + k];
            require(weight == 0 || (weight > 0 && filter->offsets[i] + k < filter->count),
                    "a weight is negative, or outside the source");
            sum += weight;
        }
        require(sum == 1 << filter->shift, "weights do not add up to 1");
    }
}

/* Buffers have their exact sizes, so that the sanitizer sees a kernel stray. */
static void compare_kernels(const rf_resampler *x, const rf_resampler *y, int32_t channels)
{
    const size_t row_bytes = (size_t)x->count * RF_PIXEL_BYTES;
    const size_t source_size = row_bytes * (size_t)y->count + RF_SLACK;
    const size_t size = (size_t)channels * (size_t)x->size * (size_t)y->size;
    uint8_t *source = rf_alloc_raw(source_size);
    const bool extremes = up_to(2) == 1;
    for (size_t i = 0; i < source_size; i++)
        source[i] = (uint8_t)(extremes ? 255 * (up_to(8) > 1) : up_to(256));

    const rf_resize_kernels *kernels[] = {&rf_resize_scalar, rf_best_resize_kernels()};
    uint8_t *out[] = {rf_alloc_raw(size), rf_alloc_raw(size)};
    for (int i = 0; i < 2; i++) {
        rf_buffer scratch = {0};
        const rf_resizing job = {{source, row_bytes}, x, y, channels, &scratch, out[i]};
        require(rf_resize(kernels[i], &job, &error) == RF_OK, error.message);
        rf_buffer_release(&scratch);
    }
    require(memcmp(out[0], out[1], size) == 0, "the kernels differ");
    rf_free(out[0]);
    rf_free(out[1]);
    rf_free(source);
}

int main(void)
{
    rf_resampler x = {0}, y = {0};
    for (int round = 0; round < 600; round++) {
        make_random_filter(&x, round % 10 == 0 ? 5000 : 120, round % 3 ? 70 : 3);
        make_random_filter(&y, round % 10 == 1 ? 5000 : 40, round % 7 ? 20 : 2);
        compare_kernels(&x, &y, round % 4 ? 3 : 1);
    }
    rf_buffer_release(&x.memory);
    rf_buffer_release(&y.memory);
    printf("%s\n", rf_best_resize_kernels() == &rf_resize_scalar ? "none" : rf_instruction_set());
    return 0;
}
