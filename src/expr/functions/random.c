/* Random numbers, which follow from each row's draw key and nothing else. */
#include <inttypes.h>

#include "expr/bind_context.h"

static rf_status bind_random(rf_bind_context *context)
{
    context->draws = true;
    return rf_emit(context, rf_type_of(RF_FLOAT64), NULL, 0);
}

static rf_status run_random(const rf_call *call, rf_column *out, rf_error *error)
{
    RF_TRY(rf_make_values(out, call->rows, error));
    double *values = (double *)out->values.data;
    for (int64_t row = 0; row < call->rows; row++)
        values[row] = (double)(rf_draw_state(call, row) >> 11) * 0x1p-53;
    return RF_OK;
}

static rf_status bind_random_int(rf_bind_context *context)
{
    rf_bound_expr *bound = &context->args[0];
    const rf_type *type = rf_type_of(RF_INT64);
    int64_t number;
    if (bound->node->constant)
        RF_TRY(rf_need_integer(context, 0, 1, INT64_MAX, &number));
    else if (!rf_is_integer(bound->node->type))
        return rf_refuse(context, bound, "n to be an integer");
    RF_TRY(rf_convert(context, bound, type));
    if (!rf_is_null_literal(&context->args[1])) {
        RF_TRY(rf_need_integer(context, 1, 0, RF_MAX_ROW_VALUES, &number));
        type = rf_type_fixed_list(rf_bind_arena(context), type, (int32_t)number);
    }
    context->count = 1;
    context->draws = true;
    return rf_emit(context, type, NULL, 0);
}

static rf_status run_random_int(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *bounds = call->args[0];
    rf_column *cells = out->children ? out->children : out;
    const int64_t count = out->children ? out->type->list_size : 1;
    const bool has_nulls = rf_column_null_count(bounds) > 0;
    RF_TRY(rf_make_values(cells, call->rows * count, error));
    if (has_nulls)
        RF_TRY(rf_column_reserve_valid(cells, call->rows * count, error));
    for (int64_t row = 0, at = 0; row < call->rows; row++) {
        const bool is_null = has_nulls && rf_column_is_null(bounds, row);
        const int64_t bound = is_null ? 1 : bounds->values.int64s[row * rf_stride(call, 0)];
        if (bound < 1)
            return rf_fail(error, RF_INVALID,
                           "random_int needs n to be 1 or more, but a row has %" PRId64 ".", bound);
        uint64_t state = rf_draw_state(call, row);
        for (const int64_t end = at + count; at < end; at++) {
            cells->values.int64s[at] = (int64_t)rf_below(rf_random_next(&state), (uint64_t)bound);
            if (has_nulls)
                cells->valid.data[at] = !is_null;
        }
    }
    cells->length = call->rows * count;
    return has_nulls && cells != out ? rf_merge_nulls(out, &bounds->valid, call->rows, error)
                                     : RF_OK;
}

const rf_function rf_random_functions[] = {
    {"random", {""}, bind_random, .run = run_random},
    {"random_int", {"n", "count=null"}, bind_random_int, .run = run_random_int},
    {0},
};
