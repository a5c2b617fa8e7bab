/* One column chunk's metadata, decoded on demand, checked, and cleared of old writers' quirks. */
#include "base/math.h"
#include "parquet/codec.h"
#include "parquet/footer.h"

enum { FIRST_PAGE = 4, DICTIONARY_HEADER_BYTES = 100, LAST_ENCODING_BIT = 31 };

/* All up to byte stream split but 1, which was withdrawn before anything wrote it. */
#define KNOWN_ENCODINGS (((2U << RF_ENCODING_BYTE_STREAM_SPLIT) - 1) & ~2U)

/* The fields that are checked or translated before they reach an rf_chunk. */
typedef struct claimed {
    bool parsed, encrypted, elsewhere;
    int32_t physical, codec;
    int64_t size, data_offset, dictionary_offset;
} claimed;

static uint32_t read_encodings(rf_thrift *in, rf_thrift_type type)
{
    uint32_t encodings = 0;
    for (int32_t left = rf_thrift_list(in, type, RF_THRIFT_I32); left > 0; left--) {
        const uint64_t encoding = (uint64_t)rf_thrift_zigzag(in);
        encodings |= 1U << (encoding < LAST_ENCODING_BIT ? encoding : LAST_ENCODING_BIT);
    }
    return encodings;
}

static void read_page_counts(rf_thrift *in, rf_thrift_type type, rf_chunk *chunk)
{
    int64_t pages = 0, coded = 0;
    for (int32_t left = rf_thrift_list(in, type, RF_THRIFT_STRUCT); left > 0; left--) {
        int32_t values[4] = {0}; /* By field id: kind, encoding, count. */
        for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);)
            values[field.id > 0 && field.id < 4 ? field.id : 0] = rf_thrift_i32(in, field.type);
        if ((values[1] != RF_PAGE_DATA && values[1] != RF_PAGE_DATA_V2) || values[3] < 0)
            continue;
        pages += values[3];
        if (values[2] == RF_ENCODING_PLAIN_DICTIONARY || values[2] == RF_ENCODING_RLE_DICTIONARY)
            coded += values[3];
    }
    if (pages > 0 && pages <= INT32_MAX) {
        chunk->data_pages = (int32_t)pages;
        chunk->dictionary_coded = (int32_t)coded;
    }
}

static void read_statistics(rf_thrift *in, rf_chunk *chunk)
{
    const uint8_t *start = in->at;
    for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);) {
        if (field.id == 3 && field.type == RF_THRIFT_I64)
            chunk->null_count = rf_thrift_zigzag(in);
        else
            rf_thrift_skip(in, field.type);
    }
    chunk->statistics = (rf_slice){start, (size_t)(in->at - start)};
}

static void read_sizes(rf_thrift *in, rf_chunk *chunk)
{
    for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);) {
        if (field.id == 1 && field.type == RF_THRIFT_I64)
            chunk->string_bytes = rf_max(rf_thrift_zigzag(in), -1);
        else if (field.id == 3 && field.type == RF_THRIFT_LIST)
            chunk->definition_histogram = rf_thrift_raw(in, field.type);
        else
            rf_thrift_skip(in, field.type);
    }
}

static void read_metadata(rf_thrift *in, claimed *claim, rf_chunk *chunk)
{
    for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);) {
        switch (field.id) {
        case 1:
            claim->physical = rf_thrift_i32(in, field.type);
            break;
        case 2:
            chunk->encodings = read_encodings(in, field.type);
            break;
        case 4:
            claim->codec = rf_thrift_i32(in, field.type);
            break;
        case 5:
            chunk->value_count = rf_thrift_i64(in, field.type);
            break;
        case 6:
            chunk->uncompressed_size = rf_thrift_i64(in, field.type);
            break;
        case 7:
            claim->size = rf_thrift_i64(in, field.type);
            break;
        case 9:
            claim->data_offset = rf_thrift_i64(in, field.type);
            break;
        case 11:
            claim->dictionary_offset = rf_thrift_i64(in, field.type);
            break;
        case 12:
            if (rf_thrift_struct(in, field.type))
                read_statistics(in, chunk);
            break;
        case 13:
            read_page_counts(in, field.type, chunk);
            break;
        case 16:
            if (rf_thrift_struct(in, field.type))
                read_sizes(in, chunk);
            break;
        default:
            rf_thrift_skip(in, field.type);
        }
    }
    claim->parsed = true;
}

