/* Writing a dataset, perhaps shuffled. Each row has a position in the output, which follows from
 * the seed alone. A rank writes a run of positions, as parts that its threads encode side by side.
 *
 * A shuffle is a distribution sort. One pass over the input sends the rank's rows to buckets in a
 * scratch file. Each bucket is then read back and put in order or, if it is too large for that,
 * distributed again. Ranks exchange nothing, so each makes the first pass over all of the input. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/random.h"
#include "column/take.h"
#include "dataset/parallel_scan.h"
#include "io/names.h"
#include "io/path.h"
#include "parquet/write/schema_out.h"
#include "sampler/permutation.h"
#include "writer/spill.h"
#include "writer/writer.h"

#define LEAST_MEMORY (16 * RF_MIB)
#define LEAST_THREAD_MEMORY (24 * RF_MIB)
#define LEAST_PART_BYTES (64 * RF_MIB) /* Decoded, like the rest. */
#define USUAL_PART_BYTES RF_GIB
#define MOST_CHUNK_BYTES (8 * RF_MIB)
#define FAST_BUCKET_BYTES (8 * RF_MIB) /* It is put in order within the processor's cache. */
#define LEAST_PIECE_BYTES (16 * RF_KIB)
#define SLICE_BYTES (256 * RF_KIB)

enum {
    BUSY_PARTS = 64, /* Parts stay small until there are enough for this many threads. */
    MOST_PARTS = 256,
    POSITION_BYTES = 24, /* What sorting takes for a row. */
    /* Shares of a thread's memory. A chunk exists in up to five forms at once, a bucket's columns
     * double as they grow, and a row group has a few copies of its widest column. */
    CHUNK_SHARE = 10,
    BUCKET_SHARE = 5,
    GROUP_SHARE = 8
};

typedef struct writing {
    const rf_dataset *dataset;
    const rf_write_options *options;
    const rf_work *work;
    const char *scratch;
    rf_folder folder;
    rf_codec codec;

    int64_t first, rows; /* This rank's positions. */
    int64_t row_bytes, part_count;
    int threads;
    int64_t chunk_bytes, bucket_bytes, group_bytes; /* A thread's limits. */

    /* One network of four rounds leaves pairs of rows slightly related, so there are two. */
    rf_permutation permutations[2];
    rf_spill *spill; /* NULL if the rows go straight to the parts. */
    int64_t *bucket_starts, part_buckets;
    _Atomic int64_t rows_written;
} writing;

void rf_write_defaults(rf_write_options *options)
{
    *options = (rf_write_options){.memory = RF_GIB};
    rf_writer_defaults(&options->writer);
}

/* ---- Planning ---- */

static int64_t part_start(const writing *job, int64_t part)
{
    return job->first + rf_scale(job->rows, part, job->part_count);
}

static rf_status plan(writing *job, rf_error *error)
{
    const rf_costs *costs;
    RF_TRY(rf_dataset_costs(job->dataset, &costs, error));
    const int64_t all = rf_dataset_rows(job->dataset), ranks = job->folder.world_size;
    job->first = rf_scale(all, job->folder.rank, ranks);
    job->rows = rf_scale(all, job->folder.rank + 1, ranks) - job->first;
    job->row_bytes = rf_max(costs->output_bytes, 1);
    const int64_t small_parts = job->rows / rf_ceil_div(LEAST_PART_BYTES, job->row_bytes);
    const int64_t usual_parts = job->rows / rf_ceil_div(USUAL_PART_BYTES, job->row_bytes);
    job->part_count = rf_clamp(rf_max(rf_min(small_parts, BUSY_PARTS), usual_parts), 1, MOST_PARTS);

    const int64_t memory = job->options->memory;
    job->threads = (int)rf_clamp(memory / (LEAST_THREAD_MEMORY + costs->scan_bytes), 1,
                                 rf_thread_count(job->work ? job->work->threads : 0));
    const int64_t each = memory / job->threads, spare = rf_max(each - costs->scan_bytes, each / 4);
    job->chunk_bytes = rf_min(spare / CHUNK_SHARE, MOST_CHUNK_BYTES);
    job->bucket_bytes = rf_min(each / BUCKET_SHARE, RF_GIB);
    job->group_bytes = (job->options->shuffle ? each : spare) / GROUP_SHARE;
    return RF_OK;
}

