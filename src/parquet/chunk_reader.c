/* A seek starts from the nearest known page and walks on by headers. Where rows are lists, a header
 * does not tell how many a page holds, so its repetition levels are counted; and a row ends only
 * where the next starts, which may be pages later. Every page passed is told to the map. */
#include "parquet/chunk_reader.h"

#include "parquet/chunk_plan.h"
#include "parquet/page_search.h"

enum { LARGEST_CHEAP_PAGE = 64 << 10 };

/* One call's state. */
typedef struct reading {
    rf_chunk_reader *reader;
    rf_page_input input;
    int64_t blame; /* The offset of the page being worked on. */
    rf_error *error;
} reading;

static void drop_dictionary(rf_chunk_reader *reader)
{
    if (reader->parts.own || long_dictionary(reader))
        rf_shared_dictionary_free(reader->dictionary);
    else
        rf_page_map_unshare(reader->map, reader->dictionary);
    reader->parts.own = NULL;
    reader->dictionary = NULL;
}

static void forget_location(rf_chunk_reader *reader)
{
    reader->page.header = reader->ahead = (rf_page_header){0};
    reader->location = (rf_page_location){.offset = reader->chunk.pages.offset};
    reader->rows_seen = reader->row = 0;
    reader->tail = (rf_page_tail){0};
    reader->loaded = false;
}

void rf_chunk_reader_point(rf_chunk_reader *reader, const rf_chunk *chunk, rf_page_map *map)
{
    drop_dictionary(reader);
    reader->chunk = *chunk;
    reader->map = map;
    reader->parts.count = 0;
    forget_location(reader);
}

void rf_chunk_reader_trim(rf_chunk_reader *reader)
{
    drop_dictionary(reader);
    rf_page_free(&reader->page);
    reader->tail = (rf_page_tail){0};
    reader->loaded = false;
}

/* The indices into a dictionary that is read in parts do not compress either. */
void rf_chunk_reader_suspend(rf_chunk_reader *reader)
{
    if (reader->parts.own && reader->page.size <= LARGEST_CHEAP_PAGE && !reader->tail.is_aside) {
        if (!reader->loaded || !rf_page_put_aside(&reader->page, &reader->tail))
            rf_chunk_reader_trim(reader);
        reader->loaded = false;
        reader->parts.reads = 0;
    }
    rf_long_page *dictionary = long_dictionary(reader);
    if (dictionary)
        rf_long_page_drop_before(dictionary, dictionary->viewed);
    rf_values *values = &reader->page.values;
    if (reader->loaded && values->long_page) {
        values->end_offset -= values->end - values->at;
        values->end = values->at;
        rf_long_page_drop_before(values->long_page, values->end_offset);
    }
}

int64_t rf_chunk_reader_held(const rf_chunk_reader *reader)
{
    const rf_shared_dictionary *shared = reader->dictionary;
    size_t bytes = reader->page.bytes.capacity + reader->page.values.joined.capacity;
    if (shared && !reader->parts.own && !long_dictionary(reader))
        bytes += (shared->dictionary.entries.capacity + shared->dictionary.starts.capacity) /
                 (size_t)shared->users;
    return (int64_t)bytes + rf_long_page_held(reader->page.long_page) +
           rf_long_page_held(long_dictionary(reader));
}

/* ---- Locations ---- */

static bool is_end(const rf_chunk_reader *reader, rf_page_location location)
{
    if (location.entry < 0)
        return location.offset >= reader->map->indexed_end;
    return location.entry >= reader->chunk.value_count ||
           location.offset >= reader->chunk.pages_limit;
}

bool rf_chunk_reader_wants_index(const rf_chunk_reader *reader, int64_t row)
{
    const bool at_hand = row >= reader->location.row && row <= reader->rows_seen;
    return row > 0 && !at_hand && rf_page_map_lacks_index(reader->map, &reader->chunk);
}

/* ---- Loading ---- */

/* Leaves the header in `ahead`. */
static rf_status read_header(reading *self, int64_t offset)
{
    rf_chunk_reader *reader = self->reader;
    self->blame = offset;
    if (reader->page.header.offset == offset)
        reader->ahead = reader->page.header;
    if (reader->ahead.offset == offset)
        return RF_OK;
    return rf_read_page_header(&self->input, offset, &reader->ahead, self->error);
}

