// The primitive gesv: each member is read once, factored, judged and solved with.
#pragma once

#include "philox.h"
#include "small_accuracy.cuh"
#include "small_pivots.cuh"

// A triangle is its own U, and L is the identity. Gives what factor_matrices does.
template <class S>
__device__ __forceinline__ unsigned load_triangles(const WarpBatch<S> &batch, typename S::A a) {
    using T = typename S::T;
    batch.template fetch<S::order, S::order>(a, [&](int member, int row, int column, T entry) {
        shared_matrix(batch, member).rows[row].entries[SharedMatrix<S>::place(row, column)] =
            column >= row ? entry : T{};
    });
    __syncwarp();
    SharedMatrix<S> &matrix = shared_matrix(batch, batch.team);
    unsigned largest = 0;
    each_pivot<S>(batch, [&](int row) {
        matrix.row_of[row] = row;
#pragma unroll
        for (int column = 0; column < S::order; column++)
            if (column < S::order - row)
                largest = max(largest, leading_bits(matrix.rows[row].entries[column]));
    });
    __syncwarp();
    return largest;
}

// The right-hand sides, and after them the probes that screen the team's member. Of their
// solutions only the size is kept.
template <class S>
struct Sides {
    using T = typename S::T;
    typename S::B b;
    typename S::X x;
    typename S::Real scale;
    unsigned probed; // leading bits

    __device__ __forceinline__ T load(int member, int row, int column) const {
        return column < S::columns
                   ? b(member, row, column)
                   : op_cast<T>(scale * quick_probe(row + WARP * (column - S::columns)));
    }
    __device__ __forceinline__ void store(int member, int row, int column, T value) {
        if (column < S::columns)
            x.at(member, row, column) = value;
        else
            probed = max(probed, leading_bits(value));
    }
};

// For few right-hand sides: a team takes `width` of them at a time, from `start` to the probe, with
// rows as in Elimination.
template <int start, int width, class S>
__device__ __forceinline__ void substitute_by_rows(const WarpBatch<S> &batch, Sides<S> &sides) {
    using T = typename S::T;
    constexpr int order = S::order, lanes = S::lanes;
    constexpr int depth = (order + lanes - 1) / lanes;
    const SharedMatrix<S> &matrix = shared_matrix(batch, batch.team);
    int rows[depth];
    Divisor<T> diagonal[depth];
#pragma unroll
    for (int level = 0; level < depth; level++) {
        rows[level] = matrix.row_of[min(level * lanes + batch.lane, order - 1)];
        diagonal[level].set(matrix.rows[rows[level]].entries[0]);
    }
#pragma unroll 1
    for (int first = start; first < S::columns + S::probes; first += width) {
        T values[depth][width];
        auto is_held = [&](int level, int n) {
            return batch.team < batch.count && level * lanes + batch.lane < order &&
                   first + n < S::columns + S::probes;
        };
        auto subtract = [&](int level, int step, bool upper) {
            T solved[width];
#pragma unroll
            for (int n = 0; n < width; n++) {
                solved[n] = upper ? diagonal[level].divide(values[level][n]) : values[level][n];
                values[level][n] = batch.lane == step ? solved[n] : values[level][n];
                solved[n] = from_lane(solved[n], step, lanes);
            }
            int column = level * lanes + step;
#pragma unroll
            for (int other = upper ? 0 : level; other < (upper ? level + 1 : depth); other++) {
                int pivot = other * lanes + batch.lane;
                if (upper ? pivot >= column : pivot <= column)
                    continue;
                T factor = matrix.factor(rows[other], pivot, column);
#pragma unroll
                for (int n = 0; n < width; n++)
                    values[other][n] = plus_product(values[other][n], -factor, solved[n]);
            }
        };
#pragma unroll
        for (int i = 0; i < depth * width; i++)
            values[i / width][i % width] =
                is_held(i / width, i % width)
                    ? sides.load(batch.team, rows[i / width], first + i % width)
                    : T{};
#pragma unroll
        for (int level = 0; level < (S::triangular ? 0 : depth); level++)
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
                sides.store(batch.team, i / width * lanes + batch.lane, first + i % width,
                            values[i / width][i % width]);
    }
}

