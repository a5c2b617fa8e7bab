/* Each call of rf_spill_add appends a piece for each bucket, in one write. A piece says where its
 * bucket's previous one is, so memory does not grow with the file. */
#include "writer/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/math.h"
#include "column/serial.h"
#include "column/take.h"

typedef struct extent {
    int64_t offset, size;
} extent;

/* A piece is the extent of the one before, the nodes of its positions and rows, and their bytes. */
typedef struct bucket_state {
    extent last;
    int64_t bytes;
} bucket_state;

struct rf_spill {
    const char *folder;
    const rf_type *type;
    const int64_t *starts;
    int64_t bucket_count, header_size;
    int descriptor;
    pthread_mutex_t mutex; /* Guards what follows, while rows are added. */
    int64_t end;
    bucket_state buckets[];
};

rf_status rf_placed_rows_init(rf_placed_rows *rows, const rf_type *type, rf_error *error)
{
    *rows = (rf_placed_rows){0};
    RF_TRY(rf_column_init(&rows->table, type, error));
    return rf_column_init(&rows->positions, rf_type_of(RF_INT64), error);
}

void rf_placed_rows_clear(rf_placed_rows *rows)
{
    rf_column_clear(&rows->table);
    rf_column_clear(&rows->positions);
}

void rf_placed_rows_free(rf_placed_rows *rows)
{
    rf_column_free(&rows->table);
    rf_column_free(&rows->positions);
}

/* ---- The file ---- */

static rf_status cannot(const char *action, const char *folder, int number, rf_error *error)
{
    rf_fail_errno(error, number, action, folder);
    return rf_error_append(error, " Shuffling needs room there for the decoded rows. Name another "
                                  "local folder with the option scratch, or with TMPDIR.");
}

rf_status rf_spill_open(const char *folder, const rf_type *type, const int64_t *starts,
                        int64_t buckets, rf_spill **spill, rf_error *error)
{
    char path[PATH_MAX];
    const bool fits =
        snprintf(path, sizeof path, "%s/.rowfeed-scratch-XXXXXX", folder) < (int)sizeof path;
    const int descriptor = fits ? mkstemp(path) : -1;
    if (descriptor < 0)
        return cannot("create a scratch file", folder, fits ? errno : ENAMETOOLONG, error);
    unlink(path);
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    rf_spill *made = rf_alloc(1, sizeof *made + (size_t)buckets * sizeof(bucket_state));
    if (!made) {
        close(descriptor);
        return rf_out_of_memory(error);
    }
    const size_t nodes = (size_t)rf_serial_node_count(type) + 1;
    *made = (rf_spill){folder,
                       type,
                       starts,
                       buckets,
                       (int64_t)(sizeof(extent) + nodes * sizeof(rf_serial_node)),
                       descriptor,
                       .mutex = PTHREAD_MUTEX_INITIALIZER};
    *spill = made;
    return RF_OK;
}

void rf_spill_close(rf_spill *spill)
{
    if (!spill)
        return;
    close(spill->descriptor);
    pthread_mutex_destroy(&spill->mutex);
    rf_free(spill);
}

static rf_status transfer(const rf_spill *spill, bool writes, uint8_t *data, extent place,
                          rf_error *error)
{
    for (int64_t done = 0; done < place.size;) {
        const size_t size = (size_t)rf_min(place.size - done, RF_GIB);
        const ssize_t count =
            writes ? pwrite(spill->descriptor, data + done, size, place.offset + done)
                   : pread(spill->descriptor, data + done, size, place.offset + done);
        if (count == 0 || (count < 0 && errno != EINTR))
            return cannot(writes ? "write a scratch file" : "read a scratch file", spill->folder,
                          count < 0 ? errno : EIO, error);
        done += rf_max(count, 0);
    }
    return RF_OK;
}

/* ---- Adding ---- */

typedef struct addition {
    int64_t *firsts;  /* For each bucket, where its rows start in `order`; then the end. */
    int64_t *offsets; /* The same for its piece in `bytes`. */
    rf_buffer order, bytes;
    rf_placed_rows piece;
    rf_builder nodes;
} addition;

/* A counting sort. */
static rf_status sort_by_bucket(const rf_spill *spill, const rf_column *positions, addition *job,
                                rf_error *error)
{
    const int64_t count = positions->length;
    RF_TRY(rf_buffer_reserve(&job->order, 2 * (size_t)count * sizeof(uint32_t), 0, error));
    uint32_t *order = (uint32_t *)job->order.data, *buckets = order + count;
    for (int64_t row = 0; row < count; row++) {
        buckets[row] = (uint32_t)rf_find_run(spill->starts, spill->bucket_count,
                                             positions->values.int64s[row]);
        job->firsts[buckets[row]]++;
    }
    for (int64_t bucket = 1; bucket <= spill->bucket_count; bucket++)
        job->firsts[bucket] += job->firsts[bucket - 1];
    for (int64_t row = count; row-- > 0;)
        order[--job->firsts[buckets[row]]] = (uint32_t)row;
    return RF_OK;
}

