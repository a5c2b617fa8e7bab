/* The fitted forms, as they run once a preprocessor has written their last arguments. */
#include "expr/functions/fitted.h"

#include <string.h>

#include "column/numbers.h"
#include "expr/bind_context.h"
#include "expr/functions/loops.h"

/* While a preprocessor is being fitted, an unfitted form is noted and bound with neutral
 * arguments, so that the whole expression is checked before any row is read. */
static rf_status need_fit(rf_bind_context *context, int32_t learned_at, rf_fit_request request)
{
    rf_fit_requests *requests = context->binder->requests;
    if (context->args[learned_at].syntax)
        return RF_OK;
    if (!requests)
        return rf_fail(context->error, RF_INVALID,
                       "%s must be fitted to data first. Use it in a Preprocessor, and call fit.",
                       context->name);
    const bool ranks = request.form == RF_ROBUST || request.form >= RF_IMPUTE_MEDIAN;
    const int32_t most_columns = ranks ? RF_MAX_RANKED_COLUMNS : RF_MAX_FITTED_COLUMNS;
    if (request.matrix_columns > most_columns)
        return rf_fail(context->error, RF_UNSUPPORTED,
                       "%s fits each column of a matrix, and %s is past its limit of %d columns.",
                       context->name, rf_describe(context, &context->args[0]).text, most_columns);
    request.function = context->function->name;
    request.source = context->binder->source;
    request.subject_start = context->args[0].syntax->start;
    request.subject_end = context->args[0].syntax->end;
    for (const rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++)
        if (arg->syntax)
            request.insert_at = (int32_t)rf_max(request.insert_at, arg->syntax->end);
    RF_TRY(rf_grow((void *)&requests->items, &requests->capacity, requests->count + 1,
                   sizeof request, context->error));
    requests->items[requests->count++] = request;
    return RF_OK;
}

bool rf_awaits_width(const rf_fit_requests *requests, const char *source)
{
    for (size_t i = 0; requests && i < requests->count; i++)
        if (requests->items[i].source == source && requests->items[i].form == RF_ONE_HOT)
            return true;
    return false;
}

/* The same for a form that learns a list. */
static rf_status need_fitted_list(rf_bind_context *context, int32_t learned_at,
                                  rf_fit_request request)
{
    rf_bound_expr *list = &context->args[learned_at];
    RF_TRY(need_fit(context, learned_at, request));
    if (list->syntax)
        return rf_need_table(context, list);
    RF_TRY(rf_bind_literal(context, &(rf_syntax){.kind = RF_SYNTAX_LIST}, list));
    list->syntax = NULL;
    return RF_OK;
}

/* For a form whose result is not an id: the columns of a matrix are separate features. */
static rf_fit_request request_by_column(const rf_bind_context *context, rf_form form)
{
    const rf_type *type = context->args[0].node->type;
    const bool matrix = type->kind == RF_FIXED_LIST && !rf_is_sequence(rf_item_type(type));
    return (rf_fit_request){form, .matrix_columns = matrix ? type->list_size : 0};
}

/* In float64, because values far from 0 would lose their spread in float32. */
static rf_status bind_scaler(rf_bind_context *context)
{
    rf_bound_expr x = context->args[0];
    RF_TRY(rf_need_numbers(context, &x));
    rf_fit_request request = request_by_column(context, (rf_form)context->function->variant);
    request.has_center = context->args[1].syntax != NULL;
    request.has_scale = context->args[2].syntax != NULL;
    RF_TRY(need_fit(context, request.has_scale ? 1 : 2, request));
    const rf_type *type = rf_leaf_of(&x), *wide = rf_type_of(RF_FLOAT64);
    RF_TRY(rf_convert_items(context, &x, wide));
    rf_bound_expr centered[] = {x, context->args[1]}, scaled[] = {{0}, context->args[2]};
    RF_TRY(rf_apply(context, "-", centered, 2, &scaled[0]));
    RF_TRY(rf_apply(context, "/", scaled, 2, &context->result));
    const bool narrow = rf_is_float(type) && type->kind != RF_FLOAT64;
    return rf_convert_items(context, &context->result, narrow ? rf_type_of(RF_FLOAT32) : wide);
}

static rf_status bind_nan_as_null(rf_bind_context *context)
{
    return rf_emit_mapped(context, rf_leaf_of(&context->args[0]), NULL, 0);
}

RF_LOOP(is_number_float32, float, uint8_t, *r = x == y)
RF_LOOP(is_number_float64, double, uint8_t, *r = x == y)
static const rf_loops is_number = {.float32 = is_number_float32, .float64 = is_number_float64};

static rf_status run_nan_as_null(const rf_call *call, rf_column *out, rf_error *error)
{
    rf_column numbers = {.type = rf_type_of(RF_BOOL)};
    rf_status status = rf_run_loop(call, rf_loop_kind(out->type), RF_BOOL, &numbers, error);
    if (status == RF_OK)
        status = rf_merge_nulls(out, &numbers.values, call->rows, error);
    out->values = rf_buffer_share(&call->args[0]->values, 0);
    rf_column_free(&numbers);
    return status;
}

static rf_status need_single_values(const rf_bind_context *context)
{
    if (rf_leaf_of(&context->args[0])->kind == RF_STRUCT)
        return rf_refuse(context, &context->args[0], "numbers, strings or times");
    return RF_OK;
}

