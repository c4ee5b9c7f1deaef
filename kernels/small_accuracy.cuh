// What gesv checks of a member beside its pivots: its triangles, and the error of its solutions.
// src/ir/gesv.h has the definitions. Each has a quick test that nearly all members
// pass, and a slow path that is not inlined.
#pragma once

#include "small_factors.cuh"
#include "triangles.h"

// `heaviest` is the largest weight of a pivot, by which a solution that is not finite is judged.
template <class Real>
__device__ __forceinline__ Real relative_error(Real error, Real norm, Real heaviest) {
    return op_isfinite(norm) ? error / norm : EPSILON<Real> * heaviest;
}

// `entry(row, column)` is an element of the team's matrix.
template <class S, class Lanes, class Entry>
__device__ __noinline__ TriangleChoice judge_triangles(Lanes team, Entry entry) {
    int summary = 0;
#pragma unroll 1
    for (int row = team.lane; row < S::order; row += S::lanes) {
        auto own = sqrt(op_abs(entry(row, row))) * sqrt(EPSILON<typename S::Real>);
#pragma unroll 1
        for (int column = 0; column < S::order; column++) {
            auto a = entry(row, column);
            auto allowed = own * sqrt(op_abs(entry(column, column)));
            summary |=
                triangles_element_bits(row, column, a == decltype(a){}, op_isnan(a), op_isfinite(a),
                                       op_abs(a - op_conj(entry(column, row))) <= allowed);
        }
    }
    return triangles_choose(team.across(summary, [](int a, int b) { return a | b; }));
}

template <class S>
__device__ __noinline__ TriangleChoice move_filled_triangle_down(WarpBatch<S> batch) {
    SharedMatrix<S> &matrix = shared_matrix(batch, batch.team);
    auto entry = [&](int row, int column) { return matrix.rows[row].entries[column]; };
    TriangleChoice choice = judge_triangles<S>(batch, entry);
    __syncwarp();
#pragma unroll 1
    for (int row = batch.lane; choice.upper && row < S::order; row += S::lanes)
#pragma unroll 1
        for (int column = 0; column < row; column++)
            matrix.rows[row].entries[column] = op_conj(entry(column, row));
    __syncwarp();
    return choice;
}

// Leaves the filled triangle of the team's matrix as the lower one. False if both are, and differ.
template <class S>
__device__ __forceinline__ bool choose_triangle(const WarpBatch<S> &batch) {
    constexpr int depth = (S::order + S::lanes - 1) / S::lanes;
    SharedMatrix<S> &matrix = shared_matrix(batch, batch.team);
    auto row_at = [&](int level) { return min(level * S::lanes + batch.lane, S::order - 1); };
    typename S::Real least = op_real(matrix.rows[row_at(0)].entries[row_at(0)]);
#pragma unroll
    for (int level = 1; level < depth; level++)
        least = fmin(least, op_real(matrix.rows[row_at(level)].entries[row_at(level)]));
    typename S::Real allowed = smallest_in_team<S::lanes>(least) * sqrt(EPSILON<typename S::Real>);
    bool agree = true;
    // Going half way round its row, a lane compares each pair of mirror images once.
#pragma unroll
    for (int level = 0; level < depth; level++) {
#pragma unroll
        for (int step = !is_complex<typename S::T>; step <= S::order / 2; step++) {
            int row = row_at(level), column = row + step - (row + step < S::order ? 0 : S::order);
            agree &= pivot_size(matrix.rows[row].entries[column] -
                                op_conj(matrix.rows[column].entries[row])) <= allowed;
        }
    }
    return !__any_sync(WHOLE_WARP, !agree) || !move_filled_triangle_down(batch).ambiguous;
}

// Gives what factor_matrices does.
template <class S>
__device__ __forceinline__ unsigned load_and_factor(const WarpBatch<S> &batch, typename S::A a,
                                                    bool &is_symmetric) {
    load_matrices(batch, a);
    if constexpr (S::any_triangle)
        is_symmetric = choose_triangle(batch);
    return factor_matrices(batch);
}

// Every lane of a team holds all of it.
template <class S>
struct Sensitivity {
    using T = typename S::T;
    using Real = typename S::Real;
    static constexpr int order = S::order;

    const SharedMatrix<S> &matrix;
    Real by_equation[order], by_unknown[order];

    __device__ T factor(int pivot, int column) const {
        return matrix.factor(matrix.row_of[pivot], pivot, column);
    }

