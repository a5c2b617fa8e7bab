/* Functions over the outer level of a list. first, last and drop_last only narrow each row's span
 * of items, so a function that follows them takes over their cuts and copies items once. */
#include <string.h>

#include "base/utf8.h"
#include "column/take.h"
#include "expr/bind_context.h"

enum { FIRST, LAST, DROP_LAST };
enum { RIGHT, LEFT };
enum { MAX_CUTS = 4 };

typedef struct view {
    int64_t side, multiple; /* Of padding. */
    int64_t cut_count;
    struct {
        int64_t kind, n;
    } cuts[MAX_CUTS];
} view;

static inline void cut(rf_span *span, int64_t kind, int64_t n)
{
    n = rf_min(n, span->count);
    span->first += kind == LAST ? span->count - n : 0;
    span->count = kind == DROP_LAST ? span->count - n : n;
}

/* A null row is empty, unless the result is a null row of a matrix. */
static inline rf_span span_of(const rf_call *call, int64_t row, bool keep_null_items)
{
    const rf_column *list = call->args[0];
    const view *seen = call->node->settings;
    rf_span span = {list->children, rf_first_item(list, row), 0};
    if (keep_null_items || !rf_column_is_null(list, row))
        span.count = rf_first_item(list, row + 1) - span.first;
    for (int64_t i = 0; i < seen->cut_count; i++)
        cut(&span, seen->cuts[i].kind, seen->cuts[i].n);
    return span;
}

static rf_status run_cut(const rf_call *call, rf_column *out, rf_error *error);

/* Replaces a first argument that is a constant cut with the list that it cuts. */
static view take_over_cuts(rf_bind_context *context)
{
    const rf_expr_node *list = context->args[0].node;
    if (!list->function || list->function->run != run_cut || list->arg_count > 1 ||
        ((const view *)list->settings)->cut_count == MAX_CUTS)
        return (view){0};
    context->args[0].node = list->args[0];
    return *(const view *)list->settings;
}

static rf_status emit_view(rf_bind_context *context, const rf_type *type, int side)
{
    view seen = take_over_cuts(context);
    seen.side = side;
    return rf_emit(context, type, &seen, sizeof seen);
}

typedef rf_status (*span_writer)(const rf_call *call, int64_t row, rf_span *spans,
                                 const void *context, rf_error *error);

/* Each row of `out` is the items of `each` spans. */
static rf_status gather_rows(const rf_call *call, span_writer write, int each, const void *context,
                             rf_column *out, rf_error *error)
{
    const bool has_offsets = rf_is_list(out->type);
    rf_buffer room = {0};
    RF_TRY(rf_column_reserve(out, call->rows, error));
    rf_status status =
        rf_buffer_reserve(&room, (size_t)(call->rows * each) * sizeof(rf_span), 0, error);
    rf_span *spans = (rf_span *)room.data;
    for (int64_t row = 0, items = 0; status == RF_OK && row < call->rows; row++) {
        status = write(call, row, spans + row * each, context, error);
        for (int i = 0; status == RF_OK && i < each; i++)
            items += spans[row * each + i].count;
        if (has_offsets)
            out->offsets.int64s[row + 1] = items;
    }
    if (status == RF_OK)
        status = rf_gather(out->children, spans, call->rows * each, error);
    rf_buffer_release(&room);
    return status;
}

/* ---- first, last, drop_last, len ---- */

