/* The handle, and the calls to a store that are tried again. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/math.h"
#include "base/threads.h"
#include "base/warning.h"
#include "io/retry.h"
#include "io/storage.h"

enum { LONGEST_ASKED_SECONDS = 86400 };

struct rf_storage {
    rf_store store; /* All zeros if there is none. */
    rf_retry_policy policy;
};

static void release_store(const rf_store *store)
{
    if (store && store->release)
        store->release(store->context);
}

rf_status rf_storage_open(const rf_store *store, int retries, rf_storage **storage, rf_error *error)
{
    *storage = retries < RF_RETRIES_AUTO ? NULL : rf_alloc(1, sizeof(rf_storage));
    if (!*storage) {
        release_store(store);
        if (retries < RF_RETRIES_AUTO)
            return rf_fail(error, RF_INVALID, "retries must be 0 or more, not %d.", retries);
        return rf_out_of_memory(error);
    }
    (*storage)->policy.retries = retries;
    if (store)
        (*storage)->store = *store;
    return RF_OK;
}

void rf_storage_release(rf_storage *storage)
{
    if (!storage)
        return;
    release_store(&storage->store);
    rf_free(storage);
}

rf_status rf_storage_store(const rf_storage *storage, const rf_store **store, rf_error *error)
{
    if (!storage->store.list || !storage->store.read)
        return rf_fail(error, RF_INVALID, "a URL needs a store. Set `store` in the options.");
    *store = &storage->store;
    return RF_OK;
}

bool rf_store_can_browse(const rf_storage *storage)
{
    return storage->store.browse != NULL;
}

/* ---- Trying again ---- */

static _Thread_local int64_t asked_pause; /* By this thread's callback; -1 for no word. */

void rf_retry_after(double seconds)
{
    asked_pause = seconds > 0 ? (int64_t)(fmin(seconds, LONGEST_ASKED_SECONDS) * 1e9) : 0;
}

void rf_store_begin(rf_error *error)
{
    asked_pause = -1;
    error->message[0] = '\0';
    error->system_error = 0;
}

rf_status rf_store_end(rf_status status, rf_error *error)
{
    if (status == RF_OK)
        return RF_OK;
    if (status == RF_TRANSIENT || status == RF_END || status == RF_NEEDS_ROWS)
        status = RF_IO;
    if (error->message[0] == '\0')
        return rf_fail(error, status, "the store failed and gave no reason.");
    error->status = status;
    return status;
}

static void warn_of_outage(const char *url, const rf_error *error)
{
    rf_arena arena = {0};
    const char *path = rf_public_path(url, &arena);
    if (path)
        rf_warn("Waiting for the store, and trying again. %s: %s", path, error->message);
    rf_arena_free(&arena);
}

typedef rf_status (*attempt_function)(const rf_store *store, void *call, rf_error *error);

static rf_status persist(rf_storage *storage, const char *url, attempt_function attempt, void *call,
                         rf_error *error)
{
    const rf_store *store = NULL;
    RF_TRY(rf_storage_store(storage, &store, error));
    for (rf_retry retry = {0};;) {
        if (rf_stopping())
            return rf_fail(error, RF_CANCELLED, "cancelled while waiting for the store.");
        rf_store_begin(error);
        const rf_status status = attempt(store, call, error);
        const rf_status result = rf_store_end(status, error);
        if (status == RF_OK)
            rf_retry_succeeded(&storage->policy);
        if (status != RF_TRANSIENT)
            return result;
        const int64_t now = rf_now();
        const int64_t pause = rf_retry_failed(&storage->policy, &retry, now, asked_pause, error);
        if (pause < 0)
            return result;
        if (rf_retry_is_news(&storage->policy, &retry, now + pause))
            warn_of_outage(url, error);
        rf_sleep_until(now + pause);
    }
}

/* ---- Listing ---- */

typedef struct list_call {
    const char *url;
    bool browse;
    rf_arena *arena;
    rf_object *items;
    size_t count, capacity;
} list_call;

static rf_status add_object(void *sink, const char *url, int64_t size, const char *version,
                            rf_error *error)
{
    list_call *call = sink;
    if (size < 0 && !call->browse)
        return rf_fail(error, RF_UNSUPPORTED, "the store does not tell the size of a file.");
    RF_TRY(rf_grow(&call->items, &call->capacity, call->count + 1, sizeof(rf_object), error));
    const rf_object object = {
        .url = rf_arena_text(call->arena, url, strlen(url)),
        .version = version ? rf_arena_text(call->arena, version, strlen(version)) : "",
        .size = size,
    };
    if (!object.url || !object.version)
        return rf_out_of_memory(error);
    call->items[call->count++] = object;
    return RF_OK;
}

static rf_status attempt_list(const rf_store *store, void *context, rf_error *error)
{
    list_call *call = context;
    call->count = 0;
    return (call->browse ? store->browse : store->list)(store->context, call->url, add_object, call,
                                                        error);
}

static int compare_objects(const void *a, const void *b)
{
    return strcmp(((const rf_object *)a)->url, ((const rf_object *)b)->url);
}

static rf_status keep_sorted(const list_call *call, rf_objects *objects, rf_error *error)
{
    rf_object *items = rf_arena_alloc(call->arena, call->count, sizeof(rf_object));
    if (!items)
        return rf_out_of_memory(error);
    memcpy(items, call->items, call->count * sizeof(rf_object));
    qsort(items, call->count, sizeof(rf_object), compare_objects);
    *objects = (rf_objects){items, call->count};
    return RF_OK;
}

rf_status rf_store_list(rf_storage *storage, const char *url, bool browse, rf_arena *arena,
                        rf_objects *objects, rf_error *error)
{
    list_call call = {.url = url, .browse = browse, .arena = arena};
    *objects = (rf_objects){0};
    rf_status status = persist(storage, url, attempt_list, &call, error);
    if (status == RF_OK && call.count > 0)
        status = keep_sorted(&call, objects, error);
    rf_free(call.items);
    return status;
}

/* ---- Reading and removing ---- */

typedef struct read_call {
    const rf_entry *entry;
    int64_t offset;
    size_t size;
    void *out;
} read_call;

static rf_status attempt_read(const rf_store *store, void *context, rf_error *error)
{
    const read_call *call = context;
    return store->read(store->context, call->entry->location, call->entry->version, call->offset,
                       call->size, call->out, error);
}

rf_status rf_store_read(rf_storage *storage, const rf_entry *entry, int64_t offset, size_t size,
                        void *out, rf_error *error)
{
    return persist(storage, entry->location, attempt_read, &(read_call){entry, offset, size, out},
                   error);
}

static rf_status attempt_remove(const rf_store *store, void *url, rf_error *error)
{
    if (!store->remove)
        return rf_fail(error, RF_UNSUPPORTED, "the store cannot remove files.");
    const rf_status status = store->remove(store->context, url, error);
    return status == RF_NOT_FOUND ? RF_OK : status;
}

rf_status rf_store_remove(rf_storage *storage, const char *url, rf_error *error)
{
    return persist(storage, url, attempt_remove, (void *)url, error);
}
