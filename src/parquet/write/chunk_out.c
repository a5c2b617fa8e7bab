/* Pages are of version 1, which every reader knows, and hold whole rows, as the page index asks.
 * They are small, since a shuffling reader holds a page of each column for each of its places. */
#include "parquet/write/chunk_out.h"

#include <assert.h>
#include <string.h>

#include "base/crc.h"
#include "base/math.h"
#include "parquet/codec.h"
#include "parquet/write/extremes.h"
#include "parquet/write/runs.h"

enum { PAGE_BYTES = 128 << 10, PAGE_ROWS = 16384, MAX_PAGE_BYTES = 1 << 30 };

/* The items of the page index's lists. */
enum { LOCATIONS, NULL_PAGES, MINIMA, MAXIMA, NULL_COUNTS, INDEX_LISTS };

typedef struct chunk_totals {
    int64_t start, data_start, uncompressed_size;
    int64_t entries, pages;
    int64_t next_value;
    int64_t definitions[2 * RF_MAX_NESTING + 1]; /* Entries at each level. */
    int max_definition, max_repetition;
    rf_extremes extremes;
    bool unbounded; /* Some page has values but no bounds. */
} chunk_totals;

struct rf_chunk_writer {
    rf_codec codec;
    rf_sink *sink;
    rf_file_notes *notes;
    rf_stored_values values;
    rf_shredded levels;
    rf_builder body, header, index[INDEX_LISTS];
    rf_buffer compressed;
    chunk_totals totals;
};

rf_status rf_chunk_writer_open(rf_codec codec, rf_sink *sink, rf_file_notes *notes,
                               rf_chunk_writer **writer, rf_error *error)
{
    *writer = rf_alloc(1, sizeof **writer);
    if (!*writer)
        return rf_out_of_memory(error);
    (*writer)->codec = codec;
    (*writer)->sink = sink;
    (*writer)->notes = notes;
    return RF_OK;
}

void rf_chunk_writer_close(rf_chunk_writer *writer)
{
    if (!writer)
        return;
    rf_stored_values_free(&writer->values);
    rf_buffer_release(&writer->levels.definitions);
    rf_buffer_release(&writer->levels.repetitions);
    rf_buffer_release(&writer->compressed);
    rf_builder_free(&writer->body);
    rf_builder_free(&writer->header);
    for (int i = 0; i < INDEX_LISTS; i++)
        rf_builder_free(&writer->index[i]);
    rf_free(writer);
}

/* ---- Pages ---- */

static rf_encoding data_encoding(const rf_chunk_writer *writer)
{
    return writer->values.distinct_count ? RF_ENCODING_RLE_DICTIONARY : RF_ENCODING_PLAIN;
}

static rf_status compress_body(rf_chunk_writer *writer, rf_slice *stored, rf_error *error)
{
    const rf_builder *body = &writer->body;
    if (body->failed)
        return rf_out_of_memory(error);
    *stored = (rf_slice){(const uint8_t *)body->data, body->size};
    if (writer->codec == RF_CODEC_NONE)
        return RF_OK;
    stored->size = rf_compress_bound(body->size);
    RF_TRY(rf_buffer_reserve(&writer->compressed, stored->size, 0, error));
    stored->data = writer->compressed.data;
    return rf_compress(writer->codec, body->data, body->size, writer->compressed.data,
                       &stored->size, error);
}

/* Writes `body` as a page of `count` entries, and empties it. */
static rf_status write_page(rf_chunk_writer *writer, rf_page_kind kind, int64_t count,
                            rf_error *error)
{
    rf_slice stored;
    RF_TRY(compress_body(writer, &stored, error));
    writer->header.size = 0;
    rf_struct_writer header = {.out = &writer->header};
    rf_put_i32(&header, 1, (int32_t)kind);
    rf_put_i32(&header, 2, (int32_t)writer->body.size);
    rf_put_i32(&header, 3, (int32_t)stored.size);
    rf_put_i32(&header, 4, (int32_t)rf_crc32(0, stored.data, stored.size));
    rf_struct_writer details = rf_put_struct(&header, kind == RF_PAGE_DATA ? 5 : 7);
    rf_put_i32(&details, 1, (int32_t)count);
    rf_put_i32(&details, 2,
               kind == RF_PAGE_DATA ? (int32_t)data_encoding(writer) : RF_ENCODING_PLAIN);
    if (kind == RF_PAGE_DATA) {
        rf_put_i32(&details, 3, RF_ENCODING_RLE);
        rf_put_i32(&details, 4, RF_ENCODING_RLE);
    }
    rf_put_end(&details);
    rf_put_end(&header);
    writer->totals.uncompressed_size += (int64_t)(writer->header.size + writer->body.size);
    writer->body.size = 0;
    RF_TRY(rf_sink_add_built(writer->sink, &writer->header, error));
    return rf_sink_add(writer->sink, stored.data, stored.size, error);
}

