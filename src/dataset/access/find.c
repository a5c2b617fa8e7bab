/* Rows by value. The first search of a column decodes it and builds a hash table, which the
 * dataset keeps. A slot holds a row number and the top of its value's hash. */
#include <string.h>

#include "base/random.h"
#include "column/arrow.h"
#include "column/numbers.h"
#include "column/value_text.h"
#include "dataset/access/memo.h"
#include "dataset/memory/memory_table.h"
#include "dataset/parallel_scan.h"

enum { ROW_BITS = 40, HASHES_AHEAD = 64, ROWS_A_REPORT = 1 << 21 };

#define ROW_MASK ((UINT64_C(1) << ROW_BITS) - 1)

typedef struct value_index {
    rf_memo memo;
    int32_t output;
    rf_memory_table *values;
    uint64_t *slots; /* 0, or a row + 1 below the hash's top bits. */
    uint64_t slot_mask;
} value_index;

/* A value as bytes that are equal where values are. */
typedef struct key {
    const uint8_t *data; /* NULL: the bytes are `word`. */
    size_t size;
    uint64_t word;
} key;

/* One zero and one NaN. */
static uint64_t canonical_float(uint64_t bits, int32_t width)
{
    const uint64_t sign = UINT64_C(1) << (8 * width - 1);
    const int fraction_bits = width == 2 ? 10 : width == 4 ? 23 : 52;
    const uint64_t infinity = sign - (UINT64_C(1) << fraction_bits);
    const uint64_t magnitude = bits & (sign - 1);
    return magnitude == 0 ? 0 : magnitude > infinity ? infinity + 1 : bits;
}

static key key_of(const rf_type *type, const uint8_t *data, size_t size)
{
    key value = {.size = size};
    if (size > sizeof value.word)
        value.data = data;
    else
        memcpy(&value.word, data, size);
    if (rf_is_float(type))
        value.word = canonical_float(value.word, type->width);
    return value;
}

static key key_at(const rf_column *column, int64_t row)
{
    const rf_type *type = column->type;
    const int64_t *offsets = column->offsets.int64s;
    const int64_t start = rf_is_bytes(type) ? offsets[row] : row * type->width;
    const int64_t size = rf_is_bytes(type) ? offsets[row + 1] - start : type->width;
    return size ? key_of(type, column->values.data + start, (size_t)size) : (key){0};
}

static bool keys_equal(key a, key b)
{
    return a.size == b.size &&
           (a.data && b.data ? memcmp(a.data, b.data, a.size) == 0 : a.word == b.word);
}

static uint64_t hash_key(key value)
{
    return value.data ? rf_hash_bytes(0, value.data, value.size)
                      : rf_derive(value.size, value.word);
}

/* The slot that holds the value, or else the empty one where it belongs. */
static uint64_t *probe(const value_index *index, key value, uint64_t hash)
{
    for (uint64_t at = hash;; at++) {
        uint64_t *slot = &index->slots[at & index->slot_mask];
        if (*slot == 0)
            return slot;
        if ((*slot ^ hash) >> ROW_BITS)
            continue;
        const int64_t row = (int64_t)(*slot & ROW_MASK) - 1;
        const rf_record_batch *batch =
            &index->values->batches[rf_memory_table_batch_of(index->values, row)];
        if (keys_equal(value, key_at(batch->table.children, row - batch->first)))
            return slot;
    }
}

/* ---- Building ---- */

static void insert_rows(value_index *index, const rf_record_batch *batch, int64_t first,
                        int64_t count)
{
    const rf_column *column = batch->table.children;
    key values[HASHES_AHEAD];
    uint64_t hashes[HASHES_AHEAD];
    for (int64_t i = 0; i < count; i++) {
        values[i] = key_at(column, first + i);
        hashes[i] = hash_key(values[i]);
        __builtin_prefetch(&index->slots[hashes[i] & index->slot_mask]);
    }
    for (int64_t i = 0; i < count; i++) {
        if (rf_column_is_null(column, first + i))
            continue;
        uint64_t *slot = probe(index, values[i], hashes[i]);
        if (*slot == 0)
            *slot = (hashes[i] & ~ROW_MASK) | (uint64_t)(batch->first + first + i + 1);
    }
}

static rf_status fill_slots(value_index *index, int64_t rows, const rf_work *work, rf_error *error)
{
    uint64_t count = 2;
    while (count < (uint64_t)(rows + rows / 2 + 1))
        count *= 2;
    if ((uint64_t)rows >= ROW_MASK || !(index->slots = rf_alloc(count, sizeof *index->slots)))
        return rf_out_of_memory(error);
    index->slot_mask = count - 1;
    for (size_t i = 0; i < index->values->batch_count; i++) {
        const rf_record_batch *batch = &index->values->batches[i];
        for (int64_t row = 0; row < batch->table.length; row += HASHES_AHEAD) {
            if ((batch->first + row) % ROWS_A_REPORT >= ROWS_A_REPORT - HASHES_AHEAD)
                RF_TRY(rf_report(work, "indexing", batch->first + row, rows, error));
            insert_rows(index, batch, row, rf_min(HASHES_AHEAD, batch->table.length - row));
        }
    }
    return RF_OK;
}

static void free_index(rf_memo *memo)
{
    value_index *index = (value_index *)memo;
    rf_source_release((rf_source *)index->values);
    rf_free(index->slots);
    rf_free(index);
}