static rf_chunk blank_chunk(const rf_footer *footer, int32_t group, int32_t leaf)
{
    return (rf_chunk){.leaf = &footer->schema->leaves[leaf],
                      .rows = rf_group_rows(footer, group),
                      .string_bytes = -1,
                      .null_count = -1,
                      .data_pages = -1,
                      .dictionary_coded = -1};
}

static claimed read_chunk(const rf_footer *footer, int32_t group, int32_t leaf, rf_chunk *chunk)
{
    claimed claim = {.physical = -1};
    *chunk = blank_chunk(footer, group, leaf);
    rf_thrift in = rf_footer_seek(footer, group, leaf);
    for (rf_thrift_field field = {0}; rf_thrift_next(&in, &field);) {
        switch (field.id) {
        case 1:
            claim.elsewhere = rf_thrift_binary(&in, field.type).size > 0;
            break;
        case 3:
            if (rf_thrift_struct(&in, field.type))
                read_metadata(&in, &claim, chunk);
            break;
        case 4:
            chunk->offset_index.offset = rf_thrift_i64(&in, field.type);
            break;
        case 5:
            chunk->offset_index.size = rf_thrift_i32(&in, field.type);
            break;
        case 6:
            chunk->column_index.offset = rf_thrift_i64(&in, field.type);
            break;
        case 7:
            chunk->column_index.size = rf_thrift_i32(&in, field.type);
            break;
        default:
            claim.encrypted |= field.id == 8 || field.id == 9;
            rf_thrift_skip(&in, field.type);
        }
    }
    claim.parsed &= in.state == RF_THRIFT_OK;
    return claim;
}

/* Writers mark "no dictionary" by 0, by absence, or by the data's own offset. */
static int64_t first_page(const claimed *claim)
{
    const bool dictionary_first =
        claim->dictionary_offset >= FIRST_PAGE &&
        (claim->dictionary_offset < claim->data_offset || claim->data_offset < FIRST_PAGE);
    return dictionary_first ? claim->dictionary_offset : claim->data_offset;
}

static rf_status check_support(const claimed *claim, const rf_chunk *chunk, rf_error *error)
{
    const char *path = chunk->leaf->path;
    if (claim->encrypted)
        return rf_fail(error, RF_UNSUPPORTED,
                       "column \"%s\" is encrypted, and rowfeed does not decrypt. "
                       "Select other columns, or write a decrypted copy.",
                       path);
    if (claim->codec == RF_CODEC_LZO)
        return rf_fail(error, RF_UNSUPPORTED,
                       "column \"%s\" is compressed with LZO, which rowfeed does not read. "
                       "Select other columns, or write it again with zstd or snappy.",
                       path);
    if (claim->codec < RF_CODEC_NONE || claim->codec > RF_CODEC_LZ4_RAW)
        return rf_fail(error, RF_UNSUPPORTED,
                       "column \"%s\" is compressed with the unknown codec %d. "
                       "Select other columns, or write it again with zstd or snappy.",
                       path, claim->codec);
    if (rf_codec_check((rf_codec)claim->codec, error) != RF_OK)
        return rf_error_prefix(error, "column \"%s\"", path);
    if (chunk->encodings & ~KNOWN_ENCODINGS) {
        const int encoding = __builtin_ctz(chunk->encodings & ~KNOWN_ENCODINGS);
        return rf_fail(error, RF_UNSUPPORTED,
                       "column \"%s\" has an unknown encoding (%d%s). "
                       "Select other columns, or write it again with a standard encoding.",
                       path, encoding, encoding == LAST_ENCODING_BIT ? " or above" : "");
    }
    return RF_OK;
}

static const char *find_damage(const rf_footer *footer, const claimed *claim, const rf_chunk *chunk)
{
    if (!claim->parsed)
        return "its metadata cannot be parsed";
    if (claim->physical != (int32_t)chunk->leaf->physical)
        return "its type is not the schema's";
    if (first_page(claim) < FIRST_PAGE || first_page(claim) >= footer->data_end)
        return claim->elsewhere ? "its pages are in another file, as in a _metadata summary"
                                : "its pages lie outside the file, which may be truncated";
    if (claim->size <= 0)
        return "it claims to have no pages";
    if (chunk->value_count < chunk->rows || chunk->value_count > RF_MAX_FILE_ROWS ||
        (chunk->value_count > chunk->rows && chunk->leaf->max_repetition == 0))
        return "its number of values does not match the row group's rows";
    return NULL;
}

