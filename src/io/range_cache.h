/* Fetched bytes that the prefetchers of one io share.
 *
 * Without a page index, a stream that starts inside a column chunk steps through all the pages
 * before its own, or after. Those hold rows of other streams, or its own later ones. So such
 * requests are made once, and kept while there is room. */
#ifndef RF_IO_RANGE_CACHE_H
#define RF_IO_RANGE_CACHE_H

#include "base/buffer.h"
#include "io/input_file.h"
#include "io/storage.h"

typedef enum rf_range_state { RF_RANGE_EMPTY, RF_RANGE_FETCHING, RF_RANGE_FULL } rf_range_state;

/* The bytes [start, end) of a file, which one request fills. */
typedef struct rf_cached_range {
    _Atomic int64_t references;
    const rf_entry *entry;
    int64_t start, end;
    rf_buffer buffer;
    _Atomic rf_range_state state;
    /* Under the cache's lock. */
    int64_t last_use;
    int64_t used; /* Bytes that were wanted for their rows, and are unlikely to be again. */
} rf_cached_range;

/* NULL when memory is short. */
rf_cached_range *rf_range_new(const rf_entry *entry, int64_t start, int64_t end);
void rf_range_release(rf_cached_range *range);

typedef struct rf_range_cache rf_range_cache;

/* The io's cache, which lasts until all have left. NULL when memory is short. */
rf_range_cache *rf_range_cache_join(rf_io *io);
void rf_range_cache_leave(rf_range_cache *cache);
int64_t rf_range_cache_members(const rf_range_cache *cache);

/* Whether the caller is to fetch `range` and then settle it. Waits while another thread does. */
bool rf_range_cache_claim(rf_range_cache *cache, rf_cached_range *range);
void rf_range_cache_settle(rf_range_cache *cache, rf_cached_range *range, bool is_full);

void rf_range_cache_lock(rf_range_cache *cache);
void rf_range_cache_unlock(rf_range_cache *cache);

/* ---- Under the lock ---- */

int64_t rf_range_cache_bytes(const rf_range_cache *cache);
/* A range that has `offset`, or NULL. Then lowers `*gap_end` to where the next begins. */
rf_cached_range *rf_range_cache_find(rf_range_cache *cache, const rf_entry *entry, int64_t offset,
                                     int64_t *gap_end);
/* Keeps a reference to `range`, if memory allows. */
void rf_range_cache_add(rf_range_cache *cache, rf_cached_range *range);
/* Drops ranges that nobody else holds, the most used up first. Tells whether `bytes` remain at
 * most. */
bool rf_range_cache_trim(rf_range_cache *cache, int64_t bytes);

#endif
