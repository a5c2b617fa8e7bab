/* A wrong bound would lose rows, and a missing one only costs time, so doubt gives no bound. */
#include "parquet/statistics.h"

#include <string.h>

static bool is_stored_as_bytes(const rf_leaf *leaf)
{
    return leaf->physical == RF_PHYSICAL_BYTES || leaf->physical == RF_PHYSICAL_FIXED;
}

static bool is_unsigned(const rf_type *type)
{
    return rf_is_integer(type) && !rf_is_signed(type);
}

static bool same_bytes(rf_slice a, rf_slice b)
{
    return a.data && b.data && a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/* Whether the claimed bounds were found in the order of the leaf's type. */
static bool is_ordered(const rf_footer *footer, const rf_leaf *leaf, const rf_claims *claims)
{
    const bool bytes = is_stored_as_bytes(leaf);
    if (leaf->order == RF_ORDER_UNKNOWN || (bytes && footer->quirks.garbled_bytes) ||
        (leaf->order == RF_ORDER_IEEE_TOTAL && !rf_is_float(leaf->type)))
        return false;
    if (!bytes && !is_unsigned(leaf->type))
        return true; /* Every writer has compared these as signed numbers. */
    if (leaf->type->kind == RF_DECIMAL && footer->quirks.wrong_decimal_bounds)
        return false;
    const bool stated =
        !claims->signed_order && !footer->quirks.signed_bounds && leaf->order != RF_ORDER_UNSTATED;
    return stated || same_bytes(claims->min, claims->max);
}

/* Widens a little-endian number by its sign, or fails to narrow it without loss. */
static bool resize(uint8_t *number, size_t size, size_t width, bool is_signed)
{
    const size_t kept = size < width ? size : width;
    const uint8_t fill = is_signed && number[kept - 1] >= 0x80 ? 0xff : 0;
    for (size_t i = kept; i < size; i++) {
        if (number[i] != fill)
            return false;
    }
    memset(number + kept, fill, width - kept);
    return true;
}

static rf_bound convert(const rf_leaf *leaf, rf_slice stored)
{
    const rf_type *type = leaf->type;
    const size_t stored_width = leaf->physical == RF_PHYSICAL_BOOLEAN ? 1 : (size_t)leaf->width;
    if (!stored.data || (leaf->physical != RF_PHYSICAL_BYTES && stored.size != stored_width))
        return (rf_bound){0};
    if (rf_is_bytes(type) || type->kind == RF_FIXED_BINARY)
        return (rf_bound){.known = true, .size = stored.size, .bytes = stored.data};
    rf_bound bound = {.size = (size_t)type->width};
    if (stored.size == 0 || stored.size > sizeof bound.flat)
        return (rf_bound){0};
    const bool reversed = leaf->conversion == RF_CONVERT_BYTES_DECIMAL;
    for (size_t i = 0; i < stored.size; i++)
        bound.flat[i] = stored.data[reversed ? stored.size - 1 - i : i];
    bound.known = resize(bound.flat, stored.size, bound.size, !is_unsigned(type)) &&
                  (type->kind != RF_BOOL || bound.flat[0] <= 1);
    return bound;
}

static uint64_t float_magnitude(const rf_bound *bound)
{
    uint64_t bits = 0;
    memcpy(&bits, bound->flat, bound->size);
    return bits & ~(UINT64_C(1) << (8 * bound->size - 1));
}

static bool is_nan(const rf_bound *bound)
{
    const uint64_t infinity = bound->size == 2   ? 0x7c00
                              : bound->size == 4 ? 0x7f800000
                                                 : UINT64_C(0x7ff0000000000000);
    return bound->known && float_magnitude(bound) > infinity;
}

static void settle_floats(rf_leaf_bounds *bounds)
{
    /* Comparing with NaN spoils both bounds in older writers. */
    if (is_nan(&bounds->min) || is_nan(&bounds->max)) {
        bounds->min = bounds->max = (rf_bound){0};
        bounds->may_have_nans = true;
    }
    if (bounds->min.known && float_magnitude(&bounds->min) == 0)
        bounds->min.flat[bounds->min.size - 1] = 0x80;
    if (bounds->max.known && float_magnitude(&bounds->max) == 0)
        bounds->max.flat[bounds->max.size - 1] = 0;
}

static int compare(const rf_type *type, const rf_bound *a, const rf_bound *b)
{
    if (a->bytes) {
        const int order = memcmp(a->bytes, b->bytes, a->size < b->size ? a->size : b->size);
        return order ? order : (a->size > b->size) - (a->size < b->size);
    }
    const size_t top = a->size - 1;
    const bool a_negative = !is_unsigned(type) && a->flat[top] >= 0x80;
    const bool b_negative = !is_unsigned(type) && b->flat[top] >= 0x80;
    if (a_negative != b_negative)
        return a_negative ? -1 : 1;
    for (size_t i = a->size; i-- > 0;) {
        if (a->flat[i] != b->flat[i]) /* A float is a sign and a magnitude. */
            return (a->flat[i] < b->flat[i]) != (a_negative && rf_is_float(type)) ? -1 : 1;
    }
    return 0;
}

void rf_bounds_from(const rf_footer *footer, const rf_leaf *leaf, const rf_claims *claims,
                    rf_leaf_bounds *bounds)
{
    const bool floats = rf_is_float(leaf->type);
    *bounds =
        (rf_leaf_bounds){.may_have_nulls = true, .may_have_values = true, .may_have_nans = floats};
    if (leaf->max_repetition > 0 || leaf->type->kind == RF_NULL)
        return;
    const bool has_bounds = claims->min.size > 0 || claims->max.size > 0;
    /* Writers also differ on whether a null struct counts as a null of its fields. */
    const bool may_miss_nulls = leaf->max_definition > 1 || (footer->quirks.uncounted_nulls &&
                                                             leaf->physical == RF_PHYSICAL_BYTES);
    bounds->may_have_nulls =
        leaf->max_definition > 0 && (claims->null_count != 0 || may_miss_nulls);
    bounds->may_have_values =
        leaf->max_definition == 0 || claims->null_count != claims->rows || has_bounds;
    bounds->may_have_nans = floats && bounds->may_have_values && claims->nan_count != 0;
    if (!bounds->may_have_values || !is_ordered(footer, leaf, claims))
        return;
    bounds->min = convert(leaf, claims->min);
    bounds->max = convert(leaf, claims->max);
    if (floats)
        settle_floats(bounds);
    if (bounds->min.known && bounds->max.known &&
        compare(leaf->type, &bounds->min, &bounds->max) > 0)
        bounds->min = bounds->max = (rf_bound){0};
}

void rf_chunk_bounds(const rf_footer *footer, const rf_chunk *chunk, rf_leaf_bounds *bounds)
{
    rf_claims claims = {.rows = chunk->rows, .null_count = chunk->null_count, .nan_count = -1};
    rf_slice old_min = {0}, old_max = {0};
    rf_thrift in = rf_thrift_over(chunk->statistics.data, chunk->statistics.size);
    for (rf_thrift_field field = {0}; rf_thrift_next(&in, &field);) {
        if (field.id == 1)
            old_max = rf_thrift_binary(&in, field.type);
        else if (field.id == 2)
            old_min = rf_thrift_binary(&in, field.type);
        else if (field.id == 5)
            claims.max = rf_thrift_binary(&in, field.type);
        else if (field.id == 6)
            claims.min = rf_thrift_binary(&in, field.type);
        else if (field.id == 9 && field.type == RF_THRIFT_I64)
            claims.nan_count = rf_thrift_zigzag(&in);
        else
            rf_thrift_skip(&in, field.type);
    }
    if (!claims.min.data && !claims.max.data) {
        claims.min = old_min;
        claims.max = old_max;
        claims.signed_order = true;
    }
    if (footer->quirks.category_bounds && rf_chunk_has_dictionary(chunk))
        claims.min = claims.max = (rf_slice){0};
    rf_bounds_from(footer, chunk->leaf, &claims, bounds);
}
