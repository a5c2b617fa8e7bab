/* image: a column of encoded images to one of [channels, height, width] bytes. */
#include <math.h>
#include <string.h>

#include "base/threads.h"
#include "expr/bind_context.h"
#include "image/decoders.h"
#include "image/image.h"

enum { X, HEIGHT, WIDTH, CROP, ZOOM, FLIP, SCALE, RATIO, CHANNELS };

/* ---- Binding ---- */

static bool is_encoded(const rf_type *type)
{
    return type->kind == RF_BINARY || type->kind == RF_NULL;
}

static rf_status need_images(const rf_bind_context *context, rf_bound_expr *x)
{
    const rf_type *type = x->node->type;
    const int32_t field = type->kind == RF_STRUCT ? rf_type_find(type, "bytes") : -1;
    if (is_encoded(field < 0 ? type : type->fields[field].type))
        return rf_broadcast(context, x);
    rf_refuse(context, x, "binary values, or a struct with a field \"bytes\" of them");
    if (type->kind == RF_STRING)
        rf_error_append(context->error, " It does not open paths or URLs: store the files' bytes.");
    return RF_INVALID;
}

static rf_status need_flip(const rf_bind_context *context, int16_t *flip)
{
    const rf_column *value = context->args[FLIP].node->constant;
    if (!value || value->type->kind != RF_BOOL || rf_column_is_null(value, 0))
        return rf_refuse(context, &context->args[FLIP], "flip to be true or false");
    *flip = value->values.data[0];
    return RF_OK;
}

static bool read_range(const rf_column *list, double range[2])
{
    if (!list || !rf_is_sequence(list->type) || !rf_is_numeric(rf_item_type(list->type)) ||
        list->children->length != 2)
        return false;
    for (int i = 0; i < 2; i++) {
        const rf_value value = rf_value_at(list->children, i);
        if (rf_value_store(&value, rf_type_of(RF_FLOAT64), &range[i]) == RF_UNREPRESENTABLE)
            return false;
    }
    return range[0] > 0 && range[0] <= range[1] && isfinite(range[1]);
}

static rf_status need_crop(const rf_bind_context *context, rf_image_options *options)
{
    static const char *const crops[] = {"center", "random", "none", NULL};
    const rf_bound_expr *args = context->args;
    int crop;
    RF_TRY(rf_need_choice(context, CROP, crops, &crop));
    options->crop = (int16_t)crop;
    RF_TRY(rf_need_real(context, ZOOM, &options->zoom));
    if (options->zoom < 1)
        return rf_refuse(context, &args[ZOOM], "zoom to be 1 or more");
    if (!read_range(args[SCALE].node->constant, options->scale) || options->scale[0] > 1)
        return rf_refuse(context, &args[SCALE],
                         "scale to be [least, most], as parts of the area above 0 and up to 1");
    if (!read_range(args[RATIO].node->constant, options->ratio))
        return rf_refuse(context, &args[RATIO], "ratio to be [least, most], both above 0");

    /* A setting that would do nothing is more likely a forgotten crop. */
    if (crop != RF_CROP_CENTER && options->zoom != 1)
        return rf_refuse(context, &args[ZOOM], "crop='center' for a zoom");
    if (crop != RF_CROP_RANDOM && (options->scale[0] != 0.08 || options->scale[1] != 1))
        return rf_refuse(context, &args[SCALE], "crop='random' for a scale");
    if (crop != RF_CROP_RANDOM && (options->ratio[0] != 0.75 || options->ratio[1] != 1.3333))
        return rf_refuse(context, &args[RATIO], "crop='random' for a ratio");
    return RF_OK;
}

static rf_status bind_image(rf_bind_context *context)
{
    int64_t height, width, channels;
    RF_TRY(need_images(context, &context->args[X]));
    RF_TRY(rf_need_integer(context, HEIGHT, 1, RF_MAX_IMAGE_SIDE, &height));
    RF_TRY(rf_need_integer(context, WIDTH, 1, RF_MAX_IMAGE_SIDE, &width));
    if (rf_need_integer(context, CHANNELS, 1, 3, &channels) != RF_OK || channels == 2)
        return rf_refuse(context, &context->args[CHANNELS], "channels to be 1 or 3");
    rf_image_options options = {
        .width = (int32_t)width, .height = (int32_t)height, .channels = (int32_t)channels};
    RF_TRY(need_crop(context, &options));
    RF_TRY(need_flip(context, &options.flip));
    RF_TRY(rf_image_check_decoders(context->error));

    /* A list for each axis, and not a tensor, so that arithmetic keeps the shape. */
    const rf_type *type = rf_type_of(RF_UINT8);
    const int32_t axes[] = {options.width, options.height, options.channels};
    for (size_t i = 0; type && i < RF_COUNT_OF(axes); i++)
        type = rf_type_fixed_list(rf_bind_arena(context), type, axes[i]);
    context->count = 1;
    context->draws = options.flip || options.crop == RF_CROP_RANDOM;
    return rf_emit(context, type, &options, sizeof options);
}

/* ---- Running ---- */

static const rf_column *field_of(const rf_column *images, const char *name)
{
    const int32_t field = images->type->kind == RF_STRUCT ? rf_type_find(images->type, name) : -1;
    return field < 0 ? NULL : &images->children[field];
}

/* Hugging Face leaves the bytes out where it has only noted a file's path. */
static rf_status check_no_path(const rf_column *images, int64_t row, rf_error *error)
{
    const rf_column *paths = field_of(images, "path");
    if (!paths || !rf_is_bytes(paths->type) || rf_column_is_null(paths, row))
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "the image has the path %s but no bytes, and image does not open paths. Store "
                   "the files' bytes in the table.",
                   rf_value_show(paths, row).text);
}

static rf_status append_image(const rf_call *call, int64_t row, rf_image_scratch *scratch,
                              rf_column *out, rf_error *error)
{
    const rf_column *images = call->args[0], *bytes = field_of(images, "bytes");
    bytes = bytes ? bytes : images;
    if (rf_column_is_null(bytes, row)) {
        RF_TRY(check_no_path(images, row, error));
        return rf_column_append_nulls(out, 1, error);
    }
    rf_column *level = out;
    int64_t count = 1;
    for (;; count *= level->type->list_size, level = level->children) {
        RF_TRY(rf_column_reserve(level, count, error));
        if (level->valid.data)
            memset(level->valid.data + level->length, 1, (size_t)count);
        level->length += count;
        if (!level->children)
            break;
    }
    const rf_value file = rf_value_at(bytes, row);
    return rf_image_load((rf_slice){file.bytes, file.size}, call->node->settings,
                         call->node->draw_salt ? rf_draw_state(call, row) : 0, scratch,
                         level->values.data + level->length - count, error);
}

static rf_status run_image(const rf_call *call, rf_column *out, rf_error *error)
{
    RF_TRY(rf_make_values(out->children->children->children, call->rows * rf_fixed_bytes(out->type),
                          error));
    rf_image_scratch scratch = {0};
    rf_status status = RF_OK;
    for (int64_t row = 0; status == RF_OK && row < call->rows; row++)
        status = rf_stopping() ? rf_fail(error, RF_CANCELLED, "cancelled.")
                               : append_image(call, row, &scratch, out, error);
    rf_image_scratch_free(&scratch);
    return status;
}

const rf_function rf_image_functions[] = {
    {"image",
     {"x", "height", "width", "crop='center'", "zoom=1", "flip=false", "scale=[0.08, 1]",
      "ratio=[0.75, 1.3333]", "channels=3"},
     bind_image,
     run_image,
     .passes_nulls = true,
     .expensive = true},
    {0},
};
