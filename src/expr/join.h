/* A program that adds the columns of another table's rows, found by a key. */
#ifndef RF_EXPR_JOIN_H
#define RF_EXPR_JOIN_H

#include "expr/join_table.h"
#include "expr/program.h"

/* The outputs of `scope->upstream`, then the table's columns or one struct of them called `into`.
 * `on` is a name in scope, or else an expression. The program retains the table. */
rf_status rf_program_join(const rf_scope *scope, rf_join_table *table, const char *on,
                          const char *into, rf_program **program, rf_error *error);

#endif
