/* The first step of the shuffle: a piece is decoded, and its rows are dealt or put in racks. */
#include <string.h>

#include "column/take.h"
#include "loader/window.h"

enum { BAND_ROWS_AT_ONCE = 8192 }; /* Their lines fit the L2 cache. */

/* Turns positions in the order's window into indices among the rows that this rank serves. */
static void keep_served(const rf_window *window, uint32_t *positions, int64_t count)
{
    if (window->served == window->permutation.size)
        return;
    for (int64_t i = 0; i < count; i++) {
        const int64_t leg =
            rf_find_run(window->leg_positions, (int64_t)window->leg_count, positions[i]);
        const uint64_t within = (uint64_t)(positions[i] - window->leg_positions[leg]);
        positions[i] = within < (uint64_t)window->legs[leg].count
                           ? (uint32_t)(window->leg_starts[leg] + (int64_t)within)
                           : RF_NO_LINE;
    }
}

/* Each row's bundle; one past the last for a row that is not served. */
static void find_bundles(const rf_window *window, const uint32_t *targets, int64_t count,
                         uint32_t *bundles)
{
    /* Dividing by a multiplication is exact while both numbers are below 2^32. */
    const uint64_t inverse = UINT64_MAX / (uint64_t)window->bundle_rows;
    const uint64_t lead = (uint64_t)window->lead;
    const uint32_t none = (uint32_t)window->bundle_count;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t bundle = (uint32_t)(((rf_uint128)inverse * (targets[i] + lead + 1)) >> 64);
        bundles[i] = targets[i] == RF_NO_LINE ? none : bundle;
    }
}

static rf_status reserve_indices(rf_buffer *buffer, int64_t count, rf_error *error)
{
    return rf_buffer_reserve(buffer, (size_t)count * sizeof(uint32_t), 0, error);
}

static rf_status sort_by_bundle(const rf_window *window, rf_piece *piece, rf_scratch *scratch,
                                rf_error *error)
{
    const int64_t count = piece->count, runs = window->bundle_count + 1;
    RF_TRY(reserve_indices(&scratch->indices, count, error));
    RF_TRY(reserve_indices(&piece->rows, count, error));
    RF_TRY(reserve_indices(&piece->targets, count, error));
    RF_TRY(reserve_indices(&piece->run_starts, runs + 2, error));
    const uint32_t *targets = (const uint32_t *)piece->places.data;
    uint32_t *bundles = (uint32_t *)scratch->indices.data;
    find_bundles(window, targets, count, bundles);

    /* A counting sort. Each count starts two places on, and ends as the start of the next run. */
    uint32_t *starts = memset(piece->run_starts.data, 0, (size_t)(runs + 2) * sizeof(uint32_t));
    for (int64_t i = 0; i < count; i++)
        starts[bundles[i] + 2]++;
    for (int64_t run = 0; run < runs; run++)
        starts[run + 2] += starts[run + 1];
    uint32_t *sorted_rows = (uint32_t *)piece->rows.data;
    for (int64_t i = 0; i < count; i++)
        sorted_rows[starts[bundles[i] + 1]++] = (uint32_t)i;
    rf_pick(piece->targets.data, targets, sorted_rows, starts[runs - 1], sizeof(uint32_t));
    return RF_OK;
}

rf_status rf_piece_prepare(const rf_window *window, rf_piece *piece, rf_scratch *scratch,
                           rf_error *error)
{
    const rf_window_layout *layout = window->layout;
    piece->columns = rf_alloc((size_t)layout->sources->field_count, sizeof(rf_column));
    if (!piece->columns)
        return rf_out_of_memory(error);
    if (!layout->shuffled)
        return RF_OK;
    RF_TRY(reserve_indices(&piece->places, piece->count, error));
    rf_permute_run(&window->permutation, piece->first, piece->count,
                   (uint32_t *)piece->places.data);
    keep_served(window, (uint32_t *)piece->places.data, piece->count);
    if (layout->any_dealt || layout->any_whole)
        RF_TRY(sort_by_bundle(window, piece, scratch, error));
    if (layout->band_count == 0)
        rf_buffer_release(&piece->places);
    return RF_OK;
}

/* Room for a column of unknown size, by the estimate, so that it seldom moves as it grows. */
static rf_status reserve_values(rf_column *column, int64_t bytes, rf_error *error)
{
    while (column->type->field_count == 1)
        column = column->children;
    if (column->children)
        return RF_OK;
    return rf_buffer_reserve(&column->values, (size_t)(bytes + bytes / 8), 0, error);
}

