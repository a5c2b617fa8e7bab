/* Names to nodes: the columns and tables that an expression may use. */
#ifndef RF_EXPR_SYMBOLS_H
#define RF_EXPR_SYMBOLS_H

#include "expr/bind_context.h"
#include "expr/graph.h"
#include "expr/program.h"
#include "expr/udf.h"

typedef struct rf_named_node {
    const char *name;
    const rf_expr_node *node;
} rf_named_node;

/* Finds a field of a wide struct in constant time. Of equal names, the first. */
typedef struct rf_field_index {
    const rf_field *fields;
    int32_t *slots; /* A field's index plus one. */
    size_t mask;
} rf_field_index;

/* `*repeated` is the first field whose name came before, or -1. */
rf_status rf_field_index_build(rf_field_index *index, const rf_type *type, rf_arena *arena,
                               int32_t *repeated, rf_error *error);
int32_t rf_field_index_find(const rf_field_index *index, const char *name);

typedef struct rf_symbols {
    rf_graph *graph;
    const rf_type *columns;
    rf_field_index index;
    const rf_expr_node *const *upstream; /* The columns' nodes, or NULL if they are the source's. */
    const rf_named_node *tables;
    size_t table_count;
    const rf_udf_entry *functions;
    struct rf_fit_requests *requests; /* As in rf_binder. */
    size_t inherited_draws;           /* The upstream programs' calls that draw. */
    bool casts_keep_unit;             /* See rf_scope. */
} rf_symbols;

/* A failure suggests the nearest name. */
rf_status rf_symbols_column(const rf_symbols *symbols, const char *name, const rf_expr_node **node,
                            rf_error *error);
rf_status rf_symbols_column_at(const rf_symbols *symbols, int32_t field, const rf_expr_node **node,
                               rf_error *error);
rf_status rf_symbols_table(const rf_symbols *symbols, const char *name, const rf_expr_node **node,
                           rf_error *error);

/* Copies an Arrow array into a constant list. */
rf_status rf_import_table(rf_graph *graph, const rf_table *table, rf_named_node *named,
                          rf_error *error);

/* Parses and checks an expression. Its node has a row for each row, even if it is constant. */
rf_status rf_bind_output(const rf_symbols *symbols, const rf_output *output, bool predicate,
                         const rf_expr_node **node, rf_error *error);

#endif
