/* Recursive descent, a function for each precedence. */
#include <assert.h>
#include <string.h>

#include "base/math.h"
#include "base/utf8.h"
#include "expr/syntax/lexer.h"
#include "expr/syntax/syntax.h"

typedef struct parser {
    const char *source;
    rf_arena *arena;
    rf_error *error;
    rf_token token;
    int32_t last_end; /* Of the token before. */
    int depth;
} parser;

typedef struct binary_operator {
    const char *spelling, *name;
    rf_precedence precedence;
} binary_operator;

static const binary_operator operators[] = {
    {"or", "or", RF_BINDS_OR},         {"and", "and", RF_BINDS_AND},
    {"=", "=", RF_BINDS_COMPARISON},   {"==", "=", RF_BINDS_COMPARISON},
    {"!=", "!=", RF_BINDS_COMPARISON}, {"<>", "!=", RF_BINDS_COMPARISON},
    {"<", "<", RF_BINDS_COMPARISON},   {"<=", "<=", RF_BINDS_COMPARISON},
    {">", ">", RF_BINDS_COMPARISON},   {">=", ">=", RF_BINDS_COMPARISON},
    {"+", "+", RF_BINDS_SUM},          {"-", "-", RF_BINDS_SUM},
    {"*", "*", RF_BINDS_PRODUCT},      {"/", "/", RF_BINDS_PRODUCT},
    {"%", "%", RF_BINDS_PRODUCT},      {"//", "//", RF_BINDS_PRODUCT},
    {"||", "||", RF_BINDS_CONCAT},
};

rf_status rf_point_at(const char *source, int32_t offset, rf_error *error)
{
    enum { CONTEXT = 40 };
    int32_t position = 1, from = offset, to = offset, indent = 0;
    for (int32_t i = 0; i < offset; i++)
        position += !rf_utf8_continues(source[i]);
    while (from > 0 && source[from - 1] != '\n' &&
           (indent < CONTEXT || rf_utf8_continues(source[from])))
        indent += !rf_utf8_continues(source[--from]);
    while (source[to] && source[to] != '\n' &&
           (to - offset < CONTEXT || rf_utf8_continues(source[to])))
        to++;
    rf_error_prefix(error, "at position %d", position);
    return rf_error_append(error, "\n    %s%.*s%s\n    %*s^", from > 0 ? "..." : "", to - from,
                           source + from, source[to] ? "..." : "", indent + (from > 0 ? 3 : 0), "");
}

static void advance(parser *p)
{
    p->last_end = p->token.end;
    p->token = rf_next_token(p->source, p->token.end);
}

static bool at(const parser *p, const char *text)
{
    return rf_token_is(p->source, p->token, text);
}

static bool accept(parser *p, const char *text)
{
    const bool found = at(p, text);
    if (found)
        advance(p);
    return found;
}

static rf_status expected(const parser *p, const char *what)
{
    const rf_token token = p->token;
    if (token.kind == RF_TOKEN_END)
        rf_error_set(p->error, RF_INVALID, "expected %s, but the expression ends.", what);
    else if (token.kind == RF_TOKEN_UNCLOSED)
        rf_error_set(p->error, RF_INVALID, "expected a closing quote for this opening one.");
    else if (token.end - token.start > 40)
        rf_error_set(p->error, RF_INVALID, "expected %s.", what);
    else
        rf_error_set(p->error, RF_INVALID, "expected %s, but found \"%.*s\".%s", what,
                     token.end - token.start, p->source + token.start,
                     at(p, "&") || at(p, "|") || at(p, "!") ? " Write and, or, not." : "");
    rf_point_at(p->source, token.start, p->error);
    return RF_INVALID;
}

static rf_status expect(parser *p, const char *text, const char *what)
{
    return accept(p, text) ? RF_OK : expected(p, what);
}

static rf_status deepen(parser *p)
{
    if (++p->depth <= RF_MAX_DEPTH)
        return RF_OK;
    rf_error_set(p->error, RF_INVALID, "the expression's nesting is deeper than the limit of %d.",
                 RF_MAX_DEPTH);
    rf_point_at(p->source, p->token.start, p->error);
    return RF_INVALID;
}

