/* Arrow C streams: of a loader's iteration, and of a stretch of a dataset's order. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "column/arrow.h"
#include "loader/iterator.h"
#include "loader/packing.h"

#define SCAN_ARRAY_BYTES (8 * RF_MIB)
#define SCAN_WINDOW_BYTES (256 * RF_MIB)

enum { MOST_SCAN_ARRAY_ROWS = 1 << 16 };

/* Embedded first in each kind's struct. */
typedef struct stream_base {
    /* Initialises `table` to the next rows, or gives RF_END. */
    rf_status (*next)(struct stream_base *self, rf_column *table);
    void (*close)(struct stream_base *self);
    const rf_type *type;
    rf_layout layout;
    bool tells_status;
    rf_error error;
} stream_base;

static int to_errno(stream_base *self, rf_status status)
{
    if (status == RF_OK)
        return 0;
    if (self->tells_status)
        rf_error_set(&self->error, status, "%d %s", (int)status, self->error.message);
    return status == RF_NO_MEMORY ? ENOMEM : status == RF_INVALID ? EINVAL : EIO;
}

static int get_schema(struct ArrowArrayStream *arrow, struct ArrowSchema *out)
{
    stream_base *self = arrow->private_data;
    return to_errno(self, rf_export_schema(self->type, self->layout, out, &self->error));
}

static int get_next(struct ArrowArrayStream *arrow, struct ArrowArray *out)
{
    stream_base *self = arrow->private_data;
    rf_column table = {0};
    rf_status status = self->next(self, &table);
    out->release = NULL;
    if (status == RF_OK)
        status = rf_export_column(&table, self->layout, out, &self->error);
    else
        rf_column_free(&table);
    return status == RF_END ? 0 : to_errno(self, status);
}

static const char *get_last_error(struct ArrowArrayStream *arrow)
{
    return ((stream_base *)arrow->private_data)->error.message;
}

static void release(struct ArrowArrayStream *arrow)
{
    stream_base *self = arrow->private_data;
    self->close(self);
    arrow->release = NULL;
}

static rf_status export_stream(stream_base *self, rf_status status, struct ArrowArrayStream *arrow)
{
    if (status == RF_OK)
        *arrow = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, self};
    else
        self->close(self);
    return status;
}

/* ---- A loader's iteration ---- */

typedef struct iteration {
    stream_base stream;
    rf_iterator *iterator;
    rf_arena arena;
    bool marks_repeats;
} iteration;

static rf_status add_valid_column(const rf_type *type, int64_t valid_rows, rf_column *table,
                                  rf_error *error)
{
    rf_column *children = rf_alloc((size_t)type->field_count, sizeof *children);
    if (!children)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < type->field_count - 1; i++)
        children[i] = table->children[i];
    rf_free(table->children);
    table->children = children;
    table->type = type;
    rf_column *valid = &children[type->field_count - 1];
    RF_TRY(rf_column_init(valid, rf_type_of(RF_BOOL), error));
    RF_TRY(rf_column_reserve(valid, table->length, error));
    for (; valid->length < table->length; valid->length++)
        valid->values.data[valid->length] = valid->length < valid_rows;
    return RF_OK;
}

static rf_status next_batch(stream_base *base, rf_column *table)
{
    const iteration *self = (iteration *)base;
    rf_batch batch;
    const rf_status status =
        rf_iterator_fetch_table(self->iterator, -1, table, &batch, &base->error);
    if (status == RF_OK && self->marks_repeats)
        RF_TRY(add_valid_column(base->type, batch.valid_rows, table, &base->error));
    if (status == RF_OK || status == RF_END)
        RF_TRY(rf_iterator_commit(self->iterator, &base->error));
    return status;
}

static void close_iteration(stream_base *base)
{
    iteration *self = (iteration *)base;
    rf_iterator_close(self->iterator);
    rf_arena_free(&self->arena);
    rf_free(self);
}

static rf_status start_iteration(iteration *self, rf_loader *loader, rf_error *error)
{
    RF_TRY(rf_iterator_open(loader, &self->iterator, error));
    const rf_pipeline *pipeline = self->iterator->pipeline;
    const rf_course *course = &pipeline->course;
    self->marks_repeats = course->shape.remainder == RF_REMAINDER_PAD ||
                          rf_position_split(course, &pipeline->next).repeats > 0 ||
                          rf_split_of(course->rows, course->shape).repeats > 0;
    if (!self->marks_repeats)
        return RF_OK;
    const int32_t count = loader->dense->field_count;
    rf_field *fields = rf_arena_alloc(&self->arena, (size_t)count + 1, sizeof *fields);
    if (!fields)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < count; i++)
        fields[i] = loader->dense->fields[i];
    fields[count] = (rf_field){"_valid", rf_type_of(RF_BOOL), false};
    self->stream.type = rf_type_struct(&self->arena, fields, count + 1);
    return self->stream.type ? RF_OK : rf_out_of_memory(error);
}

