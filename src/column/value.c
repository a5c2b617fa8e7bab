#include "column/value.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "column/decimal.h"
#include "column/numbers.h"

enum { LIMBS = 4, WIDEST = 32 };

int64_t rf_time_step(const rf_type *type)
{
    static const int64_t steps[] = {1000000000, 1000000, 1000, 1};
    return type->kind == RF_DATE ? 86400 * steps[RF_SECONDS] : steps[type->unit];
}

static void negate(uint64_t *limbs)
{
    bool carry = true;
    for (int i = 0; i < LIMBS; i++) {
        limbs[i] = ~limbs[i] + carry;
        carry = carry && limbs[i] == 0;
    }
}

static bool is_zero(const rf_decimal *decimal)
{
    return !(decimal->limbs[0] | decimal->limbs[1] | decimal->limbs[2] | decimal->limbs[3]);
}

bool rf_decimal_push(rf_decimal *decimal, unsigned digit)
{
    rf_uint128 carry = digit;
    for (int i = 0; i < LIMBS; i++) {
        carry += (rf_uint128)decimal->limbs[i] * 10;
        decimal->limbs[i] = (uint64_t)carry;
        carry >>= 64;
    }
    return carry == 0 && decimal->limbs[LIMBS - 1] >> 63 == 0;
}

/* Divides the magnitude by 10, and returns the remainder. */
static unsigned pop_digit(rf_decimal *decimal)
{
    rf_uint128 rest = 0;
    for (int i = LIMBS - 1; i >= 0; i--) {
        rest = rest << 64 | decimal->limbs[i];
        decimal->limbs[i] = (uint64_t)(rest / 10);
        rest %= 10;
    }
    return (unsigned)rest;
}

static rf_conversion rescale(rf_decimal *decimal, int32_t scale)
{
    rf_conversion conversion = RF_EXACT;
    for (; decimal->scale < scale && !is_zero(decimal); decimal->scale++)
        if (!rf_decimal_push(decimal, 0))
            return RF_UNREPRESENTABLE;
    for (; decimal->scale > scale && !is_zero(decimal); decimal->scale--)
        if (pop_digit(decimal))
            conversion = RF_ROUNDED;
    decimal->scale = scale;
    return conversion;
}

static rf_decimal as_decimal(const rf_value *value)
{
    if (value->kind == RF_VALUE_DECIMAL)
        return value->decimal;
    const rf_uint128 size = (rf_uint128)(value->integer < 0 ? -value->integer : value->integer);
    return (rf_decimal){{(uint64_t)size, (uint64_t)(size >> 64)}, 0, value->integer < 0};
}

static rf_value decimal_of(const rf_type *type, const uint8_t *data)
{
    rf_decimal decimal = {.scale = type->scale, .negative = data[type->width - 1] >> 7};
    memset(decimal.limbs, decimal.negative ? 0xff : 0, sizeof decimal.limbs);
    memcpy(decimal.limbs, data, (size_t)type->width);
    if (decimal.negative)
        negate(decimal.limbs);
    return (rf_value){.kind = RF_VALUE_DECIMAL, .decimal = decimal};
}

rf_value rf_value_of(const rf_type *type, const void *data, size_t size)
{
    if (rf_is_bytes(type) || type->kind == RF_FIXED_BINARY) {
        size = rf_is_bytes(type) ? size : (size_t)type->width;
        return (rf_value){.kind = RF_VALUE_BYTES, .bytes = data, .size = size};
    }
    if (type->kind == RF_DECIMAL)
        return decimal_of(type, data);
    if (!rf_is_number(type) && !rf_is_temporal(type))
        return (rf_value){0};
    union {
        uint64_t bits;
        uint16_t half;
        float single;
        double real;
    } raw = {0};
    memcpy(&raw, data, (size_t)type->width);
    rf_value value = {.kind = RF_VALUE_INTEGER, .integer = raw.bits};
    if (rf_is_float(type)) {
        value.kind = RF_VALUE_REAL;
        rf_convert_numbers(type->kind, &raw, NULL, 1, RF_FLOAT64, &value.real);
    } else if (rf_is_signed(type) || rf_is_temporal(type)) {
        assert(type->width > 0);
        const int spare = 64 - 8 * type->width;
        value.integer = (int64_t)(raw.bits << spare) >> spare;
    }
    if (rf_is_temporal(type)) {
        value.kind = RF_VALUE_TIME;
        value.integer *= rf_time_step(type);
    }
    return value;
}

