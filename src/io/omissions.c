#include "io/omissions.h"

#include <stdlib.h>
#include <string.h>

#include "base/warning.h"
#include "io/names.h"
#include "io/path.h"

static int by_location(const void *location, const void *entry)
{
    return strcmp(location, ((const rf_entry *)entry)->location);
}

/* Sidecars such as a.parquet.sha256 come by the thousand, so one stands for those that follow it
 * with the same ending. A file that cannot be read is no loss of its own. */
static rf_status find_skipped_data(rf_search *search, const rf_listing *listing, const char **found,
                                   rf_error *error)
{
    const char *sidecar = "";
    for (size_t i = 0; i < search->set_aside_count && !*found; i++) {
        const rf_node *node = &search->set_aside[i];
        const char *name = rf_path_last(node->location), *ending = strrchr(name, '.');
        if ((ending && strcmp(ending, sidecar) == 0) ||
            bsearch(node->location, listing->entries, listing->count, sizeof(rf_entry),
                    by_location))
            continue;
        bool is_data = false;
        const rf_status status = rf_begins_like_data(search, node, &is_data, error);
        if (status == RF_NO_MEMORY || status == RF_CANCELLED)
            return status;
        if (is_data)
            *found = node->location;
        else if (status == RF_OK && ending && !rf_is_hidden(name))
            sidecar = ending;
    }
    return RF_OK;
}

static rf_status warn_of_skipped_key(rf_search *searches, size_t count, rf_error *error)
{
    for (rf_search *search = searches; search < searches + count; search++) {
        if (!search->skipped_key)
            continue;
        const char *shown = rf_tree_show(&search->tree, search->skipped_key, &search->tree.arena);
        if (!shown)
            return rf_out_of_memory(error);
        rf_warn("%s looks like a partition, but it is skipped because its name starts with \"_\" "
                "and there is other data. To read such folders, add a pattern such as _*=* to the "
                "paths.",
                shown);
        break;
    }
    return RF_OK;
}

rf_status rf_warn_of_omissions(rf_search *searches, size_t count, const rf_listing *listing,
                               rf_error *error)
{
    const char *skipped = NULL, *unfinished = NULL;
    for (rf_search *search = searches; search < searches + count; search++) {
        RF_TRY(find_skipped_data(search, listing, &skipped, error));
        unfinished = unfinished ? unfinished : search->unfinished;
    }
    rf_tree *tree = &searches->tree;
    RF_TRY(warn_of_skipped_key(searches, count, error));
    if ((skipped && !(skipped = rf_tree_show(tree, skipped, &tree->arena))) ||
        (unfinished && !(unfinished = rf_tree_show(tree, unfinished, &tree->arena))))
        return rf_out_of_memory(error);
    if (skipped)
        rf_warn("%s is a %s file, but it is skipped for its name, as are any others like it. To "
                "read them, "
                "rename them or add them to the paths. To end this warning, move them away.",
                skipped, searches->kind->title);
    if (unfinished)
        rf_warn(
            "%s shows that a writer left its folder unfinished, so rows may be missing. Wait "
            "for every rank to close its writer, or write the folder again with overwrite=True.",
            unfinished);
    return RF_OK;
}
