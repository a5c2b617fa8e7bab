/* From an encoded image to the planes that a model takes. */
#ifndef RF_IMAGE_IMAGE_H
#define RF_IMAGE_IMAGE_H

#include "base/slice.h"
#include "image/crop.h"

enum { RF_MAX_IMAGE_PIXELS = 1 << 27, RF_MAX_IMAGE_SIDE = 65535 };

/* Memory that one thread keeps from image to image. All zeros is empty. */
typedef struct rf_image_scratch {
    rf_resampler x, y;
    rf_buffer pixels, row, sideways;
} rf_image_scratch;

void rf_image_scratch_free(rf_image_scratch *scratch);

/* Writes [channels, height, width] bytes. `draws` is a state for rf_random_next. An image that is
 * at fault gives RF_DAMAGED or RF_UNSUPPORTED. */
rf_status rf_image_load(rf_slice file, const rf_image_options *options, uint64_t draws,
                        rf_image_scratch *scratch, uint8_t *out, rf_error *error);

#endif
