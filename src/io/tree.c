/* Local folders are read a level at a time, and a child is examined only if its name matters.
 * A store's listing is flat and sorted, so a folder is a run of it. */
#include "io/tree.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "io/local.h"
#include "io/path.h"

const char *rf_tree_show(const rf_tree *tree, const char *location, rf_arena *arena)
{
    if (!tree->root)
        return rf_is_url(location) ? rf_public_path(location, arena)
                                   : rf_arena_text(arena, location, strlen(location));
    const size_t inside = rf_path_inside(tree->root), length = strlen(location);
    return length > inside ? rf_arena_text(arena, location + inside, length - inside) : ".";
}

rf_status rf_tree_blame(rf_tree *tree, const char *location, rf_error *error)
{
    const char *shown = rf_tree_show(tree, location, &tree->arena);
    return shown ? rf_error_prefix(error, "%s", shown) : error->status;
}

typedef struct node_list {
    rf_node **items;
    size_t *count, capacity;
} node_list;

static rf_status add_node(node_list *list, rf_node node, rf_error *error)
{
    if (!node.location)
        return rf_out_of_memory(error);
    RF_TRY(rf_grow(list->items, &list->capacity, *list->count + 1, sizeof(rf_node), error));
    (*list->items)[(*list->count)++] = node;
    return RF_OK;
}

/* ---- Local ---- */

static rf_status fail_locally(rf_tree *tree, int number, const char *action, const char *location,
                              rf_error *error)
{
    const char *shown = rf_tree_show(tree, location, &tree->arena);
    return shown ? rf_fail_errno(error, number, action, shown) : rf_out_of_memory(error);
}

static bool means_missing(int number)
{
    return number == ENOENT || number == ENOTDIR || number == ENAMETOOLONG || number == ELOOP;
}

/* A dangling link counts as outside, or it would tell what exists there. */
static bool ends_inside(const char *root, const char *link)
{
    char real[PATH_MAX];
    const size_t length = strlen(root);
    return realpath(link, real) && strncmp(real, root, length) == 0 &&
           (real[length] == '\0' || real[rf_path_inside(root) - 1] == '/');
}

static rf_status describe(rf_tree *tree, const struct stat *info, rf_node *node, rf_error *error)
{
    node->kind = S_ISREG(info->st_mode)   ? RF_NODE_FILE
                 : S_ISDIR(info->st_mode) ? RF_NODE_FOLDER
                                          : RF_NODE_SPECIAL;
    node->size = info->st_size;
    node->device = info->st_dev;
    node->inode = info->st_ino;
    char version[RF_VERSION_SIZE];
    rf_local_version(info, version);
    node->version = rf_arena_text(&tree->arena, version, strlen(version));
    return node->version ? RF_OK : rf_out_of_memory(error);
}

rf_status rf_tree_examine(rf_tree *tree, rf_node *node, rf_error *error)
{
    if (node->kind != RF_NODE_UNSEEN)
        return RF_OK;
    struct stat info;
    int result = lstat(node->location, &info);
    node->is_link = result == 0 && S_ISLNK(info.st_mode);
    node->via_link |= node->is_link;
    if (node->is_link && tree->root && !ends_inside(tree->root, node->location)) {
        node->kind = RF_NODE_OUTSIDE;
        return RF_OK;
    }
    if (node->is_link)
        result = stat(node->location, &info);
    if (result == 0)
        return describe(tree, &info, node, error);
    if (!means_missing(errno))
        return fail_locally(tree, errno, "examine", node->location, error);
    node->kind = node->is_link ? RF_NODE_DANGLING : RF_NODE_MISSING;
    return RF_OK;
}

/* Under a root, stops at the first link on the way that leads outside. */
static rf_status probe_locally(rf_tree *tree, const char *location, rf_node *node, rf_error *error)
{
    const size_t length = strlen(location);
    for (size_t end = tree->root ? rf_path_inside(tree->root) : length; end < length; end++) {
        if (location[end] != '/')
            continue;
        *node = (rf_node){.location = rf_arena_text(&tree->arena, location, end)};
        if (!node->location)
            return rf_out_of_memory(error);
        RF_TRY(rf_tree_examine(tree, node, error));
        if (node->kind == RF_NODE_OUTSIDE)
            return RF_OK;
    }
    *node = (rf_node){.location = location};
    return rf_tree_examine(tree, node, error);
}

static int compare_nodes(const void *a, const void *b)
{
    return strcmp(((const rf_node *)a)->location, ((const rf_node *)b)->location);
}

static rf_status read_names(rf_tree *tree, DIR *stream, const rf_node *folder, node_list *list,
                            rf_error *error)
{
    for (;;) {
        errno = 0;
        const struct dirent *item = readdir(stream);
        if (!item)
            return errno ? fail_locally(tree, errno, "list", folder->location, error) : RF_OK;
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        const char *location = rf_path_join(folder->location, item->d_name, &tree->arena);
        RF_TRY(
            add_node(list, (rf_node){.location = location, .via_link = folder->via_link}, error));
    }
}

