/* Takes the input as a whole file, plain or compressed. A mutation seldom keeps a checksum right,
 * so it is also cut into records, each led by a byte of length, which are framed properly. */
#include "../tests/c/bytes_source.h"
#include "base/math.h"
#include "column/digest.h"
#include "tfrecord/features.h"
#include "tfrecord/records.h"

enum { MOST_CELLS = 1 << 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static rf_status learn(void *context, rf_slice record, int64_t position, rf_error *error)
{
    (void)position;
    return rf_features_learn(context, record, error);
}

/* Reads every value, so that the sanitizers see what the table points to. */
static void check_table(rf_features *features)
{
    rf_error error;
    const rf_column *table = &features->table;
    if (rf_features_complete(features, &error) != RF_OK)
        abort();
    for (size_t i = 0; i < features->count; i++)
        if (table->children[i].length != table->length)
            abort();
    for (int64_t row = 0; row < table->length; row++)
        (void)rf_digest_row(0, table, row);
    rf_features_clear(features);
}

static rf_status append(void *context, rf_slice record, int64_t position, rf_error *error)
{
    (void)position;
    rf_features *features = context;
    RF_TRY(rf_features_append(features, record, error));
    if (features->table.length * (int64_t)features->count > MOST_CELLS || record.size % 8 == 7)
        check_table(features);
    return RF_OK;
}

/* What the first pass accepts, the second must. */
static void try_file(const void *data, size_t size)
{
    bytes_source file = bytes_source_over(data, size);
    rf_error error;
    rf_features features = {0};
    if (rf_read_records(&file.source, learn, &features, &error) == RF_OK &&
        rf_features_settle(&features, &error) == RF_OK) {
        if (rf_read_records(&file.source, append, &features, &error) != RF_OK)
            abort();
        check_table(&features);
    }
    rf_features_free(&features);
}

static void add_checked(rf_builder *file, const void *data, size_t size)
{
    const uint32_t crc = rf_masked_crc32c(data, size);
    rf_builder_add(file, data, size);
    rf_builder_add(file, &crc, sizeof crc);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_file(data, size);
    rf_builder file = {0};
    for (size_t at = 0; at < size;) {
        const uint64_t length = (uint64_t)rf_min(data[at], (int64_t)(size - at - 1));
        /* A copy of exactly its size shows any read past a record's end. */
        uint8_t *record = malloc(length + !length);
        rf_example example = {0};
        rf_error error;
        if (!record)
            abort();
        memcpy(record, data + at + 1, length);
        (void)rf_example_parse((rf_slice){record, length}, &example, &error);
        add_checked(&file, &length, sizeof length);
        add_checked(&file, record, length);
        rf_free(example.features);
        free(record);
        at += 1 + length;
    }
    if (file.size > 0 && !file.failed)
        try_file(file.data, file.size);
    rf_builder_free(&file);
    return 0;
}
