/* Opening Parquet files: list them, take the footers and the filter's result from any record that
 * has them (a snapshot, an index, other ranks' surveys), find out the rest, and update the index.
 */
#include <string.h>

#include "base/json.h"
#include "base/warning.h"
#include "dataset/open/record.h"
#include "io/file.h"
#include "io/output.h"

#define MAX_INDEX_BYTES (64 * RF_GIB)

enum { INDEX, SNAPSHOT, FIRST_SURVEY };

typedef struct opening {
    const rf_dataset_options *options;
    rf_files *files;
    rf_schema_cache *schemas;
    rf_record *records; /* In the order of the enum. One that was not given is empty. */
    size_t record_count;
    bool has_surveyed_footers;
    rf_bytes index;
    const char *index_location;
    rf_arena arena; /* Holds the index's paths. */
    bool index_is_stale, index_lacks_filter;
    rf_selection *all_rows;
    rf_selection *kept; /* NULL without a filter. */
    rf_filter filter;
    rf_program *program;
} opening;

void rf_dataset_defaults(rf_dataset_options *options)
{
    *options = (rf_dataset_options){.limit_files = -1, .retries = RF_RETRIES_AUTO};
}

static void forget_query(opening *job)
{
    rf_program_release(job->program);
    rf_filter_free(&job->filter);
    rf_selection_release(job->kept);
    rf_selection_release(job->all_rows);
    job->program = NULL;
    job->kept = job->all_rows = NULL;
}

static void free_opening(opening *job)
{
    forget_query(job);
    for (size_t i = 0; i < job->record_count; i++)
        rf_record_free(&job->records[i]);
    rf_free(job->records);
    rf_bytes_free(&job->index);
    rf_arena_free(&job->arena);
    rf_schema_cache_close(job->schemas);
    if (job->files)
        rf_source_release(&job->files->source);
}

/* ---- The index ---- */

static rf_status blame_index(opening *job, rf_error *error)
{
    const char *shown = rf_public_path(job->options->index, &job->arena);
    return shown ? rf_error_prefix(error, "index %s", shown) : rf_out_of_memory(error);
}

static rf_status read_index(opening *job, rf_error *error)
{
    rf_files *files = job->files;
    const char *location;
    RF_TRY(rf_locate(job->options->index, &job->arena, &location, error));
    if (!(files->index_location = rf_copy_text(location)))
        return rf_out_of_memory(error);
    if (job->options->snapshot.size > 0)
        return RF_OK;
    job->index_location = location;
    const rf_status status =
        rf_read_whole(files->storage, job->index_location, MAX_INDEX_BYTES, &job->index, error);
    if (status == RF_NOT_FOUND || (status == RF_OK && job->index.size == 0))
        return RF_OK;
    RF_TRY(status);
    const size_t start = (size_t)rf_min((int64_t)job->index.size, RF_SERIAL_MAGIC_SIZE);
    if (memcmp(job->index.data, RF_RECORD_MAGIC, start) != 0) {
        rf_error_set(error, RF_INVALID,
                     "this file is not a rowfeed index, so it is left as it is. Delete it, or give "
                     "index another path.");
        return blame_index(job, error);
    }
    const rf_status parsed = rf_record_parse(&job->index, &job->records[INDEX], error);
    return parsed == RF_DAMAGED ? RF_OK : parsed;
}

/* Whether there is a filter whose result an index may keep. */
static bool has_named_filter(const opening *job)
{
    return job->filter.tested && rf_program_is_named(job->filter.tested->program);
}

static rf_status write_index(opening *job, rf_error *error)
{
    const rf_record_contents contents = {.files = job->files,
                                         .parts = 1,
                                         .footers = true,
                                         .kept = has_named_filter(job) ? job->kept : NULL,
                                         .earlier = &job->records[INDEX],
                                         .spent_key = job->filter.key};
    rf_bytes bytes = {0};
    RF_TRY(rf_record_write(&contents, &bytes, error));
    const rf_status status =
        rf_write_whole(job->files->storage, job->index_location, bytes.data, bytes.size, error);
    rf_bytes_free(&bytes);
    return status == RF_OK ? RF_OK : rf_error_prefix(error, "the index was not saved");
}

/* ---- The steps ---- */

/* Damage in an index only means that the work is done again. */
static rf_status judge_record(opening *job, size_t record, rf_status status, rf_error *error)
{
    if (status == RF_OK || status == RF_NO_MEMORY)
        return status;
    if (record != INDEX)
        return rf_error_prefix(error, "%s", record == SNAPSHOT ? "snapshot" : "survey");
    rf_record_free(&job->records[INDEX]);
    job->index_is_stale = true;
    return RF_OK;
}

