#include "table/manifest.h"

#include <string.h>

#include "base/base64.h"
#include "base/random.h"
#include "column/arrow.h"

enum { MAX_VERSION_LENGTH = 23 };

static rf_status malformed(const char *what, rf_error *error)
{
    return rf_fail(error, RF_INVALID, "%s is absent or malformed.", what);
}

/* A member that may be absent or null, but not of another kind. */
static rf_status optional(const rf_json *object, const char *key, rf_json_kind kind,
                          const rf_json **member, rf_error *error)
{
    *member = rf_json_get(object, key, kind);
    for (size_t i = 0; !*member && i < object->count; i++)
        if (strcmp(object->items[i].key, key) == 0 && object->items[i].kind != RF_JSON_NULL)
            return rf_fail(error, RF_INVALID, "\"%s\" is malformed.", key);
    return RF_OK;
}

static rf_status decode(const rf_json *base64, rf_arena *arena, rf_slice *bytes, rf_error *error)
{
    uint8_t *data = rf_arena_alloc(arena, base64->count / 4 * 3 + 4, 1);
    if (!data)
        return rf_out_of_memory(error);
    const int64_t size = rf_base64_decode(base64->text, base64->count, data);
    *bytes = (rf_slice){data, (size_t)size};
    return size < 0 ? malformed("some base64", error) : RF_OK;
}

static rf_status parse_value(const char *key, const rf_json *json, rf_arena *arena,
                             rf_partition *value, rf_error *error)
{
    const rf_json *base64 = rf_json_get(json, "base64", RF_JSON_STRING);
    rf_slice bytes = {0};
    if (base64)
        RF_TRY(decode(base64, arena, &bytes, error));
    else if (json->kind == RF_JSON_STRING)
        bytes = (rf_slice){(const uint8_t *)json->text, json->count};
    else if (json->kind != RF_JSON_NULL)
        return rf_fail(error, RF_INVALID, "the value of \"%.200s\" must be text or null.", key);
    *value = rf_partition_of(key, (const char *)bytes.data, bytes.size);
    return RF_OK;
}

/* ---- Columns ---- */

static rf_status parse_stored_names(const rf_json *json, rf_arena *arena, rf_table_field *field,
                                    rf_error *error)
{
    const rf_json *given = NULL;
    RF_TRY(optional(json, "stored_as", RF_JSON_ARRAY, &given, error));
    field->stored_name_count = given ? given->count : 1;
    const char **names =
        (const char **)rf_arena_alloc(arena, field->stored_name_count + 1, sizeof *names);
    if (!names)
        return rf_out_of_memory(error);
    names[0] = field->name;
    for (size_t i = 0; given && i < given->count; i++) {
        if (given->items[i].kind != RF_JSON_STRING)
            return malformed("a name in \"stored_as\"", error);
        names[i] = given->items[i].text;
    }
    field->stored_names = names;
    return RF_OK;
}

static rf_status parse_default(const rf_json *json, rf_arena *arena, rf_table_field *field,
                               rf_error *error)
{
    for (const rf_json *member = json->items; member < json->items + json->count; member++) {
        if (strcmp(member->key, "default") != 0 || member->kind == RF_JSON_NULL)
            continue;
        rf_partition *value = rf_arena_alloc(arena, 1, sizeof *value);
        field->fallback = value;
        return value ? parse_value(field->name, member, arena, value, error)
                     : rf_out_of_memory(error);
    }
    return RF_OK;
}