rf_status rf_loader_stream(rf_loader *loader, struct ArrowArrayStream *stream, rf_error *error)
{
    iteration *self = rf_alloc(1, sizeof *self);
    if (!self)
        return rf_out_of_memory(error);
    self->stream.next = next_batch;
    self->stream.close = close_iteration;
    self->stream.type = loader->dense;
    self->stream.layout = loader->options.layout;
    return export_stream(&self->stream, start_iteration(self, loader, error), stream);
}

/* ---- A stretch. Its threads start with the first array, as some readers want just the schema. */

typedef struct stretch_stream {
    stream_base stream;
    rf_input input;
    rf_leg leg; /* What is left of it. */
    int64_t batch_rows;
    int threads;
    char *weights_column;
    rf_arena arena; /* Holds the stream's type, if that is packed. */
    rf_stats stats;
    pid_t process;
    rf_crew *crew;
    rf_feed *feed;
} stretch_stream;

static rf_status start_stretch(stretch_stream *self, rf_error *error)
{
    const bool remote = rf_dataset_source_kind(self->input.dataset) == RF_SOURCE_STORE;
    self->process = getpid();
    if (!self->crew)
        RF_TRY(rf_crew_open(self->threads, remote, &self->stats, &self->crew, error));
    const rf_feed_plan plan = {self->crew, &self->input, self->input.order, RF_LAYOUT_ARROW,
                               rf_dataset_output_type(self->input.dataset)};
    rf_route route;
    rf_route_of_leg(&route, self->leg, self->batch_rows);
    RF_TRY(rf_feed_open(&plan, &route, &self->feed, error));
    rf_feed_allow(self->feed, 0);
    return RF_OK;
}

static rf_status next_array(stream_base *base, rf_column *table)
{
    stretch_stream *self = (stretch_stream *)base;
    if (self->leg.count == 0)
        return RF_END;
    if (self->crew && self->process != getpid())
        return rf_fail(&base->error, RF_INVALID, "this stream was started before a fork.");
    if (!self->feed)
        RF_TRY(start_stretch(self, &base->error));
    const int64_t rows = rf_min(self->leg.count, self->leg.batch_left);
    RF_TRY(rf_feed_wait(self->feed, rows, RF_NO_DEADLINE, &base->error));
    RF_TRY(rf_feed_take(self->feed, rows, table, &base->error));
    self->leg.count -= rows;
    self->leg.batch_left = self->batch_rows;
    return base->type == self->feed->plan.type ? RF_OK : rf_pack(table, base->type, &base->error);
}

static void close_stretch(stream_base *base)
{
    stretch_stream *self = (stretch_stream *)base;
    if (self->crew && self->process != getpid())
        return;
    rf_crew_stop(self->crew);
    rf_feed_close(self->feed);
    rf_crew_close(self->crew);
    rf_input_free(&self->input);
    rf_free(self->weights_column);
    rf_arena_free(&self->arena);
    rf_free(self);
}

static bool within(int64_t value, int64_t least, int64_t most)
{
    return value >= least && value <= most;
}

static rf_status check_stretch(const rf_dataset *dataset, const rf_stretch *stretch,
                               rf_error *error)
{
    if (rf_dataset_source_kind(dataset) == RF_SOURCE_REMOTE && stretch->start != stretch->stop)
        return rf_fail(error, RF_INVALID, "the dataset's rows are on its readers.");
    if (!within(stretch->start, 0, stretch->stop) || stretch->stop > rf_dataset_rows(dataset))
        return rf_fail(error, RF_OUT_OF_RANGE,
                       "positions %" PRId64 " to %" PRId64 " are not within %" PRId64 " rows.",
                       stretch->start, stretch->stop, rf_dataset_rows(dataset));
    if (!within(stretch->shuffle, 0, RF_SHUFFLE_GLOBAL) || stretch->epoch < 0 ||
        !within(stretch->window_rows, 1, RF_MAX_WINDOW_ROWS) ||
        !within(stretch->spread, 1, RF_MAX_SPREAD) ||
        !within(stretch->batch_rows, 1, RF_MAX_BATCH_SIZE) ||
        !within(stretch->first_rows, 1, stretch->batch_rows))
        return rf_fail(error, RF_INVALID,
                       "the stretch's shuffle, epoch, window, spread or batch is out of range.");
    return RF_OK;
}

