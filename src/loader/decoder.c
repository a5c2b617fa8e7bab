/* The producer that decodes windows: one is served while the next is filled.
 *
 * A lane starts once its scan is free. It fetches from the store, prepares its pieces, and splits
 * into reads of a few columns each. When the last lane ends, bundles are cut a little ahead of the
 * jobs that need them. No thread ever waits for another: each step submits the next. */
#include "loader/window.h"

enum { WINDOWS_HELD = 2, KEEPING_UP_NANOSECONDS = 20000000 };

#define LEAST_READ_BYTES (256 * RF_KIB) /* Smaller columns share a task. */
#define LONGEST_TURN_BYTES (2 * RF_MIB) /* Then a read lets more urgent work go first. */

typedef struct place {
    rf_scan *scan;
    int64_t *held;           /* What each column counts for in the decoder's `held`. */
    rf_lane *user, *waiting; /* Under the crew's lock. */
    bool is_held_back;       /* Its user has fetched, and waits for room. Under the same. */
} place;

typedef struct rf_strand_read {
    rf_task task;
    rf_lane *lane;
    int32_t strand, end_strand;
    size_t piece; /* The next, of the lane's. */
} rf_strand_read;

typedef struct decoder {
    rf_producer producer;
    rf_feed *feed;
    rf_crew *crew;
    rf_window_layout layout;
    place *places;
    size_t place_count;
    int64_t budget; /* For the pages that scans hold between windows. */
    _Atomic int64_t held;

    /* The planning task's. */
    rf_task plan;
    size_t next_place;

    /* Under the crew's lock. */
    rf_window *windows, *spent;
    int window_count;
    bool planning;
    int64_t planned_round; /* The route has nothing more up to this one. */
    rf_error error;        /* Of planning. */
} decoder;

/* The lanes before `lane` go on, so that the first failure wins and the rows before it are served.
 */
static void fail_window(rf_window *window, size_t lane, const rf_error *error)
{
    rf_crew *crew = ((decoder *)window->owner)->crew;
    pthread_mutex_lock(&crew->lock);
    if (lane < window->failed_lane) {
        window->error = *error;
        window->failed_lane = lane;
    }
    rf_feed_pump(window->layout->feed);
    pthread_mutex_unlock(&crew->lock);
}

static size_t number_of(const rf_lane *lane)
{
    return (size_t)(lane - lane->window->lanes);
}

static void fail_lane(rf_lane *lane, const rf_error *error)
{
    fail_window(lane->window, number_of(lane), error);
}

/* ---- Filling ---- */

static void start_lane(rf_task *task, int worker);

/* Under the crew's lock. */
static void give_place(decoder *self, place *to_give, rf_lane *lane)
{
    to_give->user = lane;
    to_give->waiting = NULL;
    if (lane) {
        lane->task.run = start_lane;
        rf_pool_submit(self->crew->pool, &lane->task,
                       self->crew->io ? RF_PRIORITY_GO_ON : RF_PRIORITY_DECODE);
    }
}

static void end_lane(rf_lane *lane)
{
    rf_window *window = lane->window;
    decoder *self = window->owner;
    place *used = &self->places[lane->place];
    rf_scan_close_files(used->scan);
    for (size_t i = lane->first_piece; i < lane->first_piece + lane->piece_count; i++) {
        rf_buffer_release(&window->pieces[i].places);
        if (!self->layout.any_whole)
            rf_buffer_release(&window->pieces[i].rows);
    }
    pthread_mutex_lock(&self->crew->lock);
    lane->done = true;
    while (window->lanes_done < window->lane_count && window->lanes[window->lanes_done].done)
        window->lanes_done++;
    give_place(self, used, used->waiting);
    rf_feed_pump(self->feed);
    pthread_mutex_unlock(&self->crew->lock);
}

/* Pages and dictionaries are kept for the next window while they fit the budget. */
static void park_column(decoder *self, const rf_lane *lane, int32_t column)
{
    const place *used = &self->places[lane->place];
    const rf_rows *last = &lane->window->segments[lane->first_segment + lane->segment_count - 1];
    const bool in_block =
        last->first + last->count < self->feed->plan.order.block_starts[last->block + 1];
    int64_t held = rf_scan_suspend(used->scan, column);
    if (!in_block || self->held + held - used->held[column] > self->budget) {
        rf_scan_trim(used->scan, column);
        held = 0;
    }
    self->held += held - used->held[column];
    used->held[column] = held;
}