rf_value rf_value_at(const rf_column *column, int64_t row)
{
    const rf_type *type = column->type;
    if (rf_column_is_null(column, row))
        return (rf_value){0};
    const int64_t start = rf_is_bytes(type) ? column->offsets.int64s[row] : row * type->width;
    const int64_t size = rf_is_bytes(type) ? column->offsets.int64s[row + 1] - start : type->width;
    return rf_value_of(type, size ? column->values.data + start : (const uint8_t *)"",
                       (size_t)size);
}

static void write_decimal(rf_decimal decimal, int32_t width, void *out)
{
    if (decimal.negative)
        negate(decimal.limbs);
    memcpy(out, decimal.limbs, (size_t)width);
}

double rf_value_real(const rf_value *value)
{
    if (value->kind != RF_VALUE_DECIMAL)
        return value->kind == RF_VALUE_REAL ? value->real : (double)value->integer;
    const rf_type type = {.kind = RF_DECIMAL,
                          .width = WIDEST,
                          .precision = RF_MAX_DIGITS,
                          .scale = value->decimal.scale};
    uint8_t bytes[WIDEST];
    double real;
    write_decimal(value->decimal, WIDEST, bytes);
    rf_decimals_to_doubles(&type, bytes, 1, &real);
    return real;
}

#define ORDER(a, b) ((a) < (b) ? RF_LESS : (a) > (b) ? RF_GREATER : RF_EQUAL)

static rf_ordering reversed(rf_ordering order)
{
    return order == RF_LESS ? RF_GREATER : order == RF_GREATER ? RF_LESS : order;
}

static rf_ordering order_magnitudes(rf_decimal a, rf_decimal b)
{
    if (a.scale < b.scale && rescale(&a, b.scale) == RF_UNREPRESENTABLE)
        return RF_GREATER;
    if (b.scale < a.scale && rescale(&b, a.scale) == RF_UNREPRESENTABLE)
        return RF_LESS;
    int i = LIMBS - 1;
    while (i > 0 && a.limbs[i] == b.limbs[i])
        i--;
    return ORDER(a.limbs[i], b.limbs[i]);
}

static rf_ordering order_decimals(rf_decimal a, rf_decimal b)
{
    const bool a_below = a.negative && !is_zero(&a), b_below = b.negative && !is_zero(&b);
    if (a_below != b_below)
        return a_below ? RF_LESS : RF_GREATER;
    return a_below ? order_magnitudes(b, a) : order_magnitudes(a, b);
}

static rf_ordering order_with_real(const rf_value *a, double b)
{
    const double rounded = rf_value_real(a);
    if (isnan(rounded) || isnan(b))
        return RF_UNORDERED;
    /* Rounding keeps the order, but may make a large integer equal to its neighbour. */
    if (rounded == b && a->kind == RF_VALUE_INTEGER)
        return ORDER(a->integer, (rf_int128)b);
    return ORDER(rounded, b);
}

rf_ordering rf_value_order(const rf_value *a, const rf_value *b)
{
    if (a->kind == RF_VALUE_NULL || b->kind == RF_VALUE_NULL ||
        (a->kind != b->kind && (a->kind >= RF_VALUE_TIME || b->kind >= RF_VALUE_TIME)))
        return RF_UNORDERED;
    if (a->kind == RF_VALUE_BYTES) {
        const int order = memcmp(a->bytes, b->bytes, a->size < b->size ? a->size : b->size);
        return order ? ORDER(order, 0) : ORDER(a->size, b->size);
    }
    if (b->kind == RF_VALUE_REAL)
        return order_with_real(a, b->real);
    if (a->kind == RF_VALUE_REAL)
        return reversed(order_with_real(b, a->real));
    if (a->kind == RF_VALUE_DECIMAL || b->kind == RF_VALUE_DECIMAL)
        return order_decimals(as_decimal(a), as_decimal(b));
    return ORDER(a->integer, b->integer);
}

static rf_conversion store_integer(rf_int128 integer, const rf_type *type, rf_conversion conversion,
                                   void *out)
{
    const bool sign = rf_is_signed(type) || rf_is_temporal(type);
    const rf_int128 above = (rf_int128)1 << (type->kind == RF_BOOL ? 1 : 8 * type->width - sign);
    if (integer >= above || integer < (sign ? -above : 0))
        return RF_UNREPRESENTABLE;
    memcpy(out, &integer, (size_t)type->width);
    return conversion;
}

