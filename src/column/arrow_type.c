/* Types to and from Arrow's format strings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/math.h"
#include "column/arrow.h"
#include "column/dense.h"
#include "column/extension.h"

static const char UNIT_LETTERS[] = "smun";
/* The one-letter format of each kind from RF_NULL to RF_FLOAT64. */
static const char KIND_LETTERS[] = "nbcsilCSILefg";

/* ---- Export ---- */

/* One allocation: this, the children, their pointers, then the texts. */
typedef struct schema_node {
    int64_t child_count;
    struct ArrowSchema children[];
} schema_node;

static void release_schema(struct ArrowSchema *schema)
{
    schema_node *node = schema->private_data;
    for (int64_t i = 0; i < node->child_count; i++)
        if (node->children[i].release)
            node->children[i].release(&node->children[i]);
    rf_free(node);
    schema->release = NULL;
}

enum { FORMAT_ROOM = 48 }; /* For any format, less a timestamp's zone. */

static void write_format(const rf_type *type, bool dense, char *out, size_t room)
{
    const bool large = dense || type->large;
    const char unit = UNIT_LETTERS[type->unit];
    switch (type->kind) {
    case RF_BOOL:
        snprintf(out, room, dense ? "C" : "b");
        break;
    case RF_DATE:
        snprintf(out, room, "tdD");
        break;
    case RF_TIME:
        snprintf(out, room, "tt%c", unit);
        break;
    case RF_TIMESTAMP:
        snprintf(out, room, "ts%c:%s", unit, type->zone ? type->zone : "");
        break;
    case RF_DURATION:
        snprintf(out, room, "tD%c", unit);
        break;
    case RF_DECIMAL:
        snprintf(out, room, "d:%d,%d%s", type->precision, type->scale,
                 type->width == 32 ? ",256" : "");
        break;
    case RF_FIXED_BINARY:
        snprintf(out, room, "w:%d", type->width);
        break;
    case RF_STRING:
        snprintf(out, room, large ? "U" : "u");
        break;
    case RF_BINARY:
        snprintf(out, room, large ? "Z" : "z");
        break;
    case RF_LIST:
        snprintf(out, room, large ? "+L" : "+l");
        break;
    case RF_MAP:
        snprintf(out, room, dense ? "+L" : "+m");
        break;
    case RF_FIXED_LIST:
        snprintf(out, room, "+w:%d", type->list_size);
        break;
    case RF_STRUCT:
        snprintf(out, room, "+s");
        break;
    default:
        snprintf(out, room, "%c", KIND_LETTERS[type->kind]);
    }
}

static char *put_int32(char *out, int32_t value)
{
    memcpy(out, &value, sizeof value);
    return out + sizeof value;
}

static char *put_counted(char *out, const char *text, size_t size)
{
    return (char *)memcpy(put_int32(out, (int32_t)size), text, size) + size;
}

static size_t metadata_size(const rf_extension *extension)
{
    return 5 * sizeof(int32_t) + sizeof RF_EXTENSION_NAME_KEY + sizeof RF_EXTENSION_METADATA_KEY +
           strlen(extension->name) + extension->metadata_size;
}

static void write_metadata(const rf_extension *extension, char *out)
{
    out = put_int32(out, 2);
    out = put_counted(out, RF_EXTENSION_NAME_KEY, sizeof RF_EXTENSION_NAME_KEY - 1);
    out = put_counted(out, extension->name, strlen(extension->name));
    out = put_counted(out, RF_EXTENSION_METADATA_KEY, sizeof RF_EXTENSION_METADATA_KEY - 1);
    put_counted(out, extension->metadata ? extension->metadata : "", extension->metadata_size);
}

static bool is_nullable(const rf_field *field, bool dense)
{
    const rf_type *type = field->type;
    if (type->kind == RF_NULL)
        return true;
    /* A dense struct has no nulls of its own, so even its required strings may show them. */
    return dense ? rf_is_bytes(type) || type->kind == RF_FIXED_BINARY : field->nullable;
}

