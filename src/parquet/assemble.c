/* Goes down the path once for each run of entries, a whole level at a time. At every node,
 * `entries` holds only what exists there, and its "rows" are that node's. A list drops the entries
 * of its null and empty rows, and what is left are its items. So no loop visits every entry unless
 * there are nulls, or lists in lists. */
#include "parquet/assemble.h"

#include <assert.h>

#define HASH_FACTOR UINT64_C(0xD1342543DE82EF95)

int64_t rf_count_levels(const uint8_t *levels, int64_t count, int least)
{
    uint16_t total = 0; /* Narrow, so that more fit a vector. */
    for (int64_t i = 0; i < count; i++)
        total += levels[i] >= (uint8_t)least;
    return total;
}

/* Writes the validity of the next rows and counts those that are not null. `levels` has one for
 * each row, or is NULL. */
static rf_status mark_rows(rf_column *column, const uint8_t *restrict levels, int64_t rows,
                           int definition, int64_t *present, rf_error *error)
{
    *present = levels ? rf_count_levels(levels, rows, definition) : rows;
    RF_TRY(rf_column_reserve(column, rows, error));
    if (*present == rows) {
        if (column->valid.data)
            memset(column->valid.data + column->length, 1, (size_t)rows);
        return RF_OK;
    }
    RF_TRY(rf_column_reserve_valid(column, rows, error));
    uint8_t *restrict valid = column->valid.data + column->length;
    for (int64_t i = 0; i < rows; i++)
        valid[i] = levels[i] >= (uint8_t)definition;
    return RF_OK;
}

static rf_status mark_parents(rf_column *column, const rf_schema_node *node,
                              const rf_entries *entries, rf_error *error)
{
    uint8_t firsts[RF_LEVEL_STEP];
    const uint8_t *levels = entries->definitions;
    if (levels && entries->starts) {
        for (int64_t row = 0; row < entries->rows; row++)
            firsts[row] = levels[entries->starts[row]];
        levels = firsts;
    }
    int64_t present;
    return mark_rows(column, levels, entries->rows, node->definition, &present, error);
}

/* Moves the entries from `first` to `end` back by `distance`. */
static void close_gap(rf_entries *entries, uint32_t first, uint32_t end, uint32_t distance)
{
    if (distance == 0)
        return;
    memmove(entries->definitions + first - distance, entries->definitions + first, end - first);
    if (entries->repetitions)
        memmove(entries->repetitions + first - distance, entries->repetitions + first, end - first);
}

/* A list without items has one entry, but DuckDB gives a null array one for each item it lacks. */
static bool is_null_array(const rf_entries *entries, uint32_t first, uint32_t end, int definition)
{
    return rf_count_levels(entries->definitions + first, end - first, definition) == 0;
}

/* Drops the entries of null and empty lists. The first `leftover` belong to an earlier one. */
static bool drop_itemless(rf_entries *entries, int definition, uint32_t leftover)
{
    uint32_t *starts = entries->starts;
    uint32_t dropped = leftover;
    uint32_t unmoved = leftover;
    if (!is_null_array(entries, 0, leftover, definition))
        return false;
    for (int64_t row = 0; row < entries->rows; row++) {
        const uint32_t start = starts[row];
        starts[row] -= dropped;
        if (entries->definitions[start] > definition)
            continue;
        const uint32_t end = starts[row + 1];
        if (end != start + 1 && !is_null_array(entries, start, end, definition))
            return false;
        close_gap(entries, unmoved, start, dropped);
        unmoved = end;
        dropped += end - start;
    }
    close_gap(entries, unmoved, (uint32_t)entries->count, dropped);
    starts[entries->rows] -= dropped;
    entries->count -= dropped;
    return rf_count_levels(entries->definitions, entries->count, definition + 1) == entries->count;
}

static void write_offsets(rf_path_step *step, const uint32_t *restrict starts, int64_t rows)
{
    if (step->node->leaf_count > 1) {
        uint64_t hash = step->hash;
        for (int64_t row = 0; row < rows; row++)
            hash = hash * HASH_FACTOR + (uint64_t)(step->items + starts[row]);
        step->hash = hash;
        step->items += starts[rows];
    }
    if (!step->column)
        return;
    int64_t *restrict offsets = step->column->offsets.int64s + step->column->length;
    const int64_t base = offsets[0];
    for (int64_t row = 0; row <= rows; row++)
        offsets[row] = base + starts[row];
}

