/* What a chunk's reader holds. chunk_reader.c changes it, and chunk_plan.c plans from it. */
#ifndef RF_PARQUET_CHUNK_STATE_H
#define RF_PARQUET_CHUNK_STATE_H

#include "parquet/dictionary_parts.h"
#include "parquet/page.h"
#include "parquet/page_map.h"
#include "parquet/page_tail.h"

/* All zeros may be pointed or trimmed. */
typedef struct rf_chunk_reader {
    rf_chunk chunk;
    rf_page_map *map;
    rf_shared_dictionary *dictionary; /* Not in the map while it stays in its file. */
    rf_dictionary_parts parts;
    rf_page page;              /* Its header is the latest page's, loaded or not. */
    rf_page_location location; /* Of that page. */
    rf_page_tail tail;
    int64_t rows_seen;    /* Rows below this are known to start in that page or earlier. */
    bool loaded;          /* The page is in memory, at `row`. */
    int64_t row;          /* The next to start. */
    rf_page_header ahead; /* The latest header that was read. */
} rf_chunk_reader;

#endif
