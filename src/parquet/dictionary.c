/* A dictionary page is PLAIN values. Most are used where they were decompressed. */
#include "parquet/long_page.h"
#include "parquet/values.h"

static rf_status index_strings(rf_dictionary *dictionary, size_t size, rf_error *error)
{
    const uint32_t count = dictionary->count;
    RF_TRY(rf_buffer_reserve(&dictionary->starts, (count + (size_t)1) * sizeof count, 0, error));
    uint32_t *starts = (uint32_t *)dictionary->starts.data;
    const uint8_t *entries = dictionary->entries.data;
    uint64_t at = 0;
    for (uint32_t i = 0; i < count; i++) {
        starts[i] = (uint32_t)at;
        at += sizeof(uint32_t) + (uint64_t)rf_load_u32(entries + at);
        if (at > size)
            return rf_bad_values(error);
    }
    starts[count] = (uint32_t)at;
    return RF_OK;
}

static rf_status convert_entries(rf_dictionary *dictionary, const rf_leaf *leaf, size_t size,
                                 rf_error *error)
{
    rf_buffer page = dictionary->entries;
    dictionary->entries = (rf_buffer){0};
    rf_values values = {0};
    rf_status status = rf_buffer_reserve(&dictionary->entries,
                                         dictionary->count * (size_t)leaf->type->width, 0, error);
    if (status == RF_OK)
        status = rf_values_start(&values, leaf, RF_ENCODING_PLAIN, (rf_slice){page.data, size},
                                 NULL, error);
    if (status == RF_OK)
        status = rf_values_read(&values, dictionary->count, dictionary->entries.data, error);
    rf_buffer_release(&page);
    return status;
}

rf_status rf_dictionary_decode(rf_dictionary *dictionary, const rf_leaf *leaf, int64_t count,
                               size_t size, rf_error *error)
{
    const bool bools = leaf->physical == RF_PHYSICAL_BOOLEAN;
    const int64_t least_width = leaf->physical == RF_PHYSICAL_BYTES ? 4 : leaf->width;
    if ((bools ? (count + 7) / 8 : count * least_width) > (int64_t)size)
        return rf_fail(error, RF_DAMAGED, "its %zu bytes cannot hold the %lld entries it claims.",
                       size, (long long)count);
    dictionary->count = (uint32_t)count;
    if (rf_is_bytes(leaf->type))
        return index_strings(dictionary, size, error);
    if (bools || leaf->conversion != RF_CONVERT_NONE)
        return convert_entries(dictionary, leaf, size, error);
    return RF_OK;
}

void rf_dictionary_free(rf_dictionary *dictionary)
{
    rf_buffer_release(&dictionary->entries);
    rf_buffer_release(&dictionary->starts);
    rf_long_page_close(dictionary->long_page);
    dictionary->long_page = NULL;
}
