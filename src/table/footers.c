/* From a list of files to their footers, read side by side. Files that `where` rules out are not
 * opened if the list is pruned, and otherwise lose their say as soon as they cause trouble. */
#include <stdio.h>
#include <string.h>

#include "base/warning.h"
#include "column/arrow.h"
#include "io/file.h"
#include "io/names.h"
#include "table/files.h"

enum {
    /* A footer is a small read, so even a local disk, or a network file system, gains from several.
     */
    LOCAL_FOOTER_THREADS = 8,
    /* With every file ruled out, one must still tell the columns. The last may be half written. */
    SCHEMA_CANDIDATES = 4,
    MANY_RULED_OUT = 100
};

#define SLOW_NANOSECONDS INT64_C(2000000000)
#define SLOW_BYTES (256 * RF_MIB)

rf_scope rf_scope_of(const rf_dataset_options *options, const rf_type *source)
{
    return (rf_scope){source, .tables = options->query.tables,
                      .table_count = options->query.table_count, .functions = options->functions,
                      .function_count = options->function_count};
}

/* ---- Which files are open ---- */

static bool has_logged_columns(const rf_files *files)
{
    return files->list.manifest && files->list.manifest->columns;
}

static void choose(rf_files *files)
{
    const rf_file_list *list = &files->list;
    files->open_count = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!files->is_pruned || !list->files[i].ruled_out)
            files->open[files->open_count++] = &list->files[i];
    if (files->open_count > 0 || has_logged_columns(files))
        return;
    for (size_t i = list->count; i-- > 0 && files->open_count == 0;)
        if (list->files[i].footer)
            files->open[files->open_count++] = &list->files[i];
    const size_t candidates =
        files->open_count ? 0 : (size_t)rf_min((int64_t)list->count, SCHEMA_CANDIDATES);
    for (size_t i = list->count - candidates; i < list->count; i++)
        files->open[files->open_count++] = &list->files[i];
}

bool rf_files_prune_list(rf_files *files)
{
    const size_t before = files->open_count;
    files->is_pruned = true;
    choose(files);
    return files->open_count < before;
}

void rf_files_keep_known(rf_files *files)
{
    files->is_pruned = true;
    files->open_count = 0;
    for (size_t i = 0; i < files->list.count; i++)
        if (files->list.files[i].footer)
            files->open[files->open_count++] = &files->list.files[i];
}

static rf_status rule_out(rf_files *files, const rf_dataset_options *options, const rf_type *types,
                          rf_error *error)
{
    const rf_scope scope = rf_scope_of(options, NULL);
    if (options->query.where)
        RF_TRY(
            rf_rule_out(&files->list, &scope, options->query.where, types, &files->ruling, error));
    for (size_t i = 0, next = 0; options->prune && options->only_count > 0 && i < files->list.count;
         i++) {
        rf_table_file *file = &files->list.files[i];
        const bool is_kept =
            next < options->only_count && strcmp(file->entry.path, options->only[next]) == 0;
        file->ruled_out |= !is_kept;
        next += is_kept;
    }
    choose(files);
    return rf_file_list_examine(&files->list, files->storage, files->open, files->open_count,
                                &options->work, error);
}

/* ---- Which columns footers keep ---- */

typedef struct id_key {
    char text[16];
} id_key;

/* No name has a capital letter once it is folded. */
static id_key key_of_id(int32_t id)
{
    id_key key = {0};
    (void)snprintf(key.text, sizeof key.text, "ID%d", id);
    return key;
}

static rf_status find_used_fields(rf_files *files, rf_error *error)
{
    rf_map *used = &files->used_fields;
    for (size_t i = 0; i < files->usage.places.count; i++)
        RF_TRY(rf_map_add_folded(used, files->usage.columns[i]->name, 0, NULL, error));
    /* Partition keys have their types settled even if unused, since a dataset can be cut by them.
     */
    for (size_t i = 0; i < files->list.count; i++)
        for (int32_t k = 0; k < files->list.files[i].partition_count; k++)
            RF_TRY(rf_map_add_folded(used, files->list.files[i].partitions[k].key, 0, NULL, error));
    for (int32_t i = 0; files->list.manifest && i < files->list.manifest->column_count; i++) {
        const rf_table_field *column = &files->list.manifest->columns[i];
        if (rf_map_find_folded(used, column->name) < 0)
            continue;
        if (column->has_id)
            RF_TRY(rf_map_add(used, key_of_id(column->id).text, sizeof(id_key), 0, NULL, error));
        for (size_t k = 0; k < column->stored_name_count; k++)
            RF_TRY(rf_map_add_folded(used, column->stored_names[k], 0, NULL, error));
    }
    return RF_OK;
}