/* Makes a node that ends with the last token. */
static rf_status make(parser *p, rf_syntax like, rf_syntax **out)
{
    *out = rf_arena_alloc(p->arena, 1, sizeof **out);
    if (!*out)
        return rf_out_of_memory(p->error);
    like.end = p->last_end;
    for (const rf_syntax *child = like.child; child; child = child->next)
        like.count++;
    **out = like;
    return RF_OK;
}

/* Replaces `*node`, and the nodes that follow it, with an operator over them. */
static rf_status wrap(parser *p, const char *name, rf_precedence precedence, int32_t start,
                      rf_syntax **node)
{
    const rf_syntax like = {.kind = RF_SYNTAX_OPERATOR,
                            .precedence = precedence,
                            .start = start,
                            .text = name,
                            .child = *node};
    return make(p, like, node);
}

static int32_t unquote(char *text, int32_t size)
{
    const char quote = text[0];
    int32_t length = 0;
    for (int32_t i = 1; i < size - 1; i += text[i] == quote ? 2 : 1)
        text[length++] = text[i];
    return length;
}

/* Returns -1 unless the text is x'...' with pairs of hexadecimal digits. */
static int32_t unhex(char *text, int32_t size)
{
    static const char digits[] = "0123456789abcdef";
    int32_t length = 0;
    for (int32_t i = 2; i < size - 1; i += 2) {
        const char *high = strchr(digits, rf_lower(text[i]));
        const char *low = strchr(digits, rf_lower(text[i + 1]));
        if (!high || !low)
            return -1;
        text[length++] = (char)((high - digits) * 16 + (low - digits));
    }
    return length;
}

/* Takes the token as a node's text. */
static rf_status take(parser *p, rf_syntax_kind kind, rf_syntax **out)
{
    const rf_token token = p->token;
    int32_t size = token.end - token.start;
    char *text = rf_arena_text(p->arena, p->source + token.start, (size_t)size);
    if (!text)
        return rf_out_of_memory(p->error);
    if (token.kind == RF_TOKEN_QUOTED_NAME || token.kind == RF_TOKEN_STRING)
        size = unquote(text, size);
    else if (token.kind == RF_TOKEN_BYTES)
        size = unhex(text, size);
    else if (kind != RF_SYNTAX_NAME && kind != RF_SYNTAX_FIELD)
        for (int32_t i = 0; i < size; i++)
            text[i] = rf_lower(text[i]);
    if (size < 0)
        return expected(p, "pairs of hexadecimal digits");
    text[size] = '\0';
    advance(p);
    return make(p, (rf_syntax){kind, RF_BINDS_ATOM, token.start, .size = size, .text = text}, out);
}

static rf_status parse_at(parser *p, rf_precedence precedence, rf_syntax **out);

static rf_status parse_nested(parser *p, rf_precedence precedence, rf_syntax **out)
{
    RF_TRY(deepen(p));
    RF_TRY(parse_at(p, precedence, out));
    p->depth--;
    return RF_OK;
}

/* A vocabulary has millions of these, which need no search for operators. */
static bool at_listed_literal(const parser *p)
{
    const rf_token token = at(p, "-") ? rf_next_token(p->source, p->token.end) : p->token;
    return (token.kind == RF_TOKEN_NUMBER || token.kind == RF_TOKEN_STRING ||
            token.kind == RF_TOKEN_BYTES) &&
           p->source[token.end] == ',';
}

/* The children of `parent`, after the opening bracket. A last comma is allowed. */
static rf_status parse_items(parser *p, const char *closer, rf_syntax *parent)
{
    for (rf_syntax **link = &parent->child; !at(p, closer); link = &(*link)->next) {
        RF_TRY(parse_nested(p, at_listed_literal(p) ? RF_BINDS_SIGN : RF_BINDS_OR, link));
        parent->count++;
        if (!accept(p, ","))
            break;
    }
    RF_TRY(expect(p, closer, *closer == ')' ? "\",\" or \")\"" : "\",\" or \"]\""));
    parent->end = p->last_end;
    return RF_OK;
}

static rf_status parse_list(parser *p, rf_syntax **out)
{
    const char *closer = at(p, "[") ? "]" : ")";
    RF_TRY(make(p, (rf_syntax){RF_SYNTAX_LIST, RF_BINDS_ATOM, .start = p->token.start}, out));
    advance(p);
    return parse_items(p, closer, *out);
}