static rf_status bind_impute(rf_bind_context *context)
{
    static const char *const strategies[] = {"mean", "median", "most_frequent", NULL};
    rf_bound_expr args[] = {context->args[0], context->args[2]};
    int strategy;
    RF_TRY(rf_need_choice(context, 1, strategies, &strategy));
    const rf_form form = (rf_form)(RF_IMPUTE_MEAN + strategy);
    RF_TRY(form == RF_IMPUTE_MOST_FREQUENT ? need_single_values(context)
                                           : rf_need_numbers(context, args));
    RF_TRY(need_fit(context, 2, request_by_column(context, form)));
    if (rf_is_float(rf_leaf_of(args)))
        RF_TRY(rf_apply(context, "NaN as null", args, 1, args));
    else if (form != RF_IMPUTE_MOST_FREQUENT)
        RF_TRY(rf_convert_items(context, args, rf_type_of(RF_FLOAT64)));
    args[0].syntax = context->args[0].syntax;
    return rf_apply(context, "fill_null", args, 2, &context->result);
}

static rf_status need_vocabulary_name(const rf_bind_context *context, char *name)
{
    const rf_bound_expr *given = &context->args[2];
    if (!given->syntax)
        return RF_OK;
    if (given->syntax->kind != RF_SYNTAX_STRING || given->syntax->size == 0 ||
        given->syntax->size > RF_MAX_VOCABULARY_NAME)
        return rf_refuse(context, given, "vocabulary to be a name of 1 to 100 bytes, in quotes");
    memcpy(name, given->syntax->text, (size_t)given->syntax->size);
    return RF_OK;
}

static rf_status bind_encode(rf_bind_context *context)
{
    rf_fit_request request = {.form = (rf_form)context->function->variant};
    RF_TRY(need_single_values(context));
    RF_TRY(need_vocabulary_name(context, request.vocabulary));
    if (context->args[3].syntax)
        RF_TRY(rf_need_integer(context, 3, 1, INT64_C(1) << 60, &request.min_count));
    if (context->args[4].syntax)
        RF_TRY(rf_need_integer(context, 4, 1,
                               request.form == RF_ONE_HOT ? RF_MAX_ONE_HOT : RF_MAX_VOCABULARY,
                               &request.max_size));
    RF_TRY(need_fitted_list(context, 1, request));
    return rf_apply(context, "index_of", context->args, 2, &context->result);
}

static rf_status bind_one_hot(rf_bind_context *context)
{
    RF_TRY(bind_encode(context));
    const int64_t size = rf_min(context->args[1].node->constant->children[0].length, INT32_MAX);
    context->args[0] = context->result;
    context->count = 1;
    return rf_emit_mapped(
        context, rf_type_fixed_list(rf_bind_arena(context), rf_type_of(RF_FLOAT32), (int32_t)size),
        NULL, 0);
}

static rf_status run_one_hot(const rf_call *call, rf_column *out, rf_error *error)
{
    const int64_t *positions = call->args[0]->values.int64s, size = out->type->list_size;
    rf_column *cells = &out->children[0];
    cells->length = call->rows * size;
    RF_TRY(rf_make_values(cells, cells->length, error));
    float *values = (float *)cells->values.data;
    memset(values, 0, (size_t)cells->length * sizeof *values);
    for (int64_t row = 0; row < call->rows; row++)
        if (positions[row] > 0)
            values[row * size + positions[row] - 1] = 1;
    return RF_OK;
}

static rf_status bind_quantile_bins(rf_bind_context *context)
{
    rf_fit_request request = {.form = RF_QUANTILE_BINS};
    RF_TRY(rf_need_numbers(context, &context->args[0]));
    RF_TRY(rf_need_integer(context, 1, 1, RF_MAX_QUANTILE_BINS, &request.bins));
    RF_TRY(need_fitted_list(context, 2, request));
    rf_bound_expr args[] = {context->args[0], context->args[2]};
    RF_TRY(rf_convert_items(context, args, rf_type_of(RF_FLOAT64)));
    return rf_apply(context, "bucketize", args, 2, &context->result);
}

#define SCALER(form) {"x", "center=0", "scale=1"}, bind_scaler, .learned = 2, .variant = (form)
#define VOCABULARY {"x", "values=null", "vocabulary=null", "min_count=1", "max_size=null"}

const rf_function rf_fitted_functions[] = {
    {"standardize", SCALER(RF_STANDARDIZE)},
    {"min_max", SCALER(RF_MIN_MAX)},
    {"max_abs", SCALER(RF_MAX_ABS)},
    {"robust", SCALER(RF_ROBUST)},
    {"impute", {"x", "strategy='mean'", "value=null"}, bind_impute, .learned = 1},
    {"encode", VOCABULARY, bind_encode, .variant = RF_ENCODE},
    {"one_hot", VOCABULARY, bind_one_hot, run_one_hot, 1, .variant = RF_ONE_HOT},
    {"quantile_bins", {"x", "n", "edges=null"}, bind_quantile_bins, .learned = 1},
    {"NaN as null",
     {0},
     bind_nan_as_null,
     run_nan_as_null,
     1,
     .passes_nulls = true,
     .loops = &is_number},
    {0},
};
