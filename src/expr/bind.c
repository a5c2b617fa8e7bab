/* Syntax to nodes: names are resolved, arguments meet their parameters, and each function's own
 * `bind` does the rest. */
#include <assert.h>
#include <string.h>

#include "expr/functions/fitted.h"
#include "expr/guard.h"
#include "expr/symbols.h"

typedef struct walker {
    const rf_symbols *symbols;
    rf_binder binder;
    rf_arena scratch; /* Syntax and arguments. */
    rf_error *error;
} walker;

static rf_status bind(walker *w, const rf_syntax *syntax, rf_bound_expr *expr);

static rf_bind_context context_for(walker *w, const char *name, rf_bound_expr *args, int32_t count)
{
    return (rf_bind_context){&w->binder, w->error, .name = name, .args = args, .count = count};
}

/* The innermost place that sees a failure is the one that is shown. */
static rf_status blame(walker *w, int32_t offset, rf_status status)
{
    if (status != RF_OK && w->binder.blamed < 0)
        w->binder.blamed = offset;
    return status;
}

static rf_status apply(walker *w, const char *name, rf_bound_expr *args, int32_t count,
                       rf_bound_expr *expr)
{
    const rf_bind_context context = context_for(w, name, args, count);
    RF_TRY(rf_guard_items(&context, rf_find_function(name), args, count));
    rf_bound_expr constants[RF_MAX_PARAMETERS];
    bool may_wait = w->binder.guard.rows && count > 0 && count <= RF_MAX_PARAMETERS;
    for (int32_t i = 0; may_wait && i < count; i++)
        may_wait = (constants[i] = args[i]).node->constant;
    const rf_status status = rf_apply(&context, name, args, count, expr);
    if (status != RF_INVALID || !may_wait)
        return status;
    /* In a branch, a fault among constants waits for a row that takes the branch. */
    RF_TRY(rf_broadcast(&context, constants));
    return rf_apply(&context, name, constants, count, expr);
}

static rf_status bind_children(walker *w, const rf_syntax *syntax, rf_bound_expr **exprs)
{
    *exprs = rf_arena_alloc(&w->scratch, (size_t)syntax->count + 1, sizeof **exprs);
    if (!*exprs)
        return rf_out_of_memory(w->error);
    rf_bound_expr *expr = *exprs;
    for (const rf_syntax *child = syntax->child; child; child = child->next)
        RF_TRY(bind(w, child, expr++));
    return RF_OK;
}

/* Binds each argument under the guard that the earlier ones give it. */
static rf_status bind_branches(walker *w, const rf_function *function, const rf_syntax *syntax,
                               rf_bound_expr **args)
{
    *args = rf_arena_alloc(&w->scratch, (size_t)syntax->count + 1, sizeof **args);
    if (!*args)
        return rf_out_of_memory(w->error);
    rf_bind_context context = context_for(w, syntax->text, *args, syntax->count);
    context.function = function;
    const rf_guard outer = w->binder.guard;
    rf_guard rest = outer;
    int32_t arg = 0;
    for (const rf_syntax *child = syntax->child; child; child = child->next, arg++) {
        rf_guard next = rest;
        RF_TRY(bind(w, child, &context.args[arg]));
        if (child->next)
            RF_TRY(blame(w, child->start, function->narrow(&context, arg, &rest, &next)));
        w->binder.guard = child->next ? next : outer;
    }
    return RF_OK;
}

static rf_status bind_operator(walker *w, const char *name, const rf_syntax *syntax,
                               rf_bound_expr *expr)
{
    const rf_function *function = rf_find_function(name);
    rf_bound_expr *args;
    RF_TRY(function->narrow ? bind_branches(w, function, syntax, &args)
                            : bind_children(w, syntax, &args));
    return apply(w, name, args, syntax->count, expr);
}

