/* One dataset as a loader reads it: its units, their order, and what is computed from them. */
#ifndef RF_READER_INPUT_H
#define RF_READER_INPUT_H

#include "dataset/compute.h"
#include "dataset/scan.h"
#include "expr/pushdown.h"
#include "sampler/batching.h"
#include "sampler/order.h"

/* A window smaller than this still gets this much memory for pages and batches. */
#define RF_LEAST_BUDGET (64 * RF_MIB)

/* What a loader says of a source. Everything is borrowed, and outlives the inputs. */
typedef struct rf_input_options {
    size_t source; /* Among all of the loader's. */
    const rf_loader_options *loader;
    bool in_mix;
    double share; /* Of the loader's memory. */
    uint64_t seed, draw_seed;
    const int64_t *weight_starts;
    const char *weights_column;
    rf_skips *skips;
    bool needs_sizes; /* Footers' totals will not do. */
    /* As in rf_computation, before any part of the program that spans a batch. */
    const rf_type *type, *dense;
    const rf_type *packed; /* Of a pack's sequences, in the loader's layout. */
} rf_input_options;

/* What decides the order besides the data and the seed. States keep it. */
typedef struct rf_order_settings {
    int64_t shards;
    int64_t window_size, spread;
    int64_t cluster_size;
    bool aligned, by_file;
} rf_order_settings;

/* Immutable, but for the last two members, and counted. Its rows are numbered as in `blocks`. */
typedef struct rf_input {
    _Atomic int64_t references;
    rf_arena arena;
    rf_input_options options;
    rf_order_settings settings;
    rf_dataset *dataset;
    const rf_costs *costs;
    rf_block_list blocks;
    const uint64_t *block_ids;
    int64_t gone_rows;    /* Of the blocks that today's dataset lacks. */
    rf_clusters clusters; /* Of the kind RF_ROWS if there is no batching. */
    rf_order order;
    int64_t unit_bytes; /* Before or after the program, whichever is more. */
    rf_computation computation;
    const rf_pushdown *pushdown; /* If set, what readers do to give the computation its inputs. */
    uint64_t program_key;        /* Equal for inputs whose rows can be computed together. */
    _Atomic(struct rf_input *) sized; /* The same with sizes, once they have been needed. */
    _Atomic(rf_dataset *) loaded;     /* The rows in memory, once an order has needed them so. */
} rf_input;

/* The blocks of an earlier state of the dataset. */
typedef struct rf_earlier_blocks {
    rf_block_list list; /* Without `numbers`. */
    const uint64_t *ids;
} rf_earlier_blocks;

enum { RF_BLOCK_ID_BITS = 48 }; /* The low ones, which are all that states keep. */

rf_input *rf_input_retain(const rf_input *input);
void rf_input_release(rf_input *input);

/* Today's number of a row, or -1 if it is gone. */
int64_t rf_input_row(const rf_input *input, int64_t row);
/* The same for a run within one block. */
rf_rows rf_input_rows(const rf_input *input, int64_t block, int64_t first, int64_t count);

/* Whether consecutive positions lie all over the dataset, which must then be in memory. */
static inline bool rf_is_scattered(const rf_input_options *options)
{
    return options->loader->shuffle == RF_SHUFFLE_GLOBAL || options->weight_starts ||
           options->weights_column;
}

/* As rf_scan_read, but of an input of the computation. */
rf_status rf_input_read(const rf_input *input, rf_scan *scan, int32_t column, rf_rows rows,
                        rf_column *out, rf_error *error);

/* 0 if a cluster's rows keep their order. */
uint64_t rf_input_cluster_key(const rf_input *input, int64_t epoch);
uint64_t rf_input_draw_seed(const rf_input *input, int64_t epoch);

#endif
