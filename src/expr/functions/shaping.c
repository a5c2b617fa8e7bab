/* Functions that move values without computing new ones: cast, fill_null, a struct's field, and
 * constants as columns. */
#include <string.h>

#include "base/utf8.h"
#include "column/cast.h"
#include "column/numbers.h"
#include "column/take.h"
#include "expr/join_table.h"

static const struct {
    const char *name;
    rf_kind kind;
} type_names[] = {
    {"bool", RF_BOOL},       {"int8", RF_INT8},           {"int16", RF_INT16},
    {"int32", RF_INT32},     {"int64", RF_INT64},         {"uint8", RF_UINT8},
    {"uint16", RF_UINT16},   {"uint32", RF_UINT32},       {"uint64", RF_UINT64},
    {"float16", RF_FLOAT16}, {"float32", RF_FLOAT32},     {"float64", RF_FLOAT64},
    {"string", RF_STRING},   {"binary", RF_BINARY},       {"date", RF_DATE},
    {"time", RF_TIME},       {"timestamp", RF_TIMESTAMP}, {"duration", RF_DURATION},
    {"boolean", RF_BOOL},    {"int", RF_INT32},           {"integer", RF_INT32},
    {"bigint", RF_INT64},    {"float", RF_FLOAT32},       {"double", RF_FLOAT64},
    {"varchar", RF_STRING},  {"tinyint", RF_INT8},        {"smallint", RF_INT16},
    {"real", RF_FLOAT32},    {"text", RF_STRING},
};

static const rf_type *type_named(const rf_bind_context *context, rf_kind kind)
{
    if (kind != RF_TIME && kind != RF_TIMESTAMP && kind != RF_DURATION)
        return rf_type_of(kind);
    const rf_type *from = rf_leaf_of(&context->args[0]);
    if (from->kind != kind)
        return rf_type_new(rf_bind_arena(context), &(rf_type){kind, 8, .unit = RF_MICROS});
    if (context->binder->casts_keep_unit)
        return from;
    return rf_type_new(rf_bind_arena(context),
                       &(rf_type){kind, 8, .unit = RF_MICROS, .zone_unstated = from->zone_unstated,
                                  .zone = from->zone});
}

static rf_status bind_cast(rf_bind_context *context)
{
    const rf_syntax *name = context->args[1].syntax;
    rf_nearest nearest = {.wanted = name->text};
    for (size_t i = 0; i < RF_COUNT_OF(type_names); i++) {
        if (strcmp(type_names[i].name, name->text) == 0) {
            const rf_type *type = type_named(context, type_names[i].kind);
            RF_TRY(type ? rf_convert_items(context, context->args, type)
                        : rf_out_of_memory(context->error));
            context->result.node = context->args[0].node;
            return RF_OK;
        }
        rf_nearest_offer(&nearest, type_names[i].name, strlen(type_names[i].name));
    }
    context->binder->blamed = name->start;
    rf_error_set(context->error, RF_INVALID, "there is no type \"%.200s\".", name->text);
    return rf_nearest_suggest(&nearest, context->error);
}

static rf_status check_text(const rf_column *text, rf_error *error)
{
    for (int64_t row = 0; row < text->length; row++) {
        const rf_value value = rf_value_at(text, row);
        if (value.kind == RF_VALUE_BYTES && !rf_is_utf8(value.bytes, value.size))
            return rf_fail(error, RF_INVALID, "cast: the bytes %s are not UTF-8, as a string is.",
                           rf_value_show(text, row).text);
    }
    return RF_OK;
}

static rf_status run_cast(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_kind from = rf_leaf_type(call->args[0]->type)->kind;
    rf_column_free(out);
    if (rf_cast(call->args[0], call->node->type, out, error) != RF_OK)
        return rf_error_prefix(error, "cast");
    if (rf_leaf_type(out->type)->kind == RF_STRING &&
        (from == RF_BINARY || from == RF_FIXED_BINARY))
        return check_text(rf_leaf_column(out), error);
    return RF_OK;
}

static rf_status run_each_row(const rf_call *call, rf_column *out, rf_error *error)
{
    return rf_repeat(out, call->args[0], call->rows, error);
}

