/* Parquet files as a source. It is built in steps, so that footers may come from elsewhere:
 * rf_files_new, rf_files_list, footers, rf_files_complete. */
#ifndef RF_TABLE_FILES_H
#define RF_TABLE_FILES_H

#include "parquet/cursor.h"
#include "table/catalog.h"
#include "table/source.h"

typedef struct rf_files {
    rf_source source; /* rf_source_release frees the whole. */
    rf_storage *storage;
    rf_file_list list;
    rf_table_file **open; /* Those of the list that are not pruned: the source's files. */
    size_t open_count;
    rf_catalog catalog;

    /* What opening needs. */
    rf_usage usage;
    rf_map used_fields;       /* The names, in lower case, and ids of what files must keep. */
    const rf_type *declared;  /* Or NULL. The user's schema. */
    const rf_type *ruling;    /* Or NULL. The columns by which files were ruled out. */
    bool is_pruned;           /* Files that are ruled out are not open. */
    bool filters_in_micros;   /* See rf_catalog_request. */
    bool keeps_footers_whole; /* Until rf_files_trim_footers. */
    _Atomic size_t footers_read;
    rf_io opening; /* What reading them cost. */

    int64_t *first_groups;         /* Each file's first row group in the source. */
    _Atomic(rf_page_maps *) *maps; /* For each column, once it is read, one for each row group. */
    char *index_location;          /* Or NULL. What is learned later is kept beside it. */
    rf_bytes later_filters; /* A record of the results that a snapshot had for queries to come. */
} rf_files;

/* ---- Opening: footers.c ---- */

/* Finds the files that `options` name, of which none has a footer yet. `known`, if not NULL, has
 * what another process found; those that then get a footer are opened by rf_files_keep_known. */
rf_status rf_files_list(rf_files *files, const rf_dataset_options *options, const rf_listing *known,
                        rf_error *error);
void rf_files_keep_known(rf_files *files);
/* Takes `footer`, and gives it to the file if it has the columns that are used. */
rf_status rf_files_adopt_footer(const rf_files *files, rf_table_file *file, rf_footer *footer,
                                rf_error *error);
/* Reads the footers that are still absent, of every `parts`-th file from `part` on. A file that is
 * ruled out cannot fail; it stays without one. */
rf_status rf_files_read_footers(rf_files *files, rf_schema_cache *schemas, int part, int parts,
                                const rf_work *work, rf_error *error);
/* Reads the remaining footers, matches the columns and fills in the source. It may be called again
 * once nothing uses the source. */
rf_status rf_files_complete(rf_files *files, rf_schema_cache *schemas,
                            const rf_dataset_options *options, rf_error *error);
/* Closes the files that are ruled out, for rf_files_complete to follow. False if there are none. */
bool rf_files_prune_list(rf_files *files);
/* Drops what footers say of columns that are not used. No scan may be open. */
rf_status rf_files_trim_footers(rf_files *files, rf_error *error);
/* All the steps. */
rf_status rf_files_open(const rf_dataset_options *options, rf_files **files, rf_error *error);

/* The names in the query of `options` mean the columns of `source`. */
rf_scope rf_scope_of(const rf_dataset_options *options, const rf_type *source);

/* ---- The source: files.c ---- */

/* Takes `options->store`, also on failure. */
rf_status rf_files_new(const rf_dataset_options *options, rf_files **files, rf_error *error);
/* Makes the source anew from the open files, each of which has its footer. */
rf_status rf_files_assemble(rf_files *files, const rf_dataset_options *options, rf_error *error);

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
    const rf_partition *constant; /* What stands in for it then; NULL, or without text, for null. */
} rf_stored;

rf_stored rf_files_locate(const rf_files *files, int32_t column, int64_t group);
/* A chunk of the column, with the file named in any message. `leaf` counts from the column's first.
 */
rf_status rf_stored_chunk(const rf_stored *stored, int32_t leaf, rf_chunk *chunk, rf_error *error);

/* ---- The source's functions ---- */

/* scan.c */
rf_status rf_files_open_scan(const rf_source *source, const int32_t *columns, int32_t count,
                             rf_io *io, rf_source_scan **scan, rf_error *error);
rf_status rf_files_narrow_scan(rf_source_scan *scan, const rf_program *program, rf_error *error);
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
