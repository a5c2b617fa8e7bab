/* Functions of strings. Positions count characters from 1, as in SQL. */
#include <pthread.h>
#include <string.h>

#include "base/os.h"
#include "base/utf8.h"
#include "expr/bind_context.h"
#include "expr/functions/slices.h"
#include "expr/functions/text.h"

enum { LOWER, UPPER };
enum { SUBSTRING, SLICE };

/* ---- Writing strings ---- */

/* The bytes of a string column that is being made. A failure sticks. */
typedef struct sink {
    rf_buffer *bytes;
    size_t size;
    rf_status status;
    rf_error *error;
} sink;

static inline void add(sink *out, const uint8_t *bytes, size_t size)
{
    if (out->size + size > out->bytes->capacity && out->status == RF_OK) {
        out->status = rf_check_result_size(rf_type_of(RF_UINT8), out->size + size, out->error);
        if (out->status == RF_OK)
            out->status = rf_buffer_reserve(out->bytes, out->size + size, out->size, out->error);
    }
    if (size > 0 && out->status == RF_OK) {
        memcpy(out->bytes->data + out->size, bytes, size);
        out->size += size;
    }
}

/* Inlined with its `write`, which adds one row's string. */
static inline __attribute__((always_inline)) rf_status write_rows(void (*write)(const rf_call *,
                                                                                int64_t, sink *),
                                                                  const rf_call *call,
                                                                  rf_column *out, rf_error *error)
{
    sink strings = {&out->values, .error = error};
    RF_TRY(rf_make_offsets(out, call->rows, error));
    RF_TRY(rf_buffer_reserve(&out->values, (size_t)rf_column_end(call->args[0]) + 1, 0, error));
    for (int64_t row = 0; row < call->rows && strings.status == RF_OK; row++) {
        if (!rf_column_is_null(out, row))
            write(call, row, &strings);
        out->offsets.int64s[row + 1] = (int64_t)strings.size;
    }
    return strings.status;
}

static rf_status bind_strings(rf_bind_context *context)
{
    for (int32_t i = 0; i < context->count; i++)
        RF_TRY(rf_need_strings(context, &context->args[i]));
    return rf_emit_mapped(context, rf_type_of(RF_STRING), NULL, 0);
}

/* ---- lower, upper ---- */

/* The C library's tables, in a locale of our own so that the process's has no say. */
static locale_t unicode;

static void open_unicode(void)
{
    unicode = newlocale(LC_CTYPE_MASK, RF_UTF8_LOCALE, (locale_t)0);
}

static uint32_t change_case(uint32_t code, int variant)
{
    enum { SHARP_S = 0xdf, CAPITAL_SHARP_S = 0x1e9e }; /* As in DuckDB and Arrow. */
    if (variant == LOWER)
        return towlower_l(code, unicode);
    return code == SHARP_S ? CAPITAL_SHARP_S : towupper_l(code, unicode);
}

static void write_case(const rf_call *call, int64_t row, sink *out)
{
    const rf_slice text = rf_text_at(call, 0, row);
    for (size_t at = 0, size; at < text.size; at += size) {
        uint8_t changed[4];
        size = rf_utf8_character(text.data + at, text.size - at);
        if (size == 0) {
            add(out, text.data + at, size = 1);
            continue;
        }
        const uint32_t code = rf_utf8_decode(text.data + at, size);
        add(out, changed,
            rf_utf8_encode(change_case(code, call->node->function->variant), changed));
    }
}

/* Returns false if the text was not all ASCII. */
static bool change_ascii(const uint8_t *restrict text, int64_t size, uint8_t first,
                         uint8_t *restrict out)
{
    uint8_t seen = 0;
    for (int64_t i = 0; i < size; i++) {
        seen |= text[i];
        out[i] = text[i] ^ (uint8_t)((uint8_t)(text[i] - first) < 26 ? 'a' - 'A' : 0);
    }
    return seen < 0x80;
}

static rf_status run_case(const rf_call *call, rf_column *out, rf_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const rf_column *text = call->args[0];
    RF_TRY(rf_buffer_reserve(&out->values, (size_t)rf_column_end(text), 0, error));
    if (change_ascii(text->values.data, rf_column_end(text),
                     call->node->function->variant == LOWER ? 'A' : 'a', out->values.data)) {
        out->offsets = rf_buffer_share(&text->offsets, 0);
        return RF_OK;
    }
    pthread_once(&once, open_unicode);
    if (!unicode)
        return rf_fail(error, RF_UNSUPPORTED,
                       "%s needs the system's locale C.UTF-8 for text beyond ASCII. Install it.",
                       call->node->function->name);
    return write_rows(write_case, call, out, error);
}

/* ---- trim, substr, replace ---- */

