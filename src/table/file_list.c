#include "table/file_list.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/math.h"
#include "base/threads.h"
#include "io/path.h"
#include "io/tree.h"
#include "table/splits.h"

/* A store lists a thousand objects in a request, so from here on that beats a request for each. */
enum { MANY_FILES = 64, LEAST_SHARE = 16 };

void rf_file_list_free(rf_file_list *list)
{
    rf_arena_free(&list->arena);
    *list = (rf_file_list){0};
}

const rf_partition *rf_file_partition(const rf_table_file *file, const char *key)
{
    for (int32_t i = file->partition_count - 1; i >= 0; i--)
        if (strcmp(file->partitions[i].key, key) == 0)
            return &file->partitions[i];
    return NULL;
}

rf_status rf_key_kind(const rf_file_list *list, const char *key, rf_kind *kind, rf_error *error)
{
    *kind = RF_NULL;
    rf_map first_files = {0};
    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && i < list->count; i++) {
        const rf_partition *value = rf_file_partition(&list->files[i], key);
        if (!value || list->files[i].is_empty)
            continue;
        *kind = (rf_kind)rf_max(*kind, rf_partition_kind(value));
        if (*kind != RF_INT64 || !value->text)
            continue;
        int64_t first = (int64_t)i;
        status = rf_map_add(&first_files, &value->integer, sizeof(int64_t), first, &first, error);
        if (strcmp(rf_file_partition(&list->files[first], key)->text, value->text) != 0)
            *kind = RF_STRING;
    }
    rf_map_free(&first_files);
    return status;
}

/* ---- Names ---- */

static bool is_below(const char *location, const char *folder)
{
    return strncmp(location, folder, strlen(folder)) == 0 && location[strlen(folder)] != '\0' &&
           location[rf_path_inside(folder) - 1] == '/';
}

static bool climbs(const char *path)
{
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if ((dots == path || dots[-1] == '/') && (dots[2] == '/' || dots[2] == '\0'))
            return true;
    return false;
}

/* `folder` may be NULL. */
static rf_status locate(rf_file_list *list, const char *folder, const char *path,
                        const char **location, rf_error *error)
{
    if (folder && *path != '/' && !strstr(path, "://") &&
        !(path = rf_path_join(folder, path, &list->arena)))
        return rf_out_of_memory(error);
    *location = path;
    if (!list->root || !climbs(path))
        RF_TRY(rf_locate(path, &list->arena, location, error));
    if (!list->root ||
        (!climbs(path) && (strcmp(*location, list->root) == 0 || is_below(*location, list->root))))
        return RF_OK;
    return rf_fail(error, RF_DENIED, "\"%.200s\" lies outside the readers' root.",
                   rf_path_last(path));
}

static const char *show(rf_file_list *list, const char *location)
{
    const rf_tree tree = {.root = list->root};
    return rf_tree_show(&tree, location, &list->arena);
}

/* What follows `folder` in `path`, both as they are shown; or NULL. */
static const char *name_below(const char *path, const char *folder)
{
    if (strcmp(folder, ".") == 0)
        return path;
    return is_below(path, folder) ? path + rf_path_inside(folder) : NULL;
}

static rf_status name_from(rf_file_list *list, const char *partition_root, rf_error *error)
{
    const char *location = NULL;
    RF_TRY(locate(list, list->root, partition_root, &location, error));
    const char *folder = show(list, location);
    if (!folder)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < list->count; i++) {
        rf_entry *entry = &list->files[i].entry;
        if (!(entry->name = name_below(entry->path, folder)))
            return rf_fail(error, RF_INVALID,
                           "%s is not below root, which is %s. Give a folder that holds every "
                           "file, spelled as the paths are.",
                           entry->path, folder);
    }
    return RF_OK;
}

/* ---- The two origins ---- */

static int by_location(const void *left, const void *right)
{
    const rf_table_file *a = left, *b = right;
    const int order = strcmp(a->entry.location, b->entry.location);
    return order ? order : (a->logged > b->logged) - (a->logged < b->logged);
}

static rf_status make_room(rf_file_list *list, size_t count, rf_error *error)
{
    list->files = rf_arena_alloc(&list->arena, count + 1, sizeof *list->files);
    list->count = list->files ? count : 0;
    return list->files ? RF_OK : rf_out_of_memory(error);
}

