/* Only leaves and tensors change. The fields of a null struct and the items of a null fixed list
 * are null themselves and a null list is empty, so a nested column just loses its validity. */
#include "column/dense.h"

#include <stdio.h>
#include <string.h>

#include "column/cast.h"
#include "column/decimal.h"
#include "column/extension.h"
#include "column/take.h"

/* A tensor as a list for each of the user's axes. */
static const rf_type *shaped_type(rf_arena *arena, const rf_type *type)
{
    const rf_tensor *tensor = rf_tensor_of(type);
    type = rf_leaf_type(type);
    for (int32_t axis = tensor->rank - 1; axis >= 0; axis--) {
        const int32_t size = tensor->shape[tensor->permutation[axis]];
        type = size < 0 ? rf_type_list(arena, type) : rf_type_fixed_list(arena, type, size);
    }
    return type;
}

static const rf_type *dense_values(rf_arena *arena, const rf_type *type)
{
    if (type->kind == RF_DECIMAL)
        return rf_type_of(RF_FLOAT64);
    type = rf_tensor_of(type) ? shaped_type(arena, type) : type;
    return type ? rf_type_map_fields(arena, type, dense_values) : NULL;
}

const rf_type *rf_dense_type(rf_arena *arena, const rf_type *type)
{
    type = dense_values(arena, type);
    return type ? rf_type_without_extensions(arena, type) : NULL;
}

bool rf_is_spark_vector(const rf_type *type)
{
    static const char *const names[] = {"type", "size", "indices", "values"};
    bool same = type->kind == RF_STRUCT && type->field_count == 4;
    for (int32_t i = 0; same && i < 4; i++)
        same = strcmp(type->fields[i].name, names[i]) == 0;
    return same;
}

/* ---- The error ---- */

/* The struct fields that lead to a column, innermost first. */
typedef struct field_path {
    const char *name;
    const struct field_path *parent;
} field_path;

typedef struct path_text {
    char text[400];
    size_t size;
} path_text;

static void put(path_text *out, char character)
{
    if (out->size + 1 < sizeof out->text)
        out->text[out->size++] = character;
}

static bool is_bare_name(const char *name)
{
    static const char word[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    return name[0] > '9' && name[strspn(name, word)] == '\0';
}

static void spell_path(const field_path *path, bool as_expression, path_text *out)
{
    if (path->parent) {
        spell_path(path->parent, as_expression, out);
        put(out, '.');
    }
    const bool quoted = as_expression && !is_bare_name(path->name);
    if (quoted)
        put(out, '"');
    for (const char *at = path->name; *at; at++) {
        if (quoted && *at == '"')
            put(out, '"');
        put(out, *at);
    }
    if (quoted)
        put(out, '"');
}

static rf_status refuse(const field_path *path, const rf_type *type, rf_error *error)
{
    path_text name = {0};
    path_text expression = {0};
    spell_path(path, false, &name);
    spell_path(path, true, &expression);
    while (type->kind == RF_LIST || type->kind == RF_FIXED_LIST)
        type = rf_item_type(type);
    return rf_fail(error, RF_INVALID,
                   "column \"%s\" has nulls, which %s cannot hold. Use fill_null(%s, %s) or "
                   "cast(%s as %s).",
                   name.text, rf_type_name(type).text, expression.text,
                   type->kind == RF_BOOL ? "false" : "0", expression.text,
                   type->width == 8 ? "float64" : "float32");
}

static rf_status refuse_vector(const field_path *path, rf_error *error)
{
    path_text name = {0};
    path_text expression = {0};
    spell_path(path, false, &name);
    spell_path(path, true, &expression);
    return rf_fail(error, RF_INVALID,
                   "column \"%s\" holds Spark ML vectors, whose size is null unless they are "
                   "sparse. Use dense(%s, n), where n is their length.",
                   name.text, expression.text);
}

rf_status rf_refuse_nulls(const char *name, const rf_type *type, rf_error *error)
{
    return refuse(&(field_path){.name = name}, type, error);
}

/* ---- The values ---- */

/* Selects with masks, so that the loops vectorise and the pattern of nulls does not matter. */
#define DEFINE_FILL(name, word)                                                                    \
    static void name(void *restrict data, const uint8_t *restrict valid, int64_t count, word fill) \
    {                                                                                              \
        typedef word element;                                                                      \
        element *values = data;                                                                    \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const element is_null = (element)((element)valid[i] - 1);                              \
            values[i] = (element)((values[i] & ~is_null) | (fill & is_null));                      \
        }                                                                                          \
    }

DEFINE_FILL(fill_16, uint16_t)
DEFINE_FILL(fill_32, uint32_t)
DEFINE_FILL(fill_64, uint64_t)

/* A quiet NaN for floats, and the least value for dates and times. */
static void fill_nulls(rf_column *column, const uint8_t *valid)
{
    const bool nan = rf_is_float(column->type);
    void *values = column->values.data;
    if (column->type->width == 2)
        fill_16(values, valid, column->length, 0x7e00);
    else if (column->type->width == 4)
        fill_32(values, valid, column->length, nan ? 0x7fc00000 : 0x80000000);
    else
        fill_64(values, valid, column->length, (uint64_t)(nan ? 0x7ff8 : 0x8000) << 48);
}

