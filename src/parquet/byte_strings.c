/* Every encoding of strings yields slices, a few hundred at a time. Their sizes are then known
 * before the column grows, and one loop copies them. */
#include "parquet/byte_strings.h"

#include "base/math.h"
#include "parquet/long_page.h"

enum { SHORT_STRING = 32, JOINED_BYTES = 32 << 10 };

/* Gives those that are at hand. */
rf_status rf_values_need(rf_values *values, int64_t size, rf_error *error)
{
    if (size <= values->end - values->at)
        return RF_OK;
    if (!values->long_page)
        return rf_bad_values(error);
    const int64_t offset = values->end_offset - (values->end - values->at);
    rf_slice bytes;
    RF_TRY(rf_long_page_view(values->long_page, offset, size, &bytes, error));
    values->at = bytes.data;
    values->end = bytes.data + bytes.size;
    values->end_offset = offset + (int64_t)bytes.size;
    return RF_OK;
}

static rf_status next_plain(rf_values *values, rf_strings *strings, rf_error *error)
{
    RF_TRY(rf_values_need(values, RF_LENGTH_PREFIX, error));
    RF_TRY(rf_values_need(values, RF_LENGTH_PREFIX + (int64_t)rf_load_u32(values->at), error));
    const uint8_t *at = values->at;
    const uint8_t *end = values->end;
    int64_t found = 0;
    for (const int64_t count = strings->count; found < count; found++) {
        const int64_t size = rf_load_u32(at);
        if (RF_LENGTH_PREFIX + size > end - at)
            break;
        strings->items[found] = (rf_slice){at + RF_LENGTH_PREFIX, (size_t)size};
        at += RF_LENGTH_PREFIX + size;
    }
    strings->count = found;
    values->at = at;
    return RF_OK;
}

static rf_status next_from_long_dictionary(rf_values *values, rf_strings *strings, rf_error *error)
{
    uint32_t index[1 + RF_SLACK];
    strings->count = 1;
    if (!rf_hybrid_read(&values->runs, 1, index))
        return rf_bad_indices(error);
    return rf_long_page_entry(values->dictionary->long_page, *index, strings->items, error);
}

static bool next_from_dictionary(rf_values *values, rf_strings *strings)
{
    uint32_t indices[RF_STRING_STEP + RF_SLACK];
    if (!rf_hybrid_read(&values->runs, strings->count, indices))
        return false;
    const rf_dictionary dictionary = *values->dictionary;
    const uint32_t *starts = (const uint32_t *)dictionary.starts.data;
    for (int64_t i = 0, count = strings->count; i < count; i++) {
        if (indices[i] >= dictionary.count)
            return false;
        const uint32_t start = starts[indices[i]] + RF_LENGTH_PREFIX;
        strings->items[i] =
            (rf_slice){dictionary.entries.data + start, starts[indices[i] + 1] - start};
    }
    return true;
}

static bool next_by_length(rf_values *values, rf_strings *strings)
{
    uint32_t sizes[RF_STRING_STEP];
    if (!rf_delta_read(&values->deltas, strings->count, sizeof sizes[0], sizes))
        return false;
    for (int64_t i = 0; i < strings->count; i++) {
        if (sizes[i] > values->end - values->at)
            return false;
        strings->items[i] = (rf_slice){values->at, sizes[i]};
        values->at += sizes[i];
    }
    return true;
}

static inline void copy_string(uint8_t *out, const uint8_t *from, size_t size)
{
    if (size > SHORT_STRING) {
        memcpy(out, from, size);
        return;
    }
    /* Through registers, since the bytes past the string may overlap `out`. */
    uint8_t low[SHORT_STRING / 2];
    uint8_t high[SHORT_STRING / 2];
    memcpy(low, from, sizeof low);
    memcpy(high, from + sizeof low, sizeof high);
    memcpy(out, low, sizeof low);
    memcpy(out + sizeof low, high, sizeof high);
}

/* Puts before each suffix its prefix of the string before it. */
static rf_status join(rf_values *values, const uint32_t *prefixes, rf_strings *strings,
                      rf_error *error)
{
    size_t total = values->previous.size;
    size_t last_size = total;
    for (int64_t i = 0; i < strings->count; i++) {
        if (prefixes[i] > last_size)
            return rf_bad_values(error);
        last_size = prefixes[i] + strings->items[i].size;
        total += last_size;
    }
    if (values->previous.size > 0)
        memmove(values->joined.data, values->previous.data, values->previous.size);
    RF_TRY(rf_buffer_reserve(&values->joined, total, values->previous.size, error));
    const uint8_t *last = values->joined.data;
    uint8_t *out = values->joined.data + values->previous.size;
    for (int64_t i = 0; i < strings->count; i++) {
        rf_slice *string = &strings->items[i];
        copy_string(out, last, prefixes[i]);
        copy_string(out + prefixes[i], string->data, string->size);
        *string = (rf_slice){out, prefixes[i] + string->size};
        last = out;
        out += string->size;
    }
    values->previous = strings->items[strings->count - 1];
    return RF_OK;
}

static rf_status next_by_prefix(rf_values *values, rf_strings *strings, rf_error *error)
{
    /* Long strings come fewer at a time, since each may repeat all of the one before it. */
    const int64_t last_size = (int64_t)values->previous.size;
    const int64_t most = values->previous.data ? 1 + JOINED_BYTES / (1 + last_size) : 1;
    strings->count = rf_min(strings->count, most);
    uint32_t prefixes[RF_STRING_STEP];
    if (!rf_delta_read(&values->prefixes, strings->count, sizeof prefixes[0], prefixes) ||
        !next_by_length(values, strings))
        return rf_bad_values(error);
    return join(values, prefixes, strings, error);
}

rf_status rf_next_strings(rf_values *values, int64_t most, rf_strings *strings, rf_error *error)
{
    strings->count = rf_min(most, RF_STRING_STEP);
    switch (values->encoding) {
    case RF_ENCODING_RLE_DICTIONARY:
        if (values->dictionary->long_page)
            return next_from_long_dictionary(values, strings, error);
        return next_from_dictionary(values, strings) ? RF_OK : rf_bad_indices(error);
    case RF_ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        return next_by_length(values, strings) ? RF_OK : rf_bad_values(error);
    case RF_ENCODING_DELTA_BYTE_ARRAY:
        return next_by_prefix(values, strings, error);
    default:
        return next_plain(values, strings, error);
    }
}

static rf_status append(const rf_strings *strings, rf_column *out, rf_error *error)
{
    const int64_t count = strings->count;
    int64_t *offsets = out->offsets.int64s + out->length;
    int64_t end = offsets[0];
    for (int64_t i = 0; i < count; i++)
        offsets[i + 1] = end += (int64_t)strings->items[i].size;
    RF_TRY(rf_column_reserve_bytes(out, end - offsets[0], error));
    uint8_t *bytes = out->values.data;
    for (int64_t i = 0; i < count; i++)
        copy_string(bytes + offsets[i], strings->items[i].data, strings->items[i].size);
    out->length += count;
    return RF_OK;
}

rf_status rf_values_append_strings(rf_values *values, int64_t count, rf_column *out,
                                   rf_error *error)
{
    for (rf_strings strings; count > 0; count -= strings.count) {
        RF_TRY(rf_next_strings(values, count, &strings, error));
        RF_TRY(append(&strings, out, error));
    }
    return RF_OK;
}
