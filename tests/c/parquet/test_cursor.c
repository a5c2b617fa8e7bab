/* The cursor on the samples of tests/data/make.py. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/random.h"
#include "base/threads.h"
#include "bytes_source.h"
#include "column_checks.h"
#include "parquet/cursor.h"

#ifndef RF_TEST_DATA
#define RF_TEST_DATA "tests/data"
#endif

enum { ROWS = 600, ID = 0, TEXT, ITEMS, PAIRS, TREE, COLUMNS, LARGEST_SAMPLE = 1 << 16 };

typedef struct sample {
    uint8_t data[LARGEST_SAMPLE];
    bytes_source file;
    rf_footer *footer;
    rf_column whole[COLUMNS];
} sample;

static rf_error error;

static const rf_type *type_of(const sample *self, int32_t column)
{
    return self->footer->schema->columns[column].type;
}

static rf_cursor *cursor_at(const sample *self, int32_t column, rf_page_maps *maps)
{
    rf_cursor *cursor;
    assert_int_equal(rf_cursor_open(&cursor, &error), RF_OK);
    assert_int_equal(rf_cursor_move(cursor, self->footer, 0, column, NULL, maps, &error), RF_OK);
    return cursor;
}

static void open_sample(sample *self, const char *name)
{
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/%s.parquet", RF_TEST_DATA, name);
    FILE *stream = fopen(path, "rb");
    if (!stream)
        abort();
    self->file = bytes_source_over(self->data, fread(self->data, 1, LARGEST_SAMPLE, stream));
    assert_int_equal(fclose(stream), 0);
    assert_int_equal(rf_footer_read(&self->file.source, NULL, &self->footer, &error), RF_OK);
}

static void load(sample *self, const char *name)
{
    open_sample(self, name);
    rf_input_file *source = &self->file.source;
    for (int32_t i = 0; i < COLUMNS; i++) {
        rf_cursor *cursor = cursor_at(self, i, NULL);
        assert_int_equal(rf_column_init(&self->whole[i], type_of(self, i), &error), RF_OK);
        assert_int_equal(rf_cursor_read(cursor, source, 0, ROWS, &self->whole[i], &error), RF_OK);
        rf_cursor_close(cursor);
    }
}

/* Runs a check on each sample whose codec this build has. */
static void on_samples(void **state)
{
    static const char *const samples[][2] = {
        {"plain", NULL}, {"snappy", "snappy"}, {"indexed", "zstd"}};
    static sample self;
    void (*const *check)(sample *) = *state;
    const int64_t live = rf_live_allocations();
    for (size_t i = 0; i < RF_COUNT_OF(samples); i++) {
        if (samples[i][1] && !rf_codec_is_native(samples[i][1]))
            continue;
        load(&self, samples[i][0]);
        (*check)(&self);
        for (int32_t column = 0; column < COLUMNS; column++)
            rf_column_free(&self.whole[column]);
        rf_footer_close(self.footer);
    }
    assert_int_equal(rf_live_allocations(), live);
}

/* Reads a range, which must be right if it succeeds. */
static rf_status read_range(sample *self, rf_cursor *cursor, rf_input_file *source, int32_t column,
                            int64_t first, int64_t count)
{
    rf_error failure;
    rf_column out;
    rf_status status = rf_column_init(&out, type_of(self, column), &failure);
    if (status == RF_OK)
        status = rf_cursor_read(cursor, source, first, count, &out, &failure);
    if (status == RF_OK && !(out.length == count && column_is_sound(&out) &&
                             rows_equal(&self->whole[column], first, &out, 0, count)))
        status = RF_INVALID;
    rf_column_free(&out);
    return status;
}