static void keep_if_inside(rf_extent *extent, int64_t end)
{
    if (extent->offset < FIRST_PAGE || extent->size <= 0 || extent->size > end - extent->offset)
        *extent = (rf_extent){0};
}

static rf_status decode(const rf_footer *footer, int32_t group, int32_t leaf, rf_chunk *chunk,
                        rf_error *error)
{
    const claimed claim = read_chunk(footer, group, leaf, chunk);
    RF_TRY(check_support(&claim, chunk, error));
    const char *damage = find_damage(footer, &claim, chunk);
    if (damage)
        return rf_fail(error, RF_DAMAGED, "column \"%s\" is damaged in row group %d: %s.",
                       chunk->leaf->path, group, damage);
    const int64_t start = first_page(&claim);
    chunk->codec = (rf_codec)claim.codec;
    chunk->pages = (rf_extent){start, rf_min(claim.size, footer->data_end - start)};
    chunk->dictionary_size = rf_clamp(claim.data_offset, start, start + chunk->pages.size) - start;
    /* These only guide estimates, which must not overflow. */
    chunk->uncompressed_size = rf_clamp(chunk->uncompressed_size, 0, RF_MAX_FILE_ROWS);
    chunk->string_bytes = rf_min(chunk->string_bytes, RF_MAX_FILE_ROWS);
    if (chunk->null_count < 0 || chunk->null_count > chunk->value_count)
        chunk->null_count = -1;
    if (chunk->leaf->max_definition == 0)
        chunk->null_count = 0;
    keep_if_inside(&chunk->offset_index, footer->data_end);
    keep_if_inside(&chunk->column_index, footer->data_end);
    return RF_OK;
}

/* Pages that outrun their chunk's claim still stop where the next chunk starts. */
static int64_t find_limit(const rf_footer *footer, int32_t group, int32_t leaf, int64_t end)
{
    const int64_t limit = end + (footer->quirks.short_chunks ? DICTIONARY_HEADER_BYTES : 0);
    if (++leaf == footer->schema->leaf_count) {
        leaf = 0;
        do
            group++;
        while (group < footer->group_count && rf_group_rows(footer, group) == 0);
    }
    if (group == footer->group_count)
        return footer->data_end;
    rf_chunk next;
    const claimed claim = read_chunk(footer, group, leaf, &next);
    return rf_min(rf_max(limit, first_page(&claim)), footer->data_end);
}

rf_status rf_footer_chunk(const rf_footer *footer, int32_t group, int32_t leaf, rf_chunk *chunk,
                          rf_error *error)
{
    *chunk = blank_chunk(footer, group, leaf);
    if (!chunk->leaf->type)
        return rf_fail(error, RF_UNSUPPORTED, "column \"%s\" has a type that cannot be read.",
                       chunk->leaf->path);
    if (chunk->rows == 0)
        return RF_OK;
    RF_TRY(decode(footer, group, leaf, chunk, error));
    chunk->pages_limit = find_limit(footer, group, leaf, chunk->pages.offset + chunk->pages.size);
    return RF_OK;
}

rf_status rf_footer_check_column(const rf_footer *footer, int32_t column, rf_error *error)
{
    const rf_schema_node *node = &footer->schema->columns[column];
    if (node->type->kind == RF_UNREADABLE)
        return rf_fail(error, node->type->problem_status, "%s", node->type->problem);
    for (int32_t group = 0; group < footer->group_count; group++) {
        rf_chunk chunk;
        for (int32_t i = 0; i < node->leaf_count && rf_group_rows(footer, group) > 0; i++)
            RF_TRY(decode(footer, group, node->first_leaf + i, &chunk, error));
    }
    return RF_OK;
}

int64_t rf_chunk_level_count(const rf_chunk *chunk, int low, int high)
{
    const int levels = chunk->leaf->max_definition + 1;
    rf_thrift in =
        rf_thrift_over(chunk->definition_histogram.data, chunk->definition_histogram.size);
    if (rf_thrift_list(&in, RF_THRIFT_LIST, RF_THRIFT_I64) != levels)
        return -1;
    int64_t total = 0, chosen = 0;
    for (int level = 0; level < levels; level++) {
        const int64_t count = rf_thrift_zigzag(&in);
        if (count < 0 || count > chunk->value_count - total)
            return -1;
        total += count;
        chosen += level >= low && level <= high ? count : 0;
    }
    return total == chunk->value_count ? chosen : -1;
}
