/* A table from a manifest, through the public header, with a failure of each allocation. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/memory.h"

#define HEAD "{\"folder\": \"" RF_TEST_DATA "\", "

/* Rows 0 and 2 of the first file are deleted, and the last file is not there. */
static const char manifest[] =
    HEAD "\"version\": \"3\", \"columns\": ["
         "{\"name\": \"key\", \"format\": \"l\", \"stored_as\": [\"id\"]},"
         "{\"name\": \"day\", \"format\": \"tdD\", \"stored_as\": []},"
         "{\"name\": \"new\", \"format\": \"l\", \"default\": \"7\"},"
         "{\"name\": \"tree\", \"format\": \"+l\", \"children\": [{\"name\": \"item\", \"format\": "
         "\"+s\", \"children\": [{\"name\": \"c\", \"format\": \"g\", \"stored_as\": [\"a\"]},"
         "{\"name\": \"d\", \"format\": \"u\"}]}]}], \"files\": ["
         "{\"path\": \"plain.parquet\", \"partition\": {\"day\": \"2031-01-02\"}, \"deleted\": "
         "\"BQ==\"},"
         "{\"path\": \"snappy.parquet\", \"partition\": {\"day\": null}},"
         "{\"path\": \"gone.parquet\", \"bounds\": {\"key\": [\"600\", null]}}]}";

static rf_status open_table(const char *text, const rf_bytes *snapshot, rf_dataset **dataset,
                            rf_error *error)
{
    static const rf_output columns[] = {{"sum", "key + new"}, {"c", "tree.c"}};
    rf_dataset_options options;
    rf_dataset_defaults(&options);
    options.manifest = text;
    options.query = (rf_query){columns, 2, .where = "key in (0, 1, 2, 3)"};
    options.snapshot = snapshot ? *snapshot : (rf_bytes){0};
    options.work.threads = 1;
    return rf_dataset_open(&options, dataset, error);
}

typedef struct made {
    rf_dataset *table, *copy, *day;
    rf_bytes snapshot, values, rows;
} made;

static rf_status use_table(made *all, rf_error *error)
{
    RF_TRY(open_table(manifest, NULL, &all->table, error));
    RF_TRY(rf_dataset_snapshot(all->table, &all->snapshot, error));
    RF_TRY(open_table(manifest, &all->snapshot, &all->copy, error));
    RF_TRY(rf_dataset_partitions(all->copy, "day", &all->values, error));
    RF_TRY(rf_dataset_partition(all->copy, "day", &(rf_bytes){"2031-01-02", 10}, &all->day, error));
    RF_TRY(rf_dataset_preview(all->day, 9, &all->rows, error));
    assert_int_equal(rf_dataset_rows(all->table), 6);
    assert_int_equal(rf_dataset_rows(all->day), 2);
    assert_string_equal(all->values.data, "{\"type\":\"date\",\"values\":[\"2031-01-02\",null]}");
    assert_non_null(strstr(all->rows.data, "10"));
    return RF_OK;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    for (int64_t count = 0, left = -1; left < 0; count++) {
        made all = {0};
        rf_error error;
        rf_fail_allocation_after(count);
        const rf_status status = use_table(&all, &error);
        left = rf_fail_allocation_after(-1);
        /* Short of memory, a bound is not judged, and so the absent file is wanted. */
        if (status != RF_OK && (left >= 0 || (status != RF_NO_MEMORY && status != RF_NOT_FOUND)))
            fail_msg("%s", error.message);
        rf_dataset_close(all.table);
        rf_dataset_close(all.copy);
        rf_dataset_close(all.day);
        rf_bytes_free(&all.snapshot);
        rf_bytes_free(&all.values);
        rf_bytes_free(&all.rows);
    }
}

static void a_malformed_manifest_is_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "[]",
        HEAD "\"files\": []}",
        HEAD "\"files\": [{}]}",
        HEAD "\"files\": [{\"path\": \"plain.parquet\", \"deleted\": [1]}]}",
        HEAD "\"files\": [{\"path\": \"plain.parquet\", \"partition\": {\"a\": 1}}]}",
        HEAD "\"files\": [], \"columns\": [], \"version\": \"latest\"}",
        HEAD "\"files\": [], \"columns\": [{\"name\": \"a\"}, {\"name\": \"a\"}]}",
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        rf_dataset *dataset = NULL;
        rf_error error;
        assert_int_equal(open_table(texts[i], NULL, &dataset, &error), RF_INVALID);
        assert_non_null(strstr(error.message, "manifest"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(a_malformed_manifest_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
