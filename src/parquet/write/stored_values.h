/* A chunk's values that are not null, as Parquet stores them, and a dictionary where it pays. */
#ifndef RF_PARQUET_WRITE_STORED_VALUES_H
#define RF_PARQUET_WRITE_STORED_VALUES_H

#include "column/column.h"
#include "parquet/write/schema_out.h"

/* All zeros is empty, and the buffers are reused from chunk to chunk. */
typedef struct rf_stored_values {
    const rf_type *type;
    rf_stored_leaf stored;
    int64_t count;
    const uint8_t *data;     /* The leaf's own bytes where they will do; else `converted`. */
    const int64_t *offsets;  /* Likewise, for BYTES. */
    uint32_t distinct_count; /* 0 if there is no dictionary. */
    rf_buffer indices;       /* A uint32 for each value. */
    rf_buffer firsts;        /* For each entry of the dictionary, a value that has it. */
    rf_buffer converted, slots;
} rf_stored_values;

/* `leaf` outlives the use of `values`. */
rf_status rf_stored_values_set(rf_stored_values *values, const rf_column *leaf, rf_error *error);
void rf_stored_values_free(rf_stored_values *values);

void rf_add_plain(rf_builder *out, const rf_stored_values *values, int64_t first, int64_t stop);
void rf_add_dictionary(rf_builder *out, const rf_stored_values *values);

/* The bits of each index. Some readers fail on none. */
int rf_index_bits(const rf_stored_values *values);

static inline rf_slice rf_stored_value(const rf_stored_values *values, int64_t i)
{
    if (values->offsets)
        return (rf_slice){values->data + values->offsets[i],
                          (size_t)(values->offsets[i + 1] - values->offsets[i])};
    return (rf_slice){values->data + i * values->stored.width, (size_t)values->stored.width};
}

#endif
