// Complex numbers for generated kernels, which NVRTC compiles without any standard header.
#pragma once

template <class R>
struct alignas(2 * sizeof(R)) Complex {
    R re, im;
};

template <class T>
struct RealPart {
    using Type = T;
};
template <class R>
struct RealPart<Complex<R>> {
    using Type = R;
};
template <class T>
using RealOf = typename RealPart<T>::Type;

template <class R>
constexpr R EPSILON = R(sizeof(R) == 4 ? 0x1p-23 : 0x1p-52);

template <class R>
__device__ Complex<R> operator+(Complex<R> a, Complex<R> b) {
    return {a.re + b.re, a.im + b.im};
}

template <class R>
__device__ Complex<R> operator-(Complex<R> a, Complex<R> b) {
    return {a.re - b.re, a.im - b.im};
}

template <class R>
__device__ Complex<R> operator-(Complex<R> a) {
    return {-a.re, -a.im};
}

template <class R>
__device__ Complex<R> operator*(Complex<R> a, Complex<R> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <class R>
__device__ R larger_part(Complex<R> a) {
    return fmax(fabs(a.re), fabs(a.im));
}

// A factor that moves a number away from overflow and from the subnormals, if it is near them.
template <class R>
__device__ R range_factor(Complex<R> a) {
    constexpr bool single = sizeof(R) == sizeof(float);
    R size = larger_part(a);
    return size > R(single ? 0x1p126 : 0x1p1022)    ? R(0.25)
           : size < R(single ? 0x1p-102 : 0x1p-969) ? R(single ? 0x1p48 : 0x1p106)
                                                    : R(1);
}

// Smith's method, which never forms the divisor's square, with Baudin and Smith's scaling (2012).
template <class R>
__device__ Complex<R> operator/(Complex<R> a, Complex<R> b) {
    if (b.re == 0 && b.im == 0)
        return {a.re / fabs(b.re), a.im / fabs(b.re)};
    R above = range_factor(a), below = range_factor(b);
    a = {a.re * above, a.im * above};
    b = {b.re * below, b.im * below};
    if (!(fabs(b.re) >= fabs(b.im))) {
        a = {a.im, -a.re};
        b = {b.im, -b.re};
    }
    R ratio = b.im / b.re;
    R scale = b.re + b.im * ratio;
    Complex<R> quotient = {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
    if (above == below)
        return quotient;
    return {quotient.re * (below / above), quotient.im * (below / above)};
}

template <class R>
__device__ bool operator==(Complex<R> a, Complex<R> b) {
    return a.re == b.re && a.im == b.im;
}

// By the real parts, then the imaginary ones.
template <class R>
__device__ bool operator<(Complex<R> a, Complex<R> b) {
    return !isnan(a.im) && !isnan(b.im) && (a.re < b.re || (a.re == b.re && a.im < b.im));
}

// A large size is applied in halves, as it may overflow where the parts of the result do not.
template <class R>
__device__ Complex<R> complex_exp(Complex<R> a) {
    if (isinf(a.re) && !isfinite(a.im))
        return a.re < 0 ? Complex<R>{0, 0} : Complex<R>{a.re, a.im - a.im};
    bool halved = a.re > 80;
    R size = exp(halved ? a.re / 2 : a.re);
    R again = halved ? size : 1;
    return {size * cos(a.im) * again, a.im == 0 ? a.im : size * sin(a.im) * again};
}

template <class R>
__device__ Complex<R> complex_expm1(Complex<R> a) {
    if (fabs(a.re) > 1)
        return complex_exp(a) - Complex<R>{1, 0};
    R half = sin(a.im / 2);
    return {expm1(a.re) * cos(a.im) - 2 * half * half, exp(a.re) * sin(a.im)};
}

// Near the unit circle the size itself has lost the digits, and far from it it may be out of range.
template <class R>
__device__ Complex<R> complex_log(Complex<R> a) {
    R major = larger_part(a);
    R minor = fmin(fabs(a.re), fabs(a.im));
    R angle = atan2(a.im, a.re);
    if (!isfinite(a.re) || !isfinite(a.im) || major == 0)
        return {log(hypot(a.re, a.im)), angle};
    if (major > R(0.5) && major < 2)
        return {log1p((major - 1) * (major + 1) + minor * minor) / 2, angle};
    return {log(major) + log1p((minor / major) * (minor / major)) / 2, angle};
}

template <class R>
__device__ Complex<R> complex_log1p(Complex<R> a) {
    if (fabs(a.re) < R(0.5) && fabs(a.im) < R(0.5))
        return {log1p(a.re * (2 + a.re) + a.im * a.im) / 2, atan2(a.im, 1 + a.re)};
    return complex_log(Complex<R>{1 + a.re, a.im});
}

template <class R>
__device__ Complex<R> complex_log10(Complex<R> a) {
    Complex<R> natural = complex_log(a);
    return {natural.re / R(2.302585092994046), natural.im / R(2.302585092994046)};
}

// {even * cosh(y), odd * sinh(y)}. For a large y both are exp(|y|) / 2, applied in halves.
template <class R>
__device__ Complex<R> times_hyperbolic(R even, R odd, R y) {
    if (!(fabs(y) > 80))
        return {even * cosh(y), y == 0 ? y : odd * sinh(y)};
    R half = exp(fabs(y) / 2);
    odd = y < 0 ? -odd : odd;
    return {even == 0 ? even : even * (half / 2) * half, odd == 0 ? odd : odd * (half / 2) * half};
}

template <class R>
__device__ Complex<R> complex_sin(Complex<R> a) {
    return times_hyperbolic(sin(a.re), cos(a.re), a.im);
}

template <class R>
__device__ Complex<R> complex_cos(Complex<R> a) {
    return times_hyperbolic(cos(a.re), -sin(a.re), a.im);
}

// Kahan's form, which has no cancellation. Far from the imaginary axis, sinh would overflow.
template <class R>
__device__ Complex<R> complex_tanh(Complex<R> a) {
    if (isinf(a.re) || a.im == 0)
        return {tanh(a.re), copysign(R(0), a.im)};
    if (fabs(a.re) > 20 && isfinite(a.im))
        return {copysign(R(1), a.re), 4 * sin(a.im) * cos(a.im) * exp(-2 * fabs(a.re))};
    double tangent = tan(a.im);
    double secant_squared = 1 + tangent * tangent;
    double sine = sinh(a.re);
    double divisor = 1 + secant_squared * sine * sine;
    return {R(secant_squared * sqrt(1 + sine * sine) * sine / divisor), R(tangent / divisor)};
}

template <class R>
__device__ Complex<R> complex_tan(Complex<R> a) {
    Complex<R> turned = complex_tanh(Complex<R>{-a.im, a.re});
    return {turned.im, -turned.re};
}

// The point on the unit circle in the direction of `a`. Scaling first keeps its size in range.
template <class R>
__device__ Complex<R> complex_sign(Complex<R> a) {
    if (isinf(a.re) && !isinf(a.im))
        return {copysign(R(1), a.re), 0};
    if (isinf(a.im) && !isinf(a.re))
        return {0, copysign(R(1), a.im)};
    if (a.re == 0 && a.im == 0)
        return {0, 0};
    R scale = larger_part(a);
    R size = hypot(a.re / scale, a.im / scale);
    return {a.re / scale / size, a.im / scale / size};
}

// The larger part of the root comes from a sum of like signs, and the other from it.
template <class R>
__device__ Complex<R> complex_sqrt(Complex<R> a) {
    if (isinf(a.im) || (a.re == 0 && a.im == 0))
        return {fabs(a.im), a.im};
    // Scaling by an even power of two keeps the sum from overflowing, or from being subnormal.
    R root = fabs(a.re) > 1 || fabs(a.im) > 1 ? R(0.5) : R(0x1p30);
    R re = a.re * (root * root);
    R major = sqrt(fabs(re) / 2 + hypot(re, a.im * (root * root)) / 2) / root;
    R minor = fabs(a.im) / (2 * major);
    return a.re >= 0 ? Complex<R>{major, copysign(minor, a.im)}
                     : Complex<R>{minor, copysign(major, a.im)};
}

template <class R>
__device__ Complex<R> whole_power(Complex<R> base, int exponent) {
    Complex<R> one = {1, 0}, result = one;
    for (int left = exponent < 0 ? -exponent : exponent; left > 0; left /= 2, base = base * base)
        if (left % 2)
            result = result * base;
    return exponent < 0 ? one / result : result;
}

// Small whole powers are products, which keeps 1j ** 2 exact. If they come near the ends of the
// range they are made again, with the base's binary exponent set aside.
template <class R>
__device__ Complex<R> complex_power(Complex<R> base, Complex<R> exponent) {
    if (exponent.im != 0 || exponent.re != rint(exponent.re) || fabs(exponent.re) > 100) {
        bool vanishes = base.re == 0 && base.im == 0 && exponent.re > 0;
        return vanishes ? Complex<R>{0, 0} : complex_exp(exponent * complex_log(base));
    }
    int whole = int(exponent.re);
    Complex<R> result = whole_power(base, whole);
    R size = larger_part(base);
    if ((range_factor(result) == 1 && result == result) || whole == 1 || size == 0 ||
        !isfinite(size))
        return result;
    int shift = ilogb(size);
    Complex<double> unit = {ldexp(double(base.re), -shift), ldexp(double(base.im), -shift)};
    unit = whole_power(unit, whole);
    return {R(ldexp(unit.re, shift * whole)), R(ldexp(unit.im, shift * whole))};
}
