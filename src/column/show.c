/* One function for each family of types. Nothing here is on a hot path. */
#include "column/show.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/calendar.h"
#include "base/json.h"

enum { SECONDS_A_DAY = 86400, MAX_DECIMAL_BYTES = 32, MAX_DECIMAL_DIGITS = 78 };

static const int64_t TICKS_A_SECOND[] = {1, 1000, 1000000, 1000000000};
static const char *const UNIT_NAMES[] = {"s", "ms", "us", "ns"};

static uint64_t unsigned_at(const uint8_t *value, int32_t width)
{
    uint64_t bits = 0;
    memcpy(&bits, value, (size_t)width);
    return bits;
}

static int64_t signed_at(const uint8_t *value, int32_t width)
{
    const uint64_t sign = (uint64_t)1 << (8 * width - 1);
    return (int64_t)((unsigned_at(value, width) ^ sign) - sign);
}

static double float_at(const uint8_t *value, int32_t width)
{
    if (width == 2) {
        const int bits = (int)unsigned_at(value, 2), exponent = bits >> 10 & 31, rest = bits & 1023;
        const double finite = exponent ? ldexp(1024 + rest, exponent - 25) : ldexp(rest, -24);
        return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : rest ? NAN : INFINITY);
    }
    union {
        float narrow;
        double wide;
    } number;
    memcpy(&number, value, (size_t)width);
    return width == 4 ? number.narrow : number.wide;
}

