/* A path is read in the most literal way that finds something: as one name, then as names joined
 * by commas, and each of those as a name before it is read as a glob. */
#include "io/search.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "io/names.h"
#include "io/path.h"

enum {
    MOST_COMMAS = 8, /* In one name of a list that commas join. */
    MOST_DESCENTS =
        8 /* A store's folders that are listed one by one, and not through the parent. */
};

/* A folder that a link has led to, and what was left of the glob there. */
typedef struct rf_visit {
    uint64_t device, inode;
    const char *pattern;
} rf_visit;

void rf_search_free(rf_search *search)
{
    rf_arena_free(&search->tree.arena);
    rf_free(search->matches);
    rf_free(search->set_aside);
    rf_free(search->visits);
}

/* ---- Files ---- */

static rf_status take_file(rf_search *search, const rf_node *node, rf_error *error)
{
    if (node->kind == RF_NODE_FILE) {
        RF_TRY(rf_grow(&search->matches, &search->match_capacity, search->match_count + 1,
                       sizeof(rf_found_file), error));
        search->matches[search->match_count++] =
            (rf_found_file){.node = *node, .base = search->base};
        return RF_OK;
    }
    if (node->kind == RF_NODE_OUTSIDE)
        rf_error_set(error, RF_DENIED, "the link does not lead to a place inside the root.");
    else if (node->kind == RF_NODE_SPECIAL)
        rf_error_set(error, RF_INVALID, "not a regular file. Save a pipe's contents to a file.");
    else if (node->kind == RF_NODE_DANGLING)
        rf_error_set(error, RF_NOT_FOUND, "the link leads to no file. Restore it or remove it.");
    else
        rf_error_set(error, RF_NOT_FOUND, "the file vanished while its folder was being listed.");
    return rf_tree_blame(&search->tree, node->location, error);
}

/* A Git LFS pointer counts, so that opening it says what is wrong. */
rf_status rf_begins_like_data(rf_search *search, const rf_node *node, bool *is_data,
                              rf_error *error)
{
    static const char pointer[] = "version https://git-lfs";
    char start[sizeof(pointer)] = "";
    const rf_entry entry = {
        .location = node->location, .version = node->version, .size = node->size};
    const size_t size =
        entry.size < (int64_t)strlen(pointer) ? (size_t)entry.size : strlen(pointer);
    rf_file file = {0};
    rf_file_init(&file, search->tree.storage, &entry, NULL);
    const rf_status status = file.source.read(&file.source, 0, size, start, error);
    rf_file_close(&file);
    if (status != RF_OK)
        return rf_tree_blame(&search->tree, node->location, error);
    *is_data = strcmp(start, pointer) == 0 && !strchr(rf_path_last(node->location), '.');
    for (const char *const *magic = search->kind->magics; *magic; magic++)
        *is_data |= strncmp(start, *magic, strlen(*magic)) == 0;
    return RF_OK;
}

static rf_status set_aside(rf_search *search, const rf_node *node, rf_error *error)
{
    if (node->kind != RF_NODE_FILE || !search->kind->magics)
        return RF_OK;
    RF_TRY(rf_grow(&search->set_aside, &search->set_aside_capacity, search->set_aside_count + 1,
                   sizeof *node, error));
    search->set_aside[search->set_aside_count++] = *node;
    return RF_OK;
}

static rf_status take_if_data(rf_search *search, const rf_node *node, rf_error *error)
{
    const char *name = rf_path_last(node->location);
    const rf_name_verdict verdict = *name ? rf_judge_name(search->kind, name) : RF_NOT_DATA;
    bool is_data = verdict == RF_DATA;
    if (verdict == RF_MAYBE_DATA && node->kind == RF_NODE_FILE)
        RF_TRY(rf_begins_like_data(search, node, &is_data, error));
    else if (verdict == RF_MAYBE_DATA) /* Perhaps a folder of data, whose rows would be missed. */
        is_data = node->kind == RF_NODE_OUTSIDE || (node->is_link && strchr(name, '='));
    if (is_data)
        return take_file(search, node, error);
    search->passed_over = name;
    search->text_file = rf_is_text_table(name) ? node->location : search->text_file;
    return verdict == RF_SET_ASIDE ? set_aside(search, node, error) : RF_OK;
}

/* ---- Folders and globs ---- */

static bool leads_upward(const char *link)
{
    char target[PATH_MAX], here[PATH_MAX], folder[PATH_MAX] = "";
    strncat(folder, link, (size_t)(rf_path_last(link) - link));
    if (!realpath(link, target) || !realpath(folder, here))
        return false;
    const size_t length = strlen(target);
    return strncmp(here, target, length) == 0 &&
           (here[length] == '\0' || here[rf_path_inside(target) - 1] == '/');
}

