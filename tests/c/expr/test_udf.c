/* User-defined functions through the public calls: on threads, failing, and short of memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/memory.h"

typedef enum behaviour { TRIPLES, FAILS_AT_7, FORGETS_TO_RETURN, SAYS_END } behaviour;

typedef struct counters {
    behaviour behaviour;
    atomic_int released;
} counters;

static void forget_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static void forget_array(struct ArrowArray *array)
{
    array->release = NULL;
}

static const struct ArrowSchema int32_type = {.format = "i", .release = forget_schema};
static const struct ArrowSchema int64_type = {.format = "l", .release = forget_schema};

enum { BATCH = 16 };

/* Multiplies two int64 columns, on the stack. */
static rf_status multiply(void *context, rf_udf_call *call, rf_error *error)
{
    const behaviour how = ((counters *)context)->behaviour;
    if (how == FORGETS_TO_RETURN || how == SAYS_END)
        return how == SAYS_END ? RF_END : RF_OK;
    const struct ArrowArray *a = call->arguments->children[0], *b = call->arguments->children[1];
    int64_t products[BATCH];
    if (a->length > BATCH)
        return rf_fail(error, RF_IO, "more rows than a batch has.");
    for (int64_t row = 0; row < a->length; row++) {
        const int64_t value = ((const int64_t *)a->buffers[1])[a->offset + row];
        if (how == FAILS_AT_7 && value == 7)
            return rf_fail(error, RF_INVALID, "seven.");
        products[row] = value * ((const int64_t *)b->buffers[1])[b->offset + row];
    }
    const struct ArrowArray result = {a->length, .n_buffers = 2,
                                      .buffers = (const void *[]){NULL, products},
                                      .release = forget_array};
    return rf_udf_return(call, &int64_type, &result, error);
}

static void count_release(void *context)
{
    ((counters *)context)->released++;
}

static rf_status open_products(counters *seen, rf_layout layout, rf_dataset **dataset,
                               rf_error *error)
{
    const rf_udf_options function = {multiply, count_release, seen, &int32_type, .layout = layout};
    rf_udf *udf;
    RF_TRY(rf_udf_open(&function, &udf, error));
    rf_dataset_options options;
    rf_dataset_defaults(&options);
    options.paths = (const char *[]){RF_TEST_DATA "/plain.parquet"};
    options.path_count = 1;
    options.query.columns = &(rf_output){"y", "times(cast(id as int64), cast(3 as int64))"};
    options.query.column_count = 1;
    options.query.where = "id < 40";
    options.functions = &(rf_named_udf){"Times", udf};
    options.function_count = 1;
    rf_dataset *opened = NULL;
    rf_status status = rf_dataset_open(&options, &opened, error);
    if (status == RF_OK)
        status =
            rf_dataset_with_functions(opened, &(rf_named_udf){"again", udf}, 1, dataset, error);
    rf_dataset_close(opened);
    rf_udf_close(udf);
    return status;
}

/* The sum of an epoch. */
static rf_status sum_products(behaviour how, rf_layout layout, int threads, int64_t *sum,
                              rf_error *error)
{
    counters seen = {.behaviour = how};
    rf_dataset *dataset = NULL;
    rf_loader *loader = NULL;
    rf_iterator *iterator = NULL;
    rf_loader_options options;
    rf_loader_defaults(&options);
    options.batch_size = BATCH;
    options.threads = threads;
    rf_status status = open_products(&seen, layout, &dataset, error);
    if (status == RF_OK)
        status = rf_loader_open(dataset, &options, &loader, error);
    rf_dataset_close(dataset);
    if (status == RF_OK)
        status = rf_iterator_open(loader, &iterator, error);
    *sum = 0;
    for (rf_batch batch;
         status == RF_OK && (status = rf_iterator_next(iterator, -1, &batch, error)) == RF_OK;) {
        const struct ArrowArray *y = batch.array.children[0];
        for (int64_t row = 0; row < y->length; row++)
            *sum += ((const int32_t *)y->buffers[1])[y->offset + row];
        batch.array.release(&batch.array);
    }
    rf_iterator_close(iterator);
    rf_loader_close(loader);
    assert_int_equal(seen.released, 1);
    return status;
}

enum { EXPECTED_SUM = 3 * 39 * 40 / 2 };

static void runs_on_threads_in_both_layouts(void **state)
{
    (void)state;
    for (rf_layout layout = RF_LAYOUT_ARROW; layout <= RF_LAYOUT_DENSE; layout++) {
        int64_t sum;
        rf_error error;
        assert_int_equal(sum_products(TRIPLES, layout, 4, &sum, &error), RF_END);
        assert_int_equal(sum, EXPECTED_SUM);
    }
}

static void a_failure_names_the_function_and_the_row(void **state)
{
    (void)state;
    const char *const messages[] = {
        [FAILS_AT_7] = "the function times: seven. This is row 7 of the file.",
        [FORGETS_TO_RETURN] = "did not call rf_udf_return",
        [SAYS_END] = "did not say why",
    };
    for (behaviour how = FAILS_AT_7; how <= SAYS_END; how++) {
        int64_t sum;
        rf_error error;
        assert_int_equal(sum_products(how, RF_LAYOUT_ARROW, 4, &sum, &error), RF_INVALID);
        assert_non_null(strstr(error.message, messages[how]));
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    const int64_t live = rf_live_allocations();
    for (int64_t allowed = 0, left = -1; left < 0; allowed++) {
        int64_t sum;
        rf_error error;
        rf_fail_allocation_after(allowed);
        const rf_status status = sum_products(TRIPLES, RF_LAYOUT_DENSE, 1, &sum, &error);
        left = rf_fail_allocation_after(-1);
        assert_true(status == RF_END ? sum == EXPECTED_SUM : status == RF_NO_MEMORY && left < 0);
        assert_int_equal(rf_live_allocations(), live);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_on_threads_in_both_layouts),
        cmocka_unit_test(a_failure_names_the_function_and_the_row),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