static rf_status parse_records(opening *job, rf_error *error)
{
    const rf_dataset_options *options = job->options;
    job->records = rf_alloc(FIRST_SURVEY + options->survey_count, sizeof *job->records);
    if (!job->records)
        return rf_out_of_memory(error);
    job->record_count = FIRST_SURVEY + options->survey_count;
    for (size_t i = options->snapshot.size > 0 ? SNAPSHOT : FIRST_SURVEY; i < job->record_count;
         i++) {
        const rf_bytes *bytes =
            i == SNAPSHOT ? &options->snapshot : &options->surveys[i - FIRST_SURVEY];
        RF_TRY(judge_record(job, i, rf_record_parse(bytes, &job->records[i], error), error));
    }
    return options->index ? read_index(job, error) : RF_OK;
}

static rf_status list_files(opening *job, rf_error *error)
{
    if (job->options->snapshot.size == 0)
        return rf_files_list(job->files, job->options, NULL, error);
    rf_listing known = {0};
    rf_status status = rf_record_listing(&job->records[SNAPSHOT], &known, error);
    if (status == RF_OK && known.count == 0 && !job->options->manifest)
        status = rf_fail(error, RF_INVALID, "it does not say where its files are.");
    if (status == RF_OK)
        status = rf_files_list(job->files, job->options, &known, error);
    rf_listing_free(&known);
    return judge_record(job, SNAPSHOT, status, error);
}

/* Lists the files, and gives them the footers that the records have. */
static rf_status begin(opening *job, rf_error *error)
{
    RF_TRY(rf_files_new(job->options, &job->files, error));
    RF_TRY(rf_schema_cache_open(&job->schemas, error));
    RF_TRY(parse_records(job, error));
    rf_files *files = job->files;
    files->keeps_footers_whole = job->index_location != NULL; /* An index serves any query. */
    RF_TRY(list_files(job, error));
    size_t needed = 0;
    for (size_t i = 0; i < files->open_count; i++)
        needed += !files->open[i]->ruled_out;
    size_t surveyed = 0;
    for (size_t i = 0; i < job->record_count; i++) {
        size_t known = 0;
        const rf_status status =
            rf_record_give_footers(&job->records[i], files, job->schemas, &known, error);
        RF_TRY(judge_record(job, i, status, error));
        if (i == INDEX)
            job->index_is_stale |= known < needed;
        else
            surveyed += known;
    }
    job->has_surveyed_footers = surveyed >= needed && job->record_count > FIRST_SURVEY;
    if (job->options->snapshot.size > 0)
        rf_files_keep_known(files);
    return RF_OK;
}

/* The query's outputs, or else every column that is not hidden. */
static rf_status compile_outputs(opening *job, const rf_scope *scope, rf_error *error)
{
    const rf_query *query = &job->options->query;
    if (query->columns)
        return rf_program_compile(scope, query->columns, query->column_count, &job->program, error);
    const rf_catalog *catalog = &job->files->catalog;
    rf_output *outputs = rf_arena_alloc(&job->arena, catalog->column_count + 1, sizeof *outputs);
    if (!outputs)
        return rf_out_of_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < catalog->column_count; i++)
        if (!catalog->columns[i].hidden)
            outputs[count++].name = catalog->columns[i].name;
    return rf_program_compile(scope, outputs, count, &job->program, error);
}

/* Compiles the outputs and the filter, so that a mistake in either shows before rows are read. */
static rf_status compile(opening *job, rf_error *error)
{
    const rf_query *query = &job->options->query;
    const rf_source *source = &job->files->source;
    forget_query(job);
    RF_TRY(rf_files_complete(job->files, job->schemas, job->options, error));
    RF_TRY(rf_selection_whole(source, &job->all_rows, error));
    const rf_scope scope = rf_scope_of(job->options, source->schema);
    RF_TRY(compile_outputs(job, &scope, error));
    if (!query->where)
        return RF_OK;
    RF_TRY(rf_filter_init(&job->filter, source, job->all_rows, &scope, query->where, error));
    for (size_t i = 0; i < job->record_count; i++) {
        bool found = false;
        const rf_status status =
            rf_record_give_masks(&job->records[i], job->files, &job->filter, &found, error);
        RF_TRY(judge_record(job, i, status, error));
        if (i == INDEX)
            job->index_lacks_filter = !found && has_named_filter(job);
    }
    return RF_OK;
}

/* Whether the failure may go away with the change that this makes. */
static bool try_otherwise(rf_files *files, rf_status status)
{
    if (status == RF_OK || status == RF_NO_MEMORY || status == RF_CANCELLED || !files->maps)
        return false;
    if (status == RF_UNSUPPORTED && files->catalog.filters_int96 && !files->filters_in_micros) {
        files->filters_in_micros = true;
        return true;
    }
    return !files->is_pruned && rf_files_prune_list(files);
}

/* Compiles, and evaluates a share of the filter. A failure is first blamed on INT96 dates that
 * overflow, and on files that are ruled out. */
