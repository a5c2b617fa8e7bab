/* The crop is chosen on the upright image and then carried back to the stored one, so that only
 * the small result is ever turned. Mirroring costs nothing: a filter just runs backwards. */
#include "image/image.h"

#include "image/decoders.h"

void rf_image_scratch_free(rf_image_scratch *scratch)
{
    rf_buffer_release(&scratch->x.memory);
    rf_buffer_release(&scratch->y.memory);
    rf_buffer_release(&scratch->pixels);
    rf_buffer_release(&scratch->row);
    rf_buffer_release(&scratch->sideways);
}

static rf_status check_header(const rf_image_header *header, rf_error *error)
{
    const char *format = rf_image_format_name(header->format);
    if (header->width > RF_MAX_IMAGE_SIDE || header->height > RF_MAX_IMAGE_SIDE ||
        (int64_t)header->width * header->height > RF_MAX_IMAGE_PIXELS)
        return rf_fail(error, RF_UNSUPPORTED,
                       "the %s image of %d x %d is past the limit of %d pixels, or %d on a side.",
                       format, header->width, header->height, RF_MAX_IMAGE_PIXELS,
                       RF_MAX_IMAGE_SIDE);
    if (!header->is_complete)
        return rf_fail(error, RF_DAMAGED, "the %s image is truncated.", format);
    return RF_OK;
}

static rf_status make_filter(rf_resampler *filter, rf_axis axis, int32_t results, bool mirrored,
                             int32_t size, rf_error *error)
{
    if (mirrored)
        axis = (rf_axis){size - axis.end, size - axis.start, size - axis.stop, size - axis.first,
                         !axis.reversed};
    return rf_resampler_make(filter, &axis, results, error);
}

static rf_status make_filters(const rf_image_header *header, const rf_image_options *options,
                              uint64_t draws, rf_image_scratch *scratch, rf_error *error)
{
    const rf_crop crop =
        rf_choose_crop(options, rf_upright_width(header), rf_upright_height(header), draws);
    const bool swap = header->orientation.transpose;
    RF_TRY(make_filter(&scratch->x, swap ? crop.y : crop.x, swap ? options->height : options->width,
                       header->orientation.mirror_x, header->width, error));
    return make_filter(&scratch->y, swap ? crop.x : crop.y, swap ? options->width : options->height,
                       header->orientation.mirror_y, header->height, error);
}

/* Puts the luma of ITU-R 601 in each pixel's first byte. */
static void make_grey(rf_pixels pixels, rf_rectangle region)
{
    for (size_t y = 0; y < (size_t)region.height; y++) {
        uint8_t *pixel = pixels.data + y * pixels.row_bytes;
        for (int32_t x = 0; x < region.width; x++, pixel += RF_PIXEL_BYTES)
            *pixel =
                (uint8_t)((19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16);
    }
}

static void transpose_planes(const uint8_t *sideways, const rf_image_options *options, uint8_t *out)
{
    const size_t width = (size_t)options->width, height = (size_t)options->height;
    for (int32_t channel = 0; channel < options->channels; channel++, sideways += width * height)
        for (size_t y = 0; y < height; y++)
            for (size_t x = 0; x < width; x++)
                *out++ = sideways[x * height + y];
}

rf_status rf_image_load(rf_slice file, const rf_image_options *options, uint64_t draws,
                        rf_image_scratch *scratch, uint8_t *out, rf_error *error)
{
    rf_image_header header;
    RF_TRY(rf_image_read_header(file, &header, error));
    RF_TRY(check_header(&header, error));
    RF_TRY(make_filters(&header, options, draws, scratch, error));

    const rf_resampler *x = &scratch->x, *y = &scratch->y;
    rf_decoding decoding = {
        file, &header, {x->first, y->first, x->count, y->count}, .memory = &scratch->pixels};
    RF_TRY(rf_image_decode(&decoding, error));
    if (options->channels == 1)
        make_grey(decoding.pixels, decoding.wanted);

    rf_resizing resizing = {decoding.pixels, x, y, options->channels, &scratch->row, out};
    if (header.orientation.transpose) {
        const size_t size = (size_t)options->channels * (size_t)x->size * (size_t)y->size;
        RF_TRY(rf_buffer_reserve(&scratch->sideways, size, 0, error));
        resizing.out = scratch->sideways.data;
    }
    RF_TRY(rf_resize(rf_best_resize_kernels(), &resizing, error));
    if (header.orientation.transpose)
        transpose_planes(resizing.out, options, out);
    return RF_OK;
}
