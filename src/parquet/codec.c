/* Chooses between a codec's library and a registered stand-in, and checks what either gives. */
#include "parquet/codec.h"

#include <string.h>

#include "base/math.h"
#include "base/threads.h"
#include "parquet/codec_libraries.h"
#include "parquet/thrift.h"

enum { CODEC_COUNT = RF_CODEC_LZ4_RAW + 1, HADOOP_HEADER = 4 };

typedef struct stand_in {
    rf_codec_function decompress, compress;
    void *context;
} stand_in;

static stand_in stand_ins[CODEC_COUNT]; /* Under rf_lock. */

const char *rf_codec_name(rf_codec codec)
{
    static const char *const names[CODEC_COUNT] = {"uncompressed", "snappy", "gzip", "lzo",
                                                   "brotli",       "lz4",    "zstd", "lz4"};
    return (unsigned)codec < CODEC_COUNT ? names[codec] : "unknown";
}

/* Finds the codec that does the work under a public name. */
static bool find_codec(const char *name, rf_codec *codec)
{
    static const rf_codec named[] = {RF_CODEC_SNAPPY, RF_CODEC_GZIP, RF_CODEC_BROTLI, RF_CODEC_ZSTD,
                                     RF_CODEC_LZ4_RAW};
    for (size_t i = 0; name && i < RF_COUNT_OF(named); i++) {
        *codec = named[i];
        if (strcmp(name, rf_codec_name(*codec)) == 0)
            return true;
    }
    return false;
}

bool rf_codec_is_native(const char *name)
{
    rf_codec codec;
    if (!find_codec(name, &codec))
        return false;
    /* Snappy is always read, but only its library writes it. */
    const rf_codec_library *library = &rf_codec_libraries[codec];
    return codec == RF_CODEC_SNAPPY ? library->compress : library->decompress;
}

rf_status rf_codec_register(const char *name, rf_codec_function decompress,
                            rf_codec_function compress, void *context, rf_error *error)
{
    rf_codec codec;
    if (!find_codec(name, &codec))
        return rf_fail(error, RF_INVALID,
                       "there is no codec \"%s\". Use snappy, zstd, gzip, brotli or lz4.",
                       name ? name : "");
    if (!decompress)
        return rf_fail(error, RF_INVALID, "the %s codec needs a function to decompress.", name);
    rf_lock();
    stand_ins[codec] = (stand_in){decompress, compress, context};
    rf_unlock();
    return RF_OK;
}

static stand_in stand_in_for(rf_codec codec)
{
    rf_lock();
    const stand_in found = stand_ins[codec];
    rf_unlock();
    return found;
}

static rf_status refuse_missing(rf_codec codec, rf_error *error)
{
    return rf_fail(error, RF_UNSUPPORTED,
                   "this build of rowfeed has no %s codec. In Python, pip install cramjam; or "
                   "build again with the codec's library and headers installed.",
                   rf_codec_name(codec));
}

rf_status rf_codec_check(rf_codec codec, rf_error *error)
{
    if ((unsigned)codec >= CODEC_COUNT || codec == RF_CODEC_LZO)
        return rf_fail(error, RF_UNSUPPORTED,
                       "its compression (%s) cannot be read. Rewrite the file with zstd or snappy.",
                       rf_codec_name(codec));
    const rf_codec worker = codec == RF_CODEC_LZ4 ? RF_CODEC_LZ4_RAW : codec;
    if (rf_codec_libraries[worker].decompress || stand_in_for(worker).decompress)
        return RF_OK;
    return refuse_missing(codec, error);
}

bool rf_codec_could_hold(rf_codec codec, const void *in, size_t in_size, size_t claimed)
{
    /* The best ratio that each format can reach. Brotli's is too high to rule anything out. */
    static const size_t best_ratio[CODEC_COUNT] = {
        [RF_CODEC_NONE] = 1,  [RF_CODEC_SNAPPY] = 22,   [RF_CODEC_GZIP] = 1032,
        [RF_CODEC_LZ4] = 255, [RF_CODEC_LZ4_RAW] = 255, [RF_CODEC_ZSTD] = 32768};
    rf_thrift preamble = rf_thrift_over(in, in_size);
    if (codec == RF_CODEC_SNAPPY && rf_thrift_varint(&preamble) != claimed)
        return false;
    return best_ratio[codec] == 0 || claimed / best_ratio[codec] <= in_size;
}

