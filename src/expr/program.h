/* Expressions, compiled against the columns of a source. A program is immutable and counted, and
 * any number of threads may run it at once. */
#ifndef RF_EXPR_PROGRAM_H
#define RF_EXPR_PROGRAM_H

#include "column/column.h"

typedef struct rf_program rf_program;
struct rf_fit_requests;

/* What the names in an expression mean. */
typedef struct rf_scope {
    /* A struct. The program copies what it uses. Using an RF_UNREADABLE field fails with its
     * problem. */
    const rf_type *source;
    /* If not NULL, names are this program's outputs instead. It was compiled against the same
     * source; what is used of it is inlined, and its tables are inherited. */
    const rf_program *upstream;
    const rf_table *tables;
    size_t table_count;
    /* A time that is cast to its own kind stays as it is, as in preprocessors of version 1. */
    bool casts_keep_unit;
    const rf_named_udf *functions; /* Those of `upstream` are inherited. */
    size_t function_count;
} rf_scope;

/* `outputs` NULL: every name in scope. */
rf_status rf_program_compile(const rf_scope *scope, const rf_output *outputs, size_t count,
                             rf_program **program, rf_error *error);
/* The same while fitting: unfitted forms are added to `requests`, and names may repeat. */
rf_status rf_program_compile_unfitted(const rf_scope *scope, const rf_output *outputs, size_t count,
                                      struct rf_fit_requests *requests, rf_program **program,
                                      rf_error *error);
/* A program with one bool output, called "where". */
rf_status rf_predicate_compile(const rf_scope *scope, const char *text, rf_program **program,
                               rf_error *error);
rf_program *rf_program_retain(const rf_program *program);
void rf_program_release(const rf_program *program); /* Accepts NULL. */

/* A struct of the source columns that are needed, in the source's order. There may be none. */
const rf_type *rf_program_input_type(const rf_program *program);
/* For each input, its field's index in the source. Ascending. */
const int32_t *rf_program_input_fields(const rf_program *program);
const rf_type *rf_program_output_type(const rf_program *program);
/* The input that an output is, unchanged, or -1. */
int32_t rf_program_input_of(const rf_program *program, int32_t output);

/* Sets nulled[i], for each input, to an output of integers or bools that is surely null (or holds
 * nulls) wherever input i is null, or else to -1. Only inputs of a flat type are followed. */
rf_status rf_program_trace_nulls(const rf_program *program, int32_t *nulled, rf_error *error);

/* Covers the outputs' names and meaning, the inputs' names and types, and the tables used. */
uint64_t rf_program_fingerprint(const rf_program *program);
/* An estimate of the outputs' bytes a row, from each input's. */
int64_t rf_program_output_bytes(const rf_program *program, const int64_t *input_bytes);

/* Whether an output depends on its row's draw key. */
bool rf_program_draws(const rf_program *program);
/* Whether a row costs microseconds or more, as with users' functions and images, so that a few
 * rows are worth a task of their own. */
bool rf_program_is_expensive(const rf_program *program);
/* How many rows to run next, for the results of expensive calls to take about `bytes`. Only running
 * a user's function shows how large they are, so this starts small and varies with timing. */
int64_t rf_program_fitting_rows(const rf_program *program, int64_t bytes);
/* The fingerprint for this process alone. It also tells apart users' functions with one key. */
uint64_t rf_program_local_key(const rf_program *program);
/* Whether its fingerprint means the same in another process, so that results may be stored. */
bool rf_program_is_named(const rf_program *program);
/* Fails if it is not. `use` starts the message: "a cache". */
rf_status rf_program_check_named(const rf_program *program, const char *use, rf_error *error);
/* Whether an output depends on the other rows that are run with it, as pad(x) does. */
bool rf_program_spans_batch(const rf_program *program);
/* Fails if an output draws or spans the batch, and so is not a fact about its row. `use` starts
 * the message: "cache", "a group key". */
rf_status rf_program_check_per_row(const rf_program *program, const char *use, rf_error *error);

/* Cuts a program in two. `row_stage` has the program's inputs and does not span the batch, so it
 * can run on any runs of rows. Its outputs, joined, are the inputs of `batch_stage`, which gives
 * the program's outputs. If the program does not span the batch, `row_stage` is the program itself
 * and `batch_stage` is NULL. The caller releases both. Batch stages with equal fingerprints can
 * stand in for each other. */
rf_status rf_program_split(const rf_program *program, rf_program **row_stage,
                           rf_program **batch_stage, rf_error *error);

/* What the caller knows of the rows of one run. NULL stands for all zeros. */
typedef struct rf_row_context {
    /* One for each row, from rf_derive. Needed only if the program draws. */
    const uint64_t *draw_keys;
    /* Is told, in order, of each row that fails on its own, with the reason in `error`. It returns
     * RF_OK to have the row left out of the outputs, or else the status with which the run fails,
     * and may add to the message. Other failures, such as a lack of memory, just end the run. */
    rf_status (*on_failed_row)(void *context, int64_t row, rf_error *error);
    void *context;
} rf_row_context;

/* Initialises `outputs`, whose buffers may be shared with `inputs`: a struct of the input type,
 * whose `length` counts even if it has no field. The program outlives `outputs`, whose types it
 * owns. After a failure `outputs` is all zeros. */
rf_status rf_program_run(const rf_program *program, const rf_column *inputs,
                         const rf_row_context *rows, rf_column *outputs, rf_error *error);
/* Writes a byte a row: 1 where the predicate is true, 0 where it is false or null. No row may be
 * left out. */
rf_status rf_predicate_run(const rf_program *predicate, const rf_column *inputs,
                           const rf_row_context *rows, uint8_t *keep, rf_error *error);

/* What is known of one input in some rows. All zeros says that nothing is. */
typedef struct rf_bounds {
    /* No value but a NaN lies outside these, though none need reach them. Each lies as a value of
     * the input's type does in a column (any alignment), or is NULL if unknown. */
    const void *min, *max;
    size_t min_size, max_size; /* Of strings and bytes. */
    bool no_nulls, all_null, no_nans;
    const struct rf_bounds *fields; /* Of a struct: one for each field, or NULL. */
} rf_bounds;

typedef enum rf_match { RF_MATCH_SOME = 0, RF_MATCH_NONE, RF_MATCH_ALL } rf_match;

/* Which rows the predicate keeps, from bounds on each input; RF_MATCH_SOME if in doubt. A constant,
 * such as a partition's value, has min = max, `no_nulls` and `no_nans`, or else `all_null`. Parts
 * of the predicate that use constants alone are evaluated exactly. */
rf_match rf_predicate_match(const rf_program *predicate, const rf_bounds *bounds);

/* Adds a spelling of `text` that does not depend on spaces, case of keywords or spare brackets. */
rf_status rf_expression_canonical(const char *text, rf_builder *out, rf_error *error);

#endif
