#include "shuffle/row_buffer.h"

#include <stdatomic.h>
#include <string.h>

#include "base/math.h"

static int32_t slots_of(const rf_row_layout *layout)
{
    return (int32_t)(RF_CACHE_LINE / rf_slot_width(layout->format));
}

/* Those before `halved_end` that seem narrow are halved. Columns that would leave over a quarter of
 * a line empty are left out. */
static int32_t find_of_format(const rf_type *sources, const bool *seems_narrow, int32_t halved_end,
                              rf_slot_format format, rf_row_layout *layouts)
{
    rf_row_layout layout = {.format = format};
    const int32_t slots = slots_of(&layout);
    int32_t found = 0;
    for (int32_t i = 0; i < sources->field_count; i++) {
        const rf_type *type = sources->fields[i].type;
        const bool halved = seems_narrow[i] && i < halved_end;
        if (rf_is_flat(type) && (size_t)type->width == rf_value_width(format) &&
            halved == (format == RF_SLOT_NARROWED))
            layout.columns[layout.count++] = i;
        if (layout.count == slots - 1) {
            layouts[found++] = layout;
            layout.count = 0;
        }
    }
    if (layout.count >= slots - slots / 4)
        layouts[found++] = layout;
    return found;
}

int32_t rf_row_layouts_find(const rf_type *sources, const bool *seems_narrow,
                            rf_row_layout *layouts)
{
    int32_t count = find_of_format(sources, seems_narrow, INT32_MAX, RF_SLOT_NARROWED, layouts);
    const rf_row_layout *last = count > 0 ? &layouts[count - 1] : NULL;
    const int32_t halved_end = last ? last->columns[last->count - 1] + 1 : 0;
    count += find_of_format(sources, seems_narrow, halved_end, RF_SLOT_4, layouts + count);
    return count + find_of_format(sources, seems_narrow, halved_end, RF_SLOT_8, layouts + count);
}

void rf_row_buffer_init(rf_row_buffer *buffer, const rf_row_layout *layout, int64_t rows)
{
    *buffer = (rf_row_buffer){.layout = layout, .rows = rows};
    pthread_mutex_init(&buffer->lock, NULL);
}

static void free_slabs(rf_row_buffer *buffer)
{
    for (int64_t i = 0; buffer->buffers && i * RF_SLAB_LINES < buffer->rows; i++)
        rf_buffer_release(&buffer->buffers[i]);
    rf_free(buffer->buffers);
    rf_free((void *)buffer->slabs);
    buffer->buffers = NULL;
    buffer->slabs = NULL;
}

void rf_row_buffer_free(rf_row_buffer *buffer)
{
    free_slabs(buffer);
    for (int32_t i = 0; i < RF_MOST_LINE_SLOTS; i++)
        rf_buffer_release(&buffer->high_halves[i]);
    pthread_mutex_destroy(&buffer->lock);
}

void rf_row_buffer_free_before(rf_row_buffer *buffer, int64_t end)
{
    while (buffer->buffers && buffer->slabs_freed < end / RF_SLAB_LINES)
        rf_buffer_release(&buffer->buffers[buffer->slabs_freed++]);
}

/* Many buffers of one modest size, since the pool can always use those again. */
static rf_status make_slabs(rf_row_buffer *buffer, rf_error *error)
{
    const int64_t count = rf_ceil_div(buffer->rows, RF_SLAB_LINES);
    buffer->buffers = rf_alloc((size_t)count, sizeof(rf_buffer));
    buffer->slabs = (uint8_t **)rf_alloc((size_t)count, sizeof(uint8_t *));
    if (!buffer->buffers || !buffer->slabs)
        return rf_out_of_memory(error);
    for (int64_t i = 0; i < count; i++) {
        const int64_t lines = rf_min(RF_SLAB_LINES, buffer->rows - i * RF_SLAB_LINES);
        RF_TRY(rf_buffer_reserve(&buffer->buffers[i], (size_t)lines * RF_CACHE_LINE, 0, error));
        buffer->slabs[i] = buffer->buffers[i].data;
    }
    return RF_OK;
}

static rf_status need_slabs(rf_row_buffer *buffer, rf_error *error)
{
    pthread_mutex_lock(&buffer->lock);
    const rf_status status = buffer->slabs ? RF_OK : make_slabs(buffer, error);
    if (status != RF_OK)
        free_slabs(buffer);
    pthread_mutex_unlock(&buffer->lock);
    return status;
}

/* The slots that no column takes all get `spare`, which then holds the nulls' bits. */
static rf_status start_slots(const rf_row_layout *layout, int64_t rows, rf_buffer *spare,
                             rf_slots *slots, rf_error *error)
{
    RF_TRY(rf_buffer_reserve(spare, (size_t)rows * rf_value_width(layout->format), 0, error));
    slots->format = layout->format;
    for (int32_t i = layout->count; i < slots_of(layout); i++)
        slots->columns[i] = spare->data;
    return RF_OK;
}

