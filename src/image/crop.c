#include "image/crop.h"

#include <math.h>

#include "base/random.h"

/* The filter also sees the pixels just outside, as when an image is resized and then cropped. */
static rf_axis centred(double length, int32_t size)
{
    length = fmin(length, size);
    return (rf_axis){(size - length) / 2, (size + length) / 2, 0, size, false};
}

/* The filter sees nothing outside, as when an image is cropped and then resized. */
static rf_axis cut_out(int64_t first, int64_t length)
{
    return (rf_axis){(double)first, (double)(first + length), (int32_t)first,
                     (int32_t)(first + length), false};
}

static double uniform(uint64_t *draws, double low, double high)
{
    return low + (high - low) * ((double)(rf_random_next(draws) >> 11) * 0x1p-53);
}

static rf_axis anywhere(uint64_t *draws, int64_t length, int32_t size)
{
    return cut_out((int64_t)rf_below(rf_random_next(draws), (uint64_t)(size - length + 1)), length);
}

static rf_axis in_the_middle(double length, int32_t size)
{
    const int64_t whole = (int64_t)fmax(1, fmin(rint(length), size));
    return cut_out((size - whole) / 2, whole);
}

/* The distribution of torchvision's RandomResizedCrop. */
static rf_crop random_crop(const rf_image_options *options, int32_t width, int32_t height,
                           uint64_t *draws)
{
    enum { ATTEMPTS = 10 };
    const double *scale = options->scale, *ratio = options->ratio;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const double area = (double)width * height * uniform(draws, scale[0], scale[1]);
        const double aspect = exp(uniform(draws, log(ratio[0]), log(ratio[1])));
        const double across = rint(sqrt(area * aspect)), down = rint(sqrt(area / aspect));
        if (across >= 1 && across <= width && down >= 1 && down <= height) {
            const rf_axis y = anywhere(draws, (int64_t)down, height);
            return (rf_crop){anywhere(draws, (int64_t)across, width), y};
        }
    }
    return (rf_crop){in_the_middle(height * ratio[1], width),
                     in_the_middle(width / ratio[0], height)};
}

rf_crop rf_choose_crop(const rf_image_options *options, int32_t width, int32_t height,
                       uint64_t draws)
{
    const bool heads = rf_random_next(&draws) >> 63;
    rf_crop crop = {cut_out(0, width), cut_out(0, height)};
    if (options->crop == RF_CROP_RANDOM) {
        crop = random_crop(options, width, height, &draws);
    } else if (options->crop == RF_CROP_CENTER) {
        const double step =
            fmin((double)width / options->width, (double)height / options->height) / options->zoom;
        crop = (rf_crop){centred(step * options->width, width),
                         centred(step * options->height, height)};
    }
    crop.x.reversed = options->flip && heads;
    return crop;
}