static rf_status parse_cast(parser *p, rf_syntax *call)
{
    RF_TRY(parse_nested(p, RF_BINDS_OR, &call->child));
    RF_TRY(expect(p, "as", "\"as\" and a type"));
    if (p->token.kind != RF_TOKEN_WORD)
        return expected(p, "a type, such as float32");
    RF_TRY(take(p, RF_SYNTAX_STRING, &call->child->next));
    RF_TRY(expect(p, ")", "\")\""));
    call->count = 2;
    call->end = p->last_end;
    return RF_OK;
}

/* date '2024-01-31' is short for a cast. */
static rf_status parse_typed_string(parser *p, rf_syntax **out)
{
    rf_syntax call = {RF_SYNTAX_CALL, RF_BINDS_ATOM, p->token.start, .text = "cast"}, *type;
    RF_TRY(take(p, RF_SYNTAX_STRING, &type));
    RF_TRY(take(p, RF_SYNTAX_STRING, &call.child));
    assert(call.child);
    call.child->next = type;
    return make(p, call, out);
}

/* A literal that the text leaves out. */
static rf_status imply(parser *p, rf_syntax_kind kind, const char *text, rf_syntax **out)
{
    return make(
        p,
        (rf_syntax){kind, RF_BINDS_ATOM, p->last_end, .size = (int32_t)strlen(text), .text = text},
        out);
}

/* "case" is a column, unless what follows could not follow one. */
static bool starts_case(const parser *p, rf_token next)
{
    static const char *const followers[] = {"and",  "or",  "not",   "in",    "between",
                                            "is",   "as",  "like",  "ilike", "then",
                                            "else", "end", "escape"};
    for (size_t i = 0; i < RF_COUNT_OF(followers); i++)
        if (rf_token_is(p->source, next, followers[i]))
            return false;
    return at(p, "case") && next.kind != RF_TOKEN_END &&
           (next.kind != RF_TOKEN_SYMBOL || rf_token_is(p->source, next, "("));
}

static rf_status parse_case(parser *p, rf_syntax **out)
{
    rf_syntax node = {RF_SYNTAX_CASE, RF_BINDS_ATOM, p->token.start, .text = "case"};
    rf_syntax **link = &node.child;
    advance(p);
    if (!accept(p, "when")) {
        RF_TRY(parse_nested(p, RF_BINDS_OR, link));
        RF_TRY(expect(p, "when", "\"when\""));
        link = &(*link)->next;
    }
    do {
        RF_TRY(parse_nested(p, RF_BINDS_OR, link));
        RF_TRY(expect(p, "then", "\"then\""));
        RF_TRY(parse_nested(p, RF_BINDS_OR, &(*link)->next));
        link = &(*link)->next->next;
    } while (accept(p, "when"));
    const bool has_default = accept(p, "else");
    RF_TRY(has_default ? parse_nested(p, RF_BINDS_OR, link)
                       : imply(p, RF_SYNTAX_NULL, "null", link));
    RF_TRY(expect(p, "end", has_default ? "\"end\"" : "\"when\", \"else\" or \"end\""));
    return make(p, node, out);
}

static rf_status parse_word(parser *p, rf_syntax **out)
{
    const rf_token next = rf_next_token(p->source, p->token.end);
    if (at(p, "null"))
        return take(p, RF_SYNTAX_NULL, out);
    if (at(p, "true") || at(p, "false"))
        return take(p, RF_SYNTAX_BOOL, out);
    if (rf_token_is_keyword(p->source, p->token))
        return expected(p, "a value (put a column of this name in double quotes)");
    if (next.kind == RF_TOKEN_STRING && (at(p, "date") || at(p, "time") || at(p, "timestamp")))
        return parse_typed_string(p, out);
    if (starts_case(p, next))
        return parse_case(p, out);
    if (!rf_token_is(p->source, next, "("))
        return take(p, RF_SYNTAX_NAME, out);
    RF_TRY(take(p, RF_SYNTAX_CALL, out));
    advance(p);
    return strcmp((*out)->text, "cast") == 0 ? parse_cast(p, *out) : parse_items(p, ")", *out);
}