static rf_status bind_cut(rf_bind_context *context)
{
    RF_TRY(rf_need_list(context, &context->args[0]));
    const rf_type *list = context->args[0].node->type, *n_type = context->args[1].node->type;
    if (!context->args[1].node->constant) {
        if (!rf_is_integer(n_type))
            return rf_refuse(context, &context->args[1], "n to be an integer");
        RF_TRY(rf_convert(context, &context->args[1], rf_type_of(RF_INT64)));
        return emit_view(context, rf_type_list(rf_bind_arena(context), rf_item_type(list)), RIGHT);
    }
    int64_t n;
    RF_TRY(rf_need_integer(context, 1, 0, INT64_MAX, &n));
    view seen = take_over_cuts(context);
    seen.cuts[seen.cut_count].kind = context->function->variant;
    seen.cuts[seen.cut_count++].n = n;
    rf_span fixed = {.count = list->list_size};
    cut(&fixed, context->function->variant, n);
    context->count = 1;
    return rf_emit(context,
                   rf_is_list(list) ? rf_list_like(context, list, rf_item_type(list))
                                    : rf_type_fixed_list(rf_bind_arena(context), rf_item_type(list),
                                                         (int32_t)fixed.count),
                   &seen, sizeof seen);
}

static rf_status write_cut(const rf_call *call, int64_t row, rf_span *spans, const void *context,
                           rf_error *error)
{
    const rf_column *counts = context;
    *spans = span_of(call, row, call->node->type->kind == RF_FIXED_LIST);
    if (counts && rf_column_is_null(counts, row))
        spans->count = 0;
    else if (counts && counts->values.int64s[row] >= 0)
        cut(spans, call->node->function->variant, counts->values.int64s[row]);
    else if (counts)
        return rf_fail(error, RF_INVALID, "%s needs n to be 0 or more, but a row has %s.",
                       call->node->function->name, rf_value_show(counts, row).text);
    return RF_OK;
}

static rf_status run_cut(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *counts = call->node->arg_count > 1 ? call->args[1] : NULL;
    RF_TRY(gather_rows(call, write_cut, 1, counts, out, error));
    for (int32_t i = 0; i < call->node->arg_count; i++)
        RF_TRY(rf_merge_nulls(out, &call->args[i]->valid, call->rows, error));
    return RF_OK;
}

static rf_status bind_len(rf_bind_context *context)
{
    const rf_type *type = context->args[0].node->type;
    if (rf_is_bytes(type) || type->kind == RF_FIXED_BINARY) {
        context->function = rf_find_function("length of text");
        return rf_emit_mapped(context, rf_type_of(RF_INT64), NULL, 0);
    }
    if (!rf_is_sequence(type) && type->kind != RF_NULL)
        return rf_refuse(context, &context->args[0], "a list or a string");
    RF_TRY(rf_need_list(context, &context->args[0]));
    return emit_view(context, rf_type_of(RF_INT64), RIGHT);
}

static rf_status run_len(const rf_call *call, rf_column *out, rf_error *error)
{
    RF_TRY(rf_make_values(out, call->rows, error));
    for (int64_t row = 0; row < call->rows; row++)
        out->values.int64s[row] = span_of(call, row, false).count;
    return rf_merge_nulls(out, &call->args[0]->valid, call->rows, error);
}

/* A string's characters, or the number of bytes. */
static rf_status run_text_length(const rf_call *call, rf_column *out, rf_error *error)
{
    const bool is_string = call->args[0]->type->kind == RF_STRING;
    RF_TRY(rf_make_values(out, call->rows, error));
    for (int64_t row = 0; row < call->rows; row++) {
        const rf_value text = rf_value_at(call->args[0], row);
        int64_t length = (int64_t)text.size;
        for (size_t i = 0; is_string && i < text.size; i++)
            length -= rf_utf8_continues((char)text.bytes[i]);
        out->values.int64s[row] = length;
    }
    return RF_OK;
}

/* ---- pad, mask ---- */