static rf_status bind_chain(walker *w, const rf_syntax *chain, rf_bound_expr *expr)
{
    rf_syntax so_far = *chain;
    RF_TRY(bind(w, chain->child, expr));
    for (const rf_syntax *link = chain->child->next; link; link = link->next) {
        rf_bound_expr args[2] = {*expr};
        if (link != chain->child->next)
            args[0].syntax = &so_far;
        RF_TRY(bind(w, link, &args[1]));
        RF_TRY(blame(w, link->op_at, apply(w, link->op, args, 2, expr)));
        so_far.end = link->end;
    }
    return RF_OK;
}

/* With anything but literals, "x in (a, b)" is "x = a or x = b". */
static rf_status bind_in(walker *w, const rf_syntax *syntax, rf_bound_expr *expr)
{
    const rf_syntax *list = syntax->child->next;
    if (rf_syntax_has_only_scalars(list))
        return bind_operator(w, "in", syntax, expr);
    rf_bound_expr subject;
    RF_TRY(bind(w, syntax->child, &subject));
    for (const rf_syntax *item = list->child; item; item = item->next) {
        rf_bound_expr sides[2] = {subject}, either[2] = {*expr};
        RF_TRY(bind(w, item, &sides[1]));
        RF_TRY(blame(w, item->start, apply(w, "=", sides, 2, &either[1])));
        if (item == list->child)
            *expr = either[1];
        else
            RF_TRY(apply(w, "or", either, 2, expr));
    }
    return RF_OK;
}

/* A column whose own name has dots needs no quotes, unless a struct has the first part's name. */
static int32_t find_dotted_column(walker *w, const rf_syntax *syntax)
{
    const rf_syntax *first = syntax;
    while (first->kind == RF_SYNTAX_FIELD)
        first = first->child;
    if (first->kind != RF_SYNTAX_NAME || rf_field_index_find(&w->symbols->index, first->text) >= 0)
        return -1;
    const char *name = rf_arena_text(&w->scratch, w->binder.source + syntax->start,
                                     (size_t)(syntax->end - syntax->start));
    return name ? rf_field_index_find(&w->symbols->index, name) : -1;
}

static rf_status bind_field(walker *w, const rf_syntax *syntax, rf_bound_expr *expr)
{
    const int32_t column = find_dotted_column(w, syntax);
    if (column >= 0)
        return rf_symbols_column_at(w->symbols, column, &expr->node, w->error);
    rf_bound_expr owner;
    RF_TRY(bind(w, syntax->child, &owner));
    const rf_bind_context context = context_for(w, "a field", NULL, 0);
    return rf_bind_field(&context, owner, syntax->text, expr);
}

static int parameter_count(const rf_function *function)
{
    int count = 0;
    while (count < RF_MAX_PARAMETERS && function->parameters[count] && *function->parameters[count])
        count++;
    return count;
}

static bool is_parameter(const char *parameter, const char *name)
{
    const size_t length = parameter[0] == '.' ? 3 : strcspn(parameter, "=.");
    return strlen(name) == length && memcmp(parameter, name, length) == 0;
}

/* The `name` of an argument of the form name=value, or NULL. */
static const char *label_of(const walker *w, const rf_syntax *arg)
{
    if (arg->kind != RF_SYNTAX_CHAIN || arg->bracketed || arg->child->kind != RF_SYNTAX_NAME)
        return NULL;
    const char *op = w->binder.source + arg->child->next->op_at;
    const bool quoted = w->binder.source[arg->start] == '"';
    return op[0] == '=' && op[1] != '=' && !quoted ? arg->child->text : NULL;
}

static bool is_column(const walker *w, const char *name)
{
    return rf_field_index_find(&w->symbols->index, name) >= 0;
}

/* Nobody applies a function to a literal, so sum(x = 0) counts the zeros of a column x. */
static int named_parameter(const walker *w, const rf_function *function, const rf_syntax *arg)
{
    const char *label = label_of(w, arg);
    if (!label)
        return -1;
    const bool compares = is_column(w, label) && rf_syntax_is_scalar(arg->child->next);
    for (int i = compares ? 1 : 0; i < parameter_count(function); i++)
        if (is_parameter(function->parameters[i], label))
            return i;
    return -1;
}

