#include "expr/bind_context.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"
#include "column/cast.h"
#include "column/dense.h"
#include "column/extension.h"
#include "column/numbers.h"

/* ---- Making nodes ---- */

/* Returns more than the limit if the type is past it. */
static int64_t row_values(const rf_type *type)
{
    if (type->kind != RF_FIXED_LIST)
        return 1;
    return rf_min(type->list_size * row_values(rf_item_type(type)), RF_MAX_ROW_VALUES + 1);
}

static int nesting(const rf_type *type)
{
    int deepest = 0;
    for (int32_t i = 0; i < type->field_count; i++)
        deepest = (int)rf_max(deepest, 1 + nesting(type->fields[i].type));
    return deepest;
}

static rf_status check_limits(const rf_bind_context *context, const rf_type *type)
{
    if (!type)
        return rf_out_of_memory(context->error);
    if (nesting(type) >= RF_MAX_NESTING)
        return rf_fail(context->error, RF_INVALID, "the nesting of lists is past the limit of %d.",
                       RF_MAX_NESTING - 1);
    if (row_values(type) > RF_MAX_ROW_VALUES)
        return rf_fail(context->error, RF_INVALID,
                       "a row of %s is past the output size limit of %d values.",
                       rf_type_name(type).text, RF_MAX_ROW_VALUES);
    return RF_OK;
}

static bool is_constant_call(const rf_expr_node *node)
{
    bool constant =
        !node->function->keeps_rows && !node->draw_salt && node->arg_count <= RF_MAX_PARAMETERS;
    for (int32_t i = 0; i < node->arg_count; i++)
        constant = constant && node->args[i]->constant;
    return constant;
}

static rf_status fold(rf_bind_context *context)
{
    const rf_expr_node *node = context->result.node;
    const rf_column *args[RF_MAX_PARAMETERS];
    for (int32_t i = 0; i < node->arg_count; i++)
        args[i] = node->args[i]->constant;
    rf_column value;
    RF_TRY(rf_evaluate(&(rf_call){node, args, .rows = 1}, &value, context->error));
    return rf_graph_add_constant(context->binder->graph, &value, &context->result.node,
                                 context->error);
}

/* A call that the expression already makes in every row needs no guard. */
static const rf_expr_node *guard_for(const rf_binder *binder, const rf_expr_node *call)
{
    if (!binder->guard.rows || call->function->spans_batch)
        return NULL;
    const rf_expr_node *made = rf_graph_find(binder->graph, call);
    const bool runs = made && (size_t)made->id >= binder->first_node;
    return runs ? NULL : binder->guard.rows;
}

rf_status rf_emit(rf_bind_context *context, const rf_type *type, const void *settings,
                  size_t settings_size)
{
    RF_TRY(check_limits(context, type));
    const rf_expr_node **args =
        (const rf_expr_node **)rf_alloc((size_t)context->count, sizeof(void *));
    if (!args)
        return rf_out_of_memory(context->error);
    for (int32_t i = 0; i < context->count; i++)
        args[i] = context->args[i].node;
    rf_expr_node like = {type,           context->function, args,
                         context->count, settings,          .settings_size = settings_size};
    if (context->draws)
        like.draw_salt = rf_random_next(&context->binder->draw_salts) | 1;
    like.guard = guard_for(context->binder, &like);
    const rf_status status =
        rf_graph_add(context->binder->graph, &like, &context->result.node, context->error);
    rf_free((void *)args);
    RF_TRY(status);
    return is_constant_call(context->result.node) ? fold(context) : RF_OK;
}

const rf_type *rf_list_like(const rf_bind_context *context, const rf_type *list,
                            const rf_type *item)
{
    rf_type *made = (rf_type *)rf_type_list(rf_bind_arena(context), item);
    if (made)
        made->padded = list->padded;
    return made;
}

const rf_type *rf_sequence_like(const rf_bind_context *context, const rf_type *list,
                                const rf_type *item)
{
    if (!item)
        return NULL;
    if (list->kind == RF_FIXED_LIST)
        return rf_type_fixed_list(rf_bind_arena(context), item, list->list_size);
    return rf_list_like(context, list, item);
}

