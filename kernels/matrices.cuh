// Small matrices, and the arithmetic on their entries and pivots, for bundles and for batches.
#pragma once

#include "scalar_ops.cuh"
#include "warp.cuh"

template <class T, auto member_stride, auto row_stride, auto column_stride, bool conjugated>
struct MatrixBatch {
    using Value = T;
    T *data;

    __device__ __forceinline__ T &at(int member, int row, int column) const {
        return data[member * member_stride + row * row_stride + column * column_stride];
    }
    __device__ __forceinline__ T operator()(int member, int row, int column) const {
        return conjugated ? op_conj(at(member, row, column)) : at(member, row, column);
    }
};

template <class T, auto stride, auto down, auto across, bool conjugated>
__device__ constexpr bool is_conjugated(MatrixBatch<T, stride, down, across, conjugated>) {
    return conjugated;
}

// sum + a b
template <class T>
__device__ __forceinline__ T plus_product(T sum, T a, T b) {
    if constexpr (is_complex<T>)
        return {fma(-a.im, b.im, fma(a.re, b.re, sum.re)),
                fma(a.im, b.re, fma(a.re, b.im, sum.im))};
    else
        return fma(a, b, sum);
}

// sum + abs(a)^2
template <class R, class T>
__device__ __forceinline__ R plus_square(R sum, T a) {
    if constexpr (is_complex<T>)
        return fma(a.im, a.im, fma(a.re, a.re, sum));
    else
        return fma(a, a, sum);
}

// A factor of 0 hides NaN, and one of 1 makes none of an infinity.
template <class T>
__device__ __forceinline__ T scaled(T factor, T value) {
    return factor == T{} ? T{} : factor == op_cast<T>(1) ? value : factor * value;
}

template <class T>
__device__ __forceinline__ auto pivot_size(T value) {
    return fabs(op_real(value)) + fabs(op_imag(value));
}

// Sizes are in the same order as these bits, so a search for a pivot compares integers.
template <class R>
__device__ __forceinline__ unsigned long long bits_of(R size) {
    if constexpr (sizeof size == 8) {
        return __double_as_longlong(size);
    } else {
        unsigned bits;
        memcpy(&bits, &size, sizeof bits);
        return (unsigned long long)bits << 32;
    }
}

template <class R>
__device__ __forceinline__ unsigned long long size_bits(R value) {
    return bits_of(value) & (~0ULL >> 1);
}

// Of the larger part. Those of NaN are the largest.
template <class T>
__device__ __forceinline__ unsigned leading_bits(T value) {
    return max(unsigned(size_bits(op_real(value)) >> 32),
               unsigned(size_bits(op_imag(value)) >> 32));
}

template <class R>
__device__ __forceinline__ R from_leading_bits(unsigned bits) {
    unsigned words[] = {sizeof(R) == 4 ? bits : 0, bits};
    R size;
    memcpy(&size, words, sizeof size);
    return size;
}

template <class R>
constexpr int most_exponent = sizeof(R) == 4 ? 127 : 1023;

// Where the exponent begins in the leading bits.
template <class R>
constexpr int exponent_shift = sizeof(R) == 4 ? 23 : 20;

// One above the most for Inf and NaN, and one below the least for 0 and the subnormal numbers.
template <class R>
__device__ __forceinline__ int exponent_of_leading_bits(unsigned bits) {
    return int(bits >> exponent_shift<R>) - most_exponent<R>;
}

// It must be a normal number.
template <class R>
__device__ __forceinline__ R power_of_two(int exponent) {
    return from_leading_bits<R>(unsigned(exponent + most_exponent<R>) << exponent_shift<R>);
}

// Whether it is positive, and it and its reciprocal are far from overflow.
template <class R>
__device__ __forceinline__ bool is_ordinary_size(R size) {
    constexpr float limit = 0x1p100F;
    return size < limit && size > 1 / limit;
}

// Whether a number with these leading bits, and its reciprocal, are both normal.
template <class R>
__device__ __forceinline__ bool has_normal_reciprocal(unsigned bits) {
    return abs(exponent_of_leading_bits<R>(bits)) < most_exponent<R> - 3;
}

