/* What an encoded image says of itself. It is read here, without the decoders, so that an image is
 * judged before any memory is taken, and so that every build can describe one. */
#ifndef RF_IMAGE_HEADER_H
#define RF_IMAGE_HEADER_H

#include "base/error.h"
#include "base/slice.h"

typedef enum rf_image_format { RF_JPEG, RF_PNG, RF_WEBP, RF_IMAGE_FORMAT_COUNT } rf_image_format;

/* How to show stored pixels upright: mirror the stored axes, and then swap them. */
typedef struct rf_orientation {
    bool mirror_x, mirror_y, transpose;
} rf_orientation;

typedef struct rf_image_header {
    rf_image_format format;
    int32_t width, height; /* As stored, and above 0. */
    rf_orientation orientation;
    bool is_complete; /* The file has its end, which a decoder that stops early would not see. */
} rf_image_header;

/* The format is told from the bytes. Fails with RF_UNSUPPORTED or RF_DAMAGED. */
rf_status rf_image_read_header(rf_slice file, rf_image_header *header, rf_error *error);

const char *rf_image_format_name(rf_image_format format);

static inline int32_t rf_upright_width(const rf_image_header *header)
{
    return header->orientation.transpose ? header->height : header->width;
}

static inline int32_t rf_upright_height(const rf_image_header *header)
{
    return header->orientation.transpose ? header->width : header->height;
}

#endif
