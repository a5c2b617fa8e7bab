/* The threads that work ahead of one consumer, and what they share. No thread waits for another:
 * a task that ends calls `advance`, which starts whatever can now run. */
#ifndef RF_READER_EXECUTOR_H
#define RF_READER_EXECUTOR_H

#include "base/threads.h"
#include "io/input_file.h"
#include "shuffle/scratch.h"

/* Work nearer to the consumer comes first, while its input is still in cache. */
enum {
    RF_PRIORITY_BATCH,
    RF_PRIORITY_PARTITION,
    RF_PRIORITY_RESUMED, /* A read that has given way, or that a store has yet to be asked for. */
    RF_PRIORITY_COLUMN,
    RF_PRIORITY_STREAM
};

/* Running totals. Times are nanoseconds, summed over threads. */
typedef struct rf_stats {
    rf_io read;
    _Atomic int64_t scan, shuffle, compute; /* `scan` includes reading local files. */
    _Atomic int64_t wait, rows, batches, skipped;
    _Atomic bool was_outgrown; /* A window, which has been warned of. */
} rf_stats;

/* What remote readers have been asked for, or are to be, in the order that it must come. */
typedef struct rf_delivery_queue {
    struct rf_delivery *first, *unsent, *last;
} rf_delivery_queue;

typedef struct rf_executor {
    int threads;
    rf_pool *pool;
    rf_pool *io; /* Waits on object stores; NULL if no source is in one. */
    rf_scratch *scratch;
    rf_stats *stats;
    /* The bytes of pages and dictionaries that streams keep between windows. */
    _Atomic int64_t page_budget, page_bytes;
    _Atomic int64_t window_bytes; /* Decoded and held, of all but flat columns side by side. */

    pthread_mutex_t lock; /* Guards the rest, and every queue of the readers and their consumer. */
    pthread_cond_t progress;
    void (*advance)(struct rf_executor *executor);
    rf_delivery_queue *deliveries; /* For each source. */
} rf_executor;

/* After a failure it may still be freed. */
rf_status rf_executor_init(rf_executor *executor, int threads, bool uses_store, size_t source_count,
                           rf_stats *stats, rf_error *error);
/* After this no task runs, and what the tasks belong to may be freed. */
void rf_executor_stop(rf_executor *executor);
void rf_executor_free(rf_executor *executor);

/* Copies a failure that was kept, and returns its status. */
static inline rf_status rf_pass_on(const rf_error *failure, rf_error *error)
{
    if (failure->status != RF_OK)
        *error = *failure;
    return failure->status;
}

#endif
