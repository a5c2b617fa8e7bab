#include "parquet/page_map.h"

#include <string.h>

#include "base/math.h"
#include "base/threads.h"
#include "parquet/page_index.h"

/* Learning only saves time, so the process stops at a sum that does not grow with its data. */
#define MOST_LOCATIONS (32 * RF_MIB / (int64_t)sizeof(rf_page_location))
/* Pages closer together than this are as quick to walk. */
enum { LEAST_GAP = 2048 };

static int64_t locations_in_all_maps; /* Under rf_lock. */

rf_status rf_page_maps_get(rf_page_maps *maps, int32_t leaf_count, rf_page_map **leaves,
                           rf_error *error)
{
    *leaves = maps->leaves;
    if (*leaves)
        return RF_OK;
    rf_page_map *fresh = rf_alloc((size_t)leaf_count, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    fresh[leaf_count - 1].last = true;
    if (atomic_compare_exchange_strong(&maps->leaves, leaves, fresh))
        *leaves = fresh;
    else
        rf_free(fresh);
    return RF_OK;
}

/* Call it under rf_lock. */
static void replace_locations(rf_page_map *map, rf_page_location *locations, size_t count)
{
    rf_free(map->locations);
    locations_in_all_maps += (int64_t)count - (int64_t)map->count;
    map->locations = locations;
    map->count = map->capacity = count;
}

void rf_page_maps_free(rf_page_maps *maps)
{
    rf_page_map *leaves = atomic_exchange(&maps->leaves, NULL);
    for (rf_page_map *map = leaves; map; map = map->last ? NULL : map + 1) {
        rf_lock();
        replace_locations(map, NULL, 0);
        rf_unlock();
    }
    rf_free(leaves);
}

/* How many locations have at most `row` rows before them. */
static size_t count_up_to(const rf_page_map *map, int64_t row)
{
    size_t low = 0;
    for (size_t high = map->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (map->locations[middle].row <= row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void rf_page_map_narrow(rf_page_map *map, int64_t row, rf_page_location *before,
                        rf_page_location *after)
{
    rf_lock();
    const size_t count = count_up_to(map, row);
    if (count > 0 && map->locations[count - 1].offset > before->offset)
        *before = map->locations[count - 1];
    if (count < map->count && map->locations[count].offset < after->offset)
        *after = map->locations[count];
    rf_unlock();
}

static bool index_agrees(const rf_page_map *map, rf_page_location location)
{
    const size_t count = count_up_to(map, location.row);
    if (count < map->count && map->locations[count].offset <= location.offset)
        return false;
    return count > 0 && (map->locations[count - 1].row == location.row ||
                         map->locations[count - 1].offset < location.offset);
}

/* Rows that were counted backwards are checked here, when a walk from the start meets them. */
static rf_status insert_location(rf_page_map *map, rf_page_location location, rf_error *error)
{
    size_t at = count_up_to(map, location.row);
    rf_page_location *known = map->locations;
    while (at > 0 && known[at - 1].row == location.row && known[at - 1].offset > location.offset)
        at--;
    if ((at > 0 && known[at - 1].offset >= location.offset && known[at - 1].row < location.row) ||
        (at < map->count && known[at].offset <= location.offset))
        return rf_fail(error, RF_DAMAGED, "the pages' rows do not add up to the row group's.");
    if (location.row == 0 || locations_in_all_maps >= MOST_LOCATIONS ||
        (at > 0 && location.offset < known[at - 1].offset + LEAST_GAP))
        return RF_OK;
    RF_TRY(rf_grow(&map->locations, &map->capacity, map->count + 1, sizeof location, error));
    memmove(map->locations + at + 1, map->locations + at, (map->count++ - at) * sizeof location);
    map->locations[at] = location;
    locations_in_all_maps++;
    return RF_OK;
}

rf_status rf_page_map_learn(rf_page_map *map, rf_page_location location, rf_error *error)
{
    rf_status status = RF_OK;
    rf_lock();
    if (map->indexed_end == 0)
        status = insert_location(map, location, error);
    else if (location.row > 0 && !index_agrees(map, location))
        status = rf_fail(error, RF_DAMAGED, "the page index disagrees about the rows before it.");
    rf_unlock();
    return status;
}

bool rf_page_map_lacks_index(rf_page_map *map, const rf_chunk *chunk)
{
    return chunk->offset_index.size > 0 && !map->index_tried;
}

static rf_status adopt_index(rf_page_map *map, const rf_offset_index *index, rf_error *error)
{
    const size_t count = (size_t)index->count;
    rf_page_location *locations = rf_alloc(count + 1, sizeof *locations);
    if (!locations)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        locations[i] = (rf_page_location){index->pages[i].offset, index->first_rows[i], -1};
    const int64_t end = index->pages[count - 1].offset + index->pages[count - 1].size;
    locations[count] = (rf_page_location){end, index->first_rows[count], -1};
    rf_lock();
    replace_locations(map, locations, count + 1);
    map->indexed_end = end;
    rf_unlock();
    return RF_OK;
}

rf_status rf_page_map_load_index(rf_page_map *map, rf_input_file *source, const rf_chunk *chunk,
                                 rf_error *error)
{
    rf_offset_index index = {0};
    rf_status status = rf_offset_index_read(source, chunk, &index, error);
    if (status == RF_OK && index.count > 0)
        status = adopt_index(map, &index, error);
    if (status == RF_OK)
        map->index_tried = true;
    rf_offset_index_free(&index);
    return status;
}

void rf_shared_dictionary_free(rf_shared_dictionary *shared)
{
    if (shared)
        rf_dictionary_free(&shared->dictionary);
    rf_free(shared);
}

rf_shared_dictionary *rf_page_map_share(rf_page_map *map, rf_shared_dictionary *own)
{
    rf_lock();
    if (!map->dictionary)
        map->dictionary = own;
    rf_shared_dictionary *shared = map->dictionary;
    if (shared)
        shared->users++;
    rf_unlock();
    if (shared != own)
        rf_shared_dictionary_free(own);
    return shared;
}

void rf_page_map_unshare(rf_page_map *map, rf_shared_dictionary *shared)
{
    if (!shared)
        return;
    rf_lock();
    const bool unused = --shared->users == 0;
    if (unused)
        map->dictionary = NULL;
    rf_unlock();
    if (unused)
        rf_shared_dictionary_free(shared);
}
