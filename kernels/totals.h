// Ways of joining elements, for scans and scatters. Each has the Element that is stored and the
// Total that runs. Integers are unsigned, so that they wrap.
#pragma once

#include "order.h"
#include "scalar_ops.cuh"

#include <cstdint>

template <class Stored, class Wide>
struct RunningSum {
    using Element = Stored;
    using Total = Wide;
    __device__ static Total identity() { return Total{}; }
    // Adding it changes nothing, not even -0.
    __device__ static Total nothing() { return -Total{}; }
    __device__ static Total load(Element element) { return op_cast<Total>(element); }
    __device__ static Element store(Total total) { return op_cast<Element>(total); }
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

template <class Wide>
__device__ __noinline__ Wide plain_value(Scaled<Wide> scaled) {
    constexpr int64_t limit = 2400; // past the range of any double
    return scale(scaled.fraction, int(max(-limit, min(scaled.exponent, limit))));
}

// The exponent is kept apart, since a stretch of a row can overflow where no running product does:
// 0, 1, 2, ... would give 0 times infinity.
template <class Stored, class Wide>
struct RunningProduct {
    using Element = Stored;
    using Total = Scaled<Wide>;

    // Within these bounds the product of two fractions is far from overflow and underflow.
    __device__ static Total bounded(Wide value, int64_t exponent) {
        constexpr unsigned least = (1023 - 200) << 20, width = 400 << 20; // of the high word
        double size = larger_part(value);
        if (unsigned(__double2hiint(size)) - least > width && size != 0)
            return normalise(value, exponent);
        return {value, exponent};
    }
    __device__ static Total identity() { return {op_cast<Wide>(1), 0}; }
    __device__ static Total load(Element element) {
        Wide wide = op_cast<Wide>(element);
        return sizeof(Stored) < sizeof(Wide) ? Total{wide, 0} : bounded(wide, 0);
    }
    __device__ static Element store(Total total) {
        return op_cast<Element>(total.exponent ? plain_value(total) : total.fraction);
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
