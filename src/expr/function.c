/* The registry, and the descent through lists that every mapped function shares. */
#include "expr/function.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "column/take.h"

static const rf_function *const families[] = {
    rf_logic_functions,       rf_arithmetic_functions, rf_shaping_functions,
    rf_stack_functions,       rf_list_functions,       rf_feature_functions,
    rf_reducing_functions,    rf_fitted_functions,     rf_membership_functions,
    rf_random_functions,      rf_choice_functions,     rf_subscript_functions,
    rf_rearranging_functions, rf_vector_functions,     rf_text_functions,
    rf_pattern_functions,     rf_time_functions,       rf_hash_functions,
    rf_image_functions,
};

const rf_function *rf_find_function(const char *name)
{
    for (size_t i = 0; i < RF_COUNT_OF(families); i++)
        for (const rf_function *function = families[i]; function->name; function++)
            if (strcmp(function->name, name) == 0)
                return function;
    return NULL;
}

void rf_offer_functions(rf_nearest *nearest)
{
    for (size_t i = 0; i < RF_COUNT_OF(families); i++)
        for (const rf_function *function = families[i]; function->name; function++)
            if (function->parameters[0])
                rf_nearest_offer(nearest, function->name, strlen(function->name));
}

bool rf_takes_items(const rf_function *function)
{
    return function->mapped > 0 || function->narrow || strcmp(function->name, "cast") == 0;
}

int64_t rf_fixed_bytes(const rf_type *type)
{
    if (rf_has_offsets(type))
        return sizeof(int64_t);
    rf_int128 bytes = rf_is_flat(type) ? rf_max(type->width, 1) : 0;
    for (int32_t i = 0; i < type->field_count; i++)
        bytes += rf_fixed_bytes(type->fields[i].type);
    bytes *= type->kind == RF_FIXED_LIST ? type->list_size : 1;
    return bytes > RF_MAX_RESULT_BYTES ? RF_MAX_RESULT_BYTES + 1 : (int64_t)bytes;
}

rf_status rf_check_result_size(const rf_type *type, rf_int128 count, rf_error *error)
{
    if (count <= RF_MAX_RESULT_BYTES / rf_max(rf_fixed_bytes(type), 1))
        return RF_OK;
    return rf_fail(error, RF_UNSUPPORTED,
                   "%.0f values of %s are past the size limit of 8 GiB for a result. Use a "
                   "smaller batch.",
                   (double)count, rf_type_name(type).text);
}

rf_status rf_make_values(rf_column *out, int64_t count, rf_error *error)
{
    return rf_buffer_reserve(&out->values, (size_t)(count * out->type->width), 0, error);
}

rf_status rf_make_offsets(rf_column *out, int64_t rows, rf_error *error)
{
    RF_TRY(rf_buffer_reserve(&out->offsets, (size_t)(rows + 1) * sizeof(int64_t), 0, error));
    out->offsets.int64s[0] = 0;
    return RF_OK;
}

void rf_share(const rf_column *from, rf_column *out)
{
    rf_buffer_release(&out->valid);
    out->valid = rf_buffer_share(&from->valid, 0);
    out->offsets = rf_buffer_share(&from->offsets, 0);
    out->values = rf_buffer_share(&from->values, 0);
    out->length = from->length;
    for (int32_t i = 0; i < out->type->field_count; i++)
        rf_share(&from->children[i], &out->children[i]);
}

rf_status rf_merge_nulls(rf_column *out, const rf_buffer *valid, int64_t rows, rf_error *error)
{
    if (!valid->data || valid->data == out->valid.data)
        return RF_OK;
    if (!out->valid.data) {
        out->valid = rf_buffer_share(valid, 0);
        return RF_OK;
    }
    RF_TRY(rf_buffer_reserve(&out->valid, (size_t)rows, (size_t)rows, error));
    uint8_t *merged = out->valid.data;
    const uint8_t *other = valid->data;
    for (int64_t row = 0; row < rows; row++)
        merged[row] &= other[row];
    return RF_OK;
}

rf_status rf_repeat(rf_column *out, const rf_column *from, int64_t count, rf_error *error)
{
    static const uint32_t first_row[1024];
    for (int64_t done = 0; done < count; done += RF_COUNT_OF(first_row))
        RF_TRY(rf_take(out, from, first_row, rf_min(count - done, RF_COUNT_OF(first_row)), error));
    return RF_OK;
}

