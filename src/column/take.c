/* Flat values are picked by index. Everything else becomes spans: the spans of a list's rows give
 * the spans of its items, and so on down to runs of bytes. */
#include "column/take.h"

#include <assert.h>
#include <string.h>

#include "base/math.h"

enum { PREFETCH_SPANS = 8, PREFETCH_BYTES = 512, CACHE_LINE = 64, SPANS_ON_STACK = 16 };

/* Inlined with a constant width, each copy is one load and one store. */
static inline __attribute__((always_inline)) void pick(uint8_t *restrict out,
                                                       const uint8_t *restrict from,
                                                       const uint32_t *restrict rows, int64_t count,
                                                       size_t width)
{
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; i++)
        memcpy(out + (size_t)i * width, from + rows[i] * width, width);
}

void rf_pick(void *out, const void *from, const uint32_t *rows, int64_t count, size_t width)
{
    switch (width) {
    case 0:
        break;
    case 1:
        pick(out, from, rows, count, 1);
        break;
    case 2:
        pick(out, from, rows, count, 2);
        break;
    case 4:
        pick(out, from, rows, count, 4);
        break;
    case 8:
        pick(out, from, rows, count, 8);
        break;
    case 16:
        pick(out, from, rows, count, 16);
        break;
    default:
        pick(out, from, rows, count, width);
    }
}