rf_status rf_bind_field(const rf_bind_context *context, rf_bound_expr owner, const char *name,
                        rf_bound_expr *result)
{
    rf_bind_context inner = {context->binder, context->error, rf_find_function("the field"),
                             "a field",       &owner,         .count = 1};
    const rf_type *type = rf_leaf_of(&owner);
    if (type->kind != RF_STRUCT)
        return rf_refuse(&inner, &owner, "a struct");
    const int32_t field = rf_type_find(type, name);
    if (field < 0) {
        rf_nearest nearest = {.wanted = name};
        for (int32_t i = 0; i < type->field_count; i++)
            rf_nearest_offer(&nearest, type->fields[i].name, strlen(type->fields[i].name));
        rf_error_set(inner.error, RF_NO_COLUMN, "%s has no field \"%.200s\".",
                     rf_describe(&inner, &owner).text, name);
        if (owner.node->type->kind == RF_MAP)
            return rf_error_append(inner.error, " For a map's value, write m['%.200s'].", name);
        return rf_nearest_suggest(&nearest, inner.error);
    }
    if (rf_is_joined_row(owner.node))
        return rf_bind_joined_field(&inner, owner.node, field, result);
    RF_TRY(rf_emit_mapped(&inner, type->fields[field].type, &field, sizeof field));
    result->node = inner.result.node;
    return RF_OK;
}

static rf_status run_field(const rf_call *call, rf_column *out, rf_error *error)
{
    (void)error;
    rf_share(&call->args[0]->children[*(const int32_t *)call->node->settings], out);
    return RF_OK;
}

/* Lists of one length make a matrix. */
static const rf_type *item_type_of(const rf_bind_context *context)
{
    const rf_type *type = context->args[0].node->type;
    if (!rf_is_list(type))
        return type;
    const int64_t size = rf_column_end(context->args[0].node->constant);
    for (const rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++)
        if (!rf_is_list(arg->node->type) || rf_column_end(arg->node->constant) != size)
            return type;
    return rf_type_fixed_list(rf_bind_arena(context), rf_item_type(type), (int32_t)size);
}

static rf_status collect_constants(const rf_bind_context *context, rf_column *items)
{
    const rf_type *type = item_type_of(context);
    RF_TRY(type ? rf_column_init(items, type, context->error) : rf_out_of_memory(context->error));
    for (rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++) {
        RF_TRY(rf_convert(context, arg, type));
        RF_TRY(rf_column_append(items, arg->node->constant, 0, 1, context->error));
    }
    return RF_OK;
}

/* [a, b, ...] with more than literals in it. */
static rf_status bind_list(rf_bind_context *context)
{
    const rf_bound_expr *list = NULL;
    bool constant = true;
    for (const rf_bound_expr *arg = context->args; arg < context->args + context->count; arg++) {
        constant = constant && arg->node->constant;
        list = !list && rf_is_list(arg->node->type) ? arg : list;
    }
    if (!constant && list)
        return rf_refuse(context, list, "numbers or matrices of numbers");
    if (!constant)
        return rf_apply(context, "stack", context->args, context->count, &context->result);
    RF_TRY(rf_unify(context, context->args, context->count));
    rf_column items = {0};
    rf_status status = collect_constants(context, &items);
    if (status == RF_OK)
        status = rf_make_list(context, &items, &context->result);
    rf_column_free(&items);
    return status;
}

/* Filling the columns of a stack spares it a matrix of validities. */
static rf_status fill_before_stacking(rf_bind_context *context, rf_bound_expr *columns)
{
    const rf_expr_node *stack = context->args[0].node;
    for (int32_t i = 0; i < stack->arg_count; i++) {
        rf_bound_expr args[] = {{stack->args[i], context->args[0].syntax, false}, context->args[1]};
        RF_TRY(rf_apply(context, "fill_null", args, 2, &columns[i]));
    }
    return rf_apply(context, "stack", columns, stack->arg_count, &context->result);
}