/* Reads `count` of the window's decoded rows, from `first` on. */
static rf_status read_rows(const rf_window *window, int64_t first, int64_t count, int32_t column,
                           rf_scan *scan, rf_column *out, rf_error *error)
{
    const rf_feed *feed = window->layout->feed;
    const int64_t started = rf_now();
    if (rf_is_flat(out->type))
        RF_TRY(rf_column_reserve(out, count, error));
    else
        RF_TRY(reserve_values(out, count * feed->costs->column_bytes[column], error));
    const int64_t *starts = window->segment_starts;
    int64_t segment = rf_find_run(starts, (int64_t)window->segment_count, first);
    for (int64_t at = first, end = at + count; at < end; segment++) {
        rf_rows rows = window->segments[segment];
        rows.first += at - starts[segment];
        rows.count = rf_min(end, starts[segment + 1]) - at;
        RF_TRY(rf_scan_read(scan, column, rows, out, error));
        at += rows.count;
    }
    feed->plan.crew->stats->scan += rf_now() - started;
    return RF_OK;
}

static rf_status deal(const rf_window *window, rf_piece *piece, int32_t column, rf_scan *scan,
                      rf_scratch *scratch, rf_error *error)
{
    rf_column *out = &piece->columns[column], decoded;
    RF_TRY(rf_scratch_lend(scratch->values, out->type, &decoded, error));
    rf_status status = read_rows(window, piece->first, piece->count, column, scan, &decoded, error);
    if (status == RF_OK) {
        const int64_t started = rf_now();
        const uint32_t served = ((const uint32_t *)piece->run_starts.data)[window->bundle_count];
        status = rf_take(out, &decoded, (const uint32_t *)piece->rows.data, served, error);
        window->layout->feed->plan.crew->stats->shuffle += rf_now() - started;
    }
    rf_scratch_return(scratch->values, &decoded);
    return status;
}

static rf_status put_in_rack(const rf_window *window, const rf_piece *piece, rf_rack *rack,
                             rf_scan *scan, rf_column *columns, rf_buffer *spare, rf_error *error)
{
    const rf_band *band = rack->band;
    const int64_t step = rf_ceil_div(piece->count, rf_ceil_div(piece->count, BAND_ROWS_AT_ONCE));
    for (int64_t done = 0; done < piece->count; done += step) {
        for (int32_t i = 0; i < band->count; i++) {
            rf_column_clear(&columns[i]);
            RF_TRY(read_rows(window, piece->first + done, rf_min(step, piece->count - done),
                             band->columns[i], scan, &columns[i], error));
        }
        const int64_t started = rf_now();
        RF_TRY(rf_rack_put(rack, columns, (uint32_t *)piece->places.data + done, spare, error));
        window->layout->feed->plan.crew->stats->shuffle += rf_now() - started;
    }
    return RF_OK;
}

static rf_status fill_band(const rf_window *window, const rf_piece *piece, rf_rack *rack,
                           rf_scan *scan, rf_scratch *scratch, rf_error *error)
{
    const rf_band *band = rack->band;
    rf_column columns[RF_MOST_LINE_SLOTS];
    for (int32_t i = 0; i < band->count; i++) /* Flat columns take no memory, so none fails. */
        (void)rf_scratch_lend(&scratch->values[i],
                              window->layout->sources->fields[band->columns[i]].type, &columns[i],
                              error);
    const rf_status status =
        put_in_rack(window, piece, rack, scan, columns, &scratch->indices, error);
    for (int32_t i = 0; i < band->count; i++)
        rf_scratch_return(&scratch->values[i], &columns[i]);
    return status;
}

rf_status rf_piece_fill(const rf_window *window, rf_piece *piece, int32_t strand, rf_scan *scan,
                        rf_scratch *scratch, rf_error *error)
{
    const rf_window_layout *layout = window->layout;
    if (strand < layout->band_count)
        return fill_band(window, piece, &window->racks[strand], scan, scratch, error);
    const int32_t column = layout->strands[strand].lone;
    rf_column *out = &piece->columns[column];
    RF_TRY(rf_column_init(out, layout->sources->fields[column].type, error));
    if (layout->ways[column] == RF_DEALT)
        return deal(window, piece, column, scan, scratch, error);
    RF_TRY(read_rows(window, piece->first, piece->count, column, scan, out, error));
    rf_column_shrink(out);
    return RF_OK;
}
