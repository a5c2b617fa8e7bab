/* Reads any rows of one leaf in one row group, page by page. */
#ifndef RF_PARQUET_CHUNK_READER_H
#define RF_PARQUET_CHUNK_READER_H

#include "parquet/dictionary_parts.h"
#include "parquet/page.h"
#include "parquet/page_map.h"

/* All zeros may be pointed or trimmed. */
typedef struct rf_chunk_reader {
    rf_chunk chunk;
    rf_page_map *map;
    rf_shared_dictionary *dictionary; /* Not in the map while it stays in its file. */
    rf_dictionary_parts parts;
    rf_page page;              /* Its header is the latest page's, loaded or not. */
    rf_page_location location; /* Of that page. */
    int64_t rows_seen;         /* Rows below this are known to start in that page or earlier. */
    bool loaded;               /* The page is in memory, at `row`. */
    int64_t row;               /* The next to start. */
    rf_page_header ahead;      /* The latest header that was read. */
} rf_chunk_reader;

/* Keeps the memory of the page, and nothing else. */
void rf_chunk_reader_point(rf_chunk_reader *reader, const rf_chunk *chunk, rf_page_map *map);
void rf_chunk_reader_trim(rf_chunk_reader *reader);
int64_t rf_chunk_reader_held(const rf_chunk_reader *reader);
/* As rf_cursor_suspend. */
void rf_chunk_reader_suspend(rf_chunk_reader *reader);

/* Appends at least one row to the path's columns. Messages name the page. */
rf_status rf_chunk_reader_read(rf_chunk_reader *reader, rf_input_file *source, int64_t first,
                               int64_t count, rf_path *path, rf_error *error);

/* As rf_cursor_plan. */
void rf_chunk_reader_plan(rf_chunk_reader *reader, int64_t first, int64_t count, bool remote,
                          rf_want_function want, void *context);

/* Whether there is an unread offset index, and no page is known to hold `row`. */
bool rf_chunk_reader_wants_index(const rf_chunk_reader *reader, int64_t row);

#endif
