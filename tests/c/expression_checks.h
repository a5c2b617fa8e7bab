/* A table with columns of most types, and what must hold for any expression over it. The tests
 * and the fuzzer share them. */
#ifndef RF_TESTS_EXPRESSION_CHECKS_H
#define RF_TESTS_EXPRESSION_CHECKS_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "column/numbers.h"
#include "column_checks.h"
#include "expr/function.h"
#include "expr/program.h"
#include "require.h"

enum { MOST_INPUTS = 32 };

/* Columns that cannot be null hold tame values; the others hold extremes too. */
static inline const rf_type *mixed_type(rf_arena *arena)
{
    static const rf_type millis = {RF_TIMESTAMP, 8, .unit = RF_MILLIS, .zone = "UTC"},
                         clock = {RF_TIME, 4, .unit = RF_SECONDS},
                         span = {RF_DURATION, 8, .unit = RF_NANOS},
                         money = {RF_DECIMAL, 16, .precision = 20, .scale = 2},
                         code = {.kind = RF_FIXED_BINARY, .width = 2};
    const rf_type *whole = rf_type_of(RF_INT32), *real = rf_type_of(RF_FLOAT32);
    const rf_type *text = rf_type_of(RF_STRING), *list = rf_type_list(arena, whole);
    const rf_field members[] = {{"a", whole, true}, {"l", list, true}};
    const rf_type *record = rf_type_struct(arena, members, 2);
    const rf_field fields[] = {
        {"n", rf_type_of(RF_INT64), false},
        {"r", real, false},
        {"k", list, false},
        {"p", rf_type_of(RF_BOOL), true},
        {"c", rf_type_of(RF_INT8), true},
        {"i", rf_type_of(RF_INT64), true},
        {"u", rf_type_of(RF_UINT64), true},
        {"h", rf_type_of(RF_FLOAT16), true},
        {"f", real, true},
        {"g", rf_type_of(RF_FLOAT64), true},
        {"d", rf_type_of(RF_DATE), true},
        {"t", &millis, true},
        {"o", &clock, true},
        {"w", &span, true},
        {"e", &money, true},
        {"s", text, true},
        {"b", rf_type_of(RF_BINARY), true},
        {"y", &code, true},
        {"z", rf_type_of(RF_NULL), true},
        {"l", list, true},
        {"m", rf_type_fixed_list(arena, real, 3), true},
        {"q", record, true},
        {"lf", rf_type_list(arena, rf_type_of(RF_FLOAT64)), true},
        {"ls", rf_type_list(arena, text), true},
        {"ll", rf_type_list(arena, list), true},
        {"lm", rf_type_list(arena, rf_type_fixed_list(arena, whole, 2)), true},
        {"ml", rf_type_fixed_list(arena, list, 2), true},
        {"lq", rf_type_list(arena, record), true},
    };
    return rf_type_copy(arena, rf_type_struct(arena, fields, RF_COUNT_OF(fields)));
}

static inline int64_t draw(uint64_t *state, uint64_t bound)
{
    return (int64_t)rf_below(rf_random_next(state), bound);
}

static inline void append_single(rf_column *column, bool wild, uint64_t *state)
{
    static const double reals[] = {NAN, INFINITY, -INFINITY, -0.0, 0.1, -2.5, 1e-40, 6e4};
    static const char *const texts[] = {"", "a", "b", "12", "é!", "2024-01-31", "a long string"};
    const rf_type *type = column->type;
    const bool extreme = wild && draw(state, 4) == 0;
    const char *text = texts[draw(state, RF_COUNT_OF(texts))];
    rf_int128 value = draw(state, type->kind == RF_BOOL ? 2 : 5);
    const double real = extreme ? reals[draw(state, RF_COUNT_OF(reals))] : (double)value;
    if (rf_is_float(type))
        rf_convert_numbers(RF_FLOAT64, &real, NULL, 1, type->kind, &value);
    else if (extreme && type->kind != RF_BOOL && !rf_is_bytes(type))
        value = draw(state, 2) ? -1 : ((rf_int128)1 << (8 * rf_min(type->width, 8) - 1)) - value;
    rf_error error;
    require((rf_is_bytes(type)
                 ? rf_column_append_value(column, text, strlen(text), &error)
                 : rf_column_append_value(column, &value, (size_t)type->width, &error)) == RF_OK);
}

/* Lists of one row have one length, so that they can be taken together. */
static inline void append_mixed(rf_column *column, bool wild, int64_t length, uint64_t *state)
{
    const rf_type *type = column->type;
    rf_error error;
    if (type->kind == RF_NULL || (wild && draw(state, 6) == 0)) {
        require(rf_column_append_nulls(column, 1, &error) == RF_OK);
        return;
    }
    if (type->field_count == 0) {
        append_single(column, wild, state);
        return;
    }
    const int64_t items = rf_is_list(type) ? length : type->kind == RF_STRUCT ? 1 : type->list_size;
    for (int32_t field = 0; field < type->field_count; field++)
        for (int64_t i = 0; i < items; i++)
            append_mixed(&column->children[field], wild, length, state);
    require(rf_column_reserve(column, 1, &error) == RF_OK);
    if (column->valid.data)
        column->valid.data[column->length] = 1;
    column->length++;
    if (rf_is_list(type))
        column->offsets.int64s[column->length] = column->children->length;
}

