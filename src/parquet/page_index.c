/* The OffsetIndex and ColumnIndex structs, checked against their chunk before anything uses them.
 */
#include "parquet/page_index.h"

enum { MAX_INDEX_BYTES = 64 << 20, LEAST_LOCATION_BYTES = 7 };

/* Leaves `*bytes` NULL if there is nothing to read. The caller frees them, also on failure. */
static rf_status read_extent(rf_input_file *source, rf_extent extent, uint8_t **bytes,
                             rf_error *error)
{
    *bytes = NULL;
    if (extent.size == 0 || extent.size > MAX_INDEX_BYTES)
        return RF_OK;
    *bytes = rf_alloc_raw((size_t)extent.size);
    if (!*bytes)
        return rf_out_of_memory(error);
    return source->read(source, extent.offset, (size_t)extent.size, *bytes, error);
}

void rf_offset_index_free(rf_offset_index *index)
{
    rf_free(index->first_rows);
    rf_free(index->pages);
    *index = (rf_offset_index){0};
}

static void read_location(rf_thrift *in, rf_extent *page, int64_t *first_row)
{
    *first_row = -1;
    for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);) {
        if (field.id == 1)
            page->offset = rf_thrift_i64(in, field.type);
        else if (field.id == 2)
            page->size = rf_thrift_i32(in, field.type);
        else if (field.id == 3)
            *first_row = rf_thrift_i64(in, field.type);
        else
            rf_thrift_skip(in, field.type);
    }
}

static bool fits_chunk(const rf_offset_index *index, const rf_chunk *chunk)
{
    const int64_t end = chunk->pages.offset + chunk->pages.size;
    int64_t position = chunk->pages.offset;
    for (int32_t i = 0; i < index->count; i++) {
        const rf_extent page = index->pages[i];
        if (page.offset < position || page.size <= 0 || page.size > end - page.offset ||
            index->first_rows[i] > index->first_rows[i + 1])
            return false;
        position = page.offset + page.size;
    }
    return index->first_rows[0] == 0;
}

rf_status rf_offset_index_parse(rf_slice bytes, const rf_chunk *chunk, rf_offset_index *index,
                                rf_error *error)
{
    *index = (rf_offset_index){0};
    rf_thrift in = rf_thrift_over(bytes.data, bytes.size);
    rf_thrift_field field = {0};
    while (rf_thrift_next(&in, &field) && field.id != 1)
        rf_thrift_skip(&in, field.type);
    const int32_t count = rf_thrift_list(&in, field.type, RF_THRIFT_STRUCT);
    if (count == 0 || (size_t)count > bytes.size / LEAST_LOCATION_BYTES)
        return RF_OK;
    index->count = count;
    index->first_rows = rf_alloc((size_t)count + 1, sizeof *index->first_rows);
    index->pages = rf_alloc((size_t)count, sizeof *index->pages);
    if (!index->first_rows || !index->pages) {
        rf_offset_index_free(index);
        return rf_out_of_memory(error);
    }
    for (int32_t i = 0; i < count; i++)
        read_location(&in, &index->pages[i], &index->first_rows[i]);
    index->first_rows[count] = chunk->rows;
    if (in.state != RF_THRIFT_OK || !fits_chunk(index, chunk))
        rf_offset_index_free(index);
    return RF_OK;
}

rf_status rf_offset_index_read(rf_input_file *source, const rf_chunk *chunk, rf_offset_index *index,
                               rf_error *error)
{
    *index = (rf_offset_index){0};
    uint8_t *bytes;
    rf_status status = read_extent(source, chunk->offset_index, &bytes, error);
    if (status == RF_OK && bytes)
        status = rf_offset_index_parse((rf_slice){bytes, (size_t)chunk->offset_index.size}, chunk,
                                       index, error);
    rf_free(bytes);
    return status;
}

void rf_column_index_free(rf_column_index *index)
{
    rf_free(index->pages);
    rf_free(index->bytes);
    *index = (rf_column_index){0};
}