/* Loops end because a link is not followed to a folder above it, nor twice to the same folder. */
static rf_status may_enter(rf_search *search, const rf_node *folder, const char *pattern, bool *may,
                           rf_error *error)
{
    *may = !folder->is_link || !leads_upward(folder->location);
    if (!folder->is_link || !*may)
        return RF_OK;
    for (size_t i = 0; i < search->visit_count && *may; i++) {
        const rf_visit *visit = &search->visits[i];
        *may = visit->inode != folder->inode || visit->device != folder->device ||
               visit->pattern != pattern;
    }
    if (!*may)
        return RF_OK;
    RF_TRY(rf_grow(&search->visits, &search->visit_capacity, search->visit_count + 1,
                   sizeof(rf_visit), error));
    search->visits[search->visit_count++] = (rf_visit){folder->device, folder->inode, pattern};
    return RF_OK;
}

static const char *next_part(const char *pattern)
{
    pattern += strcspn(pattern, "/");
    return pattern + strspn(pattern, "/");
}

static bool is_any_depth(const char *pattern)
{
    return strncmp(pattern, "**", 2) == 0 && (pattern[2] == '/' || pattern[2] == '\0');
}

static bool part_matches(const char *pattern, const char *name)
{
    const size_t length = strcspn(pattern, "/");
    if (strncmp(pattern, name, length) == 0 && name[length] == '\0')
        return true;
    return (!rf_is_hidden(name) || rf_is_hidden(pattern)) && rf_glob_matches(pattern, name);
}

static rf_status walk(rf_search *search, rf_node *folder, const char *pattern, rf_error *error);

static rf_status descend(rf_search *search, rf_node *folder, const char *pattern, rf_error *error)
{
    bool may = false;
    RF_TRY(may_enter(search, folder, pattern, &may, error));
    return may ? walk(search, folder, pattern, error) : RF_OK;
}

/* Goes on from a child whose name fits the first part of `pattern`. */
static rf_status follow(rf_search *search, rf_node *child, const char *pattern, rf_error *error)
{
    RF_TRY(rf_tree_examine(&search->tree, child, error));
    const size_t length = strcspn(pattern, "/");
    if (child->kind == RF_NODE_FOLDER)
        return descend(search, child, next_part(pattern), error);
    if (pattern[length] == '/') /* Only a folder can match. */
        return child->kind == RF_NODE_OUTSIDE ? take_if_data(search, child, error) : RF_OK;
    return (pattern[length - 1] == '*' ? take_if_data : take_file)(search, child, error);
}

/* An empty pattern takes all the data below, and so does `**` with nothing after it. */
static rf_status visit_child(rf_search *search, rf_node *child, const char *pattern,
                             rf_error *error)
{
    const char *name = rf_path_last(child->location);
    const bool recurses = *pattern == '\0' || is_any_depth(pattern);
    const char *part = recurses ? next_part(pattern) : pattern;
    if (*part && part_matches(part, name))
        RF_TRY(follow(search, child, part, error));
    if (recurses && *name == '_' && strchr(name, '=')) {
        RF_TRY(rf_tree_examine(&search->tree, child, error));
        if (child->kind == RF_NODE_FOLDER && search->enters_hidden_keys)
            return descend(search, child, pattern, error);
        search->hidden_key = child->kind == RF_NODE_FOLDER ? child->location : search->hidden_key;
    }
    const bool is_hidden = rf_is_hidden(name);
    if (!recurses || (is_hidden && (*part || rf_judge_name(search->kind, name) != RF_DATA)))
        return RF_OK;
    RF_TRY(rf_tree_examine(&search->tree, child, error));
    if (is_hidden)
        return set_aside(search, child, error);
    if (child->kind == RF_NODE_FOLDER)
        return descend(search, child, pattern, error);
    const bool may_hide_data = child->kind == RF_NODE_OUTSIDE;
    return *part == '\0' || may_hide_data ? take_if_data(search, child, error) : RF_OK;
}

/* Whether one listing of a store's whole folder is cheaper than one of each folder that matches. */
static bool most_folders_match(const rf_node *children, size_t count, const char *pattern)
{
    size_t folders = 0, matching = 0;
    for (size_t i = 0; i < count; i++) {
        if (children[i].kind != RF_NODE_FOLDER || children[i].below.count > 0)
            continue;
        folders++;
        matching += part_matches(pattern, rf_path_last(children[i].location));
    }
    return matching > MOST_DESCENTS && matching * 2 > folders;
}

/* The location of a file which shows that our writer began here and has not finished, or NULL. */
static const char *find_unfinished(const rf_node *children, size_t count)
{
    const char *mark = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *name = rf_path_last(children[i].location);
        if (strcmp(name, RF_SUCCESS_NAME) == 0)
            return NULL;
        if (strncmp(name, RF_MARKER_STEM, strlen(RF_MARKER_STEM)) == 0 ||
            rf_is_unfinished_part(name))
            mark = children[i].location;
    }
    return mark;
}