template <class T, class R>
__device__ __forceinline__ T times_real(T value, R factor) {
    if constexpr (is_complex<T>)
        return {value.re * factor, value.im * factor};
    else
        return value * factor;
}

// This and the quotients below have no branch, so other work hides their latency. The divisor must
// be ordinary.
template <class R>
__device__ __forceinline__ R reciprocal_of_ordinary(R divisor) {
    R reciprocal = rough_reciprocal(divisor), shortfall = fma(-divisor, reciprocal, R(1));
    return fma(reciprocal, fma(shortfall, shortfall, shortfall), reciprocal);
}

// Divides by multiplying, which is several times faster, unless the reciprocal is out of
// range.
template <class T>
struct Divisor {
    T value, reciprocal;
    bool is_ordinary;

    __device__ __forceinline__ void set(T divisor) {
        value = divisor;
        is_ordinary = is_ordinary_size(pivot_size(divisor));
        if constexpr (is_complex<T>)
            set_reciprocal(divisor);
        else
            reciprocal = 1 / divisor;
    }
    // Only for one that is ordinary.
    __device__ __forceinline__ void set_reciprocal(T divisor) {
        if constexpr (is_complex<T>) {
            // The scale keeps the square in range.
            using R = decltype(divisor.re);
            R scale = power_of_two<R>(-exponent_of_leading_bits<R>(leading_bits(divisor)));
            T near_one = times_real(op_conj(divisor), scale);
            reciprocal =
                times_real(near_one, scale * reciprocal_of_ordinary(plus_square(R(0), near_one)));
        } else {
            reciprocal = reciprocal_of_ordinary(divisor);
        }
    }
    static __device__ __noinline__ T quotient(T a, T b) { return a / b; }
    __device__ __forceinline__ T divide(T a) const {
        return is_ordinary ? a * reciprocal : quotient(a, value);
    }
};

template <class T, class R>
__device__ __forceinline__ T divided_by_real(T value, R divisor) {
    if constexpr (is_complex<T>)
        return {value.re / divisor, value.im / divisor};
    else
        return value / divisor;
}

// For an exponent of up to twice the most in size.
template <class T>
__device__ __forceinline__ T times_power_of_two(T value, int exponent) {
    using R = decltype(op_real(value));
    return times_real(times_real(value, power_of_two<R>(exponent / 2)),
                      power_of_two<R>(exponent - exponent / 2));
}

template <class T>
__device__ __forceinline__ T over_pivot(T value, T pivot) {
    Divisor<T> divisor;
    divisor.set(pivot);
    return divisor.divide(value);
}

// The correction makes a quotient exact if it can be, so that equal rows leave zeros.
template <class T>
__device__ __forceinline__ T corrected_quotient(T value, T divisor, T reciprocal) {
    T rough = value * reciprocal;
    return plus_product(rough, plus_product(value, -rough, divisor), reciprocal);
}

// Rounded as a division is.
template <class T, class R>
__device__ __forceinline__ T divided_by_ordinary(T value, R divisor, R reciprocal) {
    if constexpr (is_complex<T>)
        return {corrected_quotient(value.re, divisor, reciprocal),
                corrected_quotient(value.im, divisor, reciprocal)};
    else
        return corrected_quotient(value, divisor, reciprocal);
}

// An element of L. Below a zero pivot the column stays as it is.
template <class T>
__device__ __forceinline__ T multiplier(T entry, const Divisor<T> &pivot) {
    T quotient = corrected_quotient(entry, pivot.value, pivot.reciprocal);
    if (!pivot.is_ordinary)
        quotient = pivot.value == T{} ? entry : pivot.quotient(entry, pivot.value);
    return quotient;
}

// The square root of a positive number, which is exact if it can be.
template <class R>
__device__ __forceinline__ R root_and_reciprocal(R value, R &reciprocal) {
    reciprocal = rsqrt(value);
    R root = value * reciprocal;
    return fma(fma(-root, root, value), reciprocal / 2, root);
}

// In double precision.
template <class T>
__device__ __forceinline__ auto widened(T value) {
    if constexpr (is_complex<T>)
        return op_cast<Complex<double>>(value);
    else
        return double(value);
}
