/* stack: numbers and matrices side by side, as one matrix. Inside lists, one for each item. */
#include <string.h>

#include "expr/bind_context.h"
#include "expr/functions/transpose.h"

static int64_t cells_of(const rf_type *type)
{
    return type->kind == RF_FIXED_LIST ? type->list_size : 1;
}

static const rf_type *inside_lists(const rf_type *type)
{
    return rf_is_list(type) ? inside_lists(rf_item_type(type)) : type;
}

static rf_status bind_stack(rf_bind_context *context)
{
    int64_t cells = 0, depth = 0;
    for (rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++) {
        const rf_type *type = inside_lists(arg->node->type);
        depth = rf_max(depth, rf_depth_of(arg->node->type) - rf_depth_of(type));
        if (arg->node->type->padded)
            return rf_refuse(context, arg, "lists that are not yet padded, as in pad(stack(a, b))");
        if (!rf_is_numeric(type->kind == RF_FIXED_LIST ? rf_item_type(type) : type))
            return rf_refuse(context, arg, "numbers, matrices of numbers or lists of those");
        if (rf_leaf_of(arg)->kind == RF_DECIMAL)
            RF_TRY(rf_need_numbers(context, arg));
        cells += cells_of(type);
    }
    RF_TRY(rf_unify(context, context->args, context->count));
    for (rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++) {
        RF_TRY(rf_need_numbers(context, arg));
        RF_TRY(rf_broadcast(context, arg));
    }
    const int32_t size = (int32_t)rf_min(cells, INT32_MAX);
    const rf_type *type =
        rf_type_fixed_list(rf_bind_arena(context), rf_leaf_of(context->args), size);
    for (; depth > 0 && type; depth--)
        type = rf_type_list(rf_bind_arena(context), type);
    return rf_emit(context, type, NULL, 0);
}

static const rf_column *cells_in(const rf_column *arg)
{
    return arg->type->kind == RF_FIXED_LIST ? &arg->children[0] : arg;
}

/* `buffers` has one of each argument's. Neighbours with as many cells are transposed together. */
static void place(const rf_call *call, const uint8_t *const *buffers, int64_t width, uint8_t *out)
{
    const int32_t count = call->node->arg_count;
    for (int32_t first = 0, end = 0; first < count; first = end) {
        const int64_t cells = cells_of(call->args[first]->type);
        while (end < count && cells_of(call->args[end]->type) == cells)
            end++;
        rf_transpose(&(rf_transposition){buffers + first, end - first, call->rows, cells * width,
                                         inside_lists(call->node->type)->list_size * width, out});
        out += (end - first) * cells * width;
    }
}

static rf_status stack_validity(const rf_call *call, const uint8_t **buffers, rf_column *cells,
                                rf_error *error)
{
    int64_t longest = 0;
    bool has_nulls = false;
    for (int32_t i = 0; i < call->node->arg_count; i++) {
        const rf_column *from = cells_in(call->args[i]);
        has_nulls = has_nulls || rf_column_null_count(from) > 0;
        longest = rf_max(longest, from->length);
    }
    if (!has_nulls)
        return RF_OK;
    rf_buffer ones = {0};
    RF_TRY(rf_buffer_reserve(&cells->valid, (size_t)cells->length, 0, error));
    RF_TRY(rf_buffer_reserve(&ones, (size_t)longest, 0, error));
    memset(ones.data, 1, (size_t)longest);
    for (int32_t i = 0; i < call->node->arg_count; i++) {
        const uint8_t *valid = cells_in(call->args[i])->valid.data;
        buffers[i] = valid ? valid : ones.data;
    }
    place(call, buffers, 1, cells->valid.data);
    rf_buffer_release(&ones);
    return RF_OK;
}

static rf_status stack_cells(const rf_call *call, rf_column *out, rf_error *error)
{
    rf_column *cells = &out->children[0];
    cells->length = call->rows * out->type->list_size;
    RF_TRY(rf_make_values(cells, cells->length, error));
    const uint8_t **buffers =
        (const uint8_t **)rf_alloc_raw((size_t)call->node->arg_count * sizeof(void *));
    if (!buffers)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < call->node->arg_count; i++)
        buffers[i] = cells_in(call->args[i])->values.data;
    place(call, buffers, cells->type->width, cells->values.data);
    const rf_status status = stack_validity(call, buffers, cells, error);
    rf_free((void *)buffers);
    return status;
}

static rf_status run_stack(const rf_call *call, rf_column *out, rf_error *error);

static rf_status stack_items(const rf_call *call, const rf_column **items, rf_column *made,
                             rf_column *out, rf_error *error)
{
    for (int32_t i = 0; i < call->node->arg_count; i++)
        if (rf_is_list(call->args[i]->type))
            RF_TRY(rf_merge_nulls(out, &call->args[i]->valid, call->rows, error));
    RF_TRY(rf_open_lists(call, call->node->arg_count, items, made, out, error));
    const rf_call inner = {call->node, items, .rows = rf_first_item(out, call->rows)};
    RF_TRY(rf_check_result_size(out->children->type, inner.rows, error));
    RF_TRY(inner.rows > 0 ? run_stack(&inner, out->children, error) : RF_OK);
    out->children->length = inner.rows;
    return RF_OK;
}

static rf_status run_stack(const rf_call *call, rf_column *out, rf_error *error)
{
    if (!rf_is_list(out->type))
        return stack_cells(call, out, error);
    const size_t count = (size_t)call->node->arg_count;
    rf_column *made = rf_alloc(count, sizeof *made + sizeof(void *));
    if (!made)
        return rf_out_of_memory(error);
    const rf_status status =
        stack_items(call, (const rf_column **)(made + count), made, out, error);
    for (size_t i = 0; i < count; i++)
        rf_column_free(&made[i]);
    rf_free(made);
    return status;
}

const rf_function rf_stack_functions[] = {
    {"stack", {"..."}, bind_stack, run_stack, .passes_nulls = true},
    {0},
};
