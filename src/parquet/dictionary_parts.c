#include "parquet/dictionary_parts.h"

#include "parquet/byte_strings.h"
#include "parquet/codec.h"

enum {
    LEAST_BYTES = 32 << 10, /* A smaller dictionary is as quickly read whole. */
    READ_BYTES = 2 << 10,   /* A read costs about as much as copying this many more bytes. */
    FULL_TAG = 3,
    STEP = 8192,
    MOST_RUNS = 128,
    AT_ONCE = 64
};

/* The tag of a literal of `size` bytes, at most a block, and its length. */
static int64_t literal_tag(int64_t size, uint8_t tag[FULL_TAG])
{
    const int64_t extra = (size > 60) + (size > 256);
    tag[0] = (uint8_t)((extra > 0 ? 59 + extra : size - 1) << 2);
    tag[1] = (uint8_t)(size - 1);
    tag[2] = (uint8_t)((size - 1) >> 8);
    return 1 + extra;
}

/* Where a block's tag lies, and then its bytes. */
static int64_t tag_offset(const rf_dictionary_parts *parts, int64_t block)
{
    return parts->offset + block * (RF_SNAPPY_BLOCK + FULL_TAG);
}

static int64_t block_tag(const rf_dictionary_parts *parts, int64_t block, uint8_t tag[FULL_TAG])
{
    return literal_tag(
        rf_min(RF_SNAPPY_BLOCK, parts->count * parts->width - block * RF_SNAPPY_BLOCK), tag);
}

/* Whether the page is the plain size, and then one literal for each block. */
static rf_status holds_literals(rf_dictionary_parts *parts, rf_input_file *source,
                                const rf_page_header *header, bool *holds, rf_error *error)
{
    uint8_t expected[8], found[8];
    size_t prefix = 0;
    for (uint32_t size = (uint32_t)header->plain_size; size > 0; size >>= 7)
        expected[prefix++] = (uint8_t)(size & 127) | (size > 127 ? 128 : 0);
    parts->offset += (int64_t)prefix;
    const int64_t last = (header->plain_size - 1) / RF_SNAPPY_BLOCK;
    const int64_t end = tag_offset(parts, last) + block_tag(parts, last, found) +
                        (header->plain_size - last * RF_SNAPPY_BLOCK);
    *holds = end == rf_page_end(header);
    for (int64_t block = 0; *holds && block <= last; block++, prefix = 0) {
        const size_t size = prefix + (size_t)block_tag(parts, block, expected + prefix);
        RF_TRY(
            source->read(source, tag_offset(parts, block) - (int64_t)prefix, size, found, error));
        *holds = memcmp(found, expected, size) == 0;
    }
    return RF_OK;
}

bool rf_dictionary_parts_possible(const rf_chunk *chunk, const rf_input_file *source)
{
    const rf_leaf *leaf = chunk->leaf;
    return !source->remote && (chunk->codec == RF_CODEC_NONE || chunk->codec == RF_CODEC_SNAPPY) &&
           (chunk->dictionary_size == 0 || chunk->dictionary_size >= LEAST_BYTES) &&
           leaf->max_repetition == 0 && leaf->conversion == RF_CONVERT_NONE &&
           rf_is_flat(leaf->type) && (leaf->width == 4 || leaf->width == 8);
}

rf_status rf_dictionary_parts_probe(rf_dictionary_parts *parts, rf_page_input *input,
                                    const rf_page_header *header, rf_error *error)
{
    const rf_chunk *chunk = input->chunk;
    const rf_leaf *leaf = chunk->leaf;
    rf_dictionary_parts found = {.count = (uint32_t)header->entries,
                                 .width = leaf->width,
                                 .offset = rf_page_body(header),
                                 .tagged = chunk->codec == RF_CODEC_SNAPPY};
    if (!rf_dictionary_parts_possible(chunk, input->source) || header->has_checksum ||
        header->plain_size < LEAST_BYTES || header->plain_size != found.count * found.width)
        return RF_OK;
    bool verbatim = chunk->codec == RF_CODEC_NONE && header->stored_size == header->plain_size;
    if (found.tagged)
        RF_TRY(holds_literals(&found, input->source, header, &verbatim, error));
    if (verbatim)
        *parts = found;
    return RF_OK;
}

