/* What must hold for any bytes that are taken as an image. The tests and the fuzzer share it. */
#ifndef RF_TESTS_IMAGE_CHECKS_H
#define RF_TESTS_IMAGE_CHECKS_H

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "image/header.h"
#include "image/image.h"

static inline rf_image_options random_image_options(uint64_t *state)
{
    const double least = (double)(1 + rf_random_next(state) % 1000) / 1000;
    rf_image_options options = {1 / least, {least * least, 1}, {least, 2}, .channels = 3};
    options.width = 1 + (int32_t)(rf_random_next(state) % 40);
    options.height = 1 + (int32_t)(rf_random_next(state) % 40);
    options.channels -= (int32_t)(rf_random_next(state) & 2);
    options.crop = (int16_t)(rf_random_next(state) % 3);
    options.flip = (int16_t)(rf_random_next(state) % 2);
    return options;
}

/* Loads it twice, over memory that is filled differently: no pixel may be left from before. */
static inline rf_status check_image(rf_slice file, uint64_t seed)
{
    enum { MOST_PIXELS = 1 << 18 }; /* Larger ones only take longer. */
    rf_error error;
    rf_image_header header;
    RF_TRY(rf_image_read_header(file, &header, &error));
    const int64_t pixels = (int64_t)header.width * header.height;
    if (pixels > MOST_PIXELS && pixels <= RF_MAX_IMAGE_PIXELS)
        return RF_UNSUPPORTED;

    const rf_image_options options = random_image_options(&seed);
    const size_t size = (size_t)options.channels * (size_t)options.width * (size_t)options.height;
    uint8_t *out[] = {rf_alloc_raw(size), rf_alloc_raw(size)};
    rf_image_scratch scratch = {0};
    rf_status status = out[0] && out[1] ? RF_OK : RF_NO_MEMORY;
    for (int i = 0; status == RF_OK && i < 2; i++) {
        memset(out[i], i, size);
        if (scratch.pixels.data)
            memset(scratch.pixels.data, 0x55, scratch.pixels.capacity);
        status = rf_image_load(file, &options, seed, &scratch, out[i], &error);
    }
    if (status == RF_OK && memcmp(out[0], out[1], size) != 0)
        abort();
    rf_image_scratch_free(&scratch);
    rf_free(out[0]);
    rf_free(out[1]);
    return status;
}

#endif
