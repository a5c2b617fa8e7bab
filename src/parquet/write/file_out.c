/* The page index lies between the last row group and the footer, so each chunk's metadata is
 * kept encoded, and learns where its index is only when the footer is put together. */
#include "parquet/write/file_out.h"

#include <assert.h>

#include "parquet/arrow_schema.h"
#include "parquet/footer.h"
#include "parquet/write/chunk_out.h"
#include "parquet/write/schema_out.h"

#define MAGIC "PAR1"

enum { MAGIC_BYTES = 4, FORMAT_VERSION = 2 };

/* How far the file and its notes had come between two chunks. */
typedef struct mark {
    int64_t position, rows, uncompressed_bytes;
    size_t metadata, column_indexes, offset_indexes;
} mark;

struct rf_file_writer {
    const rf_type *type;
    rf_sink sink;
    rf_file_notes notes;
    rf_chunk_writer *chunks;
    int64_t rows;
    mark *marks; /* Before the first chunk, and after each. */
    size_t mark_count, mark_capacity;
};

int64_t rf_count_leaves(const rf_type *type)
{
    int64_t count = type->field_count == 0;
    for (int32_t i = 0; i < type->field_count; i++)
        count += rf_count_leaves(type->fields[i].type);
    return count;
}

static rf_status add_mark(rf_file_writer *writer, rf_error *error)
{
    const rf_file_notes *notes = &writer->notes;
    if (notes->metadata.failed || notes->column_indexes.failed || notes->offset_indexes.failed)
        return rf_out_of_memory(error);
    RF_TRY(rf_grow(&writer->marks, &writer->mark_capacity, writer->mark_count + 1, sizeof(mark),
                   error));
    writer->marks[writer->mark_count++] =
        (mark){writer->sink.position,      writer->rows,
               notes->uncompressed_bytes,  notes->metadata.size,
               notes->column_indexes.size, notes->offset_indexes.size};
    return RF_OK;
}

void rf_file_writer_close(rf_file_writer *writer)
{
    if (!writer)
        return;
    rf_chunk_writer_close(writer->chunks);
    rf_builder_free(&writer->notes.metadata);
    rf_builder_free(&writer->notes.column_indexes);
    rf_builder_free(&writer->notes.offset_indexes);
    rf_free(writer->marks);
    rf_free(writer);
}

static rf_status start(rf_file_writer *writer, rf_codec codec, rf_error *error)
{
    RF_TRY(rf_chunk_writer_open(codec, &writer->sink, &writer->notes, &writer->chunks, error));
    RF_TRY(rf_sink_add(&writer->sink, MAGIC, MAGIC_BYTES, error));
    return add_mark(writer, error);
}

rf_status rf_file_writer_open(const rf_type *type, rf_codec codec, rf_sink sink,
                              rf_file_writer **writer, rf_error *error)
{
    *writer = rf_alloc(1, sizeof **writer);
    if (!*writer)
        return rf_out_of_memory(error);
    (*writer)->type = type;
    (*writer)->sink = sink;
    const rf_status status = start(*writer, codec, error);
    if (status != RF_OK) {
        rf_file_writer_close(*writer);
        *writer = NULL;
    }
    return status;
}

static rf_status write_leaves(rf_file_writer *writer, const rf_type *type, const rf_column *column,
                              rf_branch *branch, rf_error *error)
{
    if (type->field_count == 0) {
        RF_TRY(rf_write_chunk(writer->chunks, branch, error));
        return add_mark(writer, error);
    }
    rf_branch_step *step = &branch->steps[branch->length++];
    for (int32_t i = 0; i < type->field_count; i++) {
        *step = (rf_branch_step){&type->fields[i], &column->children[i]};
        RF_TRY(write_leaves(writer, step->field->type, step->column, branch, error));
    }
    branch->length--;
    return RF_OK;
}

rf_status rf_file_writer_add_group(rf_file_writer *writer, const rf_column *table, rf_error *error)
{
    assert(table->length > 0);
    writer->rows += table->length;
    rf_branch branch = {0};
    return write_leaves(writer, writer->type, table, &branch, error);
}

