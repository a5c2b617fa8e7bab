/* Whole epochs on several threads, for the sanitizers, and with each allocation failing. */
#include "sample_table.h"

#include <stdlib.h>
#include <unistd.h>

#include "folders.h"
#include "writer/writer.h"

enum { FILES = 3, ROWS = 3000, BANDED = 7 };

/* The first file is small, since the sweep of allocations reads it thousands of times. */
static const int64_t file_starts[FILES + 1] = {0, 50, 1750, ROWS};

static char folder[] = "/tmp/rowfeed-loader-XXXXXX";

/* `id`, enough copies of it for a band, a short string to be dealt, and a long one. */
static rf_column make_part(rf_arena *arena, int64_t file)
{
    rf_error error;
    static const char *const names[] = {"id", "a", "b", "c", "d", "e", "f", "short", "long"};
    rf_field fields[RF_COUNT_OF(names)];
    for (size_t i = 0; i < RF_COUNT_OF(names); i++)
        fields[i] = (rf_field){names[i], rf_type_of(i < BANDED ? RF_INT64 : RF_STRING), true};
    rf_column table;
    const rf_type *type = rf_type_copy(arena, rf_type_struct(arena, fields, RF_COUNT_OF(fields)));
    assert_ok(rf_column_init(&table, type, &error));
    for (int64_t row = file_starts[file]; row < file_starts[file + 1]; row++, table.length++) {
        for (int i = 0; i <= BANDED; i++)
            append_sample(&table.children[i], row);
        char text[101];
        (void)snprintf(text, sizeof text, "%0100lld", (long long)row);
        assert_ok(rf_column_append_value(&table.children[BANDED + 1], text, 100, &error));
    }
    return table;
}

static int write_files(void **state)
{
    (void)state;
    rf_error error;
    assert_non_null(mkdtemp(folder));
    rf_writer_options options;
    rf_writer_defaults(&options);
    options.compression = "none";
    for (options.world_size = FILES; options.rank < FILES; options.rank++) {
        rf_arena arena = {0};
        rf_column table = make_part(&arena, options.rank);
        rf_writer *writer;
        assert_ok(rf_writer_open(folder, &options, &writer, &error));
        assert_ok(rf_writer_write_table(writer, &table, NULL, &error));
        assert_ok(rf_writer_finish(writer, &error));
        rf_writer_close(writer);
        rf_column_free(&table);
        rf_arena_free(&arena);
    }
    return 0;
}

static int remove_files(void **state)
{
    (void)state;
    empty_folder(folder);
    return rmdir(folder);
}

static rf_dataset *open_dataset(const char *where, bool with_band)
{
    static const rf_output few[] = {{"id", "id"}, {"short", "short"}, {"long", "long"}};
    rf_error error;
    rf_dataset_options options;
    rf_dataset_defaults(&options);
    options.paths = (const char *[]){folder};
    options.path_count = 1;
    options.query.where = where;
    options.query.columns = with_band ? NULL : few;
    options.query.column_count = with_band ? 0 : RF_COUNT_OF(few);
    rf_dataset *dataset;
    assert_ok(rf_dataset_open(&options, &dataset, &error));
    return dataset;
}

static rf_loader_options options_of(rf_shuffle shuffle, int64_t window_rows, int threads)
{
    rf_loader_options options;
    rf_loader_defaults(&options);
    options.batch_size = 32;
    options.shuffle = shuffle;
    options.window_rows = window_rows;
    options.spread = 4;
    options.threads = threads;
    options.layout = RF_LAYOUT_DENSE;
    return options;
}

/* Checks that the columns belong together, and adds the rows to a hash of the order. */
static void check_batch(const struct ArrowArray *batch, uint64_t *hash)
{
    const int64_t *ids = batch->children[0]->buffers[1];
    const int64_t strings = batch->n_children - 2;
    assert_memory_equal(batch->children[strings - 1]->buffers[1], ids, (size_t)batch->length * 8);
    for (int64_t row = 0; row < batch->length; row++) {
        *hash = *hash * 31 + (uint64_t)ids[row];
        for (int64_t i = strings; i < batch->n_children; i++) {
            const int64_t end = ((const int64_t *)batch->children[i]->buffers[1])[row + 1];
            assert_int_equal(((const char *)batch->children[i]->buffers[2])[end - 1] - '0',
                             ids[row] % 10);
        }
    }
}

