/* From the paths that a user gives to the files that they name. */
#ifndef RF_IO_LISTING_H
#define RF_IO_LISTING_H

#include "io/storage.h"

/* Which files of a folder are data. A file that is named, or that a glob's last part matches by
 * more than `*`, always is. */
typedef struct rf_file_kind {
    const char *title;             /* For messages: "Parquet". */
    const char *const *extensions; /* Lower case, without the dot; NULL ends them. */
    const char *const *magics;     /* How such a file may begin, or NULL. It decides odd names. */
} rf_file_kind;

extern const rf_file_kind rf_parquet_files;
extern const rf_file_kind rf_tfrecord_files;

typedef struct rf_listing_request {
    const char *const *paths; /* As in rf_dataset_options. */
    size_t path_count;
    const rf_file_kind *kind;
    const char *root;        /* If set, paths are relative to it and nothing outside is reached. */
    const rf_work *work;     /* May be NULL. */
    const char *const *only; /* As in rf_dataset_options. */
    size_t only_count;
} rf_listing_request;

/* All zeros is an empty listing. */
typedef struct rf_listing {
    rf_entry *entries; /* Each file once, sorted bytewise by location. */
    size_t count;
    rf_arena arena; /* Holds the entries and their text. */
} rf_listing;

/* A path that names no file is RF_NOT_FOUND, so a listing has at least one entry. */
rf_status rf_list(rf_storage *storage, const rf_listing_request *request, rf_listing *listing,
                  rf_error *error);
void rf_listing_free(rf_listing *listing);

/* The location of a request's `root`, without links. */
rf_status rf_locate_root(const char *path, rf_arena *arena, const char **root, rf_error *error);

/* Every file directly in the folder at `location`, hidden ones too, named without the folder.
 * A folder that does not exist is empty. */
rf_status rf_list_folder(rf_storage *storage, const char *location, rf_listing *listing,
                         rf_error *error);

#endif
