/* Batches are gathered into a row group, which is written when it is full. Until a file's first one
 * is, the schema may still learn the types of columns that held only nulls. */
#include "writer/part.h"

#include <string.h>

#include "base/math.h"
#include "column/cast.h"
#include "column/take.h"
#include "parquet/write/schema_out.h"
#include "writer/schema.h"

enum {
    GROUP_ROWS = 1 << 17,
    LEAST_GROUP_BYTES = 32 << 20,
    MOST_GROUP_BYTES = 128 << 20,
    LEAST_CHUNK_BYTES = 16 << 10 /* Wide tables get larger groups, to keep the footer small. */
};

/* ---- Row groups ---- */

static rf_status append_to_output(void *output, const void *data, size_t size, rf_error *error)
{
    return rf_output_append(output, data, size, error);
}

static rf_status flush(rf_part *part, rf_error *error)
{
    if (!part->file) {
        const rf_sink sink = {.append = append_to_output, .context = part->output};
        RF_TRY(rf_file_writer_open(part->pending.type, part->codec, sink, &part->file, error));
    }
    if (part->pending.length > 0)
        RF_TRY(rf_file_writer_add_group(part->file, &part->pending, error));
    rf_column_clear(&part->pending);
    part->pending_bytes = 0;
    return RF_OK;
}

static int64_t bytes_of_rows(const rf_column *column, int64_t first, int64_t stop)
{
    const rf_type *type = column->type;
    int64_t bytes = (stop - first) * (rf_has_offsets(type) ? 8 : rf_max(type->width, 1));
    if (rf_has_offsets(type)) {
        first = column->offsets.int64s[first];
        stop = column->offsets.int64s[stop];
    } else if (type->kind == RF_FIXED_LIST) {
        first *= type->list_size;
        stop *= type->list_size;
    }
    for (int32_t i = 0; i < type->field_count; i++)
        bytes += bytes_of_rows(&column->children[i], first, stop);
    return bytes + (rf_is_bytes(type) ? stop - first : 0);
}

/* The end of the fewest rows from `first` that fill the pending group, or of the table. */
static int64_t fill_stop(const rf_part *part, const rf_column *table, int64_t first)
{
    const int64_t room = part->group_bytes - part->pending_bytes;
    int64_t low = first + 1;
    int64_t high = rf_min(table->length, first + GROUP_ROWS - part->pending.length);
    if (bytes_of_rows(table, first, high) < room)
        return high;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (bytes_of_rows(table, first, middle) < room)
            low = middle + 1;
        else
            high = middle;
    }
    return high;
}

static rf_status append(rf_part *part, const rf_column *table, rf_error *error)
{
    for (int64_t first = 0, stop; first < table->length; first = stop) {
        stop = fill_stop(part, table, first);
        RF_TRY(rf_column_append(&part->pending, table, first, stop - first, error));
        part->pending_bytes += bytes_of_rows(table, first, stop);
        if (part->pending.length == GROUP_ROWS || part->pending_bytes >= part->group_bytes)
            RF_TRY(flush(part, error));
    }
    return RF_OK;
}

/* ---- Batches ---- */

/* A batch on its way in. */
typedef struct intake {
    rf_arena scratch;
    const rf_type *schema, *storable;
    rf_column kept, stored;
    const rf_column *rows; /* Of the storable type: the caller's table, or one of those two. */
} intake;

static rf_status settle_types(rf_part *part, const rf_type *batch, intake *in, rf_error *error)
{
    const bool has_rows = part->follows_another || rf_part_has_rows(part);
    in->schema = batch;
    in->storable = part->pending.type;
    if (has_rows)
        RF_TRY(rf_match_schema(part->schema, batch, !part->file, &in->scratch, &in->schema, error));
    else if (part->schema && rf_type_equal(part->schema, batch))
        in->schema = part->schema;
    if (in->schema == part->schema)
        return RF_OK;
    in->schema = rf_type_copy(&part->types, in->schema);
    if (!in->schema)
        return rf_out_of_memory(error);
    return rf_storable_type(in->schema, &part->types, &in->storable, error);
}

