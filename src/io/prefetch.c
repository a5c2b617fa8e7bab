/* A round drops what the lanes have passed, finds the holes in what they want, and lays those out
 * file by file into requests. A lane's pieces are views of the requests' buffers; a piece that
 * outlives its round is copied, so that a short tail does not keep a whole request alive. Requests
 * with passing bytes go to the cache, where every later round of any prefetcher looks first.
 * Running short of memory while planning only means that less is fetched ahead. */
#include "io/prefetch.h"

#include <stdlib.h>
#include <string.h>

#include "base/math.h"
#include "io/lane.h"

enum {
    LARGEST_REQUEST = 2 << 20,
    FREE_GAP = 4 << 10,      /* Unwanted bytes that are always cheaper than another request. */
    WASTE_DIVISOR = 8,       /* Beyond those, a request wastes at most this share of its bytes. */
    EARLY_BYTES = 512 << 10, /* Shared among a round's small holes, to save later requests. */
    EARLY_DIVISOR = 4,       /* Lanes that go on in a chunk share this part of the spare limit. */
    USUAL_SPARE_LIMIT = 64 << 20,
    PATIENCE = 3 /* Rounds that a tail waits while its lane wants only other bytes. */
};

static bool add_span(rf_byte_spans *list, rf_byte_span item)
{
    rf_error ignored;
    if (rf_grow(&list->items, &list->capacity, list->count + 1, sizeof(rf_byte_span), &ignored) !=
        RF_OK)
        return false;
    list->items[list->count++] = item;
    return true;
}

static int compare_spans(const void *a, const void *b)
{
    const rf_byte_span *left = a, *right = b;
    if (left->entry != right->entry)
        return (uintptr_t)left->entry < (uintptr_t)right->entry ? -1 : 1;
    return (left->start > right->start) - (left->start < right->start);
}

static void sort_spans(rf_byte_spans *list)
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof(rf_byte_span), compare_spans);
}

/* ---- Planning a round ---- */

static bool is_own_and_full(const rf_fetched *held)
{
    return !held->is_shared && (!held->range || held->range->state == RF_RANGE_FULL);
}

/* Where the part of a piece that is still of use begins. */
static int64_t useful_start(const rf_fetch_lane *self, rf_fetched *held)
{
    int64_t start = held->span.end;
    if (!is_own_and_full(held))
        return start;
    bool chunk_is_wanted = false;
    for (size_t i = 0; i < self->wanted.count; i++) {
        const rf_byte_span *want = &self->wanted.items[i];
        if (want->entry != held->span.entry)
            continue;
        chunk_is_wanted |= want->limit == held->span.limit;
        if (want->limit > held->span.start)
            start = rf_min(start, rf_max(want->start, held->span.start));
    }
    if (chunk_is_wanted || start < held->span.end) {
        held->ignored_rounds = 0;
        return start;
    }
    /* The page in hand may last this round, and the next page be wanted in a later one. */
    held->ignored_rounds += self->wanted.count > 0;
    const bool may_return = held->span.entry == self->entry && held->ignored_rounds < PATIENCE;
    return may_return ? held->read_end : held->span.end;
}

static bool keep_from(rf_fetched *held, int64_t start)
{
    const int64_t size = held->span.end - start;
    if (!held->is_view && size * 2 > held->span.end - held->span.start)
        return true;
    rf_buffer copy = {0};
    rf_error ignored;
    if (size == 0 || rf_buffer_reserve(&copy, (size_t)size, 0, &ignored) != RF_OK)
        return false;
    memcpy(copy.data, held->buffer.data + (start - held->span.start), (size_t)size);
    rf_buffer_release(&held->buffer);
    held->buffer = copy;
    held->range = NULL;
    held->is_view = false;
    held->span.start = start;
    held->read_end = rf_max(held->read_end, start);
    return true;
}

static void begin_round(rf_fetch_lane *self)
{
    rf_byte_spans spent = self->wanted;
    if (self->wanted.count > 0) {
        spent = self->earlier;
        self->earlier = self->wanted;
    }
    self->wanted = self->coming;
    self->coming = (rf_byte_spans){spent.items, 0, spent.capacity};
    sort_spans(&self->wanted);
    self->source.fetched = self->wanted.count > 0;
    for (size_t i = self->piece_count; i-- > 0;) {
        if (!keep_from(&self->pieces[i], useful_start(self, &self->pieces[i])))
            rf_lane_drop(self, i);
    }
}

static int64_t spare_limit(const rf_prefetcher *self)
{
    const int64_t limit = self->io->spare_limit;
    return limit > 0 ? limit : USUAL_SPARE_LIMIT;
}

/* What the cache keeps between rounds: what the rounds' own bytes and those fetched early leave of
 * one and a half limits. */
