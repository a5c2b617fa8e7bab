#include "parquet/convert.h"

#include "base/math.h"
#include "parquet/kernels.h"

#define JULIAN_DAY_OF_1970 INT64_C(2440588)
#define NANOS_A_DAY INT64_C(86400000000000)

static void narrow(const uint8_t *stored, int64_t count, size_t width, uint8_t *out)
{
    if (width == 1)
        for (int64_t i = 0; i < count; i++)
            out[i] = (uint8_t)rf_load_u32(stored + 4 * i);
    else
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)out)[i] = (uint16_t)rf_load_u32(stored + 4 * i);
}

static rf_status from_int96(const uint8_t *stored, int64_t count, const rf_leaf *leaf, uint8_t *out,
                            rf_error *error)
{
    static const int64_t steps[] = {1000000000, 1000000, 1000, 1};
    const rf_type *type = leaf->type;
    const int64_t step = steps[type->unit];
    for (int64_t i = 0; i < count; i++, stored += 12, out += type->width) {
        const int64_t days = (int32_t)rf_load_u32(stored + 8) - JULIAN_DAY_OF_1970;
        const int64_t nanos = (int64_t)rf_load_u64(stored);
        const rf_int128 time = (rf_int128)days * (NANOS_A_DAY / step) +
                               (step == 1 ? nanos : nanos / step - (nanos % step < 0));
        if (type->width == sizeof time)
            memcpy(out, &time, sizeof time);
        else if (time >= INT64_MIN && time <= INT64_MAX)
            *(int64_t *)out = (int64_t)time;
        else
            return rf_fail(
                error, RF_UNSUPPORTED,
                "an INT96 timestamp near the year %lld overflows nanoseconds, which "
                "reach from 1677 to 2262. Read it in microseconds: open the dataset with "
                "cast(%s as timestamp) among its columns, or with schema={\"%s\": "
                "\"timestamp[us]\"}.",
                (long long)(1970 + days * 400 / 146097), leaf->path, leaf->path);
    }
    return RF_OK;
}

static void from_integers(const uint8_t *stored, int64_t count, size_t stored_width, size_t width,
                          int64_t *out)
{
    for (int64_t i = 0; i < count; i++, stored += stored_width) {
        const int64_t value =
            stored_width == 4 ? (int32_t)rf_load_u32(stored) : (int64_t)rf_load_u64(stored);
        *out++ = value;
        for (size_t word = 1; word < width / 8; word++)
            *out++ = value < 0 ? -1 : 0;
    }
}

static rf_status from_big_endian(rf_slice stored, size_t width, uint8_t *out, rf_error *error)
{
    if (width == sizeof(rf_int128) && stored.size > 0 && stored.size <= width) {
        const rf_uint128 leading = (rf_uint128)__builtin_bswap64(rf_load_u64(stored.data)) << 64 |
                                   __builtin_bswap64(rf_load_u64(stored.data + 8));
        const rf_int128 value = (rf_int128)leading >> 8 * (width - stored.size);
        memcpy(out, &value, sizeof value);
        return RF_OK;
    }
    const uint8_t sign = stored.size > 0 && stored.data[0] >= 0x80 ? 0xff : 0;
    const size_t kept = stored.size < width ? stored.size : width;
    memset(out, sign, width);
    for (size_t i = 0; i < kept; i++)
        out[i] = stored.data[stored.size - 1 - i];
    bool fits = (out[width - 1] ^ sign) < 0x80;
    for (size_t i = 0; i < stored.size - kept; i++)
        fits &= stored.data[i] == sign;
    if (!fits)
        return rf_fail(error, RF_DAMAGED, "a decimal has more digits than its type allows.");
    return RF_OK;
}

rf_status rf_convert_fixed(const rf_leaf *leaf, const uint8_t *stored, int64_t count, uint8_t *out,
                           rf_error *error)
{
    const size_t stored_width = (size_t)leaf->width;
    const size_t width = (size_t)leaf->type->width;
    switch (leaf->conversion) {
    case RF_CONVERT_NONE:
        memcpy(out, stored, (size_t)count * width);
        break;
    case RF_CONVERT_NARROW:
        narrow(stored, count, width, out);
        break;
    case RF_CONVERT_INT96:
        return from_int96(stored, count, leaf, out, error);
    case RF_CONVERT_INT_DECIMAL:
        from_integers(stored, count, stored_width, width, (int64_t *)out);
        break;
    case RF_CONVERT_BYTES_DECIMAL:
        for (; count > 0; count--, stored += stored_width, out += width)
            RF_TRY(from_big_endian((rf_slice){stored, stored_width}, width, out, error));
        break;
    case RF_CONVERT_NULL:
        break;
    }
    return RF_OK;
}

rf_status rf_convert_strings(const rf_leaf *leaf, const rf_slice *strings, int64_t count,
                             uint8_t *out, rf_error *error)
{
    const size_t width = (size_t)leaf->type->width;
    for (int64_t i = 0; i < count; i++, out += width) {
        if (leaf->conversion == RF_CONVERT_BYTES_DECIMAL)
            RF_TRY(from_big_endian(strings[i], width, out, error));
        else if (strings[i].size == width)
            memcpy(out, strings[i].data, width);
        else
            return rf_fail(error, RF_DAMAGED, "a value has %zu bytes, but its type has %zu.",
                           strings[i].size, width);
    }
    return RF_OK;
}
