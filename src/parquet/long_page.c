#include "parquet/long_page.h"

#include "parquet/codec.h"
#include "parquet/decoder.h"
#include "parquet/snappy.h"

#define LONG_BYTES (4 * RF_MIB)
#if defined(RF_TESTING) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
#define LEAST_BYTES (2 * RF_KIB) /* So that small files take both ways. */
#else
#define LEAST_BYTES LONG_BYTES
#endif

enum { BLOCK = RF_SNAPPY_BLOCK, LONGEST_PREAMBLE = 5, MOST_PASSES = 2 };

static int64_t levels_size(const rf_page_header *header)
{
    return (int64_t)header->repetition_size + header->definition_size;
}

static int64_t first_offset(const rf_long_page *page)
{
    return rf_page_body(&page->header) + levels_size(&page->header);
}

static int64_t stored_size(const rf_long_page *page)
{
    return page->header.stored_size - levels_size(&page->header);
}

/* A codec's stand-in would be called too often. */
static bool can_be_cut(rf_codec codec)
{
    return codec == RF_CODEC_NONE || codec == RF_CODEC_SNAPPY ||
           (codec == RF_CODEC_ZSTD && rf_codec_is_native("zstd"));
}

/* Orders depend on this, so it is the same in every build. */
int64_t rf_long_page_paused_bytes(rf_codec codec, int64_t size)
{
    if (size >= LONG_BYTES && (codec == RF_CODEC_NONE || codec == RF_CODEC_SNAPPY))
        return 2 * (int64_t)BLOCK;
    return size >= LONG_BYTES && codec == RF_CODEC_ZSTD ? RF_MIB : INT64_MAX;
}

/* Checks the size that the page claims, and finds snappy's first block. What is wrong with a page
 * that is not `*sound` shows when it is read whole. */
static rf_status start(rf_long_page *page, bool *sound, rf_error *error)
{
    const int64_t first = first_offset(page), size = rf_min(LONGEST_PREAMBLE, stored_size(page));
    rf_slice stored;
    RF_TRY(rf_page_input_fetch(page->input, first, size, &stored, error));
    rf_thrift preamble = rf_thrift_over(stored.data, (size_t)size);
    if (page->codec == RF_CODEC_SNAPPY)
        (void)rf_thrift_varint(&preamble);
    *sound = preamble.state == RF_THRIFT_OK &&
             rf_codec_could_hold(page->codec, stored.data, (size_t)stored_size(page),
                                 (size_t)page->size);
    page->zstd.stored = (rf_extent){first, stored_size(page)};
    if (!*sound || page->codec != RF_CODEC_SNAPPY)
        return RF_OK;
    RF_TRY(rf_buffer_reserve(&page->blocks, (size_t)(page->size / BLOCK + 2) * sizeof(int64_t), 0,
                             error));
    page->blocks.int64s[page->known++] = first + (preamble.at - stored.data);
    return RF_OK;
}

rf_status rf_long_page_open(rf_page_input *input, const rf_page_header *header, rf_long_page **page,
                            rf_error *error)
{
    *page = NULL;
    const rf_codec codec = rf_page_codec(input->chunk, header);
    const int64_t size =
        (codec == RF_CODEC_NONE ? header->stored_size : header->plain_size) - levels_size(header);
    /* A checksum covers a whole page. */
    if (size < LEAST_BYTES || header->has_checksum || !can_be_cut(codec))
        return RF_OK;
    rf_long_page *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    *fresh = (rf_long_page){.input = input, .header = *header, .codec = codec, .size = size};
    bool sound = false;
    const rf_status status = start(fresh, &sound, error);
    if (status == RF_OK && sound)
        *page = fresh;
    else
        rf_long_page_close(fresh);
    return status;
}

void rf_long_page_close(rf_long_page *page)
{
    if (!page)
        return;
    rf_buffer_release(&page->bytes);
    rf_buffer_release(&page->blocks);
    rf_zstd_stream_reset(&page->zstd);
    rf_buffer_release(&page->entries);
    rf_free(page);
}

