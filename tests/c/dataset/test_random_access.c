/* Datasets in memory, take, find and the cache: on many threads, and short of memory. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "base/threads.h"
#include "dataset/dataset.h"
#include "sample_table.h"
#include "writer/writer.h"

enum { ROWS = 60, CHUNKS = 3, ASKED = 7 };

static rf_arena arena;
static const rf_type *type;
static char folder[256];

/* ---- Data ---- */

typedef struct chunks {
    struct ArrowSchema schema;
    struct ArrowArray arrays[CHUNKS];
    int next;
} chunks;

static int give_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    chunks *data = stream->private_data;
    *out = data->schema;
    data->schema.release = NULL;
    return 0;
}

static int give_array(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    chunks *data = stream->private_data;
    *out = data->next < CHUNKS ? data->arrays[data->next++] : (struct ArrowArray){0};
    return 0;
}

static void release_chunks(struct ArrowArrayStream *stream)
{
    chunks *data = stream->private_data;
    if (data->schema.release)
        data->schema.release(&data->schema);
    for (; data->next < CHUNKS; data->next++)
        data->arrays[data->next].release(&data->arrays[data->next]);
    stream->release = NULL;
}

/* The rows in three arrays, of which the second starts at `cut`. */
static struct ArrowArrayStream sample_stream(chunks *data, int64_t cut)
{
    rf_error error;
    const int64_t starts[] = {0, cut, ROWS - 1, ROWS};
    *data = (chunks){0};
    assert_ok(rf_export_schema(type, RF_LAYOUT_ARROW, &data->schema, &error));
    for (int i = 0; i < CHUNKS; i++) {
        rf_column table = sample_table(type, starts[i], starts[i + 1] - starts[i]);
        assert_ok(rf_export_column(&table, RF_LAYOUT_ARROW, &data->arrays[i], &error));
    }
    return (struct ArrowArrayStream){give_schema, give_array, NULL, release_chunks, data};
}

static rf_dataset *in_memory(int64_t cut)
{
    rf_error error;
    chunks data;
    struct ArrowArrayStream stream = sample_stream(&data, cut);
    rf_dataset *dataset;
    assert_ok(rf_dataset_from_arrow(&stream, &dataset, &error));
    return dataset;
}

static rf_dataset *in_files(void)
{
    rf_error error;
    rf_writer_options writing;
    rf_writer_defaults(&writing);
    writing.compression = "none";
    writing.world_size = CHUNKS;
    for (writing.rank = 0; writing.rank < CHUNKS; writing.rank++) {
        rf_writer *writer;
        rf_column table = sample_table(type, writing.rank * (ROWS / CHUNKS), ROWS / CHUNKS);
        assert_ok(rf_writer_open(folder, &writing, &writer, &error));
        assert_ok(rf_writer_write_table(writer, &table, NULL, &error));
        assert_ok(rf_writer_finish(writer, &error));
        rf_writer_close(writer);
        rf_column_free(&table);
    }
    rf_dataset_options options;
    rf_dataset_defaults(&options);
    options.paths = (const char *[]){folder};
    options.path_count = 1;
    rf_dataset *dataset;
    assert_ok(rf_dataset_open(&options, &dataset, &error));
    return dataset;
}

/* Counts the files with `part` in their name, and tells the last one's path. */
static int find_files(const char *part, char path[static 512])
{
    int count = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (entry->d_type != DT_DIR && strstr(entry->d_name, part)) {
            snprintf(path, 512, "%s/%s", folder, entry->d_name);
            count++;
        }
    if (listing)
        closedir(listing);
    return count;
}

static void remove_files(const char *part)
{
    char path[512];
    while (find_files(part, path) > 0)
        assert_int_equal(unlink(path), 0);
}

static int set_up(void **state)
{
    (void)state;
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/rowfeed-XXXXXX", temporary ? temporary : "/tmp");
    type = sample_type(&arena);
    return mkdtemp(folder) ? 0 : 1;
}

static int tear_down(void **state)
{
    (void)state;
    remove_files("");
    rf_arena_free(&arena);
    return rmdir(folder);
}

