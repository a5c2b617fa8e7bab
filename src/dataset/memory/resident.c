/* Rows in memory as a source. Reading copies, so no batch ever points into a caller's data or a
 * mapped file. */
#include "dataset/memory/resident.h"

#include <stdlib.h>
#include <string.h>

#include "column/take.h"
#include "dataset/internal.h"

/* The part of a run of rows that lies in one piece. */
static rf_span span_at(const rf_resident *resident, int32_t column, int64_t row, int64_t end)
{
    const rf_piece *piece = &resident->pieces[rf_resident_piece_of(resident, row)];
    return (rf_span){.column = &piece->table.children[column],
                     .first = row - piece->first,
                     .count = rf_min(end, piece->first + piece->table.length) - row};
}

/* Validities are left out, because whether a piece has one depends on where it was cut. */
static int64_t payload_bytes(const rf_column *column, int64_t first, int64_t count)
{
    const rf_type *type = column->type;
    int64_t bytes = count * type->width;
    if (rf_has_offsets(type) && count > 0) {
        const int64_t *offsets = column->offsets.int64s + first;
        bytes = count * (int64_t)sizeof *offsets;
        first = offsets[0];
        count = offsets[count] - first;
    } else if (type->kind == RF_FIXED_LIST) {
        first *= type->list_size;
        count *= type->list_size;
    }
    if (rf_is_bytes(type))
        return bytes + count;
    for (int32_t i = 0; i < type->field_count; i++)
        bytes += payload_bytes(&column->children[i], first, count);
    return bytes;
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
            const rf_span span = span_at((const rf_resident *)source, column, row, end);
            bytes += payload_bytes(span.column, span.first, span.count);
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
        const rf_span span = span_at((const rf_resident *)source, column, row, end);
        const uint8_t *valid = span.column->valid.data;
        if (valid && memchr(valid + span.first, 0, (size_t)span.count))
            return true;
        row += span.count;
    }
    return false;
}

typedef struct resident_scan {
    const rf_resident *resident;
    const int32_t *columns;
} resident_scan;

static rf_status open_scan(const rf_source *source, const int32_t *columns, int32_t count,
                           rf_io *io, rf_source_scan **scan, rf_error *error)
{
    (void)count;
    (void)io;
    resident_scan *opened = rf_alloc(1, sizeof *opened);
    if (!opened)
        return rf_out_of_memory(error);
    *opened = (resident_scan){(const rf_resident *)source, columns};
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
    const resident_scan *at = (const resident_scan *)scan;
    int64_t row = at->resident->source.group_starts[rows.group] + rows.first;
    for (const int64_t end = row + rows.count; row < end;) {
        const rf_span span = span_at(at->resident, at->columns[slot], row, end);
        RF_TRY(rf_column_append(out, span.column, span.first, span.count, error));
        row += span.count;
    }
    return RF_OK;
}

static void destroy(rf_source *source)
{
    rf_resident *resident = (rf_resident *)source;
    for (size_t i = 0; i < resident->piece_count; i++)
        rf_column_free(&resident->pieces[i].table);
    rf_free(resident->pieces);
    rf_arena_free(&resident->arena);
    rf_free(resident);
}

/* ---- Building ---- */

rf_status rf_resident_new(rf_resident **resident, rf_error *error)
{
    static const rf_source_functions functions = {.destroy = destroy,
                                                  .estimate = estimate,
                                                  .open_scan = open_scan,
                                                  .close_scan = close_scan,
                                                  .read = read_rows,
                                                  .has_nulls = has_nulls};
    if (!(*resident = rf_alloc(1, sizeof **resident)))
        return rf_out_of_memory(error);
    rf_source *source = &(*resident)->source;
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

static bool copy_blocks(rf_resident *resident, const rf_dataset *dataset)
{
    const size_t count = (size_t)rf_dataset_block_count(dataset);
    int64_t *starts = rf_arena_alloc(&resident->arena, count + 1, sizeof *starts);
    if (!starts)
        return false;
    resident->source.group_count = (int64_t)count;
    resident->source.group_starts =
        memcpy(starts, rf_dataset_block_starts(dataset), (count + 1) * sizeof *starts);
    return true;
}

static bool copy_files(rf_resident *resident, const rf_dataset *dataset)
{
    const rf_source *from = dataset->source;
    rf_source *to = &resident->source;
    const char **paths = rf_arena_alloc(&resident->arena, from->file_count + 1, sizeof *paths);
    int64_t *files = rf_arena_alloc(&resident->arena, (size_t)to->group_count + 1, sizeof *files);
    if (!paths || !files)
        return false;
    for (size_t i = 0; i < from->file_count; i++)
        if (!(paths[i] = copy_text(&resident->arena, from->paths[i])))
            return false;
    for (int64_t block = 0; from->group_files && block < to->group_count; block++)
        files[block] = from->group_files[rf_dataset_block_group(dataset, block)];
    to->file_count = from->file_count;
    to->paths = paths;
    to->group_files = from->group_files ? files : NULL;
    return true;
}

rf_status rf_resident_like(const rf_dataset *dataset, const rf_type *schema, rf_resident **resident,
                           rf_error *error)
{
    RF_TRY(rf_resident_new(resident, error));
    rf_resident *copy = *resident;
    rf_source *source = &copy->source;
    source->schema = rf_type_copy(&copy->arena, schema);
    source->fingerprint = rf_dataset_fingerprint(dataset);
    source->identity = *rf_dataset_identity(dataset);
    source->identity.where = copy_text(&copy->arena, source->identity.where);
    if (source->schema && source->identity.where && copy_blocks(copy, dataset) &&
        copy_files(copy, dataset))
        return RF_OK;
    rf_source_release(source);
    *resident = NULL;
    return rf_out_of_memory(error);
}

/* Points a column at an equal type that will outlive it. */
static void retype(rf_column *column, const rf_type *type)
{
    column->type = type;
    for (int32_t i = 0; i < type->field_count; i++)
        retype(&column->children[i], type->fields[i].type);
}

rf_status rf_resident_add(rf_resident *resident, int64_t first, rf_column *table, rf_error *error)
{
    rf_status status = RF_OK;
    if (table->length > 0)
        status = rf_grow(&resident->pieces, &resident->piece_capacity, resident->piece_count + 1,
                         sizeof *resident->pieces, error);
    if (status != RF_OK || table->length == 0) {
        rf_column_free(table);
        return status;
    }
    retype(table, resident->source.schema);
    resident->pieces[resident->piece_count++] = (rf_piece){first, *table};
    *table = (rf_column){0};
    return RF_OK;
}

static int compare_pieces(const void *left, const void *right)
{
    const int64_t a = ((const rf_piece *)left)->first;
    const int64_t b = ((const rf_piece *)right)->first;
    return (a > b) - (a < b);
}

rf_status rf_resident_seal(rf_resident *resident, int64_t rows, rf_error *error)
{
    const size_t count = resident->piece_count;
    int64_t *starts = rf_arena_alloc(&resident->arena, count + 1, sizeof *starts);
    if (!starts)
        return rf_out_of_memory(error);
    if (count > 1)
        qsort(resident->pieces, count, sizeof *resident->pieces, compare_pieces);
    size_t joined = 0;
    for (; joined < count && resident->pieces[joined].first == starts[joined]; joined++)
        starts[joined + 1] = starts[joined] + resident->pieces[joined].table.length;
    if (joined < count || starts[count] != rows)
        return rf_fail(error, RF_DAMAGED, "rows are missing or repeated.");
    resident->piece_starts = starts;
    return RF_OK;
}