const rf_type *rf_with_leaf(const rf_bind_context *context, const rf_type *type,
                            const rf_type *leaf)
{
    if (!rf_is_sequence(type))
        return leaf;
    return rf_sequence_like(context, type, rf_with_leaf(context, rf_item_type(type), leaf));
}

/* `type`, with a fixed size at each level where `other` has one. */
static const rf_type *fixed_like(const rf_bind_context *context, const rf_type *type,
                                 const rf_type *other)
{
    if (!rf_is_sequence(type) || !rf_is_sequence(other))
        return type;
    const rf_type *item = fixed_like(context, rf_item_type(type), rf_item_type(other));
    if (item == rf_item_type(type) && (rf_is_list(other) || !rf_is_list(type)))
        return type;
    return rf_sequence_like(context, rf_is_list(type) ? other : type, item);
}

/* Of the outermost list, or -1 if rows may differ. */
static int64_t known_length(const rf_expr_node *node)
{
    if (node->type->kind == RF_FIXED_LIST)
        return node->type->list_size;
    const bool known =
        rf_is_list(node->type) && node->constant && !rf_column_is_null(node->constant, 0);
    return known ? rf_column_end(node->constant) : -1;
}

static rf_status refuse_lengths(const rf_bind_context *context, const rf_bound_expr *a,
                                const rf_bound_expr *b)
{
    context->binder->lengths_differ = true;
    return rf_fail(context->error, RF_INVALID, "%s and %s have unequal lengths.",
                   rf_describe(context, a).text, rf_describe(context, b).text);
}

/* Gives two arguments the same kinds of list. */
static rf_status match_shapes(const rf_bind_context *context, rf_bound_expr *a, rf_bound_expr *b)
{
    const int64_t a_length = known_length(a->node), b_length = known_length(b->node);
    if (a_length >= 0 && b_length >= 0 && a_length != b_length)
        return refuse_lengths(context, a, b);
    RF_TRY(rf_convert(context, a, fixed_like(context, a->node->type, b->node->type)));
    RF_TRY(rf_convert(context, b, fixed_like(context, b->node->type, a->node->type)));
    const rf_type *in_a = a->node->type, *in_b = b->node->type;
    for (; rf_is_sequence(in_a) && rf_is_sequence(in_b);
         in_a = rf_item_type(in_a), in_b = rf_item_type(in_b))
        if (in_a->list_size != in_b->list_size)
            return refuse_lengths(context, a, b);
    return RF_OK;
}

rf_status rf_emit_mapped(rf_bind_context *context, const rf_type *item, const void *settings,
                         size_t settings_size)
{
    rf_bound_expr *args = context->args;
    const int64_t mapped = rf_min(context->function->mapped, context->count);
    for (int i = 0; i < mapped; i++)
        for (int other = 0; other < mapped; other++)
            RF_TRY(i == other ? RF_OK : match_shapes(context, &args[i], &args[other]));
    const rf_type *shape = args[0].node->type;
    for (int i = 0; i < mapped; i++) {
        if (rf_depth_of(args[i].node->type) > rf_depth_of(shape))
            shape = args[i].node->type;
        if (rf_is_sequence(args[i].node->type))
            RF_TRY(rf_broadcast(context, &args[i]));
    }
    return rf_emit(context, rf_with_leaf(context, shape, item), settings, settings_size);
}

static rf_bind_context inner_context(const rf_bind_context *context, const char *name,
                                     rf_bound_expr *args, int32_t count)
{
    const rf_function *function = rf_find_function(name);
    assert(function);
    return (rf_bind_context){context->binder, context->error, function,
                             context->name,   args,           .count = count};
}

rf_status rf_apply(const rf_bind_context *context, const char *name, rf_bound_expr *args,
                   int32_t count, rf_bound_expr *result)
{
    rf_bind_context inner = inner_context(context, name, args, count);
    RF_TRY(inner.function->bind(&inner));
    *result = (rf_bound_expr){inner.result.node, .weak = inner.result.weak};
    return RF_OK;
}

