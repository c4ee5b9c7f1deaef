// Complex numbers for generated kernels, which NVRTC compiles without any standard header.
#pragma once

template <class R>
struct alignas(2 * sizeof(R)) Complex {
    R re, im;
};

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

// Scales by the larger part of the divisor, so that its square is never formed.
template <class R>
__device__ Complex<R> operator/(Complex<R> a, Complex<R> b) {
    if (b.re == 0 && b.im == 0)
        return {a.re / fabs(b.re), a.im / fabs(b.re)};
    if (fabs(b.re) >= fabs(b.im)) {
        R ratio = b.im / b.re;
        R scale = b.re + b.im * ratio;
        return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
    }
    R ratio = b.re / b.im;
    R scale = b.im + b.re * ratio;
    return {(a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale};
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

template <class R>
__device__ Complex<R> complex_exp(Complex<R> a) {
    R size = exp(a.re);
    return {size * cos(a.im), a.im == 0 ? a.im : size * sin(a.im)};
}

template <class R>
__device__ Complex<R> complex_log(Complex<R> a) {
    return {log(hypot(a.re, a.im)), atan2(a.im, a.re)};
}

// The larger part of the root comes from a sum of like signs, and the other from it.
template <class R>
__device__ Complex<R> complex_sqrt(Complex<R> a) {
    if (isinf(a.im) || (a.re == 0 && a.im == 0))
        return {fabs(a.im), a.im};
    R major = sqrt(fabs(a.re) / 2 + hypot(a.re / 2, a.im / 2));
    R minor = fabs(a.im) / (2 * major);
    return a.re >= 0 ? Complex<R>{major, copysign(minor, a.im)}
                     : Complex<R>{minor, copysign(major, a.im)};
}

// Small whole powers are products, which keeps 1j ** 2 exact.
template <class R>
__device__ Complex<R> complex_power(Complex<R> base, Complex<R> exponent) {
    Complex<R> one = {1, 0};
    if (exponent.im != 0 || exponent.re != rint(exponent.re) || fabs(exponent.re) > 100) {
        bool vanishes = base.re == 0 && base.im == 0 && exponent.re > 0;
        return vanishes ? Complex<R>{0, 0} : complex_exp(exponent * complex_log(base));
    }
    Complex<R> result = one;
    for (int left = int(fabs(exponent.re)); left > 0; left /= 2, base = base * base)
        if (left % 2)
            result = result * base;
    return exponent.re < 0 ? one / result : result;
}
