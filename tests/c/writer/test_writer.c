/* The writer under failure: whatever fails, the folder is whole or has no part. */
#include "sample_table.h"

#include <stdlib.h>
#include <unistd.h>

#include "folders.h"
#include "writer/writer.h"

enum { ROWS = 40 };

/* In place of the system's. The sweeps write thousands of files, and would wait minutes. */
int fsync(int descriptor) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    (void)descriptor;
    return 0;
}

static rf_status write_part(const char *folder, int64_t rank, const rf_column *table,
                            rf_error *error)
{
    rf_writer_options options;
    rf_writer_defaults(&options);
    options.rank = rank;
    options.world_size = 2;
    options.compression = "none";
    uint8_t valid[ROWS] = {0};
    memset(valid, 1, ROWS / 2);
    rf_writer *writer;
    RF_TRY(rf_writer_open(folder, &options, &writer, error));
    rf_status status = table ? rf_writer_write_table(writer, table, NULL, error) : RF_OK;
    if (status == RF_OK && table)
        status = rf_writer_write_table(writer, table, valid, error);
    if (status == RF_OK)
        status = rf_writer_finish(writer, error);
    rf_writer_close(writer);
    return status;
}

static rf_dataset *open_folder(const char *folder)
{
    rf_error error;
    rf_dataset_options options;
    rf_dataset_defaults(&options);
    options.paths = &folder;
    options.path_count = 1;
    rf_dataset *dataset;
    assert_ok(rf_dataset_open(&options, &dataset, &error));
    return dataset;
}

static void assert_rows(const char *folder)
{
    rf_error error;
    rf_dataset *dataset = open_folder(folder);
    assert_int_equal(rf_dataset_rows(dataset), ROWS + ROWS / 2);
    int64_t rows[ROWS + ROWS / 2];
    for (size_t i = 0; i < RF_COUNT_OF(rows); i++)
        rows[i] = (int64_t)i;
    struct ArrowSchema schema;
    struct ArrowArray array;
    assert_ok(rf_dataset_schema(dataset, RF_LAYOUT_ARROW, &schema, &error));
    assert_ok(
        rf_dataset_take(dataset, rows, RF_COUNT_OF(rows), RF_LAYOUT_ARROW, NULL, &array, &error));
    rf_arena arena = {0};
    rf_column table;
    assert_ok(rf_import_column(&schema, &array, sample_type(&arena), NULL, &table, &error));
    for (int64_t row = 0; row < table.length; row++)
        assert_sample_row(&table, row, row % ROWS);
    rf_column_free(&table);
    rf_arena_free(&arena);
    array.release(&array);
    schema.release(&schema);
    rf_dataset_close(dataset);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    rf_error error;
    char folder[] = "/tmp/rowfeed-writer-XXXXXX";
    assert_non_null(mkdtemp(folder));
    rf_arena arena = {0};
    rf_column table = sample_table(sample_type(&arena), 0, ROWS);
    const int64_t live = rf_live_allocations();
    bool starved = true;
    for (int64_t n = 0; starved; n++) {
        assert_ok(write_part(folder, 0, NULL, &error));
        rf_fail_allocation_after(n);
        const rf_status status = write_part(folder, 1, &table, &error);
        starved = rf_fail_allocation_after(-1) < 0;
        assert_true(status == RF_OK || (starved && status == RF_NO_MEMORY));
        if (status == RF_OK)
            assert_rows(folder);
        const int files = empty_folder(folder);
        if (status != RF_OK)
            assert_int_equal(files, 1); /* The other rank's marker. */
        else if (!starved)
            assert_int_equal(files, 2); /* The part and _SUCCESS. */
        assert_int_equal(rf_live_allocations(), live);
    }
    assert_int_equal(rmdir(folder), 0);
    rf_column_free(&table);
    rf_arena_free(&arena);
}

/* The tests' state is a folder of sample rows. */
static int write_input(void **state)
{
    static char folder[sizeof "/tmp/rowfeed-input-XXXXXX"];
    rf_error error;
    assert_non_null(mkdtemp(strcpy(folder, "/tmp/rowfeed-input-XXXXXX")));
    rf_arena arena = {0};
    rf_column table = sample_table(sample_type(&arena), 0, ROWS);
    assert_ok(write_part(folder, 0, NULL, &error));
    assert_ok(write_part(folder, 1, &table, &error));
    rf_column_free(&table);
    rf_arena_free(&arena);
    *state = folder;
    return 0;
}

static int remove_input(void **state)
{
    empty_folder(*state);
    return rmdir(*state);
}

