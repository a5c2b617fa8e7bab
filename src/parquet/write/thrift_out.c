/* Field ids are written as steps from the last, which all of Parquet's are short enough for. */
#include "parquet/write/thrift_out.h"

#include <assert.h>
#include <string.h>

enum { LONGEST_STEP = 15, LONG_LIST = 15, MAX_VARINT_BYTES = 10 };

void rf_add_byte(rf_builder *out, uint8_t value)
{
    rf_builder_add(out, &value, 1);
}

void rf_add_varint(rf_builder *out, uint64_t value)
{
    uint8_t bytes[MAX_VARINT_BYTES];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    rf_builder_add(out, bytes, size);
}

void rf_add_integer(rf_builder *out, int64_t value)
{
    rf_add_varint(out, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

void rf_add_binary(rf_builder *out, rf_slice value)
{
    rf_add_varint(out, value.size);
    rf_builder_add(out, value.data, value.size);
}

void rf_add_text(rf_builder *out, const char *text)
{
    rf_add_binary(out, (rf_slice){(const uint8_t *)text, strlen(text)});
}

static void put_field(rf_struct_writer *record, int id, rf_thrift_type type)
{
    const int step = id - record->last_id;
    assert(step > 0 && step <= LONGEST_STEP);
    rf_add_byte(record->out, (uint8_t)(step << 4 | (int)type));
    record->last_id = id;
}

void rf_put_bool(rf_struct_writer *record, int id, bool value)
{
    put_field(record, id, value ? RF_THRIFT_TRUE : RF_THRIFT_FALSE);
}

void rf_put_byte(rf_struct_writer *record, int id, uint8_t value)
{
    put_field(record, id, RF_THRIFT_BYTE);
    rf_add_byte(record->out, value);
}

void rf_put_i32(rf_struct_writer *record, int id, int32_t value)
{
    put_field(record, id, RF_THRIFT_I32);
    rf_add_integer(record->out, value);
}

void rf_put_i64(rf_struct_writer *record, int id, int64_t value)
{
    put_field(record, id, RF_THRIFT_I64);
    rf_add_integer(record->out, value);
}

void rf_put_binary(rf_struct_writer *record, int id, rf_slice value)
{
    put_field(record, id, RF_THRIFT_BINARY);
    rf_add_binary(record->out, value);
}

void rf_put_text(rf_struct_writer *record, int id, const char *text)
{
    put_field(record, id, RF_THRIFT_BINARY);
    rf_add_text(record->out, text);
}

void rf_put_list(rf_struct_writer *record, int id, rf_thrift_type item, int64_t count)
{
    put_field(record, id, RF_THRIFT_LIST);
    rf_add_byte(record->out, (uint8_t)((count < LONG_LIST ? count : LONG_LIST) << 4 | item));
    if (count >= LONG_LIST)
        rf_add_varint(record->out, (uint64_t)count);
}

void rf_put_items(rf_struct_writer *record, int id, rf_thrift_type item, int64_t count,
                  const rf_builder *items)
{
    rf_put_list(record, id, item, count);
    record->out->failed |= items->failed;
    rf_builder_add(record->out, items->data, items->size);
}

rf_struct_writer rf_put_struct(rf_struct_writer *record, int id)
{
    put_field(record, id, RF_THRIFT_STRUCT);
    return (rf_struct_writer){.out = record->out};
}

void rf_put_choice(rf_struct_writer *record, int id, int choice)
{
    rf_struct_writer options = rf_put_struct(record, id);
    rf_struct_writer member = rf_put_struct(&options, choice);
    rf_put_end(&member);
    rf_put_end(&options);
}

void rf_put_end(rf_struct_writer *record)
{
    rf_add_byte(record->out, RF_THRIFT_STOP);
}