/* Into how many buckets to sort these bytes. More would make the pieces on disk too small. */
static int64_t count_buckets(const writing *job, double bytes)
{
    const double each = (double)rf_min(job->bucket_bytes * 3 / 4, FAST_BUCKET_BYTES);
    const int64_t most = rf_max(job->chunk_bytes / LEAST_PIECE_BYTES, 2);
    return bytes / each < (double)most ? (int64_t)(bytes / each) + 1 : most;
}

/* Cuts positions into equal runs, and writes each one's start and then the end. */
static void cut_evenly(int64_t first, int64_t end, int64_t count, int64_t *starts)
{
    for (int64_t i = 0; i <= count; i++)
        starts[i] = first + rf_scale(end - first, i, count);
}

/* ---- The first pass ---- */

static int64_t position_of(const writing *job, int64_t row)
{
    return job->options->shuffle
               ? rf_permute(&job->permutations[1], rf_permute(&job->permutations[0], row))
               : row;
}

/* Keeps this rank's rows, before any expression is computed for them. */
static rf_status place_rows(const writing *job, int64_t first, const rf_column *sources,
                            rf_buffer *numbers, rf_column *own, rf_placed_rows *rows,
                            rf_error *error)
{
    const size_t length = (size_t)sources->length;
    RF_TRY(rf_buffer_reserve(numbers, length * (sizeof(int64_t) + 1), 0, error));
    RF_TRY(rf_column_init(&rows->positions, rf_type_of(RF_INT64), error));
    RF_TRY(rf_column_reserve(&rows->positions, sources->length, error));
    uint8_t *keep = numbers->data + length * sizeof(int64_t);
    int64_t count = 0;
    for (int64_t i = 0; i < sources->length; i++) {
        const int64_t position = position_of(job, first + i);
        rows->positions.values.int64s[count] = position;
        numbers->int64s[count] = first + i;
        keep[i] = (uint64_t)(position - job->first) < (uint64_t)job->rows;
        count += keep[i];
    }
    rows->positions.length = count;
    if (count < sources->length) {
        RF_TRY(rf_column_init(own, sources->type, error));
        RF_TRY(rf_keep(own, sources, keep, error));
        sources = own;
    }
    return rf_dataset_compute(job->dataset, sources, numbers->int64s, 0, &rows->table, error);
}

static rf_status distribute(void *context, int64_t first, rf_column *sources, rf_error *error)
{
    const writing *job = context;
    rf_buffer numbers = {0};
    rf_column own = {0};
    rf_placed_rows rows = {0};
    rf_status status = place_rows(job, first, sources, &numbers, &own, &rows, error);
    rf_buffer_release(&numbers);
    rf_column_free(&own);
    rf_column_free(sources);
    if (status == RF_OK && rows.table.length > 0)
        status = rf_spill_add(job->spill, &rows, error);
    rf_placed_rows_free(&rows);
    return status == RF_OK ? rf_report(NULL, "shuffling", 0, 0, error) : status;
}

