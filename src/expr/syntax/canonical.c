/* Syntax back to text. Saved states hold this spelling, so it must not change. */
#include <string.h>

#include "expr/program.h"
#include "expr/syntax/lexer.h"
#include "expr/syntax/syntax.h"

static void add(rf_builder *out, const char *text)
{
    rf_builder_add(out, text, strlen(text));
}

void rf_add_quoted(rf_builder *out, char quote, const char *text, size_t size)
{
    rf_builder_add(out, &quote, 1);
    for (const char *found; (found = memchr(text, quote, size)); text = found + 1) {
        rf_builder_add(out, text, (size_t)(found + 1 - text));
        rf_builder_add(out, &quote, 1);
        size -= (size_t)(found + 1 - text);
    }
    rf_builder_add(out, text, size);
    rf_builder_add(out, &quote, 1);
}

void rf_add_hex(rf_builder *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    add(out, "x'");
    for (size_t i = 0; i < size; i++) {
        const uint8_t byte = ((const uint8_t *)bytes)[i];
        rf_builder_add(out, (char[]){digits[byte >> 4], digits[byte & 15]}, 2);
    }
    add(out, "'");
}

static void add_name(rf_builder *out, const rf_syntax *name)
{
    const rf_token token = rf_next_token(name->text, 0);
    if (token.kind == RF_TOKEN_WORD && token.end - token.start == name->size &&
        !rf_token_is_keyword(name->text, token))
        add(out, name->text);
    else
        rf_add_quoted(out, '"', name->text, (size_t)name->size);
}

static void add_syntax(rf_builder *out, const rf_syntax *syntax, rf_precedence least);

static void add_items(rf_builder *out, const char *brackets, const rf_syntax *parent)
{
    rf_builder_add(out, brackets, 1);
    for (const rf_syntax *item = parent->child; item; item = item->next) {
        add_syntax(out, item, RF_BINDS_OR);
        add(out, item->next ? ", " : "");
    }
    rf_builder_add(out, brackets + 1, 1);
}

static void add_operator(rf_builder *out, const rf_syntax *syntax)
{
    const rf_syntax *subject = syntax->child;
    if (syntax->precedence != RF_BINDS_COMPARISON) {
        add(out, syntax->precedence == RF_BINDS_NOT ? "not " : "-");
        add_syntax(out, subject, syntax->precedence);
        return;
    }
    if (strcmp(syntax->text, "is in") == 0) { /* After "in", brackets would mean a list. */
        add(out, "contains(");
        add_syntax(out, subject->next, RF_BINDS_OR);
        add(out, ", ");
        add_syntax(out, subject, RF_BINDS_OR);
        add(out, ")");
        return;
    }
    add_syntax(out, subject, RF_BINDS_CONCAT);
    rf_builder_print(out, " %s%s", syntax->text, subject->next ? " " : "");
    if (subject->next && strcmp(syntax->text, "in") == 0) {
        add_items(out, "()", subject->next);
        return;
    }
    for (const rf_syntax *operand = subject->next; operand; operand = operand->next) {
        add_syntax(out, operand, RF_BINDS_CONCAT);
        add(out, !operand->next ? "" : strcmp(syntax->text, "between") == 0 ? " and " : " escape ");
    }
}

/* A number needs brackets, or its sign or point would be read with what follows. */
static void add_owner(rf_builder *out, const rf_syntax *owner)
{
    add_syntax(out, owner, RF_BINDS_ATOM + (owner->kind == RF_SYNTAX_NUMBER ? 1 : 0));
}

static void add_subscript(rf_builder *out, const rf_syntax *syntax)
{
    add_owner(out, syntax->child);
    add(out, "[");
    for (const rf_syntax *index = syntax->child->next; index; index = index->next) {
        add_syntax(out, index, RF_BINDS_OR);
        add(out, index->next ? ":" : "]");
    }
}

/* Each part is in brackets, so that no column is taken for one of the keywords. */
static void add_case(rf_builder *out, const rf_syntax *syntax)
{
    int32_t left = syntax->count;
    add(out, "case");
    for (const rf_syntax *part = syntax->child; part; part = part->next, left--) {
        const bool is_subject = left == syntax->count && left % 2 == 0;
        add(out, is_subject ? " " : left == 1 ? " else " : left % 2 ? " when " : " then ");
        add_syntax(out, part, RF_BINDS_ATOM + 1);
    }
    add(out, " end");
}

static void add_chain(rf_builder *out, const rf_syntax *chain)
{
    add_syntax(out, chain->child, chain->precedence + (chain->precedence == RF_BINDS_COMPARISON));
    for (const rf_syntax *link = chain->child->next; link; link = link->next) {
        rf_builder_print(out, " %s ", link->op);
        add_syntax(out, link, chain->precedence + (chain->precedence > RF_BINDS_AND));
    }
}

static void add_call(rf_builder *out, const rf_syntax *call)
{
    add(out, call->text);
    if (strcmp(call->text, "cast") != 0) {
        add_items(out, "()", call);
        return;
    }
    add(out, "(");
    add_syntax(out, call->child, RF_BINDS_OR);
    rf_builder_print(out, " as %s)", call->child->next->text);
}

static void add_syntax(rf_builder *out, const rf_syntax *syntax, rf_precedence least)
{
    const bool is_call = syntax->kind == RF_SYNTAX_OPERATOR && strcmp(syntax->text, "is in") == 0;
    const bool bracketed = (is_call ? RF_BINDS_ATOM : syntax->precedence) < least;
    add(out, bracketed ? "(" : "");
    switch (syntax->kind) {
    case RF_SYNTAX_STRING:
        rf_add_quoted(out, '\'', syntax->text, (size_t)syntax->size);
        break;
    case RF_SYNTAX_BYTES:
        rf_add_hex(out, syntax->text, (size_t)syntax->size);
        break;
    case RF_SYNTAX_LIST:
        add_items(out, "[]", syntax);
        break;
    case RF_SYNTAX_FIELD:
        add_owner(out, syntax->child);
        add(out, ".");
        add_name(out, syntax);
        break;
    case RF_SYNTAX_NAME:
        add_name(out, syntax);
        break;
    case RF_SYNTAX_CALL:
        add_call(out, syntax);
        break;
    case RF_SYNTAX_OPERATOR:
        add_operator(out, syntax);
        break;
    case RF_SYNTAX_SUBSCRIPT:
        add_subscript(out, syntax);
        break;
    case RF_SYNTAX_CASE:
        add_case(out, syntax);
        break;
    case RF_SYNTAX_CHAIN:
        add_chain(out, syntax);
        break;
    default:
        add(out, syntax->text);
    }
    add(out, bracketed ? ")" : "");
}

rf_status rf_expression_canonical(const char *text, rf_builder *out, rf_error *error)
{
    rf_arena arena = {0};
    const rf_syntax *root;
    const rf_status status = rf_parse(text, &arena, &root, error);
    if (status == RF_OK)
        add_syntax(out, root, RF_BINDS_OR);
    rf_arena_free(&arena);
    return status;
}