static rf_status walk(rf_search *search, rf_node *folder, const char *pattern, rf_error *error)
{
    while (is_any_depth(pattern) && is_any_depth(next_part(pattern)))
        pattern = next_part(pattern);
    if (*pattern == '\0' || is_any_depth(pattern))
        RF_TRY(rf_tree_load(&search->tree, folder, error));
    rf_node *children = NULL;
    size_t count = 0;
    rf_status status = rf_tree_children(&search->tree, folder, &children, &count, error);
    if (status == RF_OK && most_folders_match(children, count, pattern)) {
        rf_free(children);
        RF_TRY(rf_tree_load(&search->tree, folder, error));
        status = rf_tree_children(&search->tree, folder, &children, &count, error);
    }
    const size_t before = search->match_count;
    for (size_t i = 0; i < count && status == RF_OK; i++)
        status = visit_child(search, &children[i], pattern, error);
    const bool takes_all = *pattern == '\0' || is_any_depth(pattern);
    if (status == RF_OK && !search->unfinished && (takes_all || search->match_count > before))
        search->unfinished = find_unfinished(children, count);
    rf_free(children);
    return status;
}

/* ---- One name ---- */

static rf_status set_base(rf_search *search, const char *location, bool is_folder, rf_error *error)
{
    rf_arena *arena = &search->tree.arena;
    const char *shown = rf_tree_show(&search->tree, location, arena);
    if (!shown)
        return rf_out_of_memory(error);
    if (!is_folder)
        search->base = rf_arena_text(arena, shown, (size_t)(rf_path_last(shown) - shown));
    else
        search->base = strcmp(shown, ".") == 0 ? "" : rf_path_join(shown, "", arena);
    return search->base ? RF_OK : rf_out_of_memory(error);
}

static bool climbs(const char *path)
{
    for (; *path; path = next_part(path))
        if (strncmp(path, "..", 2) == 0 && (path[2] == '/' || path[2] == '\0'))
            return true;
    return false;
}

static rf_status locate(rf_search *search, const char *path, const char **location, rf_error *error)
{
    rf_tree *tree = &search->tree;
    if (!tree->root || *path == '\0')
        return rf_locate(path, &tree->arena, location, error);
    if (*path == '/' || strstr(path, ":/") || strstr(path, "::") || climbs(path)) {
        rf_error_set(error, RF_DENIED,
                     "this is outside the root. Give a relative path without \"..\".");
        rf_blame(error, path);
        return RF_DENIED;
    }
    while (path[0] == '.' && (path[1] == '/' || path[1] == '\0'))
        path = next_part(path);
    const char *joined = rf_path_join(tree->root, path, &tree->arena);
    return joined ? rf_locate(joined, &tree->arena, location, error) : rf_out_of_memory(error);
}

/* The length of what no glob can reach into: the root, or a URL's scheme. */
static size_t fixed_length(const rf_search *search, const char *location)
{
    if (search->tree.root)
        return rf_path_inside(search->tree.root);
    return rf_is_url(location) ? (size_t)(strstr(location, "://") + 3 - location) : 1;
}

/* Finds the first part that has a wildcard and is not the very name of a folder, or the end. */
static rf_status find_pattern(rf_search *search, const char *location, const char **pattern,
                              rf_error *error)
{
    const char *part = location + strnlen(location, fixed_length(search, location));
    for (; *part; part = next_part(part)) {
        const size_t length = strcspn(part, "/");
        if (!rf_has_wildcard(part, length))
            continue;
        if (part[length] == '\0')
            break;
        rf_node node;
        const char *folder =
            rf_arena_text(&search->tree.arena, location, (size_t)(part + length - location));
        if (!folder)
            return rf_out_of_memory(error);
        RF_TRY(rf_tree_probe(&search->tree, folder, &node, error));
        if (node.kind != RF_NODE_FOLDER)
            break;
    }
    *pattern = part;
    return RF_OK;
}

static rf_status search_glob(rf_search *search, const char *location, bool folders_only,
                             rf_error *error)
{
    rf_arena *arena = &search->tree.arena;
    const char *pattern = NULL;
    RF_TRY(find_pattern(search, location, &pattern, error));
    if (*pattern == '\0')
        return RF_OK;
    rf_node folder = {.kind = RF_NODE_FOLDER};
    const char *above = rf_arena_text(arena, location, (size_t)(pattern - location));
    if (!above || (folders_only && !(pattern = rf_path_join(pattern, "", arena))))
        return rf_out_of_memory(error);
    RF_TRY(rf_locate(above, arena, &folder.location, error));
    RF_TRY(set_base(search, folder.location, true, error));
    return walk(search, &folder, pattern, error);
}