static rf_status run_query(opening *job, int part, int parts, rf_error *error)
{
    rf_status status;
    do {
        status = compile(job, error);
        if (status == RF_OK && job->filter.tested)
            status = rf_filter_evaluate(&job->filter, part, parts, &job->options->work, error);
    } while (try_otherwise(job->files, status));
    return status;
}

/* A snapshot also has the results of the queries that followed opening, for their repetition. */
static rf_status keep_later_filters(opening *job, rf_error *error)
{
    if (job->records[SNAPSHOT].filter_count <= (job->kept ? 1 : 0))
        return RF_OK;
    const rf_record_contents contents = {.files = job->files,
                                         .parts = 1,
                                         .earlier = &job->records[SNAPSHOT],
                                         .spent_key = job->filter.key};
    return rf_record_write(&contents, &job->files->later_filters, error);
}

static rf_status open_dataset(opening *job, rf_dataset **dataset, rf_error *error)
{
    const rf_work *work = &job->options->work;
    RF_TRY(begin(job, error));
    rf_files *files = job->files;
    RF_TRY(run_query(job, 0, 1, error));
    if (job->filter.tested)
        RF_TRY(rf_filter_finish(&job->filter, work, &job->kept, error));
    RF_TRY(keep_later_filters(job, error));
    RF_TRY(rf_dataset_assemble(&files->source, job->kept ? job->kept : job->all_rows,
                               rf_program_retain(job->program), dataset, error));
    (*dataset)->bytes_read = files->opening.bytes + job->filter.io.bytes;
    RF_TRY(rf_dataset_check_sources(*dataset, error));
    if (job->index_location && (job->index_is_stale || job->index_lacks_filter ||
                                (files->footers_read > 0 && !files->is_pruned)))
        RF_TRY(write_index(job, error));
    if (files->catalog.warning && job->options->snapshot.size == 0)
        rf_warn("%s", files->catalog.warning);
    return rf_files_trim_footers(files, error);
}

rf_status rf_dataset_open(const rf_dataset_options *options, rf_dataset **dataset, rf_error *error)
{
    opening job = {.options = options};
    rf_dataset *made = NULL;
    const rf_status status = open_dataset(&job, &made, error);
    free_opening(&job);
    if (status == RF_OK)
        *dataset = made;
    else
        rf_dataset_close(made);
    return status;
}

static rf_status take_survey(opening *job, int part, int parts, rf_bytes *survey, rf_error *error)
{
    RF_TRY(begin(job, error));
    if (part < 0 || part >= parts)
        return rf_fail(error, RF_INVALID, "a survey in %d parts has no part %d.", parts, part);
    const rf_work *work = &job->options->work;
    rf_record_contents contents = {.files = job->files, .part = part, .parts = parts};
    contents.footers = !job->has_surveyed_footers;
    if (contents.footers) {
        RF_TRY(rf_files_read_footers(job->files, job->schemas, part, parts, work, error));
    } else if (job->options->query.where) {
        RF_TRY(run_query(job, part, parts, error));
        contents.filter = &job->filter;
    }
    return rf_record_write(&contents, survey, error);
}

rf_status rf_dataset_survey(const rf_dataset_options *options, int part, int parts,
                            rf_bytes *survey, rf_error *error)
{
    opening job = {.options = options};
    const rf_status status = take_survey(&job, part, parts, survey, error);
    free_opening(&job);
    return status;
}

rf_status rf_dataset_snapshot(const rf_dataset *dataset, rf_bytes *snapshot, rf_error *error)
{
    const rf_record_contents contents = {.files = rf_as_files(dataset->source),
                                         .parts = 1,
                                         .footers = true,
                                         .locations = true,
                                         .kept = dataset->selection};
    if (!contents.files)
        return rf_fail(error, RF_INVALID,
                       "only a dataset that reads Parquet files has a snapshot.");
    return rf_record_write(&contents, snapshot, error);
}

static rf_status describe_listing(const rf_files *files, rf_bytes *json, rf_error *error)
{
    rf_builder out = {0};
    rf_builder_print(&out, "[");
    for (size_t i = 0; i < files->open_count; i++) {
        const rf_entry *entry = &files->open[i]->entry;
        rf_builder_print(&out, "%s{\"path\": ", i > 0 ? ", " : "");
        rf_json_add_string(&out, entry->path, strlen(entry->path));
        rf_builder_print(&out, ", \"size\": %lld, \"version\": ", (long long)entry->size);
        rf_json_add_string(&out, entry->version, strlen(entry->version));
        rf_builder_print(&out, "}");
    }
    rf_builder_print(&out, "]");
    return rf_builder_finish(&out, json, error);
}

rf_status rf_dataset_list(const rf_dataset_options *options, rf_bytes *json, rf_error *error)
{
    rf_files *files = NULL;
    RF_TRY(rf_files_new(options, &files, error));
    rf_status status = rf_files_list(files, options, NULL, error);
    if (status == RF_OK)
        status = describe_listing(files, json, error);
    rf_source_release(&files->source);
    return status;
}