static rf_status refuse_arguments(walker *w, const rf_function *function)
{
    rf_error_append(w->error, " Write %s(", function->name);
    for (int i = 0; i < parameter_count(function) - function->learned; i++)
        rf_error_append(w->error, "%s%s", i ? ", " : "", function->parameters[i]);
    rf_error_append(w->error, ").");
    return RF_INVALID;
}

/* How many of the positional arguments repeat the first: those that no other parameter needs. */
static int count_repeats(const walker *w, const rf_function *function, const rf_syntax *call,
                         int positional)
{
    if (!strstr(function->parameters[0], "..."))
        return 0;
    int repeats = positional, position = 0;
    for (int i = 0; i < parameter_count(function); i++)
        repeats -= !strchr(function->parameters[i], '=');
    for (const rf_syntax *arg = call->child; arg; arg = arg->next)
        if (position++ >= positional)
            repeats += !strchr(function->parameters[named_parameter(w, function, arg)], '=');
    return positional > 0 ? (int)rf_clamp(repeats, 0, positional - 1) : 0;
}

/* "a = b" names an argument if `a` is a parameter and only such arguments follow. Otherwise it is
 * a comparison. */
static rf_status match_arguments(walker *w, const rf_function *function, const rf_syntax *call,
                                 const rf_syntax **given)
{
    int positional = 0, position = 0;
    for (const rf_syntax *arg = call->child; arg; arg = arg->next) {
        const char *label = label_of(w, arg);
        const bool named = named_parameter(w, function, arg) >= 0;
        if (label && !named && position > 0 && !is_column(w, label)) {
            rf_error_set(w->error, RF_INVALID, "%s has no argument \"%.200s\".", call->text, label);
            return blame(w, arg->start, refuse_arguments(w, function));
        }
        position++;
        positional = named ? positional : position;
    }
    const int repeats = count_repeats(w, function, call, positional);
    position = 0;
    for (const rf_syntax *arg = call->child; arg; arg = arg->next, position++) {
        if (position > 0 && position <= repeats) {
            given[parameter_count(function) + position - 1] = arg;
            continue;
        }
        const int at = position < positional ? (int)rf_max(position - repeats, 0)
                                             : named_parameter(w, function, arg);
        if (at >= parameter_count(function) || given[at]) {
            rf_error_set(w->error, RF_INVALID, "%s got %s.", call->text,
                         position < positional ? "too many arguments" : "an argument twice");
            return blame(w, arg->start, refuse_arguments(w, function));
        }
        const char *label = label_of(w, arg);
        if (position < positional && named_parameter(w, function, arg) >= 0 &&
            !is_column(w, label)) {
            rf_error_set(w->error, RF_INVALID,
                         "%s got %s by name, so the arguments after it need names too.", call->text,
                         label);
            return blame(w, arg->start, refuse_arguments(w, function));
        }
        given[at] = position < positional ? arg : arg->child->next;
    }
    return RF_OK;
}

static rf_status bind_argument(walker *w, const rf_function *function, int index,
                               const rf_syntax *given, rf_bound_expr *expr)
{
    const char *parameter = function->parameters[index], *fallback = strchr(parameter, '=');
    if (given && (is_parameter(parameter, "table") || is_parameter(parameter, "edges")) &&
        (given->kind == RF_SYNTAX_NAME || given->kind == RF_SYNTAX_STRING)) {
        *expr = (rf_bound_expr){.syntax = given};
        return blame(w, given->start,
                     rf_symbols_table(w->symbols, given->text, &expr->node, w->error));
    }
    if (given)
        return bind(w, given, expr);
    if (!fallback) {
        rf_error_set(w->error, RF_INVALID, "%s lacks its argument %s.", function->name, parameter);
        return refuse_arguments(w, function);
    }
    RF_TRY(rf_parse(fallback + 1, &w->scratch, &given, w->error));
    RF_TRY(bind(w, given, expr));
    expr->syntax = NULL;
    return RF_OK;
}

