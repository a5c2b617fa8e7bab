/* Lists to numbers: max, min, sum and list_avg of each innermost list, and bin. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "column/cast.h"
#include "column/numbers.h"
#include "expr/bind_context.h"

enum { SUM, MAX, MIN, MEAN };

/* ---- max, min, sum ---- */

/* `type` with `result` in place of its innermost list. */
static const rf_type *reduced(const rf_bind_context *context, const rf_type *type,
                              const rf_type *result)
{
    if (!rf_is_sequence(rf_item_type(type)))
        return result;
    const rf_type *item = reduced(context, rf_item_type(type), result);
    if (!item)
        return NULL;
    return rf_is_list(type) ? rf_type_list(rf_bind_arena(context), item)
                            : rf_type_fixed_list(rf_bind_arena(context), item, type->list_size);
}

static rf_status bind_reduction(rf_bind_context *context)
{
    rf_bound_expr *list = &context->args[0];
    RF_TRY(rf_need_list(context, list));
    if (context->function->variant == MEAN) {
        RF_TRY(rf_need_numbers(context, list));
        RF_TRY(rf_convert_items(context, list, rf_type_of(RF_FLOAT64)));
    }
    if (context->function->variant == SUM || rf_leaf_of(list)->kind == RF_NULL)
        RF_TRY(rf_need_numbers(context, list));
    const rf_type *result = rf_leaf_of(list);
    if (result->kind == RF_STRUCT)
        return rf_refuse(context, list, "a list of values that have an order");
    if (context->function->variant == SUM && !rf_is_float(result))
        result = rf_type_of(result->kind == RF_UINT64 ? RF_UINT64 : RF_INT64);
    return rf_emit(context, reduced(context, list->node->type, result), NULL, 0);
}

/* Reduces items `first` to `end`. Returns false if the result is null or overflows. */
typedef bool (*reducer)(const rf_column *items, int64_t first, int64_t end, int variant, void *out);

static double largest_real(const double *values, int64_t count, double sign)
{
    double best[2] = {-INFINITY, -INFINITY}; /* Two chains hide the latency. NaN never wins. */
    for (int64_t i = 0; i + 1 < count; i += 2)
        for (int lane = 0; lane < 2; lane++)
            best[lane] =
                sign * values[i + lane] > best[lane] ? sign * values[i + lane] : best[lane];
    best[0] = sign * values[count - 1] > best[0] ? sign * values[count - 1] : best[0];
    return best[0] > best[1] ? best[0] : best[1];
}

static bool reduce_reals(const rf_column *items, int64_t first, int64_t end, int variant, void *out)
{
    const double *values = (const double *)items->values.data, sign = variant == MIN ? -1 : 1;
    double *result = out;
    if (variant != SUM && !items->valid.data && first < end) {
        *result = sign * largest_real(values + first, end - first, sign);
        if (isfinite(*result))
            return true;
    }
    bool any = variant == SUM;
    double so_far = variant == SUM ? 0 : NAN;
    for (int64_t i = first; i < end; i++) {
        if (rf_column_is_null(items, i))
            continue;
        any = true;
        if (variant == SUM)
            so_far += values[i];
        else if (isnan(so_far) || sign * values[i] > sign * so_far)
            so_far = values[i];
    }
    *result = so_far;
    return any;
}

static bool average(const rf_column *items, int64_t first, int64_t end, int variant, void *out)
{
    (void)variant;
    int64_t count = end - first;
    for (int64_t i = first; items->valid.data && i < end; i++)
        count -= !items->valid.data[i];
    reduce_reals(items, first, end, SUM, out);
    *(double *)out /= (double)rf_max(count, 1);
    return count > 0;
}

