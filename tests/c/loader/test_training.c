/* The paths that training takes through the pipeline, for every kind of loader. Each must give the
 * batches that one thread and a plain consumer give. */
#include "sample_table.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "folders.h"
#include "loader/clock.h"
#include "loader/loader.h"
#include "recipes.h"

enum { ROWS = 240, THREADS = 4, EPOCHS = 3, HELD_AHEAD = 3, PAUSE_MICROSECONDS = 50 };

#define HOUR (INT64_C(3600) * 1000000000)

static char folder[] = "/tmp/rowfeed-training-XXXXXX";
static rf_dataset *corpus;

static void ignore(void *context, const char *message)
{
    (void)context, (void)message;
}

static rf_dataset *open_corpus(const char *where)
{
    rf_error error;
    rf_dataset *dataset;
    const char *path = folder;
    rf_dataset_options options = corpus_options(&path);
    options.query.where = where;
    require_ok(rf_dataset_open(&options, &dataset, &error));
    return dataset;
}

static int set_up(void **state)
{
    (void)state;
    rf_set_warning_handler(ignore, NULL); /* Advice against such small windows. */
    require(mkdtemp(folder));
    write_corpus(folder, ROWS);
    corpus = open_corpus(NULL);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rf_dataset_close(corpus);
    require(rf_live_allocations() == 0);
    empty_folder(folder);
    return rmdir(folder);
}

static rf_loader *open_loader(const recipe *kind, const rf_dataset *dataset, int threads)
{
    rf_error error;
    rf_loader *loader;
    rf_loader_options options = options_for(kind);
    options.threads = threads;
    require_ok(open_recipe(kind, dataset, &options, &loader, &error));
    return loader;
}

/* Closes the consumer's loader. */
static void expect_plain_epochs(const recipe *kind, const consumer *tested, int epochs)
{
    rf_error error;
    consumer plain = {.loader = open_loader(kind, corpus, 1)};
    while (epochs-- > 0)
        assert_ok(iterate(&plain, INT64_MAX, &error));
    rf_loader_close(plain.loader);
    rf_loader_close(tested->loader);
    if (plain.batches < 10 || tested->batches != plain.batches || tested->hash != plain.hash)
        fail_msg("%s gave other batches: %d for %d", kind->name, (int)tested->batches,
                 (int)plain.batches);
}

/* ---- A slow consumer ---- */

/* One iteration in which a step takes an hour. */
static rf_status train(consumer *self, rf_error *error)
{
    rf_status status = start_consumer(self, error);
    while (status == RF_OK && (status = consume(self, 1, error)) == RF_OK) {
        rf_advance_consumer_clock(HOUR);
        usleep(PAUSE_MICROSECONDS); /* Lets the workers get ahead. */
    }
    stop_consumer(self);
    return status == RF_END ? RF_OK : status;
}

static void work_is_carried_into_the_next_epoch(void **state)
{
    (void)state;
    rf_error error;
    for (const recipe *kind = recipes; kind < recipes + RECIPES; kind++) {
        consumer slow = {.loader = open_loader(kind, corpus, THREADS)};
        assert_ok(train(&slow, &error));
        const rf_pipeline *first = slow.loader->parked.pipeline;
        assert_non_null(first);
        for (int epoch = 1; epoch < EPOCHS; epoch++) {
            assert_ok(rf_loader_set_epoch(slow.loader, epoch, &error));
            assert_ok(train(&slow, &error));
            assert_ptr_equal(slow.loader->parked.pipeline, first);
        }
        expect_plain_epochs(kind, &slow, EPOCHS);
    }
}

