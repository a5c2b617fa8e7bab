/* A strict recursive-descent parser (RFC 8259) with a depth limit, and the two writers that need
 * care. Items wait on one shared stack until their container closes and its size is known. */
#include "base/json.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "base/utf8.h"

enum { MAX_DEPTH = 128 };

static const char ESCAPE_LETTERS[] = "\"\\bfnrt/";
static const char ESCAPE_VALUES[] = "\"\\\b\f\n\r\t/";

typedef struct parser {
    const char *start, *at;
    rf_arena *arena;
    rf_json *stack;
    size_t stack_size, stack_capacity;
    rf_error *error;
} parser;

/* Makes this thread use '.' as the decimal point. Returns what to restore, or 0 on failure. */
static locale_t enter_c_locale(void)
{
    const locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c ? uselocale(c) : c;
}

static void leave_c_locale(locale_t previous)
{
    freelocale(uselocale(previous));
}

static rf_status expected(const parser *p, const char *what)
{
    return rf_fail(p->error, RF_INVALID, "not valid JSON: expected %s at byte %td.", what,
                   p->at - p->start);
}

static void skip_space(parser *p)
{
    p->at += strspn(p->at, " \t\r\n");
}

static bool accept(parser *p, const char *token)
{
    const size_t length = strlen(token);
    if (strncmp(p->at, token, length) != 0)
        return false;
    p->at += length;
    return true;
}

static bool accept_digits(parser *p)
{
    const size_t length = strspn(p->at, "0123456789");
    p->at += length;
    return length > 0;
}

static rf_status parse_code_unit(parser *p, uint32_t *unit)
{
    char digits[5] = {0};
    memcpy(digits, p->at, strnlen(p->at, 4));
    if (strspn(digits, "0123456789abcdefABCDEF") != 4)
        return expected(p, "four hexadecimal digits");
    p->at += 4;
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return RF_OK;
}