static inline void copy_bytes(uint8_t *restrict out, const uint8_t *restrict from, size_t size)
{
    if (size > 16) {
        memcpy(out, from, size);
    } else if (size >= 8) {
        memcpy(out, from, 8);
        memcpy(out + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(out, from, 4);
        memcpy(out + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        out[0] = from[0];
        out[size / 2] = from[size / 2];
        out[size - 1] = from[size - 1];
    }
}

/* Copies `width` bytes for each row of the spans from their columns' values. */
static void copy_values(uint8_t *out, const rf_span *spans, int64_t span_count, int64_t width)
{
    for (int64_t i = -PREFETCH_SPANS; i < span_count; i++) {
        if (i + PREFETCH_SPANS < span_count) {
            const rf_span *ahead = &spans[i + PREFETCH_SPANS];
            const int64_t size = rf_min(ahead->count * width, PREFETCH_BYTES);
            for (int64_t at = 0; at < size; at += CACHE_LINE)
                __builtin_prefetch(ahead->column->values.data + ahead->first * width + at);
        }
        if (i < 0 || spans[i].count * width == 0)
            continue;
        const size_t size = (size_t)(spans[i].count * width);
        copy_bytes(out, spans[i].column->values.data + spans[i].first * width, size);
        out += size;
    }
}

static void copy_validity(uint8_t *out, const rf_span *spans, int64_t span_count)
{
    for (int64_t i = 0; i < span_count; out += spans[i++].count) {
        if (i + PREFETCH_SPANS < span_count && spans[i + PREFETCH_SPANS].column->valid.data)
            __builtin_prefetch(spans[i + PREFETCH_SPANS].column->valid.data +
                               spans[i + PREFETCH_SPANS].first);
        const uint8_t *valid = spans[i].column->valid.data;
        if (valid)
            copy_bytes(out, valid + spans[i].first, (size_t)spans[i].count);
        else
            memset(out, 1, (size_t)spans[i].count);
    }
}

/* Writes the rows' offsets, and into `items` the bytes or items that they hold. */
static void copy_offsets(rf_column *out, const rf_span *spans, int64_t span_count, rf_span *items)
{
    const bool of_bytes = rf_is_bytes(out->type);
    int64_t *offsets = out->offsets.int64s + out->length;
    for (int64_t i = 0; i < span_count; i++) {
        if (i + PREFETCH_SPANS < span_count)
            __builtin_prefetch(spans[i + PREFETCH_SPANS].column->offsets.int64s +
                               spans[i + PREFETCH_SPANS].first);
        const rf_span span = spans[i];
        const int64_t *from = span.column->offsets.int64s + span.first;
        const int64_t shift = offsets[0] - from[0];
        for (int64_t row = 1; row <= span.count; row++)
            offsets[row] = from[row] + shift;
        offsets += span.count;
        items[i] = (rf_span){of_bytes ? span.column : span.column->children, from[0],
                             from[span.count] - from[0]};
    }
}

static rf_status gather_nested(rf_column *out, const rf_span *spans, int64_t span_count,
                               int64_t rows, rf_span *items, rf_error *error)
{
    const rf_type *type = out->type;
    if (rf_has_offsets(type)) {
        copy_offsets(out, spans, span_count, items);
        if (rf_is_list(type))
            return rf_gather(out->children, items, span_count, error);
        const int64_t end = rf_column_end(out);
        RF_TRY(rf_column_reserve_bytes(out, out->offsets.int64s[out->length + rows] - end, error));
        copy_values(out->values.data + end, items, span_count, 1);
        return RF_OK;
    }
    const int64_t each = type->kind == RF_FIXED_LIST ? type->list_size : 1;
    for (int32_t field = 0; field < type->field_count; field++) {
        for (int64_t i = 0; i < span_count; i++)
            items[i] = (rf_span){&spans[i].column->children[field], spans[i].first * each,
                                 spans[i].count * each};
        RF_TRY(rf_gather(&out->children[field], items, span_count, error));
    }
    return RF_OK;
}

static rf_span *spans_for(int64_t count, rf_buffer *buffer, rf_span *few, rf_error *error)
{
    if (count <= SPANS_ON_STACK)
        return few;
    if (rf_buffer_reserve(buffer, (size_t)count * sizeof(rf_span), 0, error) != RF_OK)
        return NULL;
    return (rf_span *)buffer->data;
}

rf_status rf_gather(rf_column *out, const rf_span *spans, int64_t span_count, rf_error *error)
{
    int64_t rows = 0;
    bool has_nulls = false;
    for (int64_t i = 0; i < span_count; i++) {
        assert(spans[i].first >= 0 && spans[i].first + spans[i].count <= spans[i].column->length);
        rows += spans[i].count;
        has_nulls |= spans[i].column->valid.data != NULL;
    }
    if (has_nulls && rows > 0)
        RF_TRY(rf_column_reserve_valid(out, rows, error));
    RF_TRY(rf_column_reserve(out, rows, error));
    if (out->valid.data)
        copy_validity(out->valid.data + out->length, spans, span_count);
    if (rf_is_flat(out->type)) {
        const int64_t width = out->type->width;
        copy_values(out->values.data + out->length * width, spans, span_count, width);
    } else {
        rf_buffer buffer = {0};
        rf_span few[SPANS_ON_STACK];
        rf_span *items = spans_for(span_count, &buffer, few, error);
        const rf_status status =
            items ? gather_nested(out, spans, span_count, rows, items, error) : RF_NO_MEMORY;
        rf_buffer_release(&buffer);
        RF_TRY(status);
    }
    out->length += rows;
    return RF_OK;
}

static rf_status take_as_spans(rf_column *out, const rf_column *from, int64_t base,
                               const uint32_t *rows, int64_t count, rf_error *error)
{
    rf_buffer buffer = {0};
    rf_span few[SPANS_ON_STACK];
    rf_span *spans = spans_for(count, &buffer, few, error);
    if (!spans)
        return RF_NO_MEMORY;
    int64_t span_count = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i > 0 && rows[i] == rows[i - 1] + 1)
            spans[span_count - 1].count++;
        else
            spans[span_count++] = (rf_span){from, base + rows[i], 1};
    }
    const rf_status status = rf_gather(out, spans, span_count, error);
    rf_buffer_release(&buffer);
    return status;
}

