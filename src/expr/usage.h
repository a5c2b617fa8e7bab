/* What a query needs of its source: which columns, which of their fields, and in which rows. Most
 * of it is told from the text alone, before any file is opened and so before any type is known. */
#ifndef RF_EXPR_USAGE_H
#define RF_EXPR_USAGE_H

#include "base/map.h"
#include "expr/program.h"

/* How one column, or one field of a struct, is used. */
typedef struct rf_use {
    const char *name;
    bool whole;     /* Else only `fields` are. */
    bool uncast;    /* Somewhere other than in a cast to a timestamp or a date. */
    bool in_filter; /* In `where`. */
    struct rf_use *fields, *next;
} rf_use;

/* All zeros uses nothing. It may name more than is used, but never less. */
typedef struct rf_usage {
    bool all; /* Every column is also used whole. */
    rf_use **columns;
    size_t capacity;
    rf_map places; /* From a name to its place in `columns`. */
    rf_arena arena;
} rf_usage;

rf_status rf_usage_of_query(const rf_query *query, rf_usage *usage, rf_error *error);
rf_status rf_usage_of_program(const rf_program *program, rf_usage *usage, rf_error *error);
void rf_usage_free(rf_usage *usage);

/* NULL if no expression names it. */
const rf_use *rf_usage_find(const rf_usage *usage, const char *column);
const rf_use *rf_use_find(const rf_use *owner, const char *field);

/* A predicate that is true at least wherever `where` is, and needs only the scope's columns: other
 * conditions are taken to hold. `*predicate` is NULL if there is none worth running. */
rf_status rf_predicate_relax(const rf_scope *scope, const char *where, rf_program **predicate,
                             rf_error *error);

#endif