static rf_status parse_atom(parser *p, rf_syntax **out)
{
    const int32_t start = p->token.start;
    switch (p->token.kind) {
    case RF_TOKEN_WORD:
        return parse_word(p, out);
    case RF_TOKEN_QUOTED_NAME:
        return take(p, RF_SYNTAX_NAME, out);
    case RF_TOKEN_NUMBER:
        return take(p, RF_SYNTAX_NUMBER, out);
    case RF_TOKEN_STRING:
        return take(p, RF_SYNTAX_STRING, out);
    case RF_TOKEN_BYTES:
        return take(p, RF_SYNTAX_BYTES, out);
    default:
        if (at(p, "["))
            return parse_list(p, out);
        RF_TRY(expect(p, "(", "a column, a value or \"(\""));
        RF_TRY(parse_nested(p, RF_BINDS_OR, out));
        RF_TRY(expect(p, ")", "\")\""));
        (*out)->bracketed = true;
        (*out)->start = start;
        (*out)->end = p->last_end;
        return RF_OK;
    }
}

static rf_status parse_field(parser *p, rf_syntax **out)
{
    rf_syntax *owner = *out;
    if (p->token.kind != RF_TOKEN_WORD && p->token.kind != RF_TOKEN_QUOTED_NAME)
        return expected(p, "the name of a field");
    RF_TRY(take(p, RF_SYNTAX_FIELD, out));
    (*out)->start = owner->start;
    (*out)->child = owner;
    (*out)->count = 1;
    return RF_OK;
}

static rf_status parse_subscript(parser *p, rf_syntax **out)
{
    rf_syntax *owner = *out;
    RF_TRY(at(p, ":") ? imply(p, RF_SYNTAX_NUMBER, "1", &owner->next)
                      : parse_at(p, RF_BINDS_OR, &owner->next));
    if (accept(p, ":"))
        RF_TRY(at(p, "]") ? imply(p, RF_SYNTAX_NUMBER, "-1", &owner->next->next)
                          : parse_at(p, RF_BINDS_OR, &owner->next->next));
    RF_TRY(expect(p, "]", "\"]\""));
    return make(p, (rf_syntax){RF_SYNTAX_SUBSCRIPT, RF_BINDS_ATOM, owner->start, .child = owner},
                out);
}

static rf_status parse_suffixes(parser *p, rf_syntax **out)
{
    const int depth = p->depth;
    RF_TRY(parse_atom(p, out));
    for (bool is_field; (is_field = accept(p, ".")) || accept(p, "[");) {
        RF_TRY(deepen(p));
        RF_TRY(is_field ? parse_field(p, out) : parse_subscript(p, out));
    }
    p->depth = depth;
    return RF_OK;
}

/* The sign is part of a number, so that the least int64 can be written. */
static rf_status make_negative(parser *p, int32_t start, rf_syntax *number)
{
    char *text = rf_arena_alloc(p->arena, (size_t)number->size + 2, 1);
    if (!text)
        return rf_out_of_memory(p->error);
    text[0] = '-';
    memcpy(text + 1, number->text, (size_t)number->size++);
    number->text = text;
    number->start = start;
    return RF_OK;
}

static rf_status parse_sign(parser *p, rf_syntax **out)
{
    const int32_t start = p->token.start;
    if (accept(p, "+"))
        return parse_nested(p, RF_BINDS_SIGN, out);
    if (!accept(p, "-"))
        return parse_suffixes(p, out);
    RF_TRY(parse_nested(p, RF_BINDS_SIGN, out));
    if ((*out)->kind == RF_SYNTAX_NUMBER && (*out)->text[0] != '-')
        return make_negative(p, start, *out);
    return wrap(p, "negate", RF_BINDS_SIGN, start, out);
}

static const binary_operator *operator_at(const parser *p, rf_precedence precedence)
{
    for (size_t i = 0; i < RF_COUNT_OF(operators); i++)
        if (operators[i].precedence == precedence && at(p, operators[i].spelling))
            return &operators[i];
    return NULL;
}

