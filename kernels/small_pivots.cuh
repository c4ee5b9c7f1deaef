// What gesv, factor and gedet make of a member's pivots, however it was factored.
//
// A `team` has a `lane`, and joins a value `across` its lanes. `pivot(k)` gives a diagonal element
// of U, or of D in L D L'. `largest` has the leading bits of the largest element that a lane read.
#pragma once

#include "small_batch.cuh"

template <class Lanes, class V>
__device__ __forceinline__ V largest_across(const Lanes &team, V value) {
    return team.across(value, [](V a, V b) { return a > b ? a : b; });
}

template <class Lanes, class V>
__device__ __forceinline__ V smallest_across(const Lanes &team, V value) {
    return team.across(value, [](V a, V b) { return a < b ? a : b; });
}

template <class Lanes, class V>
__device__ __forceinline__ V sum_across(const Lanes &team, V value) {
    return team.across(value, [](V a, V b) { return a + b; });
}

// Calls `visit` with each of the lane's pivots, counted from 0.
template <class S, class Lanes, class Visit>
__device__ __forceinline__ void each_pivot(const Lanes &team, Visit visit) {
#pragma unroll 4
    for (int above = 0; above < S::order; above += S::lanes)
        if (above + team.lane < S::order)
            visit(above + team.lane);
}

template <class S>
__device__ __forceinline__ bool is_too_small(typename S::T pivot) {
    return S::definite ? !(op_real(pivot) > 0) : pivot == typename S::T{};
}

// LAPACK's: from 1, the first pivot that is too small, or 0.
template <class S, class Lanes, class Pivot>
__device__ __forceinline__ int find_info(const Lanes &team, Pivot pivot) {
    int first = S::order;
    each_pivot<S>(team, [&](int k) { first = is_too_small<S>(pivot(k)) ? min(first, k) : first; });
    first = smallest_across(team, first);
    return first < S::order ? first + 1 : 0;
}

// The member's fault, as src/ir/gesv.h has it. Makes `largest` that of the team and of the pivots.
template <class S, class Lanes, class Pivot>
__device__ __forceinline__ int find_fault(const Lanes &team, Pivot pivot, bool is_symmetric,
                                          unsigned &largest) {
    using Real = typename S::Real;
    constexpr int zero_pivot = 1 << 15, overflowed = 2 * zero_pivot, sound = 3 * zero_pivot;
    int worst = !isfinite(from_leading_bits<Real>(largest)) ? S::not_finite
                : !is_symmetric                             ? S::not_symmetric
                                                            : sound;
    each_pivot<S>(team, [&](int k) {
        auto entry = pivot(k);
        int code = (S::reversed ? S::order - 1 - k : k) * S::fault_count;
        if (is_too_small<S>(entry))
            worst = min(worst, zero_pivot + code + S::too_small);
        else if (!isfinite(pivot_size(entry)) && !isfinite(op_abs(entry)))
            worst = min(worst, overflowed + code + S::overflow);
        largest = max(largest, leading_bits(entry));
    });
    worst = smallest_across(team, worst);
    largest = largest_across(team, largest);
    return worst == sound ? S::sound : worst % zero_pivot;
}

// The results of gedet for a member, which is stored unless it is negative. `swap(k)` is the row
// with which row k was swapped.
template <class S, class Lanes, class Pivot, class Swap>
__device__ __forceinline__ void report_determinant(const Lanes &team, Pivot pivot, Swap swap,
                                                   unsigned largest, const SmallLaunch &launch,
                                                   long long member) {
    using T = typename S::T;
    using Real = typename S::Real;
    using Wide = decltype(widened(T{}));
    auto exponent_of = [](unsigned bits) { return exponent_of_leading_bits<Real>(bits); };
    bool is_extreme = exponent_of(largest) >= S::moderate_exponent;
    Wide sign = op_cast<Wide>(1);
    double logarithm = 0;
    int exponent = 0;
    each_pivot<S>(team, [&](int k) {
        is_extreme |= abs(exponent_of(leading_bits(pivot(k)))) >= S::moderate_exponent;
        Wide entry = widened(swap(k) == k ? pivot(k) : -pivot(k));
        double size = is_complex<T> ? sqrt(plus_square(0.0, entry)) : fabs(op_real(entry));
        if constexpr (is_complex<T>)
            sign = sign * divided_by_ordinary(entry, size, reciprocal_of_ordinary(size));
        else
            sign = entry < 0 ? -sign : sign;
        // The nearest power of two, so that a pivot near 1 keeps a small logarithm.
        int nearest = exponent_of_leading_bits<double>(leading_bits(size * 1.4142135623730951));
        logarithm += log(size * power_of_two<double>(-nearest));
        exponent += nearest;
    });
    sign = team.across(sign, [](Wide a, Wide b) { return a * b; });
    logarithm = sum_across(team, logarithm);
    exponent = sum_across(team, exponent);
    is_extreme = largest_across(team, int(is_extreme));
    if (team.lane > 0 || member < 0)
        return;
    static_cast<T *>(launch.results[0])[member] = op_cast<T>(sign);
    static_cast<double *>(launch.results[1])[member] = logarithm;
    static_cast<double *>(launch.results[2])[member] = exponent;
    static_cast<bool *>(launch.results[3])[member] = !is_extreme;
}
