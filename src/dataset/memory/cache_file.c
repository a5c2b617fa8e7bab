/* A header, then batches in the order that they were finished, then a directory.
 *
 * A batch is the buffers of a table, depth first, each padded to ALIGNMENT. Its entry in the
 * directory is a batch_entry and a node_entry for each level of each column, from which the
 * buffers' places follow. So opening touches no row. All three parts have checksums.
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
#include "dataset/parallel_scan.h"

/* Opening reads all of a smaller file; a larger one only if it was touched since it was written. */
#define ALWAYS_CHECKED_BYTES RF_GIB

enum { ALIGNMENT = 16, CHECK_STEP_BYTES = 256 * 1024 };

static const char MAGIC[8] = {'r', 'o', 'w', 'f', 'e', 'e', 'd', 'C'};

typedef struct header {
    char magic[8];
    uint64_t version, key;
    int64_t directory_offset, directory_size;
    int64_t modified; /* The second that the file's time was set to. */
    int64_t row_bytes, output_bytes, scan_bytes, paused_bytes, seek_bytes, encoded_bytes;
    int64_t padding;
    uint32_t directory_crc, header_crc;
} header;

_Static_assert(sizeof(header) % ALIGNMENT == 0, "batches follow the header");

typedef struct batch_entry {
    int64_t first, offset, size, crc;
} batch_entry;

typedef struct node_entry {
    int64_t length;
    int64_t sizes[3]; /* Of the validity, the offsets and the values. */
} node_entry;

static int64_t padded(int64_t size)
{
    return rf_ceil_div(size, ALIGNMENT) * ALIGNMENT;
}

static uint32_t header_crc(const header *head)
{
    return rf_crc32(0, head, offsetof(header, header_crc));
}

/* ---- Writing ---- */

