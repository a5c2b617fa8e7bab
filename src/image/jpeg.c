/* JPEG through libjpeg-turbo. Rows above the crop are only entropy-decoded, and so are the blocks
 * beside it. Rows below it are not read at all. */
#include "image/decoders.h"

#ifdef RF_WITH_JPEG

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "base/math.h"

/* Each scan of a progressive image passes over all of it, and real ones have about ten. */
enum { MOST_SCANS = 500, ROWS_AT_ONCE = 16 };

typedef struct decoder {
    struct jpeg_decompress_struct jpeg; /* First, since callbacks get its address. */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf on_failure;
    rf_decoding *job;
    rf_error *error;
} decoder;

static void on_error(j_common_ptr jpeg)
{
    decoder *self = (decoder *)jpeg;
    char reason[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, reason);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        (void)rf_out_of_memory(self->error);
    else
        rf_decoding_fail(self->job, reason, self->error);
    longjmp(self->on_failure, 1);
}

/* After these warnings the library would make pixels up. The others are about harmless things,
 * such as stray bytes between segments. */
static void on_message(j_common_ptr jpeg, int level)
{
    const int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg)
{
    decoder *self = (decoder *)jpeg;
    if (self->jpeg.input_scan_number <= MOST_SCANS)
        return;
    rf_error_set(self->error, RF_UNSUPPORTED, "the JPEG image is past the limit of %d scans.",
                 MOST_SCANS);
    longjmp(self->on_failure, 1);
}

/* Inks are stored inverted, as Adobe's programs began to do. */
static void inks_to_rgb(uint8_t *pixel, size_t count)
{
    for (; count > 0; count--, pixel += RF_PIXEL_BYTES)
        for (int i = 0; i < 3; i++)
            pixel[i] = (uint8_t)((pixel[i] * pixel[3] + 127) / 255);
}

static rf_status read_pixels(struct jpeg_decompress_struct *jpeg, rf_decoding *job, rf_error *error)
{
    jpeg_mem_src(jpeg, job->file.data, job->file.size);
    jpeg_read_header(jpeg, TRUE);
    RF_TRY(rf_decoding_check_size(job, jpeg->image_width, jpeg->image_height, error));
    const bool has_inks = jpeg->num_components == 4;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_EXT_RGBX;
    jpeg_start_decompress(jpeg);

    const rf_rectangle around = rf_decoding_with_margin(job);
    JDIMENSION x = (JDIMENSION)around.x, width = (JDIMENSION)around.width;
    jpeg_crop_scanline(jpeg, &x, &width); /* It widens the crop to whole blocks. */
    const rf_rectangle decoded = {(int32_t)x, job->wanted.y, (int32_t)width, job->wanted.height};
    RF_TRY(rf_decoding_reserve(job, decoded, error));
    jpeg_skip_scanlines(jpeg, (JDIMENSION)decoded.y);
    for (int64_t done = 0; done < decoded.height;) {
        JSAMPROW rows[ROWS_AT_ONCE];
        const int64_t count = rf_min(ROWS_AT_ONCE, decoded.height - done);
        for (int64_t i = 0; i < count; i++)
            rows[i] = job->memory->data + (size_t)(done + i) * job->pixels.row_bytes;
        const JDIMENSION read = jpeg_read_scanlines(jpeg, rows, (JDIMENSION)count);
        if (read == 0)
            return rf_decoding_fail(job, "it lacks rows", error);
        done += read;
    }
    if (has_inks)
        inks_to_rgb(job->memory->data, (size_t)width * (size_t)decoded.height);
    return RF_OK;
}

/* Apart from its caller, because a function's own variables are unreliable after a longjmp. */
static rf_status try_decoding(decoder *self)
{
    if (setjmp(self->on_failure))
        return self->error->status;
    jpeg_create_decompress(&self->jpeg);
    self->jpeg.progress = &self->progress;
    return read_pixels(&self->jpeg, self->job, self->error);
}

rf_status rf_decode_jpeg(rf_decoding *job, rf_error *error)
{
    decoder self = {.progress.progress_monitor = on_progress, .job = job, .error = error};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    const rf_status status = try_decoding(&self);
    jpeg_destroy_decompress(&self.jpeg);
    return status;
}

#endif