static rf_status bind_fill_null(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    const rf_expr_node *x = args[0].node, *fill = args[1].node;
    if (x->function == rf_find_function("stack") && !rf_is_sequence(fill->type)) {
        rf_bound_expr *columns = rf_alloc((size_t)x->arg_count, sizeof *columns);
        const rf_status status =
            columns ? fill_before_stacking(context, columns) : rf_out_of_memory(context->error);
        rf_free(columns);
        return status;
    }
    if (rf_is_list(x->type) && rf_is_list(fill->type) && rf_item_type(fill->type)->kind == RF_NULL)
        RF_TRY(rf_convert(context, &args[1], x->type)); /* [] suits lists of any depth. */
    RF_TRY(rf_unify(context, args, 2));
    RF_TRY(rf_broadcast(context, &args[0]));
    if (!rf_is_list(x->type) || !rf_is_list(fill->type) || !fill->constant)
        return rf_emit_mapped(context, rf_leaf_of(&args[0]), NULL, 0);
    context->function = rf_find_function("fill null lists");
    RF_TRY(rf_convert(context, &args[1], args[0].node->type));
    return rf_emit(context, args[0].node->type, NULL, 0);
}

/* With a mask and not a choice, so that the loop is vectorised. */
#define FILL(type)                                                                                 \
    for (int64_t row = 0; row < rows; row++) {                                                     \
        const type keep = (type)(0 - (type)valid[row]);                                            \
        const type other = ((const type *)fills)[constant ? 0 : row];                              \
        ((type *)out)[row] = (type)((((const type *)values)[row] & keep) | (other & ~keep));       \
    }

static inline __attribute__((always_inline)) void
fill_values(const void *restrict values, const uint8_t *restrict valid, const void *restrict fills,
            bool constant, int64_t rows, int32_t width, void *restrict out)
{
    if (width == 1)
        FILL(uint8_t)
    else if (width == 2)
        FILL(uint16_t)
    else if (width == 4)
        FILL(uint32_t)
    else
        FILL(uint64_t)
}

static rf_status fill_numbers(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *x = call->args[0], *fill = call->args[1];
    const int64_t rows = call->rows, stride = rf_stride(call, 1);
    const int32_t width = out->type->width;
    RF_TRY(rf_make_values(out, rows, error));
    if (stride)
        fill_values(x->values.data, x->valid.data, fill->values.data, false, rows, width,
                    out->values.data);
    else
        fill_values(x->values.data, x->valid.data, fill->values.data, true, rows, width,
                    out->values.data);
    if (rf_column_null_count(fill) == 0)
        return RF_OK;
    RF_TRY(rf_buffer_reserve(&out->valid, (size_t)rows, 0, error));
    for (int64_t row = 0; row < rows; row++)
        out->valid.data[row] = x->valid.data[row] | fill->valid.data[row * stride];
    return RF_OK;
}

static rf_status run_fill_null(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *x = call->args[0];
    if (!x->valid.data) {
        rf_share(x, out);
        return RF_OK;
    }
    if (rf_is_number(x->type) || rf_is_temporal(x->type))
        return fill_numbers(call, out, error);
    rf_buffer room = {0};
    RF_TRY(rf_buffer_reserve(&room, (size_t)call->rows * sizeof(rf_span), 0, error));
    rf_span *spans = (rf_span *)room.data;
    for (int64_t row = 0; row < call->rows; row++)
        spans[row] = x->valid.data[row] ? (rf_span){x, row, 1}
                                        : (rf_span){call->args[1], row * rf_stride(call, 1), 1};
    const rf_status status = rf_gather(out, spans, call->rows, error);
    rf_buffer_release(&room);
    return status;
}

const rf_function rf_shaping_functions[] = {
    {"cast", {"x", "type"}, bind_cast, run_cast, .passes_nulls = true},
    {"fill_null", {"x", "v"}, bind_fill_null, run_fill_null, .mapped = 2},
    {"fill null lists", .run = run_fill_null},
    {"each row", .run = run_each_row, .keeps_rows = true},
    {"the field", .run = run_field, .mapped = 1, .passes_nulls = true, .never_fails = true},
    {"a list", .bind = bind_list},
    {0},
};
