/* Buffers, and the kernels that move rows between columns. */
#include "sample_table.h"

#include "base/random.h"
#include "column/cache_lines.h"
#include "column/take.h"

static void buffers_keep_their_bytes_among_others(void **state)
{
    (void)state;
    rf_error error;
    uint64_t random = 1;
    rf_buffer buffers[32] = {0};
    size_t sizes[32] = {0};
    for (int round = 0; round < 1500; round++) {
        const size_t i = rf_below(rf_random_next(&random), 32);
        const size_t size = 1 + (rf_random_next(&random) >> (45 + round % 10));
        for (size_t at = 0; at < sizes[i]; at += 997)
            assert_int_equal(buffers[i].data[at], i);
        if (round % 5 == 0) {
            rf_buffer_release(&buffers[i]);
            sizes[i] = 0;
        } else if (size < sizes[i]) {
            rf_buffer_shrink(&buffers[i], sizes[i] = size);
        } else {
            assert_ok(rf_buffer_reserve(&buffers[i], size, sizes[i], &error));
            assert_int_equal((uintptr_t)buffers[i].data % 64, 0);
            memset(buffers[i].data + sizes[i], (int)i, size - sizes[i] + RF_SLACK);
            sizes[i] = size;
        }
    }
    for (size_t i = 0; i < 32; i++)
        rf_buffer_release(&buffers[i]);
    assert_int_equal(rf_live_allocations(), 0);
}

static void taking_and_keeping_give_the_rows_asked_for(void **state)
{
    (void)state;
    enum { ROWS = 90 };
    rf_error error;
    rf_arena arena = {0};
    rf_column table = sample_table(sample_type(&arena), 0, ROWS), out;
    uint32_t rows[ROWS];
    uint8_t keep[ROWS];
    for (uint32_t i = 0; i < ROWS; i++) {
        rows[i] = i % 10 < 5 ? i : i * i % ROWS;
        keep[i] = i % 3 == 0;
    }
    assert_ok(rf_column_init(&out, table.type, &error));
    assert_ok(rf_take(&out, &table, rows, ROWS, &error));
    assert_ok(rf_keep(&out, &table, keep, &error));
    assert_int_equal(out.length, ROWS + ROWS / 3);
    for (int64_t i = 0; i < out.length; i++)
        assert_sample_row(&out, i, i < ROWS ? rows[i] : 3 * (i - ROWS));
    rf_column_free(&out);
    rf_column_free(&table);
    rf_arena_free(&arena);
}

enum { LINES = 45 };

typedef struct sheet {
    uint64_t columns[RF_MOST_LINE_SLOTS][LINES];
    _Alignas(RF_CACHE_LINE) uint8_t lines[LINES * RF_CACHE_LINE];
} sheet;

static rf_slots slots_of(sheet *data, rf_slot_format format)
{
    rf_slots slots = {.format = format};
    for (int i = 0; i < RF_MOST_LINE_SLOTS; i++)
        slots.columns[i] = (uint8_t *)data->columns[i];
    return slots;
}

static void lines_equal_their_scalar_twins(void **state)
{
    (void)state;
    uint64_t random = 2;
    for (size_t round = 0; round < 6 * (size_t)LINES; round++) {
        const rf_slot_format format = (rf_slot_format)(round % 3);
        const size_t width = rf_slot_width(format);
        const int64_t count = (int64_t)round / 6;
        sheet plain = {0};
        uint32_t places[LINES];
        for (uint32_t row = 0; row < LINES; row++) {
            places[row] = row % 9 == 4 ? RF_NO_LINE : row * 7 % LINES;
            for (int i = 0; i < RF_MOST_LINE_SLOTS; i++)
                plain.columns[i][row] =
                    rf_random_next(&random) >> (format == RF_SLOT_NARROWED ? 32 : 0);
        }
        const bool loses =
            format == RF_SLOT_NARROWED && round % 2 && count > 0 && places[count - 1] != RF_NO_LINE;
        if (loses)
            plain.columns[count % RF_MOST_LINE_SLOTS][count - 1] |= UINT64_C(1)
                                                                    << (32 + count % 32);
        sheet fast = plain;
        const rf_slots plain_slots = slots_of(&plain, format), fast_slots = slots_of(&fast, format);
        assert_int_equal(
            rf_lines_scatter_scalar(&plain_slots, places, 0, count, (uint8_t *[]){plain.lines}),
            !loses);
        assert_int_equal(rf_lines_scatter(&fast_slots, places, count, (uint8_t *[]){fast.lines}),
                         !loses);
        if (count > 1)
            assert_memory_equal(rf_line_at((uint8_t *[]){fast.lines}, 7) + 2 * width,
                                fast_slots.columns[2] + rf_value_width(format), width);
        rf_lines_to_columns_scalar(plain.lines, count, &plain_slots, LINES - count);
        rf_lines_to_columns(fast.lines, count, &fast_slots, LINES - count);
        assert_memory_equal(plain.lines, fast.lines, sizeof plain.lines);
        assert_memory_equal(plain.columns, fast.columns, sizeof plain.columns);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_keep_their_bytes_among_others),
        cmocka_unit_test(taking_and_keeping_give_the_rows_asked_for),
        cmocka_unit_test(lines_equal_their_scalar_twins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
