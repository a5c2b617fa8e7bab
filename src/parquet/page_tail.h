/* Putting a page of dictionary indices aside, so that only its unread end is read again.
 *
 * A wide table's streams cannot all keep their pages between windows, and a window may take only a
 * part of one. Indices that hardly repeat do not compress, so they lie in the file as they are. */
#ifndef RF_PARQUET_PAGE_TAIL_H
#define RF_PARQUET_PAGE_TAIL_H

#include "parquet/page.h"

/* All zeros is a page that is whole, and cannot be put aside. */
typedef struct rf_page_tail {
    int64_t verbatim; /* So many of the page's last bytes are also its last in the file. */
    int64_t next_run; /* Where the indices' next run starts among those, while it is aside. */
    bool is_aside;    /* The page has its position, but no bytes. */
    bool is_partial;  /* The page has lost its start, and so cannot go back. */
} rf_page_tail;

/* For a page that has just been loaded through `input`. */
rf_page_tail rf_page_tail_find(const rf_page *page, const rf_page_input *input);
/* Frees the page's bytes if the rest of it has no nulls and is verbatim; otherwise false. */
bool rf_page_put_aside(rf_page *page, rf_page_tail *tail);
rf_status rf_page_take_up(rf_page *page, rf_page_tail *tail, rf_input_file *source,
                          rf_error *error);

#endif
