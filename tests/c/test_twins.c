/* The kernels that have a NEON twin give the scalar ones' bits. It does without cmocka, so that it
 * can also be built for Arm and run under qemu. It prints the instructions that it tested. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "expr/functions/logarithm.h"
#include "image/resize.h"
#include "parquet/kernels.h"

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

/* ---- Resizing ---- */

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
static void compare_resizes(const rf_resampler *x, const rf_resampler *y, int32_t channels)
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
    require(memcmp(out[0], out[1], size) == 0, "resizing differs");
    rf_free(out[0]);
    rf_free(out[1]);
    rf_free(source);
}

static void check_resizing(void)
{
    rf_resampler x = {0}, y = {0};
    for (int round = 0; round < 600; round++) {
        make_random_filter(&x, round % 10 == 0 ? 5000 : 120, round % 3 ? 70 : 3);
        make_random_filter(&y, round % 10 == 1 ? 5000 : 40, round % 7 ? 20 : 2);
        compare_resizes(&x, &y, round % 4 ? 3 : 1);
    }
    rf_buffer_release(&x.memory);
    rf_buffer_release(&y.memory);
}

/* ---- Pages and logarithms ---- */

enum { MOST = 1200, TABLE_SIZE = 4096 };

static void randomize(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)up_to(256);
}

static void check_unpacking(int width)
{
    static uint8_t bytes[4 * (MOST + 16) + RF_SLACK], table[8 * TABLE_SIZE];
    static uint32_t ours[2 * MOST + RF_SLACK], plain[2 * MOST + RF_SLACK];
    randomize(bytes, sizeof bytes);
    randomize(table, sizeof table);
    const rf_page_kernels *best = rf_choose_page_kernels(), *scalar = &rf_page_kernels_scalar;
    const rf_packed in = {bytes, up_to(16) - 1, width};
    const int64_t count = up_to(MOST);

    best->unpack(&in, count, ours);
    scalar->unpack(&in, count, plain);
    require(memcmp(ours, plain, (size_t)count * 4) == 0, "unpacking differs");
    uint32_t largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = plain[i] > largest ? plain[i] : largest;
    if (width <= 8) {
        best->unpack_bytes(&in, count, (uint8_t *)ours);
        scalar->unpack_bytes(&in, count, (uint8_t *)plain);
        require(memcmp(ours, plain, (size_t)count) == 0, "unpacking to bytes differs");
    }
    for (size_t size = 4; size <= 8 && largest > 0 && largest < TABLE_SIZE; size += 4) {
        const rf_look_up_kernel look_up = size == 4 ? best->look_up_32 : best->look_up_64;
        (size == 4 ? scalar->look_up_32 : scalar->look_up_64)(&in, count, table, TABLE_SIZE, plain);
        require(!look_up(&in, count, table, largest, ours), "an index past the table is taken");
        require(look_up(&in, count, table, largest + 1, ours) &&
                    memcmp(ours, plain, (size_t)count * size) == 0,
                "looking up differs");
    }
}

static void check_logarithms(bool plus_one)
{
    static union {
        float reals[MOST];
        uint32_t bits[MOST];
    } values, ours, plain;
    randomize(&values, sizeof values);
    for (int i = 0; i < MOST; i++)
        if (up_to(8) > 1)
            values.reals[i] = (float)(up_to(100000) - 1) / (float)up_to(100000);
    const int64_t count = up_to(MOST);
    rf_logarithms(values.reals, count, plus_one, ours.reals);
    rf_logarithms_scalar(values.reals, count, plus_one, plain.reals);
    require(memcmp(ours.bits, plain.bits, (size_t)count * 4) == 0, "logarithms differ");
}

int main(void)
{
    check_resizing();
    for (int round = 0; round < 32 * 8; round++) {
        check_unpacking(1 + round % 32);
        check_logarithms(round % 2);
    }
    printf("%s\n", rf_instruction_set());
    return 0;
}
