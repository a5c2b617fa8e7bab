/* Values among those of a table or a constant list: in and index_of. */
#include "expr/functions/membership.h"

#include <stdlib.h>

#include "column/keys.h"
#include "expr/bind_context.h"

/* A map from each member to its first position, from 1. */
static rf_status prepare_members(rf_expr_node *node, rf_arena *arena, rf_error *error)
{
    const rf_column *members = node->args[1]->constant->children;
    rf_map *positions = rf_arena_alloc(arena, 1, sizeof *positions);
    if (!positions)
        return rf_out_of_memory(error);
    positions->arena = arena;
    node->prepared = positions;
    RF_TRY(rf_map_reserve(positions, (size_t)members->length, error));
    return rf_map_add_column(positions, members, 1, RF_NAN_IS_NO_KEY, error);
}

typedef struct member {
    const rf_column *list;
    int64_t row;
} member;

/* A row group's bounds are looked up among the members in order. */
typedef struct member_set {
    rf_map positions; /* First, as prepare_members has it. */
    member *sorted;   /* Without nulls and NaNs. */
    size_t count;
} member_set;

static int compare_members(const void *left, const void *right)
{
    const member *a = left, *b = right;
    const rf_value ours = rf_value_at(a->list, a->row), theirs = rf_value_at(b->list, b->row);
    const rf_ordering order = rf_value_order(&ours, &theirs);
    return (order == RF_GREATER) - (order == RF_LESS);
}

static rf_status prepare_set(rf_expr_node *node, rf_arena *arena, rf_error *error)
{
    const rf_column *list = node->args[1]->constant->children;
    RF_TRY(prepare_members(node, arena, error));
    member_set *set = rf_arena_alloc(arena, 1, sizeof *set);
    if (!set || !(set->sorted = rf_arena_alloc(arena, (size_t)list->length + 1, sizeof(member))))
        return rf_out_of_memory(error);
    set->positions = *(const rf_map *)node->prepared;
    node->prepared = set;
    for (int64_t row = 0; row < list->length; row++) {
        const rf_value value = rf_value_at(list, row);
        if (rf_value_order(&value, &value) == RF_EQUAL)
            set->sorted[set->count++] = (member){list, row};
    }
    qsort(set->sorted, set->count, sizeof(member), compare_members);
    return RF_OK;
}

bool rf_has_member_between(const rf_expr_node *call, const rf_value *least, const rf_value *most)
{
    const member_set *set = call->prepared;
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const rf_value value = rf_value_at(set->sorted[middle].list, set->sorted[middle].row);
        if (rf_value_order(&value, least) == RF_LESS)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == set->count)
        return false;
    const rf_value first = rf_value_at(set->sorted[low].list, set->sorted[low].row);
    return rf_value_order(&first, most) != RF_GREATER;
}

/* With a null in the list, a value that is not found gives null: "x in (...) or null". */
static rf_status bind_in(rf_bind_context *context)
{
    rf_bound_expr *list = &context->args[1];
    RF_TRY(rf_need_table(context, list));
    const bool has_null = rf_column_null_count(&list->node->constant->children[0]) > 0;
    if (rf_leaf_of(&context->args[0])->kind == RF_NULL)
        RF_TRY(rf_convert_items(context, &context->args[0], rf_leaf_of(list)));
    RF_TRY(rf_adapt_members(context, list, rf_leaf_of(&context->args[0])));
    RF_TRY(rf_emit_mapped(context, rf_type_of(RF_BOOL), NULL, 0));
    if (!has_null)
        return RF_OK;
    rf_bound_expr either[2] = {context->result};
    RF_TRY(rf_bind_literal(context, &(rf_syntax){RF_SYNTAX_NULL, .text = "null"}, &either[1]));
    either[1].syntax = NULL;
    return rf_apply(context, "or", either, 2, &context->result);
}

static rf_status run_in(const rf_call *call, rf_column *out, rf_error *error)
{
    enum { BLOCK = 256 };
    RF_TRY(rf_make_values(out, call->rows, error));
    for (int64_t first = 0; first < call->rows; first += BLOCK) {
        const int64_t count = rf_min(BLOCK, call->rows - first);
        int64_t positions[BLOCK];
        rf_map_find_column(call->node->prepared, call->args[0], first, count, RF_NAN_IS_NO_KEY,
                           positions);
        for (int64_t i = 0; i < count; i++)
            out->values.data[first + i] = positions[i] > 0;
    }
    return RF_OK;
}

static rf_status bind_index_of(rf_bind_context *context)
{
    RF_TRY(rf_need_table(context, &context->args[1]));
    if (rf_leaf_of(&context->args[0])->kind == RF_NULL)
        RF_TRY(rf_convert_items(context, &context->args[0], rf_leaf_of(&context->args[1])));
    RF_TRY(rf_adapt_members(context, &context->args[1], rf_leaf_of(&context->args[0])));
    return rf_emit_mapped(context, rf_type_of(RF_INT64), NULL, 0);
}

static rf_status run_index_of(const rf_call *call, rf_column *out, rf_error *error)
{
    RF_TRY(rf_make_values(out, call->rows, error));
    int64_t *positions = out->values.int64s;
    rf_map_find_column(call->node->prepared, call->args[0], 0, call->rows, RF_NAN_IS_NO_KEY,
                       positions);
    for (int64_t row = 0, rows = call->rows; row < rows; row++)
        positions[row] = rf_max(positions[row], 0);
    return RF_OK;
}

const rf_function rf_membership_functions[] = {
    {"in",
     {0},
     bind_in,
     run_in,
     1,
     .passes_nulls = true,
     .prepare = prepare_set,
     .never_fails = true},
    {"index_of",
     {"x", "table"},
     bind_index_of,
     run_index_of,
     1,
     .prepare = prepare_members,
     .never_fails = true},
    {0},
};