static rf_status replace(const rf_bind_context *context, const char *name, rf_bound_expr *expr,
                         const rf_type *type)
{
    rf_bind_context inner = inner_context(context, name, expr, 1);
    RF_TRY(rf_emit(&inner, type, NULL, 0));
    *expr = (rf_bound_expr){inner.result.node, expr->syntax, false};
    return RF_OK;
}

rf_status rf_convert(const rf_bind_context *context, rf_bound_expr *expr, const rf_type *type)
{
    if (!type)
        return rf_out_of_memory(context->error);
    if (rf_type_equal(expr->node->type, type))
        return RF_OK;
    const rf_status status =
        rf_can_cast(expr->node->type, type)
            ? replace(context, "cast", expr, type)
            : rf_fail(context->error, RF_INVALID, "cannot cast %s to %s.",
                      rf_describe(context, expr).text, rf_type_name(type).text);
    if (status == RF_INVALID && rf_type_equal(rf_leaf_of(expr), rf_leaf_type(type)))
        context->binder->lengths_differ = true;
    return status;
}

rf_status rf_convert_items(const rf_bind_context *context, rf_bound_expr *expr, const rf_type *item)
{
    if (rf_type_equal(rf_leaf_of(expr), item))
        return RF_OK;
    return rf_convert(context, expr, rf_with_leaf(context, expr->node->type, item));
}

rf_status rf_drop_extensions(const rf_bind_context *context, rf_bound_expr *expr)
{
    const rf_type *plain = rf_type_without_extensions(rf_bind_arena(context), expr->node->type);
    return plain == expr->node->type ? RF_OK : replace(context, "cast", expr, plain);
}

rf_status rf_broadcast(const rf_bind_context *context, rf_bound_expr *expr)
{
    return expr->node->constant ? replace(context, "each row", expr, expr->node->type) : RF_OK;
}

/* ---- Types ---- */

bool rf_is_numeric(const rf_type *type)
{
    return rf_is_number(type) || type->kind == RF_DECIMAL || type->kind == RF_NULL;
}

static const rf_type *promote_numbers(const rf_type *a, const rf_type *b)
{
    if (a->kind > b->kind)
        return promote_numbers(b, a);
    if (a->kind == RF_BOOL || rf_is_float(a) ||
        (!rf_is_float(b) && rf_is_signed(a) == rf_is_signed(b)))
        return b;
    /* A float or a signed type holds the integers of half its width. */
    const rf_type *kept = rf_is_float(b) ? b : a, *held = rf_is_float(b) ? a : b;
    const int32_t width = (int32_t)rf_max(kept->width, 2 * (int64_t)held->width);
    if (width > 8)
        return rf_type_of(RF_FLOAT64);
    return rf_type_of((rf_is_float(b) ? RF_FLOAT16 : RF_INT16) + width / 4);
}

static const rf_type *promote_times(const rf_type *a, const rf_type *b)
{
    if (a->kind == RF_DATE || b->kind == RF_DATE)
        return a->kind == RF_TIMESTAMP ? a : b->kind == RF_TIMESTAMP ? b : NULL;
    return a->kind != b->kind ? NULL : a->unit >= b->unit ? a : b;
}

const rf_type *rf_promote(const rf_type *a, const rf_type *b)
{
    if (b->kind == RF_NULL || rf_type_equal(a, b))
        return a;
    if (a->kind == RF_NULL)
        return b;
    if (rf_is_number(a) && rf_is_number(b))
        return promote_numbers(a, b);
    if (rf_is_numeric(a) && rf_is_numeric(b))
        return rf_type_of(RF_FLOAT64);
    if (rf_holds_bytes(a) && rf_holds_bytes(b))
        return rf_type_of(a->kind == b->kind && a->kind == RF_STRING ? RF_STRING : RF_BINARY);
    return rf_is_temporal(a) && rf_is_temporal(b) ? promote_times(a, b) : NULL;
}

