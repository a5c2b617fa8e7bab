/* Tells which bytes a read will need. Reads do not depend on it, and fetch what it has missed. */
#include "parquet/chunk_plan.h"

#include "parquet/page_search.h"

#define STRETCH_MARGIN (192 * RF_KIB) /* A codec's block, and some. */

/* The stored size to expect of a page that has not been seen. */
static int64_t page_size_guess(const rf_chunk_reader *reader)
{
    const rf_chunk *chunk = &reader->chunk;
    const int64_t seen = rf_max(reader->page.header.stored_size, reader->ahead.stored_size);
    if (chunk->data_pages > 0)
        return rf_max(seen, chunk->pages.size / chunk->data_pages);
    return seen > 0 ? seen : RF_MIB;
}

/* The dictionary has no rows, so it has no part in where a row is likely to be. */
static int64_t likely_offset(const rf_chunk *chunk, rf_page_location before, rf_page_location after,
                             int64_t row)
{
    const int64_t first_data = chunk->pages.offset + chunk->dictionary_size;
    before.offset = rf_clamp(first_data, before.offset, after.offset);
    return interpolate(before, after, row);
}

/* Where reading stops once it has the page that `row` starts in. */
static int64_t planned_end(const rf_chunk_reader *reader, int64_t row)
{
    rf_page_location before;
    rf_page_location after;
    surround(reader, row, &before, &after);
    if (after.entry < 0 || starts_in_page(reader, row))
        return after.offset;
    const int64_t guess = likely_offset(&reader->chunk, before, after, row);
    const int64_t margin =
        rf_min((guess - before.offset) / 8, RF_MIB) + 2 * page_size_guess(reader);
    return rf_min(guess + margin, after.offset);
}

static bool may_need_dictionary(const rf_chunk_reader *reader, int64_t first)
{
    const uint32_t coded = 1U << RF_ENCODING_PLAIN_DICTIONARY | 1U << RF_ENCODING_RLE_DICTIONARY;
    const bool given_up = reader->rows_seen > 0 && first >= reader->location.row &&
                          !rf_uses_dictionary(reader->page.header.encoding);
    const bool has_one = reader->chunk.dictionary_size > 0 || (reader->chunk.encodings & coded);
    return has_one && !given_up && !reader->dictionary;
}

static void want_through(const rf_chunk *chunk, int64_t from, int64_t end, rf_want_function want,
                         void *context)
{
    const int64_t limit = claimed_end(chunk);
    if (from < rf_min(end, limit))
        want(context, (rf_extent){from, rf_min(end + RF_HEADER_PEEK + 1, limit) - from}, limit,
             false);
}

/* ---- Long pages ---- */

static bool is_long(const rf_chunk *chunk, int64_t size)
{
    return rf_long_page_paused_bytes(chunk->codec, size) != INT64_MAX;
}

static bool has_long_dictionary(const rf_chunk_reader *reader)
{
    const rf_chunk *chunk = &reader->chunk;
    if (reader->dictionary)
        return long_dictionary(reader) && is_long(chunk, long_dictionary(reader)->size);
    return is_long(chunk, chunk->dictionary_size) && chunk->leaf->physical == RF_PHYSICAL_BYTES &&
           chunk->pages.size / RF_LEAST_LONG_ENTRY >= chunk->value_count &&
           !reader->map->dictionary_revisited;
}

bool rf_chunk_has_long_pages(const rf_chunk_reader *reader)
{
    const rf_long_page *page = reader->page.long_page;
    if (reader->loaded && !rf_uses_dictionary(reader->page.header.encoding))
        return page && !page->whole && is_long(&reader->chunk, page->size);
    const rf_chunk *chunk = &reader->chunk;
    return has_long_dictionary(reader) ||
           (chunk->dictionary_coded != chunk->data_pages && chunk->data_pages > 0 &&
            is_long(chunk, (chunk->pages.size - chunk->dictionary_size) / chunk->data_pages));
}

/* The rows are taken to be spread evenly over the bytes, a dictionary's included. What lies before
 * them in their page is passed, since values and blocks are found only from its start. */