static rf_status convert_decimals(rf_column *column, rf_error *error)
{
    rf_buffer doubles = {0};
    RF_TRY(rf_buffer_reserve(&doubles, (size_t)column->length * sizeof(double), 0, error));
    rf_decimals_to_doubles(column->type, column->values.data, column->length,
                           (double *)doubles.data);
    rf_buffer_release(&column->values);
    column->values = doubles;
    return RF_OK;
}

static rf_status densify_leaf(rf_column *column, const rf_type *dense, const field_path *path,
                              rf_error *error)
{
    if (column->type->kind == RF_DECIMAL)
        RF_TRY(convert_decimals(column, error));
    column->type = dense;
    if (!column->valid.data || dense->kind == RF_NULL || dense->kind >= RF_FIXED_BINARY)
        return rf_column_own(column, error);

    const bool has_nulls = memchr(column->valid.data, 0, (size_t)column->length) != NULL;
    if (has_nulls && (rf_is_integer(dense) || dense->kind == RF_BOOL))
        return refuse(path, dense, error);
    rf_buffer valid = column->valid;
    column->valid = (rf_buffer){0};
    const rf_status status = rf_column_own(column, error);
    if (status == RF_OK && has_nulls)
        fill_nulls(column, valid.data);
    rf_buffer_release(&valid);
    return status;
}

/* For each of the user's cells in a row, where it is stored. */
static void list_stored_cells(const rf_tensor *tensor, uint32_t *cells)
{
    int64_t strides[RF_MAX_TENSOR_RANK], count = 1;
    for (int32_t axis = tensor->rank - 1; axis >= 0; count *= tensor->shape[axis--])
        strides[axis] = count;
    cells[0] = 0;
    count = 1;
    for (int32_t axis = tensor->rank - 1; axis >= 0; axis--) {
        const int32_t stored = tensor->permutation[axis];
        for (int64_t i = count; i < count * tensor->shape[stored]; i++)
            cells[i] = (uint32_t)(cells[i - count] + strides[stored]);
        count *= tensor->shape[stored];
    }
}

static rf_status transpose_cells(const rf_column *column, rf_column *out, rf_error *error)
{
    const int64_t size = column->type->list_size;
    rf_buffer cells = {0};
    RF_TRY(rf_buffer_reserve(&cells, (size_t)size * sizeof(uint32_t), 0, error));
    list_stored_cells(rf_tensor_of(column->type), (uint32_t *)cells.data);
    rf_status status = RF_OK;
    for (int64_t row = 0; status == RF_OK && row < column->length; row++) {
        rf_column one;
        status = rf_column_slice(column->children, row * size, size, &one, error);
        if (status == RF_OK)
            status = rf_take(out, &one, (uint32_t *)cells.data, size, error);
        rf_column_free(&one);
    }
    rf_buffer_release(&cells);
    return status;
}

/* Moves the cells of a tensor in one fixed list into `shaped`, which has a list for each axis. */
static rf_status unflatten(rf_column *column, rf_column *shaped, rf_error *error)
{
    for (int64_t length = column->length; shaped->children; shaped = shaped->children) {
        shaped->length = length;
        length *= shaped->type->list_size;
    }
    if (rf_tensor_of(column->type)->is_permuted && column->children->length > 0) {
        RF_TRY(rf_column_init(shaped, column->children->type, error));
        return transpose_cells(column, shaped, error);
    }
    *shaped = *column->children;
    *column->children = (rf_column){0};
    return RF_OK;
}

static rf_status shape_tensor(rf_column *column, const rf_type *dense, rf_error *error)
{
    rf_column shaped = {0};
    const bool is_flat = column->type->kind == RF_FIXED_LIST;
    rf_status status =
        is_flat ? rf_column_init(&shaped, dense, error) : rf_cast(column, dense, &shaped, error);
    if (status == RF_OK && is_flat)
        status = unflatten(column, &shaped, error);
    rf_column_free(status == RF_OK ? column : &shaped);
    if (status == RF_OK)
        *column = shaped;
    return status;
}

static rf_status check_padded(const rf_column *column, rf_error *error)
{
    if (column->length == 0 || rf_all_have_length(column, rf_first_item(column, 1)))
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "its rows were padded, but no longer have one length. Apply pad last.");
}

static rf_status densify(rf_column *column, const rf_type *dense, const field_path *path,
                         rf_error *error)
{
    if ((rf_tensor_of(column->type) && shape_tensor(column, dense, error) != RF_OK) ||
        (dense->padded && check_padded(column, error) != RF_OK))
        return rf_error_prefix(error, "column \"%.200s\"", path ? path->name : "");
    if (dense->kind < RF_LIST)
        return densify_leaf(column, dense, path ? path : &(field_path){.name = ""}, error);
    if (path && rf_is_spark_vector(dense) && rf_column_null_count(&column->children[1]) > 0)
        return refuse_vector(path, error);
    column->type = dense;
    rf_buffer_release(&column->valid);
    for (int32_t i = 0; i < dense->field_count; i++) {
        const field_path inner = {dense->fields[i].name, path};
        RF_TRY(densify(&column->children[i], dense->fields[i].type,
                       dense->kind == RF_STRUCT ? &inner : path, error));
    }
    if (!rf_is_list(dense) || rf_buffer_is_writable(&column->offsets))
        return RF_OK;
    return rf_column_own(column, error);
}

rf_status rf_densify(rf_column *table, const rf_type *dense, rf_error *error)
{
    return densify(table, dense, NULL, error);
}
