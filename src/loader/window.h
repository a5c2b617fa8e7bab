/* A window in memory, and a row's way through it.
 *
 * The rows to decode are cut into lanes, one for each scan, and a lane into pieces that fit the L2
 * cache. The rows to serve, which may be fewer, are cut into bundles of whole batches. A column is
 * shuffled in one of three ways, so that no random access is paid for a few bytes:
 *   - Banded, where enough flat columns fill a cache line together. See band.h.
 *   - Dealt, in two cache-sized steps. A piece's rows are sorted by their bundle as they are
 *     decoded. Then a bundle is cut: its runs are fetched from every piece and put in order.
 *   - Whole, if its rows are long. A batch copies such a row straight from its piece.
 *
 * Without shuffling, the pieces are the batches. */
#ifndef RF_LOADER_WINDOW_H
#define RF_LOADER_WINDOW_H

#include "dataset/scan.h"
#include "loader/band.h"
#include "loader/feed.h"

typedef struct rf_window rf_window;

typedef enum rf_way { RF_WHOLE, RF_DEALT, RF_BANDED } rf_way;

/* Columns that are decoded together: a band, or one alone. */
typedef struct rf_strand {
    const int32_t *columns;
    int32_t count;
    int32_t lone; /* What `columns` points to, if it is no band. */
    int64_t row_bytes;
} rf_strand;

/* How the windows of one feed are laid out. */
typedef struct rf_window_layout {
    rf_feed *feed;
    const rf_type *sources;
    bool shuffled;
    rf_way *ways; /* For each source column. */
    rf_band *bands;
    rf_strand *strands; /* The bands' come first. */
    int32_t band_count, strand_count;
    bool any_dealt, any_whole;
    int64_t piece_rows, bundle_rows;
    int64_t run_rows;   /* Decoded at once without shuffling. */
    int64_t lane_limit; /* For windows that are not made of streams. */
} rf_window_layout;

typedef struct rf_piece {
    int64_t first, count; /* Among the window's decoded rows. */
    rf_column *columns;
    rf_buffer places; /* Of uint32: where each row is served, or RF_NO_LINE. */
    /* Of uint32: the rows to serve, sorted by bundle; where each is served; each bundle's first. */
    rf_buffer rows, targets, run_starts;
} rf_piece;

typedef struct rf_lane {
    rf_task task;
    rf_window *window;
    size_t place; /* Which of the decoder's scans it uses. */
    size_t first_segment, segment_count;
    size_t first_piece, piece_count;
    struct rf_strand_read *reads;
    _Atomic int64_t reads_left;
    bool done; /* Under the crew's lock. */
} rf_lane;

typedef struct rf_bundle {
    rf_task task;
    rf_window *window;
    int64_t first, count; /* Among the served rows. */
    /* The dealt columns in their final order: a tray for each batch, or one for all if they are
     * small. */
    rf_column *trays;
    int64_t tray_count;
    rf_buffer origins; /* For the other columns: the piece and row of each served row. */
    /* Under the crew's lock. */
    bool ready;
    int64_t rows_left;
} rf_bundle;

struct rf_window {
    const rf_window_layout *layout;
    void *owner;
    rf_window *next;

    rf_leg *legs; /* Ascending, in one window of the order. */
    size_t leg_count;
    int64_t *leg_positions, *leg_starts; /* In that window, and among the served rows. */
    int64_t served;
    int64_t lead; /* The rows of the first batch that came before this window. */
    rf_permutation permutation;

    rf_rows *segments;
    size_t segment_count;
    int64_t *segment_starts; /* Among the decoded rows. */
    rf_lane *lanes;
    size_t lane_count;
    rf_piece *pieces;
    size_t piece_count;
    int64_t *piece_starts;
    rf_rack *racks; /* For each band. */
    rf_bundle *bundles;
    int64_t bundle_count, bundle_rows;

    _Atomic size_t failed_lane; /* The first; `lane_count` for a bundle, or SIZE_MAX for none. */
    /* Under the crew's lock. */
    rf_error error;
    size_t lanes_done; /* All before this one are. */
    int64_t bundles_started, bundles_spent, next_row, rows_left;
};

rf_status rf_window_layout_init(rf_window_layout *layout, rf_feed *feed, rf_error *error);
void rf_window_layout_free(rf_window_layout *layout);

/* Plans the window for the feed's next legs, or gives NULL if it has none. Where there are no
 * streams, lanes take the places from `*next_place` on. */
rf_status rf_window_plan(const rf_window_layout *layout, rf_finder *finder, size_t *next_place,
                         rf_window **window, rf_error *error);
void rf_window_free(rf_window *window);
/* Frees what only this bundle, and those before it, needed. All its rows have been served. */
void rf_bundle_spend(rf_bundle *bundle);

/* Rounded down to a multiple of `unit`, but at least one. */
static inline int64_t rf_whole_units(int64_t rows, int64_t unit)
{
    return rf_max(1, rows / unit) * unit;
}

/* How many served rows from `row` on complete a batch. */
static inline int64_t rf_window_batch_left(const rf_window *window, int64_t row)
{
    const int64_t batch_size = window->layout->feed->batch_size;
    return batch_size - (row + window->lead) % batch_size;
}

/* Works out where a piece's rows go. */
rf_status rf_piece_prepare(const rf_window *window, rf_piece *piece, rf_scratch *scratch,
                           rf_error *error);
/* Decodes one strand of a piece, and takes its first step of the shuffle. */
rf_status rf_piece_fill(const rf_window *window, rf_piece *piece, int32_t strand, rf_scan *scan,
                        rf_scratch *scratch, rf_error *error);

rf_status rf_bundle_cut(rf_bundle *bundle, rf_scratch *scratch, rf_error *error);

/* Fills `sources` with one batch of the served rows. */
rf_status rf_window_gather(rf_window *window, int64_t first, int64_t count, rf_scratch *scratch,
                           rf_column *sources, rf_error *error);

#endif
