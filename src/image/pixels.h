/* Decoded pixels, and rectangles of them. */
#ifndef RF_IMAGE_PIXELS_H
#define RF_IMAGE_PIXELS_H

#include <stddef.h>
#include <stdint.h>

/* Red, green, blue, and a byte that is never looked at. */
enum { RF_PIXEL_BYTES = 4 };

typedef struct rf_rectangle {
    int32_t x, y, width, height;
} rf_rectangle;

/* RF_SLACK bytes may be read past the end of any row. */
typedef struct rf_pixels {
    uint8_t *data;
    size_t row_bytes;
} rf_pixels;

#endif