static void values_are_those_written(sample *self)
{
    const rf_column *text = &self->whole[TEXT];
    const rf_column *items = &self->whole[ITEMS];
    for (int row = 0; row < ROWS; row++) {
        assert_int_equal(self->whole[ID].values.int64s[row], row);
        char expected[16];
        const int size = row % 7 ? snprintf(expected, sizeof expected, "v%d", row / 3) : 0;
        assert_int_equal(rf_column_is_null(text, row), row % 7 == 0);
        assert_int_equal(first_item(text, row + 1) - first_item(text, row), size);
        assert_memory_equal(text->values.data + first_item(text, row), expected, size);
        assert_int_equal(rf_column_is_null(items, row), row % 11 == 0);
        const int count = row % 11 ? row % 5 : 0;
        assert_int_equal(first_item(items, row + 1) - first_item(items, row), count);
        const int32_t *values = (const int32_t *)items->children[0].values.data;
        for (int i = 0; i < count; i++)
            assert_int_equal(values[first_item(items, row) + i], row + i);
    }
    assert_null(self->whole[ID].valid.data);
    assert_null(items->children[0].valid.data);
    for (int32_t column = 0; column < COLUMNS; column++)
        assert_true(column_is_sound(&self->whole[column]));
}

static rf_status read_at_random(sample *self, int32_t column, rf_page_maps *maps, uint64_t random)
{
    rf_error failure;
    rf_cursor *cursor = NULL;
    rf_status status = rf_cursor_open(&cursor, &failure);
    if (status == RF_OK)
        status = rf_cursor_move(cursor, self->footer, 0, column, NULL, maps, &failure);
    for (int64_t step = 0, first = 0; status == RF_OK && step < 12; step++) {
        if (first == ROWS || step % 3 == 0)
            first = (int64_t)rf_below(rf_random_next(&random), ROWS);
        const int64_t wanted = 1 + (int64_t)rf_below(rf_random_next(&random), 150);
        const int64_t count = rf_min(wanted, ROWS - first);
        status = read_range(self, cursor, &self->file.source, column, first, count);
        first += count;
        if (step % 4 == 0)
            rf_cursor_trim(cursor);
    }
    rf_cursor_close(cursor);
    return status;
}

static void ranges_agree_with_the_whole(sample *self)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        self->file.source.remote = seed % 2;
        assert_int_equal(read_at_random(self, (int32_t)(seed % COLUMNS), NULL, seed), RF_OK);
    }
}

typedef struct sharing {
    sample *sample;
    rf_page_maps maps[COLUMNS];
} sharing;

static rf_status read_shared(void *context, int64_t item, int worker, rf_error *failure)
{
    (void)worker;
    sharing *shared = context;
    const int32_t column = (int32_t)(item / 8);
    if (read_at_random(shared->sample, column, &shared->maps[column], (uint64_t)item) != RF_OK)
        return rf_fail(failure, RF_INVALID, "a range differs.");
    return RF_OK;
}

static void threads_share_page_maps(sample *self)
{
    sharing shared = {.sample = self};
    const rf_work work = {.threads = 4};
    assert_int_equal(rf_parallel_for((int64_t)8 * COLUMNS, read_shared, &shared, &work, "", &error),
                     RF_OK);
    for (int32_t column = 0; column < COLUMNS; column++)
        rf_page_maps_free(&shared.maps[column]);
}

static void every_allocation_may_fail(sample *self)
{
    for (int32_t column = 0; column < COLUMNS; column++) {
        rf_status status = RF_NO_MEMORY;
        for (int64_t count = 0; status == RF_NO_MEMORY; count++) {
            rf_fail_allocation_after(count);
            status = read_at_random(self, column, NULL, 1);
            const bool failed = rf_fail_allocation_after(-1) < 0;
            assert_int_equal(status, failed ? RF_NO_MEMORY : RF_OK);
        }
    }
}

static void a_cursor_outlives_every_failed_read(sample *self)
{
    rf_input_file *source = &self->file.source;
    for (int32_t column = 0; column < COLUMNS; column++) {
        rf_status status = RF_IO;
        for (int64_t failing = 1; status == RF_IO; failing++) {
            rf_cursor *cursor = cursor_at(self, column, NULL);
            self->file.reads = 0;
            self->file.failing_read = failing;
            status = read_range(self, cursor, source, column, 330, 200);
            assert_int_equal(status, self->file.reads >= failing ? RF_IO : RF_OK);
            self->file.failing_read = 0;
            assert_int_equal(read_range(self, cursor, source, column, 330, 200), RF_OK);
            rf_cursor_close(cursor);
        }
    }
}

