/* Where a chunk's rows lie, as far as is known. A reader and the plan of its reads must agree. */
#ifndef RF_PARQUET_CHUNK_PLAN_H
#define RF_PARQUET_CHUNK_PLAN_H

#include "parquet/chunk_state.h"
#include "parquet/page_input.h"

enum { RF_LEAST_LONG_ENTRY = 512 }; /* Of a dictionary that is read a stretch at a time. */

static inline int64_t claimed_end(const rf_chunk *chunk)
{
    return chunk->pages.offset + chunk->pages.size;
}

static inline bool is_flat(const rf_chunk_reader *reader)
{
    return reader->chunk.leaf->max_repetition == 0;
}

static inline rf_long_page *long_dictionary(const rf_chunk_reader *reader)
{
    return reader->dictionary ? reader->dictionary->dictionary.long_page : NULL;
}

static inline rf_page_location location_after(rf_page_location location,
                                              const rf_page_header *header, int64_t rows)
{
    const int64_t entries = rf_page_has_data(header) ? header->entries : 0;
    return (rf_page_location){rf_page_end(header), location.row + rows,
                              location.entry < 0 ? -1 : location.entry + entries};
}

static inline bool starts_in_page(const rf_chunk_reader *reader, int64_t row)
{
    return row >= reader->location.row && row < reader->rows_seen;
}

/* The nearest known locations on either side of the start of `row`. */
static inline void surround(const rf_chunk_reader *reader, int64_t row, rf_page_location *before,
                            rf_page_location *after)
{
    const rf_chunk *chunk = &reader->chunk;
    *before = (rf_page_location){.offset = chunk->pages.offset};
    *after = (rf_page_location){claimed_end(chunk), chunk->rows, chunk->value_count};
    if (row >= reader->location.row)
        *before = reader->location;
    if (is_flat(reader) && reader->rows_seen > 0 && row >= reader->rows_seen)
        *before = location_after(*before, &reader->page.header, reader->page.header.entries);
    rf_page_map_narrow(reader->map, row, before, after);
    if (starts_in_page(reader, row))
        after->offset = rf_page_end(&reader->page.header);
    after->offset = rf_max(after->offset, before->offset);
}

/* Where `row` would start if the rows between two locations were all of a size. */
static inline int64_t interpolate(rf_page_location before, rf_page_location after, int64_t row)
{
    if (row >= after.row)
        return after.offset;
    return before.offset +
           rf_scale(after.offset - before.offset, row - before.row, after.row - before.row);
}

/* Whether its pages are, or are likely to be, read a stretch at a time. */
bool rf_chunk_has_long_pages(const rf_chunk_reader *reader);

/* Where to search for the page of `row` in a store, or 0 if a walk from `before` fetches less. */
int64_t rf_chunk_search_start(const rf_chunk_reader *reader, rf_page_location before,
                              rf_page_location after, int64_t row);

/* As rf_cursor_plan. */
void rf_chunk_reader_plan(rf_chunk_reader *reader, int64_t first, int64_t count, bool remote,
                          rf_want_function want, void *context);

#endif
