// The regularised incomplete gamma functions, for the host and the device. The smaller of the two
// is computed directly, so that both keep their relative accuracy in the tails.
#pragma once

#include "normal_distribution.h"

#define SPECIAL_EPSILON 0x1p-53

// Where a series ends if the result is rounded to single precision.
#define SINGLE_SERIES_EPSILON 0x1p-32

enum { STIRLING_FROM = 10, STIRLING_TERMS = 6 };

HOST_DEVICE double log_gamma(double a) {
#ifdef __CUDACC__
    return lgamma(a);
#else
    int sign = 0; // lgamma would write it to a global
    return lgamma_r(a, &sign);
#endif
}

// log(gamma(1 + a)), with what rounding 1 + a loses put back by the slope at 0.
HOST_DEVICE double log_gamma_1p(double a) {
    return log_gamma(1 + a) - EULER_GAMMA * (a - ((1 + a) - 1));
}

// That of a^-(2k + 1) in Stirling's series.
HOST_DEVICE double stirling_coefficient(int k) {
    const double series[STIRLING_TERMS] = {1. / 12,    -1. / 360, 1. / 1260,
                                           -1. / 1680, 1. / 1188, -691. / 360360};
    return series[k];
}

// log(gamma(a) / (sqrt(2 pi / a) (a / e)^a))
HOST_DEVICE double stirling_error(double a) {
    if (a < STIRLING_FROM)
        return log_gamma(a) - (a - 0.5) * log(a) + a - SPECIAL_LOG_ROOT_TWO_PI;
    double inverse = 1 / a;
    double sum = 0;
    for (int k = STIRLING_TERMS - 1; k >= 0; k--)
        sum = sum * (inverse * inverse) + stirling_coefficient(k);
    return sum * inverse;
}

// 1 / gamma(1 + mu) = even + mu odd for |mu| <= 1/2, by Taylor's series. Gives `even`.
HOST_DEVICE double reciprocal_gamma_parts(double mu, double *odd) {
    const double evens[] = {1.0,
                            -0.6558780715202539,
                            0.16653861138229148,
                            -0.009621971527876973,
                            -0.0011651675918590652,
                            0.0001280502823881162,
                            -1.2504934821426706e-06,
                            -2.056338416977607e-07,
                            5.002007644469223e-09,
                            1.0434267116911005e-10,
                            -3.696805618642206e-12};
    const double odds[] = {0.5772156649015329,    -0.04200263503409524,    -0.04219773455554433,
                           0.0072189432466631,    -0.00021524167411495098, -2.013485478078824e-05,
                           1.133027231981696e-06, 6.116095104481416e-09,   -1.18127457048702e-09,
                           7.782263439905071e-12, 5.100370287454476e-13};
    *odd = horner(mu * mu, odds, 11);
    return horner(mu * mu, evens, 11);
}

#ifndef __CUDACC__
// glibc's takes three times as long. Factorials up to 22! are exact.
static inline double gamma_function(double x) {
    if (!(x > 0 && x < 172))
        return tgamma(x);
    if (x > 30) {
        double half = pow(x, x / 2 - 0.25);
        return half * (exp(-x) * exp(stirling_error(x) + SPECIAL_LOG_ROOT_TWO_PI)) * half;
    }
    int whole = (int)(x + 0.5);
    double product = 1;
    for (int k = 1; k < whole; k++)
        product *= x - k;
    double odd = 0;
    double even = reciprocal_gamma_parts(x - whole, &odd);
    return product / ((even + (x - whole) * odd) * (whole > 0 ? 1 : x));
}
#endif

// a log(a / mean) - excess, where `excess` is a - mean, without cancellation (Loader, 2000).
HOST_DEVICE double deviance(double a, double mean, double excess) {
    double v = excess / 2 / (a / 2 + mean / 2);
    if (!(fabs(v) < 0.5)) {
        double ratio = a / mean;
        return a * (ratio > 1e-300 && ratio < 1e300 ? log(ratio) : log(a) - log(mean)) - excess;
    }
    double sum = 0;
    double power = v * v;
    for (int k = 3; power > SPECIAL_EPSILON * fabs(v); k += 2) {
        sum += power / k;
        power *= v * v;
    }
    return excess * v + 2 * v * sum * a;
}

// x^a exp(-x) / gamma(a + 1). A result in single precision can spare the digits that cancel.
HOST_DEVICE double gamma_prefactor(double a, double x, bool single) {
    if (a < (single ? 1e4 : (double)STIRLING_FROM))
        return exp(a * log(x) - x - log_gamma(a + 1));
    return exp(-deviance(a, x, a - x) - stirling_error(a)) / sqrt(2 * SPECIAL_PI * a);
}

// The sum of x^k / ((a + 1) ... (a + k)), over a common denominator, which spares the divisions.
HOST_DEVICE double lower_gamma_series(double a, double x, double epsilon) {
    double scale = 1 / (a + 1);
    double sum = 1;
    double power = 1;
    double denominator = 1;
    for (int k = 1; power > epsilon * sum; k++) {
        double factor = (a + k) * scale;
        power *= x * scale;
        sum = sum * factor + power;
        denominator *= factor;
    }
    return sum / denominator;
}

