/* Comparisons and SQL's three-valued logic. Operands are never converted to compare them: pairs
 * of types that share no loop compare as exact values. */
#include <string.h>

#include "column/numbers.h"
#include "expr/bind_context.h"
#include "expr/functions/loops.h"

#define COMPARISON_LOOPS(name, test)                                                               \
    RF_LOOP(name##_int64, int64_t, uint8_t, *r = (test))                                           \
    RF_LOOP(name##_uint64, uint64_t, uint8_t, *r = (test))                                         \
    RF_LOOP(name##_float32, float, uint8_t, *r = (test))                                           \
    RF_LOOP(name##_float64, double, uint8_t, *r = (test))                                          \
    static const rf_loops name = {name##_int64, name##_uint64, name##_float32, name##_float64}

COMPARISON_LOOPS(equal, x == y);
COMPARISON_LOOPS(unequal, x != y);
COMPARISON_LOOPS(less, x < y);
COMPARISON_LOOPS(at_most, x <= y);

/* The loop type that holds both types exactly, or RF_NULL. */
static rf_kind shared_loop_kind(const rf_type *a, const rf_type *b)
{
    if (rf_is_temporal(a) && rf_is_temporal(b))
        return rf_time_step(a) == rf_time_step(b) ? RF_INT64 : RF_NULL;
    if (!rf_is_number(a) || !rf_is_number(b))
        return RF_NULL;
    const rf_type *both = rf_promote(a, b);
    const bool rounds = (rf_is_integer(a) && a->width == 8) || (rf_is_integer(b) && b->width == 8);
    return rf_is_float(both) && rounds ? RF_NULL : rf_loop_kind(both);
}

static void match_strings(const rf_call *call, bool wanted, uint8_t *out)
{
    const rf_column *a = call->args[0], *b = call->args[1];
    const int64_t a_stride = rf_stride(call, 0), b_stride = rf_stride(call, 1);
    for (int64_t row = 0; row < call->rows; row++) {
        const int64_t *x = a->offsets.int64s + row * a_stride,
                      *y = b->offsets.int64s + row * b_stride;
        const int64_t size = x[1] - x[0];
        const bool same =
            size == y[1] - y[0] &&
            (size == 0 || memcmp(a->values.data + x[0], b->values.data + y[0], (size_t)size) == 0);
        out[row] = same == wanted;
    }
}

static rf_status run_comparison(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_function *function = call->node->function;
    const rf_column *a = call->args[0], *b = call->args[1];
    const rf_kind kind = shared_loop_kind(a->type, b->type);
    if (kind != RF_NULL)
        return rf_run_loop(call, kind, RF_BOOL, out, error);
    RF_TRY(rf_make_values(out, call->rows, error));
    if (rf_is_bytes(a->type) && rf_is_bytes(b->type) &&
        (function->loops == &equal || function->loops == &unequal)) {
        match_strings(call, function->loops == &equal, out->values.data);
        return RF_OK;
    }
    for (int64_t row = 0; row < call->rows; row++) {
        const rf_value x = rf_value_at(a, row * rf_stride(call, 0));
        const rf_value y = rf_value_at(b, row * rf_stride(call, 1));
        out->values.data[row] = ((int)rf_value_order(&x, &y) & function->variant) != 0;
    }
    return RF_OK;
}

static rf_status bind_comparison(rf_bind_context *context)
{
    static const rf_type instant = {RF_TIMESTAMP, 8, .unit = RF_MICROS};
    rf_bound_expr *args = context->args;
    for (int i = 0; i < 2; i++) {
        const rf_type *other = rf_leaf_of(&args[1 - i]);
        if (!args[1 - i].weak)
            RF_TRY(rf_adapt(context, &args[i], other));
        if (rf_leaf_of(&args[i])->kind == RF_STRING && rf_is_instant(other))
            RF_TRY(rf_convert_items(context, &args[i], &instant));
    }
    if (!rf_is_comparable(rf_leaf_of(&args[0]), rf_leaf_of(&args[1])))
        return rf_fail(context->error, RF_INVALID, "cannot compare %s with %s.",
                       rf_describe(context, &args[0]).text, rf_describe(context, &args[1]).text);
    if (!context->function->loops) {
        rf_swap_arguments(context);
        context->function = rf_find_function(context->function->variant & RF_EQUAL ? "<=" : "<");
    }
    return rf_emit_mapped(context, rf_type_of(RF_BOOL), NULL, 0);
}

static rf_status bind_between(rf_bind_context *context)
{
    rf_bound_expr low[] = {context->args[0], context->args[1]},
                  high[] = {context->args[0], context->args[2]}, both[2];
    RF_TRY(rf_apply(context, ">=", low, 2, &both[0]));
    RF_TRY(rf_apply(context, "<=", high, 2, &both[1]));
    return rf_apply(context, "and", both, 2, &context->result);
}

static rf_status bind_connective(rf_bind_context *context)
{
    for (rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++)
        RF_TRY(rf_need_booleans(context, arg));
    return rf_emit_mapped(context, rf_type_of(RF_BOOL), NULL, 0);
}

/* The variant is the value that decides the result whatever the other side is. */
static rf_status run_connective(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *a = call->args[0], *b = call->args[1];
    const int64_t rows = call->rows, a_stride = rf_stride(call, 0), b_stride = rf_stride(call, 1);
    const uint8_t decisive = (uint8_t)call->node->function->variant;
    RF_TRY(rf_make_values(out, rows, error));
    const uint8_t *x = a->values.data, *y = b->values.data;
    uint8_t *values = out->values.data;
    if (!a->valid.data && !b->valid.data && a_stride && b_stride) {
        for (int64_t row = 0; row < rows; row++)
            values[row] = decisive ? x[row] | y[row] : x[row] & y[row];
        return RF_OK;
    }
    RF_TRY(rf_buffer_reserve(&out->valid, (size_t)rows, 0, error));
    for (int64_t row = 0, i = 0, j = 0; row < rows; row++, i += a_stride, j += b_stride) {
        const int knows_x = !rf_column_is_null(a, i), knows_y = !rf_column_is_null(b, j);
        const int decided = (knows_x & (x[i] == decisive)) | (knows_y & (y[j] == decisive));
        values[row] = decided == decisive;
        out->valid.data[row] = (uint8_t)(decided | (knows_x & knows_y));
    }
    return RF_OK;
}

static rf_status run_not(const rf_call *call, rf_column *out, rf_error *error)
{
    RF_TRY(rf_make_values(out, call->rows, error));
    const uint8_t *from = call->args[0]->values.data;
    uint8_t *values = out->values.data;
    for (int64_t row = 0, rows = call->rows; row < rows; row++)
        values[row] = from[row] ^ 1;
    return RF_OK;
}

static rf_status bind_is_null(rf_bind_context *context)
{
    return rf_emit(context, rf_type_of(RF_BOOL), NULL, 0);
}

static rf_status run_is_null(const rf_call *call, rf_column *out, rf_error *error)
{
    RF_TRY(rf_make_values(out, call->rows, error));
    const uint8_t *valid = call->args[0]->valid.data;
    uint8_t *values = out->values.data;
    for (int64_t row = 0, rows = call->rows; row < rows; row++)
        values[row] = valid && !valid[row];
    return RF_OK;
}

/* The variant is the orderings that make it true. */
#define COMPARISON(orderings)                                                                      \
    bind_comparison, run_comparison, 2, .passes_nulls = true, .never_fails = true,                 \
        .variant = (orderings)

const rf_function rf_logic_functions[] = {
    {"=", {0}, COMPARISON(RF_EQUAL), .loops = &equal},
    {"!=", {0}, COMPARISON(RF_LESS | RF_GREATER | RF_UNORDERED), .loops = &unequal},
    {"<", {0}, COMPARISON(RF_LESS), .loops = &less},
    {"<=", {0}, COMPARISON(RF_LESS | RF_EQUAL), .loops = &at_most},
    {">", {0}, COMPARISON(RF_GREATER)},
    {">=", {0}, COMPARISON(RF_GREATER | RF_EQUAL)},
    {"between", .bind = bind_between},
    {"and", {0}, bind_connective, run_connective, 2, .variant = false},
    {"or", {0}, bind_connective, run_connective, 2, .variant = true},
    {"not", {0}, bind_connective, run_not, 1, .passes_nulls = true},
    {"is null", {0}, bind_is_null, .run = run_is_null, .never_fails = true},
    {0},
};
