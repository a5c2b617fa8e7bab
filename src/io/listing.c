/* Searches each path, side by side where they are a store's, then keeps each file once, in order,
 * and names it from the folder that all the paths share. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "io/omissions.h"
#include "io/path.h"

typedef struct lister {
    const rf_listing_request *request;
    rf_search searches[RF_STORE_THREADS]; /* One a worker. The first ends up with every match. */
} lister;

void rf_listing_free(rf_listing *listing)
{
    if (!listing)
        return;
    rf_arena_free(&listing->arena);
    *listing = (rf_listing){0};
}

/* ---- Each file once ---- */

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_location(const void *a, const void *b)
{
    return strcmp(((const rf_found_file *)a)->node.location,
                  ((const rf_found_file *)b)->node.location);
}

static int by_inode(const void *a, const void *b)
{
    const rf_node *left = &((const rf_found_file *)a)->node,
                  *right = &((const rf_found_file *)b)->node;
    const int order = compare_numbers(left->inode, right->inode);
    return order ? order : compare_numbers(left->device, right->device);
}

static int indirectness(const rf_found_file *match)
{
    return match->node.via_link + (strcmp(match->node.location, match->real) != 0);
}

/* Of one file's spellings the most direct comes first, since its folders may be partitions. */
static int by_real_location(const void *a, const void *b)
{
    int order = strcmp(((const rf_found_file *)a)->real, ((const rf_found_file *)b)->real);
    if (order == 0)
        order = indirectness(a) - indirectness(b);
    return order ? order : by_location(a, b);
}

/* Among matches of one inode, marks all but one spelling of each file as missing. Hard links are
 * files of their own: they are how tools store equal files once. */
static rf_status mark_aliases(rf_found_file *matches, size_t count, rf_arena *arena,
                              rf_error *error)
{
    for (rf_found_file *match = matches; match < matches + count; match++) {
        char real[PATH_MAX];
        match->real = realpath(match->node.location, real)
                          ? rf_arena_text(arena, real, strlen(real))
                          : match->node.location;
        if (!match->real)
            return rf_out_of_memory(error);
    }
    qsort(matches, count, sizeof(rf_found_file), by_real_location);
    for (rf_found_file *kept = matches, *match = matches + 1; match < matches + count; match++) {
        if (strcmp(match->real, kept->real) != 0)
            kept = match;
        else if (by_location(match, kept) != 0)
            match->node.kind = RF_NODE_MISSING;
    }
    return RF_OK;
}

static rf_status drop_aliases(rf_search *search, rf_error *error)
{
    rf_found_file *matches = search->matches;
    const size_t count = search->match_count;
    qsort(matches, count, sizeof(rf_found_file), by_inode);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && by_inode(&matches[first], &matches[end]) == 0)
            end++;
        if (end - first > 1 && matches[first].node.inode != 0)
            RF_TRY(mark_aliases(matches + first, end - first, &search->tree.arena, error));
    }
    search->match_count = 0;
    for (size_t i = 0; i < count; i++)
        if (matches[i].node.kind == RF_NODE_FILE)
            matches[search->match_count++] = matches[i];
    return RF_OK;
}

/* ---- Entries ---- */

static size_t common_base_length(const rf_found_file *matches, size_t count)
{
    const char *base = matches[0].base;
    size_t length = strlen(base);
    for (size_t i = 1; i < count; i++)
        while (length > 0 &&
               (base[length - 1] != '/' || strncmp(base, matches[i].base, length) != 0))
            length--;
    return length;
}

static rf_status add_entry(const rf_tree *tree, const rf_node *node, size_t base_length,
                           rf_listing *listing, rf_error *error)
{
    rf_entry *entry = &listing->entries[listing->count++];
    *entry = (rf_entry){
        .location = rf_arena_text(&listing->arena, node->location, strlen(node->location)),
        .version = rf_arena_text(&listing->arena, node->version, strlen(node->version)),
        .size = node->size,
        .inode = node->inode,
    };
    const bool is_plain = !tree->root && !rf_is_url(node->location);
    entry->path = is_plain ? entry->location : rf_tree_show(tree, node->location, &listing->arena);
    if (!entry->location || !entry->version || !entry->path)
        return rf_out_of_memory(error);
    entry->name = entry->path + strnlen(entry->path, base_length);
    return RF_OK;
}

static rf_status make_entries(rf_search *search, rf_listing *listing, rf_error *error)
{
    RF_TRY(drop_aliases(search, error));
    rf_found_file *matches = search->matches;
    const size_t count = search->match_count;
    qsort(matches, count, sizeof(rf_found_file), by_location);
    const size_t base_length = common_base_length(matches, count);
    listing->entries = rf_arena_alloc(&listing->arena, count, sizeof(rf_entry));
    if (!listing->entries)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || by_location(&matches[i - 1], &matches[i]) != 0)
            RF_TRY(add_entry(&search->tree, &matches[i].node, base_length, listing, error));
    return RF_OK;
}

