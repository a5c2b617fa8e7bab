/* Where files lie: the local file system, and an optional store for every path that has "://".
 * Calls to the store are tried again while they fail in passing. */
#ifndef RF_IO_STORAGE_H
#define RF_IO_STORAGE_H

#include "base/memory.h"

typedef struct rf_storage rf_storage;

/* A file as a listing saw it. */
typedef struct rf_entry {
    const char *location; /* Absolute path or URL, to open it by. It may hold credentials. */
    const char *path;     /* To show: without credentials, and relative to the root if any. */
    const char *name;     /* Below the listing's base folder, so it survives a move of the data. */
    const char *version;  /* Changes when the file does. It may be "". */
    int64_t size;
    uint64_t inode; /* Tells a replaced local file on this machine; 0 if unknown. */
} rf_entry;

/* Takes `store`, which may be NULL, also on failure. */
rf_status rf_storage_open(const rf_store *store, int retries, rf_storage **storage,
                          rf_error *error);
void rf_storage_release(rf_storage *storage);

/* How many reads are worth having in flight in a store: by threads that also decode what they read,
 * and by those that only fetch. */
enum { RF_STORE_THREADS = 32, RF_FETCH_THREADS = 64 };

/* Whether `path` is a store's. A file:// URL is not. */
bool rf_is_url(const char *path);

/* `path` as it may be shown or saved: a URL loses its user, password and signature. */
char *rf_public_path(const char *path, rf_arena *arena);

/* The location for a user's `path`: absolute and tidy, so that a later chdir does no harm. */
rf_status rf_locate(const char *path, rf_arena *arena, const char **location, rf_error *error);

#endif
