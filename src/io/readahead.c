#include "io/readahead.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/math.h"
#include "base/memory.h"
#include "base/threads.h"

#define LONGEST_GAP (64 * RF_KIB)   /* It is read along, to save a request. */
#define LONGEST_CALL (256 * RF_KIB) /* The kernel cuts a call short at the device's limit. */
#define PROBED_BYTES (2 * RF_MIB)   /* Taken to be cached if the middle and the last byte are. */

typedef struct rf_advised {
    const rf_entry *entry;
    int64_t start, end;
} rf_advised;

void rf_readahead_add(rf_readahead *readahead, const rf_entry *entry, rf_extent extent)
{
    rf_error ignored;
    if (rf_grow((void *)&readahead->ranges, &readahead->capacity, readahead->count + 1,
                sizeof(rf_advised), &ignored) == RF_OK)
        readahead->ranges[readahead->count++] =
            (rf_advised){entry, extent.offset, extent.offset + extent.size};
}

static int by_position(const void *left, const void *right)
{
    const rf_advised *a = left, *b = right;
    if (a->entry != b->entry)
        return (uintptr_t)a->entry < (uintptr_t)b->entry ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

/* Advice on cached bytes would cost the kernel a look at each of their pages. */
static void advise_range(int descriptor, int64_t start, int64_t end)
{
    if (rf_os_is_cached(descriptor, end - 1) && rf_os_is_cached(descriptor, (start + end) / 2))
        return;
    for (int64_t at = start; at < end; at += LONGEST_CALL)
        rf_os_read_ahead(descriptor, at, (int32_t)rf_min(LONGEST_CALL, end - at));
}

static void advise_file(const rf_advised *range, const rf_advised *end)
{
    if (end[-1].end - range->start <= LONGEST_GAP)
        return;
    const int descriptor = open(range->entry->location, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return;
    while (range < end) {
        rf_advised merged = *range++;
        for (; range < end && range->start <= merged.end + LONGEST_GAP; range++)
            merged.end = rf_max(merged.end, range->end);
        for (int64_t at = merged.start; at < merged.end && !rf_stopping(); at += PROBED_BYTES)
            advise_range(descriptor, at, rf_min(at + PROBED_BYTES, merged.end));
    }
    close(descriptor);
}

void rf_readahead_start(rf_readahead *readahead)
{
    rf_advised *ranges = readahead->ranges;
    if (readahead->count > 0)
        qsort(ranges, readahead->count, sizeof *ranges, by_position);
    for (size_t first = 0, end = 0; first < readahead->count; first = end) {
        while (end < readahead->count && ranges[end].entry == ranges[first].entry)
            end++;
        advise_file(ranges + first, ranges + end);
    }
    rf_free(ranges);
    *readahead = (rf_readahead){0};
}
