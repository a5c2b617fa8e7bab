/* Values to ids and ids to rows: hash, bucketize and lookup. */
#include <inttypes.h>

#include "base/random.h"
#include "column/numbers.h"
#include "column/take.h"
#include "expr/bind_context.h"
#include "expr/functions/loops.h"

static rf_status bind_hash(rf_bind_context *context)
{
    const rf_type *type = rf_leaf_of(&context->args[0]);
    int64_t buckets;
    if (type->kind == RF_NULL)
        RF_TRY(rf_convert_items(context, &context->args[0], rf_type_of(RF_INT64)));
    if (rf_is_float(type) || type->kind == RF_DECIMAL || type->kind == RF_STRUCT)
        return rf_refuse(context, &context->args[0], "integers or strings");
    RF_TRY(rf_need_integer(context, 1, 1, INT64_MAX, &buckets));
    context->count = 1;
    return rf_emit_mapped(context, rf_type_of(RF_INT64), &buckets, sizeof buckets);
}

static uint64_t fnv1a(const rf_value value)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < value.size; i++)
        hash = (hash ^ value.bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* Trained models depend on every bit of this. The manual defines it. */
static rf_status run_hash(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *x = call->args[0];
    const uint64_t buckets = *(const uint64_t *)call->node->settings;
    RF_TRY(rf_make_values(out, call->rows, error));
    uint64_t *ids = (uint64_t *)out->values.data;
    const uint64_t *keys = ids;
    if (!rf_is_number(x->type) && !rf_is_temporal(x->type))
        for (int64_t row = 0; row < call->rows; row++)
            ids[row] = fnv1a(rf_value_at(x, row));
    else if (x->type->width < 8)
        rf_convert_numbers(rf_storage_kind(x->type), x->values.data, NULL, call->rows, RF_INT64,
                           ids);
    else
        keys = (const uint64_t *)x->values.data;
    for (int64_t row = 0, rows = call->rows; row < rows; row++)
        ids[row] = rf_scramble(keys[row] + RF_GOLDEN_RATIO) % buckets;
    return RF_OK;
}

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

static rf_status take_rows(const rf_column *ids, const rf_column *table, uint32_t *rows,
                           rf_column *out, rf_error *error)
{
    for (int64_t row = 0; row < ids->length; row++)
        rows[row] = (uint32_t)ids->values.int64s[row];
    return rf_take(out, table, rows, ids->length, error);
}

static rf_status gather_rows(const rf_column *ids, const rf_column *table, rf_span *spans,
                             rf_column *out, rf_error *error)
{
    rf_column null;
    for (int64_t row = 0; row < ids->length; row++)
        spans[row] = rf_column_is_null(ids, row) ? (rf_span){&null, 0, 1}
                                                 : (rf_span){table, ids->values.int64s[row], 1};
    rf_status status = rf_column_init(&null, table->type, error);
    if (status == RF_OK)
        status = rf_column_append_nulls(&null, 1, error);
    if (status == RF_OK)
        status = rf_gather(out, spans, ids->length, error);
    rf_column_free(&null);
    return status;
}

static rf_status run_lookup(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *ids = call->args[0], *table = call->args[1]->children;
    rf_buffer room = {0};
    RF_TRY(check_ids(ids, table->length, error));
    RF_TRY(rf_buffer_reserve(&room, (size_t)call->rows * sizeof(rf_span), 0, error));
    rf_buffer_release(&out->valid);
    const rf_status status = rf_column_null_count(ids) == 0
                                 ? take_rows(ids, table, (uint32_t *)room.data, out, error)
                                 : gather_rows(ids, table, (rf_span *)room.data, out, error);
    rf_buffer_release(&room);
    return status;
}

const rf_function rf_feature_functions[] = {
    {"hash", {"x", "buckets"}, bind_hash, run_hash, 1, .passes_nulls = true},
    {"bucketize", {"x", "edges"}, bind_bucketize, run_bucketize, 1, .passes_nulls = true},
    {"lookup", {"x", "table"}, bind_lookup, run_lookup, 1, .passes_nulls = true},
    {0},
};
