/* New lists from the items of others: slices, list_where, list_reverse and list_concat. */
#include <inttypes.h>

#include "column/take.h"
#include "expr/bind_context.h"
#include "expr/functions/slices.h"

static const rf_type *jagged_like(const rf_bind_context *context, const rf_bound_expr *list)
{
    return rf_type_list(rf_bind_arena(context), rf_item_type(list->node->type));
}

static rf_span items_of(const rf_column *list, int64_t row)
{
    const int64_t first = rf_first_item(list, row);
    return (rf_span){list->children, first, rf_first_item(list, row + 1) - first};
}

/* Each row of `out` is the items of `each` spans. Takes `room`, which holds them. */
static rf_status gather_lists(const rf_call *call, rf_buffer *room, int64_t each, rf_column *out,
                              rf_error *error)
{
    const rf_span *spans = (const rf_span *)room->data;
    rf_status status = rf_is_list(out->type) ? rf_make_offsets(out, call->rows, error) : RF_OK;
    for (int64_t i = 0, items = 0; status == RF_OK && out->offsets.data && i < call->rows * each;
         i++)
        out->offsets.int64s[i / each + 1] = items += spans[i].count;
    if (status == RF_OK)
        status = rf_gather(out->children, spans, call->rows * each, error);
    rf_buffer_release(room);
    return status;
}

/* ---- Slices ---- */

static bool is_known(const rf_bound_expr *bound)
{
    return bound->node->constant && !rf_column_is_null(bound->node->constant, 0);
}

static rf_status bind_slice(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    for (int i = 1; i < 3; i++) {
        RF_TRY(rf_need_integers(context, &args[i]));
        if (rf_is_sequence(args[i].node->type))
            return rf_refuse(context, &args[i], "one integer for each end");
    }
    if (args[0].node->type->kind == RF_STRING)
        return rf_apply(context, "a slice of text", args, 3, &context->result);
    RF_TRY(rf_need_list(context, &args[0]));
    const rf_type *list = args[0].node->type;
    if (!is_known(&args[1]) || !is_known(&args[2]))
        return rf_emit(context, jagged_like(context, &args[0]), NULL, 0);
    rf_type shape = *list;
    const rf_interval kept =
        rf_slice_interval(args[1].node->constant->values.int64s[0],
                          args[2].node->constant->values.int64s[0], list->list_size);
    shape.list_size = (int32_t)(kept.end - kept.first);
    return rf_emit(context, rf_sequence_like(context, &shape, rf_item_type(list)), NULL, 0);
}

static rf_status run_slice(const rf_call *call, rf_column *out, rf_error *error)
{
    const int64_t *from = call->args[1]->values.int64s, *to = call->args[2]->values.int64s;
    const int64_t from_stride = rf_stride(call, 1), to_stride = rf_stride(call, 2);
    rf_buffer room = {0};
    RF_TRY(rf_mark_nulls(call, 3, out, error));
    RF_TRY(rf_buffer_reserve(&room, (size_t)call->rows * sizeof(rf_span), 0, error));
    for (int64_t row = 0; row < call->rows; row++) {
        const rf_span all = items_of(call->args[0], row);
        const bool is_empty = rf_is_list(out->type) && rf_column_is_null(out, row);
        const rf_interval kept = rf_slice_interval(from[row * from_stride], to[row * to_stride],
                                                   is_empty ? 0 : all.count);
        ((rf_span *)room.data)[row] =
            (rf_span){all.column, all.first + kept.first, kept.end - kept.first};
    }
    return gather_lists(call, &room, 1, out, error);
}

/* ---- list_concat ---- */

static rf_status bind_concat(rf_bind_context *context)
{
    const rf_bound_expr *end = context->args + context->count;
    const rf_type *item;
    int depth = 1;
    for (rf_bound_expr *arg = context->args; arg < end; arg++)
        depth = (int)rf_max(depth, rf_depth_of(arg->node->type));
    RF_TRY(rf_unify_typed(context, context->args, context->count, &item));
    const rf_type *type = NULL;
    int64_t size = 0;
    bool is_matrix = true;
    for (rf_bound_expr *arg = context->args; arg < end; arg++) {
        RF_TRY(rf_need_list(context, arg));
        is_matrix = is_matrix && arg->node->type->kind == RF_FIXED_LIST;
        size += arg->node->type->list_size;
        if (rf_depth_of(arg->node->type) < depth && rf_leaf_of(arg)->kind != RF_NULL)
            return rf_refuse(context, arg, "lists of one depth");
        if (!type && rf_depth_of(arg->node->type) == depth)
            type = rf_with_leaf(context, rf_item_type(arg->node->type), item);
    }
    if (!type)
        return rf_out_of_memory(context->error);
    rf_arena *arena = rf_bind_arena(context);
    for (rf_bound_expr *arg = context->args; arg < end; arg++)
        RF_TRY(rf_convert(context, arg,
                          is_matrix ? rf_sequence_like(context, arg->node->type, type)
                                    : rf_type_list(arena, type)));
    return rf_emit(context,
                   is_matrix ? rf_type_fixed_list(arena, type, (int32_t)rf_min(size, INT32_MAX))
                             : rf_type_list(arena, type),
                   NULL, 0);
}

