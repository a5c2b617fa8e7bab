#include "parquet/page_input.h"

#include "base/crc.h"
#include "parquet/codec.h"
#include "parquet/kernels.h"

#define MOST_READ_AHEAD (8 * RF_MIB)
#define LEVELS_GUESS (8 * RF_KIB)
#define LOCAL_HEADER_PEEK 192 /* Another read of a local file is cheap. */

void rf_page_input_free(rf_page_input *input)
{
    rf_buffer_release(&input->window);
    rf_buffer_release(&input->levels);
}

/* Where a read that must reach `end` stops, so as to bring the next header too. */
static int64_t with_peek(const rf_page_input *input, int64_t end)
{
    const rf_extent pages = input->chunk->pages;
    const int64_t peek = input->source->remote ? RF_HEADER_PEEK : LOCAL_HEADER_PEEK;
    return rf_clamp(pages.offset + pages.size, end, end + peek);
}

rf_status rf_page_input_fetch(rf_page_input *input, int64_t offset, int64_t size, rf_slice *bytes,
                              rf_error *error)
{
    const int64_t into = offset - input->held.offset;
    const int64_t kept = into >= 0 ? rf_max(input->held.size - into, 0) : 0;
    if (kept > 0 && kept >= size) {
        *bytes = (rf_slice){input->window.data + into, (size_t)kept};
        return RF_OK;
    }
    const int64_t total = rf_max(with_peek(input, offset + size) - offset,
                                 rf_min(input->read_until - offset, MOST_READ_AHEAD));
    if (kept > 0)
        memmove(input->window.data, input->window.data + into, (size_t)kept);
    input->held.size = 0;
    RF_TRY(rf_buffer_reserve(&input->window, (size_t)total, (size_t)kept, error));
    if (total > kept)
        RF_TRY(input->source->read(input->source, offset + kept, (size_t)(total - kept),
                                   input->window.data + kept, error));
    input->held = (rf_extent){offset, total};
    *bytes = (rf_slice){input->window.data, (size_t)total};
    return RF_OK;
}

static rf_status check_header(const rf_chunk *chunk, const rf_page_header *header, rf_error *error)
{
    if (rf_page_end(header) > chunk->pages_limit)
        return rf_fail(error, RF_DAMAGED, "it claims %d bytes, which run past its column chunk.",
                       header->stored_size);
    if (rf_page_has_data(header) && header->entries > chunk->value_count)
        return rf_fail(error, RF_DAMAGED, "it claims %d values, but its column chunk has %lld.",
                       header->entries, (long long)chunk->value_count);
    if (header->plain_size > RF_LARGE_PAGE_BYTES &&
        header->plain_size / RF_MAX_LARGE_PAGE_RATIO > header->stored_size)
        return rf_fail(error, RF_UNSUPPORTED,
                       "its %d bytes would grow to %d. The limit for a page that grows more than "
                       "%d times is %d MiB. Rewrite the file with smaller pages.",
                       header->stored_size, header->plain_size, RF_MAX_LARGE_PAGE_RATIO,
                       (int)(RF_LARGE_PAGE_BYTES / RF_MIB));
    return RF_OK;
}

rf_status rf_read_page_header(rf_page_input *input, int64_t offset, rf_page_header *header,
                              rf_error *error)
{
    const int64_t most = rf_min(input->chunk->pages_limit - offset, RF_MAX_HEADER_BYTES);
    rf_page_header parsed;
    rf_thrift_state state = RF_THRIFT_SHORT;
    for (int64_t tried = 0; state == RF_THRIFT_SHORT && tried < most;) {
        rf_slice bytes;
        RF_TRY(rf_page_input_fetch(input, offset, rf_min(4 * tried + 1, most), &bytes, error));
        tried = rf_min((int64_t)bytes.size, most);
        state = rf_page_header_parse((rf_slice){bytes.data, (size_t)tried}, offset, &parsed);
    }
    if (state != RF_THRIFT_OK)
        return rf_fail(error, RF_DAMAGED, "its header cannot be parsed.");
    RF_TRY(check_header(input->chunk, &parsed, error));
    *header = parsed;
    return RF_OK;
}

rf_codec rf_page_codec(const rf_chunk *chunk, const rf_page_header *header)
{
    /* Arrow before 3.0 marked compressed pages as not compressed; their sizes give them away. */
    const bool opts_out = header->uncompressed && header->stored_size == header->plain_size;
    return opts_out ? RF_CODEC_NONE : chunk->codec;
}

static rf_status verify(const rf_page_header *header, const uint8_t *stored, rf_error *error)
{
    if (header->has_checksum &&
        rf_crc32(0, stored, (size_t)header->stored_size) != header->checksum)
        return rf_fail(error, RF_DAMAGED, "its CRC checksum does not match its bytes.");
    return RF_OK;
}

/* A page that is far smaller than the one before it gives the difference back. */
static rf_status make_room(rf_buffer *buffer, size_t size, rf_error *error)
{
    if (buffer->capacity / 4 > size + RF_HEADER_PEEK)
        rf_buffer_release(buffer);
    return rf_buffer_reserve(buffer, size, 0, error);
}

