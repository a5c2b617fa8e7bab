#include "loader/band.h"

#include <stdatomic.h>
#include <string.h>

#include "base/math.h"

static int32_t slots_of(const rf_band *band)
{
    return (int32_t)(RF_CACHE_LINE / rf_slot_width(band->format));
}

/* Those before `halved_end` that seem narrow are halved. Columns that would leave over a quarter of
 * a line empty are left out. */
static int32_t find_of_fit(const rf_type *sources, const bool *seems_narrow, int32_t halved_end,
                           rf_slot_format format, rf_band *bands)
{
    rf_band band = {.format = format};
    const int32_t slots = slots_of(&band);
    int32_t found = 0;
    for (int32_t i = 0; i < sources->field_count; i++) {
        const rf_type *type = sources->fields[i].type;
        const bool halved = seems_narrow[i] && i < halved_end;
        if (rf_is_flat(type) && (size_t)type->width == rf_value_width(format) &&
            halved == (format == RF_SLOT_NARROWED))
            band.columns[band.count++] = i;
        if (band.count == slots - 1) {
            bands[found++] = band;
            band.count = 0;
        }
    }
    if (band.count >= slots - slots / 4)
        bands[found++] = band;
    return found;
}

int32_t rf_bands_find(const rf_type *sources, const bool *seems_narrow, rf_band *bands)
{
    int32_t count = find_of_fit(sources, seems_narrow, INT32_MAX, RF_SLOT_NARROWED, bands);
    const rf_band *last = count > 0 ? &bands[count - 1] : NULL;
    const int32_t halved_end = last ? last->columns[last->count - 1] + 1 : 0;
    count += find_of_fit(sources, seems_narrow, halved_end, RF_SLOT_4, bands + count);
    return count + find_of_fit(sources, seems_narrow, halved_end, RF_SLOT_8, bands + count);
}

void rf_rack_init(rf_rack *rack, const rf_band *band, int64_t rows)
{
    *rack = (rf_rack){.band = band, .rows = rows};
    pthread_mutex_init(&rack->lock, NULL);
}

static void free_shelves(rf_rack *rack)
{
    for (int64_t i = 0; rack->buffers && i * RF_SLAB_LINES < rack->rows; i++)
        rf_buffer_release(&rack->buffers[i]);
    rf_free(rack->buffers);
    rf_free((void *)rack->shelves);
    rack->buffers = NULL;
    rack->shelves = NULL;
}

void rf_rack_free(rf_rack *rack)
{
    free_shelves(rack);
    for (int32_t i = 0; i < RF_MOST_LINE_SLOTS; i++)
        rf_buffer_release(&rack->high_halves[i]);
    pthread_mutex_destroy(&rack->lock);
}

void rf_rack_free_before(rf_rack *rack, int64_t end)
{
    while (rack->buffers && rack->shelves_freed < end / RF_SLAB_LINES)
        rf_buffer_release(&rack->buffers[rack->shelves_freed++]);
}

/* Many buffers of one modest size, since the pool can always use those again. */
static rf_status make_shelves(rf_rack *rack, rf_error *error)
{
    const int64_t count = rf_ceil_div(rack->rows, RF_SLAB_LINES);
    rack->buffers = rf_alloc((size_t)count, sizeof(rf_buffer));
    rack->shelves = (uint8_t **)rf_alloc((size_t)count, sizeof(uint8_t *));
    if (!rack->buffers || !rack->shelves)
        return rf_out_of_memory(error);
    for (int64_t i = 0; i < count; i++) {
        const int64_t lines = rf_min(RF_SLAB_LINES, rack->rows - i * RF_SLAB_LINES);
        RF_TRY(rf_buffer_reserve(&rack->buffers[i], (size_t)lines * RF_CACHE_LINE, 0, error));
        rack->shelves[i] = rack->buffers[i].data;
    }
    return RF_OK;
}

static rf_status need_shelves(rf_rack *rack, rf_error *error)
{
    pthread_mutex_lock(&rack->lock);
    const rf_status status = rack->shelves ? RF_OK : make_shelves(rack, error);
    if (status != RF_OK)
        free_shelves(rack);
    pthread_mutex_unlock(&rack->lock);
    return status;
}