static void assert_takes(const rf_dataset *dataset, const int64_t *rows, size_t count)
{
    rf_error error;
    struct ArrowSchema schema;
    struct ArrowArray array;
    rf_column table;
    assert_ok(rf_dataset_take(dataset, rows, count, RF_LAYOUT_ARROW, NULL, &array, &error));
    assert_ok(rf_dataset_schema(dataset, RF_LAYOUT_ARROW, &schema, &error));
    assert_ok(rf_import_column(&schema, &array, type, NULL, &table, &error));
    assert_int_equal(table.length, count);
    for (size_t i = 0; i < count; i++)
        assert_sample_row(&table, (int64_t)i, (rows[i] + ROWS) % ROWS);
    rf_column_free(&table);
    array.release(&array);
    schema.release(&schema);
}

static void assert_has_every_row(const rf_dataset *dataset)
{
    int64_t rows[2 * ROWS];
    for (int64_t i = 0; i < ROWS; i++) {
        rows[i] = i;
        rows[ROWS + i] = -1 - i * 7 % ROWS;
    }
    assert_takes(dataset, rows, RF_COUNT_OF(rows));
    assert_takes(dataset, NULL, 0);
}

static rf_status find_id(const rf_dataset *dataset, int64_t id, int64_t *row, rf_error *error)
{
    const struct ArrowSchema schema = {.format = "l"};
    const struct ArrowArray array = {1, .n_buffers = 2, .buffers = (const void *[]){NULL, &id}};
    return rf_dataset_find(dataset, "id", &schema, &array, NULL, row, error);
}

/* ---- Tests ---- */

static void chunks_change_neither_rows_nor_identity(void **state)
{
    (void)state;
    rf_dataset *first = in_memory(0);
    for (int64_t cut = 1; cut < ROWS; cut += 13) {
        rf_dataset *other = in_memory(cut);
        assert_has_every_row(other);
        assert_int_equal(rf_dataset_identity(other)->files_hash,
                         rf_dataset_identity(first)->files_hash);
        rf_dataset_close(other);
    }
    rf_dataset_close(first);
}

static void a_filtered_dataset_loads_and_gathers(void **state)
{
    (void)state;
    rf_error error;
    rf_dataset *wholes[] = {in_files(), in_memory(9)};
    for (size_t i = 0; i < RF_COUNT_OF(wholes); i++) {
        rf_dataset *odd, *loaded;
        rf_column table;
        assert_has_every_row(wholes[i]);
        assert_ok(rf_dataset_query(wholes[i], &(rf_query){.where = "flag"}, NULL, &odd, &error));
        assert_ok(rf_dataset_load(odd, NULL, NULL, &loaded, &error));
        rf_dataset_close(odd);
        rf_dataset_close(wholes[i]);
        const int64_t rows[ASKED] = {29, 0, 1, 2, 2, 9, 10};
        assert_ok(rf_column_init(&table, rf_dataset_source_type(loaded), &error));
        assert_ok(rf_dataset_gather(loaded, rows, ASKED, &table, &error));
        for (int64_t at = 0; at < ASKED; at++)
            assert_sample_row(&table, at, 2 * rows[at] + 1);
        rf_column_free(&table);
        rf_dataset_close(loaded);
    }
}

static rf_status use_at_random(void *context, int64_t item, int worker, rf_error *error)
{
    (void)worker;
    const int64_t id = (int64_t)rf_below(rf_scramble((uint64_t)item), ROWS);
    rf_dataset *cached = NULL;
    if (item % 8 < 4)
        RF_TRY(rf_dataset_cache(context, folder, NULL, &cached, error));
    int64_t row;
    struct ArrowArray array;
    rf_status status = find_id(context, id, &row, error);
    if (status == RF_OK)
        status = rf_dataset_take(cached ? cached : context, &row, 1, RF_LAYOUT_DENSE, NULL, &array,
                                 error);
    rf_dataset_close(cached);
    RF_TRY(status);
    const int64_t found = *(const int64_t *)array.children[SAMPLE_ID]->buffers[1];
    array.release(&array);
    return found == id ? RF_OK : rf_fail(error, RF_INVALID, "another row came back.");
}

static void threads_share_a_dataset(void **state)
{
    (void)state;
    rf_error error;
    char path[512];
    rf_dataset *dataset = in_files();
    assert_ok(rf_parallel_for(80, use_at_random, dataset, &(rf_work){.threads = 4}, "", &error));
    assert_int_equal(find_files("rowfeed", path), 1);
    rf_dataset_close(dataset);
}