static rf_status fill_buckets(writing *job, rf_error *error)
{
    const int64_t row_bytes = job->row_bytes + POSITION_BYTES;
    job->part_buckets =
        rf_ceil_div(count_buckets(job, (double)job->rows * (double)row_bytes), job->part_count);
    const int64_t buckets = job->part_count * job->part_buckets;
    if (!(job->bucket_starts = rf_alloc((size_t)buckets + 1, sizeof(int64_t))))
        return rf_out_of_memory(error);
    /* Each part's start is among these. */
    cut_evenly(job->first, job->first + job->rows, buckets, job->bucket_starts);
    RF_TRY(rf_spill_open(job->scratch, rf_dataset_output_type(job->dataset), job->bucket_starts,
                         buckets, &job->spill, error));
    for (size_t i = 0; i < RF_COUNT_OF(job->permutations); i++)
        rf_permutation_init(&job->permutations[i], rf_dataset_rows(job->dataset),
                            rf_derive(job->options->seed, i));
    rf_work work = job->work ? *job->work : (rf_work){0};
    work.threads = job->threads;
    const bool shuffles = job->options->shuffle;
    const rf_parallel_scan_options options = {
        .stage = shuffles ? "shuffling" : "computing",
        .work = &work,
        .first = shuffles ? 0 : job->first,
        .end = shuffles ? 0 : job->first + job->rows,
        .will_compute = true,
        .chunk_bytes = rf_max(rf_scale(job->chunk_bytes, job->row_bytes, row_bytes), 1)};
    return rf_parallel_scan(job->dataset, &options, distribute, job, error);
}

/* ---- One part ---- */

typedef struct part_job {
    writing *whole;
    rf_part part;
    rf_placed_rows bucket;
    rf_buffer order;
    rf_column slice;
} part_job;

static rf_status write_rows(void *context, int64_t first, rf_column *table, rf_error *error)
{
    (void)first;
    part_job *job = context;
    RF_TRY(rf_part_write(&job->part, table, NULL, error));
    job->whole->rows_written += table->length;
    return rf_report(NULL, "writing", 0, 0, error);
}

/* The bucket has a row for each position from `first` on. */
static rf_status write_bucket(part_job *job, int64_t first, rf_error *error)
{
    const rf_placed_rows *rows = &job->bucket;
    const int64_t count = rows->table.length;
    RF_TRY(rf_buffer_reserve(&job->order, (size_t)count * sizeof(uint32_t), 0, error));
    uint32_t *order = (uint32_t *)job->order.data;
    for (int64_t row = 0; row < count; row++)
        order[rows->positions.values.int64s[row] - first] = (uint32_t)row;
    /* Wide tables need longer slices, or each column's call would cost more than its values. */
    const int64_t bytes = rf_max(SLICE_BYTES, job->whole->bucket_bytes / 16);
    const int64_t step = rf_max(rf_scale(count, bytes, rf_column_bytes(&rows->table) + 1), 1);
    for (int64_t done = 0; done < count; done += step) {
        rf_column_clear(&job->slice);
        RF_TRY(rf_take(&job->slice, &rows->table, order + done, rf_min(step, count - done), error));
        RF_TRY(write_rows(job, 0, &job->slice, error));
    }
    return RF_OK;
}

static rf_status redistribute(part_job *job, rf_spill *from, int64_t bucket, rf_spill *to,
                              rf_error *error)
{
    while (rf_spill_bytes(from, bucket) > 0) {
        rf_placed_rows_clear(&job->bucket);
        RF_TRY(rf_spill_take(from, bucket, job->whole->chunk_bytes, &job->bucket, error));
        RF_TRY(rf_spill_add(to, &job->bucket, error));
        RF_TRY(rf_report(NULL, "writing", 0, 0, error));
    }
    return RF_OK;
}