/* The slots that no column takes all get `spare`, which then holds the nulls' bits. */
static rf_status start_slots(const rf_band *band, int64_t rows, rf_buffer *spare, rf_slots *slots,
                             rf_error *error)
{
    RF_TRY(rf_buffer_reserve(spare, (size_t)rows * rf_value_width(band->format), 0, error));
    slots->format = band->format;
    for (int32_t i = band->count; i < slots_of(band); i++)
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

static rf_status need_high_halves(rf_rack *rack, rf_buffer *halves, rf_error *error)
{
    const size_t size = (size_t)rack->rows * sizeof(uint32_t);
    pthread_mutex_lock(&rack->lock);
    const bool is_new = !halves->data;
    const rf_status status = is_new ? rf_buffer_reserve(halves, size, 0, error) : RF_OK;
    if (is_new && status == RF_OK)
        memset(halves->data, 0, size);
    pthread_mutex_unlock(&rack->lock);
    return status;
}

static rf_status keep_high_halves(rf_rack *rack, const rf_column *column, const uint32_t *places,
                                  rf_buffer *halves, rf_error *error)
{
    uint32_t *kept = NULL;
    for (int64_t row = 0; row < column->length; row++) {
        const uint32_t high = (uint32_t)((uint64_t)column->values.int64s[row] >> 32);
        if (high == 0 || places[row] == RF_NO_LINE)
            continue;
        if (!kept)
            RF_TRY(need_high_halves(rack, halves, error));
        kept = (uint32_t *)halves->data;
        kept[places[row]] = high;
    }
    return RF_OK;
}

rf_status rf_rack_put(rf_rack *rack, const rf_column *columns, const uint32_t *places,
                      rf_buffer *spare, rf_error *error)
{
    const rf_band *band = rack->band;
    const int64_t rows = columns->length;
    rf_slots slots;
    RF_TRY(need_shelves(rack, error));
    RF_TRY(start_slots(band, rows, spare, &slots, error));
    memset(spare->data, 0, (size_t)rows * rf_value_width(band->format));
    for (int32_t i = 0; i < band->count; i++) {
        slots.columns[i] = columns[i].values.data;
        if (!columns[i].valid.data)
            continue;
        note_nulls(columns[i].valid.data, rows, i, rf_value_width(band->format), spare->data);
        atomic_fetch_or_explicit(&rack->nulls, 1U << i, memory_order_relaxed);
    }
    const bool whole = rf_lines_scatter(&slots, places, rows, rack->shelves);
    for (int32_t i = 0; !whole && i < band->count; i++)
        RF_TRY(keep_high_halves(rack, &columns[i], places, &rack->high_halves[i], error));
    return RF_OK;
}

rf_status rf_rack_get(const rf_rack *rack, int64_t first, int64_t count, rf_buffer *spare,
                      rf_column *sources, rf_error *error)
{
    const rf_band *band = rack->band;
    rf_slots slots;
    RF_TRY(start_slots(band, count, spare, &slots, error));
    for (int32_t i = 0; i < band->count; i++) {
        rf_column *column = &sources->children[band->columns[i]];
        RF_TRY(rf_column_reserve(column, count, error));
        slots.columns[i] = column->values.data;
        column->length = count;
    }
    for (int64_t done = 0, lines; done < count; done += lines) {
        lines = rf_min(count - done, RF_SLAB_LINES - (first + done) % RF_SLAB_LINES);
        rf_lines_to_columns(rf_line_at(rack->shelves, (uint32_t)(first + done)), lines, &slots,
                            done);
    }
    for (int32_t i = 0; i < band->count; i++) {
        const uint32_t *high = (const uint32_t *)rack->high_halves[i].data;
        for (int64_t row = 0; high && row < count; row++)
            ((uint64_t *)slots.columns[i])[row] |= (uint64_t)high[first + row] << 32;
        if (!(rack->nulls >> i & 1))
            continue;
        rf_buffer *valid = &sources->children[band->columns[i]].valid;
        RF_TRY(rf_buffer_reserve(valid, (size_t)count, 0, error));
        recall_nulls(spare->data, count, i, rf_value_width(band->format), valid->data);
    }
    return RF_OK;
}
