/* The parts of dates and times, date_trunc and epoch. A call's settings are its zone's table, so a
 * fingerprint covers the rules that were used. */
#include <string.h>

#include "base/zone.h"
#include "column/numbers.h"
#include "expr/bind_context.h"

typedef enum part { YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, WEEKDAY } part;

#define NANOS INT64_C(1000000000)
/* Seconds. Beyond this, which is far past any calendar's use, adding an offset could overflow. */
#define FARTHEST ((int64_t)1 << 62)

/* Divisors are constants, which makes the divisions multiplications. */
static void load_seconds(const rf_column *times, int64_t count, int64_t *seconds)
{
    const int64_t step = rf_time_step(times->type);
    if (times->type->width == 4) {
        const int32_t *values = (const int32_t *)times->values.data;
        for (int64_t i = 0; i < count; i++)
            seconds[i] = step < NANOS ? values[i] / 1000 : values[i] * (step / NANOS);
        return;
    }
    const int64_t *values = times->values.int64s;
    for (int64_t i = 0; i < count; i++)
        seconds[i] = step == 1         ? rf_floor_div(values[i], NANOS)
                     : step == 1000    ? rf_floor_div(values[i], 1000000)
                     : step == 1000000 ? rf_floor_div(values[i], 1000)
                                       : rf_clamp(values[i], -FARTHEST, FARTHEST);
}

/* Emits the call over its first `count` arguments. Without a zone, the times' own is taken. */
static rf_status emit_in_zone(rf_bind_context *context, int32_t count, const rf_type *result)
{
    const rf_bound_expr *given = &context->args[context->count - 1];
    const rf_type *type = rf_leaf_of(&context->args[0]);
    const rf_column *constant = given->node->constant;
    const char *name = type->zone && *type->zone ? type->zone : "UTC";
    if (!rf_is_null_literal(given)) {
        if (!constant || constant->type->kind != RF_STRING || rf_column_end(constant) == 0)
            return rf_refuse(context, given, "a constant zone, such as 'Europe/Berlin'");
        name = rf_arena_text(rf_bind_arena(context), (const char *)constant->values.data,
                             (size_t)rf_column_end(constant));
    }
    if (!name)
        return rf_out_of_memory(context->error);
    rf_zone *zone;
    RF_TRY(rf_zone_open(name, &zone, context->error));
    if (type->kind != RF_TIMESTAMP) /* Only an instant differs by zone. */
        memset(zone->table + zone->count, 0, (size_t)zone->count * sizeof(int64_t));
    context->count = count;
    const rf_status status = rf_emit_mapped(context, result, zone, rf_zone_size(zone));
    rf_free(zone);
    return status;
}

static rf_status need_times(rf_bind_context *context, bool takes_clocks)
{
    static const rf_type instant = {RF_TIMESTAMP, 8, .unit = RF_MICROS};
    rf_bound_expr *times = &context->args[0];
    const rf_type *type = rf_leaf_of(times);
    if (type->kind == RF_NULL || (type->kind == RF_STRING && times->weak))
        return rf_convert_items(context, times, &instant);
    if (rf_is_instant(type) || (takes_clocks && type->kind == RF_TIME))
        return RF_OK;
    return rf_refuse(context, times,
                     rf_is_integer(type)
                         ? "dates or timestamps (for seconds, write cast(x * 1000000 as timestamp))"
                     : type->kind == RF_DURATION ? "dates or timestamps (epoch takes a duration)"
                                                 : "dates or timestamps");
}

/* ---- Parts ---- */

static rf_status bind_part(rf_bind_context *context)
{
    const int wanted = context->function->variant;
    RF_TRY(need_times(context, wanted == HOUR || wanted == MINUTE));
    return emit_in_zone(context, 1, rf_type_of(RF_INT64));
}

static inline int64_t part_of(int64_t local, part wanted)
{
    if (wanted == HOUR)
        return rf_floor_mod(local, RF_DAY_SECONDS) / 3600;
    if (wanted == MINUTE)
        return rf_floor_mod(local, 3600) / 60;
    const int64_t days = rf_floor_div(local, RF_DAY_SECONDS);
    if (wanted == WEEKDAY)
        return rf_weekday(days);
    const rf_civil_date date = rf_civil_from_days(days);
    return wanted == YEAR ? date.year : wanted == MONTH ? date.month : date.day;
}

static rf_status run_part(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_zone *zone = call->node->settings;
    const part wanted = (part)call->node->function->variant;
    const bool is_fixed = zone->count == 1;
    const int64_t fixed = rf_zone_offset(zone, 0);
    RF_TRY(rf_make_values(out, call->rows, error));
    int64_t *values = out->values.int64s;
    load_seconds(call->args[0], call->rows, values);
    for (int64_t row = 0, rows = call->rows; row < rows; row++)
        values[row] =
            part_of(values[row] + (is_fixed ? fixed : rf_zone_offset(zone, values[row])), wanted);
    return RF_OK;
}