static void carried_work_is_dropped_when_the_loader_goes_elsewhere(void **state)
{
    (void)state;
    rf_error error;
    for (const recipe *kind = recipes; kind < recipes + RECIPES; kind++) {
        consumer slow = {.loader = open_loader(kind, corpus, THREADS)};
        rf_bytes start;
        assert_ok(rf_loader_save(slow.loader, false, &start, &error));
        assert_ok(train(&slow, &error));
        assert_ok(rf_loader_load(slow.loader, start.data, &error));
        rf_bytes_free(&start);
        slow = (consumer){.loader = slow.loader};
        assert_ok(train(&slow, &error));
        expect_plain_epochs(kind, &slow, 1);
    }
}

/* ---- Fetching on one thread, and committing on another ---- */

typedef struct handover {
    consumer *consumer;
    rf_batch batches[HELD_AHEAD];
    _Atomic int64_t fetched, used, count;
} handover;

static void *fetch_ahead(void *context)
{
    handover *queue = context;
    rf_error error;
    for (int64_t n = 0;; queue->fetched = ++n) {
        while (n - queue->used == HELD_AHEAD)
            usleep(PAUSE_MICROSECONDS);
        const rf_status status =
            fetch_batch(queue->consumer, &queue->batches[n % HELD_AHEAD], &error);
        if (status == RF_END) {
            queue->count = n;
            return NULL;
        }
        require_ok(status);
    }
}

/* A checkpoint follows each step. */
static void train_behind_a_fetcher(consumer *self)
{
    rf_error error;
    handover queue = {self, .count = INT64_MAX};
    pthread_t fetcher;
    require_ok(start_consumer(self, &error));
    require(pthread_create(&fetcher, NULL, fetch_ahead, &queue) == 0);
    for (int64_t n = 0; n < queue.count;) {
        if (n == queue.fetched) {
            usleep(PAUSE_MICROSECONDS);
            continue;
        }
        use_batch(self, &queue.batches[n % HELD_AHEAD]);
        queue.used = ++n;
        rf_advance_consumer_clock(HOUR);
        rf_bytes saved;
        rf_loader_info info;
        require_ok(rf_iterator_commit(self->iterator, &error));
        require_ok(rf_loader_save(self->loader, false, &saved, &error));
        rf_bytes_free(&saved);
        rf_loader_describe(self->loader, &info);
        require(info.batches_out == self->batches);
    }
    require_ok(rf_iterator_commit(self->iterator, &error));
    pthread_join(fetcher, NULL);
    stop_consumer(self);
}

static void one_thread_fetches_while_another_commits(void **state)
{
    (void)state;
    for (const recipe *kind = recipes; kind < recipes + RECIPES; kind++) {
        consumer behind = {.loader = open_loader(kind, corpus, THREADS)};
        for (int epoch = 0; epoch < 2; epoch++)
            train_behind_a_fetcher(&behind);
        expect_plain_epochs(kind, &behind, 2);
    }
}

/* ---- Supplied rows ---- */

static rf_dataset *outline_of(const rf_dataset *dataset)
{
    rf_error error;
    rf_bytes outline;
    rf_dataset *outlined;
    require_ok(rf_dataset_outline(dataset, &outline, &error));
    require_ok(open_outline(dataset, &outline, &outlined, &error));
    rf_bytes_free(&outline);
    return outlined;
}

static void supplied_rows_give_the_same_batches(void **state)
{
    (void)state;
    rf_error error;
    rf_dataset *outlined = outline_of(corpus);
    for (const recipe *kind = recipes; kind < recipes + RECIPES; kind++) {
        if (kind->batching != RF_ROWS)
            continue;
        consumer remote = {open_loader(kind, outlined, THREADS), .served = corpus};
        assert_ok(train(&remote, &error));
        train_behind_a_fetcher(&remote);
        expect_plain_epochs(kind, &remote, 2);
    }
    rf_dataset_close(outlined);
}

/* ---- Moving a loader while it runs ---- */

static rf_status move(const recipe *kind, rf_loader *loader, int64_t turn, rf_error *error)
{
    if (kind->sources == MIX && turn % 2)
        return rf_loader_set_weights(loader, (const double[]){1, (double)turn}, 2, error);
    return rf_loader_skip(loader, 1 + turn, error);
}

