/* A stretch that a remote reader is to send, and the arrays that have come of it. */
#ifndef RF_READER_DELIVERY_H
#define RF_READER_DELIVERY_H

#include "reader/reader.h"

typedef struct rf_delivered_array {
    int64_t first; /* A position, as the stretch's are. */
    rf_column table;
    struct rf_delivered_array *next;
} rf_delivered_array;

typedef struct rf_delivery {
    rf_stretch stretch;
    rf_input *input;
    _Atomic int references; /* Its window's, and its queue's until it has come. */
    /* Locked. */
    struct rf_delivery *next;
    rf_delivered_array *arrays, *last_array;
    int64_t received; /* The position that it has come to. */
} rf_delivery;

/* Of positions in a window's order or, if that is not `ordered`, of rows in the dataset's own. */
rf_status rf_delivery_new(const rf_held_window *window, bool ordered, int64_t start, int64_t stop,
                          rf_delivery **delivery, rf_error *error);
void rf_delivery_release(rf_delivery *delivery);

/* Locked. */
void rf_delivery_enqueue(rf_executor *executor, rf_delivery *delivery);
/* Locked. Frees the arrays that end by `end`, and returns the first position that is left. */
int64_t rf_delivery_drop(rf_delivery *delivery, int64_t end);
/* Appends rows that have come to `table`. With `once`, as for rf_reader_kind's `gather`. */
rf_status rf_delivery_get(rf_executor *executor, rf_delivery *delivery, int64_t first,
                          int64_t count, bool once, rf_column *table, rf_error *error);

/* Takes `array`: the next rows of the queue's first delivery. */
rf_status rf_deliver(rf_executor *executor, rf_delivery_queue *queue, struct ArrowArray *array,
                     rf_error *error);
void rf_delivery_queue_free(rf_delivery_queue *queue);

#endif