static void write_trimmed(const rf_call *call, int64_t row, sink *out)
{
    const rf_slice text = rf_text_at(call, 0, row), dropped = rf_text_at(call, 1, row);
    size_t first = 0, end = text.size;
    for (size_t next; first < end; first = next) {
        next = rf_next_character(text, first);
        if (!memmem(dropped.data, dropped.size, text.data + first, next - first))
            break;
    }
    for (size_t last; end > first; end = last) {
        for (last = end - 1; last > first && rf_utf8_continues((char)text.data[last]);)
            last--;
        if (!memmem(dropped.data, dropped.size, text.data + last, end - last))
            break;
    }
    add(out, text.data + first, end - first);
}

static rf_status run_trim(const rf_call *call, rf_column *out, rf_error *error)
{
    return write_rows(write_trimmed, call, out, error);
}

static rf_status bind_substring(rf_bind_context *context)
{
    RF_TRY(rf_need_strings(context, &context->args[0]));
    RF_TRY(rf_need_integers(context, &context->args[1]));
    RF_TRY(rf_need_integers(context, &context->args[2]));
    return rf_emit_mapped(context, rf_type_of(RF_STRING), NULL, 0);
}

/* A start of 0 lies just before the string, and a negative count reaches backwards. */
static rf_interval substring_interval(int64_t start, int64_t count, int64_t length)
{
    const int64_t far = (int64_t)1 << 60;
    start = rf_clamp(start < 0 ? length + start : start - 1, -far, far);
    const int64_t other = start + rf_clamp(count, -2 * far, 2 * far);
    return (rf_interval){rf_clamp(rf_min(start, other), 0, length),
                         rf_clamp(rf_max(start, other), 0, length)};
}

static void write_substring(const rf_call *call, int64_t row, sink *out)
{
    const rf_slice text = rf_text_at(call, 0, row);
    const int64_t a = call->args[1]->values.int64s[row * rf_stride(call, 1)];
    const int64_t b = call->args[2]->values.int64s[row * rf_stride(call, 2)];
    int64_t length = (int64_t)text.size;
    for (size_t i = 1; i < text.size; i++)
        length -= rf_utf8_continues((char)text.data[i]);
    const rf_interval kept = call->node->function->variant == SLICE
                                 ? rf_slice_interval(a, b, length)
                                 : substring_interval(a, b, length);
    size_t first = (size_t)kept.first, end = (size_t)kept.end;
    if (length < (int64_t)text.size) {
        first = end = 0;
        for (int64_t i = 0; i < kept.end; i++) {
            end = rf_next_character(text, end);
            first = i < kept.first ? end : first;
        }
    }
    add(out, text.data + first, end - first);
}

static rf_status run_substring(const rf_call *call, rf_column *out, rf_error *error)
{
    return write_rows(write_substring, call, out, error);
}

static void write_replaced(const rf_call *call, int64_t row, sink *out)
{
    const rf_slice text = rf_text_at(call, 0, row), old = rf_text_at(call, 1, row);
    const rf_slice fresh = rf_text_at(call, 2, row);
    const uint8_t *at = text.data, *end = at + text.size;
    for (const uint8_t *found;
         old.size > 0 && (found = memmem(at, (size_t)(end - at), old.data, old.size));
         at = found + old.size) {
        add(out, at, (size_t)(found - at));
        add(out, fresh.data, fresh.size);
    }
    add(out, at, (size_t)(end - at));
}

static rf_status run_replace(const rf_call *call, rf_column *out, rf_error *error)
{
    return write_rows(write_replaced, call, out, error);
}

/* ---- concat, || ---- */

static void write_joined(const rf_call *call, int64_t row, sink *out)
{
    for (int i = 0; i < 2; i++) {
        const rf_slice text = rf_text_at(call, i, row);
        add(out, text.data, text.size);
    }
}

static rf_status run_join(const rf_call *call, rf_column *out, rf_error *error)
{
    return write_rows(write_joined, call, out, error);
}

static rf_status bind_join(rf_bind_context *context)
{
    for (rf_bound_expr *arg = context->args; arg < context->args + 2; arg++) {
        if (!rf_is_integer(rf_leaf_of(arg)) && rf_leaf_of(arg)->kind != RF_STRING &&
            rf_leaf_of(arg)->kind != RF_NULL)
            return rf_refuse(context, arg, "strings or integers");
        RF_TRY(rf_convert_items(context, arg, rf_type_of(RF_STRING)));
    }
    return rf_emit_mapped(context, rf_type_of(RF_STRING), NULL, 0);
}

static bool has_only_lists(const rf_bind_context *context)
{
    int32_t lists = 0, nulls = 0;
    for (int32_t i = 0; i < context->count; i++) {
        lists += rf_is_sequence(context->args[i].node->type);
        nulls += rf_is_null_literal(&context->args[i]);
    }
    return lists > 0 && lists + nulls == context->count;
}