/* Writes a bucket's rows, which have the positions from range[0] to range[1]. */
static rf_status drain(part_job *job, rf_spill *spill, int64_t bucket, const int64_t *range,
                       rf_error *error)
{
    const writing *whole = job->whole;
    const int64_t bytes = rf_spill_bytes(spill, bucket);
    if (bytes == 0)
        return RF_OK;
    if (bytes <= whole->bucket_bytes || range[1] - range[0] == 1) {
        rf_placed_rows_clear(&job->bucket);
        RF_TRY(rf_spill_take(spill, bucket, bytes, &job->bucket, error));
        return write_bucket(job, range[0], error);
    }
    const int64_t count = count_buckets(whole, (double)bytes);
    int64_t *starts = rf_alloc((size_t)count + 1, sizeof *starts);
    if (!starts)
        return rf_out_of_memory(error);
    cut_evenly(range[0], range[1], count, starts);
    rf_spill *finer = NULL;
    rf_status status = rf_spill_open(whole->scratch, job->slice.type, starts, count, &finer, error);
    if (status == RF_OK)
        status = redistribute(job, spill, bucket, finer, error);
    for (int64_t i = 0; status == RF_OK && i < count; i++)
        status = drain(job, finer, i, starts + i, error);
    rf_spill_close(finer);
    rf_free(starts);
    return status;
}

static rf_status fill_part(part_job *job, int64_t number, rf_error *error)
{
    const writing *whole = job->whole;
    const rf_type *type = rf_dataset_output_type(whole->dataset);
    RF_TRY(rf_column_init(&job->slice, type, error));
    if (whole->rows == 0)
        return write_rows(job, 0, &job->slice, error);
    if (!whole->spill) { /* On one thread, rows come in order. */
        const rf_parallel_scan_options options = {.outputs = true,
                                                  .stage = "writing",
                                                  .work = &(rf_work){.threads = 1},
                                                  .first = part_start(whole, number),
                                                  .end = part_start(whole, number + 1),
                                                  .chunk_bytes = whole->chunk_bytes};
        return rf_parallel_scan(whole->dataset, &options, write_rows, job, error);
    }
    RF_TRY(rf_placed_rows_init(&job->bucket, type, error));
    for (int64_t i = number * whole->part_buckets; i < (number + 1) * whole->part_buckets; i++)
        RF_TRY(drain(job, whole->spill, i, whole->bucket_starts + i, error));
    return RF_OK;
}

static rf_status make_part(part_job *job, int64_t number, rf_error *error)
{
    rf_folder *folder = &job->whole->folder;
    const bool is_only = job->whole->part_count == 1;
    RF_TRY(
        rf_folder_create_part(folder, is_only ? RF_ONLY_PART : number, &job->part.output, error));
    RF_TRY(fill_part(job, number, error));
    RF_TRY(rf_part_seal(&job->part, error));
    return is_only ? rf_folder_publish(folder, job->part.output, error)
                   : rf_output_finish(job->part.output, error);
}

static rf_status write_part(void *context, int64_t number, int worker, rf_error *error)
{
    (void)worker;
    writing *whole = context;
    part_job job = {whole,
                    .part = {whole->codec, whole->folder.shown, .group_limit = whole->group_bytes}};
    const rf_status status = make_part(&job, number, error);
    rf_part_free(&job.part);
    rf_placed_rows_free(&job.bucket);
    rf_buffer_release(&job.order);
    rf_column_free(&job.slice);
    return status;
}

/* ---- The whole ---- */

/* Reports rows instead of parts. */
static bool report_rows(void *context, const char *stage, int64_t done, int64_t total)
{
    (void)done, (void)total;
    const writing *job = context;
    return job->work->progress(job->work->context, stage, job->rows_written, job->rows);
}

static rf_status write_parts(writing *job, rf_error *error)
{
    /* Costly expressions should keep every thread busy, even if there are few parts. */
    const bool computes_first =
        rf_program_is_expensive(rf_dataset_program(job->dataset)) && job->part_count < job->threads;
    if (job->rows > 0 && (job->options->shuffle || computes_first))
        RF_TRY(fill_buckets(job, error));
    if (job->part_count > 1)
        RF_TRY(rf_folder_announce(&job->folder, error));
    const rf_work by_rows = {job->threads, job->work && job->work->progress ? report_rows : NULL,
                             job};
    RF_TRY(rf_parallel_for(job->part_count, write_part, job, &by_rows, "writing", error));
    return job->part_count > 1 ? rf_folder_publish(&job->folder, NULL, error) : RF_OK;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat one, other;
    return strcmp(a, b) == 0 || (stat(a, &one) == 0 && stat(b, &other) == 0 &&
                                 one.st_dev == other.st_dev && one.st_ino == other.st_ino);
}