/* Moves `location` on to a page with entries, whose header is then in `ahead`, or to the end. */
static rf_status find_data(reading *self, rf_page_location *location)
{
    rf_chunk_reader *reader = self->reader;
    while (!is_end(reader, *location)) {
        RF_TRY(read_header(self, location->offset));
        if (rf_page_has_data(&reader->ahead))
            return rf_page_map_learn(reader->map, *location, self->error);
        if (reader->ahead.kind == RF_PAGE_DICTIONARY &&
            location->offset != reader->chunk.pages.offset)
            return rf_fail(self->error, RF_DAMAGED, "it is a dictionary, but not the first page.");
        *location = location_after(*location, &reader->ahead, 0);
    }
    return RF_OK;
}

/* Long strings that are hardly repeated are needed one after another. */
static bool is_read_through(const rf_chunk_reader *reader, const rf_page_header *dictionary)
{
    const rf_chunk *chunk = &reader->chunk;
    const int64_t uses =
        chunk->dictionary_coded == 1 ? reader->page.header.entries : chunk->value_count;
    return chunk->leaf->physical == RF_PHYSICAL_BYTES && rf_is_bytes(chunk->leaf->type) &&
           dictionary->plain_size / RF_LEAST_LONG_ENTRY >= dictionary->entries &&
           uses / 2 <= dictionary->entries && !reader->map->dictionary_revisited;
}

/* A chunk of nulls alone may lack the page, which leaves the dictionary empty. */
static rf_status read_dictionary(rf_chunk_reader *reader, rf_page_input *input,
                                 rf_dictionary *dictionary, rf_error *error)
{
    rf_page_header header;
    RF_TRY(rf_read_page_header(input, input->chunk->pages.offset, &header, error));
    if (header.kind != RF_PAGE_DICTIONARY)
        return RF_OK;
    if (header.encoding != RF_ENCODING_PLAIN && header.encoding != RF_ENCODING_PLAIN_DICTIONARY)
        return rf_fail(error, RF_UNSUPPORTED,
                       "its dictionary has an encoding (number %d) that rowfeed does not read. "
                       "Leave the column out, or rewrite the file.",
                       (int)header.encoding);
    RF_TRY(rf_dictionary_parts_probe(&reader->parts, input, &header, error));
    if (is_read_through(reader, &header))
        RF_TRY(rf_long_page_open(input, &header, &dictionary->long_page, error));
    if (reader->parts.count > 0 || dictionary->long_page)
        return RF_OK;
    size_t size;
    RF_TRY(rf_read_page(input, &header, &dictionary->entries, &size, NULL, error));
    return rf_dictionary_decode(dictionary, input->chunk->leaf, header.entries, size, error);
}

static rf_status load_dictionary(reading *self)
{
    rf_chunk_reader *reader = self->reader;
    const rf_chunk *chunk = &reader->chunk;
    reader->dictionary = rf_page_map_share(reader->map, NULL);
    if (reader->dictionary)
        return RF_OK;
    rf_shared_dictionary *own = rf_alloc(1, sizeof *own);
    if (!own)
        return rf_out_of_memory(self->error);

    /* It is read aside, with its header, unless a store has sent it along with the first pages. */
    rf_page_input aside = {.source = self->input.source, .chunk = chunk};
    if ((aside.source->remote && !rf_chunk_has_long_pages(reader)) ||
        (chunk->codec != RF_CODEC_NONE && chunk->dictionary_size <= RF_MIB &&
         !rf_dictionary_parts_possible(chunk, aside.source)))
        aside.read_until = rf_min(chunk->pages.offset + chunk->dictionary_size, claimed_end(chunk));
    const bool at_hand = aside.source->remote && self->input.held.offset == chunk->pages.offset;
    self->blame = chunk->pages.offset;
    rf_status status = RF_OK;
    if (reader->parts.count == 0)
        status =
            read_dictionary(reader, at_hand ? &self->input : &aside, &own->dictionary, self->error);
    rf_page_input_free(&aside);
    if (status != RF_OK) {
        rf_shared_dictionary_free(own);
    } else if (own->dictionary.long_page) {
        reader->dictionary = own;
    } else if (reader->parts.count == 0) {
        reader->dictionary = rf_page_map_share(reader->map, own);
    } else {
        reader->dictionary = own;
        reader->parts.own = &own->dictionary;
        reader->parts.reads = 0;
        own->dictionary.parts = &reader->parts;
    }
    return status;
}

/* Makes an ordinary dictionary of a long page that had to be read whole. */
static rf_status adopt_long_dictionary(reading *self)
{
    rf_chunk_reader *reader = self->reader;
    rf_dictionary *own = &reader->dictionary->dictionary;
    rf_long_page *page = own->long_page;
    reader->map->dictionary_revisited = true;
    own->entries = page->bytes;
    page->bytes = (rf_buffer){0};
    page->failed = true;
    RF_TRY(rf_dictionary_decode(own, reader->chunk.leaf, page->header.entries, (size_t)page->size,
                                self->error));
    rf_long_page_close(page);
    own->long_page = NULL;
    return RF_OK;
}

