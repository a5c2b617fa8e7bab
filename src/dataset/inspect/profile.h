/* What the footers of all files say about one column, for rf_dataset_inspect. */
#ifndef RF_DATASET_PROFILE_H
#define RF_DATASET_PROFILE_H

#include "dataset/selection.h"
#include "table/files.h"

#define RF_HUGE_PAGE_BYTES (8 * RF_MIB)

typedef struct rf_profile {
    int64_t stored_bytes, plain_bytes;
    int64_t nulls;         /* Of a column that is not nested; else, or if a footer is silent, -1. */
    int64_t integer_nulls; /* At least this many integers or bools are null, at any depth. */
    int64_t page_bytes;    /* A page of the largest chunk; 0 if no chunk can hold a huge one. */
    /* Where row groups hold separate ranges of values, about how many runs of equal values there
     * are; else those of a row group that is sorted; else 0. A column of times, or of values that
     * are not seen to repeat, has 1. */
    int64_t sorted_runs;
    uint32_t codecs;           /* 1 << codec, for each. */
    const rf_type *narrower;   /* A file's type that had to be widened, or NULL... */
    const char *narrower_path; /* ...and that file. */
} rf_profile;

/* For a column that is not RF_UNREADABLE. It may read two page headers and, with
 * `read_rows`, rows of one row group. */
rf_status rf_profile_column(const rf_files *files, int32_t column, bool read_rows,
                            rf_profile *profile, rf_error *error);

/* The `sorted_runs` of a source column in a dataset's blocks, from footers and folders alone. */
rf_status rf_dataset_sorted_runs(const rf_dataset *dataset, int32_t column, int64_t *runs,
                                 rf_error *error);

#endif
