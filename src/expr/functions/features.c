/* Values to ids and ids to rows: bucketize and lookup. */
#include <inttypes.h>

#include "column/numbers.h"
#include "column/take.h"
#include "expr/bind_context.h"
#include "expr/functions/loops.h"

static bool ascends(const rf_column *edges)
{
    for (int64_t i = 0; i < edges->length; i++) {
        const rf_value before = rf_value_at(edges, rf_max(i - 1, 0)), edge = rf_value_at(edges, i);
        if (!(rf_value_order(&before, &edge) & (RF_LESS | RF_EQUAL)))
            return false;
    }
    return true;
}

static rf_status bind_bucketize(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    RF_TRY(rf_need_table(context, &args[1]));
    if (!rf_is_temporal(rf_leaf_of(&args[0])))
        RF_TRY(rf_need_numbers(context, &args[0]));
    if (rf_is_sequence(rf_item_type(args[1].node->type)))
        return rf_refuse(context, &args[1], "a list of edges");
    const rf_type *type;
    RF_TRY(rf_common_type(context, args, 2, &type));
    const rf_type *wide = rf_type_of(rf_is_float(type) ? RF_FLOAT64 : rf_loop_kind(type));
    for (int i = 0; i < 2; i++) {
        if (rf_is_temporal(type))
            RF_TRY(rf_convert_items(context, &args[i], type));
        RF_TRY(rf_convert_items(context, &args[i], wide));
    }
    if (!ascends(args[1].node->constant->children))
        return rf_refuse(context, &args[1], "edges in ascending order");
    return rf_emit_mapped(context, rf_type_of(RF_INT64), NULL, 0);
}

/* Counts the edges that are not above the value, without branches. NaN is above every edge. */
#define COUNT_EDGES(type)                                                                          \
    for (int64_t row = 0; row < call->rows; row++) {                                               \
        const type value = ((const type *)x->values.data)[row];                                    \
        const type *edge = (const type *)edges->values.data;                                       \
        int64_t below = 0;                                                                         \
        for (int64_t left = edges->length + 1; left > 1; left -= left / 2)                         \
            below += value < edge[below + left / 2 - 1] ? 0 : left / 2;                            \
        out->values.int64s[row] = below;                                                           \
    }

static rf_status run_bucketize(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *x = call->args[0], *edges = call->args[1]->children;
    RF_TRY(rf_make_values(out, call->rows, error));
    if (rf_is_float(x->type))
        COUNT_EDGES(double)
    else if (x->type->kind == RF_UINT64)
        COUNT_EDGES(uint64_t)
    else
        COUNT_EDGES(int64_t)
    return RF_OK;
}

static rf_status bind_lookup(rf_bind_context *context)
{
    const rf_type *type = rf_leaf_of(&context->args[0]);
    if (!rf_is_integer(type) && type->kind > RF_BOOL)
        return rf_refuse(context, &context->args[0],
                         "integers (index_of turns other values into them)");
    RF_TRY(rf_need_table(context, &context->args[1]));
    RF_TRY(rf_convert_items(context, &context->args[0], rf_type_of(RF_INT64)));
    return rf_emit_mapped(context, rf_item_type(context->args[1].node->type), NULL, 0);
}

static rf_status check_ids(const rf_column *ids, int64_t count, rf_error *error)
{
    for (int64_t row = 0; row < ids->length; row++)
        if ((uint64_t)ids->values.int64s[row] >= (uint64_t)count && !rf_column_is_null(ids, row))
            return rf_fail(error, RF_INVALID,
                           "lookup got %" PRId64 ", which is out of range for a table of %" PRId64
                           " rows.",
                           ids->values.int64s[row], count);
    return RF_OK;
}

static rf_status run_lookup(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *ids = call->args[0], *table = call->args[1]->children;
    rf_buffer room = {0};
    RF_TRY(check_ids(ids, table->length, error));
    RF_TRY(rf_buffer_reserve(&room, (size_t)call->rows * sizeof(int64_t), 0, error));
    for (int64_t row = 0; row < call->rows; row++)
        room.int64s[row] = rf_column_is_null(ids, row) ? -1 : ids->values.int64s[row];
    rf_buffer_release(&out->valid);
    const rf_status status = rf_take_or_null(out, table, room.int64s, call->rows, error);
    rf_buffer_release(&room);
    return status;
}

const rf_function rf_feature_functions[] = {
    {"bucketize", {"x", "edges"}, bind_bucketize, run_bucketize, 1, .passes_nulls = true},
    {"lookup", {"x", "table"}, bind_lookup, run_lookup, 1, .passes_nulls = true},
    {0},
};
