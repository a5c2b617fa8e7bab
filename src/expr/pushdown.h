/* Calls that are made as a column is decoded, ahead of the rest of their program.
 *
 * Often a string, list or map is only hashed, measured or looked into. Then a few numbers can stand
 * in for it, which cost far less to shuffle. Only calls that no value can fail are moved, so errors
 * still come with their batch. */
#ifndef RF_EXPR_PUSHDOWN_H
#define RF_EXPR_PUSHDOWN_H

#include "expr/program.h"

typedef struct rf_pushdown rf_pushdown;

/* `input_bytes` estimates each input's bytes a row. If no input would shrink, both results are
 * NULL. Otherwise `rest`, which the caller releases, gives the program's outputs from as many
 * inputs, and `pushdown` lives as long as that. */
rf_status rf_program_push_down(const rf_program *program, const int64_t *input_bytes,
                               const rf_pushdown **pushdown, rf_program **rest, rf_error *error);

bool rf_pushdown_changes(const rf_pushdown *pushdown, int32_t input);
/* The estimates for the inputs of `rest`. */
const int64_t *rf_pushdown_bytes(const rf_pushdown *pushdown);
/* Appends what stands in for these rows of an input that it changes. */
rf_status rf_pushdown_run(const rf_pushdown *pushdown, int32_t input, const rf_column *rows,
                          rf_column *out, rf_error *error);

#endif