static void add_levels(rf_builder *body, const uint8_t *levels, int64_t count, int highest)
{
    if (highest == 0)
        return;
    uint32_t size = 0;
    const size_t start = body->size;
    rf_builder_add(body, &size, sizeof size);
    rf_add_level_runs(body, levels, count, rf_bits_for((uint32_t)highest));
    size = (uint32_t)(body->size - start - sizeof size);
    if (!body->failed)
        memcpy(body->data + start, &size, sizeof size);
}

/* Adds the page's levels to the chunk's histogram, and returns how many have a value. */
static int64_t count_levels(chunk_totals *totals, const rf_shredded *levels)
{
    const uint8_t *definitions = levels->definitions.data;
    const uint8_t highest = (uint8_t)totals->max_definition;
    int64_t values = 0;
    for (int64_t i = 0; i < levels->count; i++)
        values += definitions[i] == highest;
    for (int64_t i = 0; i < levels->count && values < levels->count; i++)
        totals->definitions[definitions[i]] += definitions[i] != highest;
    totals->definitions[highest] += values;
    totals->entries += levels->count;
    return values;
}

static void index_page(rf_chunk_writer *writer, int64_t offset, int64_t first_row, int64_t count)
{
    chunk_totals *totals = &writer->totals;
    rf_struct_writer location = {.out = &writer->index[LOCATIONS]};
    rf_put_i64(&location, 1, offset);
    rf_put_i32(&location, 2, (int32_t)(writer->sink->position - offset));
    rf_put_i64(&location, 3, first_row);
    rf_put_end(&location);

    const rf_extremes extremes =
        rf_find_extremes(&writer->values, totals->next_value, totals->next_value + count);
    totals->extremes = rf_merge_extremes(&writer->values, totals->extremes, extremes);
    rf_written_bound min = {0}, max = {0};
    totals->unbounded |= count > 0 && !rf_written_bounds(&writer->values, extremes, &min, &max);
    rf_add_byte(&writer->index[NULL_PAGES], count == 0 ? RF_THRIFT_TRUE : RF_THRIFT_FALSE);
    rf_add_binary(&writer->index[MINIMA], rf_written_bytes(&min));
    rf_add_binary(&writer->index[MAXIMA], rf_written_bytes(&max));
    rf_add_integer(&writer->index[NULL_COUNTS], writer->levels.count - count);
    totals->pages++;
}

static rf_status write_rows(rf_chunk_writer *writer, const rf_branch *branch, int64_t first,
                            int64_t stop, rf_error *error)
{
    chunk_totals *totals = &writer->totals;
    const rf_stored_values *values = &writer->values;
    const rf_shredded *levels = &writer->levels;
    RF_TRY(rf_shred(branch, first, stop, &writer->levels, error));
    const int64_t count = count_levels(totals, levels);
    assert(totals->next_value + count <= values->count);
    add_levels(&writer->body, levels->repetitions.data, levels->count, totals->max_repetition);
    add_levels(&writer->body, levels->definitions.data, levels->count, totals->max_definition);
    if (values->distinct_count) {
        rf_add_byte(&writer->body, (uint8_t)rf_index_bits(values));
        rf_add_index_runs(&writer->body,
                          (const uint32_t *)values->indices.data + totals->next_value, count,
                          rf_index_bits(values));
    } else {
        rf_add_plain(&writer->body, values, totals->next_value, totals->next_value + count);
    }
    const int64_t offset = writer->sink->position;
    RF_TRY(write_page(writer, RF_PAGE_DATA, levels->count, error));
    index_page(writer, offset, first, count);
    totals->next_value += count;
    return RF_OK;
}

