#include "expr/usage.h"

#include <string.h>
#include <strings.h>

#include "expr/schedule.h"
#include "expr/syntax/syntax.h"

void rf_usage_free(rf_usage *usage)
{
    rf_free((const void *)usage->columns);
    rf_map_free(&usage->places);
    rf_arena_free(&usage->arena);
    *usage = (rf_usage){0};
}

const rf_use *rf_usage_find(const rf_usage *usage, const char *column)
{
    const int64_t place = rf_map_find(&usage->places, column, strlen(column));
    return place < 0 ? NULL : usage->columns[place];
}

const rf_use *rf_use_find(const rf_use *owner, const char *field)
{
    const rf_use *use = owner->fields;
    while (use && strcmp(use->name, field) != 0)
        use = use->next;
    return use;
}

/* Finds or adds a field of `owner`, or without one a column. */
static rf_status add_use(rf_usage *usage, rf_use *owner, const char *name, rf_use **use,
                         rf_error *error)
{
    *use = (rf_use *)(owner ? rf_use_find(owner, name) : rf_usage_find(usage, name));
    if (*use)
        return RF_OK;
    *use = rf_arena_alloc(&usage->arena, 1, sizeof **use);
    if (!*use || !((*use)->name = rf_arena_text(&usage->arena, name, strlen(name))))
        return rf_out_of_memory(error);
    if (owner) {
        (*use)->next = owner->fields;
        owner->fields = *use;
        return RF_OK;
    }
    const size_t place = usage->places.count;
    RF_TRY(rf_grow((void *)&usage->columns, &usage->capacity, place + 1, sizeof(void *), error));
    usage->columns[place] = *use;
    return rf_map_add(&usage->places, name, strlen(name), (int64_t)place, NULL, error);
}

/* ---- From text ---- */

typedef struct walk {
    rf_usage *usage;
    const char *text;
    bool is_filter;
    rf_arena scratch;
} walk;

static bool is_path(const rf_syntax *syntax)
{
    while (syntax->kind == RF_SYNTAX_FIELD)
        syntax = syntax->child;
    return syntax->kind == RF_SYNTAX_NAME;
}

static void mark_whole(const walk *self, rf_use *use, bool is_cast)
{
    use->whole = true;
    use->uncast |= !is_cast;
    use->in_filter |= self->is_filter;
}

/* a.b is a field of a, or else a column whose name has a dot. */
static rf_status add_path(walk *self, const rf_syntax *syntax, rf_use **use, rf_error *error)
{
    rf_use *owner = NULL, *dotted = NULL;
    if (syntax->kind == RF_SYNTAX_FIELD) {
        const char *name = rf_arena_text(&self->scratch, self->text + syntax->start,
                                         (size_t)(syntax->end - syntax->start));
        RF_TRY(name ? add_use(self->usage, NULL, name, &dotted, error) : rf_out_of_memory(error));
        mark_whole(self, dotted, false);
        RF_TRY(add_path(self, syntax->child, &owner, error));
    }
    return add_use(self->usage, owner, syntax->text, use, error);
}

static bool casts_to_instant(const rf_syntax *syntax)
{
    if (syntax->kind != RF_SYNTAX_CALL || strcmp(syntax->text, "cast") != 0)
        return false;
    const char *type = syntax->child->next->text;
    return strcasecmp(type, "timestamp") == 0 || strcasecmp(type, "date") == 0;
}

static rf_status add_syntax(walk *self, const rf_syntax *syntax, bool is_cast, rf_error *error)
{
    if (is_path(syntax)) {
        rf_use *use = NULL;
        RF_TRY(add_path(self, syntax, &use, error));
        mark_whole(self, use, is_cast);
        return RF_OK;
    }
    for (const rf_syntax *child = syntax->child; child; child = child->next)
        RF_TRY(add_syntax(self, child, casts_to_instant(syntax), error));
    return RF_OK;
}

/* A mistake in the text is for compiling to report. */
static rf_status add_text(rf_usage *usage, const char *text, bool is_filter, rf_error *error)
{
    walk self = {usage, text, .is_filter = is_filter};
    const rf_syntax *root = NULL;
    rf_status status = rf_parse(text, &self.scratch, &root, error);
    if (status == RF_OK)
        status = add_syntax(&self, root, false, error);
    rf_arena_free(&self.scratch);
    return status == RF_NO_MEMORY ? status : RF_OK;
}