static bool reduce_integers(const rf_column *items, int64_t first, int64_t end, int variant,
                            void *out)
{
    const bool is_unsigned = items->type->kind == RF_UINT64;
    bool any = variant == SUM;
    rf_int128 so_far = 0;
    for (int64_t i = first; i < end; i++) {
        if (rf_column_is_null(items, i))
            continue;
        const int64_t bits = items->values.int64s[i];
        const rf_int128 value = is_unsigned ? (rf_int128)(uint64_t)bits : bits;
        if (variant == SUM)
            so_far += value;
        else if (!any || (variant == MAX ? value > so_far : value < so_far))
            so_far = value;
        any = true;
    }
    *(int64_t *)out = (int64_t)so_far;
    return any && so_far == (is_unsigned ? (rf_int128)(uint64_t)so_far : (int64_t)so_far);
}

/* `items` and `results` are int64, uint64 or float64. */
static rf_status reduce_wide(const rf_column *list, const rf_column *items, int variant,
                             rf_column *results, rf_error *error)
{
    const reducer reduce = variant == MEAN            ? average
                           : rf_is_float(items->type) ? reduce_reals
                                                      : reduce_integers;
    RF_TRY(rf_column_init(results, items->type, error));
    RF_TRY(rf_make_values(results, list->length, error));
    RF_TRY(rf_buffer_reserve(&results->valid, (size_t)list->length, 0, error));
    results->length = list->length;
    for (int64_t row = 0; row < list->length; row++) {
        const bool has_result =
            reduce(items, rf_first_item(list, row), rf_first_item(list, row + 1), variant,
                   results->values.int64s + row);
        if (!has_result && variant == SUM)
            return rf_fail(error, RF_INVALID,
                           "integer overflow: a sum does not fit %s. Cast to float64 first.",
                           rf_type_name(items->type).text);
        results->valid.data[row] = has_result && !rf_column_is_null(list, row);
    }
    if (rf_column_null_count(results) == 0)
        rf_buffer_release(&results->valid);
    return RF_OK;
}

static rf_status reduce_numbers(const rf_column *list, int variant, rf_column *out, rf_error *error)
{
    const rf_type *type = out->type;
    const rf_kind wide = rf_is_float(type)         ? RF_FLOAT64
                         : type->kind == RF_UINT64 ? RF_UINT64
                                                   : RF_INT64;
    rf_column items, results = {0};
    rf_status status = rf_cast(list->children, rf_type_of(wide), &items, error);
    if (status == RF_OK)
        status = reduce_wide(list, &items, variant, &results, error);
    if (status == RF_OK)
        status = rf_cast(&results, type, out, error);
    rf_column_free(&items);
    rf_column_free(&results);
    return status;
}

static rf_status pick_extremes(const rf_column *list, int variant, rf_column *out, rf_error *error)
{
    for (int64_t row = 0; row < list->length; row++) {
        rf_value best = {0};
        int64_t best_at = -1;
        for (int64_t i = rf_first_item(list, row); i < rf_first_item(list, row + 1); i++) {
            const rf_value value = rf_value_at(list->children, i);
            if (best.kind == RF_VALUE_NULL ||
                rf_value_order(&value, &best) == (variant == MAX ? RF_GREATER : RF_LESS)) {
                best = value;
                best_at = i;
            }
        }
        RF_TRY(best_at < 0 ? rf_column_append_nulls(out, 1, error)
                           : rf_column_append(out, list->children, best_at, 1, error));
    }
    return RF_OK;
}

static rf_status run_reduction(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *list = call->args[0];
    for (; rf_is_sequence(out->type); list = list->children, out = out->children) {
        out->valid = rf_buffer_share(&list->valid, 0);
        out->offsets = rf_buffer_share(&list->offsets, 0);
        out->length = list->length;
    }
    const int variant = call->node->function->variant;
    if (rf_is_number(out->type) || rf_is_temporal(out->type))
        return reduce_numbers(list, variant, out, error);
    return pick_extremes(list, variant, out, error);
}

/* ---- bin ---- */

typedef struct binning {
    double width, shift;
    int64_t combine;
} binning;