static void read_strands(rf_task *task, int worker)
{
    rf_strand_read *read = (rf_strand_read *)task;
    rf_lane *lane = read->lane;
    rf_window *window = lane->window;
    decoder *self = window->owner;
    for (int64_t bytes = 0; read->strand < read->end_strand;) {
        if (window->failed_lane <= number_of(lane))
            return;
        if (bytes >= LONGEST_TURN_BYTES) {
            rf_pool_submit(self->crew->pool, task, RF_PRIORITY_GO_ON);
            return;
        }
        rf_piece *piece = &window->pieces[lane->first_piece + read->piece];
        rf_error error;
        if (rf_piece_fill(window, piece, read->strand, self->places[lane->place].scan,
                          &self->crew->scratch[worker], &error) != RF_OK) {
            fail_lane(lane, &error);
            return;
        }
        const rf_strand *strand = &self->layout.strands[read->strand];
        bytes += piece->count * strand->row_bytes;
        if (++read->piece == lane->piece_count) {
            for (int32_t i = 0; i < strand->count; i++)
                park_column(self, lane, strand->columns[i]);
            read->strand++;
            read->piece = 0;
        }
    }
    if (--lane->reads_left == 0)
        end_lane(lane);
}

static rf_status prepare_lane(rf_lane *lane, rf_scratch *scratch, rf_error *error)
{
    const rf_window *window = lane->window;
    const int32_t strands = window->layout->strand_count;
    int64_t rows = 0;
    for (size_t i = 0; i < lane->piece_count; i++) {
        RF_TRY(rf_piece_prepare(window, &window->pieces[lane->first_piece + i], scratch, error));
        rows += window->pieces[lane->first_piece + i].count;
    }
    lane->reads = rf_alloc((size_t)strands + 1, sizeof(rf_strand_read));
    if (!lane->reads)
        return rf_out_of_memory(error);
    int32_t strand = 0;
    do {
        const int32_t first = strand;
        for (int64_t bytes = 0; strand < strands && bytes < LEAST_READ_BYTES; strand++)
            bytes += rows * window->layout->strands[strand].row_bytes;
        lane->reads[lane->reads_left++] =
            (rf_strand_read){{read_strands, NULL}, lane, first, strand, 0};
    } while (strand < strands);
    return RF_OK;
}

static void split_lane(rf_task *task, int worker)
{
    rf_lane *lane = (rf_lane *)task;
    rf_crew *crew = ((decoder *)lane->window->owner)->crew;
    const int64_t started = rf_now();
    rf_error error;
    if (prepare_lane(lane, &crew->scratch[worker], &error) != RF_OK) {
        fail_lane(lane, &error);
        return;
    }
    crew->stats->shuffle += rf_now() - started;
    /* Before the next lane starts, so that few files are open and the pieces' rows are cached. */
    rf_strand_read *reads = lane->reads;
    for (int64_t i = 0, count = lane->reads_left; i < count; i++)
        rf_pool_submit(crew->pool, &reads[i].task, RF_PRIORITY_READ);
}

/* Fetched bytes take up to one and a half windows, which leaves as much for decoded ones. So the
 * later half of a window's lanes are decoded as the window before gives up its rows. Under the
 * crew's lock. */
static bool has_room(const decoder *self, const rf_lane *lane)
{
    const rf_window *before = self->windows, *window = lane->window;
    if (before == window || !self->layout.shuffled)
        return true;
    const int64_t lanes = (int64_t)window->lane_count, needed = (int64_t)number_of(lane) + 1;
    return 2 * before->rows_left * lanes <= before->served * (3 * lanes - 2 * needed);
}

static void split_fetched_lane(rf_task *task, int worker)
{
    const rf_lane *lane = (rf_lane *)task;
    decoder *self = lane->window->owner;
    pthread_mutex_lock(&self->crew->lock);
    const bool is_held_back = self->places[lane->place].is_held_back = !has_room(self, lane);
    pthread_mutex_unlock(&self->crew->lock);
    if (!is_held_back)
        split_lane(task, worker);
}

/* Under the crew's lock. */
static void release_held_back(decoder *self)
{
    for (size_t i = 0; self->crew->io && i < self->place_count; i++) {
        place *each = &self->places[i];
        if (each->is_held_back && has_room(self, each->user)) {
            each->is_held_back = false;
            rf_pool_submit(self->crew->pool, &each->user->task, RF_PRIORITY_DECODE);
        }
    }
}

static rf_status open_scan(const decoder *self, place *opened, rf_error *error)
{
    opened->held = rf_alloc((size_t)self->layout.sources->field_count, sizeof(int64_t));
    if (!opened->held)
        return rf_out_of_memory(error);
    return rf_scan_open(self->feed->plan.input->dataset, &self->crew->stats->read, &opened->scan,
                        error);
}

