// The primitive gesv: each member is read once, factored, judged and solved with.
#pragma once

#include "small_factors.cuh"

// As the primitive's descriptor has it. The pivots of a definite matrix are the squares of the
// diagonal of its Cholesky factor.
template <class S>
__device__ __forceinline__ void report_pivots(const Share<S> &share, bool finite,
                                              const SmallLaunch &launch) {
    using Real = decltype(op_real(typename S::T{}));
    constexpr int overflowed = 1 << 16, sound = 2 * overflowed;
    const Slate<S> &slate = slate_of(share, share.team);
    int worst = finite ? sound : S::not_finite;
    Real smallest = 0, largest = 0;
#pragma unroll
    for (int above = 0; above < S::order; above += S::lanes) {
        int pivot = min(above + share.lane, S::order - 1);
        auto entry = *slate.row(pivot);
        Real size = S::definite ? sqrt(op_real(entry)) : op_abs(entry);
        if (S::definite ? !(size > 0) : size == 0)
            worst = min(worst, pivot * S::fault_count + S::too_small);
        else if (!isfinite(size))
            worst = min(worst, overflowed + pivot * S::fault_count + S::overflow);
        smallest = above == 0 ? size : fmin(smallest, size);
        largest = fmax(largest, size);
    }
    worst = smallest_in_team<S::lanes>(worst);
    smallest = smallest_in_team<S::lanes>(smallest);
    largest = largest_in_team<S::lanes>(largest);
    if (share.lane > 0 || share.team >= share.count)
        return;
    long long member = share.first + share.team;
    static_cast<int *>(launch.results[1])[member] = worst == sound ? S::sound : worst % overflowed;
    static_cast<Real *>(launch.results[2])[member] = smallest;
    static_cast<Real *>(launch.results[3])[member] = largest;
}

// For few right-hand sides: a team takes S::width of them at a time, with rows as in Elimination.
template <class S, class B, class X>
__device__ __forceinline__ void substitute_by_rows(const Share<S> &share, B b, X x) {
    using T = typename S::T;
    constexpr int order = S::order, lanes = S::lanes, width = S::width;
    constexpr int depth = (order + lanes - 1) / lanes;
    const Slate<S> &slate = slate_of(share, share.team);
    int rows[depth];
    Divisor<T> diagonal[depth];
#pragma unroll
    for (int level = 0; level < depth; level++) {
        rows[level] = slate.row_of[min(level * lanes + share.lane, order - 1)];
        diagonal[level].set(slate.rows[rows[level]].entries[0]);
    }
#pragma unroll 1
    for (int first = 0; first < S::columns; first += width) {
        T values[depth][width];
        auto is_held = [&](int level, int n) {
            return share.team < share.count && level * lanes + share.lane < order &&
                   first + n < S::columns;
        };
        auto subtract = [&](int level, int step, bool upper) {
            T solved[width];
#pragma unroll
            for (int n = 0; n < width; n++) {
                solved[n] = upper ? diagonal[level].divide(values[level][n]) : values[level][n];
                values[level][n] = share.lane == step ? solved[n] : values[level][n];
                solved[n] = from_lane(solved[n], step, lanes);
            }
            int column = level * lanes + step;
#pragma unroll
            for (int other = upper ? 0 : level; other < (upper ? level + 1 : depth); other++) {
                int pivot = other * lanes + share.lane;
                if (upper ? pivot >= column : pivot <= column)
                    continue;
                T factor = slate.factor(rows[other], pivot, column);
#pragma unroll
                for (int n = 0; n < width; n++)
                    values[other][n] = plus_product(values[other][n], -factor, solved[n]);
            }
        };
#pragma unroll
        for (int i = 0; i < depth * width; i++)
            values[i / width][i % width] = is_held(i / width, i % width)
                                               ? b(share.team, rows[i / width], first + i % width)
                                               : T{};
#pragma unroll
        for (int level = 0; level < depth; level++)
#pragma unroll 2
            for (int step = 0; step < min(lanes, order - level * lanes); step++)
                subtract(level, step, false);
#pragma unroll
        for (int level = depth - 1; level >= 0; level--)
#pragma unroll 2
            for (int step = min(lanes, order - level * lanes) - 1; step >= 0; step--)
                subtract(level, step, true);
#pragma unroll
        for (int i = 0; i < depth * width; i++)
            if (is_held(i / width, i % width))
                x.at(share.team, i / width * lanes + share.lane, first + i % width) =
                    values[i / width][i % width];
    }
}

// For many: a lane takes a whole right-hand side of any member of the warp, and needs no shuffle.
template <class S, class B, class X>
__device__ __forceinline__ void substitute_by_columns(const Share<S> &share, B b, X x) {
    using T = typename S::T;
    constexpr int order = S::order;
#pragma unroll 1
    for (int unit = share.thread; unit < share.count * S::columns; unit += WARP) {
        int member = unit / S::columns, column = unit % S::columns;
        const Slate<S> &slate = slate_of(share, member);
        T values[order];
#pragma unroll
        for (int pivot = 0; pivot < order; pivot++)
            values[pivot] = b(member, slate.row_of[pivot], column);
#pragma unroll
        for (int pivot = 1; pivot < order; pivot++) {
            const T *row = slate.row(pivot);
#pragma unroll
            for (int left = 0; left < pivot; left++)
                values[pivot] =
                    plus_product(values[pivot], row[S::pitch - 1 - left], -values[left]);
        }
#pragma unroll
        for (int pivot = order - 1; pivot >= 0; pivot--) {
            const T *row = slate.row(pivot);
#pragma unroll
            for (int right = order - 1; right > pivot; right--)
                values[pivot] = plus_product(values[pivot], row[right - pivot], -values[right]);
            values[pivot] = over_pivot(values[pivot], row[0]);
            x.at(member, pivot, column) = values[pivot];
        }
    }
}

template <class S>
__device__ __forceinline__ void small_gesv(const Share<S> &share, const SmallLaunch &launch) {
    bool finite = factor_members(share, share.template matrices<typename S::A>(launch.operands[0]));
    report_pivots(share, finite, launch);
    auto b = share.template matrices<typename S::B>(launch.operands[1]);
    auto x = share.template matrices<typename S::X>(launch.results[0]);
    if constexpr (S::width == 0)
        substitute_by_columns(share, b, x);
    else
        substitute_by_rows(share, b, x);
}