/* A reader at the first item of each list of a ColumnIndex. One that is absent has no bytes. */
typedef struct page_lists {
    rf_thrift null_pages, minima, maxima, null_counts, nan_counts;
} page_lists;

static rf_thrift open_list(rf_thrift *in, rf_thrift_type type, rf_thrift_type item, int32_t count)
{
    const rf_slice bytes = rf_thrift_raw(in, type);
    rf_thrift list = rf_thrift_over(bytes.data, bytes.size);
    return rf_thrift_list(&list, type, item) == count ? list : (rf_thrift){0};
}

static bool open_lists(rf_slice bytes, int32_t count, page_lists *lists)
{
    *lists = (page_lists){0};
    rf_thrift in = rf_thrift_over(bytes.data, bytes.size);
    for (rf_thrift_field field = {0}; rf_thrift_next(&in, &field);) {
        if (field.id == 1)
            lists->null_pages = open_list(&in, field.type, RF_THRIFT_TRUE, count);
        else if (field.id == 2)
            lists->minima = open_list(&in, field.type, RF_THRIFT_BINARY, count);
        else if (field.id == 3)
            lists->maxima = open_list(&in, field.type, RF_THRIFT_BINARY, count);
        else if (field.id == 5)
            lists->null_counts = open_list(&in, field.type, RF_THRIFT_I64, count);
        else if (field.id == 8)
            lists->nan_counts = open_list(&in, field.type, RF_THRIFT_I64, count);
        else
            rf_thrift_skip(&in, field.type);
    }
    return in.state == RF_THRIFT_OK && lists->null_pages.at && lists->minima.at && lists->maxima.at;
}

static rf_claims next_claims(page_lists *lists, int64_t rows)
{
    rf_claims claims = {.rows = rows};
    claims.min = rf_thrift_binary(&lists->minima, RF_THRIFT_BINARY);
    claims.max = rf_thrift_binary(&lists->maxima, RF_THRIFT_BINARY);
    if (claims.max.size == 0) /* The lists have no other way to leave a bound out. */
        claims.max = (rf_slice){0};
    claims.null_count = lists->null_counts.at ? rf_thrift_zigzag(&lists->null_counts) : -1;
    claims.nan_count = lists->nan_counts.at ? rf_thrift_zigzag(&lists->nan_counts) : -1;
    /* Some writers flag any page that has no bounds, so only its count shows that it is all null.
     */
    if (rf_thrift_byte(&lists->null_pages) == RF_THRIFT_TRUE) {
        claims.min = claims.max = (rf_slice){0};
        claims.null_count = claims.null_count == rows ? rows : -1;
    } else if (claims.null_count == rows) {
        claims.null_count = -1;
    }
    return claims;
}

static rf_status parse_column_index(const rf_footer *footer, const rf_chunk *chunk,
                                    const rf_offset_index *offsets, rf_column_index *index,
                                    rf_error *error)
{
    page_lists lists;
    const rf_slice bytes = {index->bytes, (size_t)chunk->column_index.size};
    if (!open_lists(bytes, offsets->count, &lists))
        return RF_OK;
    index->pages = rf_alloc((size_t)offsets->count, sizeof *index->pages);
    if (!index->pages)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < offsets->count; i++) {
        const int64_t rows = offsets->first_rows[i + 1] - offsets->first_rows[i];
        const rf_claims claims = next_claims(&lists, rows);
        rf_bounds_from(footer, chunk->leaf, &claims, &index->pages[i]);
    }
    index->count = offsets->count;
    return RF_OK;
}

rf_status rf_column_index_read(rf_input_file *source, const rf_footer *footer,
                               const rf_chunk *chunk, const rf_offset_index *offsets,
                               rf_column_index *index, rf_error *error)
{
    *index = (rf_column_index){0};
    if (offsets->count == 0)
        return RF_OK;
    rf_status status = read_extent(source, chunk->column_index, &index->bytes, error);
    if (status == RF_OK && index->bytes)
        status = parse_column_index(footer, chunk, offsets, index, error);
    if (index->count == 0)
        rf_column_index_free(index);
    return status;
}
