/* A cache of columns of most shapes. Whatever opens must keep the invariants of columns. */
#include "../tests/c/column_checks.h"
#include "base/crc.h"
#include "dataset/internal.h"
#include "dataset/memory/cache_layout.h"
#include "dataset/memory/memory_table.h"
#include "edits.h"

static rf_dataset *source;
static char path[NAME_ROOM];
static document valid;
static size_t entry_size;

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    static const rf_output columns[] = {
        {"id", "id"},        {"tokens", "tokens"},
        {"name", "name"},    {"flag", "id > 3"},
        {"nothing", "null"}, {"pair", "lookup(len(name) % 2, [[0.5, 1], [2, 3]])"}};
    rf_error error;
    rf_dataset *cached;
    make_corpus();
    rf_dataset_options options = corpus_options(&corpus_path);
    options.query = (rf_query){columns, RF_COUNT_OF(columns), .where = "id % 5 < 2"};
    require_ok(rf_dataset_open(&options, &source, &error));
    require_ok(rf_dataset_cache(source, corpus_folder, &options.work, &cached, &error));
    rf_dataset_close(cached);
    find_file(".cache", path);
    read_document(path, &valid);
    entry_size =
        sizeof(rf_cache_batch) +
        (size_t)rf_serial_node_count(rf_dataset_output_type(source)) * sizeof(rf_serial_node);
    return 0;
}

static bool lies_within(const document *text, int64_t offset, int64_t size)
{
    return offset >= 0 && size >= 0 && offset <= (int64_t)text->size &&
           size <= (int64_t)text->size - offset;
}

static document *with_checksums(document *text)
{
    rf_cache_header head;
    memcpy(&head, text->data, sizeof head);
    if (text->size < sizeof head || !lies_within(text, head.directory_offset, head.directory_size))
        return text;
    uint8_t *directory = text->data + head.directory_offset;
    for (size_t at = 0; at + entry_size <= (size_t)head.directory_size; at += entry_size) {
        rf_cache_batch batch;
        memcpy(&batch, directory + at, sizeof batch);
        if (lies_within(text, batch.offset, batch.size))
            batch.crc = rf_crc32(0, text->data + batch.offset, (size_t)batch.size);
        memcpy(directory + at, &batch, sizeof batch);
    }
    head.directory_crc = rf_crc32(0, directory, (size_t)head.directory_size);
    head.header_crc = rf_crc32(0, &head, offsetof(rf_cache_header, header_crc));
    memcpy(text->data, &head, sizeof head);
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return -1;
    rf_error error;
    rf_dataset *cached;
    write_document(path, with_checksums(edited(&valid, data, size)));
    /* A damaged one is built again. */
    require_ok(rf_dataset_cache(source, corpus_folder, &(rf_work){.threads = 1}, &cached, &error));
    const rf_memory_table *memory = (const rf_memory_table *)cached->source;
    for (size_t i = 0; i < memory->batch_count; i++)
        require(column_is_sound(&memory->batches[i].table));
    const rf_status status = run_loader(recipe_of(data), cached, NULL);
    require(status == RF_OK || size > EDIT_SIZE);
    rf_dataset_close(cached);
    return 0;
}