static rf_status read_entries(rf_dictionary_parts *parts, int64_t first, int64_t count,
                              uint8_t *out, rf_error *error)
{
    for (int64_t at = first * parts->width, end = at + count * parts->width; at < end;) {
        int64_t size = end - at, offset = parts->offset + at;
        if (parts->tagged) {
            uint8_t tag[FULL_TAG];
            const int64_t block = at / RF_SNAPPY_BLOCK;
            size = rf_min(size, RF_SNAPPY_BLOCK - at % RF_SNAPPY_BLOCK);
            offset = tag_offset(parts, block) + block_tag(parts, block, tag) + at % RF_SNAPPY_BLOCK;
        }
        RF_TRY(parts->source->read(parts->source, offset, (size_t)size, out, error));
        parts->reads++;
        out += size;
        at += size;
    }
    return RF_OK;
}

/* Some indices, as runs that count up by one. */
typedef struct step {
    int64_t run_count, strays;
    int64_t first, end; /* The entries that may be new in these rows. */
    struct {
        int64_t first, count;
    } runs[MOST_RUNS];
} step;

static int64_t run_length(const uint32_t *indices, int64_t count)
{
    uint32_t length = 1;
    for (uint32_t differ = 0; length + AT_ONCE <= count; length += AT_ONCE) {
        const uint32_t *next = indices + length, expected = indices[0] + length;
#pragma GCC unroll 1 /* Unrolled first, it would not become vector code. */
        for (uint32_t i = 0; i < AT_ONCE; i++)
            differ |= next[i] ^ (expected + i);
        if (differ)
            break;
    }
    while (length < count && indices[length] == indices[0] + length)
        length++;
    return length;
}

/* False if there are too many. */
static bool find_runs(const uint32_t *indices, int64_t count, step *found)
{
    found->run_count = found->strays = found->end = 0;
    for (int64_t done = 0; done < count; done += found->runs[found->run_count++].count) {
        if (found->run_count == MOST_RUNS)
            return false;
        const int64_t length = run_length(indices + done, count - done);
        found->runs[found->run_count].first = indices[done];
        found->runs[found->run_count].count = length;
        found->end = rf_max(found->end, indices[done] + length);
    }
    found->first = rf_max(0, found->end - count);
    for (int64_t i = 0; i < found->run_count; i++)
        found->strays += found->runs[i].first < found->first;
    return true;
}

static rf_status read_runs(rf_dictionary_parts *parts, const step *next, uint8_t *entries,
                           uint8_t *out, rf_error *error)
{
    const int64_t width = parts->width;
    if (next->run_count == 1)
        return read_entries(parts, next->first, next->end - next->first, out, error);
    RF_TRY(read_entries(parts, next->first, next->end - next->first, entries, error));
    for (int64_t i = 0; i < next->run_count; out += next->runs[i++].count * width) {
        const int64_t first = next->runs[i].first, count = next->runs[i].count;
        if (first < next->first)
            RF_TRY(read_entries(parts, first, count, out, error));
        else
            memcpy(out, entries + (first - next->first) * width, (size_t)(count * width));
    }
    return RF_OK;
}

static rf_status read_whole(rf_dictionary_parts *parts, rf_error *error)
{
    rf_buffer *entries = &parts->own->entries;
    RF_TRY(rf_buffer_reserve(entries, (size_t)(parts->count * parts->width), 0, error));
    RF_TRY(read_entries(parts, 0, parts->count, entries->data, error));
    parts->own->count = parts->count;
    return RF_OK;
}

rf_status rf_dictionary_parts_look_up(rf_dictionary_parts *parts, rf_hybrid *indices,
                                      int64_t *count, uint8_t **out, rf_error *error)
{
    uint32_t scratch[2 * STEP]; /* The indices, and then the entries. */
    for (int64_t taken; *count > 0; *count -= taken, *out += taken * parts->width) {
        const rf_hybrid before = *indices;
        taken = rf_min(*count, STEP);
        if (!rf_hybrid_read(indices, taken, scratch))
            return rf_bad_indices(error);
        step next;
        if (!find_runs(scratch, taken, &next) ||
            (parts->reads + next.strays) * READ_BYTES > parts->count * parts->width) {
            *indices = before;
            return read_whole(parts, error);
        }
        if (next.end > parts->count)
            return rf_bad_indices(error);
        RF_TRY(read_runs(parts, &next, (uint8_t *)scratch, *out, error));
    }
    return RF_OK;
}
