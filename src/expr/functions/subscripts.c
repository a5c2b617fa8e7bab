/* Finding items in a row's list or map: x[i], m[key] and "v in x". Each first gives every index,
 * key or value a position among the items, or -1. Those may be lists themselves, so that a row
 * looks up many at once. */
#include "column/take.h"
#include "expr/bind_context.h"

enum { INDEX, KEY, MEMBER };

/* A map, or the list of keys and values that some writers make of one. */
static bool has_entries(const rf_type *type)
{
    const rf_type *item = rf_is_list(type) ? rf_item_type(type) : type;
    return type->kind == RF_MAP ||
           (rf_is_list(type) && item->kind == RF_STRUCT && item->field_count == 2 &&
            rf_type_find(item, "key") == 0 && rf_type_find(item, "value") == 1);
}

/* ---- Running ---- */

/* One list, and what is sought in it. */
typedef struct search {
    const rf_column *items, *sought;
    int64_t first, end;
} search;

static inline int64_t find_index(const search *in, int64_t at)
{
    const int64_t index = in->sought->values.int64s[at], length = in->end - in->first;
    if (index == 0 || index > length || index < -length)
        return -1;
    return index > 0 ? in->first + index - 1 : in->end + index;
}

static inline int64_t find_string(const search *in, int64_t at)
{
    const int64_t *offsets = in->items->offsets.int64s, start = in->sought->offsets.int64s[at];
    const int64_t size = in->sought->offsets.int64s[at + 1] - start;
    const uint8_t *items = in->items->values.data, *sought = in->sought->values.data;
    for (int64_t i = in->first; i < in->end; i++) {
        if (offsets[i + 1] - offsets[i] != size)
            continue;
        int64_t same = 0; /* Keys are short, and most differ at once. */
        while (same < size && items[offsets[i] + same] == sought[start + same])
            same++;
        if (same == size && !rf_column_is_null(in->items, i))
            return i;
    }
    return -1;
}

static inline int64_t find_integer(const search *in, int64_t at)
{
    const int64_t *items = in->items->values.int64s, sought = in->sought->values.int64s[at];
    for (int64_t i = in->first; i < in->end; i++)
        if (items[i] == sought && !rf_column_is_null(in->items, i))
            return i;
    return -1;
}

static inline int64_t find_value(const search *in, int64_t at)
{
    const rf_value sought = rf_value_at(in->sought, at);
    for (int64_t i = in->first; i < in->end; i++) {
        const rf_value item = rf_value_at(in->items, i);
        if (rf_value_order(&item, &sought) == RF_EQUAL)
            return i;
    }
    return -1;
}

/* Where a row starts among the values inside all of a column's lists. */
static inline int64_t first_leaf(const rf_column *column, int64_t row)
{
    for (; rf_is_sequence(column->type); column = column->children)
        row = rf_first_item(column, row);
    return row;
}

static inline __attribute__((always_inline)) void
locate_by(int64_t (*find)(const search *, int64_t), const rf_call *call, search in, int64_t *places)
{
    const rf_column *lists = call->args[0];
    const int64_t list_stride = rf_stride(call, 0), stride = rf_stride(call, 1);
    for (int64_t row = 0, at = 0; row < call->rows; row++) {
        in.first = rf_first_item(lists, row * list_stride);
        in.end = rf_first_item(lists, row * list_stride + 1);
        for (const int64_t end = first_leaf(call->args[1], row + 1); at < end; at++)
            places[at] = rf_column_is_null(in.sought, at * stride) ? -1 : find(&in, at * stride);
    }
}

static void locate(const rf_call *call, int64_t *places)
{
    const int variant = call->node->function->variant;
    const rf_column *items = call->args[0]->children, *sought = rf_leaf_column(call->args[1]);
    const search in = {variant == KEY ? items->children : items, .sought = sought};
    if (variant == INDEX)
        locate_by(find_index, call, in, places);
    else if (rf_is_bytes(in.items->type) && rf_is_bytes(sought->type))
        locate_by(find_string, call, in, places);
    else if (in.items->type->kind == RF_INT64 && sought->type->kind == RF_INT64)
        locate_by(find_integer, call, in, places);
    else
        locate_by(find_value, call, in, places);
}

