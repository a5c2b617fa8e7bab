#include "reader/delivery.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "column/arrow.h"
#include "reader/narrowing.h"

#define ARRAY_BYTES (2 * RF_MIB) /* Each array costs a message. */

rf_status rf_delivery_new(const rf_held_window *window, bool ordered, int64_t start, int64_t stop,
                          rf_delivery **delivery, rf_error *error)
{
    const rf_input *input = window->reader->input;
    const rf_order *order = &input->order;
    const int64_t rows = rf_max(1, ARRAY_BYTES / rf_max(1, input->costs->output_bytes));
    rf_cut_points cuts = {rows, 0};
    if (ordered && window->cuts.size > rows / 4)
        cuts = window->cuts;
    rf_stretch stretch = {
        .window_rows = rf_clamp(stop - start, 1, RF_MAX_WINDOW_ROWS),
        .spread = 1,
        .epoch = window->order.epoch,
        .start = start,
        .stop = stop,
        .first_rows = cuts.size - cuts.lead,
        .batch_rows = cuts.size,
        .packed = true,
        .draw_seed = input->options.draw_seed,
        .table_version = strtoll(rf_dataset_identity(input->dataset)->table_version, NULL, 10)};
    if (ordered) {
        stretch.shuffle = order->shuffle;
        stretch.seed = order->seed;
        stretch.window_rows = order->window_size;
        stretch.spread = order->spread;
        stretch.weights_column = input->options.weights_column;
        stretch.shard = (int32_t)window->reader->shard.index;
        stretch.shards = (int32_t)input->settings.shards;
        stretch.aligned = order->aligned;
    }
    if (!(*delivery = rf_alloc(1, sizeof **delivery)))
        return rf_out_of_memory(error);
    **delivery = (rf_delivery){stretch, rf_input_retain(input), 1, .received = start};
    return RF_OK;
}

int64_t rf_delivery_drop(rf_delivery *delivery, int64_t end)
{
    for (rf_delivered_array *array; (array = delivery->arrays);) {
        if ((array->next ? array->next->first : delivery->received) > end)
            return array->first;
        delivery->arrays = array->next;
        rf_column_free(&array->table);
        rf_free(array);
    }
    return delivery->received;
}

void rf_delivery_release(rf_delivery *delivery)
{
    if (!delivery || --delivery->references > 0)
        return;
    rf_delivery_drop(delivery, INT64_MAX);
    rf_input_release(delivery->input);
    rf_free(delivery);
}

void rf_delivery_enqueue(rf_executor *executor, rf_delivery *delivery)
{
    rf_delivery_queue *queue = &executor->deliveries[delivery->input->options.source];
    delivery->references++;
    *(queue->first ? &queue->last->next : &queue->first) = delivery;
    queue->last = delivery;
    queue->unsent = queue->unsent ? queue->unsent : delivery;
}

void rf_delivery_queue_free(rf_delivery_queue *queue)
{
    for (rf_delivery *next; queue->first; queue->first = next) {
        next = queue->first->next;
        rf_delivery_release(queue->first);
    }
}

rf_status rf_delivery_get(rf_executor *executor, rf_delivery *delivery, int64_t first,
                          int64_t count, bool once, rf_column *table, rf_error *error)
{
    pthread_mutex_lock(&executor->lock);
    rf_delivered_array *array = delivery->arrays;
    while (array->next && array->next->first <= first)
        array = array->next;
    pthread_mutex_unlock(&executor->lock);
    if (once && array->first == first && array->table.length == count) {
        rf_column_free(table);
        *table = array->table;
        array->table = (rf_column){0};
        return RF_OK;
    }
    for (const int64_t end = first + count;; array = array->next) {
        assert(array); /* Only rows that have been received are leased. */
        const int64_t rows = rf_min(end, array->first + array->table.length) - first;
        RF_TRY(rf_column_append(table, &array->table, first - array->first, rows, error));
        if ((first += rows) == end)
            return RF_OK;
    }
}

/* ---- Receiving ---- */