static rf_status iterate(rf_loader *loader, int64_t steps, uint64_t *hash, rf_error *error)
{
    rf_iterator *iterator;
    RF_TRY(rf_iterator_open(loader, &iterator, error));
    rf_status status = RF_OK;
    rf_batch batch;
    while (steps-- > 0 && (status = rf_iterator_next(iterator, -1, &batch, error)) == RF_OK) {
        check_batch(&batch.array, hash);
        batch.array.release(&batch.array);
    }
    rf_iterator_close(iterator);
    return status == RF_END ? RF_OK : status;
}

/* Takes some steps from `saved`, if there is one, and saves the state after them in `*after`. */
static rf_status run(const rf_dataset *dataset, bool mixed, const rf_loader_options *options,
                     const char *saved, int64_t steps, rf_bytes *after, uint64_t *hash,
                     rf_error *error)
{
    const rf_mix_source sources[] = {{"a", dataset, 2}, {"b", dataset, 1}};
    rf_loader *loader = NULL;
    RF_TRY(mixed ? rf_loader_open_mix(sources, 2, 0, options, &loader, error)
                 : rf_loader_open(dataset, options, &loader, error));
    rf_status status = saved ? rf_loader_load(loader, saved, error) : RF_OK;
    if (status == RF_OK)
        status = iterate(loader, steps, hash, error);
    if (status == RF_OK)
        status = rf_loader_save(loader, false, after, error);
    rf_loader_close(loader);
    return status;
}

/* Goes on from a state, if there is one, to the iteration's end. */
static rf_status finish(const rf_dataset *dataset, bool mixed, const rf_loader_options *options,
                        const char *saved, uint64_t *hash, rf_error *error)
{
    rf_bytes last = {0};
    const rf_status status = run(dataset, mixed, options, saved, INT64_MAX, &last, hash, error);
    rf_bytes_free(&last);
    return status;
}

static void threads_and_stops_change_no_batch(void **state)
{
    (void)state;
    rf_error error;
    rf_dataset *dataset = open_dataset(NULL, true);
    for (int round = 0; round < 6; round++) {
        const rf_shuffle shuffle = (rf_shuffle)(round % 3);
        const int64_t window_rows = shuffle == RF_SHUFFLE_GLOBAL ? 4 * ROWS : 350;
        rf_loader_options options = options_of(shuffle, window_rows, 1);
        options.epochs = 2;
        const bool mixed = round >= 3;
        uint64_t alone = 0, together = 0;
        assert_ok(finish(dataset, mixed, &options, NULL, &alone, &error));
        options.threads = 5;
        rf_bytes saved = {0};
        assert_ok(run(dataset, mixed, &options, NULL, 7 + round, &saved, &together, &error));
        assert_ok(finish(dataset, mixed, &options, saved.data, &together, &error));
        rf_bytes_free(&saved);
        assert_true(alone == together);
    }
    rf_dataset_close(dataset);
    assert_int_equal(rf_live_allocations(), 0);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    rf_error error;
    for (int round = 0; round < 4; round++) {
        /* Only the shuffled windows of round 1 have bands. */
        rf_dataset *dataset = open_dataset("id < 40", round == 1);
        const rf_shuffle shuffle = round % 2 ? RF_SHUFFLE_WINDOW : (rf_shuffle)round;
        rf_loader_options options = options_of(shuffle, round == 1 ? 25 : ROWS, 2);
        const bool mixed = round == 3;
        options.spread = 2;
        options.batch_size = 2; /* A state of another shape takes more memory to load. */
        rf_bytes saved = {0};
        uint64_t expected = 0;
        assert_ok(run(dataset, mixed, &options, NULL, 1, &saved, &expected, &error));
        options.batch_size = mixed ? 70 : 25;
        expected = 0;
        assert_ok(finish(dataset, mixed, &options, saved.data, &expected, &error));
        for (int64_t allowed = 0, left = -1; left < 0; allowed++) {
            uint64_t hash = 0;
            rf_fail_allocation_after(allowed);
            const rf_status status = finish(dataset, mixed, &options, saved.data, &hash, &error);
            left = rf_fail_allocation_after(-1);
            assert_true(status == RF_OK ? hash == expected : status == RF_NO_MEMORY);
        }
        rf_bytes_free(&saved);
        rf_dataset_close(dataset);
    }
    assert_int_equal(rf_live_allocations(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_and_stops_change_no_batch),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, write_files, remove_files);
}