static int64_t kept_bytes(const rf_prefetcher *self)
{
    const int64_t limit = spare_limit(self);
    return rf_clamp(limit / 2 * 3 - limit / EARLY_DIVISOR - self->io->round_bytes, limit / 3 * 2,
                    limit / 8 * 7);
}

/* Passing bytes that are not fetched ahead hold up a decoding thread, so while rounds need them
 * they may take more than the limit. That is as streams start, when their window is still empty. */
static bool reserve_passing(rf_prefetcher *self, int64_t bytes)
{
    if (!rf_range_cache_trim(self->cache, spare_limit(self) / 2 * 3 - self->passing_bytes - bytes))
        return false;
    self->passing_bytes += bytes;
    return true;
}

static bool add_view(rf_fetch_lane *self, rf_byte_span span, rf_cached_range *range, bool is_shared)
{
    range->used += span.needed;
    rf_fetched view = {.span = span,
                       .range = range,
                       .read_end = span.start,
                       .is_view = true,
                       .is_shared = is_shared};
    view.buffer = rf_buffer_share(&range->buffer, (size_t)(span.start - range->start));
    rf_error ignored;
    return rf_lane_add(self, view, &ignored) == RF_OK;
}

static bool borrow(rf_fetch_lane *self, rf_byte_span span, rf_cached_range *range)
{
    rf_prefetcher *owner = self->owner;
    rf_error ignored;
    if (rf_grow((void *)&owner->borrowed, &owner->borrowed_capacity, owner->borrowed_count + 1,
                sizeof(rf_cached_range *), &ignored) != RF_OK)
        return false;
    range->references++;
    owner->borrowed[owner->borrowed_count++] = range;
    return add_view(self, span, range, true);
}

/* Where a hole from `start` should end. A lane that was in this chunk before will likely go on, and
 * one request for several rounds costs less than one for each. */
static int64_t hole_end(const rf_fetch_lane *self, const rf_byte_span *want, int64_t start)
{
    if (want->passing)
        return want->end;
    const rf_prefetcher *owner = self->owner;
    const int64_t early =
        owner->io->spare_limit / EARLY_DIVISOR / rf_range_cache_members(owner->cache);
    for (size_t i = 0; i < self->earlier.count; i++) {
        const rf_byte_span *before = &self->earlier.items[i];
        if (before->entry == want->entry && before->limit == want->limit)
            return want->end + rf_max(early, EARLY_BYTES) / owner->want_count;
    }
    return rf_max(want->end, start + EARLY_BYTES / owner->want_count);
}

/* Provides for the bytes of `want` at `*at`, and moves past them: they are held, or borrowed, or a
 * hole no larger than a request. False if there is no room. */
static bool provide(rf_fetch_lane *self, const rf_byte_span *want, int64_t *at)
{
    rf_prefetcher *owner = self->owner;
    rf_byte_span span = *want;
    span.start = *at;
    span.end = rf_min(want->limit, *at + LARGEST_REQUEST);
    const rf_fetched *held = rf_lane_find(self, want->entry, *at, &span.end);
    if (held) {
        *at = held->span.end;
        return true;
    }
    rf_cached_range *shared = rf_range_cache_find(owner->cache, want->entry, *at, &span.end);
    span.end = rf_min(span.end, shared ? shared->end : hole_end(self, want, *at));
    span.needed = want->passing ? 0 : rf_min(span.end, want->end) - span.start;
    const bool provided = shared
                              ? borrow(self, span, shared)
                              : (!want->passing || reserve_passing(owner, span.end - span.start)) &&
                                    add_span(&owner->holes, span);
    if (provided)
        *at = span.end;
    return provided;
}

static void find_holes(rf_fetch_lane *self)
{
    rf_byte_span covered = {0};
    for (size_t i = 0; i < self->wanted.count; i++) {
        const rf_byte_span *want = &self->wanted.items[i];
        int64_t at = want->entry == covered.entry ? rf_max(want->start, covered.end) : want->start;
        while (at < want->end && provide(self, want, &at))
            continue;
        covered = (rf_byte_span){.entry = want->entry, .end = at};
    }
}

/* How many of the sorted holes one request should cover. Sets its end. */
static size_t merge_holes(const rf_byte_span *holes, size_t count, int64_t *end)
{
    int64_t wasted = 0;
    size_t taken = 1;
    for (*end = holes[0].end; taken < count && holes[taken].entry == holes[0].entry; taken++) {
        const int64_t gap = rf_max(holes[taken].start - *end, 0);
        const int64_t size = rf_max(holes[taken].end, *end) - holes[0].start;
        if (size > LARGEST_REQUEST || (gap > FREE_GAP && wasted + gap > size / WASTE_DIVISOR))
            break;
        wasted += gap;
        *end = holes[0].start + size;
    }
    return taken;
}