static void plan_stretch(const rf_chunk_reader *reader, int64_t first, int64_t count,
                         rf_want_function want, void *context)
{
    const rf_chunk *chunk = &reader->chunk;
    rf_page_location before = {.offset = chunk->pages.offset};
    rf_page_location after = {claimed_end(chunk), chunk->rows, chunk->value_count};
    rf_page_map_narrow(reader->map, first, &before, &after);
    const rf_long_page *page = reader->page.long_page;
    page = page ? page : long_dictionary(reader);
    if (page && reader->loaded && starts_in_page(reader, first) && first >= reader->row) {
        before = (rf_page_location){.offset = rf_long_page_next_offset(page), .row = reader->row};
    } else if (before.row == 0 && has_long_dictionary(reader)) {
        before.offset = chunk->pages.offset;
        const int64_t indices = chunk->pages.offset + chunk->dictionary_size;
        want_through(chunk, indices, indices + 4 * rf_min(chunk->rows, 4 * RF_KIB), want, context);
    }
    after.offset = rf_max(after.offset, before.offset);
    const int64_t at = interpolate(before, after, first);
    const int64_t near = rf_max(before.offset, at - STRETCH_MARGIN);
    const int64_t longest = rf_max(2 * page_size_guess(reader), chunk->dictionary_size);
    const int64_t from = rf_max(before.offset, at - longest);
    if (from < near && near <= claimed_end(chunk))
        want(context, (rf_extent){from, near - from}, claimed_end(chunk), true);
    const int64_t size = rf_scale(chunk->pages.size, count, chunk->rows);
    want_through(chunk, near, at + size + size / 8 + STRETCH_MARGIN, want, context);
}

/* ---- Whole pages ---- */

int64_t rf_chunk_search_start(const rf_chunk_reader *reader, rf_page_location before,
                              rf_page_location after, int64_t row)
{
    const rf_chunk *chunk = &reader->chunk;
    if (!rf_page_search_possible(chunk) || rf_chunk_has_long_pages(reader))
        return 0;
    const int64_t page_size = chunk->pages.size / chunk->data_pages;
    const int64_t start = likely_offset(chunk, before, after, row) - 2 * page_size;
    const int64_t walked = start - likely_offset(chunk, before, after, before.row);
    return walked > after.offset - start && start < after.offset ? start : 0;
}

void rf_chunk_reader_plan(rf_chunk_reader *reader, int64_t first, int64_t count, bool remote,
                          rf_want_function want, void *context)
{
    const rf_chunk *chunk = &reader->chunk;
    const bool in_stretches = rf_chunk_has_long_pages(reader);
    if (may_need_dictionary(reader, first) && !has_long_dictionary(reader)) {
        const int64_t end = chunk->dictionary_size > 0
                                ? chunk->pages.offset + chunk->dictionary_size
                                : planned_end(reader, 0);
        want_through(chunk, chunk->pages.offset, end, want, context);
    }
    if (in_stretches) {
        plan_stretch(reader, first, count, want, context);
        return;
    }
    rf_page_location before;
    rf_page_location after;
    surround(reader, first, &before, &after);
    const bool held = reader->loaded && starts_in_page(reader, first);
    /* A list ends where the next row starts. */
    const int64_t last = first + count - is_flat(reader);
    int64_t from = held ? rf_page_end(&reader->page.header) : before.offset;
    const int64_t near = likely_offset(chunk, before, after, first) - page_size_guess(reader);
    const int64_t end = last < chunk->rows ? planned_end(reader, last) : claimed_end(chunk);
    const int64_t search =
        remote && !held ? rf_chunk_search_start(reader, before, after, first) : 0;
    if (search > 0) {
        from = search;
        if (end < after.offset && after.offset <= claimed_end(chunk))
            want(context, (rf_extent){end, after.offset - end}, claimed_end(chunk), true);
    } else if (!held && from < near && near <= claimed_end(chunk)) {
        want(context, (rf_extent){from, near - from}, claimed_end(chunk), true);
        from = near;
    }
    want_through(chunk, from, end, want, context);
}
