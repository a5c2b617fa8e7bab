/* What a function's `bind` works with: one call in the text, its arguments, and the type rules. */
#ifndef RF_EXPR_BIND_CONTEXT_H
#define RF_EXPR_BIND_CONTEXT_H

#include "expr/function.h"
#include "expr/graph.h"
#include "expr/syntax/syntax.h"

/* A node, and the text that it came from. */
typedef struct rf_bound_expr {
    const rf_expr_node *node;
    const rf_syntax *syntax; /* NULL for a default, or a step that the text does not show. */
    bool weak;               /* A literal, whose type is still open. */
} rf_bound_expr;

/* Shared by the contexts of one expression. */
typedef struct rf_binder {
    rf_graph *graph;
    const char *source;
    struct rf_fit_requests *requests; /* NULL unless a preprocessor is being fitted. */
    uint64_t draw_salts;              /* The generator of its calls' salts. */
    int32_t blamed;                   /* After a failure, where in `source` it lies, or -1. */
    bool casts_keep_unit;             /* See rf_scope. */
    bool lengths_differ;              /* The failure is about the lengths of matrices. */
    rf_guard guard;                   /* Of the branch that is being bound. */
    size_t first_node;                /* The number of nodes before this expression. */
} rf_binder;

struct rf_bind_context {
    rf_binder *binder;
    rf_error *error;
    const rf_function *function;
    const char *name;    /* Of the function that the user wrote. */
    rf_bound_expr *args; /* One for each parameter. `bind` may replace them, and drop the last. */
    int32_t count;
    rf_bound_expr result;
    bool draws; /* Set by `bind`, before rf_emit, for a call that uses rf_draw_state. */
};

/* ---- Making nodes ---- */

/* Sets the result to the function over the arguments as they now are. `type` may be NULL because
 * memory was short. */
rf_status rf_emit(rf_bind_context *context, const rf_type *type, const void *settings,
                  size_t settings_size);
/* The same for a mapped function, whose result has `item` inside its arguments' lists. */
rf_status rf_emit_mapped(rf_bind_context *context, const rf_type *item, const void *settings,
                         size_t settings_size);
/* Binds another function to `args`, which it may change. */
rf_status rf_apply(const rf_bind_context *context, const char *name, rf_bound_expr *args,
                   int32_t count, rf_bound_expr *result);

static inline rf_status rf_apply_two(const rf_bind_context *context, const char *name,
                                     rf_bound_expr a, rf_bound_expr b, rf_bound_expr *result)
{
    return rf_apply(context, name, (rf_bound_expr[]){a, b}, 2, result);
}

/* A struct's field, also inside lists. */
rf_status rf_bind_field(const rf_bind_context *context, rf_bound_expr owner, const char *name,
                        rf_bound_expr *result);

/* Each of these replaces the expression's node. */
rf_status rf_convert(const rf_bind_context *context, rf_bound_expr *expr, const rf_type *type);
rf_status rf_convert_items(const rf_bind_context *context, rf_bound_expr *expr,
                           const rf_type *item);
rf_status rf_drop_extensions(const rf_bind_context *context, rf_bound_expr *expr);
/* Gives a constant a row for each row. */
rf_status rf_broadcast(const rf_bind_context *context, rf_bound_expr *expr);

static inline void rf_swap_arguments(rf_bind_context *context)
{
    const rf_bound_expr first = context->args[0];
    context->args[0] = context->args[1];
    context->args[1] = first;
}

/* ---- Types ---- */

/* A list of `item` that is padded if `list` is. NULL when memory is short. */
const rf_type *rf_list_like(const rf_bind_context *context, const rf_type *list,
                            const rf_type *item);
/* The same for a list of either kind. `item` may be NULL. */
const rf_type *rf_sequence_like(const rf_bind_context *context, const rf_type *list,
                                const rf_type *item);