/* rf_take of the rows from `base` on. */
static rf_status take(rf_column *out, const rf_column *from, int64_t base, const uint32_t *rows,
                      int64_t count, rf_error *error)
{
    const rf_type *type = out->type;
    if (count == 0 || (!rf_is_flat(type) && type->kind != RF_STRUCT))
        return take_as_spans(out, from, base, rows, count, error);
    if (from->valid.data)
        RF_TRY(rf_column_reserve_valid(out, count, error));
    RF_TRY(rf_column_reserve(out, count, error));
    if (from->valid.data)
        rf_pick(out->valid.data + out->length, from->valid.data + base, rows, count, 1);
    else if (out->valid.data)
        memset(out->valid.data + out->length, 1, (size_t)count);
    if (type->width > 0)
        rf_pick(out->values.data + out->length * type->width,
                from->values.data + base * type->width, rows, count, (size_t)type->width);
    for (int32_t i = 0; i < type->field_count; i++)
        RF_TRY(take(&out->children[i], &from->children[i], base, rows, count, error));
    out->length += count;
    return RF_OK;
}

rf_status rf_take(rf_column *out, const rf_column *from, const uint32_t *rows, int64_t count,
                  rf_error *error)
{
    return take(out, from, 0, rows, count, error);
}

static inline __attribute__((always_inline)) void pick_or_first(uint8_t *restrict out,
                                                                const uint8_t *restrict from,
                                                                const int64_t *restrict rows,
                                                                int64_t count, size_t width)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(out + (size_t)i * width, from + (size_t)rf_max(rows[i], 0) * width, width);
}

static rf_status take_flat_or_null(rf_column *out, const rf_column *from, const int64_t *rows,
                                   int64_t count, rf_error *error)
{
    int64_t signs = 0;
    for (int64_t i = 0; i < count; i++)
        signs |= rows[i];
    if (signs < 0 || from->valid.data)
        RF_TRY(rf_column_reserve_valid(out, count, error));
    RF_TRY(rf_column_reserve(out, count, error));
    for (int64_t i = 0; out->valid.data && i < count; i++)
        out->valid.data[out->length + i] = rows[i] >= 0 && !rf_column_is_null(from, rows[i]);
    const size_t width = (size_t)out->type->width;
    uint8_t *values = out->values.data + (size_t)out->length * width;
    if (width == 8)
        pick_or_first(values, from->values.data, rows, count, 8);
    else if (width == 4)
        pick_or_first(values, from->values.data, rows, count, 4);
    else
        pick_or_first(values, from->values.data, rows, count, width);
    out->length += count;
    return RF_OK;
}

rf_status rf_take_or_null(rf_column *out, const rf_column *from, const int64_t *rows, int64_t count,
                          rf_error *error)
{
    if (count == 0 || from->length == 0)
        return rf_column_append_nulls(out, count, error);
    if (rf_is_flat(out->type) && out->type->width > 0)
        return take_flat_or_null(out, from, rows, count, error);
    rf_buffer buffer = {0};
    rf_span few[SPANS_ON_STACK], *spans = spans_for(count, &buffer, few, error);
    rf_column null = {0};
    rf_status status = spans ? rf_column_init(&null, from->type, error) : RF_NO_MEMORY;
    for (int64_t i = 0; status == RF_OK && i < count; i++) {
        spans[i] = rows[i] < 0 ? (rf_span){&null, 0, 1} : (rf_span){from, rows[i], 1};
        if (rows[i] < 0 && null.length == 0)
            status = rf_column_append_nulls(&null, 1, error);
    }
    if (status == RF_OK)
        status = rf_gather(out, spans, count, error);
    rf_column_free(&null);
    rf_buffer_release(&buffer);
    return status;
}

rf_status rf_keep(rf_column *out, const rf_column *from, const uint8_t *keep, rf_error *error)
{
    uint32_t rows[4096];
    for (int64_t base = 0; base < from->length; base += (int64_t)RF_COUNT_OF(rows)) {
        const int64_t length = rf_min(from->length - base, RF_COUNT_OF(rows));
        int64_t count = 0;
        for (int64_t row = 0; row < length; row++) {
            rows[count] = (uint32_t)row;
            count += keep[base + row] != 0;
        }
        RF_TRY(take(out, from, base, rows, count, error));
    }
    return RF_OK;
}

rf_status rf_column_append(rf_column *out, const rf_column *from, int64_t first, int64_t count,
                           rf_error *error)
{
    return rf_gather(out, &(rf_span){from, first, count}, 1, error);
}
