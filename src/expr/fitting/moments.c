/* A double is an integer of 53 bits, shifted left by its place, in units of 2^-1074. Each number is
 * cut into digits at the same places, so dropping a low digit drops the same parts in any order. */
#include "expr/fitting/moments.h"

#include <math.h>

#include "expr/fitting/reals.h"

enum { BLOCK = 2048, FRACTION_BITS = 52, UNIT_EXPONENT = -1074 };

static inline int place_of(uint64_t bits)
{
    const int exponent = (int)(bits >> FRACTION_BITS & 2047);
    return exponent - (exponent > 0);
}

/* Which digit `squares[0]` is: two below the first of the largest square's three. */
static int lowest_square_digit(const rf_moments *moments)
{
    return place_of(rf_real_bits(fmax(-moments->least, moments->greatest))) / 32 - 2;
}

/* Adds `count` digits, of which the first is number `first` in `to`. Those below 0 are dropped. */
static inline void add_digits(rf_int128 *to, int first, const rf_int128 *digits, int count)
{
    for (int i = 0; i < count; i++)
        if (first + i >= 0)
            to[first + i] += digits[i];
}

static void add_sums(rf_moments *moments, const double *reals, int64_t count)
{
    const int lowest = lowest_square_digit(moments);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = rf_real_bits(reals[i]);
        const int place = place_of(bits);
        const int64_t size = (int64_t)((bits << 1 >> 1) - ((uint64_t)place << FRACTION_BITS));
        const rf_int128 value =
            (rf_int128)(bits >> 63 ? -size : size) * (UINT64_C(1) << place % 64);
        add_digits(moments->sum, place / 64, (rf_int128[]){(uint64_t)value, value >> 64}, 2);

        const rf_uint128 square = (rf_uint128)(uint64_t)size * (uint64_t)size;
        const uint64_t shift = UINT64_C(1) << 2 * place % 64;
        const rf_uint128 low = (rf_uint128)(uint64_t)square * shift;
        const rf_uint128 high = (square >> 64) * shift + (low >> 64);
        add_digits(moments->squares, place / 32 - lowest,
                   (rf_int128[]){(uint64_t)low, (uint64_t)high, (uint64_t)(high >> 64)}, 3);
    }
}

static void widen(rf_moments *moments, int64_t count, double least, double greatest)
{
    if (count == 0)
        return;
    const int before = lowest_square_digit(moments);
    moments->least = moments->count ? fmin(moments->least, least) : least;
    moments->greatest = moments->count ? fmax(moments->greatest, greatest) : greatest;
    moments->count += count;
    const int dropped = lowest_square_digit(moments) - before;
    for (int i = 0; i < RF_SQUARE_DIGITS; i++)
        moments->squares[i] = i + dropped < RF_SQUARE_DIGITS ? moments->squares[i + dropped] : 0;
}

void rf_moments_add(rf_moments *moments, const rf_column *column, bool sums)
{
    double reals[BLOCK];
    for (int64_t row = 0; row < column->length; row += BLOCK) {
        const int64_t count =
            rf_read_reals(column, row, rf_min(BLOCK, column->length - row), reals);
        double least = INFINITY, greatest = -INFINITY;
        for (int64_t i = 0; i < count; i++) {
            least = reals[i] < least ? reals[i] : least;
            greatest = reals[i] > greatest ? reals[i] : greatest;
        }
        widen(moments, count, least, greatest);
        if (sums)
            add_sums(moments, reals, count);
    }
}

void rf_moments_merge(rf_moments *moments, const rf_moments *other)
{
    widen(moments, other->count, other->least, other->greatest);
    add_digits(moments->sum, 0, other->sum, RF_SUM_DIGITS);
    add_digits(moments->squares, lowest_square_digit(other) - lowest_square_digit(moments),
               other->squares, RF_SQUARE_DIGITS);
}

/* ---- Results ---- */

/* Multiplies by `factor`, and carries until all digits but the last are from 0 to 2^64 - 1. */
static void multiply(rf_int128 *digits, int count, int64_t factor)
{
    rf_int128 carry = 0;
    for (int i = 0; i < count; i++) {
        carry += digits[i] * factor;
        digits[i] = i + 1 < count ? (uint64_t)carry : carry;
        carry >>= 64;
    }
}

static void divide(rf_int128 *digits, int count, int64_t divisor)
{
    rf_int128 rest = 0;
    for (int i = count - 1; i >= 0; i--) {
        rest = (rest << 64) + digits[i];
        digits[i] = rest / divisor;
        rest %= divisor;
    }
}

/* The number, rounded, as the result times 2 to an even `*exponent`. */
static double rounded(const rf_int128 *digits, int count, int *exponent)
{
    while (count > 2 && digits[count - 1] == 0)
        count--;
    rf_uint128 leading = (rf_uint128)digits[count - 1] << 64 | (uint64_t)digits[count - 2];
    for (int i = 0; i < count - 2; i++)
        leading |= digits[i] != 0; /* Breaks a tie. */
    *exponent = 64 * (count - 2);
    return (double)leading;
}

/* Makes the digits those of the magnitude, and returns the sign. */
static int remove_sign(rf_int128 *digits, int count)
{
    multiply(digits, count, 1);
    const int sign = digits[count - 1] < 0 ? -1 : 1;
    multiply(digits, count, sign);
    return sign;
}

double rf_moments_mean(const rf_moments *moments)
{
    if (moments->count == 0 || isinf(moments->least) || isinf(moments->greatest))
        return moments->count ? NAN : 0;
    rf_moments copy = *moments;
    const int sign = remove_sign(copy.sum, RF_SUM_DIGITS);
    divide(copy.sum, RF_SUM_DIGITS, copy.count);
    int exponent;
    const double mean = sign * rounded(copy.sum, RF_SUM_DIGITS, &exponent);
    return ldexp(mean, exponent + UNIT_EXPONENT);
}

/* The variance is (count * squares - sum^2) / count^2. */
double rf_moments_deviation(const rf_moments *moments)
{
    enum { DIGITS = RF_SQUARE_DIGITS + 3 };
    if (moments->count == 0 || isinf(moments->least) || isinf(moments->greatest))
        return moments->count ? NAN : 0;
    const int lowest = lowest_square_digit(moments);
    rf_moments copy = *moments;
    rf_int128 variance[DIGITS] = {0};
    add_digits(variance, 0, copy.squares, RF_SQUARE_DIGITS);
    remove_sign(variance, DIGITS);
    multiply(variance, DIGITS, copy.count);
    remove_sign(copy.sum, RF_SUM_DIGITS);
    for (int i = 0; i < RF_SUM_DIGITS; i++) {
        for (int j = 0; j < RF_SUM_DIGITS; j++) {
            const rf_uint128 part = (rf_uint128)copy.sum[i] * (uint64_t)copy.sum[j];
            const rf_int128 digits[] = {-(rf_int128)(uint64_t)part, -(rf_int128)(part >> 64)};
            add_digits(variance, i + j - lowest, digits, part ? 2 : 0);
        }
    }
    remove_sign(variance, DIGITS);
    divide(variance, DIGITS, copy.count);
    divide(variance, DIGITS, copy.count);
    int exponent;
    const double root = sqrt(rounded(variance, DIGITS, &exponent));
    return ldexp(root, exponent / 2 + 32 * lowest + UNIT_EXPONENT);
}
