/* What the loader needs of a dataset.
 *
 * A dataset has source columns, which files or memory hold, and a program that turns them into
 * its outputs. Row numbers count only the rows that the filter keeps. A block is a row group with
 * at least one such row. */
#ifndef RF_DATASET_DATASET_H
#define RF_DATASET_DATASET_H

#include "column/column.h"
#include "io/input_file.h"
#include "table/source.h"

/* Estimates that are the same in every process, for any location of the same data. */
typedef struct rf_costs {
    const int64_t *column_bytes; /* Decoded bytes a row, for each source column. */
    const bool *seems_narrow;    /* For each: 64-bit integers that are said to fit a uint32. */
    int64_t row_bytes;           /* Their sum. */
    int64_t output_bytes;        /* Bytes a row after the program. */
    int64_t scan_bytes;          /* Pages and dictionaries that one scan holds. */
    int64_t paused_bytes;        /* The same between reads: less, where pages are long. */
    int64_t seek_bytes;          /* Decompressed in vain to start in the middle of a block. */
    int64_t encoded_bytes;       /* The source columns' pages, decompressed, in all blocks. */
} rf_costs;

rf_dataset *rf_dataset_retain(const rf_dataset *dataset);

rf_source_kind rf_dataset_source_kind(const rf_dataset *dataset);
/* Fails unless readers can compute its outputs, which they do a run of rows at a time. */
rf_status rf_dataset_check_for_readers(const rf_dataset *dataset, rf_error *error);
const rf_identity *rf_dataset_identity(const rf_dataset *dataset);
/* Where footers could mislead, the first call reads samples. The dataset keeps the result. */
rf_status rf_dataset_costs(const rf_dataset *dataset, const rf_costs **costs, rf_error *error);

int64_t rf_dataset_block_count(const rf_dataset *dataset);
/* Each block's first row, then the number of rows. */
const int64_t *rf_dataset_block_starts(const rf_dataset *dataset);
/* For each block, a number that stands for its rows wherever the data lies and whatever other files
 * there are. A cache and an outline keep them. */
const uint64_t *rf_dataset_block_ids(const rf_dataset *dataset);
/* The file that holds a row, or NULL. */
const char *rf_dataset_path_of(const rf_dataset *dataset, int64_t row);

/* Structs: the source columns that the outputs need, and the outputs. */
const rf_type *rf_dataset_source_type(const rf_dataset *dataset);
const rf_type *rf_dataset_output_type(const rf_dataset *dataset);

/* For an outline: all that its readers send, and where each source column is in that. */
const rf_type *rf_dataset_stored_type(const rf_dataset *dataset);
const int32_t *rf_dataset_stored_columns(const rf_dataset *dataset);

/* What turns the one into the other. */
const rf_program *rf_dataset_program(const rf_dataset *dataset);

/* Fails if footers show a null that RF_LAYOUT_DENSE must refuse, and there is no filter. */
rf_status rf_dataset_check_dense(const rf_dataset *dataset, rf_error *error);

/* The same dataset with its source columns decoded into memory. `io` may be NULL. */
rf_status rf_dataset_load(const rf_dataset *dataset, const rf_work *work, rf_io *io,
                          rf_dataset **loaded, rf_error *error);
/* Appends any rows of a dataset that is RF_SOURCE_MEMORY to a table of its source columns. */
rf_status rf_dataset_gather(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                            rf_column *sources, rf_error *error);

#endif
