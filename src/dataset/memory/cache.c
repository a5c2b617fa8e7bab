/* Finding a dataset's cache, or building it once however many processes ask at the same time.
 *
 * The cache is written as a hidden draft and renamed when it is whole. The draft is also the lock:
 * whoever holds its flock may write, rename or remove it. The system drops the lock when its holder
 * dies, so the draft of a killed builder is simply taken over or removed. */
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

#define DRAFT_PREFIX ".rowfeed-"
#define DRAFT_SUFFIX ".draft"

enum { NAME_ROOM = 80, POLL_NANOSECONDS = 20 * 1000 * 1000, DIGEST_ROWS = 1 << 18 };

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
    char *path, *draft_path;
    size_t path_room;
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

static bool is_draft(const char *name)
{
    const size_t length = strlen(name);
    return strncmp(name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0 &&
           strcmp(name + length - strlen(DRAFT_SUFFIX), DRAFT_SUFFIX) == 0;
}

/* Removes what killed builders left. A failure only leaves it there. */
static void remove_stale_drafts(const caching *job)
{
    DIR *folder = opendir(job->folder);
    if (!folder)
        return;
    const char *own = strrchr(job->draft_path, '/') + 1;
    const int parent = dirfd(folder);
    for (const struct dirent *entry; parent >= 0 && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (!is_draft(name) || strcmp(name, own) == 0)
            continue;
        const int descriptor = openat(parent, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
        if (descriptor < 0)
            continue;
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_still_named(descriptor, parent, name))
            unlinkat(parent, name, 0);
        close_draft(descriptor);
    }
    closedir(folder);
}

static rf_status create_draft(const caching *job, int *descriptor, rf_error *error)
{
    *descriptor = open(job->draft_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (*descriptor >= 0)
        return RF_OK;
    const rf_status status = rf_fail_errno(error, errno, "create a cache", job->folder);
    assert(status != RF_OK);
    rf_error_append(error, " Use a folder that can be written.");
    return status;
}

/* On a file system without locks, each process builds under a name of its own. */
static rf_status create_private_draft(caching *job, int *descriptor, rf_error *error)
{
    const uint64_t name = rf_derive(rf_derive(job->key, (uint64_t)getpid()), (uint64_t)rf_now());
    snprintf(job->draft_path, job->path_room, "%s/" DRAFT_PREFIX "%016llx" DRAFT_SUFFIX,
             job->folder, (unsigned long long)name);
    return create_draft(job, descriptor, error);
}

/* Polls, so that the wait can be cancelled. */
static rf_status lock_draft(caching *job, int *descriptor, rf_error *error)
{
    for (;;) {
        RF_TRY(create_draft(job, descriptor, error));
        const int number = flock(*descriptor, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
        if (number == 0 && is_still_named(*descriptor, AT_FDCWD, job->draft_path))
            return RF_OK;
        close_draft(*descriptor);
        if (number != 0 && number != EWOULDBLOCK && number != EINTR) {
            unlink(job->draft_path);
            return create_private_draft(job, descriptor, error);
        }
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

static rf_status write_draft(const caching *job, int descriptor, rf_error *error)
{
    if (ftruncate(descriptor, 0) != 0)
        return rf_fail_errno(error, errno, "write the cache", job->path);
    remove_stale_drafts(job);
    const rf_cache_file file = {descriptor, job->path, job->key};
    RF_TRY(rf_cache_write(&file, job->dataset, job->work, error));
    if (rename(job->draft_path, job->path) != 0)
        return rf_fail_errno(error, errno, "write the cache", job->path);
    return RF_OK;
}

/* Builds the cache, unless another process has replaced the one with `stamp` in the meantime. */
static rf_status build(caching *job, uint64_t stamp, bool *built, rf_error *error)
{
    int descriptor;
    RF_TRY(rf_make_folder(job->folder, error));
    RF_TRY(lock_draft(job, &descriptor, error));
    *built = stamp_of(job->path) == stamp;
    const rf_status status = *built ? write_draft(job, descriptor, error) : RF_OK;
    if (!*built || status != RF_OK)
        unlink(job->draft_path);
    close_draft(descriptor);
    return status;
}

static rf_status name_files(caching *job, const char *folder, rf_error *error)
{
    if (rf_is_url(folder) || !folder[0])
        return rf_fail(error, RF_INVALID,
                       "a cache is mapped into memory, so it needs the name of a local folder.");
    RF_TRY(rf_locate(folder, &job->arena, &job->folder, error));
    RF_TRY(make_key(job->dataset, job->work, &job->key, error));
    job->path_room = strlen(job->folder) + NAME_ROOM;
    job->path = rf_arena_alloc(&job->arena, job->path_room, 1);
    job->draft_path = rf_arena_alloc(&job->arena, job->path_room, 1);
    if (!job->path || !job->draft_path)
        return rf_out_of_memory(error);
    const unsigned long long key = job->key;
    snprintf(job->path, job->path_room, "%s/rowfeed-%016llx.cache", job->folder, key);
    snprintf(job->draft_path, job->path_room, "%s/" DRAFT_PREFIX "%016llx" DRAFT_SUFFIX,
             job->folder, key);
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
