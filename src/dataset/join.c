/* Joining a dataset to another, which is held in memory. Rows that are there already, as those of a
 * cache are, stay where they lie. The other dataset keeps its table for all that join it. */
#include "expr/join.h"

#include <string.h>

#include "base/crc.h"
#include "base/threads.h"
#include "dataset/access/memo.h"
#include "dataset/internal.h"
#include "dataset/memory/memory_table.h"

typedef struct held_table {
    rf_join_table table; /* First. */
    rf_memory_table *memory;
    rf_arena arena;
} held_table;

static void destroy_table(rf_join_table *table)
{
    held_table *held = (held_table *)table;
    rf_key_index_free(&table->index);
    rf_source_release(held->memory ? &held->memory->source : NULL);
    rf_arena_free(&held->arena);
    rf_free(held);
}

/* Sets `held->memory`, and each output's field in that. */
static rf_status hold_rows(held_table *held, const rf_dataset *other, const rf_work *work,
                           int32_t *fields, rf_error *error)
{
    const rf_source *source = other->source;
    const int32_t count = rf_dataset_output_type(other)->field_count;
    bool is_there = source->kind == RF_SOURCE_MEMORY &&
                    rf_dataset_rows(other) == source->group_starts[source->group_count];
    for (int32_t i = 0; is_there && i < count; i++) {
        const int32_t input = rf_program_input_of(other->program, i);
        is_there = input >= 0;
        fields[i] = is_there ? other->columns[input] : 0;
    }
    if (is_there) {
        held->memory = (rf_memory_table *)rf_source_retain(source);
        return RF_OK;
    }
    for (int32_t i = 0; i < count; i++)
        fields[i] = i;
    const rf_parallel_scan_options options = {.outputs = true, .stage = "loading", .work = work};
    rf_memory_table *memory;
    RF_TRY(rf_memory_table_decode(other, &options, &memory, error));
    held->memory = memory;
    return RF_OK;
}

/* A field in each batch that has rows. NULL when memory is short. */
static const rf_column **list_batches(held_table *held, int32_t field, int64_t *count)
{
    const rf_memory_table *memory = held->memory;
    const rf_column **batches =
        (const rf_column **)rf_arena_alloc(&held->arena, memory->batch_count + 1, sizeof(void *));
    *count = 0;
    for (size_t i = 0; batches && i < memory->batch_count; i++)
        if (memory->batches[i].table.length > 0)
            batches[(*count)++] = &memory->batches[i].table.children[field];
    return batches;
}

static uint64_t add_checksum(uint64_t key, const rf_buffer *buffer, int64_t size)
{
    return rf_derive(key, buffer->data ? rf_crc32(0, buffer->data, (size_t)size) : 0);
}

static uint64_t checksum_of(uint64_t key, const rf_column *column)
{
    const rf_type *type = column->type;
    key = add_checksum(rf_derive(key, (uint64_t)column->length), &column->valid, column->length);
    key = add_checksum(key, &column->offsets, (column->length + 1) * 8);
    key = add_checksum(key, &column->values,
                       rf_is_bytes(type) ? rf_column_end(column) : column->length * type->width);
    for (int32_t i = 0; i < type->field_count; i++)
        key = checksum_of(key, &column->children[i]);
    return key;
}

/* Caches and indexes of joined values are kept under this. A dataset's own fingerprint only samples
 * Arrow data, and says nothing lasting of a function without a key. */
static uint64_t fingerprint_of(const held_table *held, const rf_dataset *other, int32_t key)
{
    const bool is_foreign = other->source->kind == RF_SOURCE_MEMORY &&
                            ((const rf_memory_table *)other->source)->foreign;
    const bool is_named = rf_program_is_named(other->program);
    uint64_t hash = rf_derive(is_named ? rf_dataset_fingerprint(other) : 0, (uint64_t)key);
    for (size_t i = 0; (is_foreign || !is_named) && i < held->memory->batch_count; i++)
        hash = checksum_of(hash, &held->memory->batches[i].table);
    return hash;
}