static rf_status bind_udf(walker *w, const rf_function *function, const rf_syntax *call,
                          rf_bound_expr *expr)
{
    if (call->count == 0)
        return rf_fail(w->error, RF_INVALID, "%s needs at least one argument.", call->text);
    rf_bind_context context = context_for(w, call->text, NULL, call->count);
    context.function = function;
    RF_TRY(bind_children(w, call, &context.args));
    RF_TRY(function->bind(&context));
    expr->node = context.result.node;
    return RF_OK;
}

/* What SQL users type, and whose nearest name here means something else. */
static const char *our_name_for(const char *name)
{
    static const char *const pairs[][2] = {
        {"ln", "log"},       {"power", "pow"},        {"ifnull", "coalesce"},
        {"nvl", "coalesce"}, {"substring", "substr"}, {"list_contains", "contains"},
        {"list_sum", "sum"}, {"list_max", "max"},     {"list_min", "min"},
        {"avg", "list_avg"}, {"mean", "list_avg"},    {"string_split", "split"},
    };
    for (size_t i = 0; i < RF_COUNT_OF(pairs); i++)
        if (strcmp(pairs[i][0], name) == 0)
            return pairs[i][1];
    return name;
}

static rf_status bind_call(walker *w, const rf_syntax *call, rf_bound_expr *expr)
{
    const rf_function *udf = rf_udf_find(w->symbols->functions, call->text);
    if (udf)
        return bind_udf(w, udf, call, expr);
    const rf_function *function = rf_find_function(call->text);
    if (!function || !function->parameters[0]) {
        rf_nearest nearest = {.wanted = our_name_for(call->text)};
        rf_offer_functions(&nearest);
        for (const rf_udf_entry *entry = w->symbols->functions; entry; entry = entry->next)
            rf_nearest_offer(&nearest, entry->function.name, strlen(entry->function.name));
        rf_error_set(w->error, RF_INVALID, "there is no function \"%.200s\".", call->text);
        return rf_nearest_suggest(&nearest, w->error);
    }
    if (is_parameter(function->parameters[0], "...")) {
        if (call->count == 0)
            return rf_fail(w->error, RF_INVALID, "%s needs at least one argument.", call->text);
        return bind_operator(w, call->text, call, expr);
    }
    int32_t count = parameter_count(function);
    const size_t most = (size_t)count + (size_t)call->count + 1;
    const rf_syntax **given = (const rf_syntax **)rf_arena_alloc(&w->scratch, most, sizeof(void *));
    rf_bound_expr *args = rf_arena_alloc(&w->scratch, most, sizeof *args);
    if (!given || !args)
        return rf_out_of_memory(w->error);
    RF_TRY(match_arguments(w, function, call, given));
    for (int i = 0; i < count; i++)
        RF_TRY(bind_argument(w, function, i, given[i], &args[i]));
    for (; given[count]; count++)
        RF_TRY(bind(w, given[count], &args[count]));
    return apply(w, call->text, args, count, expr);
}

static rf_status bind_name(walker *w, const rf_syntax *syntax, rf_bound_expr *expr)
{
    const rf_status status = rf_symbols_column(w->symbols, syntax->text, &expr->node, w->error);
    if (status == RF_NO_COLUMN && w->binder.source[syntax->start] == '"')
        rf_error_append(w->error, " Double quotes hold a name; a string takes single ones.");
    return status;
}

static rf_status bind_by_kind(walker *w, const rf_syntax *syntax, rf_bound_expr *expr)
{
    switch (syntax->kind) {
    case RF_SYNTAX_NAME:
        return bind_name(w, syntax, expr);
    case RF_SYNTAX_FIELD:
        return bind_field(w, syntax, expr);
    case RF_SYNTAX_CALL:
        return bind_call(w, syntax, expr);
    case RF_SYNTAX_CHAIN:
        return bind_chain(w, syntax, expr);
    case RF_SYNTAX_SUBSCRIPT:
        return bind_operator(w, syntax->count == 2 ? "a subscript" : "a slice", syntax, expr);
    case RF_SYNTAX_CASE:
        return bind_operator(w, syntax->count % 2 ? "case" : "case with a subject", syntax, expr);
    case RF_SYNTAX_OPERATOR:
        if (strcmp(syntax->text, "in") == 0)
            return bind_in(w, syntax, expr);
        return bind_operator(w, syntax->text, syntax, expr);
    default:
        if (!rf_syntax_has_only_scalars(syntax))
            return bind_operator(w, "a list", syntax, expr);
        const rf_bind_context context = context_for(w, "a literal", NULL, 0);
        return rf_bind_literal(&context, syntax, expr);
    }
}

