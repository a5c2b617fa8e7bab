/* A buffer of columns that seem narrow and are not. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "shuffle/row_buffer.h"

enum { COLUMNS = 15, ROWS = 101, STRIDE = 7 };

static rf_error error;

static int64_t value_at(int32_t column, int64_t row)
{
    return column % 7 == 0 && row % 3 == 0 ? -row * INT32_MAX : row + column;
}

static rf_status fill(rf_column *table)
{
    for (int32_t column = 0; column < COLUMNS; column++) {
        for (int64_t row = 0; row < ROWS; row++) {
            const int64_t value = value_at(column, row);
            RF_TRY(rf_column_append_value(&table->children[column], &value, sizeof value, &error));
        }
    }
    return RF_OK;
}

static rf_status shuffle(const rf_row_layout *layout, const rf_column *table, rf_column *shuffled)
{
    uint32_t positions[ROWS];
    for (uint32_t row = 0; row < ROWS; row++)
        positions[row] = row * STRIDE % ROWS;
    rf_row_buffer buffer;
    rf_buffer spare = {0};
    rf_row_buffer_init(&buffer, layout, ROWS);
    rf_status status = rf_row_buffer_put(&buffer, table->children, positions, &spare, &error);
    if (status == RF_OK)
        status = rf_row_buffer_get(&buffer, 0, ROWS, &spare, shuffled, &error);
    rf_buffer_release(&spare);
    rf_row_buffer_free(&buffer);
    return status;
}

static void high_halves_come_back_whichever_allocation_fails(void **state)
{
    (void)state;
    rf_field fields[COLUMNS];
    bool seems_narrow[COLUMNS];
    for (int32_t i = 0; i < COLUMNS; i++) {
        fields[i] = (rf_field){.name = "", .type = rf_type_of(RF_INT64)};
        seems_narrow[i] = true;
    }
    const rf_type type = {.kind = RF_STRUCT, .fields = fields, .field_count = COLUMNS};
    rf_row_layout layouts[COLUMNS / 4];
    assert_int_equal(rf_row_layouts_find(&type, seems_narrow, layouts), 1);
    assert_int_equal(layouts->format, RF_SLOT_NARROWED);

    const int64_t live = rf_live_allocations();
    rf_column table, shuffled;
    assert_int_equal(rf_column_init(&table, &type, &error), RF_OK);
    assert_int_equal(fill(&table), RF_OK);
    rf_status status = RF_NO_MEMORY;
    for (int64_t n = 0; status != RF_OK; n++) {
        assert_int_equal(rf_column_init(&shuffled, &type, &error), RF_OK);
        rf_fail_allocation_after(n);
        status = shuffle(layouts, &table, &shuffled);
        assert_int_equal(status, rf_fail_allocation_after(-1) < 0 ? RF_NO_MEMORY : RF_OK);
        for (int32_t i = 0; status == RF_OK && i < COLUMNS; i++)
            for (int64_t row = 0; row < ROWS; row++)
                assert_int_equal(shuffled.children[i].values.int64s[row * STRIDE % ROWS],
                                 value_at(i, row));
        rf_column_free(&shuffled);
    }
    rf_column_free(&table);
    assert_int_equal(rf_live_allocations(), live);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(high_halves_come_back_whichever_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