/* ---- date_trunc ---- */

static rf_status bind_truncation(rf_bind_context *context)
{
    static const char *const parts[] = {"year", "quarter", "month",  "week", "day",
                                        "hour", "minute",  "second", NULL};
    static const rf_type instant = {RF_TIMESTAMP, 8, .unit = RF_MICROS};
    static const char *const numbers[] = {"0", "1", "2", "3", "4", "5", "6", "7"};
    int wanted;
    rf_bound_expr lowered;
    RF_TRY(rf_apply(context, "lower", context->args, 1, &lowered));
    context->args[0].node = lowered.node;
    RF_TRY(rf_need_choice(context, 0, parts, &wanted));
    context->args[0] = context->args[1];
    RF_TRY(rf_make_literal(context, RF_SYNTAX_NUMBER, numbers[wanted], &context->args[1]));
    RF_TRY(need_times(context, false));
    const rf_type *type = rf_leaf_of(&context->args[0]);
    return emit_in_zone(context, 2, type->kind == RF_DATE ? &instant : type);
}

static int64_t first_day(int64_t days, part wanted)
{
    if (wanted == DAY || wanted == WEEK)
        return wanted == DAY ? days : days - (rf_weekday(days) + 6) % 7;
    const rf_civil_date date = rf_civil_from_days(days);
    const int64_t months = wanted == YEAR ? 12 : wanted == QUARTER ? 3 : 1;
    return rf_days_from_civil(
        (rf_civil_date){date.year, (date.month - 1) / months * months + 1, 1});
}

static int64_t start_of(const rf_zone *zone, int64_t time, part wanted)
{
    const int64_t local = time + rf_zone_offset(zone, time);
    if (wanted > DAY)
        return time - rf_floor_mod(local, wanted == HOUR ? 3600 : wanted == MINUTE ? 60 : 1);
    const int64_t midnight =
        first_day(rf_floor_div(local, RF_DAY_SECONDS), wanted) * RF_DAY_SECONDS;
    /* Clocks may have changed since. If they skipped midnight, the day began when they did so. */
    const int64_t after = rf_zone_offset(zone, midnight + RF_DAY_SECONDS);
    if (midnight - after <= time && rf_zone_offset(zone, midnight - after) == after)
        return midnight - after;
    return midnight - rf_zone_offset(zone, midnight - RF_DAY_SECONDS);
}

static rf_status run_truncation(const rf_call *call, rf_column *out, rf_error *error)
{
    const part wanted = (part)call->args[1]->values.int64s[0];
    const int64_t steps = NANOS / rf_time_step(out->type);
    RF_TRY(rf_make_values(out, call->rows, error));
    int64_t *values = out->values.int64s;
    load_seconds(call->args[0], call->rows, values);
    for (int64_t row = 0; row < call->rows; row++)
        if (__builtin_mul_overflow(start_of(call->node->settings, values[row], wanted), steps,
                                   &values[row]) &&
            !rf_column_is_null(out, row))
            return rf_fail(error, RF_INVALID, "date_trunc of %s does not fit %s.",
                           rf_value_show(call->args[0], row).text, rf_type_name(out->type).text);
    return RF_OK;
}

/* ---- epoch ---- */

static rf_status bind_epoch(rf_bind_context *context)
{
    if (!rf_is_temporal(rf_leaf_of(context->args)))
        RF_TRY(need_times(context, true));
    return rf_emit_mapped(context, rf_type_of(RF_FLOAT64), NULL, 0);
}

static rf_status run_epoch(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *times = call->args[0];
    const double step = (double)rf_time_step(times->type);
    const double factor = step > 1e9 ? step / 1e9 : 1, divisor = step > 1e9 ? 1 : 1e9 / step;
    RF_TRY(rf_make_values(out, call->rows, error));
    double *seconds = (double *)out->values.data;
    rf_convert_numbers(rf_storage_kind(times->type), times->values.data, NULL, call->rows,
                       RF_FLOAT64, seconds);
    for (int64_t row = 0, rows = call->rows; row < rows; row++)
        seconds[row] = seconds[row] * factor / divisor;
    return RF_OK;
}

#define PART(wanted) bind_part, run_part, 1, .passes_nulls = true, .variant = (wanted)

const rf_function rf_time_functions[] = {
    {"year", {"t", "zone=null"}, PART(YEAR)},
    {"month", {"t", "zone=null"}, PART(MONTH)},
    {"day", {"t", "zone=null"}, PART(DAY)},
    {"hour", {"t", "zone=null"}, PART(HOUR)},
    {"minute", {"t", "zone=null"}, PART(MINUTE)},
    {"dayofweek", {"t", "zone=null"}, PART(WEEKDAY)},
    {"date_trunc",
     {"part", "t", "zone=null"},
     bind_truncation,
     run_truncation,
     1,
     .passes_nulls = true},
    {"epoch", {"t"}, bind_epoch, run_epoch, 1, .passes_nulls = true},
    {0},
};
