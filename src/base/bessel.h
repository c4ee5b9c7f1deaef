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

// K of order 0 or 1, times exp(x) if x > 2. The tables are as in bessel_waves.h, for the terms of
// DLMF 10.31.1 and the sum of 10.40.2. With `single`, x and the result have that precision.
HOST_DEVICE double bessel_k_whole(int order, double x, bool single) {
    const double i_series[2][9] = {
        {1.0, 0.24999999999999756, 0.015625000000016355, 0.0004340277777358207,
         6.781684081670633e-06, 6.781680141371095e-08, 4.709667277637681e-10, 2.398757713630866e-12,
         9.921327326173709e-15},
        {0.5, 0.062499999999999875, 0.0026041666666674814, 5.4253472220132724e-05,
         6.781684054619206e-07, 5.651401420587637e-09, 3.364012518066672e-11,
         1.4997362179030207e-13, 5.481464855453059e-16}};
    const double rest_series[2][10] = {
        {0.11593151565841245, 0.27898287891460316, 0.025248929932162503, 0.0008460350907088301,
         1.4914719298274587e-05, 1.6271056196739194e-07, 1.2084256434761344e-09,
         6.5088808150717975e-12, 2.6559117039827372e-14, 8.983090380622374e-17},
        {-0.3079657578292062, -0.08537071972865078, -0.004642182766471551, -0.00011253607036633356,
         -1.559288770158499e-06, -1.4030163742649507e-08, -8.871893821200039e-11,
         -4.1618799710330975e-13, -1.5048453949163163e-15, -4.546054833115883e-18}};
    const double far_series[2][22] = {
        {1.2185953385133905,     -0.031071461824889582,   0.0030328918102636862,
         -0.0004797690567564277, 9.956054789199718e-05,   -2.473520491312846e-05,
         7.002238201255268e-06,  -2.1911725471550125e-06, 7.428402833965886e-07,
         -2.689475930495757e-07, 1.0267107342235164e-07,  -4.115047857595318e-08,
         1.7877994022076155e-08, -7.831427757725499e-09,  2.2461449296532357e-09,
         -9.171077661103289e-10, 1.934023143487487e-09,   -1.0347633956849988e-09,
         -6.001265682715459e-10, 3.4902723333410547e-10,  2.8621152776054687e-10,
         -1.5869915340278063e-10},
        {1.363151890371342,       0.1033497377538653,      -0.005566729880061879,
         0.000735724154897484,    -0.00013959022007797642, 3.284386594101113e-05,
         -8.961199256397943e-06,  2.730035728169913e-06,   -9.06774470658052e-07,
         3.2302579610742373e-07,  -1.2172251669359815e-07, 4.825643590588109e-08,
         -2.0724529834790288e-08, 9.002864628585638e-09,   -2.625846421132203e-09,
         1.0718338984465426e-09,  -2.1434292269089625e-09, 1.141693901870685e-09,
         6.527051008519092e-10,   -3.7917045211910943e-10, -3.145455278920714e-10,
         1.7392609215952031e-10}};
    double inverse = single ? 1 / (float)x : 1 / x;
    if (x > 2 && single)
        return horner(4 * inverse - 1, far_series[order], 13) * sqrtf((float)inverse);
    if (x > 2)
        return horner(4 * inverse - 1, far_series[order], 22) * sqrt(inverse);
    double logarithmic = log(x) * horner(x * x, i_series[order], single ? 8 : 9);
    double rest = horner(x * x, rest_series[order], single ? 8 : 10);
    return order ? inverse + x * (rest + logarithmic) : rest - logarithmic;
}

// K of the orders mu and mu + 1, each over exp(exponent).
typedef struct BesselPair {
    double lower, higher, exponent;
} BesselPair;

// Temme's series (1975), for |mu| <= 1/2 and x <= 2.
HOST_DEVICE BesselPair bessel_k_series(double mu, double x) {
    double odd = 0;
    double even = reciprocal_gamma_parts(mu, &odd);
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

// For |mu| <= 1/2.
HOST_DEVICE BesselPair bessel_k_pair(double mu, double x) {
    if (mu == 0) {
        BesselPair pair = {bessel_k_whole(0, x, false), bessel_k_whole(1, x, false),
                           x > 2 ? -x : 0};
        return pair;
    }
    if (fabs(mu) == 0.5) {
        double lower = sqrt(SPECIAL_PI / 2) / sqrt(x) * (x > 2 ? 1 : exp(-x));
        BesselPair pair = {lower, mu < 0 ? lower : lower + lower / x, x > 2 ? -x : 0};
        return pair;
    }
    return x <= 2 ? bessel_k_series(mu, x) : bessel_k_recurrence(mu, x);
}

// Debye's expansion for a large order (DLMF 10.41.4). Its exponent vanishes where x / order is
// Laplace's limit, and only near there is K in range, so it is found from the distance to that.
HOST_DEVICE double bessel_k_expansion(double order, double x) {
    const double limit[] = {0.6627434193491816, 8.155323790501267e-18, -8.29631437622682e-35};
    const double root_at_limit = 1.1996786402577337;
    double distance =
        fma(-order, limit[2], fma(-order, limit[1], fma(-order, limit[0], x))) / order;
    double root = hypot(1.0, x / order);
    double rise = distance * ((x / order + limit[0]) / (root + root_at_limit));
    double eta = rise + log1p(fmax(distance / limit[0], -1.0)) - log1p(rise / (1 + root_at_limit));
    double p = 1 / root;
    const double second[] = {81, -462, 385};
    const double third[] = {30375, -369603, 765765, -425425};
    const double series[] = {1, (3 - 5 * p * p) / 24, horner(p * p, second, 3) / 1152,
                             horner(p * p, third, 4) / 414720};
    double half = exp(-order / 2 * eta);
    return sqrt(SPECIAL_PI / 2 * p / order) * horner(-p / order, series, 4) * half * half;
}

// With `single`, x and the result have that precision.
HOST_DEVICE double bessel_k(double order, double x, bool single) {
    order = fabs(order);
    if ((order == 0 || order == 1) && x > 0) {
        double k = order == 0 ? bessel_k_whole(0, x, single) : bessel_k_whole(1, x, single);
        return x > 2 ? k * (single ? expf(-(float)x) : exp(-x)) : k;
    }
    if (!(x >= 0) || !isfinite(order))
        return SPECIAL_NAN;
    if (x == 0 || isinf(x))
        return x == 0 ? SPECIAL_INFINITY : 0;
    if (order > 2000)
        return bessel_k_expansion(order, x);
    int steps = (int)rint(order);
    double mu = order - steps;
    BesselPair pair = bessel_k_pair(mu, x);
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