static void start_lane(rf_task *task, int worker)
{
    rf_lane *lane = (rf_lane *)task;
    decoder *self = lane->window->owner;
    place *used = &self->places[lane->place];
    const rf_rows *segments = lane->window->segments + lane->first_segment;
    rf_error error;
    if (!used->scan && open_scan(self, used, &error) != RF_OK) {
        fail_lane(lane, &error);
    } else if (rf_dataset_source_kind(self->feed->plan.input->dataset) == RF_SOURCE_STORE) {
        task->run = split_fetched_lane;
        rf_scan_prefetch(used->scan, segments, (int64_t)lane->segment_count, self->crew->io,
                         self->crew->pool, task, RF_PRIORITY_DECODE);
    } else {
        rf_scan_fetch(used->scan, segments, (int64_t)lane->segment_count);
        split_lane(task, worker);
    }
}

/* ---- Planning ---- */

static void free_windows(rf_window *window)
{
    while (window) {
        rf_window *next = window->next;
        rf_window_free(window);
        window = next;
    }
}

static void add_window(decoder *self, rf_window *window)
{
    window->owner = self;
    window->failed_lane = SIZE_MAX;
    rf_window **end = &self->windows;
    while (*end)
        end = &(*end)->next;
    *end = window;
    self->window_count++;
    for (size_t i = 0; i < window->lane_count; i++) {
        place *wanted = &self->places[window->lanes[i].place];
        if (wanted->user)
            wanted->waiting = &window->lanes[i];
        else
            give_place(self, wanted, &window->lanes[i]);
    }
}

/* While the consumer takes shuffled batches as fast as they come, the threads have no time to
 * spare, and the next window can have this one's memory. */
static bool may_plan(const decoder *self)
{
    const rf_feed *feed = self->feed;
    if (self->window_count == WINDOWS_HELD || self->error.status != RF_OK ||
        self->planned_round >= feed->last_round)
        return false;
    if (!self->layout.shuffled || self->crew->io || !self->windows)
        return true;
    return feed->rows_done > 0 && rf_now() - feed->waited_at > KEEPING_UP_NANOSECONDS;
}

/* Frees first, so that the new window gets the memory of the spent one. */
static void plan_window(rf_task *task, int worker)
{
    (void)worker;
    decoder *self = (decoder *)((char *)task - offsetof(decoder, plan));
    pthread_mutex_lock(&self->crew->lock);
    rf_window *spent = self->spent;
    self->spent = NULL;
    const int64_t round = self->feed->last_round;
    const bool plans = may_plan(self);
    pthread_mutex_unlock(&self->crew->lock);
    free_windows(spent);

    rf_window *window = NULL;
    rf_error error;
    const rf_status status = !plans ? RF_OK
                                    : rf_window_plan(&self->layout, &self->feed->finder,
                                                     &self->next_place, &window, &error);
    pthread_mutex_lock(&self->crew->lock);
    self->planning = false;
    if (status != RF_OK)
        self->error = error;
    else if (window)
        add_window(self, window);
    else if (plans)
        self->planned_round = round;
    rf_feed_pump(self->feed);
    pthread_mutex_unlock(&self->crew->lock);
}

/* ---- Serving ---- */

static void cut_bundle(rf_task *task, int worker)
{
    rf_bundle *bundle = (rf_bundle *)task;
    decoder *self = bundle->window->owner;
    const int64_t started = rf_now();
    rf_error error;
    if (rf_bundle_cut(bundle, &self->crew->scratch[worker], &error) != RF_OK) {
        fail_window(bundle->window, bundle->window->lane_count, &error);
        return;
    }
    self->crew->stats->shuffle += rf_now() - started;
    pthread_mutex_lock(&self->crew->lock);
    bundle->ready = true;
    rf_feed_pump(self->feed);
    pthread_mutex_unlock(&self->crew->lock);
}

static rf_bundle *bundle_at(const rf_window *window, int64_t row)
{
    return &window->bundles[(row + window->lead) / window->bundle_rows];
}

/* The served rows that jobs may be made for. */
static int64_t ready_rows(const decoder *self, rf_window *window)
{
    const bool filled = window->lanes_done == window->lane_count;
    if (!self->layout.shuffled)
        return filled ? window->served
                      : window->piece_starts[window->lanes[window->lanes_done].first_piece];
    if (!filled)
        return 0;
    const rf_bundle *next = bundle_at(window, window->next_row);
    const int64_t ahead = rf_min(self->crew->threads, self->feed->jobs_ahead - 1) + 1;
    const int64_t limit = rf_min(window->bundle_count, next - window->bundles + ahead);
    for (; window->bundles_started < limit; window->bundles_started++) {
        rf_task *task = &window->bundles[window->bundles_started].task;
        task->run = cut_bundle;
        rf_pool_submit(self->crew->pool, task, RF_PRIORITY_CUT);
    }
    return next->ready ? next->first + next->count : 0;
}