// For many: a lane takes a whole right-hand side of any member of the warp, and needs no shuffle.
template <class S, class B, class X>
__device__ __forceinline__ void substitute_by_columns(const WarpBatch<S> &batch, B b, X x) {
    using T = typename S::T;
    constexpr int order = S::order;
#pragma unroll 1
    for (int unit = batch.thread; unit < batch.count * S::columns; unit += WARP) {
        int member = unit / S::columns, column = unit % S::columns;
        const SharedMatrix<S> &matrix = shared_matrix(batch, member);
        T values[order];
#pragma unroll
        for (int pivot = 0; pivot < order; pivot++)
            values[pivot] = b(member, matrix.row_of[pivot], column);
#pragma unroll
        for (int pivot = 1; pivot < (S::triangular ? 0 : order); pivot++) {
            const T *row = matrix.row(pivot);
#pragma unroll
            for (int left = 0; left < pivot; left++)
                values[pivot] =
                    plus_product(values[pivot], row[S::pitch - 1 - left], -values[left]);
        }
#pragma unroll
        for (int pivot = order - 1; pivot >= 0; pivot--) {
            const T *row = matrix.row(pivot);
#pragma unroll
            for (int right = order - 1; right > pivot; right--)
                values[pivot] = plus_product(values[pivot], row[right - pivot], -values[right]);
            values[pivot] = over_pivot(values[pivot], row[0]);
            x.at(member, pivot, column) = values[pivot];
        }
    }
}

template <class S>
__device__ __forceinline__ typename S::Real screen_and_estimate(const WarpBatch<S> &batch,
                                                                const Sides<S> &sides, int fault) {
    using Real = typename S::Real;
    Real probed = from_leading_bits<Real>(largest_in_team<S::lanes>(sides.probed));
    bool is_doubtful = fault == S::sound && !(4 * probed * sqrt(Real(S::order)) < S::probe_limit);
    if (!__any_sync(WHOLE_WARP, is_doubtful))
        return 0;
    Real error = estimate_error<S>(shared_matrix(batch, batch.team), batch.lane, sides.x,
                                   min(batch.team, batch.count - 1));
    return is_doubtful ? error : 0;
}

template <class S>
__device__ __forceinline__ void small_gesv(const WarpBatch<S> &batch, const SmallLaunch &launch) {
    using Real = typename S::Real;
    auto a = batch.template matrices<typename S::A>(launch.operands[0]);
    bool is_symmetric = true;
    unsigned largest = 0;
    if constexpr (S::triangular)
        largest = load_triangles(batch, a);
    else
        largest = load_and_factor(batch, a, is_symmetric);
    int fault =
        find_fault<S>(batch, shared_matrix(batch, batch.team).pivots(), is_symmetric, largest);
    // A quarter of a probe cannot overflow.
    Sides<S> sides = {batch.template matrices<typename S::B>(launch.operands[1]),
                      batch.template matrices<typename S::X>(launch.results[0]),
                      from_leading_bits<Real>(largest) / 4, 0};
    if constexpr (S::width == 0) {
        substitute_by_columns(batch, sides.b, sides.x);
        if constexpr (S::probes > 0)
            substitute_by_rows<S::columns, S::probes>(batch, sides);
    } else {
        substitute_by_rows<0, S::width>(batch, sides);
    }
    Real error = 0;
    if constexpr (S::probes > 0)
        error = screen_and_estimate(batch, sides, fault);
    if (batch.lane > 0 || batch.team >= batch.count)
        return;
    static_cast<int *>(launch.results[1])[batch.first + batch.team] = fault;
    static_cast<Real *>(launch.results[2])[batch.first + batch.team] = error;
}