/* Emits pad or mask, whose last two parameters are `side` and `multiple`, over `args`. */
static rf_status emit_padded(rf_bind_context *context, const rf_bound_expr *args, int32_t count,
                             const rf_type *item, const char *without_length)
{
    static const char *const sides[] = {"right", "left", NULL};
    const bool to_longest = rf_is_null_literal(&context->args[1]);
    int64_t width = 0, multiple;
    int side;
    if (!to_longest)
        RF_TRY(rf_need_integer(context, 1, 0, RF_MAX_ROW_VALUES, &width));
    RF_TRY(rf_need_choice(context, context->count - 2, sides, &side));
    RF_TRY(rf_need_integer(context, context->count - 1, 1, RF_MAX_ROW_VALUES, &multiple));
    if (width % multiple != 0)
        return rf_refuse(context, &context->args[1], "n to be left out when multiple is given");
    memmove(context->args, args, (size_t)count * sizeof *args);
    context->count = count;
    if (!to_longest)
        return emit_view(context, rf_type_fixed_list(rf_bind_arena(context), item, (int32_t)width),
                         side);
    /* Cuts are left where they are, so that they are not part of the batch stage. */
    context->function = rf_find_function(without_length);
    return rf_emit(context, rf_list_like(context, &(rf_type){.padded = true}, item),
                   &(view){side, .multiple = multiple}, sizeof(view));
}

static rf_status padded_width(const rf_call *call, int64_t *width, rf_error *error)
{
    const rf_type *type = call->node->type;
    *width = type->list_size;
    if (!type->padded)
        return RF_OK;
    for (int64_t row = 0; row < call->rows; row++)
        *width = rf_max(*width, span_of(call, row, false).count);
    const int64_t multiple = ((const view *)call->node->settings)->multiple;
    *width = rf_ceil_div(*width, multiple) * multiple;
    return rf_check_result_size(rf_item_type(type), (rf_int128)call->rows * *width, error);
}

/* Appends an item that is `fill` throughout. A list in it is empty. With no fill, values are all
 * zeros. */
static rf_status append_filler(rf_column *out, const rf_column *fill, int64_t count,
                               rf_error *error)
{
    const rf_type *type = out->type;
    if (fill && !rf_is_sequence(type))
        return rf_repeat(out, fill, count, error);
    if (type->kind == RF_FIXED_LIST || type->kind == RF_STRUCT) {
        for (int32_t i = 0; i < type->field_count; i++)
            RF_TRY(append_filler(&out->children[i], fill,
                                 type->kind == RF_STRUCT ? count : count * type->list_size, error));
        out->length += count;
        return RF_OK;
    }
    RF_TRY(rf_column_append_nulls(out, count, error));
    if (type->kind != RF_NULL)
        rf_buffer_release(&out->valid);
    return RF_OK;
}

static rf_status bind_pad(rf_bind_context *context)
{
    RF_TRY(rf_need_list(context, &context->args[0]));
    rf_bound_expr both[] = {context->args[0], context->args[2]};
    if (!both[1].node->constant || rf_is_sequence(both[1].node->type))
        return rf_refuse(context, &both[1], "fill to be one constant");
    const int32_t count = both[1].syntax || rf_leaf_of(both)->kind == RF_NULL ? 2 : 1;
    RF_TRY(rf_unify(context, both, count));
    return emit_padded(context, both, count, rf_item_type(both[0].node->type),
                       "pad without a length");
}

static rf_status write_padded(const rf_call *call, int64_t row, rf_span *spans, const void *filler,
                              rf_error *error)
{
    (void)error;
    const int64_t side = ((const view *)call->node->settings)->side;
    const int64_t width = ((const rf_column *)filler)->length;
    spans[side] = span_of(call, row, false);
    cut(&spans[side], FIRST, width);
    spans[1 - side] = (rf_span){filler, 0, width - spans[side].count};
    return RF_OK;
}

static rf_status run_pad(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *fill = call->node->arg_count > 1 ? call->args[1] : NULL;
    int64_t width;
    RF_TRY(padded_width(call, &width, error));
    rf_column filler;
    rf_status status = rf_column_init(&filler, rf_item_type(out->type), error);
    if (status == RF_OK)
        status = append_filler(&filler, fill, width, error);
    if (status == RF_OK)
        status = gather_rows(call, write_padded, 2, &filler, out, error);
    rf_column_free(&filler);
    return status;
}

