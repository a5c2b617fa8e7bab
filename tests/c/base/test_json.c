/* JSON is read strictly, and what is written reads back exactly. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/math.h"

static const char SAMPLE[] = " {\"a\": [1, -2.5e1, [], {\"b\": null}], \"ok\": true, \"n\": 7,"
                             "\"s\": \"x\\n\\/\\u00e9\\u20ac\\ud83d\\ude00\\u0000\", \"n\": 8} ";

static const rf_json *parse(const char *text, rf_arena *arena)
{
    const rf_json *root = NULL;
    rf_error error;
    assert_int_equal(rf_json_parse(text, arena, &root, &error), RF_OK);
    return root;
}

static void assert_refused(const char *text, const char *reason)
{
    rf_arena arena = {0};
    const rf_json *root = NULL;
    rf_error error;
    assert_int_equal(rf_json_parse(text, &arena, &root, &error), RF_INVALID);
    assert_non_null(strstr(error.message, reason));
    rf_arena_free(&arena);
}

static void reads_a_tree(void **state)
{
    (void)state;
    rf_arena arena = {0};
    const rf_json *root = parse(SAMPLE, &arena);
    const rf_json *a = rf_json_get(root, "a", RF_JSON_ARRAY);
    assert_int_equal(a->count, 4);
    assert_int_equal(a->items[0].integer, 1);
    assert_true(a->items[1].kind == RF_JSON_NUMBER && a->items[1].number == -25);
    assert_int_equal(a->items[2].count, 0);
    assert_non_null(rf_json_get(&a->items[3], "b", RF_JSON_NULL));
    assert_int_equal(rf_json_get(root, "ok", RF_JSON_BOOL)->integer, 1);
    assert_true(rf_json_get(root, "n", RF_JSON_NUMBER)->number == 8);
    const rf_json *s = rf_json_get(root, "s", RF_JSON_STRING);
    assert_int_equal(s->count, 13);
    assert_string_equal(s->text, "x\n/\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80");
    assert_null(rf_json_get(root, "a", RF_JSON_STRING));
    assert_null(rf_json_get(a, "a", RF_JSON_ARRAY));
    assert_null(rf_json_get(NULL, "a", RF_JSON_ARRAY));
    assert_true(parse("-9223372036854775808", &arena)->integer == INT64_MIN);
    assert_int_equal(parse("9223372036854775808", &arena)->kind, RF_JSON_NUMBER);
    rf_arena_free(&arena);
}

static void refuses_what_is_not_json(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",       "[1,]",     "{\"a\":1,}",   "{a:1}",   "{\"a\" 1}", "01",          "1.",
        ".5",     "+1",       "1e",           "0x10",    "1e999",     "NaN",         "tru",
        "[1] 2",  "\"a",      "\"\\",         "\"\\x\"", "\"\\u12\"", "\"\\ud800\"", "\"\\udc00\"",
        "\"\n\"", "\"\xff\"", "\"\xc0\x80\"", "[1 2]"};
    for (size_t i = 0; i < RF_COUNT_OF(texts); i++)
        assert_refused(texts[i], "at byte");
    for (size_t size = 0; size < sizeof SAMPLE - 2; size++) {
        char cut[sizeof SAMPLE] = {0};
        assert_refused(memcpy(cut, SAMPLE, size), "expected");
    }
    static char deep[100000];
    assert_refused(memset(deep, '[', sizeof deep - 1), "nested more than");
}

static void any_bytes_round_trip(void **state)
{
    (void)state;
    static const char tails[][4] = {"\x80\x80\x80", "\xa0\xbf\"", "\x9f\x98\x80", "\\\0z"};
    rf_arena arena = {0};
    for (size_t i = 0; i < 256 * RF_COUNT_OF(tails); i++) {
        char bytes[4] = {(char)i};
        memcpy(bytes + 1, tails[i / 256], 3);
        rf_builder builder = {0};
        rf_json_add_string(&builder, bytes, sizeof bytes);
        const rf_json *value = parse(builder.data, &arena);
        assert_int_equal(value->count, sizeof bytes);
        assert_memory_equal(value->text, bytes, sizeof bytes);
        rf_builder_free(&builder);
    }
    rf_arena_free(&arena);
}

static void numbers_round_trip(void **state)
{
    (void)state;
    static const double numbers[] = {0, -0.0, 3, 0.1, 1.0 / 3, 1e22, DBL_MAX, DBL_MIN, 5e-324};
    rf_arena arena = {0};
    rf_builder builder = {0};
    for (size_t i = 0; i < RF_COUNT_OF(numbers); i++) {
        rf_json_add_number(&builder, numbers[i]);
        const rf_json *value = parse(builder.data, &arena);
        assert_int_equal(value->kind, RF_JSON_NUMBER);
        assert_memory_equal(&value->number, &numbers[i], sizeof(double));
        rf_builder_free(&builder);
    }
    rf_json_add_number(&builder, NAN);
    assert_string_equal(builder.data, "null");
    rf_builder_free(&builder);
    rf_arena_free(&arena);
}

static void survives_every_failed_allocation(void **state)
{
    (void)state;
    const int64_t live = rf_live_allocations();
    rf_status status = RF_NO_MEMORY;
    for (int64_t n = 0; status == RF_NO_MEMORY; n++) {
        rf_arena arena = {0};
        const rf_json *root = NULL;
        rf_error error;
        rf_fail_allocation_after(n);
        status = rf_json_parse(SAMPLE, &arena, &root, &error);
        rf_fail_allocation_after(-1);
        rf_arena_free(&arena);
        assert_int_equal(rf_live_allocations(), live);
    }
    assert_int_equal(status, RF_OK);
}

static void assert_written(int indent, const char *expected)
{
    rf_json_writer json = {.indent = indent};
    rf_json_open(&json, NULL, '{');
    rf_json_string(&json, "a\"", "[");
    rf_json_open(&json, "b", '[');
    rf_json_integer(&json, NULL, -1);
    rf_json_number(&json, NULL, 2);
    rf_json_open(&json, NULL, '{');
    rf_json_close(&json, '}');
    rf_json_bool(&json, NULL, true);
    rf_json_string(&json, NULL, NULL);
    rf_json_close(&json, ']');
    rf_json_hash(&json, "c", 255);
    rf_json_close(&json, '}');
    assert_string_equal(json.text.data, expected);
    rf_builder_free(&json.text);
}

static void writes_as_python_does(void **state)
{
    (void)state;
    assert_written(0, "{\"a\\\"\":\"[\",\"b\":[-1,2.0,{},true,null],\"c\":\"00000000000000ff\"}");
    assert_written(1,
                   "{\n \"a\\\"\": \"[\",\n \"b\": [\n  -1,\n  2.0,\n  {},\n  true,\n  null\n ],\n"
                   " \"c\": \"00000000000000ff\"\n}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_tree),          cmocka_unit_test(refuses_what_is_not_json),
        cmocka_unit_test(any_bytes_round_trip),  cmocka_unit_test(numbers_round_trip),
        cmocka_unit_test(writes_as_python_does), cmocka_unit_test(survives_every_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
