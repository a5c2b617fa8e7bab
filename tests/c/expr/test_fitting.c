/* Fitting: the result does not depend on how rows are cut up or which thread brings them, and any
 * allocation may fail. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/threads.h"
#include "column/arrow.h"
#include "expr/fitting/fitting.h"
#include "expr/fitting/sketch.h"
#include "expression_checks.h"

static const rf_output forms[] = {
    {"moments", "standardize(r) + min_max(c) + max_abs(e) + impute(u)"},
    {"ranks", "robust(hash(i, 1000) + r) + quantile_bins(ll, 7)"},
    {"matrix", "standardize(impute(clip(m, -9, 9), 'median'))"},
    {"s", "encode(impute(s, 'most_frequent'))"},
    {"codes", "stack(encode(g), encode(b), encode(e), encode(w), encode(y), encode(z))"},
    {"cells", "one_hot(ls)"},
};

static rf_arena arena;

/* ---- Pieces on threads ---- */

typedef struct pieces {
    rf_fitting *fitting;
    const rf_program *program;
    const rf_column *table;
    int64_t rows, count; /* Of a piece, and of the pieces. */
} pieces;

/* From the last piece to the first. */
static rf_status add_piece(void *context, int64_t item, int worker, rf_error *error)
{
    (void)worker;
    const pieces *all = context;
    const int64_t first = (all->count - 1 - item) * all->rows;
    rf_column piece = {0}, subjects = {0};
    rf_status status = rf_column_slice(
        all->table, first, rf_min(all->rows, all->table->length - first), &piece, error);
    if (status == RF_OK)
        status = run_over(all->program, &piece, &subjects, error);
    if (status == RF_OK)
        status = rf_fitting_add(all->fitting, first, &subjects, error);
    rf_column_free(&subjects);
    rf_column_free(&piece);
    return status;
}

static rf_bytes fit_in_pieces(const rf_column *table, int64_t rows, int threads)
{
    const rf_work work = {.threads = threads};
    pieces all = {.table = table, .rows = rows, .count = rf_ceil_div(table->length, rows)};
    rf_error error;
    rf_status status = rf_fitting_open(&(rf_scope){.source = table->type}, forms,
                                       RF_COUNT_OF(forms), &all.fitting, &error);
    int rounds = 0;
    while (status == RF_OK) {
        status = rf_fitting_begin(all.fitting, &all.program, &error);
        if (status != RF_OK || !all.program)
            break;
        status = rf_parallel_for(all.count, add_piece, &all, &work, "", &error);
        if (status == RF_OK)
            status = rf_fitting_end(all.fitting, &work, &error);
        rounds++;
    }
    if (status != RF_OK)
        fail_msg("%s", error.message);
    assert_int_equal(rounds, 2);
    rf_bytes json;
    assert_int_equal(rf_fitting_save(all.fitting, &json, &error), RF_OK);
    rf_fitting_close(all.fitting);
    return json;
}

static void pieces_and_threads_do_not_matter(void **state)
{
    (void)state;
    rf_column table = mixed_table(mixed_type(&arena), 3 * RF_SKETCH_SIZE + 5, 1);
    rf_bytes whole = fit_in_pieces(&table, table.length, 1);
    for (int64_t rows = 333; rows < table.length; rows *= 5) {
        rf_bytes json = fit_in_pieces(&table, rows, 4);
        assert_string_equal(json.data, whole.data);
        rf_bytes_free(&json);
    }
    rf_bytes_free(&whole);
    rf_column_free(&table);
}

/* ---- The public calls ---- */

typedef struct one_array {
    struct ArrowSchema schema;
    struct ArrowArray array;
} one_array;

static int give_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    one_array *data = stream->private_data;
    *out = data->schema;
    return 0;
}

static int give_array(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    one_array *data = stream->private_data;
    *out = data->array;
    data->array.release = NULL;
    return 0;
}

static void release_stream(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

static rf_dataset *mixed_dataset(int64_t rows)
{
    rf_column table = mixed_table(mixed_type(&arena), rows, 2);
    one_array data;
    rf_error error;
    assert_int_equal(rf_export_schema(table.type, RF_LAYOUT_ARROW, &data.schema, &error), RF_OK);
    assert_int_equal(rf_export_column(&table, RF_LAYOUT_ARROW, &data.array, &error), RF_OK);
    struct ArrowArrayStream stream = {give_schema, give_array, NULL, release_stream, &data};
    rf_dataset *dataset;
    assert_int_equal(rf_dataset_from_arrow(&stream, &dataset, &error), RF_OK);
    return dataset;
}

static void a_query_chooses_the_rows_and_is_checked(void **state)
{
    (void)state;
    rf_dataset *dataset = mixed_dataset(100);
    rf_output columns[] = {{"n", "min_max(n)"}, {"n", "n"}};
    rf_query query = {columns, 1, .where = "n between 1 and 3"};
    rf_bytes json;
    rf_error error;
    assert_int_equal(rf_preprocessor_fit(dataset, &query, NULL, &json, &error), RF_OK);
    assert_non_null(strstr(json.data, "min_max(n, center=1.0, scale=2.0)"));
    rf_bytes_free(&json);
    query.column_count = 2;
    assert_int_equal(rf_preprocessor_fit(dataset, &query, NULL, &json, &error), RF_INVALID);
    assert_non_null(strstr(error.message, "twice"));
    columns[1] = (rf_output){"r", NULL};
    assert_int_equal(rf_preprocessor_fit(dataset, &query, NULL, &json, &error), RF_INVALID);
    assert_non_null(strstr(error.message, "no expression"));
    rf_dataset_close(dataset);
}

static rf_status fit_and_apply(const rf_dataset *dataset, const rf_output *form, rf_bytes *json,
                               rf_error *error)
{
    const rf_query query = {form, .column_count = 1};
    rf_dataset *result = NULL;
    RF_TRY(rf_preprocessor_fit(dataset, &query, &(rf_work){.threads = 2}, json, error));
    RF_TRY(rf_preprocessor_check(json->data, error));
    RF_TRY(rf_preprocessor_apply(json->data, dataset, &result, error));
    rf_dataset_close(result);
    return RF_OK;
}

static void fail_each_allocation(const rf_dataset *dataset, const rf_output *form)
{
    rf_bytes expected = {0};
    rf_error error;
    assert_int_equal(fit_and_apply(dataset, form, &expected, &error), RF_OK);
    const int64_t live = rf_live_allocations();
    for (int64_t allowed = 0, left = -1; left < 0; allowed++) {
        rf_bytes json = {0};
        rf_fail_allocation_after(allowed);
        const rf_status status = fit_and_apply(dataset, form, &json, &error);
        left = rf_fail_allocation_after(-1);
        if (status == RF_OK)
            assert_string_equal(json.data, expected.data);
        else
            assert_true(status == RF_NO_MEMORY && left < 0);
        rf_bytes_free(&json);
        assert_int_equal(rf_live_allocations(), live);
    }
    rf_bytes_free(&expected);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    rf_dataset *dataset = mixed_dataset(13);
    for (size_t i = 0; i < RF_COUNT_OF(forms); i++)
        fail_each_allocation(dataset, &forms[i]);
    rf_dataset_close(dataset);
    dataset = mixed_dataset(RF_SKETCH_SIZE);
    fail_each_allocation(dataset, &(rf_output){"thinned", "quantile_bins(k, 3)"});
    rf_dataset_close(dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_and_threads_do_not_matter),
        cmocka_unit_test(a_query_chooses_the_rows_and_is_checked),
        cmocka_unit_test(any_allocation_may_fail),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rf_arena_free(&arena);
    return failures;
}
