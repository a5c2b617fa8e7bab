/* Writing Thrift's compact protocol onto a builder, whose failure sticks. */
#ifndef RF_PARQUET_WRITE_THRIFT_OUT_H
#define RF_PARQUET_WRITE_THRIFT_OUT_H

#include "base/memory.h"
#include "parquet/thrift.h"

/* A struct being written: `{.out = builder}` starts one. Fields come by ascending id. */
typedef struct rf_struct_writer {
    rf_builder *out;
    int last_id;
} rf_struct_writer;

void rf_put_bool(rf_struct_writer *record, int id, bool value);
void rf_put_byte(rf_struct_writer *record, int id, uint8_t value);
void rf_put_i32(rf_struct_writer *record, int id, int32_t value);
void rf_put_i64(rf_struct_writer *record, int id, int64_t value);
void rf_put_binary(rf_struct_writer *record, int id, rf_slice value);
void rf_put_text(rf_struct_writer *record, int id, const char *text);
/* The caller adds `count` items next. */
void rf_put_list(rf_struct_writer *record, int id, rf_thrift_type item, int64_t count);
/* A list whose items are already encoded in `items`. */
void rf_put_items(rf_struct_writer *record, int id, rf_thrift_type item, int64_t count,
                  const rf_builder *items);
/* The caller ends it before the next field of `record`. */
rf_struct_writer rf_put_struct(rf_struct_writer *record, int id);
/* A union whose member `choice` is an empty struct. */
void rf_put_choice(rf_struct_writer *record, int id, int choice);
void rf_put_end(rf_struct_writer *record);

/* Items of lists, and the pieces that Parquet's own encodings share with Thrift. */
void rf_add_byte(rf_builder *out, uint8_t value);
void rf_add_varint(rf_builder *out, uint64_t value);
void rf_add_integer(rf_builder *out, int64_t value);
void rf_add_binary(rf_builder *out, rf_slice value);
void rf_add_text(rf_builder *out, const char *text);

#endif