static rf_status write_shuffled_split(const char *input, const char *folder, int64_t *rows,
                                      int64_t failing, rf_error *error)
{
    rf_dataset *dataset = open_folder(input), *parts[2];
    rf_write_options options;
    rf_write_defaults(&options);
    options.writer.compression = "none";
    options.shuffle = true;
    const rf_work work = {.threads = 1};
    rf_fail_allocation_after(failing);
    rf_status status =
        rf_dataset_split(dataset, (double[]){0.7, 0.3}, 2, "point", 0, &work, parts, error);
    if (status == RF_OK) {
        *rows = rf_dataset_rows(parts[0]);
        status = rf_dataset_write(parts[0], folder, &options, &work, error);
        rf_dataset_close(parts[0]);
        rf_dataset_close(parts[1]);
    }
    rf_dataset_close(dataset);
    return status;
}

static void any_allocation_of_a_shuffle_may_fail(void **state)
{
    rf_error error;
    char folder[] = "/tmp/rowfeed-writer-XXXXXX";
    assert_non_null(mkdtemp(folder));
    const int64_t live = rf_live_allocations();
    bool starved = true;
    for (int64_t n = 0, rows = 0; starved; n++) {
        const rf_status status = write_shuffled_split(*state, folder, &rows, n, &error);
        starved = rf_fail_allocation_after(-1) < 0;
        assert_true(status == RF_OK || (starved && status == RF_NO_MEMORY));
        if (status == RF_OK) {
            rf_dataset *written = open_folder(folder);
            assert_int_equal(rf_dataset_rows(written), rows);
            rf_dataset_close(written);
        }
        assert_int_equal(empty_folder(folder), status == RF_OK ? 2 : 0);
        assert_int_equal(rf_live_allocations(), live);
    }
    assert_int_equal(rmdir(folder), 0);
}

/* Only the writer's allocations fail, so that the loader's threads do not decide which. */
static rf_status copy_resuming(const rf_dataset *dataset, const char *folder, int64_t *failing,
                               rf_error *out)
{
    rf_error error;
    rf_loader_options reading;
    rf_loader_defaults(&reading);
    reading.batch_size = ROWS / 2;
    rf_writer_options options;
    rf_writer_defaults(&options);
    options.compression = "none";
    options.commit_every = 0;
    assert_ok(rf_loader_open(dataset, &reading, &options.resume, &error));
    rf_arena arena = {0};
    rf_writer *writer;
    rf_fail_allocation_after(*failing);
    rf_status status = rf_writer_open(folder, &options, &writer, out);
    *failing = rf_fail_allocation_after(-1);
    rf_iterator *iterator;
    assert_ok(rf_iterator_open(options.resume, &iterator, &error));
    rf_batch batches[3];
    int count = 0;
    while (count < 3 && rf_iterator_fetch(iterator, -1, &batches[count], &error) == RF_OK)
        count++;
    for (int i = 0; i < count; i++) {
        rf_column table =
            sample_table(sample_type(&arena), batches[i].step % 2 * ROWS / 2, ROWS / 2);
        batches[i].array.release(&batches[i].array);
        assert_ok(rf_iterator_commit(iterator, &error));
        rf_fail_allocation_after(*failing);
        status = status == RF_OK ? rf_writer_write_table(writer, &table, NULL, out) : status;
        *failing = rf_fail_allocation_after(-1);
        rf_column_free(&table);
    }
    rf_iterator_close(iterator);
    rf_fail_allocation_after(*failing);
    status = status == RF_OK ? rf_writer_finish(writer, out) : status;
    *failing = rf_fail_allocation_after(-1);
    rf_writer_close(writer);
    rf_loader_close(options.resume);
    rf_arena_free(&arena);
    return status;
}

static void a_writer_resumes_after_any_failed_allocation(void **state)
{
    rf_error error;
    char folder[] = "/tmp/rowfeed-writer-XXXXXX";
    assert_non_null(mkdtemp(folder));
    const int64_t live = rf_live_allocations();
    rf_dataset *dataset = open_folder(*state);
    for (int64_t n = 0, left = -1; left < 0; n++) {
        left = n;
        const rf_status status = copy_resuming(dataset, folder, &left, &error);
        assert_true(status == RF_OK || (left < 0 && status == RF_NO_MEMORY));
        assert_ok(copy_resuming(dataset, folder, &(int64_t){-1}, &error));
        assert_rows(folder);
        empty_folder(folder);
    }
    rf_dataset_close(dataset);
    assert_int_equal(rf_live_allocations(), live);
    assert_int_equal(rmdir(folder), 0);
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    const rf_writer_options bad[] = {{.world_size = 0},
                                     {.rank = 2, .world_size = 2},
                                     {.world_size = 1, .compression = "gzip"},
                                     {.world_size = 2, .overwrite = true}};
    for (size_t i = 0; i < RF_COUNT_OF(bad); i++) {
        rf_error error;
        rf_writer *writer;
        assert_int_equal(rf_writer_open("never-made", &bad[i], &writer, &error), RF_INVALID);
        assert_null(writer);
    }
    assert_int_not_equal(access("never-made", F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_allocation_of_a_shuffle_may_fail),
        cmocka_unit_test(a_writer_resumes_after_any_failed_allocation),
        cmocka_unit_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, write_input, remove_input);
}
