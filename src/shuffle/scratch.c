#include "shuffle/scratch.h"

void rf_scratch_free(rf_scratch *scratch)
{
    for (int slot = 0; slot < RF_MOST_LINE_SLOTS; slot++)
        rf_buffer_release(&scratch->values[slot]);
    rf_buffer_release(&scratch->indices);
    rf_buffer_release(&scratch->spans);
}

rf_status rf_scratch_spans(rf_scratch *scratch, int64_t count, rf_span **spans, rf_error *error)
{
    RF_TRY(rf_buffer_reserve(&scratch->spans, (size_t)count * sizeof(rf_span), 0, error));
    *spans = (rf_span *)scratch->spans.data;
    return RF_OK;
}

static void swap_values(rf_buffer *scratch, rf_column *column)
{
    while (column->children)
        column = column->children;
    const rf_buffer values = column->values;
    column->values = *scratch;
    *scratch = values;
}

rf_status rf_scratch_lend(rf_buffer *scratch, const rf_type *type, rf_column *column,
                          rf_error *error)
{
    const rf_status status = rf_column_init(column, type, error);
    if (status == RF_OK)
        swap_values(scratch, column);
    else
        rf_column_free(column);
    return status;
}

void rf_scratch_return(rf_buffer *scratch, rf_column *column)
{
    swap_values(scratch, column);
    rf_column_free(column);
}
