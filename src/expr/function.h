/* A function is an entry in its family's table: `bind` checks a call's types when a dataset is
 * made, and `run` computes a column of it for each batch. */
#ifndef RF_EXPR_FUNCTION_H
#define RF_EXPR_FUNCTION_H

#include "base/random.h"
#include "column/value.h"
#include "expr/nearest.h"
#include "expr/node.h"

enum {
    RF_MAX_PARAMETERS = 9,
    RF_MAX_MAPPED = 3,
    RF_MAX_ROW_VALUES = 1 << 24 /* In a row of a matrix. */
};

/* For one step of an expression in one batch. */
#define RF_MAX_RESULT_BYTES (8 * RF_GIB)

typedef struct rf_bind_context rf_bind_context;

/* Where a branch is taken. NULL is everywhere. See expr/guard.h. */
typedef struct rf_guard {
    const rf_expr_node *rows;  /* A boolean that is never null. */
    const rf_expr_node *items; /* Lists of those. */
} rf_guard;

typedef struct rf_call {
    const rf_expr_node *node;
    const rf_column *const *args; /* A constant has one row. */
    int64_t rows;                 /* Above 0. */
    bool first_is_spare;          /* Nothing reads the first argument after this call. */
    const uint64_t *draw_keys;    /* One for each row, if the node draws. See rf_draw_state. */
} rf_call;

typedef struct rf_function {
    const char *name;
    /* "name" or "name=default". One called "table" or "edges" may be given a table's name, and a
     * first one called "..." stands for one or more. One called "x..." may be repeated, and its
     * repeats come after all other arguments. A function without arguments has
     * one, "". Operators and inner steps have none. */
    const char *parameters[RF_MAX_PARAMETERS];
    rf_status (*bind)(rf_bind_context *context);
    /* `out` has its type and no rows. The caller sets its length, and frees it on failure. */
    rf_status (*run)(const rf_call *call, rf_column *out, rf_error *error);

    /* The first `mapped` arguments are taken item by item: `run` sees their innermost values,
     * with a row's scalar repeated for each. */
    int mapped;
    /* A null argument gives a null. If the function is mapped, `out` comes with those marked. */
    bool passes_nulls;
    bool never_fails; /* If all but one argument are constant. See expr/pushdown.h. */
    bool keeps_rows;  /* It is not computed ahead when its arguments are constants. */
    bool expensive;   /* See rf_program_is_expensive. */
    bool spans_batch; /* A row's result depends on the call's other rows. */
    int learned;      /* The last parameters, which a preprocessor sets. */
    int variant;      /* For entries that share their code. */
    const struct rf_loops *loops;
    /* Sets `node->prepared`, once. */
    rf_status (*prepare)(rf_expr_node *node, rf_arena *arena, rf_error *error);
    /* For a function that does not need each argument in each row. It is called once argument `arg`
     * is bound, unless that is the last. It narrows `rest`, where the later ones may be needed, and
     * `next`, which starts as `rest`. */
    rf_status (*narrow)(rf_bind_context *context, int32_t arg, rf_guard *rest, rf_guard *next);
} rf_function;

/* Each ends with an entry that has no name. */
extern const rf_function rf_arithmetic_functions[], rf_logic_functions[], rf_shaping_functions[],
    rf_feature_functions[], rf_stack_functions[], rf_list_functions[], rf_reducing_functions[],
    rf_fitted_functions[], rf_membership_functions[], rf_random_functions[], rf_choice_functions[],
    rf_subscript_functions[], rf_rearranging_functions[], rf_vector_functions[],
    rf_text_functions[], rf_pattern_functions[], rf_time_functions[], rf_hash_functions[],
    rf_image_functions[];

const rf_function *rf_find_function(const char *name);
/* Offers the name of each function that can be called. */
void rf_offer_functions(rf_nearest *nearest);

/* Whether each item of its result follows from that item of its arguments. */
bool rf_takes_items(const rf_function *function);

/* Initialises `out` to the call's result. After a failure it is all zeros. `rows` may be 0. */
rf_status rf_evaluate(const rf_call *call, rf_column *out, rf_error *error);

/* ---- For kernels ---- */

static inline bool rf_is_sequence(const rf_type *type)
{
    return rf_is_list(type) || type->kind == RF_FIXED_LIST;
}

static inline int rf_depth_of(const rf_type *type)
{
    return rf_is_sequence(type) ? 1 + rf_depth_of(rf_item_type(type)) : 0;
}

/* The values inside all of a column's lists. */
static inline const rf_column *rf_leaf_column(const rf_column *column)
{
    while (rf_is_sequence(column->type))
        column = column->children;
    return column;
}

/* Row r of an argument is at r times this. */
static inline int64_t rf_stride(const rf_call *call, int32_t arg)
{
    return !call->node->args[arg]->constant;
}

/* The state from which rf_random_next gives a row's draws in this call. The function is not mapped,
 * and its `bind` set `draws`. */
static inline uint64_t rf_draw_state(const rf_call *call, int64_t row)
{
    return rf_derive(call->draw_keys[row], call->node->draw_salt);
}

/* The bytes of a row, without the contents of strings and lists. */
int64_t rf_fixed_bytes(const rf_type *type);
/* Fails if that many values are past RF_MAX_RESULT_BYTES. */
rf_status rf_check_result_size(const rf_type *type, rf_int128 count, rf_error *error);
/* Makes room for exactly `count` flat values. */
rf_status rf_make_values(rf_column *out, int64_t count, rf_error *error);
/* Makes room for the offsets of `rows` rows, and sets the first. */
rf_status rf_make_offsets(rf_column *out, int64_t rows, rf_error *error);
/* Makes `out`, which has no rows, the same as `from`, sharing its buffers. */
void rf_share(const rf_column *from, rf_column *out);
/* Marks as null the rows of `out` that `valid`, if it has data, marks. */
rf_status rf_merge_nulls(rf_column *out, const rf_buffer *valid, int64_t rows, rf_error *error);
/* Marks as null the rows of `out` in which one of the first `count` arguments is. */
rf_status rf_mark_nulls(const rf_call *call, int32_t count, rf_column *out, rf_error *error);
/* Goes one level into those of the first `count` arguments that are lists of the same kind as
 * `out`, whose nulls are marked, and gives `out` their offsets. `items` gets a column for each
 * argument with a row for each item. Those that had to be rearranged are in `made`, which the
 * caller frees. */
rf_status rf_open_lists(const rf_call *call, int32_t count, const rf_column **items,
                        rf_column *made, rf_column *out, rf_error *error);
/* Appends the first row of `from`, `count` times. */
rf_status rf_repeat(rf_column *out, const rf_column *from, int64_t count, rf_error *error);

#endif
