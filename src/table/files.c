/* From open files to a source: the row groups of all in a row, and what identifies them. */
#include "table/files.h"

#include <stdio.h>
#include <string.h>

#include "base/random.h"

static void disassemble(rf_files *files)
{
    const rf_source *source = &files->source;
    for (int32_t column = 0; files->maps && column < source->schema->field_count; column++) {
        rf_page_maps *maps = files->maps[column];
        for (int64_t group = 0; maps && group < source->group_count; group++)
            rf_page_maps_free(&maps[group]);
        rf_free(maps);
    }
    rf_free((const void *)files->maps);
    files->maps = NULL;
    rf_catalog_free(&files->catalog);
}

static void destroy(rf_source *source)
{
    rf_files *files = (rf_files *)source;
    disassemble(files);
    rf_bytes_free(&files->later_filters);
    rf_free(files->index_location);
    for (size_t i = 0; i < files->list.count; i++)
        rf_footer_close(files->list.files[i].footer);
    rf_file_list_free(&files->list);
    rf_map_free(&files->used_fields);
    rf_usage_free(&files->usage);
    rf_storage_release(files->storage);
    rf_free(files);
}

rf_stored rf_files_locate(const rf_files *files, int32_t column, int64_t group)
{
    const size_t place = (size_t)files->source.group_files[group];
    const rf_table_file *file = files->open[place];
    const rf_whereabouts found = rf_catalog_find(&files->catalog, file, place, column);
    return (rf_stored){
        .file = place,
        .entry = &file->entry,
        .footer = file->footer,
        .group = (int32_t)(group - files->first_groups[place]),
        .node = found.node,
        .field = found.field,
        .constant = found.constant,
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
        return !stored.constant || !stored.constant->text;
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
    .narrow_scan = rf_files_narrow_scan,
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

/* ---- Deleted rows ---- */

static bool is_deleted(rf_slice deleted, int64_t row)
{
    return (size_t)(row / 8) < deleted.size && (deleted.data[row / 8] >> row % 8 & 1);
}

/* Leaves `*live` NULL if none of the `count` rows from `first` on is deleted. */
static rf_status find_live_rows(rf_slice deleted, int64_t first, int64_t count, rf_arena *arena,
                                const uint64_t **live, rf_error *error)
{
    uint64_t *bits = NULL;
    const int64_t stop = rf_min(first + count, (int64_t)deleted.size * 8);
    for (int64_t row = first; row < stop; row += deleted.data[row / 8] ? 1 : 8 - row % 8) {
        if (!is_deleted(deleted, row))
            continue;
        if (!bits) {
            if (!(bits = rf_arena_alloc(arena, (size_t)count / 64 + 1, sizeof *bits)))
                return rf_out_of_memory(error);
            memset(bits, 0xff, (size_t)count / 64 * sizeof *bits);
            bits[count / 64] = (UINT64_C(1) << count % 64) - 1;
        }
        bits[(row - first) / 64] &= ~(UINT64_C(1) << (row - first) % 64);
    }
    *live = bits;
    return RF_OK;
}

static rf_status apply_deletes(const rf_table_file *file, rf_arena *arena, const uint64_t **live,
                               rf_error *error)
{
    const rf_slice deleted = file->logged ? file->logged->deleted : (rf_slice){0};
    const rf_footer *footer = file->footer;
    if (!deleted.data)
        return RF_OK;
    for (int64_t row = footer->rows; row < (int64_t)deleted.size * 8; row++)
        if (is_deleted(deleted, row))
            return rf_fail(error, RF_DAMAGED,
                           "%s: the table deletes row %lld of this file, which has only %lld. The "
                           "file is not the one that the table's log knows.",
                           file->entry.path, (long long)row, (long long)footer->rows);
    for (int32_t k = 0; k < footer->group_count; k++)
        RF_TRY(find_live_rows(deleted, footer->group_starts[k], rf_group_rows(footer, k), arena,
                              &live[k], error));
    return RF_OK;
}

/* ---- Assembling ---- */

static rf_status line_up_groups(rf_files *files, rf_error *error)
{
    rf_source *source = &files->source;
    rf_arena *arena = &files->catalog.arena;
    size_t group_count = 0;
    for (size_t i = 0; i < files->open_count; i++)
        group_count += (size_t)files->open[i]->footer->group_count;
    const char **paths = (const char **)rf_arena_alloc(arena, files->open_count + 1, sizeof *paths);
    int64_t *starts = rf_arena_alloc(arena, group_count + 1, sizeof *starts);
    int64_t *group_files = rf_arena_alloc(arena, group_count + 1, sizeof *group_files);
    uint64_t *ids = rf_arena_alloc(arena, group_count + 1, sizeof *ids);
    const uint64_t **live = (const uint64_t **)rf_arena_alloc(arena, group_count + 1, sizeof *live);
    files->first_groups = rf_arena_alloc(arena, files->open_count + 1, sizeof(int64_t));
    if (!paths || !starts || !group_files || !ids || !live || !files->first_groups)
        return rf_out_of_memory(error);
    int64_t group = 0;
    source->kind = RF_SOURCE_FILES;
    for (size_t i = 0; i < files->open_count; i++) {
        const rf_entry *entry = &files->open[i]->entry;
        const rf_footer *footer = files->open[i]->footer;
        paths[i] = entry->path;
        files->first_groups[i] = group;
        source->kind = rf_is_url(entry->location) ? RF_SOURCE_STORE : source->kind;
        if (footer->rows > RF_MAX_ROWS - starts[group])
            return rf_fail(error, RF_UNSUPPORTED, "%s: the files claim more than 2^56 rows in all.",
                           paths[i]);
        RF_TRY(apply_deletes(files->open[i], arena, live + group, error));
        const uint64_t file_id = rf_hash_bytes(rf_derive(footer->hash, (uint64_t)footer->file_size),
                                               entry->name, strlen(entry->name));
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
    source->live_rows = live;
    source->file_count = files->open_count;
    source->paths = paths;
    return RF_OK;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return rf_hash_bytes(hash, text, strlen(text));
}

static void identify(rf_files *files, const rf_dataset_options *options)
{
    const rf_manifest *manifest = files->list.manifest;
    uint64_t portable = 0, footers = 0;
    uint64_t versions = hash_text(options->missing_as_null, options->root ? options->root : "");
    for (size_t i = 0; i < files->open_count; i++) {
        const rf_entry *entry = &files->open[i]->entry;
        const rf_footer *footer = files->open[i]->footer;
        portable = rf_derive(hash_text(portable, entry->name), (uint64_t)entry->size);
        portable = rf_hash_bytes(portable, footer->group_starts,
                                 ((size_t)footer->group_count + 1) * sizeof(int64_t));
        versions = hash_text(hash_text(versions, entry->path), entry->version);
        footers = rf_derive(footers, footer->hash);
    }
    rf_identity *identity = &files->source.identity;
    *identity = (rf_identity){
        .where = "", .file_count = (int64_t)files->open_count, .files_hash = portable};
    if (manifest) {
        (void)snprintf(identity->table_version, sizeof identity->table_version, "%s",
                       manifest->version);
        versions = rf_derive(versions, manifest->hash);
    }
    files->source.footers_hash = footers;
    /* A footer tells apart most files that were rewritten within one tick of the clock. */
    files->source.fingerprint = rf_derive(rf_derive(portable, versions), footers);
}

rf_status rf_files_assemble(rf_files *files, const rf_dataset_options *options, rf_error *error)
{
    disassemble(files);
    const rf_catalog_request request = {.list = &files->list,
                                        .files = files->open,
                                        .file_count = files->open_count,
                                        .usage = &files->usage,
                                        .declared = files->declared,
                                        .missing_as_null = options->missing_as_null,
                                        .filters_in_micros = files->filters_in_micros};
    RF_TRY(rf_catalog_build(&files->catalog, &request, error));
    files->source.schema = files->catalog.schema;
    RF_TRY(line_up_groups(files, error));
    identify(files, options);
    const size_t columns = (size_t)files->catalog.schema->field_count;
    files->maps = (_Atomic(rf_page_maps *) *)rf_alloc(columns + 1, sizeof *files->maps);
    return files->maps ? RF_OK : rf_out_of_memory(error);
}
