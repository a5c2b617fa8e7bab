/* The other side of a join: rows in memory, and an index of their keys.
 *
 * A join is two kinds of call in a program. One finds each key's place in the table, and one for
 * each column that is used gathers its values from those places. */
#ifndef RF_EXPR_JOIN_TABLE_H
#define RF_EXPR_JOIN_TABLE_H

#include "column/key_index.h"
#include "expr/bind_context.h"

typedef struct rf_join_table {
    _Atomic int64_t references;
    void (*destroy)(struct rf_join_table *table);
    uint64_t fingerprint;
    rf_key_index index;
    const char *key_name;
    const rf_type *key_type;
    const rf_type *type; /* A struct of the columns besides the key... */
    /* ...and for each of those, its values in each of the index's batches. */
    const rf_column *const *const *columns;
    const int64_t *row_bytes; /* For each column. */
    rf_function find, gather; /* Set by rf_join_table_init. A node's function leads to its table. */
} rf_join_table;

void rf_join_table_init(rf_join_table *table, void (*destroy)(rf_join_table *));
rf_join_table *rf_join_table_retain(rf_join_table *table);
void rf_join_table_release(rf_join_table *table); /* Accepts NULL. */

enum { RF_ALL_FIELDS = -1 }; /* As one struct. */

rf_status rf_emit_join_find(const rf_bind_context *context, const rf_join_table *table,
                            const rf_expr_node *keys, const rf_expr_node **places);
rf_status rf_emit_join_gather(const rf_bind_context *context, const rf_join_table *table,
                              const rf_expr_node *places, int32_t field, const rf_expr_node **node);

/* Whether the node gathers from a table. */
bool rf_is_joined(const rf_expr_node *node);
bool rf_is_joined_row(const rf_expr_node *node); /* All of its columns, as a struct. */
/* One field of such a struct, without gathering the others. */
rf_status rf_bind_joined_field(const rf_bind_context *context, const rf_expr_node *joined,
                               int32_t field, rf_bound_expr *result);
/* An estimate of what a joined node gathers for each key. */
int64_t rf_joined_bytes(const rf_expr_node *joined);

#endif