static rf_status run_concat(const rf_call *call, rf_column *out, rf_error *error)
{
    const int32_t count = call->node->arg_count;
    rf_buffer room = {0};
    RF_TRY(rf_buffer_reserve(&room, (size_t)(call->rows * count) * sizeof(rf_span), 0, error));
    rf_span *span = (rf_span *)room.data;
    for (int64_t row = 0; row < call->rows; row++)
        for (int32_t i = 0; i < count; i++)
            *span++ = items_of(call->args[i], row);
    return gather_lists(call, &room, count, out, error);
}

/* ---- list_reverse ---- */

static rf_status bind_reverse(rf_bind_context *context)
{
    RF_TRY(rf_need_list(context, &context->args[0]));
    const rf_type *list = context->args[0].node->type;
    return rf_emit(context, rf_sequence_like(context, list, rf_item_type(list)), NULL, 0);
}

static rf_status run_reverse(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *list = call->args[0];
    const int64_t count = list->children->length;
    rf_buffer places = {0};
    RF_TRY(rf_buffer_reserve(&places, (size_t)count * sizeof(int64_t), 0, error));
    for (int64_t row = 0; row < call->rows; row++) {
        const rf_span all = items_of(list, row);
        for (int64_t i = 0; i < all.count; i++)
            places.int64s[all.first + i] = all.first + all.count - 1 - i;
    }
    out->valid = rf_buffer_share(&list->valid, 0);
    out->offsets = rf_buffer_share(&list->offsets, 0);
    const rf_status status =
        rf_take_or_null(out->children, list->children, places.int64s, count, error);
    rf_buffer_release(&places);
    return status;
}

/* ---- list_where ---- */

static rf_status bind_where(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    RF_TRY(rf_need_list(context, &args[0]));
    RF_TRY(rf_need_list(context, &args[1]));
    if (rf_item_type(args[1].node->type)->kind > RF_BOOL)
        return rf_refuse(context, &args[1], "a list of booleans");
    RF_TRY(rf_need_booleans(context, &args[1]));
    return rf_emit(context, jagged_like(context, &args[0]), NULL, 0);
}

static rf_status mark_kept(const rf_call *call, uint8_t *keep, rf_column *out, rf_error *error)
{
    const rf_column *flags = call->args[1]->children;
    const uint8_t *known = flags->valid.data ? flags->valid.data : flags->values.data;
    for (int64_t row = 0, kept = 0; row < call->rows; row++) {
        const rf_span items = items_of(call->args[0], row), own = items_of(call->args[1], row);
        const bool is_null = rf_column_is_null(out, row);
        if (!is_null && items.count != own.count)
            return rf_fail(error, RF_INVALID,
                           "list_where got lists of unequal length: a row has %" PRId64
                           " items and %" PRId64 " flags.",
                           items.count, own.count);
        for (int64_t i = 0; i < items.count; i++)
            kept += keep[items.first + i] =
                is_null ? 0 : flags->values.data[own.first + i] & known[own.first + i];
        out->offsets.int64s[row + 1] = kept;
    }
    return RF_OK;
}

static rf_status run_where(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *items = call->args[0]->children;
    rf_buffer keep = {0};
    RF_TRY(rf_mark_nulls(call, 2, out, error));
    RF_TRY(rf_make_offsets(out, call->rows, error));
    RF_TRY(rf_buffer_reserve(&keep, (size_t)items->length, 0, error));
    rf_status status = mark_kept(call, keep.data, out, error);
    if (status == RF_OK)
        status = rf_keep(out->children, items, keep.data, error);
    rf_buffer_release(&keep);
    return status;
}

const rf_function rf_rearranging_functions[] = {
    {"a slice", {0}, bind_slice, .run = run_slice},
    {"list_concat", {"..."}, bind_concat, .run = run_concat},
    {"list_reverse", {"x"}, bind_reverse, .run = run_reverse},
    {"list_where", {"x", "flags"}, bind_where, .run = run_where},
    {0},
};