typedef struct writing {
    const rf_cache_file *file;
    pthread_mutex_t mutex;
    int64_t end;          /* Guarded by `mutex`. */
    rf_builder directory; /* Guarded by `mutex`. */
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

/* Adds a column's entries to `nodes`, and its buffers to the `*size` bytes of `bytes`. */
static rf_status lay_out(const rf_column *column, rf_builder *nodes, rf_buffer *bytes,
                         int64_t *size, rf_error *error)
{
    const rf_type *type = column->type;
    const int64_t length = column->length;
    const rf_buffer *buffers[] = {&column->valid, &column->offsets, &column->values};
    const node_entry node = {
        length,
        {rf_column_null_count(column) ? length : 0,
         rf_has_offsets(type) && length ? (length + 1) * (int64_t)sizeof(int64_t) : 0,
         rf_is_bytes(type) && length ? rf_column_end(column) : length * type->width}};
    rf_builder_add(nodes, &node, sizeof node);
    for (size_t i = 0; i < RF_COUNT_OF(buffers); i++) {
        if (node.sizes[i] == 0)
            continue;
        const int64_t end = *size + padded(node.sizes[i]);
        RF_TRY(rf_buffer_reserve(bytes, (size_t)end, (size_t)*size, error));
        memset(bytes->data + end - ALIGNMENT, 0, ALIGNMENT);
        memcpy(bytes->data + *size, buffers[i]->data, (size_t)node.sizes[i]);
        *size = end;
    }
    for (int32_t i = 0; i < type->field_count; i++)
        RF_TRY(lay_out(&column->children[i], nodes, bytes, size, error));
    return RF_OK;
}

static rf_status write_batch(void *context, int64_t first, rf_column *table, rf_error *error)
{
    writing *job = context;
    batch_entry batch = {.first = first};
    rf_builder nodes = {0};
    rf_buffer bytes = {0};
    const int64_t padding = (int64_t)3 * ALIGNMENT * table->type->field_count;
    rf_status status =
        rf_buffer_reserve(&bytes, (size_t)(rf_column_bytes(table) + padding), 0, error);
    if (status == RF_OK)
        status = lay_out(table, &nodes, &bytes, &batch.size, error);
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
    header head = {.version = RF_CACHE_VERSION,
                   .key = file->key,
                   .directory_offset = job->end,
                   .directory_size = (int64_t)job->directory.size,
                   .modified = time(NULL) - 2, /* Past, so that any later write changes it. */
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
    writing job = {.file = file, .mutex = PTHREAD_MUTEX_INITIALIZER, .end = sizeof(header)};
    const rf_parallel_scan_options options = {.outputs = true, .stage = "caching", .work = work};
    rf_status status = rf_parallel_scan(dataset, &options, write_batch, &job, error);
    if (status == RF_OK)
        status = write_ends(&job, costs, error);
    rf_builder_free(&job.directory);
    pthread_mutex_destroy(&job.mutex);
    return status;
}

/* ---- Reading ---- */

typedef struct reading {
    const rf_cache_file *file;
    header head;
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

static int64_t count_nodes(const rf_type *type)
{
    int64_t count = 1;
    for (int32_t i = 0; i < type->field_count; i++)
        count += count_nodes(type->fields[i].type);
    return count;
}

static rf_status read_ends(reading *job, int64_t file_size, rf_error *error)
{
    const header *head = &job->head;
    RF_TRY(read_at(job->file, &job->head, sizeof *head, 0, error));
    if (memcmp(head->magic, MAGIC, sizeof MAGIC) != 0 || head->header_crc != header_crc(head) ||
        head->version != RF_CACHE_VERSION || head->key != job->file->key ||
        head->directory_offset < (int64_t)sizeof *head || head->directory_offset > file_size ||
        head->directory_size != file_size - head->directory_offset ||
        head->directory_size % job->entry_size != 0)
        return damaged(job->file, error);
    RF_TRY(rf_buffer_reserve(&job->directory, (size_t)head->directory_size, 0, error));
    RF_TRY(read_at(job->file, job->directory.data, head->directory_size, head->directory_offset,
                   error));
    if (rf_crc32(0, job->directory.data, (size_t)head->directory_size) != head->directory_crc)
        return damaged(job->file, error);
    return RF_OK;
}

static const batch_entry *batch_at(const reading *job, int64_t index)
{
    return (const batch_entry *)(job->directory.data + index * job->entry_size);
}

/* Reads instead of touching the mapping, so that the process does not seem to grow. */
static rf_status check_batch(void *context, int64_t index, int worker, rf_error *error)
{
    (void)worker;
    const reading *job = context;
    const batch_entry *batch = batch_at(job, index);
    rf_buffer bytes = {0};
    uint32_t crc = 0;
    rf_status status = rf_buffer_reserve(&bytes, CHECK_STEP_BYTES, 0, error);
    for (int64_t done = 0; status == RF_OK && done < batch->size; done += CHECK_STEP_BYTES) {
        const int64_t size = rf_min(CHECK_STEP_BYTES, batch->size - done);
        status = read_at(job->file, bytes.data, size, batch->offset + done, error);
        if (status == RF_OK)
            crc = rf_crc32(crc, bytes.data, (size_t)size);
    }
    rf_buffer_release(&bytes);
    return status == RF_OK && crc != batch->crc ? damaged(job->file, error) : status;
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

/* Points a column at the bytes from `*offset` on. False if it does not fit the file. */
static bool attach(const reading *job, const node_entry **next, int64_t *offset, rf_column *column)
{
    const node_entry *node = (*next)++;
    rf_buffer *buffers[] = {&column->valid, &column->offsets, &column->values};
    column->length = node->length;
    for (size_t i = 0; i < RF_COUNT_OF(buffers); i++) {
        const int64_t size = node->sizes[i];
        if (size < 0 || *offset < 0 || size > job->head.directory_offset - *offset)
            return false;
        if (size > 0 || buffers[i] == &column->values) {
            rf_buffer_release(buffers[i]);
            *buffers[i] = rf_buffer_within(&job->mapping, job->mapping.data + *offset);
        }
        *offset += padded(size);
    }
    for (int32_t i = 0; i < column->type->field_count; i++)
        if (!attach(job, next, offset, &column->children[i]))
            return false;
    return true;
}

static rf_status add_batch(const reading *job, const batch_entry *batch, rf_memory_table *memory,
                           rf_error *error)
{
    const node_entry *nodes = (const node_entry *)(batch + 1);
    int64_t offset = batch->offset;
    rf_column table = {0};
    rf_status status = rf_column_init(&table, memory->source.schema, error);
    if (status == RF_OK)
        status = attach(job, &nodes, &offset, &table)
                     ? rf_memory_table_add(memory, batch->first, &table, error)
                     : damaged(job->file, error);
    rf_column_free(&table);
    return status;
}

static rf_status read_file(reading *job, bool is_new, const rf_work *work, rf_memory_table *memory,
                           rf_error *error)
{
    struct stat info;
    if (fstat(job->file->descriptor, &info) != 0)
        return rf_fail_errno(error, errno, "read the cache", job->file->path);
    RF_TRY(read_ends(job, info.st_size, error));
    const int64_t batches = job->head.directory_size / job->entry_size;
    if (!is_new && (info.st_size <= ALWAYS_CHECKED_BYTES || info.st_mtime != job->head.modified))
        RF_TRY(rf_parallel_for(batches, check_batch, job, work, "checking the cache", error));
    RF_TRY(map_rows(job, error));
    for (int64_t i = 0; i < batches; i++)
        RF_TRY(add_batch(job, batch_at(job, i), memory, error));
    const rf_source *source = &memory->source;
    const rf_status status =
        rf_memory_table_seal(memory, source->group_starts[source->group_count], error);
    return status == RF_DAMAGED ? damaged(job->file, error) : status;
}

rf_status rf_cache_map(const rf_cache_file *file, bool is_new, const rf_work *work,
                       rf_memory_table *memory, rf_costs *costs, rf_error *error)
{
    const int64_t nodes = count_nodes(memory->source.schema);
    reading job = {.file = file,
                   .entry_size =
                       (int64_t)sizeof(batch_entry) + nodes * (int64_t)sizeof(node_entry)};
    const rf_status status = read_file(&job, is_new, work, memory, error);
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