static void show_float(rf_builder *json, double number)
{
    if (isfinite(number))
        rf_json_add_number(json, number);
    else
        rf_builder_print(json, "\"%s\"", isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
}

/* Divides `*value` by `divisor`, rounding down, and returns the remainder. */
static int64_t split_off(int64_t *value, int64_t divisor)
{
    const int64_t rest = *value % divisor;
    *value = *value / divisor - (rest < 0);
    return rest < 0 ? rest + divisor : rest;
}

static void add_date(rf_builder *json, int64_t days_since_1970)
{
    const rf_civil_date date = rf_civil_from_days(days_since_1970);
    rf_builder_print(json, "%04" PRId64 "-%02d-%02d", date.year, (int)date.month, (int)date.day);
}

static void add_clock(rf_builder *json, const rf_type *type, int64_t ticks)
{
    const int64_t fraction = split_off(&ticks, TICKS_A_SECOND[type->unit]);
    const int second = (int)split_off(&ticks, SECONDS_A_DAY);
    if (type->kind == RF_TIMESTAMP) {
        add_date(json, ticks);
        rf_builder_print(json, "T");
    }
    rf_builder_print(json, "%02d:%02d:%02d", second / 3600, second / 60 % 60, second % 60);
    if (fraction)
        rf_builder_print(json, ".%0*" PRId64, 3 * (int)type->unit, fraction);
    if (type->zone)
        rf_builder_print(json, "Z");
}

static void show_temporal(rf_builder *json, const rf_type *type, int64_t value)
{
    rf_builder_print(json, "\"");
    if (type->kind == RF_DATE)
        add_date(json, value);
    else if (type->kind == RF_DURATION)
        rf_builder_print(json, "%" PRId64 " %s", value, UNIT_NAMES[type->unit]);
    else
        add_clock(json, type, value);
    rf_builder_print(json, "\"");
}

/* Divides a little-endian number by ten, and returns the remainder. */
static int split_digit(uint8_t *number, int32_t width)
{
    int rest = 0;
    for (int32_t i = width; i-- > 0;) {
        const int part = rest * 256 + number[i];
        number[i] = (uint8_t)(part / 10);
        rest = part % 10;
    }
    return rest;
}

static void show_decimal(rf_builder *json, const rf_type *type, const uint8_t *value)
{
    const bool negative = value[type->width - 1] >> 7;
    uint8_t magnitude[MAX_DECIMAL_BYTES];
    for (int32_t i = 0, carry = negative; i < type->width; i++, carry >>= 8) {
        carry += negative ? 255 - value[i] : value[i];
        magnitude[i] = (uint8_t)carry;
    }
    char digits[MAX_DECIMAL_DIGITS + 1] = {0};
    for (int i = MAX_DECIMAL_DIGITS; i-- > 0;)
        digits[i] = (char)('0' + split_digit(magnitude, type->width));

    const bool has_point = type->scale > 0 && type->scale < MAX_DECIMAL_DIGITS;
    const int point = MAX_DECIMAL_DIGITS - (has_point ? type->scale : 0);
    int first = 0;
    while (first < point - 1 && digits[first] == '0')
        first++;
    rf_builder_print(json, "\"%s%.*s", negative ? "-" : "", point - first, digits + first);
    if (has_point)
        rf_builder_print(json, ".%s", digits + point);
    else if (type->scale != 0)
        rf_builder_print(json, "e%" PRId64, -(int64_t)type->scale);
    rf_builder_print(json, "\"");
}

static void show_bytes(rf_builder *json, const rf_column *column, int64_t first, int64_t stop)
{
    if (column->type->kind == RF_STRING) {
        const uint8_t *bytes = stop > first ? column->values.data + first : NULL;
        rf_json_add_string(json, (const char *)bytes, (size_t)(stop - first));
        return;
    }
    rf_builder_print(json, "\"0x");
    for (int64_t i = first; i < stop; i++)
        rf_builder_print(json, "%02x", column->values.data[i]);
    rf_builder_print(json, "\"");
}

static void show_flat(rf_builder *json, const rf_type *type, const uint8_t *value)
{
    if (type->kind == RF_BOOL)
        rf_builder_print(json, "%s", *value ? "true" : "false");
    else if (rf_is_signed(type))
        rf_builder_print(json, "%" PRId64, signed_at(value, type->width));
    else if (rf_is_integer(type))
        rf_builder_print(json, "%" PRIu64, unsigned_at(value, type->width));
    else if (rf_is_float(type))
        show_float(json, float_at(value, type->width));
    else if (rf_is_temporal(type))
        show_temporal(json, type, signed_at(value, type->width));
    else
        show_decimal(json, type, value);
}

static void show_items(rf_builder *json, const rf_column *items, int64_t first, int64_t stop)
{
    rf_builder_print(json, "[");
    for (int64_t i = first; i < stop; i++) {
        rf_builder_print(json, "%s", i > first ? "," : "");
        rf_show_value(json, items, i);
    }
    rf_builder_print(json, "]");
}

static void show_fields(rf_builder *json, const rf_column *column, int64_t row)
{
    rf_builder_print(json, "{");
    for (int32_t i = 0; i < column->type->field_count; i++) {
        const char *name = column->type->fields[i].name;
        rf_builder_print(json, "%s", i > 0 ? "," : "");
        rf_json_add_string(json, name, strlen(name));
        rf_builder_print(json, ":");
        rf_show_value(json, &column->children[i], row);
    }
    rf_builder_print(json, "}");
}

void rf_show_value(rf_builder *json, const rf_column *column, int64_t row)
{
    const rf_type *type = column->type;
    const int64_t *offsets = column->offsets.int64s;
    if (type->kind == RF_NULL || rf_column_is_null(column, row))
        rf_builder_print(json, "null");
    else if (type->kind == RF_STRUCT)
        show_fields(json, column, row);
    else if (type->kind == RF_FIXED_LIST)
        show_items(json, column->children, row * type->list_size, (row + 1) * type->list_size);
    else if (rf_is_list(type))
        show_items(json, column->children, offsets[row], offsets[row + 1]);
    else if (type->kind == RF_FIXED_BINARY)
        show_bytes(json, column, row * type->width, (row + 1) * type->width);
    else if (rf_is_bytes(type))
        show_bytes(json, column, offsets[row], offsets[row + 1]);
    else
        show_flat(json, type, column->values.data + row * type->width);
}
