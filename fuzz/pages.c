/* Takes the input as a Parquet file and decodes each column, whole and in scattered ranges. What
 * decodes must keep a column's invariants, and the ranges must agree with the whole. Each chunk is
 * also searched for pages, from offsets that a reader would choose only in a far larger file. */
#include "../tests/c/bytes_source.h"
#include "../tests/c/column_checks.h"
#include "base/random.h"
#include "parquet/cursor.h"
#include "parquet/page_search.h"

/* A tiny valid file may hold billions of nulls; decoding them is slow, but no bug. */
enum { MOST_CHUNKS = 16, MOST_ENTRIES = 20000, MOST_BYTES = 8 << 20, RANGES = 6 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct trial {
    bytes_source file;
    const rf_footer *footer;
    int32_t group, column;
    bool indexed; /* A page index can lie in ways that only reading everything would show. */
} trial;

static int64_t bytes_of_null(const rf_type *type)
{
    int64_t bytes = type->width + 1;
    for (int32_t i = 0; i < type->field_count; i++)
        bytes += bytes_of_null(type->fields[i].type);
    return rf_min(bytes * rf_max(type->list_size, 1), MOST_BYTES);
}

static bool is_affordable(trial *self)
{
    const rf_schema_node *node = &self->footer->schema->columns[self->column];
    int64_t entries = 0;
    for (int32_t i = 0; i < node->leaf_count && entries <= MOST_ENTRIES; i++) {
        rf_chunk chunk;
        rf_error error;
        if (rf_footer_chunk(self->footer, self->group, node->first_leaf + i, &chunk, &error))
            return false;
        entries += chunk.value_count;
        self->indexed |= chunk.offset_index.size > 0;
    }
    return entries > 0 && entries <= MOST_ENTRIES &&
           entries * bytes_of_null(node->type) < MOST_BYTES;
}

static void check_extent(void *context, rf_extent extent, int64_t limit, bool passing)
{
    (void)passing;
    const rf_input_file *source = context;
    if (extent.offset < 0 || extent.size <= 0 || extent.offset + extent.size > limit ||
        limit > source->size)
        abort();
}

static bool read_rows(trial *self, rf_cursor *cursor, int64_t first, int64_t count, rf_column *out)
{
    rf_error error;
    rf_input_file *source = &self->file.source;
    rf_column_clear(out);
    rf_cursor_plan_index(cursor, first, check_extent, source);
    if (source->remote && rf_cursor_load_index(cursor, source, first, &error) != RF_OK)
        return false;
    rf_cursor_plan(cursor, first, count, true, check_extent, source);
    if (rf_cursor_read(cursor, source, first, count, out, &error) != RF_OK)
        return false;
    if (out->length != count || !column_is_sound(out))
        abort();
    return true;
}

static void read_ranges(trial *self, rf_cursor *cursor, const rf_column *whole, rf_column *part)
{
    const uint64_t rows = (uint64_t)rf_group_rows(self->footer, self->group);
    uint64_t random = (uint64_t)self->file.source.size;
    for (int i = 0; i < RANGES; i++) {
        const int64_t first = (int64_t)rf_below(rf_random_next(&random), rows);
        const int64_t count = 1 + (int64_t)rf_below(random, (rows - (uint64_t)first + 3) / 4);
        self->file.source.remote = i % 3 == 1;
        const bool done = read_rows(self, cursor, first, count, part);
        if (done && whole && !self->indexed && !rows_equal(whole, first, part, 0, count))
            abort();
        if (i % 2 == 1 && rf_cursor_held(cursor) > 0)
            rf_cursor_trim(cursor);
    }
}

/* What a search finds must ascend, and lie after its start and inside the chunk. */
static void search_from(trial *self, const rf_chunk *chunk, int64_t start, bool reads_ahead)
{
    rf_page_location end = {chunk->pages.offset + chunk->pages.size, chunk->rows, chunk->rows};
    rf_page_input input = {&self->file.source, chunk, .read_until = reads_ahead ? end.offset : 0};
    rf_page_maps maps = {NULL};
    rf_page_map *map;
    rf_error error;
    if (rf_page_maps_get(&maps, 1, &map, &error) == RF_OK &&
        rf_page_search(&input, map, start, end, &error) == RF_OK) {
        for (size_t i = map->count; i-- > 0; end = map->locations[i]) {
            const rf_page_location page = map->locations[i];
            if (page.offset < start || page.offset >= end.offset || page.row <= 0 ||
                page.row > end.row)
                abort();
        }
    }
    rf_page_input_free(&input);
    rf_page_maps_free(&maps);
}

static void search_pages(trial *self)
{
    const int32_t leaf = self->footer->schema->columns[self->column].first_leaf;
    rf_chunk chunk;
    rf_error error;
    if (rf_footer_chunk(self->footer, self->group, leaf, &chunk, &error) != RF_OK)
        return;
    for (int i = 0; i < RANGES; i++)
        search_from(self, &chunk, chunk.pages.offset + chunk.pages.size * i / RANGES, i % 2);
}

static void try_chunk(trial *self, rf_cursor *straight, rf_cursor *seeking)
{
    const rf_type *type = self->footer->schema->columns[self->column].type;
    rf_error error;
    rf_column whole = {0};
    rf_column part = {0};
    if (rf_cursor_move(straight, self->footer, self->group, self->column, NULL, NULL, &error) ==
            RF_OK &&
        rf_cursor_move(seeking, self->footer, self->group, self->column, NULL, NULL, &error) ==
            RF_OK &&
        rf_column_init(&whole, type, &error) == RF_OK &&
        rf_column_init(&part, type, &error) == RF_OK) {
        const int64_t rows = rf_group_rows(self->footer, self->group);
        read_ranges(self, seeking, read_rows(self, straight, 0, rows, &whole) ? &whole : NULL,
                    &part);
    }
    rf_column_free(&whole);
    rf_column_free(&part);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bytes_source file = bytes_source_over(data, size);
    rf_error error;
    rf_footer *footer = NULL;
    rf_cursor *straight = NULL;
    rf_cursor *seeking = NULL;
    if (rf_footer_read(&file.source, NULL, &footer, &error) == RF_OK &&
        rf_cursor_open(&straight, &error) == RF_OK && rf_cursor_open(&seeking, &error) == RF_OK) {
        const int64_t columns = footer->schema->type->field_count;
        for (int64_t i = 0; i < rf_min(footer->group_count * columns, MOST_CHUNKS); i++) {
            trial self = {.file = bytes_source_over(data, size),
                          .footer = footer,
                          .group = (int32_t)(i / columns),
                          .column = (int32_t)(i % columns)};
            if (!is_affordable(&self))
                continue;
            try_chunk(&self, straight, seeking);
            search_pages(&self);
        }
    }
    rf_cursor_close(straight);
    rf_cursor_close(seeking);
    rf_footer_close(footer);
    return 0;
}