    // Epsilon times the norm of a column of inv(L U), which is weighted by `by_unknown` on both
    // sides if the matrix is definite.
    __device__ Real inverse_column(int column) const {
        T x[order];
#pragma unroll 1
        for (int pivot = 0; pivot < order; pivot++) {
            Real own = S::definite ? EPSILON<typename S::Real> * by_unknown[column]
                                   : EPSILON<typename S::Real>;
            const T *row = matrix.row(pivot);
            T sum = op_cast<T>(pivot == column ? own : Real(0));
#pragma unroll 4
            for (int left = 0; left < pivot; left++)
                sum = plus_product(sum, row[S::pitch - 1 - left], -x[left]);
            x[pivot] = sum;
        }
        Real norm = 0;
#pragma unroll 1
        for (int pivot = order - 1; pivot >= 0; pivot--) {
            const T *row = matrix.row(pivot);
            T sum = x[pivot];
#pragma unroll 4
            for (int right = order - 1; right > pivot; right--)
                sum = plus_product(sum, row[right - pivot], -x[right]);
            x[pivot] = over_pivot(sum, row[0]);
            norm = hypot(norm, op_abs(x[pivot]) * (S::definite ? by_unknown[pivot] : 1));
        }
        return norm;
    }

    // The lanes share the work of filling an array, and each gets all of it.
    template <class Find>
    __device__ void fill(Real *array, int lane, Find find) {
#pragma unroll 1
        for (int first = 0; first < order; first += S::lanes) {
            Real own = find(min(first + lane, order - 1));
#pragma unroll 1
            for (int other = 0; other < min(S::lanes, order - first); other++)
                array[first + other] = from_lane(own, other, S::lanes);
        }
    }

    __device__ void invert(int lane) {
        fill(by_equation, lane, [&](int column) { return inverse_column(column); });
    }

    __device__ Real definite_error(int lane) {
        fill(by_unknown, lane, [&](int pivot) {
            Real diagonal = op_real(factor(pivot, pivot));
#pragma unroll 1
            for (int left = 0; left < pivot; left++)
                diagonal += op_real(factor(pivot, left) * factor(left, pivot));
            return sqrt(diagonal);
        });
        invert(lane);
        Real error = 0;
#pragma unroll 1
        for (int pivot = 0; pivot < order; pivot++)
            error = hypot(error, by_equation[pivot]);
        return error;
    }

    // `x(row, column)` is an element of the solution.
    template <class X>
    __device__ Real general_error(int lane, X x) {
        constexpr Real most = sizeof(Real) == 4 ? 0x1p127 : 0x1p1023;
        invert(lane);
        Real by_pivot[order];
        fill(by_pivot, lane, [&](int pivot) {
            Real weight = by_equation[pivot];
#pragma unroll 1
            for (int below = pivot + 1; below < order; below++)
                weight = hypot(weight, by_equation[below] * op_abs(factor(below, pivot)));
            return weight;
        });
        fill(by_unknown, lane, [&](int column) {
            Real weight = 0;
#pragma unroll 1
            for (int pivot = 0; pivot <= column; pivot++)
                weight = hypot(weight, by_pivot[pivot] * op_abs(factor(pivot, column)));
            return weight;
        });
        Real worst = 0;
#pragma unroll 1
        for (int column = lane; column < S::columns; column += S::lanes) {
            Real independent = 0, alike = 0, heaviest = 0, norm = 0;
#pragma unroll 1
            for (int row = 0; row < order; row++) {
                Real size = op_abs(x(row, column));
                independent = hypot(independent, fmin(by_unknown[row], most) * size);
                Real weight = fmin(by_equation[row] * op_abs(factor(row, row)) * 2, most);
                alike += weight * size;
                heaviest = fmax(heaviest, weight);
                norm = hypot(norm, size);
            }
            worst = fmax(worst, relative_error<Real>(fmax(independent, alike), norm, heaviest));
        }
        return largest_in_team<S::lanes>(worst);
    }
};

// For the whole warp, once its solutions are stored.
template <class S, class X>
__device__ __noinline__ typename S::Real estimate_error(const SharedMatrix<S> &matrix, int lane,
                                                        X x, int member) {
    __syncwarp();
    Sensitivity<S> sensitivity{matrix};
    if constexpr (S::definite)
        return sensitivity.definite_error(lane);
    else
        return sensitivity.general_error(
            lane, [&](int row, int column) { return x(member, row, column); });
}
