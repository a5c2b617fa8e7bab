#include "expr/functions/loops.h"

#include <string.h>

#include "column/numbers.h"

enum { BLOCK = 512, WIDEST = 8 };

typedef struct operand {
    const uint8_t *values;
    rf_kind kind;
    int32_t width;
    bool constant;
    _Alignas(64) uint8_t block[BLOCK * WIDEST];
} operand;

rf_kind rf_loop_kind(const rf_type *type)
{
    if (rf_is_float(type))
        return type->kind == RF_FLOAT64 ? RF_FLOAT64 : RF_FLOAT32;
    return type->kind == RF_UINT64 ? RF_UINT64 : RF_INT64;
}

static rf_loop loop_for(const rf_loops *loops, rf_kind kind)
{
    if (kind == RF_INT64 || kind == RF_UINT64)
        return kind == RF_INT64 ? loops->int64 : loops->uint64;
    return kind == RF_FLOAT32 ? loops->float32 : loops->float64;
}

static void open_operand(operand *side, const rf_call *call, int arg, const rf_type *type)
{
    const rf_column *column = call->args[arg];
    side->values = column->values.data;
    side->kind = rf_storage_kind(column->type);
    side->width = column->type->width;
    side->constant = !rf_stride(call, arg);
    if (!side->constant)
        return;
    rf_convert_numbers(side->kind, side->values, column->valid.data, 1, type->kind, side->block);
    const int64_t size = rf_min(call->rows, BLOCK) * type->width;
    for (int64_t done = type->width; done < size; done *= 2)
        memcpy(side->block + done, side->block, (size_t)rf_min(done, size - done));
}

static const uint8_t *load(operand *side, int64_t first, int64_t count, rf_kind kind)
{
    if (side->constant)
        return side->block;
    const uint8_t *values = side->values + first * side->width;
    if (side->kind == kind)
        return values;
    rf_convert_numbers(side->kind, values, NULL, count, kind, side->block);
    return side->block;
}

/* Rare, so it simply tries each row alone. Only integers overflow, and their loops are 8 wide. */
static int64_t find_overflow(rf_loop loop, const uint8_t *a, const uint8_t *b, const uint8_t *valid,
                             int64_t count)
{
    uint64_t result;
    for (int64_t i = 0; i < count; i++)
        if ((!valid || valid[i]) && loop(a + i * WIDEST, b + i * WIDEST, &result, 1))
            return i;
    return -1;
}

static rf_status refuse_overflow(const rf_call *call, int64_t row, const rf_type *type,
                                 rf_error *error)
{
    const rf_function *function = call->node->function;
    const int last = function->mapped - 1;
    const rf_value_text a = rf_value_show(call->args[0], row * rf_stride(call, 0));
    const rf_value_text b = rf_value_show(call->args[last], row * rf_stride(call, last));
    return rf_fail(error, RF_INVALID,
                   "integer overflow: %s%s%s %s does not fit %s. Cast to a wider type first, such "
                   "as %s.",
                   last ? a.text : "", last ? " " : "", function->name, b.text,
                   rf_type_name(type).text, type->width < WIDEST ? "int64" : "float64");
}

static rf_status place_result(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *first = call->args[0];
    /* Integers keep their operands, which an overflow's message shows. */
    if (call->first_is_spare && rf_is_float(out->type) && first->type->kind == out->type->kind &&
        rf_buffer_is_writable(&first->values)) {
        out->values = rf_buffer_share(&first->values, 0);
        return RF_OK;
    }
    return rf_make_values(out, call->rows, error);
}

rf_status rf_run_loop(const rf_call *call, rf_kind kind, rf_kind result, rf_column *out,
                      rf_error *error)
{
    const rf_function *function = call->node->function;
    const rf_loop loop = loop_for(function->loops, kind);
    const rf_kind stored = rf_storage_kind(out->type);
    operand sides[2];
    _Alignas(64) uint8_t results[BLOCK * WIDEST];
    open_operand(&sides[0], call, 0, rf_type_of(kind));
    if (function->mapped == 2)
        open_operand(&sides[1], call, 1, rf_type_of(kind));
    RF_TRY(place_result(call, out, error));
    for (int64_t first = 0; first < call->rows; first += BLOCK) {
        const int64_t count = rf_min(BLOCK, call->rows - first);
        const uint8_t *a = load(&sides[0], first, count, kind);
        const uint8_t *b = function->mapped == 2 ? load(&sides[1], first, count, kind) : a;
        const uint8_t *valid = out->valid.data ? out->valid.data + first : NULL;
        uint8_t *target = out->values.data + first * out->type->width;
        int64_t misfit = -1;
        if (loop(a, b, stored == result ? target : results, count))
            misfit = find_overflow(loop, a, b, valid, count);
        if (misfit < 0 && stored != result)
            misfit = rf_convert_numbers(result, results, valid, count, stored, target);
        if (misfit >= 0)
            return refuse_overflow(call, first + misfit, out->type, error);
    }
    return RF_OK;
}
