#include "loader/stream.h"

#include <errno.h>

#include "column/arrow.h"
#include "loader/iterator.h"
#include "reader/narrowing.h"

typedef struct loader_stream {
    rf_loader *loader;
    rf_iterator *iterator;
    rf_stream_options options;
    rf_arena arena;
    const rf_type *type;
    bool has_groups, has_valid;
    rf_error error;
} loader_stream;

static int to_errno(loader_stream *self, rf_status status)
{
    if (status == RF_OK)
        return 0;
    if (self->options.tells_status)
        rf_error_set(&self->error, status, "%d %s", (int)status, self->error.message);
    return status == RF_NO_MEMORY ? ENOMEM : status == RF_INVALID ? EINVAL : EIO;
}

static int get_schema(struct ArrowArrayStream *arrow, struct ArrowSchema *out)
{
    loader_stream *self = arrow->private_data;
    const rf_layout layout = self->loader->config.options.layout;
    return to_errno(self, rf_export_schema(self->type, layout, out, &self->error));
}

static rf_status start_column(rf_column *column, rf_kind kind, int64_t length, rf_error *error)
{
    RF_TRY(rf_column_init(column, rf_type_of(kind), error));
    RF_TRY(rf_column_reserve(column, length, error));
    column->length = length;
    return RF_OK;
}

static rf_status add_columns(const loader_stream *self, rf_cut_batch *rows, rf_error *error)
{
    rf_column *table = &rows->table;
    rf_column *children = rf_alloc((size_t)self->type->field_count, sizeof *children);
    if (!children)
        return rf_out_of_memory(error);
    rf_column *added = children + table->type->field_count;
    for (int32_t i = 0; i < table->type->field_count; i++)
        children[i] = table->children[i];
    rf_free(table->children);
    table->children = children;
    table->type = self->type;
    if (self->has_groups) {
        RF_TRY(start_column(added, RF_INT64, table->length, error));
        for (int64_t group = 0, row = 0; group < rows->group_count; group++)
            for (; row < rows->offsets.int64s[group + 1]; row++)
                added->values.int64s[row] = group;
        added++;
    }
    if (self->has_valid) {
        RF_TRY(start_column(added, RF_BOOL, table->length, error));
        for (int64_t row = 0; row < table->length; row++)
            added->values.data[row] = row < rows->valid_rows;
    }
    return RF_OK;
}

static rf_status next_array(loader_stream *self, rf_cut_batch *rows, struct ArrowArray *out)
{
    rf_error *error = &self->error;
    if (!self->iterator)
        RF_TRY(rf_iterator_open(self->loader, &self->iterator, error));
    rf_batch batch;
    const rf_status status = rf_iterator_fetch_rows(self->iterator, -1, rows, &batch, error);
    if (status != RF_OK)
        return status == RF_END ? rf_iterator_commit(self->iterator, error) : status;
    if (self->has_groups || self->has_valid)
        RF_TRY(add_columns(self, rows, error));
    else if (self->type != self->loader->config.dense)
        RF_TRY(rf_narrow(&rows->table, self->type, error));
    RF_TRY(rf_export_column(&rows->table, self->loader->config.options.layout, out, error));
    return rf_iterator_commit(self->iterator, error);
}

static int get_next(struct ArrowArrayStream *arrow, struct ArrowArray *out)
{
    loader_stream *self = arrow->private_data;
    rf_cut_batch rows = {0};
    out->release = NULL;
    const rf_status status = self->options.is_empty ? RF_OK : next_array(self, &rows, out);
    rf_cut_batch_free(&rows);
    return to_errno(self, status);
}

static const char *get_last_error(struct ArrowArrayStream *arrow)
{
    return ((loader_stream *)arrow->private_data)->error.message;
}

static void close_stream(loader_stream *self)
{
    rf_iterator_close(self->iterator);
    rf_loader_close(self->loader);
    rf_arena_free(&self->arena);
    rf_free(self);
}

static void release(struct ArrowArrayStream *arrow)
{
    close_stream(arrow->private_data);
    arrow->release = NULL;
}

static rf_status add_field(loader_stream *self, const char *name, rf_kind kind, rf_error *error)
{
    const rf_type *type = self->type;
    if (rf_type_find(type, name) >= 0)
        return rf_fail(error, RF_INVALID,
                       "the stream adds a column \"%s\", but the dataset has one. Leave it out, or "
                       "rename it with columns={...}.",
                       name);
    rf_field *fields = rf_arena_alloc(&self->arena, (size_t)type->field_count + 1, sizeof *fields);
    if (!fields)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < type->field_count; i++)
        fields[i] = type->fields[i];
    fields[type->field_count] = (rf_field){name, rf_type_of(kind), false};
    self->type = rf_type_struct(&self->arena, fields, type->field_count + 1);
    return self->type ? RF_OK : rf_out_of_memory(error);
}

static rf_status start(loader_stream *self, rf_error *error)
{
    const rf_config *config = &self->loader->config;
    self->type =
        self->options.narrows ? rf_narrowed_type(&self->arena, config->dense) : config->dense;
    if (!self->type)
        return rf_out_of_memory(error);
    if (self->options.is_plain)
        return RF_OK;
    RF_TRY(rf_iterator_open(self->loader, &self->iterator, error));
    self->has_groups = config->options.batching && config->options.batching->kind == RF_GROUPS;
    self->has_valid = rf_iterator_may_repeat(self->iterator);
    if (self->has_groups)
        RF_TRY(add_field(self, "_group", RF_INT64, error));
    return self->has_valid ? add_field(self, "_valid", RF_BOOL, error) : RF_OK;
}

rf_status rf_stream_open(rf_loader *loader, rf_stream_options options,
                         struct ArrowArrayStream *stream, rf_error *error)
{
    loader_stream *self = rf_alloc(1, sizeof *self);
    if (!self)
        return rf_out_of_memory(error);
    self->loader = rf_loader_retain(loader);
    self->options = options;
    if (start(self, error) != RF_OK) {
        close_stream(self);
        return error->status;
    }
    *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, self};
    return RF_OK;
}

rf_status rf_loader_stream(rf_loader *loader, struct ArrowArrayStream *stream, rf_error *error)
{
    return rf_stream_open(loader, (rf_stream_options){0}, stream, error);
}
