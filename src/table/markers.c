/* A table format keeps files of old versions beside the live ones, so reading its folder as plain
 * files gives wrong rows. Such a folder is told by the metadata in it. */
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/warning.h"
#include "io/path.h"
#include "io/tree.h"
#include "table/file_list.h"

enum { MOST_STORE_FOLDERS = 4 }; /* Each costs requests. */

static const struct format {
    const char *title, *marker, *ending, *remedy;
} formats[] = {
    {"a Delta Lake", "_delta_log", ".json",
     "Install its reader with pip install 'rowfeed[delta]', give the table's folder as the only "
     "path, and choose rows with where."},
    {"an Iceberg", "metadata", ".metadata.json",
     "Install its reader with pip install 'rowfeed[iceberg]', give the table's folder as the only "
     "path, and choose rows with where."},
    {"a Hudi", ".hoodie", "",
     "rowfeed does not read Hudi's log. Export the table's snapshot as plain Parquet, or convert "
     "it to Delta Lake or Iceberg."},
};

/* A folder that may not be listed tells nothing. */
static rf_status has_marker(rf_tree *tree, const char *folder, const struct format *format,
                            bool *found, rf_error *error)
{
    rf_node marker = {.location = rf_path_join(folder, format->marker, &tree->arena)};
    if (!marker.location)
        return rf_out_of_memory(error);
    rf_node *children = NULL;
    size_t count = 0;
    rf_status status = rf_is_url(folder) ? RF_OK : rf_tree_examine(tree, &marker, error);
    if (status == RF_OK && (rf_is_url(folder) || marker.kind == RF_NODE_FOLDER))
        status = rf_tree_children(tree, &marker, &children, &count, error);
    *found = status == RF_OK && marker.kind == RF_NODE_FOLDER && !*format->ending;
    for (size_t i = 0; status == RF_OK && i < count; i++)
        *found |= strstr(rf_path_last(children[i].location), format->ending) != NULL;
    rf_free(children);
    return status == RF_NO_MEMORY || status == RF_CANCELLED ? status : RF_OK;
}

/* The writers of all three formats put a UUID into each file's name. */
static bool has_uuid(const char *name)
{
    int end = 0;
    for (const char *dash = name; end == 0 && (dash = strchr(dash, '-')); dash++)
        (void)sscanf(dash, "-%*4[0-9a-f]-%*4[0-9a-f]-%*4[0-9a-f]-%*12[0-9a-f]%n", &end);
    return end > 0;
}

typedef struct search {
    rf_tree tree;
    rf_map seen;
    int store_folders;
    const struct format *format;
    const char *table;
} search;

static rf_status look_in(search *self, const char *location, size_t length, rf_error *error)
{
    const char *folder = rf_arena_text(&self->tree.arena, location, length);
    if (!folder)
        return rf_out_of_memory(error);
    const bool in_store = rf_is_url(folder);
    if (in_store &&
        (strchr(rf_path_last(folder), '=') || self->store_folders++ >= MOST_STORE_FOLDERS))
        return RF_OK;
    for (size_t i = 0; !self->format && i < sizeof formats / sizeof *formats; i++) {
        bool found = false;
        RF_TRY(has_marker(&self->tree, folder, &formats[i], &found, error));
        self->format = found ? &formats[i] : NULL;
        self->table = folder;
    }
    return RF_OK;
}

static rf_status look_above(search *self, const char *location, rf_error *error)
{
    const char *scheme = strstr(location, "://");
    if (scheme && !has_uuid(rf_path_last(location)))
        return RF_OK;
    const size_t least = self->tree.root ? strlen(self->tree.root)
                         : scheme        ? (size_t)(scheme - location) + strlen("://") + 1
                                         : 1;
    for (size_t length = strlen(location); length >= least && !self->format; length--) {
        if (location[length] != '/')
            continue;
        if (rf_map_find(&self->seen, location, length) >= 0)
            break;
        RF_TRY(rf_map_add(&self->seen, location, length, 0, NULL, error));
        RF_TRY(look_in(self, location, length, error));
    }
    return RF_OK;
}

rf_status rf_warn_of_table(const rf_file_list *list, rf_storage *storage, rf_error *error)
{
    search self = {.tree = {.storage = storage, .root = list->root}};
    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && !self.format && i < list->count; i++)
        status = look_above(&self, list->files[i].entry.location, error);
    const char *shown = self.format ? rf_tree_show(&self.tree, self.table, &self.tree.arena) : "";
    if (!shown)
        status = rf_out_of_memory(error);
    else if (self.format)
        rf_warn("%s is %s table, but its files are read as plain Parquet, so old and deleted rows "
                "may be among them. %s",
                shown, self.format->title, self.format->remedy);
    rf_map_free(&self.seen);
    rf_arena_free(&self.tree.arena);
    return status;
}
