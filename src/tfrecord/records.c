/* A record is a 64-bit length, its checksum, that many bytes, and their checksum. The window grows
 * only as bytes really arrive, so no length that a file claims takes memory. */
#include "tfrecord/records.h"

#include <string.h>

#include "base/buffer.h"
#include "base/math.h"
#include "tfrecord/inflate.h"

enum { LENGTH_SIZE = 8, CHECKSUM_SIZE = 4, HEADER_SIZE = LENGTH_SIZE + CHECKSUM_SIZE };

typedef struct reader {
    rf_input_file *source;
    rf_inflater *inflater; /* NULL for a plain file. */
    rf_buffer window;
    size_t start, end;      /* The window's unused bytes. */
    int64_t number, offset; /* Of the record at `start`; the offset is after decompression. */
} reader;

static bool has_checksum(const uint8_t *data, size_t size)
{
    uint32_t stored;
    memcpy(&stored, data + size, sizeof stored);
    return stored == rf_masked_crc32c(data, size);
}

/* A plain file may start like a compressed one, so the first checksum decides. */
static rf_status detect_compression(reader *in, rf_error *error)
{
    uint8_t header[HEADER_SIZE] = {0};
    const size_t size = (size_t)rf_min(in->source->size, HEADER_SIZE);
    RF_TRY(in->source->read(in->source, 0, size, header, error));
    if (has_checksum(header, LENGTH_SIZE) || !rf_looks_deflated(header))
        return RF_OK;
    return rf_inflater_open(in->source, &in->inflater, error);
}

static rf_status read_more(reader *in, size_t *size, rf_error *error)
{
    const int64_t position = in->offset + (int64_t)(in->end - in->start);
    int64_t room = in->source->remote ? 8 * RF_MIB : 256 * RF_KIB;
    if (!in->inflater)
        room = rf_min(room, in->source->size - position);
    RF_TRY(rf_buffer_reserve(&in->window, in->end + (size_t)room, in->end, error));
    uint8_t *out = in->window.data + in->end;
    if (in->inflater)
        return rf_inflater_read(in->inflater, out, (size_t)room, size, error);
    *size = (size_t)room;
    return in->source->read(in->source, position, *size, out, error);
}

/* Brings `size` bytes into the window, or all that are left. */
static rf_status fill(reader *in, size_t size, rf_error *error)
{
    if (in->end - in->start >= size)
        return RF_OK;
    if (in->start > 0)
        memmove(in->window.data, in->window.data + in->start, in->end - in->start);
    in->end -= in->start;
    in->start = 0;
    for (size_t added = 1; added > 0 && in->end < size; in->end += added)
        RF_TRY(read_more(in, &added, error));
    return RF_OK;
}

static rf_status truncated(rf_error *error)
{
    return rf_fail(error, RF_DAMAGED, "the file ends inside it, so it is truncated.");
}

/* RF_END after the last. */
static rf_status next_record(reader *in, rf_slice *record, rf_error *error)
{
    RF_TRY(fill(in, HEADER_SIZE, error));
    if (in->end - in->start < HEADER_SIZE)
        return in->end == in->start ? RF_END : truncated(error);
    if (!has_checksum(in->window.data + in->start, LENGTH_SIZE))
        return rf_fail(error, RF_DAMAGED,
                       "its length does not match its checksum, so the file is damaged%s.",
                       in->number == 0 ? ", or is not a TFRecord file" : "");
    uint64_t length;
    memcpy(&length, in->window.data + in->start, sizeof length);
    if (length > INT32_MAX)
        return rf_fail(error, RF_DAMAGED, "it claims %llu bytes; a tf.Example has under 2 GiB.",
                       (unsigned long long)length);
    RF_TRY(fill(in, HEADER_SIZE + length + CHECKSUM_SIZE, error));
    if (in->end - in->start < HEADER_SIZE + length + CHECKSUM_SIZE)
        return truncated(error);
    *record = (rf_slice){in->window.data + in->start + HEADER_SIZE, length};
    if (!has_checksum(record->data, record->size))
        return rf_fail(error, RF_DAMAGED,
                       "its bytes do not match their checksum, so the file is damaged.");
    return RF_OK;
}

static rf_status read_all(reader *in, rf_record_function function, void *context, rf_error *error)
{
    RF_TRY(detect_compression(in, error));
    for (;; in->number++) {
        rf_slice record;
        RF_TRY(next_record(in, &record, error));
        RF_TRY(function(context, record,
                        in->inflater ? rf_inflater_position(in->inflater) : in->offset, error));
        const size_t size = HEADER_SIZE + record.size + CHECKSUM_SIZE;
        in->start += size;
        in->offset += (int64_t)size;
    }
}

rf_status rf_read_records(rf_input_file *source, rf_record_function function, void *context,
                          rf_error *error)
{
    reader in = {.source = source};
    const rf_status status = read_all(&in, function, context, error);
    if (status == RF_DAMAGED || status == RF_INVALID)
        rf_error_prefix(error, "record %lld at offset %lld%s", (long long)in.number,
                        (long long)in.offset, in.inflater ? " (after decompression)" : "");
    rf_inflater_close(in.inflater);
    rf_buffer_release(&in.window);
    return status == RF_END ? RF_OK : status;
}
