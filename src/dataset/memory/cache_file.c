/* Opening a large file touches no row.
 *
 * The file is written with pwrite and has no holes, so a full disk is an error, never a signal. */
#include "dataset/memory/cache_file.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc.h"
#include "dataset/memory/cache_layout.h"
#include "dataset/parallel_scan.h"

/* Opening reads all of a smaller file; a larger one only if it was touched since it was written. */
#define ALWAYS_CHECKED_BYTES RF_GIB

static const char MAGIC[8] = {'r', 'o', 'w', 'f', 'e', 'e', 'd', 'C'};

static uint32_t header_crc(const rf_cache_header *head)
{
    return rf_crc32(0, head, offsetof(rf_cache_header, header_crc));
}

/* ---- Writing ---- */

typedef struct writing {
    const rf_cache_file *file;
    pthread_mutex_t mutex;
    int64_t end;          /* Guarded by `mutex`. */
    rf_builder directory; /* Guarded by `mutex`. */
    _Atomic int64_t payload_bytes;
} writing;

static rf_status write_failure(const rf_cache_file *file, int number, rf_error *error)
{
    const rf_status status = rf_fail_errno(error, number, "write the cache", file->path);
    if (number == ENOSPC || number == EDQUOT || number == EFBIG)
        rf_error_append(error, " Free some space, cache fewer columns, or use another folder.");
    return status;
}

static rf_status write_at(const rf_cache_file *file, const void *data, int64_t size, int64_t offset,
                          rf_error *error)
{
    for (int64_t done = 0; done < size;) {
        const ssize_t count = pwrite(file->descriptor, (const char *)data + done,
                                     (size_t)(size - done), offset + done);
        if (count <= 0 && (count == 0 || errno != EINTR))
            return write_failure(file, count == 0 ? ENOSPC : errno, error);
        done += rf_max(count, 0);
    }
    return RF_OK;
}

static rf_status write_batch(void *context, int64_t first, rf_column *table, rf_error *error)
{
    writing *job = context;
    job->payload_bytes += rf_payload_bytes(table, 0, table->length);
    rf_cache_batch batch = {.first = first};
    rf_builder nodes = {0};
    rf_buffer bytes = {0};
    const int64_t padding = (int64_t)3 * RF_SERIAL_ALIGNMENT * table->type->field_count;
    rf_status status =
        rf_buffer_reserve(&bytes, (size_t)(rf_column_bytes(table) + padding), 0, error);
    if (status == RF_OK)
        status = rf_column_serialize(table, &nodes, &bytes, &batch.size, error);
    if (status == RF_OK && nodes.failed)
        status = rf_out_of_memory(error);
    if (status == RF_OK) {
        batch.crc = rf_crc32(0, bytes.data, (size_t)batch.size);
        pthread_mutex_lock(&job->mutex);
        batch.offset = job->end;
        job->end += batch.size;
        rf_builder_add(&job->directory, &batch, sizeof batch);
        rf_builder_add(&job->directory, nodes.data, nodes.size);
        pthread_mutex_unlock(&job->mutex);
        status = write_at(job->file, bytes.data, batch.size, batch.offset, error);
    }
    rf_buffer_release(&bytes);
    rf_builder_free(&nodes);
    return status;
}

static rf_status write_ends(const writing *job, const rf_costs *costs, rf_error *error)
{
    const rf_cache_file *file = job->file;
    if (job->directory.failed)
        return rf_out_of_memory(error);
    rf_cache_header head = {.version = RF_CACHE_VERSION,
                            .key = file->key,
                            .directory_offset = job->end,
                            .directory_size = (int64_t)job->directory.size,
                            .modified =
                                time(NULL) - 2, /* Past, so that any later write changes it. */
                            .row_bytes = costs->row_bytes,
                            .output_bytes = costs->output_bytes,
                            .scan_bytes = costs->scan_bytes,
                            .paused_bytes = costs->paused_bytes,
                            .seek_bytes = costs->seek_bytes,
                            .encoded_bytes = costs->encoded_bytes,
                            .directory_crc = rf_crc32(0, job->directory.data, job->directory.size)};
    memcpy(head.magic, MAGIC, sizeof MAGIC);
    head.header_crc = header_crc(&head);
    RF_TRY(write_at(file, job->directory.data, head.directory_size, job->end, error));
    RF_TRY(write_at(file, &head, sizeof head, 0, error));
    if (fsync(file->descriptor) != 0 && errno != EINVAL)
        return write_failure(file, errno, error);
    /* Where the time cannot be set, every opening checks the rows. */
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = head.modified}};
    (void)futimens(file->descriptor, times);
    return RF_OK;
}