static void run_request(rf_task *task, int worker);

/* Passing bytes are, and so is any part of a chunk while there is room: the rest of it may be other
 * streams', and fetching early overshoots into theirs. */
static bool is_worth_sharing(const rf_prefetcher *self, const rf_byte_span *holes, size_t count,
                             int64_t end)
{
    const int64_t room =
        self->io->spare_limit > 0 ? kept_bytes(self) - rf_range_cache_bytes(self->cache) : 0;
    const bool may_share = rf_range_cache_members(self->cache) > 1 && end - holes->start <= room;
    for (size_t i = 0; i < count; i++)
        if (holes[i].passing || (may_share && holes[i].end < holes[i].limit))
            return true;
    return false;
}

static bool add_request(rf_prefetcher *self, const rf_byte_span *holes, size_t count, int64_t end)
{
    rf_cached_range *range = rf_range_new(holes->entry, holes->start, end);
    if (!range)
        return false;
    self->requests[self->request_count++] = (rf_request){{run_request, NULL}, self, range};
    const bool is_shared = is_worth_sharing(self, holes, count, end);
    if (is_shared) {
        rf_range_cache_add(self->cache, range);
    } else {
        self->own_bytes += end - range->start;
        self->io->round_bytes += end - range->start;
    }
    for (size_t i = 0; i < count; i++) {
        rf_fetch_lane *target = &self->lanes[holes[i].lane];
        rf_byte_span span = holes[i];
        /* The gap that follows is fetched too, and may be this chunk's next pages. */
        int64_t gap_end = rf_min(span.limit, i + 1 < count ? holes[i + 1].start : end);
        if (!rf_lane_find(target, span.entry, span.end, &gap_end))
            span.end = rf_max(span.end, gap_end);
        if (!add_view(target, span, range, is_shared))
            return false;
    }
    return true;
}

static void add_requests(rf_prefetcher *self)
{
    rf_byte_spans *holes = &self->holes;
    sort_spans(holes);
    rf_error ignored;
    bool has_room = rf_grow(&self->requests, &self->request_capacity, holes->count,
                            sizeof(rf_request), &ignored) == RF_OK;
    for (size_t first = 0, count = 0; first < holes->count && has_room; first += count) {
        int64_t end = 0;
        count = merge_holes(holes->items + first, holes->count - first, &end);
        has_room = add_request(self, holes->items + first, count, end);
    }
}

static void release_ranges(rf_prefetcher *self)
{
    self->io->round_bytes -= self->own_bytes;
    self->own_bytes = 0;
    while (self->request_count > 0)
        rf_range_release(self->requests[--self->request_count].range);
    while (self->borrowed_count > 0)
        rf_range_release(self->borrowed[--self->borrowed_count]);
}

static void plan_round(rf_prefetcher *self)
{
    self->want_count = self->passing_bytes = 0;
    for (int32_t i = 0; i < self->lane_count; i++) {
        begin_round(&self->lanes[i]);
        self->want_count += (int64_t)self->lanes[i].wanted.count;
    }
    self->failed_entry = NULL;
    self->holes.count = 0;
    rf_range_cache_lock(self->cache);
    release_ranges(self);
    rf_range_cache_trim(self->cache, kept_bytes(self));
    for (int32_t i = 0; i < self->lane_count; i++)
        find_holes(&self->lanes[i]);
    add_requests(self);
    rf_range_cache_unlock(self->cache);
}

/* ---- Running it ---- */

/* The first failure ends the round, and is kept for the reads of that file. Reads of other files
 * then fetch for themselves. */
static void fill(rf_prefetcher *self, rf_cached_range *range)
{
    if (self->failed_entry != NULL || !rf_range_cache_claim(self->cache, range))
        return;
    rf_error error;
    const rf_status status =
        rf_fetch_range(self, range->entry, range->start, range->end, range->buffer.data, &error);
    rf_range_cache_settle(self->cache, range, status == RF_OK);
    const rf_entry *none = NULL;
    if (status != RF_OK && atomic_compare_exchange_strong(&self->failed_entry, &none, range->entry))
        self->error = error;
}

/* A request without a range stands for all that are borrowed, so that one thread waits for them. */
static void perform(const rf_request *request)
{
    rf_prefetcher *self = request->owner;
    if (request->range)
        fill(self, request->range);
    for (size_t i = 0; !request->range && i < self->borrowed_count; i++)
        fill(self, self->borrowed[i]);
}

static void count_finished(rf_prefetcher *self)
{
    if (atomic_fetch_sub(&self->unfinished, 1) == 1)
        rf_pool_submit(self->pool, self->then, self->priority);
}

