/* Thrift, footers and the page index, on a file that our own writer puts in memory. */
#include "bytes_source.h"
#include "sample_table.h"

#include "parquet/page_index.h"
#include "parquet/write/file_out.h"
#include "parquet/write/schema_out.h"

enum { GROUPS = 2, GROUP_ROWS = 20000, PAGE_ROWS = 16384 };

static rf_status collect(void *builder, const void *data, size_t size, rf_error *error)
{
    (void)error;
    rf_builder_add(builder, data, size);
    return RF_OK;
}

static int write_file(void **state)
{
    static rf_builder file;
    rf_error error;
    rf_arena arena = {0};
    const rf_type *type;
    rf_file_writer *writer;
    assert_ok(rf_storable_type(sample_type(&arena), &arena, &type, &error));
    assert_ok(
        rf_file_writer_open(type, RF_CODEC_NONE, (rf_sink){collect, &file, 0}, &writer, &error));
    for (int64_t group = 0; group < GROUPS; group++) {
        rf_column table = sample_table(type, group * GROUP_ROWS, GROUP_ROWS);
        assert_ok(rf_file_writer_add_group(writer, &table, &error));
        rf_column_free(&table);
    }
    assert_ok(rf_file_writer_finish(writer, &error));
    rf_file_writer_close(writer);
    rf_arena_free(&arena);
    *state = &file;
    return 0;
}

static int free_file(void **state)
{
    rf_builder_free(*state);
    return 0;
}

static bytes_source source_of(void **state)
{
    const rf_builder *file = *state;
    return bytes_source_over(file->data, file->size);
}

static rf_thrift_state skip_struct(const uint8_t *bytes, size_t size)
{
    rf_thrift in = rf_thrift_over(bytes, size);
    rf_thrift_skip(&in, RF_THRIFT_STRUCT);
    return in.state;
}

static void thrift_tells_short_from_damaged(void **state)
{
    (void)state;
    /* 1: -300, 2: "ab", 3: [true, false], 4: {1: 0.0}, 300: a map of one, then the end. */
    static const uint8_t whole[] = {0x15, 0xd7, 0x04, 0x18, 2, 'a',  'b',  0x19, 0x21, 1,
                                    2,    0x1c, 0x17, 0,    0, 0,    0,    0,    0,    0,
                                    0,    0,    0x0b, 0xd8, 4, 0x01, 0x51, 2,    1,    0};
    assert_int_equal(skip_struct(whole, sizeof whole), RF_THRIFT_OK);
    for (size_t size = 0; size < sizeof whole; size++)
        assert_int_equal(skip_struct(whole, size), RF_THRIFT_SHORT);

    rf_thrift in = rf_thrift_over(whole, sizeof whole);
    rf_thrift_field field = {0};
    assert_true(rf_thrift_next(&in, &field));
    assert_int_equal(rf_thrift_i32(&in, field.type), -300);
    while (rf_thrift_next(&in, &field)) /* Fields of other types are skipped. */
        assert_int_equal(rf_thrift_i64(&in, field.type), 0);
    assert_int_equal(field.id, 300);
    assert_true(in.state == RF_THRIFT_OK && in.at == in.end);

    static const uint8_t fills[] = {0x1f /* No such type. */, 0x1c /* Depth. */,
                                    0x96 /* Length. */};
    for (size_t i = 0; i < sizeof fills; i++) {
        uint8_t damaged[100];
        memset(damaged, fills[i], sizeof damaged);
        assert_int_equal(skip_struct(damaged, sizeof damaged), RF_THRIFT_DAMAGED);
    }
}

static void one_read_gives_schema_and_levels(void **state)
{
    rf_error error;
    rf_arena arena = {0};
    bytes_source file = source_of(state);
    rf_footer *footer;
    assert_ok(rf_footer_read(&file.source, NULL, &footer, &error));
    assert_int_equal(file.reads, 1);
    assert_int_equal(footer->rows, GROUPS * GROUP_ROWS);
    assert_true(rf_type_equal(footer->schema->type, sample_type(&arena)));

    const rf_schema_node *items = &footer->schema->columns[SAMPLE_ITEMS], *item = items->children;
    assert_true(items->slot_definition == 0 && items->definition == 1 && items->repetition == 0);
    assert_true(item->slot_definition == 2 && item->definition == 3 && item->repetition == 1);
    rf_chunk chunk;
    assert_ok(rf_footer_chunk(footer, 0, item->first_leaf, &chunk, &error));
    assert_string_equal(chunk.leaf->path, "items.list.element");
    assert_int_equal(rf_chunk_level_count(&chunk, 0, 0), GROUP_ROWS / 4);
    assert_int_equal(rf_chunk_level_count(&chunk, 3, 3), GROUP_ROWS / 4 * (1 + 2 + 3));
    rf_footer_close(footer);
    rf_arena_free(&arena);
}