rf_status rf_decompress_block(rf_codec codec, const uint8_t *in, size_t in_size, uint8_t *out,
                              size_t *out_size)
{
    if (rf_codec_libraries[codec].decompress)
        return rf_codec_libraries[codec].decompress(in, in_size, out, out_size);
    const stand_in other = stand_in_for(codec);
    const size_t capacity = *out_size;
    const bool done = other.decompress(other.context, in, in_size, out, out_size);
    return done && *out_size <= capacity ? RF_OK : RF_DAMAGED;
}

/* Reads a big-endian size, which may be at most `limit`. */
static bool read_hadoop_size(rf_thrift *in, size_t limit, size_t *size)
{
    *size = 0;
    for (int i = 0; i < HADOOP_HEADER; i++)
        *size = *size << 8 | rf_thrift_byte(in);
    return in->state == RF_THRIFT_OK && *size <= limit;
}

/* Each of Hadoop's frames is its plain size, then LZ4 blocks, each after its stored size. */
static bool decompress_hadoop(const uint8_t *in, size_t in_size, uint8_t *out, size_t out_size)
{
    rf_thrift input = rf_thrift_over(in, in_size);
    size_t frame_left = 0;
    while (out_size > 0) {
        if (frame_left == 0 && !read_hadoop_size(&input, out_size, &frame_left))
            return false;
        size_t stored;
        size_t written = frame_left;
        if (!read_hadoop_size(&input, in_size, &stored) ||
            stored > (size_t)(input.end - input.at) ||
            rf_decompress_block(RF_CODEC_LZ4_RAW, input.at, stored, out, &written) != RF_OK)
            return false;
        input.at += stored;
        out += written;
        out_size -= written;
        frame_left -= written;
    }
    return true;
}

rf_status rf_decompress(rf_codec codec, const void *in, size_t in_size, void *out, size_t out_size,
                        rf_error *error)
{
    RF_TRY(rf_codec_check(codec, error));
    if (out_size == 0)
        return RF_OK; /* Writers differ on whether nothing compresses to something. */
    if (codec == RF_CODEC_LZ4) {
        if (decompress_hadoop(in, in_size, out, out_size))
            return RF_OK;
        codec = RF_CODEC_LZ4_RAW;
    }
    size_t written = out_size;
    const rf_status status = rf_decompress_block(codec, in, in_size, out, &written);
    if (status == RF_NO_MEMORY)
        return rf_out_of_memory(error);
    if (status != RF_OK || written != out_size)
        return rf_fail(error, RF_DAMAGED, "its %s data does not give the %zu bytes it claims.",
                       rf_codec_name(codec), out_size);
    return RF_OK;
}

bool rf_codec_streams(rf_codec codec)
{
    return rf_codec_libraries[codec].decompress_start != NULL;
}

size_t rf_decompress_start(rf_codec codec, const void *in, size_t in_size, void *out,
                           size_t out_size)
{
    (void)rf_codec_libraries[codec].decompress_start(in, in_size, out, &out_size);
    return out_size;
}

size_t rf_compress_bound(size_t size)
{
    return size + size / 6 + 256; /* Above snappy's bound, which is the loosest. */
}

rf_status rf_compress(rf_codec codec, const void *in, size_t in_size, void *out, size_t *out_size,
                      rf_error *error)
{
    bool done;
    if (rf_codec_libraries[codec].compress) {
        done = rf_codec_libraries[codec].compress(in, in_size, out, out_size) == RF_OK;
    } else {
        const stand_in other = stand_in_for(codec);
        if (!other.compress)
            return refuse_missing(codec, error);
        done = other.compress(other.context, in, in_size, out, out_size);
    }
    if (!done)
        return rf_fail(error, RF_NO_MEMORY, "%s could not compress %zu bytes.",
                       rf_codec_name(codec), in_size);
    return RF_OK;
}
