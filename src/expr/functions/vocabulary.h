/* A hash index over a column of flat values or strings. Null and NaN equal nothing, and the two
 * zeros equal each other. */
#ifndef RF_EXPR_VOCABULARY_H
#define RF_EXPR_VOCABULARY_H

#include "expr/function.h"

typedef struct rf_vocabulary {
    const rf_column *keys;
    uint32_t *slots; /* A key's position from 1, or 0. */
    size_t slot_count;
} rf_vocabulary;

/* The slots that `count` keys need. */
size_t rf_vocabulary_slots(int64_t count);
/* Enters every key into slots that are all 0. Of equal keys, the first stays. */
void rf_vocabulary_fill(rf_vocabulary *vocabulary);
/* The slot that has the value, or the empty one that would. NULL for a null or NaN. */
uint32_t *rf_vocabulary_find(const rf_vocabulary *vocabulary, const rf_column *column, int64_t row);
/* Writes the position from 1 of each of `count` values, or 0. */
void rf_vocabulary_positions(const rf_vocabulary *vocabulary, const rf_column *column,
                             int64_t first, int64_t count, int64_t *positions);

/* A function's `prepare`, for a second argument that is a constant list. */
rf_status rf_prepare_vocabulary(rf_expr_node *node, rf_arena *arena, rf_error *error);

#endif
