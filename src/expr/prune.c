/* What a predicate can give, from bounds on its inputs. Each step gets the set of values that it
 * may take. A step whose arguments each have one value is computed by its own kernel; otherwise
 * only logic and comparisons narrow the set, and anything else may take any value. */
#include <math.h>
#include <string.h>

#include "expr/functions/membership.h"
#include "expr/schedule.h"

typedef struct range {
    rf_value least, most; /* Null where unbounded. */
    bool may_be_value, may_be_nan, may_be_null;
    const rf_column *only; /* The one value, as a row, if that is known. */
    rf_column owned;
    const rf_bounds *fields; /* Of a struct that is an input, or a field of one. */
} range;

static const range anything = {.may_be_value = true, .may_be_nan = true, .may_be_null = true};

static bool is_nan(const rf_value *value)
{
    return value->kind == RF_VALUE_REAL && isnan(value->real);
}

static void set_only(range *out, const rf_column *row)
{
    out->only = row;
    if (row->type->kind > RF_BINARY)
        return;
    out->least = out->most = rf_value_at(row, 0);
    out->may_be_null = rf_column_is_null(row, 0);
    out->may_be_nan = is_nan(&out->least);
    out->may_be_value = !out->may_be_null && !out->may_be_nan;
}

static rf_value bound(const rf_type *type, const void *data, size_t size)
{
    const rf_value value = data ? rf_value_of(type, data, size) : (rf_value){0};
    return is_nan(&value) ? (rf_value){0} : value;
}

static void bound_input(const rf_type *type, const rf_bounds *bounds, range *out)
{
    out->fields = type->kind == RF_STRUCT ? bounds->fields : NULL;
    if (type->kind > RF_BINARY)
        return;
    const bool all_null = bounds->all_null || type->kind == RF_NULL;
    out->least = bound(type, bounds->min, bounds->min_size);
    out->most = bound(type, bounds->max, bounds->max_size);
    out->may_be_null = all_null || !bounds->no_nulls;
    out->may_be_nan = rf_is_float(type) && !bounds->no_nans && !all_null;
    out->may_be_value = !all_null;
    /* Bounds do not tell the two zeros apart, though division does. */
    const bool single = !out->may_be_null && !out->may_be_nan &&
                        rf_value_order(&out->least, &out->most) == RF_EQUAL &&
                        !(rf_is_float(type) && out->least.real == 0);
    rf_error ignored;
    if ((!single && !all_null) || rf_column_init(&out->owned, type, &ignored) != RF_OK)
        return;
    const size_t size = rf_is_bytes(type) ? bounds->min_size : (size_t)type->width;
    if ((all_null ? rf_column_append_nulls(&out->owned, 1, &ignored)
                  : rf_column_append_value(&out->owned, bounds->min, size, &ignored)) == RF_OK)
        out->only = &out->owned;
}

static void set_truth(range *out, bool may_be_false, bool may_be_true, bool may_be_null)
{
    *out = (range){.least = {.kind = RF_VALUE_INTEGER, .integer = !may_be_false},
                   .most = {.kind = RF_VALUE_INTEGER, .integer = may_be_true},
                   .may_be_value = may_be_false || may_be_true,
                   .may_be_null = may_be_null};
}

static bool may_be(const range *truth, bool value)
{
    const rf_value *edge = value ? &truth->most : &truth->least;
    return truth->may_be_value && (edge->kind == RF_VALUE_NULL || edge->integer == value);
}

static int possible_orderings(const range *a, const range *b)
{
    int orderings = 0;
    if ((a->may_be_nan && (b->may_be_value || b->may_be_nan)) || (b->may_be_nan && a->may_be_value))
        orderings |= RF_UNORDERED;
    if (!a->may_be_value || !b->may_be_value)
        return orderings;
    const rf_ordering low = rf_value_order(&a->least, &b->most);
    const rf_ordering high = rf_value_order(&a->most, &b->least);
    orderings |= low & (RF_LESS | RF_UNORDERED) ? RF_LESS : 0;
    orderings |= high & (RF_GREATER | RF_UNORDERED) ? RF_GREATER : 0;
    return orderings | (low != RF_GREATER && high != RF_LESS ? RF_EQUAL : 0);
}