/* `before` and the mark after it enclose the chunk. The indexes follow the last mark. */
static void add_chunk(rf_builder *out, const rf_file_writer *writer, const mark *before)
{
    const mark *after = before + 1, *last = &writer->marks[writer->mark_count - 1];
    rf_struct_writer chunk = {.out = out};
    rf_put_i64(&chunk, 2, 0); /* Deprecated, yet required. */
    rf_put_struct(&chunk, 3);
    rf_builder_add(out, writer->notes.metadata.data + before->metadata,
                   after->metadata - before->metadata);
    rf_put_i64(&chunk, 4,
               last->position + (int64_t)(last->column_indexes + before->offset_indexes));
    rf_put_i32(&chunk, 5, (int32_t)(after->offset_indexes - before->offset_indexes));
    if (after->column_indexes > before->column_indexes) {
        rf_put_i64(&chunk, 6, last->position + (int64_t)before->column_indexes);
        rf_put_i32(&chunk, 7, (int32_t)(after->column_indexes - before->column_indexes));
    }
    rf_put_end(&chunk);
}

static void add_group(rf_builder *out, const rf_file_writer *writer, const mark *before,
                      int64_t leaves)
{
    const mark *after = before + leaves;
    rf_struct_writer group = {.out = out};
    rf_put_list(&group, 1, RF_THRIFT_STRUCT, leaves);
    for (int64_t i = 0; i < leaves; i++)
        add_chunk(out, writer, before + i);
    rf_put_i64(&group, 2, after->uncompressed_bytes - before->uncompressed_bytes);
    rf_put_i64(&group, 3, after->rows - before->rows);
    rf_put_i64(&group, 5, before->position);
    rf_put_i64(&group, 6, after->position - before->position);
    rf_put_end(&group);
}

static void add_footer(rf_builder *out, const rf_file_writer *writer)
{
    const int64_t leaves = rf_count_leaves(writer->type);
    assert(leaves > 0);
    const int64_t groups = (int64_t)(writer->mark_count - 1) / leaves;
    rf_struct_writer file = {.out = out};
    rf_put_i32(&file, 1, FORMAT_VERSION);
    rf_put_schema(&file, 2, writer->type);
    rf_put_i64(&file, 3, writer->rows);
    rf_put_list(&file, 4, RF_THRIFT_STRUCT, groups);
    for (int64_t i = 0; i < groups; i++)
        add_group(out, writer, &writer->marks[i * leaves], leaves);
    rf_put_list(&file, 5, RF_THRIFT_STRUCT, 1);
    rf_struct_writer pair = {.out = out};
    rf_put_text(&pair, 1, RF_ARROW_SCHEMA_KEY);
    rf_put_arrow_schema(&pair, 2, writer->type);
    rf_put_end(&pair);
    rf_put_text(&file, 6, "rowfeed version " RF_VERSION);
    rf_put_list(&file, 7, RF_THRIFT_STRUCT, leaves);
    for (int64_t i = 0; i < leaves; i++) {
        rf_struct_writer order = {.out = out};
        rf_struct_writer of_type = rf_put_struct(&order, RF_ORDER_OF_TYPE);
        rf_put_end(&of_type);
        rf_put_end(&order);
    }
    rf_put_end(&file);
}

rf_status rf_file_writer_finish(rf_file_writer *writer, rf_error *error)
{
    RF_TRY(rf_sink_add_built(&writer->sink, &writer->notes.column_indexes, error));
    RF_TRY(rf_sink_add_built(&writer->sink, &writer->notes.offset_indexes, error));
    rf_builder footer = {0};
    add_footer(&footer, writer);
    const bool readable = footer.size <= RF_MAX_FOOTER_BYTES;
    const uint32_t size = (uint32_t)footer.size;
    rf_builder_add(&footer, &size, sizeof size);
    rf_builder_add(&footer, MAGIC, MAGIC_BYTES);
    const rf_status status =
        readable ? rf_sink_add_built(&writer->sink, &footer, error)
                 : rf_fail(error, RF_UNSUPPORTED,
                           "the part's footer is too large to be read. Write on more ranks.");
    rf_builder_free(&footer);
    return status;
}
