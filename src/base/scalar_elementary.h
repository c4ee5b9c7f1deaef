// Elementary functions without branches or tables, so that loops over them are vectorised. Each
// reduces its argument and sums a Taylor series. One that does not cover its argument gives NaN,
// and the caller then asks the C library. With `single`, the series is only as long as a result in
// float32 needs. tests/unit/test_elementary.c measures the errors.
//
// glibc's own vector functions allow four units in the last place, differ between processors, and
// are mostly newer than the oldest glibc that lapipe builds on.
#pragma once

#include "base/scalar_block.h"

#include <float.h>
#include <math.h>
#include <string.h>

// The high parts are short, so that their products with whole numbers are exact.
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define QUARTER_PI_LOW 0x1.1a62633145c07p-55 // what M_PI_4 lacks

// Adding this rounds to a whole number, which is then in the low bits of the sum.
#define ROUNDER 0x1.8p52

// A number as an unevaluated sum.
typedef struct DoubleDouble {
    double high, low;
} DoubleDouble;

ALWAYS_INLINE uint64_t real_bits(double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

ALWAYS_INLINE double real_of_bits(uint64_t bits) {
    double value = 0;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

// Exact if `a` is 0 or has no smaller exponent than `b`.
ALWAYS_INLINE DoubleDouble fast_two_sum(double a, double b) {
    return (DoubleDouble){a + b, (a - (a + b)) + b};
}

// The product of two of these is exact.
ALWAYS_INLINE double leading_26_bits(double value) {
    return real_of_bits(real_bits(value) >> 27 << 27);
}

ALWAYS_INLINE bool is_positive_normal(double value) {
    return (value >= DBL_MIN) & (value <= DBL_MAX);
}

// 2^k for a whole k from -1022 to 1023.
ALWAYS_INLINE double power_of_two(double k) {
    return real_of_bits(real_bits(k + (ROUNDER + 1023)) << 52);
}

// floor(log2(value)) of a positive normal number.
ALWAYS_INLINE double binary_exponent(double value) {
    return real_of_bits(real_bits(value) >> 52 | real_bits(ROUNDER)) - (ROUNDER + 1023);
}

// Of an even number of terms. The even and the odd powers are summed apart, to halve the latency.
ALWAYS_INLINE double polynomial(double x, const double *coefficients, int terms) {
    double even = coefficients[terms - 2];
    double odd = coefficients[terms - 1];
#pragma GCC unroll 8
    for (int i = terms - 4; i >= 0; i -= 2) {
        even = even * (x * x) + coefficients[i];
        odd = odd * (x * x) + coefficients[i + 1];
    }
    return even + odd * x;
}

// Gives r, with exp(x.high + x.low) = 2^k (1 + r).
ALWAYS_INLINE DoubleDouble reduced_expm1(DoubleDouble x, bool single, double *k) {
    static const double series[] = {1. / 2,       1. / 6,        1. / 24,        1. / 120,
                                    1. / 720,     1. / 5040,     1. / 40320,     1. / 362880,
                                    1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    *k = (x.high * M_LOG2E + ROUNDER) - ROUNDER;
    double high = x.high - *k * LN2_HIGH;
    double low = x.low - *k * LN2_LOW;
    double r = high + low;
    return (DoubleDouble){high, low + r * r * polynomial(r, series, single ? 8 : 12)};
}

// Covers every argument.
ALWAYS_INLINE double exp_of_sum(DoubleDouble x, bool single) {
    // Results that are 0 are not computed, since an underflow takes a processor a hundred cycles.
    bool vanishes = x.high < (single ? -104 : -746);
    x.high = vanishes ? 0 : x.high > (single ? 89 : 710) ? (single ? 89 : 710) : x.high;
    double k = 0;
    DoubleDouble r = reduced_expm1(x, single, &k);
    DoubleDouble sum = fast_two_sum(1, r.high);
    double half = (k / 2 + ROUNDER) - ROUNDER;
    double result =
        single ? (sum.high + r.low) * power_of_two(k)
               : (sum.high + (sum.low + r.low)) * power_of_two(half) * power_of_two(k - half);
    return vanishes ? 0 : result;
}

ALWAYS_INLINE double quick_exp(double x, bool single) {
    return exp_of_sum((DoubleDouble){x, 0}, single);
}

ALWAYS_INLINE double quick_expm1(double x, bool single) {
    double k = 0;
    DoubleDouble r = reduced_expm1((DoubleDouble){x < -40 ? -40 : x, 0}, single, &k);
    double scale = power_of_two(k);
    DoubleDouble sum = fast_two_sum(scale - 1, scale * r.high);
    double lost = (scale - (scale - 1)) - 1; // where the scale is too large to take 1 from
    double result = sum.high + ((sum.low + lost) + scale * r.low);
    return x < 700 ? copysign(result, x) : NAN;
}

ALWAYS_INLINE double quick_tanh(double x, bool single) {
    double grown = quick_expm1(fabs(x) > 20 ? 40 : 2 * fabs(x), single);
    return copysign(grown / (grown + 2), x);
}

// Gives m from sqrt(1/2) to sqrt(2), with x = 2^k m.
ALWAYS_INLINE double reduced_for_log(double x, double *k) {
    uint64_t shifted = real_bits(x) + (real_bits(1) - real_bits(M_SQRT1_2));
    *k = binary_exponent(real_of_bits(shifted));
    return real_of_bits((shifted << 12 >> 12) + real_bits(M_SQRT1_2));
}

// log((1 + s) / (1 - s)) / s - 2.
ALWAYS_INLINE double log_series(double s, bool single) {
    static const double series[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                                    2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
    return s * s * polynomial(s * s, series, single ? 6 : 10);
}

// log(x) + small. The leading terms f - f^2 / 2 are kept clear of the division's rounding.
ALWAYS_INLINE double log_plus(double x, double small, bool single) {
    double k = 0;
    double f = reduced_for_log(x, &k) - 1;
    double s = f / (2 + f);
    double second = f * f / 2;
    double rest = s * (second + log_series(s, single)) + (k * LN2_LOW + small);
    double result = k * LN2_HIGH + (f - (second - rest));
    return is_positive_normal(x) ? result : NAN;
}

ALWAYS_INLINE double quick_log(double x, bool single) {
    return log_plus(x, 0, single);
}

ALWAYS_INLINE double quick_log1p(double x, bool single) {
    double sum = 1 + x;
    return copysign(log_plus(sum, (x - (sum - 1)) / sum, single), x);
}

// Of a positive normal number, to about 60 bits, with 26 of them in the high part.
ALWAYS_INLINE DoubleDouble precise_log(double x, bool single) {
    double k = 0;
    double m = reduced_for_log(x, &k);
    // s = (m - 1) / (m + 1)
    double reciprocal = 1 / (m + 1);
    double s_high = leading_26_bits((m - 1) * reciprocal);
    double divisor = leading_26_bits(m + 1);
    double s_low = ((m - 1 - s_high * divisor) - s_high * (m - (divisor - 1))) * reciprocal;
    double s = s_high + s_low;
    DoubleDouble sum = fast_two_sum(k * LN2_HIGH, 2 * s_high);
    double low = (sum.low + k * LN2_LOW + 2 * s_low) + s * log_series(s, single);
    double high = leading_26_bits(sum.high + low);
    return (DoubleDouble){high, (sum.high - high) + low};
}

ALWAYS_INLINE double quick_log10(double x, bool single) {
    const double high = 0x1.bcb7b1p-2; // of 1 / log(10)
    const double low = 0x1.49b9438ca9aaep-28;
    DoubleDouble natural = precise_log(x, single);
    double result = natural.high * high + (natural.high * low + natural.low * M_LOG10E);
    return is_positive_normal(x) ? result : NAN;
}

// A large exponent would magnify the error of the logarithm. Whole powers of ten are left to the
// library too, whose rounding makes them equal to the numbers that people write, such as 0.001.
ALWAYS_INLINE double quick_pow(double x, double y, bool single) {
    DoubleDouble natural = precise_log(fabs(x), single);
    double y_high = leading_26_bits(y);
    double size = exp_of_sum(
        (DoubleDouble){y_high * natural.high, (y - y_high) * natural.high + y * natural.low},
        single);
    double shifted = y + ROUNDER;
    uint64_t sign = real_bits(x) & real_bits(shifted) << 63;
    bool is_whole = shifted - ROUNDER == y;
    bool is_covered = is_positive_normal(fabs(x)) & (fabs(y) <= 8) & ((x > 0) | is_whole) &
                      ((x != 10) | !is_whole);
    return y == 2 ? x * x : is_covered ? real_of_bits(real_bits(size) | sign) : NAN;
}

// The sine and the cosine of x less a number of quarter turns.
typedef struct ReducedAngle {
    DoubleDouble sine, cosine;
    uint64_t quarter_turns; // in the low bits
    bool is_accurate;
} ReducedAngle;

ALWAYS_INLINE ReducedAngle reduced_angle(double x, bool single) {
    static const double sines[] = {
        -1. / 6,        1. / 120,        -1. / 5040,          1. / 362880,
        -1. / 39916800, 1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000};
    static const double cosines[] = {
        1. / 24,        -1. / 720,         1. / 40320,          -1. / 3628800,
        1. / 479001600, -1. / 87178291200, 1. / 20922789888000, -1. / 6402373705728000};
    double shifted = x * M_2_PI + ROUNDER;
    double k = shifted - ROUNDER;
    // pi / 2 in three parts, of which two have exact products with k.
    DoubleDouble angle = fast_two_sum(x - k * 0x1.921fb544p0, k * -0x1.0b4611a6p-34);
    angle = fast_two_sum(angle.high, angle.low - k * 0x1.3198a2e037073p-69);
    double r = angle.high;
    double low = angle.low;
    double square = r * r;
    DoubleDouble cosine = fast_two_sum(1, square / -2);
    cosine.low += square * square * polynomial(square, cosines, single ? 4 : 8) - r * low;
    double rest = r * square * polynomial(square, sines, single ? 6 : 8) + low * cosine.high;
    return (ReducedAngle){{r, rest},
                          cosine,
                          real_bits(shifted),
                          (fabs(x) < 0x1p20) & ((k == 0) | (fabs(r) > 0x1p-30))};
}

// sin(x + turns pi / 2)
ALWAYS_INLINE double turned_sine(double x, uint64_t turns, bool single) {
    ReducedAngle angle = reduced_angle(x, single);
    turns += angle.quarter_turns;
    double size =
        turns & 1 ? angle.cosine.high + angle.cosine.low : angle.sine.high + angle.sine.low;
    return angle.is_accurate ? real_of_bits(real_bits(size) ^ turns >> 1 << 63) : NAN;
}

ALWAYS_INLINE double quick_sin(double x, bool single) {
    return x == 0 ? x : turned_sine(x, 0, single);
}

ALWAYS_INLINE double quick_cos(double x, bool single) {
    return turned_sine(x, 1, single);
}

ALWAYS_INLINE double quick_tan(double x, bool single) {
    ReducedAngle angle = reduced_angle(x, single);
    DoubleDouble sine = fast_two_sum(angle.sine.high, angle.sine.low);
    DoubleDouble cosine = fast_two_sum(angle.cosine.high, angle.cosine.low);
    bool is_odd = angle.quarter_turns & 1;
    double divisor = is_odd ? -sine.high : cosine.high;
    double quotient = (is_odd ? cosine.high : sine.high) / divisor;
    double rest = is_odd ? cosine.low + quotient * sine.low : sine.low - quotient * cosine.low;
    double result = single ? quotient : quotient + rest / divisor;
    return x == 0 ? x : angle.is_accurate ? result : NAN;
}

// With t the smaller size over the larger, atan(t) = atan(c) + atan((t - c) / (1 + c t)), where c
// is the nearest of 0, 1/2 and 1.
ALWAYS_INLINE double quick_atan2(double y, double x, bool single) {
    static const double series[] = {-1. / 3,  1. / 5,  -1. / 7,  1. / 9,  -1. / 11, 1. / 13,
                                    -1. / 15, 1. / 17, -1. / 19, 1. / 21, -1. / 23, 1. / 25};
    bool is_steep = fabs(y) > fabs(x);
    double least = is_steep ? fabs(x) : fabs(y);
    double most = is_steep ? fabs(y) : fabs(x);
    double c = least > 0.75 * most ? 1 : least > 0.25 * most ? 0.5 : 0;
    double u = (least - c * most) / (most + c * least);
    double high = c == 1 ? M_PI_4 : c == 0 ? 0 : 0x1.dac670561bb4fp-2;
    double low = c == 1 ? QUARTER_PI_LOW : c == 0 ? 0 : 0x1.a2b7f222f65e2p-56;
    low += u * (u * u) * polynomial(u * u, series, single ? 8 : 12);
    // The angle is so many eighths of a turn, plus or minus atan(t).
    double eighths = is_steep ? 2 : x < 0 ? 4 : 0;
    double sign = (is_steep ? -1.0 : 1.0) * (x < 0 ? -1.0 : 1.0);
    double angle = (eighths * M_PI_4 + sign * (high + u)) + (eighths * QUARTER_PI_LOW + sign * low);
    return ((most > 0x1p-900) & (most < 0x1p900)) ? copysign(angle, y) : NAN;
}

// The functions below are those above of an argument in which nothing cancels.

ALWAYS_INLINE double quick_asin(double x, bool single) {
    return quick_atan2(x, sqrt((1 - x) * (1 + x)), single);
}

ALWAYS_INLINE double quick_acos(double x, bool single) {
    return quick_atan2(sqrt((1 - x) * (1 + x)), x, single);
}

ALWAYS_INLINE double quick_atan(double x, bool single) {
    return quick_atan2(x, 1, single);
}

ALWAYS_INLINE double quick_sinh(double x, bool single) {
    double grown = quick_expm1(fabs(x), single);
    return copysign((grown + grown / (grown + 1)) / 2, x);
}

ALWAYS_INLINE double quick_cosh(double x, bool single) {
    double grown = quick_exp(fabs(x), single);
    return fabs(x) < (single ? 88 : 700) ? (grown + 1 / grown) / 2 : NAN;
}

ALWAYS_INLINE double quick_asinh(double x, bool single) {
    return copysign(quick_log1p(fabs(x) + x * x / (1 + sqrt(1 + x * x)), single), x);
}

ALWAYS_INLINE double quick_acosh(double x, bool single) {
    return quick_log1p(x >= 1 ? (x - 1) + sqrt((x - 1) * (x + 1)) : NAN, single);
}

ALWAYS_INLINE double quick_atanh(double x, bool single) {
    return copysign(quick_log1p(2 * fabs(x) / (1 - fabs(x)), single) / 2, x);
}

// Exact for powers of two.
ALWAYS_INLINE double quick_log2(double x, bool single) {
    double k = 0;
    double rest = quick_log(reduced_for_log(x, &k), single);
    return is_positive_normal(x) ? k + rest * M_LOG2E : NAN;
}