rf_status rf_cache_write(const rf_cache_file *file, const rf_dataset *dataset, const rf_work *work,
                         rf_error *error)
{
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(dataset, &costs, error));
    writing job = {
        .file = file, .mutex = PTHREAD_MUTEX_INITIALIZER, .end = sizeof(rf_cache_header)};
    const rf_parallel_scan_options options = {.outputs = true, .stage = "caching", .work = work};
    rf_status status = rf_parallel_scan(dataset, &options, write_batch, &job, error);
    /* The size of a function's results cannot be estimated, but now it is known. */
    rf_costs found = *costs;
    if (rf_program_is_expensive(rf_dataset_program(dataset)))
        found.output_bytes =
            rf_min(job.payload_bytes / rf_max(rf_dataset_rows(dataset), 1), RF_COST_LIMIT);
    if (status == RF_OK)
        status = write_ends(&job, &found, error);
    rf_builder_free(&job.directory);
    pthread_mutex_destroy(&job.mutex);
    return status;
}

/* ---- Reading ---- */

typedef struct reading {
    const rf_cache_file *file;
    rf_memory_table *memory;
    rf_cache_header head;
    rf_buffer directory, mapping;
    int64_t entry_size; /* Of a batch and its nodes. */
} reading;

static rf_status damaged(const rf_cache_file *file, rf_error *error)
{
    return rf_fail(error, RF_DAMAGED, "%s: the cache is damaged. Remove it, and check its disk.",
                   file->path);
}

static rf_status read_at(const rf_cache_file *file, void *out, int64_t size, int64_t offset,
                         rf_error *error)
{
    for (int64_t done = 0; done < size;) {
        const ssize_t count =
            pread(file->descriptor, (char *)out + done, (size_t)(size - done), offset + done);
        if (count == 0)
            return damaged(file, error);
        if (count < 0 && errno != EINTR)
            return rf_fail_errno(error, errno, "read the cache", file->path);
        done += rf_max(count, 0);
    }
    return RF_OK;
}

static bool has_sound_costs(const rf_cache_header *head)
{
    const int64_t costs[] = {head->row_bytes,    head->output_bytes, head->scan_bytes,
                             head->paused_bytes, head->seek_bytes,   head->encoded_bytes};
    for (size_t i = 0; i < RF_COUNT_OF(costs); i++)
        if (costs[i] < 0 || costs[i] > RF_COST_LIMIT)
            return false;
    return true;
}

static rf_status read_ends(reading *job, int64_t file_size, rf_error *error)
{
    const rf_cache_header *head = &job->head;
    RF_TRY(read_at(job->file, &job->head, sizeof *head, 0, error));
    if (memcmp(head->magic, MAGIC, sizeof MAGIC) != 0 || head->header_crc != header_crc(head) ||
        head->version != RF_CACHE_VERSION || head->key != job->file->key ||
        head->directory_offset < (int64_t)sizeof *head || head->directory_offset > file_size ||
        head->directory_size != file_size - head->directory_offset ||
        head->directory_size % job->entry_size != 0 || !has_sound_costs(head))
        return damaged(job->file, error);
    RF_TRY(rf_buffer_reserve(&job->directory, (size_t)head->directory_size, 0, error));
    RF_TRY(read_at(job->file, job->directory.data, head->directory_size, head->directory_offset,
                   error));
    if (rf_crc32(0, job->directory.data, (size_t)head->directory_size) != head->directory_crc)
        return damaged(job->file, error);
    return RF_OK;
}

static const rf_cache_batch *batch_at(const reading *job, int64_t index)
{
    return (const rf_cache_batch *)(job->directory.data + index * job->entry_size);
}

typedef struct mapping {
    void *address;
    size_t size;
} mapping;

static void unmap(void *context)
{
    mapping *map = context;
    munmap(map->address, map->size);
    rf_free(map);
}

static rf_status map_rows(reading *job, rf_error *error)
{
    mapping *map = rf_alloc(1, sizeof *map);
    if (!map)
        return rf_out_of_memory(error);
    map->size = (size_t)job->head.directory_offset;
    map->address = mmap(NULL, map->size, PROT_READ, MAP_SHARED, job->file->descriptor, 0);
    if (map->address != MAP_FAILED)
        return rf_buffer_wrap(&job->mapping, map->address, unmap, map, error);
    const int number = errno;
    rf_free(map);
    return rf_fail_errno(error, number, "map the cache", job->file->path);
}

