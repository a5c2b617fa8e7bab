#include "image/decoders.h"

#include "base/math.h"

typedef rf_status (*decoder)(rf_decoding *job, rf_error *error);

static const decoder decoders[RF_IMAGE_FORMAT_COUNT + 1] = {
#ifdef RF_WITH_JPEG
    [RF_JPEG] = rf_decode_jpeg,
#endif
#ifdef RF_WITH_PNG
    [RF_PNG] = rf_decode_png,
#endif
#ifdef RF_WITH_WEBP
    [RF_WEBP] = rf_decode_webp,
#endif
    [RF_IMAGE_FORMAT_COUNT] = NULL,
};

static rf_status fail_without(const char *what, rf_error *error)
{
    return rf_fail(error, RF_UNSUPPORTED,
                   "this rowfeed was built without the libraries for %s images. Run \"apt-get "
                   "install libjpeg-dev libspng-dev libwebp-dev\" or \"brew install jpeg-turbo "
                   "libspng webp\", and build rowfeed again.",
                   what);
}

rf_status rf_image_check_decoders(rf_error *error)
{
    if (decoders[RF_JPEG] || decoders[RF_PNG] || decoders[RF_WEBP])
        return RF_OK;
    return fail_without("decoding", error);
}

rf_status rf_image_decode(rf_decoding *job, rf_error *error)
{
    const rf_image_format format = job->header->format;
    return decoders[format] ? decoders[format](job, error)
                            : fail_without(rf_image_format_name(format), error);
}

rf_status rf_decoding_fail(const rf_decoding *job, const char *reason, rf_error *error)
{
    return rf_fail(error, RF_DAMAGED, "the %s image is damaged: %s.",
                   rf_image_format_name(job->header->format), reason);
}

rf_status rf_decoding_check_size(const rf_decoding *job, int64_t width, int64_t height,
                                 rf_error *error)
{
    if (width == job->header->width && height == job->header->height)
        return RF_OK;
    return rf_decoding_fail(job, "it states two sizes", error);
}

rf_status rf_decoding_reserve(rf_decoding *job, rf_rectangle decoded, rf_error *error)
{
    const size_t row_bytes = (size_t)decoded.width * RF_PIXEL_BYTES;
    RF_TRY(rf_buffer_reserve(job->memory, row_bytes * (size_t)decoded.height, 0, error));
    job->pixels = (rf_pixels){job->memory->data + (size_t)(job->wanted.y - decoded.y) * row_bytes +
                                  (size_t)(job->wanted.x - decoded.x) * RF_PIXEL_BYTES,
                              row_bytes};
    return RF_OK;
}

rf_rectangle rf_decoding_with_margin(const rf_decoding *job)
{
    enum { MARGIN = 4 };
    const rf_rectangle *wanted = &job->wanted;
    const int32_t x = (int32_t)rf_max(wanted->x - MARGIN, 0) & ~1;
    const int32_t y = (int32_t)rf_max(wanted->y - MARGIN, 0) & ~1;
    const int64_t right = rf_min((wanted->x + wanted->width + MARGIN + 1) & ~1, job->header->width);
    const int64_t bottom =
        rf_min((wanted->y + wanted->height + MARGIN + 1) & ~1, job->header->height);
    return (rf_rectangle){x, y, (int32_t)(right - x), (int32_t)(bottom - y)};
}