/* Gives `out` the outer `depth` levels of `from`, and moves both inside them. */
static void share_levels(const rf_column **from, rf_column **out, int depth)
{
    for (; depth > 0; depth--, *from = (*from)->children, *out = (*out)->children) {
        (*out)->valid = rf_buffer_share(&(*from)->valid, 0);
        (*out)->offsets = rf_buffer_share(&(*from)->offsets, 0);
        (*out)->length = (*from)->length;
    }
}

static rf_status mark_found(const rf_call *call, const int64_t *places, int64_t count,
                            rf_column *out, rf_error *error)
{
    const rf_column *lists = call->args[0], *sought = rf_leaf_column(call->args[1]);
    RF_TRY(rf_make_values(out, count, error));
    out->length = count;
    for (int64_t at = 0; at < count; at++)
        out->values.data[at] = places[at] >= 0;
    if (!lists->valid.data && !sought->valid.data)
        return RF_OK;
    RF_TRY(rf_buffer_reserve(&out->valid, (size_t)count, 0, error));
    for (int64_t row = 0, at = 0; row < call->rows; row++) {
        const int64_t list = row * rf_stride(call, 0);
        /* As in SQL, not even a null is in an empty list. */
        const bool is_empty = rf_first_item(lists, list) == rf_first_item(lists, list + 1);
        for (const int64_t end = first_leaf(call->args[1], row + 1); at < end; at++)
            out->valid.data[at] = !rf_column_is_null(lists, list) &&
                                  (is_empty || !rf_column_is_null(sought, at * rf_stride(call, 1)));
    }
    return RF_OK;
}

static rf_status run_search(const rf_call *call, rf_column *out, rf_error *error)
{
    const int variant = call->node->function->variant;
    const rf_column *sought = call->args[1], *items = call->args[0]->children;
    const int64_t count = first_leaf(sought, call->rows);
    share_levels(&sought, &out, rf_depth_of(sought->type));
    rf_buffer places = {0};
    RF_TRY(rf_check_result_size(out->type, count, error));
    RF_TRY(rf_buffer_reserve(&places, (size_t)count * sizeof(int64_t), 0, error));
    locate(call, places.int64s);
    const rf_status status =
        variant == MEMBER ? mark_found(call, places.int64s, count, out, error)
                          : rf_take_or_null(out, variant == KEY ? &items->children[1] : items,
                                            places.int64s, count, error);
    rf_buffer_release(&places);
    return status;
}

/* One key in each of the maps inside lists. */
static rf_status run_inner_maps(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *maps = call->args[0];
    while (maps->type->kind != RF_MAP)
        share_levels(&maps, &out, 1);
    const rf_column *args[] = {maps, call->args[1]};
    return run_search(&(rf_call){call->node, args, .rows = maps->length}, out, error);
}

/* ---- Binding ---- */

static rf_status emit_search(rf_bind_context *context, const char *name, const rf_type *found)
{
    if (rf_is_sequence(context->args[1].node->type))
        RF_TRY(rf_broadcast(context, &context->args[1]));
    context->function = rf_find_function(name);
    return rf_emit(context, rf_with_leaf(context, context->args[1].node->type, found), NULL, 0);
}

static rf_status need_comparable(rf_bind_context *context, const rf_type *item)
{
    rf_bound_expr *sought = &context->args[1];
    RF_TRY(rf_adapt(context, sought, item));
    if (rf_is_comparable(item, rf_leaf_of(sought)))
        return RF_OK;
    return rf_fail(context->error, RF_INVALID, "cannot look for %s in %s.",
                   rf_describe(context, sought).text, rf_describe(context, context->args).text);
}

