/* The trainer's side of decoding on other machines: which stretches to ask for, and their rows. */
#include "column/arrow.h"
#include "loader/iterator.h"
#include "loader/packing.h"

#define ARRAY_BYTES (2 * RF_MIB) /* Each array costs a message. */

static rf_status supplied_feed(const rf_iterator *iterator, size_t source, rf_feed **feed,
                               rf_error *error)
{
    const rf_loader *loader = iterator->loader;
    if (source >= loader->input_count ||
        rf_dataset_source_kind(loader->inputs[source].dataset) != RF_SOURCE_REMOTE)
        return rf_fail(error, RF_INVALID, "source %zu is not an outline.", source);
    *feed = iterator->pipeline->feeds[source];
    return *feed ? RF_OK : rf_fail(error, RF_END, "source %zu is never drawn.", source);
}

/* A reader decodes a window once for each stretch in it, so a stretch runs to the window's end.
 * Rows in order can be cut anywhere, and are cut short so that all readers have work. */
static int64_t room_in_stretch(rf_feed *feed, const rf_leg *leg)
{
    const rf_order *order = &feed->plan.order;
    if (order->shuffle == RF_SHUFFLE_NONE && !rf_input_is_scattered(feed->plan.input)) {
        const int64_t rows = RF_LEAST_BUDGET / rf_max(1, feed->costs->row_bytes);
        return leg->batch_left + rows / feed->batch_size * feed->batch_size;
    }
    if (rf_input_is_scattered(feed->plan.input))
        return leg->count;
    rf_finder_seek(&feed->finder, leg->epoch, leg->start);
    return feed->finder.start + feed->finder.size - leg->start;
}

rf_status rf_iterator_stretch(rf_iterator *iterator, size_t source, rf_stretch *stretch,
                              rf_error *error)
{
    rf_feed *feed;
    RF_TRY(supplied_feed(iterator, source, &feed, error));
    const rf_leg *next = rf_route_peek(&feed->route, feed->last_round);
    if (!next)
        return rf_fail(error, RF_END, "there are no more stretches.");
    const rf_leg leg =
        rf_route_take(&feed->route, rf_min(next->count, room_in_stretch(feed, next)));
    const rf_order *order = &feed->plan.order;
    const int64_t batch_size = feed->batch_size;
    const int64_t batches = ARRAY_BYTES / rf_max(1, feed->costs->output_bytes) / batch_size;
    const int64_t batch_rows = rf_max(1, batches) * batch_size;
    *stretch = (rf_stretch){.shuffle = order->shuffle,
                            .seed = order->seed,
                            .window_rows = order->window_rows,
                            .spread = order->spread,
                            .weights_column = feed->plan.input->weights_column,
                            .epoch = leg.epoch,
                            .start = leg.start,
                            .stop = leg.start + leg.count,
                            .first_rows = batch_rows - batch_size + leg.batch_left,
                            .batch_rows = batch_rows,
                            .packed = true};
    return RF_OK;
}

size_t rf_iterator_starved(const rf_iterator *iterator)
{
    return iterator->pipeline->starved;
}

/* After a failure, free `table`. Its packed type lives in `arena`. */
static rf_status receive(const rf_feed *feed, const struct ArrowArray *array,
                         const rf_buffer *owner, rf_arena *arena, rf_column *table, rf_error *error)
{
    const rf_type *type = rf_dataset_output_type(feed->plan.input->dataset);
    const rf_type *packed = rf_packed_type(arena, type);
    if (!packed)
        return rf_out_of_memory(error);
    struct ArrowSchema schema;
    RF_TRY(rf_export_schema(packed, RF_LAYOUT_ARROW, &schema, error));
    const rf_status status = rf_import_column(&schema, array, packed, owner, table, error);
    schema.release(&schema);
    return status == RF_OK && packed != type ? rf_unpack(table, type, error) : status;
}

rf_status rf_iterator_supply(rf_iterator *iterator, size_t source, struct ArrowArray *array,
                             rf_error *error)
{
    rf_buffer owner;
    const struct ArrowArray *moved;
    RF_TRY(rf_adopt_array(array, &owner, &moved, error));
    rf_feed *feed = NULL;
    rf_arena arena = {0};
    rf_column table = {0};
    rf_status status = supplied_feed(iterator, source, &feed, error);
    if (status == RF_OK)
        status = receive(feed, moved, &owner, &arena, &table, error);
    if (status == RF_OK)
        status = rf_feed_supply(feed, &table, error);
    rf_column_free(&table);
    rf_arena_free(&arena);
    rf_buffer_release(&owner);
    return status;
}