static rf_status bind_concat(rf_bind_context *context)
{
    if (has_only_lists(context))
        return rf_apply(context, "list_concat", context->args, context->count, &context->result);
    rf_bound_expr *so_far = &context->result;
    *so_far = context->args[0];
    if (context->count == 1)
        RF_TRY(rf_make_literal(context, RF_SYNTAX_STRING, "", so_far));
    for (int32_t i = context->count > 1; i < context->count; i++)
        RF_TRY(rf_apply_two(context, "joined with nulls", *so_far, context->args[i], so_far));
    return RF_OK;
}

/* Unlike concat, it gives a null for a null. */
static rf_status bind_bars(rf_bind_context *context)
{
    if (!has_only_lists(context))
        return bind_join(context);
    rf_bound_expr missing[2], choice[3];
    for (int i = 0; i < 2; i++)
        RF_TRY(rf_apply(context, "is null", &context->args[i], 1, &missing[i]));
    RF_TRY(rf_apply(context, "or", missing, 2, &choice[0]));
    RF_TRY(rf_make_literal(context, RF_SYNTAX_NULL, "null", &choice[1]));
    RF_TRY(rf_apply(context, "list_concat", context->args, 2, &choice[2]));
    return rf_apply(context, "a choice", choice, 3, &context->result);
}

/* ---- split, length ---- */

static rf_status bind_split(rf_bind_context *context)
{
    RF_TRY(rf_need_strings(context, &context->args[0]));
    RF_TRY(rf_need_strings(context, &context->args[1]));
    const rf_type *parts = rf_type_list(rf_bind_arena(context), rf_type_of(RF_STRING));
    return parts ? rf_emit_mapped(context, parts, NULL, 0) : rf_out_of_memory(context->error);
}

/* An empty separator divides characters, and a null one divides nothing. */
static rf_status add_parts(rf_slice text, rf_slice separator, bool divides, rf_column *parts,
                           rf_error *error)
{
    size_t at = 0;
    if (divides && separator.size == 0) {
        for (size_t next; at < text.size; at = next) {
            next = rf_next_character(text, at);
            RF_TRY(rf_column_append_value(parts, text.data + at, next - at, error));
        }
        return RF_OK;
    }
    for (const uint8_t *found; divides && (found = memmem(text.data + at, text.size - at,
                                                          separator.data, separator.size));
         at = (size_t)(found - text.data) + separator.size)
        RF_TRY(
            rf_column_append_value(parts, text.data + at, (size_t)(found - text.data) - at, error));
    return rf_column_append_value(parts, text.data + at, text.size - at, error);
}

static rf_status run_split(const rf_call *call, rf_column *out, rf_error *error)
{
    RF_TRY(rf_mark_nulls(call, 1, out, error));
    RF_TRY(rf_make_offsets(out, call->rows, error));
    for (int64_t row = 0; row < call->rows; row++) {
        if (!rf_column_is_null(out, row))
            RF_TRY(add_parts(rf_text_at(call, 0, row), rf_text_at(call, 1, row),
                             !rf_column_is_null(call->args[1], row * rf_stride(call, 1)),
                             out->children, error));
        out->offsets.int64s[row + 1] = out->children->length;
    }
    return RF_OK;
}

static rf_status bind_length(rf_bind_context *context)
{
    if (!rf_holds_bytes(rf_leaf_of(context->args)))
        return rf_apply(context, "len", context->args, 1, &context->result);
    context->function = rf_find_function("length of text");
    return rf_emit_mapped(context, rf_type_of(RF_INT64), NULL, 0);
}

/* Unicode's space separators, the usual one first. */
#define SPACES                                                                                     \
    " \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f"  \
    "\u3000"

static rf_status bind_trim(rf_bind_context *context)
{
    if (!context->args[1].syntax)
        RF_TRY(rf_make_literal(context, RF_SYNTAX_STRING, SPACES, &context->args[1]));
    return bind_strings(context);
}

#define STRICT(arguments) arguments, .passes_nulls = true

const rf_function rf_text_functions[] = {
    {"lower", {"s"}, bind_strings, run_case, STRICT(1), .variant = LOWER, .never_fails = true},
    {"upper", {"s"}, bind_strings, run_case, STRICT(1), .variant = UPPER, .never_fails = true},
    {"trim", {"s", "characters=' '"}, bind_trim, run_trim, STRICT(2), .never_fails = true},
    {"substr",
     {"s", "start", "length=4294967295"},
     bind_substring,
     run_substring,
     STRICT(3),
     .never_fails = true},
    {"a slice of text",
     {0},
     bind_substring,
     run_substring,
     STRICT(3),
     .variant = SLICE,
     .never_fails = true},
    {"replace", {"s", "old", "new"}, bind_strings, run_replace, STRICT(3)},
    {"||", {0}, bind_bars, run_join, STRICT(2)},
    {"joined with nulls", {0}, bind_join, run_join, .mapped = 2},
    {"concat", {"..."}, .bind = bind_concat},
    {"split", {"s", "separator"}, bind_split, run_split, .mapped = 2, .never_fails = true},
    {"length", {"x"}, .bind = bind_length},
    {0},
};
