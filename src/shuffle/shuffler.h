/* Rows go in a chunk at a time, and come out permuted. It starts no thread and reads no dataset.
 *
 * A chunk fits the L2 cache, and so does a partition, which is a run of the output. A column takes
 * one of three ways between them, so that no random access is paid for a few bytes:
 *   - Row-wise, where enough flat columns fill a cache line together. See row_buffer.h.
 *   - Partitioned, in two steps. A chunk's rows are sorted by their partition as they come in. Then
 *     a partition fetches its run from every chunk, and puts those rows in order.
 *   - By reference, if its rows are long. They are copied once, straight from their chunks.
 *
 * Without a permutation, the chunks are the output.
 *
 * The steps are: prepare each chunk, put each of its column groups, and seal it; once all are
 * sealed, sort a partition and get its rows. Threads may work on different things of one step. */
#ifndef RF_SHUFFLE_SHUFFLER_H
#define RF_SHUFFLE_SHUFFLER_H

#include "sampler/permutation.h"
#include "shuffle/row_buffer.h"
#include "shuffle/scratch.h"

typedef enum rf_shuffle_method { RF_BY_REFERENCE, RF_PARTITIONED, RF_ROW_WISE } rf_shuffle_method;

/* Columns that are put in together: those of a row layout, or one alone. */
typedef struct rf_column_group {
    const int32_t *columns;
    int32_t count;
    int32_t lone; /* What `columns` points to, if it is one alone. */
    int64_t row_bytes;
} rf_column_group;

/* What all shufflers of one kind of table have in common. */
typedef struct rf_shuffle_layout {
    const rf_type *type;
    const int64_t *column_bytes;
    rf_shuffle_method *methods; /* For each column. */
    rf_row_layout *row_layouts;
    rf_column_group *groups; /* The row layouts' come first. */
    int32_t row_layout_count, group_count;
    bool any_partitioned, any_by_reference;
    int64_t widest; /* A column's bytes a row. */
    int64_t chunk_rows, partition_rows;
} rf_shuffle_layout;

static inline int32_t rf_lone_columns(const rf_shuffle_layout *layout)
{
    return layout->group_count - layout->row_layout_count;
}

/* How many groups as large as the largest the columns come to: the threads that they keep busy. */
int64_t rf_parallel_groups(const rf_shuffle_layout *layout);

/* The estimates for each column are borrowed. After a failure the layout may still be freed. */
rf_status rf_shuffle_layout_init(rf_shuffle_layout *layout, const rf_type *type,
                                 const int64_t *column_bytes, const bool *seems_narrow,
                                 bool permuted, rf_error *error);
void rf_shuffle_layout_free(rf_shuffle_layout *layout);

/* Where the output will probably be cut: every `size` rows, of which `lead` came before its first.
 * What is taken in just those pieces needs no copy. */
typedef struct rf_cut_points {
    int64_t size, lead;
} rf_cut_points;

typedef struct rf_shuffle_plan {
    const rf_permutation *permutation; /* From input to positions, or NULL. It is borrowed. */
    int64_t first, count;              /* The positions that are the output. */
    const int64_t *run_starts;         /* Of runs of the input that share no chunk; then its end. */
    int64_t run_count;
    rf_cut_points cuts; /* All zeros if unknown. */
    int64_t chunk_rows; /* The layout's, or fewer. */
} rf_shuffle_plan;

typedef struct rf_input_chunk {
    int64_t first, count;
    rf_column *columns;  /* One for each group that is a column alone. */
    rf_buffer positions; /* Of uint32: each row's in the output, or RF_NO_LINE. */
    /* Of uint32: the output's rows, sorted by partition; their positions; each partition's first.
     */
    rf_buffer rows, targets, run_starts;
} rf_input_chunk;

typedef struct rf_output_partition {
    int64_t first, count;
    rf_column *columns; /* Likewise. It has the partitioned ones, in their final order. */
    rf_buffer origins;  /* For the columns by reference: each row's chunk, and its row there. */
} rf_output_partition;

typedef struct rf_shuffler {
    const rf_shuffle_layout *layout;
    const rf_permutation *permutation;
    int64_t first, count;
    rf_input_chunk *chunks;
    int64_t *chunk_starts;
    int64_t chunk_count;
    rf_row_buffer *row_buffers;
    rf_output_partition *partitions;
    int64_t partition_count;
    rf_cut_points partition_cuts;
    /* Columns by reference keep an exact copy of their output rows. That is for when most of the
     * input is not output, or chunks have too few rows for an estimate of their bytes to hold. */
    bool is_compact;
    int64_t released; /* Partitions, or else chunks. */
} rf_shuffler;

/* After a failure it may still be freed. */
rf_status rf_shuffler_init(rf_shuffler *shuffler, const rf_shuffle_layout *layout,
                           const rf_shuffle_plan *plan, rf_error *error);
void rf_shuffler_free(rf_shuffler *shuffler);

/* Fills `out`, which is empty, with a column's input rows. */
typedef rf_status (*rf_read_function)(void *context, int32_t column, int64_t first, int64_t count,
                                      rf_column *out, rf_error *error);

rf_status rf_shuffler_prepare(rf_shuffler *shuffler, int64_t index, rf_scratch *scratch,
                              rf_error *error);
/* Adds the bytes that the chunk then holds of a column alone to `*bytes`. */
rf_status rf_shuffler_put(rf_shuffler *shuffler, int64_t chunk, int32_t group,
                          rf_read_function read, void *context, rf_scratch *scratch, int64_t *bytes,
                          rf_error *error);
void rf_shuffler_seal(rf_shuffler *shuffler, int64_t chunk);

static inline int64_t rf_shuffler_partition_of(const rf_shuffler *shuffler, int64_t row)
{
    return (row + shuffler->partition_cuts.lead) / shuffler->partition_cuts.size;
}

/* False if rows can be had without sorting their partitions. */
static inline bool rf_shuffler_sorts(const rf_shuffler *shuffler)
{
    return shuffler->permutation &&
           (shuffler->layout->any_partitioned || shuffler->layout->any_by_reference);
}

rf_status rf_shuffler_sort(rf_shuffler *shuffler, int64_t number, rf_scratch *scratch,
                           rf_error *error);

/* Appends rows of the output to `table`. With `once` they are not asked for again, and are all that
 * the table will get, so they may be moved there. */
rf_status rf_shuffler_get(rf_shuffler *shuffler, int64_t first, int64_t count, bool once,
                          rf_scratch *scratch, rf_column *table, rf_error *error);
/* Frees what only the output before `end` needs. Returns the first row that can still be had. */
int64_t rf_shuffler_release(rf_shuffler *shuffler, int64_t end);

#endif
