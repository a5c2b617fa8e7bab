/* The readers of one pipeline. Each is opened when a range first needs it, and closed once the
 * sampler has moved on to another link or input. Only the thread that plans calls these. */
#ifndef RF_LOADER_READERS_H
#define RF_LOADER_READERS_H

#include "loader/plan.h"
#include "reader/reader.h"

/* All zeros is empty, but for `executor`. */
typedef struct rf_readers {
    rf_executor *executor;
    const rf_link *link;
    struct rf_input_readers *inputs; /* Two for each of its sources: the input, and the earlier. */
    rf_reader *open, *retired;
} rf_readers;

/* No task may run. */
void rf_readers_free(rf_readers *readers);

/* `job` numbers the job that asks. Corrects what the range says about reading ahead. */
rf_status rf_readers_find(rf_readers *readers, const rf_link_plan *link, int64_t job,
                          rf_range *range, rf_reader **reader, rf_error *error);

/* The positions of a window where some reader has met long rows; else very many. */
int64_t rf_readers_least_window(const rf_readers *readers);

/* Frees the windows and readers that nothing needs any more. */
void rf_readers_reap(rf_readers *readers);

/* Gives each local reader that holds only its current window the next. Shuffled windows are large,
 * and are started early only if `with_shuffled`. */
rf_status rf_readers_prefetch(rf_readers *readers, int64_t last_epoch, bool with_shuffled,
                              rf_error *error);
/* Starts the window that a source on remote readers will need soonest, if there is one. */
rf_status rf_readers_prefetch_remote(rf_readers *readers, size_t source, int64_t last_epoch,
                                     rf_error *error);

#endif