static void bound_comparison(int wanted, const range *a, const range *b, range *out)
{
    const int orderings = possible_orderings(a, b);
    set_truth(out, orderings & ~wanted, orderings & wanted, a->may_be_null || b->may_be_null);
}

static void bound_in(const rf_expr_node *call, const range *x, range *out)
{
    const bool may_match = x->may_be_value && rf_has_member_between(call, &x->least, &x->most);
    set_truth(out, x->may_be_value || x->may_be_nan, may_match, x->may_be_null);
}

static void bound_connective(bool decisive, const range *a, const range *b, range *out)
{
    const bool decided = may_be(a, decisive) || may_be(b, decisive);
    const bool other = may_be(a, !decisive) && may_be(b, !decisive);
    const bool unknown = (a->may_be_null && (b->may_be_null || may_be(b, !decisive))) ||
                         (b->may_be_null && may_be(a, !decisive));
    set_truth(out, decisive ? other : decided, decisive ? decided : other, unknown);
}

static void bound_logic(const rf_expr_node *call, const range *a, const range *b, range *out)
{
    const rf_function *function = call->function;
    if (strcmp(function->name, "not") == 0)
        set_truth(out, may_be(a, true), may_be(a, false), a->may_be_null);
    else if (strcmp(function->name, "is null") == 0)
        set_truth(out, a->may_be_value || a->may_be_nan, a->may_be_null, false);
    else if (strcmp(function->name, "in") == 0 && b->only)
        bound_in(call, a, out);
    else if (strcmp(function->name, "and") == 0 || strcmp(function->name, "or") == 0)
        bound_connective(function->variant, a, b, out);
    else if (strchr("=!<", function->name[0]))
        bound_comparison(function->variant, a, b, out);
}

static void bound_call(const rf_expr_step *step, const range *ranges, range *out)
{
    const rf_expr_node *node = step->node;
    const rf_bounds *fields = node->arg_count == 1 ? ranges[step->args[0]].fields : NULL;
    if (fields && strcmp(node->function->name, "the field") == 0) {
        bound_input(node->type, &fields[*(const int32_t *)node->settings], out);
        return;
    }
    const rf_column *args[RF_MAX_PARAMETERS];
    bool known = node->arg_count <= RF_MAX_PARAMETERS;
    for (int32_t i = 0; known && i < node->arg_count; i++) {
        args[i] = ranges[step->args[i]].only;
        known = args[i];
    }
    rf_error ignored; /* Reading the rows will report it. */
    if (!known && node->type->kind == RF_BOOL)
        bound_logic(node, &ranges[step->args[0]], &ranges[step->args[node->arg_count - 1]], out);
    else if (known &&
             rf_evaluate(&(rf_call){node, args, .rows = 1}, &out->owned, &ignored) == RF_OK)
        set_only(out, &out->owned);
}

rf_match rf_predicate_match(const rf_program *predicate, const rf_bounds *bounds)
{
    range *ranges = rf_alloc_raw((size_t)predicate->step_count * sizeof *ranges);
    if (!ranges)
        return RF_MATCH_SOME;
    for (int32_t i = 0; i < predicate->step_count; i++) {
        const rf_expr_step *step = &predicate->steps[i];
        ranges[i] = anything;
        if (step->node->function)
            bound_call(step, ranges, &ranges[i]);
        else if (step->node->constant)
            set_only(&ranges[i], step->node->constant);
        else
            bound_input(step->node->type, &bounds[step->input], &ranges[i]);
    }
    const range *result = &ranges[predicate->output_steps[0]];
    const bool may_drop = may_be(result, false) || result->may_be_null;
    const rf_match match = !may_be(result, true) ? RF_MATCH_NONE
                           : may_drop            ? RF_MATCH_SOME
                                                 : RF_MATCH_ALL;
    for (int32_t i = 0; i < predicate->step_count; i++)
        rf_column_free(&ranges[i].owned);
    rf_free(ranges);
    return match;
}