static void run_request(rf_task *task, int worker)
{
    (void)worker;
    const rf_request *request = (rf_request *)task;
    perform(request);
    count_finished(request->owner);
}

void rf_prefetcher_start(rf_prefetcher *prefetcher, rf_pool *fetch_pool, rf_pool *pool,
                         rf_task *then, int priority)
{
    plan_round(prefetcher);
    prefetcher->pool = pool;
    prefetcher->then = then;
    prefetcher->priority = priority;
    prefetcher->unfinished = prefetcher->request_count + 1;
    for (size_t i = 0; i < prefetcher->request_count; i++)
        rf_pool_submit(fetch_pool, &prefetcher->requests[i].task, priority);
    if (prefetcher->borrowed_count > 0)
        rf_pool_submit(fetch_pool, &prefetcher->borrowing.task, priority);
    else
        count_finished(prefetcher);
}

/* ---- Between rounds ---- */

void rf_prefetcher_forget_read(rf_prefetcher *prefetcher, int32_t lane, int64_t overlap)
{
    rf_fetch_lane *self = &prefetcher->lanes[lane];
    for (size_t i = self->piece_count; i-- > 0;) {
        rf_fetched *held = &self->pieces[i];
        const int64_t start = rf_max(held->span.start, held->read_end - overlap);
        if (!is_own_and_full(held) || !keep_from(held, start))
            rf_lane_drop(self, i);
    }
}

void rf_prefetcher_rest(rf_prefetcher *prefetcher)
{
    for (int32_t lane = 0; lane < prefetcher->lane_count; lane++) {
        rf_fetch_lane *self = &prefetcher->lanes[lane];
        for (size_t i = self->piece_count; i-- > 0;) {
            if (is_own_and_full(&self->pieces[i]))
                self->pieces[i].range = NULL;
            else
                rf_lane_drop(self, i);
        }
    }
    rf_range_cache_lock(prefetcher->cache);
    release_ranges(prefetcher);
    rf_range_cache_trim(prefetcher->cache, kept_bytes(prefetcher));
    rf_range_cache_unlock(prefetcher->cache);
}

/* ---- The handle ---- */

rf_status rf_prefetcher_open(rf_storage *storage, rf_io *io, int32_t lanes,
                             rf_prefetcher **prefetcher, rf_error *error)
{
    rf_prefetcher *self = *prefetcher =
        rf_alloc(1, sizeof *self + (size_t)lanes * sizeof(rf_fetch_lane));
    if (!self)
        return rf_out_of_memory(error);
    self->storage = storage;
    self->io = io ? io : &self->own_io;
    self->borrowing = (rf_request){{run_request, NULL}, self, NULL};
    self->lane_count = lanes;
    for (int32_t i = 0; i < lanes; i++)
        self->lanes[i] =
            (rf_fetch_lane){.source = {.read = rf_lane_read, .remote = true}, .owner = self};
    self->cache = rf_range_cache_join(self->io);
    if (self->cache)
        return RF_OK;
    rf_prefetcher_close(self);
    *prefetcher = NULL;
    return rf_out_of_memory(error);
}

void rf_prefetcher_close(rf_prefetcher *prefetcher)
{
    if (!prefetcher)
        return;
    for (int32_t i = 0; i < prefetcher->lane_count; i++) {
        rf_fetch_lane *each = &prefetcher->lanes[i];
        while (each->piece_count > 0)
            rf_lane_drop(each, 0);
        rf_free(each->pieces);
        rf_free(each->earlier.items);
        rf_free(each->wanted.items);
        rf_free(each->coming.items);
    }
    release_ranges(prefetcher);
    rf_range_cache_leave(prefetcher->cache);
    rf_free((void *)prefetcher->borrowed);
    rf_free(prefetcher->requests);
    rf_free(prefetcher->holes.items);
    rf_free(prefetcher);
}

rf_input_file *rf_prefetcher_source(rf_prefetcher *prefetcher, int32_t lane, const rf_entry *entry)
{
    rf_fetch_lane *self = &prefetcher->lanes[lane];
    self->entry = entry;
    self->source.size = entry->size;
    return &self->source;
}

void rf_prefetcher_want(rf_prefetcher *prefetcher, int32_t lane, const rf_entry *entry,
                        rf_extent extent, int64_t limit, bool passing)
{
    /* Extents come from what a file claims. */
    const int64_t start = rf_clamp(extent.offset, 0, entry->size);
    const int64_t end = start + rf_clamp(extent.size, 0, entry->size - start);
    if (start < end)
        add_span(&prefetcher->lanes[lane].coming,
                 (rf_byte_span){entry, start, end, rf_clamp(limit, end, entry->size), .lane = lane,
                                .passing = passing});
}
