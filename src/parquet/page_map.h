/* What the cursors of one column chunk share. Each function takes rf_lock, briefly. */
#ifndef RF_PARQUET_PAGE_MAP_H
#define RF_PARQUET_PAGE_MAP_H

#include "parquet/cursor.h"
#include "parquet/values.h"

/* A page, or the end of the pages, and what lies before it. */
typedef struct rf_page_location {
    int64_t offset;
    int64_t row;   /* The rows that started earlier. The last of them may go on here. */
    int64_t entry; /* -1 if an offset index led here. */
} rf_page_location;

typedef struct rf_shared_dictionary {
    rf_dictionary dictionary;
    _Atomic int64_t users; /* Changed under rf_lock. */
} rf_shared_dictionary;

typedef struct rf_page_map {
    rf_page_location
        *locations; /* Ascending, and with gaps unless they came from an offset index. */
    size_t count, capacity;
    rf_shared_dictionary *dictionary; /* While a cursor uses it. */
    _Atomic int64_t indexed_end;      /* Where an offset index says that the pages end, or 0. */
    _Atomic bool index_tried;
    _Atomic bool dictionary_revisited; /* Reading it in stretches did not pay. */
    bool last;                         /* Of the column's leaves. */
} rf_page_map;

/* A map for each leaf, made by whoever asks first. */
rf_status rf_page_maps_get(rf_page_maps *maps, int32_t leaf_count, rf_page_map **leaves,
                           rf_error *error);

/* Moves `before` on to the last known page that `row` starts in or after, and `after` back to the
 * first known one that it starts before. */
void rf_page_map_narrow(rf_page_map *map, int64_t row, rf_page_location *before,
                        rf_page_location *after);

/* Remembers a location if that is worth the memory. RF_DAMAGED if the offset index disagrees. */
rf_status rf_page_map_learn(rf_page_map *map, rf_page_location location, rf_error *error);

/* Whether the chunk has an offset index that nobody has read. */
bool rf_page_map_lacks_index(rf_page_map *map, const rf_chunk *chunk);
rf_status rf_page_map_load_index(rf_page_map *map, rf_input_file *source, const rf_chunk *chunk,
                                 rf_error *error);

/* Takes a share in the dictionary that is in use, or else makes `own` that one. An `own` that is
 * not needed is freed. NULL if both are. */
rf_shared_dictionary *rf_page_map_share(rf_page_map *map, rf_shared_dictionary *own);
/* Gives a share up. The map is not touched unless `shared` is given. */
void rf_page_map_unshare(rf_page_map *map, rf_shared_dictionary *shared);
void rf_shared_dictionary_free(rf_shared_dictionary *shared);

#endif
