/* TFRecord files to a folder of Parquet. Every record is checked in the first pass, so damage is
 * found before anything is written. */
#include "base/math.h"
#include "base/threads.h"
#include "io/file.h"
#include "io/listing.h"
#include "tfrecord/features.h"
#include "writer/writer.h"

#define TABLE_BYTES (4 * RF_MIB)

enum { REPORT_NANOSECONDS = 100 * 1000 * 1000, BYTES_BETWEEN_CLOCKS = 64 * 1024 };

typedef struct conversion {
    const rf_work *work;
    rf_storage *storage;
    rf_listing listing;
    rf_features features;
    rf_writer *writer;
    int64_t rows;
    bool writer_failed; /* Then the file being read is not to blame. */

    /* The pass under way. */
    const char *stage;
    int64_t bytes_before, bytes_in_all; /* Of its files. */
    int64_t bytes_since_clock, reported_at;
} conversion;

static rf_status report(conversion *job, rf_slice record, int64_t position, rf_error *error)
{
    job->bytes_since_clock += (int64_t)record.size + 1;
    if (job->bytes_since_clock < BYTES_BETWEEN_CLOCKS)
        return RF_OK;
    job->bytes_since_clock = 0;
    if (rf_now() - job->reported_at < REPORT_NANOSECONDS)
        return RF_OK;
    job->reported_at = rf_now();
    return rf_report(job->work, job->stage, job->bytes_before + position, job->bytes_in_all, error);
}

static rf_status learn_record(void *context, rf_slice record, int64_t position, rf_error *error)
{
    conversion *job = context;
    RF_TRY(rf_features_learn(&job->features, record, error));
    return report(job, record, position, error);
}

static rf_status flush(conversion *job, rf_error *error)
{
    RF_TRY(rf_features_complete(&job->features, error));
    const rf_status status = rf_writer_write_table(job->writer, &job->features.table, NULL, error);
    job->writer_failed = status != RF_OK;
    job->rows += job->features.table.length;
    rf_features_clear(&job->features);
    return status;
}

static rf_status write_record(void *context, rf_slice record, int64_t position, rf_error *error)
{
    conversion *job = context;
    RF_TRY(rf_features_append(&job->features, record, error));
    if (job->features.table_bytes >= TABLE_BYTES)
        RF_TRY(flush(job, error));
    return report(job, record, position, error);
}

/* Over files `first` to `end` - 1. */
static rf_status run_pass(conversion *job, const char *stage, rf_record_function function,
                          int64_t first, int64_t end, rf_error *error)
{
    const rf_entry *entries = job->listing.entries;
    job->stage = stage;
    job->bytes_before = job->bytes_in_all = 0;
    for (int64_t i = first; i < end; i++)
        job->bytes_in_all += entries[i].size;
    for (int64_t i = first; i < end; i++) {
        rf_file file;
        rf_file_init(&file, job->storage, &entries[i], NULL);
        const rf_status status = rf_read_records(&file.source, function, job, error);
        rf_file_close(&file);
        if (status != RF_OK && status != RF_CANCELLED && !job->writer_failed)
            rf_error_prefix(error, "%s", entries[i].path);
        RF_TRY(status);
        job->bytes_before += entries[i].size;
    }
    return rf_report(job->work, stage, job->bytes_in_all, job->bytes_in_all, error);
}

/* The writer borrows the store, which the conversion's own storage releases. */
static rf_status open_writer(conversion *job, const char *folder, rf_writer_options options,
                             rf_error *error)
{
    rf_store borrowed;
    if (options.store) {
        borrowed = *options.store;
        borrowed.release = NULL;
        options.store = &borrowed;
    }
    return rf_writer_open(folder, &options, &job->writer, error);
}

static rf_status convert(conversion *job, const char *folder, const rf_writer_options *options,
                         rf_error *error)
{
    const int64_t files = (int64_t)job->listing.count;
    /* Refuse a used folder early, but touch one that may be overwritten only for sound input. */
    if (!options->overwrite)
        RF_TRY(open_writer(job, folder, *options, error));
    RF_TRY(run_pass(job, "checking records", learn_record, 0, files, error));
    RF_TRY(rf_features_settle(&job->features, error));
    if (options->overwrite)
        RF_TRY(open_writer(job, folder, *options, error));
    RF_TRY(run_pass(job, "converting", write_record,
                    rf_scale(files, options->rank, options->world_size),
                    rf_scale(files, options->rank + 1, options->world_size), error));
    RF_TRY(flush(job, error));
    return rf_writer_finish(job->writer, error);
}

rf_status rf_convert_tfrecords(const char *const *paths, size_t path_count, const char *folder,
                               const rf_writer_options *options, const rf_work *work, int64_t *rows,
                               rf_error *error)
{
    rf_writer_options defaults;
    rf_dataset_options reading;
    rf_writer_defaults(&defaults);
    rf_dataset_defaults(&reading);
    options = options ? options : &defaults;
    const rf_listing_request request = {
        .paths = paths, .path_count = path_count, .kind = &rf_tfrecord_files, .work = work};
    conversion job = {.work = work};
    rf_buffers_hold();
    rf_status status = rf_storage_open(options->store, reading.retries, &job.storage, error);
    if (status == RF_OK)
        status = rf_list(job.storage, &request, &job.listing, error);
    if (status == RF_OK)
        status = convert(&job, folder, options, error);
    if (status == RF_OK && rows)
        *rows = job.rows;
    rf_writer_close(job.writer);
    rf_features_free(&job.features);
    rf_listing_free(&job.listing);
    rf_storage_release(job.storage);
    rf_buffers_unhold();
    return status;
}