bool rf_is_comparable(const rf_type *a, const rf_type *b)
{
    return a->kind <= RF_BINARY && b->kind <= RF_BINARY && rf_promote(a, b);
}

enum { FLOATS, OTHER_COLUMNS, LITERALS };

/* As in NumPy, floats come first: int8 and uint8 each fit a float16, though int16 does not. */
static int priority_of(const rf_bound_expr *expr)
{
    return expr->weak ? LITERALS : rf_is_float(rf_leaf_of(expr)) ? FLOATS : OTHER_COLUMNS;
}

rf_status rf_common_type(const rf_bind_context *context, rf_bound_expr *exprs, int32_t count,
                         const rf_type **leaf)
{
    const rf_type *common = rf_type_of(RF_NULL);
    const rf_bound_expr *first = NULL;
    for (int priority = FLOATS; priority <= LITERALS; priority++) {
        const rf_type *strong = common;
        for (rf_bound_expr *expr = exprs; expr < exprs + count; expr++) {
            if (priority_of(expr) != priority)
                continue;
            RF_TRY(rf_adapt(context, expr, strong));
            first = common->kind == RF_NULL ? expr : first;
            common = rf_promote(common, rf_leaf_of(expr));
            if (!common)
                return rf_fail(context->error, RF_INVALID, "%s cannot combine %s with %s.",
                               context->name, rf_describe(context, first).text,
                               rf_describe(context, expr).text);
        }
    }
    *leaf = common;
    return RF_OK;
}

rf_status rf_unify(const rf_bind_context *context, rf_bound_expr *exprs, int32_t count)
{
    const rf_type *leaf;
    RF_TRY(rf_common_type(context, exprs, count, &leaf));
    for (int32_t i = 0; i < count; i++)
        RF_TRY(rf_convert_items(context, &exprs[i], leaf));
    return RF_OK;
}

rf_status rf_unify_typed(const rf_bind_context *context, rf_bound_expr *exprs, int32_t count,
                         const rf_type **leaf)
{
    for (int32_t i = 0; i < count; i++)
        exprs[i].weak = exprs[i].weak && rf_leaf_of(&exprs[i])->kind != RF_NULL;
    RF_TRY(rf_common_type(context, exprs, count, leaf));
    for (int32_t i = 0; i < count; i++)
        if (rf_leaf_of(&exprs[i])->kind != RF_NULL)
            RF_TRY(rf_convert_items(context, &exprs[i], *leaf));
    return RF_OK;
}

/* ---- Checks ---- */

rf_expr_text rf_describe(const rf_bind_context *context, const rf_bound_expr *expr)
{
    enum { SHOWN = 80 };
    rf_expr_text out;
    const char *text = "a value";
    int length = (int)strlen(text), shown;
    if (expr->syntax) {
        text = context->binder->source + expr->syntax->start;
        length = expr->syntax->end - expr->syntax->start;
    }
    for (shown = (int)rf_min(length, SHOWN); shown > 0 && rf_utf8_continues(text[shown]);)
        shown--;
    snprintf(out.text, sizeof out.text, "%.*s%s (%s)", shown, text, shown < length ? "..." : "",
             rf_type_name(expr->node->type).text);
    return out;
}

rf_status rf_refuse(const rf_bind_context *context, const rf_bound_expr *expr, const char *wanted)
{
    if (expr->syntax)
        context->binder->blamed = expr->syntax->start;
    return rf_fail(context->error, RF_INVALID, "%s needs %s, but got %s.%s", context->name, wanted,
                   rf_describe(context, expr).text,
                   rf_is_spark_vector(rf_leaf_of(expr))
                       ? " For a Spark ML vector v of length n, use dense(v, n)."
                       : "");
}

rf_status rf_need_booleans(const rf_bind_context *context, rf_bound_expr *expr)
{
    if (rf_leaf_of(expr)->kind > RF_BOOL)
        return rf_refuse(context, expr, "booleans");
    return rf_convert_items(context, expr, rf_type_of(RF_BOOL));
}