static rf_status bind_key(rf_bind_context *context, const rf_type *map)
{
    const rf_field *entry = rf_item_type(map)->fields;
    RF_TRY(need_comparable(context, entry[0].type));
    if (map == context->args[0].node->type)
        return emit_search(context, "the value", entry[1].type);
    if (!context->args[1].node->constant || rf_is_sequence(context->args[1].node->type))
        return rf_refuse(context, &context->args[1], "one constant key for maps inside a list");
    RF_TRY(rf_broadcast(context, &context->args[0]));
    const rf_type *levels[RF_MAX_NESTING], *type = entry[1].type;
    int depth = 0;
    for (const rf_type *level = context->args[0].node->type; level != map;
         level = rf_item_type(level))
        levels[depth++] = level;
    while (depth > 0)
        type = rf_sequence_like(context, levels[--depth], type);
    context->function = rf_find_function("the inner value");
    return rf_emit(context, type, NULL, 0);
}

static rf_status bind_index(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    RF_TRY(rf_need_integers(context, &args[1]));
    const rf_column *constant = args[1].node->constant;
    if (constant && !rf_is_sequence(constant->type) && !rf_column_is_null(constant, 0) &&
        constant->values.int64s[0] == 0)
        return rf_refuse(context, &args[1], "an index other than 0 (the first is 1, the last -1)");
    if (args[0].node->type->kind == RF_STRING)
        return rf_apply(context, "a slice", (rf_bound_expr[]){args[0], args[1], args[1]}, 3,
                        &context->result);
    if (!rf_is_sequence(args[0].node->type))
        return rf_refuse(context, &args[0], "a list, a map or a string");
    return emit_search(context, "the item", rf_item_type(args[0].node->type));
}

static rf_status bind_subscript(rf_bind_context *context)
{
    const rf_type *type = context->args[0].node->type, *map = type;
    const rf_type *key = rf_leaf_of(&context->args[1]);
    const bool may_count = rf_is_integer(key) || key->kind == RF_NULL;
    if (type->kind == RF_MAP || (has_entries(type) && !may_count))
        return bind_key(context, type);
    while (rf_is_sequence(map) && map->kind != RF_MAP)
        map = rf_item_type(map);
    if (map->kind == RF_MAP && !may_count)
        return bind_key(context, map);
    const rf_syntax *name = context->args[1].syntax;
    if (map->kind == RF_STRUCT && name && name->kind == RF_SYNTAX_STRING)
        return rf_bind_field(context, context->args[0], name->text, &context->result);
    return bind_index(context);
}

static rf_status bind_contains(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    if (args[0].node->type->kind == RF_STRING)
        return rf_apply(context, "has text", args, 2, &context->result);
    if (args[0].node->type->kind == RF_MAP)
        RF_TRY(rf_bind_field(context, args[0], rf_item_type(args[0].node->type)->fields[0].name,
                             &args[0]));
    if (args[0].node->type->kind == RF_NULL)
        RF_TRY(rf_need_list(context, &args[0]));
    if (!rf_is_sequence(args[0].node->type))
        return rf_refuse(context, &args[0], "a list, a map or a string");
    const rf_column *table = args[0].node->constant;
    if (table && table->children->length > 0 && rf_column_null_count(table->children) == 0)
        return rf_apply_two(context, "in", args[1], args[0], &context->result);
    const rf_type *item = rf_item_type(args[0].node->type);
    RF_TRY(need_comparable(context, item));
    const rf_type *both = rf_promote(item, rf_leaf_of(&args[1]));
    for (int i = 0; i < 2 && rf_is_integer(both) && both->kind != RF_UINT64; i++)
        RF_TRY(rf_convert_items(context, &args[i], rf_type_of(RF_INT64)));
    return emit_search(context, "has item", rf_type_of(RF_BOOL));
}

static rf_status bind_is_in(rf_bind_context *context)
{
    rf_swap_arguments(context);
    context->name = "in";
    return bind_contains(context);
}

const rf_function rf_subscript_functions[] = {
    {"a subscript", .bind = bind_subscript},
    {"contains", {"x", "v"}, .bind = bind_contains},
    {"is in", .bind = bind_is_in},
    {"the item", .run = run_search, .variant = INDEX, .never_fails = true},
    {"the value", .run = run_search, .variant = KEY, .never_fails = true},
    {"the inner value", .run = run_inner_maps, .variant = KEY},
    {"has item", .run = run_search, .variant = MEMBER, .never_fails = true},
    {0},
};
