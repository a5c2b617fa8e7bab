/* One typed operation of an expression. */
#ifndef RF_EXPR_NODE_H
#define RF_EXPR_NODE_H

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
    const struct rf_expr_node *guard; /* If set, the call matters only where this is true. */

    rf_column *constant; /* One row, which stands for every row. A table is a constant list. */

    const char *name; /* Of a source column... */
    int32_t field;    /* ...its index in the source... */
    bool nullable;    /* ...and its declaration. */

    int32_t id;    /* Its index in the graph, above those of its arguments. */
    uint64_t hash; /* Of its meaning, so the same in any graph. */
} rf_expr_node;

#endif
