/* A dataset is a source, a selection of its rows, and a program over its columns. Datasets made
 * from one another share whichever of the three they do not change. */
#ifndef RF_DATASET_INTERNAL_H
#define RF_DATASET_INTERNAL_H

#include "dataset/selection.h"

/* Something that was learned on first use. It is freed with the dataset. */
typedef struct rf_memo {
    void (*free)(struct rf_memo *memo);
    struct rf_memo *next;
} rf_memo;

struct rf_dataset {
    _Atomic int64_t references;
    rf_source *source;
    rf_selection *selection; /* Its blocks, kept rows and identity. Never NULL. */
    rf_program *program;     /* Its inputs are the source columns. Never NULL. */
    const int32_t *columns;  /* Each source column's field in the source's schema. */
    int32_t *copy_columns;   /* Owns `columns` in a dataset over a copy, which cannot be queried. */
    int64_t bytes_read; /* By opening and filtering, for this dataset and those it came from. */
    _Atomic(rf_costs *) costs; /* One allocation; NULL until they are asked for. */
    _Atomic(rf_memo *) memos;  /* Push with compare-and-swap. */
};

/* Shares `source` and `selection`, and takes `program`, also on failure. */
rf_status rf_dataset_assemble(const rf_source *source, const rf_selection *selection,
                              rf_program *program, rf_dataset **dataset, rf_error *error);

/* Fails if the source knows that a source column cannot be read in one of the blocks. */
rf_status rf_dataset_check_sources(const rf_dataset *dataset, rf_error *error);

/* Every row and column of `source`, which it takes, also on failure. */
rf_status rf_dataset_over(rf_source *source, rf_dataset **dataset, rf_error *error);

/* The same rows under another program over the same source. Takes `program`, also on failure. */
rf_status rf_dataset_with_program(const rf_dataset *dataset, rf_program *program,
                                  rf_dataset **result, rf_error *error);

/* `dataset` with its source columns read from `copy`, which it takes, also on failure. The copy's
 * schema is rf_dataset_source_type(dataset), its groups are the dataset's blocks, and its identity
 * is the dataset's. The program is shared. */
rf_status rf_dataset_over_copy(const rf_dataset *dataset, rf_source *copy, rf_dataset **result,
                               rf_error *error);

/* Gives a new dataset the costs of the one it was copied from, so that the same window and spread
 * are chosen for both. `costs->column_bytes` is NULL if the source columns are not the same. */
rf_status rf_dataset_adopt_costs(rf_dataset *dataset, const rf_costs *costs, rf_error *error);

/* Covers the data's version, the kept rows, the program and its tables. */
uint64_t rf_dataset_fingerprint(const rf_dataset *dataset);

/* Turns the dataset's row numbers into the source's. The two arrays may be the same. */
void rf_dataset_source_rows(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                            int64_t *source_rows);

/* A row's number in its file, whose index goes to `*file`: -1 if there is none. */
int64_t rf_dataset_row_in_file(const rf_dataset *dataset, int64_t row, int64_t *file);

/* The source's row group that holds a block. */
int64_t rf_dataset_block_group(const rf_dataset *dataset, int64_t block);

#endif
