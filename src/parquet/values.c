/* Values of the leaf's own width are decoded straight into the column. Others pass through a few
 * kilobytes of stack, where they are converted. */
#include "parquet/values.h"

#include "base/math.h"
#include "parquet/byte_strings.h"
#include "parquet/convert.h"
#include "parquet/dictionary_parts.h"
#include "parquet/long_page.h"

enum { STEP = 512, STEP_BYTES = 8 * STEP };

static bool allows(rf_physical physical, rf_encoding encoding)
{
    switch (encoding) {
    case RF_ENCODING_PLAIN:
    case RF_ENCODING_RLE_DICTIONARY:
        return true;
    case RF_ENCODING_RLE:
        return physical == RF_PHYSICAL_BOOLEAN;
    case RF_ENCODING_DELTA_BINARY_PACKED:
        return physical == RF_PHYSICAL_INT32 || physical == RF_PHYSICAL_INT64;
    case RF_ENCODING_DELTA_LENGTH_BYTE_ARRAY:
    case RF_ENCODING_DELTA_BYTE_ARRAY:
        return physical == RF_PHYSICAL_BYTES || physical == RF_PHYSICAL_FIXED;
    case RF_ENCODING_BYTE_STREAM_SPLIT:
        return physical != RF_PHYSICAL_BOOLEAN && physical != RF_PHYSICAL_BYTES;
    default:
        return false;
    }
}

static bool holds_runs(const rf_values *values)
{
    return values->encoding == RF_ENCODING_RLE_DICTIONARY ||
           values->leaf->physical == RF_PHYSICAL_BOOLEAN;
}

static bool holds_strings(const rf_values *values)
{
    return values->leaf->physical == RF_PHYSICAL_BYTES ||
           values->encoding == RF_ENCODING_DELTA_LENGTH_BYTE_ARRAY ||
           values->encoding == RF_ENCODING_DELTA_BYTE_ARRAY;
}

/* Starts a stream of lengths, and moves on to what follows it. */
static bool start_lengths(rf_values *values, rf_delta *lengths)
{
    if (!rf_delta_start(lengths, values->at, values->end))
        return false;
    values->at = rf_delta_end(*lengths);
    return values->at != NULL;
}

/* A page of nulls alone may have no bytes at all, whatever its encoding. */
static bool start_decoder(rf_values *values, rf_slice bytes)
{
    const int64_t width = values->leaf->width;
    values->runs = (rf_hybrid){0};
    switch (values->encoding) {
    case RF_ENCODING_RLE_DICTIONARY:
        if (bytes.size > 0)
            values->runs = rf_hybrid_over(bytes.data + 1, bytes.size - 1, bytes.data[0]);
        return values->runs.packed.width <= 32;
    case RF_ENCODING_RLE:
        if (bytes.size >= 4)
            values->runs = rf_hybrid_over(bytes.data + 4, bytes.size - 4, 1);
        return true;
    case RF_ENCODING_DELTA_BINARY_PACKED:
        return rf_delta_start(&values->deltas, values->at, values->end);
    case RF_ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        return start_lengths(values, &values->deltas);
    case RF_ENCODING_DELTA_BYTE_ARRAY:
        return start_lengths(values, &values->prefixes) && start_lengths(values, &values->deltas);
    case RF_ENCODING_BYTE_STREAM_SPLIT:
        values->stream_size = (int64_t)bytes.size / rf_max(width, 1);
        values->end = values->at + values->stream_size;
        return values->stream_size * width == (int64_t)bytes.size;
    default:
        if (values->leaf->physical == RF_PHYSICAL_BOOLEAN)
            values->runs = rf_hybrid_packed(bytes.data, (int64_t)bytes.size * 8, 1);
        return true;
    }
}

