// The frame of the kernels in which a thread block takes one matrix of up to a few hundred rows,
// and its triangular solve.
//
// The work goes by panels of S::panel columns. Sums over earlier panels run on the tensor cores, a
// tile to each warp. Within a panel, each lane has whole rows or columns of it in its registers.
// Matrices are functions of two indices, so they may lie in any layout and in any memory.
#pragma once

#include "small_pivots.cuh"
#include "tiles.cuh"

template <class S>
struct SharedBlock {
    struct alignas(16) Word {
        char bytes[16];
    };

    Word words[S::lanes / WARP]; // for reductions
    typename S::T reciprocals[S::order];
};

// One member's threads.
template <class S>
struct MemberBlock {
    using T = typename S::T;
    static constexpr int order = S::order, last = order - 1, panel = S::panel;
    static constexpr int warps = S::lanes / WARP;
    int lane = threadIdx.x % S::lanes, warp = warps > 1 ? warp_number() : 0;

    static __device__ __forceinline__ void sync() { Team<S>::sync(); }
    static __device__ __forceinline__ SharedBlock<S> &shared() {
        return Team<S>::template shared<SharedBlock<S>>();
    }

    template <class V, class Join>
    __device__ __forceinline__ V across(V value, Join join) const {
        value = across_team<WARP>(value, join);
        if constexpr (warps > 1) {
            if (lane % WARP == 0)
                reinterpret_cast<V &>(shared().words[warp]) = value;
            sync();
            value = reinterpret_cast<V &>(shared().words[0]);
#pragma unroll
            for (int other = 1; other < warps; other++)
                value = join(value, reinterpret_cast<V &>(shared().words[other]));
        }
        sync();
        return value;
    }

    // Calls store(i, j, load(i, j)) for all that are `wanted`, with many loads in flight.
    // Neighbouring lanes have neighbouring j if `by_rows`, and else i.
    template <int rows, int columns, bool by_rows, class Wanted, class Load, class Store>
    __device__ __forceinline__ void copy(Wanted wanted, Load load, Store store) const {
        constexpr int majors = by_rows ? rows : columns, minors = by_rows ? columns : rows;
        constexpr int run = minors > 16 ? WARP : minors > 4 ? 8 : minors > 1 ? 4 : 1;
        constexpr int stride = S::lanes / run, in_flight = sizeof(T) > 8 ? 16 : 32;
        constexpr int across = least((minors + run - 1) / run, in_flight);
        constexpr int rounds = (majors + stride - 1) / stride;
        constexpr int flights = (rounds - 1) / (in_flight / across) + 1;
        constexpr int down = (rounds + flights - 1) / flights;
#pragma unroll 1
        for (int top = lane / run; top < majors; top += down * stride) {
#pragma unroll 1
            for (int left = lane % run; left < minors; left += across * run) {
                T entries[down * across];
                // The first half of the steps load, and the second half store.
#pragma unroll
                for (int step = 0; step < 2 * down * across; step++) {
                    int at = step % (down * across);
                    int major = top + at / across * stride, minor = left + at % across * run;
                    int i = by_rows ? major : minor, j = by_rows ? minor : major;
                    bool is_due = major < majors && minor < minors && wanted(i, j);
                    if (step == at)
                        entries[at] = is_due ? load(i, j) : T{};
                    else if (is_due)
                        store(i, j, entries[at]);
                }
            }
        }
    }

    static __device__ constexpr int least(int a, int b) {
        return a < b ? a : b;
    }

    // c(i, j) -= the sum of left(i, k) right(k, j) over whole panels of k, for the warp's tile: the
    // rows from `top` and the columns from `first`, as far as there are any.
    template <int height, int width, class C, class Left, class Right>
    static __device__ __forceinline__ void subtract(int top, int rows, int first, int columns,
                                                    int begin, int end, C c, Left left,
                                                    Right right) {
        if (begin == end)
            return;
        auto row = [&](int i) { return min(top + i, rows - 1); };
        auto column = [&](int j) { return min(first + j, columns - 1); };
        ProductTile<T, height, width> tile;
        tile.load([&](int i, int j) { return c(row(i), column(j)); });
        tile.template subtract<S::unrolled>(
            begin, end, [&](int i, int k) { return left(row(i), k); },
            [&](int k, int j) { return right(k, column(j)); });
        tile.store([&](int i, int j, T value) {
            if (top + i < rows && first + j < columns)
                c(top + i, first + j) = value;
        });
        __syncwarp();
    }

    enum Diagonal { UNIT, BY_RECIPROCALS, BY_DIVIDING };

