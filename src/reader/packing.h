/* Packed sequences as rows of a table: their type, and how pieces of rows are copied into them. */
#ifndef RF_READER_PACKING_H
#define RF_READER_PACKING_H

#include "sampler/batching.h"
#include "shuffle/scratch.h"

/* The outputs' columns, and then `segment_ids` and `position_ids`. It checks the pack. */
rf_status rf_packed_type(const rf_batching *batching, const rf_type *outputs, rf_arena *arena,
                         const rf_type **packed, rf_error *error);

/* The pack's `index`-th column in a table of outputs. */
const rf_column *rf_packed_column(const rf_batching *batching, const rf_column *outputs,
                                  size_t index);

/* The first row from `first` on whose lists differ in length, from each other or from `sizes`,
 * which may be NULL; then `error` says so. Else the table's length. */
int64_t rf_find_unpackable(const rf_batching *batching, const rf_column *outputs,
                           const uint32_t *sizes, int64_t first, rf_error *error);

/* `count` tokens of a row of outputs, from `offset` on. */
typedef struct rf_token_run {
    const rf_column *outputs;
    int64_t row, offset, count;
} rf_token_run;

/* Appends a sequence, with a segment for each run, and padding after them. */
rf_status rf_pack_sequence(const rf_batching *batching, const rf_token_run *runs, int64_t count,
                           rf_scratch *scratch, rf_column *packed, rf_error *error);

/* Writes where each segment of a packed table starts among its tokens, and then their number.
 * Returns how many segments there are. With NULL it only counts. */
int64_t rf_packed_segments(const rf_column *packed, int32_t *starts);

#endif
