#include "expr/syntax/lexer.h"

#include <string.h>

#include "base/math.h"

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Every character beyond ASCII counts as a letter. */
static bool is_letter(char c)
{
    return (rf_lower(c) >= 'a' && rf_lower(c) <= 'z') || c == '_' || (unsigned char)c >= 0x80;
}

static int32_t skip_digits(const char *source, int32_t at)
{
    while (is_digit(source[at]))
        at++;
    return at;
}

static int32_t number_end(const char *source, int32_t at)
{
    at = skip_digits(source, at);
    if (source[at] == '.')
        at = skip_digits(source, at + 1);
    if (rf_lower(source[at]) != 'e')
        return at;
    const int32_t digits = at + 1 + (source[at + 1] == '+' || source[at + 1] == '-');
    return is_digit(source[digits]) ? skip_digits(source, digits) : at;
}

static rf_token quoted(const char *source, rf_token_kind kind, int32_t start, int32_t quote_at)
{
    const char quote = source[quote_at];
    int32_t at = quote_at + 1;
    for (; source[at]; at += source[at] == quote ? 2 : 1)
        if (source[at] == quote && source[at + 1] != quote)
            return (rf_token){kind, start, at + 1};
    return (rf_token){RF_TOKEN_UNCLOSED, start, at};
}

rf_token rf_next_token(const char *source, int32_t offset)
{
    const int32_t start = offset + (int32_t)strspn(source + offset, " \t\r\n");
    const char c = source[start];
    if (!c)
        return (rf_token){RF_TOKEN_END, start, start};
    const char next = source[start + 1];
    if (c == '"' || c == '\'')
        return quoted(source, c == '"' ? RF_TOKEN_QUOTED_NAME : RF_TOKEN_STRING, start, start);
    if (rf_lower(c) == 'x' && next == '\'')
        return quoted(source, RF_TOKEN_BYTES, start, start + 1);
    if (is_digit(c) || (c == '.' && is_digit(next)))
        return (rf_token){RF_TOKEN_NUMBER, start, number_end(source, start)};
    if (is_letter(c)) {
        int32_t end = start;
        while (is_letter(source[end]) || is_digit(source[end]))
            end++;
        return (rf_token){RF_TOKEN_WORD, start, end};
    }
    const bool pair = (next == '=' && strchr("=!<>", c)) || (c == '<' && next == '>') ||
                      (c == next && strchr("|/", c));
    return (rf_token){RF_TOKEN_SYMBOL, start, start + 1 + pair};
}

bool rf_token_is(const char *source, rf_token token, const char *text)
{
    if (token.kind != RF_TOKEN_WORD && token.kind != RF_TOKEN_SYMBOL)
        return false;
    int32_t at = token.start;
    for (; at < token.end && rf_lower(source[at]) == *text; at++)
        text++;
    return at == token.end && !*text;
}

bool rf_token_is_keyword(const char *source, rf_token token)
{
    static const char *const keywords[] = {"and", "or",   "not",  "in",   "between",
                                           "is",  "null", "true", "false"};
    for (size_t i = 0; i < RF_COUNT_OF(keywords); i++)
        if (rf_token_is(source, token, keywords[i]))
            return true;
    return false;
}
