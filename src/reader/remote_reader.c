/* The reader whose windows are decoded, shuffled and computed on other machines. */
#include "reader/delivery.h"

typedef struct remote_window {
    rf_held_window held;
    rf_delivery *delivery;
} remote_window;

static rf_delivery *delivery_of(const rf_held_window *window)
{
    return ((const remote_window *)window)->delivery;
}

static rf_status plan(rf_held_window *window, rf_error *error)
{
    /* Each stretch of draws by weight makes its reader load the whole dataset. */
    if (window->reader->input->options.weights_column)
        window->stop = window->run_stop;
    return rf_delivery_new(window, true, window->first, window->stop,
                           &((remote_window *)window)->delivery, error);
}

static void start(rf_held_window *window)
{
    rf_delivery_enqueue(window->reader->executor, delivery_of(window));
}

static rf_status poll(const rf_lease *lease, rf_readiness *readiness, rf_error *error)
{
    (void)error;
    const bool has_come = delivery_of(lease->window)->received >= lease->start + lease->count;
    *readiness = has_come ? RF_READY : RF_AWAITS_DELIVERY;
    return RF_OK;
}

static rf_status gather(const rf_lease *lease, bool once, rf_scratch *scratch, rf_gathered *out,
                        rf_error *error)
{
    (void)scratch;
    return rf_delivery_get(lease->window->reader->executor, delivery_of(lease->window),
                           lease->start, lease->count, once, &out->table, error);
}

static void number_rows(const rf_lease *lease, int64_t *rows)
{
    if (!lease->window->reader->input->options.weights_column)
        rf_window_units(&lease->window->order, lease->start, lease->count, rows);
    for (int64_t i = 0; lease->window->reader->input->options.weights_column && i < lease->count;
         i++)
        rows[i] = -1;
}

static int64_t release(rf_held_window *window, int64_t end)
{
    return rf_delivery_drop(delivery_of(window), end);
}

static void free_window(rf_held_window *window)
{
    rf_delivery_release(delivery_of(window));
}

const rf_reader_kind rf_remote_reader = {.reader_size = sizeof(rf_reader),
                                         .window_size = sizeof(remote_window),
                                         .plan = plan,
                                         .start = start,
                                         .poll = poll,
                                         .gather = gather,
                                         .free = free_window,
                                         .number_rows = number_rows,
                                         .release = release};
