/* A branch that is not taken raises no error.
 *
 * Each call inside a branch has a guard: a boolean that is true in the rows that take the branch.
 * A cheap call runs on whole columns as any other does, and only if that fails is it run again on
 * the guard's rows. An expensive one never sees the other rows. Where a condition is a list, the
 * items that do not take the branch are made null instead. */
#ifndef RF_EXPR_GUARD_H
#define RF_EXPR_GUARD_H

#include "expr/bind_context.h"

/* Divides `whole` into where `condition` is true, and where it is false or null. */
rf_status rf_guard_split(const rf_bind_context *context, rf_bound_expr condition, rf_guard whole,
                         rf_guard *taken, rf_guard *rest);

/* Makes null the items of a call's arguments that the binder's guard leaves out. */
rf_status rf_guard_items(const rf_bind_context *context, const rf_function *function,
                         rf_bound_expr *args, int32_t count);

/* As rf_evaluate, but the result is arbitrary where `guard`, which has no nulls, is false. */
rf_status rf_evaluate_where(const rf_call *call, const rf_column *guard, rf_column *out,
                            rf_error *error);

#endif