static rf_status build_index(value_index *index, const rf_dataset *alone, const rf_work *work,
                             rf_error *error)
{
    const rf_field *field = rf_dataset_output_type(alone)->fields;
    if (!rf_is_flat(field->type) && !rf_is_bytes(field->type))
        return rf_fail(error, RF_INVALID,
                       "column \"%s\" is %s, and find needs one value a row. Select a field or "
                       "an item of it first.",
                       field->name, rf_type_name(field->type).text);
    const rf_parallel_scan_options options = {
        .outputs = true, .stage = "reading keys", .work = work};
    RF_TRY(rf_memory_table_decode(alone, &options, &index->values, error));
    return fill_slots(index, rf_dataset_rows(alone), work, error);
}

static rf_status get_index(const rf_dataset *dataset, const char *column, const rf_work *work,
                           const value_index **found, rf_error *error)
{
    const int32_t output = rf_type_find(rf_dataset_output_type(dataset), column);
    for (const rf_memo *memo = dataset->memos; memo; memo = memo->next) {
        *found = (const value_index *)memo;
        if (memo->free == free_index && (*found)->output == output)
            return RF_OK;
    }
    /* For an unknown column this fails, and suggests the nearest. */
    const rf_query query = {.columns = &(rf_output){.name = column}, .column_count = 1};
    rf_dataset *alone;
    RF_TRY(rf_dataset_query(dataset, &query, work, &alone, error));
    value_index *index = rf_alloc(1, sizeof *index);
    const rf_status status =
        index ? build_index(index, alone, work, error) : rf_out_of_memory(error);
    rf_dataset_close(alone);
    if (status != RF_OK) {
        if (index)
            free_index(&index->memo);
        return status;
    }
    index->memo.free = free_index;
    index->output = output;
    rf_dataset_remember(dataset, &index->memo);
    *found = index;
    return RF_OK;
}

/* ---- Searching ---- */

/* A time may also be asked for in ISO 8601, or as the integer that a tensor shows. */
static bool is_comparable(const rf_type *asked, const rf_type *held)
{
    if (asked->kind == RF_NULL || held->kind == RF_NULL)
        return rf_is_flat(asked) || rf_is_bytes(asked);
    if (!rf_is_temporal(held))
        return rf_holds_bytes(held) ? rf_holds_bytes(asked) : rf_is_number_or_decimal(asked);
    return asked->kind == held->kind || asked->kind == RF_STRING || rf_is_integer(asked) ||
           (rf_is_instant(asked) && rf_is_instant(held));
}

/* Writes `value` as a flat `type`. False if that changes it, as it would 1.5 for an integer.
 * A float may round to a narrower one, so that 0.1 finds the float32 that is shown as 0.1. */
static bool store_exactly(rf_value value, const rf_type *type, uint8_t *out)
{
    if (value.kind == RF_VALUE_BYTES &&
        !rf_value_parse((const char *)value.bytes, value.size, type, &value))
        return false;
    if (value.kind == RF_VALUE_INTEGER && rf_is_temporal(type))
        type = rf_type_of(rf_storage_kind(type));
    const rf_conversion conversion = rf_value_store(&value, type, out);
    return conversion == RF_EXACT ||
           (conversion == RF_ROUNDED && rf_is_float(type) && value.kind == RF_VALUE_REAL);
}

/* The first row that has the value, or -1. A null equals nothing. */
static int64_t look_up(const value_index *index, const rf_column *values, int64_t at)
{
    const rf_type *type = index->values->source.schema->fields[0].type;
    if (type->kind == RF_NULL || rf_column_is_null(values, at))
        return -1;
    uint8_t stored[sizeof(rf_decimal)];
    key wanted;
    if (rf_holds_bytes(type))
        wanted = key_at(values, at);
    else if (store_exactly(rf_value_at(values, at), type, stored))
        wanted = key_of(type, stored, (size_t)type->width);
    else
        return -1;
    return (int64_t)(*probe(index, wanted, hash_key(wanted)) & ROW_MASK) - 1;
}

static rf_status search(const value_index *index, const rf_column *values, int64_t *rows,
                        rf_error *error)
{
    const rf_field *field = index->values->source.schema->fields;
    if (values->length > 0 && !is_comparable(values->type, field->type))
        return rf_fail(error, RF_INVALID,
                       "column \"%s\" is %s, but the values to find are %s. Convert them first.",
                       field->name, rf_type_name(field->type).text,
                       rf_type_name(values->type).text);
    for (int64_t i = 0; i < values->length; i++)
        if ((rows[i] = look_up(index, values, i)) < 0)
            return rf_fail(error, RF_NO_KEY, "column \"%s\" has no value %s.", field->name,
                           rf_value_show(values, i).text);
    return RF_OK;
}

rf_status rf_dataset_find(const rf_dataset *dataset, const char *column,
                          const struct ArrowSchema *schema, const struct ArrowArray *values,
                          const rf_work *work, int64_t *rows, rf_error *error)
{
    const value_index *index;
    RF_TRY(rf_check_readable(dataset, "find values in", error));
    RF_TRY(get_index(dataset, column, work, &index, error));
    rf_arena arena = {0};
    rf_column asked = {0};
    const rf_type *type;
    rf_status status = rf_import_type(schema, &arena, &type, error);
    if (status == RF_OK)
        status = rf_import_column(schema, values, type, NULL, &asked, error);
    if (status == RF_OK)
        status = search(index, &asked, rows, error);
    rf_column_free(&asked);
    rf_arena_free(&arena);
    return status;
}
