/* Datasets through the public header, over a store in memory: surveys, snapshots and outlines,
 * and a failure of each allocation and each read from opening to the end of an epoch. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <stdio.h>

#include "base/random.h"
#include "column/arrow.h"
#include "dataset/scan.h"

enum { FILES = 3, FILE_ROWS = 150, MAX_OBJECTS = 16 };

static const char *const folder = "mock://data";
static const char *const where = "id % 3 > 0 and day != 1";

/* ---- A store in memory ---- */

typedef struct object {
    char url[128];
    char data[16384];
    size_t size;
    bool present;
} object;

static object objects[MAX_OBJECTS];
static _Atomic int64_t reads, reads_until_failure = -1;

static object *find_object(const char *url)
{
    for (int i = 0; i < MAX_OBJECTS; i++) {
        if (objects[i].present && strcmp(objects[i].url, url) == 0)
            return &objects[i];
    }
    return NULL;
}

static rf_status list_objects(void *context, const char *url, rf_found_function found, void *sink,
                              rf_error *error)
{
    (void)context;
    for (int i = 0; i < MAX_OBJECTS; i++) {
        if (objects[i].present && strncmp(objects[i].url, url, strlen(url)) == 0)
            RF_TRY(found(sink, objects[i].url, (int64_t)objects[i].size, "1", error));
    }
    return RF_OK;
}

static rf_status read_object(void *context, const char *url, const char *version, int64_t offset,
                             size_t size, void *out, rf_error *error)
{
    (void)context, (void)version;
    reads += strstr(url, ".parquet") != NULL;
    if (atomic_fetch_sub(&reads_until_failure, 1) == 0)
        return rf_fail(error, RF_IO, "the wire is cut.");
    memcpy(out, find_object(url)->data + offset, size);
    return RF_OK;
}

static rf_status create_object(void *context, const char *url, void **upload, rf_error *error)
{
    (void)context, (void)error;
    object *made = objects;
    while (made->present)
        made++;
    (void)snprintf(made->url, sizeof made->url, "%s", url);
    made->size = 0;
    *upload = made;
    return RF_OK;
}

static rf_status append_to_object(void *context, void *upload, const void *data, size_t size,
                                  rf_error *error)
{
    (void)context, (void)error;
    object *made = upload;
    assert_true(size <= sizeof made->data - made->size);
    memcpy(made->data + made->size, data, size);
    made->size += size;
    return RF_OK;
}

static rf_status remove_object(void *context, const char *url, rf_error *error)
{
    (void)context, (void)error;
    object *old = find_object(url);
    if (old)
        old->present = false;
    return RF_OK;
}

static rf_status finish_object(void *context, void *upload, bool keep, rf_error *error)
{
    object *made = upload;
    if (keep)
        RF_TRY(remove_object(context, made->url, error));
    made->present = keep;
    return RF_OK;
}

static void release_store(void *context)
{
    (void)context;
}

static const rf_store store = {.list = list_objects,
                               .read = read_object,
                               .create = create_object,
                               .append = append_to_object,
                               .finish = finish_object,
                               .remove = remove_object,
                               .release = release_store};

/* ---- The data ---- */

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != RF_OK)                                                                       \
            fail_msg("%s", error.message);                                                         \
    } while (0)

static void fill_row(rf_column *table, int64_t id)
{
    rf_error error;
    rf_column *ids = &table->children[0], *words = &table->children[1];
    assert_ok(rf_column_append_value(ids, &id, (size_t)ids->type->width, &error));
    assert_ok(id % 7 ? rf_column_append_value(words, "abcde", (size_t)(id % 5), &error)
                     : rf_column_append_nulls(words, 1, &error));
    table->length++;
}

