/* Arrow export and import, and the dense layout. Python's tests compare them with pyarrow. */
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "column/decimal.h"
#include "column/dense.h"
#include "sample_table.h"

static void round_trips_every_slice(void **state)
{
    (void)state;
    rf_error error;
    rf_arena arena = {0};
    const rf_type *type = sample_type(&arena);
    const rf_type *back;
    struct ArrowSchema schema;
    assert_ok(rf_export_schema(type, RF_LAYOUT_ARROW, &schema, &error));
    assert_ok(rf_import_type(&schema, &arena, &back, &error));
    assert_true(rf_type_equal(type, back));
    for (int64_t rows = 0; rows < 27; rows++) {
        rf_column table = sample_table(type, 0, rows);
        struct ArrowArray array;
        assert_ok(rf_export_column(&table, RF_LAYOUT_ARROW, &array, &error));
        assert_int_equal(array.children[SAMPLE_NAME]->null_count, (rows + 2) / 3);
        for (; array.length >= 0; array.offset++, array.length--) {
            assert_ok(rf_import_column(&schema, &array, back, NULL, &table, &error));
            assert_int_equal(table.length, array.length);
            for (int64_t i = 0; i < table.length; i++)
                assert_sample_row(&table, i, array.offset + i);
            rf_column_free(&table);
        }
        array.release(&array);
    }
    schema.release(&schema);
    rf_arena_free(&arena);
}

static void export_moves_values_and_spares_shared_buffers(void **state)
{
    (void)state;
    rf_error error;
    rf_arena arena = {0};
    rf_column table = sample_table(sample_type(&arena), 0, 40);
    rf_column shared;
    struct ArrowArray array;
    assert_ok(rf_column_slice(&table, 0, 40, &shared, &error));
    assert_ok(rf_export_column(&shared, RF_LAYOUT_ARROW, &array, &error));
    assert_ptr_equal(array.children[SAMPLE_ID]->buffers[1], table.children[SAMPLE_ID].values.data);
    for (int64_t row = 0; row < 40; row++)
        assert_sample_row(&table, row, row);
    rf_column_free(&table);

    struct ArrowArray point = *array.children[SAMPLE_POINT];
    array.children[SAMPLE_POINT]->release = NULL;
    array.release(&array);
    assert_int_equal(point.null_count, 7);
    assert_int_equal(point.children[0]->null_count, 0);
    assert_null(point.children[0]->buffers[0]);
    assert_true(((const float *)point.children[0]->buffers[1])[5] == 5);
    point.release(&point);
    rf_arena_free(&arena);
}

static void export_refuses_offsets_past_32_bits(void **state)
{
    (void)state;
    rf_error error;
    int64_t offsets[] = {0, (int64_t)INT32_MAX + 1};
    rf_column column = {.type = rf_type_of(RF_STRING), .length = 1, .offsets.int64s = offsets};
    struct ArrowArray array;
    assert_int_equal(rf_export_column(&column, RF_LAYOUT_ARROW, &array, &error), RF_UNSUPPORTED);
    assert_non_null(strstr(error.message, "2 GiB"));
    assert_null(array.release);
}

static rf_status import_strings(const void *offsets, rf_column *out, rf_error *error)
{
    static const uint8_t middle_is_null = 5;
    const void *buffers[] = {&middle_is_null, offsets, "-abcdef"};
    const struct ArrowSchema schema = {.format = "u"};
    const struct ArrowArray array = {3, -1, .n_buffers = 3, .buffers = buffers};
    return rf_import_column(&schema, &array, rf_type_of(RF_STRING), NULL, out, error);
}

static void import_empties_nulls_and_checks_offsets(void **state)
{
    (void)state;
    rf_error error;
    rf_column column;
    _Alignas(8) uint8_t unaligned[17];
    memcpy(unaligned + 1, (int32_t[]){1, 3, 6, 7}, 16);
    assert_ok(import_strings(unaligned + 1, &column, &error));
    assert_memory_equal(column.offsets.data, ((int64_t[]){0, 2, 2, 3}), 32);
    assert_memory_equal(column.values.data, "abf", 3);
    rf_column_free(&column);
    assert_int_equal(import_strings((int32_t[]){1, 6, 3, 7}, &column, &error), RF_INVALID);
    assert_int_equal(import_strings(NULL, &column, &error), RF_INVALID);
}