static rf_status fill_table(held_table *held, const rf_dataset *other, int32_t key,
                            const rf_work *work, rf_error *error)
{
    rf_join_table *table = &held->table;
    rf_arena *arena = &held->arena;
    const rf_type *outputs = rf_type_copy(arena, rf_dataset_output_type(other));
    const size_t count = (size_t)rf_dataset_output_type(other)->field_count;
    int32_t *stored = rf_arena_alloc(arena, count, sizeof *stored), kept = 0;
    rf_field *fields = rf_arena_alloc(arena, count, sizeof *fields);
    int64_t *row_bytes = rf_arena_alloc(arena, count, sizeof *row_bytes), batch_count;
    const rf_column ***columns = (const rf_column ***)rf_arena_alloc(arena, count, sizeof(void *));
    if (!outputs || !stored || !fields || !row_bytes || !columns)
        return rf_out_of_memory(error);
    RF_TRY(hold_rows(held, other, work, stored, error));
    for (int32_t i = 0; i < outputs->field_count; i++) {
        if (i == key)
            continue;
        fields[kept] = (rf_field){outputs->fields[i].name, outputs->fields[i].type, true};
        columns[kept] = list_batches(held, stored[i], &batch_count);
        if (!columns[kept])
            return rf_out_of_memory(error);
        for (int64_t batch = 0; batch < batch_count; batch++)
            row_bytes[kept] += rf_column_bytes(columns[kept][batch]);
        row_bytes[kept++] /= rf_max(rf_dataset_rows(other), 1);
    }
    const rf_column **keys = list_batches(held, stored[key], &batch_count);
    table->type = rf_type_struct(arena, fields, kept);
    if (!keys || !table->type)
        return rf_out_of_memory(error);
    table->key_name = outputs->fields[key].name;
    table->key_type = outputs->fields[key].type;
    table->columns = (const rf_column *const *const *)columns;
    table->row_bytes = row_bytes;
    table->fingerprint = fingerprint_of(held, other, key);
    const rf_status status = rf_key_index_build(&table->index, keys, batch_count, work, error);
    if (status != RF_INVALID)
        return status;
    rf_error_prefix(error, "the key \"%.200s\" of the other dataset is not unique",
                    table->key_name);
    return rf_error_append(error, " Keep one row for each key.");
}

/* ---- One table for each key of a dataset ---- */

typedef struct table_memo {
    rf_memo memo;
    int32_t key;
    rf_join_table *table;
} table_memo;

static void free_memo(rf_memo *memo)
{
    rf_join_table_release(((table_memo *)memo)->table);
    rf_free(memo);
}

/* The table is `other`'s. */
static rf_status table_for(const rf_dataset *other, int32_t key, const rf_work *work,
                           rf_join_table **table, rf_error *error)
{
    for (const rf_memo *memo = other->memos; memo; memo = memo->next) {
        if (memo->free == free_memo && ((const table_memo *)memo)->key == key) {
            *table = ((const table_memo *)memo)->table;
            return RF_OK;
        }
    }
    table_memo *made = rf_alloc(1, sizeof *made);
    held_table *held = made ? rf_alloc(1, sizeof *held) : NULL;
    if (!held) {
        rf_free(made);
        return rf_out_of_memory(error);
    }
    rf_join_table_init(&held->table, destroy_table);
    *made = (table_memo){{.free = free_memo}, key, &held->table};
    const rf_status status = fill_table(held, other, key, work, error);
    if (status != RF_OK) {
        free_memo(&made->memo);
        return status;
    }
    rf_dataset_remember(other, &made->memo);
    *table = made->table;
    return RF_OK;
}

static rf_status find_key(const rf_dataset *other, const char *name, int32_t *key, rf_error *error)
{
    const rf_type *outputs = rf_dataset_output_type(other);
    *key = rf_type_find(outputs, name);
    if (*key < 0) {
        rf_nearest nearest = {.wanted = name};
        for (int32_t i = 0; i < outputs->field_count; i++)
            rf_nearest_offer(&nearest, outputs->fields[i].name, strlen(outputs->fields[i].name));
        rf_error_set(error, RF_NO_COLUMN,
                     "the other dataset has no column \"%.200s\". Name its key with key.", name);
        rf_nearest_suggest(&nearest, error);
        return RF_NO_COLUMN;
    }
    if (!rf_is_key_type(outputs->fields[*key].type))
        return rf_fail(
            error, RF_INVALID,
            "the key \"%.200s\" is %s, but must be an integer, a time, a string or bytes. "
            "Cast it with select.",
            name, rf_type_name(outputs->fields[*key].type).text);
    if (outputs->field_count == 1)
        return rf_fail(error, RF_INVALID, "the other dataset has no column but its key \"%.200s\".",
                       name);
    return RF_OK;
}

static rf_status join(const rf_dataset *dataset, const rf_dataset *other, const char *on,
                      const char *key, const char *into, const rf_work *work, rf_program **program,
                      rf_error *error)
{
    int32_t field;
    rf_join_table *table;
    RF_TRY(find_key(other, key, &field, error));
    RF_TRY(rf_program_check_per_row(other->program, "the other dataset", error));
    RF_TRY(table_for(other, field, work, &table, error));
    const rf_scope scope = {.source = dataset->source->schema, .upstream = dataset->program};
    return rf_program_join(&scope, table, on, into, program, error);
}

rf_status rf_dataset_join(const rf_dataset *dataset, const rf_dataset *other, const char *on,
                          const char *key, const char *into, const rf_work *work,
                          rf_dataset **result, rf_error *error)
{
    RF_TRY(rf_check_readable(dataset, "join", error));
    RF_TRY(rf_check_readable(other, "join", error));
    rf_program *program;
    if (join(dataset, other, on, key ? key : on, into, work, &program, error) != RF_OK)
        return rf_error_prefix(error, "join");
    RF_TRY(rf_dataset_with_program(dataset, program, result, error));
    (*result)->bytes_read = dataset->bytes_read;
    return RF_OK;
}
