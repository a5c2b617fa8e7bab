#include "expr/fitting/preprocessor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/random.h"

#define FORMAT "rowfeed preprocessor"
#define REMEDY "Pass what to_json() returned, or fit it again."

typedef struct checksum {
    char text[17];
} checksum;

/* Of the texts and not of their JSON, which another library may lay out differently. */
static checksum checksum_of(const rf_preprocessor *preprocessor)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < preprocessor->count; i++) {
        const rf_output *given = &preprocessor->given[i];
        const char *texts[] = {given->name, given->expression, preprocessor->fitted[i].expression};
        for (size_t j = 0; j < RF_COUNT_OF(texts); j++)
            hash = rf_hash_bytes(hash, texts[j], strlen(texts[j]));
    }
    checksum sum;
    (void)snprintf(sum.text, sizeof sum.text, "%016" PRIx64, hash);
    return sum;
}

rf_status rf_preprocessor_write(const rf_preprocessor *preprocessor, rf_bytes *json,
                                rf_error *error)
{
    rf_json_writer out = {.indent = 2};
    rf_json_open(&out, NULL, '{');
    rf_json_string(&out, "format", FORMAT);
    rf_json_integer(&out, "version", RF_PREPROCESSOR_VERSION);
    rf_json_open(&out, "columns", '[');
    for (size_t i = 0; i < preprocessor->count; i++) {
        rf_json_open(&out, NULL, '{');
        rf_json_string(&out, "name", preprocessor->given[i].name);
        rf_json_string(&out, "expression", preprocessor->given[i].expression);
        rf_json_string(&out, "fitted", preprocessor->fitted[i].expression);
        rf_json_close(&out, '}');
    }
    rf_json_close(&out, ']');
    rf_json_string(&out, "checksum", checksum_of(preprocessor).text);
    rf_json_close(&out, '}');
    return rf_builder_finish(&out.text, json, error);
}

/* NULL unless it is a string without a NUL. */
static const char *text_of(const rf_json *object, const char *key)
{
    const rf_json *member = rf_json_get(object, key, RF_JSON_STRING);
    return member && strlen(member->text) == member->count ? member->text : NULL;
}

static rf_status refuse_member(const char *key, rf_error *error)
{
    return rf_fail(error, RF_INVALID,
                   "the preprocessor is damaged: it has no valid \"%s\". " REMEDY, key);
}

static rf_status check_version(const rf_json *root, rf_error *error)
{
    const char *format = text_of(root, "format");
    if (!format || strcmp(format, FORMAT) != 0)
        return rf_fail(error, RF_INVALID, "this JSON is not a fitted preprocessor. " REMEDY);
    const rf_json *version = rf_json_get(root, "version", RF_JSON_INTEGER);
    if (!version || version->integer < 1)
        return refuse_member("version", error);
    if (version->integer > RF_PREPROCESSOR_VERSION)
        return rf_fail(error, RF_INVALID,
                       "the preprocessor comes from a newer rowfeed: its version is %" PRId64
                       ", and this release reads up to %d. Upgrade rowfeed.",
                       version->integer, RF_PREPROCESSOR_VERSION);
    return RF_OK;
}

static rf_status read_columns(const rf_json *columns, rf_arena *arena,
                              rf_preprocessor *preprocessor, rf_error *error)
{
    if (!columns)
        return refuse_member("columns", error);
    rf_output *given = rf_arena_alloc(arena, 2 * columns->count + 1, sizeof *given);
    if (!given)
        return rf_out_of_memory(error);
    rf_output *fitted = given + columns->count;
    for (size_t i = 0; i < columns->count; i++) {
        const rf_json *column = &columns->items[i];
        given[i] = (rf_output){text_of(column, "name"), text_of(column, "expression")};
        fitted[i] = (rf_output){given[i].name, text_of(column, "fitted")};
        if (!given[i].name || !given[i].expression || !fitted[i].expression)
            return refuse_member("columns", error);
    }
    *preprocessor = (rf_preprocessor){given, fitted, .count = columns->count};
    return RF_OK;
}

rf_status rf_preprocessor_read(const char *json, rf_arena *arena, rf_preprocessor *preprocessor,
                               rf_error *error)
{
    const rf_json *root;
    const rf_status status = rf_json_parse(json, arena, &root, error);
    if (status == RF_INVALID) {
        rf_error_prefix(error, "the preprocessor is damaged");
        rf_error_append(error, " " REMEDY);
    }
    RF_TRY(status);
    RF_TRY(check_version(root, error));
    RF_TRY(read_columns(rf_json_get(root, "columns", RF_JSON_ARRAY), arena, preprocessor, error));
    preprocessor->version = rf_json_get(root, "version", RF_JSON_INTEGER)->integer;
    const char *saved = text_of(root, "checksum");
    if (!saved || strcmp(saved, checksum_of(preprocessor).text) != 0)
        return rf_fail(error, RF_INVALID,
                       "the preprocessor is damaged or was edited: its checksum does not fit its "
                       "columns. " REMEDY);
    return RF_OK;
}

rf_status rf_preprocessor_check(const char *json, rf_error *error)
{
    rf_arena arena = {0};
    rf_preprocessor preprocessor;
    const rf_status status = rf_preprocessor_read(json, &arena, &preprocessor, error);
    rf_arena_free(&arena);
    return status;
}
