/* The framing of indexes, surveys, snapshots and outlines: eight bytes that name the kind, a
 * version, little-endian 64-bit numbers and counted bytes, and a checksum of it all. */
#ifndef RF_DATASET_SERIALIZE_H
#define RF_DATASET_SERIALIZE_H

#include "base/memory.h"
#include "parquet/thrift.h"

enum { RF_SERIAL_MAGIC_SIZE = 8 };

void rf_serialize_begin(rf_builder *out, const char *magic);
void rf_serialize_int(rf_builder *out, int64_t number);
void rf_serialize_bytes(rf_builder *out, const void *data, size_t size);
void rf_serialize_text(rf_builder *out, const char *text);
rf_status rf_serialize_finish(rf_builder *out, rf_bytes *bytes, rf_error *error);

/* A failure sticks, and every later read gives 0 or nothing. */
typedef struct rf_deserializer {
    rf_slice left;
    bool failed;
} rf_deserializer;

/* Failed from the start unless the kind, the version and the checksum are right. */
rf_deserializer rf_deserialize_begin(const rf_bytes *bytes, const char *magic);
int64_t rf_deserialize_int(rf_deserializer *in, int64_t least, int64_t most);
uint64_t rf_deserialize_hash(rf_deserializer *in);
/* A count of items, each of which takes eight bytes or more of what is left. */
size_t rf_deserialize_count(rf_deserializer *in);
rf_slice rf_deserialize_bytes(rf_deserializer *in);
/* Points into the input. */
const char *rf_deserialize_text(rf_deserializer *in);

#endif
