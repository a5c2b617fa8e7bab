/* What opening learned, as bytes: footers, and the results of filters. An index, a survey and a
 * snapshot are each a record. Nothing in one is used unless the files are still as it saw them. */
#ifndef RF_DATASET_RECORD_H
#define RF_DATASET_RECORD_H

#include "dataset/filter.h"
#include "dataset/serialize.h"
#include "table/files.h"

#define RF_RECORD_MAGIC "rowfeedI"

/* It points into the bytes that it was parsed from. All zeros is an empty record. */
typedef struct rf_record {
    rf_slice *schemas;
    size_t schema_count;
    struct rf_recorded_file *files;
    size_t file_count;
    struct rf_recorded_filter *filters;
    size_t filter_count;
} rf_record;

/* RF_DAMAGED if the bytes are not a whole record of this version. It is then empty. */
rf_status rf_record_parse(const rf_bytes *bytes, rf_record *record, rf_error *error);
void rf_record_free(rf_record *record);

/* The listing of a record that was written with locations. It points into the record. */
rf_status rf_record_listing(const rf_record *record, rf_listing *listing, rf_error *error);
/* Gives the open files the footers that they lack, and counts those that the record knows and that
 * are not ruled out. */
rf_status rf_record_give_footers(const rf_record *record, rf_files *files, rf_schema_cache *schemas,
                                 size_t *known, rf_error *error);
/* Gives a filter over `files` the masks that it lacks; `*found` if there is a result. */
rf_status rf_record_give_masks(const rf_record *record, const rf_files *files, rf_filter *filter,
                               bool *found, rf_error *error);

/* Gives a filter the masks that the snapshot which `source` was opened from had for it. */
rf_status rf_recall_masks(const rf_source *source, rf_filter *filter, rf_error *error);

typedef struct rf_record_contents {
    const rf_files *files;
    int part, parts; /* Of the files and of the blocks, every `parts`-th from `part` on. */
    bool footers;
    bool locations;           /* Of pruned files too. They may hold credentials. */
    const rf_filter *filter;  /* Or NULL. One that is under way. */
    const rf_selection *kept; /* Or NULL. The results of the filters that made it. */
    const rf_record *earlier; /* Or NULL. Its latest other filters over these files are kept... */
    uint64_t spent_key;       /* ...but for the one with this key. */
} rf_record_contents;

rf_status rf_record_write(const rf_record_contents *contents, rf_bytes *bytes, rf_error *error);

#endif