static rf_status bind_bin(rf_bind_context *context)
{
    static const char *const combinations[] = {"sum", "max", NULL};
    rf_bound_expr *args = context->args;
    RF_TRY(rf_need_list(context, &args[0]));
    for (int i = 0; i < 2; i++) {
        const rf_type *type = args[i].node->type;
        if (!rf_is_numeric(rf_is_sequence(type) ? rf_item_type(type) : type))
            return rf_refuse(context, &args[i], "a list of numbers");
        RF_TRY(rf_convert_items(context, &args[i], rf_type_of(RF_FLOAT64)));
        RF_TRY(rf_broadcast(context, &args[i]));
    }
    binning settings = {0};
    int64_t bins;
    int combine;
    RF_TRY(rf_need_integer(context, 2, 1, RF_MAX_ROW_VALUES, &bins));
    RF_TRY(rf_need_real(context, 3, &settings.width));
    RF_TRY(rf_need_real(context, 4, &settings.shift));
    RF_TRY(rf_need_choice(context, 5, combinations, &combine));
    if (settings.width <= 0)
        return rf_refuse(context, &args[3], "a width above 0");
    settings.combine = combine;
    context->count = 2;
    return rf_emit(
        context, rf_type_fixed_list(rf_bind_arena(context), rf_type_of(RF_FLOAT32), (int32_t)bins),
        &settings, sizeof settings);
}

/* The peaks of one spectrum. */
typedef struct peaks {
    const rf_column *places, *weights;
    int64_t first, first_weight, weight_stride, count;
} peaks;

static void add_peaks(const peaks row, const binning settings, double bin_count, float *bins)
{
    const double *places = (const double *)row.places->values.data + row.first;
    const double *weights = (const double *)row.weights->values.data + row.first_weight;
    const bool has_nulls = row.places->valid.data || row.weights->valid.data;
    for (int64_t i = 0; i < row.count; i++) {
        const double place = (places[i] - settings.shift) / settings.width;
        const float weight = (float)weights[i * row.weight_stride];
        if (!(place > -1 && place < bin_count) || isnan(weight))
            continue;
        if (has_nulls && (rf_column_is_null(row.places, row.first + i) ||
                          rf_column_is_null(row.weights, row.first_weight + i * row.weight_stride)))
            continue;
        float *bin = &bins[(int32_t)place];
        *bin = settings.combine == SUM ? *bin + weight : weight > *bin ? weight : *bin;
    }
}

static rf_status run_bin(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *x = call->args[0], *weight = call->args[1];
    const int64_t bin_count = out->type->list_size;
    rf_column *cells = &out->children[0];
    cells->length = call->rows * bin_count;
    RF_TRY(rf_make_values(cells, cells->length, error));
    for (int64_t row = 0; row < call->rows; row++) {
        /* Cleared a row at a time, so that the peaks find their bins in the cache. */
        float *bins = (float *)cells->values.data + row * bin_count;
        memset(bins, 0, (size_t)bin_count * sizeof *bins);
        if (rf_column_is_null(x, row) || rf_column_is_null(weight, row))
            continue;
        const int64_t first = rf_first_item(x, row), count = rf_first_item(x, row + 1) - first;
        peaks found = {x->children, weight, first, row, 0, count};
        if (rf_is_sequence(weight->type)) {
            found =
                (peaks){x->children, weight->children, first, rf_first_item(weight, row), 1, count};
            const int64_t weights = rf_first_item(weight, row + 1) - found.first_weight;
            if (weights != count)
                return rf_fail(error, RF_INVALID,
                               "bin got lists of unequal length: a row has %" PRId64
                               " values and %" PRId64 " weights.",
                               count, weights);
        }
        if (count > 0)
            add_peaks(found, *(const binning *)call->node->settings, (double)bin_count, bins);
    }
    return RF_OK;
}

const rf_function rf_reducing_functions[] = {
    {"max", {"x"}, bind_reduction, run_reduction, .variant = MAX, .never_fails = true},
    {"min", {"x"}, bind_reduction, run_reduction, .variant = MIN, .never_fails = true},
    {"sum", {"x"}, bind_reduction, run_reduction, .variant = SUM},
    {"list_avg", {"x"}, bind_reduction, run_reduction, .variant = MEAN, .never_fails = true},
    {"bin", {"x", "weight", "bins", "width", "shift=0", "combine='sum'"}, bind_bin, .run = run_bin},
    {0},
};
