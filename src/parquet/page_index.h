/* A chunk's page index. It only spares work, so one that is absent, damaged or at odds with its
 * chunk gives no pages instead of an error; only reading and allocating can fail. */
#ifndef RF_PARQUET_PAGE_INDEX_H
#define RF_PARQUET_PAGE_INDEX_H

#include "parquet/statistics.h"

/* Where the data pages lie. Each starts a row. All zeros is no index. */
typedef struct rf_offset_index {
    int32_t count;
    int64_t *first_rows; /* From 0 in the row group, never falling; then the group's rows. */
    rf_extent *pages;    /* With their headers; ascending, inside the chunk. */
} rf_offset_index;

rf_status rf_offset_index_read(rf_input_file *source, const rf_chunk *chunk, rf_offset_index *index,
                               rf_error *error);
rf_status rf_offset_index_parse(rf_slice bytes, const rf_chunk *chunk, rf_offset_index *index,
                                rf_error *error);
void rf_offset_index_free(rf_offset_index *index);

/* The bounds of each page of an offset index. All zeros is no index. */
typedef struct rf_column_index {
    int32_t count; /* 0, or the offset index's. */
    rf_leaf_bounds *pages;
    uint8_t *bytes; /* What the bounds point into. */
} rf_column_index;

rf_status rf_column_index_read(rf_input_file *source, const rf_footer *footer,
                               const rf_chunk *chunk, const rf_offset_index *offsets,
                               rf_column_index *index, rf_error *error);
void rf_column_index_free(rf_column_index *index);

#endif
