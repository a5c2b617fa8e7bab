/* Memory that one thread uses over and over, so that it stays in that thread's cache. */
#ifndef RF_SHUFFLE_SCRATCH_H
#define RF_SHUFFLE_SCRATCH_H

#include "column/cache_lines.h"
#include "column/take.h"

/* All zeros is empty. */
typedef struct rf_scratch {
    rf_buffer values[RF_MOST_LINE_SLOTS], indices, spans;
} rf_scratch;

void rf_scratch_free(rf_scratch *scratch);

rf_status rf_scratch_spans(rf_scratch *scratch, int64_t count, rf_span **spans, rf_error *error);

/* Initialises a column on scratch memory, and later frees it and takes that memory back. */
rf_status rf_scratch_lend(rf_buffer *scratch, const rf_type *type, rf_column *column,
                          rf_error *error);
void rf_scratch_return(rf_buffer *scratch, rf_column *column);

#endif