/* Its ids are int32 on day 0 and int64 on the others. */
static void write_day(int day)
{
    rf_error error;
    const rf_field fields[] = {{"id", rf_type_of(day == 0 ? RF_INT32 : RF_INT64), false},
                               {"word", rf_type_of(RF_STRING), true}};
    const rf_type type = {.kind = RF_STRUCT, .field_count = 2, .fields = fields};
    rf_column table;
    assert_ok(rf_column_init(&table, &type, &error));
    for (int64_t row = 0; row < FILE_ROWS; row++)
        fill_row(&table, (int64_t)day * FILE_ROWS + row);
    struct ArrowSchema schema;
    struct ArrowArray array;
    assert_ok(rf_export_schema(&type, RF_LAYOUT_ARROW, &schema, &error));
    assert_ok(rf_export_column(&table, RF_LAYOUT_ARROW, &array, &error));

    char path[64];
    (void)snprintf(path, sizeof path, "%s/day=%d", folder, day);
    rf_writer_options options;
    rf_writer_defaults(&options);
    options.store = &store;
    options.compression = "none";
    rf_writer *writer = NULL;
    assert_ok(rf_writer_open(path, &options, &writer, &error));
    assert_ok(rf_writer_write(writer, &schema, &array, NULL, &error));
    assert_ok(rf_writer_finish(writer, &error));
    rf_writer_close(writer);
    array.release(&array);
    schema.release(&schema);
}

static int write_days(void **state)
{
    (void)state;
    for (int day = 0; day < FILES; day++)
        write_day(day);
    return 0;
}

static int64_t expected_sum(int64_t least)
{
    int64_t sum = 0;
    for (int64_t id = least; id < (int64_t)FILES * FILE_ROWS; id++)
        sum += id % 3 > 0 && id / FILE_ROWS != 1 ? id : 0;
    return sum;
}

static rf_dataset_options filtered_options(void)
{
    rf_dataset_options options;
    rf_dataset_defaults(&options);
    options.paths = &folder;
    options.path_count = 1;
    options.store = &store;
    options.query.where = where;
    options.work.threads = 1;
    return options;
}

/* Adds up the ids of a shuffled epoch. */
static rf_status run_epoch(const rf_dataset *dataset, int64_t *sum, rf_error *error)
{
    rf_loader_options options;
    rf_loader_defaults(&options);
    options.batch_size = 64;
    options.shuffle = RF_SHUFFLE_WINDOW;
    options.window_rows = 100;
    options.spread = 2;
    options.threads = 1;
    rf_loader *loader = NULL;
    rf_iterator *iterator = NULL;
    rf_status status = rf_loader_open(dataset, &options, &loader, error);
    if (status == RF_OK)
        status = rf_iterator_open(loader, &iterator, error);
    *sum = 0;
    rf_batch batch;
    while (status == RF_OK && (status = rf_iterator_next(iterator, 30, &batch, error)) == RF_OK) {
        const struct ArrowArray *ids = batch.array.children[0];
        for (int64_t i = 0; i < ids->length; i++)
            *sum += ((const int64_t *)ids->buffers[1])[ids->offset + i];
        batch.array.release(&batch.array);
    }
    rf_iterator_close(iterator);
    rf_loader_close(loader);
    return status == RF_END ? RF_OK : status;
}

static void check_opens_without_reading(const rf_dataset_options *options)
{
    rf_error error;
    rf_dataset *dataset = NULL;
    reads = 0;
    assert_ok(rf_dataset_open(options, &dataset, &error));
    assert_int_equal(reads, 0);
    int64_t sum = 0;
    assert_ok(run_epoch(dataset, &sum, &error));
    assert_int_equal(sum, expected_sum(0));
    rf_dataset_close(dataset);
}

/* ---- Records and outlines ---- */

static void surveys_share_the_work(void **state)
{
    (void)state;
    enum { PARTS = 4 };
    rf_error error;
    rf_bytes surveys[2 * PARTS];
    rf_dataset_options options = filtered_options();
    options.surveys = surveys;
    for (int round = 0; round < 2; round++) {
        for (int part = 0; part < PARTS; part++) {
            reads = 0;
            rf_bytes *survey = &surveys[round * PARTS + part];
            assert_ok(rf_dataset_survey(&options, part, PARTS, survey, &error));
            assert_int_equal(reads > 0, part < FILES && !(round == 1 && part == 1));
        }
        options.survey_count += PARTS;
    }
    check_opens_without_reading(&options);
    assert_int_equal(rf_dataset_survey(&options, PARTS, PARTS, surveys, &error), RF_INVALID);
    for (int i = 0; i < 2 * PARTS; i++)
        rf_bytes_free(&surveys[i]);
}

static void a_snapshot_stands_in_for_the_paths(void **state)
{
    (void)state;
    rf_error error;
    rf_dataset_options options = filtered_options();
    rf_dataset *dataset = NULL;
    assert_ok(rf_dataset_open(&options, &dataset, &error));
    assert_ok(rf_dataset_snapshot(dataset, &options.snapshot, &error));
    rf_dataset_close(dataset);
    options.path_count = 0;
    check_opens_without_reading(&options);
    options.snapshot.data[20] ^= 1;
    assert_int_equal(rf_dataset_open(&options, &dataset, &error), RF_DAMAGED);
    rf_bytes_free(&options.snapshot);
}