static rf_status check_size(const rf_dataset *dataset, const rf_stretch *stretch,
                            int64_t byte_limit, rf_error *error)
{
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(dataset, &costs, error));
    const bool scattered = stretch->shuffle == RF_SHUFFLE_GLOBAL || stretch->weights_column;
    const int64_t rows = rf_dataset_rows(dataset);
    const int64_t held = scattered ? rows : rf_min(rows, stretch->window_rows);
    const int64_t in_array = rf_min(stretch->batch_rows, stretch->stop - stretch->start);
    const int64_t row_bytes = rf_max(1, costs->row_bytes);
    const bool window_fits = held <= byte_limit / row_bytes;
    if (window_fits && in_array <= byte_limit / rf_max(row_bytes, costs->output_bytes))
        return RF_OK;
    return rf_fail(error, RF_UNSUPPORTED,
                   "a %s of %" PRId64 " rows is past the reader's limit of %" PRId64
                   " bytes. Use a smaller one.",
                   window_fits ? "batch" : "window", window_fits ? in_array : held, byte_limit);
}

static rf_status set_order(stretch_stream *self, const rf_dataset *dataset,
                           const rf_stretch *stretch, rf_error *error)
{
    if (stretch->packed && !(self->stream.type = rf_packed_type(&self->arena, self->stream.type)))
        return rf_out_of_memory(error);
    RF_TRY(rf_input_init(&self->input, dataset, stretch->shuffle, stretch->seed, error));
    self->input.order.window_rows = stretch->window_rows;
    self->input.order.spread = stretch->spread;
    if (!stretch->weights_column || self->leg.count == 0)
        return RF_OK;
    if (!(self->weights_column = rf_copy_text(stretch->weights_column)))
        return rf_out_of_memory(error);
    return rf_input_weigh(&self->input, NULL, 0, self->weights_column, self->threads, error);
}

static rf_status open_stretch(const rf_dataset *dataset, const rf_stretch *stretch, int threads,
                              bool tells_status, struct ArrowArrayStream *stream, rf_error *error)
{
    stretch_stream *self = rf_alloc(1, sizeof *self);
    if (!self)
        return rf_out_of_memory(error);
    self->stream.next = next_array;
    self->stream.close = close_stretch;
    self->stream.type = rf_dataset_output_type(dataset);
    self->stream.tells_status = tells_status;
    self->leg = (rf_leg){stretch->epoch, stretch->start, stretch->stop - stretch->start,
                         stretch->first_rows};
    self->batch_rows = stretch->batch_rows;
    self->threads = rf_thread_count(threads);
    return export_stream(&self->stream, set_order(self, dataset, stretch, error), stream);
}

rf_status rf_dataset_stretch(const rf_dataset *dataset, const rf_stretch *stretch,
                             int64_t byte_limit, int threads, struct ArrowArrayStream *stream,
                             rf_error *error)
{
    RF_TRY(check_stretch(dataset, stretch, error));
    if (byte_limit > 0)
        RF_TRY(check_size(dataset, stretch, byte_limit, error));
    return open_stretch(dataset, stretch, threads, true, stream, error);
}

rf_status rf_dataset_row_bytes(const rf_dataset *dataset, int64_t *bytes, rf_error *error)
{
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(dataset, &costs, error));
    *bytes = rf_max(1, rf_max(costs->row_bytes, costs->output_bytes));
    return RF_OK;
}

rf_status rf_dataset_stream(const rf_dataset *dataset, int threads, struct ArrowArrayStream *stream,
                            rf_error *error)
{
    int64_t row_bytes;
    RF_TRY(rf_dataset_row_bytes(dataset, &row_bytes, error));
    const int64_t rows = rf_clamp(SCAN_ARRAY_BYTES / row_bytes, 1, MOST_SCAN_ARRAY_ROWS);
    const rf_stretch all = {.window_rows = rf_max(1, SCAN_WINDOW_BYTES / row_bytes),
                            .spread = 1,
                            .stop = rf_dataset_rows(dataset),
                            .first_rows = rows,
                            .batch_rows = rows};
    RF_TRY(check_stretch(dataset, &all, error));
    return open_stretch(dataset, &all, threads, false, stream, error);
}
