/* Rows as readers send them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "reader/narrowing.h"

enum { ROWS = 100 };

static rf_error error;

static int64_t value_at(int64_t row, int shift)
{
    return -7 * (INT64_C(1) << 60) + (row << shift);
}

static void fill(rf_column *table, const rf_type *type, int shift)
{
    assert_int_equal(rf_column_init(table, type, &error), RF_OK);
    for (; table->length < ROWS; table->length++) {
        const int64_t value = value_at(table->length, shift);
        const float real = (float)table->length;
        assert_int_equal(rf_column_append_value(&table->children[0], &value, 8, &error), RF_OK);
        assert_int_equal(rf_column_append_value(&table->children[1], &real, 4, &error), RF_OK);
    }
}

static void rows_are_narrowed_and_come_back_whichever_allocation_fails(void **state)
{
    (void)state;
    rf_arena arena = {0};
    const rf_field fields[] = {{"id", rf_type_of(RF_INT64), false},
                               {"x", rf_type_of(RF_FLOAT32), false}};
    const rf_type *plain = rf_type_struct(&arena, fields, 2);
    const rf_type *narrowed = rf_narrowed_type(&arena, plain);
    for (int64_t width = 1; width <= 8; width *= 2) {
        const int shift = (int)width * 7 - 7;
        rf_status status = RF_NO_MEMORY;
        for (int allowed = 0; status == RF_NO_MEMORY; allowed++) {
            rf_column table;
            fill(&table, plain, shift);
            rf_fail_allocation_after(allowed);
            status = rf_narrow(&table, narrowed, &error);
            if (status == RF_OK) {
                assert_int_equal(rf_column_end(&table.children[1]), 10 + width * ROWS);
                status = rf_widen(&table, plain, &error);
            }
            rf_fail_allocation_after(-1);
            for (int64_t row = 0; status == RF_OK && row < ROWS; row++)
                assert_int_equal(table.children[0].values.int64s[row], value_at(row, shift));
            rf_column_free(&table);
        }
        assert_int_equal(status, RF_OK);
    }
    rf_arena_free(&arena);
    assert_int_equal(rf_live_allocations(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_are_narrowed_and_come_back_whichever_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
