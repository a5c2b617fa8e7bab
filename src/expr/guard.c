#include "expr/guard.h"

#include "column/take.h"

static rf_status narrow(const rf_bind_context *context, rf_bound_expr condition, rf_guard *guard)
{
    const rf_expr_node **part = rf_is_sequence(condition.node->type) ? &guard->items : &guard->rows;
    if (*part)
        RF_TRY(rf_apply_two(context, "and", (rf_bound_expr){.node = *part}, condition, &condition));
    RF_TRY(rf_broadcast(context, &condition));
    *part = condition.node;
    return RF_OK;
}

rf_status rf_guard_split(const rf_bind_context *context, rf_bound_expr condition, rf_guard whole,
                         rf_guard *taken, rf_guard *rest)
{
    rf_bound_expr no, holds, fails;
    RF_TRY(rf_make_literal(context, RF_SYNTAX_BOOL, "false", &no));
    RF_TRY(rf_apply_two(context, "fill_null", condition, no, &holds));
    RF_TRY(rf_apply(context, "not", &holds, 1, &fails));
    *taken = *rest = whole;
    RF_TRY(narrow(context, holds, taken));
    return narrow(context, fails, rest);
}

rf_status rf_guard_items(const rf_bind_context *context, const rf_function *function,
                         rf_bound_expr *args, int32_t count)
{
    const rf_expr_node *guard = context->binder->guard.items;
    if (!guard || !function->passes_nulls || !rf_takes_items(function))
        return RF_OK;
    for (int32_t i = 0; i < rf_min(rf_max(function->mapped, 1), count); i++) {
        if (args[i].node->constant || rf_depth_of(args[i].node->type) < rf_depth_of(guard->type))
            continue;
        rf_bound_expr choice[3] = {{.node = guard}, args[i]}, hidden;
        RF_TRY(rf_make_literal(context, RF_SYNTAX_NULL, "null", &choice[2]));
        RF_TRY(rf_apply(context, "a choice", choice, 3, &hidden));
        args[i].node = hidden.node;
    }
    return RF_OK;
}

/* A call on some of its rows. */
typedef struct subset {
    const rf_column **args;
    rf_column *kept, result;
    int64_t *places; /* Of each row among those kept, or -1. */
    uint64_t *draw_keys;
} subset;

static rf_status evaluate_subset(const rf_call *call, const uint8_t *keep, subset *part,
                                 rf_column *out, rf_error *error)
{
    int64_t count = 0;
    for (int64_t row = 0; row < call->rows; row++) {
        part->draw_keys[count] = call->draw_keys ? call->draw_keys[row] : 0;
        part->places[row] = keep[row] ? count++ : -1;
    }
    for (int32_t i = 0; i < call->node->arg_count; i++) {
        part->args[i] = rf_stride(call, i) ? &part->kept[i] : call->args[i];
        RF_TRY(rf_column_init(&part->kept[i], call->args[i]->type, error));
        if (rf_stride(call, i))
            RF_TRY(rf_keep(&part->kept[i], call->args[i], keep, error));
    }
    const rf_call fewer = {call->node, part->args, count, .draw_keys = part->draw_keys};
    RF_TRY(rf_evaluate(&fewer, &part->result, error));
    RF_TRY(rf_column_init(out, call->node->type, error));
    return rf_take_or_null(out, &part->result, part->places, call->rows, error);
}

rf_status rf_evaluate_where(const rf_call *call, const rf_column *guard, rf_column *out,
                            rf_error *error)
{
    if (!call->node->function->expensive) {
        rf_call whole = *call;
        whole.first_is_spare = false;
        const rf_status status = rf_evaluate(&whole, out, error);
        if (status != RF_INVALID)
            return status;
    }
    rf_arena arena = {0};
    const size_t count = (size_t)call->node->arg_count, rows = (size_t)call->rows;
    subset part = {.args = (const rf_column **)rf_arena_alloc(&arena, count + 1, sizeof(void *)),
                   .kept = rf_arena_alloc(&arena, count + 1, sizeof(rf_column)),
                   .places = rf_arena_alloc(&arena, rows + 1, sizeof(int64_t)),
                   .draw_keys = rf_arena_alloc(&arena, rows + 1, sizeof(uint64_t))};
    *out = (rf_column){0};
    const rf_status status = part.args && part.kept && part.places && part.draw_keys
                                 ? evaluate_subset(call, guard->values.data, &part, out, error)
                                 : rf_out_of_memory(error);
    for (size_t i = 0; part.kept && i < count; i++)
        rf_column_free(&part.kept[i]);
    rf_column_free(&part.result);
    rf_arena_free(&arena);
    if (status != RF_OK)
        rf_column_free(out);
    return status;
}