static inline void spread_values(const rf_column *from, const rf_column *shape, int64_t rows,
                                 size_t width, uint8_t *out)
{
    for (int64_t row = 0; row < rows; row++) {
        uint64_t value;
        memcpy(&value, from->values.data + (size_t)row * width, width);
        const int64_t end = rf_first_item(shape, row + 1);
        for (int64_t i = rf_first_item(shape, row); i < end; i++)
            memcpy(out + (size_t)i * width, &value, width);
    }
}

/* Repeats each row of `from` for each item in that row of `shape`. */
static rf_status spread(const rf_column *from, const rf_column *shape, rf_column *out,
                        rf_error *error)
{
    const int64_t rows = from->length, items = rf_first_item(shape, rows);
    const int32_t width = from->type->width;
    RF_TRY(rf_column_init(out, from->type, error));
    if ((width == 4 || width == 8) && rf_column_null_count(from) == 0) {
        RF_TRY(rf_make_values(out, items, error));
        if (width == 4)
            spread_values(from, shape, rows, 4, out->values.data);
        else
            spread_values(from, shape, rows, 8, out->values.data);
        out->length = items;
        return RF_OK;
    }
    rf_buffer owners = {0};
    RF_TRY(rf_buffer_reserve(&owners, (size_t)items * sizeof(uint32_t), 0, error));
    uint32_t *owner = (uint32_t *)owners.data;
    for (int64_t row = 0, i = 0; row < rows; row++)
        for (const int64_t end = rf_first_item(shape, row + 1); i < end; i++)
            owner[i] = (uint32_t)row;
    const rf_status status = rf_take(out, from, owner, items, error);
    rf_buffer_release(&owners);
    return status;
}

/* Lists that are taken together have equal lengths, unless one is null and the result with it. */
static rf_status measure_lists(const rf_call *call, int32_t count, rf_column *out, rf_error *error)
{
    RF_TRY(rf_make_offsets(out, call->rows, error));
    for (int64_t row = 0; row < call->rows; row++) {
        int64_t length = -1;
        for (int32_t i = 0; i < count && !rf_column_is_null(out, row); i++) {
            if (!rf_is_list(call->args[i]->type))
                continue;
            const int64_t *offsets = call->args[i]->offsets.int64s + row;
            if (length >= 0 && length != offsets[1] - offsets[0])
                return rf_fail(error, RF_INVALID,
                               "a row has lists of unequal length: %" PRId64 " and %" PRId64 ".",
                               length, offsets[1] - offsets[0]);
            length = offsets[1] - offsets[0];
        }
        out->offsets.int64s[row + 1] = out->offsets.int64s[row] + rf_max(length, 0);
    }
    return RF_OK;
}

/* The items of `list`, without those in the null rows of `shape`. */
static rf_status align_items(const rf_column *list, const rf_column *shape, rf_column *items,
                             rf_error *error)
{
    const int64_t *offsets = list->offsets.int64s;
    RF_TRY(rf_column_init(items, list->children->type, error));
    for (int64_t row = 0, first = 0; row <= list->length; row++) {
        if (row < list->length && !rf_column_is_null(shape, row))
            continue;
        RF_TRY(rf_column_append(items, list->children, offsets[first],
                                offsets[row] - offsets[first], error));
        first = row + 1;
    }
    return RF_OK;
}

static bool lists_differ(const rf_column *a, const rf_column *b)
{
    return rf_is_list(a->type) && rf_is_list(b->type) && a->offsets.data != b->offsets.data &&
           memcmp(a->offsets.data, b->offsets.data, (size_t)(a->length + 1) * 8) != 0;
}

static bool is_opened(const rf_column *arg, const rf_column *out)
{
    return rf_is_sequence(arg->type) && rf_is_list(arg->type) == rf_is_list(out->type);
}

