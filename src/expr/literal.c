/* A literal first gets a type of its own. Once its operand is known it is read again from its
 * text, so that 0.1 is as exact as a decimal needs, and a string can be a date. */
#include <string.h>

#include "column/numbers.h"
#include "column/value_text.h"
#include "expr/bind_context.h"

/* The values of a scalar constant or of a constant list, one after another. */
typedef struct items {
    const rf_column *column;
    const rf_syntax *syntax; /* Of the next, if they are literals. */
    int64_t row, count;
} items;

static bool is_literal_list(const rf_syntax *syntax)
{
    return syntax->kind == RF_SYNTAX_LIST && rf_syntax_has_only_scalars(syntax);
}

static items items_of(const rf_bound_expr *expr)
{
    const rf_column *constant = expr->node->constant;
    const rf_syntax *syntax = expr->weak ? expr->syntax : NULL;
    if (!rf_is_sequence(constant->type))
        return (items){constant, syntax && rf_syntax_is_scalar(syntax) ? syntax : NULL, 0, 1};
    return (items){&constant->children[0], syntax && is_literal_list(syntax) ? syntax->child : NULL,
                   0, constant->children[0].length};
}

static rf_value literal_value(const rf_syntax *syntax, const rf_type *like)
{
    rf_value value = {0};
    if (syntax->kind == RF_SYNTAX_BOOL)
        value = (rf_value){.kind = RF_VALUE_INTEGER, .integer = syntax->text[0] == 't'};
    else if (syntax->kind == RF_SYNTAX_NUMBER)
        rf_value_parse(syntax->text, (size_t)syntax->size,
                       rf_is_float(like) ? like : rf_type_of(RF_INT64), &value);
    else if (syntax->kind != RF_SYNTAX_NULL)
        value = rf_value_of(rf_type_of(RF_BINARY), syntax->text, (size_t)syntax->size);
    return value;
}

static rf_status next_value(const rf_bind_context *context, items *from, const rf_type *like,
                            rf_value *value)
{
    const rf_syntax *syntax = from->syntax;
    const int64_t row = from->row++;
    *value = syntax ? literal_value(syntax, like) : rf_value_at(from->column, row);
    from->syntax = syntax ? syntax->next : NULL;
    if (value->kind != RF_VALUE_BYTES || !rf_is_temporal(like) ||
        rf_value_parse((const char *)value->bytes, value->size, like, value))
        return RF_OK;
    if (syntax)
        context->binder->blamed = syntax->start;
    return rf_fail(
        context->error, RF_INVALID, "%s is not %s.", rf_value_show(from->column, row).text,
        like->kind == RF_DURATION ? "a duration, such as '90s'"
        : like->kind == RF_TIME ? "an ISO 8601 time, such as '09:30:00'"
                                : "an ISO 8601 date or timestamp, such as '2024-01-31T09:30:00Z'");
}

/* Appends a null in place of a value that does not fit, and counts those. */
static rf_status append_value(rf_column *out, const rf_value *value, int64_t *misfits,
                              rf_error *error)
{
    const rf_type *type = out->type;
    if (rf_is_bytes(type) && value->kind == RF_VALUE_BYTES)
        return rf_column_append_value(out, value->bytes, value->size, error);
    if (rf_is_flat(type) && value->kind != RF_VALUE_NULL) {
        RF_TRY(rf_column_reserve(out, 1, error));
        const rf_conversion conversion =
            rf_value_store(value, type, out->values.data + out->length * type->width);
        if (conversion == RF_EXACT || (conversion == RF_ROUNDED && rf_is_float(type))) {
            if (out->valid.data)
                out->valid.data[out->length] = 1;
            out->length++;
            return RF_OK;
        }
    }
    *misfits += value->kind != RF_VALUE_NULL;
    return rf_column_append_nulls(out, 1, error);
}

/* After a failure, `out` is all zeros. */
static rf_status read_items(const rf_bind_context *context, items from, const rf_type *like,
                            rf_column *out, int64_t *misfits)
{
    *misfits = 0;
    rf_status status = rf_column_init(out, like, context->error);
    while (status == RF_OK && from.row < from.count) {
        rf_value value;
        status = next_value(context, &from, like, &value);
        if (status == RF_OK)
            status = append_value(out, &value, misfits, context->error);
    }
    if (status != RF_OK)
        rf_column_free(out);
    return status;
}

rf_status rf_make_list(const rf_bind_context *context, rf_column *from, rf_bound_expr *expr)
{
    rf_column list = {0};
    const rf_type *type = rf_type_list(rf_bind_arena(context), from->type);
    rf_status status =
        type ? rf_column_init(&list, type, context->error) : rf_out_of_memory(context->error);
    if (status == RF_OK)
        status = rf_column_reserve(&list, 1, context->error);
    if (status == RF_OK) {
        list.length = 1;
        list.offsets.int64s[1] = from->length;
        rf_share(from, &list.children[0]);
        status = rf_graph_add_constant(context->binder->graph, &list, &expr->node, context->error);
    }
    rf_column_free(&list);
    rf_column_free(from);
    return status;
}

/* Takes `values`. */
static rf_status make_constant(const rf_bind_context *context, rf_column *values, bool list,
                               rf_bound_expr *expr)
{
    if (list)
        return rf_make_list(context, values, expr);
    return rf_graph_add_constant(context->binder->graph, values, &expr->node, context->error);
}