static rf_status report_no_files(rf_search *search, const char *location, bool is_folder,
                                 rf_error *error)
{
    const rf_file_kind *kind = search->kind;
    const char *shown = rf_public_path(location, &search->tree.arena); /* Without a signature. */
    if (!shown)
        return rf_out_of_memory(error);
    if (is_folder)
        rf_error_set(error, RF_NOT_FOUND, "no %s files in this folder.", kind->title);
    else if (rf_has_wildcard(shown, strlen(shown)))
        rf_error_set(error, RF_NOT_FOUND, "no %s files match this pattern.", kind->title);
    else
        rf_error_set(error, RF_NOT_FOUND, "no such file or folder.");
    if (search->passed_over)
        rf_error_append(error,
                        " Files such as \"%s\" were passed over. Name them, or end them in .%s.",
                        search->passed_over, kind->extensions[0]);
    else if (is_folder)
        rf_error_append(error, " Names that start with \"_\" or \".\" are skipped.");
    if (search->text_file && kind == &rf_parquet_files)
        rf_suggest_conversion(rf_tree_show(&search->tree, search->text_file, &search->tree.arena),
                              error);
    return rf_tree_blame(&search->tree, location, error);
}

/* A folder's data, or that of a glob. Folders such as _day=1 count only if nothing else does. */
static rf_status search_below(rf_search *search, rf_node *node, bool folders_only, rf_error *error)
{
    const size_t before = search->match_count;
    search->hidden_key = NULL;
    for (int pass = 0;
         pass == 0 || (pass == 1 && search->hidden_key && search->match_count == before); pass++) {
        search->enters_hidden_keys = pass == 1;
        search->visit_count = 0;
        RF_TRY(node->kind == RF_NODE_FOLDER
                   ? walk(search, node, "", error)
                   : search_glob(search, node->location, folders_only, error));
    }
    if (search->hidden_key && !search->enters_hidden_keys)
        search->skipped_key = search->hidden_key;
    return RF_OK;
}

/* If nothing is there at all, clears `*exists` as well as failing. */
static rf_status search_name(rf_search *search, const char *path, bool as_glob, bool *exists,
                             rf_error *error)
{
    const size_t before = search->match_count;
    const char *location = NULL;
    rf_node node;
    search->passed_over = search->text_file = NULL;
    const rf_status status = locate(search, path, &location, error);
    *exists = status != RF_NOT_FOUND;
    RF_TRY(status);
    RF_TRY(rf_tree_probe(&search->tree, location, &node, error));
    node.location = node.kind == RF_NODE_MISSING ? location : node.location;
    RF_TRY(set_base(search, location, node.kind == RF_NODE_FOLDER, error));
    if (node.kind != RF_NODE_FOLDER && node.kind != RF_NODE_MISSING)
        RF_TRY(take_file(search, &node, error));
    else if (node.kind == RF_NODE_FOLDER || as_glob)
        RF_TRY(search_below(search, &node, path[strlen(path) - 1] == '/', error));
    if (search->match_count > before)
        return RF_OK;
    *exists = node.kind != RF_NODE_MISSING;
    return report_no_files(search, location, *exists, error);
}

/* ---- Names joined by commas ---- */

/* Takes the shortest run of pieces at `*rest` that names something, and moves past it. */
static rf_status search_pieces(rf_search *search, const char **rest, rf_error *error)
{
    rf_error later;
    const char *end = *rest;
    for (int commas = 0; commas <= MOST_COMMAS && *end; commas++) {
        end += 1 + strcspn(end + 1, ",");
        const char *name = rf_arena_text(&search->tree.arena, *rest, (size_t)(end - *rest));
        if (!name)
            return rf_out_of_memory(error);
        bool exists = false;
        rf_error *report = commas == 0 ? error : &later;
        const rf_status status = search_name(search, name, true, &exists, report);
        if (exists && (status != RF_DENIED || commas == 0)) {
            if (status != RF_OK && commas > 0)
                *error = later;
            *rest = end;
            return status;
        }
    }
    return error->status;
}

rf_status rf_search_path(rf_search *search, const char *path, rf_error *error)
{
    bool exists = false;
    const char *comma = strchr(path, ',');
    const size_t before = search->match_count;
    /* Several URLs are never one name, and a store should not be sent another's credentials. */
    if (!comma || !strstr(comma, "://")) {
        const rf_status status = search_name(search, path, !comma, &exists, error);
        if (exists || !comma)
            return status;
    }
    for (const char *rest = path + strspn(path, ","); *rest; rest += strspn(rest, ", "))
        RF_TRY(search_pieces(search, &rest, error));
    return search->match_count > before ? RF_OK : error->status;
}
