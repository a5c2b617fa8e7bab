/* case, if, coalesce, nullif, greatest and least. Each comes down to choices between two values.
 * While a branch is bound, the binder's guard says where it is taken: see expr/guard.h. */
#include "column/numbers.h"
#include "column/take.h"
#include "expr/guard.h"

enum { SEARCHED, SIMPLE, IF };
enum { GREATEST, LEAST };

/* ---- One choice ---- */

/* With a mask and not a branch, so that the loop is vectorised. */
#define BLEND(type, a_at, b_at)                                                                    \
    for (int64_t row = 0; row < rows; row++) {                                                     \
        const type mask = (type)(0 - (type)(flags[row] & known[row]));                             \
        ((type *)out)[row] =                                                                       \
            (type)((((const type *)a)[a_at] & mask) | (((const type *)b)[b_at] & ~mask));          \
    }

#define BLEND_STRIDES(type)                                                                        \
    if (a_varies && b_varies)                                                                      \
        BLEND(type, row, row)                                                                      \
    else if (a_varies)                                                                             \
        BLEND(type, row, 0)                                                                        \
    else if (b_varies)                                                                             \
        BLEND(type, 0, row)                                                                        \
    else                                                                                           \
        BLEND(type, 0, 0)

static void blend(const rf_column *condition, const void *restrict a, bool a_varies,
                  const void *restrict b, bool b_varies, int32_t width, void *restrict out)
{
    const uint8_t *flags = condition->values.data;
    const uint8_t *known = condition->valid.data ? condition->valid.data : flags;
    const int64_t rows = condition->length;
    if (width == 1) {
        BLEND_STRIDES(uint8_t)
    } else if (width == 2) {
        BLEND_STRIDES(uint16_t)
    } else if (width == 4) {
        BLEND_STRIDES(uint32_t)
    } else {
        BLEND_STRIDES(uint64_t)
    }
}

static rf_status choose_numbers(const rf_call *call, rf_column *out, rf_error *error)
{
    static const uint8_t present = 1;
    const rf_column *a = call->args[1], *b = call->args[2];
    const bool a_varies = rf_stride(call, 1), b_varies = rf_stride(call, 2);
    RF_TRY(rf_make_values(out, call->rows, error));
    blend(call->args[0], a->values.data, a_varies, b->values.data, b_varies, out->type->width,
          out->values.data);
    if (!a->valid.data && !b->valid.data)
        return RF_OK;
    RF_TRY(rf_buffer_reserve(&out->valid, (size_t)call->rows, 0, error));
    blend(call->args[0], a->valid.data ? a->valid.data : &present, a_varies && a->valid.data,
          b->valid.data ? b->valid.data : &present, b_varies && b->valid.data, 1, out->valid.data);
    return RF_OK;
}

static rf_status run_choice(const rf_call *call, rf_column *out, rf_error *error)
{
    if (rf_is_number(out->type) || rf_is_temporal(out->type))
        return choose_numbers(call, out, error);
    const rf_column *condition = call->args[0];
    rf_buffer room = {0};
    RF_TRY(rf_buffer_reserve(&room, (size_t)call->rows * sizeof(rf_span), 0, error));
    rf_span *spans = (rf_span *)room.data;
    for (int64_t row = 0; row < call->rows; row++) {
        const int arg = condition->values.data[row] && !rf_column_is_null(condition, row) ? 1 : 2;
        spans[row] = (rf_span){call->args[arg], row * rf_stride(call, arg), 1};
    }
    const rf_status status = rf_gather(out, spans, call->rows, error);
    rf_buffer_release(&room);
    return status;
}

/* null and [] stand for lists of any depth. */
static bool fits_depth(const rf_bound_expr *expr, int depth)
{
    const int own = rf_depth_of(expr->node->type);
    return own == depth || (own < depth && rf_leaf_of(expr)->kind == RF_NULL);
}

/* Whether `expr` can take the type of `other`, whose lists may have fixed lengths. */
static bool fits_shape(const rf_bound_expr *expr, const rf_bound_expr *other)
{
    const rf_type *type = expr->node->type, *wanted = other->node->type;
    const rf_column *constant = expr->node->constant;
    if (type->kind == RF_NULL || rf_type_equal(type, wanted))
        return true;
    return constant && rf_is_list(type) && wanted->kind == RF_FIXED_LIST &&
           rf_column_end(constant) == wanted->list_size &&
           rf_type_equal(rf_item_type(type), rf_item_type(wanted));
}

