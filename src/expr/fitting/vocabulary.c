/* A vocabulary, read back from the text of a fitted preprocessor. */
#include <string.h>

#include "base/json.h"
#include "base/json_writer.h"
#include "column/value_text.h"
#include "expr/fitting/preprocessor.h"
#include "expr/fitting/spelling.h"
#include "expr/nearest.h"
#include "expr/syntax/syntax.h"

typedef struct search {
    rf_nearest names;
    const rf_syntax *named; /* The values of the wanted vocabulary. */
    const rf_syntax *last;  /* The values of the last one seen... */
    int count;              /* ...and how many there were. */
} search;

/* The value of an argument `name=value`, or else the argument at `position`. */
static const rf_syntax *argument(const rf_syntax *call, const char *name, int position)
{
    const rf_syntax *found = NULL;
    for (const rf_syntax *arg = call->child; arg; arg = arg->next, position--) {
        if (arg->kind != RF_SYNTAX_CHAIN)
            found = position == 0 ? arg : found;
        else if (arg->child->kind == RF_SYNTAX_NAME && strcmp(arg->child->text, name) == 0)
            found = arg->child->next;
    }
    return found;
}

static void visit(const rf_syntax *syntax, search *state)
{
    for (const rf_syntax *child = syntax->child; child; child = child->next)
        visit(child, state);
    if (syntax->kind != RF_SYNTAX_CALL ||
        (strcmp(syntax->text, "encode") != 0 && strcmp(syntax->text, "one_hot") != 0))
        return;
    const rf_syntax *values = argument(syntax, "values", 1);
    const rf_syntax *name = argument(syntax, "vocabulary", 2);
    if (!values || values->kind != RF_SYNTAX_LIST || !rf_syntax_has_only_scalars(values))
        return;
    state->last = values;
    state->count++;
    if (!name || name->kind != RF_SYNTAX_STRING)
        return;
    rf_nearest_offer(&state->names, name->text, (size_t)name->size);
    if (strcmp(name->text, state->names.wanted) == 0)
        state->named = values;
}

static rf_status find_values(const rf_preprocessor *preprocessor, const char *name, rf_arena *arena,
                             const rf_syntax **values, rf_error *error)
{
    search state = {.names.wanted = name};
    *values = NULL;
    for (size_t i = 0; i < preprocessor->count && !state.named; i++) {
        const rf_output *column = &preprocessor->fitted[i];
        const rf_syntax *root;
        RF_TRY(rf_parse(column->expression, arena, &root, error));
        state.count = 0;
        visit(root, &state);
        if (state.count != 1)
            continue;
        rf_nearest_offer(&state.names, column->name, strlen(column->name));
        *values = strcmp(column->name, name) == 0 ? state.last : *values;
    }
    *values = state.named ? state.named : *values;
    if (*values)
        return RF_OK;
    rf_error_set(error, RF_NO_COLUMN,
                 "there is no vocabulary \"%.200s\", nor a column of that name with one encode.",
                 name);
    rf_nearest_suggest(&state.names, error);
    return RF_NO_COLUMN;
}

static void add_literal(rf_builder *out, const rf_syntax *literal)
{
    const size_t size = (size_t)literal->size;
    rf_value value;
    if (literal->kind == RF_SYNTAX_STRING) {
        rf_json_add_string(out, literal->text, size);
    } else if (literal->kind == RF_SYNTAX_BYTES) {
        rf_builder_print(out, "{\"hex\":\"");
        for (size_t i = 0; i < size; i++)
            rf_builder_print(out, "%02x", (uint8_t)literal->text[i]);
        rf_builder_print(out, "\"}");
    } else if (literal->kind == RF_SYNTAX_NUMBER && strpbrk(literal->text, ".e") &&
               rf_value_parse(literal->text, size, rf_type_of(RF_FLOAT64), &value)) {
        rf_spell_real(out, value.real);
    } else {
        rf_builder_add(out, literal->text, size);
    }
}

rf_status rf_preprocessor_vocabulary(const char *json, const char *name, rf_bytes *values,
                                     rf_error *error)
{
    rf_arena arena = {0};
    rf_preprocessor preprocessor;
    const rf_syntax *list;
    rf_status status = rf_preprocessor_read(json, &arena, &preprocessor, error);
    if (status == RF_OK)
        status = find_values(&preprocessor, name, &arena, &list, error);
    if (status == RF_OK) {
        rf_json_writer out = {0};
        rf_json_open(&out, NULL, '[');
        for (const rf_syntax *item = list->child; item; item = item->next)
            add_literal(rf_json_value(&out, NULL), item);
        rf_json_close(&out, ']');
        status = rf_builder_finish(&out.text, values, error);
    }
    rf_arena_free(&arena);
    return status;
}
