#include "io/range_cache.h"

#include <string.h>

#include "base/math.h"
#include "base/threads.h"

enum { POLL_NANOSECONDS = 50000000 };

struct rf_range_cache {
    rf_io *io;
    int64_t fork_count; /* A forked child must not wait for its parent's requests. */
    _Atomic int64_t members;

    pthread_mutex_t lock; /* Guards the rest, and changes of a range's state. */
    pthread_cond_t settled;
    rf_cached_range **ranges; /* Sorted by file and start. */
    size_t count, capacity;
    int64_t bytes, uses;
};

rf_cached_range *rf_range_new(const rf_entry *entry, int64_t start, int64_t end)
{
    rf_cached_range *range = rf_alloc(1, sizeof *range);
    if (!range)
        return NULL;
    *range = (rf_cached_range){.references = 1, .entry = entry, .start = start, .end = end};
    rf_error ignored;
    if (rf_buffer_reserve(&range->buffer, (size_t)(end - start), 0, &ignored) == RF_OK)
        return range;
    rf_free(range);
    return NULL;
}

void rf_range_release(rf_cached_range *range)
{
    if (atomic_fetch_sub(&range->references, 1) > 1)
        return;
    rf_buffer_release(&range->buffer);
    rf_free(range);
}

/* ---- Membership ---- */

static void destroy(rf_range_cache *cache)
{
    while (cache->count > 0)
        rf_range_release(cache->ranges[--cache->count]);
    rf_free((void *)cache->ranges);
    pthread_cond_destroy(&cache->settled);
    pthread_mutex_destroy(&cache->lock);
    rf_free(cache);
}

rf_range_cache *rf_range_cache_join(rf_io *io)
{
    rf_range_cache *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return NULL;
    fresh->io = io;
    fresh->fork_count = rf_fork_count();
    pthread_mutex_init(&fresh->lock, NULL);
    rf_signal_init(&fresh->settled);

    rf_lock();
    if (!io->cache || io->cache->fork_count != fresh->fork_count)
        io->cache = fresh;
    rf_range_cache *joined = io->cache;
    joined->members++;
    rf_unlock();
    if (joined != fresh)
        destroy(fresh);
    return joined;
}

void rf_range_cache_leave(rf_range_cache *cache)
{
    if (!cache || cache->fork_count != rf_fork_count())
        return;
    rf_lock();
    const bool is_last = --cache->members == 0;
    if (is_last)
        cache->io->cache = NULL;
    rf_unlock();
    if (is_last)
        destroy(cache);
}

int64_t rf_range_cache_members(const rf_range_cache *cache)
{
    return cache->members;
}

void rf_range_cache_lock(rf_range_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
}

void rf_range_cache_unlock(rf_range_cache *cache)
{
    pthread_mutex_unlock(&cache->lock);
}

/* ---- Fetching once. Nobody waits for a request that is only queued, so no pool can jam. ---- */

bool rf_range_cache_claim(rf_range_cache *cache, rf_cached_range *range)
{
    rf_range_cache_lock(cache);
    while (range->state == RF_RANGE_FETCHING && !rf_stopping())
        rf_signal_wait(&cache->settled, &cache->lock, rf_now() + POLL_NANOSECONDS);
    const bool is_ours = range->state == RF_RANGE_EMPTY;
    if (is_ours)
        range->state = RF_RANGE_FETCHING;
    rf_range_cache_unlock(cache);
    return is_ours;
}

void rf_range_cache_settle(rf_range_cache *cache, rf_cached_range *range, bool is_full)
{
    rf_range_cache_lock(cache);
    range->state = is_full ? RF_RANGE_FULL : RF_RANGE_EMPTY;
    pthread_cond_broadcast(&cache->settled);
    rf_range_cache_unlock(cache);
}

/* ---- Keeping ---- */

int64_t rf_range_cache_bytes(const rf_range_cache *cache)
{
    return cache->bytes;
}

/* The index of the first range that starts after `offset`, or in a later file. */
static size_t first_after(const rf_range_cache *cache, const rf_entry *entry, int64_t offset)
{
    size_t low = 0, high = cache->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const rf_cached_range *range = cache->ranges[middle];
        if (range->entry == entry ? range->start <= offset
                                  : (uintptr_t)range->entry < (uintptr_t)entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

rf_cached_range *rf_range_cache_find(rf_range_cache *cache, const rf_entry *entry, int64_t offset,
                                     int64_t *gap_end)
{
    const size_t next = first_after(cache, entry, offset);
    rf_cached_range *before = next > 0 ? cache->ranges[next - 1] : NULL;
    if (before && before->entry == entry && offset < before->end) {
        before->last_use = ++cache->uses;
        return before;
    }
    if (next < cache->count && cache->ranges[next]->entry == entry)
        *gap_end = rf_min(*gap_end, cache->ranges[next]->start);
    return NULL;
}

void rf_range_cache_add(rf_range_cache *cache, rf_cached_range *range)
{
    rf_error ignored;
    if (rf_grow((void *)&cache->ranges, &cache->capacity, cache->count + 1,
                sizeof(rf_cached_range *), &ignored) != RF_OK)
        return;
    const size_t index = first_after(cache, range->entry, range->start);
    rf_cached_range **place = cache->ranges + index;
    memmove((void *)(place + 1), (void *)place,
            (cache->count++ - index) * sizeof(rf_cached_range *));
    *place = range;
    range->references++;
    range->last_use = ++cache->uses;
    cache->bytes += range->end - range->start;
}

static bool is_worth_less(const rf_cached_range *a, const rf_cached_range *b)
{
    const int64_t left = rf_min(a->used * 8 / (a->end - a->start), 8),
                  right = rf_min(b->used * 8 / (b->end - b->start), 8);
    return left == right ? a->last_use < b->last_use : left > right;
}

bool rf_range_cache_trim(rf_range_cache *cache, int64_t bytes)
{
    while (cache->bytes > rf_max(bytes, 0)) {
        rf_cached_range **least = NULL, **end = cache->ranges + cache->count;
        for (rf_cached_range **each = cache->ranges; each < end; each++)
            if ((*each)->references == 1 && (!least || is_worth_less(*each, *least)))
                least = each;
        if (!least)
            return false;
        cache->bytes -= (*least)->end - (*least)->start;
        rf_range_release(*least);
        memmove((void *)least, (void *)(least + 1),
                (size_t)(end - least - 1) * sizeof(rf_cached_range *));
        cache->count--;
    }
    return bytes >= 0;
}
