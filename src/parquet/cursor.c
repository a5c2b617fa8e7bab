/* Reads a column's leaves one after another. The first leaf under a node writes that node's
 * validity and offsets; the others are checked against them. */
#include "parquet/cursor.h"

#include <assert.h>

#include "base/math.h"
#include "parquet/chunk_plan.h"
#include "parquet/chunk_reader.h"

/* On average. A few bytes of runs can claim billions, and a row is never read in part. */
enum { MOST_VALUES_A_ROW = 1 << 28 };

struct rf_cursor {
    const rf_footer *footer; /* NULL while it points nowhere. */
    const rf_schema_node *root;
    int32_t group, column;
    rf_page_maps *maps;
    rf_page_maps own_maps;
    rf_chunk_reader *readers; /* One for each leaf of the column. */
    int32_t reader_count;
};

rf_status rf_cursor_open(rf_cursor **cursor, rf_error *error)
{
    *cursor = rf_alloc(1, sizeof **cursor);
    return *cursor ? RF_OK : rf_out_of_memory(error);
}

void rf_cursor_trim(rf_cursor *cursor)
{
    for (int32_t i = 0; i < cursor->reader_count; i++)
        rf_chunk_reader_trim(&cursor->readers[i]);
}

void rf_cursor_suspend(rf_cursor *cursor)
{
    for (int32_t i = 0; i < cursor->reader_count; i++)
        rf_chunk_reader_suspend(&cursor->readers[i]);
}

void rf_cursor_close(rf_cursor *cursor)
{
    if (!cursor)
        return;
    rf_cursor_trim(cursor);
    rf_page_maps_free(&cursor->own_maps);
    rf_free(cursor->readers);
    rf_free(cursor);
}

int64_t rf_cursor_size(const rf_cursor *cursor)
{
    return (int64_t)(sizeof *cursor + (size_t)cursor->reader_count * sizeof *cursor->readers);
}

int64_t rf_cursor_held(const rf_cursor *cursor)
{
    int64_t bytes = 0;
    for (int32_t i = 0; i < cursor->reader_count; i++)
        bytes += rf_chunk_reader_held(&cursor->readers[i]);
    return bytes;
}

static void point_nowhere(rf_cursor *cursor)
{
    for (int32_t i = 0; i < cursor->reader_count; i++)
        rf_chunk_reader_point(&cursor->readers[i], &(rf_chunk){0}, NULL);
    rf_page_maps_free(&cursor->own_maps);
    cursor->footer = NULL;
}

static rf_status make_readers(rf_cursor *cursor, int32_t count, rf_error *error)
{
    if (count == cursor->reader_count)
        return RF_OK;
    rf_cursor_trim(cursor);
    rf_free(cursor->readers);
    cursor->readers = rf_alloc((size_t)count, sizeof *cursor->readers);
    cursor->reader_count = cursor->readers ? count : 0;
    return cursor->readers ? RF_OK : rf_out_of_memory(error);
}

/* Points the readers of the leaves below `node`. The others stay without a map. */
static rf_status point_readers(rf_cursor *cursor, const rf_footer *footer,
                               const rf_schema_node *node, rf_page_map *leaf_maps, rf_error *error)
{
    for (int32_t i = 0; i < node->type->field_count; i++)
        RF_TRY(point_readers(cursor, footer, &node->children[i], leaf_maps, error));
    if (node->type->field_count > 0)
        return RF_OK;
    rf_chunk chunk;
    RF_TRY(rf_footer_chunk(footer, cursor->group, node->first_leaf, &chunk, error));
    if (rf_ceil_div(chunk.value_count, MOST_VALUES_A_ROW) > chunk.rows)
        return rf_fail(error, RF_UNSUPPORTED,
                       "column \"%s\" claims %lld values in %lld rows, past the limit of %d a "
                       "row. Leave the column out, or split its rows.",
                       chunk.leaf->path, (long long)chunk.value_count, (long long)chunk.rows,
                       MOST_VALUES_A_ROW);
    chunk.leaf = node->leaf ? node->leaf : chunk.leaf;
    const int32_t i = node->first_leaf - cursor->root->first_leaf;
    rf_chunk_reader_point(&cursor->readers[i], &chunk, &leaf_maps[i]);
    return RF_OK;
}

