/* Bytes of a store, fetched before they are read.
 *
 * A prefetcher serves one reader of many columns. Each column has a lane: an rf_input_file that one
 * thread reads at a time. In a round, the reader says which bytes each lane will want; those that
 * are not held yet are merged into few requests, which run side by side. What a lane holds and no
 * longer wants is freed, so memory is one round's bytes and what the io allows besides. A read
 * of other bytes is a request. */
#ifndef RF_IO_PREFETCH_H
#define RF_IO_PREFETCH_H

#include "base/threads.h"
#include "io/input_file.h"
#include "io/storage.h"

typedef struct rf_prefetcher rf_prefetcher;

/* `io` may be NULL. The storage, the io and every entry outlive the prefetcher. */
rf_status rf_prefetcher_open(rf_storage *storage, rf_io *io, int32_t lanes,
                             rf_prefetcher **prefetcher, rf_error *error);
/* Stop the pools first. */
void rf_prefetcher_close(rf_prefetcher *prefetcher);

/* Turns a lane to a file. A lane's source always has the same address. */
rf_input_file *rf_prefetcher_source(rf_prefetcher *prefetcher, int32_t lane, const rf_entry *entry);

/* Adds to the next round. `limit` is where the bytes that may follow `extent` in later rounds end:
 * its column chunk's end. Bytes up to there are kept if held, and may be fetched early.
 *
 * `passing` bytes are only stepped through on the way to others, and can be many. They are fetched
 * ahead while the io's spare limit allows, and are shared with its other prefetchers. */
void rf_prefetcher_want(rf_prefetcher *prefetcher, int32_t lane, const rf_entry *entry,
                        rf_extent extent, int64_t limit, bool passing);

/* Runs the round on `fetch_pool`, then submits `then` to `pool`. No lane is used meanwhile. A
 * failure shows when the bytes are read. */
void rf_prefetcher_start(rf_prefetcher *prefetcher, rf_pool *fetch_pool, rf_pool *pool,
                         rf_task *then, int priority);

/* Frees a lane's bytes up to where it has read, for a reader that goes back `overlap` at most. */
void rf_prefetcher_forget_read(rf_prefetcher *prefetcher, int32_t lane, int64_t overlap);
/* Tells that the round's reads are over, so that its requests need not last until the next. */
void rf_prefetcher_rest(rf_prefetcher *prefetcher);

#endif