rf_status rf_open_lists(const rf_call *call, int32_t count, const rf_column **items,
                        rf_column *made, rf_column *out, rf_error *error)
{
    const rf_column *shape = NULL;
    bool differ = false;
    for (int32_t i = 0; i < count; i++) {
        if (!is_opened(call->args[i], out))
            continue;
        differ = differ || (shape && lists_differ(shape, call->args[i]));
        shape = call->args[i];
    }
    assert(shape);
    if (differ)
        RF_TRY(measure_lists(call, count, out, error));
    else
        out->offsets = rf_buffer_share(&shape->offsets, 0);
    for (int32_t i = 0; i < count; i++) {
        const rf_column *arg = items[i] = call->args[i];
        if (call->node->args[i]->constant)
            continue;
        if (!is_opened(arg, out))
            RF_TRY(spread(arg, out, &made[i], error));
        else if (differ)
            RF_TRY(align_items(arg, out, &made[i], error));
        items[i] = made[i].type ? &made[i] : arg->children;
    }
    return RF_OK;
}

/* A null matrix has null items. Those that are lists may have come from the other argument. */
static rf_status clear_null_rows(rf_column *out, int64_t rows, rf_error *error)
{
    const int64_t size = out->type->list_size;
    rf_column found = out->children[0];
    rf_status status = rf_column_init(out->children, found.type, error);
    for (int64_t row = 0; status == RF_OK && row < rows; row++)
        status = rf_column_is_null(out, row)
                     ? rf_column_append_nulls(out->children, size, error)
                     : rf_column_append(out->children, &found, row * size, size, error);
    rf_column_free(&found);
    return status;
}

static rf_status run_level(const rf_call *call, rf_column *out, rf_error *error);

static int32_t mapped_count(const rf_call *call)
{
    return (int32_t)rf_min(call->node->function->mapped, call->node->arg_count);
}

/* `made` receives the arguments that had to be rearranged. */
static rf_status run_on_items(const rf_call *call, rf_column *made, rf_column *out, rf_error *error)
{
    const rf_function *function = call->node->function;
    const int32_t mapped = mapped_count(call);
    const rf_column *args[RF_MAX_PARAMETERS];
    /* The items of a null fixed list are null, and a function that fills those fills the row. */
    for (int i = 0; i < mapped; i++)
        if (rf_is_sequence(call->args[i]->type) &&
            (rf_is_list(out->type) || function->passes_nulls))
            RF_TRY(rf_merge_nulls(out, &call->args[i]->valid, call->rows, error));
    for (int i = mapped; i < call->node->arg_count; i++)
        args[i] = call->args[i];
    RF_TRY(rf_open_lists(call, mapped, args, made, out, error));
    const rf_call inner = {call->node, args, rf_first_item(out, call->rows),
                           .first_is_spare = call->first_is_spare || made[0].type};
    RF_TRY(run_level(&inner, &out->children[0], error));
    if (mapped > 1 && out->valid.data && out->type->kind == RF_FIXED_LIST &&
        rf_is_sequence(out->children->type))
        return clear_null_rows(out, call->rows, error);
    return RF_OK;
}

rf_status rf_mark_nulls(const rf_call *call, int32_t count, rf_column *out, rf_error *error)
{
    for (int i = 0; i < count; i++) {
        if (!call->node->args[i]->constant) {
            RF_TRY(rf_merge_nulls(out, &call->args[i]->valid, call->rows, error));
        } else if (rf_column_is_null(call->args[i], 0)) {
            RF_TRY(rf_buffer_reserve(&out->valid, (size_t)call->rows, 0, error));
            memset(out->valid.data, 0, (size_t)call->rows);
        }
    }
    return RF_OK;
}

static rf_status run_level(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_function *function = call->node->function;
    if (call->rows == 0)
        return RF_OK;
    RF_TRY(rf_check_result_size(out->type, call->rows, error));
    bool has_lists = false;
    for (int i = 0; i < mapped_count(call); i++)
        has_lists = has_lists || rf_is_sequence(call->args[i]->type);
    if (has_lists) {
        rf_column made[RF_MAX_MAPPED] = {{0}};
        const rf_status status = run_on_items(call, made, out, error);
        for (int i = 0; i < RF_MAX_MAPPED; i++)
            rf_column_free(&made[i]);
        RF_TRY(status);
    } else {
        if (function->passes_nulls)
            RF_TRY(rf_mark_nulls(call, mapped_count(call), out, error));
        RF_TRY(function->run(call, out, error));
    }
    out->length = call->rows;
    return RF_OK;
}

rf_status rf_evaluate(const rf_call *call, rf_column *out, rf_error *error)
{
    rf_status status = rf_column_init(out, call->node->type, error);
    if (status == RF_OK)
        status = run_level(call, out, error);
    if (status != RF_OK)
        rf_column_free(out);
    return status;
}