static rf_status add_piece(const rf_spill *spill, const rf_placed_rows *rows, int64_t bucket,
                           addition *job, rf_error *error)
{
    const int64_t count = job->firsts[bucket + 1] - job->firsts[bucket];
    const int64_t start = job->offsets[bucket];
    int64_t *end = &job->offsets[bucket + 1];
    *end = start + (count > 0 ? spill->header_size : 0);
    if (count == 0)
        return RF_OK;
    const uint32_t *order = (const uint32_t *)job->order.data + job->firsts[bucket];
    rf_placed_rows_clear(&job->piece);
    RF_TRY(rf_take(&job->piece.positions, &rows->positions, order, count, error));
    RF_TRY(rf_take(&job->piece.table, &rows->table, order, count, error));
    RF_TRY(rf_buffer_reserve(&job->bytes, (size_t)*end, (size_t)start, error));
    job->nodes.size = 0;
    RF_TRY(rf_column_serialize(&job->piece.positions, &job->nodes, &job->bytes, end, error));
    RF_TRY(rf_column_serialize(&job->piece.table, &job->nodes, &job->bytes, end, error));
    if (job->nodes.failed)
        return rf_out_of_memory(error);
    memcpy(job->bytes.data + start + sizeof(extent), job->nodes.data, job->nodes.size);
    return RF_OK;
}

/* Gives the pieces their place in the file, and links each to its bucket. */
static extent link_pieces(rf_spill *spill, const addition *job)
{
    pthread_mutex_lock(&spill->mutex);
    const extent place = {spill->end, job->offsets[spill->bucket_count]};
    spill->end += place.size;
    for (int64_t i = 0; i < spill->bucket_count; i++) {
        bucket_state *bucket = &spill->buckets[i];
        const extent piece = {place.offset + job->offsets[i],
                              job->offsets[i + 1] - job->offsets[i]};
        if (piece.size == 0)
            continue;
        memcpy(job->bytes.data + job->offsets[i], &bucket->last, sizeof(extent));
        *bucket = (bucket_state){piece, bucket->bytes + piece.size - spill->header_size};
    }
    pthread_mutex_unlock(&spill->mutex);
    return place;
}

static rf_status add(rf_spill *spill, const rf_placed_rows *rows, addition *job, rf_error *error)
{
    RF_TRY(rf_placed_rows_init(&job->piece, spill->type, error));
    RF_TRY(sort_by_bucket(spill, &rows->positions, job, error));
    /* Padding takes less than the header does. */
    const int64_t room = rf_column_bytes(&rows->table) + rf_column_bytes(&rows->positions) +
                         2 * spill->header_size * rf_min(spill->bucket_count, rows->table.length);
    RF_TRY(rf_buffer_reserve(&job->bytes, (size_t)room, 0, error));
    for (int64_t bucket = 0; bucket < spill->bucket_count; bucket++)
        RF_TRY(add_piece(spill, rows, bucket, job, error));
    return transfer(spill, true, job->bytes.data, link_pieces(spill, job), error);
}

rf_status rf_spill_add(rf_spill *spill, const rf_placed_rows *rows, rf_error *error)
{
    const size_t edges = (size_t)spill->bucket_count + 1;
    addition job = {rf_alloc(edges, sizeof(int64_t)), .offsets = rf_alloc(edges, sizeof(int64_t))};
    const rf_status status =
        job.firsts && job.offsets ? add(spill, rows, &job, error) : rf_out_of_memory(error);
    rf_free(job.firsts);
    rf_free(job.offsets);
    rf_buffer_release(&job.order);
    rf_buffer_release(&job.bytes);
    rf_placed_rows_free(&job.piece);
    rf_builder_free(&job.nodes);
    return status;
}

/* ---- Taking ---- */

int64_t rf_spill_bytes(const rf_spill *spill, int64_t bucket)
{
    return spill->buckets[bucket].bytes;
}

static rf_status take_piece(const rf_spill *spill, bucket_state *bucket, rf_buffer *bytes,
                            rf_placed_rows *piece, rf_placed_rows *rows, rf_error *error)
{
    const extent place = bucket->last;
    RF_TRY(rf_placed_rows_init(piece, spill->type, error));
    RF_TRY(rf_buffer_reserve(bytes, (size_t)place.size, 0, error));
    RF_TRY(transfer(spill, false, bytes->data, place, error));
    rf_serial_reader reader = {bytes, bytes->data + spill->header_size, bytes->data + place.size,
                               .node = (const rf_serial_node *)(bytes->data + sizeof(extent))};
    if (!rf_column_attach(&reader, &piece->positions) ||
        !rf_column_attach(&reader, &piece->table) || reader.at != reader.end)
        return cannot("read a scratch file", spill->folder, EIO, error);
    memcpy(&bucket->last, bytes->data, sizeof(extent));
    bucket->bytes -= place.size - spill->header_size;
    RF_TRY(rf_column_append(&rows->positions, &piece->positions, 0, piece->table.length, error));
    return rf_column_append(&rows->table, &piece->table, 0, piece->table.length, error);
}

rf_status rf_spill_take(rf_spill *spill, int64_t bucket, int64_t bytes, rf_placed_rows *rows,
                        rf_error *error)
{
    bucket_state *state = &spill->buckets[bucket];
    const int64_t kept = rf_max(state->bytes - bytes, 0);
    rf_buffer buffer = {0};
    rf_status status = RF_OK;
    while (status == RF_OK && state->bytes > kept) {
        rf_placed_rows piece;
        status = take_piece(spill, state, &buffer, &piece, rows, error);
        rf_placed_rows_free(&piece);
    }
    rf_buffer_release(&buffer);
    return status;
}
