// The operations of scalar programs on the device: op_NAME for each entry of
// src/base/scalar_ops.c, with the same meaning.
#pragma once

#include "complex.cuh"
#include "float16.h"

#include <hardware.cuh>

// The names that generated code has for the element types.
using bool_ = bool;
using int32_ = int;
using int64_ = long long;
using float32_ = float;
using float64_ = double;
using complex64_ = Complex<float>;
using complex128_ = Complex<double>;

// And for the narrow ones, which it only loads.
using int8_ = signed char;
using uint8_ = unsigned char;
using int16_ = short;
using uint16_ = unsigned short;
using uint32_ = unsigned;
struct float16_ {
    unsigned short bits;

    __device__ operator float() const { return float16_widen(bits); }
};

template <class T>
constexpr bool is_complex = false;
template <class R>
constexpr bool is_complex<Complex<R>> = true;

template <class T>
constexpr bool is_real = false;
template <>
constexpr bool is_real<float> = true;
template <>
constexpr bool is_real<double> = true;

// Bools too.
template <class T>
constexpr bool is_integer = !is_real<T> && !is_complex<T>;

template <class T>
constexpr bool is_bool = is_integer<T> && sizeof(T) == 1;

template <class To, class From>
__device__ To op_cast(From a) {
    if constexpr (is_complex<To> && is_complex<From>) {
        return To{decltype(To::re)(a.re), decltype(To::re)(a.im)};
    } else if constexpr (is_complex<To>) {
        return To{decltype(To::re)(a), 0};
    } else if constexpr (is_complex<From>) {
        return is_bool<To> ? To(a.re != 0 || a.im != 0) : op_cast<To>(a.re);
    } else if constexpr (is_real<From> && is_integer<To> && !is_bool<To>) {
        // These saturate.
        return isnan(a) ? 0 : sizeof(To) == 4 ? To(__double2int_rz(a)) : To(__double2ll_rz(a));
    } else {
        return To(a);
    }
}

// Integers wrap, as NumPy's do; unsigned arithmetic makes that defined.
template <class T>
__device__ auto wrapping(T a) {
    if constexpr (!is_integer<T>)
        return a;
    else if constexpr (sizeof(T) <= 4)
        return static_cast<unsigned>(a);
    else
        return static_cast<unsigned long long>(a);
}

// Operations that are one expression of `a`, or of `a` and `b`, for every type.
#define UNARY(name, ...)                                                                           \
    template <class T>                                                                             \
    __device__ auto op_##name(T a) {                                                               \
        return __VA_ARGS__;                                                                        \
    }
#define BINARY(name, ...)                                                                          \
    template <class T>                                                                             \
    __device__ auto op_##name(T a, T b) {                                                          \
        return __VA_ARGS__;                                                                        \
    }
// What such an operation is for complex numbers instead.
#define COMPLEX_UNARY(name, ...)                                                                   \
    template <class R>                                                                             \
    __device__ auto op_##name(Complex<R> a) {                                                      \
        return __VA_ARGS__;                                                                        \
    }
// One that the library has for real numbers and complex.cuh for complex ones.
#define ANALYTIC(name)                                                                             \
    UNARY(name, name(a))                                                                           \
    COMPLEX_UNARY(name, complex_##name(a))

// One that leaves integers as they are.
#define ROUNDING(name, function)                                                                   \
    template <class T>                                                                             \
    __device__ T op_##name(T a) {                                                                  \
        if constexpr (is_integer<T>)                                                               \
            return a;                                                                              \
        else                                                                                       \
            return function(a);                                                                    \
    }

BINARY(add, T(wrapping(a) + wrapping(b)))
BINARY(subtract, T(wrapping(a) - wrapping(b)))
BINARY(multiply, T(wrapping(a) * wrapping(b)))
BINARY(divide, a / b)
BINARY(less, a < b)
BINARY(less_equal, a < b || a == b)
BINARY(equal, a == b)
BINARY(not_equal, !(a == b))
BINARY(and, T((a & b)))
BINARY(or, T(a | b))
UNARY(invert, T(~a))
UNARY(negate, T(-wrapping(a)))
UNARY(real, a)
UNARY(conj, a)
UNARY(isfinite, bool(isfinite(a)))
UNARY(isnan, !(a == a))
UNARY(imag, T(0))
UNARY(sign, op_isnan(a) ? a : T((T(0) < a) - (a < T(0))))
UNARY(erf, erf(a))
UNARY(erfc, erfc(a))
UNARY(lgamma, T(lgamma(double(a))))
BINARY(arctan2, atan2(a, b))
BINARY(minimum, op_isnan(a) || a < b ? a : b)
BINARY(maximum, op_isnan(a) || b < a ? a : b)
UNARY(logb, logb(a))
UNARY(below_one, a<1 && a> T(0x1.fffffep-1) ? T(0x1.fffffep-1) : a)

ANALYTIC(sqrt)
ANALYTIC(exp)
ANALYTIC(expm1)
ANALYTIC(log)
ANALYTIC(log1p)
ANALYTIC(log10)
ANALYTIC(sin)
ANALYTIC(cos)
ANALYTIC(tan)
ANALYTIC(tanh)

ROUNDING(floor, floor)
ROUNDING(ceil, ceil)
ROUNDING(round, rint)

COMPLEX_UNARY(abs, hypot(a.re, a.im))
COMPLEX_UNARY(real, a.re)
COMPLEX_UNARY(conj, Complex<R>{a.re, -a.im})
COMPLEX_UNARY(isfinite, isfinite(a.re) && isfinite(a.im))
COMPLEX_UNARY(imag, a.im)
COMPLEX_UNARY(logb, logb(op_maximum(fabs(a.re), fabs(a.im))))
COMPLEX_UNARY(sign, complex_sign(a))
COMPLEX_UNARY(round, Complex<R>{rint(a.re), rint(a.im)})

