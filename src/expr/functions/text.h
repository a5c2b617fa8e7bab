/* What the kernels over strings share. */
#ifndef RF_EXPR_TEXT_H
#define RF_EXPR_TEXT_H

#include "base/utf8.h"
#include "expr/function.h"

/* A row of a string argument. Its `data` is never NULL. */
static inline rf_slice rf_text_at(const rf_call *call, int32_t arg, int64_t row)
{
    const rf_column *text = call->args[arg];
    const int64_t *offsets = text->offsets.int64s + row * rf_stride(call, arg);
    return (rf_slice){text->values.data ? text->values.data + offsets[0] : (const uint8_t *)"",
                      (size_t)(offsets[1] - offsets[0])};
}

/* Where the character after the one at `at` starts. */
static inline size_t rf_next_character(rf_slice text, size_t at)
{
    for (at++; at < text.size && rf_utf8_continues((char)text.data[at]);)
        at++;
    return at;
}

#endif
