/* Which part of an upright image is shown. */
#ifndef RF_IMAGE_CROP_H
#define RF_IMAGE_CROP_H

#include "image/resize.h"

typedef enum rf_crop_kind { RF_CROP_CENTER, RF_CROP_RANDOM, RF_CROP_NONE } rf_crop_kind;

/* It has no padding, since a call's settings are compared as bytes. */
typedef struct rf_image_options {
    double zoom;               /* For RF_CROP_CENTER; 1 or more. */
    double scale[2], ratio[2]; /* For RF_CROP_RANDOM; above 0, and in order. */
    int32_t width, height, channels;
    int16_t crop; /* An rf_crop_kind. */
    int16_t flip;
} rf_image_options;

typedef struct rf_crop {
    rf_axis x, y;
} rf_crop;

/* `draws` is a state for rf_random_next. */
rf_crop rf_choose_crop(const rf_image_options *options, int32_t width, int32_t height,
                       uint64_t draws);

#endif