/* Reads the first column of a sample, whose values are in `whole`, and frees the sample. */
static void outlives_every_failure(sample *self, rf_status (*read)(sample *, rf_cursor *))
{
    for (int reads = 0; reads < 2; reads++) {
        bool failed = true;
        for (int64_t n = 0; failed; n++) {
            rf_cursor *cursor = cursor_at(self, 0, NULL);
            self->file.reads = 0;
            self->file.failing_read = reads ? n + 1 : 0;
            rf_fail_allocation_after(reads ? -1 : n);
            const rf_status status = read(self, cursor);
            const bool starved = rf_fail_allocation_after(-1) < 0;
            failed = reads ? self->file.reads > n : starved;
            assert_int_equal(status, !failed ? RF_OK : reads ? RF_IO : RF_NO_MEMORY);
            self->file.failing_read = 0;
            assert_int_equal(read(self, cursor), RF_OK);
            rf_cursor_close(cursor);
        }
    }
    rf_column_free(&self->whole[0]);
    rf_footer_close(self->footer);
}

enum { NEW_VALUES = 4100, REPEAT_STRIDE = 20, REPEATS = NEW_VALUES / REPEAT_STRIDE };

/* The first rows take a part of the dictionary, and the last need all of it. */
static rf_status read_measured(sample *self, rf_cursor *cursor)
{
    RF_TRY(read_range(self, cursor, &self->file.source, 0, 100, 200));
    return read_range(self, cursor, &self->file.source, 0, NEW_VALUES, REPEATS);
}

static void a_dictionary_in_parts_outlives_every_failure(void **state)
{
    (void)state;
    static sample self;
    const int64_t live = rf_live_allocations();
    open_sample(&self, "measured");
    rf_column *expected = &self.whole[0];
    assert_int_equal(rf_column_init(expected, type_of(&self, 0), &error), RF_OK);
    for (uint64_t row = 0; row < NEW_VALUES + REPEATS; row++) {
        const uint64_t value = (row < NEW_VALUES ? row : (row - NEW_VALUES) * REPEAT_STRIDE) *
                               UINT64_C(0x9E3779B97F4A7C15);
        assert_int_equal(rf_column_append_value(expected, &value, sizeof value, &error), RF_OK);
    }
    outlives_every_failure(&self, read_measured);
    assert_int_equal(rf_live_allocations(), live);
}

enum { LONG_PAGE_ROWS = 64, LONG_VALUE = 3000 };

/* Back and forth in the dictionary and then in the plain page, until each is read whole. */
static rf_status read_long(sample *self, rf_cursor *cursor)
{
    for (int64_t step = 0; step < 16; step++) {
        const int64_t first = step / 8 * LONG_PAGE_ROWS + (step % 2 ? 2 : 40);
        RF_TRY(read_range(self, cursor, &self->file.source, 0, first, 22));
    }
    return RF_OK;
}

static void long_pages_outlive_every_failure(void **state)
{
    const char *name = *state, *codec = name + strlen("long-");
    if (!rf_codec_is_native(codec))
        skip();
    static sample self;
    const int64_t live = rf_live_allocations();
    open_sample(&self, name);
    rf_column *expected = &self.whole[0];
    assert_int_equal(rf_column_init(expected, type_of(&self, 0), &error), RF_OK);
    for (size_t row = 0; row < (size_t)2 * LONG_PAGE_ROWS; row++) {
        uint8_t value[LONG_VALUE + 2 * LONG_PAGE_ROWS];
        memset(value, (int)row, sizeof value);
        assert_int_equal(rf_column_append_value(expected, value, LONG_VALUE + row, &error), RF_OK);
    }
    rf_cursor *cursor = cursor_at(&self, 0, NULL);
    for (int64_t first = 50; first < expected->length; first += LONG_PAGE_ROWS) {
        assert_int_equal(read_range(&self, cursor, &self.file.source, 0, first, 1), RF_OK);
        if (strcmp(codec, "snappy") == 0) /* Zstd's window is larger than these pages. */
            assert_true(rf_cursor_held(cursor) < (int64_t)LONG_PAGE_ROWS * LONG_VALUE);
    }
    rf_cursor_close(cursor);
    outlives_every_failure(&self, read_long);
    assert_int_equal(rf_live_allocations(), live);
}

