/* Adapters for snappy, zlib, brotli, zstd and LZ4. Sizes are those of pages, so they fit an int. */
#include "parquet/codec_libraries.h"

#include <stdatomic.h>
#include <string.h>

#include "base/math.h"
#include "parquet/snappy.h"

static rf_status copy_start(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    if (in_size < *out_size)
        *out_size = in_size;
    if (*out_size > 0)
        memcpy(out, in, *out_size);
    return RF_OK;
}

static rf_status copy_whole(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    return in_size <= *out_size ? copy_start(in, in_size, out, out_size) : RF_DAMAGED;
}

/* ---- Snappy ---- */

#ifdef RF_WITH_SNAPPY
#include <snappy-c.h>

static rf_status snappy_pack(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    const snappy_status status = snappy_compress((const char *)in, in_size, (char *)out, out_size);
    return status == SNAPPY_OK ? RF_OK : RF_DAMAGED;
}
#endif

/* ---- Gzip ---- */

#ifdef RF_WITH_ZLIB
#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_FRAMING = 16, GZIP_OR_ZLIB_FRAMING = 32, GZIP_MEMORY_LEVEL = 8 };

static z_stream gzip_stream(const uint8_t *in, size_t in_size, uint8_t *out, size_t out_size)
{
    return (z_stream){
        .next_in = in, .avail_in = (uInt)in_size, .next_out = out, .avail_out = (uInt)out_size};
}

/* A page may be several members in a row. */
static rf_status gzip_whole(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    z_stream stream = gzip_stream(in, in_size, out, *out_size);
    int result = inflateInit2(&stream, MAX_WBITS + GZIP_OR_ZLIB_FRAMING);
    while (result == Z_OK) {
        result = inflate(&stream, Z_FINISH);
        if (result == Z_STREAM_END && stream.avail_in > 0 && stream.avail_out > 0)
            result = inflateReset(&stream);
    }
    *out_size -= stream.avail_out;
    inflateEnd(&stream);
    return result == Z_STREAM_END ? RF_OK : result == Z_MEM_ERROR ? RF_NO_MEMORY : RF_DAMAGED;
}

static rf_status gzip_pack(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    z_stream stream = gzip_stream(in, in_size, out, *out_size);
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_FRAMING,
                     GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return RF_NO_MEMORY;
    const int result = deflate(&stream, Z_FINISH);
    *out_size -= stream.avail_out;
    deflateEnd(&stream);
    return result == Z_STREAM_END ? RF_OK : RF_DAMAGED;
}
#endif

/* ---- Brotli ---- */

#ifdef RF_WITH_BROTLI
#include <brotli/decode.h>

static rf_status brotli_whole(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    BrotliDecoderState *state = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    size_t room = *out_size;
    rf_status status = RF_NO_MEMORY;
    if (state) {
        const BrotliDecoderResult result =
            BrotliDecoderDecompressStream(state, &in_size, &in, &room, &out, NULL);
        status = result == BROTLI_DECODER_RESULT_SUCCESS ? RF_OK : RF_DAMAGED;
        BrotliDecoderDestroyInstance(state);
    }
    *out_size -= room;
    return status;
}
#endif

/* ---- Zstd ---- */

#ifdef RF_WITH_ZSTD
#include <zstd.h>

enum { SPARE_CONTEXTS = 64, LARGEST_SPARE_CONTEXT = 4 << 20 };

/* A context costs more to make than a small page to decode, and is too big for each cursor to keep
 * one. So there are as many as have been in use at once. No lock, hence nothing to mend at fork. */
static ZSTD_DCtx *_Atomic spare_contexts[SPARE_CONTEXTS];

static ZSTD_DCtx *take_context(void)
{
    for (int i = 0; i < SPARE_CONTEXTS; i++) {
        ZSTD_DCtx *context = spare_contexts[i] ? atomic_exchange(&spare_contexts[i], NULL) : NULL;
        if (context)
            return context;
    }
    return ZSTD_createDCtx();
}

static void give_context(ZSTD_DCtx *context)
{
    const bool small = ZSTD_sizeof_DCtx(context) <= LARGEST_SPARE_CONTEXT;
    for (int i = 0; small && i < SPARE_CONTEXTS; i++) {
        ZSTD_DCtx *vacant = NULL;
        if (atomic_compare_exchange_strong(&spare_contexts[i], &vacant, context))
            return;
    }
    ZSTD_freeDCtx(context);
}

static rf_status zstd_whole(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    ZSTD_DCtx *context = take_context();
    if (!context)
        return RF_NO_MEMORY;
    *out_size = ZSTD_decompressDCtx(context, out, *out_size, in, in_size);
    give_context(context);
    return ZSTD_isError(*out_size) ? RF_DAMAGED : RF_OK;
}

static rf_status zstd_start(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    ZSTD_inBuffer input = {.src = in, .size = in_size};
    ZSTD_outBuffer output = {.dst = out, .size = *out_size};
    ZSTD_DCtx *context = take_context();
    if (context) {
        ZSTD_DCtx_reset(context, ZSTD_reset_session_only);
        ZSTD_decompressStream(context, &output, &input);
        give_context(context);
    }
    *out_size = output.pos;
    return RF_OK;
}

static rf_status zstd_pack(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    *out_size = ZSTD_compress(out, *out_size, in, in_size, 1);
    return ZSTD_isError(*out_size) ? RF_NO_MEMORY : RF_OK;
}
#endif

/* ---- LZ4 ---- */

#ifdef RF_WITH_LZ4
#include <lz4.h>

static rf_status lz4_result(int written, size_t *out_size)
{
    *out_size = written < 0 ? 0 : (size_t)written;
    return written < 0 ? RF_DAMAGED : RF_OK;
}

static rf_status lz4_whole(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    return lz4_result(
        LZ4_decompress_safe((const char *)in, (char *)out, (int)in_size, (int)*out_size), out_size);
}

static rf_status lz4_start(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    const int room = (int)*out_size;
    return lz4_result(
        LZ4_decompress_safe_partial((const char *)in, (char *)out, (int)in_size, room, room),
        out_size);
}

static rf_status lz4_pack(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    const int room = (int)rf_min((int64_t)*out_size, INT32_MAX);
    const int written = LZ4_compress_default((const char *)in, (char *)out, (int)in_size, room);
    return lz4_result(written > 0 ? written : -1, out_size);
}
#endif

/* zlib and brotli say how far they came when they fail, so one function does both jobs. */
const rf_codec_library rf_codec_libraries[RF_CODEC_LZ4_RAW + 1] = {
    [RF_CODEC_NONE] = {copy_whole, copy_start, copy_whole},
#ifdef RF_WITH_SNAPPY
    [RF_CODEC_SNAPPY] = {rf_snappy_decompress, rf_snappy_decompress_start, snappy_pack},
#else
    [RF_CODEC_SNAPPY] = {rf_snappy_decompress, rf_snappy_decompress_start, NULL},
#endif
#ifdef RF_WITH_ZLIB
    [RF_CODEC_GZIP] = {gzip_whole, gzip_whole, gzip_pack},
#endif
#ifdef RF_WITH_BROTLI
    [RF_CODEC_BROTLI] = {brotli_whole, brotli_whole, NULL},
#endif
#ifdef RF_WITH_ZSTD
    [RF_CODEC_ZSTD] = {zstd_whole, zstd_start, zstd_pack},
#endif
#ifdef RF_WITH_LZ4
    [RF_CODEC_LZ4_RAW] = {lz4_whole, lz4_start, lz4_pack},
#endif
};