// For a small a and x, where the lower function is near 1.
HOST_DEVICE double upper_gamma_series(double a, double x) {
    double sum = 0;
    double power = 1;
    for (int k = 1; fabs(power) > SPECIAL_EPSILON; k++) {
        power *= -x / k;
        sum += power / (a + k);
    }
    double leading = expm1(a * log(x) - log_gamma_1p(a));
    return -leading - (1 + leading) * a * sum;
}

// Legendre's continued fraction, by the recurrence of its convergents, which needs no divisions.
// Its terms are scaled to keep those in range. `change` is a difference of two convergents, times
// their denominators.
HOST_DEVICE double upper_gamma_fraction(double a, double x, double epsilon) {
    double scale = 1 / (x - a + 20);
    double below = (x - a + 1) * scale;
    double tops[] = {0, scale};
    double bottoms[] = {1, below};
    double change = scale;
    for (int k = 1; fabs(change) > epsilon * fabs(tops[1] * bottoms[0]); k++) {
        double above = k * scale * ((a - k) * scale);
        below = (x - a + (2 * k + 1)) * scale;
        double top = below * tops[1] + above * tops[0];
        double bottom = below * bottoms[1] + above * bottoms[0];
        tops[0] = tops[1];
        tops[1] = top;
        bottoms[0] = bottoms[1];
        bottoms[1] = bottom;
        change *= above;
    }
    return tops[1] / bottoms[1];
}

// Temme's uniform expansion (DLMF 8.12), for a large a with x near it. Row k has the Taylor
// coefficients of c_k(eta).
HOST_DEVICE double gamma_expansion(double a, double x, bool upper) {
    const double series[5][14] = {
        {-0.3333333333333333, 0.08333333333333333, -0.014814814814814815, 0.0011574074074074073,
         0.0003527336860670194, -0.0001787551440329218, 3.919263178522438e-05,
         -2.185448510679992e-06, -1.85406221071516e-06, 8.296711340953087e-07,
         -1.7665952736826078e-07, 6.707853543401498e-09, 1.0261809784240309e-08,
         -4.382036018453353e-09},
        {-0.001851851851851852, -0.003472222222222222, 0.0026455026455026454,
         -0.0009902263374485596, 0.00020576131687242798, -4.018775720164609e-07,
         -1.8098550334489977e-05, 7.64916091608111e-06, -1.6120900894563446e-06,
         4.647127802807434e-09, 1.378633446915721e-07, -5.752545603517705e-08},
        {0.004133597883597883, -0.0026813271604938273, 0.0007716049382716049,
         2.0093878600823047e-06, -0.0001073665322636516, 5.2923448829120125e-05,
         -1.2760635188618728e-05, 3.423578734096138e-08, 1.3721957309062934e-06,
         -6.298992138380055e-07},
        {0.0006494341563786008, 0.00022947209362139917, -0.0004691894943952557,
         0.00026772063206283885, -7.561801671883977e-05, -2.396505113867297e-07,
         1.1082654115347302e-05, -5.6749528269915965e-06},
        {-0.0008618882909167117, 0.0007840392217200666, -0.0002990724803031902,
         -1.4638452578843418e-06, 6.641498215465122e-05, -3.968365047179435e-05}};
    double exponent = deviance(a, x, a - x);
    double eta = copysign(sqrt(2 * exponent / a), x - a);
    double sum = 0;
    for (int k = 4; k >= 0; k--)
        sum = sum / a + horner(eta, series[k], 14 - 2 * k);
    double sign = upper ? 1 : -1;
    return erfc(sign * copysign(sqrt(exponent), eta)) / 2 +
           sign * sum * exp(-exponent) / sqrt(2 * SPECIAL_PI * a);
}

// P(a, x), or Q(a, x) = 1 - P(a, x) if `upper`. With `single`, to that precision only.
HOST_DEVICE double incomplete_gamma(double a, double x, bool upper, bool single) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a))))
        return SPECIAL_NAN;
    if (x == 0 || isinf(a))
        return upper;
    if (a == 0 || isinf(x))
        return !upper;
    if (a == 0.5) // chi-square with one degree of freedom, the commonest
        return upper ? erfc(sqrt(x)) : erf(sqrt(x));
    if (a > 200 && fabs(x - a) < 0.35 * a)
        return gamma_expansion(a, x, upper);
    if (upper && a < 1 && x < a + 2)
        return upper_gamma_series(a, x);
    // The series is the quicker a little beyond the mean too, while 1 - P loses few digits.
    bool is_lower = x < a + 2;
    double epsilon = single ? SINGLE_SERIES_EPSILON : SPECIAL_EPSILON;
    double direct = gamma_prefactor(a, x, single) * (is_lower ? 1 : a);
    if (direct != 0)
        direct *=
            is_lower ? lower_gamma_series(a, x, epsilon) : upper_gamma_fraction(a, x, epsilon);
    return is_lower == upper ? 1 - direct : fmin(direct, 1.0);
}
