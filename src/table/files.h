/* Parquet files as a source. It is built in steps, so that footers may come from elsewhere:
 * rf_files_new, a listing, footers, rf_files_complete. */
#ifndef RF_TABLE_FILES_H
#define RF_TABLE_FILES_H

#include "io/listing.h"
#include "parquet/cursor.h"
#include "table/catalog.h"
#include "table/source.h"

typedef struct rf_files {
    rf_source source; /* rf_source_release frees the whole. */
    rf_storage *storage;
    rf_listing listing;
    rf_footer **footers; /* One for each entry. */
    rf_catalog catalog;
    rf_io opening;                 /* What reading the footers cost. */
    int64_t *first_groups;         /* Each file's first row group in the source. */
    _Atomic(rf_page_maps *) *maps; /* For each column, once it is read, one for each row group. */
    char *index_location;          /* Or NULL. What is learned later is kept beside it. */
    rf_bytes later_filters; /* A record of the results that a snapshot had for queries to come. */
} rf_files;

/* Takes `options->store`, also on failure. */
rf_status rf_files_new(const rf_dataset_options *options, rf_files **files, rf_error *error);
/* Lists the files that `options` name. None has a footer yet. */
rf_status rf_files_list(rf_files *files, const rf_dataset_options *options, rf_error *error);
/* Reads the footers that are still absent, of every `parts`-th file from `part` on. */
rf_status rf_files_read_footers(rf_files *files, rf_schema_cache *schemas, int part, int parts,
                                const rf_work *work, rf_error *error);
/* Once every footer is there: matches the columns and fills in the source. */
rf_status rf_files_complete(rf_files *files, const rf_dataset_options *options, rf_error *error);
/* All four steps. */
rf_status rf_files_open(const rf_dataset_options *options, rf_files **files, rf_error *error);

/* NULL if the source is of another kind. */
const rf_files *rf_as_files(const rf_source *source);

/* One column of one row group. */
typedef struct rf_stored {
    size_t file;
    const rf_entry *entry;
    const rf_footer *footer;
    int32_t group;              /* In the file. */
    const rf_schema_node *node; /* NULL if the file does not store the column. */
    int32_t field;
    const rf_partition *folder; /* What stands in for it then; NULL, or without text, for null. */
} rf_stored;

rf_stored rf_files_locate(const rf_files *files, int32_t column, int64_t group);
/* A chunk of the column, with the file named in any message. `leaf` counts from the column's first.
 */
rf_status rf_stored_chunk(const rf_stored *stored, int32_t leaf, rf_chunk *chunk, rf_error *error);

/* ---- The source's functions ---- */

/* scan.c */
rf_status rf_files_open_scan(const rf_source *source, const int32_t *columns, int32_t count,
                             rf_io *io, rf_source_scan **scan, rf_error *error);
void rf_files_close_scan(rf_source_scan *scan);
rf_status rf_files_read(rf_source_scan *scan, int32_t slot, rf_group_span rows, rf_column *out,
                        rf_error *error);
void rf_files_fetch(rf_source_scan *scan, const rf_group_span *rows, int64_t count);
void rf_files_prefetch(rf_source_scan *scan, const rf_group_span *rows, int64_t count,
                       rf_pool *fetch_pool, rf_pool *pool, rf_task *then, int priority);
int64_t rf_files_park(rf_source_scan *scan, int32_t slot);
void rf_files_trim(rf_source_scan *scan, int32_t slot);
void rf_files_rest(rf_source_scan *scan);

/* estimate.c */
rf_status rf_files_estimate(const rf_source *source, int32_t column, const int64_t *groups,
                            int64_t group_count, rf_column_cost *cost, rf_error *error);

/* prune.c */
rf_status rf_files_prune(const rf_source *source, const rf_program *predicate, int64_t group,
                         rf_io *io, rf_candidates *candidates, rf_error *error);

#endif