static rf_status start_schema(const rf_field *field, bool dense, struct ArrowSchema *out,
                              rf_error *error)
{
    const rf_type *type = field->type;
    const char *name = field->name ? field->name : "item";
    const size_t count = (size_t)type->field_count;
    const size_t name_size = strlen(name) + 1;
    const size_t format_size = FORMAT_ROOM + (type->zone ? strlen(type->zone) : 0);
    static const rf_extension padded = {.name = "rowfeed.padded"};
    const rf_extension *extension = dense && type->padded ? &padded : type->extension;
    const size_t extra_size = extension ? metadata_size(extension) : 0;
    schema_node *node =
        rf_alloc(1, sizeof *node + count * (sizeof(struct ArrowSchema) + sizeof(void *)) +
                        extra_size + name_size + format_size);
    if (!node)
        return rf_out_of_memory(error);
    node->child_count = type->field_count;
    struct ArrowSchema **pointers = (struct ArrowSchema **)(node->children + count);
    for (size_t i = 0; i < count; i++)
        pointers[i] = &node->children[i];
    char *metadata = (char *)(pointers + count);
    char *format = metadata + extra_size;
    write_format(type, dense, format, format_size);
    if (extension)
        write_metadata(extension, metadata);
    *out = (struct ArrowSchema){.format = format,
                                .name = memcpy(format + format_size, name, name_size),
                                .metadata = extension ? metadata : NULL,
                                .flags = is_nullable(field, dense) ? ARROW_FLAG_NULLABLE : 0,
                                .n_children = type->field_count,
                                .children = pointers,
                                .release = release_schema,
                                .private_data = node};
    return RF_OK;
}

static rf_status export_field(const rf_field *field, bool dense, struct ArrowSchema *out,
                              rf_error *error)
{
    const rf_type *type = field->type;
    if (type->kind == RF_UNREADABLE)
        return rf_fail(error, type->problem_status, "%s", type->problem);
    RF_TRY(start_schema(field, dense, out, error));
    for (int32_t i = 0; i < type->field_count; i++)
        RF_TRY(export_field(&type->fields[i], dense, out->children[i], error));
    if (type->kind == RF_MAP && !dense) { /* Arrow refuses nullable entries and keys. */
        out->children[0]->flags = 0;
        out->children[0]->children[0]->flags = 0;
    }
    return RF_OK;
}

rf_status rf_export_schema(const rf_type *type, rf_layout layout, struct ArrowSchema *out,
                           rf_error *error)
{
    rf_arena arena = {0};
    const bool dense = layout == RF_LAYOUT_DENSE;
    const rf_field root = {.name = "",
                           .type = dense ? rf_dense_type(&arena, type) : type,
                           .nullable = type->kind != RF_STRUCT};
    *out = (struct ArrowSchema){0};
    const rf_status status =
        root.type ? export_field(&root, dense, out, error) : rf_out_of_memory(error);
    if (status != RF_OK && out->release)
        out->release(out);
    rf_arena_free(&arena);
    return status;
}

/* ---- Import ---- */

static int32_t next_int32(const char **at)
{
    int32_t value;
    memcpy(&value, *at, sizeof value);
    *at += sizeof value;
    return value;
}

static rf_slice next_text(const char **at)
{
    const size_t size = (size_t)rf_max(next_int32(at), 0);
    *at += size;
    return (rf_slice){(const uint8_t *)*at - size, size};
}

static rf_slice find_metadata(const struct ArrowSchema *schema, const char *key)
{
    const char *at = schema->metadata;
    for (int32_t left = at ? next_int32(&at) : 0; left > 0; left--) {
        const rf_slice name = next_text(&at), value = next_text(&at);
        if (name.size == strlen(key) && memcmp(name.data, key, name.size) == 0)
            return value;
    }
    return (rf_slice){0};
}

/* Whether `type` is exported as `schema` was. An extension depends on that. */
static bool keeps_storage(const struct ArrowSchema *schema, const rf_type *type)
{
    char format[2 * FORMAT_ROOM];
    write_format(type, false, format, sizeof format);
    bool same = !schema->dictionary && strcmp(format, schema->format) == 0;
    for (int32_t i = 0; same && i < type->field_count; i++)
        same = keeps_storage(schema->children[i], type->fields[i].type);
    return same;
}

/* Reads integers that commas separate. Returns their count, or 0 if that is not all of `text`. */
static int parse_numbers(const char *text, int32_t *numbers, int room)
{
    for (int count = 0; count < room;) {
        char *end;
        const long long number = strtoll(text, &end, 10);
        if (end == text || number < INT32_MIN || number > INT32_MAX)
            return 0;
        numbers[count++] = (int32_t)number;
        if (*end != ',')
            return *end ? 0 : count;
        text = end + 1;
    }
    return 0;
}