/* Whether `path` lies in the folder, at any depth that opening the folder would reach. */
static rf_status is_in_folder(const char *path, const char *folder, rf_arena *arena, bool *found,
                              rf_error *error)
{
    *found = false;
    for (const char *name = path + strlen(path); !*found && name-- > path;) {
        if (name > path && name[-1] != '/')
            continue;
        if (rf_is_hidden(name))
            break;
        const char *there = rf_path_join(folder, name, arena);
        if (!there)
            return rf_out_of_memory(error);
        *found = is_same_file(path, there);
    }
    return RF_OK;
}

/* Overwriting would remove the rows before they are read, and writing beside them doubles them. */
static rf_status refuse_own_folder(const writing *job, rf_error *error)
{
    for (size_t i = 0; i < rf_dataset_file_count(job->dataset); i++) {
        rf_arena arena = {0};
        bool found;
        const rf_status status = is_in_folder(rf_dataset_file(job->dataset, i), job->folder.shown,
                                              &arena, &found, error);
        rf_arena_free(&arena);
        RF_TRY(status);
        if (found)
            return rf_fail(error, RF_INVALID,
                           "%s: the dataset reads files of this folder. Write to another.",
                           job->folder.shown);
    }
    return RF_OK;
}

/* All that can be refused before earlier output is removed. */
static rf_status check(const writing *job, rf_arena *arena, rf_error *error)
{
    if (job->options->memory < LEAST_MEMORY)
        return rf_fail(error, RF_INVALID, "memory must be at least 16MiB, not %" PRId64 " bytes.",
                       job->options->memory);
    if (job->options->writer.resume)
        return rf_fail(error, RF_INVALID, "only a Writer can resume.");
    RF_TRY(rf_check_readable(job->dataset, "write", error));
    RF_TRY(rf_program_check_per_row(rf_dataset_program(job->dataset), "write", error));
    const rf_type *type = rf_dataset_output_type(job->dataset), *storable;
    RF_TRY(rf_storable_type(type, arena, &storable, error));
    RF_TRY(refuse_own_folder(job, error));
    rf_spill *trial = NULL;
    if (job->options->shuffle)
        RF_TRY(rf_spill_open(job->scratch, type, NULL, 0, &trial, error));
    rf_spill_close(trial);
    return RF_OK;
}

static rf_status write_dataset(writing *job, const char *folder, rf_arena *arena, rf_error *error)
{
    RF_TRY(rf_writer_prepare(folder, &job->options->writer, &job->folder, &job->codec, error));
    RF_TRY(check(job, arena, error));
    RF_TRY(plan(job, error));
    RF_TRY(rf_folder_enter(&job->folder, error));
    rf_buffers_hold();
    const rf_status status = write_parts(job, error);
    rf_buffers_unhold();
    if (status != RF_OK && job->part_count > 1)
        rf_folder_withdraw(&job->folder);
    return status;
}

rf_status rf_dataset_write(const rf_dataset *dataset, const char *folder,
                           const rf_write_options *options, const rf_work *work, rf_error *error)
{
    const char *scratch = options->scratch ? options->scratch : getenv("TMPDIR");
    writing job = {dataset, options, work, .scratch = scratch && *scratch ? scratch : "/tmp"};
    rf_arena arena = {0};
    const rf_status status = write_dataset(&job, folder, &arena, error);
    rf_spill_close(job.spill);
    rf_free(job.bucket_starts);
    rf_folder_free(&job.folder);
    rf_arena_free(&arena);
    return status;
}
