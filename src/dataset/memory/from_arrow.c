/* A dataset over Arrow data, whose arrays become the batches of an in-memory table. */
#include <string.h>

#include "base/map.h"
#include "base/random.h"
#include "column/arrow.h"
#include "column/digest.h"
#include "dataset/internal.h"
#include "dataset/memory/memory_table.h"

/* Orders and saved states depend on both. */
enum { GROUP_ROWS = 16384, SAMPLED_ROWS = 64 };

static rf_status stream_failure(struct ArrowArrayStream *stream, int number, rf_error *error)
{
    const char *reason = stream->get_last_error(stream);
    return rf_fail(error, RF_IO, "cannot read the Arrow data: %s",
                   reason ? reason : strerror(number));
}

/* Takes `array`. */
static rf_status add_array(rf_memory_table *memory, const struct ArrowSchema *schema,
                           struct ArrowArray *array, int64_t *rows, rf_error *error)
{
    const rf_type *type = memory->source.schema;
    const struct ArrowArray *moved;
    rf_buffer owner;
    RF_TRY(rf_adopt_array(array, &owner, &moved, error));
    rf_column table = {0};
    rf_status status = rf_column_init(&table, type, error);
    table.length = moved->length;
    for (int32_t i = 0; status == RF_OK && i < type->field_count; i++) {
        rf_column_free(&table.children[i]);
        status = rf_import_field(schema, moved, type, i, &owner, &table.children[i], error);
    }
    if (status == RF_OK) {
        status = rf_memory_table_add(memory, *rows, &table, error);
        *rows += moved->length;
    }
    rf_column_free(&table);
    rf_buffer_release(&owner);
    return status;
}

static rf_status check_names(const rf_type *table, rf_error *error)
{
    rf_map names = {0};
    rf_status status = RF_OK;
    for (int32_t i = 0; status == RF_OK && i < table->field_count; i++) {
        const char *name = table->fields[i].name;
        int64_t number = 0;
        status = rf_map_add(&names, name, strlen(name), (int64_t)names.count, &number, error);
        if (status == RF_OK && number != i)
            status = rf_fail(error, RF_INVALID,
                             "more than one column of the Arrow data is called \"%s\". Rename or "
                             "drop one.",
                             name);
    }
    rf_map_free(&names);
    return status;
}

static rf_status read_type(rf_memory_table *memory, const struct ArrowSchema *schema,
                           rf_error *error)
{
    RF_TRY(rf_import_type(schema, &memory->arena, &memory->source.schema, error));
    const rf_type *type = memory->source.schema;
    if (strcmp(schema->format, "+s") != 0)
        return rf_fail(error, RF_INVALID,
                       "the Arrow data is one column of %s, not a table. Put it in a table.",
                       rf_type_name(type).text);
    for (int32_t i = 0; i < type->field_count; i++) {
        const rf_type *field = type->fields[i].type;
        if (field->kind == RF_UNREADABLE)
            return rf_fail(error, field->problem_status, "%s", field->problem);
    }
    return check_names(type, error);
}

static rf_status read_arrays(rf_memory_table *memory, struct ArrowArrayStream *stream,
                             const struct ArrowSchema *schema, rf_error *error)
{
    for (int64_t rows = 0;;) {
        struct ArrowArray array = {0};
        const int number = stream->get_next(stream, &array);
        if (number != 0)
            return stream_failure(stream, number, error);
        if (!array.release)
            return rf_memory_table_seal(memory, rows, error);
        RF_TRY(add_array(memory, schema, &array, &rows, error));
    }
}

static rf_status cut_groups(rf_memory_table *memory, int64_t rows, rf_error *error)
{
    const int64_t count = rf_ceil_div(rows, GROUP_ROWS);
    int64_t *starts = rf_arena_alloc(&memory->arena, (size_t)count + 1, sizeof *starts);
    if (!starts)
        return rf_out_of_memory(error);
    for (int64_t i = 0; i <= count; i++)
        starts[i] = rf_min(i * GROUP_ROWS, rows);
    memory->source.group_count = count;
    memory->source.group_starts = starts;
    return RF_OK;
}

/* Covers the schema, the row count, and rows evenly spaced from the first to the last. */
static uint64_t sample_hash(const rf_memory_table *memory, int64_t rows)
{
    uint64_t hash = rf_digest_type((uint64_t)rows, memory->source.schema);
    const int64_t samples = rf_min(rows, SAMPLED_ROWS);
    for (int64_t i = 0; i < samples; i++) {
        const int64_t row = rf_scale(i, rows - 1, rf_max(samples - 1, 1));
        const rf_record_batch *batch = &memory->batches[rf_memory_table_batch_of(memory, row)];
        hash = rf_digest_row(hash, &batch->table, row - batch->first);
    }
    return hash;
}

static rf_status read_stream(rf_memory_table *memory, struct ArrowArrayStream *stream,
                             rf_error *error)
{
    struct ArrowSchema schema = {0};
    const int number = stream->get_schema(stream, &schema);
    if (number != 0)
        return stream_failure(stream, number, error);
    rf_status status = read_type(memory, &schema, error);
    if (status == RF_OK)
        status = read_arrays(memory, stream, &schema, error);
    if (schema.release)
        schema.release(&schema);
    RF_TRY(status);

    const int64_t rows = memory->batch_starts[memory->batch_count];
    memory->foreign = true;
    memory->source.fingerprint = sample_hash(memory, rows);
    memory->source.identity.files_hash = memory->source.fingerprint;
    return cut_groups(memory, rows, error);
}

rf_status rf_dataset_from_arrow(struct ArrowArrayStream *stream, rf_dataset **dataset,
                                rf_error *error)
{
    if (!stream->release)
        return rf_fail(error, RF_INVALID, "the Arrow stream has been used already.");
    rf_memory_table *memory;
    rf_status status = rf_memory_table_new(&memory, error);
    if (status == RF_OK)
        status = read_stream(memory, stream, error);
    stream->release(stream);
    if (status == RF_OK)
        return rf_dataset_over(&memory->source, dataset, error);
    rf_source_release((rf_source *)memory);
    return status;
}