/* Takes two batches and moves, `turns` times, and then two more. With `restarts`, each turn has a
 * new iteration, so nothing is ahead when the loader moves. */
static rf_status take_turns(const recipe *kind, consumer *self, int turns, bool restarts,
                            rf_error *error)
{
    RF_TRY(start_consumer(self, error));
    for (int turn = 0; turn < turns; turn++) {
        RF_TRY(consume(self, 2, error));
        if (restarts)
            stop_consumer(self);
        RF_TRY(move(kind, self->loader, turn, error));
        if (restarts)
            RF_TRY(start_consumer(self, error));
    }
    return consume(self, 2, error);
}

static void a_running_iterator_follows_skips_and_new_weights(void **state)
{
    (void)state;
    rf_error error;
    for (const recipe *kind = recipes; kind < recipes + RECIPES; kind++) {
        consumer both[2];
        for (int restarts = 0; restarts < 2; restarts++) {
            consumer *self = &both[restarts];
            *self = (consumer){.loader = open_loader(kind, corpus, restarts ? 1 : THREADS)};
            assert_ok(take_turns(kind, self, 4, restarts, &error));
            stop_consumer(self);
            rf_loader_close(self->loader);
        }
        if (both[0].hash != both[1].hash)
            fail_msg("%s gave other batches", kind->name);
    }
}

/* ---- A store that stalls ---- */

#define SCHEME "stalling:/"

static _Atomic bool stalls, has_stalled;

static rf_status list_corpus(void *context, const char *url, rf_found_function found, void *sink,
                             rf_error *error)
{
    (void)context;
    for (size_t i = 0; i < CORPUS_FILES; i++) {
        char name[sizeof folder + 64];
        const char *path = rf_dataset_file(corpus, i);
        struct stat info;
        require(stat(path, &info) == 0);
        (void)snprintf(name, sizeof name, "%s%s", url, strrchr(path, '/'));
        RF_TRY(found(sink, name, info.st_size, "", error));
    }
    return RF_OK;
}

static rf_status read_or_stall(void *context, const char *url, const char *version, int64_t offset,
                               size_t size, void *out, rf_error *error)
{
    (void)context, (void)version;
    if (stalls) {
        for (has_stalled = true; !rf_stopping();)
            usleep(PAUSE_MICROSECONDS);
        return rf_fail(error, RF_CANCELLED, "cancelled.");
    }
    const int file = open(url + strlen(SCHEME), O_RDONLY | O_CLOEXEC);
    require(file >= 0 && pread(file, out, size, offset) == (ssize_t)size);
    close(file);
    return RF_OK;
}

/* A failure is a hang. */
static void closing_does_not_wait_for_a_stalled_store(void **state)
{
    (void)state;
    rf_error error;
    char url[sizeof SCHEME + sizeof folder];
    (void)snprintf(url, sizeof url, SCHEME "%s", folder);
    const char *path = url;
    rf_dataset_options options = corpus_options(&path);
    options.store = &(rf_store){.list = list_corpus, .read = read_or_stall};
    for (const recipe *kind = recipes; kind < recipes + RECIPES; kind++) {
        rf_dataset *dataset;
        stalls = has_stalled = false;
        assert_ok(rf_dataset_open(&options, &dataset, &error));
        consumer waiting = {.loader = open_loader(kind, dataset, THREADS)};
        assert_ok(rf_loader_prepare(waiting.loader, NULL, &error));
        stalls = true;
        assert_ok(start_consumer(&waiting, &error));
        for (rf_batch batch; !has_stalled;)
            assert_int_equal(rf_iterator_next(waiting.iterator, 0.001, &batch, &error), RF_TIMEOUT);
        stop_consumer(&waiting);
        rf_loader_close(waiting.loader);
        rf_dataset_close(dataset);
    }
}

/* ---- Failing allocations ---- */