static inline rf_column mixed_table(const rf_type *type, int64_t rows, uint64_t seed)
{
    rf_column table;
    rf_error error;
    require(rf_column_init(&table, type, &error) == RF_OK);
    for (; table.length < rows; table.length++)
        for (int32_t i = 0; i < type->field_count; i++)
            append_mixed(&table.children[i], type->fields[i].nullable, table.length % 4, &seed);
    return table;
}

/* A program's inputs, borrowed from `table`. `columns` has room for MOST_INPUTS. */
static inline rf_column inputs_of(const rf_program *program, const rf_column *table,
                                  rf_column *columns)
{
    const rf_type *type = rf_program_input_type(program);
    for (int32_t i = 0; i < type->field_count; i++)
        columns[i] = table->children[rf_program_input_fields(program)[i]];
    return (rf_column){type, table->length, .children = columns};
}

static inline rf_status run_over(const rf_program *program, const rf_column *table,
                                 rf_column *outputs, rf_error *error)
{
    rf_column columns[MOST_INPUTS];
    const rf_column inputs = inputs_of(program, table, columns);
    static const uint64_t same_keys[1 << 15];
    require(table->length <= (int64_t)RF_COUNT_OF(same_keys));
    return rf_program_run(program, &inputs, &(rf_row_context){.draw_keys = same_keys}, outputs,
                          error);
}

/* As rows_equal, but any NaN equals any other. */
static inline bool same_result(const rf_column *a, int64_t a_row, const rf_column *b, int64_t b_row)
{
    if (rows_equal(a, a_row, b, b_row, 1))
        return true;
    if (rf_column_is_null(a, a_row) || rf_column_is_null(b, b_row))
        return false;
    if (a->type->field_count == 0)
        return rf_is_float(a->type) && isnan(rf_value_at(a, a_row).real) &&
               isnan(rf_value_at(b, b_row).real);
    const int64_t a_first = first_item(a, a_row), b_first = first_item(b, b_row);
    const int64_t size = first_item(a, a_row + 1) - a_first;
    bool same = size == first_item(b, b_row + 1) - b_first;
    for (int32_t field = 0; field < a->type->field_count; field++)
        for (int64_t i = 0; same && i < size; i++)
            same = same_result(&a->children[field], a_first + i, &b->children[field], b_first + i);
    return same;
}

/* Results are sound columns, and a row's value, or its error, does not depend on its batch.
 * Returns whether every row has a value. */
static inline bool check_rows(const rf_program *program, const rf_column *table)
{
    rf_column whole;
    rf_error error;
    const bool ran = run_over(program, table, &whole, &error) == RF_OK;
    require(!ran || (whole.length == table->length && column_is_sound(&whole)));
    bool each_ran = true;
    for (int64_t row = 0; each_ran && row < table->length; row++) {
        rf_column one, result;
        require(rf_column_slice(table, row, 1, &one, &error) == RF_OK);
        each_ran = run_over(program, &one, &result, &error) == RF_OK;
        require(!each_ran || column_is_sound(&result));
        require(!ran || rf_program_spans_batch(program) ||
                (each_ran && same_result(&whole, row, &result, 0)));
        rf_column_free(&result);
        rf_column_free(&one);
    }
    require(ran == each_ran || rf_program_spans_batch(program));
    rf_column_free(&whole);
    return ran;
}

static inline rf_bounds bounds_of(const rf_column *column)
{
    rf_bounds bounds = {.no_nulls = rf_column_null_count(column) == 0,
                        .all_null = rf_column_null_count(column) == column->length,
                        .no_nans = true};
    rf_value least = {0}, most = {0};
    for (int64_t row = 0; column->type->kind <= RF_BINARY && row < column->length; row++) {
        const rf_value value = rf_value_at(column, row);
        if (rf_value_order(&value, &value) == RF_UNORDERED) {
            bounds.no_nans &= value.kind == RF_VALUE_NULL;
            continue;
        }
        const bool bytes = value.kind == RF_VALUE_BYTES;
        const void *data = bytes ? value.bytes : column->values.data + first_item(column, row);
        if (rf_value_order(&value, &least) & (RF_LESS | RF_UNORDERED)) {
            least = value;
            bounds.min = data;
            bounds.min_size = bytes ? value.size : 0;
        }
        if (rf_value_order(&value, &most) & (RF_GREATER | RF_UNORDERED)) {
            most = value;
            bounds.max = data;
            bounds.max_size = bytes ? value.size : 0;
        }
    }
    return bounds;
}

/* No outcome on a run of rows contradicts those rows. Returns how many outcomes were certain. */
static inline int check_pruning(const rf_program *predicate, const rf_column *table)
{
    enum { LONGEST = 3 };
    int certain = 0;
    for (int64_t first = 0; first + LONGEST <= table->length; first++) {
        rf_column rows, columns[MOST_INPUTS];
        rf_bounds bounds[MOST_INPUTS];
        rf_error error;
        uint8_t keep[LONGEST];
        require(rf_column_slice(table, first, 1 + first % LONGEST, &rows, &error) == RF_OK);
        const rf_column inputs = inputs_of(predicate, &rows, columns);
        for (int32_t i = 0; i < inputs.type->field_count; i++)
            bounds[i] = bounds_of(&columns[i]);
        const rf_match outcome = rf_predicate_match(predicate, bounds);
        certain += outcome != RF_MATCH_SOME;
        if (outcome != RF_MATCH_SOME &&
            rf_predicate_run(predicate, &inputs, NULL, keep, &error) == RF_OK)
            for (int64_t row = 0; row < rows.length; row++)
                require(keep[row] == (outcome == RF_MATCH_ALL));
        rf_column_free(&rows);
    }
    return certain;
}

#endif