static bool parse_size(const char *text, int32_t *size)
{
    return parse_numbers(text, size, 1) == 1 && *size >= 0;
}

static bool parse_decimal(const char *text, rf_type *type)
{
    int32_t numbers[3] = {0, 0, 128};
    if (parse_numbers(text, numbers, 3) < 2)
        return false;
    const int32_t bits = numbers[2];
    *type = (rf_type){.kind = RF_DECIMAL,
                      .width = bits == 256 ? 32 : 16,
                      .precision = numbers[0],
                      .scale = numbers[1]};
    return bits == 32 || bits == 64 || bits == 128 || bits == 256;
}

/* The zone points into `format`. */
static bool parse_temporal(const char *format, rf_type *type)
{
    if (strcmp(format, "tdD") == 0 || strcmp(format, "tdm") == 0) {
        *type = *rf_type_of(RF_DATE);
        return true;
    }
    const char *unit = format[1] && format[2] ? strchr(UNIT_LETTERS, format[2]) : NULL;
    if (!unit)
        return false;
    *type = (rf_type){.width = 8, .unit = (rf_time_unit)(unit - UNIT_LETTERS)};
    if (format[1] == 's' && format[3] == ':') {
        type->kind = RF_TIMESTAMP;
        type->zone = format[4] ? format + 4 : NULL;
        return true;
    }
    type->kind = format[1] == 't' ? RF_TIME : RF_DURATION;
    if (type->kind == RF_TIME && type->unit <= RF_MILLIS)
        type->width = 4;
    return (format[1] == 't' || format[1] == 'D') && !format[3];
}

/* Sets all of `type` but its fields. */
static bool parse_format(const char *format, rf_type *type)
{
    static const struct {
        const char *format;
        rf_kind kind;
        bool large;
    } plain[] = {{"u", RF_STRING, false}, {"U", RF_STRING, true}, {"vu", RF_STRING, false},
                 {"z", RF_BINARY, false}, {"Z", RF_BINARY, true}, {"vz", RF_BINARY, false},
                 {"+l", RF_LIST, false},  {"+L", RF_LIST, true},  {"+vl", RF_LIST, false},
                 {"+vL", RF_LIST, true},  {"+m", RF_MAP, false},  {"+s", RF_STRUCT, false}};
    const char *letter = format[0] && !format[1] ? strchr(KIND_LETTERS, format[0]) : NULL;
    if (letter) {
        *type = *rf_type_of((rf_kind)(letter - KIND_LETTERS));
        return true;
    }
    for (size_t i = 0; i < RF_COUNT_OF(plain); i++)
        if (strcmp(format, plain[i].format) == 0) {
            *type = (rf_type){.kind = plain[i].kind, .large = plain[i].large};
            return true;
        }
    if (strncmp(format, "w:", 2) == 0) {
        *type = (rf_type){.kind = RF_FIXED_BINARY};
        return parse_size(format + 2, &type->width);
    }
    if (strncmp(format, "+w:", 3) == 0) {
        *type = (rf_type){.kind = RF_FIXED_LIST};
        return parse_size(format + 3, &type->list_size);
    }
    if (strncmp(format, "d:", 2) == 0)
        return parse_decimal(format + 2, type);
    return format[0] == 't' && parse_temporal(format, type);
}

static rf_status refuse_format(const char *format, rf_error *error)
{
    const char *family = strncmp(format, "+u", 2) == 0   ? "a union"
                         : strncmp(format, "ti", 2) == 0 ? "an interval"
                                                         : "unknown";
    return rf_fail(error, RF_UNSUPPORTED,
                   "its Arrow type (\"%s\") is %s, which rowfeed does not read. Cast it, or leave "
                   "it out.",
                   format, family);
}

static rf_status refuse_schema(const char *format, rf_error *error)
{
    return rf_fail(error, RF_INVALID, "the Arrow schema of a \"%s\" is malformed.", format);
}

static bool is_index_schema(const struct ArrowSchema *schema)
{
    rf_type type;
    return schema && schema->format && parse_format(schema->format, &type) && rf_is_integer(&type);
}

