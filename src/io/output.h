/* Files that appear whole or not at all. A local one is written under a hidden name beside its
 * own, synced and renamed; a store's is an upload. Messages name the file. */
#ifndef RF_IO_OUTPUT_H
#define RF_IO_OUTPUT_H

#include "io/storage.h"

typedef struct rf_output_file rf_output_file;

/* Makes the folders above `location` too. The storage outlives the file. */
rf_status rf_output_create(rf_storage *storage, const char *location, rf_output_file **file,
                           rf_error *error);
/* Small pieces are gathered, so they are cheap. */
rf_status rf_output_append(rf_output_file *file, const void *data, size_t size, rf_error *error);
/* Makes the file visible, in place of any other of its name. Close it afterwards. */
rf_status rf_output_finish(rf_output_file *file, rf_error *error);
/* Discards the file unless it was finished. */
void rf_output_close(rf_output_file *file);

/* Creates, appends and finishes. */
rf_status rf_write_whole(rf_storage *storage, const char *location, const void *data, size_t size,
                         rf_error *error);

/* Makes a local folder and those above it. A store needs none. */
rf_status rf_make_folder(const char *location, rf_error *error);

/* Removes a file. One that is not there is no failure. */
rf_status rf_remove(rf_storage *storage, const char *location, rf_error *error);

#endif
