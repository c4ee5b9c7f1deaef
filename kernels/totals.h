// Ways of joining elements, for scans and scatters. Each has the Element that is stored and the
// Total that runs. Integers are unsigned, so that they wrap.
#pragma once

#include "complex.cuh"
#include "order.h"

#include <cstdint>

template <class To, class From>
__device__ void convert(From from, To &to) {
    to = static_cast<To>(from);
}

template <class To, class From>
__device__ void convert(Complex<From> from, Complex<To> &to) {
    to = {To(from.re), To(from.im)};
}

template <class Stored, class Wide>
struct RunningSum {
    using Element = Stored;
    using Total = Wide;
    __device__ static Total identity() { return Total{}; }
    // Adding it changes nothing, not even -0.
    __device__ static Total nothing() { return -Total{}; }
    __device__ static Total load(Element element) {
        Total total;
        convert(element, total);
        return total;
    }
    __device__ static Element store(Total total) {
        Element element;
        convert(total, element);
        return element;
    }
    __device__ Total operator()(Total a, Total b) const { return a + b; }
};

// Calls `launch` with the RunningSum of a type that is not bool or int32.
template <class Launch>
cudaError_t with_sum_of(ElementType type, Launch launch) {
    switch (type) {
    case ELEMENT_INT64:
        return launch(RunningSum<unsigned long long, unsigned long long>());
    case ELEMENT_FLOAT32:
        return launch(RunningSum<float, double>());
    case ELEMENT_FLOAT64:
        return launch(RunningSum<double, double>());
    case ELEMENT_COMPLEX64:
        return launch(RunningSum<Complex<float>, Complex<double>>());
    case ELEMENT_COMPLEX128:
        return launch(RunningSum<Complex<double>, Complex<double>>());
    default:
        return cudaErrorInvalidValue;
    }
}

__device__ inline double larger_part(double x) {
    return fabs(x);
}

__device__ inline double scale(double x, int exponent) {
    return ldexp(x, exponent);
}

__device__ inline Complex<double> scale(Complex<double> x, int exponent) {
    return {ldexp(x.re, exponent), ldexp(x.im, exponent)};
}

__device__ inline double real_number(double x, double) {
    return x;
}

__device__ inline Complex<double> real_number(double x, Complex<double>) {
    return {x, 0};
}

template <class Wide>
struct Scaled {
    Wide fraction;
    int64_t exponent;
};

template <class Wide>
__device__ __noinline__ Scaled<Wide> normalise(Wide value, int64_t exponent) {
    int shift = 0;
    if (isfinite(larger_part(value)))
        frexp(larger_part(value), &shift);
    return {scale(value, -shift), exponent + shift};
}

// The exponent is kept apart, since a stretch of a row can overflow where no running product does:
// 0, 1, 2, ... would give 0 times infinity.
template <class Stored, class Wide>
struct RunningProduct {
    using Element = Stored;
    using Total = Scaled<Wide>;

    // Within these bounds the product of two fractions is far from overflow and underflow.
    __device__ static Total bounded(Wide value, int64_t exponent) {
        double size = larger_part(value);
        if (size > 0x1p200 || (size < 0x1p-200 && size != 0))
            return normalise(value, exponent);
        return {value, exponent};
    }
    __device__ static Total identity() { return {real_number(1, Wide()), 0}; }
    __device__ static Total load(Element element) {
        return bounded(RunningSum<Stored, Wide>::load(element), 0);
    }
    __device__ static Element store(Total total) {
        constexpr int64_t limit = 2400; // past the range of any double
        int exponent = int(max(-limit, min(total.exponent, limit)));
        return RunningSum<Stored, Wide>::store(exponent ? scale(total.fraction, exponent)
                                                        : total.fraction);
    }
    __device__ Total operator()(Total a, Total b) const {
        return bounded(a.fraction * b.fraction, a.exponent + b.exponent);
    }
};

template <>
struct RunningProduct<unsigned long long, unsigned long long>
    : RunningSum<unsigned long long, unsigned long long> {
    __device__ static Total identity() { return 1; }
    __device__ Total operator()(Total a, Total b) const { return a * b; }
};