static rf_status local_children(rf_tree *tree, const rf_node *folder, node_list *list,
                                rf_error *error)
{
    DIR *stream = opendir(folder->location);
    if (!stream)
        return errno == ENOENT || errno == ENOTDIR
                   ? RF_OK
                   : fail_locally(tree, errno, "list", folder->location, error);
    const rf_status status = read_names(tree, stream, folder, list, error);
    closedir(stream);
    if (*list->count > 1)
        qsort(*list->items, *list->count, sizeof(rf_node), compare_nodes);
    return status;
}

/* ---- Stores ---- */

static bool is_below(const char *url, const char *folder)
{
    const size_t length = strlen(folder);
    return strncmp(url, folder, length) == 0 && url[length] != '\0' &&
           url[rf_path_inside(folder) - 1] == '/';
}

static rf_node object_node(const rf_object *object)
{
    return (rf_node){.kind = object->size < 0 ? RF_NODE_FOLDER : RF_NODE_FILE,
                     .location = object->url,
                     .version = object->version,
                     .size = object->size};
}

/* Lists `location`. `*itself` is the object of that very name, and `below` those under it. */
static rf_status list_store(rf_tree *tree, const char *location, bool browse,
                            const rf_object **itself, rf_objects *below, rf_error *error)
{
    rf_objects all;
    if (rf_store_list(tree->storage, location, browse, &tree->arena, &all, error) != RF_OK)
        return rf_tree_blame(tree, location, error);
    *itself = all.count > 0 && strcmp(all.items[0].url, location) == 0 ? all.items : NULL;
    /* A store that lists by prefix also reports a-2/x for a. */
    *below = (rf_objects){0};
    for (size_t i = 0; i < all.count; i++)
        if (is_below(all.items[i].url, location) && below->count++ == 0)
            below->items = &all.items[i];
    return RF_OK;
}

static rf_status probe_store(rf_tree *tree, const char *location, rf_node *node, rf_error *error)
{
    const rf_object *itself = NULL;
    *node = (rf_node){.kind = RF_NODE_MISSING, .location = location};
    RF_TRY(list_store(tree, location, false, &itself, &node->below, error));
    if (node->below.count > 0)
        node->kind = RF_NODE_FOLDER;
    else if (itself)
        *node = object_node(itself);
    return RF_OK;
}

rf_status rf_tree_load(rf_tree *tree, rf_node *folder, rf_error *error)
{
    const rf_object *itself = NULL;
    if (!rf_is_url(folder->location) || folder->below.count > 0)
        return RF_OK;
    return list_store(tree, folder->location, false, &itself, &folder->below, error);
}

static rf_status group_objects(rf_tree *tree, rf_objects objects, size_t inside, node_list *list,
                               rf_error *error)
{
    for (size_t first = 0, end = 1; first < objects.count; first = end++) {
        const rf_object *object = &objects.items[first];
        const char *slash = strchr(object->url + inside, '/');
        rf_node node = object_node(object);
        if (slash) {
            const size_t length = (size_t)(slash - object->url);
            while (end < objects.count &&
                   strncmp(objects.items[end].url, object->url, length + 1) == 0)
                end++;
            node = (rf_node){.kind = RF_NODE_FOLDER,
                             .location = rf_arena_text(&tree->arena, object->url, length),
                             .below = {object, object->size < 0 ? 0 : end - first}};
        }
        RF_TRY(add_node(list, node, error));
    }
    return RF_OK;
}

static rf_status store_children(rf_tree *tree, rf_node *folder, node_list *list, rf_error *error)
{
    rf_objects objects = folder->below;
    const rf_object *itself = NULL;
    if (objects.count == 0) {
        const bool browse = rf_store_can_browse(tree->storage);
        RF_TRY(list_store(tree, folder->location, browse, &itself, &objects, error));
        if (!browse)
            folder->below = objects;
    }
    return group_objects(tree, objects, rf_path_inside(folder->location), list, error);
}

/* ---- Either ---- */

rf_status rf_tree_probe(rf_tree *tree, const char *location, rf_node *node, rf_error *error)
{
    return (rf_is_url(location) ? probe_store : probe_locally)(tree, location, node, error);
}

rf_status rf_tree_children(rf_tree *tree, rf_node *folder, rf_node **children, size_t *count,
                           rf_error *error)
{
    node_list list = {.items = children, .count = count};
    *children = NULL;
    *count = 0;
    if (rf_stopping())
        return rf_fail(error, RF_CANCELLED, "cancelled while listing files.");
    return rf_is_url(folder->location) ? store_children(tree, folder, &list, error)
                                       : local_children(tree, folder, &list, error);
}