rf_status rf_cursor_move(rf_cursor *cursor, const rf_footer *footer, int32_t group, int32_t column,
                         const rf_schema_node *projection, rf_page_maps *maps, rf_error *error)
{
    maps = maps ? maps : &cursor->own_maps;
    const rf_schema_node *root = projection ? projection : &footer->schema->columns[column];
    if (footer == cursor->footer && group == cursor->group && root == cursor->root &&
        maps == cursor->maps)
        return RF_OK;
    point_nowhere(cursor);
    if (root->type->kind == RF_UNREADABLE)
        return rf_fail(error, root->type->problem_status, "%s", root->type->problem);
    cursor->root = root;
    cursor->group = group;
    rf_page_map *leaf_maps;
    RF_TRY(make_readers(cursor, root->leaf_count, error));
    RF_TRY(rf_page_maps_get(maps, root->leaf_count, &leaf_maps, error));
    RF_TRY(point_readers(cursor, footer, root, leaf_maps, error));
    cursor->footer = footer;
    cursor->column = column;
    cursor->maps = maps;
    return RF_OK;
}

/* ---- Reading ---- */

typedef struct request {
    rf_cursor *cursor;
    rf_input_file *source;
    int64_t first, count;
    const char *blame; /* The name of the column or leaf that failed. */
    rf_error *error;
    rf_path path;
} request;

static rf_status read_node(request *self, const rf_schema_node *node, rf_column *column);

static rf_status disagree(request *self)
{
    return rf_fail(self->error, RF_DAMAGED,
                   "its pages are damaged: its fields disagree about their lists or nulls.");
}

static rf_status read_leaf(request *self, const rf_schema_node *node)
{
    rf_cursor *cursor = self->cursor;
    rf_chunk_reader *reader = &cursor->readers[node->first_leaf - cursor->root->first_leaf];
    const rf_status status = rf_chunk_reader_read(reader, self->source, self->first, self->count,
                                                  &self->path, self->error);
    if (status != RF_OK)
        self->blame = reader->chunk.leaf->path;
    bool agrees = true;
    for (rf_path_step *step = self->path.steps; step < self->path.steps + self->path.depth;
         step++) {
        agrees &= step->column || step->hash == step->first_hash;
        *step = (rf_path_step){.node = step->node, .first_hash = step->hash};
    }
    return status != RF_OK || agrees ? status : disagree(self);
}

static bool is_null_under_nulls(const rf_column *field, const rf_column *parent, int64_t first)
{
    if (!parent->valid.data)
        return true;
    bool agrees = true;
    for (int64_t row = first; row < parent->length; row++)
        agrees &= parent->valid.data[row] || rf_column_is_null(field, row);
    return agrees;
}

static rf_status read_struct(request *self, const rf_schema_node *node, rf_column *column)
{
    const int64_t first = column->length;
    for (int32_t i = 0; i < node->type->field_count; i++) {
        rf_column *field = &column->children[i];
        RF_TRY(read_node(self, &node->children[i], field));
        if (i > 0 &&
            (field->length != column->length || !is_null_under_nulls(field, column, first)))
            return disagree(self);
    }
    return RF_OK;
}

/* Some writers declare a map's keys optional, but Arrow cannot take one that is null. */
static rf_status read_list(request *self, const rf_schema_node *node, rf_column *column)
{
    rf_column *items = &column->children[0];
    const int64_t first = items->length;
    RF_TRY(read_node(self, &node->children[0], items));
    const uint8_t *keys = node->type->kind == RF_MAP ? items->children[0].valid.data : NULL;
    if (keys && memchr(keys + first, 0, (size_t)(items->length - first)))
        return rf_fail(self->error, RF_DAMAGED, "a map has a null key.");
    return RF_OK;
}

static void cut_to(rf_column *column, int64_t length)
{
    const rf_type *type = column->type;
    column->length = length;
    const int64_t items = rf_is_list(type)              ? rf_column_end(column)
                          : type->kind == RF_FIXED_LIST ? length * type->list_size
                                                        : length;
    for (int32_t i = 0; i < type->field_count; i++)
        cut_to(&column->children[i], items);
}

/* A file has no items for a null list. Puts them in among those that were just read. */
static rf_status pad_null_lists(rf_column *column, const rf_column *lists, rf_error *error)
{
    rf_column *items = &column->children[0];
    const int64_t size = column->type->list_size;
    const int64_t first = column->length * size;
    rf_column dense;
    rf_status status = rf_column_init(&dense, items->type, error);
    if (status == RF_OK)
        status = rf_column_append(&dense, items, first, items->length - first, error);
    cut_to(items, first);
    for (int64_t row = 0, end = 0; status == RF_OK && row < lists->length; row = end) {
        const uint8_t valid = lists->valid.data[row];
        while (end < lists->length && lists->valid.data[end] == valid)
            end++;
        const int64_t count = (end - row) * size;
        status = valid ? rf_column_append(items, &dense, lists->offsets.int64s[row], count, error)
                       : rf_column_append_nulls(items, count, error);
    }
    rf_column_free(&dense);
    return status;
}

