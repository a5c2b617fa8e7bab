/* WebP through libwebp. An animation gives its first frame. */
#include "image/decoders.h"

#ifdef RF_WITH_WEBP

#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

static rf_status check(const rf_decoding *job, VP8StatusCode code, rf_error *error)
{
    if (code == VP8_STATUS_OK)
        return RF_OK;
    if (code == VP8_STATUS_OUT_OF_MEMORY)
        return rf_out_of_memory(error);
    return rf_decoding_fail(
        job, code == VP8_STATUS_NOT_ENOUGH_DATA ? "its data ends early" : "its data is invalid",
        error);
}

static rf_status read_still(WebPDecoderConfig *config, rf_decoding *job, rf_error *error)
{
    const rf_rectangle decoded = rf_decoding_with_margin(job);
    RF_TRY(rf_decoding_reserve(job, decoded, error));
    config->options.use_cropping = 1;
    config->options.crop_left = decoded.x;
    config->options.crop_top = decoded.y;
    config->options.crop_width = decoded.width;
    config->options.crop_height = decoded.height;
    config->output.colorspace = MODE_RGBA;
    config->output.is_external_memory = 1;
    config->output.u.RGBA = (WebPRGBABuffer){job->memory->data, (int)job->pixels.row_bytes,
                                             job->pixels.row_bytes * (size_t)decoded.height};
    return check(job, WebPDecode(job->file.data, job->file.size, config), error);
}

static rf_status read_first_frame(rf_decoding *job, rf_error *error)
{
    const rf_rectangle all = {0, 0, job->header->width, job->header->height};
    RF_TRY(rf_decoding_reserve(job, all, error));
    WebPAnimDecoder *frames = WebPAnimDecoderNew(&(WebPData){job->file.data, job->file.size}, NULL);
    uint8_t *canvas;
    int time;
    const bool found = frames && WebPAnimDecoderGetNext(frames, &canvas, &time);
    if (found)
        memcpy(job->memory->data, canvas, job->pixels.row_bytes * (size_t)all.height);
    WebPAnimDecoderDelete(frames);
    return found ? RF_OK : rf_decoding_fail(job, "its first frame is invalid", error);
}

rf_status rf_decode_webp(rf_decoding *job, rf_error *error)
{
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return rf_fail(error, RF_UNSUPPORTED, "libwebp is not the one that rowfeed was built for.");
    RF_TRY(check(job, WebPGetFeatures(job->file.data, job->file.size, &config.input), error));
    RF_TRY(rf_decoding_check_size(job, config.input.width, config.input.height, error));
    return config.input.has_animation ? read_first_frame(job, error)
                                      : read_still(&config, job, error);
}

#endif
