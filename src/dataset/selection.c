/* Selections, and rank and select over their bits. */
#include "dataset/selection.h"

#include <assert.h>
#include <string.h>

#include "base/random.h"

enum { RANK_WORDS = 64, RANK_ROWS = RANK_WORDS * 64 };

/* Without a popcount instruction the builtin is a library call, which this beats. */
static int count_ones(uint64_t word)
{
    word -= word >> 1 & UINT64_C(0x5555555555555555);
    word = (word & UINT64_C(0x3333333333333333)) + (word >> 2 & UINT64_C(0x3333333333333333));
    word = (word + (word >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    return (int)(word * UINT64_C(0x0101010101010101) >> 56);
}

int64_t rf_bits_count(const uint64_t *bits, int64_t words)
{
    int64_t count = 0;
    for (int64_t i = 0; i < words; i++)
        count += count_ones(bits[i]);
    return count;
}

int64_t rf_bits_find(const uint64_t *bits, int64_t from, int64_t stop, bool value)
{
    const uint64_t flip = value ? 0 : UINT64_MAX;
    while (from < stop) {
        const uint64_t word = (bits[from / 64] ^ flip) >> from % 64;
        if (word)
            return rf_min(from + __builtin_ctzll(word), stop);
        from += 64 - from % 64;
    }
    return stop;
}

int64_t rf_row_bitmap_select(const rf_row_bitmap *kept, int64_t n)
{
    if (!kept->bits)
        return n;
    const int64_t stretch = rf_find_run(kept->ranks, rf_ceil_div(kept->size, RANK_ROWS), n);
    n -= kept->ranks[stretch];
    int64_t at = stretch * RANK_WORDS;
    for (int ones; (ones = count_ones(kept->bits[at])) <= n; at++)
        n -= ones;
    uint64_t word = kept->bits[at];
    for (; n > 0; n--)
        word &= word - 1;
    return at * 64 + __builtin_ctzll(word);
}

int64_t rf_row_bitmap_rank(const rf_row_bitmap *kept, int64_t row)
{
    if (!kept->bits)
        return row;
    const int64_t stretch = row / RANK_ROWS;
    const int64_t first_word = stretch * RANK_WORDS;
    int64_t rank = kept->ranks[stretch];
    rank += rf_bits_count(kept->bits + first_word, row / 64 - first_word);
    if (row % 64)
        rank += count_ones(kept->bits[row / 64] << (64 - row % 64));
    return rank;
}

rf_selection *rf_selection_retain(const rf_selection *selection)
{
    rf_selection *shared = (rf_selection *)selection;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

static void destroy(rf_selection *selection)
{
    for (int64_t i = 0; i < selection->block_count; i++) {
        rf_free(selection->kept[i].bits);
        rf_free(selection->kept[i].ranks);
    }
    rf_free(selection->starts);
    rf_free(selection->groups);
    rf_free(selection->ids);
    rf_free(selection->kept);
    rf_free(selection->identity.where);
    rf_free(selection);
}

void rf_selection_release(rf_selection *selection)
{
    while (selection && atomic_fetch_sub(&selection->references, 1) == 1) {
        rf_selection *parent = selection->parent;
        destroy(selection);
        selection = parent;
    }
}

void rf_mask_settle(rf_mask *mask, int64_t size)
{
    mask->known = true;
    if (!mask->bits)
        return;
    mask->kept = rf_bits_count(mask->bits, rf_bit_words(size));
    if (mask->kept == 0 || mask->kept == size) {
        rf_free(mask->bits);
        mask->bits = NULL;
    }
}

void rf_masks_free(rf_mask *masks, int64_t count)
{
    for (int64_t i = 0; masks && i < count; i++)
        rf_free(masks[i].bits);
    rf_free(masks);
}

/* The filters of `identity`, and then `where` unless it is NULL. */
static char *join_filters(const rf_identity *identity, const char *where)
{
    const char *before = identity->where ? identity->where : "";
    if (!where || !*before)
        return rf_copy_text(where ? where : before);
    rf_builder text = {0};
    rf_builder_print(&text, "(%s) and (%s)", before, where);
    char *joined = text.failed ? NULL : rf_copy_text(text.data);
    rf_builder_free(&text);
    return joined;
}

/* No blocks yet, but room for `capacity`. NULL when memory is short. */
static rf_selection *new_selection(int64_t capacity, const rf_identity *identity, const char *where)
{
    rf_selection *selection = rf_alloc(1, sizeof *selection);
    if (!selection)
        return NULL;
    selection->references = 1;
    selection->identity = *identity;
    selection->identity.rows_hash = 0;
    selection->identity.where = join_filters(identity, where);
    selection->starts = rf_alloc((size_t)capacity + 1, sizeof(int64_t));
    selection->groups = rf_alloc((size_t)capacity + 1, sizeof(int64_t));
    selection->ids = rf_alloc((size_t)capacity + 1, sizeof(uint64_t));
    selection->kept = rf_alloc((size_t)capacity + 1, sizeof(rf_row_bitmap));
    if (selection->identity.where && selection->starts && selection->groups && selection->ids &&
        selection->kept)
        return selection;
    rf_selection_release(selection);
    return NULL;
}

static rf_row_bitmap *add_block(rf_selection *selection, int64_t group, uint64_t id, int64_t size,
                                int64_t kept)
{
    const int64_t block = selection->block_count++;
    selection->groups[block] = group;
    selection->ids[block] = id;
    selection->identity.rows_hash = rf_derive(selection->identity.rows_hash, id);
    selection->starts[block + 1] = selection->starts[block] + kept;
    selection->kept[block].size = size;
    return &selection->kept[block];
}

/* Deals the bits of `mask`, in order, onto the set bits of `outer`. */
static void deposit(const uint64_t *outer, const uint64_t *mask, int64_t words, uint64_t *out)
{
    int64_t next = 0;
    for (int64_t i = 0; i < words; i++) {
        for (uint64_t rest = outer[i]; rest; rest &= rest - 1, next++) {
            const uint64_t chosen = mask[next / 64] >> next % 64 & 1;
            out[i] |= rest & -rest & -chosen;
        }
    }
}

static rf_status narrow_block(const rf_row_bitmap *outer, const uint64_t *mask, rf_row_bitmap *kept,
                              rf_error *error)
{
    if (!outer->bits && !mask)
        return RF_OK;
    const int64_t words = rf_bit_words(kept->size);
    const int64_t rank_count = kept->size / RANK_ROWS + 1;
    kept->bits = rf_alloc((size_t)words, sizeof(uint64_t));
    kept->ranks = rf_alloc((size_t)rank_count, sizeof(int64_t));
    if (!kept->bits || !kept->ranks)
        return rf_out_of_memory(error);
    if (outer->bits && mask)
        deposit(outer->bits, mask, words, kept->bits);
    else
        memcpy(kept->bits, mask ? mask : outer->bits, (size_t)words * sizeof(uint64_t));
    for (int64_t i = 1; i < rank_count; i++) {
        const uint64_t *stretch = kept->bits + (i - 1) * RANK_WORDS;
        kept->ranks[i] = kept->ranks[i - 1] + rf_bits_count(stretch, RANK_WORDS);
    }
    return RF_OK;
}

/* A block's id changes with its deleted rows. */
static rf_status add_group(rf_selection *selection, const rf_source *source, int64_t group,
                           rf_error *error)
{
    const int64_t size = rf_group_size(source, group), words = rf_bit_words(size);
    const uint64_t *live = source->live_rows ? source->live_rows[group] : NULL;
    const int64_t kept = live ? rf_bits_count(live, words) : size;
    uint64_t id = source->group_ids ? source->group_ids[group]
                                    : rf_derive(source->identity.files_hash, (uint64_t)group);
    if (live) {
        id = rf_hash_bytes(id, live, (size_t)words * sizeof *live);
        selection->identity.kept_hash = rf_derive(selection->identity.kept_hash, id);
    }
    if (kept == 0)
        return RF_OK;
    return narrow_block(&(rf_row_bitmap){0}, live, add_block(selection, group, id, size, kept),
                        error);
}

rf_status rf_selection_whole(const rf_source *source, rf_selection **selection, rf_error *error)
{
    rf_selection *whole = new_selection(source->group_count, &source->identity, NULL);
    if (!whole)
        return rf_out_of_memory(error);
    for (int64_t group = 0; group < source->group_count; group++) {
        if (add_group(whole, source, group, error) != RF_OK) {
            rf_selection_release(whole);
            return error->status;
        }
    }
    *selection = whole;
    return RF_OK;
}

/* In the parent's row numbers, so that it is the same over a copy of the parent. */
static uint64_t hash_masks(const rf_selection *parent, const rf_mask *masks)
{
    uint64_t hash = parent->identity.kept_hash;
    for (int64_t i = 0; i < parent->block_count; i++) {
        hash = rf_derive(hash, (uint64_t)masks[i].kept);
        const size_t words = (size_t)rf_bit_words(rf_block_size(parent, i));
        if (masks[i].bits)
            hash = rf_hash_bytes(hash, masks[i].bits, words * sizeof(uint64_t));
    }
    return hash;
}

rf_status rf_selection_narrow(const rf_selection *parent, const rf_mask *masks, const char *where,
                              uint64_t key, rf_selection **selection, rf_error *error)
{
    int64_t blocks = 0;
    for (int64_t i = 0; i < parent->block_count; i++)
        blocks += masks[i].kept > 0;
    rf_selection *narrow = new_selection(blocks, &parent->identity, where);
    if (!narrow)
        return rf_out_of_memory(error);
    narrow->parent = rf_selection_retain(parent);
    narrow->key = key;
    narrow->identity.kept_hash = hash_masks(parent, masks);
    for (int64_t i = 0; i < parent->block_count; i++) {
        assert(masks[i].known);
        if (masks[i].kept == 0)
            continue;
        const size_t bytes = (size_t)rf_bit_words(rf_block_size(parent, i)) * sizeof(uint64_t);
        const uint64_t id =
            masks[i].bits ? rf_hash_bytes(parent->ids[i], masks[i].bits, bytes) : parent->ids[i];
        rf_row_bitmap *kept =
            add_block(narrow, parent->groups[i], id, parent->kept[i].size, masks[i].kept);
        if (narrow_block(&parent->kept[i], masks[i].bits, kept, error) != RF_OK) {
            rf_selection_release(narrow);
            return error->status;
        }
    }
    *selection = narrow;
    return RF_OK;
}

/* The reverse of `deposit`. */
static void extract(const uint64_t *outer, const uint64_t *bits, int64_t words, uint64_t *mask)
{
    int64_t next = 0;
    for (int64_t i = 0; i < words; i++) {
        for (uint64_t rest = outer[i]; rest; rest &= rest - 1, next++)
            mask[next / 64] |= (uint64_t)((bits[i] & rest & -rest) != 0) << next % 64;
    }
}

static bool recover_mask(const rf_row_bitmap *outer, int64_t outer_rows, const rf_row_bitmap *kept,
                         rf_mask *mask)
{
    if (mask->kept == outer_rows)
        return true;
    const int64_t words = rf_bit_words(outer_rows);
    mask->bits = rf_alloc((size_t)words, sizeof(uint64_t));
    if (mask->bits && outer->bits)
        extract(outer->bits, kept->bits, rf_bit_words(kept->size), mask->bits);
    else if (mask->bits)
        memcpy(mask->bits, kept->bits, (size_t)words * sizeof(uint64_t));
    return mask->bits != NULL;
}

rf_status rf_selection_masks(const rf_selection *selection, rf_mask **masks, rf_error *error)
{
    const rf_selection *parent = selection->parent;
    rf_mask *made = rf_alloc((size_t)parent->block_count + 1, sizeof *made);
    bool whole = made != NULL;
    for (int64_t i = 0, block = 0; whole && i < parent->block_count; i++) {
        made[i].known = true;
        if (block == selection->block_count || selection->groups[block] != parent->groups[i])
            continue;
        made[i].kept = rf_block_size(selection, block);
        whole = recover_mask(&parent->kept[i], rf_block_size(parent, i), &selection->kept[block++],
                             &made[i]);
    }
    if (!whole) {
        rf_masks_free(made, parent->block_count);
        return rf_out_of_memory(error);
    }
    *masks = made;
    return RF_OK;
}
