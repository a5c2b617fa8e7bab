/* The threads that work ahead of one consumer, and what they share. */
#ifndef RF_LOADER_CREW_H
#define RF_LOADER_CREW_H

#include "base/threads.h"
#include "column/cache_lines.h"
#include "column/column.h"
#include "io/input_file.h"

/* Work nearer to the consumer comes first, while its input is still in cache. */
enum {
    RF_PRIORITY_COMPUTE,
    RF_PRIORITY_CUT,
    RF_PRIORITY_GO_ON,
    RF_PRIORITY_READ,
    RF_PRIORITY_DECODE
};

/* Running totals. Times are nanoseconds, summed over threads. */
typedef struct rf_stats {
    rf_io read;
    _Atomic int64_t scan, shuffle, compute; /* `scan` includes reading local files. */
    _Atomic int64_t wait, rows, batches;
} rf_stats;

/* Memory that one worker uses over and over, so that it stays in that worker's cache. */
typedef struct rf_scratch {
    rf_buffer values[RF_MOST_LINE_SLOTS], indices, spans;
} rf_scratch;

typedef struct rf_crew {
    int threads;
    rf_pool *pool;
    rf_pool *io; /* Waits on object stores; NULL if no source is in one. */
    rf_scratch *scratch;
    rf_stats *stats;
    pthread_mutex_t lock; /* Guards the queues of every feed and producer. */
    pthread_cond_t progress;
} rf_crew;

rf_status rf_crew_open(int threads, bool remote, rf_stats *stats, rf_crew **crew, rf_error *error);
/* After this no task runs, and what the tasks belong to may be freed. */
void rf_crew_stop(rf_crew *crew);
void rf_crew_close(rf_crew *crew);

/* Initialises a column on scratch memory, and later frees it and takes that memory back. */
rf_status rf_scratch_lend(rf_buffer *scratch, const rf_type *type, rf_column *column,
                          rf_error *error);
void rf_scratch_return(rf_buffer *scratch, rf_column *column);

#endif
