/* hash: each value is folded into a state of 64 bits, which starts from the seed. Trained models
 * depend on every bit of this. The manual defines it. */
#include "base/random.h"
#include "column/numbers.h"
#include "expr/bind_context.h"

enum { X, BUCKETS, SEED, MORE };

/* Folds `x` into `state`, if it has a node. With no buckets, the result is the next state. */
static rf_status emit_step(rf_bind_context *context, rf_bound_expr x, rf_bound_expr *state,
                           int64_t buckets)
{
    const rf_type *type = rf_leaf_of(&x);
    if (type->kind == RF_NULL)
        RF_TRY(rf_convert_items(context, &x, rf_type_of(RF_INT64)));
    if (rf_is_float(type) || type->kind == RF_DECIMAL || type->kind == RF_STRUCT)
        return rf_refuse(context, &x, "integers or strings");
    rf_bind_context step = *context;
    if (rf_holds_bytes(type)) { /* A step of its own, which all hashes of a string share. */
        step.function = rf_find_function("a string's key");
        step.args = &x;
        step.count = 1;
        RF_TRY(rf_emit_mapped(&step, rf_type_of(RF_INT64), NULL, 0));
        x.node = step.result.node;
        step.function = context->function;
    }
    step.args = (rf_bound_expr[]){x, *state};
    step.count = state->node ? 2 : 1;
    RF_TRY(rf_emit_mapped(&step, rf_type_of(RF_INT64), &buckets, sizeof buckets));
    *state = (rf_bound_expr){step.result.node, x.syntax, false};
    return RF_OK;
}

static rf_status make_first_state(const rf_bind_context *context, int64_t seed,
                                  rf_bound_expr *state)
{
    const uint64_t bits = rf_scramble((uint64_t)seed);
    rf_column value;
    RF_TRY(rf_column_init(&value, rf_type_of(RF_INT64), context->error));
    if (rf_column_append_value(&value, &bits, sizeof bits, context->error) == RF_OK)
        return rf_graph_add_constant(context->binder->graph, &value, &state->node, context->error);
    rf_column_free(&value);
    return context->error->status;
}

static rf_status bind_hash(rf_bind_context *context)
{
    int64_t buckets, seed;
    RF_TRY(rf_need_integer(context, BUCKETS, 1, INT64_MAX, &buckets));
    RF_TRY(rf_need_integer(context, SEED, 0, INT64_MAX, &seed));
    if (seed != 0)
        RF_TRY(make_first_state(context, seed, &context->result));
    rf_bound_expr x = context->args[X];
    for (int32_t i = MORE; i < context->count; x = context->args[i++])
        RF_TRY(emit_step(context, x, &context->result, 0));
    return emit_step(context, x, &context->result, buckets);
}

static rf_status run_string_key(const rf_call *call, rf_column *out, rf_error *error)
{
    RF_TRY(rf_make_values(out, call->rows, error));
    uint64_t *keys = (uint64_t *)out->values.data;
    const rf_column *x = call->args[0];
    const int64_t *offsets = x->offsets.int64s, width = x->type->width;
    const uint8_t *bytes = x->values.data;
    for (int64_t row = 0, at = 0, rows = x->length; row < rows; row++) {
        uint64_t fnv1a = UINT64_C(0xcbf29ce484222325);
        for (const int64_t end = offsets ? offsets[row + 1] : at + width; at < end; at++)
            fnv1a = (fnv1a ^ bytes[at]) * UINT64_C(0x100000001b3);
        keys[row] = fnv1a;
    }
    return RF_OK;
}

static rf_status run_hash(const rf_call *call, rf_column *out, rf_error *error)
{
    static const uint64_t no_state = 0;
    const rf_column *x = call->args[0];
    const uint64_t buckets = *(const uint64_t *)call->node->settings;
    const int64_t rows = call->rows;
    RF_TRY(rf_make_values(out, rows, error));
    uint64_t *ids = (uint64_t *)out->values.data;
    const uint64_t *keys = ids;
    if (x->type->width < 8)
        rf_convert_numbers(rf_storage_kind(x->type), x->values.data, NULL, x->length, RF_INT64,
                           ids);
    else
        keys = (const uint64_t *)x->values.data;
    const bool has_state = call->node->arg_count > 1;
    const uint64_t *states = has_state ? (const uint64_t *)call->args[1]->values.data : &no_state;
    const int64_t stride = rf_stride(call, 0), state_stride = has_state && rf_stride(call, 1);
    /* Backwards, since a constant's key lies in the first id. */
    for (int64_t row = rows - 1; row >= 0; row--) {
        const uint64_t state =
            rf_scramble((keys[row * stride] ^ states[row * state_stride]) + RF_GOLDEN_RATIO);
        ids[row] = buckets ? state % buckets : state;
    }
    return RF_OK;
}

const rf_function rf_hash_functions[] = {
    {"hash", {"x...", "buckets", "seed=0"}, bind_hash, run_hash, 2, .passes_nulls = true},
    {"a string's key", .run = run_string_key, .mapped = 1, .passes_nulls = true,
     .never_fails = true},
    {0},
};
