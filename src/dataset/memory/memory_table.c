/* Rows in memory as a source. Reading copies, so no batch ever points into a caller's data or a
 * mapped file. */
#include "dataset/memory/memory_table.h"

#include <stdlib.h>
#include <string.h>

#include "column/take.h"
#include "dataset/internal.h"

/* The part of a run of rows that lies in one batch. */
static rf_span span_at(const rf_memory_table *memory, int32_t column, int64_t row, int64_t end)
{
    const rf_record_batch *batch = &memory->batches[rf_memory_table_batch_of(memory, row)];
    return (rf_span){.column = &batch->table.children[column],
                     .first = row - batch->first,
                     .count = rf_min(end, batch->first + batch->table.length) - row};
}

static rf_status estimate(const rf_source *source, int32_t column, const int64_t *groups,
                          int64_t group_count, rf_column_cost *cost, rf_error *error)
{
    (void)error;
    int64_t rows = 0;
    int64_t bytes = 0;
    for (int64_t i = 0; i < group_count; i++) {
        const int64_t end = source->group_starts[groups[i] + 1];
        for (int64_t row = source->group_starts[groups[i]]; row < end;) {
            const rf_span span = span_at((const rf_memory_table *)source, column, row, end);
            bytes += rf_payload_bytes(span.column, span.first, span.count);
            rows += span.count;
            row += span.count;
        }
    }
    *cost = (rf_column_cost){.row_bytes = rf_max(1, rf_ceil_div(bytes, rf_max(rows, 1))),
                             .encoded_bytes = bytes};
    return RF_OK;
}

static bool has_nulls(const rf_source *source, int32_t column, int64_t group)
{
    const int64_t end = source->group_starts[group + 1];
    for (int64_t row = source->group_starts[group]; row < end;) {
        const rf_span span = span_at((const rf_memory_table *)source, column, row, end);
        const uint8_t *valid = span.column->valid.data;
        if (valid && memchr(valid + span.first, 0, (size_t)span.count))
            return true;
        row += span.count;
    }
    return false;
}

typedef struct memory_scan {
    const rf_memory_table *memory;
    const int32_t *columns;
} memory_scan;

static rf_status open_scan(const rf_source *source, const int32_t *columns, int32_t count,
                           rf_io *io, rf_source_scan **scan, rf_error *error)
{
    (void)count;
    (void)io;
    memory_scan *opened = rf_alloc(1, sizeof *opened);
    if (!opened)
        return rf_out_of_memory(error);
    *opened = (memory_scan){(const rf_memory_table *)source, columns};
    *scan = (rf_source_scan *)opened;
    return RF_OK;
}

static void close_scan(rf_source_scan *scan)
{
    rf_free(scan);
}

static rf_status read_rows(rf_source_scan *scan, int32_t slot, rf_group_span rows, rf_column *out,
                           rf_error *error)
{
    const memory_scan *at = (const memory_scan *)scan;
    int64_t row = at->memory->source.group_starts[rows.group] + rows.first;
    for (const int64_t end = row + rows.count; row < end;) {
        const rf_span span = span_at(at->memory, at->columns[slot], row, end);
        RF_TRY(rf_column_append(out, span.column, span.first, span.count, error));
        row += span.count;
    }
    return RF_OK;
}

static void destroy(rf_source *source)
{
    rf_memory_table *memory = (rf_memory_table *)source;
    for (size_t i = 0; i < memory->batch_count; i++)
        rf_column_free(&memory->batches[i].table);
    rf_free(memory->batches);
    rf_dataset_close(memory->original);
    rf_arena_free(&memory->arena);
    rf_free(memory);
}

/* ---- Building ---- */

rf_status rf_memory_table_new(rf_memory_table **memory, rf_error *error)
{
    static const rf_source_functions functions = {.destroy = destroy,
                                                  .estimate = estimate,
                                                  .open_scan = open_scan,
                                                  .close_scan = close_scan,
                                                  .read = read_rows,
                                                  .has_nulls = has_nulls};
    if (!(*memory = rf_alloc(1, sizeof **memory)))
        return rf_out_of_memory(error);
    rf_source *source = &(*memory)->source;
    source->functions = &functions;
    source->references = 1;
    source->kind = RF_SOURCE_MEMORY;
    source->identity.where = "";
    return RF_OK;
}