void rf_long_page_drop_before(rf_long_page *page, int64_t offset)
{
    const int64_t into = offset - page->held.offset, kept = page->held.size - into;
    if (page->whole || into <= 0 || kept < 0)
        return;
    memmove(page->bytes.data, page->bytes.data + into, (size_t)kept);
    rf_buffer_shrink(&page->bytes, (size_t)kept);
    page->held = (rf_extent){offset, kept};
}

int64_t rf_long_page_held(const rf_long_page *page)
{
    if (!page)
        return 0;
    return (int64_t)(page->bytes.capacity + page->blocks.capacity + page->entries.capacity) +
           rf_zstd_stream_held(&page->zstd);
}

int64_t rf_long_page_next_offset(const rf_long_page *page)
{
    const int64_t end = page->held.offset + page->held.size;
    if (page->codec == RF_CODEC_SNAPPY)
        return page->blocks.int64s[rf_min(end / BLOCK, page->known - 1)];
    return first_offset(page) + (page->codec == RF_CODEC_ZSTD ? page->zstd.taken : end);
}

/* Fetches a block, and finds its stored size: 0 if it does not stand alone. Its first guess is
 * twice the average, so that data that compresses well is not read far ahead. */
static rf_status fetch_block(rf_long_page *page, int64_t start, size_t size, rf_slice *fetched,
                             size_t *stored, rf_error *error)
{
    const int64_t most =
        rf_min((int64_t)rf_compress_bound(size), rf_page_end(&page->header) - start);
    for (int64_t guess = rf_min(2 * rf_scale(stored_size(page), BLOCK, page->size), most);;
         guess = most) {
        RF_TRY(rf_page_input_fetch(page->input, start, guess, fetched, error));
        const uint8_t *block = fetched->data;
        *stored = rf_snappy_measure(block, (size_t)guess, size);
        const bool sees_next = *stored > 0 && (int64_t)*stored + 4 <= guess;
        /* No writer starts a block with zeros, and a hole may have begun in this one. */
        if (sees_next && rf_load_u32(block + *stored) == 0)
            *stored = 0;
        if (sees_next || guess == most)
            return RF_OK;
    }
}

/* Passes a block whose start is known, and decompresses it unless `out` is NULL. `*alone` is false
 * if it does not stand alone. */
static rf_status pass_block(rf_long_page *page, int64_t block, uint8_t *out, bool *alone,
                            rf_error *error)
{
    const int64_t start = page->blocks.int64s[block];
    const size_t size = (size_t)rf_min(BLOCK, page->size - block * BLOCK);
    rf_slice fetched;
    size_t stored;
    RF_TRY(fetch_block(page, start, size, &fetched, &stored, error));
    *alone = stored > 0;
    if (*alone && block + 1 == page->known)
        page->blocks.int64s[page->known++] = start + (int64_t)stored;
    if (*alone && out)
        *alone = rf_snappy_decompress_elements(fetched.data, stored, out, size);
    return RF_OK;
}

/* The bytes from `first` to `end`, which are the edges of blocks. */
static rf_status read_blocks(rf_long_page *page, int64_t first, int64_t end, uint8_t *out,
                             bool *alone, rf_error *error)
{
    rf_input_file *source = page->input->source;
    if (page->codec == RF_CODEC_NONE)
        return source->read(source, first_offset(page) + first, (size_t)(end - first), out, error);
    if (page->codec == RF_CODEC_ZSTD)
        return rf_zstd_stream_read(&page->zstd, page->input, first, end, out, alone, error);
    for (int64_t at = rf_min(first, (page->known - 1) * BLOCK); *alone && at < end; at += BLOCK)
        RF_TRY(pass_block(page, at / BLOCK, at < first ? NULL : out + (at - first), alone, error));
    return RF_OK;
}

static rf_status hold_whole(rf_long_page *page, rf_error *error)
{
    rf_page_header values = page->header;
    values.offset += levels_size(&values);
    values.stored_size = (int32_t)stored_size(page);
    values.plain_size = (int32_t)page->size;
    values.repetition_size = values.definition_size = 0;
    rf_zstd_stream_reset(&page->zstd);
    size_t size;
    RF_TRY(rf_read_page(page->input, &values, &page->bytes, &size, NULL, error));
    page->held = (rf_extent){0, page->size};
    page->whole = true;
    return RF_OK;
}

