/* The three libraries behind one call. A build has those whose headers it found. */
#ifndef RF_IMAGE_DECODERS_H
#define RF_IMAGE_DECODERS_H

#include "base/buffer.h"
#include "image/header.h"
#include "image/pixels.h"

typedef struct rf_decoding {
    rf_slice file;
    const rf_image_header *header;
    rf_rectangle wanted; /* Of the stored image. Its pixels equal those of decoding it all. */
    rf_buffer *memory;   /* For the pixels. */
    rf_pixels pixels;    /* The result, from the corner of `wanted`. */
} rf_decoding;

rf_status rf_image_decode(rf_decoding *job, rf_error *error);

/* Fails, and says what to install, if this build can decode no format at all. */
rf_status rf_image_check_decoders(rf_error *error);

/* ---- For the decoders ---- */

rf_status rf_decode_jpeg(rf_decoding *job, rf_error *error);
rf_status rf_decode_png(rf_decoding *job, rf_error *error);
rf_status rf_decode_webp(rf_decoding *job, rf_error *error);

/* Fails unless the library sees the size that was checked against the limits. */
rf_status rf_decoding_check_size(const rf_decoding *job, int64_t width, int64_t height,
                                 rf_error *error);
/* Makes room in `memory` for a region around `wanted`, and points `pixels` into it. */
rf_status rf_decoding_reserve(rf_decoding *job, rf_rectangle decoded, rf_error *error);
rf_status rf_decoding_fail(const rf_decoding *job, const char *reason, rf_error *error);

/* `wanted` and a margin, with even corners. Colour that is stored at half size is interpolated,
 * and the libraries do that differently at the edge of a crop. */
rf_rectangle rf_decoding_with_margin(const rf_decoding *job);

#endif
