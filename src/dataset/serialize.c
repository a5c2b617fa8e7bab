/* Writing and reading the framing that serialize.h describes. */
#include "dataset/serialize.h"

#include <string.h>

#include "base/random.h"

/* Raise it when the layout changes, or what a saved footer, schema or filter result means. */
enum { VERSION = 3 };

void rf_serialize_begin(rf_builder *out, const char *magic)
{
    rf_builder_add(out, magic, RF_SERIAL_MAGIC_SIZE);
    rf_serialize_int(out, VERSION);
}

void rf_serialize_int(rf_builder *out, int64_t number)
{
    rf_builder_add(out, &number, sizeof number);
}

void rf_serialize_bytes(rf_builder *out, const void *data, size_t size)
{
    rf_serialize_int(out, (int64_t)size);
    if (size > 0)
        rf_builder_add(out, data, size);
}

void rf_serialize_text(rf_builder *out, const char *text)
{
    rf_serialize_bytes(out, text, strlen(text) + 1);
}

rf_status rf_serialize_finish(rf_builder *out, rf_bytes *bytes, rf_error *error)
{
    if (!out->failed)
        rf_serialize_int(out, (int64_t)rf_hash_bytes(0, out->data, out->size));
    return rf_builder_finish(out, bytes, error);
}

rf_deserializer rf_deserialize_begin(const rf_bytes *bytes, const char *magic)
{
    uint64_t checksum = 0;
    if (bytes->size < RF_SERIAL_MAGIC_SIZE + sizeof checksum ||
        memcmp(bytes->data, magic, RF_SERIAL_MAGIC_SIZE) != 0)
        return (rf_deserializer){.failed = true};
    const size_t size = bytes->size - sizeof checksum;
    memcpy(&checksum, bytes->data + size, sizeof checksum);
    rf_deserializer in = {
        {(const uint8_t *)bytes->data + RF_SERIAL_MAGIC_SIZE, size - RF_SERIAL_MAGIC_SIZE},
        .failed = checksum != rf_hash_bytes(0, bytes->data, size)};
    rf_deserialize_int(&in, VERSION, VERSION);
    return in;
}

static rf_slice take(rf_deserializer *in, size_t size)
{
    in->failed |= size > in->left.size;
    if (in->failed)
        return (rf_slice){0};
    const rf_slice taken = {in->left.data, size};
    in->left = (rf_slice){in->left.data + size, in->left.size - size};
    return taken;
}

int64_t rf_deserialize_int(rf_deserializer *in, int64_t least, int64_t most)
{
    int64_t number = 0;
    const rf_slice bytes = take(in, sizeof number);
    if (bytes.data)
        memcpy(&number, bytes.data, sizeof number);
    in->failed |= number < least || number > most;
    return in->failed ? 0 : number;
}

uint64_t rf_deserialize_hash(rf_deserializer *in)
{
    return (uint64_t)rf_deserialize_int(in, INT64_MIN, INT64_MAX);
}

size_t rf_deserialize_count(rf_deserializer *in)
{
    return (size_t)rf_deserialize_int(in, 0, (int64_t)(in->left.size / sizeof(int64_t)));
}

rf_slice rf_deserialize_bytes(rf_deserializer *in)
{
    return take(in, (size_t)rf_deserialize_int(in, 0, INT64_MAX));
}

const char *rf_deserialize_text(rf_deserializer *in)
{
    const rf_slice text = rf_deserialize_bytes(in);
    in->failed |= text.size == 0 || text.data[text.size - 1] != '\0';
    return in->failed ? "" : (const char *)text.data;
}