/* About the bytes of a page of these rows. */
static int64_t page_bytes(const rf_chunk_writer *writer, const rf_branch *branch, int64_t first,
                          int64_t stop)
{
    const rf_stored_values *values = &writer->values;
    const int64_t levels = rf_branch_entry_bound(branch, first, stop) / 4;
    const int64_t begin = rf_branch_leaf_row(branch, first), end = rf_branch_leaf_row(branch, stop);
    if (values->distinct_count)
        return levels + (end - begin) * rf_ceil_div(rf_index_bits(values), 8);
    if (!values->offsets)
        return levels + (end - begin) * values->stored.width;
    const int64_t *offsets = rf_branch_leaf(branch)->offsets.int64s;
    return levels + (end - begin) * 4 + offsets[end] - offsets[begin];
}

/* Where the page that starts at `first` ends. */
static int64_t page_stop(const rf_chunk_writer *writer, const rf_branch *branch, int64_t first)
{
    int64_t fitting = first + 1;
    int64_t last = rf_min(first + PAGE_ROWS, branch->steps[0].column->length);
    while (fitting < last) {
        const int64_t middle = last - (last - fitting) / 2;
        if (page_bytes(writer, branch, first, middle) <= PAGE_BYTES)
            fitting = middle;
        else
            last = middle - 1;
    }
    return fitting;
}

/* ---- Metadata ---- */

static void put_path(rf_struct_writer *metadata, const rf_branch *branch)
{
    int lists = 0;
    for (int i = 0; i < branch->length; i++)
        lists += rf_has_list_level(branch->steps[i].column->type);
    rf_put_list(metadata, 3, RF_THRIFT_BINARY, branch->length + lists);
    for (int i = 0; i < branch->length; i++) {
        rf_add_text(metadata->out, branch->steps[i].field->name);
        if (rf_has_list_level(branch->steps[i].column->type))
            rf_add_text(metadata->out, "list");
    }
}

static void put_statistics(rf_struct_writer *metadata, const rf_chunk_writer *writer)
{
    const chunk_totals *totals = &writer->totals;
    rf_struct_writer statistics = rf_put_struct(metadata, 12);
    rf_put_i64(&statistics, 3, totals->entries - writer->values.count);
    rf_written_bound min, max;
    if (rf_written_bounds(&writer->values, totals->extremes, &min, &max)) {
        rf_put_binary(&statistics, 5, rf_written_bytes(&max));
        rf_put_binary(&statistics, 6, rf_written_bytes(&min));
        rf_put_bool(&statistics, 7, max.exact);
        rf_put_bool(&statistics, 8, min.exact);
    }
    if (rf_is_float(writer->values.type))
        rf_put_i64(&statistics, 9, totals->extremes.nan_count);
    rf_put_end(&statistics);
}

static void add_page_count(rf_builder *out, rf_page_kind kind, rf_encoding encoding, int64_t count)
{
    rf_struct_writer pages = {.out = out};
    rf_put_i32(&pages, 1, (int32_t)kind);
    rf_put_i32(&pages, 2, (int32_t)encoding);
    rf_put_i32(&pages, 3, (int32_t)count);
    rf_put_end(&pages);
}

static void put_sizes(rf_struct_writer *metadata, const rf_chunk_writer *writer)
{
    const rf_stored_values *values = &writer->values;
    rf_struct_writer sizes = rf_put_struct(metadata, 16);
    if (values->offsets)
        rf_put_i64(&sizes, 1, values->offsets[values->count]);
    rf_put_list(&sizes, 3, RF_THRIFT_I64, writer->totals.max_definition + 1);
    for (int level = 0; level <= writer->totals.max_definition; level++)
        rf_add_integer(sizes.out, writer->totals.definitions[level]);
    rf_put_end(&sizes);
}

