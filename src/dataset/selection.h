/* The rows of a source that filters keep. A row group that is wholly kept or dropped costs
 * nothing; any other costs a bit a row, and a count for every 4096 rows to find the nth. */
#ifndef RF_DATASET_SELECTION_H
#define RF_DATASET_SELECTION_H

#include "dataset/scan.h"

/* What one more filter keeps of a block's rows. */
typedef struct rf_mask {
    bool known;
    int64_t kept;
    uint64_t *bits; /* NULL if it keeps all or none. Bits past the last row are 0. */
} rf_mask;

typedef struct rf_row_bitmap {
    int64_t size;   /* The row group's rows. */
    uint64_t *bits; /* NULL if all are kept. */
    int64_t *ranks;
} rf_row_bitmap;

typedef struct rf_selection {
    _Atomic int64_t references;
    int64_t block_count;
    int64_t *starts; /* Each block's first row, then the number of rows. */
    int64_t *groups; /* Each block's row group. */
    uint64_t *ids;   /* Each block's: its row group's, mixed with each mask that narrowed it. */
    rf_row_bitmap *kept;
    rf_identity identity;
    struct rf_selection *parent; /* What it was narrowed from, or NULL. */
    uint64_t key;                /* Tells it from other selections of the source. */
} rf_selection;

rf_status rf_selection_whole(const rf_source *source, rf_selection **selection, rf_error *error);
/* What `masks`, one for each of the parent's blocks, leave of it. `where` is the filter's text. */
rf_status rf_selection_narrow(const rf_selection *parent, const rf_mask *masks, const char *where,
                              uint64_t key, rf_selection **selection, rf_error *error);
/* The reverse: the masks that made a selection from its parent. Free them with rf_masks_free. */
rf_status rf_selection_masks(const rf_selection *selection, rf_mask **masks, rf_error *error);
rf_selection *rf_selection_retain(const rf_selection *selection);
void rf_selection_release(rf_selection *selection);

/* The place in its row group of the nth kept row. */
int64_t rf_row_bitmap_select(const rf_row_bitmap *kept, int64_t n);
/* How many of the rows before `row`, which may be the group's size, are kept. */
int64_t rf_row_bitmap_rank(const rf_row_bitmap *kept, int64_t row);

/* The first bit from `from` on that equals `value`, or `stop` if there is none before it. */
int64_t rf_bits_find(const uint64_t *bits, int64_t from, int64_t stop, bool value);
int64_t rf_bits_count(const uint64_t *bits, int64_t words);

/* Counts the bits of a mask over `size` rows, and so makes it known. */
void rf_mask_settle(rf_mask *mask, int64_t size);
void rf_masks_free(rf_mask *masks, int64_t count);

static inline int64_t rf_bit_words(int64_t bits)
{
    return (bits + 63) / 64;
}

static inline int64_t rf_block_size(const rf_selection *selection, int64_t block)
{
    return selection->starts[block + 1] - selection->starts[block];
}

#endif