/* Keeps what it holds from `offset` on, and reads on to the end of a block. */
static rf_status hold(rf_long_page *page, int64_t offset, int64_t size, rf_error *error)
{
    const int64_t into = offset - page->held.offset;
    const int64_t kept = into >= 0 ? rf_max(page->held.size - into, 0) : 0;
    const int64_t start = kept > 0 ? offset : offset / BLOCK * BLOCK;
    const int64_t end = rf_min(rf_ceil_div(offset + size, BLOCK) * BLOCK, page->size);
    if (kept > 0)
        memmove(page->bytes.data, page->bytes.data + into, (size_t)kept);
    page->held.size = 0;
    if (start + kept < page->zstd.given)
        rf_zstd_stream_reset(&page->zstd);
    page->spent += end - (page->codec == RF_CODEC_ZSTD ? page->zstd.given : start + kept);
    bool in_stretches = page->spent <= MOST_PASSES * page->size;
    RF_TRY(rf_buffer_reserve(&page->bytes, (size_t)(end - start), (size_t)kept, error));
    if (in_stretches)
        RF_TRY(read_blocks(page, start + kept, end, page->bytes.data + kept, &in_stretches, error));
    if (!in_stretches)
        return hold_whole(page, error);
    page->held = (rf_extent){start, end - start};
    return RF_OK;
}

rf_status rf_long_page_view(rf_long_page *page, int64_t offset, int64_t size, rf_slice *bytes,
                            rf_error *error)
{
    page->failed = true;
    if (offset + size > page->size)
        return rf_bad_values(error);
    if (offset < page->held.offset || offset + size > page->held.offset + page->held.size)
        RF_TRY(hold(page, offset, size, error));
    const int64_t into = offset - page->held.offset;
    *bytes = (rf_slice){page->bytes.data + into, (size_t)(page->held.size - into)};
    page->viewed = offset + size;
    page->failed = false;
    return RF_OK;
}

rf_status rf_long_page_check_end(rf_long_page *page, rf_error *error)
{
    rf_slice last;
    return rf_long_page_view(page, page->size - 1, 1, &last, error);
}

/* Walks on by the strings' lengths until the end of entry `index` is known. */
static rf_status index_through(rf_long_page *page, uint32_t index, rf_error *error)
{
    for (; page->indexed <= (int64_t)index + 1; page->indexed++) {
        const size_t used = (size_t)page->indexed * sizeof(uint32_t);
        RF_TRY(rf_buffer_reserve(&page->entries, used + sizeof(uint32_t), used, error));
        uint32_t *starts = (uint32_t *)page->entries.data;
        int64_t start = 0;
        if (page->indexed > 0) {
            rf_slice length;
            start = starts[page->indexed - 1];
            RF_TRY(rf_long_page_view(page, start, RF_LENGTH_PREFIX, &length, error));
            start += RF_LENGTH_PREFIX + (int64_t)rf_load_u32(length.data);
        }
        if (page->indexed == page->header.entries && start < page->size)
            RF_TRY(rf_long_page_check_end(page, error));
        starts[page->indexed] = (uint32_t)rf_min(start, page->size + 1);
    }
    return RF_OK;
}

rf_status rf_long_page_entry(rf_long_page *page, uint32_t index, rf_slice *string, rf_error *error)
{
    if (index >= (uint32_t)page->header.entries)
        return rf_bad_indices(error);
    RF_TRY(index_through(page, index, error));
    const uint32_t *starts = (const uint32_t *)page->entries.data + index;
    const int64_t size = (int64_t)starts[1] - starts[0];
    RF_TRY(rf_long_page_view(page, starts[0], size, string, error));
    *string = (rf_slice){string->data + RF_LENGTH_PREFIX, (size_t)size - RF_LENGTH_PREFIX};
    return RF_OK;
}
