#include "parquet/page_search.h"

/* A header starts with its kind and its plain size: fields 1 and 2, which are small and of int32.
 */
enum { FIELD_OF_INT32 = 0x15, MOST_CANDIDATES = 8 };

bool rf_page_search_possible(const rf_chunk *chunk)
{
    const rf_leaf *leaf = chunk->leaf;
    return leaf->max_repetition == 0 && leaf->physical != RF_PHYSICAL_BYTES &&
           leaf->physical != RF_PHYSICAL_FIXED && chunk->data_pages > 0 &&
           chunk->offset_index.size == 0 && chunk->value_count == chunk->rows;
}

/* Gives no header, all zeros, unless a data page that ends by `end` could start at `offset`. */
static rf_status look_at(rf_page_input *input, int64_t offset, int64_t end, rf_page_header *header,
                         rf_error *error)
{
    const int64_t size = rf_min(RF_HEADER_PEEK, end - offset);
    rf_slice bytes;
    RF_TRY(rf_page_input_fetch(input, offset, size, &bytes, error));
    bytes.size = (size_t)size;
    if (rf_page_header_parse(bytes, offset, header) != RF_THRIFT_OK || !rf_page_has_data(header) ||
        rf_page_end(header) > end)
        *header = (rf_page_header){0};
    return RF_OK;
}

/* Moves `*offset` on to what looks like a header, or to `end`. */
static rf_status find_candidate(rf_page_input *input, int64_t *offset, int64_t end, rf_error *error)
{
    for (; *offset + 3 <= end; ++*offset) {
        rf_slice bytes;
        RF_TRY(rf_page_input_fetch(input, *offset, 3, &bytes, error));
        const size_t size = (size_t)rf_min((int64_t)bytes.size, end - *offset) - 2;
        const uint8_t *at = memchr(bytes.data, FIELD_OF_INT32, size);
        *offset += at ? at - bytes.data : (int64_t)size - 1;
        rf_page_header header = {0};
        if (at && at[2] == FIELD_OF_INT32)
            RF_TRY(look_at(input, *offset, end, &header, error));
        if (header.offset > 0)
            return RF_OK;
    }
    *offset = end;
    return RF_OK;
}

typedef struct page_chain {
    rf_page_location *pages; /* Their rows count from the first's. */
    size_t count, capacity;
    int64_t rows;
} page_chain;

/* Leaves the chain empty unless the headers from `offset` on lead exactly to `end`. */
static rf_status follow(rf_page_input *input, int64_t offset, int64_t end, page_chain *chain,
                        rf_error *error)
{
    for (chain->rows = 0; offset < end;) {
        rf_page_header header;
        RF_TRY(look_at(input, offset, end, &header, error));
        if (header.offset == 0) {
            chain->count = 0;
            break;
        }
        RF_TRY(rf_grow(&chain->pages, &chain->capacity, chain->count + 1, sizeof *chain->pages,
                       error));
        chain->pages[chain->count++] = (rf_page_location){.offset = offset, .row = chain->rows};
        chain->rows += header.entries;
        offset = rf_page_end(&header);
    }
    return RF_OK;
}

rf_status rf_page_search(rf_page_input *input, rf_page_map *map, int64_t offset,
                         rf_page_location end, rf_error *error)
{
    page_chain chain = {0};
    rf_status status = RF_OK;
    for (int tried = 0; status == RF_OK && chain.count == 0 && tried < MOST_CANDIDATES; tried++) {
        status = find_candidate(input, &offset, end.offset, error);
        if (status == RF_OK)
            status = follow(input, offset++, end.offset, &chain, error);
    }
    for (size_t i = 0; status == RF_OK && chain.rows < end.row && i < chain.count; i++) {
        const int64_t row = end.row - chain.rows + chain.pages[i].row;
        status = rf_page_map_learn(map, (rf_page_location){chain.pages[i].offset, row, row}, error);
    }
    rf_free(chain.pages);
    return status;
}
