/* Tests of strings: like, starts_with, ends_with, and whether one is in another. */
#include <string.h>

#include "expr/bind_context.h"
#include "expr/functions/text.h"

enum { STARTS, ENDS, HAS, LIKE };
enum { NO_ESCAPE = -1 };

/* After a mismatch only the last % takes one more character, so the work is never exponential. */
static bool is_like(rf_slice text, rf_slice pattern, int escape)
{
    size_t at = 0, next = 0, retry_at = 0, retry_next = 0;
    while (at < text.size) {
        const bool escaped = next + 1 < pattern.size && pattern.data[next] == escape;
        const int wanted = next < pattern.size ? pattern.data[next + escaped] : -1;
        if (wanted == '%' && !escaped) {
            retry_next = ++next;
            retry_at = at;
            if (next == pattern.size)
                return true;
        } else if (wanted == '_' && !escaped) {
            at = rf_next_character(text, at);
            next++;
        } else if (wanted == text.data[at]) {
            at++;
            next += 1 + escaped;
        } else if (retry_next > 0) {
            at = retry_at = rf_next_character(text, retry_at);
            next = retry_next;
        } else {
            return false;
        }
    }
    while (next < pattern.size && pattern.data[next] == '%' && escape != '%')
        next++;
    return next == pattern.size;
}

static rf_status run_test(const rf_call *call, rf_column *out, rf_error *error)
{
    const int variant = call->node->function->variant, escape = *(const int *)call->node->settings;
    RF_TRY(rf_make_values(out, call->rows, error));
    for (int64_t row = 0; row < call->rows; row++) {
        const rf_slice text = rf_text_at(call, 0, row), part = rf_text_at(call, 1, row);
        if (variant == LIKE)
            out->values.data[row] = is_like(text, part, escape);
        else if (variant == HAS)
            out->values.data[row] = memmem(text.data, text.size, part.data, part.size) != NULL;
        else
            out->values.data[row] =
                part.size <= text.size &&
                memcmp(text.data + (variant == ENDS ? text.size - part.size : 0), part.data,
                       part.size) == 0;
    }
    return RF_OK;
}

static rf_status bind_test(rf_bind_context *context)
{
    int escape = NO_ESCAPE;
    if (context->count == 3) {
        const rf_syntax *given = context->args[2].syntax;
        if (given->size != 1)
            return rf_refuse(context, &context->args[2], "one ASCII character as its escape");
        escape = (uint8_t)given->text[0];
        context->count = 2;
    }
    RF_TRY(rf_need_strings(context, &context->args[0]));
    RF_TRY(rf_need_strings(context, &context->args[1]));
    return rf_emit_mapped(context, rf_type_of(RF_BOOL), &escape, sizeof escape);
}

static rf_status bind_ilike(rf_bind_context *context)
{
    for (int i = 0; i < 2; i++)
        RF_TRY(rf_apply(context, "lower", &context->args[i], 1, &context->args[i]));
    return rf_apply(context, "like", context->args, context->count, &context->result);
}

#define TEST(kind)                                                                                 \
    bind_test, run_test, 2, .passes_nulls = true, .never_fails = true, .variant = (kind)

const rf_function rf_pattern_functions[] = {
    {"starts_with", {"s", "prefix"}, TEST(STARTS)},
    {"ends_with", {"s", "suffix"}, TEST(ENDS)},
    {"has text", {0}, TEST(HAS)},
    {"like", {0}, TEST(LIKE)},
    {"ilike", .bind = bind_ilike},
    {0},
};
