// Triangular solves and factorisations of small matrices in a bundle, with the contracts of BLAS
// and LAPACK.
#pragma once

#include "bundle_matrices.cuh"

template <class T>
__device__ __forceinline__ auto pivot_size(T value) {
    return fabs(op_real(value)) + fabs(op_imag(value));
}

// Divides by multiplying, which is several times sooner done, unless the reciprocal is out of
// range.
template <class T>
struct Divisor {
    T value, reciprocal;
    bool is_ordinary;

    __device__ __forceinline__ void set(T divisor) {
        constexpr float limit = 0x1p100F;
        value = divisor;
        reciprocal = op_cast<T>(1) / divisor;
        is_ordinary = pivot_size(divisor) < limit && pivot_size(divisor) > 1 / limit;
    }
    static __device__ __noinline__ T quotient(T a, T b) { return a / b; }
    __device__ __forceinline__ T divide(T a) const {
        return is_ordinary ? a * reciprocal : quotient(a, value);
    }
};

// B becomes alpha inv(A) B, for the lower triangle of A. A team of `lanes` keeps `width` columns of
// B in its registers, a row to a lane.
template <int members, int order, int columns, int lanes, int width, bool unit, class C, class A,
          class B, class T>
__device__ __forceinline__ void solve_lower(C crew, A a, B b, T alpha) {
    constexpr int depth = (order + lanes - 1) / lanes, across = (columns + width - 1) / width;
    constexpr unsigned units = members * across, teams = WARP / lanes;
    int lane = crew.rank % lanes;
#pragma unroll 1
    for (unsigned first = crew.index * teams; first < units; first += C::count * teams) {
        unsigned own = first + crew.rank / lanes;
        int member = min(own, units - 1) / across, column = own % across * width;
        auto is_held = [&](int level, int n) {
            return own < units && level * lanes + lane < order && column + n < columns;
        };
        T x[depth][width];
#pragma unroll
        for (int i = 0; i < depth * width; i++) {
            int level = i / width, n = i % width;
            x[level][n] = is_held(level, n)
                              ? scaled(alpha, b(member, level * lanes + lane, column + n))
                              : T{};
        }
#pragma unroll
        for (int level = 0; level < depth; level++) {
            int row = min(level * lanes + lane, order - 1);
            int steps = alpha == T{} ? 0 : min(lanes, order - level * lanes);
            Divisor<T> diagonal;
            if constexpr (!unit)
                diagonal.set(a(member, row, row));
#pragma unroll 2
            for (int step = 0; step < steps; step++) {
                T factors[depth];
#pragma unroll
                for (int below = level; below < depth; below++)
                    factors[below] = (below > level || lane > step) && below * lanes + lane < order
                                         ? a(member, below * lanes + lane, level * lanes + step)
                                         : T{};
#pragma unroll
                for (int n = 0; n < width; n++) {
                    T solved = x[level][n];
                    if constexpr (!unit)
                        solved = diagonal.divide(solved);
                    solved = from_lane(solved, step, lanes);
#pragma unroll
                    for (int below = level; below < depth; below++)
                        if (below > level || lane > step)
                            x[below][n] = plus_product(x[below][n], -factors[below], solved);
                    if (lane == step)
                        x[level][n] = solved;
                }
            }
        }
#pragma unroll
        for (int i = 0; i < depth * width; i++)
            if (is_held(i / width, i % width))
                b.at(member, i / width * lanes + lane, column + i % width) =
                    x[i / width][i % width];
    }
}

// Takes `factor` times the entries that `source` gives from every `teams`th entry of a row, from
// `first` up to `end`. Loads go ahead of stores, which the compiler cannot know to be elsewhere.
template <int order, int teams, class A, class T, class Source>
__device__ __forceinline__ void eliminate(A a, int member, int row, int first, int end, T factor,
                                          Source source) {
    constexpr int batch = order > 4 * teams ? 4 : (order + teams - 1) / teams;
#pragma unroll 1
    for (; first < end; first += batch * teams) {
        T entries[batch];
#pragma unroll
        for (int n = 0; n < batch; n++) {
            int column = first + n * teams < end ? first + n * teams : first;
            entries[n] = plus_product(a(member, row, column), -factor, source(column));
        }
#pragma unroll
        for (int n = 0; n < batch; n++)
            if (first + n * teams < end)
                a.at(member, row, first + n * teams) = entries[n];
    }
}

template <class T, class R>
__device__ __forceinline__ T divided_by_real(T value, R divisor) {
    if constexpr (is_complex<T>)
        return {value.re / divisor, value.im / divisor};
    else
        return value / divisor;
}

template <class A, int order, bool staged>
struct Staging {
    using Type = A;
};
template <class A, int order>
struct Staging<A, order, true> {
    using Type = Matrices<typename A::Value, 0, 1, order, false>;
};
template <class A, int order, bool staged>
using Staged = typename Staging<A, order, staged>::Type;