rf_status rf_values_start(rf_values *values, const rf_leaf *leaf, rf_encoding encoding,
                          rf_slice bytes, const rf_dictionary *dictionary, rf_error *error)
{
    values->leaf = leaf;
    values->encoding = rf_uses_dictionary(encoding) ? RF_ENCODING_RLE_DICTIONARY : encoding;
    values->dictionary = dictionary;
    values->at = bytes.data;
    values->end = bytes.data + bytes.size;
    values->long_page = NULL;
    values->previous = (rf_slice){0};
    if (encoding > RF_ENCODING_BYTE_STREAM_SPLIT)
        return rf_fail(error, RF_UNSUPPORTED,
                       "its encoding (number %d) is newer than this version of rowfeed. Leave the "
                       "column out, or rewrite the file.",
                       (int)encoding);
    if (!allows(leaf->physical, values->encoding))
        return rf_fail(error, RF_DAMAGED, "its encoding (number %d) does not fit its type.",
                       (int)encoding);
    return start_decoder(values, bytes) ? RF_OK : rf_bad_values(error);
}

void rf_values_free(rf_values *values)
{
    rf_buffer_release(&values->joined);
}

static rf_status skip_in_long_page(rf_values *values, int64_t size, rf_error *error)
{
    const int64_t at_hand = rf_min(size, values->end - values->at);
    values->at += at_hand;
    values->end_offset += size - at_hand;
    return values->end_offset <= values->long_page->size ? RF_OK : rf_bad_values(error);
}

/* Steps over PLAIN or split values, and returns where they began; NULL if there are too few. */
static const uint8_t *pass_fixed(rf_values *values, int64_t count)
{
    const int64_t size =
        values->encoding == RF_ENCODING_PLAIN ? count * values->leaf->width : count;
    if (size > values->end - values->at)
        return NULL;
    values->at += size;
    return values->at - size;
}

rf_status rf_values_skip(rf_values *values, int64_t count, rf_error *error)
{
    if (values->leaf->conversion == RF_CONVERT_NULL)
        return RF_OK;
    if (holds_runs(values))
        return rf_hybrid_skip(&values->runs, count) ? RF_OK : rf_bad_values(error);
    if (values->encoding == RF_ENCODING_DELTA_BINARY_PACKED)
        return rf_delta_read(&values->deltas, count, 0, NULL) ? RF_OK : rf_bad_values(error);
    if (!holds_strings(values) && values->long_page)
        return skip_in_long_page(values, count * values->leaf->width, error);
    if (!holds_strings(values))
        return pass_fixed(values, count) ? RF_OK : rf_bad_values(error);
    for (rf_strings strings; count > 0; count -= strings.count)
        RF_TRY(rf_next_strings(values, count, &strings, error));
    return RF_OK;
}

static inline void interleave(const uint8_t *restrict streams, int64_t stream_size, int64_t count,
                              int64_t width, uint8_t *restrict out)
{
    for (int64_t i = 0; i < count; i++)
        for (int64_t byte = 0; byte < width; byte++)
            out[i * width + byte] = streams[byte * stream_size + i];
}

/* Decodes delta or split values as PLAIN would hold them. */
static bool read_stored(rf_values *values, int64_t count, uint8_t *out)
{
    const int64_t width = values->leaf->width;
    if (values->encoding == RF_ENCODING_DELTA_BINARY_PACKED)
        return rf_delta_read(&values->deltas, count, (size_t)width, out);
    const uint8_t *streams = pass_fixed(values, count);
    if (!streams)
        return false;
    /* The compiler turns constant widths into vector shuffles. */
    if (width == 2)
        interleave(streams, values->stream_size, count, 2, out);
    else if (width == 4)
        interleave(streams, values->stream_size, count, 4, out);
    else if (width == 8)
        interleave(streams, values->stream_size, count, 8, out);
    else
        interleave(streams, values->stream_size, count, width, out);
    return true;
}

static rf_status read_converted(rf_values *values, int64_t count, uint8_t *out, rf_error *error)
{
    const rf_leaf *leaf = values->leaf;
    uint64_t stored[STEP + RF_SLACK / 8];
    if (leaf->width > STEP_BYTES)
        return rf_bad_values(error); /* No decimal is so wide. */
    while (count > 0) {
        const int64_t taken = rf_min(count, STEP_BYTES / rf_max(leaf->width, 1));
        if (!read_stored(values, taken, (uint8_t *)stored))
            return rf_bad_values(error);
        RF_TRY(rf_convert_fixed(leaf, (const uint8_t *)stored, taken, out, error));
        out += taken * leaf->type->width;
        count -= taken;
    }
    return RF_OK;
}