static void damage_anywhere_in_a_cache_is_repaired(void **state)
{
    (void)state;
    rf_error error;
    char path[512];
    rf_dataset *dataset = in_memory(20);
    struct stat info = {.st_size = 1};
    for (off_t at = 0; at < info.st_size; at += at < 100 ? 9 : 173) {
        rf_dataset *cached;
        assert_ok(rf_dataset_cache(dataset, folder, NULL, &cached, &error));
        assert_has_every_row(cached);
        rf_dataset_close(cached);
        assert_int_equal(find_files("rowfeed", path), 1);
        const int descriptor = open(path, O_RDWR);
        assert_int_equal(fstat(descriptor, &info), 0);
        if (at % 2)
            assert_int_equal(ftruncate(descriptor, at), 0);
        else
            assert_int_equal(pwrite(descriptor, "\x55", 1, at), 1);
        close(descriptor);
    }
    rf_dataset_close(dataset);
}

static rf_status join_to_itself(const rf_dataset *dataset, rf_error *error)
{
    const rf_work alone = {.threads = 1};
    const int64_t rows[] = {59, 0, 30};
    rf_dataset *joined;
    struct ArrowArray array;
    RF_TRY(rf_dataset_join(dataset, dataset, "id + 1", "id", "next", &alone, &joined, error));
    const rf_status status =
        rf_dataset_take(joined, rows, 3, RF_LAYOUT_ARROW, &alone, &array, error);
    if (status == RF_OK) {
        assert_int_equal(array.children[array.n_children - 1]->null_count, 1);
        array.release(&array);
    }
    rf_dataset_close(joined);
    return status;
}

static rf_status use_everything(const rf_dataset *dataset, rf_error *error)
{
    const rf_work alone = {.threads = 1};
    const int64_t rows[ASKED] = {59, 0, 1, 5, 5, 30, 31};
    rf_dataset *made;
    struct ArrowArray array;
    int64_t row;
    RF_TRY(rf_dataset_take(dataset, rows, ASKED, RF_LAYOUT_DENSE, &alone, &array, error));
    array.release(&array);
    RF_TRY(find_id(dataset, 3, &row, error));
    RF_TRY(join_to_itself(dataset, error));
    RF_TRY(rf_dataset_load(dataset, &alone, NULL, &made, error));
    rf_dataset_close(made);
    RF_TRY(rf_dataset_cache(dataset, folder, &alone, &made, error));
    rf_dataset_close(made);
    return RF_OK;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    rf_error error;
    char path[512];
    rf_dataset *files = in_files();
    const rf_query query = {(rf_output[]){{"id", NULL}, {"items", NULL}}, .column_count = 2};
    for (int from_files = 0; from_files < 2; from_files++)
        for (int64_t allowed = 0, status = RF_NO_MEMORY; status != RF_OK; allowed++) {
            assert_int_equal(status, RF_NO_MEMORY);
            chunks data;
            struct ArrowArrayStream stream = sample_stream(&data, 20);
            rf_dataset *dataset = NULL;
            remove_files(".cache");
            rf_fail_allocation_after(allowed);
            status = from_files ? rf_dataset_query(files, &query, NULL, &dataset, &error)
                                : rf_dataset_from_arrow(&stream, &dataset, &error);
            if (status == RF_OK)
                status = use_everything(dataset, &error);
            rf_fail_allocation_after(-1);
            rf_dataset_close(dataset);
            if (stream.release)
                stream.release(&stream);
            assert_int_equal(find_files(".draft", path), 0);
        }
    rf_dataset_close(files);
    rf_arena_free(&arena);
    assert_int_equal(rf_live_allocations(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(chunks_change_neither_rows_nor_identity, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_filtered_dataset_loads_and_gathers, set_up, tear_down),
        cmocka_unit_test_setup_teardown(threads_share_a_dataset, set_up, tear_down),
        cmocka_unit_test_setup_teardown(damage_anywhere_in_a_cache_is_repaired, set_up, tear_down),
        cmocka_unit_test_setup_teardown(any_allocation_may_fail, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
