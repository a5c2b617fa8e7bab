/* Checksums, framing, and the spellings of a tf.Example that common writers do not use. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/random.h"
#include "tfrecord/features.h"
#include "tfrecord/records.h"

#define SLICE(text) ((rf_slice){(const uint8_t *)(text), sizeof(text) - 1})

typedef struct memory_file {
    rf_input_file source;
    uint8_t bytes[1024];
} memory_file;

static rf_status read_memory(rf_input_file *source, int64_t offset, size_t size, void *out,
                             rf_error *error)
{
    (void)error;
    assert_true(offset + (int64_t)size <= source->size);
    memcpy(out, ((memory_file *)source)->bytes + offset, size);
    return RF_OK;
}

static void add_checked(memory_file *file, const void *data, size_t size)
{
    const uint32_t crc = rf_masked_crc32c(data, size);
    memcpy(file->bytes + file->source.size, data, size);
    memcpy(file->bytes + file->source.size + size, &crc, sizeof crc);
    file->source.size += (int64_t)(size + sizeof crc);
}

/* Adds a record in which the one-letter `name` has the given Feature message. */
static void add_record(memory_file *file, char name, rf_slice feature)
{
    const uint8_t size = (uint8_t)feature.size;
    uint8_t record[128] = {0x0a, size + 7, 0x0a, size + 5, 0x0a, 1, (uint8_t)name, 0x12, size};
    memcpy(record + 9, feature.data, size);
    const uint64_t length = 9 + feature.size;
    add_checked(file, &length, sizeof length);
    add_checked(file, record, length);
}

static memory_file sample_file(void)
{
    memory_file file = {.source.read = read_memory};
    /* Integers: 1 and 300 packed, an unknown field, 5 unpacked; then a second list with -1. */
    add_record(&file, 'i',
               SLICE("\x1a\x09\x0a\x03\x01\xac\x02\x10\x07\x08\x05"
                     "\x1a\x0b\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"));
    /* Bytes, replaced by an unpacked float of 1.5. */
    add_record(&file, 'f', SLICE("\x0a\x03\x0a\x01x\x12\x05\x0d\x00\x00\xc0\x3f"));
    add_record(&file, 'b', SLICE("\x0a\x06\x0a\x02hi\x0a\x00"));
    add_record(&file, 'i', SLICE("\x12\x00")); /* An empty list of another kind. */
    add_record(&file, 'f', SLICE(""));         /* No list. */
    return file;
}

static rf_status learn(void *context, rf_slice record, int64_t position, rf_error *error)
{
    (void)position;
    return rf_features_learn(context, record, error);
}

static rf_status append(void *context, rf_slice record, int64_t position, rf_error *error)
{
    (void)position;
    return rf_features_append(context, record, error);
}

static rf_status read_table(memory_file *file, rf_features *features, rf_error *error)
{
    RF_TRY(rf_read_records(&file->source, learn, features, error));
    RF_TRY(rf_features_settle(features, error));
    RF_TRY(rf_read_records(&file->source, append, features, error));
    return rf_features_complete(features, error);
}

static rf_status status_of(memory_file file, rf_error *error)
{
    rf_features features = {0};
    const rf_status status = read_table(&file, &features, error);
    rf_features_free(&features);
    return status;
}

static void checksums_agree(void **state)
{
    (void)state;
    assert_int_equal(rf_crc(RF_CRC_CASTAGNOLI, 0, "123456789", 9), 0xe3069283);
    assert_int_equal(rf_crc_scalar(RF_CRC_CASTAGNOLI, 0, "123456789", 9), 0xe3069283);
    uint8_t bytes[200];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)rf_scramble(i);
    for (size_t size = 0; size < sizeof bytes - 8; size++)
        assert_int_equal(rf_crc(RF_CRC_CASTAGNOLI, 0, bytes + size % 8, size),
                         rf_crc_scalar(RF_CRC_CASTAGNOLI, 0, bytes + size % 8, size));
}

static void every_spelling_is_read(void **state)
{
    (void)state;
    rf_error error;
    memory_file file = sample_file();
    rf_features features = {0};
    assert_int_equal(read_table(&file, &features, &error), RF_OK);
    const rf_column *bytes = &features.table.children[0];
    const rf_column *floats = &features.table.children[1];
    const rf_column *integers = &features.table.children[2];
    assert_memory_equal(bytes->valid.data, "\0\0\1\0\0", 5);
    assert_memory_equal(bytes->children->offsets.data, ((int64_t[]){0, 2, 2}), 24);
    assert_int_equal(floats->type->kind, RF_FLOAT32);
    assert_memory_equal(floats->valid.data, "\0\1\0\0\0", 5);
    assert_true(((const float *)floats->values.data)[1] == 1.5F);
    assert_memory_equal(integers->valid.data, "\1\0\0\1\0", 5);
    assert_memory_equal(integers->offsets.data, ((int64_t[]){0, 4, 4, 4, 4, 4}), 48);
    assert_memory_equal(integers->children->values.data, ((int64_t[]){1, 300, 5, -1}), 32);
    rf_features_free(&features);
}

static void every_changed_or_missing_byte_is_noticed(void **state)
{
    (void)state;
    rf_error error;
    const memory_file sound = sample_file();
    int whole_prefixes = 0;
    for (int64_t at = 1; at < sound.source.size; at++) {
        memory_file file = sound;
        file.bytes[at] ^= 0x10;
        assert_int_equal(status_of(file, &error), RF_DAMAGED);
        assert_non_null(strstr(error.message, "at offset"));
        file.source.size = at;
        whole_prefixes += status_of(file, &error) != RF_DAMAGED;
    }
    assert_int_equal(whole_prefixes, 4);
}

static void malformed_examples_are_refused(void **state)
{
    (void)state;
    rf_error error;
    const rf_slice malformed[] = {
        SLICE("\x12\x05\x0a\x03xyz"),  /* Three bytes of floats. */
        SLICE("\x1a\x03\x0a\x01\x80"), /* An integer that does not end. */
        SLICE("\x0a\x02\x08\x01"),     /* An integer among bytes. */
        SLICE("\x0a\x7f"),             /* A list longer than its feature. */
        SLICE("\x1b"),                 /* A group. */
    };
    for (size_t i = 0; i < RF_COUNT_OF(malformed); i++) {
        memory_file file = {.source.read = read_memory};
        add_record(&file, 'x', malformed[i]);
        assert_int_equal(status_of(file, &error), RF_DAMAGED);
    }
    memory_file file = sample_file();
    add_record(&file, '\xc3', SLICE(""));
    assert_int_equal(status_of(file, &error), RF_DAMAGED);
    assert_non_null(strstr(error.message, "record 5 "));
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    rf_error error;
    for (int64_t allowed = 0, status = RF_NO_MEMORY; status != RF_OK; allowed++) {
        assert_int_equal(status, RF_NO_MEMORY);
        rf_fail_allocation_after(allowed);
        status = status_of(sample_file(), &error);
        rf_fail_allocation_after(-1);
        assert_int_equal(rf_live_allocations(), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksums_agree),
        cmocka_unit_test(every_spelling_is_read),
        cmocka_unit_test(every_changed_or_missing_byte_is_noticed),
        cmocka_unit_test(malformed_examples_are_refused),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