/* `type` with `leaf` inside its lists. NULL when memory is short. */
const rf_type *rf_with_leaf(const rf_bind_context *context, const rf_type *type,
                            const rf_type *leaf);
/* The type that holds both, as in NumPy, or NULL. */
const rf_type *rf_promote(const rf_type *a, const rf_type *b);
bool rf_is_numeric(const rf_type *type); /* Also decimals and the null type. */
bool rf_is_comparable(const rf_type *a, const rf_type *b);

static inline const rf_type *rf_leaf_of(const rf_bound_expr *expr)
{
    return rf_leaf_type(expr->node->type);
}

static inline rf_arena *rf_bind_arena(const rf_bind_context *context)
{
    return &context->binder->graph->arena;
}

/* Lets literals take the others' type, and finds the leaf type that holds all. */
rf_status rf_common_type(const rf_bind_context *context, rf_bound_expr *exprs, int32_t count,
                         const rf_type **leaf);
/* Converts the expressions' leaves to that type. */
rf_status rf_unify(const rf_bind_context *context, rf_bound_expr *exprs, int32_t count);
/* The same, except that null and [] stay as they are, since they stand for lists of any depth. */
rf_status rf_unify_typed(const rf_bind_context *context, rf_bound_expr *exprs, int32_t count,
                         const rf_type **leaf);

/* ---- Literals ---- */

/* A scalar literal, or a list of them. */
rf_status rf_bind_literal(const rf_bind_context *context, const rf_syntax *syntax,
                          rf_bound_expr *expr);
/* A scalar literal that the text does not show. */
rf_status rf_make_literal(const rf_bind_context *context, rf_syntax_kind kind, const char *text,
                          rf_bound_expr *expr);
/* Gives a weak expression the type `like`, if that is a float or holds it exactly. */
rf_status rf_adapt(const rf_bind_context *context, rf_bound_expr *expr, const rf_type *like);
/* Makes a constant list into one of `like`, with a null for each item that no value equals. */
rf_status rf_adapt_members(const rf_bind_context *context, rf_bound_expr *list,
                           const rf_type *like);
/* Makes the expression a list that has the rows of `from`. It takes `from`, also on failure. */
rf_status rf_make_list(const rf_bind_context *context, rf_column *from, rf_bound_expr *expr);

static inline bool rf_is_null_literal(const rf_bound_expr *expr)
{
    return expr->node->constant && expr->node->type->kind == RF_NULL;
}

/* ---- Checks ---- */

/* An expression as messages show it: its text and its type. */
typedef struct rf_expr_text {
    char text[256];
} rf_expr_text;

rf_expr_text rf_describe(const rf_bind_context *context, const rf_bound_expr *expr);
/* Fails at the expression: "<function> needs <wanted>, but got <expression>." */
rf_status rf_refuse(const rf_bind_context *context, const rf_bound_expr *expr, const char *wanted);

/* Also makes decimals and the null type float64. */
rf_status rf_need_numbers(const rf_bind_context *context, rf_bound_expr *expr);
/* These also give the values one type: bool, int64 or string. */
rf_status rf_need_booleans(const rf_bind_context *context, rf_bound_expr *expr);
rf_status rf_need_integers(const rf_bind_context *context, rf_bound_expr *expr);
rf_status rf_need_strings(const rf_bind_context *context, rf_bound_expr *expr);
/* Also gives a constant rows. */
rf_status rf_need_list(const rf_bind_context *context, rf_bound_expr *expr);
rf_status rf_need_table(const rf_bind_context *context, const rf_bound_expr *expr);
rf_status rf_need_integer(const rf_bind_context *context, int32_t arg, int64_t least, int64_t most,
                          int64_t *integer);
rf_status rf_need_real(const rf_bind_context *context, int32_t arg, double *real);
/* `choices` ends with NULL. */
rf_status rf_need_choice(const rf_bind_context *context, int32_t arg, const char *const *choices,
                         int *choice);

#endif
