/* How the ranks of a run fill one folder without talking to each other. */
#ifndef RF_WRITER_FOLDER_H
#define RF_WRITER_FOLDER_H

#include "io/output.h"

/* One rank's view of the folder. */
typedef struct rf_folder {
    rf_storage *storage;
    rf_arena arena; /* Holds the text below. */
    const char *location, *shown;
    int64_t rank, world_size;
    bool overwrite;
    char part[40];   /* This rank's file name. */
    char prefix[40]; /* How the names of this run's markers begin. */
} rf_folder;

/* Refuses earlier output or, to overwrite, removes this rank's share of it. `folder` is all
 * zeros but for its storage, which it owns. Free it also after a failure. */
rf_status rf_folder_enter(rf_folder *folder, const char *path, const rf_writer_options *options,
                          rf_error *error);
rf_status rf_folder_create_part(rf_folder *folder, rf_output_file **part, rf_error *error);
/* Makes `part` visible, unless it is NULL, and writes _SUCCESS if every rank has come this far.
 * After a failure this rank has no visible part. */
rf_status rf_folder_publish(rf_folder *folder, rf_output_file *part, rf_error *error);
void rf_folder_free(rf_folder *folder);

#endif
