// The running state of each reduction, as reduce_NAME for each name in src/ir/program.h.
// They have no constructors, so that they can live in shared memory. `result` takes the number of
// terms.
#pragma once

#include "scalar_ops.cuh"
#include "scaled_sum.h"

template <class T>
struct Widened {
    using Type = T;
};
template <>
struct Widened<float> {
    using Type = double;
};
template <>
struct Widened<Complex<float>> {
    using Type = Complex<double>;
};

template <class T, bool multiplies>
struct Total {
    using Wide = typename Widened<T>::Type;
    Wide total;

    __device__ void start() { total = op_cast<Wide>(int(multiplies)); }
    __device__ void add(T value, long long) { join({op_cast<Wide>(value)}); }
    __device__ void join(Total other) {
        total = multiplies ? op_multiply(total, other.total) : op_add(total, other.total);
    }
    __device__ T result(long long) const { return op_cast<T>(total); }
};

// A second sum, of terms made smaller, takes over if the first overflows.
template <class T, bool squares>
struct ScaledTotal {
    using Wide = typename Widened<T>::Type;
    Wide total, reduced;

    static constexpr double shrink = squares ? 0x1p-32 : 0x1p-64;

    static __device__ Wide times(Wide a, double factor) {
        if constexpr (is_complex<Wide>)
            return {a.re * factor, a.im * factor};
        else
            return a * factor;
    }
    static __device__ Wide term(Wide a) { return squares ? a * a : a; }

    __device__ void start() { total = reduced = Wide{}; }
    __device__ void add(T value, long long) {
        Wide wide = op_cast<Wide>(value);
        join({term(wide), term(times(wide, shrink))});
    }
    __device__ void join(ScaledTotal other) {
        total = total + other.total;
        reduced = reduced + other.reduced;
    }
    __device__ T result(long long length) const {
        double unit = 1 / scaled_sum_divisor(length, false);
        return op_cast<T>(op_isfinite(total) ? times(total, unit) : times(reduced, unit * 0x1p64));
    }
};

template <class T>
struct Bits {
    T bits;

    __device__ void start() { bits = 0; }
    __device__ void add(T value, long long) { bits |= value; }
    __device__ void join(Bits other) { bits |= other.bits; }
    __device__ T result(long long) const { return bits; }
};

// Squares that would overflow or underflow are summed apart, scaled by a power of two.
template <class T, bool scaled>
struct Norm {
    double tiny, ordinary, huge;

    static constexpr double scale = 0x1p540;

    __device__ void start() { tiny = ordinary = huge = 0; }
    __device__ void add(T value, long long) {
        double size = fabs(double(value));
        if (size > 0x1p480)
            huge += (size / scale) * (size / scale);
        else if (size < 0x1p-480)
            tiny += (size * scale) * (size * scale);
        else
            ordinary += size * size;
    }
    __device__ void join(Norm other) {
        tiny += other.tiny;
        ordinary += other.ordinary;
        huge += other.huge;
    }
    __device__ T result(long long length) const {
        double unit = scaled ? 1 / scaled_sum_divisor(length, true) : 1;
        double middle = sqrt(ordinary) * unit;
        if (isnan(ordinary) || (huge == 0 && tiny == 0))
            return T(middle);
        return T(hypot(hypot(sqrt(huge) * unit * scale, middle), sqrt(tiny) * unit / scale));
    }
};

// No sum of squares of floats leaves the range of a double.
template <bool scaled>
struct Norm<float, scaled> {
    double total;

    __device__ void start() { total = 0; }
    __device__ void add(float value, long long) {
        total = fma(double(value), double(value), total);
    }
    __device__ void join(Norm other) { total += other.total; }
    __device__ float result(long long length) const {
        return float(sqrt(total) / (scaled ? scaled_sum_divisor(length, true) : 1));
    }
};

// NaN wins, and of equals the first does, so the order of joining does not matter. The conditions
// use & and |, which make no branches.
template <class T, bool largest, bool gives_position>
struct Extreme {
    T best;
    long long position; // -1 while it is empty

    __device__ bool beaten_by(T value) const {
        return !op_isnan(best) & (op_isnan(value) | (largest ? best < value : value < best));
    }
    __device__ void start() { *this = {T{}, -1}; }
    // One thread's positions only grow.
    __device__ void add(T value, long long at) {
        if ((position < 0) | beaten_by(value))
            *this = {value, at};
    }
    __device__ void join(Extreme other) {
        bool wins_tie = (other.position < position) & !other.beaten_by(best);
        if ((other.position >= 0) & ((position < 0) | beaten_by(other.best) | wins_tie))
            *this = other;
    }
    __device__ auto result(long long) const {
        if constexpr (gives_position)
            return position;
        else
            return best;
    }
};

// As Extreme, in half the instructions, for reals and positions that fit an int. If nothing beats
// the infinity that it starts with, then all are that infinity and the first wins.
template <class T, bool largest, bool gives_position>
struct RealExtreme {
    T best;
    int position;

    __device__ bool beaten_by(T value) const {
        return (best == best) & !(largest ? value <= best : value >= best);
    }
    __device__ void start() {
        *this = {T(__longlong_as_double(0x7ffLL << 52) * (largest ? -1 : 1))};
    }
    __device__ void add(T value, int at) {
        if (beaten_by(value))
            *this = {value, at};
    }
    __device__ void join(RealExtreme other) {
        if (beaten_by(other.best) | ((other.position < position) & !other.beaten_by(best)))
            *this = other;
    }
    __device__ auto result(long long) const {
        if constexpr (gives_position)
            return int64_(position);
        else
            return best;
    }
};

// Equal integers cannot be told apart, so these need no position.
template <class T, bool largest, T least, T most>
struct ExactExtreme {
    T best;

    __device__ void start() { best = largest ? least : most; }
    __device__ void add(T value, long long) { join({value}); }
    __device__ void join(ExactExtreme other) {
        best = (largest ? best < other.best : other.best < best) ? other.best : best;
    }
    __device__ T result(long long) const { return best; }
};

constexpr int32_ INT32_MOST = ~0U >> 1;
constexpr int64_ INT64_MOST = ~0ULL >> 1;

template <bool largest>
struct Extreme<bool_, largest, false> : ExactExtreme<bool_, largest, false, true> {};
template <bool largest>
struct Extreme<int32_, largest, false>
    : ExactExtreme<int32_, largest, -INT32_MOST - 1, INT32_MOST> {};
template <bool largest>
struct Extreme<int64_, largest, false>
    : ExactExtreme<int64_, largest, -INT64_MOST - 1, INT64_MOST> {};

template <class T>
using reduce_sum = Total<T, false>;
template <class T>
using reduce_prod = Total<T, true>;
template <class T>
using reduce_or = Bits<T>;
template <class T>
using reduce_norm = Norm<T, false>;
template <class T>
using reduce_mean = ScaledTotal<T, false>;
template <class T>
using reduce_var = ScaledTotal<T, true>;
template <class T>
using reduce_std = Norm<T, true>;
template <class T>
using reduce_min = Extreme<T, false, false>;
template <class T>
using reduce_max = Extreme<T, true, false>;
template <class T>
using reduce_argmin = Extreme<T, false, true>;
template <class T>
using reduce_argmax = Extreme<T, true, true>;