/* Reads what follows "\u". */
static rf_status parse_code_point(parser *p, char **out)
{
    uint32_t code = 0;
    RF_TRY(parse_code_unit(p, &code));
    if (code >= 0xDC80 && code <= 0xDCFF) { /* A byte that was not UTF-8. */
        *(*out)++ = (char)(code & 0xFF);
        return RF_OK;
    }
    if (code >= 0xD800 && code <= 0xDFFF) {
        uint32_t low = 0;
        if (code < 0xDC00 && accept(p, "\\u"))
            RF_TRY(parse_code_unit(p, &low));
        if (low < 0xDC00 || low > 0xDFFF)
            return expected(p, "a whole surrogate pair");
        code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    *out += rf_utf8_encode(code, (uint8_t *)*out);
    return RF_OK;
}

static rf_status parse_escape(parser *p, char **out)
{
    if (accept(p, "u"))
        return parse_code_point(p, out);
    const char *letter = memchr(ESCAPE_LETTERS, *p->at, sizeof ESCAPE_LETTERS - 1);
    if (!letter)
        return expected(p, "an escape");
    *(*out)++ = ESCAPE_VALUES[letter - ESCAPE_LETTERS];
    p->at++;
    return RF_OK;
}

static rf_status parse_string(parser *p, rf_json *value)
{
    if (!accept(p, "\""))
        return expected(p, "a string");
    const char *end = p->at;
    while (*end && *end != '"')
        end += end[0] == '\\' && end[1] ? 2 : 1;
    char *text = rf_arena_alloc(p->arena, (size_t)(end - p->at) + 1, 1);
    if (!text)
        return rf_out_of_memory(p->error);
    char *out = text;
    while (p->at < end && (uint8_t)*p->at >= ' ') {
        if (accept(p, "\\")) {
            RF_TRY(parse_escape(p, &out));
            continue;
        }
        const size_t length = rf_utf8_character(p->at, (size_t)(end - p->at));
        if (length == 0)
            return expected(p, "UTF-8");
        memcpy(out, p->at, length);
        out += length;
        p->at += length;
    }
    if (!accept(p, "\""))
        return expected(p, "a closing quote");
    *value = (rf_json){.kind = RF_JSON_STRING, .text = text, .count = (size_t)(out - text)};
    return RF_OK;
}

/* Skips a number's optional fraction and exponent. */
static rf_status skip_number_tail(parser *p)
{
    if (accept(p, ".") && !accept_digits(p))
        return expected(p, "a digit");
    if (accept(p, "e") || accept(p, "E")) {
        p->at += *p->at == '+' || *p->at == '-';
        if (!accept_digits(p))
            return expected(p, "an exponent");
    }
    return RF_OK;
}

static rf_status parse_number(parser *p, rf_json *value)
{
    const char *first = p->at;
    accept(p, "-");
    if (!accept(p, "0") && !accept_digits(p))
        return expected(p, "a value");
    const char *whole_end = p->at;
    RF_TRY(skip_number_tail(p));
    *value = (rf_json){.kind = RF_JSON_NUMBER, .number = strtod(first, NULL)};
    if (!isfinite(value->number)) {
        p->at = first;
        return expected(p, "a number that a double can hold");
    }
    errno = 0;
    const int64_t integer = strtoll(first, NULL, 10);
    if (p->at == whole_end && errno == 0) {
        value->kind = RF_JSON_INTEGER;
        value->integer = integer;
    }
    return RF_OK;
}

static rf_status parse_value(parser *p, int depth, rf_json *value);

static rf_status push_item(parser *p, int depth, bool keyed)
{
    rf_json key = {0}, item = {0};
    if (keyed) {
        skip_space(p);
        RF_TRY(parse_string(p, &key));
        skip_space(p);
        if (!accept(p, ":"))
            return expected(p, "':'");
    }
    RF_TRY(parse_value(p, depth, &item));
    item.key = key.text;
    RF_TRY(
        rf_grow((void *)&p->stack, &p->stack_capacity, p->stack_size + 1, sizeof item, p->error));
    p->stack[p->stack_size++] = item;
    return RF_OK;
}

/* Reads what follows an opening bracket or brace. */
static rf_status parse_items(parser *p, int depth, rf_json_kind kind, rf_json *value)
{
    if (depth > MAX_DEPTH)
        return rf_fail(p->error, RF_INVALID, "JSON is nested more than %d deep at byte %td.",
                       MAX_DEPTH, p->at - p->start);
    const bool keyed = kind == RF_JSON_OBJECT;
    const char *close = keyed ? "}" : "]";
    const size_t base = p->stack_size;
    *value = (rf_json){.kind = kind};
    skip_space(p);
    if (accept(p, close))
        return RF_OK;
    do {
        RF_TRY(push_item(p, depth, keyed));
        skip_space(p);
    } while (accept(p, ","));
    if (!accept(p, close))
        return expected(p, keyed ? "',' or '}'" : "',' or ']'");

    value->count = p->stack_size - base;
    rf_json *items = rf_arena_alloc(p->arena, value->count, sizeof *items);
    if (!items)
        return rf_out_of_memory(p->error);
    value->items = memcpy(items, p->stack + base, value->count * sizeof *items);
    p->stack_size = base;
    return RF_OK;
}

static rf_status parse_value(parser *p, int depth, rf_json *value)
{
    skip_space(p);
    if (*p->at == '"')
        return parse_string(p, value);
    if (accept(p, "["))
        return parse_items(p, depth + 1, RF_JSON_ARRAY, value);
    if (accept(p, "{"))
        return parse_items(p, depth + 1, RF_JSON_OBJECT, value);
    if (accept(p, "null"))
        *value = (rf_json){.kind = RF_JSON_NULL};
    else if (accept(p, "true"))
        *value = (rf_json){.kind = RF_JSON_BOOL, .integer = 1};
    else if (accept(p, "false"))
        *value = (rf_json){.kind = RF_JSON_BOOL};
    else
        return parse_number(p, value);
    return RF_OK;
}

rf_status rf_json_parse(const char *text, rf_arena *arena, const rf_json **root, rf_error *error)
{
    rf_json *value = rf_arena_alloc(arena, 1, sizeof *value);
    const locale_t previous = value ? enter_c_locale() : (locale_t)0;
    if (!previous)
        return rf_out_of_memory(error);
    parser p = {.start = text, .at = text, .arena = arena, .error = error};
    const rf_status status = parse_value(&p, 0, value);
    leave_c_locale(previous);
    rf_free(p.stack);
    RF_TRY(status);
    skip_space(&p);
    if (*p.at)
        return expected(&p, "the end");
    *root = value;
    return RF_OK;
}

const rf_json *rf_json_get(const rf_json *object, const char *key, rf_json_kind kind)
{
    if (!object || object->kind != RF_JSON_OBJECT)
        return NULL;
    for (size_t i = object->count; i-- > 0;) { /* Of equal keys the last counts, as in Python. */
        const rf_json *member = &object->items[i];
        if (strcmp(member->key, key) != 0)
            continue;
        const bool widens = kind == RF_JSON_NUMBER && member->kind == RF_JSON_INTEGER;
        return member->kind == kind || widens ? member : NULL;
    }
    return NULL;
}

void rf_json_add_string(rf_builder *builder, const char *text, size_t size)
{
    rf_builder_add(builder, "\"", 1);
    for (size_t at = 0; at < size;) {
        const unsigned byte = (uint8_t)text[at];
        const size_t length = rf_utf8_character(text + at, size - at);
        if (length == 0)
            rf_builder_print(builder, "\\udc%02x", byte);
        else if (byte < ' ')
            rf_builder_print(builder, "\\u%04x", byte);
        else if (byte == '"' || byte == '\\')
            rf_builder_print(builder, "\\%c", text[at]);
        else
            rf_builder_add(builder, text + at, length);
        at += length ? length : 1;
    }
    rf_builder_add(builder, "\"", 1);
}

void rf_json_add_number(rf_builder *builder, double number)
{
    if (!isfinite(number)) {
        rf_builder_print(builder, "null");
        return;
    }
    const locale_t previous = enter_c_locale();
    if (!previous) {
        builder->failed = true;
        return;
    }
    char text[32];
    int digits = 15; /* 17 always suffice; fewer are easier to read. */
    do
        snprintf(text, sizeof text, "%.*g", digits++, number);
    while (strtod(text, NULL) != number && digits <= 17);
    leave_c_locale(previous);
    rf_builder_print(builder, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}
