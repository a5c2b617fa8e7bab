/* The inside of a program: its graph, and the steps that compute its outputs. */
#ifndef RF_EXPR_SCHEDULE_H
#define RF_EXPR_SCHEDULE_H

#include <stdatomic.h>

#include "expr/symbols.h"

/* A node that the outputs need. Steps are numbered so that arguments come first. */
typedef struct rf_expr_step {
    const rf_expr_node *node;
    const int32_t *args; /* Steps. */
    int32_t guard;       /* The step of its node's guard, if it has one. */
    int32_t input;       /* Of a source column. */
    int32_t last_use;    /* The last step that reads it; the number of steps if it is an output. */
    int32_t output;      /* The first that needs it, for messages. */
} rf_expr_step;

struct rf_program {
    _Atomic int64_t references;
    const rf_program *upstream; /* Owns the graph's inherited nodes. */
    rf_graph graph;             /* Its arena holds everything below. */
    rf_named_node *tables;
    size_t table_count;
    const rf_udf_entry *functions;
    struct rf_join_table *joined; /* Or NULL. */
    bool is_predicate;

    const rf_type *input_type, *output_type;
    int32_t *input_fields;
    const rf_expr_node **output_nodes;
    int32_t *output_steps;

    rf_expr_step *steps;
    int32_t step_count, most_args;
    int32_t *calls; /* The steps that have a function. */
    int32_t call_count;
    const rf_expr_step *first_draw,
        *first_spanning;               /* NULL if no call draws, or spans the batch. */
    const rf_expr_step *first_unnamed; /* NULL if each of the user's functions has a key. */
    bool is_expensive;

    /* Of runs so far, if it is expensive. Threads may race, since these only size later runs. */
    _Atomic int64_t rows_run;
    _Atomic int64_t result_bytes; /* Of the expensive calls, for a recent row. */
};

/* A program with the graph, tables and functions of `upstream`, and no outputs yet. After a failure
 * it is still to be released. */
rf_status rf_program_extend(const rf_program *upstream, rf_program **program, rf_error *error);

/* Finds the steps and the inputs, given the outputs. */
rf_status rf_schedule_steps(rf_program *program, rf_error *error);

#endif
