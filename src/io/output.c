/* A local file is written under a hidden name that no other process shares, so that listings pass
 * over it and a crash leaves no half of a visible file. */
#include "io/output.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "base/threads.h"
#include "io/path.h"
#include "io/storage.h"

enum { GATHER_SIZE = 256 << 10, NAME_TRIES = 16 };

struct rf_output_file {
    char *location;
    int64_t fork_count;    /* A forked child leaves its parent's file alone. */
    const rf_store *store; /* Set while an upload is open. */
    void *upload;
    char *hidden; /* Set while the local file has this name. */
    int descriptor;
    size_t gathered_size;
    uint8_t gathered[GATHER_SIZE];
};

/* ---- Local ---- */

/* Makes the folder that the first `length` bytes of `location` name. */
static rf_status make_folders(const char *location, size_t length, rf_error *error)
{
    char path[PATH_MAX];
    if (length >= sizeof(path))
        return rf_fail_errno(error, ENAMETOOLONG, "make the folder", location);
    memcpy(path, location, length);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && location[end] != '/')
            continue;
        path[end] = '\0';
        struct stat info;
        const int failure = mkdir(path, 0777) == 0 ? 0 : errno;
        if (failure && (stat(path, &info) != 0 || !S_ISDIR(info.st_mode)))
            return rf_fail_errno(error, failure == EEXIST ? ENOTDIR : failure, "make the folder",
                                 path);
        path[end] = '/';
    }
    return RF_OK;
}

rf_status rf_make_folder(const char *location, rf_error *error)
{
    return rf_is_url(location) ? RF_OK : make_folders(location, strlen(location), error);
}