/* The first window that still has jobs to give. */
static rf_window *serving_window(const decoder *self)
{
    rf_window *window = self->windows;
    while (window && window->next_row == window->served)
        window = window->next;
    return window;
}

static rf_status pass_on(const rf_error *failure, rf_error *error)
{
    if (failure->status != RF_OK)
        *error = *failure;
    return failure->status;
}

static rf_status advance(rf_producer *producer, bool wanted, rf_job **job, rf_error *error)
{
    decoder *self = (decoder *)producer;
    rf_feed *feed = self->feed;
    if (!self->planning && (self->spent || may_plan(self))) {
        self->planning = true;
        rf_pool_submit(self->crew->pool, &self->plan, RF_PRIORITY_CUT);
    }
    release_held_back(self);
    rf_window *window = serving_window(self);
    if (!window)
        return pass_on(&self->error, error);
    const int64_t first = window->next_row, batch_left = rf_window_batch_left(window, first);
    const int64_t ready = ready_rows(self, window);
    const bool stuck = window->lanes_done == window->failed_lane;
    if (stuck && ready <= first)
        return pass_on(&window->error, error);
    const int64_t end = rf_min(stuck ? ready : window->served,
                               first + batch_left + feed->job_rows - feed->batch_size);
    if (ready < end || !wanted)
        return RF_OK;
    *job = rf_job_new(feed, window->legs, first, end, batch_left);
    if (!*job)
        return rf_out_of_memory(error);
    (*job)->owner = window;
    window->next_row = end;
    return RF_OK;
}

static rf_status gather(rf_producer *producer, const rf_job *job, int64_t first, int64_t count,
                        rf_scratch *scratch, rf_column *sources, rf_error *error)
{
    (void)producer;
    return rf_window_gather(job->owner, first, count, scratch, sources, error);
}

static void job_ended(rf_producer *producer, rf_job *job)
{
    decoder *self = (decoder *)producer;
    rf_window *window = job->owner;
    if (self->layout.shuffled && (bundle_at(window, job->first)->rows_left -= job->rows) == 0)
        rf_bundle_spend(bundle_at(window, job->first));
    if ((window->rows_left -= job->rows) > 0)
        return;
    rf_window **link = &self->windows;
    while (*link != window)
        link = &(*link)->next;
    *link = window->next;
    window->next = self->spent;
    self->spent = window;
    self->window_count--;
}

static const char *awaited(const rf_producer *producer)
{
    const decoder *self = (const decoder *)producer;
    const rf_window *window = serving_window(self);
    if (!window || window->lanes_done == window->lane_count)
        return NULL;
    const rf_rows *rows = &window->segments[window->lanes[window->lanes_done].first_segment];
    return rf_dataset_path_of(self->feed->plan.input->dataset, rows->first);
}

static void close_decoder(rf_producer *producer)
{
    decoder *self = (decoder *)producer;
    free_windows(self->windows);
    free_windows(self->spent);
    for (size_t i = 0; self->places && i < self->place_count; i++) {
        rf_scan_close(self->places[i].scan);
        rf_free(self->places[i].held);
    }
    rf_free(self->places);
    rf_window_layout_free(&self->layout);
    rf_free(self);
}

rf_status rf_decoder_open(rf_feed *feed, rf_producer **producer, rf_error *error)
{
    decoder *self = rf_alloc(1, sizeof *self);
    if (!self)
        return rf_out_of_memory(error);
    self->producer = (rf_producer){advance, gather, job_ended, awaited, close_decoder};
    *producer = &self->producer;
    self->feed = feed;
    self->crew = feed->plan.crew;
    self->plan.run = plan_window;
    self->planned_round = -1;
    self->budget = rf_input_budget(feed->plan.input, feed->costs, feed->plan.order.window_rows);
    if (self->crew->stats->read.spare_limit < self->budget)
        self->crew->stats->read.spare_limit = self->budget;
    RF_TRY(rf_window_layout_init(&self->layout, feed, error));
    self->place_count = (size_t)rf_max(feed->finder.stream_count, self->layout.lane_limit);
    self->places = rf_alloc(self->place_count, sizeof(place));
    return self->places ? RF_OK : rf_out_of_memory(error);
}
