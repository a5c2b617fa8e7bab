/* The counted handle, and the policy for a store that fails in passing. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/math.h"
#include "base/random.h"
#include "base/threads.h"
#include "io/store.h"

enum { FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 10000, NAP_MS = 10 };

struct rf_storage {
    rf_store store; /* All zeros if there is none. */
    int retries;
};

static void release_store(const rf_store *store)
{
    if (store && store->release)
        store->release(store->context);
}

rf_status rf_storage_open(const rf_store *store, int retries, rf_storage **storage, rf_error *error)
{
    *storage = retries < 0 ? NULL : rf_alloc(1, sizeof(rf_storage));
    if (!*storage) {
        release_store(store);
        if (retries < 0)
            return rf_fail(error, RF_INVALID, "retries must be 0 or more, not %d.", retries);
        return rf_out_of_memory(error);
    }
    (*storage)->retries = retries;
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

void rf_store_begin(rf_error *error)
{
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

/* Waits between a half and the whole of a time that doubles with each failure, so that ranks that
 * were throttled together do not return together. */
static void back_off(int failures)
{
    const int64_t longest =
        rf_min((int64_t)FIRST_PAUSE_MS << rf_min(failures, 16), LONGEST_PAUSE_MS) * 1000000;
    const int64_t now = rf_now();
    const uint64_t jitter = rf_below(rf_scramble((uint64_t)now), (uint64_t)longest / 2);
    const int64_t deadline = now + longest - (int64_t)jitter;
    while (rf_now() < deadline && !rf_stopping())
        nanosleep(&(struct timespec){.tv_nsec = NAP_MS * 1000000L}, NULL);
}

typedef rf_status (*attempt_function)(const rf_store *store, void *call, rf_error *error);

static rf_status persist(const rf_storage *storage, attempt_function attempt, void *call,
                         rf_error *error)
{
    const rf_store *store = NULL;
    RF_TRY(rf_storage_store(storage, &store, error));
    for (int failures = 0;; failures++) {
        if (rf_stopping())
            return rf_fail(error, RF_CANCELLED, "cancelled while waiting for the store.");
        rf_store_begin(error);
        const rf_status status = attempt(store, call, error);
        const rf_status result = rf_store_end(status, error);
        if (status != RF_TRANSIENT)
            return result;
        if (failures == storage->retries)
            return rf_error_append(error, " Gave up after %lld %s; `retries` allows more.",
                                   failures + 1LL, failures ? "tries" : "try");
        back_off(failures);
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
    rf_status status = persist(storage, attempt_list, &call, error);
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
    return persist(storage, attempt_read, &(read_call){entry, offset, size, out}, error);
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
    return persist(storage, attempt_remove, (void *)url, error);
}
