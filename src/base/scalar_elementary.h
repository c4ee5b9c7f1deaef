// Elementary functions without branches or tables, so that loops over them are vectorised. Each
// reduces its argument and sums a Taylor series, or a fit at Chebyshev's points. One that does not
// cover its argument gives NaN, and the caller then asks the C library. With `single`, the argument
// is a float32, and the result has only the nine digits that are needed to round it to one.
// tests/unit/test_elementary.c measures the errors.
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
        even = MULTIPLY_ADD(even, x * x, coefficients[i]);
        odd = MULTIPLY_ADD(odd, x * x, coefficients[i + 1]);
    }
    return MULTIPLY_ADD(odd, x, even);
}

#define POLYNOMIAL(x, coefficients)                                                                \
    polynomial(x, coefficients, sizeof(coefficients) / sizeof(double))

// Gives r to nine digits, with exp(x) = scale (1 + r), for x within 700 of 0.
ALWAYS_INLINE double single_expm1(double x, double *scale) {
    static const double fit[] = {0.500000001346581,  0.16666666681623232,   0.041666464925285904,
                                 0.0083333109254809, 0.0013933649996309251, 0.00019890990824673654};
    double shifted = MULTIPLY_ADD(x, M_LOG2E, ROUNDER + 1023);
    double r = MULTIPLY_ADD(shifted - (ROUNDER + 1023), -M_LN2, x);
    *scale = real_of_bits(real_bits(shifted) << 52);
    return MULTIPLY_ADD(r * r, POLYNOMIAL(r, fit), r);
}

// Covers every argument.
ALWAYS_INLINE double single_exp(double x) {
    double scale = 0;
    double r = single_expm1(x < -120 ? -120 : x > 120 ? 120 : x, &scale);
    return MULTIPLY_ADD(scale, r, scale);
}