static rf_status keep_only(const rf_listing_request *request, rf_listing *listing, rf_error *error)
{
    size_t kept = 0;
    for (size_t i = 0; i < listing->count && kept < request->only_count; i++)
        if (strcmp(listing->entries[i].path, request->only[kept]) == 0)
            listing->entries[kept++] = listing->entries[i];
    listing->count = kept;
    if (kept == request->only_count)
        return RF_OK;
    return rf_fail(error, RF_NOT_FOUND,
                   "%s: the file vanished: it was deleted or moved after the dataset was opened.",
                   request->only[kept]);
}

/* ---- Searching ---- */

rf_status rf_locate_root(const char *path, rf_arena *arena, const char **root, rf_error *error)
{
    RF_TRY(rf_locate(path, arena, root, error));
    if (rf_is_url(*root))
        return RF_OK;
    char real[PATH_MAX];
    if (!realpath(*root, real))
        return rf_fail_errno(error, errno, "find", "the root");
    *root = rf_arena_text(arena, real, strlen(real));
    return *root ? RF_OK : rf_out_of_memory(error);
}

static rf_status search_item(void *context, int64_t item, int worker, rf_error *error)
{
    lister *self = context;
    const char *path = self->request->paths[item];
    if (!path)
        return rf_fail(error, RF_INVALID, "paths[%lld] is NULL.", (long long)item);
    return rf_search_path(&self->searches[worker], path, error);
}

static rf_status search_all(lister *self, rf_storage *storage, rf_error *error)
{
    const rf_listing_request *request = self->request;
    rf_search *first = &self->searches[0];
    const char *root = NULL;
    if (request->root)
        RF_TRY(rf_locate_root(request->root, &first->tree.arena, &root, error));
    for (int i = 0; i < RF_STORE_THREADS; i++) {
        self->searches[i].tree.storage = storage;
        self->searches[i].tree.root = root;
        self->searches[i].kind = request->kind;
    }
    const char *sample = root ? root : request->paths[0];
    rf_work work = request->work ? *request->work : (rf_work){0};
    work.threads = sample && rf_is_url(sample) ? RF_STORE_THREADS : 1;
    RF_TRY(
        rf_parallel_for((int64_t)request->path_count, search_item, self, &work, "listing", error));
    for (const rf_search *other = first + 1; other < first + RF_STORE_THREADS; other++) {
        RF_TRY(rf_grow(&first->matches, &first->match_capacity,
                       first->match_count + other->match_count, sizeof(rf_found_file), error));
        for (size_t i = 0; i < other->match_count; i++)
            first->matches[first->match_count++] = other->matches[i];
    }
    return RF_OK;
}

rf_status rf_list(rf_storage *storage, const rf_listing_request *request, rf_listing *listing,
                  rf_error *error)
{
    *listing = (rf_listing){0};
    if (request->path_count == 0 || !request->paths)
        return rf_fail(error, RF_NOT_FOUND, "no files: the list of paths is empty.");
    lister self = {.request = request};
    rf_status status = search_all(&self, storage, error);
    if (status == RF_OK)
        status = make_entries(&self.searches[0], listing, error);
    if (status == RF_OK && request->only_count > 0)
        status = keep_only(request, listing, error);
    else if (status == RF_OK)
        status = rf_warn_of_omissions(self.searches, RF_STORE_THREADS, listing, error);
    for (int i = 0; i < RF_STORE_THREADS; i++)
        rf_search_free(&self.searches[i]);
    if (status != RF_OK)
        rf_listing_free(listing);
    return status;
}

/* ---- One folder ---- */

static rf_status add_files(rf_tree *tree, rf_node *children, size_t count, rf_listing *listing,
                           rf_error *error)
{
    listing->entries = rf_arena_alloc(&listing->arena, count + 1, sizeof(rf_entry));
    if (!listing->entries)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++) {
        RF_TRY(rf_tree_examine(tree, &children[i], error));
        if (children[i].kind != RF_NODE_FILE)
            continue;
        rf_entry *entry = &listing->entries[listing->count];
        RF_TRY(add_entry(tree, &children[i], 0, listing, error));
        entry->name = rf_path_last(entry->path);
    }
    return RF_OK;
}

rf_status rf_list_folder(rf_storage *storage, const char *location, rf_listing *listing,
                         rf_error *error)
{
    rf_tree tree = {.storage = storage};
    rf_node folder = {.kind = RF_NODE_FOLDER, .location = location}, *children = NULL;
    size_t count = 0;
    *listing = (rf_listing){0};
    rf_status status = rf_tree_children(&tree, &folder, &children, &count, error);
    if (status == RF_OK)
        status = add_files(&tree, children, count, listing, error);
    rf_free(children);
    rf_arena_free(&tree.arena);
    if (status != RF_OK)
        rf_listing_free(listing);
    return status;
}