/* Column by column, so that a failure has a name. */
static rf_status cast_table(const rf_column *table, const rf_type *type, rf_column *out,
                            rf_error *error)
{
    RF_TRY(rf_column_init(out, type, error));
    out->length = table->length;
    for (int32_t i = 0; i < type->field_count; i++) {
        const rf_field *field = &type->fields[i];
        const bool in_place = strcmp(table->type->fields[i].name, field->name) == 0;
        const int32_t from = in_place ? i : rf_type_find(table->type, field->name);
        rf_column_free(&out->children[i]);
        if (rf_cast(&table->children[from], field->type, &out->children[i], error) != RF_OK)
            return rf_error_prefix(error, "column \"%s\"", field->name);
    }
    return RF_OK;
}

static rf_status prepare(rf_part *part, const rf_column *table, const uint8_t *valid, intake *in,
                         rf_error *error)
{
    RF_TRY(settle_types(part, table->type, in, error));
    in->rows = table;
    if (valid && memchr(valid, 0, (size_t)table->length)) {
        RF_TRY(rf_column_init(&in->kept, table->type, error));
        RF_TRY(rf_keep(&in->kept, table, valid, error));
        in->rows = &in->kept;
    }
    if (rf_column_null_count(in->rows) > 0)
        return rf_fail(error, RF_INVALID, "a whole row is null. Leave it out with valid.");
    if (!rf_type_equal(table->type, in->storable)) {
        RF_TRY(cast_table(in->rows, in->storable, &in->stored, error));
        in->rows = &in->stored;
    }
    return rf_check_required(in->rows, in->storable, error);
}

static rf_status change_schema(rf_part *part, const intake *in, rf_error *error)
{
    rf_column earlier = part->pending, cast = {0};
    part->schema = in->schema;
    part->pending_bytes = 0;
    part->group_bytes = rf_clamp(rf_count_leaves(in->storable) * LEAST_CHUNK_BYTES,
                                 LEAST_GROUP_BYTES, MOST_GROUP_BYTES);
    if (part->group_limit > 0)
        part->group_bytes = rf_min(part->group_bytes, part->group_limit);
    rf_status status = rf_column_init(&part->pending, in->storable, error);
    if (status == RF_OK && earlier.length > 0)
        status = cast_table(&earlier, in->storable, &cast, error);
    if (status == RF_OK)
        status = append(part, &cast, error);
    rf_column_free(&earlier);
    rf_column_free(&cast);
    return status;
}

static rf_status take_in(rf_part *part, const intake *in, rf_error *error)
{
    if (in->schema != part->schema)
        RF_TRY(change_schema(part, in, error));
    return append(part, in->rows, error);
}

rf_status rf_part_write(rf_part *part, const rf_column *table, const uint8_t *valid,
                        rf_error *error)
{
    intake in = {0};
    rf_status status = prepare(part, table, valid, &in, error);
    if (status != RF_OK)
        rf_error_prefix(error, "%s", part->folder);
    else if ((status = take_in(part, &in, error)) != RF_OK)
        part->failure = *error;
    rf_column_free(&in.kept);
    rf_column_free(&in.stored);
    rf_arena_free(&in.scratch);
    return status;
}

/* ---- Finishing ---- */

bool rf_part_has_rows(const rf_part *part)
{
    return part->file || part->pending.length > 0;
}

static bool has_null_type(const rf_type *type)
{
    bool found = type->kind == RF_NULL;
    for (int32_t i = 0; i < type->field_count && !found; i++)
        found = has_null_type(type->fields[i].type);
    return found;
}

/* Many readers take a folder's schema from its first file. */
bool rf_part_has_schema(const rf_part *part, bool alone)
{
    return part->schema && (alone || !has_null_type(part->schema));
}

rf_status rf_part_seal(rf_part *part, rf_error *error)
{
    RF_TRY(flush(part, error));
    return rf_file_writer_finish(part->file, error);
}

void rf_part_close_file(rf_part *part)
{
    part->follows_another |= part->file != NULL;
    rf_file_writer_close(part->file);
    rf_output_close(part->output);
    part->file = NULL;
    part->output = NULL;
}

void rf_part_free(rf_part *part)
{
    rf_part_close_file(part);
    rf_column_free(&part->pending);
    rf_arena_free(&part->types);
}