// Gives r, with exp(x.high + x.low) = 2^k (1 + r).
ALWAYS_INLINE DoubleDouble reduced_expm1(DoubleDouble x, double *k) {
    static const double series[] = {1. / 2,       1. / 6,        1. / 24,        1. / 120,
                                    1. / 720,     1. / 5040,     1. / 40320,     1. / 362880,
                                    1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    *k = (x.high * M_LOG2E + ROUNDER) - ROUNDER;
    double high = x.high - *k * LN2_HIGH;
    double low = x.low - *k * LN2_LOW;
    double r = high + low;
    return (DoubleDouble){high, low + r * r * POLYNOMIAL(r, series)};
}

// Covers every argument.
ALWAYS_INLINE double exp_of_sum(DoubleDouble x) {
    // Results that are 0 are not computed, since an underflow takes a processor a hundred cycles.
    bool vanishes = x.high < -746;
    x.high = vanishes ? 0 : x.high > 710 ? 710 : x.high;
    double k = 0;
    DoubleDouble r = reduced_expm1(x, &k);
    DoubleDouble sum = fast_two_sum(1, r.high);
    double half = (k / 2 + ROUNDER) - ROUNDER;
    double result = (sum.high + (sum.low + r.low)) * power_of_two(half) * power_of_two(k - half);
    return vanishes ? 0 : result;
}

ALWAYS_INLINE double quick_exp(double x, bool single) {
    return !single ? exp_of_sum((DoubleDouble){x, 0}) : x < -104 ? 0 : single_exp(x);
}

ALWAYS_INLINE double quick_expm1(double x, bool single) {
    double result = 0;
    if (single) {
        double scale = 0;
        double r = single_expm1(x < -40 ? -40 : x, &scale);
        result = MULTIPLY_ADD(scale, r, scale - 1);
    } else {
        double k = 0;
        DoubleDouble r = reduced_expm1((DoubleDouble){x < -40 ? -40 : x, 0}, &k);
        double scale = power_of_two(k);
        DoubleDouble sum = fast_two_sum(scale - 1, scale * r.high);
        double lost = (scale - (scale - 1)) - 1; // where the scale is too large to take 1 from
        result = sum.high + ((sum.low + lost) + scale * r.low);
    }
    return x < 700 ? copysign(result, x) : NAN;
}

ALWAYS_INLINE double quick_tanh(double x, bool single) {
    // A rational function, which takes the same one division as the exponential would.
    static const double above[] = {0.9999999999999645,     0.14092408857829505,
                                   0.004416803120199746,   4.20310763689215e-05,
                                   1.0970883473763648e-07, 3.5768647370795106e-11};
    static const double below[] = {1.0,
                                   0.4742574218935169,
                                   0.029169277216646264,
                                   0.0004990543423201115,
                                   2.5807743904810046e-06,
                                   2.8950564614929093e-09};
    if (single) {
        x = x < -9.1 ? -9.1 : x > 9.1 ? 9.1 : x;
        return x * POLYNOMIAL(x * x, above) / POLYNOMIAL(x * x, below);
    }
    double grown = quick_expm1(fabs(x) > 20 ? 40 : 2 * fabs(x), false);
    return copysign(grown / (grown + 2), x);
}

// Gives m from sqrt(1/2) to sqrt(2), with x = 2^k m.
ALWAYS_INLINE double reduced_for_log(double x, double *k) {
    uint64_t shifted = real_bits(x) + (real_bits(1) - real_bits(M_SQRT1_2));
    *k = binary_exponent(real_of_bits(shifted));
    return real_of_bits((shifted << 12 >> 12) + real_bits(M_SQRT1_2));
}

// log((1 + s) / (1 - s)) / s - 2.
ALWAYS_INLINE double log_series(double s) {
    static const double series[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                                    2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
    return s * s * POLYNOMIAL(s * s, series);
}

// log(x) + small. The leading terms f - f^2 / 2 are kept clear of the division's rounding.
ALWAYS_INLINE double log_plus(double x, double small) {
    double k = 0;
    double f = reduced_for_log(x, &k) - 1;
    double s = f / (2 + f);
    double second = f * f / 2;
    double rest = s * (second + log_series(s)) + (k * LN2_LOW + small);
    double result = k * LN2_HIGH + (f - (second - rest));
    return is_positive_normal(x) ? result : NAN;
}

// log(2^k (1 + f)), with 1 + f as reduced_for_log gives it.
ALWAYS_INLINE double single_log(double k, double f) {
    static const double fit[] = {-0.5000000000445634, 0.33333333619653827,  -0.24999997692993609,
                                 0.19999941130866822, -0.16666823826926574, 0.14289164800185855,
                                 -0.1249823881958088, 0.11028403306854524,  -0.0993614137651327,
                                 0.09923879802924102, -0.09771449356382762, 0.053931296078182256};
    return MULTIPLY_ADD(k, M_LN2, MULTIPLY_ADD(f * f, POLYNOMIAL(f, fit), f));
}

ALWAYS_INLINE double quick_log(double x, bool single) {
    double k = 0;
    double f = reduced_for_log(x, &k) - 1;
    return !single ? log_plus(x, 0) : is_positive_normal(x) ? single_log(k, f) : NAN;
}

ALWAYS_INLINE double quick_log1p(double x, bool single) {
    double sum = 1 + x;
    if (single)
        return fabs(x) < 0x1p-20 ? MULTIPLY_ADD(x * x, -0.5, x) : quick_log(sum, true);
    return copysign(log_plus(sum, (x - (sum - 1)) / sum), x);
}

// Of a positive normal number, to about 60 bits, with 26 of them in the high part.
ALWAYS_INLINE DoubleDouble precise_log(double x) {
    double k = 0;
    double m = reduced_for_log(x, &k);
    // s = (m - 1) / (m + 1)
    double reciprocal = 1 / (m + 1);
    double s_high = leading_26_bits((m - 1) * reciprocal);
    double divisor = leading_26_bits(m + 1);
    double s_low = ((m - 1 - s_high * divisor) - s_high * (m - (divisor - 1))) * reciprocal;
    double s = s_high + s_low;
    DoubleDouble sum = fast_two_sum(k * LN2_HIGH, 2 * s_high);
    double low = (sum.low + k * LN2_LOW + 2 * s_low) + s * log_series(s);
    double high = leading_26_bits(sum.high + low);
    return (DoubleDouble){high, (sum.high - high) + low};
}

ALWAYS_INLINE double quick_log10(double x, bool single) {
    const double high = 0x1.bcb7b1p-2; // of 1 / log(10)
    const double low = 0x1.49b9438ca9aaep-28;
    if (single)
        return quick_log(x, true) * M_LOG10E;
    DoubleDouble natural = precise_log(x);
    double result = natural.high * high + (natural.high * low + natural.low * M_LOG10E);
    return is_positive_normal(x) ? result : NAN;
}

// A large exponent would magnify the error of the logarithm. Whole powers of ten are left to the
// library too, whose rounding makes them equal to the numbers that people write, such as 0.001.
ALWAYS_INLINE double quick_pow(double x, double y, bool single) {
    DoubleDouble natural = precise_log(fabs(x));
    double y_high = leading_26_bits(y);
    DoubleDouble exponent = {y_high * natural.high, (y - y_high) * natural.high + y * natural.low};
    double size = single ? single_exp(y * log_plus(fabs(x), 0)) : exp_of_sum(exponent);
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

// For t from 0 to 1.
ALWAYS_INLINE double single_atan(double t) {
    static const double fit[] = {
        -0.3333333332694414,  0.19999998154086215,  -0.14285624891483525,   0.11109392308322223,
        -0.09073553118976409, 0.0758665283364667,   -0.06246315194128317,   0.047294798621813336,
        -0.02991311194551696, 0.014072923344697239, -0.0042216579909296476, 0.0005930437556365282};
    return MULTIPLY_ADD(t * (t * t), POLYNOMIAL(t * t, fit), t);
}

ALWAYS_INLINE double single_atan2(double y, double x) {
    double least = fabs(x) < fabs(y) ? fabs(x) : fabs(y);
    double most = fabs(y) > fabs(x) ? fabs(y) : fabs(x);
    double angle = single_atan(least / most);
    angle = fabs(y) > fabs(x) ? M_PI_2 - angle : angle;
    return copysign(x < 0 ? M_PI - angle : angle, y);
}

// With t the smaller size over the larger, atan(t) = atan(c) + atan((t - c) / (1 + c t)), where c
// is the nearest of 0, 1/2 and 1.
ALWAYS_INLINE double quick_atan2(double y, double x, bool single) {
    static const double series[] = {-1. / 3,  1. / 5,  -1. / 7,  1. / 9,  -1. / 11, 1. / 13,
                                    -1. / 15, 1. / 17, -1. / 19, 1. / 21, -1. / 23, 1. / 25};
    if (single)
        return single_atan2(y, x);
    bool is_steep = fabs(y) > fabs(x);
    double least = is_steep ? fabs(x) : fabs(y);
    double most = is_steep ? fabs(y) : fabs(x);
    double c = least > 0.75 * most ? 1 : least > 0.25 * most ? 0.5 : 0;
    double u = (least - c * most) / (most + c * least);
    double high = c == 1 ? M_PI_4 : c == 0 ? 0 : 0x1.dac670561bb4fp-2;
    double low = c == 1 ? QUARTER_PI_LOW : c == 0 ? 0 : 0x1.a2b7f222f65e2p-56;
    low += u * (u * u) * POLYNOMIAL(u * u, series);
    // The angle is so many eighths of a turn, plus or minus atan(t).
    double eighths = is_steep ? 2 : x < 0 ? 4 : 0;
    double sign = (is_steep ? -1.0 : 1.0) * (x < 0 ? -1.0 : 1.0);
    double angle = (eighths * M_PI_4 + sign * (high + u)) + (eighths * QUARTER_PI_LOW + sign * low);
    return ((most > 0x1p-900) & (most < 0x1p900)) ? copysign(angle, y) : NAN;
}

// asin(|x|) up to 1/2, and beyond that acos(|x|) / 2, which is asin(sqrt((1 - |x|) / 2)).
ALWAYS_INLINE double reduced_asin(double x, bool single) {
    static const double short_fit[] = {
        0.16666666665495086,  0.07500000598829049,  0.044642358484883196,  0.030397634130580702,
        0.022132443623426794, 0.019306260869368045, 0.0054431851027481075, 0.02930523970533579};
    static const double fit[] = {0.16666666666666666,  0.07500000000000118,   0.044642857142551895,
                                 0.03038194447553234,  0.02237215744350722,   0.017352816540325496,
                                 0.01396378001220357,  0.011566459612121669,  0.009621842970100282,
                                 0.009319560794767446, 0.0030448799094556773, 0.019554513336123378,
                                 -0.01924167174674304, 0.02961201126495512};
    double square = fabs(x) > 0.5 ? (1 - fabs(x)) / 2 : x * x;
    double sine = fabs(x) > 0.5 ? sqrt(square) : fabs(x);
    return MULTIPLY_ADD(sine * square,
                        single ? POLYNOMIAL(square, short_fit) : POLYNOMIAL(square, fit), sine);
}

ALWAYS_INLINE double quick_asin(double x, bool single) {
    double angle = reduced_asin(x, single);
    return copysign(fabs(x) > 0.5 ? 2 * ((M_PI_4 - angle) + QUARTER_PI_LOW) : angle, x);
}

ALWAYS_INLINE double quick_acos(double x, bool single) {
    double angle = copysign(reduced_asin(x, single), x);
    double middle = M_PI_2 - (angle - 2 * QUARTER_PI_LOW);
    return fabs(x) > 0.5 ? 2 * angle + (x < 0 ? M_PI : 0) : middle;
}

// The functions below are those above of an argument in which nothing cancels.

// With a constant 1, the compiler would make branches that it cannot vectorise.
ALWAYS_INLINE double quick_atan(double x, bool single) {
    return quick_atan2(x, 1 + 0 * x, single);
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
    if (single)
        return fabs(x) < 0x1p-16 ? x : copysign(quick_log(fabs(x) + sqrt(1 + x * x), true), x);
    return copysign(quick_log1p(fabs(x) + x * x / (1 + sqrt(1 + x * x)), false), x);
}

ALWAYS_INLINE double quick_acosh(double x, bool single) {
    double root = sqrt((x - 1) * (fabs(x) + 1));
    return single ? quick_log(x + root, true) : quick_log1p((x - 1) + root, false);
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
