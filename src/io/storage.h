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

/* ---- Calls to a store, for this folder alone. Those that only look are tried again. ---- */

/* The store, or a failure that says that there is none. */
rf_status rf_storage_store(const rf_storage *storage, const rf_store **store, rf_error *error);

typedef struct rf_object {
    const char *url, *version;
    int64_t size; /* Negative for a folder. */
} rf_object;

typedef struct rf_objects {
    const rf_object *items; /* Sorted bytewise by URL. */
    size_t count;
} rf_objects;

bool rf_store_can_browse(const rf_storage *storage);

/* The store's `list`, or with `browse` its `browse`. The result lives in `arena`. */
rf_status rf_store_list(rf_storage *storage, const char *url, bool browse, rf_arena *arena,
                        rf_objects *objects, rf_error *error);

rf_status rf_store_read(rf_storage *storage, const rf_entry *entry, int64_t offset, size_t size,
                        void *out, rf_error *error);

rf_status rf_store_remove(rf_storage *storage, const char *url, rf_error *error);

/* Readies `error` for a callback, which may fail without describing why. */
void rf_store_begin(rf_error *error);
/* What a callback's `status` means to the engine, which knows no RF_TRANSIENT. */
rf_status rf_store_end(rf_status status, rf_error *error);

#endif