static const char *copy_text(rf_arena *arena, const char *text)
{
    return rf_arena_text(arena, text, strlen(text));
}

static bool copy_blocks(rf_memory_table *memory, const rf_dataset *dataset)
{
    const size_t count = (size_t)rf_dataset_block_count(dataset);
    int64_t *starts = rf_arena_alloc(&memory->arena, count + 1, sizeof *starts);
    uint64_t *ids = rf_arena_alloc(&memory->arena, count + 1, sizeof *ids);
    if (!starts || !ids)
        return false;
    memory->source.group_ids = memcpy(ids, rf_dataset_block_ids(dataset), count * sizeof *ids);
    memory->source.group_count = (int64_t)count;
    memory->source.group_starts =
        memcpy(starts, rf_dataset_block_starts(dataset), (count + 1) * sizeof *starts);
    return true;
}

static bool copy_files(rf_memory_table *memory, const rf_dataset *dataset)
{
    const rf_source *from = dataset->source;
    rf_source *to = &memory->source;
    const char **paths = rf_arena_alloc(&memory->arena, from->file_count + 1, sizeof *paths);
    int64_t *files = rf_arena_alloc(&memory->arena, (size_t)to->group_count + 1, sizeof *files);
    if (!paths || !files)
        return false;
    for (size_t i = 0; i < from->file_count; i++)
        if (!(paths[i] = copy_text(&memory->arena, from->paths[i])))
            return false;
    for (int64_t block = 0; from->group_files && block < to->group_count; block++)
        files[block] = from->group_files[rf_dataset_block_group(dataset, block)];
    to->file_count = from->file_count;
    to->paths = paths;
    to->group_files = from->group_files ? files : NULL;
    return true;
}

rf_status rf_memory_table_like(const rf_dataset *dataset, const rf_type *schema,
                               rf_memory_table **memory, rf_error *error)
{
    RF_TRY(rf_memory_table_new(memory, error));
    rf_memory_table *copy = *memory;
    rf_source *source = &copy->source;
    source->schema = rf_type_copy(&copy->arena, schema);
    source->fingerprint = rf_dataset_fingerprint(dataset);
    source->identity = *rf_dataset_identity(dataset);
    source->identity.where = copy_text(&copy->arena, source->identity.where);
    if (source->schema && source->identity.where && copy_blocks(copy, dataset) &&
        copy_files(copy, dataset))
        return RF_OK;
    rf_source_release(source);
    *memory = NULL;
    return rf_out_of_memory(error);
}

/* Points a column at an equal type that will outlive it. */
static void retype(rf_column *column, const rf_type *type)
{
    column->type = type;
    for (int32_t i = 0; i < type->field_count; i++)
        retype(&column->children[i], type->fields[i].type);
}

rf_status rf_memory_table_add(rf_memory_table *memory, int64_t first, rf_column *table,
                              rf_error *error)
{
    rf_status status = RF_OK;
    if (table->length > 0)
        status = rf_grow(&memory->batches, &memory->batch_capacity, memory->batch_count + 1,
                         sizeof *memory->batches, error);
    if (status != RF_OK || table->length == 0) {
        rf_column_free(table);
        return status;
    }
    retype(table, memory->source.schema);
    memory->batches[memory->batch_count++] = (rf_record_batch){first, *table};
    *table = (rf_column){0};
    return RF_OK;
}

static int compare_pieces(const void *left, const void *right)
{
    const int64_t a = ((const rf_record_batch *)left)->first;
    const int64_t b = ((const rf_record_batch *)right)->first;
    return (a > b) - (a < b);
}

rf_status rf_memory_table_seal(rf_memory_table *memory, int64_t rows, rf_error *error)
{
    const size_t count = memory->batch_count;
    int64_t *starts = rf_arena_alloc(&memory->arena, count + 1, sizeof *starts);
    if (!starts)
        return rf_out_of_memory(error);
    if (count > 1)
        qsort(memory->batches, count, sizeof *memory->batches, compare_pieces);
    size_t joined = 0;
    for (; joined < count && memory->batches[joined].first == starts[joined]; joined++)
        starts[joined + 1] = starts[joined] + memory->batches[joined].table.length;
    if (joined < count || starts[count] != rows)
        return rf_fail(error, RF_DAMAGED, "rows are missing or repeated.");
    memory->batch_starts = starts;
    return RF_OK;
}
