/* The writer under failure: whatever fails, the folder is whole or has no part. */
#include "sample_table.h"

#include <stdlib.h>
#include <unistd.h>

#include "folders.h"
#include "writer/writer.h"

enum { ROWS = 40 };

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

static void assert_rows(const char *folder)
{
    rf_error error;
    rf_dataset_options options;
    rf_dataset_defaults(&options);
    options.paths = &folder;
    options.path_count = 1;
    rf_dataset *dataset;
    assert_ok(rf_dataset_open(&options, &dataset, &error));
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
        cmocka_unit_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