static rf_conversion store_whole(const rf_value *value, const rf_type *type, void *out)
{
    if (value->kind == RF_VALUE_INTEGER)
        return store_integer(value->integer, type, RF_EXACT, out);
    if (value->kind == RF_VALUE_REAL) {
        if (!(fabs(value->real) <= 0x1p64))
            return RF_UNREPRESENTABLE;
        const rf_int128 whole = (rf_int128)value->real;
        return store_integer(whole, type, (double)whole == value->real ? RF_EXACT : RF_ROUNDED,
                             out);
    }
    rf_decimal decimal = value->decimal;
    const rf_conversion conversion = rescale(&decimal, 0);
    if (conversion == RF_UNREPRESENTABLE || decimal.limbs[1] || decimal.limbs[2] ||
        decimal.limbs[3])
        return RF_UNREPRESENTABLE;
    const rf_int128 size = decimal.limbs[0];
    return store_integer(decimal.negative ? -size : size, type, conversion, out);
}

static rf_conversion store_float(const rf_value *value, const rf_type *type, void *out)
{
    const double real = rf_value_real(value);
    union {
        uint16_t half;
        float single;
        double real;
    } raw;
    rf_convert_numbers(RF_FLOAT64, &real, NULL, 1, type->kind, &raw);
    const rf_value stored = rf_value_of(type, &raw, 0);
    if (isinf(stored.real) && !isinf(real))
        return RF_UNREPRESENTABLE;
    memcpy(out, &raw, (size_t)type->width);
    return rf_value_order(value, &stored) & (RF_LESS | RF_GREATER) ? RF_ROUNDED : RF_EXACT;
}

static rf_conversion store_decimal(const rf_value *value, const rf_type *type, void *out)
{
    rf_decimal decimal;
    if (value->kind == RF_VALUE_REAL) {
        const double digits = rint(value->real * pow(10, type->scale));
        if (!(fabs(digits) < 0x1p126))
            return RF_UNREPRESENTABLE;
        decimal = as_decimal(&(rf_value){.kind = RF_VALUE_INTEGER, .integer = (rf_int128)digits});
        decimal.scale = type->scale;
    } else {
        decimal = as_decimal(value);
    }
    const rf_decimal above = {.limbs = {1}, .scale = type->scale - type->precision};
    if (rescale(&decimal, type->scale) == RF_UNREPRESENTABLE ||
        order_magnitudes(decimal, above) != RF_LESS)
        return RF_UNREPRESENTABLE;
    write_decimal(decimal, type->width, out);
    const rf_value stored = {.kind = RF_VALUE_DECIMAL, .decimal = decimal};
    return rf_value_order(value, &stored) == RF_EQUAL ? RF_EXACT : RF_ROUNDED;
}

rf_conversion rf_value_store(const rf_value *value, const rf_type *type, void *out)
{
    if (value->kind == RF_VALUE_TIME && rf_is_temporal(type)) {
        const int64_t step = rf_time_step(type);
        const rf_int128 rest = value->integer % step;
        return store_integer(value->integer / step - (rest < 0), type, rest ? RF_ROUNDED : RF_EXACT,
                             out);
    }
    if (value->kind == RF_VALUE_BYTES && type->kind == RF_FIXED_BINARY &&
        value->size == (size_t)type->width) {
        memcpy(out, value->bytes, value->size);
        return RF_EXACT;
    }
    if (value->kind == RF_VALUE_NULL || value->kind >= RF_VALUE_TIME)
        return RF_UNREPRESENTABLE;
    if (rf_is_float(type))
        return store_float(value, type, out);
    if (type->kind == RF_DECIMAL)
        return store_decimal(value, type, out);
    return rf_is_number(type) ? store_whole(value, type, out) : RF_UNREPRESENTABLE;
}

static void show_bytes(const rf_value *value, char *text, size_t room)
{
    const size_t shown = value->size < room - 6 ? value->size : room - 6;
    *text++ = '\'';
    for (size_t i = 0; i < shown; i++)
        *text++ = (char)(value->bytes[i] >= ' ' && value->bytes[i] <= '~' ? value->bytes[i] : '?');
    snprintf(text, 5, "%s'", shown < value->size ? "..." : "");
}

rf_value_text rf_value_show(const rf_column *column, int64_t row)
{
    rf_value_text out = {"null"};
    rf_value value = rf_value_at(column, row);
    if (value.kind == RF_VALUE_TIME)
        value.integer /= rf_time_step(column->type);
    if (value.kind == RF_VALUE_BYTES)
        show_bytes(&value, out.text, sizeof out.text);
    else if (value.kind == RF_VALUE_REAL || value.kind == RF_VALUE_DECIMAL)
        snprintf(out.text, sizeof out.text, "%.*g", column->type->width < 8 ? 7 : 15,
                 rf_value_real(&value));
    else if (value.kind != RF_VALUE_NULL)
        snprintf(out.text, sizeof out.text, "%s%" PRIu64, value.integer < 0 ? "-" : "",
                 as_decimal(&value).limbs[0]);
    return out;
}
