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
    RF_MAX_MAPPED = 2,
    RF_MAX_ROW_VALUES = 1 << 24 /* In a row of a matrix. */
};

/* For one step of an expression in one batch. */
#define RF_MAX_RESULT_BYTES (8 * RF_GIB)

typedef struct rf_bind_context rf_bind_context;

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
     * first one called "..." stands for one or more. A function without arguments has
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
    bool keeps_rows;  /* It is not computed ahead when its arguments are constants. */
    bool expensive;   /* See rf_program_is_expensive. */
    bool spans_batch; /* A row's result depends on the call's other rows. */
    int learned;      /* The last parameters, which a preprocessor sets. */
    int variant;      /* For entries that share their code. */
    const struct rf_loops *loops;
    /* Sets `node->prepared`, once. */
    rf_status (*prepare)(rf_expr_node *node, rf_arena *arena, rf_error *error);
} rf_function;

/* Each ends with an entry that has no name. */
extern const rf_function rf_arithmetic_functions[], rf_logic_functions[], rf_shaping_functions[],
    rf_feature_functions[], rf_stack_functions[], rf_list_functions[], rf_reducing_functions[],
    rf_fitted_functions[], rf_membership_functions[], rf_random_functions[], rf_image_functions[];

const rf_function *rf_find_function(const char *name);
/* Offers the name of each function that can be called. */
void rf_offer_functions(rf_nearest *nearest);

/* Initialises `out` to the call's result. After a failure it is all zeros. `rows` may be 0. */
rf_status rf_evaluate(const rf_call *call, rf_column *out, rf_error *error);

/* ---- For kernels ---- */

static inline bool rf_is_sequence(const rf_type *type)
{
    return rf_is_list(type) || type->kind == RF_FIXED_LIST;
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
/* Makes `out`, which has no rows, the same as `from`, sharing its buffers. */
void rf_share(const rf_column *from, rf_column *out);
/* Marks as null the rows of `out` that `valid`, if it has data, marks. */
rf_status rf_merge_nulls(rf_column *out, const rf_buffer *valid, int64_t rows, rf_error *error);
/* Appends the first row of `from`, `count` times. */
rf_status rf_repeat(rf_column *out, const rf_column *from, int64_t count, rf_error *error);

#endif