/* Whether the items that do not matter in its result do not matter in its operands either. */
static bool takes_items(const rf_syntax *syntax)
{
    if (syntax->kind == RF_SYNTAX_CALL || syntax->kind == RF_SYNTAX_OPERATOR) {
        const rf_function *function = rf_find_function(syntax->text);
        return function && rf_takes_items(function);
    }
    return syntax->kind == RF_SYNTAX_FIELD || syntax->kind == RF_SYNTAX_CASE ||
           (syntax->kind == RF_SYNTAX_CHAIN && syntax->precedence != RF_BINDS_CONCAT);
}

static rf_status bind(walker *w, const rf_syntax *syntax, rf_bound_expr *expr)
{
    const rf_expr_node *items = w->binder.guard.items;
    if (items && !takes_items(syntax))
        w->binder.guard.items = NULL;
    *expr = (rf_bound_expr){0};
    RF_TRY(blame(w, syntax->start, bind_by_kind(w, syntax, expr)));
    w->binder.guard.items = items;
    expr->syntax = syntax;
    return RF_OK;
}

static rf_status bind_root(walker *w, const rf_syntax *root, bool predicate, rf_bound_expr *expr)
{
    const rf_bind_context context = context_for(w, "a filter", NULL, 0);
    RF_TRY(bind(w, root, expr));
    assert(expr->node);
    if (predicate && expr->node->type->kind > RF_BOOL)
        return rf_refuse(&context, expr, "a boolean for each row");
    if (predicate)
        RF_TRY(rf_convert(&context, expr, rf_type_of(RF_BOOL)));
    /* Functions work on how a type is stored, so their results claim no more than that. A user's
     * function declares its type. */
    const bool is_declared =
        root->kind == RF_SYNTAX_CALL && rf_udf_find(w->symbols->functions, root->text);
    if (root->kind != RF_SYNTAX_NAME && root->kind != RF_SYNTAX_FIELD && !is_declared)
        RF_TRY(rf_drop_extensions(&context, expr));
    return rf_broadcast(&context, expr);
}

rf_status rf_bind_output(const rf_symbols *symbols, const rf_output *output, bool predicate,
                         const rf_expr_node **node, rf_error *error)
{
    const char *text = output->expression;
    /* Other outputs have no say, so adding one changes no draw. Earlier programs' calls are told
     * from these, which may have the same name, by their number. */
    const uint64_t salts =
        rf_hash_bytes(symbols->inherited_draws, output->name, strlen(output->name));
    walker w = {
        symbols,
        {symbols->graph, text, symbols->requests, salts, .blamed = -1, symbols->casts_keep_unit},
        .error = error};
    w.binder.first_node = symbols->graph->count;
    const rf_syntax *root;
    rf_bound_expr expr = {0};
    rf_status status = rf_parse(text, &w.scratch, &root, error);
    if (status == RF_OK)
        status = bind_root(&w, root, predicate, &expr);
    if (status == RF_INVALID && w.binder.lengths_differ &&
        rf_awaits_width(symbols->requests, text)) {
        rf_arena_free(&w.scratch);
        return rf_bind_output(symbols, &(rf_output){output->name, "null"}, false, node, error);
    }
    if (status != RF_OK && status != RF_NO_MEMORY && w.binder.blamed >= 0)
        rf_point_at(text, w.binder.blamed, error);
    rf_arena_free(&w.scratch);
    *node = expr.node;
    return status;
}
