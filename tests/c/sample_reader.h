/* A reader over the sample table, with no loader around it. */
#ifndef RF_TESTS_SAMPLE_READER_H
#define RF_TESTS_SAMPLE_READER_H

#include "sample_table.h"

#include "reader/open_input.h"
#include "reader/reader.h"

enum { SAMPLE_READER_ROWS = 1000 };

typedef struct sample_reader {
    rf_executor executor;
    rf_stats stats;
    rf_arena arena;
    rf_loader_options options;
    rf_dataset *dataset;
    rf_input *input;
    rf_reader *reader;
} sample_reader;

typedef struct one_array {
    const rf_type *type;
    bool is_given;
} one_array;

static inline int give_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    rf_error error;
    return rf_export_schema(((one_array *)stream->private_data)->type, RF_LAYOUT_ARROW, out,
                            &error);
}

static inline int give_array(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    rf_error error;
    one_array *self = stream->private_data;
    out->release = NULL;
    if (self->is_given)
        return 0;
    self->is_given = true;
    rf_column table = sample_table(self->type, 0, SAMPLE_READER_ROWS);
    return rf_export_column(&table, RF_LAYOUT_ARROW, out, &error);
}

static inline void release_one_array(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

static inline void wake_test(rf_executor *executor)
{
    pthread_cond_broadcast(&executor->progress);
}

static inline void open_sample_reader(sample_reader *self, rf_shuffle shuffle,
                                      rf_order_settings settings, int64_t shard)
{
    rf_error error;
    *self = (sample_reader){.options = {.shuffle = shuffle, .world_size = 1}};
    one_array rows = {sample_type(&self->arena), false};
    struct ArrowArrayStream stream = {give_schema, give_array, NULL, release_one_array, &rows};
    assert_ok(rf_dataset_from_arrow(&stream, &self->dataset, &error));
    const rf_input_options options = {.loader = &self->options, .share = 1, .seed = 5};
    assert_ok(rf_input_open(self->dataset, &options, &settings, NULL, NULL, &self->input, &error));
    assert_ok(rf_executor_init(&self->executor, 2, false, 1, &self->stats, &error));
    self->executor.advance = wake_test;
    assert_ok(rf_reader_open(&self->executor, self->input, shard, &self->reader, &error));
}

static inline void await_lease(sample_reader *self, const rf_lease *lease)
{
    rf_error error;
    pthread_mutex_lock(&self->executor.lock);
    for (rf_readiness readiness = RF_BUSY; readiness != RF_READY;) {
        assert_ok(self->reader->kind->poll(lease, &readiness, &error));
        if (readiness != RF_READY)
            rf_signal_wait(&self->executor.progress, &self->executor.lock, RF_NO_DEADLINE);
    }
    pthread_mutex_unlock(&self->executor.lock);
}

static inline void close_sample_reader(sample_reader *self)
{
    rf_executor_stop(&self->executor);
    rf_reader_close(self->reader);
    rf_executor_free(&self->executor);
    rf_input_release(self->input);
    rf_dataset_close(self->dataset);
    rf_arena_free(&self->arena);
}

#endif
