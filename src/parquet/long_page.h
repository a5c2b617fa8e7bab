/* A page of many megabytes that stays in its file, and is read a stretch at a time.
 *
 * pyarrow checks a page's size every 1,024 values and DuckDB fills pages of 100 MB, so images and
 * embeddings often lie in pages far larger than what a stream takes for one window. Snappy's
 * writers compress each 64 KiB on its own, so a stretch needs only its own blocks. The format does
 * not promise that, and a page that is made otherwise is read whole. Zstd goes on from where it
 * was, or from the start. A page that is read back and forth is read whole too. */
#ifndef RF_PARQUET_LONG_PAGE_H
#define RF_PARQUET_LONG_PAGE_H

#include "parquet/zstd_stream.h"

/* Offsets count from the end of version 2's levels, which are never compressed. */
typedef struct rf_long_page {
    rf_page_input *input; /* Set by the reader for each call. */
    rf_page_header header;
    rf_codec codec;
    int64_t size;
    rf_buffer bytes;
    rf_extent held;   /* What `bytes` holds. */
    int64_t viewed;   /* Where the bytes that were asked for last end. */
    int64_t spent;    /* Bytes read so far, some of them again. */
    rf_buffer blocks; /* Of int64: where each of snappy's blocks starts in the file. */
    int64_t known;    /* Of those. */
    rf_zstd_stream zstd;
    rf_buffer entries; /* Of a dictionary, as uint32: where each string's length starts. */
    int64_t indexed;   /* Of those. */
    bool whole, failed;
} rf_long_page;

/* About what a page of this size holds between reads; INT64_MAX if it is read whole. */
int64_t rf_long_page_paused_bytes(rf_codec codec, int64_t size);

/* Gives NULL for a page that is better read whole. */
rf_status rf_long_page_open(rf_page_input *input, const rf_page_header *header, rf_long_page **page,
                            rf_error *error);
void rf_long_page_close(rf_long_page *page);
/* Gives back the memory of the bytes before `offset`. Views end. */
void rf_long_page_drop_before(rf_long_page *page, int64_t offset);
int64_t rf_long_page_held(const rf_long_page *page);

/* Where in the file the reading goes on, after the bytes that are held. */
int64_t rf_long_page_next_offset(const rf_long_page *page);

/* Gives `size` bytes from `offset` on, and any more that are at hand. They last until the next call
 * and are followed by RF_SLACK readable ones. RF_DAMAGED if the page ends before. */
rf_status rf_long_page_view(rf_long_page *page, int64_t offset, int64_t size, rf_slice *bytes,
                            rf_error *error);

/* Damage can make the values end early, and only the rest of the page shows it. Ends a view. */
rf_status rf_long_page_check_end(rf_long_page *page, rf_error *error);

/* One string of a dictionary, which lasts as a view does. */
rf_status rf_long_page_entry(rf_long_page *page, uint32_t index, rf_slice *string, rf_error *error);

#endif
