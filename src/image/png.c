/* PNG through libspng. The whole image is decoded: each row depends on those above it, and only
 * the checksums at the end tell whether any of them is right. */
#include "image/decoders.h"

#ifdef RF_WITH_PNG

#include <spng.h>

#include "base/math.h"

/* The library unpacks text and colour profiles, though nothing here asks for them. */
#define MOST_METADATA_BYTES (256 * RF_MIB)

static rf_status check(const rf_decoding *job, int code, rf_error *error)
{
    if (code == SPNG_OK)
        return RF_OK;
    return code == SPNG_EMEM ? rf_out_of_memory(error)
                             : rf_decoding_fail(job, spng_strerror(code), error);
}

static rf_status read_pixels(spng_ctx *png, rf_decoding *job, rf_error *error)
{
    const rf_rectangle all = {0, 0, job->header->width, job->header->height};
    struct spng_ihdr header;
    RF_TRY(check(job, spng_set_chunk_limits(png, MOST_METADATA_BYTES, MOST_METADATA_BYTES), error));
    RF_TRY(check(job, spng_set_png_buffer(png, job->file.data, job->file.size), error));
    RF_TRY(check(job, spng_get_ihdr(png, &header), error));
    RF_TRY(rf_decoding_check_size(job, header.width, header.height, error));
    RF_TRY(rf_decoding_reserve(job, all, error));
    const size_t size = job->pixels.row_bytes * (size_t)all.height;
    RF_TRY(check(job, spng_decode_image(png, job->memory->data, size, SPNG_FMT_RGBA8, 0), error));
    return check(job, spng_decode_chunks(png), error); /* This reaches the last checksum. */
}

rf_status rf_decode_png(rf_decoding *job, rf_error *error)
{
    spng_ctx *png = spng_ctx_new(0);
    const rf_status status = png ? read_pixels(png, job, error) : rf_out_of_memory(error);
    spng_ctx_free(png);
    return status;
}

#endif
