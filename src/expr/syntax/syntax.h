/* The text of an expression as a tree. Operators of one precedence in a row are one chain, so a
 * tree is only as deep as its brackets, and walking it may recurse. */
#ifndef RF_EXPR_SYNTAX_H
#define RF_EXPR_SYNTAX_H

#include "base/memory.h"

enum { RF_MAX_DEPTH = 200, RF_MAX_EXPRESSION_BYTES = 1 << 30 };

typedef enum rf_syntax_kind {
    RF_SYNTAX_NULL,
    RF_SYNTAX_BOOL,
    RF_SYNTAX_NUMBER, /* With its sign. */
    RF_SYNTAX_STRING,
    RF_SYNTAX_BYTES,
    RF_SYNTAX_LIST,
    RF_SYNTAX_NAME,
    RF_SYNTAX_FIELD,     /* The field `text` of its child. */
    RF_SYNTAX_CALL,      /* For a cast, the second child is the type's name as a string. */
    RF_SYNTAX_OPERATOR,  /* "not", "negate", or a test: "is null", "between", "like", "ilike",
                            "in" (with a list in brackets) and "is in" (with anything else). */
    RF_SYNTAX_SUBSCRIPT, /* x[a] or x[a:b], with both ends filled in. */
    RF_SYNTAX_CASE,      /* A subject, if the count is even; conditions and values; the default. */
    RF_SYNTAX_CHAIN      /* Each child after the first has an operator. */
} rf_syntax_kind;

typedef enum rf_precedence {
    RF_BINDS_OR,
    RF_BINDS_AND,
    RF_BINDS_NOT,
    RF_BINDS_COMPARISON,
    RF_BINDS_CONCAT,
    RF_BINDS_SUM,
    RF_BINDS_PRODUCT,
    RF_BINDS_SIGN,
    RF_BINDS_ATOM
} rf_precedence;

typedef struct rf_syntax {
    rf_syntax_kind kind;
    rf_precedence precedence;
    int32_t start, end; /* Bytes of the source. */
    int32_t size;       /* Of `text`. */
    int32_t count;      /* Of the children. */
    int32_t op_at;
    bool bracketed;
    const char *text; /* Unquoted, and ends in NUL. Keywords and functions are in lower case. */
    const char *op;   /* The operator before this link of a chain. */
    struct rf_syntax *child, *next;
} rf_syntax;

/* The tree lives in `arena`. */
rf_status rf_parse(const char *source, rf_arena *arena, const rf_syntax **root, rf_error *error);

/* Adds to a failure's message where in `source` it lies, and returns its status. */
rf_status rf_point_at(const char *source, int32_t offset, rf_error *error);

static inline bool rf_syntax_is_scalar(const rf_syntax *syntax)
{
    return syntax->kind < RF_SYNTAX_LIST;
}

static inline bool rf_syntax_has_only_scalars(const rf_syntax *parent)
{
    const rf_syntax *item = parent->child;
    while (item && rf_syntax_is_scalar(item))
        item = item->next;
    return !item;
}

/* Adds `text` between quotes, doubling those in it. */
void rf_add_quoted(rf_builder *out, char quote, const char *text, size_t size);
/* Adds a literal of the form x'00ff'. */
void rf_add_hex(rf_builder *out, const void *bytes, size_t size);

#endif