static rf_status bind_mask(rf_bind_context *context)
{
    RF_TRY(rf_need_list(context, &context->args[0]));
    return emit_padded(context, context->args, 1, rf_type_of(RF_BOOL), "mask without a length");
}

static rf_status run_mask(const rf_call *call, rf_column *out, rf_error *error)
{
    const bool left = ((const view *)call->node->settings)->side == LEFT;
    int64_t width;
    RF_TRY(padded_width(call, &width, error));
    RF_TRY(rf_column_reserve(out, call->rows, error));
    for (int64_t row = 1; rf_is_list(out->type) && row <= call->rows; row++)
        out->offsets.int64s[row] = row * width;
    rf_column *cells = &out->children[0];
    cells->length = call->rows * width;
    RF_TRY(rf_make_values(cells, cells->length, error));
    memset(cells->values.data, 0, (size_t)cells->length);
    for (int64_t row = 0; row < call->rows; row++) {
        const int64_t count = rf_min(span_of(call, row, false).count, width);
        memset(cells->values.data + row * width + (left ? width - count : 0), 1, (size_t)count);
    }
    return RF_OK;
}

/* ---- append, without, flatten ---- */

static rf_status bind_append(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    RF_TRY(rf_need_list(context, &args[0]));
    RF_TRY(rf_unify(context, args, 2));
    const rf_type *list = args[0].node->type, *item = rf_item_type(list);
    const rf_type *jagged = rf_type_list(rf_bind_arena(context), item);
    const int extra = rf_depth_of(args[1].node->type) - rf_depth_of(item);
    if (extra != 0 && extra != 1)
        return rf_refuse(context, &args[1], "an item of the list, or a list of such items");
    RF_TRY(rf_convert(context, &args[1], extra ? jagged : item));
    if (extra || rf_is_list(list))
        return emit_view(context, jagged, RIGHT);
    const int32_t size = (int32_t)rf_min((int64_t)list->list_size + 1, INT32_MAX);
    return emit_view(context, rf_type_fixed_list(rf_bind_arena(context), item, size), RIGHT);
}

static rf_status write_appended(const rf_call *call, int64_t row, rf_span *spans,
                                const void *is_list, rf_error *error)
{
    (void)error;
    const rf_column *tail = call->args[1];
    const int64_t at = row * rf_stride(call, 1);
    spans[0] = span_of(call, row, call->node->type->kind == RF_FIXED_LIST);
    spans[1] = (rf_span){tail, at, 1};
    if (*(const bool *)is_list)
        spans[1] = (rf_span){tail->children, rf_first_item(tail, at),
                             rf_first_item(tail, at + 1) - rf_first_item(tail, at)};
    return RF_OK;
}

static rf_status run_append(const rf_call *call, rf_column *out, rf_error *error)
{
    const bool is_list = rf_depth_of(call->args[1]->type) == rf_depth_of(out->type);
    return gather_rows(call, write_appended, 2, &is_list, out, error);
}

/* The second argument becomes the test of each item, unless nulls are what is dropped. */
static rf_status bind_without(rf_bind_context *context)
{
    rf_bound_expr *args = context->args;
    RF_TRY(rf_need_list(context, &args[0]));
    const rf_type *jagged = rf_type_list(rf_bind_arena(context), rf_item_type(args[0].node->type));
    RF_TRY(rf_convert(context, &args[0], jagged));
    if (rf_is_null_literal(&args[1])) {
        context->count = 1;
        return rf_emit(context, jagged, NULL, 0);
    }
    if (rf_depth_of(jagged) > 1)
        return rf_refuse(context, &args[0], "a list of single values");
    rf_bound_expr sides[] = {args[0], args[1]};
    RF_TRY(rf_apply(context, rf_is_sequence(args[1].node->type) ? "in" : "=", sides, 2, &args[1]));
    return rf_emit(context, jagged, NULL, 0);
}

