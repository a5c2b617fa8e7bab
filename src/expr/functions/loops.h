/* Arithmetic has loops for four types only. Other types and constants reach them
 * through blocks that stay in the first-level cache. */
#ifndef RF_EXPR_LOOPS_H
#define RF_EXPR_LOOPS_H

#include "expr/function.h"

/* Returns whether any result overflowed. `out` may be `a`. With one argument, `b` is `a`. */
typedef bool (*rf_loop)(const void *a, const void *b, void *out, int64_t count);

typedef struct rf_loops {
    rf_loop int64, uint64, float32, float64;
} rf_loops;

/* Defines a loop whose `statement` sets `*r` from `x` and `y`, and may set `overflow`. */
#define RF_LOOP(name, type, result, statement)                                                     \
    static bool name(const void *a, const void *b, void *out, int64_t count)                       \
    {                                                                                              \
        bool overflow = false;                                                                     \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const type x = ((const type *)a)[i], y = ((const type *)b)[i];                         \
            __typeof__(result) *r = (__typeof__(result) *)out + i;                                 \
            (void)y;                                                                               \
            statement;                                                                             \
        }                                                                                          \
        return overflow;                                                                           \
    }

/* The loop type that holds every value of a number or temporal type. */
rf_kind rf_loop_kind(const rf_type *type);

/* Runs the function's loop for `kind` over its mapped arguments. The loop writes `result`s. */
rf_status rf_run_loop(const rf_call *call, rf_kind kind, rf_kind result, rf_column *out,
                      rf_error *error);

#endif