static void release_nothing(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

/* Describes the field in both ways, so that Arrow's importer can make its type. */
static rf_status parse_field(const rf_json *json, int depth, rf_arena *arena, rf_table_field *field,
                             struct ArrowSchema *schema, rf_error *error)
{
    const rf_json *name = rf_json_get(json, "name", RF_JSON_STRING), *format, *id, *required,
                  *parts;
    if (!name || depth >= RF_MAX_NESTING)
        return malformed("a column's \"name\"", error);
    RF_TRY(optional(json, "format", RF_JSON_STRING, &format, error));
    RF_TRY(optional(json, "id", RF_JSON_INTEGER, &id, error));
    RF_TRY(optional(json, "required", RF_JSON_BOOL, &required, error));
    RF_TRY(optional(json, "children", RF_JSON_ARRAY, &parts, error));
    if ((!format && (depth > 0 || parts)) || (id && id->integer != (int32_t)id->integer))
        return malformed("a field's \"format\" or \"id\"", error);
    const size_t count = parts ? parts->count : 0;
    rf_table_field *children = rf_arena_alloc(arena, count + 1, sizeof *children);
    struct ArrowSchema *schemas = rf_arena_alloc(arena, count + 1, sizeof *schemas);
    struct ArrowSchema **pointers =
        (struct ArrowSchema **)rf_arena_alloc(arena, count + 1, sizeof *pointers);
    if (!children || !schemas || !pointers)
        return rf_out_of_memory(error);
    *field = (rf_table_field){.name = name->text,
                              .required = required && required->integer,
                              .has_id = id != NULL,
                              .id = id ? (int32_t)id->integer : 0,
                              .children = children};
    *schema = (struct ArrowSchema){.format = format ? format->text : NULL,
                                   .name = name->text,
                                   .flags = field->required ? 0 : ARROW_FLAG_NULLABLE,
                                   .n_children = (int64_t)count,
                                   .children = pointers,
                                   .release = release_nothing};
    for (size_t i = 0; i < count; i++) {
        pointers[i] = &schemas[i];
        RF_TRY(parse_field(&parts->items[i], depth + 1, arena, &children[i], pointers[i], error));
    }
    RF_TRY(parse_stored_names(json, arena, field, error));
    return parse_default(json, arena, field, error);
}

static void hand_down(rf_table_field *field, const rf_type *type)
{
    field->type = type;
    for (int32_t i = 0; i < type->field_count; i++)
        hand_down((rf_table_field *)&field->children[i], type->fields[i].type);
}

/* As a struct's field, a type that rowfeed does not read harms only those who use it. */
static rf_status parse_column(const rf_json *json, rf_arena *arena, rf_table_field *column,
                              rf_error *error)
{
    struct ArrowSchema schema, *pointer = &schema;
    RF_TRY(parse_field(json, 0, arena, column, &schema, error));
    if (!schema.format)
        return RF_OK;
    const struct ArrowSchema table = {"+s", "", .n_children = 1, .children = &pointer,
                                      .release = release_nothing};
    const rf_type *type = NULL;
    RF_TRY(rf_import_type(&table, arena, &type, error));
    hand_down(column, type->fields[0].type);
    return RF_OK;
}

/* ---- Files ---- */

static rf_status parse_file(const rf_json *json, rf_arena *arena, rf_manifest_file *file,
                            rf_error *error)
{
    const rf_json *path = rf_json_get(json, "path", RF_JSON_STRING), *values, *deleted;
    if (!path || path->count == 0 || strlen(path->text) != path->count)
        return malformed("a file's \"path\"", error);
    file->path = path->text;
    RF_TRY(optional(json, "partition", RF_JSON_OBJECT, &values, error));
    RF_TRY(optional(json, "bounds", RF_JSON_OBJECT, &file->bounds, error));
    RF_TRY(optional(json, "deleted", RF_JSON_STRING, &deleted, error));
    if (values &&
        !(file->partitions = rf_arena_alloc(arena, values->count + 1, sizeof(rf_partition))))
        return rf_out_of_memory(error);
    for (size_t i = 0; values && i < values->count; i++)
        RF_TRY(parse_value(values->items[i].key, &values->items[i], arena,
                           &file->partitions[file->partition_count++], error));
    return deleted ? decode(deleted, arena, &file->deleted, error) : RF_OK;
}

rf_partition rf_manifest_bound(const rf_manifest_file *file, const char *column, size_t side)
{
    const rf_json *pair = rf_json_get(file->bounds, column, RF_JSON_ARRAY);
    if (!pair || pair->count != 2 || pair->items[side].kind != RF_JSON_STRING)
        return (rf_partition){0};
    return rf_partition_of(column, pair->items[side].text, pair->items[side].count);
}

static rf_status parse(const char *json, rf_arena *arena, rf_manifest *manifest, rf_error *error)
{
    const rf_json *root = NULL, *version, *columns;
    RF_TRY(rf_json_parse(json, arena, &root, error));
    const rf_json *folder = rf_json_get(root, "folder", RF_JSON_STRING);
    const rf_json *files = rf_json_get(root, "files", RF_JSON_ARRAY);
    if (!folder || !files)
        return malformed("\"folder\" or \"files\"", error);
    RF_TRY(optional(root, "version", RF_JSON_STRING, &version, error));
    RF_TRY(optional(root, "columns", RF_JSON_ARRAY, &columns, error));
    if (version && (version->count > MAX_VERSION_LENGTH ||
                    strspn(version->text, "-0123456789") != version->count))
        return malformed("\"version\", an integer as text,", error);
    if (!columns && files->count == 0)
        return rf_fail(error, RF_INVALID, "it has neither files nor \"columns\".");
    rf_table_field *fields =
        rf_arena_alloc(arena, columns ? columns->count + 1 : 1, sizeof *fields);
    rf_manifest_file *parsed = rf_arena_alloc(arena, files->count + 1, sizeof *parsed);
    if (!fields || !parsed)
        return rf_out_of_memory(error);
    *manifest = (rf_manifest){.folder = folder->text,
                              .version = version ? version->text : "",
                              .columns = columns ? fields : NULL,
                              .files = parsed,
                              .file_count = files->count,
                              .hash = rf_hash_bytes(0, json, strlen(json))};
    for (size_t i = 0; columns && i < columns->count; i++)
        RF_TRY(parse_column(&columns->items[i], arena, &fields[manifest->column_count++], error));
    for (size_t i = 0; i < files->count; i++)
        RF_TRY(parse_file(&files->items[i], arena, &parsed[i], error));
    return RF_OK;
}

rf_status rf_manifest_parse(const char *json, rf_arena *arena, const rf_manifest **manifest,
                            rf_error *error)
{
    rf_manifest *made = rf_arena_alloc(arena, 1, sizeof *made);
    if (!made)
        return rf_out_of_memory(error);
    if (parse(json, arena, made, error) != RF_OK)
        return rf_error_prefix(error, "manifest");
    *manifest = made;
    return RF_OK;
}