rf_status rf_usage_of_query(const rf_query *query, rf_usage *usage, rf_error *error)
{
    usage->all = !query->columns;
    for (size_t i = 0; query->columns && i < query->column_count; i++) {
        const rf_output *output = &query->columns[i];
        rf_use *use = NULL;
        RF_TRY(output->expression ? add_text(usage, output->expression, false, error)
                                  : add_use(usage, NULL, output->name, &use, error));
        if (use)
            use->whole = use->uncast = true;
    }
    return query->where ? add_text(usage, query->where, true, error) : RF_OK;
}

/* ---- From a program ---- */

/* `uses` has, for each step that is a column or a field of one, its use. */
static rf_status add_step(rf_usage *usage, const rf_expr_step *step, rf_use **uses, rf_use **use,
                          rf_error *error)
{
    const rf_expr_node *node = step->node;
    if (node->name)
        return add_use(usage, NULL, node->name, use, error);
    if (node->function && strcmp(node->function->name, "the field") == 0 && uses[step->args[0]]) {
        const rf_field *fields = rf_leaf_type(node->args[0]->type)->fields;
        return add_use(usage, uses[step->args[0]], fields[*(const int32_t *)node->settings].name,
                       use, error);
    }
    for (int32_t i = 0; i < node->arg_count; i++)
        if (uses[step->args[i]])
            uses[step->args[i]]->whole = true;
    return RF_OK;
}

rf_status rf_usage_of_program(const rf_program *program, rf_usage *usage, rf_error *error)
{
    rf_use **uses =
        (rf_use **)rf_arena_alloc(&usage->arena, (size_t)program->step_count + 1, sizeof *uses);
    if (!uses)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < program->step_count; i++)
        RF_TRY(add_step(usage, &program->steps[i], uses, &uses[i], error));
    for (int32_t i = 0; i < program->output_type->field_count; i++)
        if (uses[program->output_steps[i]])
            uses[program->output_steps[i]]->whole = true;
    return RF_OK;
}

/* ---- Relaxing a predicate ---- */

typedef struct relaxing {
    const rf_scope *scope;
    const char *text;
    rf_builder out;
    bool has_condition;
} relaxing;

static bool is_known(const rf_scope *scope, const rf_syntax *syntax)
{
    if (syntax->kind == RF_SYNTAX_NAME) {
        for (size_t i = 0; i < scope->table_count; i++)
            if (strcmp(scope->tables[i].name, syntax->text) == 0)
                return true;
        return rf_type_find(scope->source, syntax->text) >= 0;
    }
    const rf_syntax *child = syntax->child;
    while (child && is_known(scope, child))
        child = child->next;
    return !child;
}

static bool is_connective(const rf_syntax *syntax)
{
    const char *op = syntax->kind == RF_SYNTAX_CHAIN ? syntax->child->next->op : "";
    return strcmp(op, "and") == 0 || strcmp(op, "or") == 0;
}

/* Under an odd number of nots, it is a false condition that keeps the more rows. */
static void relax(relaxing *self, const rf_syntax *syntax, bool unknown)
{
    rf_builder_print(&self->out, "(");
    if (is_known(self->scope, syntax)) {
        rf_builder_add(&self->out, self->text + syntax->start,
                       (size_t)(syntax->end - syntax->start));
        self->has_condition = true;
    } else if (is_connective(syntax)) {
        for (const rf_syntax *child = syntax->child; child; child = child->next) {
            rf_builder_print(&self->out, " %s ", child == syntax->child ? "" : child->op);
            relax(self, child, unknown);
        }
    } else if (syntax->kind == RF_SYNTAX_OPERATOR && strcmp(syntax->text, "not") == 0) {
        rf_builder_print(&self->out, "not ");
        relax(self, syntax->child, !unknown);
    } else {
        rf_builder_print(&self->out, "%s", unknown ? "true" : "false");
    }
    rf_builder_print(&self->out, ")");
}

rf_status rf_predicate_relax(const rf_scope *scope, const char *where, rf_program **predicate,
                             rf_error *error)
{
    *predicate = NULL;
    relaxing self = {.scope = scope, .text = where};
    rf_arena arena = {0};
    const rf_syntax *root = NULL;
    rf_status status = rf_parse(where, &arena, &root, error);
    if (status == RF_OK)
        relax(&self, root, true);
    if (self.out.failed)
        status = rf_out_of_memory(error);
    else if (self.has_condition)
        status = rf_predicate_compile(scope, self.out.data, predicate, error);
    rf_builder_free(&self.out);
    rf_arena_free(&arena);
    return status == RF_NO_MEMORY ? status : RF_OK; /* Compiling `where` itself tells the rest. */
}
