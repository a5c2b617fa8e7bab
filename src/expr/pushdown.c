/* Each moved call has one argument that is not constant, so an input's calls form a tree. Its
 * leaves are flat, and stand in for the input: alone, or else as the fields of a struct. */
#include "expr/pushdown.h"

#include <string.h>

#include "expr/schedule.h"

/* A step as a part of such a tree. */
typedef struct branch {
    struct branch *root; /* NULL if the step is in no tree. */
    struct branch *child, *sibling;
    const rf_expr_node *node;
    int32_t leaf; /* Its place among the root's leaves, if it is flat. */
    /* Of a root: */
    bool stays; /* Something needs more of the input than the leaves. */
    int32_t leaf_count;
    int64_t leaf_bytes;
    rf_field *fields;
} branch;

struct rf_pushdown {
    const branch **roots; /* By input; NULL for one that stays. */
    int64_t *bytes;
};

static bool is_leaf(const branch *step)
{
    return rf_is_flat(step->node->type);
}

/* ---- Running ---- */

bool rf_pushdown_changes(const rf_pushdown *pushdown, int32_t input)
{
    return pushdown->roots[input];
}

const int64_t *rf_pushdown_bytes(const rf_pushdown *pushdown)
{
    return pushdown->bytes;
}

static rf_status run_children(const branch *parent, const rf_column *rows, rf_column *leaves,
                              rf_error *error)
{
    rf_status status = RF_OK;
    for (const branch *step = parent->child; step && status == RF_OK; step = step->sibling) {
        const rf_expr_node *node = step->node;
        const rf_column *args[RF_MAX_PARAMETERS];
        for (int32_t i = 0; i < node->arg_count; i++)
            args[i] = node->args[i]->constant ? node->args[i]->constant : rows;
        rf_column result;
        RF_TRY(rf_evaluate(&(rf_call){node, args, .rows = rows->length}, &result, error));
        status = is_leaf(step)
                     ? rf_column_append(&leaves[step->leaf], &result, 0, result.length, error)
                     : run_children(step, &result, leaves, error);
        rf_column_free(&result);
    }
    return status;
}

rf_status rf_pushdown_run(const rf_pushdown *pushdown, int32_t input, const rf_column *rows,
                          rf_column *out, rf_error *error)
{
    const branch *root = pushdown->roots[input];
    if (root->leaf_count == 1)
        return run_children(root, rows, out, error);
    RF_TRY(rf_column_reserve(out, rows->length, error));
    for (int64_t row = 0; out->valid.data && row < rows->length; row++)
        out->valid.data[out->length + row] = 1;
    out->length += rows->length;
    return run_children(root, rows, out->children, error);
}

/* ---- Finding the trees ---- */

/* The step's one argument that is not constant, if the step may be moved. */
static branch *parent_of(const rf_expr_step *step, branch *steps)
{
    branch *parent = NULL;
    for (int32_t i = 0; i < step->node->arg_count; i++) {
        if (step->node->args[i]->constant)
            continue;
        if (parent)
            return NULL;
        parent = &steps[step->args[i]];
    }
    return step->node->function->never_fails && parent && parent->root && !is_leaf(parent) ? parent
                                                                                           : NULL;
}

static void need_whole(const branch *step)
{
    if (step->root && !is_leaf(step))
        step->root->stays = true;
}

/* Returns whether any input would shrink. */
static bool find_trees(const rf_program *program, const int64_t *input_bytes, branch *steps)
{
    for (int32_t i = 0; i < program->step_count; i++) {
        const rf_expr_step *step = &program->steps[i];
        branch *own = &steps[i], *parent = step->node->function ? parent_of(step, steps) : NULL;
        own->node = step->node;
        if (step->node->name && !is_leaf(own))
            own->root = own;
        for (int32_t arg = 0; !parent && arg < step->node->arg_count; arg++)
            need_whole(&steps[step->args[arg]]);
        if (!parent)
            continue;
        own->root = parent->root;
        own->sibling = parent->child;
        parent->child = own;
        if (is_leaf(own)) {
            own->leaf = own->root->leaf_count++;
            own->root->leaf_bytes += rf_fixed_bytes(own->node->type);
        }
    }
    for (int32_t i = 0; i < program->output_type->field_count; i++)
        need_whole(&steps[program->output_steps[i]]);
    bool any = false;
    for (int32_t i = 0; i < program->step_count; i++) {
        if (steps[i].root != &steps[i])
            continue;
        steps[i].stays |= steps[i].leaf_bytes > input_bytes[program->steps[i].input];
        any |= !steps[i].stays;
    }
    return any;
}

/* ---- The rest of the program ---- */

static bool is_moved(const branch *step)
{
    return step->root && !step->root->stays;
}

typedef struct rewriting {
    const rf_program *whole;
    const branch *steps;
    rf_program *rest;
    rf_pushdown *pushdown;
    const rf_expr_node **nodes; /* By step: its node in `rest`. */
    const rf_expr_node **args;
} rewriting;

