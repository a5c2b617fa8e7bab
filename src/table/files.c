/* From a listing to a source: footers, read side by side, and the row groups of all in a row. */
#include "table/files.h"

#include <string.h>

#include "base/random.h"
#include "io/file.h"

/* A footer is a small read, so even a local disk, or a network file system, gains from several. */
enum { LOCAL_FOOTER_THREADS = 8 };

static void destroy(rf_source *source)
{
    rf_files *files = (rf_files *)source;
    for (int32_t column = 0; files->maps && column < source->schema->field_count; column++) {
        rf_page_maps *maps = files->maps[column];
        for (int64_t group = 0; maps && group < source->group_count; group++)
            rf_page_maps_free(&maps[group]);
        rf_free(maps);
    }
    rf_free((const void *)files->maps);
    rf_bytes_free(&files->later_filters);
    rf_free(files->index_location);
    rf_catalog_free(&files->catalog);
    for (size_t i = 0; files->footers && i < files->listing.count; i++)
        rf_footer_close(files->footers[i]);
    rf_free((const void *)files->footers);
    rf_listing_free(&files->listing);
    rf_storage_release(files->storage);
    rf_free(files);
}

rf_stored rf_files_locate(const rf_files *files, int32_t column, int64_t group)
{
    const size_t file = (size_t)files->source.group_files[group];
    const rf_whereabouts found = rf_catalog_find(&files->catalog, file, column);
    const rf_footer *footer = files->footers[file];
    return (rf_stored){
        .file = file,
        .entry = &files->listing.entries[file],
        .footer = footer,
        .group = (int32_t)(group - files->first_groups[file]),
        .node = found.field >= 0 ? &footer->schema->columns[found.field] : NULL,
        .field = found.field,
        .folder = found.folder,
    };
}

rf_status rf_stored_chunk(const rf_stored *stored, int32_t leaf, rf_chunk *chunk, rf_error *error)
{
    leaf += stored->node->first_leaf;
    if (rf_footer_chunk(stored->footer, stored->group, leaf, chunk, error) != RF_OK)
        return rf_error_prefix(error, "%s", stored->entry->path);
    return RF_OK;
}

static rf_status check(const rf_source *source, int32_t column, const int64_t *groups,
                       int64_t group_count, rf_error *error)
{
    for (int64_t i = 0; i < group_count; i++) {
        if (i > 0 && source->group_files[groups[i]] == source->group_files[groups[i - 1]])
            continue;
        const rf_stored stored = rf_files_locate((const rf_files *)source, column, groups[i]);
        if (stored.node && rf_footer_check_column(stored.footer, stored.field, error) != RF_OK)
            return rf_error_prefix(error, "%s", stored.entry->path);
    }
    return RF_OK;
}

static bool has_nulls(const rf_source *source, int32_t column, int64_t group)
{
    const rf_stored stored = rf_files_locate((const rf_files *)source, column, group);
    if (!stored.node)
        return !stored.folder || !stored.folder->text;
    if (stored.node->type->kind == RF_NULL)
        return true;
    rf_chunk chunk;
    rf_error ignored;
    return rf_is_flat(stored.node->type) && stored.node->definition > 0 &&
           rf_stored_chunk(&stored, 0, &chunk, &ignored) == RF_OK && chunk.null_count > 0;
}

static int64_t count_items(const rf_source *source, int32_t column, int64_t group)
{
    const rf_stored stored = rf_files_locate((const rf_files *)source, column, group);
    rf_chunk chunk;
    rf_error ignored; /* Reading meets it again. */
    if (!stored.node || stored.node->type->kind != RF_LIST ||
        !rf_is_flat(stored.node->children->type) ||
        rf_stored_chunk(&stored, 0, &chunk, &ignored) != RF_OK)
        return -1;
    const int64_t items = rf_chunk_level_count(&chunk, stored.node->children->slot_definition,
                                               chunk.leaf->max_definition);
    /* These two count empty and null lists among the nulls. Other writers differ. */
    const char *writer = stored.footer->created_by;
    const bool counts_empty = strncmp(writer, "parquet-cpp", strlen("parquet-cpp")) == 0 ||
                              strncmp(writer, "parquet-mr", strlen("parquet-mr")) == 0;
    return items < 0 && counts_empty && chunk.null_count >= 0 ? chunk.value_count - chunk.null_count
                                                              : items;
}