static bool is_used(const rf_files *files, const rf_schema *schema, int32_t field)
{
    const rf_schema_node *node = &schema->columns[field];
    return files->usage.all ||
           rf_map_find_folded(&files->used_fields, schema->type->fields[field].name) >= 0 ||
           (node->has_id && has_logged_columns(files) &&
            rf_map_find(&files->used_fields, key_of_id(node->id).text, sizeof(id_key)) >= 0);
}

/* Trimming copies the rest, so it is done where it drops most. */
static rf_status trim(const rf_files *files, rf_footer **footer, rf_error *error)
{
    if (files->usage.all)
        return RF_OK;
    const rf_schema *schema = (*footer)->schema;
    bool *wanted = rf_alloc((size_t)schema->type->field_count + 1, sizeof *wanted);
    if (!wanted)
        return rf_out_of_memory(error);
    int64_t leaves = 0;
    for (int32_t i = 0; i < schema->type->field_count; i++) {
        wanted[i] = is_used(files, schema, i);
        leaves += wanted[i] ? schema->columns[i].leaf_count : 0;
    }
    const rf_status status =
        2 * leaves < schema->leaf_count ? rf_footer_trim(footer, wanted, error) : RF_OK;
    rf_free(wanted);
    return status;
}

rf_status rf_files_trim_footers(rf_files *files, rf_error *error)
{
    for (size_t i = 0; files->keeps_footers_whole && i < files->open_count; i++)
        RF_TRY(trim(files, &files->open[i]->footer, error));
    files->keeps_footers_whole = false;
    return RF_OK;
}

rf_status rf_files_adopt_footer(const rf_files *files, rf_table_file *file, rf_footer *footer,
                                rf_error *error)
{
    for (int32_t i = 0; i < footer->schema->type->field_count; i++) {
        if (!rf_footer_has_column(footer, i) && is_used(files, footer->schema, i)) {
            rf_footer_close(footer);
            return RF_OK;
        }
    }
    file->footer = footer;
    return files->keeps_footers_whole ? RF_OK : trim(files, &file->footer, error);
}

/* ---- The steps ---- */

static rf_status import_schema(rf_files *files, const struct ArrowSchema *schema, rf_error *error)
{
    if (rf_import_type(schema, &files->usage.arena, &files->declared, error) != RF_OK)
        return rf_error_prefix(error, "schema");
    if (files->declared->kind != RF_STRUCT)
        return rf_fail(error, RF_INVALID, "schema must be a struct, with a field for each column.");
    return RF_OK;
}

rf_status rf_files_list(rf_files *files, const rf_dataset_options *options, const rf_listing *known,
                        rf_error *error)
{
    RF_TRY(rf_usage_of_query(&options->query, &files->usage, error));
    if (options->schema)
        RF_TRY(import_schema(files, options->schema, error));
    RF_TRY(rf_file_list_open(files->storage, options, known, &files->list, error));
    RF_TRY(find_used_fields(files, error));
    files->open =
        (rf_table_file **)rf_arena_alloc(&files->list.arena, files->list.count + 1, sizeof(void *));
    if (!files->open)
        return rf_out_of_memory(error);
    files->is_pruned = options->prune || options->manifest;
    if (!known)
        return rule_out(files, options, files->declared, error);
    choose(files);
    return RF_OK;
}

typedef struct footer_job {
    rf_files *files;
    rf_schema_cache *schemas;
    rf_table_file **absent;
} footer_job;

static rf_status read_footer(void *context, int64_t item, int worker, rf_error *error)
{
    (void)worker;
    const footer_job *job = context;
    rf_table_file *listed = job->absent[item];
    rf_file file;
    rf_file_init(&file, job->files->storage, &listed->entry, &job->files->opening);
    rf_footer *footer = NULL;
    const rf_status status = rf_footer_read(&file.source, job->schemas, &footer, error);
    rf_file_close(&file);
    job->files->footers_read += status == RF_OK;
    if (status == RF_OK)
        return rf_files_adopt_footer(job->files, listed, footer, error);
    if (listed->ruled_out && status != RF_NO_MEMORY && status != RF_CANCELLED)
        return RF_OK;
    if (status == RF_DAMAGED && rf_is_text_table(listed->entry.path)) {
        rf_error_set(error, RF_DAMAGED, "this is not a Parquet file.");
        rf_suggest_conversion(listed->entry.path, error);
    }
    return rf_error_prefix(error, "%s", listed->entry.path);
}