static rf_status import_type(const struct ArrowSchema *schema, int depth, rf_arena *arena,
                             const rf_type **out, rf_error *error);

/* Turns the failure in `error` into the type of a column that fails when it is used. */
static rf_status defer_problem(rf_field *field, rf_arena *arena, rf_error *error)
{
    const rf_type like = {.kind = RF_UNREADABLE,
                          .problem = rf_arena_text(arena, error->message, strlen(error->message)),
                          .problem_status = error->status};
    field->type = like.problem ? rf_type_new(arena, &like) : NULL;
    return field->type ? RF_OK : rf_out_of_memory(error);
}

static rf_status import_fields(const struct ArrowSchema *schema, int depth, rf_arena *arena,
                               rf_type *type, rf_error *error)
{
    const int64_t count = schema->n_children;
    if (count < 0 || count > INT32_MAX || (type->kind != RF_STRUCT && count != 1))
        return refuse_schema(schema->format, error);
    rf_field *fields = rf_arena_alloc(arena, (size_t)rf_max(count, 1), sizeof *fields);
    if (!fields)
        return rf_out_of_memory(error);
    const bool is_table = depth == 0 && type->kind == RF_STRUCT;
    for (int64_t i = 0; i < count; i++) {
        const struct ArrowSchema *child = schema->children[i];
        const char *name = child->name ? child->name : "";
        fields[i].name = rf_arena_text(arena, name, strlen(name));
        fields[i].nullable = child->flags & ARROW_FLAG_NULLABLE;
        if (!fields[i].name)
            return rf_out_of_memory(error);
        rf_status status = import_type(child, depth + 1, arena, &fields[i].type, error);
        if (status != RF_OK && is_table)
            rf_error_prefix(error, "column \"%s\"", name);
        if (status == RF_UNSUPPORTED && is_table)
            status = defer_problem(&fields[i], arena, error);
        RF_TRY(status);
    }
    type->fields = fields;
    type->field_count = (int32_t)count;
    if (type->kind == RF_MAP &&
        (fields[0].type->kind != RF_STRUCT || fields[0].type->field_count != 2))
        return refuse_schema(schema->format, error);
    return RF_OK;
}

static rf_status import_type(const struct ArrowSchema *schema, int depth, rf_arena *arena,
                             const rf_type **out, rf_error *error)
{
    if (!schema || !schema->format)
        return rf_fail(error, RF_INVALID, "an Arrow schema is missing.");
    if (depth >= RF_MAX_NESTING)
        return rf_fail(error, RF_UNSUPPORTED, "its type is nested more than %d deep.",
                       RF_MAX_NESTING);
    if (schema->dictionary)
        return is_index_schema(schema)
                   ? import_type(schema->dictionary, depth + 1, arena, out, error)
                   : refuse_schema(schema->format, error);
    if (strcmp(schema->format, "+r") == 0)
        return schema->n_children == 2 && is_index_schema(schema->children[0])
                   ? import_type(schema->children[1], depth + 1, arena, out, error)
                   : refuse_schema(schema->format, error);

    rf_type type;
    if (!parse_format(schema->format, &type))
        return refuse_format(schema->format, error);
    if (type.zone && !(type.zone = rf_arena_text(arena, type.zone, strlen(type.zone))))
        return rf_out_of_memory(error);
    if (schema->format[0] == '+')
        RF_TRY(import_fields(schema, depth, arena, &type, error));
    if (!(*out = rf_type_new(arena, &type)))
        return rf_out_of_memory(error);
    const rf_slice name = find_metadata(schema, RF_EXTENSION_NAME_KEY);
    if (name.size == 0 || (depth == 0 && type.kind == RF_STRUCT))
        return RF_OK;
    const rf_type *extended = *out;
    RF_TRY(rf_type_extend(arena, name, find_metadata(schema, RF_EXTENSION_METADATA_KEY), &extended,
                          error));
    if (rf_is_parquet_extension(extended->extension) || keeps_storage(schema, &type))
        *out = extended;
    return RF_OK;
}

rf_status rf_import_type(const struct ArrowSchema *schema, rf_arena *arena, const rf_type **type,
                         rf_error *error)
{
    return import_type(schema, 0, arena, type, error);
}
