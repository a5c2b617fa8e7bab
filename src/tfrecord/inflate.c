/* With zlib this streams. A build without it has only a registered codec, which takes whole
 * buffers, so there a gzip file is decompressed at once, to the size that its trailer states. */
#include "tfrecord/inflate.h"

#include <string.h>

#include "base/buffer.h"
#include "base/math.h"
#include "base/memory.h"

#ifdef RF_WITH_ZLIB
#include <zlib.h>
#else
#include "parquet/codec.h"
#endif

struct rf_inflater {
    rf_input_file *source;
    rf_buffer bytes;
    int64_t position;
#ifdef RF_WITH_ZLIB
    z_stream stream; /* Its input is in `bytes`. */
    bool in_member;  /* A gzip file may be several, end to end. */
#else
    size_t size, used; /* Of `bytes`, which are decompressed. */
#endif
};

bool rf_looks_deflated(const uint8_t start[2])
{
    const bool gzip = start[0] == 0x1f && start[1] == 0x8b;
    const bool zlib = (start[0] & 0x8f) == 8 && (start[0] << 8 | start[1]) % 31 == 0;
    return gzip || zlib;
}

int64_t rf_inflater_position(const rf_inflater *inflater)
{
    return inflater->position;
}

#ifdef RF_WITH_ZLIB

enum { GZIP_OR_ZLIB = 32 + MAX_WBITS };

static void *allocate(void *context, unsigned count, unsigned size)
{
    (void)context;
    return rf_alloc(count, size);
}

static void release(void *context, void *memory)
{
    (void)context;
    rf_free(memory);
}

static rf_status start(rf_inflater *inflater, rf_error *error)
{
    inflater->stream = (z_stream){.zalloc = allocate, .zfree = release};
    return inflateInit2(&inflater->stream, GZIP_OR_ZLIB) == Z_OK ? RF_OK : rf_out_of_memory(error);
}

static void stop(rf_inflater *inflater)
{
    inflateEnd(&inflater->stream);
}

static rf_status refill(rf_inflater *inflater, rf_error *error)
{
    rf_input_file *source = inflater->source;
    const int64_t step = source->remote ? 8 * RF_MIB : 256 * RF_KIB;
    const size_t size = (size_t)rf_min(step, source->size - inflater->position);
    RF_TRY(rf_buffer_reserve(&inflater->bytes, size, 0, error));
    RF_TRY(source->read(source, inflater->position, size, inflater->bytes.data, error));
    inflater->position += (int64_t)size;
    inflater->stream.next_in = inflater->bytes.data;
    inflater->stream.avail_in = (unsigned)size;
    return RF_OK;
}

rf_status rf_inflater_read(rf_inflater *inflater, uint8_t *out, size_t room, size_t *size,
                           rf_error *error)
{
    z_stream *stream = &inflater->stream;
    stream->next_out = out;
    stream->avail_out = (unsigned)rf_min((int64_t)room, RF_GIB);
    /* What precedes damage is handed out first. The next call then fails at the right record. */
    while (stream->next_out == out) {
        if (stream->avail_in == 0 && inflater->position < inflater->source->size)
            RF_TRY(refill(inflater, error));
        if (stream->avail_in == 0 && !inflater->in_member)
            break;
        const int result = inflate(stream, Z_NO_FLUSH);
        inflater->in_member = result != Z_STREAM_END;
        if (result == Z_STREAM_END)
            inflateReset(stream);
        else if (result == Z_MEM_ERROR)
            return rf_out_of_memory(error);
        else if (result != Z_OK && stream->next_out == out)
            return rf_fail(error, RF_DAMAGED, "the compressed data is %s.",
                           result == Z_BUF_ERROR ? "truncated" : "damaged");
    }
    *size = (size_t)(stream->next_out - out);
    return RF_OK;
}

#else

static rf_status refuse(rf_error *error)
{
    return rf_fail(error, RF_DAMAGED,
                   "the compressed data is truncated or damaged. Without zlib, rowfeed reads only "
                   "gzip files of one member and under 4 GiB. If this one is sound, decompress it "
                   "first.");
}

static rf_status decompress_whole(rf_inflater *inflater, const uint8_t *in, int64_t in_size,
                                  rf_error *error)
{
    uint32_t stated = 0;
    if (in_size >= (int64_t)sizeof stated)
        memcpy(&stated, in + in_size - sizeof stated, sizeof stated);
    if (!rf_codec_could_hold(RF_CODEC_GZIP, in, (size_t)in_size, stated))
        return refuse(error);
    /* The spare byte shows a file that holds more than its last member states. */
    inflater->size = (size_t)stated + 1;
    inflater->position = in_size;
    RF_TRY(rf_buffer_reserve(&inflater->bytes, inflater->size, 0, error));
    const rf_status status = rf_decompress_block(RF_CODEC_GZIP, in, (size_t)in_size,
                                                 inflater->bytes.data, &inflater->size);
    return status == RF_OK && inflater->size == stated ? RF_OK : refuse(error);
}

static rf_status start(rf_inflater *inflater, rf_error *error)
{
    rf_input_file *source = inflater->source;
    rf_buffer in = {0};
    RF_TRY(rf_codec_check(RF_CODEC_GZIP, error));
    RF_TRY(rf_buffer_reserve(&in, (size_t)source->size, 0, error));
    rf_status status = source->read(source, 0, (size_t)source->size, in.data, error);
    if (status == RF_OK)
        status = decompress_whole(inflater, in.data, source->size, error);
    rf_buffer_release(&in);
    return status;
}

static void stop(rf_inflater *inflater)
{
    (void)inflater;
}

rf_status rf_inflater_read(rf_inflater *inflater, uint8_t *out, size_t room, size_t *size,
                           rf_error *error)
{
    (void)error;
    *size = (size_t)rf_min((int64_t)room, (int64_t)(inflater->size - inflater->used));
    memcpy(out, inflater->bytes.data + inflater->used, *size);
    inflater->used += *size;
    return RF_OK;
}

#endif

rf_status rf_inflater_open(rf_input_file *source, rf_inflater **inflater, rf_error *error)
{
    if (!(*inflater = rf_alloc(1, sizeof **inflater)))
        return rf_out_of_memory(error);
    (*inflater)->source = source;
    const rf_status status = start(*inflater, error);
    if (status != RF_OK) {
        rf_inflater_close(*inflater);
        *inflater = NULL;
    }
    return status;
}

void rf_inflater_close(rf_inflater *inflater)
{
    if (!inflater)
        return;
    stop(inflater);
    rf_buffer_release(&inflater->bytes);
    rf_free(inflater);
}
