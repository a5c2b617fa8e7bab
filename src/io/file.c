/* Local files are read with pread, never mapped, so one that shrinks is an error and not a signal.
 * Reads are followed by a look at the file, to see that it is unchanged. */
#include "io/file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/math.h"
#include "io/local.h"
#include "io/path.h"
#include "io/tree.h"

static rf_status fail_changed(rf_error *error, rf_status status, const char *what)
{
    return rf_fail(error, status,
                   "the file %s after the dataset was opened. Open the dataset again, and leave "
                   "its files alone while it is in use.",
                   what);
}

static rf_status fail_reading(rf_error *error, int number)
{
    if (number == ENOENT || number == ENOTDIR)
        return fail_changed(error, RF_NOT_FOUND, "vanished: it was deleted or moved");
    if (number == ESTALE)
        return fail_changed(error, RF_IO, "changed: it was deleted or replaced");
    /* The caller names the file, so take back the ": " that follows an empty name. */
    const rf_status status = rf_fail_errno(error, number, "read", "");
    memmove(error->message, error->message + 2, strlen(error->message + 2) + 1);
    return status;
}

static rf_status check_unchanged(const rf_entry *entry, int descriptor, rf_error *error)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return fail_reading(error, errno);
    /* With no name left, what matters is what has its name now. */
    if (info.st_nlink == 0 && stat(entry->location, &info) != 0)
        return fail_reading(error, errno);
    char version[RF_VERSION_SIZE];
    rf_local_version(&info, version);
    if (entry->inode != 0 && info.st_ino != entry->inode && rf_os_keeps_inode_numbers(descriptor))
        return fail_changed(error, RF_IO, "changed: it was replaced");
    if (info.st_size != entry->size || (*entry->version && strcmp(version, entry->version) != 0))
        return fail_changed(error, RF_IO, "changed");
    return RF_OK;
}

static rf_status get_descriptor(rf_file *file, int *descriptor, rf_error *error)
{
    int held = atomic_load(&file->descriptor);
    if (held == 0) {
        /* Without O_NONBLOCK, a pipe put in the file's place would wait for a writer. */
        const int opened = open(file->entry->location, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (opened < 0)
            return fail_reading(error, errno);
        if (atomic_compare_exchange_strong(&file->descriptor, &held, opened + 1))
            held = opened + 1;
        else
            close(opened);
    }
    *descriptor = held - 1;
    return RF_OK;
}

static rf_status read_locally(rf_file *file, int64_t offset, size_t size, uint8_t *out,
                              rf_error *error)
{
    int descriptor = -1, failure = 0;
    RF_TRY(get_descriptor(file, &descriptor, error));
    while (size > 0 && failure == 0) {
        const ssize_t count = pread(descriptor, out, (size_t)rf_min((int64_t)size, RF_GIB), offset);
        if (count > 0) {
            out += count;
            offset += count;
            size -= (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            failure = count == 0 ? EIO : errno;
        }
    }
    if (failure == 0)
        return RF_OK;
    RF_TRY(check_unchanged(file->entry, descriptor, error));
    return fail_reading(error, failure);
}

static rf_status read_in_series(rf_input_file *source, int64_t offset, size_t size, void *out,
                                rf_error *error)
{
    rf_reads *reads = (rf_reads *)source;
    rf_file *file = reads->file;
    assert(offset >= 0 && offset <= source->size && size <= (uint64_t)(source->size - offset));
    if (size == 0)
        return RF_OK;
    const int64_t start = rf_now();
    RF_TRY(source->remote ? rf_store_read(file->storage, file->entry, offset, size, out, error)
                          : read_locally(file, offset, size, out, error));
    reads->bytes += (int64_t)size;
    reads->nanoseconds += rf_now() - start;
    return RF_OK;
}

rf_reads rf_reads_start(rf_file *file)
{
    return (rf_reads){{read_in_series, file->source.size, .remote = file->source.remote},
                      .file = file};
}

rf_status rf_reads_end(const rf_reads *reads, rf_status status, rf_error *error)
{
    const rf_file *file = reads->file;
    if (reads->bytes == 0)
        return status;
    if (file->io) {
        file->io->bytes += reads->bytes;
        file->io->nanoseconds += reads->nanoseconds;
    }
    if (!file->source.remote)
        RF_TRY(check_unchanged(file->entry, file->descriptor - 1, error));
    return status;
}

static rf_status read_file(rf_input_file *source, int64_t offset, size_t size, void *out,
                           rf_error *error)
{
    rf_reads one = rf_reads_start((rf_file *)source);
    return rf_reads_end(&one, read_in_series(&one.source, offset, size, out, error), error);
}

void rf_file_init(rf_file *file, rf_storage *storage, const rf_entry *entry, rf_io *io)
{
    file->source = (rf_input_file){
        .read = read_file, .size = entry->size, .remote = rf_is_url(entry->location)};
    file->storage = storage;
    file->entry = entry;
    file->io = io;
    atomic_init(&file->descriptor, 0);
}

void rf_file_close(rf_file *file)
{
    const int held = atomic_exchange(&file->descriptor, 0);
    if (held != 0)
        close(held - 1);
}

static rf_status read_node(rf_storage *storage, const rf_node *node, int64_t size_limit,
                           rf_bytes *bytes, rf_error *error)
{
    if (node->kind == RF_NODE_MISSING || node->kind == RF_NODE_DANGLING)
        return rf_fail(error, RF_NOT_FOUND, "no such file.");
    if (node->kind != RF_NODE_FILE)
        return rf_fail(error, RF_INVALID, "not a regular file.");
    if (node->size > size_limit)
        return rf_fail(error, RF_UNSUPPORTED, "the file has %lld bytes, and the limit is %lld.",
                       (long long)node->size, (long long)size_limit);
    *bytes = (rf_bytes){rf_alloc((size_t)node->size + 1, 1), (size_t)node->size};
    if (!bytes->data)
        return rf_out_of_memory(error);
    const rf_entry entry = {
        .location = node->location, .version = node->version, .size = node->size};
    rf_file file;
    rf_file_init(&file, storage, &entry, NULL);
    const rf_status status = read_file(&file.source, 0, bytes->size, bytes->data, error);
    rf_file_close(&file);
    return status;
}

rf_status rf_read_whole(rf_storage *storage, const char *location, int64_t size_limit,
                        rf_bytes *bytes, rf_error *error)
{
    rf_tree tree = {.storage = storage};
    rf_node node;
    *bytes = (rf_bytes){0};
    rf_status status = rf_tree_probe(&tree, location, &node, error);
    if (status == RF_OK && read_node(storage, &node, size_limit, bytes, error) != RF_OK) {
        rf_bytes_free(bytes);
        status = rf_blame(error, location);
    }
    rf_arena_free(&tree.arena);
    return status;
}
