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
    char prefix[40]; /* How the names of this run's markers begin. */
} rf_folder;

/* `folder` is all zeros but for its storage, which it owns. Free it also after a failure. */
rf_status rf_folder_init(rf_folder *folder, const char *path, const rf_writer_options *options,
                         rf_error *error);
/* In place of the options' run_id. */
void rf_folder_name_run(rf_folder *folder, const char *run_id);
/* Refuses earlier output or, to overwrite, removes this rank's share of it. */
rf_status rf_folder_enter(rf_folder *folder, rf_error *error);

/* A rank has either one part, which publishing shows, or parts numbered from 0, which it shows
 * itself after it has announced them or written a record. Threads may create those at once. */
enum { RF_ONLY_PART = -1 };
rf_status rf_folder_create_part(const rf_folder *folder, int64_t number, rf_output_file **part,
                                rf_error *error);
rf_status rf_folder_announce(rf_folder *folder, rf_error *error);
/* Removes this rank's numbered parts and markers, as far as it can. */
void rf_folder_withdraw(const rf_folder *folder);

/* For a writer that resumes, these two stand in for entering. The first refuses other runs' output,
 * and gives this rank's record, or no bytes. The second leaves just the rank's first `parts`. */
rf_status rf_folder_read_record(rf_folder *folder, rf_bytes *record, rf_error *error);
rf_status rf_folder_roll_back(const rf_folder *folder, int64_t parts, bool finished,
                              rf_error *error);
rf_status rf_folder_write_record(const rf_folder *folder, const rf_bytes *record, rf_error *error);

/* Makes `part` visible, unless it is NULL, and writes _SUCCESS if every rank has come this far.
 * After a failure this rank has no visible part. */
rf_status rf_folder_publish(rf_folder *folder, rf_output_file *part, rf_error *error);
void rf_folder_free(rf_folder *folder);

#endif