static void note_nulls(const uint8_t *restrict valid, int64_t rows, int32_t bit, size_t width,
                       void *restrict bits)
{
    for (int64_t i = 0; width == 4 && i < rows; i++)
        ((uint32_t *)bits)[i] |= (uint32_t)(valid[i] ^ 1) << bit;
    for (int64_t i = 0; width == 8 && i < rows; i++)
        ((uint64_t *)bits)[i] |= (uint64_t)(valid[i] ^ 1) << bit;
}

static void recall_nulls(const void *restrict bits, int64_t rows, int32_t bit, size_t width,
                         uint8_t *restrict valid)
{
    for (int64_t i = 0; width == 4 && i < rows; i++)
        valid[i] = ~((const uint32_t *)bits)[i] >> bit & 1;
    for (int64_t i = 0; width == 8 && i < rows; i++)
        valid[i] = ~((const uint64_t *)bits)[i] >> bit & 1;
}

static rf_status need_high_halves(rf_row_buffer *buffer, rf_buffer *halves, rf_error *error)
{
    const size_t size = (size_t)buffer->rows * sizeof(uint32_t);
    pthread_mutex_lock(&buffer->lock);
    const bool is_new = !halves->data;
    const rf_status status = is_new ? rf_buffer_reserve(halves, size, 0, error) : RF_OK;
    if (is_new && status == RF_OK)
        memset(halves->data, 0, size);
    pthread_mutex_unlock(&buffer->lock);
    return status;
}

static rf_status keep_high_halves(rf_row_buffer *buffer, const rf_column *column,
                                  const uint32_t *positions, rf_buffer *halves, rf_error *error)
{
    uint32_t *kept = NULL;
    for (int64_t row = 0; row < column->length; row++) {
        const uint32_t high = (uint32_t)((uint64_t)column->values.int64s[row] >> 32);
        if (high == 0 || positions[row] == RF_NO_LINE)
            continue;
        if (!kept)
            RF_TRY(need_high_halves(buffer, halves, error));
        kept = (uint32_t *)halves->data;
        kept[positions[row]] = high;
    }
    return RF_OK;
}

rf_status rf_row_buffer_put(rf_row_buffer *buffer, const rf_column *columns,
                            const uint32_t *positions, rf_buffer *spare, rf_error *error)
{
    const rf_row_layout *layout = buffer->layout;
    const int64_t rows = columns->length;
    rf_slots slots;
    RF_TRY(need_slabs(buffer, error));
    RF_TRY(start_slots(layout, rows, spare, &slots, error));
    memset(spare->data, 0, (size_t)rows * rf_value_width(layout->format));
    for (int32_t i = 0; i < layout->count; i++) {
        slots.columns[i] = columns[i].values.data;
        if (!columns[i].valid.data)
            continue;
        note_nulls(columns[i].valid.data, rows, i, rf_value_width(layout->format), spare->data);
        atomic_fetch_or_explicit(&buffer->nulls, 1U << i, memory_order_relaxed);
    }
    const bool whole = rf_lines_scatter(&slots, positions, rows, buffer->slabs);
    for (int32_t i = 0; !whole && i < layout->count; i++)
        RF_TRY(keep_high_halves(buffer, &columns[i], positions, &buffer->high_halves[i], error));
    return RF_OK;
}

static rf_status append_validity(const rf_row_buffer *buffer, int32_t slot, const void *bits,
                                 int64_t count, rf_column *column, rf_error *error)
{
    if (!(buffer->nulls >> slot & 1) && !column->valid.data)
        return RF_OK;
    RF_TRY(rf_column_reserve_valid(column, count, error));
    recall_nulls(bits, count, slot, rf_value_width(buffer->layout->format),
                 column->valid.data + column->length);
    return RF_OK;
}

rf_status rf_row_buffer_get(const rf_row_buffer *buffer, int64_t first, int64_t count,
                            rf_buffer *spare, rf_column *table, rf_error *error)
{
    const rf_row_layout *layout = buffer->layout;
    rf_slots slots;
    RF_TRY(start_slots(layout, count, spare, &slots, error));
    for (int32_t i = 0; i < layout->count; i++) {
        rf_column *column = &table->children[layout->columns[i]];
        RF_TRY(rf_column_reserve(column, count, error));
        slots.columns[i] = column->values.data + column->length * column->type->width;
    }
    for (int64_t done = 0, lines; done < count; done += lines) {
        lines = rf_min(count - done, RF_SLAB_LINES - (first + done) % RF_SLAB_LINES);
        rf_lines_to_columns(rf_line_at(buffer->slabs, (uint32_t)(first + done)), lines, &slots,
                            done);
    }
    for (int32_t i = 0; i < layout->count; i++) {
        const uint32_t *high = (const uint32_t *)buffer->high_halves[i].data;
        for (int64_t row = 0; high && row < count; row++)
            ((uint64_t *)slots.columns[i])[row] |= (uint64_t)high[first + row] << 32;
        rf_column *column = &table->children[layout->columns[i]];
        RF_TRY(append_validity(buffer, i, spare->data, count, column, error));
        column->length += count;
    }
    return RF_OK;
}