/* Changes one byte and mends the checksum, as a faulty peer might. */
static void forge(rf_bytes *bytes, size_t at, char flip)
{
    bytes->data[at] = (char)(bytes->data[at] ^ flip);
    const uint64_t checksum = rf_hash_bytes(0, bytes->data, bytes->size - 8);
    memcpy(bytes->data + bytes->size - 8, &checksum, 8);
}

static void a_forged_snapshot_does_no_harm(void **state)
{
    (void)state;
    rf_error error;
    rf_dataset_options options = filtered_options();
    options.limit_files = 1;
    options.query.where = "id % 3 > 0";
    rf_dataset *dataset = NULL;
    assert_ok(rf_dataset_open(&options, &dataset, &error));
    assert_ok(rf_dataset_snapshot(dataset, &options.snapshot, &error));
    rf_dataset_close(dataset);
    int refused = 0;
    for (size_t at = options.snapshot.size - 100; at < options.snapshot.size - 8; at++) {
        forge(&options.snapshot, at, 0x41);
        dataset = NULL;
        refused += rf_dataset_open(&options, &dataset, &error) != RF_OK;
        assert_true(!dataset || rf_dataset_rows(dataset) == 100);
        rf_dataset_close(dataset);
        forge(&options.snapshot, at, 0x41);
    }
    assert_true(refused > 0);
    rf_bytes_free(&options.snapshot);
}

static void an_outline_has_all_but_the_rows(void **state)
{
    (void)state;
    rf_error error;
    const rf_dataset_options options = filtered_options();
    rf_dataset *real = NULL, *outlined = NULL;
    rf_bytes outline;
    struct ArrowSchema schema;
    assert_ok(rf_dataset_open(&options, &real, &error));
    assert_ok(rf_dataset_outline(real, &outline, &error));
    assert_ok(rf_dataset_schema(real, RF_LAYOUT_ARROW, &schema, &error));
    assert_ok(rf_dataset_from_outline(&outline, &schema, &outlined, &error));

    assert_int_equal(rf_dataset_block_count(outlined), 2);
    assert_memory_equal(rf_dataset_block_starts(outlined), ((int64_t[]){0, 100, 200}), 24);
    assert_string_equal(rf_dataset_path_of(outlined, 100), rf_dataset_file(real, 2));
    const rf_identity *ours = rf_dataset_identity(real), *theirs = rf_dataset_identity(outlined);
    assert_string_equal(ours->where, theirs->where);
    assert_true(ours->files_hash == theirs->files_hash && ours->kept_hash == theirs->kept_hash);
    const rf_costs *costs = NULL, *copied = NULL;
    assert_ok(rf_dataset_costs(real, &costs, &error));
    assert_ok(rf_dataset_costs(outlined, &copied, &error));
    assert_true(costs->row_bytes == copied->row_bytes && costs->seek_bytes == copied->seek_bytes);
    rf_scan *scan = NULL;
    assert_int_equal(rf_scan_open(outlined, NULL, &scan, &error), RF_INVALID);
    rf_dataset_close(outlined);

    for (size_t at = 0; at < outline.size - 8; at++) {
        const rf_bytes cut = {outline.data, at};
        assert_int_equal(rf_dataset_from_outline(&cut, &schema, &outlined, &error), RF_DAMAGED);
        forge(&outline, at, (char)0x80);
        if (rf_dataset_from_outline(&outline, &schema, &outlined, &error) == RF_OK) {
            assert_non_null(rf_dataset_path_of(outlined, rf_dataset_rows(outlined) - 1));
            rf_dataset_close(outlined);
        }
        forge(&outline, at, (char)0x80);
    }
    schema.release(&schema);
    rf_bytes_free(&outline);
    rf_dataset_close(real);
}

/* ---- Failures ---- */

static rf_status open_filter_and_load(int64_t *sum, rf_error *error)
{
    const rf_dataset_options options = filtered_options();
    const rf_query query = {.where = "id >= 20"};
    rf_dataset *dataset = NULL, *narrower = NULL;
    RF_TRY(rf_dataset_open(&options, &dataset, error));
    rf_status status = rf_dataset_query(dataset, &query, &options.work, &narrower, error);
    rf_dataset_close(dataset);
    if (status == RF_OK)
        status = run_epoch(narrower, sum, error);
    rf_dataset_close(narrower);
    return status;
}

