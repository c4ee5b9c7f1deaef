// The scalar operations that few jobs use. Generated code names them as special::op_NAME, and only
// a kernel that does so includes this header.
#pragma once

#include "bessel.h"
#include "bessel_waves.h"
#include "incomplete_beta.h"
#include "scalar_ops.cuh"

namespace special {

using Pair = Complex<double>;

// Beyond this, 1 is nothing beside a number, and its square may overflow.
constexpr double HUGE_PART = 1e150;

__device__ inline Pair times_i(Pair a) {
    return {-a.im, a.re};
}

// Kahan's forms (1987), which keep the sides of the branch cuts.
__device__ inline Pair complex_asin(Pair a) {
    if (larger_part(a) > HUGE_PART)
        return {atan2(a.re, fabs(a.im)), copysign(log(hypot(a.re / 2, a.im / 2)) + log(4.0), a.im)};
    Pair below = complex_sqrt(Pair{1 - a.re, -a.im}), above = complex_sqrt(Pair{1 + a.re, a.im});
    return {atan2(a.re, below.re * above.re - below.im * above.im),
            asinh(below.re * above.im - below.im * above.re)};
}

__device__ inline Pair complex_acos(Pair a) {
    double angle = larger_part(a) > HUGE_PART ? atan2(fabs(a.im), a.re)
                                              : 2 * atan2(complex_sqrt(Pair{1 - a.re, -a.im}).re,
                                                          complex_sqrt(Pair{1 + a.re, a.im}).re);
    return {angle, -complex_asin(a).im};
}

__device__ inline Pair complex_atanh(Pair a) {
    double x = fabs(a.re), distance = hypot(1 - x, a.im);
    if (larger_part(a) > HUGE_PART)
        return {isinf(distance) ? 0 : a.re / distance / distance, copysign(SPECIAL_PI / 2, a.im)};
    double size = distance < 0.5 ? (log(hypot(1 + x, a.im)) - log(distance)) / 2
                                 : log1p(4 * x / (distance * distance)) / 4;
    return {copysign(size, a.re), atan2(2 * a.im, (1 - x) * (1 + x) - a.im * a.im) / 2};
}

__device__ inline Pair complex_acosh(Pair a) {
    Pair angle = complex_acos(a);
    return {fabs(angle.im), copysign(angle.re, a.im)};
}

__device__ inline Pair complex_asinh(Pair a) {
    return -times_i(complex_asin(times_i(a)));
}

__device__ inline Pair complex_atan(Pair a) {
    return -times_i(complex_atanh(times_i(a)));
}

__device__ inline Pair complex_sinh(Pair a) {
    return -times_i(complex_sin(times_i(a)));
}

__device__ inline Pair complex_cosh(Pair a) {
    return complex_cos(times_i(a));
}

__device__ inline Pair complex_log2(Pair a) {
    Pair natural = complex_log(a);
    return {natural.re / log(2.0), natural.im / log(2.0)};
}

#define ELEMENTARY(name, function)                                                                 \
    UNARY(name, function(a))                                                                       \
    COMPLEX_UNARY(name, op_cast<Complex<R>>(complex_##function(op_cast<Pair>(a))))

ELEMENTARY(arcsin, asin)
ELEMENTARY(arccos, acos)
ELEMENTARY(arctan, atan)
ELEMENTARY(sinh, sinh)
ELEMENTARY(cosh, cosh)
ELEMENTARY(arcsinh, asinh)
ELEMENTARY(arccosh, acosh)
ELEMENTARY(arctanh, atanh)
ELEMENTARY(log2, log2)
BINARY(hypot, hypot(a, b))

template <class T>
__device__ __noinline__ T far_norm3(T a, T b, T c) {
    return hypot(hypot(a, b), c);
}

template <class T>
__device__ T op_norm3(T a, T b, T c) {
    T sum = fma(a, a, fma(b, b, c * c));
    if (sum < T(sizeof(T) == 4 ? 0x1p-90 : 0x1p-900) || isinf(sum))
        return far_norm3(a, b, c);
    return sqrt(sum);
}

// In single precision CUDA's Bessel functions have their digits up to 256.
#define WAVE(name, function, order)                                                                \
    __device__ __noinline__ inline double far_##name(double a) {                                   \
        return function(order, a);                                                                 \
    }                                                                                              \
    UNARY(name, sizeof(T) == 8  ? T(function(order, a))                                            \
                : fabs(a) > 256 ? T(far_##name(a))                                                 \
                                : T(name(a)))

WAVE(j0, bessel_j, 0)
WAVE(j1, bessel_j, 1)
WAVE(y0, bessel_y, 0)
WAVE(y1, bessel_y, 1)

// Single precision serves as far as the tail is in its range.
__device__ inline float log_normcdf(float x) {
    if (!(fabs(x) < 12))
        return float(::log_normcdf(double(x)));
    float tail = normcdff(-fabs(x));
    return x > 0 ? log1pf(-tail) : logf(tail);
}
using ::log_normcdf;

UNARY(i0, T(cyl_bessel_i0(a)))
UNARY(i1, T(cyl_bessel_i1(a)))
UNARY(gamma, tgamma(a))
UNARY(ndtr, T(normcdf(a)))
UNARY(ndtri, T(normcdfinv(a)))
UNARY(log_ndtr, T(log_normcdf(a)))

// These are long, so an unrolled loop shares one copy.
#define ROUTINE(name, ...)                                                                         \
    template <class T>                                                                             \
    __device__ __noinline__ T op_##name(T a, T b) {                                                \
        return T(__VA_ARGS__);                                                                     \
    }

ROUTINE(gammainc, incomplete_gamma(a, b, false, sizeof(T) == 4))
ROUTINE(gammaincc, incomplete_gamma(a, b, true, sizeof(T) == 4))
ROUTINE(stdtr, student_cdf(a, b))
ROUTINE(kv, bessel_k(a, b, sizeof(T) == 4))

template <class T>
__device__ __noinline__ T op_betainc(T a, T b, T x) {
    return T(incomplete_beta(a, b, x));
}

} // namespace special