/* A dictionary that stayed in its file, and now is whole, may serve other readers too. */
static rf_status share_if_whole(reading *self)
{
    rf_chunk_reader *reader = self->reader;
    if (long_dictionary(reader) && long_dictionary(reader)->whole) {
        RF_TRY(adopt_long_dictionary(self));
    } else if (reader->parts.own && reader->parts.own->count > 0) {
        reader->parts.own->parts = NULL;
        reader->parts.own = NULL;
    } else {
        return RF_OK;
    }
    reader->dictionary = rf_page_map_share(reader->map, reader->dictionary);
    reader->page.values.dictionary = &reader->dictionary->dictionary;
    return RF_OK;
}

static rf_status start_page(reading *self, bool fresh)
{
    rf_chunk_reader *reader = self->reader;
    reader->row = reader->location.row;
    return rf_page_start(&reader->page, reader->chunk.leaf,
                         reader->dictionary ? &reader->dictionary->dictionary : NULL, fresh,
                         self->error);
}

/* Loads the page at `location`, whose header is in `ahead`. */
static rf_status load_page(reading *self, rf_page_location location)
{
    rf_chunk_reader *reader = self->reader;
    rf_page *page = &reader->page;
    if (location.offset != page->header.offset)
        reader->rows_seen = location.row + (is_flat(reader) ? reader->ahead.entries : 0);
    reader->location = location;
    page->header = reader->ahead;
    if (rf_uses_dictionary(page->header.encoding) && !reader->dictionary)
        RF_TRY(load_dictionary(self));
    self->blame = location.offset;
    RF_TRY(rf_page_load(page, &self->input, &reader->ahead, self->error));
    reader->tail = reader->parts.own ? rf_page_tail_find(page, &self->input) : (rf_page_tail){0};
    reader->loaded = true;
    return start_page(self, true);
}

static rf_status too_few_rows(reading *self, int64_t rows)
{
    return rf_fail(self->error, RF_DAMAGED,
                   "the pages end after %lld of the row group's %lld rows.", (long long)rows,
                   (long long)self->reader->chunk.rows);
}

/* What stays in the file is read through this call's input. */
static void lend_input(reading *self)
{
    rf_chunk_reader *reader = self->reader;
    reader->parts.source = self->input.source;
    if (reader->page.long_page)
        reader->page.long_page->input = &self->input;
    if (long_dictionary(reader))
        long_dictionary(reader)->input = &self->input;
}

/* Passes `count` whole rows, across pages. A NULL `path` skips them. */
static rf_status advance(reading *self, int64_t count, rf_path *path)
{
    rf_chunk_reader *reader = self->reader;
    const int64_t goal = reader->row + count;
    for (;;) {
        self->blame = reader->location.offset;
        lend_input(self);
        RF_TRY(rf_page_advance(&reader->page, &count, path, self->error));
        RF_TRY(share_if_whole(self));
        reader->row = goal - count;
        const bool inside = reader->page.entries_left > 0;
        reader->rows_seen = rf_max(reader->rows_seen, reader->row + inside);
        if (inside || (count == 0 && is_flat(reader)))
            return RF_OK;
        rf_page_location next = location_after(reader->location, &reader->page.header,
                                               reader->row - reader->location.row);
        RF_TRY(find_data(self, &next));
        if (is_end(reader, next))
            return count == 0 ? RF_OK : too_few_rows(self, reader->row);
        if (!rf_uses_dictionary(reader->ahead.encoding))
            drop_dictionary(reader); /* A writer that has given it up does not return to it. */
        RF_TRY(load_page(self, next));
    }
}

/* ---- Seeking ---- */

/* Counts the rows that start in the page at `location`, whose header is in `ahead`. */
static rf_status count_rows(reading *self, rf_page_location location, int64_t *rows)
{
    rf_chunk_reader *reader = self->reader;
    *rows = reader->ahead.entries;
    if (is_flat(reader))
        return RF_OK;
    rf_slice levels;
    RF_TRY(rf_read_page_repetitions(&self->input, &reader->ahead, &levels, self->error));
    if (levels.data)
        return rf_count_rows(levels, reader->ahead.entries, reader->chunk.leaf, rows, self->error);
    RF_TRY(load_page(self, location));
    RF_TRY(rf_page_rows(&reader->page, rows, self->error));
    reader->rows_seen = location.row + *rows;
    return RF_OK;
}