static rf_status read_plain(rf_values *values, int64_t count, uint8_t *out, rf_error *error)
{
    const rf_leaf *leaf = values->leaf;
    for (int64_t taken; count > 0; count -= taken, out += taken * leaf->type->width) {
        RF_TRY(rf_values_need(values, leaf->width, error));
        const int64_t at_hand = values->end - values->at;
        taken = count * leaf->width <= at_hand ? count : at_hand / leaf->width;
        RF_TRY(rf_convert_fixed(leaf, pass_fixed(values, taken), taken, out, error));
    }
    return RF_OK;
}

static rf_status read_from_strings(rf_values *values, int64_t count, uint8_t *out, rf_error *error)
{
    for (rf_strings strings; count > 0; count -= strings.count) {
        RF_TRY(rf_next_strings(values, count, &strings, error));
        RF_TRY(rf_convert_strings(values->leaf, strings.items, strings.count, out, error));
        out += strings.count * values->leaf->type->width;
    }
    return RF_OK;
}

static inline bool copy_entries(const rf_dictionary *dictionary, const uint32_t *indices,
                                int64_t count, size_t width, uint8_t *restrict out)
{
    for (int64_t i = 0; i < count; i++, out += width) {
        if (indices[i] >= dictionary->count)
            return false;
        memcpy(out, dictionary->entries.data + indices[i] * width, width);
    }
    return true;
}

static bool look_up(rf_values *values, int64_t count, uint8_t *out)
{
    const rf_dictionary *dictionary = values->dictionary;
    const size_t width = (size_t)values->leaf->type->width;
    if (width == 4 || width == 8)
        return rf_hybrid_look_up(&values->runs, count, dictionary->entries.data, dictionary->count,
                                 width, out);
    for (; count > 0; count -= STEP) {
        uint32_t indices[STEP + RF_SLACK];
        const int64_t taken = rf_min(count, STEP);
        const bool done = rf_hybrid_read(&values->runs, taken, indices) &&
                          (width == 1    ? copy_entries(dictionary, indices, taken, 1, out)
                           : width == 2  ? copy_entries(dictionary, indices, taken, 2, out)
                           : width == 16 ? copy_entries(dictionary, indices, taken, 16, out)
                                         : copy_entries(dictionary, indices, taken, width, out));
        if (!done)
            return false;
        out += (size_t)taken * width;
    }
    return true;
}

static bool read_bools(rf_values *values, int64_t count, uint8_t *out)
{
    if (!rf_hybrid_read_bytes(&values->runs, count, out))
        return false;
    uint8_t bits = 0; /* A repeated run spends a whole byte on its value. */
    for (int64_t i = 0; i < count; i++)
        bits |= out[i];
    return bits <= 1;
}

rf_status rf_values_read(rf_values *values, int64_t count, uint8_t *out, rf_error *error)
{
    const rf_leaf *leaf = values->leaf;
    if (leaf->conversion == RF_CONVERT_NULL)
        return RF_OK;
    if (values->encoding == RF_ENCODING_RLE_DICTIONARY) {
        const rf_dictionary *dictionary = values->dictionary;
        if (dictionary->count == 0 && dictionary->parts)
            RF_TRY(
                rf_dictionary_parts_look_up(dictionary->parts, &values->runs, &count, &out, error));
        return look_up(values, count, out) ? RF_OK : rf_bad_indices(error);
    }
    if (leaf->physical == RF_PHYSICAL_BOOLEAN)
        return read_bools(values, count, out) ? RF_OK : rf_bad_values(error);
    if (holds_strings(values))
        return read_from_strings(values, count, out, error);
    if (values->encoding == RF_ENCODING_PLAIN)
        return read_plain(values, count, out, error);
    if (leaf->conversion != RF_CONVERT_NONE)
        return read_converted(values, count, out, error);
    return read_stored(values, count, out) ? RF_OK : rf_bad_values(error);
}
