/* Reads any rows of one leaf in one row group, page by page. */
#ifndef RF_PARQUET_CHUNK_READER_H
#define RF_PARQUET_CHUNK_READER_H

#include "parquet/chunk_state.h"

/* Keeps the memory of the page, and nothing else. */
void rf_chunk_reader_point(rf_chunk_reader *reader, const rf_chunk *chunk, rf_page_map *map);
void rf_chunk_reader_trim(rf_chunk_reader *reader);
int64_t rf_chunk_reader_held(const rf_chunk_reader *reader);
/* As rf_cursor_suspend. */
void rf_chunk_reader_suspend(rf_chunk_reader *reader);

/* Appends at least one row to the path's columns. Messages name the page. */
rf_status rf_chunk_reader_read(rf_chunk_reader *reader, rf_input_file *source, int64_t first,
                               int64_t count, rf_path *path, rf_error *error);

/* Whether there is an unread offset index, and no page is known to hold `row`. */
bool rf_chunk_reader_wants_index(const rf_chunk_reader *reader, int64_t row);

#endif