static void assert_bounds(const rf_leaf_bounds *bounds, int64_t min, int64_t max)
{
    assert_true(bounds->min.known && bounds->max.known && !bounds->may_have_nulls);
    assert_memory_equal(rf_bound_value(&bounds->min), &min, sizeof min);
    assert_memory_equal(rf_bound_value(&bounds->max), &max, sizeof max);
}

typedef struct opened {
    rf_schema_cache *cache;
    rf_footer *footer, *loaded;
    const rf_schema *schema;
    rf_chunk chunk;
    rf_offset_index offsets;
    rf_column_index bounds;
} opened;

/* Reads the footer, saves and loads it, and reads the last group's index of `id` through that. */
static rf_status open_all(rf_input_file *source, opened *all, rf_error *error)
{
    RF_TRY(rf_schema_cache_open(&all->cache, error));
    RF_TRY(rf_footer_read(source, all->cache, &all->footer, error));
    RF_TRY(rf_schema_load(all->footer->schema->saved, all->cache, &all->schema, error));
    RF_TRY(rf_footer_load(all->footer->saved, all->schema, &all->loaded, error));
    RF_TRY(rf_footer_chunk(all->loaded, GROUPS - 1, SAMPLE_ID, &all->chunk, error));
    RF_TRY(rf_offset_index_read(source, &all->chunk, &all->offsets, error));
    return rf_column_index_read(source, all->loaded, &all->chunk, &all->offsets, &all->bounds,
                                error);
}

static void close_all(opened *all)
{
    rf_schema_cache_close(all->cache);
    rf_footer_close(all->footer);
    rf_footer_close(all->loaded);
    rf_schema_release(all->schema);
    rf_offset_index_free(&all->offsets);
    rf_column_index_free(&all->bounds);
}

static void a_saved_footer_gives_bounds_and_pages(void **state)
{
    rf_error error;
    bytes_source file = source_of(state);
    opened all = {0};
    assert_ok(open_all(&file.source, &all, &error));
    assert_ptr_equal(all.schema, all.footer->schema);
    rf_leaf_bounds bounds;
    rf_chunk_bounds(all.loaded, &all.chunk, &bounds);
    assert_bounds(&bounds, GROUP_ROWS, 2 * GROUP_ROWS - 1);
    assert_int_equal(all.bounds.count, 2);
    assert_int_equal(all.offsets.pages[0].offset, all.chunk.pages.offset);
    assert_in_range(all.offsets.first_rows[1], PAGE_ROWS / 2, PAGE_ROWS);
    assert_bounds(&all.bounds.pages[1], GROUP_ROWS + all.offsets.first_rows[1], 2 * GROUP_ROWS - 1);

    rf_offset_index stale;
    const rf_slice bytes = {file.data + all.chunk.offset_index.offset,
                            (size_t)all.chunk.offset_index.size};
    all.chunk.pages.size--;
    assert_ok(rf_offset_index_parse(bytes, &all.chunk, &stale, &error));
    assert_int_equal(stale.count, 0);

    for (rf_slice cut = all.footer->saved; cut.size-- > 0;) {
        rf_footer *footer;
        assert_int_equal(rf_footer_load(cut, all.schema, &footer, &error), RF_DAMAGED);
    }
    close_all(&all);
}

static void any_allocation_or_read_may_fail(void **state)
{
    rf_error error;
    const int64_t live = rf_live_allocations();
    for (int failing_reads = 0; failing_reads < 2; failing_reads++) {
        bool failed = true;
        for (int64_t n = 0; failed; n++) {
            bytes_source file = source_of(state);
            opened all = {0};
            file.failing_read = failing_reads ? n + 1 : 0;
            rf_fail_allocation_after(failing_reads ? -1 : n);
            const rf_status status = open_all(&file.source, &all, &error);
            const bool starved = rf_fail_allocation_after(-1) < 0;
            failed = failing_reads ? file.reads > n : starved;
            assert_int_equal(status, !failed ? RF_OK : failing_reads ? RF_IO : RF_NO_MEMORY);
            close_all(&all);
            assert_int_equal(rf_live_allocations(), live);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thrift_tells_short_from_damaged),
        cmocka_unit_test(one_read_gives_schema_and_levels),
        cmocka_unit_test(a_saved_footer_gives_bounds_and_pages),
        cmocka_unit_test(any_allocation_or_read_may_fail),
    };
    return cmocka_run_group_tests(tests, write_file, free_file);
}
