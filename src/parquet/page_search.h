/* Finds pages in a chunk that has no offset index, without the pages before them.
 *
 * A walk by headers from the chunk's start fetches every byte on its way. Near the end it is
 * cheaper to find a header by its looks, follow the headers from there to a known location, and
 * count the rows backwards. Bytes that only look like a header do not lead exactly there. */
#ifndef RF_PARQUET_PAGE_SEARCH_H
#define RF_PARQUET_PAGE_SEARCH_H

#include "parquet/page_input.h"
#include "parquet/page_map.h"

/* Headers must tell the rows, and the footer the true end. Strings are left out, because anybody's
 * upload may hold forged headers. */
bool rf_page_search_possible(const rf_chunk *chunk);

/* Tells `map` of the pages that start from `offset` on and before `end`, if it can find them. */
rf_status rf_page_search(rf_page_input *input, rf_page_map *map, int64_t offset,
                         rf_page_location end, rf_error *error);

#endif
