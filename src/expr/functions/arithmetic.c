/* Numbers: the operators, rounding, and the functions of analysis. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "column/numbers.h"
#include "expr/bind_context.h"
#include "expr/functions/logarithm.h"
#include "expr/functions/loops.h"

enum { OTHER, ADDS, SUBTRACTS };

RF_LOOP(add_int64, int64_t, int64_t, overflow |= __builtin_add_overflow(x, y, r))
RF_LOOP(add_uint64, uint64_t, uint64_t, overflow |= __builtin_add_overflow(x, y, r))
RF_LOOP(add_float32, float, float, *r = x + y)
RF_LOOP(add_float64, double, double, *r = x + y)
static const rf_loops add = {add_int64, add_uint64, add_float32, add_float64};

RF_LOOP(subtract_int64, int64_t, int64_t, overflow |= __builtin_sub_overflow(x, y, r))
RF_LOOP(subtract_uint64, uint64_t, uint64_t, overflow |= __builtin_sub_overflow(x, y, r))
RF_LOOP(subtract_float32, float, float, *r = x - y)
RF_LOOP(subtract_float64, double, double, *r = x - y)
static const rf_loops subtract = {subtract_int64, subtract_uint64, subtract_float32,
                                  subtract_float64};

RF_LOOP(multiply_int64, int64_t, int64_t, overflow |= __builtin_mul_overflow(x, y, r))
RF_LOOP(multiply_uint64, uint64_t, uint64_t, overflow |= __builtin_mul_overflow(x, y, r))
RF_LOOP(multiply_float32, float, float, *r = x * y)
RF_LOOP(multiply_float64, double, double, *r = x * y)
static const rf_loops multiply = {multiply_int64, multiply_uint64, multiply_float32,
                                  multiply_float64};

RF_LOOP(divide_float32, float, float, *r = x / y)
RF_LOOP(divide_float64, double, double, *r = x / y)
static const rf_loops divide = {.float32 = divide_float32, .float64 = divide_float64};

/* A row whose divisor is 0 is null by now. The least int64 over -1 would trap. */
RF_LOOP(modulo_int64, int64_t, int64_t, *r = y == 0 || y == -1 ? 0 : x % y)
RF_LOOP(modulo_uint64, uint64_t, uint64_t, *r = y == 0 ? 0 : x % y)
RF_LOOP(modulo_float32, float, float, *r = fmodf(x, y))
RF_LOOP(modulo_float64, double, double, *r = fmod(x, y))
static const rf_loops modulo = {modulo_int64, modulo_uint64, modulo_float32, modulo_float64};

/* Likewise. */
RF_LOOP(quotient_int64, int64_t, int64_t, if (y == -1) overflow |= __builtin_sub_overflow(0, x, r);
        else *r = y == 0 ? 0 : x / y)
RF_LOOP(quotient_uint64, uint64_t, uint64_t, *r = y == 0 ? 0 : x / y)
static const rf_loops quotient = {quotient_int64, quotient_uint64, divide_float32, divide_float64};

RF_LOOP(negate_int64, int64_t, int64_t, overflow |= __builtin_sub_overflow(0, x, r))
RF_LOOP(negate_uint64, uint64_t, uint64_t, overflow |= __builtin_sub_overflow(0, x, r))
RF_LOOP(negate_float32, float, float, *r = -x)
RF_LOOP(negate_float64, double, double, *r = -x)
static const rf_loops negate = {negate_int64, negate_uint64, negate_float32, negate_float64};

RF_LOOP(abs_int64, int64_t, int64_t, overflow |= __builtin_mul_overflow(x, x < 0 ? -1 : 1, r))
RF_LOOP(abs_uint64, uint64_t, uint64_t, *r = x)
RF_LOOP(abs_float32, float, float, *r = fabsf(x))
RF_LOOP(abs_float64, double, double, *r = fabs(x))
static const rf_loops absolute = {abs_int64, abs_uint64, abs_float32, abs_float64};

RF_LOOP(at_least_int64, int64_t, int64_t, *r = x < y ? y : x)
RF_LOOP(at_least_uint64, uint64_t, uint64_t, *r = x < y ? y : x)
RF_LOOP(at_least_float32, float, float, *r = x < y ? y : x)
RF_LOOP(at_least_float64, double, double, *r = x < y ? y : x)
static const rf_loops at_least = {at_least_int64, at_least_uint64, at_least_float32,
                                  at_least_float64};

