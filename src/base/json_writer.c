#include "base/json_writer.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"

static bool has_items(const rf_json_writer *json)
{
    return json->text.size > 0 && !strchr("{[", json->text.data[json->text.size - 1]);
}

static void start_line(rf_json_writer *json)
{
    if (json->indent > 0)
        rf_builder_print(&json->text, "\n%*s", json->depth * json->indent, "");
}

rf_builder *rf_json_value(rf_json_writer *json, const char *key)
{
    if (has_items(json))
        rf_builder_add(&json->text, ",", 1);
    if (json->depth > 0)
        start_line(json);
    if (key) {
        rf_json_add_string(&json->text, key, strlen(key));
        rf_builder_add(&json->text, ": ", json->indent > 0 ? 2 : 1);
    }
    return &json->text;
}

void rf_json_open(rf_json_writer *json, const char *key, char bracket)
{
    rf_builder_add(rf_json_value(json, key), &bracket, 1);
    json->depth++;
}

void rf_json_close(rf_json_writer *json, char bracket)
{
    json->depth--;
    if (has_items(json))
        start_line(json);
    rf_builder_add(&json->text, &bracket, 1);
}

void rf_json_integer(rf_json_writer *json, const char *key, int64_t value)
{
    rf_builder_print(rf_json_value(json, key), "%" PRId64, value);
}

void rf_json_number(rf_json_writer *json, const char *key, double value)
{
    rf_json_add_number(rf_json_value(json, key), value);
}

void rf_json_bool(rf_json_writer *json, const char *key, bool value)
{
    rf_builder_print(rf_json_value(json, key), "%s", value ? "true" : "false");
}

void rf_json_string(rf_json_writer *json, const char *key, const char *text)
{
    if (text)
        rf_json_add_string(rf_json_value(json, key), text, strlen(text));
    else
        rf_builder_print(rf_json_value(json, key), "null");
}

void rf_json_hash(rf_json_writer *json, const char *key, uint64_t value)
{
    rf_builder_print(rf_json_value(json, key), "\"%016" PRIx64 "\"", value);
}