static void suggest_pruning(const rf_files *files, size_t ruled_out, int64_t started)
{
    if (ruled_out >= MANY_RULED_OUT && 2 * ruled_out >= files->open_count &&
        (rf_now() - started >= SLOW_NANOSECONDS || files->opening.bytes >= SLOW_BYTES))
        rf_warn("opening read the footers of %zu files whose folders where rules out. Pass "
                "prune=True to leave them unopened.",
                ruled_out);
}

rf_status rf_files_read_footers(rf_files *files, rf_schema_cache *schemas, int part, int parts,
                                const rf_work *work, rf_error *error)
{
    const footer_job job = {files, schemas,
                            (rf_table_file **)rf_alloc(files->open_count + 1, sizeof(void *))};
    if (!job.absent)
        return rf_out_of_memory(error);
    int64_t count = 0;
    size_t ruled_out = 0;
    bool in_store = false;
    for (size_t i = (size_t)part; i < files->open_count; i += (size_t)parts) {
        if (files->open[i]->footer)
            continue;
        job.absent[count++] = files->open[i];
        ruled_out += files->open[i]->ruled_out ? (size_t)parts : 0;
        in_store |= rf_is_url(files->open[i]->entry.location);
    }
    rf_work wide = *work;
    if (in_store)
        wide.threads = (int)rf_max(wide.threads, RF_FETCH_THREADS);
    else if (wide.threads == 0)
        wide.threads = (int)rf_max(rf_thread_count(0), rf_min(count / 16, LOCAL_FOOTER_THREADS));
    const int64_t started = rf_now();
    const rf_status status =
        count > 0 ? rf_parallel_for(count, read_footer, (void *)&job, &wide, "footers", error)
                  : RF_OK;
    rf_free((const void *)job.absent);
    if (status == RF_OK && part == 0)
        suggest_pruning(files, ruled_out, started);
    return status;
}

static bool lacks_footer(const rf_files *files)
{
    for (size_t i = 0; i < files->open_count; i++)
        if (!files->open[i]->footer)
            return true;
    return false;
}

static rf_status read_and_assemble(rf_files *files, rf_schema_cache *schemas,
                                   const rf_dataset_options *options, rf_error *error)
{
    RF_TRY(rf_files_read_footers(files, schemas, 0, 1, &options->work, error));
    if (lacks_footer(files) || (files->is_pruned && files->ruling))
        rf_files_prune_list(files);
    if (lacks_footer(files)) { /* No file tells the columns, so one of them must say why. */
        files->open[0]->ruled_out = false;
        choose(files);
        RF_TRY(rf_files_read_footers(files, schemas, 0, 1, &options->work, error));
    }
    return rf_files_assemble(files, options, error);
}

/* A key that the files store too has their type, in which its values may compare otherwise. */
static bool ruled_by_other_types(const rf_files *files)
{
    const rf_type *schema = files->source.schema;
    for (int32_t i = 0; files->is_pruned && files->ruling && i < files->ruling->field_count; i++) {
        const rf_field *assumed = &files->ruling->fields[i];
        const int32_t column = rf_type_find(schema, assumed->name);
        if (column >= 0 && schema->fields[column].type->kind != RF_UNREADABLE &&
            !rf_type_equal(schema->fields[column].type, assumed->type))
            return true;
    }
    return false;
}

rf_status rf_files_complete(rf_files *files, rf_schema_cache *schemas,
                            const rf_dataset_options *options, rf_error *error)
{
    RF_TRY(read_and_assemble(files, schemas, options, error));
    if (files->catalog.has_conflicts && !files->is_pruned && rf_files_prune_list(files))
        RF_TRY(read_and_assemble(files, schemas, options, error));
    if (!ruled_by_other_types(files))
        return RF_OK;
    RF_TRY(rule_out(files, options, files->source.schema, error));
    return read_and_assemble(files, schemas, options, error);
}

rf_status rf_files_open(const rf_dataset_options *options, rf_files **files, rf_error *error)
{
    rf_files *made = NULL;
    rf_schema_cache *schemas = NULL;
    RF_TRY(rf_files_new(options, &made, error));
    rf_status status = rf_files_list(made, options, NULL, error);
    if (status == RF_OK)
        status = rf_schema_cache_open(&schemas, error);
    if (status == RF_OK)
        status = rf_files_complete(made, schemas, options, error);
    rf_schema_cache_close(schemas);
    if (status == RF_OK)
        *files = made;
    else
        rf_source_release(&made->source);
    return status;
}