RF_LOOP(at_most_int64, int64_t, int64_t, *r = x > y ? y : x)
RF_LOOP(at_most_uint64, uint64_t, uint64_t, *r = x > y ? y : x)
RF_LOOP(at_most_float32, float, float, *r = x > y ? y : x)
RF_LOOP(at_most_float64, double, double, *r = x > y ? y : x)
static const rf_loops at_most = {at_most_int64, at_most_uint64, at_most_float32, at_most_float64};

RF_LOOP(sqrt_float32, float, float, *r = sqrtf(x))
RF_LOOP(sqrt_float64, double, double, *r = sqrt(x))
static const rf_loops square_root = {.float32 = sqrt_float32, .float64 = sqrt_float64};

/* A float32 is computed as a float64, which the C library rounds well on every CPU. */
#define REAL_LOOPS(name, result)                                                                   \
    RF_LOOP(name##_float32, float, float, *r = (float)(result))                                    \
    RF_LOOP(name##_float64, double, double, *r = (result))                                         \
    static const rf_loops name = {.float32 = name##_float32, .float64 = name##_float64}

REAL_LOOPS(exponential, exp((double)x));
REAL_LOOPS(power, pow((double)x, (double)y));
REAL_LOOPS(sine, sin((double)x));
REAL_LOOPS(cosine, cos((double)x));
REAL_LOOPS(round_down, floor((double)x));
REAL_LOOPS(round_up, ceil((double)x));

static bool log_float32(const void *a, const void *b, void *out, int64_t count)
{
    (void)b;
    rf_logarithms(a, count, false, out);
    return false;
}

static bool log1p_float32(const void *a, const void *b, void *out, int64_t count)
{
    (void)b;
    rf_logarithms(a, count, true, out);
    return false;
}

RF_LOOP(log_float64, double, double, *r = log(x))
RF_LOOP(log1p_float64, double, double, *r = log1p(x))
static const rf_loops logarithm = {.float32 = log_float32, .float64 = log_float64};
static const rf_loops logarithm_1p = {.float32 = log1p_float32, .float64 = log1p_float64};

static rf_status run_arithmetic(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_kind kind = rf_loop_kind(out->type);
    return rf_run_loop(call, kind, kind, out, error);
}

/* An integer over 0 is null. */
static rf_status run_division(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *divisors = call->args[1];
    if (!rf_is_float(out->type)) {
        rf_buffer nonzero = {0};
        RF_TRY(rf_buffer_reserve(&nonzero, (size_t)call->rows, 0, error));
        rf_convert_numbers(divisors->type->kind, divisors->values.data, NULL, divisors->length,
                           RF_BOOL, nonzero.data);
        for (int64_t row = divisors->length; row < call->rows; row++)
            nonzero.data[row] = nonzero.data[0];
        const bool harmless = divisors->length == 1 && nonzero.data[0];
        const rf_status status =
            harmless ? RF_OK : rf_merge_nulls(out, &nonzero, call->rows, error);
        rf_buffer_release(&nonzero);
        RF_TRY(status);
    }
    return run_arithmetic(call, out, error);
}

/* The difference of two times is a duration. A duration moves a date, timestamp or duration. */
static rf_status bind_times(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    if (context->function->variant == ADDS && rf_leaf_of(&args[1])->kind != RF_DURATION)
        rf_swap_arguments(context);
    const rf_type *a = rf_leaf_of(&args[0]), *b = rf_leaf_of(&args[1]);
    const bool moves = b->kind == RF_DURATION && rf_is_temporal(a) && a->kind != RF_TIME;
    if (!moves && (context->function->variant != SUBTRACTS || !rf_promote(a, b)))
        return rf_refuse(context, &args[rf_is_temporal(a) ? 0 : 1],
                         "numbers, two times to subtract, or a time and a duration such as "
                         "cast('1d' as duration)");
    rf_type moved = moves ? *a : *rf_promote(a, b);
    if (moved.kind == RF_DATE)
        moved = (rf_type){RF_TIMESTAMP, 8, .unit = RF_SECONDS};
    if (moves && b->unit > moved.unit)
        moved.unit = b->unit;
    const rf_type *time = rf_type_new(rf_bind_arena(context), &moved);
    const rf_type *span =
        rf_type_new(rf_bind_arena(context), &(rf_type){RF_DURATION, 8, .unit = moved.unit});
    if (!time || !span)
        return rf_out_of_memory(context->error);
    RF_TRY(rf_convert_items(context, &args[0], time));
    RF_TRY(rf_convert_items(context, &args[1], moves ? span : time));
    return rf_emit_mapped(context, moves ? time : span, NULL, 0);
}

/* Two durations divide as counts of one unit. */
static rf_status count_durations(rf_bind_context *context)
{
    RF_TRY(rf_unify(context, context->args, 2));
    for (int i = 0; i < 2; i++)
        RF_TRY(rf_convert_items(context, &context->args[i], rf_type_of(RF_INT64)));
    return RF_OK;
}

static rf_status bind_arithmetic(rf_bind_context *context)
{
    const int variant = context->function->variant;
    const rf_type *type;
    bool weak = true;
    for (rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++) {
        if ((variant == ADDS || variant == SUBTRACTS) && rf_is_temporal(rf_leaf_of(arg)))
            return bind_times(context);
        if (rf_leaf_of(arg)->kind != RF_NULL)
            RF_TRY(rf_need_numbers(context, arg));
        weak = weak && arg->weak;
    }
    RF_TRY(rf_common_type(context, context->args, context->count, &type));
    if (!rf_is_float(type) && !context->function->loops->int64)
        type = rf_type_of(RF_FLOAT64);
    else if (type->kind <= RF_BOOL)
        type = rf_type_of(RF_INT64);
    for (rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++)
        if (rf_leaf_of(arg)->kind == RF_NULL)
            RF_TRY(rf_convert_items(context, arg, type));
    RF_TRY(rf_emit_mapped(context, type, NULL, 0));
    context->result.weak = weak && context->result.node->constant;
    return RF_OK;
}

/* uint64 and a signed type promote to a float, whose quotient would keep its fraction. So both are
 * taken with the dividend's sign, and a divisor that this cannot hold is an error. */
static rf_status keep_integers(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    const rf_type *common;
    RF_TRY(rf_common_type(context, args, 2, &common));
    if (!rf_is_float(common))
        return RF_OK;
    const rf_type *type = rf_type_of(rf_leaf_of(args)->kind == RF_UINT64 ? RF_UINT64 : RF_INT64);
    RF_TRY(rf_convert_items(context, &args[0], type));
    return rf_convert_items(context, &args[1], type);
}

static rf_status bind_division(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    if (rf_leaf_of(&args[0])->kind == RF_DURATION && !rf_is_number(rf_leaf_of(&args[1])))
        RF_TRY(count_durations(context));
    if (context->function->loops == &quotient && rf_is_integer(rf_leaf_of(&args[0])) &&
        rf_is_integer(rf_leaf_of(&args[1])))
        RF_TRY(keep_integers(context));
    /* 7 // 2.0 divides floats, though an integer could hold the literal. */
    for (int i = 0; i < 2 && context->function->loops == &quotient; i++)
        if (rf_is_float(rf_leaf_of(&args[i])) && !rf_is_float(rf_leaf_of(&args[1 - i])))
            args[i].weak = false;
    return bind_arithmetic(context);
}

static rf_status bind_floor(rf_bind_context *context)
{
    if (!rf_is_integer(rf_leaf_of(context->args)))
        return bind_arithmetic(context);
    context->result.node = context->args[0].node;
    return RF_OK;
}

static rf_status bind_round(rf_bind_context *context)
{
    int64_t digits;
    RF_TRY(rf_need_numbers(context, context->args));
    RF_TRY(rf_need_integer(context, 1, -308, 308, &digits));
    const rf_type *type = rf_leaf_of(context->args);
    if (!rf_is_float(type) && (digits >= 0 || type->kind == RF_BOOL)) {
        context->result.node = context->args[0].node;
        return RF_OK;
    }
    /* The second argument becomes 10 to the power of the digits' magnitude. */
    char scale[16];
    (void)snprintf(scale, sizeof scale, "1e%d", abs((int)digits));
    RF_TRY(rf_make_literal(context, RF_SYNTAX_NUMBER, scale, &context->args[1]));
    if (rf_is_float(type)) {
        context->function = rf_find_function(digits < 0 ? "round to tens" : "round to tenths");
        return rf_emit_mapped(context, type, NULL, 0);
    }
    if (digits < -18)
        return rf_fail(context->error, RF_INVALID,
                       "round of integers needs digits of -18 or more.");
    RF_TRY(rf_convert(context, &context->args[1], rf_type_of(RF_INT64)));
    return rf_emit_mapped(context, type, NULL, 0);
}

static double unless_infinite(double rounded, double x)
{
    return isfinite(rounded) ? rounded : x;
}

/* Halves go away from zero. */
RF_LOOP(to_tenths_float64, double, double, *r = unless_infinite(round(x * y) / y, x))
RF_LOOP(to_tens_float64, double, double, *r = unless_infinite(round(x / y) * y, x))
RF_LOOP(to_tens_int64, int64_t, int64_t,
        overflow |= __builtin_mul_overflow(x / y + x % y * 2 / y, y, r))
RF_LOOP(to_tens_uint64, uint64_t, uint64_t,
        overflow |= __builtin_mul_overflow(x / y + x % y * 2 / y, y, r))
static const rf_loops to_tenths = {.float64 = to_tenths_float64};
static const rf_loops to_tens = {to_tens_int64, to_tens_uint64, .float64 = to_tens_float64};

static rf_status run_round(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_kind kind = rf_is_float(out->type) ? RF_FLOAT64 : rf_loop_kind(out->type);
    return rf_run_loop(call, kind, kind, out, error);
}

/* (x > 0) - (x < 0), so the sign of NaN is 0. */
static rf_status bind_sign(rf_bind_context *context)
{
    rf_bound_expr zero, sides[2];
    RF_TRY(rf_need_numbers(context, context->args));
    RF_TRY(rf_make_literal(context, RF_SYNTAX_NUMBER, "0", &zero));
    for (int i = 0; i < 2; i++) {
        RF_TRY(rf_apply_two(context, i ? "<" : ">", context->args[0], zero, &sides[i]));
        RF_TRY(rf_convert_items(context, &sides[i], rf_type_of(RF_INT8)));
    }
    return rf_apply(context, "-", sides, 2, &context->result);
}

static rf_status bind_isnan(rf_bind_context *context)
{
    RF_TRY(rf_need_numbers(context, context->args));
    return rf_apply_two(context, "!=", context->args[0], context->args[0], &context->result);
}

static rf_status bind_clip(rf_bind_context *context)
{
    static const char *const steps[] = {"at least", "at most"};
    context->result = context->args[0];
    RF_TRY(rf_need_numbers(context, &context->result));
    for (int i = 0; i < 2; i++) {
        rf_bound_expr args[] = {context->result, context->args[1 + i]};
        if (!rf_is_null_literal(&args[1]))
            RF_TRY(rf_apply(context, steps[i], args, 2, &context->result));
    }
    return RF_OK;
}

#define ARITHMETIC(arguments) bind_arithmetic, run_arithmetic, arguments, .passes_nulls = true

const rf_function rf_arithmetic_functions[] = {
    {"+", {0}, ARITHMETIC(2), .loops = &add, .variant = ADDS},
    {"-", {0}, ARITHMETIC(2), .loops = &subtract, .variant = SUBTRACTS},
    {"*", {0}, ARITHMETIC(2), .loops = &multiply},
    {"/", {0}, bind_division, run_arithmetic, 2, .passes_nulls = true, .loops = &divide},
    {"//", {0}, bind_division, run_division, 2, .passes_nulls = true, .loops = &quotient},
    {"%", {0}, bind_arithmetic, run_division, 2, .passes_nulls = true, .loops = &modulo},
    {"negate", {0}, ARITHMETIC(1), .loops = &negate},
    {"abs", {"x"}, ARITHMETIC(1), .loops = &absolute},
    {"sqrt", {"x"}, ARITHMETIC(1), .loops = &square_root},
    {"log", {"x"}, ARITHMETIC(1), .loops = &logarithm},
    {"log1p", {"x"}, ARITHMETIC(1), .loops = &logarithm_1p},
    {"exp", {"x"}, ARITHMETIC(1), .loops = &exponential},
    {"pow", {"x", "y"}, ARITHMETIC(2), .loops = &power},
    {"sin", {"x"}, ARITHMETIC(1), .loops = &sine},
    {"cos", {"x"}, ARITHMETIC(1), .loops = &cosine},
    {"floor", {"x"}, bind_floor, run_arithmetic, 1, .passes_nulls = true, .loops = &round_down},
    {"ceil", {"x"}, bind_floor, run_arithmetic, 1, .passes_nulls = true, .loops = &round_up},
    {"round", {"x", "digits=0"}, bind_round, run_round, 2, .passes_nulls = true, .loops = &to_tens},
    {"round to tens", {0}, NULL, run_round, 2, .passes_nulls = true, .loops = &to_tens},
    {"round to tenths", {0}, NULL, run_round, 2, .passes_nulls = true, .loops = &to_tenths},
    {"sign", {"x"}, .bind = bind_sign},
    {"isnan", {"x"}, .bind = bind_isnan},
    {"clip", {"x", "lo=null", "hi=null"}, .bind = bind_clip},
    {"at least", {0}, ARITHMETIC(2), .loops = &at_least},
    {"at most", {0}, ARITHMETIC(2), .loops = &at_most},
    {0},
};
