/* A listed file as an rf_input_file. A read fails once the file is no longer what the listing saw.
 */
#ifndef RF_IO_FILE_H
#define RF_IO_FILE_H

#include "io/input_file.h"
#include "io/storage.h"

/* Embedded in its user. All zeros is at rest. */
typedef struct rf_file {
    rf_input_file source; /* Read through this. */
    rf_storage *storage;
    const rf_entry *entry;
    rf_io *io;
    _Atomic int descriptor; /* Plus one; the first read of a local file opens it. */
} rf_file;

/* Touches no file. `io` may be NULL. The storage, the entry and the io outlive the file. */
void rf_file_init(rf_file *file, rf_storage *storage, const rf_entry *entry, rf_io *io);

/* Closes the descriptor, while no read is under way. The next read opens it again. This is all the
 * clean-up that a file needs. */
void rf_file_close(rf_file *file);

/* One thread's series of reads from a file. They share the look at the file that otherwise
 * follows each, which costs as much as a small read. */
typedef struct rf_reads {
    rf_input_file source;
    rf_file *file;
    int64_t bytes, nanoseconds;
} rf_reads;

rf_reads rf_reads_start(rf_file *file);
/* Gives `status`, unless the file has changed. Nothing that was read may be trusted before. */
rf_status rf_reads_end(const rf_reads *reads, rf_status status, rf_error *error);

/* The whole of a small file, or RF_NOT_FOUND. */
rf_status rf_read_whole(rf_storage *storage, const char *location, int64_t size_limit,
                        rf_bytes *bytes, rf_error *error);

#endif
