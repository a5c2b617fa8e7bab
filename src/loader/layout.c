/* What all windows of a feed have in common: each column's way, and the sizes of the parts. */
#include "loader/window.h"

enum {
    LONGEST_DEALT_ROW = 48, /* From about a cache line on, a row is as well copied on its own. */
    MOST_PIECE_ROWS = 32 << 10,
    MOST_BUNDLE_ROWS = 16 << 10,
    LEAST_OWN_PIECE_ROWS = 1024 /* Smaller batches in order share a piece. */
};

#define PIECE_BYTES (4 * RF_MIB) /* Of its widest column. */
#define BUNDLE_BYTES (4 * RF_MIB)
#define RUN_BYTES (16 * RF_MIB)

/* Short runs stay in cache, but there must be enough columns or blocks in one for every thread. */
static int64_t choose_run_rows(const rf_feed *feed, int64_t widest, bool remote)
{
    const rf_order *order = &feed->plan.order;
    const int64_t row_bytes = rf_max(feed->costs->row_bytes, widest);
    const int64_t blocks = rf_ceil_div(feed->plan.crew->threads, row_bytes / widest);
    int64_t rows = (remote ? RF_LEAST_BUDGET : RUN_BYTES) / row_bytes;
    if (blocks > 1)
        rows = rf_max(rows, blocks * rf_ceil_div(rf_order_size(order), order->block_count));
    const int64_t budget = rf_input_budget(feed->plan.input, feed->costs, order->window_rows);
    return rf_whole_units(rf_min(rf_min(rows, budget / row_bytes), RF_MAX_WINDOW_ROWS),
                          feed->batch_size);
}

static void add_strand(rf_window_layout *layout, const int32_t *columns, int32_t count, rf_way way)
{
    rf_strand *strand = &layout->strands[layout->strand_count++];
    strand->lone = *columns;
    strand->columns = way == RF_BANDED ? columns : &strand->lone;
    strand->count = count;
    for (int32_t i = 0; i < count; i++) {
        layout->ways[columns[i]] = way;
        strand->row_bytes += layout->feed->costs->column_bytes[columns[i]];
    }
    layout->any_dealt |= way == RF_DEALT;
    layout->any_whole |= way == RF_WHOLE;
}

static rf_status choose_ways(rf_window_layout *layout, rf_error *error)
{
    const size_t count = (size_t)layout->sources->field_count;
    layout->ways = rf_alloc(count, sizeof(rf_way));
    layout->bands = rf_alloc(count / 4, sizeof(rf_band));
    layout->strands = rf_alloc(count, sizeof(rf_strand));
    if (!layout->ways || !layout->bands || !layout->strands)
        return rf_out_of_memory(error);
    layout->band_count =
        layout->shuffled
            ? rf_bands_find(layout->sources, layout->feed->costs->seems_narrow, layout->bands)
            : 0;
    for (int32_t i = 0; i < layout->band_count; i++)
        add_strand(layout, layout->bands[i].columns, layout->bands[i].count, RF_BANDED);
    for (int32_t i = 0; i < layout->sources->field_count; i++) {
        const bool is_short = layout->feed->costs->column_bytes[i] <= LONGEST_DEALT_ROW;
        if (layout->ways[i] != RF_BANDED)
            add_strand(layout, &i, 1, layout->shuffled && is_short ? RF_DEALT : RF_WHOLE);
    }
    return RF_OK;
}

rf_status rf_window_layout_init(rf_window_layout *layout, rf_feed *feed, rf_error *error)
{
    const rf_dataset *dataset = feed->plan.input->dataset;
    *layout = (rf_window_layout){.feed = feed,
                                 .sources = rf_dataset_source_type(dataset),
                                 .shuffled = feed->plan.order.shuffle != RF_SHUFFLE_NONE};
    RF_TRY(choose_ways(layout, error));
    int64_t widest = 1, dealt_bytes = 1;
    for (int32_t i = 0; i < layout->sources->field_count; i++) {
        const int64_t bytes = feed->costs->column_bytes[i];
        dealt_bytes += layout->ways[i] == RF_DEALT ? bytes : 0;
        widest = rf_max(widest, bytes);
    }
    const bool remote = rf_dataset_source_kind(dataset) == RF_SOURCE_STORE;
    layout->piece_rows = rf_clamp(PIECE_BYTES / widest, 1, MOST_PIECE_ROWS);
    if (!layout->shuffled)
        layout->piece_rows = feed->batch_size >= LEAST_OWN_PIECE_ROWS || widest >= 16 * RF_KIB
                                 ? feed->batch_size
                                 : rf_whole_units(layout->piece_rows / 8, feed->batch_size);
    layout->bundle_rows = rf_min(MOST_BUNDLE_ROWS, BUNDLE_BYTES / dealt_bytes);
    layout->run_rows = choose_run_rows(feed, widest, remote);
    layout->lane_limit = rf_max(4 * (int64_t)feed->plan.crew->threads, remote ? 32 : 8);
    return RF_OK;
}

void rf_window_layout_free(rf_window_layout *layout)
{
    rf_free(layout->strands);
    rf_free(layout->bands);
    rf_free(layout->ways);
}