static rf_status list_leaves(const rewriting *job, rf_error *error)
{
    for (const branch *step = job->steps; step < job->steps + job->whole->step_count; step++) {
        if (!is_moved(step) || !is_leaf(step))
            continue;
        branch *root = step->root;
        if (!root->fields)
            root->fields =
                rf_arena_alloc(&job->rest->graph.arena, (size_t)root->leaf_count, sizeof(rf_field));
        if (!root->fields)
            return rf_out_of_memory(error);
        root->fields[step->leaf] = (rf_field){"", step->node->type, true};
    }
    return RF_OK;
}

static rf_status replace_input(const rewriting *job, int32_t index, rf_error *error)
{
    const branch *root = &job->steps[index];
    job->pushdown->roots[job->whole->steps[index].input] = root;
    job->pushdown->bytes[job->whole->steps[index].input] = root->leaf_bytes;
    rf_expr_node input = *root->node;
    input.nullable = true;
    input.type = root->leaf_count == 1
                     ? root->fields->type
                     : rf_type_struct(&job->rest->graph.arena, root->fields, root->leaf_count);
    return input.type ? rf_graph_add(&job->rest->graph, &input, &job->nodes[index], error)
                      : rf_out_of_memory(error);
}

static rf_status replace_leaf(const rewriting *job, int32_t index, rf_error *error)
{
    const branch *step = &job->steps[index];
    const rf_expr_node *input = job->nodes[index] = job->nodes[step->root - job->steps];
    const rf_expr_node field = {step->node->type, rf_find_function("the field"),     &input, 1,
                                &step->leaf,      .settings_size = sizeof step->leaf};
    return step->root->leaf_count == 1
               ? RF_OK
               : rf_graph_add(&job->rest->graph, &field, &job->nodes[index], error);
}

/* A call none of whose arguments changed is found in the inherited graph. */
static rf_status copy_call(const rewriting *job, int32_t index, rf_error *error)
{
    const rf_expr_step *step = &job->whole->steps[index];
    rf_expr_node copy = *step->node;
    for (int32_t i = 0; i < copy.arg_count; i++)
        job->args[i] = job->nodes[step->args[i]];
    copy.args = job->args;
    copy.guard = copy.guard ? job->nodes[step->guard] : NULL;
    return rf_graph_add(&job->rest->graph, &copy, &job->nodes[index], error);
}

static rf_status rewrite(const rewriting *job, rf_error *error)
{
    const rf_program *whole = job->whole;
    RF_TRY(list_leaves(job, error));
    for (int32_t i = 0; i < whole->step_count; i++) {
        const branch *step = &job->steps[i];
        job->nodes[i] = step->node;
        if (is_moved(step) && step->root == step)
            RF_TRY(replace_input(job, i, error));
        else if (is_moved(step) && is_leaf(step))
            RF_TRY(replace_leaf(job, i, error));
        else if (!is_moved(step) && step->node->function)
            RF_TRY(copy_call(job, i, error));
    }
    for (int32_t i = 0; i < whole->output_type->field_count; i++)
        job->rest->output_nodes[i] = job->nodes[whole->output_steps[i]];
    job->rest->output_type = whole->output_type;
    return rf_schedule_steps(job->rest, error);
}

/* `rest` is an extension of `whole` with nothing in it yet. */
static rf_status push_down(const rf_program *whole, const int64_t *input_bytes, rf_program *rest,
                           const rf_pushdown **made, rf_error *error)
{
    rf_arena *arena = &rest->graph.arena;
    const size_t count = (size_t)whole->step_count + 1;
    const size_t inputs = (size_t)whole->input_type->field_count;
    branch *steps = rf_arena_alloc(arena, count, sizeof *steps);
    if (!steps)
        return rf_out_of_memory(error);
    if (!find_trees(whole, input_bytes, steps))
        return RF_OK;
    rf_pushdown *pushdown = rf_arena_alloc(arena, 1, sizeof *pushdown);
    const rf_expr_node **nodes = (const rf_expr_node **)rf_arena_alloc(
        arena, count + (size_t)whole->most_args, sizeof(void *));
    rest->output_nodes = (const rf_expr_node **)rf_arena_alloc(
        arena, (size_t)whole->output_type->field_count, sizeof(void *));
    if (!pushdown || !nodes || !rest->output_nodes)
        return rf_out_of_memory(error);
    *pushdown = (rf_pushdown){(const branch **)rf_arena_alloc(arena, inputs, sizeof(void *)),
                              rf_arena_alloc(arena, inputs, sizeof(int64_t))};
    if (!pushdown->roots || !pushdown->bytes)
        return rf_out_of_memory(error);
    memcpy(pushdown->bytes, input_bytes, inputs * sizeof(int64_t));
    RF_TRY(rewrite(&(rewriting){whole, steps, rest, pushdown, nodes, nodes + count}, error));
    *made = pushdown;
    return RF_OK;
}

rf_status rf_program_push_down(const rf_program *program, const int64_t *input_bytes,
                               const rf_pushdown **pushdown, rf_program **rest, rf_error *error)
{
    *pushdown = NULL;
    rf_status status = rf_program_extend(program, rest, error);
    if (status == RF_OK)
        status = push_down(program, input_bytes, *rest, pushdown, error);
    if (!*pushdown) {
        rf_program_release(*rest);
        *rest = NULL;
    }
    return status;
}