rf_status rf_need_integers(const rf_bind_context *context, rf_bound_expr *expr)
{
    if (!rf_is_integer(rf_leaf_of(expr)) && rf_leaf_of(expr)->kind != RF_NULL)
        return rf_refuse(context, expr, "integers");
    return rf_convert_items(context, expr, rf_type_of(RF_INT64));
}

rf_status rf_need_strings(const rf_bind_context *context, rf_bound_expr *expr)
{
    const rf_type *type = rf_leaf_of(expr);
    if (type->kind != RF_STRING && type->kind != RF_NULL)
        return rf_refuse(context, expr,
                         rf_holds_bytes(type) || rf_is_integer(type)
                             ? "strings, as from cast(x as string)"
                             : "strings");
    return rf_convert_items(context, expr, rf_type_of(RF_STRING));
}

rf_status rf_need_numbers(const rf_bind_context *context, rf_bound_expr *expr)
{
    if (!rf_is_numeric(rf_leaf_of(expr)))
        return rf_refuse(context, expr, "numbers");
    if (rf_is_number(rf_leaf_of(expr)))
        return RF_OK;
    return rf_convert_items(context, expr, rf_type_of(RF_FLOAT64));
}

rf_status rf_need_list(const rf_bind_context *context, rf_bound_expr *expr)
{
    if (expr->node->type->kind == RF_NULL)
        RF_TRY(rf_convert(context, expr, rf_type_list(rf_bind_arena(context), expr->node->type)));
    if (!rf_is_sequence(expr->node->type))
        return rf_refuse(context, expr, "a list");
    return rf_broadcast(context, expr);
}

rf_status rf_need_table(const rf_bind_context *context, const rf_bound_expr *expr)
{
    if (expr->node->constant && rf_is_sequence(expr->node->type))
        return RF_OK;
    return rf_refuse(context, expr, "a table or a [list] of constants");
}

static rf_value constant_of(const rf_bound_expr *expr)
{
    const rf_column *constant = expr->node->constant;
    return constant && constant->type->kind <= RF_BINARY ? rf_value_at(constant, 0) : (rf_value){0};
}

static rf_status refuse_setting(const rf_bind_context *context, int32_t arg, const char *wanted)
{
    char text[200];
    const char *parameter = context->function->parameters[arg];
    snprintf(text, sizeof text, "%.*s to be %s", (int)strcspn(parameter, "="), parameter, wanted);
    rf_refuse(context, &context->args[arg], text);
    return RF_INVALID;
}

rf_status rf_need_integer(const rf_bind_context *context, int32_t arg, int64_t least, int64_t most,
                          int64_t *integer)
{
    const rf_value value = constant_of(&context->args[arg]);
    if (rf_value_store(&value, rf_type_of(RF_INT64), integer) == RF_EXACT && *integer >= least &&
        *integer <= most)
        return RF_OK;
    char wanted[100];
    snprintf(wanted, sizeof wanted, "a constant integer from %" PRId64 " to the limit of %" PRId64,
             least, most);
    return refuse_setting(context, arg, wanted);
}

rf_status rf_need_real(const rf_bind_context *context, int32_t arg, double *real)
{
    const rf_value value = constant_of(&context->args[arg]);
    if (rf_value_store(&value, rf_type_of(RF_FLOAT64), real) != RF_UNREPRESENTABLE &&
        isfinite(*real))
        return RF_OK;
    return refuse_setting(context, arg, "a finite constant");
}

rf_status rf_need_choice(const rf_bind_context *context, int32_t arg, const char *const *choices,
                         int *choice)
{
    const rf_value value = constant_of(&context->args[arg]);
    char wanted[100] = "";
    for (int i = 0; choices[i]; i++) {
        *choice = i;
        if (value.kind == RF_VALUE_BYTES && value.size == strlen(choices[i]) &&
            memcmp(value.bytes, choices[i], value.size) == 0)
            return RF_OK;
        const size_t used = strlen(wanted);
        snprintf(wanted + used, sizeof wanted - used, "%s'%s'", i ? " or " : "", choices[i]);
    }
    return refuse_setting(context, arg, wanted);
}