    // Forward substitution with the diagonal block at `start`, in one column of x. Gives the
    // leading bits of the largest part of the solution.
    template <class Lower, class X>
    static __device__ __forceinline__ unsigned substitute(int start, int column, Diagonal diagonal,
                                                          Lower lower, X x) {
        unsigned largest = 0;
        if (diagonal == BY_DIVIDING) {
#pragma unroll 1
            for (int row = start; row < min(start + panel, order); row++) {
                T sum = x(row, column);
#pragma unroll 1
                for (int left = start; left < row; left++)
                    sum = plus_product(sum, lower(row, left), -x(left, column));
                x(row, column) = Divisor<T>::quotient(sum, lower(row, row));
            }
            return largest;
        }
        T values[panel];
        // Past the end, the last row is repeated.
        auto at = [&](int i) { return i < (last % panel + 1) ? start + i : min(start + i, last); };
#pragma unroll
        for (int i = 0; i < panel; i++)
            values[i] = x(at(i), column);
#pragma unroll
        for (int i = 0; i < panel; i++) {
#pragma unroll
            for (int k = 0; k < i; k++)
                values[i] = plus_product(values[i], lower(at(i), at(k)), -values[k]);
            if (diagonal != UNIT)
                values[i] = values[i] * shared().reciprocals[at(i)];
            largest = max(largest, leading_bits(values[i]));
        }
#pragma unroll
        for (int i = 0; i < panel; i++)
            if (at(i) == start + i)
                x(start + i, column) = values[i];
        return largest;
    }

    // Completes the rows of the panel at `start`, in the columns from `first` up to `end`. A lane
    // gives what `substitute` does, if its column is before `noted`.
    template <class Lower, class X>
    __device__ __forceinline__ unsigned solve_rows(int start, int first, int end, int noted,
                                                   Diagonal diagonal, Lower lower, X x) const {
        unsigned largest = 0;
#pragma unroll 1
        for (int left = first + warp * S::height; left < end; left += warps * S::height) {
            // Transposed, as the tensor cores' tiles have more rows than columns.
            subtract<S::height, panel>(
                left, end, start, order, 0, start, [&](int j, int i) -> T & { return x(i, j); },
                [&](int j, int k) { return x(k, j); }, [&](int k, int i) { return lower(i, k); });
            int column = left + lane % WARP;
            if (lane % WARP < S::height && column < end) {
                unsigned own = substitute(start, column, diagonal, lower, x);
                largest = max(largest, column < noted ? own : 0);
            }
        }
        return largest;
    }

    // x becomes inv(triangle) x. An upper triangle is taken in reverse, as a lower one.
    template <int columns, bool upper, bool unit, class Triangle, class X>
    __device__ __forceinline__ void solve(Triangle triangle, X unknowns) const {
        auto turned = [](int i) { return upper ? last - i : i; };
        auto lower = [&](int i, int k) { return triangle(turned(i), turned(k)); };
        auto x = [&](int i, int j) -> T & { return unknowns(turned(i), j); };
        bool is_extreme = false;
        if constexpr (!unit)
            each_pivot<S>(*this, [&](int k) {
                Divisor<T> divisor;
                divisor.set(lower(k, k));
                shared().reciprocals[k] = divisor.reciprocal;
                is_extreme |= !divisor.is_ordinary;
            });
        is_extreme = Team<S>::any(is_extreme);
        sync();
        Diagonal diagonal = unit ? UNIT : is_extreme ? BY_DIVIDING : BY_RECIPROCALS;
#pragma unroll 1
        for (int start = 0; start < order; start += panel) {
            if constexpr (columns > 16) {
                solve_rows(start, 0, columns, 0, diagonal, lower, x);
            } else {
                // So few columns are one tile, and the warps share the rows below it instead.
                if (lane < columns)
                    substitute(start, lane, diagonal, lower, x);
                sync();
#pragma unroll 1
                for (int top = start + panel + warp * S::height; top < order;
                     top += warps * S::height)
                    subtract<S::height, (columns + 7) / 8 * 8>(top, order, 0, columns, start,
                                                               start + panel, x, lower, x);
                sync();
            }
            __syncwarp();
        }
        sync();
    }
};

// B becomes inv(A) B, for the lower triangle of A.
template <class S>
__device__ __forceinline__ void blocked_trsm(const Team<S> &team, const SmallLaunch &launch) {
    auto a = team.template matrices<typename S::A>(launch.operands[0]);
    auto x = team.template matrices<typename S::X>(launch.results[0]);
    MemberBlock<S>().template solve<S::columns, false, S::unit>(
        [&](int i, int k) { return a(0, i, k); },
        [&](int i, int j) -> typename S::T & { return x.at(0, i, j); });
}