static rf_status create_locally(rf_output_file *file, rf_error *error)
{
    const char *name = rf_path_last(file->location);
    const size_t folder_length = (size_t)(name - file->location);
    RF_TRY(make_folders(file->location, folder_length, error));
    const size_t size = strlen(file->location) + 32;
    char *hidden = rf_alloc(size, 1);
    if (!hidden)
        return rf_out_of_memory(error);
    int failure = EEXIST;
    for (int i = 0; i < NAME_TRIES && failure == EEXIST; i++) {
        (void)snprintf(hidden, size, "%.*s.%.200s.%016llx.tmp", (int)folder_length, file->location,
                       name, (unsigned long long)rf_derive((uint64_t)rf_now(), (uint64_t)getpid()));
        file->descriptor = open(hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        failure = file->descriptor < 0 ? errno : 0;
    }
    if (failure) {
        rf_free(hidden);
        return rf_fail_errno(error, failure, "create", file->location);
    }
    file->hidden = hidden;
    return RF_OK;
}

static rf_status write_locally(rf_output_file *file, const uint8_t *data, size_t size,
                               rf_error *error)
{
    while (size > 0) {
        const ssize_t count = write(file->descriptor, data, (size_t)rf_min((int64_t)size, RF_GIB));
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return rf_fail_errno(error, count < 0 ? errno : ENOSPC, "write", file->location);
        data += count;
        size -= (size_t)count;
    }
    return RF_OK;
}

/* Makes a rename last through a power cut, where the file system can. Cuts `path` to its folder. */
static void sync_folder(char *path)
{
    path[rf_path_last(path) - path] = '\0';
    const int descriptor = open(*path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

static rf_status finish_locally(rf_output_file *file, rf_error *error)
{
    if (fsync(file->descriptor) != 0 && errno != EINVAL && errno != ENOTSUP)
        return rf_fail_errno(error, errno, "write", file->location);
    const int closed = close(file->descriptor);
    file->descriptor = -1;
    if (closed != 0 || rename(file->hidden, file->location) != 0)
        return rf_fail_errno(error, errno, "write", file->location);
    sync_folder(file->hidden);
    rf_free(file->hidden);
    file->hidden = NULL;
    return RF_OK;
}

/* ---- Stores ---- */

static rf_status conclude(const rf_output_file *file, rf_status status, rf_error *error)
{
    return rf_store_end(status, error) == RF_OK ? RF_OK : rf_blame(error, file->location);
}

static rf_status create_upload(rf_output_file *file, const rf_storage *storage, rf_error *error)
{
    const rf_store *store = NULL;
    RF_TRY(conclude(file, rf_storage_store(storage, &store, error), error));
    if (!store->create || !store->append || !store->finish)
        return conclude(file, rf_fail(error, RF_UNSUPPORTED, "the store cannot write."), error);
    rf_store_begin(error);
    RF_TRY(
        conclude(file, store->create(store->context, file->location, &file->upload, error), error));
    file->store = store;
    return RF_OK;
}

static rf_status finish_upload(rf_output_file *file, bool keep, rf_error *error)
{
    const rf_store *store = file->store;
    file->store = NULL;
    rf_store_begin(error);
    return conclude(file, store->finish(store->context, file->upload, keep, error), error);
}

/* ---- Either ---- */

rf_status rf_output_create(rf_storage *storage, const char *location, rf_output_file **file,
                           rf_error *error)
{
    rf_output_file *self = *file = rf_alloc(1, sizeof(rf_output_file));
    if (!self)
        return rf_out_of_memory(error);
    self->descriptor = -1;
    self->fork_count = rf_fork_count();
    self->location = rf_copy_text(location);
    const rf_status status = !self->location       ? rf_out_of_memory(error)
                             : rf_is_url(location) ? create_upload(self, storage, error)
                                                   : create_locally(self, error);
    if (status != RF_OK) {
        rf_output_close(self);
        *file = NULL;
    }
    return status;
}

static rf_status send_bytes(rf_output_file *file, const void *data, size_t size, rf_error *error)
{
    assert(file->store || file->hidden);
    if (!file->store)
        return write_locally(file, data, size, error);
    rf_store_begin(error);
    return conclude(
        file, file->store->append(file->store->context, file->upload, data, size, error), error);
}

static rf_status send_gathered(rf_output_file *file, rf_error *error)
{
    const size_t size = file->gathered_size;
    file->gathered_size = 0;
    return size > 0 ? send_bytes(file, file->gathered, size, error) : RF_OK;
}

rf_status rf_output_append(rf_output_file *file, const void *data, size_t size, rf_error *error)
{
    if (size > GATHER_SIZE - file->gathered_size)
        RF_TRY(send_gathered(file, error));
    if (size >= GATHER_SIZE)
        return send_bytes(file, data, size, error);
    if (size > 0)
        memcpy(file->gathered + file->gathered_size, data, size);
    file->gathered_size += size;
    return RF_OK;
}

rf_status rf_output_finish(rf_output_file *file, rf_error *error)
{
    RF_TRY(send_gathered(file, error));
    return file->store ? finish_upload(file, true, error) : finish_locally(file, error);
}

void rf_output_close(rf_output_file *file)
{
    if (!file)
        return;
    rf_error ignored;
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->hidden && file->fork_count == rf_fork_count())
        unlink(file->hidden);
    if (file->store && file->fork_count == rf_fork_count())
        finish_upload(file, false, &ignored);
    rf_free(file->hidden);
    rf_free(file->location);
    rf_free(file);
}

rf_status rf_write_whole(rf_storage *storage, const char *location, const void *data, size_t size,
                         rf_error *error)
{
    rf_output_file *file = NULL;
    RF_TRY(rf_output_create(storage, location, &file, error));
    rf_status status = rf_output_append(file, data, size, error);
    if (status == RF_OK)
        status = rf_output_finish(file, error);
    rf_output_close(file);
    return status;
}

rf_status rf_remove(rf_storage *storage, const char *location, rf_error *error)
{
    if (rf_is_url(location))
        return rf_store_remove(storage, location, error) == RF_OK ? RF_OK
                                                                  : rf_blame(error, location);
    if (unlink(location) != 0 && errno != ENOENT)
        return rf_fail_errno(error, errno, "remove", location);
    return RF_OK;
}