/* Gives two lists of one depth one type, which is a matrix only if both can be that. */
static rf_status unify_rows(const rf_bind_context *context, rf_bound_expr *both, int depth)
{
    const rf_type *type;
    RF_TRY(rf_unify_typed(context, both, 2, &type));
    for (int i = 0; i < 2; i++)
        if (rf_depth_of(both[i].node->type) == depth)
            RF_TRY(rf_convert_items(context, &both[i], type));
    for (int i = 0; i < 2; i++)
        if (fits_shape(&both[i], &both[1 - i]))
            return rf_convert(context, &both[i], both[1 - i].node->type);
    for (int level = 0; level < depth && type; level++)
        type = rf_type_list(rf_bind_arena(context), type);
    RF_TRY(rf_convert(context, &both[0], type));
    return rf_convert(context, &both[1], type);
}

/* A row's condition chooses between whole lists, and a list of conditions between their items. */
static rf_status bind_choice(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    RF_TRY(rf_need_booleans(context, &args[0]));
    RF_TRY(rf_broadcast(context, &args[0]));
    const int depth = (int)rf_max(rf_depth_of(args[1].node->type), rf_depth_of(args[2].node->type));
    if (depth == 0 || rf_is_sequence(args[0].node->type)) {
        RF_TRY(rf_unify(context, args + 1, 2));
        return rf_emit_mapped(context, rf_leaf_of(&args[1]), NULL, 0);
    }
    for (int i = 1; i < 3; i++)
        if (!fits_depth(&args[i], depth))
            return rf_refuse(context, &args[i], "a list, as its other value is");
    RF_TRY(unify_rows(context, args + 1, depth));
    context->function = rf_find_function("a choice of lists");
    return rf_emit(context, args[1].node->type, NULL, 0);
}

static rf_status choose(const rf_bind_context *context, rf_bound_expr condition, rf_bound_expr a,
                        rf_bound_expr b, rf_bound_expr *result)
{
    return rf_apply(context, "a choice", (rf_bound_expr[]){condition, a, b}, 3, result);
}

/* ---- case, if ---- */

/* The arguments are [subject,] condition, value, ..., and a last value. */
static rf_status narrow_case(rf_bind_context *context, int32_t arg, rf_guard *rest, rf_guard *next)
{
    const int32_t first = context->function->variant == SIMPLE;
    rf_bound_expr *condition = &context->args[arg];
    if (arg < first || (arg - first) % 2 == 1)
        return RF_OK;
    if (first)
        RF_TRY(rf_apply_two(context, "=", context->args[0], *condition, condition));
    RF_TRY(rf_need_booleans(context, condition));
    return rf_guard_split(context, *condition, *rest, next, rest);
}

static rf_status join_cases(rf_bind_context *context, const rf_bound_expr *args, int32_t cases,
                            rf_bound_expr *values)
{
    for (int32_t i = 0; i <= cases; i++)
        values[i] = args[2 * i + (i < cases)];
    const rf_type *leaf; /* Literals take the type of all the values, not only of the next. */
    RF_TRY(rf_unify_typed(context, values, cases + 1, &leaf));
    context->result = values[cases];
    for (int64_t i = cases - 1; i >= 0; i--)
        RF_TRY(choose(context, args[2 * i], values[i], context->result, &context->result));
    return RF_OK;
}

static rf_status bind_case(rf_bind_context *context)
{
    if (context->function->variant == IF && context->count != 3)
        return rf_fail(context->error, RF_INVALID,
                       "if needs three arguments. Write if(condition, value, other value).");
    const int32_t first = context->function->variant == SIMPLE;
    const int32_t cases = (context->count - first) / 2;
    rf_bound_expr *values = rf_alloc((size_t)cases + 1, sizeof *values);
    const rf_status status = values ? join_cases(context, context->args + first, cases, values)
                                    : rf_out_of_memory(context->error);
    rf_free(values);
    return status;
}

/* ---- coalesce, nullif ---- */

static rf_status narrow_coalesce(rf_bind_context *context, int32_t arg, rf_guard *rest,
                                 rf_guard *next)
{
    rf_bound_expr value = context->args[arg], missing;
    rf_guard present;
    RF_TRY(rf_apply(context, "is null", &value, 1, &missing));
    RF_TRY(rf_guard_split(context, missing, *rest, rest, &present));
    *next = *rest;
    return RF_OK;
}

