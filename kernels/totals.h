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

    // A short run of elements is joined as a Plain. That is right while each of its totals
    // is_bounded, and it may then follow any total.
    using Plain = Total;
    __device__ static Plain extend(Plain total, Element element) { return total + load(element); }
    __device__ static bool is_bounded(Plain) { return true; }
    __device__ static Total total_of(Plain plain) { return plain; }
    __device__ static Plain plain_of(Total total) { return total; }
    // Gives the function that stores a Plain which began as plain_of(before).
    __device__ static auto storer(Total) {
        return [](Plain plain) { return store(plain); };
    }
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

__device__ inline double times(double x, double factor) {
    return x * factor;
}

__device__ inline Complex<double> times(Complex<double> x, double factor) {
    return {x.re * factor, x.im * factor};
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
    __device__ static bool is_bounded(Wide value) {
        constexpr unsigned least = (1023 - 200) << 20, width = 400 << 20; // of the high word
        return unsigned(__double2hiint(larger_part(value))) - least <= width;
    }
    __device__ static Total bounded(Wide value, int64_t exponent) {
        if (!is_bounded(value) && larger_part(value) != 0)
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

    using Plain = Wide;
    __device__ static Plain extend(Plain total, Element element) {
        return total * op_cast<Wide>(element);
    }
    __device__ static Total total_of(Plain plain) { return {plain, 0}; }
    __device__ static Plain plain_of(Total total) { return total.fraction; }
    // Two factors reach past the range of a double from any bounded fraction.
    __device__ static auto storer(Total before) {
        int exponent = int(max(int64_t(-2000), min(before.exponent, int64_t(2000))));
        double first = __hiloint2double((1023 + exponent / 2) << 20, 0);
        double second = __hiloint2double((1023 + exponent - exponent / 2) << 20, 0);
        return [=](Plain plain) { return op_cast<Element>(times(times(plain, first), second)); };
    }
};

template <>
struct RunningProduct<unsigned long long, unsigned long long>
    : RunningSum<unsigned long long, unsigned long long> {
    __device__ static Total identity() { return 1; }
    __device__ Total operator()(Total a, Total b) const { return a * b; }
    __device__ static Plain extend(Plain total, Element element) { return total * element; }
};