static rf_status take_manifest(rf_file_list *list, rf_error *error)
{
    const rf_manifest *manifest = list->manifest;
    const char *folder = NULL;
    RF_TRY(locate(list, list->root, manifest->folder, &folder, error));
    const char *shown = show(list, folder);
    RF_TRY(shown ? make_room(list, manifest->file_count, error) : rf_out_of_memory(error));
    for (size_t i = 0; i < list->count; i++) {
        rf_entry *entry = &list->files[i].entry;
        list->files[i].logged = &manifest->files[i];
        RF_TRY(locate(list, folder, manifest->files[i].path, &entry->location, error));
        if (!(entry->path = show(list, entry->location)))
            return rf_out_of_memory(error);
        const char *name = name_below(entry->path, shown);
        entry->name = name ? name : entry->path;
    }
    qsort(list->files, list->count, sizeof *list->files, by_location);
    return RF_OK;
}

static rf_status take_paths(rf_file_list *list, rf_storage *storage,
                            const rf_dataset_options *options, rf_error *error)
{
    /* Pruned files have a say in their keys' types, so `only` cannot hide them here. */
    const rf_listing_request request = {.paths = options->paths,
                                        .path_count = options->path_count,
                                        .kind = &rf_parquet_files,
                                        .root = options->root,
                                        .work = &options->work,
                                        .only = options->only,
                                        .only_count = options->prune ? 0 : options->only_count};
    rf_listing listing;
    RF_TRY(rf_list(storage, &request, &listing, error));
    list->arena = listing.arena;
    RF_TRY(make_room(list, listing.count, error));
    for (size_t i = 0; i < list->count; i++)
        list->files[i].entry = listing.entries[i];
    return RF_OK;
}

static bool keep_text(rf_arena *arena, const char **text)
{
    *text = rf_arena_text(arena, *text, strlen(*text));
    return *text != NULL;
}

static rf_status take_known(rf_file_list *list, const rf_listing *known, rf_error *error)
{
    if (!list->manifest)
        RF_TRY(make_room(list, known->count, error));
    if (known->count != list->count)
        return rf_fail(error, RF_INVALID, "the snapshot was not made with this manifest.");
    for (size_t i = 0; i < list->count; i++) {
        rf_entry *entry = &list->files[i].entry;
        *entry = known->entries[i];
        if (!keep_text(&list->arena, &entry->location) || !keep_text(&list->arena, &entry->path) ||
            !keep_text(&list->arena, &entry->name) || !keep_text(&list->arena, &entry->version))
            return rf_out_of_memory(error);
    }
    return RF_OK;
}

/* ---- Partitions ---- */

static bool is_column(const rf_manifest *manifest, const char *name)
{
    for (int32_t i = 0; i < manifest->column_count; i++)
        if (strcmp(manifest->columns[i].name, name) == 0)
            return true;
    return false;
}

/* A table's columns get their values from its log alone, whatever the folders are called. */
static rf_status find_partitions(rf_file_list *list, rf_table_file *file, rf_error *error)
{
    rf_partition *found = NULL;
    int32_t count = 0;
    RF_TRY(rf_parse_partitions(file->entry.name, &list->arena, &found, &count, error));
    file->partitions = found;
    file->partition_count = count;
    if (!file->logged)
        return RF_OK;
    rf_partition *all = rf_arena_alloc(
        &list->arena, (size_t)count + (size_t)file->logged->partition_count + 1, sizeof *all);
    if (!all)
        return rf_out_of_memory(error);
    file->partitions = all;
    file->partition_count = 0;
    for (int32_t i = 0; i < count; i++)
        if (!is_column(list->manifest, found[i].key))
            all[file->partition_count++] = found[i];
    for (int32_t i = 0; i < file->logged->partition_count; i++)
        all[file->partition_count++] = file->logged->partitions[i];
    return RF_OK;
}

static rf_status find_files(rf_storage *storage, const rf_dataset_options *options, bool is_known,
                            rf_file_list *list, rf_error *error)
{
    if (!options->manifest)
        RF_TRY(take_paths(list, storage, options, error));
    if (options->root)
        RF_TRY(rf_locate_root(options->root, &list->arena, &list->root, error));
    if (options->manifest) {
        RF_TRY(rf_manifest_parse(options->manifest, &list->arena, &list->manifest, error));
        RF_TRY(take_manifest(list, error));
    }
    if (options->partition_root)
        RF_TRY(name_from(list, options->partition_root, error));
    if (options->split)
        RF_TRY(rf_keep_split(list, options->split, error));
    if (options->limit_files > 0 && (uint64_t)options->limit_files < list->count)
        list->count = (size_t)options->limit_files;
    if (options->manifest || is_known || options->only_count > 0 || options->survey_count > 0)
        return RF_OK;
    if (!options->split)
        rf_warn_of_splits(list);
    return rf_warn_of_table(list, storage, error);
}

