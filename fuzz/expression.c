/* Takes the input as an expression: parses it, spells it canonically, binds it as a column and as
 * a filter, and runs it over a table of mixed types. */
#include "../tests/c/expression_checks.h"
#include "expr/schedule.h"

enum { ROWS = 17, MOST_STEPS = 200, MOST_GROWTH = 1 << 14 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static const rf_column *shared_table(void)
{
    static rf_arena arena;
    static rf_column table;
    if (!table.type)
        table = mixed_table(mixed_type(&arena), ROWS, 1);
    return &table;
}

static char *text_of(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 1, 1);
    require(text);
    return memcpy(text, data, size);
}

static void check_spelling(const char *text)
{
    rf_builder once = {0}, twice = {0};
    rf_error error;
    require(rf_expression_canonical(text, &once, &error) == RF_OK);
    if (rf_expression_canonical(once.data, &twice, &error) == RF_OK)
        require(strcmp(once.data, twice.data) == 0);
    else /* "x not in" is spelled "not x in", which is one level deeper. */
        require(strstr(error.message, "deeper than the limit"));
    rf_builder_free(&once);
    rf_builder_free(&twice);
}

static int64_t cells_of(const rf_type *type)
{
    if (!rf_is_sequence(type))
        return 1;
    return rf_min((rf_is_list(type) ? 3 : rf_max(type->list_size, 1)) *
                      cells_of(rf_item_type(type)),
                  MOST_GROWTH + 1);
}

/* A short text may ask for gigabytes, which is no fault but stops the search. */
static bool is_small(const rf_program *program)
{
    int64_t growth = 1;
    for (int32_t i = 0; i < program->step_count; i++) {
        const rf_expr_node *node = program->steps[i].node;
        if (node->function && strcmp(node->function->name, "lookup") == 0)
            growth *= rf_column_bytes(node->args[1]->constant) / 8 + 1;
        if (growth * cells_of(node->type) > MOST_GROWTH)
            return false;
    }
    return program->step_count <= MOST_STEPS;
}

static void try_text(const char *text, const rf_column *table)
{
    const rf_scope scope = {.source = table->type};
    rf_program *program = NULL, *predicate = NULL;
    rf_error error;
    check_spelling(text);
    if (rf_program_compile(&scope, &(rf_output){"out", text}, 1, &program, &error) != RF_OK)
        return;
    int64_t bytes[MOST_INPUTS] = {0};
    int32_t nulled[MOST_INPUTS];
    require(rf_program_output_bytes(program, bytes) >= 0);
    require(rf_program_trace_nulls(program, nulled, &error) == RF_OK);
    if (is_small(program)) {
        check_rows(program, table);
        if (rf_predicate_compile(&scope, text, &predicate, &error) == RF_OK)
            check_pruning(predicate, table);
    }
    rf_program_release(predicate);
    rf_program_release(program);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_of(data, size);
    rf_error error;
    if (rf_expression_check(text, &error) == RF_OK)
        try_text(text, shared_table());
    free(text);
    return 0;
}

/* ---- Changing bytes seldom leaves an expression, so most mutations rewrite a subtree ---- */

static const rf_syntax *any_subtree(const rf_syntax *node, uint64_t *state)
{
    while (node->count > 0 && draw(state, 3) > 0) {
        const int64_t skipped = draw(state, (uint64_t)node->count);
        node = node->child;
        for (int64_t i = 0; i < skipped; i++)
            node = node->next;
    }
    return node;
}

static const char *any_operand(uint64_t *state)
{
    /* clang-format off */
    static const char *const literals[] = {
        "0", "1", "2", "-1", "0.5", "300", "1e300", "-9223372036854775808", "18446744073709551615",
        "null", "true", "'a'", "'2024-01-31'", "'00:00:01.5'", "'3ms'", "x'6100'", "[]", "[0, 1]",
        "[1.5, null]", "['a', 'b']", "[[1], []]", "[[1, 2], [3, 4]]"};
    /* clang-format on */
    const rf_type *type = shared_table()->type;
    return draw(state, 2) ? literals[draw(state, RF_COUNT_OF(literals))]
                          : type->fields[draw(state, (uint64_t)type->field_count)].name;
}

/* In a form, @ stands for the subtree and ? for an operand. */
static void add_rewritten(rf_builder *out, const char *subtree, size_t size, uint64_t *state)
{
    /* clang-format off */
    static const char *const forms[] = {
        "?", "?", "?", "?", "?", "?", "(@ + ?)", "(? - @)", "(@ * @)", "(@ / ?)", "(@ % ?)", "(-@)",
        "(@ = ?)", "(@ < ?)", "(@ >= ?)", "(@ != ?)", "(@ and ?)", "(? or @)", "(not @)",
        "(@ in (?, ?))", "(@ between ? and ?)", "(@ is null)", "@.a", "[@, ?]", "abs(@)",
        "log1p(@)", "clip(@, ?, ?)", "cast(@ as int8)", "cast(@ as float16)", "cast(@ as string)",
        "cast(@ as timestamp)", "fill_null(@, ?)", "fill_null(?, @)", "stack(@, ?)", "hash(@, 3)",
        "bucketize(@, ?)", "index_of(@, ?)", "lookup(@, ?)", "len(@)", "max(@)", "min(@)", "sum(@)",
        "first(@, ?)", "last(@, ?)", "drop_last(@, ?)", "append(@, ?)", "append(?, @)",
        "without(@, ?)", "flatten(@)", "pad(@, 3)", "pad(@, ?, ?, 'left')", "mask(@, ?)",
        "bin(@, ?, 3, 1)", "bin(?, @, 3, 0.5, -1, 'max')", "robust(@, ?, ?)", "one_hot(@, ?)",
        "impute(@, 'most_frequent', ?)"};
    /* clang-format on */
    for (const char *at = forms[draw(state, RF_COUNT_OF(forms))]; *at; at++)
        if (*at == '?')
            rf_builder_print(out, "%s", any_operand(state));
        else
            rf_builder_add(out, *at == '@' ? subtree : at, *at == '@' ? size : 1);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    uint64_t state = seed;
    char *text = text_of(data, size);
    rf_arena arena = {0};
    rf_builder out = {0};
    rf_error error;
    const rf_syntax *node;
    if (draw(&state, 3) > 0 && rf_parse(text, &arena, &node, &error) == RF_OK) {
        node = any_subtree(node, &state);
        rf_builder_add(&out, text, (size_t)node->start);
        add_rewritten(&out, text + node->start, (size_t)(node->end - node->start), &state);
        rf_builder_print(&out, "%s", text + node->end);
    }
    if (out.size > 0 && out.size <= room)
        memcpy(data, out.data, size = out.size);
    else
        size = LLVMFuzzerMutate(data, size, room);
    rf_builder_free(&out);
    rf_arena_free(&arena);
    free(text);
    return size;
}
