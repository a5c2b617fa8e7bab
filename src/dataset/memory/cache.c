/* Finding a dataset's cache, or building it once however many processes ask at the same time.
 *
 * The cache is written as a hidden draft and renamed when it is whole. Builders take turns by the
 * flock of an empty file, which the system drops when its holder dies. That only saves work: a file
 * system may have no locks, or locks that other machines do not see. So each builder has a draft of
 * its own, and one that finds another's cache in place gives way. */
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "column/digest.h"
#include "dataset/internal.h"
#include "dataset/memory/cache_file.h"
#include "dataset/parallel_scan.h"
#include "io/output.h"
#include "io/path.h"

#define DRAFT_PREFIX ".rowfeed-"
#define DRAFT_SUFFIX ".draft"

enum {
    NAME_ROOM = 80,
    POLL_NANOSECONDS = 20 * 1000 * 1000,
    IDLE_SECONDS = 600,
    DIGEST_ROWS = 1 << 18
};

/* ---- The key ---- */

typedef struct digesting {
    const rf_dataset *dataset;
    _Atomic uint64_t sum; /* Over rows and columns, so no cut of the rows can change it. */
} digesting;

static rf_status digest_rows(void *context, int64_t item, int worker, rf_error *error)
{
    (void)worker;
    (void)error;
    digesting *job = context;
    const rf_memory_table *memory = (const rf_memory_table *)job->dataset->source;
    const int32_t columns = rf_dataset_source_type(job->dataset)->field_count;
    const int32_t field = job->dataset->columns[item % columns];
    const uint64_t key = rf_scramble((uint64_t)field + 1);
    int64_t row = item / columns * DIGEST_ROWS;
    const int64_t end = rf_min(row + DIGEST_ROWS, memory->batch_starts[memory->batch_count]);
    uint64_t sum = 0;
    for (const rf_record_batch *batch = &memory->batches[rf_memory_table_batch_of(memory, row)];
         row < end; batch++)
        for (; row < rf_min(end, batch->first + batch->table.length); row++)
            sum += rf_digest_row(key + (uint64_t)row, &batch->table.children[field],
                                 row - batch->first);
    job->sum += sum;
    return RF_OK;
}

/* The library's version counts, because an expression's values may change with it. */
static rf_status make_key(const rf_dataset *dataset, const rf_work *work, uint64_t *key,
                          rf_error *error)
{
    *key = rf_hash_bytes(RF_CACHE_VERSION, RF_VERSION, sizeof RF_VERSION);
    *key = rf_derive(*key, rf_dataset_fingerprint(dataset));
    *key = rf_digest_type(*key, rf_dataset_output_type(dataset));
    const rf_memory_table *memory = (const rf_memory_table *)dataset->source;
    if (rf_dataset_source_kind(dataset) != RF_SOURCE_MEMORY || !memory->foreign)
        return RF_OK;
    digesting job = {.dataset = dataset};
    const int64_t items = rf_ceil_div(memory->batch_starts[memory->batch_count], DIGEST_ROWS) *
                          rf_dataset_source_type(dataset)->field_count;
    RF_TRY(rf_parallel_for(items, digest_rows, &job, work, "hashing", error));
    *key = rf_derive(*key, job.sum);
    return RF_OK;
}

/* ---- Opening ---- */

typedef struct caching {
    const rf_dataset *dataset;
    const rf_work *work;
    uint64_t key;
    const char *folder;
    char *path, *lock_path, *draft_path;
    bool has_tried; /* To build. */
    rf_arena arena;
} caching;

/* The source's costs give the source's order. But a window of the source's size in rows would not
 * fit the memory that was asked for if the outputs are much the wider, so then they count. */
static rf_status adopt_costs(rf_dataset *cached, rf_costs costs, rf_error *error)
{
    if (costs.output_bytes > 2 * costs.row_bytes)
        costs.row_bytes = costs.output_bytes;
    return rf_dataset_adopt_costs(cached, &costs, error);
}