/* Writes an index, opens from it, and passes the result through an outline. */
static rf_status save_and_restore(int64_t *sum, rf_error *error)
{
    rf_dataset_options options = filtered_options();
    options.index = "mock://index";
    RF_TRY(remove_object(NULL, options.index, error));
    rf_dataset *first = NULL, *second = NULL, *outlined = NULL;
    RF_TRY(rf_dataset_open(&options, &first, error));
    rf_dataset_close(first);
    RF_TRY(rf_dataset_open(&options, &second, error));
    rf_bytes outline = {0};
    struct ArrowSchema schema = {0};
    rf_status status = rf_dataset_outline(second, &outline, error);
    if (status == RF_OK)
        status = rf_dataset_schema(second, RF_LAYOUT_ARROW, &schema, error);
    if (status == RF_OK) {
        status = rf_dataset_from_outline(&outline, &schema, &outlined, error);
        schema.release(&schema);
    }
    *sum = status == RF_OK ? rf_dataset_rows(outlined) : 0;
    rf_bytes_free(&outline);
    rf_dataset_close(outlined);
    rf_dataset_close(second);
    return status;
}

/* Repeats a query over a snapshot of its result. */
static rf_status copy_and_query(int64_t *rows, rf_error *error)
{
    rf_dataset_options options = filtered_options();
    const rf_query query = {.where = "id % 2 = 0"};
    rf_status status = RF_OK;
    for (int round = 0; status == RF_OK && round < 2; round++) {
        rf_dataset *dataset = NULL, *narrower = NULL;
        reads = 0;
        status = rf_dataset_open(&options, &dataset, error);
        rf_bytes_free(&options.snapshot);
        if (status == RF_OK)
            status = rf_dataset_query(dataset, &query, &options.work, &narrower, error);
        if (status == RF_OK) {
            assert_int_equal(reads > 0, round == 0);
            *rows = rf_dataset_rows(narrower);
            status = rf_dataset_snapshot(narrower, &options.snapshot, error);
        }
        rf_dataset_close(narrower);
        rf_dataset_close(dataset);
    }
    rf_bytes_free(&options.snapshot);
    return status;
}

static int64_t fail_read_after(int64_t count)
{
    return atomic_exchange(&reads_until_failure, count);
}

/* Each failure gives `failure` or, if it only cost a short cut, the right answer. */
static void sweep(rf_status (*run)(int64_t *, rf_error *), int64_t expected,
                  int64_t (*fail_after)(int64_t), rf_status failure)
{
    const int64_t live = rf_live_allocations();
    int64_t failures = 0;
    for (int64_t n = 0, left = -1; left < 0; n++) {
        rf_error error;
        int64_t answer = 0;
        fail_after(n);
        const rf_status status = run(&answer, &error);
        left = fail_after(-1);
        if (status != RF_OK && (status != failure || left >= 0))
            fail_msg("failure %lld: %s", (long long)n, error.message);
        if (status == RF_IO)
            assert_non_null(strstr(error.message, "mock://"));
        if (status == RF_OK)
            assert_int_equal(answer, expected);
        if (rf_live_allocations() != live)
            fail_msg("failure %lld leaks", (long long)n);
        failures += status != RF_OK;
    }
    assert_true(failures >= FILES);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    sweep(open_filter_and_load, expected_sum(20), rf_fail_allocation_after, RF_NO_MEMORY);
    sweep(save_and_restore, 200, rf_fail_allocation_after, RF_NO_MEMORY);
    sweep(copy_and_query, 100, rf_fail_allocation_after, RF_NO_MEMORY);
}

static void any_read_may_fail(void **state)
{
    (void)state;
    sweep(open_filter_and_load, expected_sum(20), fail_read_after, RF_IO);
    sweep(save_and_restore, 200, fail_read_after, RF_IO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(surveys_share_the_work),
        cmocka_unit_test(a_snapshot_stands_in_for_the_paths),
        cmocka_unit_test(a_forged_snapshot_does_no_harm),
        cmocka_unit_test(an_outline_has_all_but_the_rows),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_read_may_fail),
    };
    return cmocka_run_group_tests(tests, write_days, NULL);
}