// Calls `factor` for each member that falls to the crew. If `staged`, it gets a copy in the block's
// scratch, as every column would else wait for the device's memory.
template <int members, int order, bool staged, class C, class A, class Factor>
__device__ __forceinline__ void each_member(C crew, A a, Factor factor) {
    static_assert(order <= C::size);
    using T = typename A::Value;
#pragma unroll 1
    for (int member = crew.index; member < members; member += C::count) {
        if constexpr (staged) {
            Crew<C::size, 1> own = {crew.rank, 0};
            T *copy = shared_at<T>(0);
            each_point<order * order, 4>(
                own, [&](unsigned at) { return a(member, at % order, at / order); },
                [&](unsigned at, T entry) { copy[at] = entry; });
            crew.meet();
            factor(Staged<A, order, true>{copy}, member);
            crew.meet();
            each_point<order * order, 1>(
                own, [&](unsigned at) { return copy[at]; },
                [&](unsigned at, T entry) { a.at(member, at % order, at / order) = entry; });
            crew.meet();
        } else {
            factor(a, member);
        }
    }
}

// The roots of the pivots are left to the end, so that a column takes one division and one barrier.
template <int members, int order, bool staged, class C, class A>
__device__ __forceinline__ void factor_cholesky(C crew, A matrices, int *infos) {
    using T = typename A::Value;
    constexpr int teams = C::size / order;
    int row = crew.rank % order, team = crew.rank < teams * order ? crew.rank / order : order;
    each_member<members, order, staged>(
        crew, matrices, [&](Staged<A, order, staged> a, int member) {
            int column = 0;
#pragma unroll 1
            for (; column < order; column++) {
                auto pivot = op_real(a(member, column, column));
                if (!(pivot > 0))
                    break;
                if (column + team < row)
                    eliminate<order, teams>(
                        a, member, row, column + 1 + team, row + 1,
                        divided_by_real(a(member, row, column), pivot),
                        [&](int right) { return op_conj(a(member, right, column)); });
                crew.meet();
            }
            if (crew.rank == 0)
                infos[member] = column < order ? column + 1 : 0;
            if (team == 0 && row < column)
                a.at(member, row, row) = op_cast<T>(sqrt(op_real(a(member, row, row))));
            crew.meet();
#pragma unroll 1
            for (int left = team; left < min(row, column); left += teams)
                a.at(member, row, left) =
                    divided_by_real(a(member, row, left), op_real(a(member, left, left)));
        });
}

// The first of the largest from the diagonal down. Each warp finds it for itself, by the bits of
// the sizes, which are in the same order as they are.
template <int order, class A>
__device__ __forceinline__ int find_pivot(A a, int member, int column, unsigned lane) {
    unsigned long long largest = 0;
    int best = order;
#pragma unroll
    for (int above = 0; above < order; above += WARP) {
        int row = column + above + lane;
        unsigned long long size =
            row < order ? __double_as_longlong(pivot_size(a(member, row, column))) : 0;
        if (row < order && (above == 0 || size > largest)) {
            best = row;
            largest = size;
        }
    }
    bool leads = unsigned(largest >> 32) == largest_in_warp(unsigned(largest >> 32));
    leads &= unsigned(largest) == largest_in_warp(leads ? unsigned(largest) : 0);
    return order - largest_in_warp(leads ? order - best : 0);
}

template <int members, int order, bool staged, class C, class A>
__device__ __forceinline__ void factor_lu(C crew, A matrices, int *pivots, int *infos) {
    using T = typename A::Value;
    constexpr int teams = C::size / order;
    int own = crew.rank % order, team = crew.rank / order;
    each_member<members, order, staged>(
        crew, matrices, [&](Staged<A, order, staged> a, int member) {
            int info = 0;
#pragma unroll 1
            for (int column = 0; column < order; column++) {
                int best = find_pivot<order>(a, member, column, crew.rank % WARP);
                T pivot = a(member, best, column);
                T factor = a(member, own == best ? column : own, column);
                info = info == 0 && pivot == T{} ? column + 1 : info;
                if (team < teams && own > column && !(pivot == T{}))
                    factor = factor / pivot;
                crew.meet();
                // As a column, `own` has its two rows swapped; as a row, it gets its factor.
                if (team == 0 && own != column) {
                    T upper = a(member, column, own);
                    a.at(member, column, own) = a(member, best, own);
                    a.at(member, best, own) = upper;
                }
                if (team == 0 && own >= column)
                    a.at(member, own, column) = own == column ? pivot : factor;
                if (crew.rank == 0)
                    pivots[member * order + column] = best + 1;
                crew.meet();
                if (team < teams && own > column)
                    eliminate<order, teams>(a, member, own, column + 1 + team, order, factor,
                                            [&](int right) { return a(member, column, right); });
                crew.meet();
            }
            if (crew.rank == 0)
                infos[member] = info;
        });
}

// Swaps are sequential, but each row can trace its own way back through them.
template <unsigned members, unsigned order, class C>
__device__ __forceinline__ void trace_swaps(C crew, int *rows, const int *pivots) {
    each_point<members * order, 1>(
        crew,
        [&](unsigned index) {
            int row = index % order;
#pragma unroll 8
            for (int swap = order - 1; swap >= 0; swap--) {
                int other = pivots[index / order * order + swap];
                row = row == swap ? other : row == other ? swap : row;
            }
            return row;
        },
        [&](unsigned index, int row) { rows[index] = row; });
}
