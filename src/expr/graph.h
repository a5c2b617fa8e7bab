/* Typed operations, each stored once, so a repeated subexpression is one node. Nodes never
 * change, and a graph may start from another's nodes. */
#ifndef RF_EXPR_GRAPH_H
#define RF_EXPR_GRAPH_H

#include "column/column.h"

/* A call of a function, a constant or a source column. */
typedef struct rf_expr_node {
    const rf_type *type;
    const struct rf_function *function;
    const struct rf_expr_node *const *args;
    int32_t arg_count;
    const void *settings; /* Compared as bytes, so without pointers or padding. */
    size_t settings_size;
    const void *prepared; /* What the function derived from its arguments. */
    uint64_t draw_salt;   /* If the call draws, what sets it apart from all others. Else 0. */

    rf_column *constant; /* One row, which stands for every row. A table is a constant list. */

    const char *name; /* Of a source column... */
    int32_t field;    /* ...its index in the source... */
    bool nullable;    /* ...and its declaration. */

    int32_t id;    /* Its index in the graph, above those of its arguments. */
    uint64_t hash; /* Of its meaning, so the same in any graph. */
} rf_expr_node;

/* All zeros is an empty graph. */
typedef struct rf_graph {
    rf_arena arena;
    const rf_expr_node **nodes;
    size_t count, capacity;
    size_t draw_count;          /* Of nodes that draw. */
    size_t inherited;           /* The first nodes belong to another graph. */
    const rf_expr_node **slots; /* Open addressing by hash; a power of two. */
    size_t slot_count;
} rf_graph;

/* Starts an empty graph with the nodes of `parent`, which outlives it. */
rf_status rf_graph_inherit(rf_graph *graph, const rf_graph *parent, rf_error *error);
void rf_graph_free(rf_graph *graph);

/* Finds or adds the node. Its arguments, settings and name are copied, and its type is borrowed. */
rf_status rf_graph_add(rf_graph *graph, const rf_expr_node *like, const rf_expr_node **node,
                       rf_error *error);
/* Takes `value`, also on failure. */
rf_status rf_graph_add_constant(rf_graph *graph, rf_column *value, const rf_expr_node **node,
                                rf_error *error);

#endif
