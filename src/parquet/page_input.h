/* Gets a chunk's pages out of a source, for the length of one call: no cursor keeps stored bytes.
 */
#ifndef RF_PARQUET_PAGE_INPUT_H
#define RF_PARQUET_PAGE_INPUT_H

#include "base/buffer.h"
#include "base/math.h"
#include "parquet/footer.h"
#include "parquet/page_header.h"

/* Bytes read for a header, or past a page for the next one. Longer headers take another read. */
enum { RF_HEADER_PEEK = 1024 };

#define RF_MAX_HEADER_BYTES (16 * RF_MIB)
/* A page may be as large as the format allows, 2 GiB, unless it is this large and this sparse. */
#define RF_LARGE_PAGE_BYTES (512 * RF_MIB)
enum { RF_MAX_LARGE_PAGE_RATIO = 1000 };

/* Set the first three fields, and zero the rest. */
typedef struct rf_page_input {
    rf_input_file *source;
    const rf_chunk *chunk;
    int64_t read_until; /* Reads go on to here, a few MiB at a time, where that saves requests. */
    rf_buffer window;
    rf_extent held; /* What the window holds. */
    rf_buffer levels;
} rf_page_input;

void rf_page_input_free(rf_page_input *input);

/* Gives at least `size` stored bytes from `offset`, which lie inside the chunk's limit. They last
 * until the next call. */
rf_status rf_page_input_fetch(rf_page_input *input, int64_t offset, int64_t size, rf_slice *bytes,
                              rf_error *error);

rf_codec rf_page_codec(const rf_chunk *chunk, const rf_page_header *header);

/* The page lies inside the chunk's limit, and its sizes are within ours. */
rf_status rf_read_page_header(rf_page_input *input, int64_t offset, rf_page_header *header,
                              rf_error *error);

/* Verifies and decompresses a page into `out`. If the header that follows came along with it, it
 * is put in `next`, which may be NULL. */
rf_status rf_read_page(rf_page_input *input, const rf_page_header *header, rf_buffer *out,
                       size_t *size, rf_page_header *next, rf_error *error);

/* Gets a data page's repetition levels, in the hybrid encoding, without the rest of it. They last
 * until the next call. `levels->data` is NULL where only the whole page can give them. */
rf_status rf_read_page_repetitions(rf_page_input *input, const rf_page_header *header,
                                   rf_slice *levels, rf_error *error);

#endif