static const rf_source_functions functions = {
    .destroy = destroy,
    .estimate = rf_files_estimate,
    .open_scan = rf_files_open_scan,
    .close_scan = rf_files_close_scan,
    .read = rf_files_read,
    .fetch = rf_files_fetch,
    .prefetch = rf_files_prefetch,
    .park = rf_files_park,
    .trim = rf_files_trim,
    .rest = rf_files_rest,
    .check = check,
    .has_nulls = has_nulls,
    .count_items = count_items,
    .prune = rf_files_prune,
};

const rf_files *rf_as_files(const rf_source *source)
{
    return source->functions == &functions ? (const rf_files *)source : NULL;
}

rf_status rf_files_new(const rf_dataset_options *options, rf_files **files, rf_error *error)
{
    rf_storage *storage = NULL;
    RF_TRY(rf_storage_open(options->store, options->retries, &storage, error));
    *files = rf_alloc(1, sizeof **files);
    if (!*files) {
        rf_storage_release(storage);
        return rf_out_of_memory(error);
    }
    (*files)->source.functions = &functions;
    (*files)->source.references = 1;
    (*files)->storage = storage;
    return RF_OK;
}

rf_status rf_files_list(rf_files *files, const rf_dataset_options *options, rf_error *error)
{
    if (options->limit_files == 0 || options->limit_files < -1)
        return rf_fail(error, RF_INVALID, "limit_files is %lld, but must be at least 1.",
                       (long long)options->limit_files);
    const rf_listing_request request = {.paths = options->paths,
                                        .path_count = options->path_count,
                                        .kind = &rf_parquet_files,
                                        .root = options->root,
                                        .work = &options->work,
                                        .only = options->only,
                                        .only_count = options->only_count};
    RF_TRY(rf_list(files->storage, &request, &files->listing, error));
    if (options->limit_files > 0 && (uint64_t)options->limit_files < files->listing.count)
        files->listing.count = (size_t)options->limit_files;
    files->footers = (rf_footer **)rf_alloc(files->listing.count, sizeof(rf_footer *));
    return files->footers ? RF_OK : rf_out_of_memory(error);
}

static bool any_in_store(const rf_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++) {
        if (rf_is_url(listing->entries[i].location))
            return true;
    }
    return false;
}

typedef struct footer_job {
    rf_files *files;
    rf_schema_cache *schemas;
    size_t *absent;
} footer_job;

static rf_status read_footer(void *context, int64_t item, int worker, rf_error *error)
{
    (void)worker;
    const footer_job *job = context;
    rf_files *files = job->files;
    const size_t at = job->absent[item];
    rf_file file;
    rf_file_init(&file, files->storage, &files->listing.entries[at], &files->opening);
    rf_footer *footer = NULL;
    const rf_status status = rf_footer_read(&file.source, job->schemas, &footer, error);
    rf_file_close(&file);
    if (status != RF_OK)
        return rf_error_prefix(error, "%s", files->listing.entries[at].path);
    files->footers[at] = footer;
    return RF_OK;
}

rf_status rf_files_read_footers(rf_files *files, rf_schema_cache *schemas, int part, int parts,
                                const rf_work *work, rf_error *error)
{
    const footer_job job = {files, schemas, rf_alloc(files->listing.count, sizeof(size_t))};
    if (!job.absent)
        return rf_out_of_memory(error);
    int64_t count = 0;
    for (size_t i = (size_t)part; i < files->listing.count; i += (size_t)parts) {
        if (!files->footers[i])
            job.absent[count++] = i;
    }
    rf_work wide = *work;
    if (any_in_store(&files->listing))
        wide.threads = (int)rf_max(wide.threads, RF_FETCH_THREADS);
    else if (wide.threads == 0)
        wide.threads = (int)rf_max(rf_thread_count(0), rf_min(count / 16, LOCAL_FOOTER_THREADS));
    const rf_status status =
        rf_parallel_for(count, read_footer, (void *)&job, &wide, "footers", error);
    rf_free(job.absent);
    return status;
}

