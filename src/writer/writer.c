/* A batch that is refused changes nothing. Any later failure would leave rows missing, so it
 * sticks, and what is not committed can then only be discarded. */
#include "writer/writer.h"

#include <inttypes.h>
#include <string.h>

#include "parquet/codec.h"
#include "writer/commits.h"

enum { MAX_WORLD_SIZE = 1 << 24, COMMIT_SECONDS = 60 };

struct rf_writer {
    rf_folder folder;
    rf_part part;
    rf_commits commits;
    bool finished;
};

/* ---- Opening ---- */

void rf_writer_defaults(rf_writer_options *options)
{
    *options =
        (rf_writer_options){.world_size = 1, .compression = "zstd", .commit_every = COMMIT_SECONDS};
}

static rf_status choose_codec(const char *name, rf_codec *codec, rf_error *error)
{
    if (!name || strcmp(name, "zstd") == 0)
        *codec = RF_CODEC_ZSTD;
    else if (strcmp(name, "snappy") == 0)
        *codec = RF_CODEC_SNAPPY;
    else if (strcmp(name, "none") == 0)
        *codec = RF_CODEC_NONE;
    else
        return rf_fail(error, RF_INVALID,
                       "compression must be \"zstd\", \"snappy\" or \"none\", not \"%s\".", name);
    return rf_codec_check(*codec, error);
}

static rf_status check_options(const char *folder, const rf_writer_options *options,
                               rf_error *error)
{
    if (!folder || !folder[0])
        return rf_fail(error, RF_INVALID, "the folder to write to has no name.");
    if (options->world_size < 1 || options->world_size > MAX_WORLD_SIZE)
        return rf_fail(error, RF_INVALID, "world_size must be from 1 to %d, not %" PRId64 ".",
                       MAX_WORLD_SIZE, options->world_size);
    if (options->rank < 0 || options->rank >= options->world_size)
        return rf_fail(error, RF_INVALID, "rank must be from 0 to %" PRId64 ", not %" PRId64 ".",
                       options->world_size - 1, options->rank);
    if (options->overwrite && !options->resume && options->world_size > 1 &&
        !(options->run_id && options->run_id[0]))
        return rf_fail(error, RF_INVALID,
                       "overwriting on several ranks needs a run_id, to tell this run's parts from "
                       "earlier ones. Give every rank the same new run_id.");
    return RF_OK;
}

rf_status rf_writer_prepare(const char *path, const rf_writer_options *options, rf_folder *folder,
                            rf_codec *codec, rf_error *error)
{
    RF_TRY(rf_storage_open(options->store, RF_RETRIES_AUTO, &folder->storage, error));
    RF_TRY(check_options(path, options, error));
    RF_TRY(choose_codec(options->compression, codec, error));
    return rf_folder_init(folder, path, options, error);
}

static rf_status start(rf_writer *writer, const rf_writer_options *options, rf_error *error)
{
    writer->part.folder = writer->folder.shown;
    if (options->resume)
        return rf_commits_open(&writer->commits, options, &writer->folder, &writer->part, error);
    RF_TRY(rf_folder_enter(&writer->folder, error));
    /* Now, so that a folder that cannot be written fails before the work is done. */
    return rf_folder_create_part(&writer->folder, RF_ONLY_PART, &writer->part.output, error);
}

rf_status rf_writer_open(const char *folder, const rf_writer_options *options, rf_writer **writer,
                         rf_error *error)
{
    *writer = NULL;
    rf_writer prepared = {0};
    rf_status status =
        rf_writer_prepare(folder, options, &prepared.folder, &prepared.part.codec, error);
    rf_writer *made = status == RF_OK ? rf_alloc(1, sizeof *made) : NULL;
    if (!made) {
        rf_folder_free(&prepared.folder);
        return status == RF_OK ? rf_out_of_memory(error) : status;
    }
    *made = prepared;
    status = start(made, options, error);
    if (status == RF_OK)
        *writer = made;
    else
        rf_writer_close(made);
    return status;
}

void rf_writer_close(rf_writer *writer)
{
    if (!writer)
        return;
    rf_part_free(&writer->part);
    rf_commits_free(&writer->commits);
    rf_folder_free(&writer->folder);
    rf_free(writer);
}

/* ---- Writing ---- */

static rf_status check_usable(const rf_writer *writer, rf_error *error)
{
    if (writer->finished)
        return rf_fail(error, RF_INVALID, "%s: this writer has finished.", writer->folder.shown);
    if (writer->part.failure.status == RF_OK)
        return RF_OK;
    *error = writer->part.failure;
    return rf_error_prefix(error, "the part is lost, because an earlier write failed");
}

rf_status rf_writer_write_table(rf_writer *writer, const rf_column *table, const uint8_t *valid,
                                rf_error *error)
{
    RF_TRY(check_usable(writer, error));
    return writer->commits.loader ? rf_commits_write(&writer->commits, table, valid, error)
                                  : rf_part_write(&writer->part, table, valid, error);
}

static rf_status finish(rf_writer *writer, rf_error *error)
{
    rf_part *part = &writer->part;
    if (writer->commits.loader)
        return rf_commits_finish(&writer->commits, error);
    if (rf_part_has_rows(part) || rf_part_has_schema(part, writer->folder.world_size == 1))
        RF_TRY(rf_part_seal(part, error));
    else
        rf_part_close_file(part);
    return rf_folder_publish(&writer->folder, part->output, error);
}

rf_status rf_writer_finish(rf_writer *writer, rf_error *error)
{
    RF_TRY(check_usable(writer, error));
    const rf_status status = finish(writer, error);
    if (status != RF_OK)
        writer->part.failure = *error;
    writer->finished = status == RF_OK;
    return status;
}