/* The caller frees `table`, also after a failure. */
static rf_status view_batch(const reading *job, const rf_cache_batch *batch, const rf_buffer *owner,
                            uint8_t *bytes, bool checks_rows, rf_column *table, rf_error *error)
{
    rf_serial_reader reader = {owner, .node = (const rf_serial_node *)(batch + 1),
                               .checks_rows = checks_rows};
    reader.at = bytes;
    reader.end = bytes + batch->size;
    RF_TRY(rf_column_init(table, job->memory->source.schema, error));
    return rf_column_attach(&reader, table) ? RF_OK : damaged(job->file, error);
}

/* Reads instead of touching the mapping, so that the process does not seem to grow. */
static rf_status check_batch(void *context, int64_t index, int worker, rf_error *error)
{
    (void)worker;
    const reading *job = context;
    const rf_cache_batch *batch = batch_at(job, index);
    rf_buffer bytes = {0};
    rf_column table = {0};
    rf_status status = rf_buffer_reserve(&bytes, (size_t)batch->size + 1, 0, error);
    if (status == RF_OK)
        status = read_at(job->file, bytes.data, batch->size, batch->offset, error);
    if (status == RF_OK)
        status = rf_crc32(0, bytes.data, (size_t)batch->size) == batch->crc
                     ? view_batch(job, batch, &bytes, bytes.data, true, &table, error)
                     : damaged(job->file, error);
    rf_column_free(&table);
    rf_buffer_release(&bytes);
    return status;
}

static rf_status add_batch(const reading *job, const rf_cache_batch *batch, rf_error *error)
{
    const int64_t end = job->head.directory_offset;
    if (batch->offset < 0 || batch->offset > end || batch->size < 0 ||
        batch->size > end - batch->offset ||
        (batch->offset | batch->size) % RF_SERIAL_ALIGNMENT != 0)
        return damaged(job->file, error);
    rf_column table = {0};
    rf_status status = view_batch(job, batch, &job->mapping, job->mapping.data + batch->offset,
                                  false, &table, error);
    if (status == RF_OK)
        status = rf_memory_table_add(job->memory, batch->first, &table, error);
    rf_column_free(&table);
    return status;
}

static rf_status read_file(reading *job, bool is_new, const rf_work *work, rf_error *error)
{
    struct stat info;
    if (fstat(job->file->descriptor, &info) != 0)
        return rf_fail_errno(error, errno, "read the cache", job->file->path);
    RF_TRY(read_ends(job, info.st_size, error));
    const int64_t batches = job->head.directory_size / job->entry_size;
    RF_TRY(map_rows(job, error));
    for (int64_t i = 0; i < batches; i++)
        RF_TRY(add_batch(job, batch_at(job, i), error));
    if (!is_new && (info.st_size <= ALWAYS_CHECKED_BYTES || info.st_mtime != job->head.modified))
        RF_TRY(rf_parallel_for(batches, check_batch, job, work, "checking the cache", error));
    const rf_source *source = &job->memory->source;
    const rf_status status =
        rf_memory_table_seal(job->memory, source->group_starts[source->group_count], error);
    return status == RF_DAMAGED ? damaged(job->file, error) : status;
}

rf_status rf_cache_map(const rf_cache_file *file, bool is_new, const rf_work *work,
                       rf_memory_table *memory, rf_costs *costs, rf_error *error)
{
    const int64_t nodes = rf_serial_node_count(memory->source.schema);
    reading job = {.file = file,
                   .memory = memory,
                   .entry_size =
                       (int64_t)sizeof(rf_cache_batch) + nodes * (int64_t)sizeof(rf_serial_node)};
    const rf_status status = read_file(&job, is_new, work, error);
    *costs = (rf_costs){.row_bytes = job.head.row_bytes,
                        .output_bytes = job.head.output_bytes,
                        .scan_bytes = job.head.scan_bytes,
                        .paused_bytes = job.head.paused_bytes,
                        .seek_bytes = job.head.seek_bytes,
                        .encoded_bytes = job.head.encoded_bytes};
    rf_buffer_release(&job.mapping);
    rf_buffer_release(&job.directory);
    return status;
}
