/* Decodes any rows of one top-level column of one row group. Between reads a cursor holds a page
 * of each leaf, and its share of their dictionaries. One thread uses it at a time.
 * Messages name the column and the page, but not the file; the caller adds that. */
#ifndef RF_PARQUET_CURSOR_H
#define RF_PARQUET_CURSOR_H

#include "column/column.h"
#include "parquet/footer.h"

/* What cursors learn about one column of one row group and share: where its pages lie, and the
 * dictionaries that are in use. Its keeper zeroes it and frees it after the last cursor has moved
 * on. Many threads may use it at once. */
typedef struct rf_page_maps {
    struct rf_page_map *_Atomic leaves;
} rf_page_maps;

void rf_page_maps_free(rf_page_maps *maps);

typedef struct rf_cursor rf_cursor;

/* A cursor that points nowhere yet. */
rf_status rf_cursor_open(rf_cursor **cursor, rf_error *error);
void rf_cursor_close(rf_cursor *cursor);

/* Turns to a column of a row group, of any file; free if it is there already. Nothing is read.
 * `projection` is NULL, or a copy of the column's node in which structs may lack fields and have
 * other names, and leaves may be converted otherwise. Cursors that share `maps` convert alike.
 * `footer`, `projection` and `maps` must last until the next move. With NULL `maps`, the cursor
 * keeps its own. After a failure it points nowhere. */
rf_status rf_cursor_move(rf_cursor *cursor, const rf_footer *footer, int32_t group, int32_t column,
                         const rf_schema_node *projection, rf_page_maps *maps, rf_error *error);

/* Appends `count` rows from row `first` of the row group to `out`, whose type equals the column's
 * or its projection's. Any rows may be asked for; the next are cheapest. After a failure, clear
 * or free `out`; the cursor may be used again. */
rf_status rf_cursor_read(rf_cursor *cursor, rf_input_file *source, int64_t first, int64_t count,
                         rf_column *out, rf_error *error);

/* The bytes of pages and dictionaries that it holds. */
int64_t rf_cursor_held(const rf_cursor *cursor);
/* The bytes that it takes besides. */
int64_t rf_cursor_size(const rf_cursor *cursor);
/* Frees them, and remembers the place. */
void rf_cursor_trim(rf_cursor *cursor);
/* Frees only those that are about as quick to read again as to keep. */
void rf_cursor_suspend(rf_cursor *cursor);

/* Hears of bytes that a read will need, and of where those of later rows end. Those that are
 * `passing` hold earlier rows, whose pages must be stepped through. */
typedef void (*rf_want_function)(void *context, rf_extent extent, int64_t limit, bool passing);

/* Tells which bytes reading these rows will need, beyond what is held: exactly where the pages are
 * known, else by a generous estimate. It reads nothing, and extents may overlap. `remote` is the
 * source's. */
void rf_cursor_plan(rf_cursor *cursor, int64_t first, int64_t count, bool remote,
                    rf_want_function want, void *context);

/* Tells the offset indexes that a plan for rows from `first` on would gain from. Fetch those, call
 * rf_cursor_load_index, and plan afterwards. A read loads them by itself when it must seek. */
void rf_cursor_plan_index(rf_cursor *cursor, int64_t first, rf_want_function want, void *context);
rf_status rf_cursor_load_index(rf_cursor *cursor, rf_input_file *source, int64_t first,
                               rf_error *error);

#endif
