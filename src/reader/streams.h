/* A reader's scans. Each goes on from one window to the next, so its reads take turns. */
#ifndef RF_READER_STREAMS_H
#define RF_READER_STREAMS_H

#include "reader/reader.h"

/* What one window reads with one scan. Embedded first in its owner's struct. */
typedef struct rf_read_task {
    rf_task task;
    rf_held_window *window;
    struct rf_scan_queue *queue;
    /* Locked. */
    struct rf_read_task *next;
    bool done;
    bool paused; /* It has its turn, and whoever clears this submits it again. */
} rf_read_task;

typedef struct rf_scan_queue {
    rf_scan *scan;
    int64_t *page_bytes;        /* What each column counts for in the executor's. */
    rf_read_task *first, *last; /* Locked. The first has its turn. */
} rf_scan_queue;

typedef struct rf_streams {
    rf_reader *reader;
    rf_scan_queue *queues; /* The streams' own, and then spare ones. */
    int64_t count;
    int64_t run_limit; /* The reads that a window without streams is cut into, at most... */
    int64_t next_run;  /* ...and the queue of the next. */
} rf_streams;

/* After a failure they may still be freed. */
rf_status rf_streams_init(rf_streams *streams, rf_reader *reader, rf_error *error);
void rf_streams_free(rf_streams *streams);

/* The queue for a run of a window that has no streams. With `goes_on`, the next run is to start
 * where this one stops, and so gets the same scan. */
rf_scan_queue *rf_streams_queue_for_run(rf_streams *streams, bool goes_on);

/* How one window's segments are divided into reads. */
typedef struct rf_division {
    rf_streams *streams;
    const rf_window *window;
    int64_t least_units; /* After so many, a stream's read gives way to another. */
    int64_t spares_used;
} rf_division;

/* Splits the segments if the threads need more reads than there are streams or blocks. `tasks` is
 * how many threads one read keeps busy. */
rf_status rf_streams_divide(rf_streams *streams, rf_window *window, int64_t tasks,
                            rf_division *division, rf_error *error);
/* The queue, if the read that began with segment `first` ends with `last`. Ask for each in turn. */
rf_scan_queue *rf_division_queue(rf_division *division, size_t first, size_t last);

/* Locked. The task runs in its turn, and holds its window until it is finished. */
void rf_read_enqueue(rf_read_task *read);
void rf_read_finish(rf_read_task *read);
/* Locked. */
void rf_read_resume(rf_read_task *read);

/* Opens the scan if need be, asks for the bytes of `rows`, and then runs `then` as the task. */
rf_status rf_read_fetch(rf_read_task *read, const rf_rows *rows, int64_t count,
                        void (*then)(rf_task *task, int worker), int worker, rf_error *error);
/* Keeps a column's pages for the scan's next read if that `goes_on`, and they fit the budget. */
void rf_read_suspend(const rf_read_task *read, int32_t column, bool goes_on);

#endif