/* Each try repeats all before it, so only the plain build can afford every one. */
#if defined(__SANITIZE_THREAD__)
enum { ALLOCATION_STEP = 37 };
#elif defined(__SANITIZE_ADDRESS__)
enum { ALLOCATION_STEP = 7 };
#else
enum { ALLOCATION_STEP = 1 };
#endif

/* Opens, moves, saves, and trains from that state into the next epoch. */
static rf_status run_a_job(const recipe *kind, const rf_dataset *dataset, consumer *self,
                           rf_error *error)
{
    rf_loader_options options = options_for(kind);
    options.threads = 2;
    options.batch_size = rf_min(options.batch_size, kind->batching == RF_ROWS ? 3 : 1);
    RF_TRY(open_recipe(kind, dataset, &options, &self->loader, error));
    RF_TRY(start_consumer(self, error));
    RF_TRY(consume(self, 1, error));
    if (self->served) /* Its stretches are of the old position. */
        stop_consumer(self);
    RF_TRY(move(kind, self->loader, kind->sources == MIX, error));
    if (self->served)
        RF_TRY(start_consumer(self, error));
    RF_TRY(consume(self, 1, error));
    stop_consumer(self);
    rf_bytes saved;
    RF_TRY(rf_loader_save(self->loader, false, &saved, error));
    const rf_status status = rf_loader_load(self->loader, saved.data, error);
    rf_bytes_free(&saved);
    RF_TRY(status);
    RF_TRY(train(self, error));
    return iterate(self, 1, error);
}

/* The dataset is new each time, since it would remember a counting pass. */
static rf_status try_a_job(const recipe *kind, bool is_remote, int64_t *allowed, uint64_t *hash,
                           rf_error *error)
{
    rf_dataset *dataset = open_corpus("id < 16");
    rf_dataset *outlined = is_remote ? outline_of(dataset) : NULL;
    consumer job = {.served = is_remote ? dataset : NULL};
    rf_fail_allocation_after(*allowed);
    const rf_status status = run_a_job(kind, is_remote ? outlined : dataset, &job, error);
    stop_consumer(&job);
    rf_loader_close(job.loader);
    *allowed = rf_fail_allocation_after(-1);
    *hash = job.hash;
    rf_dataset_close(outlined);
    rf_dataset_close(dataset);
    return status;
}

static void sweep_allocations(const recipe *kind, bool is_remote)
{
    rf_error error;
    uint64_t expected, hash;
    const int64_t live = rf_live_allocations();
    assert_ok(try_a_job(kind, is_remote, &(int64_t){-1}, &expected, &error));
    for (int64_t n = 0, left = -1; left < 0; n += ALLOCATION_STEP) {
        left = n;
        const rf_status status = try_a_job(kind, is_remote, &left, &hash, &error);
        if (status == RF_OK ? hash != expected : status != RF_NO_MEMORY)
            fail_msg("%s, allocation %d: %s", kind->name, (int)n,
                     status == RF_OK ? "other batches" : error.message);
        if (rf_live_allocations() != live)
            fail_msg("%s leaks at allocation %d", kind->name, (int)n);
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    for (const recipe *kind = recipes; kind < recipes + RECIPES; kind++)
        if (kind->shards > 0) /* test_loader.c has the others. */
            sweep_allocations(kind, false);
    sweep_allocations(&(recipe){"supplied rows", .shuffle = RF_SHUFFLE_WINDOW, .shards = 2}, true);
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_is_carried_into_the_next_epoch),
        cmocka_unit_test(carried_work_is_dropped_when_the_loader_goes_elsewhere),
        cmocka_unit_test(one_thread_fetches_while_another_commits),
        cmocka_unit_test(supplied_rows_give_the_same_batches),
        cmocka_unit_test(a_running_iterator_follows_skips_and_new_weights),
        cmocka_unit_test(closing_does_not_wait_for_a_stalled_store),
        cmocka_unit_test(any_allocation_may_fail),
    };
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
