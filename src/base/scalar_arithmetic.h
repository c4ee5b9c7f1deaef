// The scalar operations that C does not have, on the widest type of each kind, for scalar_ops.c.
// Those named quick_ can be vectorised, and give NaN for the arguments that they do not cover.
#pragma once

#include "base/philox.h"
#include "base/scalar.h"
#include "base/scalar_elementary.h"

#include <complex.h>
#include <stdlib.h>

// Integers wrap, as NumPy's do; unsigned arithmetic makes that defined.
ALWAYS_INLINE int64_t integer_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

ALWAYS_INLINE int64_t integer_subtract(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

ALWAYS_INLINE int64_t integer_multiply(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static inline int64_t integer_floor_divide(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return integer_multiply(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t integer_remainder(int64_t a, int64_t b) {
    return b == 0 ? 0 : integer_subtract(a, integer_multiply(integer_floor_divide(a, b), b));
}

// The quotient of doubles has the right floor while the integers are well within 53 bits.
ALWAYS_INLINE bool divides_as_reals(int64_t a, int64_t b) {
    return (fabs((double)a) < 0x1p52) & (fabs((double)b) < 0x1p52) & (b != 0);
}

ALWAYS_INLINE int64_t quick_floor_divide(int64_t a, int64_t b) {
    return (int64_t)(divides_as_reals(a, b) ? floor((double)a / (double)b) : 0);
}

static inline int64_t integer_power(int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent > 0; exponent /= 2, base = integer_multiply(base, base))
        if (exponent % 2)
            result = integer_multiply(result, base);
    return result;
}

static inline double real_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

// From the exact remainder: floor(a / b) is off by one when the quotient rounds up to a whole.
static inline double real_floor_divide(double a, double b) {
    if (b == 0)
        return a / b;
    double rest = fmod(a, b);
    double whole = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return whole == 0 ? copysign(0, a / b) : whole;
}

// An exponent beyond 4096 takes any double to 0 or infinity.
static inline double real_ldexp(double a, double exponent) {
    return exponent == 0 ? a : ldexp(a, (int)fmax(fmin(exponent, 4096), -4096));
}

ALWAYS_INLINE double quick_ldexp(double a, double exponent) {
    return a * (fabs(exponent) <= 1022 ? power_of_two(exponent) : NAN);
}

ALWAYS_INLINE double quick_logb(double a) {
    return a == 0 ? -INFINITY : is_positive_normal(fabs(a)) ? binary_exponent(fabs(a)) : NAN;
}

// NaN if either is.
#define REAL_MAXIMUM(a, b) (((isnan(a) != 0) | ((b) < (a))) ? (a) : (b))

ALWAYS_INLINE double complex complex_of(double real, double imaginary) {
    return __builtin_complex(real, imaginary);
}

static inline double complex complex_ldexp(double complex a, double complex exponent) {
    return complex_of(real_ldexp(creal(a), creal(exponent)), real_ldexp(cimag(a), creal(exponent)));
}

ALWAYS_INLINE double larger_part(double complex a) {
    return REAL_MAXIMUM(fabs(creal(a)), fabs(cimag(a)));
}

// Whether products of two such numbers are far from overflow and underflow.
ALWAYS_INLINE bool is_moderate(double complex a) {
    double size = fabs(creal(a)) + fabs(cimag(a));
    return (size > 0x1p-500) & (size < 0x1p500);
}

ALWAYS_INLINE bool is_moderate_or_zero(double complex a) {
    bool is_zero = fabs(creal(a)) + fabs(cimag(a)) == 0;
    return is_moderate(a) | is_zero;
}

ALWAYS_INLINE bool complex_has_nan(double complex a) {
    return (isnan(creal(a)) != 0) | (isnan(cimag(a)) != 0);
}

// C's product is the same, but for the infinities that it recovers from a NaN. The sign is
// flipped as a bit, or GCC would see a complex product and fuse it despite -ffp-contract=off.
ALWAYS_INLINE double complex quick_multiply(double complex a, double complex b) {
    double negated = real_of_bits(real_bits(cimag(a)) ^ real_bits(-0.0));
    return complex_of(creal(a) * creal(b) + negated * cimag(b),
                      creal(a) * cimag(b) + cimag(a) * creal(b));
}

ALWAYS_INLINE double complex quick_square(double complex a, double complex exponent) {
    bool is_covered = is_moderate(a) & (creal(exponent) == 2) & (cimag(exponent) == 0);
    return quick_multiply(a, complex_of(is_covered ? creal(a) : NAN, cimag(a)));
}

// Smith's method, for moderate numbers.
ALWAYS_INLINE double complex quick_divide(double complex a, double complex b) {
    bool is_flat = fabs(creal(b)) >= fabs(cimag(b));
    double most = is_flat ? creal(b) : cimag(b);
    double least = is_flat ? cimag(b) : creal(b);
    double ratio = least / most;
    double of_real = is_flat ? 1 : ratio;
    double of_imaginary = is_flat ? ratio : 1;
    bool is_covered = is_moderate(b);
    is_covered &= is_moderate_or_zero(a);
    double divisor = is_covered ? least * ratio + most : NAN;
    return complex_of((creal(a) * of_real + cimag(a) * of_imaginary) / divisor,
                      (cimag(a) * of_real - creal(a) * of_imaginary) / divisor);
}

// Compilers' own division is not safe at the ends of the range.
static inline double complex complex_divide(double complex a, double complex b) {
    double complex quotient = quick_divide(a, b);
    return complex_has_nan(quotient) ? (double complex)((long double complex)a / b) : quotient;
}

ALWAYS_INLINE double quick_cabs(double complex a) {
    double size = sqrt(creal(a) * creal(a) + cimag(a) * cimag(a));
    return is_moderate_or_zero(a) ? size : NAN;
}

ALWAYS_INLINE double complex quick_cexp(double complex a, bool single) {
    double size = fabs(creal(a)) < (single ? 88 : 700) ? quick_exp(creal(a), single) : NAN;
    return complex_of(size * quick_cos(cimag(a), single), size * quick_sin(cimag(a), single));
}

static inline double complex whole_power(double complex base, int exponent) {
    double complex result = 1;
    for (int left = abs(exponent); left > 0; left /= 2, base *= base)
        if (left % 2)
            result *= base;
    return exponent < 0 ? complex_divide(1, result) : result;
}

// Small whole powers are products, which keeps 1j ** 2 exact. If they come near the ends of the
// range they are made again, with the base's binary exponent set aside.
static inline double complex complex_power(double complex base, double complex exponent) {
    double whole = creal(exponent);
    if (cimag(exponent) != 0 || whole != rint(whole) || fabs(whole) > 100)
        return cpow(base, exponent);
    double complex result = whole_power(base, (int)whole);
    if (is_moderate(result) || whole == 1)
        return result;
    double shift = logb(larger_part(base));
    if (!isfinite(shift))
        return result;
    return complex_ldexp(whole_power(complex_ldexp(base, -shift), (int)whole), shift * whole);
}

// Complex numbers are ordered by their real parts, then by their imaginary ones.
static inline bool complex_before(double complex a, double complex b) {
    if (isnan(cimag(a)) || isnan(cimag(b)))
        return false;
    return creal(a) < creal(b) || (creal(a) == creal(b) && cimag(a) < cimag(b));
}

// The point on the unit circle in the direction of `a`. Scaling first keeps its size in range.
static inline double complex complex_sign(double complex a) {
    double x = creal(a);
    double y = cimag(a);
    if (isinf(x))
        return isinf(y) ? complex_of(NAN, NAN) : copysign(1, x);
    if (isinf(y))
        return complex_of(0, copysign(1, y));
    if (a == 0)
        return 0;
    double scale = larger_part(a);
    double size = hypot(x / scale, y / scale);
    return complex_of(x / scale / size, y / scale / size);
}

static inline double complex complex_expm1(double complex a) {
    double x = creal(a);
    double y = cimag(a);
    if (fabs(x) > 1)
        return cexp(a) - 1;
    double half = sin(y / 2);
    return complex_of(expm1(x) * cos(y) - 2 * half * half, exp(x) * sin(y));
}

static inline double complex complex_log1p(double complex a) {
    double x = creal(a);
    double y = cimag(a);
    if (fabs(x) < 0.5 && fabs(y) < 0.5)
        return complex_of(log1p(x * (2 + x) + y * y) / 2, atan2(y, 1 + x));
    return clog(complex_of(1 + x, y));
}

ALWAYS_INLINE int64_t integer_uniform(int64_t seed, int64_t stream, int64_t position) {
    return philox_uniform(philox_bits((uint64_t)seed, (uint64_t)stream, (uint64_t)position));
}

ALWAYS_INLINE int64_t integer_normal(int64_t seed, int64_t stream, int64_t position) {
    return philox_normal(philox_bits((uint64_t)seed, (uint64_t)stream, (uint64_t)position));
}
