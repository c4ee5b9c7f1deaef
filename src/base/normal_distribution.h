// The standard normal distribution, for the host and the device.
#pragma once

#include "host_device.h"

#define SPECIAL_PI 3.141592653589793
#define EULER_GAMMA 0.5772156649015329
#define SPECIAL_LOG_ROOT_TWO_PI 0.9189385332046728
#ifdef __CUDACC__
#define SPECIAL_INFINITY __longlong_as_double(0x7ff0000000000000)
#define SPECIAL_NAN __longlong_as_double(0x7ff8000000000000)
#else
#define SPECIAL_INFINITY ((double)INFINITY)
#define SPECIAL_NAN ((double)NAN)
#endif

// The coefficients start with the constant.
HOST_DEVICE double horner(double x, const double *coefficients, int count) {
    double sum = coefficients[count - 1];
    for (int i = count - 2; i >= 0; i--)
#ifdef __CUDACC__
        sum = fma(sum, x, coefficients[i]);
#else
        sum = sum * x + coefficients[i];
#endif
    return sum;
}

// CUDA's library has these two.
#ifndef __CUDACC__
static inline double normcdf(double x) {
    return erfc(-x * M_SQRT1_2) / 2;
}

// Wichura's rational approximations (1988), for the middle, the tails and the far tails.
static inline double normcdfinv(double p) {
    static const double above[3][8] = {
        {3.3871328727963666080, 133.14166789178437745, 1971.5909503065514427, 13731.693765509461125,
         45921.953931549871457, 67265.770927008700853, 33430.575583588128105,
         2509.0809287301226727},
        {1.42343711074968357734, 4.63033784615654529590, 5.76949722146069140550,
         3.64784832476320460504, 1.27045825245236838258, 0.241780725177450611770,
         2.27238449892691845833e-2, 7.74545014278341407640e-4},
        {6.65790464350110377720, 5.46378491116411436990, 1.78482653991729133580,
         0.296560571828504891230, 2.65321895265761230930e-2, 1.24266094738807843860e-3,
         2.71155556874348757815e-5, 2.01033439929228813265e-7}};
    static const double below[3][8] = {
        {1, 42.313330701600911252, 687.18700749205790830, 5394.1960214247511077,
         21213.794301586595867, 39307.895800092710610, 28729.085735721942674,
         5226.4952788528545610},
        {1, 2.05319162663775882187, 1.67638483018380384940, 0.689767334985100004550,
         0.148103976427480074590, 1.51986665636164571966e-2, 5.47593808499534494600e-4,
         1.05075007164441684324e-9},
        {1, 0.599832206555887937690, 0.136929880922735805310, 1.48753612908506148525e-2,
         7.86869131145613259100e-4, 1.84631831751005468180e-5, 1.42151175831644588870e-7,
         2.04426310338993978564e-15}};
    double q = p - 0.5;
    if (fabs(q) <= 0.425)
        return q * horner(0.180625 - q * q, above[0], 8) / horner(0.180625 - q * q, below[0], 8);
    if (p == 0 || p == 1)
        return copysign(INFINITY, q);
    double r = sqrt(-log(q < 0 ? p : 1 - p));
    int part = r <= 5 ? 1 : 2;
    r -= r <= 5 ? 1.6 : 5;
    return copysign(horner(r, above[part], 8) / horner(r, below[part], 8), q);
}
#endif

HOST_DEVICE double log_normcdf(double x) {
    if (!(x < -30)) {
        double tail = normcdf(-fabs(x));
        // One logarithm serves both signs, with what rounding 1 - tail loses put back.
        double rest = 1 - tail;
        return log(x > 0 ? rest : tail) + (x > 0 ? ((1 - rest) - tail) * (1 + tail) : 0);
    }
    const double series[] = {1, -1, 3, -15, 105, -945, 10395};
    return log(horner(1 / (x * x), series, 7) / -x) - SPECIAL_LOG_ROOT_TWO_PI - x / 2 * x;
}