static rf_status line_up_groups(rf_files *files, rf_error *error)
{
    rf_source *source = &files->source;
    rf_arena *arena = &files->listing.arena;
    size_t group_count = 0;
    for (size_t i = 0; i < files->listing.count; i++)
        group_count += (size_t)files->footers[i]->group_count;
    const char **paths = (const char **)rf_arena_alloc(arena, files->listing.count, sizeof *paths);
    int64_t *starts = rf_arena_alloc(arena, group_count + 1, sizeof *starts);
    int64_t *group_files = rf_arena_alloc(arena, group_count + 1, sizeof *group_files);
    uint64_t *ids = rf_arena_alloc(arena, group_count + 1, sizeof *ids);
    files->first_groups = rf_arena_alloc(arena, files->listing.count, sizeof(int64_t));
    if (!paths || !starts || !group_files || !ids || !files->first_groups)
        return rf_out_of_memory(error);
    int64_t group = 0;
    for (size_t i = 0; i < files->listing.count; i++) {
        const rf_footer *footer = files->footers[i];
        paths[i] = files->listing.entries[i].path;
        files->first_groups[i] = group;
        if (footer->rows > RF_MAX_ROWS - starts[group])
            return rf_fail(error, RF_UNSUPPORTED, "%s: the files claim more than 2^56 rows in all.",
                           paths[i]);
        const char *name = files->listing.entries[i].name;
        const uint64_t file_id =
            rf_hash_bytes(rf_derive(footer->hash, (uint64_t)footer->file_size), name, strlen(name));
        for (int32_t k = 0; k < footer->group_count; k++, group++) {
            ids[group] = rf_derive(file_id, (uint64_t)k);
            starts[group + 1] = starts[group] + rf_group_rows(footer, k);
            group_files[group] = (int64_t)i;
        }
    }
    source->group_count = group;
    source->group_starts = starts;
    source->group_files = group_files;
    source->group_ids = ids;
    source->file_count = files->listing.count;
    source->paths = paths;
    return RF_OK;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return rf_hash_bytes(hash, text, strlen(text));
}

static void identify(rf_files *files, const rf_dataset_options *options)
{
    uint64_t portable = 0, footers = 0;
    uint64_t versions = hash_text(options->missing_as_null, options->root ? options->root : "");
    for (size_t i = 0; i < files->listing.count; i++) {
        const rf_entry *entry = &files->listing.entries[i];
        const rf_footer *footer = files->footers[i];
        portable = rf_derive(hash_text(portable, entry->name), (uint64_t)entry->size);
        portable = rf_hash_bytes(portable, footer->group_starts,
                                 ((size_t)footer->group_count + 1) * sizeof(int64_t));
        versions = hash_text(hash_text(versions, entry->path), entry->version);
        footers = rf_derive(footers, footer->hash);
    }
    files->source.identity = (rf_identity){
        .where = "", .file_count = (int64_t)files->listing.count, .files_hash = portable};
    files->source.footers_hash = footers;
    /* A footer tells apart most files that were rewritten within one tick of the clock. */
    files->source.fingerprint = rf_derive(rf_derive(portable, versions), footers);
}

rf_status rf_files_complete(rf_files *files, const rf_dataset_options *options, rf_error *error)
{
    RF_TRY(rf_catalog_build(&files->catalog, files->listing.entries, files->footers,
                            files->listing.count, options->missing_as_null, error));
    files->source.schema = files->catalog.schema;
    files->source.kind = any_in_store(&files->listing) ? RF_SOURCE_STORE : RF_SOURCE_FILES;
    RF_TRY(line_up_groups(files, error));
    identify(files, options);
    const size_t columns = (size_t)files->catalog.schema->field_count;
    files->maps = (_Atomic(rf_page_maps *) *)rf_alloc(columns + 1, sizeof *files->maps);
    return files->maps ? RF_OK : rf_out_of_memory(error);
}

static rf_status fill(rf_files *files, const rf_dataset_options *options, rf_error *error)
{
    RF_TRY(rf_files_list(files, options, error));
    rf_schema_cache *schemas = NULL;
    RF_TRY(rf_schema_cache_open(&schemas, error));
    const rf_status status = rf_files_read_footers(files, schemas, 0, 1, &options->work, error);
    rf_schema_cache_close(schemas);
    return status == RF_OK ? rf_files_complete(files, options, error) : status;
}

rf_status rf_files_open(const rf_dataset_options *options, rf_files **files, rf_error *error)
{
    rf_files *made = NULL;
    RF_TRY(rf_files_new(options, &made, error));
    if (fill(made, options, error) != RF_OK) {
        rf_source_release(&made->source);
        return error->status;
    }
    *files = made;
    return RF_OK;
}