rf_status rf_file_list_open(rf_storage *storage, const rf_dataset_options *options,
                            const rf_listing *known, rf_file_list *list, rf_error *error)
{
    if (options->limit_files == 0 || options->limit_files < -1)
        return rf_fail(error, RF_INVALID, "limit_files is %lld, but must be at least 1.",
                       (long long)options->limit_files);
    if (!known || options->manifest)
        RF_TRY(find_files(storage, options, known != NULL, list, error));
    if (known)
        RF_TRY(take_known(list, known, error));
    for (size_t i = 0; i < list->count; i++)
        RF_TRY(find_partitions(list, &list->files[i], error));
    return RF_OK;
}

/* ---- Examining a manifest's files ---- */

typedef struct examination {
    const rf_file_list *list;
    rf_table_file *const *files;
    rf_node *nodes;
    rf_objects listed; /* The table's folder, if it was listed whole. */
    rf_tree trees[RF_STORE_THREADS];
} examination;

static int compare_url(const void *url, const void *object)
{
    return strcmp(url, ((const rf_object *)object)->url);
}

static rf_status examine_file(void *context, int64_t item, int worker, rf_error *error)
{
    examination *job = context;
    const rf_entry *entry = &job->files[item]->entry;
    rf_node *node = &job->nodes[item];
    if (entry->version)
        return RF_OK;
    const rf_object *object = job->listed.count == 0
                                  ? NULL
                                  : bsearch(entry->location, job->listed.items, job->listed.count,
                                            sizeof *object, compare_url);
    if (object)
        *node = (rf_node){RF_NODE_FILE, .version = object->version, .size = object->size};
    else
        RF_TRY(rf_tree_probe(&job->trees[worker], entry->location, node, error));
    if (node->kind == RF_NODE_OUTSIDE)
        return rf_fail(error, RF_DENIED, "%s: the link does not lead to a place inside the root.",
                       entry->path);
    if (node->kind != RF_NODE_FILE)
        return rf_fail(error, RF_NOT_FOUND,
                       "%s: version %s of the table has this file, but it is not there. If old "
                       "files were cleaned up, open a later version.",
                       entry->path, job->list->manifest->version);
    return RF_OK;
}

static rf_status examine(examination *job, rf_file_list *list, size_t count, const rf_work *work,
                         rf_error *error)
{
    rf_node folder = {.kind = RF_NODE_FOLDER};
    RF_TRY(locate(list, list->root, list->manifest->folder, &folder.location, error));
    if (count >= MANY_FILES && count >= list->count / LEAST_SHARE)
        RF_TRY(rf_tree_load(job->trees, &folder, error));
    job->listed = folder.below;
    rf_work wide = *work;
    wide.threads = rf_is_url(folder.location) ? RF_STORE_THREADS : 1;
    RF_TRY(rf_parallel_for((int64_t)count, examine_file, job, &wide, "listing", error));
    for (size_t i = 0; i < count; i++) {
        rf_entry *entry = &job->files[i]->entry;
        if (entry->version)
            continue;
        entry->size = job->nodes[i].size;
        entry->inode = job->nodes[i].inode;
        entry->version = job->nodes[i].version;
        if (!keep_text(&list->arena, &entry->version))
            return rf_out_of_memory(error);
    }
    return RF_OK;
}

rf_status rf_file_list_examine(rf_file_list *list, rf_storage *storage, rf_table_file *const *files,
                               size_t count, const rf_work *work, rf_error *error)
{
    size_t known = 0;
    while (known < count && files[known]->entry.version)
        known++;
    if (known == count)
        return RF_OK;
    examination job = {list, files, .nodes = rf_alloc(count, sizeof(rf_node))};
    for (int i = 0; i < RF_STORE_THREADS; i++)
        job.trees[i] = (rf_tree){.storage = storage, .root = list->root};
    const rf_status status =
        job.nodes ? examine(&job, list, count, work, error) : rf_out_of_memory(error);
    for (int i = 0; i < RF_STORE_THREADS; i++)
        rf_arena_free(&job.trees[i].arena);
    rf_free(job.nodes);
    return status;
}