/* After a list, a single value fills its items. It is then needed in every row, so it must not have
 * been computed for the rows of null lists alone. */
static rf_status check_fills(const rf_bind_context *context)
{
    int depth = -1;
    for (rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++) {
        const rf_expr_node *guard = arg->node->guard;
        if (depth < 0 && arg->node->type->kind != RF_NULL)
            depth = rf_depth_of(arg->node->type);
        if (depth >= 0 && !fits_depth(arg, depth) &&
            (rf_is_sequence(arg->node->type) || (guard && guard != context->binder->guard.rows)))
            return rf_refuse(context, arg, "values of one kind (fill_null fills a list's items)");
    }
    return RF_OK;
}

static rf_status bind_coalesce(rf_bind_context *context)
{
    rf_bound_expr *so_far = &context->result;
    RF_TRY(check_fills(context));
    const rf_type *leaf;
    RF_TRY(rf_unify_typed(context, context->args, context->count, &leaf));
    *so_far = context->args[0];
    for (rf_bound_expr *arg = context->args + 1; arg < context->args + context->count; arg++) {
        const int depth = rf_depth_of(so_far->node->type);
        rf_bound_expr missing;
        if (so_far->node->type->kind == RF_NULL) {
            *so_far = *arg;
        } else if (depth > 0 && fits_depth(arg, depth)) {
            RF_TRY(rf_apply(context, "is null", so_far, 1, &missing));
            RF_TRY(choose(context, missing, *arg, *so_far, so_far));
        } else {
            RF_TRY(rf_apply_two(context, "fill_null", *so_far, *arg, so_far));
        }
    }
    return RF_OK;
}

static rf_status bind_nullif(rf_bind_context *context)
{
    rf_bound_expr equal, null;
    RF_TRY(rf_apply_two(context, "=", context->args[0], context->args[1], &equal));
    RF_TRY(rf_make_literal(context, RF_SYNTAX_NULL, "null", &null));
    return choose(context, equal, null, context->args[0], &context->result);
}

/* ---- greatest, least ---- */

/* A null gives way to the other value, and NaN is above every number. */
static rf_status pick_extreme(const rf_bind_context *context, rf_bound_expr a, rf_bound_expr b,
                              rf_bound_expr *result)
{
    rf_bound_expr x, y, is_above, is_nan;
    RF_TRY(rf_broadcast(context, &a));
    RF_TRY(rf_broadcast(context, &b));
    RF_TRY(rf_apply_two(context, "fill_null", a, b, &x));
    RF_TRY(rf_apply_two(context, "fill_null", b, a, &y));
    RF_TRY(rf_apply_two(context, ">", x, y, &is_above));
    if (rf_is_float(rf_leaf_of(&x))) {
        RF_TRY(rf_apply_two(context, "!=", x, x, &is_nan));
        RF_TRY(rf_apply_two(context, "or", is_above, is_nan, &is_above));
    }
    return context->function->variant == GREATEST ? choose(context, is_above, x, y, result)
                                                  : choose(context, is_above, y, x, result);
}

static rf_status bind_extreme(rf_bind_context *context)
{
    RF_TRY(rf_unify(context, context->args, context->count));
    if (rf_leaf_of(context->args)->kind == RF_STRUCT)
        return rf_refuse(context, context->args, "values that have an order");
    context->result = context->args[0];
    for (int32_t i = 1; i < context->count; i++)
        RF_TRY(pick_extreme(context, context->result, context->args[i], &context->result));
    return RF_OK;
}

const rf_function rf_choice_functions[] = {
    {"a choice", {0}, bind_choice, run_choice, .mapped = 3},
    {"a choice of lists", .run = run_choice},
    {"case", {0}, bind_case, .variant = SEARCHED, .narrow = narrow_case},
    {"case with a subject", {0}, bind_case, .variant = SIMPLE, .narrow = narrow_case},
    {"if", {"..."}, bind_case, .variant = IF, .narrow = narrow_case},
    {"coalesce", {"..."}, bind_coalesce, .narrow = narrow_coalesce},
    {"nullif", {"x", "v"}, .bind = bind_nullif},
    {"greatest", {"..."}, bind_extreme, .variant = GREATEST},
    {"least", {"..."}, bind_extreme, .variant = LEAST},
    {0},
};
