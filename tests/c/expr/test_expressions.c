/* Expressions under the sanitizers. The Python tests compare their values with NumPy's. */
#include <float.h>

#include "expr/functions/logarithm.h"
#include "expr/functions/transpose.h"
#include "expr/schedule.h"
#include "expression_checks.h"
#include "sample_table.h"

/* Each has a value in every row of mixed_table. They are the fuzzer's seeds too. */
static char columns[200][200], filters[200][200];

static void read_lines(const char *path, char (*lines)[200])
{
    FILE *file = fopen(path, "r");
    require(file);
    for (int i = 0; fgets(lines[i], sizeof *lines, file); i++)
        require(i < 198);
    fclose(file);
}

static rf_arena arena;
static rf_column table;

static int set_up(void **state)
{
    (void)state;
    read_lines(RF_TEST_DATA "/expressions.txt", columns);
    read_lines(RF_TEST_DATA "/filters.txt", filters);
    table = mixed_table(mixed_type(&arena), 70, 1);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rf_column_free(&table);
    rf_arena_free(&arena);
    return 0;
}

static rf_status compile(const char *text, rf_program **program, rf_error *error)
{
    return rf_program_compile(&(rf_scope){.source = table.type}, &(rf_output){"out", text}, 1,
                              program, error);
}

static void rows_do_not_depend_on_their_batch(void **state)
{
    (void)state;
    for (int i = 0; columns[i][0]; i++) {
        rf_program *program;
        rf_column none, result;
        rf_error error;
        assert_ok(compile(columns[i], &program, &error));
        if (!check_rows(program, &table))
            assert_ok(run_over(program, &table, &result, &error));
        assert_ok(rf_column_slice(&table, 0, 0, &none, &error));
        assert_ok(run_over(program, &none, &result, &error));
        assert_true(column_is_sound(&result));
        rf_column_free(&result);
        rf_column_free(&none);
        rf_program_release(program);
    }
}

static void outcomes_agree_with_the_rows(void **state)
{
    (void)state;
    for (int i = 0; filters[i][0]; i++) {
        rf_program *predicate;
        rf_error error;
        assert_ok(rf_predicate_compile(&(rf_scope){.source = table.type}, filters[i], &predicate,
                                       &error));
        if (!check_rows(predicate, &table) || check_pruning(predicate, &table) == 0)
            fail_msg("%s fails, or is never pruned", filters[i]);
        rf_program_release(predicate);
    }
}

static void bounds_decide_what_they_can(void **state)
{
    (void)state;
    const int64_t low = 10, high = 20;
    const double real_low = 10, real_high = 20;
    const rf_bounds whole = {&low, &high, .no_nulls = true}, nullable = {.min = &low, .max = &high},
                    real = {&real_low, &real_high, .no_nulls = true},
                    text = {"ab", "ad", 2, 2, .no_nulls = true}, nulls = {.all_null = true},
                    unknown = {0};
    const struct {
        const char *filter;
        const rf_bounds *bounds;
        rf_match outcome;
    } cases[] = {
        {"i > 20", &whole, RF_MATCH_NONE},
        {"i >= 20", &whole, RF_MATCH_SOME},
        {"i > 9.5", &whole, RF_MATCH_ALL},
        {"i > 9.5", &nullable, RF_MATCH_SOME},
        {"i > 9.5 or i is null", &nulls, RF_MATCH_ALL},
        {"i between 21 and 30", &nullable, RF_MATCH_NONE},
        {"i in (1, 21)", &whole, RF_MATCH_NONE},
        {"i not in (1, 21)", &whole, RF_MATCH_ALL},
        {"i not in (1, null)", &whole, RF_MATCH_NONE},
        {"i in (1, 15)", &whole, RF_MATCH_SOME},
        {"i is null", &whole, RF_MATCH_NONE},
        {"i != 0", &nulls, RF_MATCH_NONE},
        {"i != 0", &unknown, RF_MATCH_SOME},
        {"g > 20", &real, RF_MATCH_NONE},
        {"g <= 20", &real, RF_MATCH_SOME}, /* Bounds say nothing of NaN. */
        {"not g <= 20", &real, RF_MATCH_SOME},
        {"g != 5", &real, RF_MATCH_ALL},
        {"s = 'abc'", &text, RF_MATCH_SOME},
        {"s = 'ada'", &text, RF_MATCH_NONE},
        {"s < 'é'", &text, RF_MATCH_ALL},
    };
    for (size_t i = 0; i < RF_COUNT_OF(cases); i++) {
        rf_program *predicate;
        rf_error error;
        assert_ok(rf_predicate_compile(&(rf_scope){.source = table.type}, cases[i].filter,
                                       &predicate, &error));
        if (rf_predicate_match(predicate, cases[i].bounds) != cases[i].outcome)
            fail_msg("%s is mispruned", cases[i].filter);
        rf_program_release(predicate);
    }
}

static void a_repeated_subexpression_is_one_step(void **state)
{
    (void)state;
    const rf_output outputs[] = {{"a", "log1p(r) * 2"},
                                 {"b", "LOG1P( (r) ) + log1p(x = r)"},
                                 {"c", "pad(last(drop_last(k, 1), 5), 5)"}};
    rf_program *program;
    rf_error error;
    assert_ok(rf_program_compile(&(rf_scope){.source = table.type}, outputs, 3, &program, &error));
    assert_int_equal(program->call_count, 4); /* log1p, *, + and a pad that makes both cuts. */
    rf_program_release(program);
}