static void note_metadata(const rf_chunk_writer *writer, const rf_branch *branch)
{
    const chunk_totals *totals = &writer->totals;
    const bool coded = writer->values.distinct_count > 0;
    rf_builder *out = &writer->notes->metadata;
    rf_struct_writer metadata = {.out = out};
    rf_put_i32(&metadata, 1, (int32_t)writer->values.stored.physical);
    rf_put_list(&metadata, 2, RF_THRIFT_I32, 2 + coded);
    rf_add_integer(out, RF_ENCODING_PLAIN);
    rf_add_integer(out, RF_ENCODING_RLE);
    if (coded)
        rf_add_integer(out, RF_ENCODING_RLE_DICTIONARY);
    put_path(&metadata, branch);
    rf_put_i32(&metadata, 4, (int32_t)writer->codec);
    rf_put_i64(&metadata, 5, totals->entries);
    rf_put_i64(&metadata, 6, totals->uncompressed_size);
    rf_put_i64(&metadata, 7, writer->sink->position - totals->start);
    rf_put_i64(&metadata, 9, totals->data_start);
    if (coded)
        rf_put_i64(&metadata, 11, totals->start);
    put_statistics(&metadata, writer);
    rf_put_list(&metadata, 13, RF_THRIFT_STRUCT, 1 + coded);
    if (coded)
        add_page_count(out, RF_PAGE_DICTIONARY, RF_ENCODING_PLAIN, 1);
    add_page_count(out, RF_PAGE_DATA, data_encoding(writer), totals->pages);
    put_sizes(&metadata, writer);
    rf_put_end(&metadata);
    writer->notes->uncompressed_bytes += totals->uncompressed_size;
}

static void note_page_index(const rf_chunk_writer *writer)
{
    enum { UNORDERED = 0 };
    const int64_t pages = writer->totals.pages;
    rf_struct_writer offsets = {.out = &writer->notes->offset_indexes};
    rf_put_items(&offsets, 1, RF_THRIFT_STRUCT, pages, &writer->index[LOCATIONS]);
    rf_put_end(&offsets);
    if (writer->totals.unbounded)
        return;
    rf_struct_writer bounds = {.out = &writer->notes->column_indexes};
    rf_put_items(&bounds, 1, RF_THRIFT_TRUE, pages, &writer->index[NULL_PAGES]);
    rf_put_items(&bounds, 2, RF_THRIFT_BINARY, pages, &writer->index[MINIMA]);
    rf_put_items(&bounds, 3, RF_THRIFT_BINARY, pages, &writer->index[MAXIMA]);
    rf_put_i32(&bounds, 4, UNORDERED);
    rf_put_items(&bounds, 5, RF_THRIFT_I64, pages, &writer->index[NULL_COUNTS]);
    rf_put_end(&bounds);
}

static rf_status name_column(const rf_branch *branch, rf_error *error)
{
    return rf_error_prefix(error, "column \"%s\"", branch->steps[0].field->name);
}

rf_status rf_write_chunk(rf_chunk_writer *writer, const rf_branch *branch, rf_error *error)
{
    writer->totals = (chunk_totals){.start = writer->sink->position,
                                    .max_definition = rf_branch_max_definition(branch),
                                    .max_repetition = rf_branch_max_repetition(branch),
                                    .extremes = RF_NO_EXTREMES};
    for (int i = 0; i < INDEX_LISTS; i++)
        writer->index[i].size = 0;
    if (rf_stored_values_set(&writer->values, rf_branch_leaf(branch), error) != RF_OK)
        return name_column(branch, error);
    if (writer->values.distinct_count) {
        rf_add_dictionary(&writer->body, &writer->values);
        RF_TRY(write_page(writer, RF_PAGE_DICTIONARY, writer->values.distinct_count, error));
    }
    writer->totals.data_start = writer->sink->position;
    for (int64_t first = 0, stop; first < branch->steps[0].column->length; first = stop) {
        stop = page_stop(writer, branch, first);
        if (page_bytes(writer, branch, first, stop) > MAX_PAGE_BYTES) {
            rf_error_set(error, RF_UNSUPPORTED, "one row takes more than 1 GiB. Split it.");
            return name_column(branch, error);
        }
        RF_TRY(write_rows(writer, branch, first, stop, error));
    }
    note_metadata(writer, branch);
    note_page_index(writer);
    return RF_OK;
}
