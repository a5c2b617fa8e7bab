/* Calls to a store, for this layer alone. Those that only look are tried again. */
#ifndef RF_IO_STORE_H
#define RF_IO_STORE_H

#include "io/storage.h"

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