static const rf_type *own_type(const rf_syntax *syntax)
{
    static const rf_kind kinds[] = {RF_NULL, RF_BOOL, RF_FLOAT64, RF_STRING, RF_BINARY};
    if (syntax->kind != RF_SYNTAX_NUMBER || strpbrk(syntax->text, ".e"))
        return rf_type_of(kinds[syntax->kind]);
    const rf_value value = literal_value(syntax, rf_type_of(RF_INT64));
    uint64_t bits;
    if (rf_value_store(&value, rf_type_of(RF_INT64), &bits) == RF_EXACT)
        return rf_type_of(RF_INT64);
    const bool fits = rf_value_store(&value, rf_type_of(RF_UINT64), &bits) == RF_EXACT;
    return rf_type_of(fits ? RF_UINT64 : RF_FLOAT64);
}

static rf_status common_literal_type(const rf_bind_context *context, items from,
                                     const rf_type **common)
{
    bool unsigned_so_far = true;
    *common = rf_type_of(RF_NULL);
    for (const rf_syntax *item = from.syntax; from.row++ < from.count; item = item->next) {
        const rf_type *type = own_type(item), *both = rf_promote(*common, type);
        if (!both) {
            context->binder->blamed = item->start;
            return rf_fail(context->error, RF_INVALID, "a list cannot hold both %s and %s values.",
                           rf_type_name(*common).text, rf_type_name(type).text);
        }
        unsigned_so_far = unsigned_so_far && !rf_is_float(type) && item->text[0] != '-';
        *common = unsigned_so_far && rf_is_float(both) ? rf_type_of(RF_UINT64) : both;
    }
    return RF_OK;
}

rf_status rf_bind_literal(const rf_bind_context *context, const rf_syntax *syntax,
                          rf_bound_expr *expr)
{
    const bool list = syntax->kind == RF_SYNTAX_LIST;
    const items from = {.syntax = list ? syntax->child : syntax, .count = list ? syntax->count : 1};
    const rf_type *type;
    rf_column values;
    int64_t misfits;
    RF_TRY(common_literal_type(context, from, &type));
    RF_TRY(read_items(context, from, type, &values, &misfits));
    *expr = (rf_bound_expr){.syntax = syntax, .weak = true};
    return make_constant(context, &values, list, expr);
}

rf_status rf_make_literal(const rf_bind_context *context, rf_syntax_kind kind, const char *text,
                          rf_bound_expr *expr)
{
    const rf_syntax syntax = {kind, .size = (int32_t)strlen(text), .text = text};
    const rf_status status = rf_bind_literal(context, &syntax, expr);
    expr->syntax = NULL;
    return status;
}

static bool can_read_as(const rf_type *type, const rf_type *like)
{
    return rf_is_comparable(type, like) || (type->kind == RF_STRING && rf_is_temporal(like));
}

static rf_status try_type(const rf_bind_context *context, rf_bound_expr *expr, const rf_type *like,
                          bool *fits)
{
    rf_column values;
    int64_t misfits;
    RF_TRY(read_items(context, items_of(expr), like, &values, &misfits));
    *fits = misfits == 0;
    if (*fits)
        return make_constant(context, &values, rf_is_sequence(expr->node->type), expr);
    rf_column_free(&values);
    return RF_OK;
}

/* For a time between two steps of `like`. */
static rf_status try_finer_times(const rf_bind_context *context, rf_bound_expr *expr,
                                 const rf_type *like)
{
    bool fits = false;
    for (rf_time_unit unit = RF_MICROS; !fits && unit <= RF_NANOS; unit++) {
        const rf_kind kind = like->kind == RF_DATE ? RF_TIMESTAMP : like->kind;
        const rf_type *finer = rf_type_new(rf_bind_arena(context),
                                           &(rf_type){kind, 8, .unit = unit, .zone = like->zone});
        RF_TRY(finer ? try_type(context, expr, finer, &fits) : rf_out_of_memory(context->error));
    }
    return fits ? RF_OK : rf_refuse(context, expr, "a time that 64 bits can hold");
}

static rf_status try_own_digits(const rf_bind_context *context, rf_bound_expr *expr,
                                const rf_type *like)
{
    items from = items_of(expr);
    rf_value value;
    RF_TRY(next_value(context, &from, like, &value));
    if (value.kind != RF_VALUE_DECIMAL)
        return RF_OK;
    const rf_type *own =
        rf_type_new(rf_bind_arena(context), &(rf_type){RF_DECIMAL, 32, .precision = RF_MAX_DIGITS,
                                                       .scale = value.decimal.scale});
    bool fits;
    return own ? try_type(context, expr, own, &fits) : rf_out_of_memory(context->error);
}

rf_status rf_adapt(const rf_bind_context *context, rf_bound_expr *expr, const rf_type *like)
{
    if (!expr->weak || like->kind == RF_NULL || !can_read_as(items_of(expr).column->type, like))
        return RF_OK;
    bool fits;
    RF_TRY(try_type(context, expr, like, &fits));
    if (fits)
        return RF_OK;
    if (rf_is_temporal(like))
        return try_finer_times(context, expr, like);
    return like->kind == RF_DECIMAL ? try_own_digits(context, expr, like) : RF_OK;
}

rf_status rf_adapt_members(const rf_bind_context *context, rf_bound_expr *list, const rf_type *like)
{
    const items from = items_of(list);
    if (!can_read_as(from.column->type, like))
        return rf_fail(context->error, RF_INVALID, "%s cannot compare %s with the items of %s.",
                       context->name, rf_describe(context, &context->args[0]).text,
                       rf_describe(context, list).text);
    if (rf_type_equal(from.column->type, like))
        return RF_OK;
    rf_column members;
    int64_t misfits;
    RF_TRY(read_items(context, from, like, &members, &misfits));
    list->weak = false;
    return rf_make_list(context, &members, list);
}
