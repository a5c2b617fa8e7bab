/* What pruning needs of `in`. */
#ifndef RF_EXPR_MEMBERSHIP_H
#define RF_EXPR_MEMBERSHIP_H

#include "column/value.h"
#include "expr/graph.h"

/* Whether the list of a call of `in` has a value from `least` to `most`, each null if unbounded. */
bool rf_has_member_between(const rf_expr_node *call, const rf_value *least, const rf_value *most);

#endif
