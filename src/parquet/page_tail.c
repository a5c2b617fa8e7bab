#include "parquet/page_tail.h"

enum { COMPARED_BYTES = 256 };

rf_page_tail rf_page_tail_find(const rf_page *page, const rf_page_input *input)
{
    const rf_page_header *header = &page->header;
    const int64_t most = rf_min((int64_t)page->size, header->stored_size);
    if (!rf_uses_dictionary(header->encoding) || header->has_checksum)
        return (rf_page_tail){0};
    if (rf_page_codec(input->chunk, header) == RF_CODEC_NONE)
        return (rf_page_tail){.verbatim = most};
    const uint8_t *plain = page->bytes.data + page->size;
    const uint8_t *stored = input->window.data + (rf_page_end(header) - input->held.offset);
    int64_t end = COMPARED_BYTES;
    while (end <= most && memcmp(plain - end, stored - end, COMPARED_BYTES) == 0)
        end += COMPARED_BYTES;
    return (rf_page_tail){.verbatim = end - COMPARED_BYTES};
}

bool rf_page_put_aside(rf_page *page, rf_page_tail *tail)
{
    const uint32_t present = (uint32_t)page->values.leaf->max_definition;
    if (tail->verbatim == 0 || page->entries_left == 0 ||
        rf_hybrid_run_of(&page->definitions, present) < page->entries_left)
        return false;
    const rf_hybrid *indices = &page->values.runs;
    if (!indices->rest.end) /* It has no indices at all. */
        return false;
    const bool is_packed = indices->left > 0 && !indices->repeats;
    const uint8_t *first = is_packed ? indices->packed.bytes : indices->rest.at;
    if (indices->rest.end - first > tail->verbatim)
        return false;
    *tail = (rf_page_tail){indices->rest.end - first, indices->rest.at - first, true, true};
    page->definitions = rf_hybrid_constant(present, page->entries_left);
    rf_buffer_release(&page->bytes);
    return true;
}

rf_status rf_page_take_up(rf_page *page, rf_page_tail *tail, rf_input_file *source, rf_error *error)
{
    page->size = (size_t)tail->verbatim;
    RF_TRY(rf_buffer_reserve(&page->bytes, page->size, 0, error));
    uint8_t *bytes = page->bytes.data;
    if (page->size > 0)
        RF_TRY(source->read(source, rf_page_end(&page->header) - tail->verbatim, page->size, bytes,
                            error));
    rf_hybrid *indices = &page->values.runs;
    indices->packed.bytes = bytes;
    indices->rest.at = bytes + tail->next_run;
    indices->rest.end = bytes + page->size;
    tail->is_aside = false;
    return RF_OK;
}