/* Without `equal`, the items have a validity. */
static void mark_kept(const rf_column *items, const rf_column *equal, uint8_t *restrict keep)
{
    if (!equal) {
        memcpy(keep, items->valid.data, (size_t)items->length);
        return;
    }
    const uint8_t *matches = equal->values.data;
    const uint8_t *valid = equal->valid.data ? equal->valid.data : matches;
    for (int64_t i = 0, count = items->length; i < count; i++)
        keep[i] = (matches[i] & valid[i]) ^ 1;
}

static rf_status run_without(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *list = call->args[0], *items = list->children;
    const rf_column *equal = call->node->arg_count > 1 ? call->args[1]->children : NULL;
    if (!equal && rf_column_null_count(items) == 0) {
        rf_share(list, out);
        return RF_OK;
    }
    rf_buffer keep = {0};
    RF_TRY(rf_column_reserve(out, call->rows, error));
    RF_TRY(rf_buffer_reserve(&keep, (size_t)items->length, 0, error));
    mark_kept(items, equal, keep.data);
    for (int64_t row = 0, item = 0, kept = 0; row < call->rows; row++) {
        for (const int64_t end = list->offsets.int64s[row + 1]; item < end; item++)
            kept += keep.data[item];
        out->offsets.int64s[row + 1] = kept;
    }
    const rf_status status = rf_keep(out->children, items, keep.data, error);
    rf_buffer_release(&keep);
    out->valid = rf_buffer_share(&list->valid, 0);
    return status;
}

static rf_status bind_flatten(rf_bind_context *context)
{
    RF_TRY(rf_need_list(context, &context->args[0]));
    const rf_type *outer = context->args[0].node->type, *inner = rf_item_type(outer);
    if (!rf_is_sequence(inner))
        return rf_refuse(context, &context->args[0], "a list of lists");
    const int64_t size = rf_min((int64_t)outer->list_size * inner->list_size, INT32_MAX);
    rf_arena *arena = rf_bind_arena(context);
    return rf_emit(context,
                   rf_is_list(outer) || rf_is_list(inner)
                       ? rf_type_list(arena, rf_item_type(inner))
                       : rf_type_fixed_list(arena, rf_item_type(inner), (int32_t)size),
                   NULL, 0);
}

static rf_status run_flatten(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *outer = call->args[0], *inner = outer->children;
    RF_TRY(rf_column_reserve(out, call->rows, error));
    for (int64_t row = 1; rf_is_list(out->type) && row <= call->rows; row++)
        out->offsets.int64s[row] = rf_first_item(inner, rf_first_item(outer, row));
    rf_share(inner->children, out->children);
    out->valid = rf_buffer_share(&outer->valid, 0);
    return RF_OK;
}

const rf_function rf_list_functions[] = {
    {"len", {"x"}, bind_len, .run = run_len, .never_fails = true},
    {"length of text", .run = run_text_length, .mapped = 1, .passes_nulls = true,
     .never_fails = true},
    {"first", {"x", "n"}, bind_cut, run_cut, .variant = FIRST},
    {"last", {"x", "n"}, bind_cut, run_cut, .variant = LAST},
    {"drop_last", {"x", "n"}, bind_cut, run_cut, .variant = DROP_LAST},
    {"pad", {"x", "n=null", "fill=0", "side='right'", "multiple=1"}, bind_pad, .run = run_pad},
    {"mask", {"x", "n=null", "side='right'", "multiple=1"}, bind_mask, .run = run_mask},
    {"pad without a length", .run = run_pad, .spans_batch = true},
    {"mask without a length", .run = run_mask, .spans_batch = true},
    {"append", {"x", "v"}, bind_append, .run = run_append},
    {"without", {"x", "v"}, bind_without, .run = run_without},
    {"flatten", {"x"}, bind_flatten, .run = run_flatten},
    {0},
};
