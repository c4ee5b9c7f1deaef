// The modified Bessel functions, for the host and the device.
#pragma once

#include "incomplete_gamma.h"

// CUDA's library has I0 and I1.
#ifndef __CUDACC__
// Of order 0 or 1 and x >= 0: the power series, or for a large x the asymptotic one (DLMF 10.40.1).
static inline double bessel_i(int order, double x) {
    double sum = 1;
    double term = 1;
    if (!(x > 20)) {
        for (int k = 1; term > SPECIAL_EPSILON * sum; k++) {
            term *= x * x / 4 / (k * (k + order));
            sum += term;
        }
        return order ? sum * x / 2 : sum;
    }
    for (int k = 1; fabs(term) > SPECIAL_EPSILON; k++) {
        term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
        sum += term;
    }
    double half = exp(x / 2);
    return isinf(x) ? x : half * sum / sqrt(2 * SPECIAL_PI * x) * half;
}

static inline double cyl_bessel_i0(double x) {
    return bessel_i(0, fabs(x));
}

static inline double cyl_bessel_i1(double x) {
    return copysign(bessel_i(1, fabs(x)), x);
}
#endif

// K of the orders mu and mu + 1, each over exp(exponent).
typedef struct BesselPair {
    double lower, higher, exponent;
} BesselPair;

// Temme's series (1975), for |mu| <= 1/2 and x <= 2.
HOST_DEVICE BesselPair bessel_k_series(double mu, double x) {
    // 1 / gamma(1 + mu) = even + mu odd, by Taylor's series.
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
    double even = horner(mu * mu, evens, 11);
    double odd = horner(mu * mu, odds, 11);
    double logarithm = 0.6931471805599453 - log(x); // of 2 / x
    double sigma = mu * logarithm;
    double growth = exp(sigma);
    double f = (growth + 1 / growth) / 2 * -odd + (mu == 0 ? logarithm : sinh(sigma) / mu) * even;
    f *= mu == 0 ? 1 : SPECIAL_PI * mu / sin(SPECIAL_PI * mu);
    double p = growth / (2 * (even + mu * odd));
    double q = 1 / (2 * growth * (even - mu * odd));
    BesselPair pair = {f, p, 0};
    double power = 1;
    for (int k = 1; k == 1 || fabs(power) * (fabs(f) + p) > SPECIAL_EPSILON * pair.lower; k++) {
        double inverse = 1 / (k * k - mu * mu);
        f = (k * f + p + q) * inverse;
        p *= (k + mu) * inverse;
        q *= (k - mu) * inverse;
        power *= x * x / (4 * k);
        pair.lower += power * f;
        pair.higher += power * (p - k * f);
    }
    pair.higher = 2 * pair.higher / x;
    return pair;
}

// For |mu| <= 1/2 and x > 2, by Miller's backward recurrence for the confluent hypergeometric
// functions U(mu + 1/2 + k, 2 mu + 1, 2 x), which Temme normalises by a sum over them.
HOST_DEVICE BesselPair bessel_k_recurrence(double mu, double x) {
    double ratio = 0; // of one function to the one before
    double sum = 1;
    for (int k = (int)(12 + 180 / x); k > 0; k--) {
        ratio = 1 / (2 * (k + x) - ((k + 0.5) * (k + 0.5) - mu * mu) * ratio);
        sum = 1 + ((k - 0.5) * (k - 0.5) - mu * mu) / k * ratio * sum;
    }
    double lower = sqrt(SPECIAL_PI / 2 / x) / sum;
    BesselPair pair = {lower, lower * ((mu + x + 0.5 + (mu * mu - 0.25) * ratio) / x), -x};
    return pair;
}

// Debye's expansion for a large order (DLMF 10.41.4).
HOST_DEVICE double bessel_k_expansion(double order, double x) {
    double radius = hypot(order, x);
    double p = order / radius;
    const double second[] = {81, -462, 385};
    const double third[] = {30375, -369603, 765765, -425425};
    const double series[] = {1, (3 - 5 * p * p) / 24, horner(p * p, second, 3) / 1152,
                             horner(p * p, third, 4) / 414720};
    return sqrt(SPECIAL_PI / 2 / radius) * horner(-1 / radius, series, 4) *
           exp(order * asinh(order / x) - radius);
}

HOST_DEVICE double bessel_k(double order, double x) {
    order = fabs(order);
    if (!(x >= 0) || !isfinite(order))
        return SPECIAL_NAN;
    if (x == 0 || isinf(x))
        return x == 0 ? SPECIAL_INFINITY : 0;
    if (order > 2000)
        return bessel_k_expansion(order, x);
    int steps = (int)rint(order);
    double mu = order - steps;
    BesselPair pair = x <= 2 ? bessel_k_series(mu, x) : bessel_k_recurrence(mu, x);
    for (int k = 1; k <= steps; k++) {
        double next = pair.lower + 2 * (mu + k) / x * pair.higher;
        pair.lower = pair.higher;
        pair.higher = next;
        if (next > 1e100 && pair.exponent < 0) {
            pair.lower *= exp(-128.0);
            pair.higher *= exp(-128.0);
            pair.exponent += 128;
        }
    }
    double half = exp(pair.exponent / 2);
    return pair.lower * half * half;
}