static rf_status decompress(rf_codec codec, const rf_page_header *header, const uint8_t *stored,
                            rf_buffer *out, size_t size, rf_error *error)
{
    const size_t levels = (size_t)header->repetition_size + (size_t)header->definition_size;
    const size_t packed = (size_t)header->stored_size - levels;
    if (size > levels && !rf_codec_could_hold(codec, stored + levels, packed, size - levels))
        return rf_fail(error, RF_DAMAGED, "its %s data cannot hold the %zu bytes it claims.",
                       rf_codec_name(codec), size - levels);
    RF_TRY(make_room(out, size, error));
    memcpy(out->data, stored, levels);
    return rf_decompress(codec, stored + levels, packed, out->data + levels, size - levels, error);
}

/* Reads an uncompressed page to where it will stay. */
static rf_status read_in_place(rf_page_input *input, const rf_page_header *header, rf_buffer *out,
                               rf_slice *stored, rf_error *error)
{
    const int64_t body = rf_page_body(header);
    const size_t size = (size_t)(with_peek(input, rf_page_end(header)) - body);
    RF_TRY(make_room(out, size, error));
    *stored = (rf_slice){out->data, size};
    return size > 0 ? input->source->read(input->source, body, size, out->data, error) : RF_OK;
}

rf_status rf_read_page(rf_page_input *input, const rf_page_header *header, rf_buffer *out,
                       size_t *size, rf_page_header *next, rf_error *error)
{
    const rf_codec codec = rf_page_codec(input->chunk, header);
    const size_t stored_size = (size_t)header->stored_size;
    const bool in_place = codec == RF_CODEC_NONE && !input->source->remote;
    *size = codec == RF_CODEC_NONE ? stored_size : (size_t)header->plain_size;
    rf_slice stored;
    RF_TRY(in_place ? read_in_place(input, header, out, &stored, error)
                    : rf_page_input_fetch(input, rf_page_body(header), header->stored_size, &stored,
                                          error));
    RF_TRY(verify(header, stored.data, error));
    if (!in_place)
        RF_TRY(decompress(codec, header, stored.data, out, *size, error));

    /* What is wrong with the next page is reported if its turn comes. */
    const rf_slice rest = {stored.data + stored_size, stored.size - stored_size};
    rf_page_header peeked;
    rf_error later;
    if (next && rf_page_header_parse(rest, rf_page_end(header), &peeked) == RF_THRIFT_OK &&
        check_header(input->chunk, &peeked, &later) == RF_OK)
        *next = peeked;
    return RF_OK;
}

/* In version 1 the levels follow their length, inside the compressed data. Neither how many bytes
 * they take nor how much input gives those is known, so both start as guesses. */
static rf_status decompress_repetitions(rf_page_input *input, const rf_page_header *header,
                                        rf_slice *levels, rf_error *error)
{
    const rf_codec codec = input->chunk->codec;
    /* Zstd gives nothing before it has a whole block. */
    int64_t in_size = codec == RF_CODEC_ZSTD ? 8 * LEVELS_GUESS : LEVELS_GUESS;
    int64_t out_size = LEVELS_GUESS;
    for (;;) {
        in_size = rf_min(in_size, header->stored_size);
        rf_slice stored;
        RF_TRY(rf_page_input_fetch(input, rf_page_body(header), in_size, &stored, error));
        RF_TRY(rf_buffer_reserve(&input->levels, (size_t)out_size, 0, error));
        uint8_t *plain = input->levels.data;
        const int64_t got = (int64_t)rf_decompress_start(codec, stored.data, (size_t)in_size, plain,
                                                         (size_t)out_size);
        const int64_t needed = 4 + (got >= 4 ? (int64_t)rf_load_u32(plain) : 0);
        if (needed <= got) {
            *levels = (rf_slice){plain + 4, (size_t)needed - 4};
            return RF_OK;
        }
        const bool starved = got < out_size && in_size == header->stored_size;
        if (starved || needed > rf_min(header->plain_size, MOST_READ_AHEAD))
            return RF_OK;
        in_size = rf_max(got < out_size ? 2 * in_size : in_size, needed + LEVELS_GUESS);
        out_size = rf_max(out_size, needed);
    }
}

rf_status rf_read_page_repetitions(rf_page_input *input, const rf_page_header *header,
                                   rf_slice *levels, rf_error *error)
{
    *levels = (rf_slice){0};
    if (header->has_checksum)
        return RF_OK; /* A wrong count would shift every later row, so it is worth verifying. */
    if (header->kind == RF_PAGE_DATA_V2) {
        RF_TRY(rf_page_input_fetch(input, rf_page_body(header), header->repetition_size, levels,
                                   error));
        levels->size = (size_t)header->repetition_size;
        return RF_OK;
    }
    if (header->repetition_encoding != RF_ENCODING_RLE || !rf_codec_streams(input->chunk->codec))
        return RF_OK;
    return decompress_repetitions(input, header, levels, error);
}