template <int count>
__device__ float polynomial_at(float x, const float (&falling)[count]) {
    float sum = falling[0];
#pragma unroll
    for (int i = 1; i < count; i++)
        sum = fmaf(sum, x, falling[i]);
    return sum;
}

// log(a) - less = high + low to 1e-8, for a positive normal number. `less` is 0 or 1.
__device__ inline float split_log(float a, float less, float &low) {
    // These interpolate (log(1 + f) - f) / f^2 where 1 + f is within a factor sqrt(2) of 1.
    constexpr float curve[] = {0.0676902387F, -0.115572877F, 0.118121362F, -0.124208145F,
                               0.142323179F,  -0.166675368F, 0.200014467F, -0.250000109F,
                               0.333333228F,  -0.499999999F};
    unsigned bits = __float_as_int(a);
    int exponent = int(bits - 0x3f3504f3) >> 23;
    float f = __int_as_float(int(bits - (unsigned(exponent) << 23))) - 1;
    float whole = fmaf(float(exponent), 0x1.62e4p-1F, -less), high = whole + f;
    low = fmaf(f * f, polynomial_at(f, curve),
               fmaf(float(exponent), 1.42860682e-6F, whole - high + f));
    return high;
}

// lgamma(2.5 + offset) for |offset| <= 1.5. The polynomial interpolates
// lgamma(y) / ((y - 1) (y - 2)) at the Chebyshev points, to 4e-10, and only its last two steps need
// double precision.
__device__ inline double central_lgamma(double offset, float rounded_offset) {
    constexpr float curve[] = {
        -2.32312496e-08F, 6.06064424e-08F, 7.6780525e-08F,   -1.98515282e-07F,
        -4.78633015e-07F, 1.25852486e-06F, -1.06281937e-06F, 2.9054433e-06F,
        -1.10050375e-05F, 3.01383716e-05F, -8.11564693e-05F, 0.000228674521F,
        -0.000658672313F, 0.00194914226F,  -0.00601876575F,  0.0199051471F};
    double sum = fma(double(polynomial_at(rounded_offset, curve)), offset, -0.0746635741932);
    return fma(sum, offset, 0.379577160731) * fma(offset, offset + 2, 0.75);
}

__device__ __noinline__ inline float outer_lgamma(float a) {
    if (!(a > 1e-30F && a < 1))
        return float(lgamma(double(a)));
    float low = 0, high = split_log(a, 0, low);
    return float(central_lgamma(a - 1.5, a - 1.5F) - high - low);
}

// lgammaf is off by several units, and has no bound near its negative zeros. This is within one.
// Stirling's series serves from 4 on. A warp usually needs both forms, so there is no branch.
template <>
__device__ inline auto op_lgamma(float a) {
    constexpr float stirling[] = {-1.F / 1680, 1.F / 1260, -1.F / 360, 1.F / 12};
    float low = 0, high = split_log(a, 1, low), inverse = rough_reciprocal(a);
    float rest = fmaf(polynomial_at(inverse * inverse, stirling), inverse, 0.418938533F);
    float large = fmaf(a, high, fmaf(a - 0.5F, low, fmaf(-0.5F, high, rest)));
    float small = float(central_lgamma(a - 2.5F, a - 2.5F));
    float result = a < 4 ? small : large;
    return a >= 1 && a < 1e30F ? result : outer_lgamma(a);
}

template <class T>
__device__ T op_where(bool condition, T a, T b) {
    return condition ? a : b;
}

template <class T>
__device__ auto op_abs(T a) {
    if constexpr (is_real<T>)
        return fabs(a);
    else
        return a > 0 ? a : op_negate(a);
}

// An exponent beyond 4096 takes any number to 0 or infinity.
template <class T>
__device__ T op_ldexp(T a, T exponent) {
    if constexpr (is_complex<T>)
        return {op_ldexp(a.re, exponent.re), op_ldexp(a.im, exponent.re)};
    else
        return exponent == 0 ? a : ldexp(a, int(fmax(fmin(exponent, T(4096)), T(-4096))));
}

template <class T>
__device__ T op_floor_divide(T a, T b) {
    if constexpr (is_integer<T>) {
        if (b == 0)
            return 0;
        // Magnitudes often fit 32 bits, for which the compiler has a much quicker division.
        auto dividend = wrapping(op_abs(a)), divisor = wrapping(op_abs(b));
        bool negative = a != 0 && (a < 0) != (b < 0);
        auto quotient = (dividend - negative) / divisor;
        return T(negative ? ~quotient : quotient);
    } else {
        if (b == 0)
            return a / b;
        T rest = fmod(a, b);
        T whole = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
        return whole == 0 ? copysign(T(0), a / b) : whole;
    }
}

template <class T>
__device__ T op_remainder(T a, T b) {
    if constexpr (is_integer<T>) {
        return b == 0 ? 0 : op_subtract(a, op_multiply(op_floor_divide(a, b), b));
    } else {
        T rest = fmod(a, b);
        return rest == 0 ? copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
    }
}

template <class T>
__device__ T op_power(T base, T exponent) {
    if constexpr (is_complex<T>) {
        return complex_power(base, exponent);
    } else if constexpr (is_real<T>) {
        // Much quicker, and as accurate. Only pow is relied on for 10 ** 3 to be exact.
        if (base == 10 && exponent != rint(exponent))
            return exp10(exponent);
        return pow(base, exponent);
    } else {
        T result = 1;
        for (; exponent > 0; exponent /= 2, base = op_multiply(base, base))
            if (exponent % 2)
                result = op_multiply(result, base);
        return result;
    }
}
