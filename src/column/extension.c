#include "column/extension.h"

#include <string.h>

#include "base/json.h"
#include "base/math.h"

const rf_extension rf_uuid_extension = {.name = "arrow.uuid"};
const rf_extension rf_json_extension = {.name = "arrow.json"};

/* Reads an array of `count` integers below `limit`. With `open`, the first may be null, for -1. */
static bool read_integers(const rf_json *array, size_t count, int64_t limit, bool open,
                          int32_t *out)
{
    if (array->kind != RF_JSON_ARRAY || array->count != count || count > RF_MAX_TENSOR_RANK)
        return false;
    for (size_t i = 0; i < count; i++) {
        const rf_json *item = &array->items[i];
        if (item->kind == RF_JSON_INTEGER && item->integer >= 0 && item->integer < limit)
            out[i] = (int32_t)item->integer;
        else if (open && i == 0 && item->kind == RF_JSON_NULL)
            out[i] = -1;
        else
            return false;
    }
    return true;
}

/* {"shape": [2, 3], "permutation": [1, 0]}, on one fixed list. */
static bool read_arrow_tensor(const rf_json *root, const rf_type *storage, rf_tensor *tensor)
{
    const rf_json *shape = rf_json_get(root, "shape", RF_JSON_ARRAY);
    const rf_json *order = rf_json_get(root, "permutation", RF_JSON_ARRAY);
    if (storage->kind != RF_FIXED_LIST || !shape ||
        !read_integers(shape, shape->count, INT32_MAX, false, tensor->shape) ||
        (order && order->count > 0 &&
         !read_integers(order, shape->count, (int64_t)shape->count, false, tensor->permutation)))
        return false;
    int64_t size = 1, axes = 0;
    for (size_t i = 0; i < shape->count; i++) {
        size = rf_min(size * tensor->shape[i], INT32_MAX);
        tensor->is_permuted |= tensor->permutation[i] != (int32_t)i;
        axes |= (int64_t)1 << tensor->permutation[i];
    }
    tensor->rank = rf_item_type(storage)->field_count == 0 ? (int32_t)shape->count : 0;
    return size == storage->list_size && axes == ((int64_t)1 << shape->count) - 1;
}

/* [[2, 3], "float32"], on a list for each axis. */
static void read_hugging_face_array(const rf_json *root, const rf_type *storage, rf_tensor *tensor)
{
    size_t rank = 0;
    for (; storage->kind == RF_LIST; storage = rf_item_type(storage))
        rank++;
    if (root && root->kind == RF_JSON_ARRAY && root->count > 0 && storage->field_count == 0 &&
        read_integers(root->items, rank, INT32_MAX, true, tensor->shape))
        tensor->rank = (int32_t)rank;
}

static bool is_hugging_face_array(const char *name)
{
    const size_t length = strlen(name), tail = strlen("DExtensionType");
    return strncmp(name, "datasets.", strlen("datasets.")) == 0 && length > tail &&
           strcmp(name + length - tail, "DExtensionType") == 0;
}

/* `*extension` becomes NULL if it does not fit. */
static rf_status read_tensor(rf_extension **extension, const rf_type *storage, rf_arena *arena,
                             rf_error *error)
{
    rf_extension *made = *extension;
    const bool is_arrows = strcmp(made->name, "arrow.fixed_shape_tensor") == 0;
    if (!is_arrows && !is_hugging_face_array(made->name))
        return RF_OK;
    const rf_json *root = NULL;
    const rf_status status = rf_json_parse(made->metadata, arena, &root, error);
    if (status == RF_NO_MEMORY)
        return status;
    root = status == RF_OK ? root : NULL;
    for (int32_t axis = 0; axis < RF_MAX_TENSOR_RANK; axis++)
        made->tensor.permutation[axis] = axis;
    if (!is_arrows)
        read_hugging_face_array(root, storage, &made->tensor);
    else if (!read_arrow_tensor(root, storage, &made->tensor))
        *extension = NULL;
    return RF_OK;
}

rf_status rf_type_extend(rf_arena *arena, rf_slice name, rf_slice metadata, const rf_type **type,
                         rf_error *error)
{
    const rf_type *storage = *type;
    rf_type *extended = rf_type_new(arena, storage);
    rf_extension *made = rf_arena_alloc(arena, 1, sizeof *made);
    if (!extended || !made ||
        !(made->name = rf_arena_text(arena, (const char *)name.data, name.size)) ||
        !(made->metadata = rf_arena_text(arena, (const char *)metadata.data, metadata.size)))
        return rf_out_of_memory(error);
    made->metadata_size = metadata.size;
    if (strcmp(made->name, rf_uuid_extension.name) == 0) {
        if (storage->kind == RF_FIXED_BINARY && storage->width == 16)
            extended->extension = &rf_uuid_extension;
    } else if (strcmp(made->name, rf_json_extension.name) == 0) {
        if (storage->kind == RF_STRING)
            extended->extension = &rf_json_extension;
    } else {
        RF_TRY(read_tensor(&made, storage, arena, error));
        extended->extension = made;
    }
    *type = extended;
    return RF_OK;
}

bool rf_extension_equal(const rf_extension *a, const rf_extension *b)
{
    if (a == b || !a || !b || strcmp(a->name, b->name) != 0)
        return a == b;
    if (a->tensor.rank > 0) /* Writers space their JSON differently. */
        return memcmp(&a->tensor, &b->tensor, sizeof a->tensor) == 0;
    return a->metadata_size == b->metadata_size &&
           memcmp(a->metadata, b->metadata, a->metadata_size) == 0;
}

const rf_type *rf_type_without_extensions(rf_arena *arena, const rf_type *type)
{
    type = rf_type_map_fields(arena, type, rf_type_without_extensions);
    if (!type || !type->extension || rf_is_parquet_extension(type->extension))
        return type;
    rf_type plain = *type;
    plain.extension = NULL;
    return rf_type_new(arena, &plain);
}
