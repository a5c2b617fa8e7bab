/* Typed operations, each stored once, so a repeated subexpression is one node. Nodes never
 * change, and a graph may start from another's nodes. */
#ifndef RF_EXPR_GRAPH_H
#define RF_EXPR_GRAPH_H

#include "expr/node.h"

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
/* The node that rf_graph_add would find, or NULL. */
const rf_expr_node *rf_graph_find(const rf_graph *graph, const rf_expr_node *like);
/* Takes `value`, also on failure. */
rf_status rf_graph_add_constant(rf_graph *graph, rf_column *value, const rf_expr_node **node,
                                rf_error *error);

#endif