static rf_status compile_and_run(const char *text, const rf_column *rows, rf_error *error)
{
    rf_program *program, *next = NULL;
    rf_column result = {0};
    RF_TRY(compile(text, &program, error));
    rf_status status =
        rf_program_compile(&(rf_scope){table.type, .upstream = program}, NULL, 0, &next, error);
    if (status == RF_OK)
        status = run_over(next, rows, &result, error);
    rf_column_free(&result);
    rf_program_release(program);
    rf_program_release(next);
    return status;
}

static void sweep_allocations(const char *text, const rf_column *rows)
{
    const int64_t live = rf_live_allocations();
    for (int64_t allowed = 0;; allowed++) {
        rf_error error;
        rf_fail_allocation_after(allowed);
        const rf_status status = compile_and_run(text, rows, &error);
        const bool failed = rf_fail_allocation_after(-1) < 0;
        if (status != (failed ? RF_NO_MEMORY : RF_OK) || rf_live_allocations() != live)
            fail_msg("%s gave status %d or leaked at allocation %d", text, status, (int)allowed);
        if (!failed)
            return;
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    rf_column rows;
    rf_error error;
    assert_ok(rf_column_slice(&table, 0, 20, &rows, &error));
    for (int i = 0; columns[i][0]; i++)
        sweep_allocations(columns[i], &rows);
    for (int i = 0; filters[i][0]; i++)
        sweep_allocations(filters[i], &rows);
    rf_column_free(&rows);
}

/* Floats of every exponent and sign, then a close run around 1. */
static void fill_floats(float *values, int count, uint64_t *seed)
{
    static const float edges[] = {0,       -0.0F,        1,        -1,        FLT_MIN,
                                  FLT_MAX, FLT_TRUE_MIN, INFINITY, -INFINITY, NAN};
    for (int i = 0; i < count; i++) {
        const uint32_t bits = (uint32_t)rf_random_next(seed);
        memcpy(&values[i], &bits, sizeof bits);
        if (i >= count / 2)
            values[i] = (float)(bits >> 8) * 0x1p-23F;
        if (draw(seed, 100) == 0)
            values[i] = edges[draw(seed, RF_COUNT_OF(edges))];
    }
}

static void logarithms_are_within_one_step_and_the_same_on_every_cpu(void **state)
{
    (void)state;
    enum { MOST = 2000 };
    uint64_t seed = 1;
    for (int round = 0; round < 100; round++) {
        float values[MOST], scalar[MOST];
        const int count = MOST - round;
        const bool plus_one = round / 50;
        fill_floats(values, count, &seed);
        rf_logarithms_scalar(values, count, plus_one, scalar);
        for (int i = 0; i < count; i++) {
            const double exact = plus_one ? log1p((double)values[i]) : log((double)values[i]);
            const float size = fabsf((float)exact);
            if (isfinite(exact) ? !(fabs(scalar[i] - exact) <= nextafterf(size, INFINITY) - size)
                                : scalar[i] != exact && !(isnan(exact) && isnan(scalar[i])))
                fail_msg("%a gives %a, not %a", values[i], scalar[i], exact);
        }
        rf_logarithms(values, count, plus_one, values);
        assert_memory_equal(values, scalar, (size_t)count * sizeof(float));
    }
}

/* Each column is a block of its own, so that the sanitizer sees a read past its end. */
static void check_transposition(int64_t width, int64_t column_count, int64_t rows, uint64_t *seed)
{
    const int64_t row_bytes = (column_count + draw(seed, 3)) * width;
    const size_t size = (size_t)(rows * row_bytes);
    uint8_t *from[40], *expected = calloc(size, 1), *out = malloc(size);
    require(expected && out);
    for (int64_t column = 0; column < column_count; column++) {
        require((from[column] = malloc((size_t)(rows * width))));
        for (int64_t at = 0; at < rows * width; at++)
            expected[at / width * row_bytes + column * width + at % width] = from[column][at] =
                (uint8_t)draw(seed, 256);
    }
    const rf_transposition job = {
        (const uint8_t *const *)from, column_count, rows, width, row_bytes, out};
    for (int scalar = 0; scalar < 2; scalar++) {
        memset(out, 0, size);
        (scalar ? rf_transpose_scalar : rf_transpose)(&job);
        assert_memory_equal(out, expected, size);
    }
    for (int64_t column = 0; column < column_count; column++)
        free(from[column]);
    free(expected);
    free(out);
}

static void transpositions_are_the_same_on_every_cpu(void **state)
{
    (void)state;
    static const int64_t widths[] = {1, 2, 4, 4, 8, 8, 12};
    uint64_t seed = 1;
    for (int round = 0; round < 700; round++)
        check_transposition(widths[round % 7], 1 + draw(&seed, 20), 1 + draw(&seed, 100), &seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_do_not_depend_on_their_batch),
        cmocka_unit_test(outcomes_agree_with_the_rows),
        cmocka_unit_test(bounds_decide_what_they_can),
        cmocka_unit_test(a_repeated_subexpression_is_one_step),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(logarithms_are_within_one_step_and_the_same_on_every_cpu),
        cmocka_unit_test(transpositions_are_the_same_on_every_cpu),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