/* For a list whose items hold lists: finds where the items start, and counts those before each
 * row, which is what offsets hold. */
static void find_items(rf_entries *entries, int repetition, rf_path_step *step)
{
    uint32_t items[RF_LEVEL_STEP + 1];
    size_t count = 0;
    for (int64_t i = 0; i < entries->count; i++) {
        items[count] = (uint32_t)i;
        count += entries->repetitions[i] <= repetition;
    }
    uint32_t item = 0;
    for (int64_t row = 0; row <= entries->rows; row++) {
        while (item < count && items[item] < entries->starts[row])
            item++;
        entries->starts[row] = item;
    }
    write_offsets(step, entries->starts, entries->rows);
    memcpy(entries->starts, items, count * sizeof items[0]);
    entries->rows = (int64_t)count;
}

/* Writes a list's offsets, and turns its entries into those of its items. */
static bool enter_list(rf_entries *entries, rf_path_step *step, const rf_leaf *leaf,
                       int last_definition)
{
    const rf_schema_node *node = step->node;
    assert(entries->starts);
    entries->starts[entries->rows] = (uint32_t)entries->count;
    const uint32_t leftover = last_definition <= node->definition ? entries->starts[0] : 0;
    const bool follows_null = last_definition >= 0 && last_definition < node->definition;
    if (leftover > 0 && !(follows_null && entries->definitions))
        return false;
    if (entries->definitions && !drop_itemless(entries, node->definition, leftover))
        return false;
    if (node->repetition + 1 < leaf->max_repetition) {
        find_items(entries, node->repetition + 1, step);
        return true;
    }
    write_offsets(step, entries->starts, entries->rows);
    entries->rows = entries->count;
    entries->starts = NULL;
    return true;
}

/* Turns the offsets of `present` strings into those of `rows` rows. */
static void spread_offsets(int64_t *offsets, const uint8_t *valid, int64_t rows, int64_t present)
{
    for (; rows > present; rows--) {
        offsets[rows] = offsets[present];
        present -= valid[rows - 1];
    }
}

static rf_status append_values(rf_column *column, const rf_entries *entries, rf_values *values,
                               rf_error *error)
{
    const int64_t first = column->length;
    const int64_t rows = entries->count;
    if (column->type->kind == RF_NULL)
        return rf_column_append_nulls(column, rows, error);
    int64_t present;
    RF_TRY(mark_rows(column, entries->definitions, rows, values->leaf->max_definition, &present,
                     error));
    if (rf_is_bytes(column->type)) {
        RF_TRY(rf_values_append_strings(values, present, column, error));
        if (present < rows)
            spread_offsets(column->offsets.int64s + first, column->valid.data + first, rows,
                           present);
    } else {
        const int64_t width = column->type->width;
        uint8_t *slots = column->values.data + first * width;
        uint8_t *dense = slots + (rows - present) * width;
        RF_TRY(rf_values_read(values, present, dense, error));
        if (present < rows)
            rf_spread(dense, column->valid.data + first, rows, (size_t)width, slots);
    }
    column->length = first + rows;
    return RF_OK;
}

rf_status rf_assemble(rf_path *path, rf_entries entries, rf_values *values, rf_error *error)
{
    const rf_leaf *leaf = values->leaf;
    const int last_definition = path->last_definition;
    path->last_definition =
        entries.definitions ? entries.definitions[entries.count - 1] : leaf->max_definition;
    for (int i = 0; i < path->depth - 1; i++) {
        const rf_schema_node *node = path->steps[i].node;
        rf_column *column = path->steps[i].column;
        const int64_t rows = entries.rows;
        if (column)
            RF_TRY(mark_parents(column, node, &entries, error));
        if (node->type->kind != RF_STRUCT &&
            !enter_list(&entries, &path->steps[i], leaf, last_definition))
            return rf_bad_levels(error);
        if (column)
            column->length += rows;
    }
    return append_values(path->steps[path->depth - 1].column, &entries, values, error);
}