static rf_status parse_chain(parser *p, rf_precedence precedence, rf_syntax **out)
{
    RF_TRY(parse_at(p, precedence + 1, out));
    rf_syntax *last = *out;
    for (const binary_operator *op; (op = operator_at(p, precedence)); last = last->next) {
        const int32_t op_at = p->token.start;
        if (precedence == RF_BINDS_COMPARISON && last != *out)
            return expected(p, "\"and\" or \"or\" between two comparisons");
        advance(p);
        RF_TRY(parse_at(p, precedence + 1, &last->next));
        last->next->op = op->name;
        last->next->op_at = op_at;
    }
    if (last == *out)
        return RF_OK;
    return make(p, (rf_syntax){RF_SYNTAX_CHAIN, precedence, (*out)->start, .child = *out}, out);
}

static rf_status parse_pattern(parser *p, rf_syntax **out)
{
    advance(p);
    RF_TRY(parse_at(p, RF_BINDS_CONCAT, out));
    if (!accept(p, "escape"))
        return RF_OK;
    if (p->token.kind != RF_TOKEN_STRING)
        return expected(p, "a character in single quotes");
    return take(p, RF_SYNTAX_STRING, &(*out)->next);
}

/* What follows `*out` in "x [not] in ...", "x [not] between a and b", "x [not] like pattern" or
 * "x is [not] null". */
static rf_status parse_test(parser *p, rf_syntax **out)
{
    rf_syntax *subject = *out;
    const char *name = "is null";
    bool negated = accept(p, "not");
    if (accept(p, "in")) {
        const bool listed = at(p, "(") || at(p, "[");
        name = listed ? "in" : "is in";
        RF_TRY(listed ? parse_list(p, &subject->next)
                      : parse_at(p, RF_BINDS_CONCAT, &subject->next));
    } else if (at(p, "like") || at(p, "ilike")) {
        name = at(p, "like") ? "like" : "ilike";
        RF_TRY(parse_pattern(p, &subject->next));
    } else if (accept(p, "between")) {
        name = "between";
        RF_TRY(parse_at(p, RF_BINDS_CONCAT, &subject->next));
        RF_TRY(expect(p, "and", "\"and\""));
        RF_TRY(parse_at(p, RF_BINDS_CONCAT, &subject->next->next));
    } else if (!negated && accept(p, "is")) {
        negated = accept(p, "not");
        RF_TRY(expect(p, "null", "\"null\""));
    } else {
        return expected(p, "\"in\", \"between\" or \"like\"");
    }
    RF_TRY(wrap(p, name, RF_BINDS_COMPARISON, subject->start, out));
    return negated ? wrap(p, "not", RF_BINDS_NOT, subject->start, out) : RF_OK;
}

static rf_status parse_comparison(parser *p, rf_syntax **out)
{
    RF_TRY(parse_chain(p, RF_BINDS_COMPARISON, out));
    if (at(p, "not") || at(p, "in") || at(p, "between") || at(p, "is") || at(p, "like") ||
        at(p, "ilike"))
        return parse_test(p, out);
    return RF_OK;
}

static rf_status parse_not(parser *p, rf_syntax **out)
{
    const int32_t start = p->token.start;
    if (!accept(p, "not"))
        return parse_comparison(p, out);
    RF_TRY(parse_nested(p, RF_BINDS_NOT, out));
    return wrap(p, "not", RF_BINDS_NOT, start, out);
}

static rf_status parse_at(parser *p, rf_precedence precedence, rf_syntax **out)
{
    switch (precedence) {
    case RF_BINDS_NOT:
        return parse_not(p, out);
    case RF_BINDS_SIGN:
        return parse_sign(p, out);
    default:
        return parse_chain(p, precedence, out);
    }
}

rf_status rf_parse(const char *source, rf_arena *arena, const rf_syntax **root, rf_error *error)
{
    if (strlen(source) > RF_MAX_EXPRESSION_BYTES)
        return rf_fail(error, RF_INVALID, "the expression is longer than the limit of 1 GiB.");
    parser p = {source, arena, error, .token = rf_next_token(source, 0)};
    rf_syntax *tree;
    RF_TRY(parse_at(&p, RF_BINDS_OR, &tree));
    if (p.token.kind != RF_TOKEN_END)
        return expected(&p, "an operator or the end");
    *root = tree;
    return RF_OK;
}

rf_status rf_expression_check(const char *expression, rf_error *error)
{
    rf_arena arena = {0};
    const rf_syntax *root;
    const rf_status status = rf_parse(expression, &arena, &root, error);
    rf_arena_free(&arena);
    return status;
}