static bool is_loaded_at(const rf_chunk_reader *reader, rf_page_location location)
{
    return reader->loaded && reader->location.offset == location.offset;
}

/* As `surround`, but looks for nearer locations where a store would have to send much. */
static rf_status approach(reading *self, int64_t row, rf_page_location *before,
                          rf_page_location *after)
{
    rf_chunk_reader *reader = self->reader;
    surround(reader, row, before, after);
    for (int64_t known = INT64_MAX; self->input.source->remote && after->offset < known;) {
        const int64_t start = rf_chunk_search_start(reader, *before, *after, row);
        if (start == 0)
            break;
        known = after->offset;
        rf_page_input aside = {self->input.source, &reader->chunk,
                               .read_until = self->input.source->fetched ? 0 : known};
        const rf_status status = rf_page_search(&aside, reader->map, start, *after, self->error);
        rf_page_input_free(&aside);
        RF_TRY(status);
        surround(reader, row, before, after);
    }
    return RF_OK;
}

/* Has the page that `row` starts in loaded, at any entry. */
static rf_status walk_to(reading *self, int64_t row)
{
    rf_chunk_reader *reader = self->reader;
    rf_page_location location;
    rf_page_location after;
    RF_TRY(approach(self, row, &location, &after));
    for (;;) {
        RF_TRY(find_data(self, &location));
        if (is_end(reader, location))
            return too_few_rows(self, location.row);
        const rf_page_header header = reader->ahead;
        const bool only_candidate = rf_page_end(&header) == after.offset && !is_flat(reader);
        int64_t rows = 0;
        if (!only_candidate && row > location.row)
            RF_TRY(count_rows(self, location, &rows));
        if (only_candidate || row == location.row || row < location.row + rows)
            return is_loaded_at(reader, location) ? RF_OK : load_page(self, location);
        location = location_after(location, &header, rows);
    }
}

static rf_status seek(reading *self, int64_t row)
{
    rf_chunk_reader *reader = self->reader;
    reader->loaded &= !reader->tail.is_partial;
    if (!reader->loaded || !starts_in_page(reader, row))
        RF_TRY(walk_to(self, row));
    self->blame = reader->location.offset;
    if (row < reader->row)
        RF_TRY(start_page(self, false));
    /* Skipping also passes the end of a row from the page before. The first row has none. */
    return row > 0 ? advance(self, row - reader->row, NULL) : RF_OK;
}

static rf_status read_rows(reading *self, int64_t first, int64_t count, rf_path *path)
{
    rf_chunk_reader *reader = self->reader;
    rf_input_file *source = self->input.source;
    if (rf_chunk_reader_wants_index(reader, first))
        RF_TRY(rf_page_map_load_index(reader->map, source, &reader->chunk, self->error));
    if (source->remote && !source->fetched && !rf_chunk_has_long_pages(reader)) {
        rf_page_location before;
        rf_page_location after;
        surround(reader, first + count - 1, &before, &after);
        self->input.read_until =
            rf_min(interpolate(before, after, first + count), claimed_end(&reader->chunk));
    }
    if (reader->tail.is_aside && reader->row == first) {
        RF_TRY(rf_page_take_up(&reader->page, &reader->tail, source, self->error));
        reader->loaded = true;
    }
    if (!reader->loaded || reader->row != first)
        RF_TRY(seek(self, first));
    path->last_definition = -1;
    RF_TRY(advance(self, count, path));
    if (reader->row == reader->chunk.rows && reader->page.entries_left > 0)
        return rf_fail(self->error, RF_DAMAGED, "it goes on past the row group's %lld rows.",
                       (long long)reader->chunk.rows);
    return RF_OK;
}

rf_status rf_chunk_reader_read(rf_chunk_reader *reader, rf_input_file *source, int64_t first,
                               int64_t count, rf_path *path, rf_error *error)
{
    reading self = {.reader = reader,
                    .input = {.source = source, .chunk = &reader->chunk},
                    .blame = reader->location.offset,
                    .error = error};
    const rf_status status = read_rows(&self, first, count, path);
    rf_page_input_free(&self.input);
    if (status == RF_OK)
        return RF_OK;
    if (long_dictionary(reader) && long_dictionary(reader)->failed) {
        self.blame = reader->chunk.pages.offset;
        drop_dictionary(reader);
    }
    forget_location(reader);
    if (status == RF_DAMAGED)
        rf_error_prefix(error, "the page at byte %lld is damaged", (long long)self.blame);
    else if (status == RF_UNSUPPORTED)
        rf_error_prefix(error, "the page at byte %lld cannot be read", (long long)self.blame);
    return status;
}