static rf_status open_descriptor(const caching *job, int descriptor, bool is_new,
                                 rf_dataset **result, rf_error *error)
{
    const rf_cache_file file = {descriptor, job->path, job->key};
    rf_memory_table *memory;
    rf_costs costs;
    RF_TRY(
        rf_memory_table_like(job->dataset, rf_dataset_output_type(job->dataset), &memory, error));
    memory->source.fingerprint = job->key;
    if (memory->source.group_files)
        memory->original = rf_dataset_retain(job->dataset);
    rf_status status = rf_cache_map(&file, is_new, job->work, memory, &costs, error);
    if (status != RF_OK) {
        rf_source_release(&memory->source);
        return status;
    }
    rf_dataset *cached;
    RF_TRY(rf_dataset_over(&memory->source, &cached, error));
    status = adopt_costs(cached, costs, error);
    if (status == RF_OK)
        *result = cached;
    else
        rf_dataset_close(cached);
    return status;
}

static rf_status open_cache(const caching *job, bool is_new, rf_dataset **result, rf_error *error)
{
    const int descriptor = open(job->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno == ENOENT || errno == ENOTDIR
                   ? rf_fail(error, RF_NOT_FOUND, "%s: the cache was removed.", job->path)
                   : rf_fail_errno(error, errno, "open the cache", job->path);
    const rf_status status = open_descriptor(job, descriptor, is_new, result, error);
    close(descriptor);
    return status;
}

static bool needs_building(rf_status status)
{
    return status == RF_NOT_FOUND || status == RF_DAMAGED;
}

/* ---- Drafts ---- */

/* Whether nobody renamed or removed the file between our opening and our locking it. */
static bool is_still_named(int descriptor, int folder, const char *name)
{
    struct stat opened;
    struct stat named;
    return fstat(descriptor, &opened) == 0 && fstatat(folder, name, &named, 0) == 0 &&
           opened.st_ino == named.st_ino && opened.st_dev == named.st_dev;
}

/* Unlocks first, in case a child that was forked meanwhile shares the descriptor. */
static void close_draft(int descriptor)
{
    flock(descriptor, LOCK_UN);
    close(descriptor);
}

/* Also true of a lock file. */
static bool is_draft(const char *name)
{
    const size_t length = strlen(name);
    return strncmp(name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0 &&
           strcmp(name + length - strlen(DRAFT_SUFFIX), DRAFT_SUFFIX) == 0;
}

/* Removes what killed builders left. A failure only leaves it there. Until this cache exists, a
 * recent draft of it is spared, since another machine may be about to finish it. */
static void remove_stale_drafts(const caching *job, bool exists)
{
    DIR *folder = opendir(job->folder);
    if (!folder)
        return;
    const char *lock = rf_path_last(job->lock_path);
    const int parent = dirfd(folder);
    for (const struct dirent *entry; parent >= 0 && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        const bool same_key = strncmp(name, lock, strlen(lock) - strlen(DRAFT_SUFFIX)) == 0;
        if (!is_draft(name) || strcmp(name, lock) == 0 || (exists && !same_key))
            continue;
        const int descriptor = openat(parent, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
        if (descriptor < 0)
            continue;
        struct stat info;
        const bool spared = same_key && !exists && fstat(descriptor, &info) == 0 &&
                            info.st_mtime > time(NULL) - IDLE_SECONDS;
        if (!spared && flock(descriptor, LOCK_EX | LOCK_NB) == 0 &&
            is_still_named(descriptor, parent, name))
            unlinkat(parent, name, 0);
        close_draft(descriptor);
    }
    closedir(folder);
}

static rf_status create_file(const caching *job, const char *path, int flags, int *descriptor,
                             rf_error *error)
{
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | flags, 0666);
    if (*descriptor >= 0)
        return RF_OK;
    const rf_status status = rf_fail_errno(error, errno, "create a cache", job->folder);
    assert(status != RF_OK);
    rf_error_append(error, " Use a folder that can be written.");
    return status;
}

/* Polls, so that the wait can be cancelled. Without locks, it is everybody's turn. */
static rf_status await_turn(const caching *job, int *lock, rf_error *error)
{
    for (;;) {
        RF_TRY(create_file(job, job->lock_path, 0, lock, error));
        const int number = flock(*lock, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
        if (number == 0 ? is_still_named(*lock, AT_FDCWD, job->lock_path)
                        : number != EWOULDBLOCK && number != EINTR)
            return RF_OK;
        close_draft(*lock);
        RF_TRY(rf_report(job->work, "waiting for another process to build the cache", 0, 0, error));
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
}

/* Tells one file of that name from its replacement. 0 if there is none. */
static uint64_t stamp_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return 0;
    return rf_derive(rf_derive(info.st_ino, (uint64_t)info.st_size), (uint64_t)info.st_ctime);
}

/* Succeeds with nothing `*built` if another machine was first, or took the draft for a stale one.
 * A cache that is in place may be mapped there, and replacing it would end that process. */
static rf_status write_draft(const caching *job, uint64_t stamp, bool *built, rf_error *error)
{
    int descriptor;
    RF_TRY(create_file(job, job->draft_path, O_EXCL, &descriptor, error));
    (void)flock(descriptor, LOCK_EX | LOCK_NB);
    const rf_cache_file file = {descriptor, job->path, job->key};
    rf_status status = rf_cache_write(&file, job->dataset, job->work, error);
    if (status == RF_OK && stamp_of(job->path) == stamp) {
        *built = rename(job->draft_path, job->path) == 0;
        status = *built ? RF_OK : rf_fail_errno(error, errno, "write the cache", job->path);
    }
    if (status != RF_CANCELLED && access(job->draft_path, F_OK) != 0 && errno == ENOENT)
        status = RF_OK;
    unlink(job->draft_path);
    close_draft(descriptor);
    return status;
}

/* Builds the cache, unless another process has replaced the one with `stamp` in the meantime. */
static rf_status build(caching *job, uint64_t stamp, bool *built, rf_error *error)
{
    int lock;
    RF_TRY(rf_make_folder(job->folder, error));
    RF_TRY(await_turn(job, &lock, error));
    rf_status status = RF_OK;
    if (stamp_of(job->path) == stamp) {
        if (!job->has_tried) /* Or two machines could go on removing each other's. */
            remove_stale_drafts(job, false);
        job->has_tried = true;
        status = write_draft(job, stamp, built, error);
    }
    if (*built)
        remove_stale_drafts(job, true);
    unlink(job->lock_path);
    close_draft(lock);
    return status;
}

static rf_status name_files(caching *job, const char *folder, rf_error *error)
{
    if (rf_is_url(folder) || !folder[0])
        return rf_fail(error, RF_INVALID,
                       "a cache is mapped into memory, so it needs the name of a local folder.");
    RF_TRY(rf_locate(folder, &job->arena, &job->folder, error));
    RF_TRY(make_key(job->dataset, job->work, &job->key, error));
    const size_t room = strlen(job->folder) + NAME_ROOM;
    if (!(job->path = rf_arena_alloc(&job->arena, room, 3)))
        return rf_out_of_memory(error);
    job->lock_path = job->path + room;
    job->draft_path = job->lock_path + room;
    const unsigned long long key = job->key,
                             own = rf_derive((uint64_t)rf_now(), (uint64_t)getpid());
    snprintf(job->path, room, "%s/rowfeed-%016llx.cache", job->folder, key);
    snprintf(job->lock_path, room, "%s/" DRAFT_PREFIX "%016llx" DRAFT_SUFFIX, job->folder, key);
    snprintf(job->draft_path, room, "%s/" DRAFT_PREFIX "%016llx-%016llx" DRAFT_SUFFIX, job->folder,
             key, own);
    return RF_OK;
}

static rf_status open_or_build(caching *job, rf_dataset **result, rf_error *error)
{
    for (bool built = false;;) {
        const uint64_t stamp = stamp_of(job->path);
        const rf_status status = open_cache(job, built, result, error);
        if (built || !needs_building(status))
            return status;
        RF_TRY(build(job, stamp, &built, error));
    }
}

rf_status rf_dataset_cache(const rf_dataset *dataset, const char *folder, const rf_work *work,
                           rf_dataset **result, rf_error *error)
{
    RF_TRY(rf_check_readable(dataset, "cache", error));
    RF_TRY(rf_program_check_per_row(rf_dataset_program(dataset), "a cache", error));
    RF_TRY(rf_program_check_named(dataset->program, "a cache", error));
    caching job = {.dataset = dataset, .work = work};
    rf_status status = name_files(&job, folder, error);
    if (status == RF_OK)
        status = open_or_build(&job, result, error);
    rf_arena_free(&job.arena);
    return status;
}