/* After a failure, free `table`. Its narrowed type lives in `arena`. */
static rf_status import(const rf_type *type, const struct ArrowArray *array, const rf_buffer *owner,
                        rf_arena *arena, rf_column *table, rf_error *error)
{
    const rf_type *narrowed = rf_narrowed_type(arena, type);
    if (!narrowed)
        return rf_out_of_memory(error);
    struct ArrowSchema schema;
    RF_TRY(rf_export_schema(narrowed, RF_LAYOUT_ARROW, &schema, error));
    const rf_status status = rf_import_column(&schema, array, narrowed, owner, table, error);
    schema.release(&schema);
    return status == RF_OK && narrowed != type ? rf_widen(table, type, error) : status;
}

/* Expressions that run here may need only some of what was sent. */
static rf_status keep_source_columns(const rf_dataset *dataset, rf_column *sent, rf_column *table,
                                     rf_error *error)
{
    RF_TRY(rf_column_init(table, rf_dataset_source_type(dataset), error));
    table->length = sent->length;
    for (int32_t i = 0; i < table->type->field_count; i++) {
        rf_column *column = &sent->children[rf_dataset_stored_columns(dataset)[i]];
        rf_column_free(&table->children[i]);
        table->children[i] = *column;
        *column = (rf_column){0};
    }
    return RF_OK;
}

static rf_status receive(const rf_delivery *delivery, const struct ArrowArray *array,
                         const rf_buffer *owner, rf_column *table, rf_error *error)
{
    const int64_t missing = delivery->stretch.stop - delivery->received;
    if (array->length < 0 || array->length > missing)
        return rf_fail(error, RF_INVALID,
                       "%" PRId64 " rows were supplied, but their stretch lacks only %" PRId64 ".",
                       array->length, missing);
    const rf_dataset *dataset = delivery->input->dataset;
    rf_arena arena = {0};
    rf_column sent = {0};
    rf_status status = import(rf_dataset_stored_type(dataset), array, owner, &arena, &sent, error);
    if (status == RF_OK)
        status = keep_source_columns(dataset, &sent, table, error);
    rf_column_free(&sent);
    rf_arena_free(&arena);
    return status;
}

/* Takes `array`. */
static void add_array(rf_executor *executor, rf_delivery_queue *queue, rf_delivered_array *array)
{
    pthread_mutex_lock(&executor->lock);
    rf_delivery *delivery = queue->first;
    array->first = delivery->received;
    *(delivery->arrays ? &delivery->last_array->next : &delivery->arrays) = array;
    delivery->last_array = array;
    delivery->received += array->table.length;
    if (delivery->references == 1) /* Its window is gone. */
        rf_delivery_drop(delivery, INT64_MAX);
    const bool complete = delivery->received == delivery->stretch.stop;
    queue->first = complete ? delivery->next : delivery;
    executor->advance(executor);
    pthread_mutex_unlock(&executor->lock);
    if (complete)
        rf_delivery_release(delivery);
}

rf_status rf_deliver(rf_executor *executor, rf_delivery_queue *queue, struct ArrowArray *array,
                     rf_error *error)
{
    rf_buffer owner;
    const struct ArrowArray *moved;
    RF_TRY(rf_adopt_array(array, &owner, &moved, error));
    pthread_mutex_lock(&executor->lock);
    const rf_delivery *delivery = queue->first == queue->unsent ? NULL : queue->first;
    pthread_mutex_unlock(&executor->lock);
    rf_delivered_array *fresh = rf_alloc(1, sizeof *fresh);
    rf_status status = fresh ? RF_OK : rf_out_of_memory(error);
    if (status == RF_OK && moved->length != 0)
        status = delivery
                     ? receive(delivery, moved, &owner, &fresh->table, error)
                     : rf_fail(error, RF_INVALID, "rows were supplied that no stretch asked for.");
    if (status == RF_OK && fresh->table.length > 0) {
        add_array(executor, queue, fresh);
    } else if (fresh) {
        rf_column_free(&fresh->table);
        rf_free(fresh);
    }
    rf_buffer_release(&owner);
    return status;
}
