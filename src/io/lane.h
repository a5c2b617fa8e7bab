/* A prefetcher's parts, shared by the planning of rounds and the reading of lanes. */
#ifndef RF_IO_LANE_H
#define RF_IO_LANE_H

#include "base/threads.h"
#include "io/input_file.h"
#include "io/range_cache.h"
#include "io/storage.h"

typedef struct rf_prefetcher rf_prefetcher;

/* Bytes [start, end) of a file, in a chunk that ends at `limit`. */
typedef struct rf_byte_span {
    const rf_entry *entry;
    int64_t start, end, limit;
    int64_t needed; /* Of its bytes, for the rows of this round. */
    int32_t lane;
    bool passing; /* Only stepped through. */
} rf_byte_span;

typedef struct rf_byte_spans {
    rf_byte_span *items;
    size_t count, capacity;
} rf_byte_spans;

typedef struct rf_request {
    rf_task task;
    rf_prefetcher *owner;
    rf_cached_range *range;
} rf_request;

typedef struct rf_fetched {
    rf_byte_span span;
    rf_buffer buffer;
    const rf_cached_range
        *range;       /* During its round, what it is a view of. That may have failed. */
    int64_t read_end; /* Of the latest read. */
    int ignored_rounds;
    bool is_view; /* Keeps a whole request's memory alive. */
    bool is_read_ahead;
    bool is_shared; /* Of the cache, where the next round looks for it again. */
} rf_fetched;

typedef struct rf_fetch_lane {
    rf_input_file source;
    rf_prefetcher *owner;
    const rf_entry *entry;
    rf_byte_spans wanted, coming; /* In the last round, and in the next. */
    rf_byte_spans earlier;        /* In the last round before those that had any. */
    rf_fetched *pieces;           /* They do not overlap. */
    size_t piece_count, piece_capacity;
} rf_fetch_lane;

struct rf_prefetcher {
    rf_storage *storage;
    rf_io *io;
    rf_io own_io; /* Stands in for none. */
    rf_range_cache *cache;
    int64_t want_count, passing_bytes; /* Of the round that is being planned. */
    int64_t own_bytes;                 /* Of its requests that the cache does not hold. */
    rf_byte_spans holes;
    rf_request *requests;
    size_t request_count, request_capacity;
    rf_cached_range **borrowed; /* What the round needs of the cache. */
    size_t borrowed_count, borrowed_capacity;
    rf_request borrowing; /* Waits for those. */
    _Atomic size_t unfinished;
    const rf_entry *_Atomic failed_entry;
    rf_error error; /* Written by the request that sets `failed_entry`. */
    rf_pool *pool;
    rf_task *then;
    int priority;
    int32_t lane_count;
    rf_fetch_lane lanes[];
};

/* Takes the piece's buffer. */
rf_status rf_lane_add(rf_fetch_lane *self, rf_fetched item, rf_error *error);
void rf_lane_drop(rf_fetch_lane *self, size_t index);
/* The piece that holds `offset`. If none does, lowers `*gap_end` to where the next begins. */
rf_fetched *rf_lane_find(const rf_fetch_lane *self, const rf_entry *entry, int64_t offset,
                         int64_t *gap_end);

/* One request. */
rf_status rf_fetch_range(const rf_prefetcher *self, const rf_entry *entry, int64_t start,
                         int64_t end, void *out, rf_error *error);

/* The `read` of a lane's source. */
rf_status rf_lane_read(rf_input_file *source, int64_t offset, size_t size, void *out,
                       rf_error *error);

#endif