static void densify_fills_floats_and_names_integers(void **state)
{
    (void)state;
    rf_error error;
    rf_arena arena = {0};
    const rf_type *type = sample_type(&arena);
    assert_ptr_equal(rf_dense_type(&arena, type), type);
    rf_column table = sample_table(type, 0, 12);
    rf_column dense;
    assert_ok(rf_column_slice(&table, 0, 12, &dense, &error));
    assert_ok(rf_densify(&dense, type, &error));
    const float *pairs = (const float *)dense.children[SAMPLE_PAIR].children->values.data;
    const rf_column *point = &dense.children[SAMPLE_POINT];
    assert_true(isnan(pairs[10]) && isnan(pairs[11]) && pairs[12] == 6);
    assert_true(isnan(((const float *)point->children[0].values.data)[6]));
    assert_true(rf_column_is_null(&point->children[1], 6));
    assert_null(point->valid.data);
    assert_true(rf_buffer_is_writable(&dense.children[SAMPLE_ID].values));
    assert_true(rf_buffer_is_writable(&dense.children[SAMPLE_ITEMS].offsets));
    rf_column_free(&dense);

    assert_ok(rf_column_reserve_valid(&table.children[SAMPLE_ID], 0, &error));
    table.children[SAMPLE_ID].valid.data[3] = 0;
    assert_int_equal(rf_densify(&table, type, &error), RF_INVALID);
    assert_non_null(strstr(error.message, "fill_null(id, 0)"));
    rf_column_free(&table);
    rf_arena_free(&arena);
}

static void decimals_round_as_strtod_does(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int trial = 0; trial < 20000; trial++) {
        const rf_type type = {.kind = RF_DECIMAL, .width = 16, .scale = trial % 43 - 4};
        const bool negative = trial % 2;
        char text[64] = "-";
        rf_int128 value = 0;
        const int digits = 1 + (int)rf_below(rf_random_next(&random), 38);
        for (int i = 1; i <= digits; i++) {
            const int digit = (int)rf_below(rf_random_next(&random), 10);
            text[i] = (char)('0' + digit);
            value = value * 10 + (negative ? -digit : digit);
        }
        snprintf(text + 1 + digits, 16, "e%d", -type.scale);
        double real;
        rf_decimals_to_doubles(&type, (const uint8_t *)&value, 1, &real);
        assert_true(real == strtod(text + !negative, NULL));
    }
}

static rf_status there_and_back(const rf_column *table, rf_layout layout, rf_error *error)
{
    rf_arena arena = {0};
    rf_column column = {0};
    struct ArrowSchema schema = {0};
    struct ArrowArray array = {0};
    const rf_type *type;
    rf_status status = rf_column_slice(table, 0, table->length, &column, error);
    if (status == RF_OK && layout == RF_LAYOUT_DENSE)
        status = rf_densify(&column, table->type, error);
    if (status == RF_OK)
        status = rf_export_column(&column, layout, &array, error);
    if (status == RF_OK)
        status = rf_export_schema(table->type, layout, &schema, error);
    if (status == RF_OK)
        status = rf_import_type(&schema, &arena, &type, error);
    if (status == RF_OK)
        status = rf_import_column(&schema, &array, type, NULL, &column, error);
    rf_column_free(&column);
    if (array.release)
        array.release(&array);
    if (schema.release)
        schema.release(&schema);
    rf_arena_free(&arena);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    rf_error error;
    rf_arena arena = {0};
    rf_column table = sample_table(sample_type(&arena), 0, 20);
    const int64_t live = rf_live_allocations();
    for (rf_layout layout = RF_LAYOUT_ARROW; layout <= RF_LAYOUT_DENSE; layout++)
        for (int64_t allowed = 0, status = RF_NO_MEMORY; status != RF_OK; allowed++) {
            assert_int_equal(status, RF_NO_MEMORY);
            rf_fail_allocation_after(allowed);
            status = there_and_back(&table, layout, &error);
            rf_fail_allocation_after(-1);
            assert_int_equal(rf_live_allocations(), live);
        }
    rf_column_free(&table);
    rf_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(round_trips_every_slice),
        cmocka_unit_test(export_moves_values_and_spares_shared_buffers),
        cmocka_unit_test(export_refuses_offsets_past_32_bits),
        cmocka_unit_test(import_empties_nulls_and_checks_offsets),
        cmocka_unit_test(densify_fills_floats_and_names_integers),
        cmocka_unit_test(decimals_round_as_strtod_does),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