static rf_status append_fixed_lists(rf_column *column, const rf_column *lists, rf_error *error)
{
    const int64_t *offsets = lists->offsets.int64s;
    for (int64_t row = 0; row < lists->length; row++) {
        const int64_t size = offsets[row + 1] - offsets[row];
        if (size != column->type->list_size && !rf_column_is_null(lists, row))
            return rf_fail(error, RF_DAMAGED,
                           "a list has %lld items, but the file's Arrow schema says that each has "
                           "%d.",
                           (long long)size, column->type->list_size);
    }
    if (lists->valid.data)
        RF_TRY(pad_null_lists(column, lists, error));
    if (lists->valid.data || column->valid.data) {
        RF_TRY(rf_column_reserve_valid(column, lists->length, error));
        for (int64_t row = 0; row < lists->length; row++)
            column->valid.data[column->length + row] = !rf_column_is_null(lists, row);
    }
    column->length += lists->length;
    return RF_OK;
}

/* A fixed list is stored as any other. Its items go to their place, and its offsets aside. */
static rf_status read_fixed_list(request *self, const rf_schema_node *node, rf_column *column)
{
    static const rf_type offsets_only = {.kind = RF_LIST};
    rf_column lists;
    rf_status status = rf_column_init(&lists, &offsets_only, self->error);
    self->path.steps[self->path.depth - 1].column = &lists;
    if (status == RF_OK)
        status = read_node(self, &node->children[0], &column->children[0]);
    if (status == RF_OK)
        status = append_fixed_lists(column, &lists, self->error);
    self->path.steps[self->path.depth - 1].column = NULL;
    rf_column_free(&lists);
    return status;
}

static rf_status read_node(request *self, const rf_schema_node *node, rf_column *column)
{
    rf_path *path = &self->path;
    assert(path->depth <= RF_MAX_NESTING);
    path->steps[path->depth++] = (rf_path_step){.node = node, .column = column};
    const rf_kind kind = node->type->kind;
    const rf_status status = kind == RF_STRUCT        ? read_struct(self, node, column)
                             : kind == RF_FIXED_LIST  ? read_fixed_list(self, node, column)
                             : rf_is_list(node->type) ? read_list(self, node, column)
                                                      : read_leaf(self, node);
    path->depth--;
    return status;
}

rf_status rf_cursor_read(rf_cursor *cursor, rf_input_file *source, int64_t first, int64_t count,
                         rf_column *out, rf_error *error)
{
    assert(cursor->footer && first >= 0 && count >= 0);
    assert(first + count <= rf_group_rows(cursor->footer, cursor->group));
    if (count == 0)
        return RF_OK;
    request self; /* Not zeroed: its path is long, and reads may be short. */
    self.cursor = cursor;
    self.source = source;
    self.first = first;
    self.count = count;
    self.blame = cursor->footer->schema->type->fields[cursor->column].name;
    self.error = error;
    self.path.depth = 0;
    RF_TRY(rf_column_reserve(out, count, error));
    const rf_status status = read_node(&self, cursor->root, out);
    if (status == RF_DAMAGED)
        rf_error_append(error, " Copy or write the file again.");
    if (status == RF_DAMAGED || status == RF_UNSUPPORTED)
        rf_error_prefix(error, "column \"%s\", row group %d", self.blame, cursor->group);
    return status;
}

/* ---- Planning ---- */

void rf_cursor_plan(rf_cursor *cursor, int64_t first, int64_t count, bool remote,
                    rf_want_function want, void *context)
{
    assert(cursor->footer);
    for (int32_t i = 0; count > 0 && i < cursor->reader_count; i++)
        if (cursor->readers[i].map)
            rf_chunk_reader_plan(&cursor->readers[i], first, count, remote, want, context);
}

void rf_cursor_plan_index(rf_cursor *cursor, int64_t first, rf_want_function want, void *context)
{
    assert(cursor->footer);
    for (int32_t i = 0; i < cursor->reader_count; i++) {
        const rf_extent index = cursor->readers[i].chunk.offset_index;
        if (cursor->readers[i].map && rf_chunk_reader_wants_index(&cursor->readers[i], first))
            want(context, index, index.offset + index.size, false);
    }
}

rf_status rf_cursor_load_index(rf_cursor *cursor, rf_input_file *source, int64_t first,
                               rf_error *error)
{
    assert(cursor->footer);
    for (int32_t i = 0; i < cursor->reader_count; i++) {
        rf_chunk_reader *reader = &cursor->readers[i];
        if (reader->map && rf_chunk_reader_wants_index(reader, first))
            RF_TRY(rf_page_map_load_index(reader->map, source, &reader->chunk, error));
    }
    return RF_OK;
}