/* A store that serves only what was planned. */
typedef struct planned_source {
    rf_input_file source;
    const uint8_t *data;
    bool planned[LARGEST_SAMPLE];
} planned_source;

static void note_plan(void *context, rf_extent extent, int64_t limit, bool passing)
{
    (void)passing;
    assert_true(extent.offset + extent.size <= limit);
    memset(((planned_source *)context)->planned + extent.offset, true, (size_t)extent.size);
}

static rf_status read_planned(rf_input_file *source, int64_t offset, size_t size, void *out,
                              rf_error *failure)
{
    const planned_source *self = (planned_source *)source;
    if (memchr(self->planned + offset, false, size))
        return rf_fail(failure, RF_IO, "these bytes were not planned.");
    memcpy(out, self->data + offset, size);
    return RF_OK;
}

static void plans_cover_what_is_read(sample *self)
{
    static planned_source store;
    for (int32_t column = 0; column < COLUMNS; column++) {
        rf_cursor *cursor = cursor_at(self, column, NULL);
        for (int64_t step = 0; step < 30; step++) {
            const int64_t first = (310 + step * 50) % (ROWS - 50);
            store = (planned_source){
                {read_planned, self->file.source.size, .remote = true}, self->data, {0}};
            rf_cursor_plan_index(cursor, first, note_plan, &store);
            assert_int_equal(rf_cursor_load_index(cursor, &store.source, first, &error), RF_OK);
            rf_cursor_plan(cursor, first, 50, true, note_plan, &store);
            assert_int_equal(read_range(self, cursor, &store.source, column, first, 50), RF_OK);
            if (step % 7 == 0)
                rf_cursor_trim(cursor);
        }
        rf_cursor_close(cursor);
    }
}

static void what_is_held_is_not_read_again(sample *self)
{
    rf_input_file *source = &self->file.source;
    rf_cursor *cursor = cursor_at(self, TEXT, NULL);
    assert_int_equal(rf_cursor_held(cursor), 0);
    assert_int_equal(read_range(self, cursor, source, TEXT, 150, 10), RF_OK);
    assert_true(rf_cursor_held(cursor) > 0);
    self->file.reads = 0;
    assert_int_equal(read_range(self, cursor, source, TEXT, 120, 60), RF_OK);
    assert_int_equal(self->file.reads, 0);
    rf_cursor_trim(cursor);
    assert_int_equal(rf_cursor_held(cursor), 0);
    assert_int_equal(read_range(self, cursor, source, TEXT, 180, 10), RF_OK);
    assert_in_range(self->file.reads, 1, 2); /* The page, and any dictionary. */
    rf_cursor_close(cursor);
}

#define ON_SAMPLES(check)                                                                          \
    {                                                                                              \
        #check, on_samples, NULL, NULL, &(void (*)(sample *))                                      \
        {                                                                                          \
            check                                                                                  \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_SAMPLES(values_are_those_written),
        ON_SAMPLES(ranges_agree_with_the_whole),
        ON_SAMPLES(threads_share_page_maps),
        ON_SAMPLES(every_allocation_may_fail),
        ON_SAMPLES(a_cursor_outlives_every_failed_read),
        cmocka_unit_test(a_dictionary_in_parts_outlives_every_failure),
        cmocka_unit_test_prestate(long_pages_outlive_every_failure, "long-snappy"),
        cmocka_unit_test_prestate(long_pages_outlive_every_failure, "long-zstd"),
        ON_SAMPLES(plans_cover_what_is_read),
        ON_SAMPLES(what_is_held_is_not_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
